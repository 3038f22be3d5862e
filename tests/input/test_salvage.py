"""What is saved from a recording that is cut or damaged."""

import re
import struct
import subprocess

import pytest

from kit import containers, etm, etm_recording, pt, pt_recording
from kit.asm import A64
from kit.etm_recording import EtmRecording
from kit.perfdata import Record, u32, u64
from kit.pt_recording import PID, PtRecording

OTHER = 200
TRACE_HEADER = 48
STEP = 100_000
BRANCHES = ("--itrace=b", "--ns", "-F", "tid,time,ip,addr")


def records(contents):
    """The type, start and end of each record of a whole file or stream."""
    is_pipe = contents[8:16] == u64(16)
    at, size = (16, len(contents) - 16) if is_pipe else containers.data_section(contents)
    end = at + size
    while at < end:
        kind, _, size, payload = struct.unpack("<IHHQ", contents[at:at + 16].ljust(16, b"\0"))
        size += payload if kind == Record.AUXTRACE else 0
        yield kind, at, at + size
        at += size


def payloads(contents):
    return [(start + TRACE_HEADER, end) for kind, start, end in records(contents)
            if kind == Record.AUXTRACE]


def run_on(hwtrace, contents, *arguments):
    (hwtrace.home / "spoilt.data").write_bytes(contents)
    return hwtrace.run(arguments[0], "-i", "spoilt.data", *arguments[1:])


def unframed_size(frames):
    """The bytes under a source's id, counted by the rules of the formatter."""
    size = source = 0
    for at in range(0, len(frames) - 15, 16):
        for slot in range(8):
            byte, has_odd_byte = frames[at + 2 * slot], slot < 7
            before, source = source, byte >> 1 if byte & 1 else source
            is_late = byte & 1 and frames[at + 15] >> slot & 1
            size += bool(source and not byte & 1)
            size += bool(has_odd_byte and (before if is_late else source))
    return size


def assert_all_bytes_are_kept(hwtrace, contents, cut):
    info = run_on(hwtrace, contents[:cut], "info").stdout
    rows = info.split("Streams")[1].split("\n\n")[0].splitlines()
    size_of = unframed_size if "CoreSight" in info else len
    assert sum(int(row.split()[4]) for row in rows if re.match(r" *\d", row)) == sum(
        size_of(contents[start:min(end, cut)]) for start, end in payloads(contents))


def salvaged(hwtrace, contents, cause, *options):
    """The branches, once it is seen that one warning names the cause and --strict fails."""
    result = run_on(hwtrace, contents, "script", "--strict", *BRANCHES, *options)
    [warning] = [line for line in result.stderr.splitlines() if "warning" in line]
    assert cause in warning and result.status == 3
    return result.stdout.splitlines()


def assert_prefix(part, whole, least):
    """The last line can be the end of the trace, in place of the branch that came next."""
    assert part[:-1] == whole[:len(part) - 1] and least <= len(part) <= len(whole)


def check_three_quarters(hwtrace, contents, *options):
    whole = run_on(hwtrace, contents, "script", *BRANCHES, *options).stdout.splitlines()
    cut = len(contents) * 3 // 4
    spans = payloads(contents)
    assert any(start < cut < end for start, end in spans)
    kept = sum(max(min(end, cut) - start, 0) for start, end in spans)
    assert_all_bytes_are_kept(hwtrace, contents, cut)
    share = kept / sum(end - start for start, end in spans)
    assert_prefix(salvaged(hwtrace, contents[:cut], "cut short", *options), whole,
                  len(whole) * share / 2)


@pytest.mark.parametrize("case", ["pt-small", "etm-small"])
def test_made_recording_cut_at_three_quarters(hwtrace, corpus, case):
    folder = corpus.made(case)
    check_three_quarters(hwtrace, (folder / "perf.data").read_bytes(), "--symfs", folder / "symfs")


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
@pytest.mark.parametrize("form", ["file", "compressed", "pipe"])
def test_emulated_recording_cut_at_three_quarters(hwtrace, build, target, form):
    options = {"file": [], "compressed": ["-z"], "pipe": ["-o", "-"]}[form]
    done = subprocess.run(hwtrace.command("record", "--emulate", "-N", *options, "--",
                                          build("paths", target)),
                          cwd=hwtrace.home, capture_output=True, check=True)
    contents = done.stdout or (hwtrace.home / "perf.data").read_bytes()
    start, end = payloads(contents)[-1]
    whole = run_on(hwtrace, contents, "script", *BRANCHES).stdout.splitlines()
    cut = start + (end - start) * 3 // 4
    assert_all_bytes_are_kept(hwtrace, contents, cut)
    assert_prefix(salvaged(hwtrace, contents[:cut], "cut short"), whole, len(whole) / 4)
    info = run_on(hwtrace, contents[:cut], "info").stdout
    assert target in info and "emulated" in info and "unknown attr" not in info
    if form != "pipe":
        assert salvaged(hwtrace, containers.unfinished(contents), "never finished") == whole
        assert salvaged(hwtrace, contents[:-40], "the records are whole") == whole


