"""Windows and cycle counts are decoded in chunks too, and those give what one thread gives."""

import json
import random

import pytest

from kit import asm, etm, etm_recording, pt, pt_recording
from kit.tools import Tool, hwtrace_path

pytestmark = pytest.mark.threads

# Among so many threads the reader takes no chunk back, so it is no matter of chance which it uses.
MANY = 8
SYNCS = 150
WINDOWS = "0%-2%,10%-30%,31%-32%,70%-90%"


def pt_packets(code, counted):
    """The frequency changes and the core sleeps, at times twice between two branches."""
    dice = random.Random(1)
    crystal, ratio = 100, 41
    packets = [pt.begin(code.top, pt.tsc(100 * crystal), pt.tma(crystal), pt.cbr(ratio))]
    for _ in range(SYNCS):
        for _ in range(60):
            crystal += 1
            packets += [pt.cyc(dice.randrange(50, 90)) * counted, pt.mtc(crystal % 256)]
            if dice.random() < 0.02:
                ratio = dice.choice([37, 41, 53])
                packets.append(pt.cbr(ratio))
            if dice.random() < 0.01:
                packets += [pt.tsc(100 * crystal), pt.tma(crystal % 65536)]
            if dice.random() < 0.8:
                packets += [pt.cyc(dice.randrange(1, 30)) * counted, pt.tnt("TTT")]
        crystal += 1
        packets += [pt.cyc(9) * counted, pt.tnt("T"), pt.cyc(3) * counted,
                    pt.psb(pt.tsc(100 * crystal), pt.tma(crystal % 65536), pt.cbr(ratio),
                           ip=code.top)]
    return packets


def etm_packets(code):
    dice = random.Random(1)
    packets = []
    for sync in range(SYNCS):
        packets += [etm.sync(cycle_threshold=4), *[etm.TRACE_ON] * (not sync),
                    etm.address_with_context(code.top, etm_recording.PID)]
        for step in range(10):
            packets.append(etm.timestamp(1000 * (10 * sync + step + 1)))
            packets += [etm.atoms("E" * dice.randrange(1, 4)) + etm.cycle_count(dice.randrange(99))
                        for _ in range(25)]
    return packets


@pytest.fixture(scope="module", params=["pt-mtc", "pt-cyc", "etm"])
def recording(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chunks")
    if request.param == "etm":
        code = asm.assemble("top: nop; b.ne top", folder / "loop", target=asm.A64)
        config = etm_recording.Config(timestamps=True, cycle_counts=True)
        made = etm_recording.one_thread(code, etm_packets(code), config)
    else:
        code = asm.assemble("top: nop; jne top", folder / "loop")
        counted = request.param == "pt-cyc"
        config = pt_recording.Config(mtc=True, cyc=counted, nominal_ratio=27)
        made = pt_recording.one_thread(code, pt_packets(code, counted), config)
    made.write(folder / "perf.data")
    return folder / "perf.data"


def probe(home, *words):
    return json.loads(Tool(hwtrace_path().with_name("chunk-probe"), home)(*words))


def assert_cuts_change_nothing(hwtrace, *command):
    alone = hwtrace.run(*command, "--jobs", 1)
    assert alone.status == 0 and alone.stdout, alone.stderr
    for options in (["-j", 2], ["-j", 1, "--chunk-size", 700], ["-j", MANY, "--chunk-size", 100],
                    ["-j", MANY, "--chunk-size", 5000]):
        # pytest would take minutes to show how they differ.
        assert [hwtrace.run(*command, *options) == alone] == [True], options
    return alone.stdout


@pytest.mark.parametrize("time", [[], ["--time", WINDOWS]], ids=["whole", "windows"])
@pytest.mark.parametrize("letters", ["by40i", "i33iA"])
def test_cycles_add_up_across_seams(hwtrace, recording, letters, time):
    if "cs_etm" in hwtrace("info", "-i", recording):
        letters = letters.rstrip("A")
    text = assert_cuts_change_nothing(hwtrace, "script", "-i", recording, f"--itrace={letters}",
                                      "--ns", "-F", "time,period,ip,ipc", *time)
    assert text.count("IPC") > 100


def test_steps_that_pass_at_once_keep_their_cycles(hwtrace, corpus):
    """Samples of branches make the steps go one by one."""
    at_once, singly = (
        [line for line in hwtrace("script", f"--itrace={letters}", "-F", "event,period,ip,ipc",
                                  *corpus.made_input("pt-small")).splitlines()
         if "branches" not in line] for letters in ("i500iy500i", "i500iy500ib"))
    assert [line.split() for line in at_once] == [line.split() for line in singly]
    assert sum("IPC" in line for line in at_once) > 10


@pytest.mark.parametrize("command", ["script --itrace=bi17ig4e --ns", "stat --json",
                                     "report --json"])
def test_windows(hwtrace, recording, command):
    assert_cuts_change_nothing(hwtrace, *command.split(), "-i", recording, "--time", WINDOWS)


@pytest.mark.parametrize("case", ["pt-percpu", "etm-switch", "etm-nots"])
def test_windows_in_several_streams(hwtrace, corpus, case):
    assert_cuts_change_nothing(hwtrace, "script", "--itrace=i301ie", "--ns", "-F", "+ipc",
                               *corpus.made_input(case), "--time", WINDOWS)


def test_chunks_are_used_with_cycles(home, recording):
    shares = probe(home, recording, "cycles", f"jobs={MANY}", "chunk=2000")
    assert shares["joined"] > 0.9 * shares["bytes"]


def test_chunks_are_used_in_windows(home, recording):
    shares = probe(home, recording, "cycles", "time=10%-45%,55%-90%", f"jobs={MANY}", "chunk=2000")
    assert 0.5 * shares["bytes"] < shares["joined"] < 0.75 * shares["bytes"]


@pytest.mark.parametrize("case", ["pt-large", "etm-large"])
def test_many_threads_still_seek(home, corpus, case):
    source = corpus.made(case) / "perf.data", f"symfs={corpus.made(case)}/symfs"
    wide = probe(home, *source, "time=10%-16%")
    alone, many = (probe(home, *source, "time=3%-4%,50%-51%,90%-91%", f"jobs={jobs}")
                   for jobs in (1, 32))
    assert 0.4 * wide["steps"] < alone["steps"] == many["steps"] < 0.6 * wide["steps"]
    assert 0.015 * many["bytes"] < many["joined"] < 0.035 * many["bytes"]
