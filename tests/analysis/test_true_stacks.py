"""The stacks of `report` and `export`, against programs whose true stacks are known."""

import re
import sqlite3
import subprocess

import pytest

from kit import etm, etm_recording, pt
from kit.asm import A64
from kit.kcore import core_file
from kit.pt_recording import PID, Config, PtRecording, one_thread
from kit.stacks import folded
from kit.tools import ROOT

TARGETS = ["x86_64", "i386", "aarch64", "thumb"]
OWN = set(re.findall(r"(\w+)\(", " ".join(re.findall(
    r"^(?:FRAME\(|KEPT|int ).*?\(", (ROOT / "tests/programs/detours.c").read_text(), re.M))))

# Each time that here() runs, the frames between main and it. `*` is one or more of the C library's.
DETOURS = {
    "tail_calls": ["tail_calls callee"] * 3 + ["tail_calls"],
    "recursion": ["recursion" + " descend" * depth for depth in range(4)],
    "library": ["library * compare", "library"] * 2,
    "long_jump": ["long_jump climb climb climb climb leap", "long_jump climb climb", "long_jump"],
    "fault": ["fault touch on_fault", "fault touch", "fault"],
    "nested": ["nested * on_outer * on_inner", "nested * on_outer", "nested"],
    "escape": ["escape touch on_fatal leap", "escape"],
}


def marked(recording):
    """The stack of each run of here(), which is one instruction long, from main on."""
    stacks = folded(recording.hwtrace, recording.path)
    assert stacks.total() == recording.stat["instructions"]
    return sorted(" ".join(stack[stack.index("main") if "main" in stack else 0:-1])
                  for stack in stacks.elements() if stack[-1] == "here")


def own_frames(stacks):
    return sorted(re.sub(r"\*( \*)+", "*", " ".join(
        name if name in OWN else "*" for name in stack.split())) for stack in stacks)


def under_main(stacks):
    return sorted(["main", *(f"main {stack}" for stack in stacks)])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", DETOURS)
def test_detours(build, emulate, kind, target):
    assert own_frames(marked(emulate(build("detours", target), kind))) == under_main(DETOURS[kind])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["library", "long_jump", "nested"])
def test_lazy_binding(build, emulate, kind, target):
    recording = emulate(build("detours", target, ["-Wl,-z,lazy"]), kind)
    assert own_frames(marked(recording)) == under_main(DETOURS[kind])


@pytest.mark.parametrize("target", TARGETS)
def test_a_signal_at_any_moment(build, emulate, target):
    found = own_frames(marked(emulate(build("detours", target), "timer")))
    assert found[:2] == ["main", "main timer"]
    assert found[2:] in (["main timer spin on_alarm"], ["main timer spin * on_alarm"])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("flags", [["-static"], []], ids=["static", "dynamic"])
def test_coroutines_that_share_their_yield(build, emulate, target, flags):
    stacks = marked(emulate(build("detours", target, flags), "coroutines"))
    if target == "aarch64":
        # Newer glibc calls a coroutine's function from a stub, which has no name if stripped.
        stacks = sorted(re.sub(r"^(__startcontext|\[unknown\]) ", "", stack) for stack in stacks)
    assert stacks == sorted(
        under_main(["coroutines"] + ["coroutines finish"] * 3)
        + ["first"] * 3 + ["second"] * 3 + ["third"] * 2)


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_fork_and_exec(build, emulate, target):
    recording = emulate(build("detours", target), "spawn")
    assert marked(recording) == sorted(
        under_main(["spawn", "spawn child"]) + under_main(DETOURS["recursion"]))
    assert all(stack.count("main") <= 1 for stack in folded(recording.hwtrace, recording.path))


@pytest.mark.parametrize("target, style", [
    ("x86_64", "thunk"), ("x86_64", "thunk-inline"), ("i386", "thunk")])
def test_retpolines_and_return_thunks(build, emulate, target, style):
    program = build("detours", target,
                    ["-static", f"-mindirect-branch={style}", f"-mfunction-return={style}"])
    for kind in ("tail_calls", "recursion"):
        # here() is no longer one instruction.
        assert set(marked(emulate(program, kind))) == set(under_main(DETOURS[kind]))


