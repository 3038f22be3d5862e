"""Recordings that are large in one way each, and how many instructions ran in them."""

import json
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from kit import asm, etm, etm_recording, pt
from kit.containers import data_section, patched
from kit.corpus import Corpus
from kit.perfdata import PerfData, Record, u64
from kit.pt_recording import PID, PtRecording

START = 1_000_000


@dataclass(frozen=True)
class Input:
    options: tuple[str, ...]
    instructions: int
    size: int


def _input(path: Path, instructions: int, *options: str) -> Input:
    return Input(("-i", str(path), *options), instructions, path.stat().st_size)


def _later(record: bytes, turn: int) -> bytes:
    """Adds turn << 32 to the TSC packets, known by the top bytes that the reference has too."""
    if record[0] != Record.AUXTRACE:
        return record
    top = record[28:31]
    later = (int.from_bytes(top, "little") + turn).to_bytes(3, "little")
    return re.sub(b"(?s)(\x19....)" + re.escape(top), lambda match: match[1] + later, record)


def repeated(corpus: Corpus, case: str, times: int, path: Path) -> Input:
    """A made case whose one stream goes on with the same trace. Arm's timestamps repeat too."""
    folder = corpus.made(case)
    contents = (folder / "perf.data").read_bytes()
    start, size = data_section(contents)
    # Each AUX and AUXTRACE record, and where in it the offset in the ring is.
    pieces, at, ring_size = [], start, 0
    while at < start + size:
        kind, _, length, first, second = struct.unpack_from("<IHHQQ", contents, at)
        if kind == Record.AUXTRACE:
            length += first
            pieces.append((contents[at:at + length], 16, second))
        elif kind == Record.AUX:
            pieces.append((contents[at:at + length], 8, first))
            ring_size = first + second
        at += length

    # The optional sections follow the records, so the table of them has to move.
    added = (times - 1) * sum(len(piece) for piece, _, _ in pieces)
    sections = contents[start + size:]
    for place in range(0, 16 * int.from_bytes(contents[72:104], "little").bit_count(), 16):
        offset, = struct.unpack_from("<Q", sections, place)
        sections = patched(sections, place, u64(offset + added))
    with open(path, "wb") as file:
        file.write(patched(contents[:start + size], 48, u64(size + added)))
        for turn in range(1, times):
            for piece, place, offset in pieces:
                piece = _later(piece, turn) if case.startswith("pt") else piece
                file.write(patched(piece, place, u64(offset + turn * ring_size)))
        file.write(sections)
    once = json.loads((folder / "truth.json").read_text())["instructions"]
    return _input(path, times * once, "--symfs", str(folder / "symfs"))


class PtLoop:
    """A program that spins, and bursts of its trace."""

    def __init__(self, folder: Path, packets: int):
        self.program = asm.assemble("func spin\n nop; jnz spin; jmp *%rax", folder / "spin")
        self.body = pt.tnt("TTTTTT") * packets + pt.tnt("N") + pt.pgd()
        self.instructions = 2 * (6 * packets + 1) + 1

    def recording(self, cpus: int) -> PtRecording:
        return PtRecording(cpus=range(cpus))

    def burst(self, time: int, tid: int, address: int | None = None) -> bytes:
        return pt.begin(address or self.program.base, pt.tsc(time)) + self.body


class EtmLoop:
    """The same on Arm, without frames, as each CPU's own buffer holds it."""

    def __init__(self, folder: Path, packets: int):
        self.program = asm.assemble("func spin\n nop; b.ne spin; ret", folder / "spin",
                                    target=asm.A64)
        self.body = etm.atoms("EEE") * 2 * packets + etm.atoms("N")
        self.instructions = 2 * (6 * packets + 1)

    def recording(self, cpus: int) -> etm_recording.EtmRecording:
        config = etm_recording.Config(protocol="ete", timestamps=True, framed=False)
        return etm_recording.EtmRecording(config, cpus=range(cpus),
                                          trace_ids=dict.fromkeys(range(cpus), 1))

    def burst(self, time: int, tid: int, address: int | None = None) -> bytes:
        return etm.begin(address or self.program.base, tid, time=time) + self.body


