"""
Time from TSC, TMA, MTC, CYC and CBR. Unless a test says otherwise, a TSC tick is a nanosecond,
a crystal clock tick is 100 of them, and at a ratio of 10 a cycle is one.
"""

import pytest

from kit import pt
from kit.perfdata import Clock
from kit.pt_recording import PID, Config, PtRecording, one_thread

CYC = Config(cyc=True)
MTC = Config(mtc=True)


@pytest.fixture
def code(assemble):
    return assemble("hop: jmp *%rax")


@pytest.fixture
def hop(code):
    return pt.tip(code.hop)


def test_tsc(script, code, hop):
    packets = [pt.begin(code.hop, pt.tsc(1000)), hop, pt.tsc(2500), hop, hop, pt.tsc(9000),
               pt.pgd()]
    assert script.times(code, packets, Config()) == [1000, 1000, 2500, 2500, 9000]


@pytest.mark.parametrize("clock", [Clock(894784853, 31, 2**64 - 7123456789), Clock(3, 1, 55),
                                   Clock(2**32 - 1, 32, 0)], ids=str)
def test_ticks_convert_to_perfs_clock(script, code, clock):
    ticks = 0x0071_2345_6789_abcd
    packets = [pt.begin(code.hop, pt.tsc(ticks)), pt.pgd()]
    assert script.times(code, packets, Config(clock=clock)) == [clock.ns(ticks)] * 2


@pytest.mark.parametrize("ticks, reference", [(3 << 56 | 500, 3 << 56 | 900),
                                              ((3 << 56) - 500, 3 << 56 | 900)])
def test_the_top_byte_comes_from_the_buffers_reference(script, code, ticks, reference):
    recording = PtRecording()
    recording.start(code)
    recording.auxtrace(pt.begin(code.hop, pt.tsc(ticks)) + pt.pgd(), tid=PID, reference=reference)
    assert script.lines(recording, "--itrace=b", "--ns", "-F", "time") == [
        f"{ticks // 10**9}.{ticks % 10**9:09}:"] * 2


def test_a_small_step_back_is_ignored(script, code, hop):
    packets = [pt.begin(code.hop, pt.tsc(100000)), pt.tsc(99990), hop, pt.tsc(100500), pt.pgd()]
    assert script.times(code, packets, Config()) == [100000, 100000, 100500]


def test_mtc_counts_from_tma(script, code, hop):
    packets = [pt.begin(code.hop, pt.tsc(10030), pt.tma(7, fast_counter=30)), pt.mtc(8), hop,
               pt.mtc(9), pt.mtc(10), hop, pt.mtc(20), pt.pgd()]
    assert script.times(code, packets, MTC) == [10030, 10100, 10300, 11300]


def test_mtc_wraps(script, code, hop):
    packets = [pt.begin(code.hop, pt.tsc(10000), pt.tma(0x12fe)), pt.mtc(0xff), hop, pt.mtc(1),
               pt.pgd()]
    assert script.times(code, packets, MTC) == [10000, 10100, 10300]


def test_mtc_period_and_a_ratio_with_a_fraction(script, code, hop):
    config = Config(mtc=True, mtc_period=3, tsc_ctc_ratio=(250, 3))
    packets = [pt.begin(code.hop, pt.tsc(10000), pt.tma(5)), pt.mtc(1), hop, pt.mtc(2), pt.pgd()]
    assert script.times(code, packets, config) == [10000, 10250, 10917]


def test_a_slow_mtc_has_bits_that_tma_lacks(script, code, hop):
    ctc = 0x3_ff00
    packets = [pt.begin(code.hop, pt.tsc(10000), pt.tma(ctc)), pt.mtc((ctc >> 12) + 1), hop,
               pt.mtc((ctc >> 12) + 2), pt.pgd()]
    assert script.times(code, packets, Config(mtc=True, mtc_period=12)) == [
        10000, 10000 + 0x100 * 100, 10000 + 0x1100 * 100]


