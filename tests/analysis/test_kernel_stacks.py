"""Stacks and waiting in a traced kernel."""

import pytest

from kit import pt
from kit.changing_kernel import Kernel
from kit.kcore import KERNEL
from kit.perfdata import Misc, Record, u32
from kit.pt_recording import PID


def report(hwtrace, kernel, tmp_path, *options):
    return hwtrace.json("report", "--json", "-i", kernel.save(tmp_path / "k"), *options)


def with_symbols(program, *names):
    return Kernel(program.code, {name: program[name] for name in names})


def test_an_iret_to_the_next_instruction_ends_no_interrupt(hwtrace, assemble, tmp_path):
    program = assemble("""
        .fill 16
        func idle
            nop
            jmp *%rax
        func irq
            call sync_core
            iretq
        func sync_core
            iretq
            ret""", base=KERNEL)
    kernel = with_symbols(program, "idle", "irq", "sync_core")
    kernel.trace = b"".join([
        pt.begin(program.idle, pt.tsc(500)), pt.fup(program.idle + 1),
        *map(pt.tip, [program.irq, program.sync_core + 2, program.irq + 5, program.idle + 1]),
        pt.pgd()])
    rows = report(hwtrace, kernel, tmp_path, "--tree")["rows"]
    assert [(row["depth"], row["name"], row["self_instructions"], row["guessed"])
            for row in rows] == [(0, "idle", 2, 0), (1, "irq", 2, 0), (2, "sync_core", 2, 0)]


@pytest.fixture
def two_take_turns(assemble):
    """Four switches, 1000 ns apart, from the first thread to the second and back."""
    program = assemble("""
        .fill 16
        func work
        1:  call schedule
            jne 1b
            jmp *%rax
        func schedule
            call __perf_event_task_sched_out
            jne 2f
        2:  call __switch_to
            ret
        func __perf_event_task_sched_out
            ret
        func __switch_to
            ret""", base=KERNEL)
    kernel = with_symbols(program, "work", "schedule", "__perf_event_task_sched_out", "__switch_to")
    kernel.comm(PID + 1, "second", time=20)
    kernel.trace = pt.begin(program.work, pt.tsc(500))
    for turn in range(4):
        old, new, time = PID + turn % 2, PID + 1 - turn % 2, 1000 * (turn + 1)
        kernel.sideband(Record.SWITCH_CPU_WIDE, u32(new, new), old, time=time - 50,
                        misc=Misc.SWITCH_OUT)
        kernel.sideband(Record.SWITCH_CPU_WIDE, u32(old, old), new, time=time + 50)
        kernel.trace += (pt.tsc(time - 100) + pt.tip(program.schedule + 5) + pt.tsc(time)
                         + pt.tnt("T") + pt.tip(program.schedule + 12) + pt.tsc(time + 100)
                         + pt.tip(program.work + 5) + pt.tnt("T" if turn < 3 else "N"))
    kernel.trace += pt.pgd() + bytes(16)
    return kernel


def test_a_switch_is_one_call_and_time_off_the_cpu_is_waiting(hwtrace, two_take_turns, tmp_path):
    whole = report(hwtrace, two_take_turns, tmp_path)
    rows = {row["name"]: row for row in whole["rows"]}
    switch = rows["__switch_to"]
    assert (switch["calls"], switch["guessed"], switch["unfinished"]) == (4, 1, 1)
    assert switch["self_ns"] == switch["self_waiting_ns"] == whole["waiting_ns"] == 3000
    assert rows["work"]["total_waiting_ns"] == rows["schedule"]["total_waiting_ns"] == 3000
    assert rows["work"]["total_ns"] >= rows["schedule"]["total_ns"] >= switch["total_ns"]


def test_the_text_is_sorted_by_running(hwtrace, two_take_turns, tmp_path):
    source = ("-i", two_take_turns.save(tmp_path / "k"))
    text = hwtrace("report", *source)
    assert text.split()[:4] == ["share", "self", "total", "waiting"]
    assert "__switch_to" not in text.splitlines()[1] and "of which 3.00us is waiting" in text
    first = hwtrace("report", "--sort", "waiting", *source).splitlines()[1].split()
    assert first[:4] == ["0.0%", "0ns", "0ns", "3.00us"] and "__switch_to" in first[-2]
