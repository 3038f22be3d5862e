"""How CoreSight's bytes get to their sources, as `info` and `dump` show it."""

import random
import re
from collections import namedtuple

import pytest

from kit import etm
from kit.etm_recording import (AUXTRACE_CS_ETM, OVERWRITTEN, PID, PMU_TYPE, UNFRAMED, UNUSED_ID,
                               Config, EtmRecording)
from kit.perfdata import Event, PerfData, Record, u64

Fragment = namedtuple("Fragment", "cpu id data")
BARRIER = etm.FRAME_SYNC * 4
ETM4_MAGIC = 0x4040404040404040


def trace(seed, count=20):
    """Packets with bytes of all values in them, those of the sync patterns above all."""
    rng = random.Random(seed)
    values = [0xff, 0x7f, 0, 1] * 64 + list(range(256))
    return etm.ASYNC + b"".join(rng.choice([b"\x9d" + bytes(rng.choices(values, k=8)),
                                            bytes([rng.randrange(0xc0, 0x100)])])
                                for _ in range(count))


def framed(trace_id, data):
    return etm.frames([(trace_id, data)], padding_frame=False)


def packet_lines(dump):
    return re.findall(r"^\.  [0-9a-f]{8}: ((?: [0-9a-f]{2})*) +(.*)", dump, re.MULTILINE)


def fragments(dump):
    """With the bytes of the packets that are listed."""
    found = []
    for text in dump.split(". ... CoreSight ")[1:]:
        cpu, trace_id = re.match(r"\w+ data(?: of CPU (\d+))?(?: with ID (\w+))?", text).groups()
        data = bytes.fromhex("".join(line[0] for line in packet_lines(text)))
        found.append(Fragment(cpu and int(cpu), trace_id and int(trace_id, 16), data))
    return found


def section(info, title):
    match = re.search(rf"^{title}\n((?:  .*\n)*)", info, re.MULTILINE)
    return [line.strip() for line in match[1].splitlines()] if match else []


def streams(info):
    """Each as (cpu, tid, fragments, bytes)."""
    return [tuple(map(int, row.split()[1:5])) for row in section(info, "Streams")[1:]]


@pytest.fixture
def show(hwtrace, tmp_path):
    def run(command, recording):
        result = hwtrace.run(command, "-i", recording.write(tmp_path / "perf.data"))
        assert (result.status, result.stderr) == (0, "")
        return result.stdout
    return run


@pytest.fixture
def dump_raw(hwtrace, tmp_path):
    def run(data, frames, kind="etm4"):
        (tmp_path / "trace.bin").write_bytes(data)
        return hwtrace("dump", "-i", tmp_path / "trace.bin", "--raw", kind, "--frames", frames)
    return run


def with_metadata(*words):
    recording = PerfData(arch="aarch64")
    recording.add_event(Event("cs_etm//", PMU_TYPE, 0, 0, 0))
    recording.auxtrace_info(AUXTRACE_CS_ETM, u64(*words))
    return recording


@pytest.mark.parametrize("version", [0, 1, 2])
def test_units_of_every_kind_on_some_cpus(show, version):
    units = {9: "etm4", 1: "etm3", 4: "ptm"} | ({12: "ete"} if version else {})
    config = Config(version=version, timestamps=True, speculation=7)
    info = show("info", EtmRecording(config, cpus=list(units), units=units))
    clock = ", virtual counter" if version else ""
    registers = "TRCCONFIGR 0x841, TRCIDR0 0x28000ea1, TRCIDR1 {}, TRCIDR2 0x20001088, TRCIDR8 0x7"
    features = "context IDs, timestamps"
    assert section(info, "Trace units") == [
        "ETMv3 on Armv7-A, CPU 1, ID 0x12",
        "ETMCR 0x1000c000, ETMIDR 0x410cf250, ETMCCER 0x34c01ac2", features,
        "PTM on Armv7-A, CPU 4, ID 0x18",
        "ETMCR 0x1000c000, ETMIDR 0x411cf312, ETMCCER 0x34c01ac2", features,
        f"ETMv4 on Armv8-A, CPU 9, ID 0x22{clock}", registers.format("0x4100f433"), features,
    ] + ([f"ETE on Armv9-A, CPU 12, ID 0x28{clock}",
          registers.format("0x4100fff0") + ", TRCDEVARCH 0x47705a13", features] if version else [])


def test_blocks_are_walked_by_their_own_length(show):
    registers = [0, 0, 0, 0, 0]
    info = show("info", with_metadata(1, PMU_TYPE << 32 | 3, 0,
                                      ETM4_MAGIC, 0, 7, 0, 0x21, *registers,
                                      ETM4_MAGIC, 1, 10, 0, 0x22, *registers, 1, 5, 5,
                                      ETM4_MAGIC, 2, 8, 0, 0x23 | UNUSED_ID, *registers, -1))
    assert section(info, "Trace units")[:3] == [
        "ETMv4 on Armv8-A, CPU 0, ID 0x21", "ETMv4 on Armv8-A, CPU 1, ID 0x22, virtual counter",
        "ETMv4 on Armv8-A, CPU 2, ID 0x23"]


