"""A kernel that rewrites and generates code as it runs, and that switches threads."""

import pytest

from kit import containers, etm, etm_recording, pt
from kit.changing_kernel import (EXITS, GENERATED, JUMP_RAX, NOP5, Changing, Kernel, exits, jump,
                                 patched_twice)
from kit.kcore import KERNEL
from kit.perfdata import Event, Misc, Record, padded, u32, u64
from kit.probes import lines
from kit.pt_recording import PID

BPF, OUT_OF_LINE = 1, 2


@pytest.fixture(params=["hwtrace", "perf612"])
def tool(request):
    return request.getfixturevalue(request.param)


class ArmKernel(Changing, etm_recording.EtmRecording):
    pass


@pytest.mark.parametrize("site", [0x10, 0xfd, 0xff, 0x100])
def test_each_moment_has_its_own_bytes(tool, tmp_path, site):
    assert exits(tool, patched_twice(site, NOP5).save(tmp_path / "k")) == EXITS


def test_pokes_are_undone_in_a_copy_from_after_them(hwtrace, tmp_path):
    assert exits(hwtrace, patched_twice(0xff, jump(4)).save(tmp_path / "k")) == EXITS


def test_a_running_loop_meets_the_poke(tool, tmp_path):
    kernel = Kernel(bytes(16) + NOP5 + b"\x75\xf9" + JUMP_RAX * 2)
    kernel.poke(KERNEL + 16, NOP5, jump(4), 2000)
    kernel.trace = (pt.begin(KERNEL + 16, pt.tsc(1000)) + pt.tnt("T" * 90) + pt.tsc(3000)
                    + pt.tnt("T") + pt.pgd() + bytes(16))
    assert exits(tool, kernel.save(tmp_path / "k")) == EXITS[2:]


@pytest.mark.parametrize("stamps", [False, True])
def test_arm_code_is_poked_too(hwtrace, tmp_path, stamps):
    nop, back, skip, ret = u32(0xd503201f), u32(0x17ffffff), u32(0x14000002), u32(0xd65f03c0)
    site = KERNEL + 0x100
    kernel = ArmKernel(etm_recording.Config(kernel=True, timestamps=stamps), cpus=[0])
    kernel.boot(bytes(0xfc) + nop + back + ret * 2, {"work": site - 4})
    kernel.start(time=10)
    kernel.poke(site, nop, skip, 2000)
    kernel.poke(site, skip, back, 4000)
    for time in (1000, 3000, 5000):
        begin = etm.begin(site - 4, PID, el=1, time=time if stamps else None)
        kernel.fragment([begin, etm.atoms("E"), etm.address(site + 8) if time == 1000 else b"",
                         etm.atoms("E"), etm.address(KERNEL)], cpu=0, time=time + 500)
    found = lines(hwtrace, kernel.save(tmp_path / "k"), "ip,addr")
    taken = [(site + 4, site + 8), (site, site + 8), (site, site - 4)]
    wanted = [f"{source:x} => {target:x}" for source, target in taken]
    assert list(dict.fromkeys(line for line in found if line in wanted)) == wanted


def test_thousands_of_pokes(hwtrace, tmp_path):
    kernel = Kernel(bytes(16) + jump(0) + JUMP_RAX * 3)
    for n in range(3000):
        kernel.poke(KERNEL + 16, jump(n % 3 * 2), jump((n + 1) % 3 * 2), 1500 + 1000 * n)
        kernel.run(KERNEL + 16, 1000 + 1000 * n)
    assert exits(hwtrace, kernel.save(tmp_path / "k")) == EXITS * 1000


def trampolines():
    kernel = Kernel(bytes(16) + JUMP_RAX)
    kernel.run(KERNEL + 16, 500)
    for time, name, code in ((1000, "first", JUMP_RAX), (3000, "second", NOP5 + JUMP_RAX)):
        kernel.symbol(name, 64, OUT_OF_LINE, time)
        kernel.poke(GENERATED, b"", code, time + 1)
        kernel.run(GENERATED, time + 500)
        kernel.symbol(name, 64, OUT_OF_LINE, time + 1000, gone=True)
    kernel.run(GENERATED, 9000)
    return kernel


def test_trampolines_come_and_go(tool, tmp_path):
    assert exits(tool, trampolines().save(tmp_path / "k"))[1:] == [
        "first+0x0 (first)", "second+0x5 (second)"]


def test_pokes_are_shown_as_perf_shows_them(hwtrace, perf612, tmp_path):
    for name, kernel in (("a", trampolines()), ("b", patched_twice(16, NOP5))):
        command = ("script", "-i", kernel.save(tmp_path / name), "--itrace=b",
                   "--show-text-poke-events")
        assert "PERF_RECORD_TEXT_POKE" in hwtrace(*command)
        assert hwtrace(*command) == perf612(*command)


