"""The path through Arm code, from packets. `0` stands for the outer end of a trace begin or end."""

import pytest

from kit import etm, etm3
from kit.asm import A64, ARM
from kit.etm import Cause, Form, Isa
from kit.etm_recording import PID, Config, EtmRecording, closed, one_thread
from kit.script import Script, lines

ETE = Config("ete")
SPECULATING = Config(speculation=32)
KERNEL = Config(kernel=True)

LOOP = """
    top:    nop
    again:  b.ne top
    out:    svc 0
    end:    nop
"""
CALLS = """
    main:   bl outer
    out:    svc 0
    end:    nop
    outer:  blr x8
    back:   ret
    inner:  ret
"""
STRAIGHT = """
    a:      nop
    b:      nop
    out:    svc 0
    end:    nop
    handler: nop
    leave:  eret
"""
FORKS = """
    a:      cbz x0, c
    b:      cbz x1, d
    c:      cbz x2, out
    d:      nop
    out:    svc 0
    end:    nop
"""


@pytest.fixture
def a64(assemble):
    return lambda source, *base: assemble(source, *base, target=A64)


@pytest.fixture
def arm(assemble):
    return lambda source, *base: assemble(source, *base, target=ARM)


@pytest.fixture
def ran(hwtrace, opencsd):
    """The instructions that ran, which must also be those that OpenCSD finds."""
    def instructions(code, packets, config=Config()):
        theirs = [f"{address:x}" for address in opencsd.instructions(code, packets, config)]
        ours = Script(hwtrace).lines(one_thread(code, packets, config), "--itrace=i1i", "-F", "ip")
        assert ours == theirs
        return " ".join(code.name_of(int(address, 16)) for address in ours)
    return instructions


def path(script, code, packets, config=Config(), itrace="be"):
    return script.branches(closed(one_thread(code, packets, config)), code, itrace)


def system_call(code, isa=Isa.A64):
    return etm.exception(Cause.CALL, code.end, isa)


def test_conditional_branches(script, ran, a64):
    code = a64(LOOP)
    packets = [etm.begin(code.top, PID), etm.atoms("EEN"), system_call(code)]
    assert path(script, code, packets) == lines("""
        tr strt     0 > top
        jcc         again > top
        jcc         again > top
        tr end syscall out > 0
    """)
    assert ran(code, packets) == "top again top again top again out"


def test_every_atom_packet(ran, a64):
    assert len(set(etm.ATOM_HEADERS.values())) == 64
    outcomes = "".join(etm.ATOM_HEADERS)
    code = a64(f".rept {len(outcomes)}; cbz x0, 1f; nop; 1:; .endr; out: svc 0; end: nop")
    packets = [etm.begin(code.base, PID), bytes(etm.ATOM_HEADERS.values()), system_call(code)]
    offsets = {"E": [0], "N": [0, 4]}
    expected = [code.name_of(code.base + 8 * number + offset)
                for number, outcome in enumerate(outcomes) for offset in offsets[outcome]]
    assert ran(code, packets).split() == [*expected, "out"]


A64_BRANCHES = {
    "b {}": "jmp", "bl {}": "call", "b.vs {}": "jcc", "cbz w0, {}": "jcc", "cbnz x0, {}": "jcc",
    "tbz x0, 63, {}": "jcc", "tbnz w0, 0, {}": "jcc", "blr x1": "call", "ret": "return",
    "ret x2": "return", "br x16": "return",
}
NEWER_A64_BRANCHES = {
    "blraa x1, x2": "call", "blrabz x1": "call", "retaa": "return", "retab": "return",
    "braa x1, x2": "return", "brabz x1": "return", "bc.eq {}": "jcc",
}
A32_BRANCHES = {
    "b {}": "jmp", "bl {}": "call", "bgt {}": "jcc", "blgt {}": "call", "blx r1": "call",
    "bx lr": "return", "bxeq r2": "return", "pop {r4, pc}": "return", "ldr pc, [sp], #4": "return",
    "ldr pc, [r0, r1, lsl #2]": "return", "mov pc, lr": "return", "add pc, pc, r0": "return",
    "ldmdb r1, {r2, pc}": "return",
}
T32_BRANCHES = {
    "b.n {}": "jmp", "b.w {}": "jmp", "bl {}": "call", "bgt.n {}": "jcc", "bgt.w {}": "jcc",
    "cbz r0, {}": "jcc", "cbnz r7, {}": "jcc", "blx r1": "call", "bx lr": "return",
    "pop {r4, pc}": "return", "pop {r8, r9, pc}": "return", "ldr pc, [sp], #4": "return",
    "mov pc, lr": "return", "add pc, r0": "return", "tbb [pc, r0]": "return",
    "tbh [r1, r0, lsl #1]": "return",
}


