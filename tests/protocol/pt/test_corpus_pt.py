"""The Intel PT recordings of the corpus, against their reference figures and perf 6.12."""

import re
from collections import Counter

import pytest

from kit.known_answer import KnownAnswer, Tolerance
from kit.script import assert_same_lines, assert_same_output, lines

# What libipt finds in the traces from hardware: the CPU, the instructions and their hash.
RAW_CASES = {
    "raw-mruby": ("6/94/3", 6_334_131, 0xa229ca637e67ceda),
    "raw-unzip": ("6/94/3", 149_576, 0xb6117dde78f7daae),
    "raw-icelake-kernel": ("6/126/5", 15, 0x9da7a55d02242cfc),
}
# A branch has the time of the last timing packet before it: never late, and early by their spacing.
TOLERANCES = {
    "pt-small": Tolerance(early=350, late=0),
    "pt-percpu": Tolerance(early=350, late=0),
    "pt-cbr": Tolerance(early=160, late=0, exact=2),
}


def raw_input(corpus, case):
    folder = corpus / f"pt/{case}"
    return ["-i", folder / "trace.pt", "--raw", "pt", "--pages", folder / "pages",
            "--cpu-model", RAW_CASES[case][0]]


@pytest.mark.parametrize("case", RAW_CASES)
def test_hardware_trace_counts(hwtrace, corpus, case):
    counts = hwtrace.json("stat", "--json", *raw_input(corpus, case))
    assert (counts["instructions"], counts["errors"]) == (RAW_CASES[case][1], 0)


@pytest.mark.parametrize("case", RAW_CASES)
@pytest.mark.slow
def test_hardware_trace_instructions(hwtrace, corpus, case):
    count, value = 0, 0xcbf29ce484222325
    with hwtrace.start("script", *raw_input(corpus, case), "--itrace=i1i", "-F", "ip") as run:
        for count, line in enumerate(run.stdout, 1):
            value = (value ^ int(line, 16)) * 0x100000001b3 & 0xffff_ffff_ffff_ffff
    assert (run.returncode, count, value) == (0, *RAW_CASES[case][1:])


@pytest.mark.parametrize("case", ["perf-echo", "perf-echo-piped"])
def test_published_recording_without_its_code(hwtrace, corpus, case):
    text = hwtrace("script", "-i", corpus / f"pt/{case}/perf.data", "--itrace=i1ie")
    assert " instructions" not in text
    assert text.count("instruction trace error") == text.count("Failed to get instruction") == 114


@pytest.mark.parametrize("case, events", [
    ("perf-ptwrite-samples", {"ptwrite": 85_859, "psb": 683, "cbr": 22}),
    ("perf-timing-samples", {"psb": 96, "cbr": 21}),
])
def test_published_aux_samples(hwtrace, corpus, case, events):
    text = hwtrace("script", "-i", corpus / f"pt/{case}/perf.data", "--itrace=wpe",
                   "-F", "event")
    assert Counter(re.findall(r"ptwrite|psb|cbr|instruction trace error", text)) == events


def test_first_published_ptwrite(hwtrace, corpus):
    text = hwtrace("script", "-i", corpus / "pt/perf-ptwrite-samples/perf.data", "--itrace=w",
                   "--ns", "-F", "time,ip,synth")
    first = next(line for line in lines(text) if "payload" in line)
    assert first == "2577218.053914756: IP: 1 payload: 0x7ffdf61dcfc8 559dabab98dc [unknown]"


@pytest.mark.parametrize("case, itrace", [
    ("perf-echo", "i1ie"), ("perf-echo", "bep"),
    ("perf-ptwrite-samples", "wpe"), ("perf-timing-samples", "wpe"),
])
def test_published_text_is_that_of_perf(hwtrace, perf612, corpus, case, itrace):
    """An empty --symfs keeps this machine's kernel and libraries out of it."""
    assert_same_output(hwtrace, perf612, "script", "-i", corpus / f"pt/{case}/perf.data",
                       "--symfs", hwtrace.home, f"--itrace={itrace}", "--ns")


def test_published_pipe_has_the_words_of_perf(hwtrace, perf612, corpus):
    """From a pipe, perf gives the event's name a wider column."""
    contents = (corpus / "pt/perf-echo-piped/perf.data").read_bytes()
    ours, theirs = (tool("script", "-i", "-", "--symfs", tool.home, "--itrace=bep", "--ns",
                         stdin=contents) for tool in (hwtrace, perf612))
    assert theirs
    assert_same_lines(lines(ours), lines(theirs))


@pytest.mark.parametrize("case", [*TOLERANCES, "pt-large"])
def test_made_counts(hwtrace, corpus, case):
    KnownAnswer(corpus, case).check_counts(hwtrace)


@pytest.mark.parametrize("case", TOLERANCES)
@pytest.mark.slow
def test_made_branches(hwtrace, corpus, case):
    KnownAnswer(corpus, case).check_branches(hwtrace, TOLERANCES[case])


@pytest.mark.parametrize("case, sparse", [
    ("pt-small", False), ("pt-cbr", True), ("pt-percpu", True), ("pt-large", True)])
@pytest.mark.slow
def test_made_instructions(hwtrace, corpus, case, sparse):
    KnownAnswer(corpus, case).check_instructions(hwtrace, sparse=sparse)


@pytest.mark.parametrize("case, options", [
    ("pt-small", ""),
    ("pt-small", "--itrace=be"),
    ("pt-small", "--itrace=cr --ns -F comm,pid,tid,time,flags,ip,addr,sym,symoff,dso"),
    ("pt-small", "--itrace=i97ip --ns"),
    ("pt-small", "--itrace=i1us -F +addr"),
    ("pt-cbr", "--itrace=bep --ns"),
    ("pt-cbr", "--itrace=b -F +insn,+insnlen"),
    ("pt-cbr", "--itrace=i100ns --ns"),
    ("pt-cbr", "--itrace=i500t -F time,period,event,ip,sym"),
    ("pt-percpu", "--itrace=bep --ns -F comm,pid,tid,cpu,time,flags,ip,addr,synth"),
    ("pt-percpu", "--itrace=i1000ic --ns"),
    ("pt-percpu", "--itrace=i2us --ns"),
])
def test_made_text_is_that_of_perf(hwtrace, perf612, corpus, case, options):
    assert_same_output(hwtrace, perf612, "script", *corpus.made_input(case), *options.split())