def test_bpf_code_comes_from_the_recorded_program(hwtrace, tmp_path):
    """The reference perf is built without libbpf, and so skips the section."""
    name, code = "bpf_prog_0001020304050607_filter", NOP5 + JUMP_RAX
    data = u64(GENERATED) + u32(len(code), 0) + padded(code)
    info = ((u32(1, 7) + bytes(range(8)) + u32(len(code), 0) + u64(16)).ljust(104, b"\0")
            + u32(1, 1) + u64(0, 8))
    kernel = Kernel(b"")
    bpf_prog_info, bpf_event, load = 25, 18, 1
    kernel.features[bpf_prog_info] = u32(1, len(info), len(data)) + u64(0b11001) + info + data
    kernel.symbol(name, len(code), BPF, 100)
    kernel.sideband(bpf_event, u32(load, 7) + bytes(range(8)), PID, time=101)
    kernel.run(GENERATED, 1000)
    assert exits(hwtrace, kernel.save(tmp_path / "k")) == [f"{name}+0x5 ({name})"]


def test_a_bpf_program_is_not_taken_from_a_copy_that_lacks_its_name(hwtrace, tmp_path):
    kernel = Kernel(b"")
    kernel.symbol("bpf_prog_0001020304050607_late", 64, BPF, 100)
    kernel.run(GENERATED, 1000)
    folder = kernel.save(tmp_path / "k", {GENERATED: NOP5 + JUMP_RAX})
    counts = hwtrace.json("stat", "--json", "-i", folder)
    assert (counts["missing_code"], counts["instructions"]) == (1, 0)


def test_pokes_are_undone_in_a_function_that_was_saved_after_them(hwtrace, tmp_path):
    kernel = Kernel(b"")
    code = jump(2) + JUMP_RAX * 2
    kernel.symbol("probe", len(code), OUT_OF_LINE, 100)
    kernel.poke(GENERATED, b"", code, 101)
    kernel.poke(GENERATED, NOP5, jump(2), 2000)
    for time in (1000, 3000):
        kernel.run(GENERATED, time)
    assert exits(hwtrace, kernel.save(tmp_path / "k")) == ["probe+0x5 (probe)", "probe+0x7 (probe)"]


def test_generated_code_comes_from_kcore(hwtrace, tmp_path):
    kernel = Kernel(b"")
    kernel.symbol("ftrace_trampoline", 64, OUT_OF_LINE, 100)
    kernel.run(GENERATED, 1000)
    folder = kernel.save(tmp_path / "k", {GENERATED: NOP5 + JUMP_RAX})
    assert exits(hwtrace, folder) == ["ftrace_trampoline+0x5 (ftrace_trampoline)"]


def test_kcore_gives_the_code_and_vmlinux_the_lines(hwtrace, assemble, tmp_path):
    vmlinux = assemble("""
        .file 1 "core.c"
        func _text
            .fill 16
        func work
            .loc 1 7; nop; .fill 4, 1, 0x90; jmp *%rax
            .loc 1 9; jmp *%rax""", KERNEL)
    kernel = Kernel(bytes(16) + jump(2) + JUMP_RAX * 2)
    kernel.run(KERNEL + 16, 1000)
    found = lines(hwtrace, kernel.save(tmp_path / "k"), "ip,srcline", "-k", vmlinux.elf,
                  itrace="i1i")
    assert found == [f"{KERNEL + 16:x}", "core.c:7", f"{KERNEL + 23:x}", "core.c:9"]


def test_a_kcore_of_another_boot_is_named(hwtrace, tmp_path):
    folder = patched_twice(16, NOP5).save(tmp_path / "k")
    (folder / "kcore_dir/kallsyms").write_text(f"{KERNEL + 0x200000:x} T _text\n")
    assert "kcore_dir (not used" in hwtrace.run("stat", "-i", folder).stderr


SCHEDULER = """
    .fill 16
    func schedule
        jne 1f
    1:  call __perf_event_task_sched_out
        jne 2f
    2:  jmp __switch_to
    func __perf_event_task_sched_out
        ret
    func __switch_to
        jne schedule
        jmp *%rax"""


