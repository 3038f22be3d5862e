"""Lost, damaged and unfollowable trace: an error event with its place, and then recovery."""

import random

import pytest

from kit import pt
from kit.pt_random import RandomProgram, random_run
from kit.pt_recording import PID, Config, PtRecording, one_thread
from kit.script import Script, lines

NOW = pt.tsc(5000)
NO_CODE, MISMATCH, OVERFLOW, LOST, BAD_PACKET, ENDLESS = 5, 6, 7, 8, 3, 10

CODE = """
    top:    nop
    again:  jnz top
    jump:   jmp *%rax
    main:   call leaf
    out:    syscall
    leaf:   nop
    leave:  ret
"""


def test_overflow_resumes_at_its_fup(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.top, NOW), pt.tnt("T"), pt.OVF, pt.fup(code.out), pt.pgd()]
    assert script.path(code, packets) == lines(f"""
        tr strt     0 > top
        jcc         again > top
        error {OVERFLOW} at top
        tr strt     0 > out
        tr end syscall out > 0
    """)


@pytest.mark.parametrize("is_full", [False, True])
def test_a_packet_that_a_full_ring_has_cut_gets_no_rest(hwtrace, assemble, is_full):
    code = assemble(CODE)
    jump, start = pt.tip(code.out), pt.begin(code.jump, NOW)
    first = bytes(-(len(start) + 2) % 8) + start + jump[:2]
    recording = PtRecording()
    recording.start(code)
    recording.aux(PID, 0, len(first), int(is_full))
    recording.auxtrace(first, tid=PID)
    recording.auxtrace(jump[2:] + pt.pgd(), tid=PID)
    found = Script(hwtrace, None).branches(recording, code)
    assert (f"error {BAD_PACKET} at jump" in found) == is_full
    assert any("jump > out" in line for line in found) != is_full


def test_overflow_that_ends_while_tracing_is_off(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.top, NOW), pt.tnt("T"), pt.OVF, pt.pge(code.out), pt.pgd()]
    assert script.path(code, packets)[2:] == [
        f"error {OVERFLOW} at top", "tr strt 0 > out", "tr end syscall out > 0"]


def test_overflow_inside_a_psb(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.top, NOW), pt.tnt("T"), pt.PSB, NOW, pt.OVF, pt.fup(code.out),
               pt.pgd()]
    assert script.path(code, packets)[2:] == [
        f"error {OVERFLOW} at top", "tr strt 0 > out", "tr end syscall out > 0"]


def test_errors_print_only_when_asked_for(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.top, NOW), pt.tnt("T"), pt.OVF, pt.fup(code.out), pt.pgd()]
    assert len(script.path(code, packets, itrace="b")) == 4
    assert script(one_thread(code, packets), "--itrace=e") == (
        " instruction trace error type 1 time 0.000005000 cpu -1 pid 100 tid 100 ip 0x401000"
        " code 7: Overflow packet\n")


def test_unmapped_code_is_passed_over_up_to_the_next_address(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.jump, NOW), pt.tip(0x900000), pt.tnt("TNT"), pt.tip(code.out),
               pt.pgd()]
    assert script.path(code, packets) == lines(f"""
        tr strt     0 > jump
        jmp         jump > 900000
        error {NO_CODE} at 900000
        tr strt     0 > out
        tr end syscall out > 0
    """)


def test_a_mapped_file_that_is_missing(script, assemble):
    code = assemble(CODE)
    recording = PtRecording()
    recording.start(code)
    recording.mmap2(PID, "/no/such/library.so", 0x900000, 0x1000)
    recording.auxtrace(b"".join([pt.begin(code.jump, NOW), pt.tip(0x900010), pt.tnt("T"),
                                 pt.psb(NOW, ip=code.out), pt.pgd()]), tid=PID)
    path = script.branches(recording, code)
    assert (path[2], path[-1]) == (f"error {NO_CODE} at 900010", "tr end syscall out > 0")


@pytest.mark.unlike_perf("its guess at the time leaves the last instructions out")
def test_code_that_runs_off_its_mapping(script, assemble):
    code = assemble("out: syscall; .org 4094; last: nop; nop")
    packets = [pt.begin(code.last, NOW), pt.tnt("T"), pt.tip(code.out), pt.pgd()]
    path = script.path(code, packets)
    assert (path[1], path[-1]) == (f"error {NO_CODE} at last+2", "tr end syscall out > 0")