def times_of(stretch, wrong):
    return [(wrong or {}).get(i, (10 * stretch + i + 10) * STEP) for i in range(10)]


class Pt:
    """Each stretch has a sync, 10 timed hops and nothing else."""

    def __init__(self, assemble):
        self.code = assemble("hop: jmp *%rax")

    def stretch(self, number, wrong=None, tid=PID):
        times = times_of(number, wrong)
        head = pt.psb(pt.tsc(times[0]), ip=self.code.hop) + pt.tip(self.code.hop)
        return head + b"".join(pt.tsc(time) + pt.tip(self.code.hop) for time in times[1:])

    def recording(self):
        recording = PtRecording(pt_recording.Config(), threads=(PID, OTHER))
        for pid in (PID, OTHER):
            recording.start(self.code, pid=pid, time=1)
        return recording

    def add(self, recording, stretches, pid=PID):
        recording.auxtrace(b"".join(stretches), tid=pid)
        recording.aux(pid, 0, 0, time=2)
        recording.finish_round()


class Arm:
    def __init__(self, assemble, framed):
        self.code = assemble("hop: br x0", target=A64)
        self.framed = framed

    def stretch(self, number, wrong=None, tid=PID):
        times = times_of(number, wrong)
        hop = etm.atoms("E") + etm.address(self.code.hop)
        head = etm.sync() + etm.address_with_context(self.code.hop, tid)
        return head + b"".join(etm.timestamp(time) + hop for time in times)

    def recording(self):
        config = etm_recording.Config(timestamps=True, framed=self.framed)
        recording = EtmRecording(config, threads=(PID, OTHER))
        for pid in (PID, OTHER):
            recording.start(self.code, pid=pid, time=1)
        return recording

    def add(self, recording, stretches, pid=PID):
        """A formatter repeats its id, and here does so every 6 frames."""
        plain = b"".join(stretches)
        data = b"".join(recording.sink_bytes([plain[at:at + 89]], padding_frame=False)
                        for at in range(0, len(plain), 89))
        recording.buffer((data + bytes(-len(data) % 8), 10**9), pid=pid)
        recording.finish_round()


@pytest.fixture(params=["pt", "framed", "unframed"])
def maker(request, assemble):
    return Pt(assemble) if request.param == "pt" else Arm(assemble, request.param == "framed")


def four_buffers(maker):
    recording = maker.recording()
    for number in range(4):
        maker.add(recording, [maker.stretch(2 * number), maker.stretch(2 * number + 1)])
    return recording


def hops(lines, tid=PID):
    """The times of a thread's hops, in steps."""
    rows = [line.replace(":", " ").replace("=>", " ").split() for line in lines]
    return [round(float(time) * 1e9 / STEP) for thread, time, source, target in rows
            if int(thread) == tid and source == target != "0"]


def decoded(hwtrace, contents):
    result = run_on(hwtrace, contents, "script", *BRANCHES)
    assert result.status == 0
    return result.stdout.splitlines()


def test_each_hop_before_a_cut_is_kept(hwtrace, maker):
    contents = four_buffers(maker).file_bytes()
    whole = hops(decoded(hwtrace, contents))
    assert len(whole) >= 76
    start, end = payloads(contents)[2]
    counts = []
    for cut in range(start, end + 1, 7):
        part = hops(salvaged(hwtrace, contents[:cut], "cut short"))
        assert_prefix(part, whole, 0)
        counts.append(len(part))
    assert counts == sorted(counts) and counts[0] == len(whole) / 2
    assert counts[-1] >= len(whole) * 3 / 4 - 1
    assert max(b - a for a, b in zip(counts, counts[1:])) <= 2


def test_trace_whose_aux_record_is_gone(hwtrace, maker):
    recording = maker.recording()
    maker.add(recording, [maker.stretch(0), maker.stretch(1)])
    whole = hops(decoded(hwtrace, recording.file_bytes()))
    recording.records = [one for one in recording.records if one[:4] != u32(Record.AUX)]
    lines = salvaged(hwtrace, containers.unfinished(recording.file_bytes()), "never finished")
    assert hops(lines) == whole and len(whole) >= 19


def test_a_cut_before_the_trace_is_a_clear_error(hwtrace, maker):
    contents = four_buffers(maker).file_bytes()
    records_at, _ = containers.data_section(contents)
    for cut, cause in [(50, "header is cut short"), (records_at - 8, "header is cut short"),
                       (records_at + 4, "what is left of it holds no trace")]:
        result = run_on(hwtrace, contents[:cut], "script")
        assert result.status == 1 and cause in result.stderr