def check_branches(script, assemble, isa, branches):
    source = "".join(f"from{n}: {text.replace('{}', f'to{n}')}; udf 0; to{n}: nop\n"
                     for n, text in enumerate(branches))
    code = assemble(".thumb\n" * (isa == Isa.T32) + source + "svc 0; end: nop",
                    target=A64 if isa == Isa.A64 else ARM)
    packets = [etm.begin(code.from0, PID, isa=isa)]
    for n, text in enumerate(branches):
        packets += [etm.atoms("E"), b"" if "{}" in text else etm.address(code[f"to{n}"], isa)]
    assert path(script, code, [*packets, system_call(code, isa)])[1:-1] == [
        f"{flags} from{n} > to{n}" for n, flags in enumerate(branches.values())]


@pytest.mark.parametrize("isa, branches", [
    (Isa.A64, A64_BRANCHES), (Isa.A32, A32_BRANCHES), (Isa.T32, T32_BRANCHES)],
    ids=["a64", "a32", "t32"])
def test_each_kind_of_branch(script, assemble, isa, branches):
    """An indirect jump counts as a return."""
    check_branches(script, assemble, isa, branches)


@pytest.mark.unlike_perf("with ETMv4, it may walk past them")
def test_branches_of_later_architectures(script, assemble):
    check_branches(script, assemble, Isa.A64, NEWER_A64_BRANCHES)


def test_barrier_has_an_atom_but_is_no_branch(script, a64):
    code = a64("top: isb; dsb sy; wfi; again: b.ne top; out: svc 0; end: nop")
    packets = [etm.begin(code.top, PID), etm.atoms("EEEN"), system_call(code)]
    assert path(script, code, packets)[1:] == ["jcc again > top", "tr end syscall out > 0"]


def test_waits_have_atoms_where_the_unit_says_so(ran, a64):
    code = a64("top: wfi; next: wfe; again: b.ne top; out: svc 0; end: nop")
    packets = [etm.begin(code.top, PID), etm.atoms("EEN"), system_call(code)]
    assert ran(code, packets, Config(traces_waits=True)) == "top next again out"


@pytest.mark.parametrize("isa", Isa, ids=lambda isa: isa.name)
def test_each_address_form(ran, assemble, isa):
    jump = "br x0" if isa == Isa.A64 else "bx r0"
    source = f"a: {jump}; .skip 200; b: {jump}; .skip 40000; c: {jump}; .skip 140000; d: {jump}"
    code = assemble(".thumb\n" * (isa == Isa.T32) + source,
                    0x7fff_8000_0000 if isa == Isa.A64 else 0x8000_0000,
                    target=A64 if isa == Isa.A64 else ARM)
    targets = [etm.address(code.b, isa, Form.SHORT1), etm.address(code.c, isa, Form.SHORT2),
               etm.address(code.d, isa, Form.LONG32), etm.exact_match(2), etm.exact_match(0),
               etm.exact_match(2), etm.address(code.a, isa, Form.LONG64),
               etm.address_with_context(code.c, isa=isa, form=Form.LONG32),
               etm.address_with_context(code.d, PID, isa=isa, vmid=7, form=Form.LONG64)]
    packets = [etm.begin(code.a, PID, isa=isa), *(etm.atoms("E") + each for each in targets)]
    assert ran(code, [*packets, etm.atoms("E")]) == "a b c d b b d a c d"


def test_context_can_come_in_a_packet_of_its_own(ran, a64):
    code = a64(LOOP)
    packets = [etm.sync(), etm.TRACE_ON, etm.context(PID), etm.address(code.top), etm.atoms("E"),
               etm.SAME_CONTEXT, etm.atoms("N"), system_call(code)]
    assert ran(code, packets) == "top again top again out"


