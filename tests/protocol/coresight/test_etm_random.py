"""Seeded random Arm programs, against their known path, OpenCSD and perf."""

import functools

import pytest

from kit import asm
from kit.etm_random import RandomProgram, random_run
from kit.etm_recording import Config, closed, one_thread
from kit.perfdata import Clock
from kit.script import assert_same_lines, lines, with_sources_of_perf

CONFIGS = {
    "timeless": Config(),
    "timed": Config(timestamps=True, cycle_counts=True, clock=Clock(40 << 20, 20, 12345)),
    "return-stack": Config(return_stack=True),
    "speculation": Config(speculation=64),
    "trbe": Config("ete", framed=False, return_stack=True),
}
# The last of each lies across a boundary that short addresses cannot pass.
BASES = {"a64": [0x401000, 0xffff_f000], "aarch32": [0x10000, 0xb6ff_f000]}


@pytest.fixture(scope="module")
def program_of(tmp_path_factory):
    @functools.cache
    def make(state, seed):
        program = RandomProgram(seed, aarch32=state == "aarch32")
        path = tmp_path_factory.mktemp("random") / "prog"
        target = asm.A64 if state == "a64" else asm.ARM
        return program, asm.assemble(program.source, path, BASES[state][seed % 2], target=target)
    return make


@pytest.fixture(params=[(name, state, number) for name in CONFIGS for state in BASES
                        for number in range(2)], ids="{0[0]}-{0[1]}-{0[2]}".format)
def case(request, program_of):
    """The code, the configuration, and a function that runs the code."""
    name, state, number = request.param
    seed = 2 * list(CONFIGS).index(name) + number
    program, code = program_of(state, seed)
    return code, CONFIGS[name], functools.partial(random_run, program, code, seed, CONFIGS[name])


def test_path_is_the_known_one_and_that_of_opencsd(hwtrace, opencsd, case):
    code, config, make_run = case
    run = make_run(interrupts_anywhere=True)
    assert_same_lines(opencsd.instructions(code, run.packets, config), run.instructions)

    closed(one_thread(code, run.packets, config)).write(hwtrace.home / "perf.data")
    assert_same_lines(lines(hwtrace("script", "--itrace=i1ie", "-F", "ip")),
                      (f"{address:x}" for address in run.instructions))
    assert_same_lines(lines(hwtrace("script", "--itrace=be", "-F", "ip,addr")),
                      (f"{source:x} => {target:x}" for source, target in run.branches))
    counts = hwtrace.json("stat", "--json")
    assert (counts["instructions"], counts["branches"], counts["errors"]) == (
        len(run.instructions), run.taken_branches, 0)


def test_text_is_that_of_perf(hwtrace, perf612, case):
    code, config, make_run = case
    closed(one_thread(code, make_run().packets, config)).write(hwtrace.home / "perf.data")
    # perf knows no exception of ETE, and leaves its flags blank.
    flags = [] if config.protocol == "ete" else ["-F", "+flags"]
    for options in (["--itrace=b", *flags], ["--itrace=i1i"], ["--itrace=i7ib"]):
        ours, theirs = (tool("script", "--ns", *options) for tool in (hwtrace, perf612))
        assert theirs
        if code.base in BASES["aarch32"]:
            # perf takes a branch in an IT block for a plain jump.
            ours, theirs = (text.replace(" jcc ", " jmp ") for text in (ours, theirs))
        ours = with_sources_of_perf(hwtrace, [], ours, theirs)
        assert_same_lines(ours.splitlines(True), theirs.splitlines(True))
