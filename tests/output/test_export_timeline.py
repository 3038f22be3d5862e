"""`export --format perfetto` and `sqlite`, as Perfetto's trace processor and SQLite read them."""

import contextlib
import os
import re
import resource
import signal
import sqlite3
import subprocess
from collections import namedtuple

import pytest

from kit import perfetto, pt
from kit.asm import X86
from kit.pt_recording import PID, Config, PtRecording, one_thread
from kit.tools import ROOT

FORMATS = ["perfetto", "sqlite"]

# A call is (name, depth, start, end, guessed, ending), and a gap (start, end, error).
Timeline = namedtuple("Timeline", "calls gaps threads binaries unit emulated stderr")

PERFETTO_QUERIES = [
    """SELECT name, depth + 1, ts, ts + dur, extract_arg(arg_set_id, 'debug.guessed') IS NOT NULL,
       ifnull(extract_arg(arg_set_id, 'debug.ending'), 'returned')
       FROM slice WHERE category IS NOT NULL ORDER BY track_id, id""",
    """SELECT ts, ts + dur, nullif(slice.name, 'not traced') FROM slice
       JOIN track ON track.id = track_id WHERE track.name = 'gaps' ORDER BY track_id, slice.id""",
    """SELECT DISTINCT tid, thread.name FROM slice JOIN thread_track ON thread_track.id = track_id
       JOIN thread USING (utid) ORDER BY tid""",
    "SELECT DISTINCT category FROM slice WHERE category IS NOT NULL ORDER BY 1",
    """SELECT iif(count(*), 'instructions', 'ns') FROM slice
       WHERE name GLOB '*counts its instructions'""",
    "SELECT count(*) FROM slice WHERE name GLOB 'the trace is emulated*'",
]
SQLITE_QUERIES = [
    """SELECT name, depth, start, end, guessed, replace(ending, 'replaced', 'returned')
       FROM calls JOIN symbols ON symbols.id = symbol_id ORDER BY thread_id, calls.id""",
    "SELECT start, end, error FROM gaps ORDER BY thread_id, rowid",
    "SELECT tid, name FROM threads WHERE id IN (SELECT thread_id FROM calls) ORDER BY tid",
    "SELECT DISTINCT binary FROM symbols JOIN calls ON symbols.id = symbol_id ORDER BY 1",
    "SELECT value FROM metadata WHERE key = 'unit'",
    "SELECT value FROM metadata WHERE key = 'emulated'",
]


def sql(path, *queries):
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [database.execute(query).fetchall() for query in queries]


def read_timeline(hwtrace, form, data, *options):
    if form == "perfetto" and not perfetto.engine_path():
        pytest.skip("needs Node and Perfetto's trace processor: run scripts/trace-processor")
    path = hwtrace.home / form
    result = hwtrace.run("export", "--format", form, "-i", data, "-o", path, *options)
    assert result.status == 0, result.stderr
    calls, gaps, threads, binaries, [(unit,)], [(emulated,)] = (
        sql(path, *SQLITE_QUERIES) if form == "sqlite"
        else perfetto.query(perfetto.engine_path(), path, *PERFETTO_QUERIES))
    return Timeline(calls, gaps, threads, [name for name, in binaries], unit, emulated,
                    result.stderr)


@pytest.fixture
def code(assemble):
    program = assemble("""
        func outer
                call middle
        in_outer: call *%rax
                call *%rax
                syscall
        woken:  call *%rax
                syscall
        func middle
                call inner
        in_middle: ret
        func inner
                nop
        deep:   ret
        func parse
                call *%rax
                ret
        func leaf
                ret
        """)
    # The labels would pass for functions.
    subprocess.run([f"{X86}-strip", "--discard-all", program.elf], check=True)
    return program


@pytest.fixture
def packets(code):
    """It begins three calls deep. The first parse() takes no time at all."""
    call, call_again, back = pt.tip(code.parse), pt.tip(code.leaf), pt.tnt("T")
    return [pt.begin(code.deep, pt.tsc(1000)), pt.tip(code.in_middle),
            pt.tsc(1100), pt.tip(code.in_outer),
            call, call_again, back, back,
            call, pt.tsc(1200), call_again, pt.tsc(1210), back, pt.tsc(1500), back,
            pt.pgd(), pt.tsc(2000), pt.pge(code.woken), call_again, pt.tsc(2100), back, pt.pgd()]


@pytest.fixture
def data(code, packets, tmp_path):
    return one_thread(code, packets).write(tmp_path / "perf.data")