def test_sync_in_the_middle_does_not_break_the_path(script, a64):
    code = a64(LOOP)
    packets = [etm.begin(code.top, PID), etm.atoms("E"), etm.sync(),
               etm.address_with_context(code.top, PID), etm.atoms("EN"), system_call(code)]
    assert path(script, code, packets)[1:-1] == ["jcc again > top"] * 2


def test_bytes_before_the_first_sync_are_skipped(script, a64):
    code = a64(LOOP)
    packets = [etm.address(code.top)[3:], etm.atoms("EEEE"), etm.begin(code.top, PID),
               etm.atoms("N"), system_call(code)]
    assert path(script, code, packets) == ["tr strt 0 > top", "tr end syscall out > 0"]


def test_packets_that_say_nothing_of_the_path(ran, a64):
    code = a64(LOOP)
    asides = [etm.IGNORE, etm.event(5), etm.timestamp(2**64 - 1), etm.timestamp(5, 1),
              etm.timestamp(300, 2, cycles=70_000), etm.cycle_count(100_000), etm.cycle_count(None),
              etm.cycle_count2(15), etm.cycle_count3(3), etm.TIMESTAMP_MARKER]
    packets = [etm.sync(cycle_threshold=256), etm.resume(code.top, PID),
               *(aside + etm.atoms("E") for aside in asides)]
    config = Config("ete", cycle_counts=True)
    assert ran(code, packets, config).split() == ["top", "again"] * len(asides)


@pytest.mark.unlike_perf("its OpenCSD may be too old for the packet")
def test_instrumentation_packet(script, a64):
    code = a64(LOOP)
    packets = [etm.begin(code.top, PID), etm.instrumentation(0xf7f7_f7f7_f7f7_f7f7),
               etm.atoms("EN"), etm.exception(Cause.IRQ, code.end)]
    assert path(script, code, packets, ETE)[1:-1] == ["jcc again > top"]


def test_calls_between_a32_and_t32(script, ran, arm):
    code = arm("""
        main:   blx thumb
        out:    svc 0
        end:    nop
        func leaf
                bx lr
                .thumb
        func thumb
                movs r0, 1
        wide:   movw r1, 0xffff
        call:   blx leaf
        back:   pop {pc}
    """)
    packets = [etm.begin(code.main, PID, isa=Isa.A32), etm.atoms("EEE"),
               etm.address(code.back, Isa.T32, Form.SHORT1), etm.atoms("E"),
               etm.address(code.out, Isa.A32, Form.SHORT1), system_call(code, Isa.A32)]
    assert path(script, code, packets)[1:] == lines("""
        call        main > thumb
        call        call > leaf
        return      leaf > back
        return      back > out
        tr end syscall out > 0
    """)
    assert ran(code, packets) == "main thumb wide call leaf back out"


@pytest.mark.unlike_perf("it calls them plain jumps")
def test_branches_in_it_blocks_are_conditional(script, ran, arm):
    code = arm("""
                .thumb
        top:    ite eq
        then:   moveq r0, 1
        else:   bne top
        guard:  it eq
        leave:  bxeq lr
        out:    svc 0
        end:    nop
    """)
    packets = [etm.begin(code.top, PID, isa=Isa.T32), etm.atoms("ENE"),
               etm.address(code.guard, Isa.T32), etm.atoms("N"), system_call(code, Isa.T32)]
    assert path(script, code, packets)[1:-1] == ["jcc else > top", "return leave > guard"]
    assert ran(code, packets) == "top then else top then else guard leave guard leave out"


