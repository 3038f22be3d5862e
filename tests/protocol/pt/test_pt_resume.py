"""Where the path resumes after it was lost, and the trace that it never begins in."""

import random

import pytest

from kit import pt
from kit.pt import IP
from kit.pt_random import RandomProgram, random_run
from kit.pt_recording import PID, Config, PtRecording, one_thread
from kit.script import CUT_EVERYWHERE, lines

NOW = pt.tsc(5000)
LIBRARY, KERNEL = 0x900000, 0xffff_ffff_8100_0000
CODE = """
    main:   call outer
    out:    syscall
    outer:  call *%rax
    back:   nop
    leave:  ret
    enter:  call inner
    done:   syscall
    inner:  syscall
    after:  ret
"""
forgets = pytest.mark.unlike_perf("it forgets the last address and the calls")


@forgets
@pytest.mark.parametrize("form", [IP.LOW32, IP.LOW48])
def test_a_short_address_leads_out_of_missing_code(script, assemble, form):
    code = assemble(CODE)
    inside = [pt.tnt("TN"), pt.tip(LIBRARY + 8, IP.LOW16), pt.fup(LIBRARY + 9, IP.LOW16), pt.pgd(),
              pt.pge(LIBRARY + 9, IP.LOW16)]
    packets = [pt.begin(code.outer, NOW), pt.tip(LIBRARY), *inside, pt.tip(code.out, form),
               pt.pgd()]
    assert script.path(code, packets)[1:] == [
        "call outer > 900000", "error 5 at 900000", "tr strt 0 > out", "tr end syscall out > 0"]


@forgets
def test_a_return_from_missing_code_keeps_the_calls_around_it(script, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.main, NOW), pt.tip(LIBRARY), pt.tip(code.back, IP.LOW32), pt.tnt("T"),
               pt.pgd()]
    assert script.path(code, packets)[3:] == [
        "error 5 at 900000", "tr strt 0 > back", "return leave > out", "tr end syscall out > 0"]


@forgets
@pytest.mark.parametrize("interrupted", [False, True])
def test_a_visit_to_a_missing_kernel_keeps_the_calls(script, assemble, interrupted):
    code = assemble(CODE)
    packets = [pt.begin(code.enter, NOW), pt.fup(code.inner) * interrupted, pt.tip(KERNEL),
               pt.tnt("TT"), pt.tip(KERNEL + 8), pt.tnt("T"),
               pt.tip(code.inner) + pt.pgd() + pt.pge(code.after) if interrupted
               else pt.tip(code.after), pt.tnt("T"), pt.pgd()]
    assert script.path(code, packets, Config(kernel=True))[-2:] == [
        "return after > done", "tr end syscall done > 0"]


@forgets
def test_a_callback_does_not_return_to_the_caller_of_the_missing_code(script, hwtrace, assemble):
    code = assemble(CODE)
    packets = [pt.begin(code.main, NOW), pt.tip(LIBRARY), pt.tnt("N"), pt.tip(code.after),
               pt.tnt("TNT"), pt.tip(code.done, IP.LOW16), pt.pgd()]
    assert script.path(code, packets)[3:] == lines("""
        error 5 at 900000
        tr strt 0 > after
        tr end return after > 0
        error 5 at 900000
        tr strt 0 > done
        tr end syscall done > 0
    """)
    assert "damaged" not in hwtrace.run("stat").stderr


@forgets
def test_a_short_address_is_looked_up_in_the_thread_that_runs_by_then(script, assemble):
    first, second = assemble(CODE), assemble("out: syscall", 0x500000, name="second")
    recording = PtRecording(cpus=[0])
    recording.start(second, pid=200, cpu=0)
    recording.start(first, cpu=0, time=10)
    recording.switch_cpu_wide((PID, PID), (200, 200), time=6000, cpu=0)
    recording.auxtrace(b"".join([
        pt.begin(first.outer, NOW), pt.tip(LIBRARY), pt.tnt("T"), pt.pgd(), pt.tsc(7000),
        pt.pge(second.out, IP.LOW32), pt.pgd()]), cpu=0)
    assert script.lines(recording, "--itrace=i1i", "-F", "tid,ip") == ["100 401007", "200 500000"]


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_with_a_missing_function_gain_no_instruction(hwtrace, assemble, seed):
    program = RandomProgram(seed)
    code = assemble(program.source)
    run = random_run(program, code, seed, Config())
    start, end = code["i96"], code["i120"]
    path, base, size = code.flat, code.base, code.flat.stat().st_size
    (hwtrace.home / "trace.pt").write_bytes(run.trace)
    command = ["script", "-i", "trace.pt", "--raw", "pt", "--itrace=i1i", "-F", "ip",
               "--image", f"{path}@{base}:0:{start - base}",
               "--image", f"{path}@{end}:{end - base}:{size - (end - base)}"]
    text = hwtrace(*command)
    found, truth = [int(line, 16) for line in lines(text)], iter(run.instructions)
    assert all(address in truth for address in found)
    assert len(found) > len(run.instructions) / 2
    assert hwtrace(*command, *CUT_EVERYWHERE) == text


