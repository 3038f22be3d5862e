"""`last`, on programs and traces whose end is known."""

import json
import re
import signal
import struct

import pytest

from kit import emulated, etm, pt
from kit.perfdata import u32, u64
from kit.pt_recording import PID, one_thread
from kit.snapshot import BASE, NOP, Snapshot, core
from kit.tools import ROOT, refusal

SOURCE = (ROOT / "tests" / "programs" / "ends.c").read_text().splitlines()
EVENT_UPDATE = 78
# How a record of a process's end begins, but for the event's id.
STORED_END = re.compile(rb"hwtrace\0.{8}\x01\0\0\0\x05\0\0\0", re.S)


def line_of(comment):
    [number] = [number for number, line in enumerate(SOURCE, 1) if f"/* {comment} */" in line]
    return number


def names(places):
    return [place["function"] for place in places]


def frames(places, count):
    return [(place["function"], place["line"], place["inlined"]) for place in places[:count]]


BAD_STORE = [("store", line_of("the bad store"), True),
             ("update", line_of("the inlined call"), False)]


@pytest.fixture(params=["x86_64", "aarch64"])
def program(request, run_folder):
    return emulated.build(run_folder.resolve() / "programs", "ends", request.param,
                          ("-static", "-g", "-fno-omit-frame-pointer"))


@pytest.fixture
def end(hwtrace, program):
    def record(way, status=128 + signal.SIGSEGV, *options):
        record.said = emulated.record(hwtrace, program, way, options=["-N", *options],
                                      status=status).result.stderr
        return hwtrace.json("last", "--json")
    return record


def forget_the_ending(hwtrace):
    """Leaves what perf or an earlier release would have stored."""
    path = hwtrace.home / "perf.data"
    data, count = STORED_END.subn(lambda match: b"unknown" + match[0][7:], path.read_bytes())
    assert count
    path.write_bytes(data)
    answer = hwtrace.json("last", "--json")
    assert (answer["signal"], answer["status"]) == (None, None)
    assert "no stored ending" in answer["notes"][0]
    return answer


@pytest.mark.parametrize("options", [(), ("-S",)], ids=["whole", "snapshot"])
def test_a_bad_pointer_among_busy_threads(hwtrace, end, options):
    answer = end("threads", 128 + signal.SIGSEGV, *options)
    assert "The command was killed by SIGSEGV: `hwtrace last` shows how\n" in end.said
    assert (answer["outcome"], answer["signal_name"]) == ("killed", "SIGSEGV")
    thread = answer["thread"]
    assert (thread["name"], thread["of"], thread["basis"]) == ("culprit", 5, "recorder")
    assert frames(answer["stack"], 3) == [*BAD_STORE, ("work", line_of("the worker's call"), False)]
    assert answer["stop"]["instruction"].startswith(("mov", "str"))
    assert [(call["function"], call["ended"], call["count"]) for call in answer["calls"][-2:]] == [
        ("update", False, 1), ("prepare", True, 3)]
    assert answer["lines"][-1]["line"] == line_of("the bad store")
    assert (answer["stray_return"], answer["notes"]) == (None, [])

    other = hwtrace.json("last", "--json", "--tid", answer["pid"])
    assert other["thread"]["basis"] == "selection" and "main" in names(other["stack"])
    assert forget_the_ending(hwtrace)["thread"]["basis"] == "guess"


def test_a_smashed_stack(hwtrace, end):
    stray = end("smash")["stray_return"]
    assert (stray["target"]["address"], stray["instructions_since"]) == ("0x41414140", 0)
    assert names(stray["stack"])[:3] == ["smash", "parse", "main"]
    assert frames([stray["expected"]], 1) == [
        ("parse", line_of("the call that never comes back"), False)]
    assert "smash returned to 0x41414140, which no call had pushed." in hwtrace("last")
    inferred = forget_the_ending(hwtrace)
    assert (inferred["outcome"], inferred["stray_return"]) == ("killed", stray)


def test_a_smashed_stack_that_leads_to_a_function(end):
    answer = end("hijack", 7)
    assert (answer["status"], answer["stack"][-1]["function"]) == (7, "hijacked")
    stray = answer["stray_return"]
    assert stray["target"]["function"] == "hijacked" and stray["instructions_since"] > 0
    assert names(stray["stack"])[:3] == ["smash", "parse", "main"]


