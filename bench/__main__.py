"""
Measures hwtrace and its peers on the same files, and prints a Markdown table. The status is 1 if a
row misses its target or cannot be measured.
"""

import argparse
import platform
import re
import sys
import tempfile
from pathlib import Path

from bench import scale, serial
from bench.commands import Workspace
from bench.measure import Failure
from bench.rows import ROWS, Row
from bench.table import markdown, measure_row
from kit.corpus import Corpus, corpus_path
from kit.tools import hwtrace_path, reference_perf_path


AnyRow = Row | serial.Share | scale.Scale
ALL_ROWS: list[AnyRow] = [*ROWS, *serial.SHARES, *scale.SCALES]


def label(row: AnyRow) -> str:
    return f"{row.case.name}/{row.name}" if isinstance(row, Row) else row.label


def choose_rows() -> list[AnyRow]:
    parser = argparse.ArgumentParser(
        prog="make bench", usage="make bench [BENCH_ARGS='FILTER ...']", description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {label(row)}" for row in ALL_ROWS),
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("filters", nargs="*", metavar="FILTER",
                        help="run only the rows that have one of these in their name")
    filters = parser.parse_args().filters
    for word in filters:
        if not any(word in label(row) for row in ALL_ROWS):
            parser.error(f"no row has '{word}' in its name (--help lists them)")
    return [row for row in ALL_ROWS if not filters or any(word in label(row) for word in filters)]


def processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def run(workspace: Workspace, rows: list[AnyRow]) -> int:
    results, shares, scaled, problems = [], [], [], []
    for row in rows:
        print(label(row), file=sys.stderr, flush=True)
        try:
            if isinstance(row, scale.Scale):
                measured = scale.measure_scale(workspace, row)
                scaled += measured
                misses = [miss for each in measured for miss in each.misses()]
            elif isinstance(row, serial.Share):
                shares.append(serial.measure_share(workspace, row))
                misses = shares[-1].misses()
            else:
                results.append(measure_row(workspace, row))
                print(f"  {results[-1].summary()}", file=sys.stderr, flush=True)
                misses = results[-1].misses()
            problems += [f"{label(row)} misses: {miss}" for miss in misses]
        except Failure as failure:
            problems.append(f"{label(row)} is not measured: {failure}")

    if results:
        print(f"\nMedian user and system time on one CPU, unless marked; {processor()}.\n")
        print(markdown(results))
    if shares:
        print(f"\n{serial.markdown(shares)}")
    if scaled:
        print(f"\n{scale.markdown(scaled)}")
    print("\n".join(f"- {problem}" for problem in problems) or "Every row meets its target.")
    return 1 if problems else 0


def main() -> int:
    rows = choose_rows()
    if not corpus_path().is_dir():
        sys.exit(f"bench: the recordings are not at {corpus_path()}: "
                 "set HWTRACE_CORPUS to the folder of the corpus")
    if not hwtrace_path().is_file():
        sys.exit(f"bench: {hwtrace_path()} is missing: run make")
    if not reference_perf_path():
        print("bench: perf 6.12 is left out: set HWTRACE_PERF", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="hwtrace-bench-") as name:
        folder = Path(name)
        return run(Workspace(Corpus(corpus_path(), folder / "corpus"), folder), rows)


if __name__ == "__main__":
    sys.exit(main())