@pytest.mark.unlike_perf("it drops the address of the packet that did not fit")
def test_a_tip_where_the_code_has_a_conditional_branch(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.top, NOW), pt.tip(code.main), pt.psb(NOW, ip=code.out), pt.pgd()]
    path = script.path(code, packets)
    assert (path[1], path[-1]) == (f"error {MISMATCH} at again", "tr end syscall out > 0")


def test_a_compressed_return_without_a_call(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.leaf, NOW), pt.tnt("T"), pt.tip(code.out), pt.pgd()]
    path = script.path(code, packets)
    assert (path[1], path[-1]) == (f"error {MISMATCH} at leave", "tr end syscall out > 0")


def test_a_compressed_return_that_is_not_taken(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.main, NOW), pt.tnt("N"), pt.tip(code.out), pt.pgd()]
    path = script.path(code, packets)
    assert (path[2], path[-1]) == (f"error {MISMATCH} at leave", "tr end syscall out > 0")


@pytest.mark.unlike_perf("it drops the address of the packet that did not fit")
def test_an_interrupt_at_an_address_that_the_code_does_not_reach(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.top, NOW), pt.fup(code.leaf), pt.pgd(), pt.pge(code.out), pt.pgd()]
    path = script.path(code, packets)
    assert (path[1], path[-1]) == (f"error {MISMATCH} at again", "tr end syscall out > 0")


@pytest.mark.unlike_perf("it trusts the bytes right behind a bad packet")
@pytest.mark.parametrize("bad", [pt.BAD, b"\xad", b"\x99\xe0", b"\x02\xc3\x00", b"\x02\x82\x00"],
                         ids=bytes.hex)
def test_a_bad_packet_is_passed_over_up_to_the_next_psb(script, assemble, bad):
    code = assemble(CODE)
    packets = [pt.begin(code.top, NOW), pt.tnt("T"), bad, pt.tip(code.main), pt.tnt("T"),
               pt.psb(NOW, ip=code.out), pt.pgd()]
    assert script.path(code, packets) == lines(f"""
        tr strt     0 > top
        jcc         again > top
        error {BAD_PACKET} at top
        tr end syscall out > 0
    """)


@pytest.mark.unlike_perf("how many rounds it prints first is its own affair")
@pytest.mark.parametrize("loop", ["spin: jmp spin", "spin: nop; jmp 1f; 1: jmp spin",
                                  "spin: call spin"])
def test_a_loop_that_consumes_no_packet(script, assemble, loop):
    code = assemble(f"out: syscall; {loop}")
    packets = [pt.begin(code.spin, NOW), pt.tnt("T"), pt.psb(NOW, ip=code.out), pt.pgd()]
    path = script.path(code, packets)
    assert [line.split()[1] for line in path if line.startswith("error")] == [str(ENDLESS)]
    assert path[-1] == "tr end syscall out > 0"


def test_a_truncated_aux_record_is_lost_data(script, assemble):
    code = assemble(CODE)
    trace = pt.begin(code.out, NOW) + pt.pgd()
    recording = one_thread(code, [trace])
    recording.aux(PID, 0, len(trace), flags=1, time=6000)
    assert script.branches(recording, code)[2:] == [f"error {LOST} at 0"]


def test_the_trace_ends_inside_a_packet(script, assemble):
    code = assemble(CODE)
    head = pt.begin(code.top, NOW) + pt.tnt("TN")
    packets = [head, pt.PAD * (-(len(head) + 3) % 8), pt.tip(code.out)[:3]]
    assert script.path(code, packets, itrace="b") == ["tr strt 0 > top", "jcc again > top"]


@pytest.mark.parametrize("seed", range(12))
def test_random_damage_spoils_nothing_past_the_next_sync_point(hwtrace, assemble, seed):
    program, dice = RandomProgram(seed), random.Random(seed)
    code = assemble(program.source)
    config = Config(mtc=True, cyc=seed % 2 == 0)
    damaged = bytearray(random_run(program, code, seed, config).trace)
    for _ in range(20):
        damaged[dice.randrange(len(damaged))] = dice.randrange(256)
    sound = random_run(program, code, seed + 1, config, length=500)
    # The first PSB behind the damage can be spent on finding out that the path is wrong.
    packets = [bytes(damaged), pt.PAD * 16, pt.psb(), sound.trace]
    one_thread(code, packets, config).write(hwtrace.home / "perf.data")
    found = lines(hwtrace("script", "--itrace=b", "-F", "ip,addr"))
    expected = [f"{source:x} => {target:x}" for source, target in sound.branches[1:]]
    assert found[-len(expected):] == expected
