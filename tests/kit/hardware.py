"""Records a known program on the trace hardware that kit.kernel plays."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from kit import etm, pt, sysfs
from kit.asm import A64, Program
from kit.kernel import Kernel
from kit.script import Script
from kit.tools import Result, Tool

STEPS = 64
BOTH = pytest.mark.parametrize("unit", ["pt", "etm"])


class Machine:
    """Trace hardware, and a program of numbered steps that are each one branch."""

    def __init__(self, unit: str, hwtrace: Tool, stand_in: Path, assemble: Callable[..., Program],
                 tree: Path, cpus: Sequence[int]):
        self.is_pt = unit == "pt"
        self.tools = hwtrace, stand_in, tree
        self.kernels: list[Kernel] = []
        leave = "syscall" if self.is_pt else "ret"
        source = "".join(f"step{step}: {leave}\n nop\n" for step in range(STEPS))
        if self.is_pt:
            sysfs.intel_pt(tree, online=",".join(map(str, cpus)))
            self.code = assemble(source)
        else:
            sysfs.coresight(tree, dict.fromkeys(cpus, sysfs.ETM4))
            self.code = assemble(source, target=A64)

    def record(self, *options: object, command: Sequence[object] = ("cat",),
               per_thread: bool = True, event: str | None = None, **settings: Any) -> Kernel:
        event = event or ("intel_pt/mtc=0/u" if self.is_pt else "cs_etm/@tmc_etr0/u")
        mode = ["--per-thread"] if per_thread else []
        self.kernel = Kernel(*self.tools, "-e", event, "-m", "1,4", *mode, *options, "--", *command,
                             **settings)
        self.kernels.append(self.kernel)
        return self.kernel

    def load(self, index: int = 0) -> None:
        """The program is executed, and tracing starts in it."""
        pid = self.kernel.traces[index].tid
        records = self.kernel.records(index)
        records.comm(pid, "prog", exec=True, time=1)
        records.map_program(pid, self.code, time=2)
        records.itrace_start(pid, time=3)
        self.kernel.send(records, index)

    def run(self, *steps: int, index: int = 0, size: int = 3001) -> list[int]:
        """Each step is a stretch of trace of about `size` bytes. Gives those that were not lost."""
        return [step for step in steps if self.kernel.trace(self._trace(step, index, size), index)]

    def _trace(self, step: int, index: int, size: int) -> bytes:
        at, event = self.code[f"step{step}"], self.kernel.traces[index]
        self.kernel.time += 1000
        if self.is_pt:
            return (pt.begin(at, pt.tsc(self.kernel.time)) + pt.pgd()).rjust(size, pt.PAD)
        time = self.kernel.time if event.cpu >= 0 else None
        packets = etm.begin(at, event.tid, time=time) + etm.atoms("E")
        return etm.frames([(0x10 + 2 * max(event.cpu, 0), etm.IGNORE * size + packets)])

    def decoded(self, script: Script, path: str | Path = "perf.data") -> list[int]:
        text = script.lines(Path(path), "--itrace=i1i", "-F", "ip")
        return [int(self.code.name_of(int(line, 16)).removeprefix("step")) for line in text]


def succeeds(result: Result) -> Result:
    assert result.status == 0, result.stderr
    return result
