"""The command line: help, usage errors, and what `stat` prints."""

import re

import pytest

from kit import pt
from kit.pt_recording import PID, Config, PtRecording, one_thread
from kit.script import lines

COMMANDS = ["script", "stat", "dump", "info"]
LOOP = """
func main
        mov $1500, %ebx
1:      call leaf
        dec %ebx
        jnz 1b
        syscall
func leaf
        ret
"""
ROUNDS = 1500
# A round is four instructions, and three taken branches but for the last.
INSTRUCTIONS, BRANCHES = 4 * ROUNDS + 2, 3 * ROUNDS - 1


@pytest.fixture
def program(assemble):
    return assemble(LOOP)


def loop_trace(program, start=None, end=None):
    rounds = [pt.tnt("TT")] * (ROUNDS - 1) + [pt.tnt("TN")]
    first, last = ([pt.tsc(ticks)] if ticks else [] for ticks in (start, end))
    trace = b"".join([pt.begin(program.main, *first), *rounds, *last, pt.pgd()])
    return trace + bytes(-len(trace) % 8)


@pytest.fixture
def trace(program, home):
    """A run of 2,500 ns, which is also in the perf.data that commands read by default."""
    trace = loop_trace(program, 10**9, 10**9 + 2500)
    one_thread(program, [trace]).write(home / "perf.data")
    return trace


def assert_refused(result, status, cause):
    assert (result.status, result.stdout) == (status, "")
    assert re.fullmatch(r"hwtrace: [^\n]+\n", result.stderr), result.stderr
    assert cause in result.stderr


def test_version(hwtrace):
    assert re.fullmatch(r"hwtrace \d+\.\d+\.\d+\n", hwtrace("--version"))


def test_help_lists_the_commands(hwtrace):
    text = hwtrace("--help")
    assert text.startswith("Usage: hwtrace ") and "--buildid-dir DIR" in text
    assert set(COMMANDS) <= set(re.findall(r"^  ([a-z-]+)  +\w", text, re.MULTILINE))


@pytest.mark.parametrize("command, options", [
    ("script", "--input --symfs --raw --image --pages --cpu-model --itrace --fields --ns"),
    ("stat", "--input --symfs --raw --image --pages --cpu-model --json"),
    ("dump", "--input --raw"),
    ("info", "--input"),
])
def test_help_of_a_command(hwtrace, command, options):
    result = hwtrace.run(command, "--help")
    assert (result.status, result.stderr) == (0, "")
    assert result.stdout == hwtrace(command, "-h")
    description, examples = result.stdout.split("\nExamples:\n")
    assert description.startswith(f"Usage: hwtrace {command} ")
    assert set(options.split()) <= set(re.findall(r"--[a-z-]+", description))
    assert f"hwtrace {command}" in examples
    assert max(map(len, result.stdout.splitlines())) <= 100


@pytest.mark.parametrize("arguments, cause", [
    ("", "name a command"),
    ("scrip", "no command 'scrip'"),
    ("--colour script", "no option --colour"),
    ("--buildid-dir", "--buildid-dir needs a value"),
    *((f"{command} --colour", f"{command} has no option --colour") for command in COMMANDS),
    *((f"{command} -i", "-i needs a value") for command in COMMANDS),
    *((f"{command} perf.data", "unexpected argument 'perf.data'") for command in COMMANDS),
    ("script --json", "no option --json"),
    ("script --itrace b", "unexpected argument 'b'"),
    ("script --itrace=bk", "--itrace=bk: 'k' is not one of the letters"),
    ("script --itrace=i10s", "a period's unit is"),
    ("script --itrace=i10m", "a period's unit is"),
    ("script --itrace=i18446744073709551616i", "too large"),
    ("script --itrace=i18446744073709551615ms", "too large"),
    ("script -F", "-F needs a value"),
    ("script --fields=", "name at least one field"),
    ("script -F ip,colour", "no field 'colour'"),
    ("script -F +colour", "no field 'colour'"),
    ("script -F ip,+addr", "either every field has a + or a -"),
    ("script -F gpu:ip", "the classes of event are"),
    ("script --itrace=b -F ip,symoff", "symoff needs sym"),
    ("stat --raw bts", "--raw=bts"),
    ("stat --image code@0x1000", "need --raw"),
    ("stat --raw pt --symfs .", "give them with --image"),
    ("stat --raw pt --cpu-model 6/85", "not 3 numbers"),
    ("stat --raw pt --nominal-ratio fast", "not a number"),
    ("stat --raw pt --nominal-ratio -1", "not a number"),
    ("stat --raw pt --mtc-period 16", "the most it can be is 15"),
    ("stat --raw pt --mtc-period 3", "both --mtc-period and --tsc-ctc-ratio"),
    ("stat --raw pt --tsc-ctc-ratio 100/0", "neither number can be 0"),
    ("stat --raw pt --time-zero 5", "need --time-mult"),
    ("stat --raw pt --time-mult 1 --time-shift 33", "at most 32"),
])
def test_usage_error(hwtrace, trace, arguments, cause):
    assert_refused(hwtrace.run(*arguments.split()), 2, cause)


