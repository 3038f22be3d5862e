"""The benchmarks' own checks. Nothing here depends on how long anything takes."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from bench.cases import Made, PageDump, Snapshot
from bench.commands import Hwtrace, WithLines, Workspace
from bench.large_inputs import PtLoop, many_threads
from bench.measure import Failure, Timing, side_by_side
from bench.rows import ETM_LARGE, LIBIPT, MIB, OPENCSD, STAT, Costs, Faster, Rate, Row
from bench.scale import Scale, measure_scale
from bench.serial import Result as SerialResult
from bench.serial import Share, measure_share
from bench.table import Result, markdown, measure_row
from kit import asm
from kit.tools import ROOT


@pytest.fixture
def workspace(corpus, home, monkeypatch):
    monkeypatch.setattr("bench.measure.MOST_RUNS", 1)
    return Workspace(corpus, home)


@pytest.mark.parametrize("target, ours, peak, met", [
    (Faster(4), 2.5, 50, True), (Faster(4), 2.6, 50, False),
    (Costs(0.05), 0.5, 50, True), (Costs(0.05), 0.6, 50, False),
    (Faster(4), 1, 129, True), (Faster(4), 1, 130, False),
    (Rate(100), 2, 50, True), (Rate(100), 2.1, 50, False),
])
def test_verdict(target, ours, peak, met):
    result = Result(Row("row", Made("case"), STAT, LIBIPT, target), ours,
                    [("fast", 10), ("slow", 20)], 1000, peak * MIB, 30 * MIB, 200_000_000)
    assert (not result.misses()) == met
    assert ("**no**" not in markdown([result])) == met


@pytest.mark.parametrize("peak, met", [(255, True), (256, False)])
def test_threads_are_held_to_the_whole_peak(peak, met):
    row = Row("row", Made("case"), Hwtrace("stat", cpus=2), STAT, Faster(1))
    assert (not Result(row, 1, [("one", 2)], 1000, peak * MIB, 30 * MIB).misses()) == met


def test_commands_take_turns_and_a_long_one_runs_once(monkeypatch):
    seconds = {"quick": iter([1, 9, 2, 3, 3, 3]), "slow": iter([40, 70, 50]), "long": iter([500])}
    order, long_runs = [], {}

    def execute(name):
        order.append(name)
        return Timing(next(seconds[name]), 0, {})

    monkeypatch.setattr("bench.measure.execute", execute)
    monkeypatch.setattr("bench.measure.MOST_RUNS", 3)
    monkeypatch.setattr("bench.measure.ENOUGH_SECONDS", 120)
    first = side_by_side(["quick", "slow", "long"], long_runs)
    second = side_by_side(["quick", "long"], long_runs)
    assert [each.cpu for each in (*first.values(), *second.values())] == [2, 50, 500, 3, 500]
    assert order == ["quick", "slow", "long", "quick", "slow", "quick", "slow", *["quick"] * 3]


def test_libipt_is_given_the_same_work(workspace):
    result = measure_row(workspace, Row("row", Made("pt-small"), STAT, LIBIPT, Faster(1)))
    assert result.branches == 129_496


@pytest.mark.parametrize("case, instructions", [
    (Made("etm-small", ETM_LARGE.hardware), 1_133_925), (Snapshot("etm4-cc1"), 7_581_461)])
@pytest.mark.slow
def test_opencsd_is_given_all_the_work(workspace, case, instructions):
    [run] = OPENCSD.runs(workspace, case)
    assert run.tool.json(*run.arguments) == {"instructions": instructions}


@pytest.mark.parametrize("case, target", [("pt-small", asm.X86), ("etm-small", asm.A64)])
def test_coverage_is_given_lines_for_the_whole_program(workspace, case, target):
    [run] = WithLines("export --format lcov -o -", target=target).runs(workspace, Made(case))
    totals = dict(re.findall(r"^(LF|LH|BRH):(\d+)", run.tool(*run.arguments), re.M))
    assert int(totals["LF"]) > int(totals["LH"]) > 200 and int(totals["BRH"]) > 20


def test_other_work_is_not_timed(workspace):
    class WithoutCode(PageDump):
        def bare(self, corpus):
            return super().bare(corpus)[:2]

    row = Row("row", WithoutCode("raw-unzip", "6/94/3"), STAT, LIBIPT, Faster(1))
    with pytest.raises(Failure, match="counts differ: 149,576 by hwtrace .*, 0 by libipt"):
        measure_row(workspace, row)


def test_growth_is_not_taken_over_other_work(workspace):
    def make(_, path):
        return many_threads(PtLoop, 2, path)

    def miscounted(corpus, path):
        return replace(make(corpus, path), instructions=1)

    with pytest.raises(Failure, match="and 1 ran"):
        measure_scale(workspace, Scale("scale", make, miscounted, work=("stat --json",)))


@pytest.mark.parametrize("serial, met, gain", [(0, True, 8), (0.14, True, 2.58), (1, False, 0.5)])
def test_amdahls_gain_counts_the_work_that_threads_add(serial, met, gain):
    share = Share("share", Made("case"), "report", 0.15)
    result = SerialResult(share, alone=1, total=2, serial=serial, peak=MIB)
    assert (not result.misses(), round(result.net_gain, 2)) == (met, gain)


def test_a_decode_on_one_thread_is_serial(workspace, monkeypatch):
    monkeypatch.setattr("bench.serial.RUNS", 1)
    share = Share("share", Made("pt-small"), "script --itrace=qe")
    assert measure_share(workspace, share).serial > 0.5


def test_failed_command_is_not_timed(workspace):
    row = Row("row", Made("pt-small"), Hwtrace("script --colour"), STAT, Costs(1))
    with pytest.raises(Failure, match="status 2: .*no option --colour"):
        measure_row(workspace, row)


@pytest.mark.parametrize("arguments, cause", [([], "set HWTRACE_CORPUS"), (["zzz"], "no row has")])
def test_refusals(tmp_path, arguments, cause):
    done = subprocess.run([sys.executable, "-m", "bench", *arguments], cwd=ROOT, text=True,
                          env={"PYTHONPATH": "tests", "HWTRACE_CORPUS": str(tmp_path / "none")},
                          capture_output=True)
    assert done.returncode and cause in done.stderr
