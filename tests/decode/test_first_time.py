"""Code that runs before a stream's first timestamp has that time, and never time 0."""

import sqlite3

import pytest

from kit import etm, etm3, etm_recording, pt, pt_recording
from kit.asm import A64, ARM
from kit.etm import Cause
from kit.etm_recording import PID
from kit.tools import Tool, example_path

FIRST, LAST = 5_000_000_000, 5_000_001_000
# More than the first batch of flow holds, and than Arm's clock looks ahead.
TURNS = 40_000


def intel(assemble):
    code = assemble("func main\n jnz main\n syscall")
    return pt_recording.one_thread(code, [
        pt.begin(code.main), pt.tnt("TTTTT") * (TURNS // 5), pt.tsc(FIRST), pt.tnt("T"),
        pt.tsc(LAST), pt.tnt("N"), pt.pgd()])


def etm4(assemble):
    code = assemble("func main\n b.ne main\n svc 0", target=A64)
    return etm_recording.one_thread(code, [
        etm.begin(code.main, PID), etm.atoms("E") * TURNS, etm.timestamp(FIRST), etm.atoms("E"),
        etm.timestamp(LAST), etm.atoms("N"), etm.exception(Cause.CALL, code.main + 8)],
        etm_recording.Config(timestamps=True))


@pytest.fixture(params=[intel, etm4])
def instructions(request, hwtrace, assemble):
    request.param(assemble).write(hwtrace.home / "perf.data")
    stat = hwtrace.json("stat", "--json")
    assert (stat["first_ns"], stat["last_ns"]) == (FIRST, LAST) and stat["instructions"] > TURNS
    return stat["instructions"]


def test_reports_and_timelines_begin_at_the_first_time(hwtrace, instructions):
    for options in (("-j1",), ("-j2", "--chunk-size=1000"), ("--tid", PID)):
        assert hwtrace.json("report", "--json", *options)["ns"] == LAST - FIRST
    hwtrace("export", "--format=sqlite", "-o", "calls.db")
    database = sqlite3.connect(hwtrace.home / "calls.db")
    assert database.execute("SELECT start, end FROM calls").fetchall() == [(FIRST, LAST)]


def test_windows_hold_it_if_they_hold_the_first_time(hwtrace, instructions):
    assert hwtrace.json("stat", "--json", "--time", "4,6")["instructions"] == instructions
    assert hwtrace.json("stat", "--json", "--time", ",4")["instructions"] == 0
    assert hwtrace.json("report", "--json", "--time", ",6")["ns"] == LAST - FIRST
    assert hwtrace("script", "--itrace=b", "--time", ",4") == ""
    assert hwtrace("script", "--itrace=b", "--time", "4,6") == hwtrace("script", "--itrace=b")


def test_the_librarys_events_have_it(home, instructions):
    events = Tool(example_path("probe"), home)("path=perf.data", "open", "read").splitlines()
    times = [int(event.split()[2]) for event in events]
    assert len(times) > TURNS and (min(times), max(times)) == (FIRST, LAST)


def test_ptm_whose_first_timestamp_is_not_known_until_it_is_reached(hwtrace, assemble):
    def stamp(value):
        return b"\x42" + etm.timestamp(value, 6)[1:]

    code = assemble("func main\n bne main", target=ARM)
    (hwtrace.home / "trace").write_bytes(b"".join([
        etm3.ptm_begin(code.main, PID), etm3.ptm_atoms("E" * TURNS), stamp(FIRST),
        etm3.ptm_atoms("E"), stamp(LAST), etm3.ptm_atoms("E")]))
    raw = ("--json", "-i", "trace", "--raw=ptm", "--frames=none", "--image", code.image,
           "--reg=ETMCR=0x1000c000", "--timestamp-hz=1000000000")
    assert hwtrace.json("report", *raw)["ns"] == LAST - FIRST
    assert hwtrace.json("stat", *raw, "--time", "4,6")["instructions"] == TURNS + 2
    assert hwtrace.json("stat", *raw, "--time", ",4")["instructions"] == 0


def test_a_window_between_two_of_arms_timestamps(hwtrace, assemble):
    code = assemble("func main\n .rept 99; nop; .endr\n b.ne main", target=A64)
    stamps = [etm.atoms("E" * 20) + etm.timestamp(FIRST + 1000 * i) for i in range(1, 5)]
    recording = etm_recording.one_thread(code, [etm.begin(code.main, PID, time=FIRST), *stamps],
                                         etm_recording.Config(timestamps=True))
    recording.write(hwtrace.home / "perf.data")
    hwtrace("export", "--format=sqlite", "-o", "calls.db", "--time", "5.000001050,5.000001100")
    database = sqlite3.connect(hwtrace.home / "calls.db")
    [(start, end)] = database.execute("SELECT start, end FROM calls")
    assert FIRST + 1050 <= start <= end <= FIRST + 1100
