"""`report` and folded stacks, on programs whose calls are known."""

import csv
import io
import os
import random
import subprocess
from collections import Counter

import pytest

from kit import pt
from kit.pt_recording import PID, Config, one_thread
from kit.tools import ROOT

FLAGS = ("-static", "-g")


@pytest.fixture(params=["x86_64", "aarch64"])
def served(request, build, emulate):
    return emulate(build("requests", request.param, FLAGS))


@pytest.fixture
def served_once(build, emulate):
    return emulate(build("requests", "x86_64", FLAGS))


def rows(hwtrace, *options):
    return hwtrace.json("report", "--json", *options)["rows"]


def by_name(hwtrace, *options):
    return {row["name"]: row for row in rows(hwtrace, *options)}


def folded(hwtrace, *options):
    weights = Counter()
    for line in hwtrace("export", "--format", "folded", "-o", "-", *options).splitlines():
        path, weight = line.rsplit(" ", 1)
        weights[tuple(path.split(";"))] += int(weight)
    return weights


def assert_views_add_up(hwtrace, *options):
    whole = hwtrace.json("stat", "--json", *options)["instructions"]
    assert whole
    for view in ("--group=function", "--group=binary", "--group=thread", "--group=line", "--tree"):
        report = hwtrace.json("report", "--json", view, *options)
        assert report["instructions"] == whole, view
        assert sum(row["self_instructions"] for row in report["rows"]) == whole, view
        assert all(row.get("total_instructions", 0) <= whole for row in report["rows"]), view
    assert folded(hwtrace, "--weight=instructions", *options).total() == whole


def test_calls_are_counted(hwtrace, served):
    table = by_name(hwtrace)
    expected = {"main": 1, "handle": 200, "stall": 1, "descend": 41, "spin": 206}
    assert {name: table[name]["calls"] for name in expected} == expected
    assert table["handle"]["binary"].endswith("/requests")
    assert (table["_start"]["unfinished"], table["_start"]["longest"]) == (1, None)


def test_self_instructions_are_those_that_script_lists(hwtrace, served):
    listed = Counter(line.split()[1] for line in
                     hwtrace("script", "--itrace=i1i", "-F", "ip,sym").splitlines())
    table = by_name(hwtrace)
    for name in ("main", "handle", "stall", "descend", "spin", "yielder"):
        assert table[name]["self_instructions"] == listed[name], name


def test_every_view_adds_up_to_the_whole(hwtrace, served):
    assert_views_add_up(hwtrace)
    assert_views_add_up(hwtrace, "--time", "10%-20%,60%-100%")
    report = hwtrace.json("report", "--json")
    assert sum(row["self_ns"] for row in report["rows"]) == report["ns"] == folded(hwtrace).total()


@pytest.mark.parametrize("window", [(), ("--time", "90%-100%"), ("--time", "97%-100%")])
def test_a_total_is_every_path_through_the_function_once(hwtrace, served, window):
    paths = folded(hwtrace, "--weight=instructions", *window)
    table = rows(hwtrace, *window)
    names = Counter(row["name"] for row in table)
    for row in table:
        if names[row["name"]] == 1:
            through = sum(weight for path, weight in paths.items() if row["name"] in path[1:])
            assert row["total_instructions"] == through, row["name"]


def test_the_window_of_a_slow_call_shows_all_of_it(hwtrace, served):
    [stall] = rows(hwtrace, "--function", "stall")
    [call] = stall["slowest"]
    assert call["duration"] == stall["total_ns"]
    assert f"--tid {call['tid']} --time {call['time']}\n" in hwtrace("report", "--function=stall")

    inside = by_name(hwtrace, "--tid", call["tid"], "--time", call["time"])
    assert inside["stall"]["calls"] == 1 and inside["handle"]["calls"] < 100
    assert inside["stall"]["total_instructions"] == stall["total_instructions"]


@pytest.mark.parametrize("case", ["pt-small", "etm-small", "etm-switch"])
@pytest.mark.slow
def test_a_slow_call_takes_as_long_in_its_window(hwtrace, corpus, case):
    source = corpus.made_input(case)
    for name in ("lz_size", "qsort_r"):
        for call in rows(hwtrace, *source, "--function", name)[0]["slowest"]:
            inside = by_name(hwtrace, *source, "--tid", call["tid"], "--time", call["time"])
            assert inside[name]["longest"] == call["duration"], call


def self_times(hwtrace, *options):
    times = Counter()
    for row in rows(hwtrace, *options):
        times[row["name"], row["binary"]] += row["self_ns"]
    return times


