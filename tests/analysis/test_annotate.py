"""`annotate`, against known counts and against callgrind."""

import json
import re
from collections import Counter

import pytest

from kit import emulated, pt
from kit.clients import client
from kit.pt_recording import Config, one_thread
from kit.tools import ROOT, Tool, hwtrace_path, refusal

SOURCE = (ROOT / "tests" / "programs" / "counted.c").read_text().splitlines()
FLAGS = ("-static", "-g")


def line_of(comment):
    [number] = [number for number, line in enumerate(SOURCE, 1) if f"/* {comment} */" in line]
    return number


def code_of(hwtrace, *arguments):
    [function] = hwtrace.json("annotate", "--json", *arguments)["functions"]
    assert function["instructions"] == sum(each["runs"] for each in function["code"])
    return function["code"]


@pytest.fixture(scope="module", params=[
    ("x86_64", "intel_pt/cyc/u"), ("aarch64", "cs_etm//u"), ("thumb", "cs_etm//u")],
    ids=lambda param: param[0])
def counted(request, tmp_path_factory, run_folder):
    target, event = request.param
    program = emulated.build(run_folder.resolve() / "programs", "counted", target, FLAGS)
    tool = Tool(hwtrace_path(), tmp_path_factory.mktemp("counted"))
    return emulated.record(tool, program, options=["-N", "-e", event]).path


def test_branches_targets_and_loops(hwtrace, counted):
    code = code_of(hwtrace, "count", "-i", counted)
    assert code[0]["runs"] == 5
    [call] = [each for each in code if each["targets"]]
    assert call["line"] == line_of("the indirect call")
    assert [(target["function"], target["count"]) for target in call["targets"]] == [
        ("even", 30), ("odd", 10)]
    assert [(each["runs"], each["loop_entries"]) for each in code if each["loop_entries"]] == [
        (40, 5)]
    assert (40, 35) in {(each["runs"], each["taken"]) for each in code}
    assert {each["runs"] for each in code if each["line"] == line_of("never")} == {0}
    assert {each["inlined"] for each in code
            if each["line"] == line_of("in the inlined function")} == {"tally"}


def test_an_inlined_function_has_all_its_copies(hwtrace, counted):
    """Some of a copy can be moved out of its loop, and then runs once for each call of `count`."""
    assert {each["runs"] for each in code_of(hwtrace, "tally", "-i", counted)} - {5} == {1, 40}


def test_the_listing(hwtrace, counted):
    text = hwtrace("annotate", "count", "-i", counted)
    assert text.startswith("count in counted: ")
    assert f"counted.c:{line_of('the indirect call')}  by_parity[i % 4 == 0]();" in text
    assert "(a loop: 8.0 turns each time, entered 5 times)" in text
    assert "30 (75.0%) to even" in text and " taken 35 (87.5%)" in text
    assert re.search(r"^ +\. ", text, re.M)
    assert "did you mean 'count'?" in refusal(hwtrace, "annotate", "cuont", "-i", counted)


def test_it_agrees_with_report_and_the_library(hwtrace, probe, counted):
    whole = hwtrace.json("annotate", "count", "--json", "-i", counted)
    lines = hwtrace.json("report", "--function=count", "--group=line", "--json", "-i", counted)
    by_line = Counter()
    for each in whole["functions"][0]["code"]:
        by_line[each["line"]] += each["runs"]
    assert {row["line"]: row["self_instructions"] for row in lines["rows"]} == +by_line
    answer = probe(f"path={counted}", "open", "function=count", "annotate")
    assert json.loads("".join(answer)) == whole


def callgrind_counts(path, function):
    """A line that follows `calls=` has the cost of the callee."""
    counts, name, is_call = Counter(), None, False
    for line in path.read_text().splitlines():
        if line.startswith("fn="):
            name = line[3:].removesuffix("'2")
        elif line.startswith("0x") and name == function and not is_call:
            address, _, count = line.split()
            counts[int(address, 16)] += int(count)
        is_call = line.startswith("calls=")
    return counts


@pytest.mark.slow
def test_counts_equal_callgrinds(hwtrace, build, emulate):
    """The functions are the C library's too, and none of them depends on the CPU."""
    program = build("detours", "x86_64", FLAGS)
    client("valgrind", hwtrace.home)(
        "--tool=callgrind", "--dump-instr=yes", "--compress-pos=no", "--compress-strings=no",
        "--skip-plt=no", "--callgrind-out-file=out", "-q", program, "library")
    emulate(program, "library")
    for function in ("main", "library", "compare", "msort_with_tmp.part.0"):
        expected = callgrind_counts(hwtrace.home / "out", function)
        found = {int(each["address"], 16): each["runs"] for each in code_of(hwtrace, function)}
        assert expected and +Counter(found) == expected, function


def test_time_and_cycles_go_to_the_instructions_between_readings(hwtrace, probe, assemble):
    code = assemble("func main\n nop\n jne 1f\n1: nop\n nop\n nop\n jne 2f\n2: syscall\n jmp *%rax")
    packets = [pt.begin(code.main, pt.tsc(1000)), pt.cyc(20), pt.tsc(1200), pt.tnt("T"),
               pt.cyc(4000), pt.tsc(1600), pt.tnt("T"), pt.pgd(),
               pt.tsc(90_000), pt.pge(code.main + 10), pt.pgd()]
    path = one_thread(code, packets, Config(cyc=True)).write(hwtrace.home / "perf.data")

    time = [each["amount"] for each in code_of(hwtrace, "main")]
    assert round(sum(time)) == 600 and time[0] == time[1] and len(set(time[2:6])) == 1
    cycles = hwtrace.json("annotate", "main", "--weight", "cycles", "--json")
    assert (cycles["unit"], round(cycles["amount"])) == ("cycles", 4020)
    assert cycles["functions"][0]["code"][3]["amount"] > 500
    assert json.loads("".join(probe(f"path={path}", "open", "function=main", "weight=cycles",
                                    "annotate"))) == cycles