CALLS = [("outer", 1, 1000, 2100, 1, "unfinished"),
         ("middle", 2, 1000, 1100, 1, "returned"),
         ("inner", 3, 1000, 1000, 1, "returned"),
         ("parse", 2, 1100, 1100, 0, "returned"),
         ("leaf", 3, 1100, 1100, 0, "returned"),
         ("parse", 2, 1100, 1500, 0, "returned"),
         ("leaf", 3, 1200, 1210, 0, "returned"),
         ("leaf", 2, 2000, 2100, 0, "returned")]


@pytest.mark.parametrize("form", FORMATS)
def test_calls_nest_at_equal_times_and_in_callers_from_before_the_trace(hwtrace, form, code, data):
    assert read_timeline(hwtrace, form, data) == Timeline(
        CALLS, [(1500, 2000, None)], [(PID, "prog")], [str(code.elf)], "ns", 0, "")


@pytest.mark.parametrize("form, options, kept, gaps", [
    ("sqlite", ["--min-duration", "100ns"], [0, 1, 5, 7], 1),
    ("sqlite", ["--min-duration", "1us"], [0], 0),
    ("sqlite", ["--max-depth", "2"], [0, 1, 3, 5, 7], 1),
    ("perfetto", ["--max-depth", "2", "--min-duration", "1"], [0, 1, 5, 7], 1)])
def test_leaving_calls_out(hwtrace, form, data, options, kept, gaps):
    timeline = read_timeline(hwtrace, form, data, *options)
    assert (timeline.calls, len(timeline.gaps)) == ([CALLS[i] for i in kept], gaps)


def test_both_passes_keep_to_the_window(hwtrace, data):
    calls = read_timeline(hwtrace, "sqlite", data, "--time", "0.000001900,").calls
    assert [call[:4] for call in calls] == [("outer", 1, 2000, 2100), ("leaf", 2, 2000, 2100)]


@pytest.mark.parametrize("form", FORMATS)
def test_a_trace_with_no_time_an_error_and_odd_names(hwtrace, form, code, tmp_path):
    name = "');--\"\né"
    code.elf.write_bytes(code.elf.read_bytes().replace(b"middle\0", b"m\xff'\n<e\0"))
    recording = PtRecording(Config(tsc=False))
    recording.start(code, comm=name)
    recording.auxtrace(pt.begin(code.middle) + pt.tnt("T") + pt.tip(code.in_outer)
                       + pt.tip(0x1234) + pt.tnt("T"), tid=PID)
    timeline = read_timeline(hwtrace, form, recording.write(tmp_path / "perf.data"))
    assert [call[:4] for call in timeline.calls[:3]] == [
        ("outer", 1, 0, 5), ("m?'\n<e", 2, 0, 4), ("inner", 3, 1, 3)]
    assert timeline.gaps == [(5, 5, "Failed to get instruction")]
    assert (timeline.threads, timeline.unit) == ([(PID, name)], "instructions")
    assert "counts its instructions" in timeline.stderr
    if form == "sqlite":
        assert sql(hwtrace.home / form, "SELECT value FROM metadata WHERE key = 'errors'") == [
            [(1,)]]


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
@pytest.mark.slow
def test_a_real_program(hwtrace, build, emulate, target):
    recording = emulate(build("threads", target))
    database = read_timeline(hwtrace, "sqlite", recording.path)
    work, strays, [(instructions,)] = sql(
        hwtrace.home / "sqlite",
        """SELECT count(*) FROM calls JOIN symbols ON symbols.id = symbol_id WHERE name = 'work'
           GROUP BY thread_id ORDER BY 1""",
        """SELECT * FROM calls c LEFT JOIN calls p ON p.id = c.parent_id WHERE c.depth > 1 AND (
           p.depth = c.depth - 1 AND p.thread_id = c.thread_id AND p.start <= c.start
           AND p.end >= c.end) IS NOT TRUE""",
        "SELECT sum(instructions) FROM calls WHERE parent_id IS NULL")
    assert (work, strays) == ([(100,), (200,), (300,), (400,)], [])
    assert instructions == recording.stat["instructions"]
    assert len(database.threads) == 5 and database.emulated and "emulated" in database.stderr

    timeline = read_timeline(hwtrace, "perfetto", recording.path)
    assert sorted(timeline.calls) == sorted(database.calls)
    assert sorted(timeline.gaps) == sorted(database.gaps)
    assert timeline[2:] == database[2:]


