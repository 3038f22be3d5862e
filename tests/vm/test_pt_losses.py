"""What a recording misses when its reader stalls or a CPU comes online, and how that is told."""

import re

import pytest

from kit.script import assert_same_output, lines

CPU1 = "/sys/devices/system/cpu/cpu1/online"
ROUNDS = 20
# The command stops its recorder, and lets it go on.
STALL = "kill -STOP $PPID; {}; kill -CONT $PPID"


@pytest.fixture
def program(build):
    return build("evented").path


@pytest.fixture
def hotplug(vm):
    yield
    vm(f"echo 1 >{CPU1}")


def record(vm, options, script, recorder="hwtrace"):
    result = vm.run(f"{recorder} record {options} -- busybox sh -c '{script}'")
    assert result.status == 0, result.stderr
    return result.stderr


def calls_on_cpu1(hwtrace):
    calls = lines(hwtrace("script", "--itrace=c", "-C", 1, "-F", "addr,sym"))
    return sum(line.endswith(" inside") for line in calls)


@pytest.mark.parametrize("recorder", ["hwtrace", "perf"])
def test_a_stall_is_one_loss(vm, hwtrace, program, recorder):
    # Each new process tries the full ring again. Between stalls, the tail comes to lie anywhere.
    stall = STALL.format(f"for n in 1 2 3 4; do {program}; done")
    closing = record(vm, "-N -e intel_pt//u -m 512,16",
                     f"busybox taskset -p 2 $$; {program}; "
                     f"for n in 1 2 3; do busybox sleep 2; {stall}; done", recorder)
    found = re.findall(r"\[001\].*RECORD_AUX offset: \w+ size: (\w+) flags: \w+ \[(T?)",
                       hwtrace("dump"))
    # A letter for each record: trace, trace that fills the ring, or nothing but the news of that.
    letters = "".join("t" if not is_full else "F" if int(size, 16) else "e"
                      for size, is_full in found)
    stalls = len(re.findall("Fe*|e+", letters))
    losses = hwtrace.json("stat", "--json")
    assert losses["truncated_buffers"] == stalls > 0, letters
    if recorder == "perf":
        # It leaves the driver a part of a page, which that either refuses or runs far beyond.
        assert "e" in letters or losses["unsaved_buffers"], letters
    else:
        assert f"trace was lost {stalls} time" in closing and "unsaved_buffers" not in losses


def test_records_that_are_lost_at_the_very_end(vm, hwtrace, program):
    result = vm.run(f"""
        hwtrace record -e intel_pt//u,page-faults/period=1/ -m 1,1024 -- busybox sh -c \\
            'kill -STOP $PPID; {program}; touch /tmp/ended' &
        until rm /tmp/ended; do sleep 0.1; done 2>/dev/null
        sleep 0.5; kill -CONT $!; wait""")
    lost = int(re.search(r"(\d+) sideband records were lost", result.stderr)[1])
    assert lost > ROUNDS and hwtrace.json("stat", "--json")["lost_records"] == lost


@pytest.mark.parametrize("target", ["-a", ""], ids=["all", "command"])
@pytest.mark.parametrize("before, change", [
    (1, STALL.format(f"echo 0 >{CPU1}; echo 1 >{CPU1}")),
    (0, f"echo 1 >{CPU1}"),
], ids=["returns unseen", "comes late"])
def test_a_cpu_that_comes_online(vm, hotplug, hwtrace, perf612, program, target, before, change):
    vm(f"echo {before} >{CPU1}")
    closing = record(vm, f"{target} -m 512,4096 -e intel_pt//u,page-faults/period=1/u",
                     f"{change}; busybox sleep 1; busybox taskset 2 {program}")
    assert re.search(r"untraced 1 time: CPU 1, for up to \d+ ms after it came online", closing)
    assert calls_on_cpu1(hwtrace) == ROUNDS
    faults = lines(hwtrace("script", "--itrace=e", "-C", 1, "-F", "ip,sym"))
    assert sum(line.endswith(" inside") for line in faults) == ROUNDS
    assert hwtrace.run("stat", "--strict").status == 3
    assert_same_output(hwtrace, perf612, "script", "--itrace=be", "--ns", "-F", "cpu,tid,time,ip")
