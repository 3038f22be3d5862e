"""However a trace was stored, each part of it is decoded once, in its thread and at its time."""

import random

import pytest

from kit import containers, pt
from kit.perfdata import padded, u64
from kit.pt_recording import PID, Config, PtRecording
from kit.script import lines

HOPS = 64


@pytest.fixture
def code(assemble):
    return assemble("".join(f"h{n}: jmp *%rax\n" for n in range(HOPS)))


def hop(code, n):
    return code[f"h{n}"]


def visits(script, recording, code, fields=""):
    """Any errors, and the `fields` and source of each branch but the starts of tracing."""
    found = []
    for line in script.lines(recording, "--itrace=be", "-F", f"{fields},ip".strip(",")):
        *rest, source = line.split()
        if "error" in rest:
            found.append(line)
        elif source != "0":
            found.append(" ".join([*rest, code.name_of(int(source, 16))]))
    return found


def names(numbers):
    return [f"h{n}" for n in numbers]


def visit(code, n, ticks):
    return pt.begin(hop(code, n), pt.tsc(ticks)) + pt.pgd()


def two_cpus(code, cpus=(0, 1), **options):
    data = PtRecording(cpus=cpus, **options)
    data.start(code, comm="one", time=10, cpu=cpus[0])
    data.start(code, pid=200, comm="two", time=20, cpu=cpus[1])
    data.auxtrace(visit(code, 1, 2000), cpu=cpus[1])
    data.auxtrace(visit(code, 0, 1000) + visit(code, 2, 3000), cpu=cpus[0])
    data.auxtrace(visit(code, 3, 4000), cpu=cpus[1])
    return data


IN_TURNS = ["one h0", "two h1", "one h2", "two h3"]


def test_file(script, code):
    assert visits(script, two_cpus(code), code, "comm") == IN_TURNS


def test_directory(script, code, home):
    folder = containers.write_directory(two_cpus(code), home / "folder", kcore=True)
    assert visits(script, folder, code, "comm") == IN_TURNS


def test_pipe_format(script, hwtrace, code, home):
    path = two_cpus(code).write(home / "pipe.data", pipe=True)
    assert visits(script, path, code, "comm") == IN_TURNS
    piped = hwtrace("script", "-i", "-", "--itrace=be", stdin=path.read_bytes())
    assert piped == script(two_cpus(code), "--itrace=be")


def test_compressed_sideband(script, code):
    data = PtRecording()
    with data.compressed():
        data.start(code, comm="packed", time=10)
    data.auxtrace(visit(code, 5, 1000), tid=PID)
    assert visits(script, data, code, "comm") == ["packed h5"]


@pytest.mark.parametrize("size", [112, 136])
def test_attribute_sizes(script, code, size):
    assert visits(script, two_cpus(code, attr_size=size), code, "comm") == IN_TURNS


def test_sparse_cpus(script, code):
    assert visits(script, two_cpus(code, cpus=(3, 1500)), code, "cpu") == [
        "[003] h0", "[1500] h1", "[003] h2", "[1500] h3"]


def test_buffers_of_threads(script, code):
    data = PtRecording(threads=(PID, 101))
    data.start(code, time=10)
    data.fork(PID, PID, tid=101, time=20)
    data.auxtrace(visit(code, 1, 2000) + visit(code, 2, 3000), tid=101)
    data.auxtrace(visit(code, 0, 1000) + visit(code, 3, 4000), tid=PID)
    assert visits(script, data, code, "pid,tid") == [
        "100/100 h0", "100/101 h1", "100/101 h2", "100/100 h3"]


def test_itrace_start_names_the_thread_on_a_cpu(script, code):
    data = PtRecording(cpus=(0,), switches=0)
    data.start(code, comm="one", time=10, cpu=0)
    data.start(code, pid=200, comm="two", time=1500, cpu=0)
    data.auxtrace(visit(code, 0, 1000) + visit(code, 1, 2000), cpu=0)
    assert visits(script, data, code, "comm") == ["one h0", "two h1"]


def test_lost_records_are_counted_and_cost_no_trace(script, hwtrace, code):
    data = two_cpus(code)
    data.lost(PID, 5, time=1500, cpu=0)
    data.lost(200, 7, time=2500, cpu=1)
    assert visits(script, data, code, "comm") == IN_TURNS
    assert hwtrace.json("stat", "--json")["lost_records"] == 12


def test_ring_offsets_past_4_gib(script, code):
    data = PtRecording()
    data.start(code, time=10)
    first = padded(pt.begin(code.h0, pt.tsc(1000)) + pt.tip(code.h1))
    data.auxtrace(first, tid=PID, offset=(1 << 32) - len(first))
    data.auxtrace(pt.tip(code.h2) + pt.pgd(), tid=PID)
    assert visits(script, data, code) == names(range(3))


@pytest.mark.unlike_perf("the index of buffers is not moved along with them")
def test_trace_that_lies_past_4_gib(script, code, home):
    path = containers.write_with_far_records(two_cpus(code), home / "perf.data", 5 << 30)
    try:
        assert visits(script, path, code, "comm") == IN_TURNS
    finally:
        path.unlink()


def ring(code, *, timed, unit=1):
    """A path through all hops with a PSB before every fourth, and where each hop's packet ends."""
    trace, ends = b"", []
    for n in range(HOPS):
        if n % 4 == 0:
            trace += pt.psb(*[pt.tsc(1000 + n)] * timed, ip=hop(code, n))
        trace = padded(trace + pt.tip(hop(code, (n + 1) % HOPS), pt.IP.LOW32), unit)
        ends.append(len(trace))
    return trace, ends


