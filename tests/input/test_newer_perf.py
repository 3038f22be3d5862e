"""What perf 7.3 writes and asks for beyond perf 6.12, and what is newer still."""

import re
import struct

import pytest

from kit import containers, pt
from kit.perfdata import (CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_USER_DEFERRED, Feature, Record,
                          Sample, header_string, record, u32, u64)
from kit.probes import Probes, lines
from kit.pt_recording import PID

IN_KERNEL = 0xffffffff81000010
COOKIE = 0x1200000001
DEFER_CALLCHAIN_AND_OUTPUT = 3 << 38


@pytest.fixture
def code(assemble):
    return assemble("func main\n call leaf\n jmp *%rax\nfunc leaf\n nop\n ret\n")


class Deferring(Probes):
    """As with `--call-graph fp,defer`."""

    def __init__(self, code):
        super().__init__()
        self.attr_size = 144
        self.event.sample_type |= Sample.CALLCHAIN
        self.event.flags = int(self.event.flags) | DEFER_CALLCHAIN_AND_OUTPUT
        self.start(code)

    def enter(self, cookie=COOKIE, tid=PID):
        self.sample(self.event, PID, IN_KERNEL, tid=tid, time=self.tick(), kernel=True,
                    callchain=[CONTEXT_KERNEL, IN_KERNEL, CONTEXT_USER_DEFERRED, cookie])

    def leave(self, *frames, cookie=COOKIE, tid=PID):
        self.sideband(Record.CALLCHAIN_DEFERRED, u64(cookie, len(frames), *frames), PID, tid,
                      time=self.tick(), event=self.event)


def chains(tool, recording):
    text = "\n".join(lines(tool, recording, "ip,sym", itrace="e"))
    return [chain.split()[1::2] for chain in text.strip().split("\n\n")]


def test_samples_get_the_frames_of_their_own_cookie_and_thread(hwtrace, code):
    recording = Deferring(code)
    recording.enter()
    recording.enter(tid=PID + 1)
    recording.enter()
    recording.leave(code.main, tid=PID + 1)
    recording.leave(code.leaf, code.main + 5)
    recording.enter(COOKIE + 1)
    recording.leave(code.leaf, cookie=COOKIE + 1)
    recording.enter(COOKIE + 2)
    assert [chain[1:] for chain in chains(hwtrace, recording)] == [
        ["leaf", "main"], ["main"], ["leaf", "main"], ["leaf"], ["(cookie)"]]


def test_frames_after_an_exec_are_the_new_programs(hwtrace, assemble, code):
    other = assemble("func start\n ret", name="other")
    recording = Deferring(code)
    recording.enter()
    recording.start(other, time=recording.tick())
    recording.leave(other.start)
    assert chains(hwtrace, recording) == [["[unknown]", "start"]]


@pytest.mark.parametrize("reader", ["hwtrace", "perf612"])
def test_inject_writes_whole_chains(hwtrace, home, code, request, reader):
    recording = Deferring(code)
    recording.enter()
    recording.leave(code.leaf, code.main + 5)
    recording.enter(COOKIE + 1)
    recording.write(home / "perf.data")
    hwtrace("inject", "--itrace=b", "-o", "out")
    assert chains(request.getfixturevalue(reader), home / "out") == [
        ["[unknown]", "leaf", "main"], ["[unknown]"]]
    dump = hwtrace("dump", "-i", "out")
    assert f"{CONTEXT_USER % 2**64:x}" in dump and "DEFERRED" not in dump


NEW_TOOL_RECORDS = [
    record(Record.BPF_METADATA, b"bpf_prog_1".ljust(512, b"\0") + u64(1)
           + b"version".ljust(64, b"\0") + b"7".ljust(256, b"\0")),
    record(Record.SCHEDSTAT_CPU, struct.pack("<QIH2x", 5, 1, 17) + bytes(48)),
    record(Record.SCHEDSTAT_DOMAIN, struct.pack("<QIHH", 5, 1, 17, 2) + bytes(184))]