def scheduling(assemble, lag, interlude=b"", indirect=False):
    source = SCHEDULER.replace("jmp __switch_to", "jmp *%rbx") if indirect else SCHEDULER
    program = assemble(source, base=KERNEL)
    jump_to_switch = pt.tip(program["__switch_to"]) if indirect else b""
    names = ("schedule", "__perf_event_task_sched_out", "__switch_to")
    kernel = Kernel(program.code, {name: program[name] for name in names})
    kernel.trace = pt.begin(program.schedule, pt.tsc(500))
    for n in range(3):
        old, new, time = PID + n, PID + n + 1, 1000 * (n + 1)
        kernel.comm(new, f"next{n}", time=20)
        kernel.sideband(Record.SWITCH_CPU_WIDE, u32(new, new), old, time=time + 100 + lag,
                        misc=Misc.SWITCH_OUT)
        kernel.sideband(Record.SWITCH_CPU_WIDE, u32(old, old), new, time=time + 800)
        kernel.trace += (pt.tsc(time) + pt.tnt("TT") + (interlude if n == 1 else b"")
                         + pt.tsc(time + 200) + pt.tnt("T") + jump_to_switch
                         + pt.tsc(time + 300) + pt.tnt("T" if n < 2 else "N"))
    kernel.trace += pt.pgd() + bytes(16)
    return kernel


@pytest.mark.parametrize("lag", [0, 450], ids=["record first", "branch first"])
@pytest.mark.parametrize("indirect", [False, True], ids=["direct", "indirect"])
def test_the_thread_changes_at_switch_to(tool, assemble, tmp_path, lag, indirect):
    folder = scheduling(assemble, lag, indirect=indirect).save(tmp_path / "k")
    found = lines(tool, folder, "tid,ip,sym")[1:]
    turn = ["schedule"] * 2 + ["__perf_event_task_sched_out"] + ["schedule"] * 2 + ["__switch_to"]
    assert [line.split()[::2] for line in found] == [
        [str(PID + n + (name == "__switch_to")), name] for n in range(3) for name in turn]


@pytest.mark.parametrize("lag", [0, 450])
@pytest.mark.parametrize("interlude", ["none", "psb", "overflow", "pause"])
def test_switches_have_perfs_times_and_fallbacks(hwtrace, perf612, assemble, tmp_path, lag,
                                                 interlude):
    second_branch = KERNEL + 16 + 7
    packets = {"none": b"", "psb": pt.psb(pt.tsc(2150), ip=second_branch),
               "overflow": pt.OVF + pt.tsc(2150) + pt.fup(second_branch),
               "pause": pt.fup(second_branch) + pt.pgd() + pt.tsc(2150) + pt.pge(second_branch)}
    folder = scheduling(assemble, lag, packets[interlude]).save(tmp_path / "k")
    fields = ("comm,tid,time,ip,addr", "--ns")
    assert lines(hwtrace, folder, *fields) == lines(perf612, folder, *fields)


@pytest.mark.parametrize("lag", [0, 450], ids=["record first", "branch first"])
def test_the_tracepoint_serves_as_the_switch_record(hwtrace, assemble, tmp_path, lag):
    recorder = "perf_trace_sched_switch"
    program = assemble(SCHEDULER.replace("__perf_event_task_sched_out", recorder), base=KERNEL)
    kernel = Kernel(program.code, {name: program[name]
                                   for name in ("schedule", recorder, "__switch_to")}, switches=1)
    tracepoint, raw = 2, 1 << 10
    event = kernel.add_event(Event("sched:sched_switch", tracepoint, 316, kernel.sample_type | raw,
                                   kernel.events[0].flags))
    kernel.features[containers.TRACING_DATA_FEATURE] = containers.tracing_data("sched", [
        "name: sched_switch\nID: 316\nformat:\n"
        "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
        "\tfield:pid_t next_pid;\toffset:8;\tsize:4;\tsigned:1;\n\n"
        'print fmt: "next_pid=%d", REC->next_pid\n'])
    kernel.trace = pt.begin(program.schedule, pt.tsc(500))
    for n in range(3):
        old, time = PID + n, 1000 * (n + 1)
        kernel.comm(old + 1, f"next{n}", time=20)
        kernel.add(Record.SAMPLE, u64(event.ids[0], KERNEL) + u32(old, old) + u64(time + 100 + lag)
                   + u32(0, 0) + u32(12, 316, old, old + 1), Misc.KERNEL)
        kernel.trace += (pt.tsc(time) + pt.tnt("TT") + pt.tsc(time + 200) + pt.tnt("T")
                         + pt.tsc(time + 300) + pt.tnt("T" if n < 2 else "N"))
    kernel.trace += pt.pgd() + bytes(16)
    found = lines(hwtrace, kernel.save(tmp_path / "k"), "tid,event,ip,sym")
    turn = ["schedule"] * 2 + [recorder] + ["schedule"] * 2 + ["__switch_to"]
    assert [line.split()[::3] for line in found if "branches" in line][1:] == [
        [str(PID + n + (name == "__switch_to")), name] for n in range(3) for name in turn]