@pytest.mark.parametrize("target, flags", [
    ("x86_64", ["-static"]), ("x86_64", []), ("aarch64", ["-static"]), ("thumb", ["-static"])])
def test_exceptions(build, emulate, target, flags):
    cleanups = ["rethrows rethrows bare bare" + " guarded" * depth for depth in (1, 2, 3)]
    assert marked(emulate(build("throws", target, flags))) == [
        "main", *under_main([*cleanups, "rethrows rethrows", "rethrows"])]


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
@pytest.mark.parametrize("kind", ["recursion", "fault"])
def test_stripped_code(build, emulate, tmp_path, target, kind):
    program = build("detours", target)
    subprocess.run([f"{program.target.triple}-strip", "-o", tmp_path / "bare", program.path],
                   check=True)
    # A static program's first byte is at this address.
    names = {hex(program.address(name) - 0x400000): name
             for name in ("here", "descend", "touch", "on_fault", kind)}
    recording = emulate(tmp_path / "bare", kind)
    stacks = [" ".join(names.get(frame, "*") for frame in stack)
              for stack in folded(recording.hwtrace, recording.path).elements()
              if names.get(stack[-1]) == "here"]
    assert sorted(stack.lstrip("* ") for stack in stacks) == sorted(
        ["here", *(f"{stack} here" for stack in DETOURS[kind])])


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_an_address_filter(build, emulate, target):
    program = build("detours", target, [])
    recording = emulate(program, "library", options=["--filter", f"filter * @{program}"])
    assert own_frames(marked(recording)) == under_main(DETOURS["library"])


@pytest.mark.parametrize("case", ["pt-small", "pt-percpu", "etm-small", "etm-switch", "etm-nots"])
def test_weights_add_up(hwtrace, corpus, case):
    _, path, *symfs = corpus.made_input(case)
    stacks = folded(hwtrace, path, *symfs)
    assert stacks.total() == hwtrace.json("stat", "--json", "-i", path, *symfs)["instructions"]
    assert max(map(len, stacks)) < 200


def test_a_program_of_the_system(emulate):
    recording = emulate("/usr/bin/sort", stdin=b"".join(b"%d\n" % (n * n % 97) for n in range(200)))
    stacks = folded(recording.hwtrace, recording.path)
    assert stacks.total() == recording.stat["instructions"]
    assert max(map(len, stacks)) < 30


KERNEL_BASE = 0xffffffff81000000
CODE = """
    func main
            call outer
            syscall
    func outer
            call inner
            ret
    func other
            call inner
            ret
    func inner
            nop
            syscall
            ret
    func handler
            ret
    func restorer
            syscall
"""
KERNEL = """
    func _text
            call helper
    resume: sysretq
    func helper
            nop
    leave:  ret
    func irq
            iretq
"""


@pytest.fixture
def code(assemble):
    """Only functions have labels, as any other label would be a symbol too."""
    program = assemble(CODE)
    program.labels.update(done=program.main + 5, back=program.outer + 5, aside=program.other + 5,
                          after=program.inner + 3)
    return program


@pytest.fixture
def weights(hwtrace, tmp_path):
    def weigh(recording, *options, path=tmp_path / "made.data"):
        recording.write(path)
        path = path.parent if path.name == "data" else path
        return {" ".join(stack): weight
                for stack, weight in folded(hwtrace, path, *options).items()}
    return weigh


def way_in(code):
    return pt.begin(code.main, pt.tsc(1000)) + pt.pgd()


def way_out(code, back):
    return pt.begin(code.after, pt.tsc(2000)) + pt.tip(back) + pt.tip(code.done) + pt.pgd()


def test_a_trace_that_starts_deep(weights, code):
    assert weights(one_thread(code, [way_out(code, code.back)])) == {
        "main outer inner": 1, "main outer": 1, "main": 1}


def test_a_thread_that_moves_between_cpus(weights, code):
    recording = PtRecording(cpus=[0, 1])
    recording.start(code, time=10, cpu=1)
    recording.switch_cpu_wide((PID, PID), (0, 0), time=1400, cpu=1)
    recording.switch_cpu_wide((0, 0), (PID, PID), time=1800, cpu=0)
    recording.auxtrace(way_in(code), cpu=1)
    recording.auxtrace(way_out(code, code.back), cpu=0)
    assert weights(recording) == {"main outer inner": 3, "main outer": 2, "main": 2}


