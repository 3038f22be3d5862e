"""An emulated trace's durations: 1 ns an instruction, plus the time in system calls."""

import sqlite3
import struct
from collections import Counter

import pytest

from kit import etm, pt
from kit.asm import A64
from kit.etm_recording import Config as EtmConfig
from kit.etm_recording import EtmRecording
from kit.perfdata import Feature, header_string
from kit.pt_recording import PID, Config, one_thread

MODEL = "its times are 1 ns an instruction, plus the time in system calls"
REAL_CLOCK = "includes the emulator's time"
EVENT_UPDATE = 78
NAP_NS = 20_000_000


def rows(hwtrace, *options):
    return hwtrace.json("report", "--json", *options)["rows"]


def waits(hwtrace, *options, kind="self"):
    """What each function has beyond a nanosecond an instruction, if anything."""
    found = Counter()
    for row in rows(hwtrace, *options):
        assert row[f"{kind}_waiting_ns"] == row[f"{kind}_ns"] - row[f"{kind}_instructions"]
        found[row["name"]] += row[f"{kind}_waiting_ns"]
    assert min(found.values()) >= 0
    return +found


def query(hwtrace, statement):
    hwtrace.run("export", "--format=sqlite", "-o", "calls.db")
    return sqlite3.connect(hwtrace.home / "calls.db").execute(statement).fetchall()


STOPS = """
    func main
                call *%rax
                syscall
    func work
                nop
                syscall
                nop
                int $0x80
                int3
                nop
                nop
                jmp *%rax
    func handler
                syscall
"""
# Places in `work`. Labels would be taken for functions.
CALL, AFTER_CALL, AFTER_INT_80, AFTER_INT3, LATE = 1, 3, 6, 7, 8


def write_as_emulated(hwtrace, recording):
    recording.features[Feature.CPUDESC] = header_string("emulated by hwtrace under QEMU")
    recording.write(hwtrace.home / "perf.data")


def write_emulated(hwtrace, code, packets, hidden_waits=None):
    """Without `hidden_waits`, its clock is the real one, as in the recordings of hwtrace 0.1.0."""
    recording = one_thread(code, [pt.begin(code.main, pt.tsc(1000)), pt.tip(code.work), *packets],
                           Config(return_compression=False))
    if hidden_waits:
        body = b"hwtrace\0" + struct.pack("<QII", 0, 1, 2) + b"".join(
            struct.pack("<3Q", *wait) for wait in hidden_waits)
        recording.add(EVENT_UPDATE, body)
    write_as_emulated(hwtrace, recording)


def pause(start, end, address, *stop):
    return pt.tsc(start) + b"".join(stop or [pt.pgd()]) + pt.tsc(end) + pt.pge(address)


def test_only_system_calls_add_time(hwtrace, assemble):
    code = assemble(STOPS)
    write_emulated(hwtrace, code, [
        pause(2000, 2001, code.work + CALL),
        pause(3000, 3020, code.work + AFTER_CALL),
        pause(4000, 4300, code.work + AFTER_INT_80),
        pause(5000, 9000, code.work + AFTER_INT3),
        pause(10_000, 20_000, code.work + LATE, pt.fup(code.work + LATE), pt.pgd()),
        pause(30_000, 80_000, code.work + CALL, pt.pgd(0x7000)),
        pt.tsc(90_000), pt.pgd()])
    assert waits(hwtrace)["work"] == 321 == waits(hwtrace).total()
    assert waits(hwtrace, "--tree", kind="total") == {"main": 321, "work": 321}
    assert waits(hwtrace, "--group=binary").total() == 321
    assert waits(hwtrace, "--group=thread", kind="total") == {"prog": 321}
    assert waits(hwtrace, "--time", "0.0000025,0.000005") == {"work": 320}
    assert waits(hwtrace, "--time", ",0.000003010 0.000003015,") == {"work": 301}


@pytest.mark.parametrize("function, offset, counted",
                         [("handler", 0, {"work": 500}), ("work", LATE, {})])
def test_a_call_ends_in_a_handler_but_not_where_tracing_is_enabled(
        hwtrace, assemble, function, offset, counted):
    code = assemble(STOPS)
    write_emulated(hwtrace, code, [pause(2000, 2500, code[function] + offset), pt.pgd()])
    assert waits(hwtrace) == counted


def test_every_view_says_what_its_times_are(hwtrace, assemble):
    code = assemble(STOPS)
    write_emulated(hwtrace, code, [pause(3000, 3020, code.work + AFTER_CALL), pt.pgd()])
    for view in ((), ("--tree",), ("--function=work",), ("--json",)):
        assert hwtrace("report", *view).count(MODEL) == 1
    folded = hwtrace.run("export", "--format=folded", "-o", "-")
    assert folded.stdout == "prog;main 1\nprog;main;work 24\n" and MODEL in folded.stderr
    assert MODEL in hwtrace.run("report", "--csv").stderr

    assert REAL_CLOCK in hwtrace("info") and "the emulation's clock" in hwtrace("stat")
    for view in ("script", "export --format=perfetto -o out", "export --format=sqlite -o out"):
        assert hwtrace.run(*view.split()).stderr.count(REAL_CLOCK) == 1
    assert REAL_CLOCK in query(hwtrace, "SELECT value FROM metadata WHERE key = 'times'")[0][0]


