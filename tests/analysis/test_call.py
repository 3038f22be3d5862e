"""--call, which selects one call in every command that decodes."""

import re
import shlex
import sqlite3

import pytest

from kit import emulated, pt
from kit.pt_recording import Config, one_thread
from kit.tools import ROOT, Tool, hwtrace_path, refusal

TWIN = str(ROOT / "tests" / "programs" / "chosen_twin.c")


@pytest.fixture(scope="module", params=["x86_64", "aarch64"])
def chosen(request, tmp_path_factory, run_folder):
    program = emulated.build(run_folder.resolve() / "programs", "chosen", request.param,
                             ("-static", "-g", TWIN))
    tool = Tool(hwtrace_path(), tmp_path_factory.mktemp("chosen"))
    return "-i", emulated.record(tool, program, options=["-N"]).path


def rows(hwtrace, *options):
    return hwtrace.json("report", "--json", "--limit=0", *options)["rows"]


def callers_and_call(hwtrace, *options):
    """The rows of the tree down to the first that has instructions of its own."""
    tree = rows(hwtrace, "--tree", *options)
    depth = next(i for i, row in enumerate(tree) if row["calls"])
    assert not any(row["self_instructions"] or row.get("self_ns") for row in tree[:depth])
    assert {row["total_instructions"] for row in tree[:depth + 1]} == {
        sum(row["self_instructions"] for row in tree)}
    return [row["name"] for row in tree[:depth]], tree[depth]


def instructions(hwtrace, *options):
    """The function of each. All readers of the flow have to agree on how many there are."""
    names = hwtrace("script", "--itrace=i1i", "-F", "ip,sym", *options).split()[1::2]
    assert hwtrace.json("stat", "--json", *options)["instructions"] == len(names)
    assert sum(row["self_instructions"] for row in rows(hwtrace, *options)) == len(names)
    return names


def check_slow_calls(hwtrace, name, *options, most=5):
    """What is printed selects that very call. Returns those names."""
    printed = [shlex.split(option)[1] for option in
               re.findall(r"--call '\S+'", hwtrace("report", "--function", name, *options))]
    slow = [call for row in rows(hwtrace, "--function", name, *options) for call in row["slowest"]]
    assert printed and printed == [call["call"] for call in slow]
    for call in slow[:most] + slow[most:][-1:]:
        selection = (*options, "--call", call["call"])
        inside = rows(hwtrace, "--function", name, *selection)
        assert call in [row["slowest"][0] for row in inside if row["slowest"]]
        total = callers_and_call(hwtrace, *selection)[1]["total_instructions"]
        assert hwtrace.json("stat", "--json", *selection)["instructions"] == total
    return printed


def test_a_call_of_a_recursion_holds_just_its_instructions(hwtrace, chosen):
    call = (*chosen, "--call", "descend#3")
    callers, row = callers_and_call(hwtrace, *call)
    assert callers[-3:] == ["main", "descend", "descend"] and row["name"] == "descend"
    calls = {row["name"]: row["calls"] for row in rows(hwtrace, *call) if row["calls"]}
    assert calls == {"descend": 2, "step": 2, "here": 3}

    names = instructions(hwtrace, *call)
    assert names[0] == names[-1] == "descend" and set(names) == set(calls)
    branches = hwtrace("script", "--itrace=b", *call).splitlines()
    assert hwtrace.json("stat", "--json", *call)["branches"] == len(branches)


def test_script_and_inject_know_the_callers(hwtrace, chosen, home):
    call = (*chosen, "--call", "descend#3")
    whole = hwtrace("script", "--call-trace", "--ns", *chosen).splitlines()
    first = [i for i, line in enumerate(whole) if line.split()[-1] == "descend"][2]
    assert [line.rstrip() for line in hwtrace("script", "--call-trace", "--ns", *call).splitlines()
            ] == [line.rstrip() for line in whole[first:first + 7]]

    chain = hwtrace("script", "--itrace=i1ig", "-F", "ip,sym", *call).split("\n\n")[0]
    assert chain.split()[1::2][:4] == ["descend", "descend", "descend", "main"]
    hwtrace("inject", "--itrace=i1i", "-o", "one.data", *call)
    assert (hwtrace("script", "-F", "ip", "-i", "one.data")
            == hwtrace("script", "--itrace=i1i", "-F", "ip", *call))


def test_the_exports_know_the_callers(hwtrace, chosen, home):
    call = (*chosen, "--call", "step#2")
    count = hwtrace.json("stat", "--json", *call)["instructions"]
    lines = hwtrace("export", "--format=folded", "--weight=instructions", "-o", "-",
                    *call).splitlines()
    assert all(";main;descend;descend;descend;step" in line for line in lines)
    assert sum(int(line.split()[-1]) for line in lines) == count

    hwtrace("export", "--format=sqlite", "-o", "one.db", *call)
    query = sqlite3.connect(home / "one.db").execute
    assert query("SELECT instructions FROM threads").fetchall() == [(count,)]
    assert query("SELECT instructions FROM calls WHERE depth = 1").fetchall() == [(count,)]
    names = {name for name, in query("SELECT name FROM symbols")}
    assert {"main", "step", "here"} <= names and "serve" not in names