def test_frames_whose_call_was_not_seen_are_guessed(hwtrace, code, tmp_path):
    packets = [pt.begin(code.after), pt.tip(code.back), pt.tip(code.other), pt.pgd()]
    one_thread(code, packets).write(tmp_path / "made.data")
    hwtrace("export", "--format", "sqlite", "-i", tmp_path / "made.data", "-o", "calls.db")
    database = sqlite3.connect(hwtrace.home / "calls.db")
    assert sorted(database.execute(
        "SELECT name, guessed FROM calls JOIN symbols ON symbols.id = symbol_id")) == [
        ("inner", 0), ("inner", 1), ("other", 1), ("outer", 1)]
    database.close()


def test_a_window_that_starts_deep(weights, code):
    recording = one_thread(code, [way_in(code), way_out(code, code.back)])
    assert weights(recording, "--time", "0.0000015,") == {
        "main outer inner": 1, "main outer": 1, "main": 1}


def test_a_call_into_missing_code(weights, assemble):
    code = assemble("func main\n call outer\n syscall\n func outer\n call *%rax\n ret")
    packets = [pt.begin(code.main), pt.tip(0x7000000), pt.psb(ip=code.outer + 2),
               pt.tip(code.main + 5), pt.pgd()]
    assert weights(one_thread(code, packets)) == {"main": 2, "main outer": 2}


def test_an_overflow_that_hides_a_change_of_caller(weights, code):
    packets = [way_in(code), pt.OVF, pt.pge(code.after), pt.tip(code.aside), pt.tip(code.done),
               pt.pgd()]
    assert weights(one_thread(code, packets)) == {
        "main outer inner": 3, "main outer other": 1, "main outer": 1, "main": 2}


def test_an_interrupt_and_a_signal_with_the_kernel_traced(weights, code, assemble, tmp_path):
    kernel = assemble(KERNEL, KERNEL_BASE, name="kernel")
    recording = PtRecording(Config(kernel=True))
    recording.start(code)
    recording.mmap(-1, "[kernel.kallsyms]_text", KERNEL_BASE, 0x1000, KERNEL_BASE, tid=0,
                   kernel=True)
    recording.auxtrace(b"".join([
        pt.begin(code.main, pt.tsc(1000)), pt.tip(KERNEL_BASE), pt.fup(kernel.leave),
        *map(pt.tip, [kernel.irq, kernel.leave, kernel.resume, code.handler, code.restorer,
                      KERNEL_BASE, kernel.resume, code.after, code.back, code.done]),
        pt.pgd()]), tid=PID)
    copies = tmp_path / "perf.data" / "kcore_dir"
    copies.mkdir(parents=True)
    (copies / "kcore").write_bytes(core_file({KERNEL_BASE: kernel.code}))
    (copies / "kallsyms").write_text(
        "".join(f"{kernel[name]:x} T {name}\n" for name in ("_text", "helper", "irq")))
    (copies / "modules").touch()
    inner = "main outer inner"
    assert weights(recording, path=copies.parent / "data") == {
        "main": 2, "main outer": 2, inner: 3, f"{inner} _text": 2, f"{inner} _text helper": 2,
        f"{inner} _text helper irq": 1, f"{inner} handler": 1, f"{inner} restorer": 1,
        f"{inner} restorer _text": 2, f"{inner} restorer _text helper": 2}


def test_an_interrupt_on_arm(weights, assemble):
    code = assemble("func main\n bl inner\n svc 0\n func inner\n nop\n ret\n"
                    "func vector\n nop\n eret", target=A64)
    packets = [etm.begin(code.main, PID), etm.atoms("E"),
               etm.exception(etm.Cause.IRQ, code.inner + 4),
               etm.address_with_context(code.vector, el=1), etm.atoms("E"), etm.EXCEPTION_RETURN,
               etm.address_with_context(code.inner + 4), etm.atoms("E"),
               etm.address_with_context(code.main + 4), etm.exception(etm.Cause.CALL, code.inner)]
    recording = etm_recording.one_thread(code, packets, etm_recording.Config(kernel=True))
    assert weights(recording) == {"main": 2, "main inner": 2, "main inner vector": 2}
