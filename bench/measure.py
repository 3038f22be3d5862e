"""Time and memory of one command."""

import functools
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field

from kit.tools import Tool

# A command is run again until it has had this much time, or this many runs.
ENOUGH_SECONDS = 3.0
MOST_RUNS = 20


class Failure(Exception):
    """A program failed, or did other work than it should have, so its time means nothing."""


@dataclass(frozen=True)
class Run:
    name: str = field(compare=False)
    tool: Tool
    arguments: tuple[str, ...]
    cpus: int = 1
    # Whether the output is a JSON object with `instructions`. Any other goes to /dev/null.
    prints_counts: bool = False
    # It gets there through a pipe and `cat`.
    piped: bool = False


@dataclass(frozen=True)
class Timing:
    cpu: float
    wall: float
    counts: dict[str, int]


def _execute(run: Run, *wrapper: str) -> Timing:
    output, errors = run.tool.home / "stdout", run.tool.home / "stderr"
    allowed = os.sched_getaffinity(0)
    if len(allowed) < run.cpus:
        raise Failure(f"{run.name} needs {run.cpus} CPUs")

    with open(output if run.prints_counts else os.devnull, "w") as out, open(errors, "w") as err:
        # The child inherits the mask, which keeps a program with threads to its share.
        os.sched_setaffinity(0, sorted(allowed)[-run.cpus:])
        start = time.perf_counter()
        try:
            child = subprocess.Popen([*wrapper, *run.tool.command(*run.arguments)],
                                     stdin=subprocess.DEVNULL, stderr=err,
                                     stdout=subprocess.PIPE if run.piped else out,
                                     cwd=run.tool.home, env=run.tool.environment())
            if child.stdout:
                with child.stdout as pipe:
                    subprocess.run(["cat"], stdin=pipe, stdout=out, check=True)
        finally:
            os.sched_setaffinity(0, allowed)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start

    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        message = " ".join(errors.read_text(errors="replace").split())[:200]
        raise Failure(f"{run.name} ended with status {child.returncode}: {message}")
    counts = json.loads(output.read_text()) if run.prints_counts else {}
    return Timing(usage.ru_utime + usage.ru_stime, wall, counts)


@functools.cache
def best_timing(run: Run) -> Timing:
    """The least times of several runs. Rows that have a command in common share its timing."""
    print(f"  {run.name}", file=sys.stderr, flush=True)
    timings = [_execute(run)]
    while len(timings) < MOST_RUNS and sum(each.cpu for each in timings) < ENOUGH_SECONDS:
        timings.append(_execute(run))
    return Timing(min(each.cpu for each in timings), min(each.wall for each in timings),
                  timings[0].counts)


def time_and_peak(run: Run) -> tuple[Timing, int]:
    """The peak resident size takes GNU time, as a child of ours starts with Python's peak."""
    report = run.tool.home / "peak"
    timing = _execute(run, "time", "--format=%M", f"--output={report}")
    return timing, int(report.read_text()) * 1024


@functools.cache
def peak_bytes(run: Run) -> int:
    return time_and_peak(run)[1]
