"""--time: a window holds exactly what the full decode has at those times."""

import random

import pytest

from kit import pt
from kit.perfdata import Clock
from kit.pt_recording import Config, one_thread
from kit.script import assert_same_lines, with_sources_of_perf

FIELDS = ["--ns", "-F", "time,tid,flags,ip,addr"]


def seconds(ns):
    return f"{ns // 10**9}.{ns % 10**9:09}"


def option(*windows):
    return "--time=" + " ".join(f"{seconds(first)},{seconds(last)}" for first, last in windows)


def timed_lines(text):
    return [(int(line.split(":")[0].split()[-1].replace(".", "")), line)
            for line in text.splitlines()]


def inside(samples, *windows):
    return [line for ns, line in samples if any(first <= ns <= last for first, last in windows)]


def check_windows(hwtrace, source, rounds=2):
    samples = timed_lines(hwtrace("script", *source, "--itrace=b", *FIELDS))
    rng = random.Random(len(samples))
    for count in range(1, rounds + 1):
        starts = sorted(rng.sample(range(len(samples) - 3000), count))
        edges = sorted({samples[start + size][0] for start in starts for size in (0, 2999)})
        windows = list(zip(edges[::2], edges[1::2]))
        expected = inside(samples, *windows)
        found = hwtrace("script", *source, "--itrace=b", *FIELDS, option(*windows)).splitlines()
        # After a jump, streams can take their turns at one time in another order.
        assert_same_lines(sorted(found), sorted(expected))

        counts = hwtrace.json("stat", "--json", *source, option(*windows))
        assert counts["branches"] == sum(" tr " not in line for line in expected)
        assert counts["instructions"] == hwtrace(
            "script", *source, "--itrace=i1i", "-F", "ip", option(*windows)).count("\n")


@pytest.mark.parametrize("case", ["pt-small", "pt-cbr", "pt-percpu", "etm-small", "etm-switch"])
@pytest.mark.slow
def test_made_recordings(hwtrace, corpus, case):
    check_windows(hwtrace, corpus.made_input(case))


def test_windows_go_by_the_kernels_time_where_there_is_no_other(hwtrace, corpus):
    source = corpus.made_input("etm-nots")
    samples = timed_lines(hwtrace("script", *source, "--itrace=b", *FIELDS))
    window = samples[600_000][0], samples[640_000][0]
    assert_same_lines(hwtrace("script", *source, "--itrace=b", *FIELDS,
                              option(window)).splitlines(), inside(samples, window))


@pytest.mark.parametrize("case, window", [
    ("pt-small", "1202.0999,1202.09992"), ("etm-small", "1202.1001,"),
    ("pt-percpu", "1202.1001,1202.10012 1202.1003,1202.10031")])
def test_text_is_that_of_perf(hwtrace, perf612, corpus, case, window):
    arguments = ["script", *corpus.made_input(case), "--itrace=b", "--ns", "--time", window]
    ours, expected = hwtrace(*arguments), perf612(*arguments)
    assert expected
    if case.startswith("etm"):
        ours = with_sources_of_perf(hwtrace, corpus.made_input(case), ours, expected)
    assert_same_lines(ours.splitlines(), expected.splitlines())


@pytest.fixture
def hops(assemble, home):
    """Writes a recording with a branch at each of these counter values, and a PSB before most."""
    code = assemble("hop: jmp *%rax")

    def write(ticks, config=Config()):
        packets = [pt.begin(code.hop, pt.tsc(ticks[0]))]
        for number, tick in enumerate(ticks[1:]):
            packets += [pt.psb(pt.tsc(tick), ip=code.hop) if number % 3 else pt.tsc(tick),
                        pt.tip(code.hop)]
        one_thread(code, packets, config).write(home / "perf.data")
    return write


def times(hwtrace, *options):
    return [ns for ns, _ in timed_lines(hwtrace("script", "--itrace=b", *FIELDS, *options))]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow
def test_both_ends_are_exact_for_any_multiplier_and_shift(hwtrace, hops, seed):
    rng = random.Random(seed)
    shift = rng.randrange(33)
    clock = Clock(min(rng.randint(max(1 << shift >> 3, 1), 40 << shift), 2**32 - 1), shift,
                  rng.choice([0, 12345678901, 2**64 - 10**9]))
    start = rng.randrange(2**38, 2**44)
    ticks = range(start, start + 200)
    hops(ticks, Config(clock=clock))
    for _ in range(3):
        first, last = sorted(clock.ns(rng.choice(ticks)) + rng.randint(-1, 1) for _ in range(2))
        assert times(hwtrace, option((first, last))) == [
            clock.ns(tick) for tick in ticks if first <= clock.ns(tick) <= last]


@pytest.mark.parametrize("ranges, tenths", [
    ("1.2,1.4", [2, 3, 4]), (",1.1", [0, 1]), ("1.9,", [9, 10]), (",", range(11)),
    ("1.1,1.2 1.5,1.5", [1, 2, 5]), ("1.8, ,1.1", None), ("1.5,1.5  1.1, 1.2", [1, 2, 5]),
    ("20%/2", [2, 3]), ("10%/10", [9, 10]), ("0%-10%", [0]), ("30%", [0, 1, 2]),
    ("10%/1,10%/3", [0, 2]), ("0%-20%,50%-60%", [0, 1, 5]), ("12.5%/2", [2]),
])
def test_syntax(hwtrace, hops, ranges, tenths):
    hops(range(10**9, 2 * 10**9 + 1, 10**8))
    tenths = [0, 1, 8, 9, 10] if tenths is None else tenths
    assert times(hwtrace, "--time", ranges) == [10**9 + 10**8 * tenth for tenth in tenths]


@pytest.mark.parametrize("command", ["script", "stat"])
@pytest.mark.parametrize("ranges, cause", [
    ("2,1", "reversed"), ("50%-10%", "reversed"), ("1,2 2,3", "overlap"), ("10%/1,5%/2", "overlap"),
    ("1", "expected a comma"), ("1,2,3", "expected a space"), ("a,b", "expected a number at 'a,b'"),
    ("1.0000000001,", "nine decimals"), ("99999999999,", "too large"), ("10%/11", "past 100%"),
    ("10%/0", "from 1"), ("10%-20", "expected %"), ("", "expected a number"),
])
def test_bad_ranges(hwtrace, hops, command, ranges, cause):
    hops([1000, 2000])
    result = hwtrace.run(command, "--time", ranges)
    assert (result.status, result.stdout) == (2, "") and cause in result.stderr


def test_a_trace_without_time(hwtrace, hops):
    hops([1000, 2000], Config(tsc=False))
    result = hwtrace.run("script", "--time", "1,2")
    assert result.status == 1 and "the trace has no time" in result.stderr


@pytest.mark.parametrize("ranges", ["0.1,0.2", "3,"])
def test_a_window_outside_the_trace(hwtrace, hops, ranges):
    hops(range(10**9, 2 * 10**9 + 1, 10**8))
    result = hwtrace.run("script", "--time", ranges)
    assert result.stdout == "" and "spans 1.000000000,2.000000000" in result.stderr


def test_stat_counts_only_the_chosen_threads(hwtrace, corpus):
    source = corpus.made_input("pt-percpu")
    thread = hwtrace.json("stat", "--json", *source)["threads"][2]
    assert hwtrace.json("stat", "--json", *source, "--tid", thread["tid"])["threads"] == [thread]


@pytest.mark.parametrize("skip", [50, 5000])
def test_samples_are_skipped_within_the_window(hwtrace, perf612, corpus, skip):
    arguments = ["script", *corpus.made_input("pt-percpu"), "--ns", "--time=1202.1002,1202.100202"]
    found = hwtrace(*arguments, f"--itrace=bs{skip}").splitlines()
    assert_same_lines(found, hwtrace(*arguments, "--itrace=b").splitlines()[skip:])
    assert_same_lines(found, perf612(*arguments, f"--itrace=bs{skip}").splitlines())


def test_the_span_is_given_as_reltime_counts(hwtrace, corpus):
    result = hwtrace.run("script", *corpus.made_input("pt-percpu"), "--reltime", "--time=1202.1,")
    assert "spans 0.000000000,0.000914397 with --reltime" in result.stderr