def test_m_profile_interrupt_and_its_return(hwtrace, opencsd, arm):
    code = arm(""".thumb
        top:    nop
        again:  bne top
        handler: push {r4, lr}
        leave:  pop {r4, pc}
    """)
    irq_40 = 0x228
    packets = [etm.begin(code.top, isa=Isa.T32), etm.exception(irq_40, code.again, Isa.T32),
               etm.address(code.handler, Isa.T32), etm.atoms("E"), etm.EXCEPTION_RETURN,
               etm.address(code.again, Isa.T32), etm.atoms("EN")]
    expected = [code.top, code.handler, code.leave, code.again, code.top, code.again]
    assert opencsd.instructions(code, packets, m_profile=True) == expected

    (hwtrace.home / "trace.bin").write_bytes(b"".join(packets))
    raw = ["script", "--raw", "etm4", "-i", "trace.bin", "--image", code.elf, "--profile", "m"]
    assert lines(hwtrace(*raw, "--itrace=i1ie", "-F", "ip")) == [f"{at:x}" for at in expected]
    assert lines(hwtrace(*raw, "--itrace=b", "-F", "flags,ip,addr"))[1:3] == [
        f"hw int {code.again:x} => {code.handler:x}", f"iret {code.leave:x} => {code.again:x}"]


def ran_unlike_opencsd(script, code, packets, config=Config()):
    found = script.lines(one_thread(code, packets, config), "--itrace=i1ie", "-F", "ip")
    return " ".join(code.name_of(int(line, 16)) for line in found)


@pytest.mark.unlike_perf("its OpenCSD runs on past the address")
def test_return_address_inside_an_instruction(script, arm):
    code = arm(".thumb\ntop: nop\nload: ldmia.w r0, {r1-r8}\nleave: bx lr\nhandler: bx lr")
    packets = [etm.begin(code.top, PID, isa=Isa.T32),
               etm.exception(Cause.IRQ, code.load + 2, Isa.T32), etm.address(code.handler, Isa.T32),
               etm.atoms("E"), etm.address(code.load, Isa.T32), etm.atoms("E")]
    assert ran_unlike_opencsd(script, code, packets) == "top handler load leave"
    assert path(script, code, packets)[1] == "hw int load > handler"


def test_a64_kernel_under_a32_program(ran, a64):
    a32_nop, a32_svc, a32_branch_to_self = 0xe320f000, 0xef000000, 0xeafffffe
    code = a64(f"a: .word {a32_nop}; out: .word {a32_svc}; end: .word {a32_branch_to_self}\n"
               "handler: eret")
    packets = [etm.begin(code.a, PID, isa=Isa.A32), system_call(code, Isa.A32),
               etm.address_with_context(code.handler, el=1), etm.atoms("E"), etm.EXCEPTION_RETURN,
               etm.address_with_context(code.end, isa=Isa.A32), etm.atoms("EE")]
    assert ran(code, packets, KERNEL) == "a out handler end end"


@pytest.mark.parametrize("cause, flags", [
    (Cause.IRQ, "hw int"), (Cause.FIQ, "hw int"), (Cause.SYSTEM_ERROR, "hw int"),
    (Cause.DATA_DEBUG, "hw int"), (Cause.DATA_FAULT, "int"), (Cause.INSTRUCTION_FAULT, "int"),
    (Cause.TRAP, "int"), (Cause.CALL, "int")])
def test_exception_is_a_branch_from_its_return_address(script, a64, cause, flags):
    code = a64(STRAIGHT)
    packets = [etm.begin(code.a, PID), etm.exception(cause, code.out),
               etm.address_with_context(code.handler, el=1), etm.atoms("E"), etm.EXCEPTION_RETURN,
               etm.address_with_context(code.out), system_call(code)]
    assert path(script, code, packets, KERNEL)[1:-1] == [
        f"{flags} out > handler", "iret leave > out"]


def test_system_call_and_its_return(script, a64):
    code = a64(STRAIGHT)
    packets = [etm.begin(code.a, PID), system_call(code),
               etm.address_with_context(code.handler, el=1), etm.atoms("E"), etm.EXCEPTION_RETURN,
               etm.address_with_context(code.end), etm.exception(Cause.IRQ, code.handler)]
    assert path(script, code, packets, KERNEL)[1:] == [
        "syscall out > handler", "sysret leave > end", "tr end hw int handler > 0"]


def test_interrupt_in_user_space_trace(script, ran, a64):
    code = a64(STRAIGHT)
    packets = [etm.begin(code.a, PID), etm.exception(Cause.IRQ, code.b), etm.resume(code.b),
               system_call(code)]
    assert path(script, code, packets) == [
        "tr strt 0 > a", "tr end hw int b > 0", "tr strt 0 > b", "tr end syscall out > 0"]
    assert ran(code, packets) == "a b out"


