"""Traces from CPUs that depart from the manual, and the same traces from CPUs that do not."""

import pytest

from kit import pt
from kit.pt_recording import Config, one_thread
from kit.script import lines

NOW = pt.tsc(5000)
BROADWELL, SKYLAKE, XEON, GOLDMONT, TREMONT = (
    Config(cpu_model=(6, model, 0)) for model in (79, 94, 143, 92, 134))


@pytest.fixture
def raw(hwtrace):
    """The names of the instructions in a bare trace, and the codes of its errors."""
    def decode(code, packets, *options):
        trace = hwtrace.home / "trace.pt"
        trace.write_bytes(b"".join(packets))
        text = hwtrace("script", "-i", trace, "--raw", "pt", "--image", code.image,
                       "--itrace=i1ie", "-F", "ip", *options)
        return [line.split(" code ")[1].split(":")[0] if "error" in line
                else code.name_of(int(line, 16)) for line in lines(text)]
    return decode


@pytest.mark.parametrize("model, skips", [
    ("6/85/4", True), ("6/207/0", True), ("19/1/0", True), ("6/94/3", False), ("18/1/0", False)])
@pytest.mark.parametrize("fields", ["3412050100", "3412002140"])
def test_skz84_a_corrupt_tma_and_its_stray_byte(raw, assemble, model, skips, fields):
    code = assemble("top: nop; out: syscall")
    packets = [pt.psb(NOW, bytes.fromhex(f"0273{fields}02"), pt.cbr(20), ip=code.top), pt.pgd()]
    assert raw(code, packets, "--cpu-model", model) == (["top", "out"] if skips else ["3"])


@pytest.mark.unlike_perf("it lacks the workaround")
def test_bdm64_an_abort_that_the_last_branch_does_not_lead_to(script, assemble):
    code = assemble("top: jz right; wrong: nop; stuck: jz top; right: nop; out: syscall")
    packets = [pt.psb(NOW, pt.tsx(inside=True), ip=code.top), pt.tnt("N"), pt.tsx(abort=True),
               pt.fup(code.right), pt.tip(code.out), pt.pgd()]
    assert script.instructions(code, packets, BROADWELL) == ["top", "out"]
    assert script.path(code, packets, BROADWELL) == [
        "tx abrt right > out", "tr end syscall out > 0"]
    assert script.path(code, packets, SKYLAKE)[0] == "error 6 at stuck"

    packets[3] = pt.fup(code.stuck)
    assert script.instructions(code, packets, BROADWELL) == ["top", "wrong", "out"]


@pytest.mark.unlike_perf("it lacks the workaround")
@pytest.mark.parametrize("config, ran", [(SKYLAKE, True), (XEON, True), (BROADWELL, False)])
def test_skd022_a_vm_entry_that_ends_the_trace_with_a_fup(script, assemble, config, ran):
    code = assemble("top: nop; entry: vmresume")
    packets = [pt.begin(code.top, NOW), pt.fup(code.entry), pt.pgd()]
    assert script.instructions(code, packets, config) == ["top", "entry"][:1 + ran]


@pytest.mark.unlike_perf("it lacks the workaround")
@pytest.mark.parametrize("between", [b"", pt.psb(NOW), pt.TRACE_STOP], ids=["pge", "psb", "stop"])
def test_apl12_a_fup_after_an_overflow_that_ended_with_tracing_off(script, assemble, between):
    code = assemble("top: nop; stray: nop; out: syscall")
    start = [pt.begin(code.top, NOW), pt.OVF, pt.fup(code.stray)]
    packets = [*start, between, pt.pge(code.out), pt.pgd()]
    assert script.path(code, packets, GOLDMONT)[2:] == ["tr strt 0 > out", "tr end syscall out > 0"]
    assert script.path(code, packets, TREMONT)[2] == "tr strt 0 > stray"
    for sound in (pt.pgd(), pt.psb(NOW, ip=code.out) + pt.pgd()):
        assert script.instructions(code, [*start, sound], GOLDMONT) == ["stray", "out"]


@pytest.mark.unlike_perf("it looks only six packets ahead")
def test_bdm70_with_many_timing_packets_before_the_trace_begins(script, assemble):
    code = assemble("top: syscall; stray: nop; out: syscall")
    packets = [pt.begin(code.top, NOW), pt.pgd(), pt.psb(NOW, ip=code.stray), NOW * 10,
               pt.pge(code.out), pt.pgd()]
    assert script.path(code, packets)[2:] == ["tr strt 0 > out", "tr end syscall out > 0"]


@pytest.mark.unlike_perf("it lacks the workaround")
@pytest.mark.parametrize("model, elapsed", [(94, 50), (143, 62)])
def test_skl168_cycles_are_not_calibrated_across_a_psb(script, assemble, model, elapsed):
    """100 ticks pass between the MTCs, and 20 of their 100 cycles were dropped."""
    code = assemble("top: jz top; out: syscall")
    packets = [pt.begin(code.top, NOW, pt.tma(50), pt.cbr(10)), pt.cyc(100), pt.mtc(51),
               pt.cyc(50), pt.tnt("T"), pt.psb(ip=code.top), pt.cyc(30), pt.mtc(52), pt.tnt("N"),
               pt.pgd()]
    config = Config(mtc=True, cyc=True, cpu_model=(6, model, 0))
    assert script.times(code, packets, config)[1] == 5100 + elapsed


def test_skl014_a_bare_trace_is_given_its_address_ranges(raw, assemble):
    code = assemble("top: jmp near; near: call outside; outside: nop; out: syscall")
    packets = [pt.psb(ip=code.top), pt.pgd()]
    inside, outside = f"{code.top:#x}/{code.outside - code.top}", f"{code.outside:#x}/1"
    assert raw(code, packets) == ["top", "near", "outside", "out"]
    assert raw(code, packets, "--filter-range", inside) == ["top", "near"]
    assert raw(code, packets, "--stop-range", outside) == ["top", "near"]
    assert raw(code, packets, "--filter-range", inside, "--filter-range", outside) == [
        "top", "near", "outside", "out"]


@pytest.mark.parametrize("options, message", [
    ("--raw pt --filter-range 0x1000", "not 2 numbers"),
    ("--raw pt --filter-range 0x1000/0", "the range is empty"),
    ("--raw pt" + " --stop-range 1/1" * 5, "at most 4"),
    ("--raw etm4 --filter-range 1/1", "--filter-range is for Intel PT"),
    ("--stop-range 1/1", "need --raw")])
def test_address_ranges_that_cannot_be(hwtrace, options, message):
    result = hwtrace.run("script", *options.split())
    assert result.status == 2 and message in result.stderr


@pytest.mark.parametrize("size", [2, 7, 8, 15])
@pytest.mark.parametrize("padding", [0, 7])
def test_a_trace_that_ends_inside_a_psb(raw, assemble, size, padding):
    code = assemble("out: syscall")
    assert raw(code, [pt.psb(ip=code.out), pt.pgd(), pt.PSB[:size], pt.PAD * padding]) == ["out"]


@pytest.mark.unlike_perf("it drops the event")
def test_an_overflow_keeps_the_mwait_of_a_core_that_is_not_traced(script, assemble):
    code = assemble("out: syscall")
    packets = [pt.begin(code.out, NOW), pt.pgd(), pt.mwait(0x20), pt.OVF]
    recording = one_thread(code, packets, Config(power_events=True))
    assert "hints: 0x20" in script(recording, "--itrace=p")
