"""Seeded random programs, against their known path, libipt and perf."""

import pytest

from kit.perfdata import Clock
from kit.pt_random import RandomProgram, random_run
from kit.pt_recording import PID, Config, one_thread
from kit.script import assert_same_lines, lines

CONFIGS = {
    "timeless": Config(tsc=False),
    "noretcomp": Config(return_compression=False),
    "mtc": Config(mtc=True, mtc_period=2, clock=Clock(894784853, 31, 12345)),
    "cyc": Config(cyc=True),
    "cyc-mtc": Config(cyc=True, mtc=True, mtc_period=1),
}
BASES = [0x401000, 0x7fff_ffff_0000 - 0x1000, 0xf000]


@pytest.fixture(params=[(name, seed) for name in CONFIGS for seed in range(4)],
                ids="{0[0]}-{0[1]}".format)
def case(request, assemble):
    name, number = request.param
    seed = 100 * list(CONFIGS).index(name) + number
    program = RandomProgram(seed)
    code = assemble(program.source, BASES[seed % len(BASES)])
    run = random_run(program, code, seed, CONFIGS[name], defer_tips=number % 2 == 1)
    return code, run, one_thread(code, [run.trace], CONFIGS[name])


def test_instructions_are_those_of_libipt(hwtrace, libipt, case):
    code, run, _ = case
    trace = hwtrace.home / "trace.pt"
    trace.write_bytes(run.trace)
    theirs = lines(libipt("6/85/4", trace, code.image))
    assert_same_lines(theirs, (f"{address:x}" for address in run.instructions))
    ours = hwtrace("script", "-i", trace, "--raw", "pt", "--image", code.image, "--itrace=i1ie",
                   "-F", "ip")
    assert_same_lines(lines(ours), theirs)


def test_branches_are_the_known_ones(script, case):
    _, run, recording = case
    assert_same_lines(script.lines(recording, "--itrace=be", "-F", "ip,addr"),
                      (f"{source:x} => {target:x}" for source, target in run.branches))


def test_counts_are_the_known_ones(hwtrace, case):
    _, run, recording = case
    counts = hwtrace.json("stat", "--json", "-i", recording.write(hwtrace.home / "perf.data"))
    assert (counts["instructions"], counts["branches"], counts["errors"]) == (
        len(run.instructions), run.taken_branches, 0)


@pytest.mark.parametrize("itrace", ["b", "cr", "i1i", "i7ibp", "i100t", "i1us", "i30nsb"])
def test_text_is_that_of_perf(hwtrace, perf612, case, itrace):
    _, _, recording = case
    recording.write(hwtrace.home / "perf.data")
    ours, theirs = (tool("script", "--ns", f"--itrace={itrace}e") for tool in (hwtrace, perf612))
    assert theirs
    assert_same_lines(ours.splitlines(True), theirs.splitlines(True))


@pytest.mark.parametrize("command", [
    "script --itrace=be --ns", "script --itrace=be", "script --itrace=be --ns --reltime",
    "report --json", "export --format perfetto -o out", "stat --json"])
@pytest.mark.parametrize("mtc_period", [0, 4])
def test_times_beside_steps_are_those_of_marks(hwtrace, assemble, command, mtc_period):
    """
    Cycle-accurate times are kept beside their steps. With a window the decoder makes a mark of each
    as it goes, and with a filter the cursor makes those marks afterwards.
    """
    config = Config(cyc=True, mtc=True, mtc_period=mtc_period, clock=Clock(894784853, 31, 12345))
    program = RandomProgram(7)
    code = assemble(program.source, BASES[0])
    run = random_run(program, code, 7, config, length=20000)
    one_thread(code, [run.trace], config).write(hwtrace.home / "perf.data")

    def outcome(*options):
        text = hwtrace(*command.split(), *options)
        return text or (hwtrace.home / "out").read_bytes()

    # pytest would take minutes to show how they differ.
    plain = outcome()
    assert [outcome("--time", "0%-100%") == plain, outcome("--pid", PID) == plain] == [True, True]