def test_directory_with_several_cut_files(hwtrace, home, assemble):
    maker = Pt(assemble)
    recording = four_buffers(maker)
    last, recording.records = recording.records[-3], recording.records[:-3]
    folder = containers.write_directory(recording, home / "run", parts=[last[:-9], last[:20]])
    (folder / "data").write_bytes(containers.unfinished((folder / "data").read_bytes()))
    result = hwtrace.run("script", "-i", folder, *BRANCHES)
    assert re.fullmatch(r".*never finished.*data\.0 is cut.*data\.1 is cut.*\n", result.stderr)
    assert len(hops(result.stdout.splitlines())) >= 78


def test_cut_in_a_compressed_record(hwtrace, assemble):
    """zstd keeps what it cannot shrink in raw blocks, and a part of one can be read."""
    maker = Pt(assemble)
    recording = maker.recording()
    maker.add(recording, [maker.stretch(0), maker.stretch(1)])
    plain = recording.records[-3]
    raw_block = (len(plain) << 3).to_bytes(3, "little") + plain
    del recording.records[-3:]
    recording.add(Record.COMPRESSED, u32(0xfd2fb528) + bytes(2) + raw_block)
    assert hops(salvaged(hwtrace, recording.pipe_bytes()[:-30], "cut short"))[:17] == list(
        range(10, 27))


@pytest.mark.parametrize("kind, at, patch", [
    (Record.FINISHED_ROUND, 0, bytes(8)), (Record.FINISHED_ROUND, 6, b"\x90\x00"),
    (Record.FINISHED_ROUND, 6, b"\xff\xff"), (Record.AUXTRACE, 0, b"\xa5" * 8),
    (Record.AUXTRACE, 0, b"\x03"), (Record.AUXTRACE, 6, b"\x00"), (Record.AUXTRACE, 13, b"\x7f")])
def test_a_damaged_header_costs_no_trace(hwtrace, maker, kind, at, patch):
    contents = four_buffers(maker).file_bytes()
    start = [start for found, start, _ in records(contents) if found == kind][1]
    lines = salvaged(hwtrace, containers.patched(contents, start + at, patch),
                     f"damaged at offset {start:#x}")
    assert lines == decoded(hwtrace, contents)


def test_a_wiped_record_costs_only_its_own_trace(hwtrace, maker):
    contents = four_buffers(maker).file_bytes()
    start, _ = payloads(contents)[1]
    spoilt = containers.patched(contents, start - TRACE_HEADER, bytes(64))
    assert hops(salvaged(hwtrace, spoilt, "damaged")) == [
        time for time in hops(decoded(hwtrace, contents)) if not 30 <= time < 50]


def two_streams(maker, stretches):
    recording = maker.recording()
    maker.add(recording, stretches)
    maker.add(recording, [maker.stretch(i, tid=OTHER) for i in range(4)], OTHER)
    return recording.file_bytes()


def test_damage_in_a_stream_ends_at_the_next_sync(hwtrace, maker):
    contents = two_streams(maker, [maker.stretch(number) for number in range(4)])
    start, end = payloads(contents)[0]
    whole = hops(decoded(hwtrace, contents))
    quarter = (end - start) // 4
    # Short of the stretch's end, where a false packet or id would swallow the next sync.
    for at in range(start + quarter + 3, start + quarter * 3 // 2, 3):
        for mask in (0x01, 0xff):
            lines = decoded(hwtrace, containers.patched(contents, at, bytes([contents[at] ^ mask])))
            assert hops(lines, OTHER) == whole, at
            assert hops(lines)[:9] == whole[:9], at
            assert hops(lines)[-18:] == whole[-18:], at


@pytest.mark.parametrize("number, place", [(0, 0), (1, 0), (1, 5)])
@pytest.mark.parametrize("time", [1 << 24, 1 << 54])
def test_a_time_far_ahead_is_not_believed(hwtrace, maker, number, place, time):
    stretches = [maker.stretch(i, {place: time} if i == number else None) for i in range(4)]
    lines = decoded(hwtrace, two_streams(maker, stretches))
    whole = hops(decoded(hwtrace, two_streams(maker, map(maker.stretch, range(4)))))
    assert hops(lines, OTHER) == whole
    assert len(hops(lines)) == len(whole) >= 39 and hops(lines)[20:] == whole[20:]


def test_a_time_far_behind_at_a_sync_costs_no_good_time(hwtrace, maker):
    stretches = [maker.stretch(i, {0: 5} if i == 1 else None) for i in range(4)]
    lines = decoded(hwtrace, two_streams(maker, stretches))
    found, whole = hops(lines), hops(lines, OTHER)
    assert found[:9] == whole[:9] and found[11:] == whole[11:] and len(whole) >= 39


def test_a_wild_cycle_count_is_not_believed(hwtrace, assemble):
    maker = Pt(assemble)
    stretches = [maker.stretch(number) for number in range(4)]
    stretches[1] += pt.cbr(10) + pt.cyc(1 << 40)
    contents = two_streams(maker, stretches)
    assert hops(decoded(hwtrace, contents)) == list(range(10, 50))
    result = run_on(hwtrace, contents, "stat", "--strict")
    assert result.status == 3 and "damaged timestamps: 1 " in result.stderr