def test_a_call_through_a_null_pointer(hwtrace, end):
    answer = end("null")
    assert answer["stop"]["address"] == "0x0"
    assert frames(answer["stack"], 2) == [(None, None, False),
                                          ("notify", line_of("the null call"), False)]
    assert answer["lines"][-1]["line"] == line_of("the null call")
    assert "was stopped at 0x0, where there is no code." in hwtrace("last")


def test_abort(hwtrace, end):
    answer = end("abort", 128 + signal.SIGABRT)
    assert (answer["signal_name"], answer["stop"]["kind"]) == ("SIGABRT", "system_call")
    at = names(answer["stack"]).index("abort")
    assert frames(answer["stack"][at + 1:], 1) == [("check", line_of("the abort"), False)]
    assert answer["lines"][-1]["line"] == line_of("the abort")
    assert forget_the_ending(hwtrace)["outcome"] == "killed"


def test_a_handler_that_raises_the_signal_again(end):
    answer = end("handler")
    at = names(answer["stack"]).index("on_fault")
    assert answer["stack"][at]["entered_by"] == "signal"
    assert frames(answer["stack"][at + 1:], 2) == BAD_STORE
    assert (answer["stop"]["kind"], answer["lines"][-1]["line"]) == (
        "signal", line_of("the bad store"))


def test_a_crash_in_a_child(hwtrace, end):
    answer = end("child", 3)
    assert f"Process {answer['pid']} was killed by SIGSEGV: `hwtrace last`" in end.said
    assert (answer["signal"], answer["is_command"]) == (signal.SIGSEGV, False)
    assert frames(answer["stack"], 2) == BAD_STORE and "main" in names(answer["stack"])
    [command] = answer["others"]
    assert (command["status"], command["is_command"]) == (3, True)
    assert hwtrace.json("last", "--json", "--pid", command["pid"])["status"] == 3
    assert forget_the_ending(hwtrace)["pid"] == answer["pid"]


def test_a_clean_exit(hwtrace, end):
    answer = end("cleanly", 3)
    assert "hwtrace last" not in end.said
    assert (answer["outcome"], answer["status"], answer["signal"]) == ("exited", 3, None)
    assert "exit" in names(answer["stack"])
    assert (answer["stray_return"], answer["others"], answer["notes"]) == (None, [], [])
    assert re.match(r"Process \d+ \(ends\) exited with status 3\.\n", hwtrace("last"))
    assert forget_the_ending(hwtrace)["outcome"] == "exited"


def test_a_signal_that_cannot_be_caught(end):
    answer = end("kill", 128 + signal.SIGKILL)
    assert answer["signal_name"] == "SIGKILL" and "kill" in answer["stack"][0]["function"]


def test_recursion_is_one_frame_with_a_count(end):
    [frame] = [frame for frame in end("deep")["stack"] if frame["count"] > 1]
    assert (frame["function"], frame["count"]) == ("descend", 5000)


def test_a_snapshot_that_has_lost_the_beginning(hwtrace, end):
    answer = end("long", 128 + signal.SIGSEGV, "-S16K")
    assert hwtrace.json("stat", "--json")["instructions"] < 900000
    assert frames(answer["stack"], 2) == BAD_STORE and answer["stack"][2]["function"] == "main"


def test_a_trace_that_stops_before_the_crash_says_so(end):
    answer = end("abort", 128 + signal.SIGABRT, "--during", "wait4")
    assert answer["signal_name"] == "SIGABRT" and "untraced" in answer["notes"][-1]


def test_a_return_that_the_cpu_refuses(hwtrace, assemble):
    code = assemble("func main\n call parse\n nop\nfunc parse\n nop\n ret")
    recording = one_thread(code, [pt.begin(code.main), pt.fup(code.parse + 1), pt.pgd()])
    recording.exit(PID)
    recording.add(EVENT_UPDATE, b"hwtrace\0" + u64(0) + u32(1, 5)
                  + u64(PID, 0, signal.SIGSEGV, 0, 0, 1))
    recording.write(hwtrace.home / "perf.data")
    stray = hwtrace.json("last", "--json")["stray_return"]
    assert (stray["target"], stray["expected"]["address"]) == (None, hex(code.main + 5))
    assert names(stray["stack"]) == ["parse", "main"]
    assert "parse faulted as it returned" in hwtrace("last")


