"""Lost, damaged and unfollowable Arm trace: an error event, and then recovery."""

import random
import re

import pytest

from kit import etm
from kit.asm import A64
from kit.etm import Cause
from kit.etm_random import RandomProgram, random_run
from kit.etm_recording import PID, Config, closed, one_thread

pytestmark = pytest.mark.unlike_perf("it has no error events on Arm")

NO_CODE, OVERFLOW, BAD_PACKET = 5, 7, 3

CODE = """
    top:    nop
    again:  b.ne top
    jump:   br x0
    out:    svc 0
    end:    nop
"""


@pytest.fixture
def code(assemble):
    return assemble(CODE, target=A64)


def ending(code):
    return [etm.resume(code.out, PID), etm.exception(Cause.CALL, code.end)]


def assert_recovers(found, error):
    """From the loop's first turn, over one error, to the end."""
    assert found[:2] == ["tr strt 0 > top", "jcc again > top"]
    assert [line.split()[1] for line in found if line.startswith("error")] == [str(error)]
    assert found[-2:] == ["tr strt 0 > out", "tr end syscall out > 0"]


def test_overflow(script, code):
    packets = [etm.begin(code.top, PID), etm.atoms("EN"), etm.OVERFLOW, etm.sync(), *ending(code)]
    assert_recovers(script.branches(closed(one_thread(code, packets)), code), OVERFLOW)


def test_bad_packet_costs_the_trace_up_to_the_next_sync(script, code):
    packets = [etm.begin(code.top, PID), etm.atoms("EN"), etm.BAD, etm.resume(code.top, PID),
               etm.atoms("EEEE"), etm.sync(), *ending(code)]
    found = script.branches(closed(one_thread(code, packets)), code)
    assert_recovers(found, BAD_PACKET)
    assert found.count("jcc again > top") == 1


def test_missing_code_is_one_error_with_its_address(script, code):
    packets = [etm.begin(code.top, PID), etm.atoms("ENE"), etm.address(0x900000),
               etm.atoms("EENEEN"), *ending(code)]
    found = script.branches(closed(one_thread(code, packets)), code)
    assert_recovers(found, NO_CODE)
    assert f"error {NO_CODE} at 900000" in found


def test_path_goes_on_at_the_next_address_behind_missing_code(script, code):
    packets = [etm.begin(0x900000, PID), etm.atoms("ENE"), etm.address(code.top), etm.atoms("EN")]
    assert script.lines(one_thread(code, packets), "--itrace=i1i", "-F", "ip") == [
        f"{address:x}" for address in (code.top, code.again) * 2]


def test_errors_print_only_when_asked_for(script, code):
    packets = [etm.begin(code.top, PID, time=5000), etm.atoms("EN"), etm.OVERFLOW]
    recording = one_thread(code, packets, Config(timestamps=True))
    assert "trace error" not in script(recording, "--itrace=b")
    assert re.fullmatch(r" instruction trace error type 1 time 0\.00000500\d cpu -?\d pid 100"
                        r" tid 100 ip \w+ code 7: Overflow packet\n",
                        script(recording, "--itrace=e"))


def test_packet_cut_off_by_the_end_of_a_fragment(script, code):
    recording = one_thread(code, [etm.begin(code.top, PID), etm.atoms("ENE"),
                                  etm.address(code.top)[:4]])
    recording.fragment([etm.sync(), *ending(code)])
    found = script.branches(closed(recording), code, "b")
    assert found.count("jcc again > top") == 1
    assert found[-2:] == ["tr strt 0 > out", "tr end syscall out > 0"]


@pytest.mark.parametrize("config", [
    Config(timestamps=True, return_stack=True), Config("ete", speculation=64, q_elements=True)],
    ids=["etm4", "ete"])
def test_damage_does_not_reach_the_next_fragment(script, assemble, config):
    program = RandomProgram(1)
    code = assemble(program.source, target=A64)
    run = random_run(program, code, 1, config, steps=500)
    chance = random.Random(1)
    recording = one_thread(code, [], config)
    for _ in range(40):
        damaged = bytearray(b"".join(run.packets))
        for _ in range(5):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        recording.fragment([bytes(damaged)])
    recording.fragment(run.packets)
    found = script.lines(closed(recording), "--itrace=be", "-F", "ip,addr")
    assert any("trace error" in line for line in found)
    assert found[-len(run.branches):] == [f"{source:x} => {to:x}" for source, to in run.branches]