Loop = type[PtLoop] | type[EtmLoop]


def _add_trace(data: PerfData, trace: bytes, cpu: int, tid: int, time: int) -> None:
    if isinstance(data, etm_recording.EtmRecording):
        data.buffer((trace, time), cpu=cpu, tid=tid)
    else:
        data.auxtrace(trace, cpu=cpu)


def _drain(data: PerfData, file: BinaryIO) -> None:
    """Writes the records so far, in the pipe's format. Zeros at a record's end become a hole."""
    for record in data.records if file.tell() else [data.pipe_bytes()]:
        written = file.write(record.rstrip(b"\0"))
        file.seek(len(record) - written, os.SEEK_CUR)
    file.truncate()
    data.records.clear()


def many_cpus(kind: Loop, cpus: int, rounds: int, path: Path) -> Input:
    """A thread on each CPU, all at once. A round is 256 KiB of each, mostly padding."""
    loop, bursts = kind(path.parent, 32), 64
    data = loop.recording(cpus)
    data.start(loop.program, time=1, cpu=0)
    for cpu in range(1, cpus):
        data.fork(PID, PID, tid=PID + cpu, time=2, cpu=cpu)
        data.itrace_start(PID, tid=PID + cpu, time=3, cpu=cpu)
    with open(path, "wb") as file:
        for turn in range(rounds):
            times = range(START + turn * bursts * 1000, START + (turn + 1) * bursts * 1000, 1000)
            for cpu in range(cpus):
                trace = b"".join(loop.burst(time + cpu, PID + cpu).ljust(4096, b"\0")
                                 for time in times)
                _add_trace(data, trace, cpu, PID + cpu, times.stop)
                _drain(data, file)
    return _input(path, loop.instructions * bursts * rounds * cpus)


def sparse(kind: Loop, buffers: int, buffer_size: int, path: Path) -> Input:
    """Each buffer is one burst and then padding, which is read but takes no room on disk."""
    loop = kind(path.parent, 2000)
    data = loop.recording(1)
    data.start(loop.program, time=1, cpu=0)
    with open(path, "wb") as file:
        _drain(data, file)
        for index in range(buffers):
            time, offset = START + index * 100_000, index * buffer_size
            trace = loop.burst(time, PID)
            if kind is EtmLoop:
                data.aux(PID, offset, buffer_size, etm_recording.UNFRAMED, time=time + 1, cpu=0)
            data.add(Record.AUXTRACE, u64(buffer_size, offset, 1, 0xffffffff << 32, 0))
            file.write(b"".join(data.records) + trace)
            file.seek(buffer_size - len(trace), os.SEEK_CUR)
            data.records.clear()
        file.truncate()
    return _input(path, loop.instructions * buffers)


def many_threads(kind: Loop, threads: int, path: Path) -> Input:
    """One process on four CPUs. Each thread maps the program ten times, and runs every copy."""
    loop, cpus, copies = kind(path.parent, 8), 4, 10
    data = loop.recording(cpus)
    data.start(loop.program, time=1, cpu=0)
    traces: list[list[bytes]] = [[] for _ in range(cpus)]
    for index in range(threads):
        tid, cpu, time = PID + 1 + index, index % cpus, START + index * 1000
        data.fork(PID, PID, tid=tid, time=time, cpu=cpu)
        data.comm(PID, f"thread-{index}", tid=tid, time=time + 1, cpu=cpu)
        data.switch_cpu_wide((0, 0), (PID, tid), time=time + 2, cpu=cpu)
        for copy in range(copies):
            address = 0x7f0000000000 - (index * copies + copy) * 0x2000
            data.map_program(PID, loop.program, address=address, time=time + 10 + copy, cpu=cpu)
            traces[cpu].append(loop.burst(time + 100 + 50 * copy, tid, address))
        data.exit(PID, tid=tid, time=time + 900, cpu=cpu)
    for cpu, trace in enumerate(traces):
        _add_trace(data, b"".join(trace), cpu, PID, START + threads * 1000)
    data.write(path)
    return _input(path, loop.instructions * threads * copies)