def test_the_time_between_windows_is_no_functions(hwtrace, served):
    """Each window holds an end of the trace, as one slow system call could fill any other."""
    early, late = (self_times(hwtrace, "--time", window) for window in ("0%-10%", "90%-100%"))
    assert self_times(hwtrace, "--time", "0%-10%,90%-100%") == early + late
    assert rows(hwtrace, "--time", "10%/1,10%/2") == rows(hwtrace, "--time", "0%-20%")


@pytest.mark.parametrize("case", ["pt-percpu", "etm-switch"])
@pytest.mark.slow
def test_a_filter_by_cpu_makes_no_call_longer(hwtrace, corpus, case):
    source = corpus.made_input(case)
    whole = by_name(hwtrace, *source)
    assert by_name(hwtrace, *source, "-C", "0-7") == whole
    parts = [by_name(hwtrace, *source, "-C", cpu) for cpu in (0, 2, 5)]
    for name in ("sysinfo", "lz_size", "qsort_r"):
        found = [part[name] for part in parts if name in part]
        assert 0 < sum(row["total_ns"] for row in found) <= whole[name]["total_ns"], name
        assert max(row["longest"] or 0 for row in found) <= whole[name]["longest"], name


def test_a_filter_by_name_keeps_that_name(hwtrace, served):
    whole = hwtrace.json("stat", "--json")["instructions"]
    assert hwtrace.json("stat", "--json", "-c", "requests")["instructions"] == whole
    assert hwtrace.json("stat", "--json", "-c", "other")["instructions"] == 0
    assert_views_add_up(hwtrace, "-c", "requests")


def test_a_thread_that_is_chosen_by_its_name_before_an_exec(hwtrace, emulate):
    emulate("/bin/sh", "-c", "exec /bin/true")
    for name in ("sh", "true"):
        assert [row["name"] for row in rows(hwtrace, "--group=thread", "-c", name)] == [name]


def test_a_coroutine_is_one_call_that_does_not_pay_for_others(hwtrace, served):
    table = by_name(hwtrace)
    assert table["yielder"]["calls"] == 1 and table["yielder"]["total_instructions"] < 1000
    assert table["yielder"]["longest"] == table["yielder"]["total_ns"]


def test_the_tree_shows_who_called_whom(hwtrace, served_once):
    path, calls = [], {}
    for row in rows(hwtrace, "--tree"):
        path[row["depth"]:] = [row["name"]]
        if "main" in path:
            calls[tuple(path[path.index("main") + 1:])] = row["calls"]
    assert (calls["handle", ], calls["handle", "spin"], calls["handle", "stall", "spin"]) == (
        200, 200, 1)
    assert calls[("descend",) * 41 + ("spin",)] == 1

    weights = sorted(row["total_ns"] for row in rows(hwtrace, "--tree"))
    few = rows(hwtrace, "--tree", "--limit", 8)
    assert sorted(row["total_ns"] for row in few) == weights[-8:] and few[0]["depth"] == 0
    assert all(after["depth"] <= row["depth"] + 1 for row, after in zip(few, few[1:]))


@pytest.mark.parametrize("window", [(), ("--time", "60%-100%")])
def test_folded_stacks_are_cut_at_a_depth(hwtrace, served_once, window):
    whole = folded(hwtrace, *window)
    for depth in (1, 2, 5, 1000):
        expected = Counter()
        for path, weight in whole.items():
            expected[path[:1 + depth]] += weight
        assert folded(hwtrace, f"--max-depth={depth}", *window) == expected


@pytest.mark.slow
def test_a_tree_costs_no_more_for_each_callee_as_they_grow(hwtrace, assemble, emulate):
    def cost(callees):
        """In hwtrace's own instructions, which it counts under emulation."""
        code = assemble("func main\n" + "".join(f"call f{i}\n" for i in range(callees)) +
                        "syscall\n" + "".join(f"func f{i}\nret\n" for i in range(callees)))
        one_thread(code, [pt.begin(code.main, pt.tsc(1000)), *[pt.tnt("T")] * callees,
                          pt.pgd()]).write(hwtrace.home / "wide.data")
        run = emulate(hwtrace.path, "report", "--tree", "-j1", "-i", "wide.data")
        assert f"{2 * callees + 1} instructions" in run.result.stdout
        return run.stat["instructions"]

    assert cost(8000) < 4.5 * cost(2000)


def test_lines_are_counted(hwtrace, served):
    source = ROOT / "tests" / "programs" / "requests.c"
    hot = 1 + next(i for i, line in enumerate(source.read_text().splitlines()) if "hot" in line)
    lines = {(row["name"], row["line"]): row for row in rows(hwtrace, "--group", "line")}
    rounds = 150 * 10 + 50 * 1000 + 100000 + 500 + 4 * 2000
    # A load, an add and a store, and on Arm an address for each call.
    assert 0 <= lines[str(source), hot]["self_instructions"] - 3 * rounds <= 2 * 206