@pytest.mark.unlike_perf("it loses the branch")
def test_taken_branch_right_before_an_interrupt(script, a64):
    code = a64(LOOP + "handler: eret")
    packets = [etm.begin(code.top, PID), etm.atoms("E"), etm.exception(Cause.IRQ, code.top),
               etm.address_with_context(code.handler, el=1), etm.atoms("E"), etm.EXCEPTION_RETURN,
               etm.address_with_context(code.top), etm.atoms("N"), system_call(code)]
    assert path(script, code, packets, KERNEL)[1:-1] == [
        "jcc again > top", "hw int top > handler", "iret handler > top"]


@pytest.mark.unlike_perf("it loses the branch")
@pytest.mark.parametrize("target", ["own packet", "in the exception", "on the return stack"])
def test_return_right_before_an_interrupt(script, a64, target):
    code = a64("main: bl leaf; out: svc 0; end: nop; leaf: ret")
    interrupt = etm.exception(Cause.IRQ, code.out, at_target=target == "in the exception")
    packets = [etm.begin(code.main, PID), etm.atoms("EE"),
               etm.address(code.out) * (target == "own packet"), interrupt, etm.resume(code.out),
               system_call(code)]
    config = Config(return_stack=target == "on the return stack")
    assert path(script, code, packets, config)[1:-1] == [
        "call main > leaf", "return leaf > out", "tr end hw int out > 0", "tr strt 0 > out"]


@pytest.mark.unlike_perf("it loses what the last frame holds")
@pytest.mark.parametrize("config", [Config(), Config(timestamps=True)], ids=["timeless", "timed"])
@pytest.mark.parametrize("count", [1, 7, 8, 9])
def test_fragment_with_no_padding_frame_is_read_to_its_end(script, a64, config, count):
    code = a64(LOOP)
    packets = [etm.begin(code.top, PID, time=5000), etm.atoms("E") * count, etm.atoms("N"),
               system_call(code)]
    recording = one_thread(code, [], config)
    for _ in range(2):
        recording.fragment(packets, padding_frame=False)
    assert script.branches(closed(recording), code) == 2 * [
        "tr strt 0 > top", *["jcc again > top"] * count, "tr end syscall out > 0"]


@pytest.mark.unlike_perf("it loses the branch")
def test_taken_branch_at_the_end_of_the_trace(script, a64):
    code = a64(LOOP)
    recording = one_thread(code, [etm.begin(code.top, PID), etm.atoms("EE")])
    assert [line.split(" > ")[0].split()[-1] for line in script.branches(recording, code)] == [
        "0", "again", "again"]


def test_end_of_the_recording_is_no_branch(script, a64):
    code = a64(LOOP)
    recording = one_thread(code, [etm.begin(code.top, PID), etm.atoms("EN"), system_call(code)])
    assert script.branches(recording, code) == ["tr strt 0 > top", "jcc again > top"]


def test_return_stack(script, a64):
    code = a64(CALLS)
    packets = [etm.begin(code.main, PID), etm.atoms("EE"), etm.address(code.inner),
               etm.atoms("EE"), system_call(code)]
    assert path(script, code, packets, Config(return_stack=True))[1:] == lines("""
        call        main > outer
        call        outer > inner
        return      inner > back
        return      back > out
        tr end syscall out > 0
    """)


def test_return_with_an_address_leaves_the_stack_alone(ran, a64):
    code = a64(CALLS)
    packets = [etm.begin(code.main, PID), etm.atoms("EE"), etm.address(code.inner), etm.atoms("E"),
               etm.address(code.inner), etm.atoms("EE"), system_call(code)]
    assert ran(code, packets, Config(return_stack=True)) == "main outer inner inner back out"


def test_return_stack_restores_the_instruction_set(ran, arm):
    code = arm("main: blx leaf; out: svc 0; end: nop; .thumb\nfunc leaf\n nop; back: bx lr")
    packets = [etm.begin(code.main, PID, isa=Isa.A32), etm.atoms("EE"), system_call(code, Isa.A32)]
    assert ran(code, packets, Config(return_stack=True)) == "main leaf back out"


