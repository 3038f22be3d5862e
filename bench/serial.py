"""
How much of each command only one thread can do, and what that leaves for many cores to gain.

Among so many threads, the one that reads the flow runs none of the pool's jobs. So its CPU time
over that of all threads is the serial share, on a machine with any number of cores.
"""

import os
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.cases import Case
from bench.commands import Hwtrace, WithLines, Workspace
from bench.measure import Failure, Run, execute, peak_bytes, remove_earlier_output
from bench.rows import ETM_LARGE, INJECT, LCOV, MIB, PEAK_LIMIT, PT_LARGE, PYTHON_CYC, SCRIPT
from bench.table import duration, grid

CORES = 16
# The runs are few, as a share moves much less with the machine's speed than a time does.
RUNS = 3
HEADINGS = ["Case", "Work", "One thread", f"CPU time on {CORES}", "Serial share",
            f"Amdahl's gain on {CORES} cores", "Less added work", "Peak MiB", "Target", "Met"]


@dataclass(frozen=True)
class Share:
    name: str
    case: Case
    work: str
    most: float | None = None
    command: type[Hwtrace] = Hwtrace

    @property
    def label(self) -> str:
        return f"{self.case.name}/serial-{self.name}"


@dataclass(frozen=True)
class Result:
    share: Share
    # CPU seconds: with one thread, and with many.
    alone: float
    total: float
    serial: float
    peak: int

    @property
    def gain(self) -> float:
        return 1 / (self.serial + (1 - self.serial) / CORES)

    @property
    def net_gain(self) -> float:
        """Many threads do more in all than one: warm-ups, page faults and cache misses."""
        return self.gain * min(self.alone / self.total, 1)

    def misses(self) -> list[str]:
        misses = []
        if self.share.most and self.serial >= self.share.most:
            misses.append(f"{self.serial:.0%} is serial, and the target is {self.share.most:.0%}")
        if self.peak >= PEAK_LIMIT:
            misses.append(f"{self.peak / MIB:.0f} MiB, and the limit is {PEAK_LIMIT // MIB}")
        return misses

    def cells(self) -> list[str]:
        return [f"`{self.share.case.name}`", f"`{self.share.work}`", duration(self.alone),
                duration(self.total), f"{self.serial:.0%}", f"{self.gain:.1f}x",
                f"{self.net_gain:.1f}x", f"{self.peak / MIB:.0f}",
                f"under {self.share.most:.0%}" if self.share.most else "",
                "**no**" if self.misses() else "yes"]


def _shares() -> list[Share]:
    # The formats llvm, autofdo and counts are made from the very counts that bolt is.
    formats = ["perfetto", "sqlite --min-duration 10us", "folded", "bolt"]
    shares = []
    cases: list[Case] = [PT_LARGE, PYTHON_CYC, ETM_LARGE]
    for case in cases:
        most = None if case is ETM_LARGE else 0.15
        shares += [Share("stat", case, "stat --json"), Share("script", case, SCRIPT, most),
                   Share("report", case, "report", most)]
        if case is not ETM_LARGE:
            shares += [Share(name.split()[0], case, f"export --format {name} -o out")
                       for name in formats]
            shares.append(Share("inject", case, INJECT))
    return [*shares, Share("lcov", PT_LARGE, LCOV, command=WithLines)]


SHARES = _shares()


def _main_and_all_seconds(run: Run) -> tuple[float, float]:
    remove_earlier_output(run)
    child = subprocess.Popen(run.tool.command(*run.arguments), stdin=subprocess.DEVNULL,
                             stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                             cwd=run.tool.home, env=run.tool.environment())
    # Until it is reaped, the kernel still tells how long its first thread ran.
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    try:
        main_ns = int(Path(f"/proc/{child.pid}/task/{child.pid}/schedstat").read_text().split()[0])
    except FileNotFoundError:
        main_ns = 0
    _, status, usage = os.wait4(child.pid, 0)

    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise Failure(f"{run.name} ended with status {child.returncode}")
    if not main_ns:
        raise Failure("this kernel keeps no schedstat")
    return main_ns / 1e9, usage.ru_utime + usage.ru_stime


def measure_share(workspace: Workspace, share: Share) -> Result:
    cpus = len(os.sched_getaffinity(0))
    [one] = share.command(f"{share.work} --jobs 1").runs(workspace, share.case)
    [many] = share.command(f"{share.work} --jobs {CORES}", cpus).runs(workspace, share.case)
    turns = [_main_and_all_seconds(many) for _ in range(RUNS)]
    return Result(share, execute(one).cpu, statistics.median(total for _, total in turns),
                  statistics.median(min(main / total, 1) for main, total in turns),
                  peak_bytes(many))


def markdown(results: Sequence[Result]) -> str:
    return grid([HEADINGS, *(result.cells() for result in results)])