def test_threads_agree_with_stat(hwtrace, build, emulate):
    threads = emulate(build("threads")).stat["threads"]
    expected = {thread["tid"]: thread["instructions"] for thread in threads}
    assert len(expected) > 1
    assert {row["tid"]: row["self_instructions"]
            for row in rows(hwtrace, "--group", "thread")} == expected
    assert {row["tid"]: row["total_instructions"]
            for row in rows(hwtrace, "--group", "thread", "--tree") if not row["depth"]} == expected
    assert_views_add_up(hwtrace, "--tid", max(expected))


def test_sorting_and_csv(hwtrace, served_once):
    for key, field in (("self", "self_ns"), ("total-insn", "total_instructions"),
                       ("calls", "calls"), ("p99", "p99")):
        values = [-1 if row[field] is None else row[field] for row in rows(hwtrace, "--sort", key)]
        assert values == sorted(values, reverse=True), key
    assert list(csv.DictReader(io.StringIO(hwtrace("report", "--csv")))) == [
        {key: "" if value is None else str(value) for key, value in row.items()}
        for row in rows(hwtrace)]


@pytest.mark.parametrize("view", ["--sort=p99", "--tree", "--group=line"])
def test_the_table_fits_the_terminal(hwtrace, served_once, view):
    for width in (40, 80, 100):
        text = subprocess.check_output(hwtrace.command("report", view), cwd=hwtrace.home, text=True,
                                       env={**hwtrace.environment(), "COLUMNS": str(width)})
        table = text.split("\n\n")[0].splitlines()
        assert max(map(len, table)) <= width and len(table) > 10
        assert view != "--sort=p99" or "p99" in table[0]
        assert view == "--group=line" or "the trace is emulated" in text


def test_names_stay_plain_text(hwtrace, build, emulate, tmp_path):
    name = b'-1+"a";b\n\x1b[2J\xc2\x9b\xff,c'
    program = tmp_path / os.fsdecode(b"@x;\x1b")
    subprocess.run(["objcopy", "--redefine-sym", b"stall=" + name,
                    str(build("requests", "x86_64", FLAGS)), program], check=True)
    emulate(program)
    plain = '-1+"a";b??[2J???,c'

    for options in ((), ("--tree",), ("--group=thread",), ("--group=binary",), ("--json",),
                    ("--csv",), ("--function=handle",)):
        text = hwtrace("report", "--limit=0", *options)
        assert text.isascii() and "\x1b" not in text, options
    assert plain in hwtrace("report", "--limit=0")
    assert "'" + plain in [row[0] for row in csv.reader(io.StringIO(hwtrace("report", "--csv")))]
    assert hwtrace("report", "--csv", "--group=thread").splitlines()[1].startswith("\"'@x;?\"")
    assert '-1+"a";b\n\x1b[2J???,c' in by_name(hwtrace)
    assert ("@x:?", plain.replace(";", ":"), "spin") in [
        (path[0], *path[-2:]) for path in folded(hwtrace)]


@pytest.mark.parametrize("options, status, message", [
    ("report --function absent", 1, "no function named absent ran"),
    ("report --tid 1", 1, "no instructions in the chosen"),
    ("report --group line --tid 1", 1, "no instructions in the chosen"),
    ("report --symfs nowhere", 1, "code was not found"),
    ("export --format folded -o out --tid 1", 1, "no instructions in the chosen"),
    ("report --group line --sort calls", 2, "no such column"),
    ("report --tree --sort p99", 2, "sorted by total"),
    ("report --json --csv", 2, "either"),
])
def test_refusals_say_why(hwtrace, served_once, options, status, message):
    (hwtrace.home / "nowhere").mkdir()
    result = hwtrace.run(*options.split())
    assert (result.status, result.stdout) == (status, "") and message in result.stderr
    assert not (hwtrace.home / "out").exists()


LOOP = """
    func main
    top:    call *%rax
    back:   jnz top
            syscall
    func work
    again:  jnz again
            ret
"""


def record_loop(hwtrace, code, packets, timed=True):
    config = Config(tsc=timed, return_compression=False)
    beginning = pt.begin(code.main, *[pt.tsc(1000)] * timed)
    one_thread(code, [beginning, *packets], config).write(hwtrace.home / "perf.data")