@pytest.mark.parametrize("speculation, expected", [
    pytest.param([etm.atoms("NN"), etm.commit(1), etm.atoms("E"), etm.commit(2)], "a b c",
                 id="commit"),
    pytest.param([etm.atoms("NNN"), etm.commit(1)], "a", id="never-committed"),
    pytest.param([etm.atoms("NEE"), etm.cancel(2), etm.atoms("NE"), etm.commit(3)], "a b c",
                 id="cancel"),
    pytest.param([etm.atoms("N"), etm.mispredict(), etm.atoms("E"), etm.commit(2)], "a c",
                 id="mispredict"),
    pytest.param([etm.mispredict("E"), etm.atoms("NE"), etm.commit(3)], "a b c",
                 id="mispredict-with-atom"),
    pytest.param([etm.atoms("ENN"), etm.cancel(2, mispredict=True), etm.atoms("NE"), etm.commit(3)],
                 "a b c", id="cancel-1"),
    pytest.param([etm.cancel_and_mispredict(1, "EE"), etm.atoms("NE"), etm.commit(3)], "a b c",
                 id="cancel-2"),
    pytest.param([etm.atoms("NNN"), etm.cancel_and_mispredict(3, "E"), etm.atoms("E"),
                  etm.commit(2)], "a c", id="cancel-3"),
    pytest.param([etm.atoms("NN"), etm.commit(1), etm.DISCARD], "a", id="discard"),
])
def test_speculation(ran, a64, speculation, expected):
    code = a64(FORKS)
    assert ran(code, [etm.begin(code.a, PID), *speculation], SPECULATING) == expected


def test_cancelled_exception_and_address(ran, a64):
    code = a64(FORKS)
    packets = [etm.begin(code.a, PID), etm.atoms("N"), etm.exception(Cause.IRQ, code.b),
               etm.address(code.d), etm.cancel(1), etm.atoms("NE"), etm.commit(3)]
    assert ran(code, packets, SPECULATING) == "a b c"


def test_elements_beyond_the_depth_of_speculation_are_committed(ran, a64):
    code = a64(FORKS)
    packets = [etm.begin(code.a, PID), *map(etm.atoms, "NNE")]
    assert ran(code, packets, Config(speculation=1)) == "a b"


@pytest.mark.unlike_perf("its OpenCSD may be too old to commit by cycle counts")
def test_cycle_counts_that_commit(script, a64):
    code = a64(LOOP)
    packets = [etm.sync(cycle_threshold=4), etm.resume(code.top, PID), etm.atoms("E" * 12),
               etm.cycle_count(9, commits=2), etm.cycle_count2(9, commits=3),
               etm.cycle_count3(1, commits=4), etm.cancel(3)]
    config = Config(speculation=32, cycle_counts=True, cycle_counts_commit=True)
    assert len(script(one_thread(code, packets, config), "--itrace=i1ie").splitlines()) == 2 * 9


@pytest.mark.parametrize("form", ["long", "short", "separate"])
def test_q_element_over_one_range(ran, a64, form):
    code = a64("a: nop; b: br x0; c: nop; out: svc 0; end: nop")
    element = {"long": etm.q(2, code.out), "short": etm.q(2, code.out, form=Form.SHORT1),
               "separate": etm.q(2) + etm.address(code.out)}[form]
    packets = [etm.begin(code.a, PID), element, system_call(code)]
    assert ran(code, packets, Config("ete", q_elements=True)) == "a b out"


def test_q_element_with_no_known_path_is_left_out(ran, a64):
    code = a64(FORKS)
    packets = [etm.begin(code.a, PID), etm.q(3, code.d), system_call(code)]
    assert ran(code, packets, Config("ete", q_elements=True)) == "d out"


def test_source_address_passes_branches_that_were_not_taken(ran, a64):
    code = a64("a: cbz x0, out; b: cbz x1, out; c: cbz x2, a; out: svc 0; end: nop")
    packets = [etm.begin(code.a, PID), etm.source_address(code.c), etm.source_match(0),
               etm.source_address(code.c, form=Form.LONG32),
               etm.source_address(code.b, form=Form.SHORT1), system_call(code)]
    assert ran(code, packets, ETE) == "a b c a b c a b c a b out"