def test_mtc_before_any_tma_is_ignored(script, code, hop):
    packets = [pt.begin(code.hop, pt.tsc(10000)), pt.mtc(9), hop, pt.pgd()]
    assert script.times(code, packets, MTC) == [10000] * 3


@pytest.mark.parametrize("ratio, times", [(10, [1000, 1040, 1100]), (20, [1000, 1020, 1050]),
                                          (5, [1000, 1080, 1200]), (30, [1000, 1013, 1033])])
def test_cycles_scale_with_the_frequency(script, code, hop, ratio, times):
    packets = [pt.begin(code.hop, pt.tsc(1000), pt.cbr(ratio)), pt.cyc(40), hop, pt.cyc(60),
               pt.pgd()]
    assert script.times(code, packets, CYC) == times


def test_a_cbr_without_a_tsc_restarts_the_cycle_base(script, code, hop):
    packets = [pt.begin(code.hop, pt.tsc(1000), pt.cbr(10)),
               pt.cyc(600), hop,
               pt.cbr(20), pt.cyc(100), hop,    # 50 more. Rescaling all 700 would give 1350.
               pt.cbr(5), pt.cyc(100), hop,     # 200 more. Rescaling all 800 would give 2600.
               pt.cbr(5), pt.cyc(10), pt.pgd()]
    assert script.times(code, packets, CYC) == [1000, 1600, 1650, 1850, 1870]


def test_a_tsc_restarts_the_cycle_base(script, code, hop):
    packets = [pt.begin(code.hop, pt.tsc(1000), pt.cbr(10)), pt.cyc(40), hop, pt.cyc(1),
               pt.tsc(3000), pt.cyc(7), pt.pgd()]
    assert script.times(code, packets, CYC) == [1000, 1040, 3007]


def test_a_cycle_count_past_32_bits(script, code):
    packets = [pt.begin(code.hop, pt.tsc(1000), pt.cbr(10)), pt.cyc(5 << 32), pt.pgd()]
    assert script.times(code, packets, CYC) == [1000, 1000 + (5 << 32)]


def test_cycles_are_calibrated_from_one_mtc_to_the_next(script, code, hop):
    """The CPU runs twice as fast as its CBR says."""
    packets = [pt.begin(code.hop, pt.tsc(10000), pt.tma(0), pt.cbr(10)), pt.cyc(100), pt.mtc(1),
               pt.cyc(50), hop, pt.cyc(150), pt.mtc(2), pt.cyc(100), hop, pt.cyc(100), pt.mtc(3),
               pt.pgd()]
    assert script.times(code, packets, Config(mtc=True, cyc=True)) == [10000, 10125, 10250, 10300]


def test_a_direct_branch_on_the_way_to_a_tip_keeps_the_older_time(script, assemble):
    code = assemble("start: jmp hop; nop; hop: jmp *%rax")
    packets = [pt.begin(code.start, pt.tsc(1000)), pt.tsc(2000), pt.tip(code.hop), pt.pgd()]
    assert script.times(code, packets, Config()) == [1000, 1000, 2000, 2000]


def test_the_branches_of_a_tnt_share_its_time(script, assemble):
    code = assemble("top: jz top; syscall")
    packets = [pt.begin(code.top, pt.tsc(1000), pt.cbr(10)), pt.cyc(10), pt.tnt("TTT"), pt.cyc(10),
               pt.tnt("TN"), pt.cyc(10), pt.pgd()]
    assert script.times(code, packets, CYC) == [1000, 1010, 1010, 1010, 1020, 1030]


def test_time_prints_in_microseconds_by_default(script, code):
    recording = one_thread(code, [pt.begin(code.hop, pt.tsc(12_345_678_999)), pt.pgd()])
    assert script(recording, "--itrace=b", "-F", "time") == "   12.345678: \n" * 2