@pytest.mark.threads
def test_threads_the_library_and_an_archive_give_the_same(hwtrace, probe, end):
    answer = end("long")
    assert hwtrace.json("last", "--json", "--jobs", 1) == answer
    assert hwtrace.json("last", "--json", "--jobs", 3, "--chunk-size", 9000) == answer
    assert json.loads("".join(probe(f"path={hwtrace.home}/perf.data", "open", "last"))) == answer
    hwtrace("archive", "-o", "run.tar.zst")
    assert hwtrace.json("last", "--json", "-i", "run.tar.zst") == answer
    assert len(hwtrace.json("last", "--json", "--limit", 2)["lines"]) == 2
    assert "CPU" in refusal(hwtrace, "last", "--cpu", 0)


def test_perf_reads_past_the_ending(hwtrace, perf612, program):
    emulated.record(hwtrace, program, "child", status=3).assert_same_paths(perf612)


def test_a_malformed_ending_is_skipped(hwtrace, end):
    end("cleanly", 3)
    path = hwtrace.home / "perf.data"
    data = bytearray(path.read_bytes())
    struct.pack_into("<Q", data, STORED_END.search(data).end() + 16, 1000)
    path.write_bytes(data)
    result = hwtrace.run("last")
    assert "malformed record of a process's end" in result.stderr
    assert "(ends) exited.\n" in result.stdout


def on_a_board(hwtrace, kind, code, packets):
    snapshot = Snapshot(hwtrace)
    snapshot.files |= {"c0.ini": core("cpu_0", kind), "code.bin": code,
                       "etb.bin": etm.frames([(0x10, b"".join(packets))])}
    result = snapshot.run("last", "--json", "--buffer", "ETB")
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)


def test_a_hard_fault_on_cortex_m(hwtrace):
    """A call, a load that faults, and a handler that spins, with an interrupt later still."""
    thumb = etm.Isa.T32
    code = struct.pack("<8H", 0xf000, 0xf802, 0xbf00, 0xbf00, 0xbf00, 0x6800, 0x4770, 0xe7fe)
    answer = on_a_board(hwtrace, "Cortex-M7", code, [
        etm.begin(BASE, isa=thumb), etm.atoms("E"),
        etm.exception(3, BASE + 10, thumb), etm.address(BASE + 14, thumb), etm.atoms("EEE"),
        etm.exception(15, BASE + 14, thumb), etm.address(BASE + 14, thumb), etm.atoms("EE")])
    assert answer["outcome"] == "fault"
    assert answer["stop"] == {"kind": "fault", "exception": "HardFault", "address": hex(BASE + 10),
                              "instruction": "ldr r0, [r0]", "instructions_after": 5}
    assert [frame["address"] for frame in answer["stack"]] == [hex(BASE + 10), hex(BASE + 4)]
    assert [block["address"] for block in answer["lines"]] == [hex(BASE), hex(BASE + 8)]


@pytest.mark.parametrize("cause, name", [
    (etm.Cause.DATA_FAULT, "data abort"), (etm.Cause.IRQ, None), (etm.Cause.CALL, None)])
def test_the_last_abort_on_cortex_a(hwtrace, cause, name):
    handler, spin = BASE + 16, bytes.fromhex("00000014")
    answer = on_a_board(hwtrace, "Cortex-A53", NOP * 4 + spin, [
        etm.begin(BASE),
        etm.exception(etm.Cause.ALIGNMENT if name else cause, BASE + 4), etm.address(BASE + 8),
        etm.exception(cause, BASE + 12), etm.address(handler), etm.atoms("EE")])
    assert (answer["outcome"], answer["stop"]["exception"], answer["stop"]["address"]) == (
        ("fault", name, hex(BASE + 12)) if name else ("no_fault", None, hex(handler)))