@pytest.mark.threads
def test_what_is_printed_selects_that_call(hwtrace, chosen):
    jobs = ("--jobs=3", "--chunk-size=2000")
    steps = check_slow_calls(hwtrace, "step", *chosen, "--jobs=1", most=1)
    assert len(set(steps)) == 10
    assert check_slow_calls(hwtrace, "step", *chosen, *jobs, most=1) == steps
    assert check_slow_calls(hwtrace, "descend", *chosen, *jobs, most=0) == [
        f"descend#{number}" for number in (1, 2, 3, 4)]


def test_a_namesake_in_another_binary_is_told_apart(hwtrace, build, emulate):
    emulate(build("chosen", "aarch64", (TWIN,)))
    names = {name.split("#")[0] for name in check_slow_calls(hwtrace, "atoi", most=1)}
    assert names == {"atoi@chosen", "atoi@libc.so.6"}
    assert "'atoi@libc.so.6'" in refusal(hwtrace, "report", "--call=atoi#1")


def test_an_inlined_copy_is_a_call_too(hwtrace, chosen):
    assert check_slow_calls(hwtrace, "tally", *chosen) == ["tally#3", "tally#2", "tally#1"]
    assert set(instructions(hwtrace, *chosen, "--call", "tally#2")) == {"main"}
    assert callers_and_call(hwtrace, *chosen, "--call", "tally#2")[0][-1] == "main"


def test_the_slowest_and_the_median(hwtrace, chosen):
    [row] = rows(hwtrace, "--function", "twin", *chosen)
    for which, key in (("slowest", "longest"), ("median", "median")):
        [one] = rows(hwtrace, "--function", "twin", "--call", f"twin#{which}", *chosen)
        assert (one["calls"], one["longest"]) == (1, row[key])


def test_numbers_count_within_the_threads_and_times(hwtrace, chosen):
    [row] = rows(hwtrace, "--function", "serve", *chosen)
    counts = set()
    for call in row["slowest"]:
        thread = (*chosen, "--tid", call["tid"])
        counts.add(instructions(hwtrace, *thread, "--call", "step#1").count("here"))
        assert "which has 40" in refusal(hwtrace, "stat", *thread, "--call", "step#41")
    assert len(counts) == 2 and min(counts) * 101 == max(counts) * 100

    window = (*chosen, "--time", row["slowest"][0]["time"])
    assert instructions(hwtrace, *window, "--call", "twin#2")[0] == "twin"


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_a_coroutine_s_call_has_holes(hwtrace, build, emulate, target):
    emulate(build("detours", target), "coroutines")
    [row] = rows(hwtrace, "--function", "second")
    names = instructions(hwtrace, "--call", "second#1")
    assert len(names) == row["total_instructions"]
    assert not {"first", "third", "finish"} & set(names)
    assert rows(hwtrace, "--function=second", "--call=second#1")[0]["longest"] == row["longest"]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["pt-percpu", "etm-switch", "etm-nots"])
def test_calls_that_change_cpus_or_have_no_time(hwtrace, corpus, case):
    source = corpus.made_input(case)
    [slowest, *_] = check_slow_calls(hwtrace, "qsort_r", *source, most=1)
    instructions(hwtrace, *source, "--call", slowest)


def test_losses_are_those_within_the_call(hwtrace, assemble):
    """The trace has no time, and begins in a function whose caller shows only at its end."""
    code = assemble("func outer\n call main\n jmp *%rax\n"
                    "func main\n1: call work\n jne 1b\n ret\n"
                    "func work\n jne 2f\n2: nop\n ret")
    packets = [pt.begin(code.main)]
    for number in 1, 2, 3:
        packets += [pt.tnt("T"), *[pt.OVF, pt.fup(code.work + 3)] * (number == 2),
                    pt.tip(code.main + 5), pt.tnt("T" if number < 3 else "N")]
    one_thread(code, [*packets, pt.tip(code.outer + 5), pt.pgd()],
               Config(return_compression=False)).write(hwtrace.home / "perf.data")

    for number, lost in (1, 0), (2, 1), (3, 0):
        call = f"--call=work#{number}"
        assert hwtrace.json("stat", "--json", call)["overflows"] == lost
        assert hwtrace("script", "--itrace=e", call).count("Overflow") == lost
        assert hwtrace.run("report", "--strict", call).status == 3 * lost
        assert callers_and_call(hwtrace, call)[0] == ["outer", "main"]
    assert instructions(hwtrace, "--call=work#3") == ["work"] * 3


@pytest.mark.parametrize("arguments, message", [
    (["stat", "--call=step"], "a call is NAME#N"),
    (["stat", "--call=step#85"], "no call #85 of step, which has 84"),
    (["script", "--call=stepp#1"], "did you mean 'step'?"),
    (["stat", "--call=step#1", "--shard=1/2"], "leave out --shard"),
    (["script", "--call=step#1", "--itrace=qi"], "leave q out"),
    (["script", "--call=step#1", "--no-itrace"], "only by decoding")])
def test_refusals(hwtrace, chosen, arguments, message):
    assert message in refusal(hwtrace, *arguments, *chosen)


def test_the_library_selects_the_same(hwtrace, probe, chosen):
    stat = hwtrace.json("stat", "--json", "--call=step#9", *chosen)
    opening = (f"path={chosen[1]}", "open")
    first, again = probe(*opening, "one_call=step#9", "select", "count", "count")[-2:]
    assert first == again and str(stat["instructions"]) in re.findall(r"\d+", first)
    assert "no call #99" in probe(*opening, "one_call=step#99", "select")[-1]
    assert "none can be chosen" in probe(*opening, "one_call=step#9", "select", "last")[-1]
