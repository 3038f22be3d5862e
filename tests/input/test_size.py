"""Large recordings are read in strides and given back as they go, which must change nothing."""

import subprocess

import pytest

from bench.large_inputs import EtmLoop, PtLoop, many_cpus, many_threads, sparse
from kit import etm, etm_recording, pt, pt_recording
from kit.perfdata import Record, padded, u32, u64

MIB = 2**20
STRIDE = 256 * 1024
loops = pytest.mark.parametrize("loop", [PtLoop, EtmLoop])


def peak_of(hwtrace, *arguments):
    report = hwtrace.home / "peak"
    subprocess.run(["time", "--format=%M", f"--output={report}", *hwtrace.command(*arguments)],
                   stdout=subprocess.DEVNULL, env=hwtrace.environment(), check=True)
    return int(report.read_text()) * 1024


@loops
def test_what_has_been_read_does_not_stay_resident(hwtrace, tmp_path, loop):
    small = sparse(loop, 2, MIB, tmp_path / "small.data")
    large = sparse(loop, 2, 80 * MIB, tmp_path / "large.data")
    work = ["stat", "--json", "--jobs", 1]
    assert hwtrace.json(*work, *large.options)["instructions"] == large.instructions
    growth = peak_of(hwtrace, *work, *large.options) - peak_of(hwtrace, *work, *small.options)
    assert growth < 80 * MIB


@loops
@pytest.mark.parametrize("jobs", [1, 256])
def test_many_cpus(hwtrace, tmp_path, loop, jobs):
    made = many_cpus(loop, 40, 1, tmp_path / "perf.data")
    counts = hwtrace.json("stat", "--json", "--jobs", jobs, *made.options)
    assert (counts["instructions"], len(counts["threads"])) == (made.instructions, 40)


@loops
def test_many_threads_and_mappings(hwtrace, tmp_path, loop):
    made = many_threads(loop, 100, tmp_path / "perf.data")
    counts = hwtrace.json("stat", "--json", *made.options)
    assert [each["instructions"] for each in counts["threads"]] == [made.instructions // 100] * 100


def test_crowd_of_streams_loses_nothing(hwtrace, tmp_path):
    loop, threads = PtLoop(tmp_path, 400), range(101, 1125)
    recording = pt_recording.PtRecording(threads=threads[:1])
    recording.start(loop.program, time=1)
    for index, tid in enumerate(threads):
        recording.fork(100, 100, tid=tid, time=2)
        trace = padded(loop.burst(1000, tid))
        recording.add(Record.AUXTRACE, u64(len(trace), 0, 1) + u32(index, tid, -1, 0))
        recording.records[-1] += trace
    counts = hwtrace.json("stat", "--json", "-i", recording.write(tmp_path / "perf.data"))
    assert [each["instructions"] for each in counts["threads"]] == [loop.instructions] * 1024


@pytest.mark.parametrize("junk", [b"\xff", pt.PSB[:2]], ids=["other", "like_a_psb"])
@pytest.mark.parametrize("before_edge", [0, 2, 14, 16, 64, 70])
def test_psb_at_the_edge_of_a_stride(hwtrace, tmp_path, junk, before_edge):
    loop = PtLoop(tmp_path, 1)
    lead = (junk * 20).rjust(STRIDE - before_edge, b"\xff")
    recording = pt_recording.one_thread(loop.program, [lead, loop.burst(1000, pt_recording.PID)])
    path = recording.write(tmp_path / "perf.data")
    assert hwtrace.json("stat", "--json", "-i", path)["instructions"] == loop.instructions
    assert f"{len(lead)} bytes out of sync at 0\n" in hwtrace("dump", "-i", path)


def test_dump_of_a_fragment_too_large_for_memory(hwtrace, tmp_path):
    def packets(padding):
        recording = etm_recording.EtmRecording()
        first, second = (recording.sink_bytes([etm.begin(at)]) for at in (0x1000, 0x2000))
        recording.buffer((first + bytes(padding) + second, 0))
        text = hwtrace("dump", "-i", recording.write(tmp_path / "perf.data"))
        return [line for line in text.splitlines() if line.startswith(".  ")]

    assert packets(17 * MIB) == packets(0)
    assert "2000" in packets(0)[-1]
