"""Which thread ran, and what it had mapped at that moment."""

import random

import pytest

from kit.perfdata import Record, u32, u64
from kit.probes import Probes, jumper, jumps, lines, places, run_jumper
from kit.pt_recording import PID, Config, PtRecording

PAGE = 0x1000
NOWHERE = "[unknown] ([unknown])"


@pytest.fixture(params=["hwtrace", "perf612"])
def tool(request):
    """The expected values hold for perf too."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def old(assemble):
    return assemble(jumper("old", 3), name="old")


@pytest.fixture
def new(assemble):
    return assemble(jumper("new", 7), name="new")


def test_exec_changes_name_and_code(tool, old, new):
    recording = PtRecording()
    recording.start(old, comm="before", time=100)
    recording.start(new, comm="after", time=2000)
    recording.auxtrace(run_jumper(old, 1000) + run_jumper(new, 3000), tid=PID)
    assert jumps(tool, recording, fields="comm") == ["before 3", "after 7"]


def test_exec_unmaps_but_a_new_name_does_not(hwtrace, old):
    recording = Probes()
    recording.start(old)
    recording.comm(PID, "renamed", time=recording.tick())
    recording.probe(old.base)
    recording.comm(PID, "other", time=recording.tick(), exec=True)
    recording.probe(old.base)
    assert places(hwtrace, recording) == [f"old+0x0 ({old.elf})", NOWHERE]


def test_untimed_trace_still_sees_code_from_before_an_exec(tool, old, assemble):
    later = assemble(jumper("later", 7), 0x801000)
    recording = PtRecording(Config(tsc=False))
    recording.start(old)
    recording.start(later)
    recording.auxtrace(run_jumper(old, 0) + run_jumper(later, 0), tid=PID)
    recording.exit(PID)
    assert jumps(tool, recording) == ["3", "7"]


def test_address_reuse(tool, old, new):
    recording = PtRecording()
    recording.start(old, time=100)
    recording.map_program(PID, new, time=2000)
    recording.map_program(PID, old, time=4000)
    recording.auxtrace(b"".join(run_jumper(old, at) for at in (1000, 3000, 5000)), tid=PID)
    assert jumps(tool, recording) == ["3", "7", "3"]


def test_a_mapping_splits_the_one_under_it(tool, assemble):
    wide = assemble("func wide\n.fill 0x3000, 1, 0x90")
    recording = Probes()
    recording.start(wide)
    recording.mmap2(PID, "/absent", wide.base + PAGE, PAGE, time=recording.tick())
    recording.probe(*(wide.base + at for at in (0xfff, 0x1000, 0x1fff, 0x2000, 0x3000)))
    assert places(tool, recording) == [
        f"wide+0xfff ({wide.elf})", "[unknown] (/absent)", "[unknown] (/absent)",
        f"wide+0x2000 ({wide.elf})", NOWHERE]


@pytest.mark.parametrize("seed", range(3))
def test_random_mappings_and_forks_agree_with_a_table_of_pages(hwtrace, seed):
    rng = random.Random(seed)
    recording = Probes()
    pages = {PID: {}}
    expected = []
    for step in range(3000):
        pid = rng.choice(list(pages))
        if rng.random() < 0.005:
            child = PID + len(pages)
            recording.fork(child, pid, time=recording.tick())
            pages[child] = dict(pages[pid])
        first, count = rng.randrange(1, 400), rng.choice([1, 1, 2, 3, 30])
        recording.mmap2(pid, f"/absent/{step}", first * PAGE, count * PAGE, time=recording.tick())
        pages[pid].update(dict.fromkeys(range(first, first + count), f"/absent/{step}"))

        pid, page = rng.choice(list(pages)), rng.randrange(1, 440)
        recording.probe(page * PAGE + rng.choice([0, PAGE - 1]), pid=pid)
        expected.append(f"[unknown] ({pages[pid].get(page, '[unknown]')})")
    assert places(hwtrace, recording) == expected


def test_threads_share_mappings_and_processes_inherit_them(tool, old, new):
    recording = Probes()
    recording.start(old, comm="parent")
    recording.fork(PID, PID, tid=101, time=recording.tick())
    recording.fork(200, PID, time=recording.tick())
    recording.map_program(PID, new, time=recording.tick())
    recording.comm(PID, "worker", tid=101, time=recording.tick())
    for pid, tid in [(PID, PID), (PID, 101), (200, 200)]:
        recording.probe(old.base, pid=pid, tid=tid)
    assert lines(tool, recording, "comm,pid,tid,ip,sym") == [
        "parent 100/100 401000 new", "worker 100/101 401000 new", "parent 200/200 401000 old"]


def test_a_process_that_was_already_running_inherits_no_mappings(tool, old):
    recording = Probes()
    recording.start(old)
    fork_exec = 1 << 13
    recording.sideband(Record.FORK, u32(200, PID, 200, PID) + u64(0), PID, time=recording.tick(),
                       misc=fork_exec)
    recording.probe(old.base, pid=200)
    assert places(tool, recording) == [NOWHERE]


def test_a_thread_id_is_known_after_its_exit_until_it_is_reused(tool, old, new):
    recording = Probes()
    recording.start(old, comm="first")
    recording.start(new, pid=300, comm="second")
    recording.fork(200, PID, time=recording.tick())
    recording.exit(200, time=recording.tick())
    recording.probe(old.base, pid=200)
    recording.fork(300, 300, tid=200, time=recording.tick())
    recording.probe(old.base, pid=300, tid=200)
    assert lines(tool, recording, "comm,pid,tid,ip,sym") == [
        "first 200/200 401000 old", "second 300/200 401000 new"]


def test_threads_that_no_record_names(tool, old):
    recording = Probes()
    recording.start(old)
    for pid, tid in [(PID, 101), (7, 7), (0, 0), (-1, -1)]:
        recording.probe(old.base, pid=pid, tid=tid)
    assert lines(tool, recording, "comm,ip,sym") == [
        ":101 401000 old", ":7 401000 [unknown]", "swapper 401000 [unknown]",
        ":-1 401000 [unknown]"]


def test_anonymous_code_is_named_for_its_process(tool):
    recording = Probes()
    recording.mmap2(PID, "//anon", 0x10000, PAGE)
    recording.mmap2(PID, "//anon", 0x20000, PAGE, prot=3)
    recording.probe(0x10000, 0x20000)
    assert places(tool, recording) == ["[unknown] (/tmp/perf-100.map)", "[unknown] (//anon)"]


@pytest.mark.parametrize("cpu_wide", [False, True])
def test_switches_choose_the_thread_on_each_cpu(tool, old, new, cpu_wide):
    recording = PtRecording(cpus=[0, 5], switches=3 if cpu_wide else 2)
    recording.start(old, comm="one", time=100, cpu=0)
    recording.start(new, pid=200, comm="two", time=200, cpu=5)
    for cpu, leaves, enters in [(0, PID, 200), (5, 200, PID)]:
        if cpu_wide:
            recording.switch_cpu_wide((leaves, leaves), (enters, enters), time=3000, cpu=cpu)
        else:
            recording.switch(leaves, out=True, time=3000, cpu=cpu)
            recording.switch(enters, out=False, time=3001, cpu=cpu)
    recording.auxtrace(run_jumper(old, 1000) + run_jumper(old, 4000), cpu=0)
    recording.auxtrace(run_jumper(old, 2000) + run_jumper(old, 5000), cpu=5)
    assert jumps(tool, recording, fields="comm,tid,cpu") == [
        "one 100 [000] 3", "two 200 [005] 7", "two 200 [000] 7", "one 100 [005] 3"]