TRANSACTION = """
    start:  tstart x0
    check:  cbnz x0, out
    work:   b done
    done:   tcommit
    out:    svc 0
    end:    nop
"""


def test_transaction_that_commits(ran, a64):
    code = a64(TRANSACTION)
    packets = [etm.begin(code.start, PID), etm.atoms("E"), etm.TRANSACTION_START, etm.atoms("NE"),
               etm.TRANSACTION_COMMIT, system_call(code)]
    assert ran(code, packets, ETE) == "start check work done out"


def test_transaction_that_fails(ran, a64):
    code = a64(TRANSACTION)
    packets = [etm.begin(code.start, PID), etm.atoms("E"), etm.TRANSACTION_START, etm.atoms("NE"),
               etm.TRANSACTION_FAILURE, etm.address(code.check), etm.atoms("E"), system_call(code)]
    assert ran(code, packets, ETE) == "start check work check out"


@pytest.mark.unlike_perf("it ignores the filters")
@pytest.mark.parametrize("itrace, expected", [
    ("c", ["call main > outer", "call outer > inner"]),
    ("r", ["return inner > back", "return back > out"]),
    ("cr", ["call main > outer", "call outer > inner", "return inner > back", "return back > out"]),
])
def test_call_and_return_filters(script, a64, itrace, expected):
    code = a64("top: b main\n" + CALLS)
    packets = [etm.begin(code.top, PID), etm.atoms("EEE"), etm.address(code.inner), etm.atoms("EE"),
               system_call(code)]
    found = path(script, code, packets, Config(return_stack=True), itrace)
    assert [line for line in found if not line.startswith("tr ")] == expected


def test_instructions_of_a_range_come_before_the_branch_to_it(script, a64):
    code = a64("a: b c; b: nop; c: nop; out: svc 0; end: nop")
    packets = [etm.begin(code.a, PID), etm.atoms("E"), system_call(code)]
    found = script.lines(closed(one_thread(code, packets)), "--itrace=i1ib", "-F", "event,ip")
    assert [(line[0], code.name_of(int(line.split()[1], 16))) for line in found] == [
        ("i", "a"), ("b", "0"), ("i", "c"), ("i", "out"), ("b", "a"), ("b", "out")]


V7_CODE = """
    top:    nop
    again:  bne top
    call:   blx leaf
    out:    b out
            .thumb
    func leaf
            movw r0, 1
    back:   bx lr
"""


@pytest.mark.parametrize("protocol", ["etm3", "ptm"])
def test_older_protocols(hwtrace, ran, arm, protocol):
    code = arm(V7_CODE)
    packets = {
        "etm3": [etm3.etm3_begin(code.top, PID), etm3.etm3_atoms("EEENE"),
                 etm3.branch(code.leaf, Isa.T32), etm3.etm3_atoms("EE"), etm3.branch(code.out),
                 etm3.etm3_atoms("EE")],
        "ptm": [etm3.ptm_begin(code.top, PID), etm3.ptm_atoms("ENE"), etm3.branch(code.out),
                etm3.ptm_atoms("EE")],
    }[protocol]
    assert ran(code, packets, Config(protocol)) == "top again top again call leaf back out out"
    assert path(Script(hwtrace), code, packets, Config(protocol))[:5] == lines("""
        tr strt     0 > top
        jcc         again > top
        call        call > leaf
        return      back > out
        jmp         out > out
    """)


def v7_turns(protocol, code, tid, length):
    """Two turns of a loop of so many instructions."""
    if protocol == "ptm":
        return etm3.ptm_begin(code.top, tid) + etm3.ptm_atoms("EE")
    return etm3.etm3_begin(code.top, tid) + etm3.etm3_atoms("E" * 2 * length)