def snapshots(code, windows, *, timed, unit):
    """Each window is a first and a last hop. It takes in one `unit` of the hop before."""
    trace, ends = ring(code, timed=timed, unit=unit)
    data = PtRecording(Config(snapshot=True, tsc=timed))
    data.start(code, time=10)
    for first, last in windows:
        start = ends[first - 1] - unit if first else 0
        data.auxtrace(trace[start:ends[last]], tid=PID, offset=start)
    return data


@pytest.mark.parametrize("timed, unit", [(False, 8), (True, 8), (True, 1)])
@pytest.mark.parametrize("windows, expected", [
    ([(0, 13), (8, 22)], range(23)),
    ([(0, 13), (5, 22), (14, 40)], range(41)),
    ([(0, 13), (0, 13), (0, 14)], range(15)),
    ([(2, 9), (21, 30)], [*range(4, 10), *range(24, 31)]),
], ids=["overlap", "chain", "repeat", "gap"])
def test_snapshots(script, code, windows, expected, timed, unit):
    assert visits(script, snapshots(code, windows, timed=timed, unit=unit), code) == names(expected)


@pytest.mark.unlike_perf("without TSC, a buffer's padding hides the overlap from it")
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_random_snapshots_give_each_branch_once(script, code, seed, timed):
    lasts = sorted(random.Random(seed).choices(range(12, HOPS), k=8))
    windows = [(last - 12, last) for last in lasts]
    seen = {n for first, last in windows for n in range(first + -first % 4, last + 1)}
    recording = snapshots(code, windows, timed=timed, unit=1)
    assert visits(script, recording, code) == names(sorted(seen))


def test_aux_samples_are_decoded_once_among_the_samples_that_hold_them(script, code):
    trace, ends = ring(code, timed=True)
    data = PtRecording(cpus=(0,))
    event = data.add_sampled_event(aux_size=4096)
    data.start(code, time=10, cpu=0)
    for first, last in [(2, 11), (7, 14), (22, 25)]:
        data.sample(event, PID, code.h63, time=1000 + last, cpu=0,
                    aux=trace[ends[first - 1] - 2:ends[last]])
    assert visits(script, data, code) == names([*range(4, 12), 63, 12, 13, 14, 63, 24, 25, 63])


@pytest.fixture
def raw(hwtrace):
    def run(packets, *options):
        return lines(hwtrace("script", "-i", "-", "--raw", "pt", "--itrace=be", "--ns", *options,
                             stdin=b"".join(packets)))
    return run


def test_raw_code_comes_from_the_last_image_that_holds_it(raw, home):
    (home / "under").write_bytes(b"\x90" * 8 + b"\xff\xe0" * 4)
    (home / "over").write_bytes(b"\xcc\xcc\x90\xff\xe0\xcc")
    packets = [pt.begin(0x1000), pt.tip(0x1005), pt.pgd()]
    assert raw(packets, "--image", "under@0x1000", "--image", "over@0x1002:2:3", "-F",
               "ip,addr") == ["0 => 1000", "1003 => 1005", "1008 => 0"]


def test_raw_code_runs_across_pages_that_were_dumped_apart(raw, home):
    (home / "p.addr").write_bytes(u64(0x3000, 0x9000, 0x2000))
    (home / "p.dump").write_bytes(b"\xe0".ljust(8192, b"\xcc") + b"\xff".rjust(4096, b"\x90"))
    assert raw([pt.begin(0x2ff0), pt.pgd()], "--pages", "p", "-F", "ip,addr") == [
        "0 => 2ff0", "2fff => 0"]


@pytest.mark.parametrize("clock, tick, times", [
    ("--nominal-ratio 20", pt.tsc(14000), [5000, 7000]),
    ("--nominal-ratio 20", pt.cyc(300), [5000, 5300]),
    ("--time-mult 3 --time-shift 1 --time-zero 7", pt.tsc(14000), [15007, 21007]),
    ("--time-mult 1 --mtc-period 2 --tsc-ctc-ratio 50/2", pt.mtc(3), [10000, 10200]),
], ids=["tsc", "cyc", "conversion", "mtc"])
def test_raw_clock_options(raw, code, clock, tick, times):
    packets = [pt.begin(code.h0, pt.tsc(10000), pt.tma(4), pt.cbr(10)), tick, pt.pgd()]
    assert raw(packets, "--image", code.image, "-F", "time", *clock.split()) == [
        f"0.{time:09}:" for time in times]


def test_raw_cpu_model_turns_on_its_errata(raw, code):
    """On Skylake, an overflow can cut a long CYC packet short."""
    cut_cyc = pt.cyc(1 << 10)[:1]
    packets = [pt.begin(code.h0), pt.tip(code.h1), cut_cyc, pt.OVF, pt.fup(code.h7), pt.pgd()]
    options = ["--image", code.image, "-F", "ip,addr", "--cpu-model"]
    assert raw(packets, *options, "6/94/3")[-1] == f"{code.h7:x} => 0"
    for model, overflows in [("6/94/3", True), ("6/61/4", False)]:
        assert ("Overflow" in "".join(raw(packets, *options, model, "--itrace=e"))) == overflows
