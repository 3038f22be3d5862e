"""The options of `script` that show the header and the sideband, or load a plugin."""

import re
import subprocess

import pytest

from kit.script import assert_same_lines
from kit.tools import ROOT

SHOW_ALL = [f"--show-{kind}-events"
            for kind in ("mmap", "task", "switch", "namespace", "cgroup", "lost", "bpf")]
ARCHITECTURES = pytest.mark.parametrize("target", ["x86_64", "aarch64"])


@ARCHITECTURES
@pytest.mark.parametrize("samples", ["--no-itrace", "--itrace=i1000i"])
def test_sideband_lines(script, build, emulate, target, samples):
    text = script(emulate(build("threads", target)).path, samples, *SHOW_ALL, "-F+misc")
    assert {"MMAP2", "COMM", "FORK", "EXIT"} <= set(re.findall(r"PERF_RECORD_([A-Z2]+)", text))
    assert ("instructions" in text) == (samples != "--no-itrace")


@pytest.mark.parametrize("option, kinds", [
    ("mmap", {"MMAP", "MMAP2"}), ("task", {"COMM", "EXIT"}), ("switch", {"SWITCH_CPU_WIDE"})])
def test_each_option_shows_its_own_records(script, corpus, option, kinds):
    text = script(corpus.root / "pt" / "perf-echo" / "perf.data", "--no-itrace",
                  f"--show-{option}-events")
    assert set(re.findall(r"PERF_RECORD_([A-Z2_]+)", text)) == kinds


def without_local_facts(header):
    """perf names types by the machine that it runs on, and sections by how it was built."""
    header = re.sub(r"\(null\) |TRACING_DATA |BPF_\w+ ", "", header)
    return re.sub(r"(type = \d+) \(\w+\)", r"\1", header)


def test_headers_are_perfs(hwtrace, perf612, corpus):
    paths = sorted(corpus.root.glob("*/perf-*/perf.data*"))
    assert paths
    for path in paths:
        ours, theirs = (without_local_facts(tool("script", "--header-only", "-i", path))
                        for tool in (hwtrace, perf612))
        assert_same_lines(ours.splitlines(), theirs.splitlines())


def test_the_header_comes_before_the_samples(hwtrace, build, emulate):
    emulate(build("paths"))
    header = hwtrace("script", "--header-only")
    assert "# arch : x86_64\n" in header and "# contains AUX area data" in header
    assert hwtrace("script", "--header") == header + hwtrace("script")


@pytest.fixture
def plugin(home):
    def compile_plugin(*flags):
        subprocess.run(["gcc", "-shared", "-fPIC", *flags, "-o", home / "filter.so",
                        ROOT / "tests" / "programs" / "filter.c"], check=True)
        return "--dlfilter=filter.so"
    return compile_plugin


@ARCHITECTURES
@pytest.mark.parametrize("flags, size", [((), 88), (("-DFIRST_VERSION",), 80)])
def test_a_plugin_learns_what_perf_tells_it(script, build, emulate, plugin, target, flags, size):
    program = build("paths", target)
    text = script(emulate(program).path, "--itrace=i7il4", plugin(*flags), "--dlarg=tell")
    assert re.search(rf" any=main\+\w+ .* {program} .* size={size} comm=- beyond=(55){{8}} ", text)


def test_a_plugin_gets_call_chains_and_source_lines(script, build, emulate, plugin):
    recording = emulate(build("profiled", flags=("-g", "-static")))
    text = script(recording.path, "--itrace=i997ig", "-S", "often", plugin(), "--dlarg=tell",
                  "--dlarg=lines")
    assert "line profiled.c:11\n" in text and " calls=00feffffffffffff" in text


def test_a_plugin_sees_an_injected_files_samples(script, hwtrace, build, emulate, plugin, home):
    emulate(build("paths"))
    hwtrace("inject", "--itrace=i100il2", "-o", "out")
    assert " mode=20002 " in script(home / "out", plugin(), "--dlarg=tell")


@pytest.mark.parametrize("stage", ["early", "late"])
def test_a_plugin_drops_samples(script, hwtrace, build, emulate, plugin, stage):
    path = emulate(build("paths")).path
    every = hwtrace("script", "--itrace=bei0ns").splitlines()
    text = script(path, "--itrace=bei0ns", plugin(), "--dlarg", f"{stage}-odd").splitlines()
    late = len(every) // 2 if stage == "early" else len(every)
    assert_same_lines(text, ["start 1", *every[1::2], f"stop 0 early={len(every)} late={late}"])


def test_only_the_early_call_sees_what_options_leave_out(script, build, emulate, plugin):
    text = script(emulate(build("paths")).path, "--itrace=b", "-S", "nothing", plugin())
    assert re.fullmatch(r"start 1\nstop 0 early=[1-9]\d+ late=0\n", text)


@pytest.mark.parametrize("option, complaint, samples", [
    ("--dlarg=refuse", "its start() returned -1", 0),
    ("--dlarg=fail", "its filter_event() returned -7", 2),
    ("--dlfilter=./missing.so", "cannot load the filter: ./missing.so", 0),
])
def test_a_plugins_failure_ends_the_run(hwtrace, build, emulate, plugin, option, complaint,
                                        samples):
    emulate(build("paths"))
    result = hwtrace.run("script", "--itrace=b", plugin(), option)
    assert result.status == 1 and complaint in result.stderr
    assert result.stdout.count("branches") == samples


def test_plugins_are_listed(hwtrace, plugin):
    plugin()
    assert f"  {'filter.so':36} Tells all\n" in hwtrace("script", "--list-dlfilters")