@pytest.mark.parametrize("command", COMMANDS)
def test_missing_input_is_no_usage_error(hwtrace, command):
    assert_refused(hwtrace.run(command), 1, "perf.data")


def test_stat_text(hwtrace, trace):
    assert hwtrace("stat") == f"""\
instructions                 6,002
taken branches               4,499
trace begins                     1
trace ends                       1
trace bytes        {len(trace):15,}
time span                    2,500 ns, from 1.000000000 to 1.000002500
errors                           0
overflows                        0
truncated buffers                0
lost records                     0

     pid      tid      instructions        branches  comm
     100      100             6,002           4,499  prog
"""


def test_stat_json(hwtrace, trace):
    counts = {"instructions": INSTRUCTIONS, "branches": BRANCHES}
    assert hwtrace.json("stat", "--json") == {
        **counts, "errors": 0, "missing_code": 0, "damaged": 0, "overflows": 0,
        "truncated_buffers": 0, "lost_records": 0, "trace_begins": 1, "trace_ends": 1,
        "trace_bytes": len(trace), "first_ns": 10**9, "last_ns": 10**9 + 2500, "emulated": False,
        "missing": [], "also_absent": [],
        "threads": [{"pid": PID, "tid": PID, "comm": "prog", **counts}]}


def test_stat_without_time(hwtrace, program, home):
    one_thread(program, [loop_trace(program)], Config(tsc=False)).write(home / "perf.data")
    assert "time span no time" in lines(hwtrace("stat"))
    counts = hwtrace.json("stat", "--json")
    assert (counts["instructions"], counts["first_ns"], counts["last_ns"]) == (
        INSTRUCTIONS, None, None)


def test_stat_reports_errors_and_losses(hwtrace, program, home):
    truncated = 1
    recording = one_thread(program, [pt.begin(0x900000, pt.tsc(10**9)), pt.tnt("T"), pt.pgd(),
                                     loop_trace(program, 2 * 10**9)])
    recording.lost(PID, 7, time=3 * 10**9)
    recording.aux(PID, 0, 0, truncated, time=3 * 10**9)
    recording.write(home / "perf.data")

    counts = hwtrace.json("stat", "--json")
    expected = {"instructions": INSTRUCTIONS, "errors": 1, "missing_code": 1, "damaged": 0,
                "lost_records": 7, "truncated_buffers": 1}
    assert {key: counts[key] for key in expected} == expected
    text = lines(hwtrace("stat"))
    assert {"errors 1", "missing code 1", "lost records 7", "truncated buffers 1"} <= set(text)
    assert text[text.index("The trace has gaps:") - 1].endswith(
        "tid 100, ip 0x900000: Failed to get instruction")


def test_stat_keeps_a_threads_name_plain(hwtrace, program, home):
    name = 'a"b\\\n\x1b[31m'
    recording = PtRecording()
    recording.start(program, comm=name)
    recording.auxtrace(loop_trace(program, 10**9), tid=PID)
    recording.write(home / "perf.data")

    assert hwtrace.json("stat", "--json")["threads"][0]["comm"] == name
    last_line = hwtrace("stat").splitlines()[-1]
    assert last_line.isprintable() and 'a"b' in last_line
