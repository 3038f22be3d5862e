"""hwtrace under the programs that run perf, and what they make of its files."""

import os
import re
import subprocess

import pytest

from kit.clients import bolt_branches, client, named_perf

# BOLT needs relocations, and AutoFDO knows no later DWARF.
FLAGS = ("-gdwarf-4", "-no-pie", "-Wl,--emit-relocs")
# The period is prime, so the samples fall evenly over the loop.
SAMPLES = "--itrace=i997il64"


@pytest.fixture
def program(build, emulate):
    """It has been recorded into perf.data."""
    executable = build("profiled", flags=FLAGS)
    emulate(executable)
    return executable


@pytest.fixture
def injected(hwtrace, program):
    hwtrace("inject", SAMPLES, "--strip", "-o", "samples.data")
    return "samples.data"


def calls_in_stacks(hwtrace):
    """How many of the samples' branches enter each of the two functions."""
    text = hwtrace("script", SAMPLES, "-F", "ip,sym,brstacksym")
    counts = {name: text.count(f"/{name}+0x0/") for name in ("often", "seldom")}
    assert counts["often"] / counts["seldom"] == pytest.approx(3, rel=0.05)
    return counts


@pytest.mark.parametrize("word", ["--version", "version", "-v"])
def test_version_is_in_perfs_form_only_under_its_name(hwtrace, word):
    assert re.match(r"perf version 6\.12\.\S+\n$", named_perf(hwtrace)(word))
    assert hwtrace(word).startswith("hwtrace ")


def perf2bolt(perf, program, name):
    bolt = client("perf2bolt", perf.home, named_perf(perf))
    bolt("--itrace=i64il64", "-p", "perf.data", "-o", name, program)
    return perf.home / name


def test_bolt_counts_the_calls(hwtrace, program):
    entries = {target: count for (source, _, target, offset), count
               in bolt_branches(perf2bolt(hwtrace, program, "ours")).items()
               if source == "main" and target != "main" and offset == 0}
    assert entries["often"] >= 29900
    assert entries["often"] / entries["seldom"] == pytest.approx(3, rel=0.1)


def test_bolt_makes_the_same_profile_as_through_perf(hwtrace, perf612, program):
    ours, theirs = perf2bolt(hwtrace, program, "ours"), perf2bolt(perf612, program, "theirs")
    assert bolt_branches(ours)
    assert sorted(ours.read_text().splitlines()) == sorted(theirs.read_text().splitlines())


@pytest.mark.parametrize("through", ["hwtrace", "perf612"])
def test_llvm_profgen_reads_an_injected_file(hwtrace, program, injected, through, request):
    profgen = client("llvm-profgen", hwtrace.home, named_perf(request.getfixturevalue(through)))
    profgen(f"--binary={program}", f"--perfdata={injected}", "--format=text", "--output=profile")
    heads = re.findall(r"^(often|seldom):\d+:(\d+)$", (hwtrace.home / "profile").read_text(), re.M)
    assert {name: int(count) for name, count in heads} == calls_in_stacks(hwtrace)


def test_autofdo_reads_an_injected_file(hwtrace, program, injected):
    client("create_gcov", hwtrace.home)(f"--binary={program}", f"--profile={injected}",
                                        "--gcov=profile", "-gcov_version=1")
    text = client("dump_gcov", hwtrace.home)("-gcov_version=1", "profile")
    heads = re.findall(r"^(often|seldom) total:\d+ head:(\d+)$", text, re.M)
    assert {name: int(count) for name, count in heads} == calls_in_stacks(hwtrace)


def test_perf_report_reads_an_injected_file(hwtrace, perf612, build, emulate):
    # With no debug information, in which perf would look up each branch.
    emulate(build("profiled"))
    hwtrace("inject", SAMPLES, "--strip", "-o", "out")
    text = perf612("report", "-i", "out", "--stdio", "-n", "--sort", "symbol_from,symbol_to")
    calls = re.findall(r"(\d+) +\[\.\] main +\[\.\] (often|seldom)", text)
    assert {name: int(count) for count, name in calls} == calls_in_stacks(hwtrace)


@pytest.mark.parametrize("line", [
    "script -F pid,ip,brstack --itrace=i64il64 -f -i perf.data",
    "script -F pid,event,addr,ip -f -i perf.data",
    "script --show-mmap-events --no-itrace -f -i perf.data",
    "script --show-task-events --no-itrace -f -i perf.data",
    "buildid-list -f -i perf.data",
    "script --itrace=i100usg",
    "script --ns --itrace=bep -F pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period",
])
def test_command_lines_of_clients_give_perfs_text(hwtrace, perf612, program, line):
    ours = named_perf(hwtrace)(*line.split())
    same = ours == perf612(*line.split())
    assert ours and same


@pytest.mark.skipif(os.path.exists("/sys/bus/event_source/devices/intel_pt"),
                    reason="this machine would record")
def test_magic_traces_record_line_says_that_there_is_no_hardware(hwtrace):
    perf = named_perf(hwtrace)
    commands, acks = os.pipe(), os.pipe()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as traced:
        done = subprocess.run(
            perf.command("record", "-o", "out", "--timestamp",
                         "--event=intel_pt/cyc=1,cyc_thresh=1,mtc_period=0/u", "--per-thread",
                         "-t", traced.pid, "--snapshot", f"--control=fd:{commands[0]},{acks[1]}"),
            pass_fds=(commands[0], acks[1]), cwd=perf.home, env=perf.environment(),
            capture_output=True, text=True, timeout=30)
    for fd in (*commands, *acks):
        os.close(fd)
    assert done.returncode == 1 and "intel_pt" in done.stderr, done.stderr
    assert not (perf.home / "out").exists()