@pytest.mark.parametrize("words, cause", [
    ([1, PMU_TYPE << 32], "too short for CoreSight"),
    ([3, PMU_TYPE << 32, 0], "metadata is of version 3"),
    ([1, 77 << 32, 0], "refers to an event that it lacks"),
    ([1, PMU_TYPE << 32 | 0xffffffff, 0, ETM4_MAGIC, 0, 0], "too short for the CPUs"),
    ([1, PMU_TYPE << 32 | 1, 0, ETM4_MAGIC, 0, 1 << 61], "too short for the CPUs"),
    ([1, PMU_TYPE << 32 | 1, 0, ETM4_MAGIC, 1 << 31, 0], "impossible CPU number"),
    ([1, PMU_TYPE << 32 | 1, 0, 0x6060, 3, 0], "CPU 3 has a trace unit of unknown kind 0x6060"),
])
def test_bad_metadata(hwtrace, tmp_path, words, cause):
    result = hwtrace.run("info", "-i", with_metadata(*words).write(tmp_path / "perf.data"))
    assert result.status == 1 and cause in result.stderr and result.stderr.count("\n") == 1


def test_hardware_ids_replace_those_of_the_metadata(show):
    recording = EtmRecording(Config(version=2), cpus=[0, 1])
    recording.hardware_id(1, 0x10)
    recording.fragment([trace(1)], cpu=1)
    assert fragments(show("dump", recording)) == [(1, 0x10, trace(1))]
    assert section(show("info", recording), "Trace units")[0].startswith(
        "ETMv4 on Armv8-A, CPU 0, virtual")