def test_a_coroutines_calls_are_cut_at_each_switch(hwtrace, build, emulate):
    data = emulate(build("takes_turns")).path
    database = read_timeline(hwtrace, "sqlite", data)
    assert sql(hwtrace.home / "sqlite",
               """SELECT resumed, ending FROM calls JOIN symbols ON symbols.id = symbol_id
                  WHERE name = 'step' ORDER BY calls.id""") == [
        [(0, "suspended"), (1, "returned")] * 3]
    assert read_timeline(hwtrace, "perfetto", data).calls == database.calls


def test_a_late_caller_holds_all_of_a_chain_of_tail_calls(hwtrace, assemble, tmp_path):
    code = assemble("func caller\n nop\n syscall\n func first\n jmp second\n func second\n ret")
    packets = [pt.begin(code.first), pt.tip(code.caller + 1), pt.pgd()]
    data = one_thread(code, packets, Config(tsc=False)).write(tmp_path / "perf.data")
    assert [call[:4] for call in read_timeline(hwtrace, "sqlite", data).calls] == [
        ("caller", 1, 0, 3), ("first", 2, 0, 1), ("second", 2, 1, 2)]
    assert sql(hwtrace.home / "sqlite", "SELECT parent_id, ending FROM calls ORDER BY id") == [
        [(None, "unfinished"), (1, "replaced"), (1, "returned")]]


@pytest.mark.slow
def test_too_many_slices_bring_advice(hwtrace, assemble, tmp_path):
    code = assemble("func loop\n call leaf\n jmp loop\n func leaf\n ret")
    packets = [pt.begin(code.loop, pt.tsc(1000)), pt.long_tnt("T" * 40) * 125000,
               pt.fup(code.loop), pt.pgd()]
    data = one_thread(code, packets).write(tmp_path / "perf.data")
    export = ["export", "--format", "perfetto", "-i", data, "-o", os.devnull]
    assert re.search("5.0 million slices .* --min-duration", hwtrace.run(*export).stderr)
    assert hwtrace.run(*export, "--max-depth", "1").stderr == ""


def test_the_documented_schema_and_queries(hwtrace, data):
    hwtrace("export", "--format", "sqlite", "-i", data, "-o", "run.db")
    manual = (ROOT / "docs" / "formats.md").read_text()
    queries = ["PRAGMA application_id", "PRAGMA user_version",
               *re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)]
    assert [subprocess.check_output(["sqlite3", hwtrace.home / "run.db", query], text=True).split()
            for query in queries] == [
        [str(0x68777472)], ["1"], ["leaf|3", "parse|2", "inner|1", "middle|1", "outer|1"],
        ["1100|400", "1100|0"], ["outer", "parse"]]
    [columns] = sql(hwtrace.home / "run.db",
                    "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c")
    for table, column in columns:
        assert re.search(rf"^\| `{table}` \|.*`{column}`", manual, re.MULTILINE)


@pytest.mark.parametrize("form", FORMATS)
def test_a_pipe_gets_the_same_bytes_as_a_file(hwtrace, form, data):
    hwtrace("export", "--format", form, "-i", data, "-o", "out")
    piped = hwtrace("export", "--format", form, "-i", data, "-o", "-")
    assert piped.encode(errors="surrogateescape") == (hwtrace.home / "out").read_bytes()


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("options, why", [(["--tid", "7"], "no code ran"),
                                          (["--min-duration", "1s"], "longest takes 1100 ns")])
def test_an_empty_result_is_an_error(hwtrace, form, data, options, why):
    result = hwtrace.run("export", "--format", form, "-i", data, "-o", "out", *options)
    assert result.status and why in result.stderr
    assert os.listdir(hwtrace.home) == []


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("calls", [1, 60000], ids=["at_the_end", "midway"])
def test_a_failed_write_leaves_the_old_file(hwtrace, form, code, tmp_path, calls):
    def limit_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    data = one_thread(code, [pt.begin(code.parse, pt.tsc(1000)), pt.tip(code.parse) * calls,
                             pt.pgd()]).write(tmp_path / "perf.data")
    (hwtrace.home / "out").write_text("old")
    done = subprocess.run(hwtrace.command("export", "--format", form, "-i", data, "-o", "out"),
                          cwd=hwtrace.home, env=hwtrace.environment(), preexec_fn=limit_size,
                          capture_output=True, text=True)
    assert done.returncode == 1 and "out: cannot write to it: File too large" in done.stderr
    assert [path.read_text() for path in hwtrace.home.iterdir()] == ["old"]
