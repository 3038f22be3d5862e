"""Runs the fuzzers in turn. Each goes on from the corpus that it left in the build folder."""

import argparse
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

from fuzz.seeds import FOLDER, TARGETS, write_seeds

LIMITS = ["-timeout=10", "-rss_limit_mb=2048", "-malloc_limit_mb=512"]
ROW = "{:<12}{:>12}{:>12}{:>8}  {}"


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def command(build: Path, target: str, seconds: int) -> list[str]:
    corpus, faults = build / "corpus" / target, build / "faults" / target
    kept, words = FOLDER / "found" / target, FOLDER / f"{target}.dict"
    write_seeds(target, corpus)
    faults.mkdir(parents=True, exist_ok=True)
    return [str(build / f"fuzz-{target}"), *LIMITS, f"-max_total_time={seconds}",
            f"-artifact_prefix={faults}/", "-close_fd_mask=3", "-print_final_stats=1",
            *([f"-dict={words}"] if words.exists() else []),
            str(corpus), *([str(kept)] if kept.exists() else [])]


def last_figure(label: str, log: str) -> str:
    return str(["0", *re.findall(rf"{label}: +(\d+)", log)][-1])


def fuzz(build: Path, target: str, seconds: int) -> bool:
    arguments, log = command(build, target, seconds), build / f"{target}.log"
    before = cpu_seconds()
    with log.open("wb") as output:
        status = subprocess.call(arguments, stdin=subprocess.DEVNULL, stderr=output,
                                 env={"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ})
    text = log.read_text(errors="replace")
    print(ROW.format(target, round(cpu_seconds() - before), last_figure("executed_units", text),
                     last_figure("cov", text), f"FAULT: see {log}" if status else "no fault"),
          flush=True)
    return not status


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m fuzz", description=__doc__)
    parser.add_argument("--build", type=Path, default="build-fuzz")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)} (default: all)")
    options = parser.parse_args()
    for unknown in set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown}")

    print(ROW.format("target", "CPU seconds", "runs", "edges", "result"), flush=True)
    passed = [fuzz(options.build, target, options.seconds) for target in options.targets or TARGETS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