def test_ids_repeat_from_sink_to_sink(show):
    recording = EtmRecording(Config(version=2), cpus=[0, 1, 2, 3])
    for cpu in range(4):
        recording.hardware_id(cpu, 1 + cpu % 2, sink=0xabc0 + cpu // 2)
    recording.buffer((etm.frames([(1, trace(0)), (2, trace(1))]), 10), cpu=0)
    recording.buffer((etm.frames([(1, trace(2)), (2, trace(3))]), 20), cpu=3)
    assert fragments(show("dump", recording)) == [(cpu, 1 + cpu % 2, trace(cpu))
                                                  for cpu in range(4)]


def test_hardware_id_of_an_unknown_version(hwtrace, tmp_path):
    recording = EtmRecording(cpus=[0])
    recording.sideband(Record.AUX_OUTPUT_HW_ID, u64(1 << 60 | 5), PID, event=recording.events[0])
    result = hwtrace.run("info", "-i", recording.write(tmp_path / "perf.data"))
    assert "skipped 1 HW_ID record" in result.stderr and "CPU 0, ID 0x10" in result.stdout


def test_a_cpus_trace_in_the_rings_of_others(show):
    recording = EtmRecording(cpus=[0, 1, 2])
    recording.buffer((etm.frames([(0x12, trace(1)), (0x10, trace(2))]), 10), cpu=0)
    recording.buffer((framed(0x12, trace(3)), 20), cpu=2)
    assert streams(show("info", recording)) == [(0, -1, 1, len(trace(2))),
                                                (1, -1, 2, len(trace(1) + trace(3)))]


def test_one_stream_for_a_thread_on_several_cpus(show):
    recording = EtmRecording(threads=[PID, 101], units={0: "etm4", 1: "etm4"})
    recording.fragment([trace(1)], cpu=1)
    recording.fragment([trace(2)], cpu=1, tid=101)
    recording.fragment([trace(3)], cpu=0)
    assert streams(show("info", recording)) == [(-1, PID, 2, len(trace(1) + trace(3))),
                                                (1, 101, 1, len(trace(2)))]


@pytest.mark.parametrize("is_framed", [True, False])
@pytest.mark.parametrize("flags", [0, OVERWRITTEN])
def test_aux_records_cut_a_buffer(show, is_framed, flags):
    recording = EtmRecording(Config(framed=is_framed, snapshot=bool(flags)), cpus=[3])
    traces = [trace(seed) for seed in range(7)]
    for some in traces[:1], traces[1:5], traces[5:]:
        recording.buffer((b"", 0), *((recording.sink_bytes([each]), 0) for each in some), cpu=3,
                         flags=flags)
    dump = show("dump", recording)
    assert fragments(dump) == [(3, 0x16 if is_framed else None, each) for each in traces]
    assert "out of sync" not in dump and "not saved" not in dump


@pytest.mark.parametrize("is_framed", [True, False])
def test_trace_that_no_aux_record_describes(show, is_framed):
    recording = EtmRecording(Config(framed=is_framed), cpus=[0])
    traces = [trace(seed) for seed in range(5)]
    pieces = [recording.sink_bytes([each]) for each in traces]
    for index in 1, 3:
        recording.aux(PID, len(b"".join(pieces[:index])), len(pieces[index]),
                      0 if is_framed else UNFRAMED)
    recording.auxtrace(b"".join(pieces), cpu=0)
    found = [each.data for each in fragments(show("dump", recording))]
    # Nothing tells the padding of the last from its trace.
    assert found[:4] == traces[:4] and found[4].rstrip(b"\0") == traces[4].rstrip(b"\0")


def test_the_aux_record_of_a_thread_that_has_lost_its_id(show):
    recording = EtmRecording(Config(framed=False))
    recording.aux(-1, 0, len(trace(1)), UNFRAMED, tid=-1)
    recording.auxtrace(trace(1), tid=PID)
    assert streams(show("info", recording)) == [(0, PID, 1, len(trace(1)))]


@pytest.mark.parametrize("is_framed", [True, False])
def test_snapshots_that_overlap(show, is_framed):
    recording = EtmRecording(Config(snapshot=True, framed=is_framed), cpus=[0])
    traces = [trace(seed) for seed in range(4)]
    ring, ends = b"", []
    for each in traces:
        piece = recording.sink_bytes([each])
        ring += piece
        ends.append(len(ring))
        recording.aux(PID, len(ring), len(piece), OVERWRITTEN | (0 if is_framed else UNFRAMED))
    for start, end in (0, ends[1]), (0, ends[1]), (32, ends[2]), (ends[0] + 16, ends[3]):
        recording.auxtrace(ring[start:end], cpu=0, offset=start)
    assert [each.data for each in fragments(show("dump", recording))] == traces


def test_snapshots_with_one_offset_and_other_bytes(show):
    recording = EtmRecording(Config(snapshot=True), cpus=[0])
    for seed in 1, 2:
        recording.auxtrace(framed(0x10, trace(seed)), cpu=0, offset=0)
    assert [each.data for each in fragments(show("dump", recording))] == [trace(1), trace(2)]


def test_a_snapshot_that_begins_inside_a_frame(show):
    recording = EtmRecording(Config(snapshot=True), cpus=[0])
    ring = framed(0x10, trace(1)) + framed(0x10, trace(2))
    recording.aux(PID, len(ring), len(ring), OVERWRITTEN)
    recording.auxtrace(ring[24:], cpu=0, offset=24)
    assert fragments(show("dump", recording)) == [(0, 0x10, trace(2))]


def test_trace_starts_afresh_after_a_barrier(show):
    recording = EtmRecording(cpus=[0])
    # What follows a barrier is nobody's until an id comes.
    data = BARRIER + framed(0x10, trace(1)) + BARRIER + bytes(16) + framed(0x10, trace(2))
    recording.buffer((data, 0), cpu=0)
    assert streams(show("info", recording)) == [(0, -1, 2, len(trace(1) + trace(2)))]


def test_trace_that_is_in_no_stream_is_named(show):
    recording = EtmRecording(cpus=[0, 1], units={0: "etm4"})
    pieces = [(0x10, trace(1)), (0x20, b"abc"), (0x7d, b"\0"), (0x21, b"d")]
    recording.buffer((etm.frames(pieces), 0), cpu=0)
    recording.buffer((bytes(24), 0), cpu=1, flags=UNFRAMED)
    recording.aux(PID, 4096, 48, cpu=0)
    missing, ids, unframed = section(show("info", recording), "Not in any stream")
    assert "48 bytes of trace that its AUX records announce were not saved" in missing
    assert "under ID 0x20, 0x21, which" in ids and "skipped 24 bytes" in unframed
    assert ids in show("dump", recording)


def test_aux_records_without_any_trace(hwtrace, tmp_path):
    recording = EtmRecording(cpus=[0])
    recording.aux(PID, 0, 48)
    result = hwtrace.run("script", "-i", recording.write(tmp_path / "perf.data"))
    assert (result.status, result.stdout) == (0, "")
    assert "48 bytes of trace that its AUX records announce were not saved" in result.stderr


def interleaved(seed):
    """Frames of three sources, with padding and reserved ids between, and each source's bytes."""
    rng = random.Random(seed)
    sources = {trace_id: trace(seed + trace_id, 600) for trace_id in (1, 0x10, 0x6f)}
    left, pieces = dict(sources), []
    while any(left.values()):
        trace_id, size = rng.choice([*left, 0, 0x70, 0x7d]), rng.choice([1, 1, 2, 3, 14, 15, 50])
        pieces.append((trace_id, left.get(trace_id, b"\xaa" * size)[:size]))
        if trace_id in left:
            left[trace_id] = left[trace_id][size:]
    return etm.frames(pieces), [(None, trace_id, data) for trace_id, data in sources.items()]


def through_port(frames, seed):
    """From a capture that begins anywhere, with syncs wherever they may be."""
    rng = random.Random(seed)
    output = frames[-rng.randrange(1, 16):] + etm.FRAME_SYNC
    for at in range(0, len(frames), 2):
        output += etm.FRAME_SYNC * rng.choice([0, 0, 1, 5]) if at % 16 == 0 else b""
        output += etm.HALF_SYNC * rng.choice([0] * 20 + [1, 2]) + frames[at:at + 2]
    return output


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("framing", ["memory", "tpiu", "dstream"])
def test_each_source_gets_exactly_its_bytes(dump_raw, framing, seed):
    data, expected = interleaved(seed)
    if framing != "memory":
        data = through_port(data, seed)
    if framing == "dstream":
        data = b"".join(data[at:at + 504] + b"\x55" * 8 * (at + 504 <= len(data))
                        for at in range(0, len(data), 504))
    assert fragments(dump_raw(data, framing)) == expected


@pytest.mark.parametrize("kept", [1, 2, 7, 12])
def test_a_port_that_loses_bytes_recovers_at_the_next_sync(dump_raw, kept):
    data = etm.FRAME_SYNC + framed(0x10, trace(1)) + bytes(kept)
    data += etm.FRAME_SYNC + framed(0x10, trace(2))
    assert fragments(dump_raw(data, "tpiu")) == [(None, 0x10, trace(1) + trace(2))]


def test_packets_in_words(dump_raw):
    packets = [etm.ASYNC, etm.trace_info(cycle_threshold=4), etm.TRACE_ON,
               etm.address_with_context(0x401000, 77, el=1), etm.atoms("EEN"),
               etm.address(0x8002, etm.Isa.T32), etm.timestamp(0x1234, cycles=9),
               etm.exception(14, 0x401008), etm.commit(3), etm.cancel(2, mispredict=True),
               etm.event(5), etm.BAD, b"abc", etm.ASYNC, b"\x9d\x00"]
    dump = dump_raw(b"xy" + b"".join(packets), "none")
    assert [line[1] for line in packet_lines(dump)] == [
        "ASYNC", "TRACE_INFO cycle threshold 4", "TRACE_ON",
        "ADDRESS 0x401000 EL1 AArch64 non-secure id 77", "ATOMS EEN", "ADDRESS 0x8002 T32",
        "TIMESTAMP 0x1234 cycles 9", "EXCEPTION 14 (IRQ)", "ADDRESS 0x401008", "COMMIT 3",
        "CANCEL 2 mispredict", "EVENT 0x5", "Bad packet!", "ASYNC", "Cut packet!"]
    assert "2 bytes out of sync at 0x0\n.  00000002: " in dump and "3 bytes out of sync" in dump


@pytest.mark.parametrize("kind, atom", [("etm3", "P_HDR"), ("ptm", "ATOM")])
def test_packets_of_the_older_protocols(dump_raw, kind, atom):
    sync = bytes(5) + b"\x80" + b"\x08\x21\x00\x10\x00\x00" * (kind == "etm3")
    sync += b"\x08\x00\x10\x00\x00\x21" * (kind == "ptm")
    lines = packet_lines(dump_raw(sync + b"\x84", "none", kind))
    assert [line[1].split()[0].replace("A_SYNC", "ASYNC").replace("I_SYNC", "ISYNC")
            for line in lines] == ["ASYNC", "ISYNC", atom]
    assert "0x00001000" in lines[1][1]


# OpenCSD's counts, less its lines for bytes that are out of sync.
@pytest.mark.parametrize("case, packets, cpus", [
    ("perf-n1sdp-threads", 41640, [0, 1, 2, 3]), ("simpleperf-etm4-loop", 27, [7]),
    ("simpleperf-etm4-kernel", 23607, [0, 6]), ("simpleperf-etm4-v0", 351907, [0, 2, 3, 4])])
def test_published_recordings(hwtrace, corpus, case, packets, cpus):
    path = corpus / f"arm/{case}/perf.data"
    dump = hwtrace("dump", "-i", path)
    assert dump.count("\n.  0") == packets and "packet!" not in dump
    assert [stream[0] for stream in streams(hwtrace("info", "-i", path))] == cpus


@pytest.mark.parametrize("case, sizes", [("loop", [0x4c]), ("small", [0x20, 0xab, 0x11b])])
def test_published_trbe_recordings(hwtrace, corpus, case, sizes):
    dump = hwtrace("dump", "-i", corpus / f"arm/simpleperf-trbe-{case}/perf.data")
    assert [len(each.data) for each in fragments(dump)] == sizes and "packet!" not in dump