def test_durations_keep_their_stated_precision(hwtrace, assemble):
    code, dice = assemble(LOOP), random.Random(1)
    durations = [int(2 ** dice.uniform(-3, 30)) for _ in range(1000)]
    packets, windows, now = [], {}, 1000
    for duration in durations:
        now += 7
        packets += [pt.tsc(now), pt.tip(code.work), pt.tnt("N"), pt.tsc(now + duration),
                    pt.tip(code.back), pt.tnt("T")]
        windows[duration] = ",".join(f"{ns // 10**9}.{ns % 10**9:09}"
                                     for ns in (now, now + duration))
        now += duration
    record_loop(hwtrace, code, [*packets, pt.tip(code.work), pt.tnt("T")])

    [work] = rows(hwtrace, "--function", "work")
    ranked = sorted(durations)
    assert (work["calls"], work["unfinished"], work["self_ns"]) == (1001, 1, sum(durations))
    assert (work["least"], work["longest"]) == (ranked[0], ranked[-1])
    for field, exact in (("median", ranked[499]), ("p99", ranked[989])):
        assert work[field] in durations and exact <= work[field] <= exact * 1.016
    assert [(call["duration"], call["tid"], call["time"]) for call in work["slowest"]] == [
        (duration, PID, windows[duration]) for duration in ranked[:-6:-1]]
    assert sum(bar["calls"] for bar in work["histogram"]) == 1000
    for bar in work["histogram"]:
        assert bar["calls"] == sum(bar["first"] <= each <= bar["last"] for each in durations)


def test_without_time_calls_are_measured_in_instructions(hwtrace, assemble):
    code = assemble(LOOP)
    packets = [pt.tip(code.work) + pt.tnt(turns + "N") + pt.tip(code.back) + pt.tnt(more)
               for turns, more in (("", "T"), ("TTTT", "T"), ("T", "N"))]
    record_loop(hwtrace, code, [*packets, pt.pgd()], timed=False)

    assert hwtrace("report") == """\
share self-insn total-insn calls least median p99 longest  function binary
61.1%        11         11     3     2      3   6       6  work     prog
38.9%         7         18     1     -      -   -       - +main     prog

18 instructions in all
(a call's beginning (?) or end (+) was not traced, so it has no duration)
(the trace has no fine time, so calls are measured in instructions)
"""
    assert hwtrace.json("report", "--json")["unit"] == "instructions"
    result = hwtrace.run("export", "--format=folded", "-o", "-")
    assert result.stdout == "prog;main 7\nprog;main;work 11\n"
    assert "measured in instructions" in result.stderr
    assert hwtrace.run("export", "--format=folded", "-o", "-", "--weight=time").status == 1


def test_lost_trace_and_guessed_frames_are_stated(hwtrace, assemble):
    code = assemble(LOOP)
    record_loop(hwtrace, code, [pt.tip(code.work), pt.tnt("N"), pt.tip(code.back), pt.OVF,
                                pt.fup(code.again + 2), pt.tip(code.back), pt.tnt("N"), pt.pgd()])
    work = by_name(hwtrace)["work"]
    assert (work["calls"], work["guessed"]) == (1, 1) and "?work" in hwtrace("report")
    for view in ("--group=function", "--group=line"):
        assert hwtrace.json("report", "--json", view)["gaps"] == 1
        assert "trace was lost 1 time: hardware overflows" in hwtrace("report", view)
        assert "trace was lost 1 time" in hwtrace.run("report", "--csv", view).stderr
    assert "trace was lost" in hwtrace.run("export", "--format=folded", "-o", "out").stderr


def test_a_function_is_found_by_its_bare_name(hwtrace, build, emulate):
    def found(name):
        return sorted(row["name"] for row in rows(hwtrace, "--function", name))

    emulate(build("namesakes", flags=()))
    assert found("twice") == ["double twice<double>(double)", "int twice<int>(int)"]
    assert found("twice<int>") == found("int twice<int>(int)") == ["int twice<int>(int)"]
    assert found("keep") == ["keep(int)"]
    for name in ("int", "twic", "wice", "twice<long>"):
        assert "no function named" in hwtrace.run("report", "--function", name).stderr
    assert "did you mean 'twice'?" in hwtrace.run("report", "--function", "twise").stderr


def test_labels_and_versions_are_not_part_of_a_function(hwtrace, assemble):
    code = assemble("""
        func main
                call "pick@V1"
                syscall
        .type "pick@V1", @function
        "pick@V1": jmp *%rax
        .globl .L7, .L8
        .L7:    nop
        .L8:    ret
        .size "pick@V1", . - "pick@V1"
    """)
    one_thread(code, [pt.begin(code.main, pt.tsc(5000)), pt.tip(code[".L7"]), pt.tnt("T"),
                      pt.pgd()]).write(hwtrace.home / "perf.data")
    assert by_name(hwtrace).keys() == {"main", "pick@V1"}
    [row] = rows(hwtrace, "--function", "pick")
    assert (row["calls"], row["self_instructions"]) == (1, 3)