def test_a_wait_includes_what_the_shared_clock_lacks(hwtrace, assemble):
    code = assemble(STOPS)
    write_emulated(hwtrace, code, [pause(3000, 3020, code.work + AFTER_CALL),
                                   pause(4000, 4300, code.work + AFTER_INT_80), pt.pgd()],
                   hidden_waits=[(3020, 5000, PID), (4300, 60_000, PID), (4300, 7, PID + 1)])
    assert waits(hwtrace) == {"work": 65_320}
    assert waits(hwtrace, "--time", "0.0000035,") == {"work": 60_300}
    assert "about 1 ns an instruction" in hwtrace("info")


@pytest.mark.parametrize("target", ["x86_64", "i386", "aarch64", "thumb"])
def test_stops_of_every_kind(hwtrace, build, emulate, target):
    emulate(build("waits", target))
    own, within = waits(hwtrace), waits(hwtrace, kind="total")
    assert {row["name"] for row in rows(hwtrace)} >= {"faults", "traps", "on_alarm", "__execve"}
    assert not own.keys() & {"works", "is_interrupted", "on_alarm", "faults", "traps", "_start"}
    assert "__execve" not in within
    assert within["is_woken"] >= NAP_NS / 2 and within["naps"] >= 2 * NAP_NS

    [works] = rows(hwtrace, "--function=works")
    assert works["total_ns"] - works["total_instructions"] == within["works"]
    assert rows(hwtrace, "--tree", "-j1") == rows(hwtrace, "--tree", "-j3")
    for call in rows(hwtrace, "--function=naps")[0]["slowest"]:
        [alone] = rows(hwtrace, "--function=naps", "--tid", call["tid"], "--time", call["time"])
        assert alone["longest"] == call["duration"] >= NAP_NS


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_an_exec_takes_no_time_without_symbols(hwtrace, build, emulate, target):
    emulate(build("waits", target, ("-static", "-s")), "exec")
    events = hwtrace("script", "--show-task-events", "--no-itrace", "--ns").splitlines()
    _, at = (int(line.split(":")[0].split()[-1].replace(".", "")) for line in events
             if "COMM exec" in line)
    gaps = query(hwtrace, "SELECT start, end FROM gaps")
    [restart] = [end - start for start, end in gaps if start <= at <= end]
    assert restart < 10
    assert 0 < waits(hwtrace).total() <= sum(end - start for start, end in gaps) - restart


def test_the_slowest_call_does_the_most_work_and_is_in_the_database(hwtrace, build, emulate):
    emulate(build("requests", flags=("-static", "-g")))
    calls = query(
        hwtrace,
        "SELECT instructions, start, end FROM calls JOIN symbols ON symbols.id = symbol_id "
        "WHERE name = 'handle' ORDER BY instructions DESC, calls.id")
    assert calls[:5] == [(call["duration"], *map(int, call["time"].replace(".", "").split(",")))
                         for call in rows(hwtrace, "--function=handle")[0]["slowest"]]


def test_the_time_between_two_snapshots_is_no_system_calls(hwtrace, assemble):
    code = assemble(STOPS)
    recording = one_thread(code, [pt.begin(code.work, pt.tsc(1000)), pt.tsc(2000), pt.pgd()],
                           Config(snapshot=True))
    recording.auxtrace(pt.begin(code.work + AFTER_CALL, pt.tsc(9000)) +
                       pause(9100, 9130, code.work + AFTER_INT_80) + pt.pgd(), tid=PID)
    write_as_emulated(hwtrace, recording)
    assert waits(hwtrace) == {"work": 30}


def test_on_arm_a_snapshot_ends_at_the_time_of_its_records(hwtrace, assemble):
    def turn(start, stop):
        return [etm.begin(code.main + 8, PID, time=start), etm.atoms("E"),
                etm.exception(etm.Cause.CALL, code.main + 8), etm.timestamp(stop)]

    code = assemble("func main\n nop; svc 0; b main", target=A64)
    recording = EtmRecording(EtmConfig(timestamps=True, snapshot=True))
    recording.start(code, time=1)
    recording.fragment(turn(1000, 2000), time=3000)
    recording.fragment(turn(2030, 3000), time=3000)
    recording.fragment(turn(8000, 9000), time=9000)
    write_as_emulated(hwtrace, recording)
    assert waits(hwtrace) == {"main": 30}