@pytest.mark.unlike_perf("it drops the address of the packet that did not fit")
def test_the_packet_that_shows_an_error_still_gives_its_address(script, assemble):
    code = assemble("top: jz top; lost: nop; out: syscall")
    start, end = pt.begin(code.top, NOW), pt.pgd()
    assert script.path(code, [start, pt.tip(code.out), end])[1:] == [
        "error 6 at top", "tr strt 0 > out", "tr end syscall out > 0"]
    for status, name in [(b"", "hw int"), (pt.tsx(abort=True), "tx abrt")]:
        assert script.path(code, [start, status, pt.fup(code.lost), pt.tip(code.out), end])[1:] == [
            "error 6 at top", "tr strt 0 > lost", f"{name} lost > out", "tr end syscall out > 0"]


@pytest.mark.unlike_perf("it takes address 0 for none")
@pytest.mark.parametrize("laps", [0, 20], ids=["first-call", "later-call"])
@pytest.mark.parametrize("target", [0, 0x1234, 0x7fff_dead_beef])
def test_a_call_through_a_bad_pointer_is_no_gap(script, hwtrace, assemble, laps, target):
    code = assemble("main: nop; site: call *%rax; out: syscall")
    call = [pt.begin(code.main, NOW), *[pt.tip(code.main)] * laps, pt.tip(target), pt.fup(target)]
    assert script.path(code, [*call, pt.pgd(), pt.PAD * 16])[1 + laps:] == [
        f"call site > {target:x}", f"tr end async {target:x} > 0"]
    for command in ("stat", "report"):
        assert hwtrace.run(command, "--strict").status == 0
    assert script.path(code, [*call, pt.tip(code.out), pt.pgd()])[2 + laps:] == [
        f"hw int {target:x} > out", "tr end syscall out > 0"]


def junk(size):
    return random.Random(size).randbytes(size)


def unsynchronised(hwtrace, *options):
    count = hwtrace.json("stat", "--json", *options).get("unsynchronised", 0)
    assert hwtrace.run("script", "--strict", *options).status == (3 if count else 0)
    return count


@pytest.mark.parametrize("head, count", [(junk(9000), 1), (junk(2000), 0), (bytes(9000), 0)],
                         ids=["long-junk", "ring", "unfilled-ring"])
def test_a_bare_trace_that_synchronises_late(hwtrace, assemble, head, count):
    code = assemble(CODE)
    (hwtrace.home / "trace.pt").write_bytes(head + pt.psb(ip=code.out) + pt.pgd())
    assert unsynchronised(hwtrace, "-i", "trace.pt", "--raw", "pt", "--image", code.image) == count


@pytest.mark.parametrize("snapshot, size, syncs, count", [
    (False, 100, False, 1), (False, 100, True, 1), (False, 0, True, 0),
    (True, 100, False, 1), (True, 2000, True, 0), (True, 9000, True, 1)])
def test_a_recording_that_synchronises_late_or_never(hwtrace, assemble, snapshot, size, syncs,
                                                     count):
    code = assemble(CODE)
    packets = [junk(size), (pt.begin(code.out, NOW) + pt.pgd()) * syncs]
    one_thread(code, packets, Config(snapshot=snapshot)).write(hwtrace.home / "perf.data")
    assert unsynchronised(hwtrace) == count


@pytest.mark.unlike_perf("it finds the PSB two bytes early, and loses it")
def test_quick_decoding_finds_a_psb_behind_bytes_that_look_like_its_own(script, assemble):
    code = assemble("top: jz top; out: syscall")
    packets = [pt.psb(NOW, ip=code.top), pt.cyc(32), pt.tnt("NNNNNT"), pt.psb(NOW, ip=code.out)]
    recording = one_thread(code, packets, Config(cyc=True))
    assert script.lines(recording, "--itrace=qqi", "-F", "ip") == ["401000", "401002"]
