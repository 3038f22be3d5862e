"""Full rings and CPUs that come online, on a stand-in's hardware."""

import re
import time
from pathlib import Path

import pytest

from kit import sysfs
from kit.hardware import BOTH, succeeds
from kit.kernel import TRUNCATED


def counts(hwtrace):
    return hwtrace.json("stat", "--json")


def list_online(kernel, cpus):
    """Changes what sysfs lists, and lets the recorder look at it."""
    sysfs.write(kernel.folder, {"devices/system/cpu/online": cpus})
    time.sleep(0.01)
    kernel.resume()


def index_on(kernel, cpu):
    [index] = (index for index, event in enumerate(kernel.traces) if event.cpu == cpu)
    return index


def run_on(box, cpu, step):
    """A CPU's own events have no thread, so the program is said to be the command."""
    index = index_on(box.kernel, cpu)
    event = box.kernel.traces[index]
    opened_for, event.tid = event.tid, 100
    box.load(index)
    assert box.run(step, index=index) == [step]
    event.tid = opened_for
    box.kernel.wake(index)


@BOTH
def test_a_stall_is_one_loss_however_often_it_is_told(machine, hwtrace, unit):
    box = machine(unit)
    kernel = box.record()
    box.load()
    for first in (0, 10):
        box.run(*range(first, first + 8))
        for _ in range(3):
            records = kernel.records()
            records.aux(kernel.traces[0].tid, kernel.traces[0].ring.written, 0, TRUNCATED,
                        time=kernel.time)
            kernel.send(records)
            kernel.traces[0].stalled = True
            kernel.wake()
    assert "trace was lost 2 times" in succeeds(kernel.finish()).stderr
    assert counts(hwtrace)["truncated_buffers"] == 2
    assert "full 2 times" in hwtrace("info")


def test_less_than_a_page_of_room_spares_the_unread_trace(machine, script):
    box = machine()
    kernel = box.record()
    box.load()
    box.run(0, size=1000)
    kernel.wake()
    kept = box.run(*range(1, 9), size=3500)
    assert "trace was lost 1 time" in succeeds(kernel.finish()).stderr
    assert box.decoded(script) == [0, *kept] == list(range(5))


@pytest.mark.parametrize("steps", [4, 8], ids=["to its last byte", "twice over"])
def test_a_ring_that_fills_in_silence(machine, hwtrace, steps):
    box = machine()
    kernel = box.record()
    box.load()
    kernel.traces[0].ring.has_room = lambda *_, **__: True
    box.run(*range(steps), size=4096)
    assert "trace was lost 1 time" in succeeds(kernel.finish()).stderr
    assert (counts(hwtrace)["instructions"], counts(hwtrace)["truncated_buffers"]) == (4, 1)
    assert hwtrace.run("stat", "--strict").status == 3


def test_records_that_are_lost_with_none_to_follow(really_record, hwtrace):
    """The command stops its recorder, fills the rings, and has ended before that goes on."""
    closing = really_record(
        "--per-thread", "-m", "1,4", "-e", "intel_pt//u", "--", "sh", "-c",
        "(sleep 0.3; kill -CONT $PPID) & kill -STOP $PPID; "
        "for n in $(seq 200); do echo $n >/proc/$$/comm; done").stderr
    lost = int(re.search(r"(\d+) sideband records were lost", closing)[1])
    assert re.search(rf"Records +{lost}\n", hwtrace("info"))
    assert lost + hwtrace("dump").count("PERF_RECORD_COMM") >= 200


@BOTH
@pytest.mark.parametrize("is_seen_offline", [True, False], ids=["slowly", "at once"])
def test_a_cpu_that_returns_is_traced_again(machine, hwtrace, script, unit, is_seen_offline):
    box = machine(unit, cpus=(0, 1))
    kernel = box.record("-a", "-N", per_thread=False)
    for step in range(3):
        run_on(box, 1, step)
        kernel.unplug(1)
        if is_seen_offline:
            list_online(kernel, "0")
        kernel.plug(1)
        list_online(kernel, "0-1")
    run_on(box, 1, 3)
    # Each return closes what has died, but for the event that has mapped the ring.
    assert [sum(event.is_open for event in kernel.events if event.cpu == cpu)
            for cpu in (0, 1)] == [2, 3]
    closing = succeeds(kernel.finish()).stderr
    assert re.search(r"untraced 3 times: CPU 1, for up to \d+ ms after it came online", closing)
    assert box.decoded(script) == [0, 1, 2, 3]
    assert counts(hwtrace)["untraced"] == 3 and hwtrace.run("stat", "--strict").status == 3


def test_a_cpu_that_stays_offline_is_no_loss(machine):
    kernel = machine(cpus=(0, 1)).record("-a", "-N", per_thread=False)
    kernel.unplug(1)
    list_online(kernel, "0")
    assert "nothing was lost" in succeeds(kernel.finish()).stderr


def test_a_cpu_that_is_listed_before_it_takes_events(machine, script):
    box = machine(cpus=(0, 1))
    kernel = box.record("-a", "-N", per_thread=False)
    kernel.unplug(1)
    for cpus in ("0", "0-1", "0-1"):
        list_online(kernel, cpus)
    kernel.plug(1)
    list_online(kernel, "0-1")
    run_on(box, 1, 7)
    assert "untraced 1 time: CPU 1, for up to" in succeeds(kernel.finish()).stderr
    assert box.decoded(script) == [7]


def test_the_events_of_a_task_outlast_their_cpu(machine, tmp_path):
    sysfs.write(tmp_path / "proc", {"sys/kernel/perf_event_paranoid": 2})
    kernel = machine(cpus=(0, 1)).record(launcher=("env", f"PROCFS_PATH={tmp_path}/proc"),
                                         per_thread=False)
    opened = len(kernel.events)
    kernel.unplug(1)
    kernel.plug(1)
    list_online(kernel, "0-1")
    assert "nothing was lost" in succeeds(kernel.finish()).stderr and len(kernel.events) == opened


@pytest.mark.parametrize("target", [["-a", "-N"], []], ids=["all", "command"])
def test_a_cpu_that_was_offline_at_the_start(machine, script, tmp_path, target):
    box = machine(cpus=(0,))
    sysfs.machine(tmp_path / "sys", online="0", present="0-3")
    kernel = box.record(*target, per_thread=False)
    kernel.plug(3)
    list_online(kernel, "0,3")
    run_on(box, 3, 5)
    assert "untraced 1 time: CPU 3, for up to" in succeeds(kernel.finish()).stderr
    assert script.lines(Path("perf.data"), "--itrace=i1i", "-F", "cpu,ip") == [
        f"[003] {box.code.step5:x}"]


@pytest.mark.parametrize("unit, present, settings, cause", [
    ("etm", "0-1", {}, "offline at the start"),
    ("pt", "0", {}, "not there at the start"),
    ("pt", "0-1", {"lockable": 8 << 12}, "cannot lock"),
])
def test_a_new_cpu_that_cannot_be_traced(machine, hwtrace, tmp_path, unit, present, settings,
                                         cause):
    box = machine(unit, cpus=(0,))
    sysfs.machine(tmp_path / "sys", online="0", present=present)
    kernel = box.record("-a", "-N", per_thread=False, **settings)
    run_on(box, 0, 0)
    kernel.plug(1)
    list_online(kernel, "0-1")
    closing = succeeds(kernel.finish()).stderr
    assert "untraced 1 time: CPU 1, ever since it came online" in closing and cause in closing
    assert counts(hwtrace)["untraced"] == 1
