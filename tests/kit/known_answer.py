"""Compares a decode of one of the corpus's made cases with what its programs are known to do."""

import json
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kit.corpus import Corpus
from kit.tools import Tool

_MASK = 2**64 - 1
# A row of branches.bin: source, target, time, tid, CPU, kind, and whether the time is exact.
_ROW = struct.Struct("<QQQIHBB")
_INTERRUPT = 8
# truth.json hashes every instruction whose number within its CPU is a multiple of this.
SPARSE_PERIOD = 10007


def address_hash(addresses: Iterable[int]) -> int:
    """The hash in truth.json."""
    value = 0
    for address in addresses:
        value = ((value ^ address) * 0x9e3779b97f4a7c15 + 1) & _MASK
        value ^= value >> 29
    return value


class Branch(NamedTuple):
    source: int
    target: int
    ns: int
    tid: int

    def __str__(self) -> str:
        return f"{self.source:x} => {self.target:x} in thread {self.tid} at {self.ns} ns"


@dataclass(frozen=True)
class Tolerance:
    """By how many nanoseconds a decoded time may miss the true one."""

    early: int
    late: int
    # Takes the place of both where a cycle count fixes the time.
    exact: int = 0
    # Whether a trace end has the time at which tracing comes back, however late that is.
    late_ends: bool = False

    def allows(self, error: int, exact: bool, is_end: bool) -> bool:
        if is_end and self.late_ends:
            return -self.early <= error
        return abs(error) <= self.exact if exact else -self.early <= error <= self.late


class KnownAnswer:
    """`truth` is the case's truth.json. Each check takes hwtrace or, but for the counts, perf."""

    def __init__(self, corpus: Corpus, case: str):
        self.folder: Path = corpus.made(case)
        self.input = corpus.made_input(case)
        self.truth: dict[str, Any] = json.loads((self.folder / "truth.json").read_text())

    def check_counts(self, hwtrace: Tool) -> None:
        counts = hwtrace.json("stat", "--json", *self.input)
        threads = self.truth["threads"]
        expected = {
            "instructions": self.truth["instructions"], "branches": self.truth["taken_branches"],
            "errors": 0,
            "trace_begins": sum(thread["trace_begins"] for thread in threads.values()),
            "trace_ends": sum(thread["trace_ends"] for thread in threads.values()),
            "threads": [{"pid": thread["pid"], "tid": int(tid), "comm": thread["comm"],
                         "instructions": thread["instructions"],
                         "branches": thread["taken_branches"]}
                        for tid, thread in sorted(threads.items(), key=lambda item: int(item[0]))]}
        counts["threads"].sort(key=lambda thread: thread["tid"])
        for key, value in expected.items():
            assert counts[key] == value, f"{key}:\n    ours: {counts[key]}\nexpected: {value}"

    def check_branches(self, tool: Tool, tolerance: Tolerance,
                       time_of: Callable[[int, int], int] = lambda cpu, ns: ns) -> None:
        """
        Every branch's two ends, thread and time, in order within each CPU. `time_of` gives the
        time to expect for a CPU and a true time.
        """
        decoded = {cpu: iter(branches) for cpu, branches in self._decode_branches(tool).items()}
        for number, (source, target, ns, tid, cpu, _, exact) in enumerate(self._rows()):
            ns = time_of(cpu, ns)
            ours = next(decoded[cpu], None) if cpu in decoded else None
            assert (ours and (ours.source, ours.target, ours.tid) == (source, target, tid)
                    and tolerance.allows(ours.ns - ns, bool(exact), is_end=not target)), (
                f"branch {number}, CPU {cpu}:\n    ours: {ours}\n"
                f"expected: {Branch(source, target, ns, tid)}")
        for cpu, rest in decoded.items():
            extra = next(rest, None)
            assert not extra, f"CPU {cpu} goes on after its last branch: {extra}"

    def check_instructions(self, tool: Tool, *, sparse: bool = False) -> None:
        """The hash of each CPU's instruction addresses: of all, or of one in SPARSE_PERIOD."""
        period = SPARSE_PERIOD if sparse else 1
        key = f"every_{SPARSE_PERIOD}th_instruction_hash" if sparse else "instruction_hash"
        addresses = defaultdict(list)
        for cpu, words in self._samples(tool, f"i{period}i", "ip"):
            addresses[cpu].append(int(words[0], 16))
        ours = {cpu: f"{address_hash(each):016x}" for cpu, each in addresses.items()}
        expected = {int(cpu): counts[key] for cpu, counts in self.truth["cpus"].items()}
        assert ours == expected, f"{key}:\n    ours: {ours}\nexpected: {expected}"

    def _rows(self) -> list[tuple[int, ...]]:
        """
        Those of branches.bin that have a sample. On Arm, a CPU's last trace end has none, and an
        interrupt's source is its return address, which is where its thread begins again.
        """
        rows = list(_ROW.iter_unpack((self.folder / "branches.bin").read_bytes()))
        if self.truth["arch"] == "aarch64":
            resumes_at: dict[int, int] = {}
            for at, (source, target, ns, tid, *rest) in reversed(list(enumerate(rows))):
                if not source:
                    resumes_at[tid] = target
                elif rest[1] == _INTERRUPT:
                    rows[at] = (resumes_at[tid], target, ns, tid, *rest)
            for cpu in map(int, self.truth["cpus"]):
                last = next(at for at in reversed(range(len(rows))) if rows[at][4] == cpu)
                assert rows.pop(last)[1] == 0
        return rows

    def _decode_branches(self, tool: Tool) -> dict[int, list[Branch]]:
        branches = defaultdict(list)
        for cpu, (tid, time, source, _, target) in self._samples(tool, "b", "tid,time,ip,addr"):
            ns = int(time[:-1].replace(".", ""))
            branches[cpu].append(Branch(int(source, 16), int(target, 16), ns, int(tid)))
        return branches

    def _samples(self, tool: Tool, itrace: str, fields: str) -> Iterator[tuple[int, list[str]]]:
        """Each sample's CPU and other words. The answer puts a per-thread recording on CPU 0."""
        per_cpu = self.truth["mode"] != "thread"
        cpu_column = 1 if "tid" in fields else 0
        text = tool("script", *self.input, f"--itrace={itrace}e", "--ns",
                    "-F", f"cpu,{fields}" if per_cpu else fields)
        for line in text.splitlines():
            assert "trace error" not in line, line
            words = line.split()
            yield int(words.pop(cpu_column)[1:-1]) if per_cpu else 0, words