def test_dump_knows_the_new_records(hwtrace, home, code):
    recording = Deferring(code)
    recording.leave(code.leaf)
    recording.records += NEW_TOOL_RECORDS
    recording.write(home / "perf.data")
    result = hwtrace.run("dump")
    for text in [f"CALLCHAIN_DEFERRED cookie: {COOKIE:#x}\n  call chain: {code.leaf:016x}\n",
                 "BPF_METADATA prog: bpf_prog_1\n  version = 7\n",
                 "SCHEDSTAT_CPU timestamp: 5 cpu: 1 version: 17\n",
                 "SCHEDSTAT_DOMAIN timestamp: 5 cpu: 1 version: 17 domain: 2\n"]:
        assert text in result.stdout
    assert not result.stderr


def test_salvage_resumes_at_the_new_records(hwtrace, code):
    recording = Deferring(code)
    recording.enter()
    recording.records.append(bytes(16))
    recording.leave(*[code.leaf] * 1100)
    recording.records += NEW_TOOL_RECORDS
    assert chains(hwtrace, recording)[0][1:3] == ["leaf", "leaf"]


@pytest.mark.parametrize("registers", [Sample.REGS_USER, Sample.REGS_INTR])
def test_the_trace_in_a_sample_follows_its_vector_registers(hwtrace, home, registers):
    recording = Probes()
    recording.attr_size = 176
    event = recording.add_sampled_event(aux_size=16)
    event.sample_type |= registers
    abi_64_with_simd = 6
    recording.add(Record.SAMPLE, u64(event.ids[0], 1) + u32(PID, PID) + u64(2000, 1)
                  + u64(abi_64_with_simd, 2, 4, 3, 1, *range(11)) + u64(16) + pt.psb()[:16])
    recording.write(home / "perf.data")
    assert "aux size: 16\n" in hwtrace("dump")


def test_what_is_newer_still_is_named(hwtrace, home):
    recording = Probes()
    recording.event.sample_type = int(recording.event.sample_type) | 1 << 25
    recording.records += [record(kind, bytes(64)) for kind in (23, 87, 23)]
    recording.features |= {34: u32(64), 35: u32(1), 129: u32(1)}
    recording.write(home / "perf.data")
    result = hwtrace.run("dump")
    records, sections, fields = result.stderr.splitlines()
    assert records.endswith(": 23, 87 (3 records)") and sections.endswith(": 35")
    assert "samples of cycles:u" in fields and "sample_type 0x2010107" in fields
    assert "UNKNOWN type: 23" in result.stdout and "UNKNOWN type: 87" in result.stdout


def test_the_elf_machine_completes_the_architecture(hwtrace, home):
    recording = Probes()
    recording.features |= {Feature.ARCH: header_string("x86"), Feature.E_MACHINE: u32(62, 0)}
    recording.write(home / "perf.data")
    assert "x86_64" in hwtrace("info")


def test_build_ids_are_listed_from_the_mappings(hwtrace, home):
    recording = Probes()
    recording.mmap2(PID, "/bin/prog", 0x1000, 0x1000, build_id=bytes(range(20)))
    recording.write(home / "perf.data")
    assert hwtrace("buildid-list") == f"{bytes(range(20)).hex()} /bin/prog\n"


def test_the_room_for_unpacking_is_whole_pages(hwtrace, home):
    """perf 7.3 refuses any other size."""
    hwtrace("record", "-q", "--emulate", "-z", "--", "true")
    contents = (home / "perf.data").read_bytes()
    features, = struct.unpack_from("<Q", contents, 72)
    earlier = (features % (1 << Feature.COMPRESSED)).bit_count()
    section, = struct.unpack_from("<Q", contents,
                                  sum(containers.data_section(contents)) + 16 * earlier)
    room, = struct.unpack_from("<I", contents, section + 16)
    assert features >> Feature.COMPRESSED & 1 and room >= 1 << 16 and room % 4096 == 0


def test_the_count_of_cpus_covers_every_trace_unit(hwtrace, home, build, emulate):
    """perf 7.3 takes a CPU beyond it for CPU 0."""
    path = emulate(build("paths", "aarch64")).path
    words = re.search(r"AUXTRACE_INFO.*\n  words: \w+ (\w+)", hwtrace("dump", "-i", path))
    units = int(words[1], 16) % 2**32
    hwtrace("inject", "-i", path, "--itrace=i1000i", "-o", "out")
    for file in (path, "out"):
        header = hwtrace("script", "--header-only", "-i", file)
        assert int(re.search(r"nrcpus avail : (\d+)", header)[1]) >= units > 2