@pytest.mark.parametrize("protocol", ["etm3", "ptm"])
def test_older_protocols_with_two_programs_at_one_address(hwtrace, assemble, protocol):
    short = assemble("top: nop; b top", name="short", target=ARM)
    long = assemble("top: nop; nop; nop; b top", name="long", target=ARM)
    recording = EtmRecording(Config(protocol), cpus=[0])
    recording.start(short, pid=100, time=1, cpu=0)
    recording.start(long, pid=101, time=2, cpu=0)
    turns = [(short, 100, 2), (long, 101, 4), (short, 100, 2)]
    recording.fragment([v7_turns(protocol, *each) for each in turns], cpu=0, time=10)
    assert Script(hwtrace).lines(recording, "--itrace=i1ie", "-F", "tid,ip") == [
        f"{tid} {code.top + 4 * n:x}" for code, tid, length in turns for n in [*range(length)] * 2]


@pytest.mark.parametrize("protocol, damage", [
    ("ptm", b"\x04"), ("ptm", b"\0\0\x55"), ("etm3", b"\x7a"), ("etm3", b"\0\0\x55")])
def test_older_protocols_report_damage_once(hwtrace, arm, protocol, damage):
    code = arm("top: nop; b top")
    turns = v7_turns(protocol, code, PID, 2)
    recording = one_thread(code, [turns, damage, b"\x84" * 4, turns], Config(protocol))
    found = Script(hwtrace).lines(recording, "--itrace=i1ie", "-F", "ip")
    assert ["Bad packet" in line for line in found] == [False] * 4 + [True] + [False] * 4


@pytest.mark.unlike_perf("it loses the call")
@pytest.mark.parametrize("pointer", [0, 0xdead0000])
@pytest.mark.parametrize("at_target", [False, True])
def test_call_through_a_bad_pointer(script, a64, pointer, at_target):
    code = a64("top: nop\ncall: blr x0")
    packets = [etm.begin(code.top, PID), etm.atoms("E"), b"" if at_target else etm.address(pointer),
               etm.exception(Cause.INSTRUCTION_FAULT, pointer, at_target=at_target)]
    target = code.name_of(pointer)
    assert path(script, code, packets)[1:] == [f"call call > {target}", f"tr end int {target} > 0"]
    assert script.tool.run("stat", "--strict").status == 0


@pytest.mark.unlike_perf("it loses all but the last of them")
def test_exceptions_and_their_returns_back_to_back(script, a64):
    code = a64("top: bl leaf\n nop\nleaf: nop\nleave: ret\nhandler: eret")
    interrupt = etm.exception(Cause.IRQ, code.leave) + etm.address(code.handler)
    packets = [etm.begin(code.top, PID), etm.atoms("E"), interrupt, etm.atoms("E"),
               etm.EXCEPTION_RETURN, interrupt, etm.exception(Cause.FIQ, code.handler)]
    assert path(script, code, packets, Config(return_stack=True))[2:] == [
        "hw int leave > handler", "iret handler > leave", "hw int leave > handler",
        "tr end hw int handler > 0"]


@pytest.mark.unlike_perf("its OpenCSD empties the stack first")
@pytest.mark.parametrize("is_predicted", [True, False])
def test_return_just_before_a_sync(script, a64, is_predicted):
    code = a64("top: bl leaf\nback: b.ne top\nother: b.ne top\nleaf: ret")
    packets = [etm.begin(code.top, PID), etm.atoms("EE"), etm.sync(),
               b"" if is_predicted else etm.address(code.other), etm.atoms("N")]
    assert ran_unlike_opencsd(script, code, packets, Config(return_stack=True)) == (
        "top leaf back" if is_predicted else "top leaf other")


@pytest.mark.parametrize("core", ["cortex-m7", "cortex-m33"])
def test_exception_return_is_an_element_on_every_m_profile(hwtrace, arm, core):
    code = arm(".thumb\nhandler: bx lr\ntop: bne top\n bne top")
    packets = [etm.begin(code.handler, isa=Isa.T32), etm.atoms("E"), etm.EXCEPTION_RETURN,
               etm.address(code.top, Isa.T32), etm.atoms("N"), etm.commit(3)]
    (hwtrace.home / "trace.bin").write_bytes(b"".join(packets))
    counts = hwtrace.json("stat", "--json", "--raw", "etm4", "-i", "trace.bin", "--image", code.elf,
                          "--profile", core, "--reg", "TRCIDR8=8")
    assert (counts["instructions"], counts["errors"]) == (2, 0)
