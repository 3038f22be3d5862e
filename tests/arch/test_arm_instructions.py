"""
Which instructions of A64, A32 and T32 have an atom, and where they go. The encodings are the GNU
assembler's, except for those that are newer than it.
"""

import pytest

from kit import etm
from kit.asm import A64, ARM
from kit.etm import Isa
from kit.script import lines

BASE = 0x80000
WAITS_HAVE_ATOMS = "TRCIDR2=0x80000488"
MODES = {Isa.A64: "", Isa.A32: ".arch armv8-a; .arch_extension virt; .arm", Isa.T32: ".thumb"}
V8_1_M = ".arch armv8.1-m.main; .arch_extension mve; .thumb"

# Each of these is followed by a NOP. The labels `back` and `on` are before and after the two.
DIRECT = {
    Isa.A64: ["b on", "b back", "bl on", "bl back", "b.eq on", "b.ne back", "bc.lt on",
              "cbz x1, on", "cbnz w1, back", "tbz x1, 63, on", "tbnz w1, 0, back",
              ".inst 0x74020041 // cbgt w1, w2, on", ".inst 0xf4023fe1 // cbgt x1, x2, back",
              ".inst 0x74028041 // cbbgt w1, w2, on", ".inst 0x7402c041 // cbhgt w1, w2, on",
              ".inst 0xf51f8041 // cbgt x1, 63, on"],
    Isa.A32: ["b on", "bne back", "bl back", "bleq on"],
    Isa.T32: ["b.n on", "b.n back", "b.w on", "b.w back", "beq.n on", "bne.n back", "bgt.w on",
              "blt.w back", "bl on", "bl back", "cbz r1, on", "cbnz r7, on"],
}
LOOPS = ["le lr, back", "le back", "letp lr, back", "wls lr, r2, on", "wlstp.8 lr, r2, on",
         "wlstp.64 lr, r2, on"]

INDIRECT = {
    Isa.A64: ["br x1", "blr x1", "ret", "ret x3", "braa x1, x2", "brab x1, sp", "braaz x1",
              "blraa x1, x2", "blrabz x1", "retaa", "retab", "eret", "eretaa", "eretab",
              ".inst 0x5500003f // retaasppc", ".inst 0xd65f0fe3 // retabsppcr x3",
              ".inst 0xd6ff03e0 // texit"],
    Isa.A32: ["bx r1", "bx lr", "blx r2", "bxj r1", "mov pc, lr", "movs pc, lr", "subs pc, lr, 4",
              "add pc, pc, r0, lsl 2", "addne pc, r1, 4", "ldr pc, [r1]", "ldr pc, [r1, r2]",
              "ldr pc, [sp], 4", "pop {r4, pc}", "ldmdb r1, {r2, pc}", "ldm sp!, {r0, pc}^",
              "rfeia sp!", "eret"],
    Isa.T32: ["bx r1", "bx lr", "blx r2", "bxj r1", "mov pc, r3", "add pc, r1", "pop {pc}",
              "pop.w {r8, pc}", "ldmdb r1, {r2, pc}", "ldr pc, [r1, 400]", "ldr pc, [r1, -4]",
              "ldr pc, [r1, r2]", "ldr pc, [pc, -8]", "ldr pc, [sp], 4", "tbb [pc, r0]",
              "tbh [r1, r0, lsl 1]", "subs pc, lr, 4", "rfeia sp!", "rfedb r0"],
}

WAYPOINTS = {Isa.A64: ["isb", "tstart x1"], Isa.A32: ["isb", "mcr p15, 0, r0, c7, c5, 4"],
             Isa.T32: ["isb", "mcr p15, 0, r0, c7, c5, 4"]}
WAITS = {Isa.A64: ["wfi", "wfe", "wfit x1", "wfet x1"], Isa.A32: ["wfi", "wfe"],
         Isa.T32: ["wfi.n", "wfe.n", "wfi.w", "wfe.w"]}

PLAIN = {
    Isa.A64: ["svc 0", "brk 0", "dsb sy", "dmb ish", "sb", "yield", "sev", "bti c", "paciasp",
              "tcommit", "csel x0, x1, x2, eq", "adr x30, .", "mrs x0, tpidr_el0", "drps"],
    Isa.A32: ["svc 0", "dsb", "dmb", "yield", "pld [r0]", "push {r4, pc}", "str pc, [r0]",
              "mov r0, pc", "cmp r0, 1", "msr cpsr_f, r0", "msr cpsr_f, 0", "pop {r4, lr}",
              "sadd16 r0, r1, r2", "sdiv r0, r1, r2", "smmul r0, r1, r2", "mul r0, r1, r2",
              "ldrex r0, [r1]", "strex r0, r1, [r2]", "clrex", "mrc p14, 0, APSR_nzcv, c0, c1, 0"],
    Isa.T32: ["svc 0", "udf 0", "udf.w 0", "dsb", "dmb", "yield.n", "nop.w", "pld [r0]",
              "pli [r0]", "pop {r4}", "push {lr}", "mov r0, pc", "cmp r8, lr", "cmp.w r0, 1",
              "ldrex r0, [r1]", "ldrexb r0, [r1]", "ldrd r8, r9, [r0]", "mrs r0, apsr",
              "mul r8, r1, r2"],
}
PLAIN_V8_1_M = ["dls lr, r1", "dlstp.8 lr, r1", "lctp", "clrm {r0, apsr}", "sg", "tt r0, r1"]


@pytest.fixture
def decode(hwtrace):
    def run(code, packets, *options, itrace="i1i", fields="ip"):
        return lines(hwtrace("script", "--raw", "etm4", "-i", "-", "--image", code.elf,
                             f"--itrace={itrace}e", "-F", fields, *options,
                             stdin=etm.sync() + b"".join(packets)))
    return run


@pytest.fixture
def check(assemble, decode):
    """Runs each instruction and a branch after it, and compares with the labels of `path`."""
    def check_all(isa, instructions, atoms, path, *options, mode=None):
        source = [mode or MODES[isa]]
        for i, text in enumerate(instructions):
            text = text.replace(" on", f" on{i}").replace(" back", f" back{i}").split("//")[0]
            source.append(f"back{i}: b back{i}\nit{i}: {text}\nnext{i}: nop\non{i}: b on{i}")
        code = assemble("\n".join(source), BASE, target=A64 if isa == Isa.A64 else ARM)
        packets, expected = [], []
        for i, text in enumerate(instructions):
            packets += [etm.resume(code[f"it{i}"], isa=isa), atoms(code[f"on{i}"])]
            expected += [f"{label}{i}" for label in path(text)]
        names = {f"{address:x}": label for label, address in code.labels.items()}
        assert [names.get(line, line) for line in decode(code, packets, *options)] == expected
    return check_all


def to_label(text):
    return ["it", text.split()[-1]]


def straight_on(_):
    return ["it", "next", "on"]


@pytest.mark.parametrize("isa", Isa)
def test_direct_branches(check, isa):
    check(isa, DIRECT[isa], lambda _: etm.atoms("EE"), to_label)


@pytest.mark.parametrize("isa", Isa)
def test_indirect_branches(check, isa):
    check(isa, INDIRECT[isa], lambda on: etm.atoms("E") + etm.address(on, isa) + etm.atoms("E"),
          lambda _: ["it", "on"])


@pytest.mark.parametrize("isa", Isa)
def test_waypoints(check, isa):
    check(isa, WAYPOINTS[isa] + WAITS[isa], lambda _: etm.atoms("EE"), straight_on,
          "--reg", WAITS_HAVE_ATOMS)


@pytest.mark.parametrize("isa", Isa)
def test_instructions_without_an_atom(check, isa):
    check(isa, PLAIN[isa] + WAITS[isa], lambda _: etm.atoms("E"), straight_on)


def test_compare_and_branch_can_fall_through(check):
    check(Isa.A64, [text for text in DIRECT[Isa.A64] if "cb" in text], lambda _: etm.atoms("NE"),
          straight_on)


def test_m_profile(check):
    check(Isa.T32, LOOPS, lambda _: etm.atoms("EE"), to_label, mode=V8_1_M)
    check(Isa.T32, LOOPS, lambda _: etm.atoms("NE"), straight_on, mode=V8_1_M)
    check(Isa.T32, PLAIN_V8_1_M, lambda _: etm.atoms("E"), straight_on, mode=V8_1_M)
    check(Isa.T32, ["bxns lr", "blxns r1"],
          lambda on: etm.atoms("E") + etm.address(on, Isa.T32) + etm.atoms("E"),
          lambda _: ["it", "on"], mode=V8_1_M)


@pytest.mark.parametrize("isa, branch, distance", [
    (Isa.A64, "b.eq", 0xff000), (Isa.A64, "tbz x0, 40,", 0x7000), (Isa.A32, "b", 0x123450),
    (Isa.T32, "beq.w", 0x41230), (Isa.T32, "beq.w", 0x81230), (Isa.T32, "b.w", 0x412340),
    (Isa.T32, "bl", 0x812340)])
def test_far_targets(assemble, decode, isa, branch, distance):
    code = assemble(f"{MODES[isa]}\nlow: {branch} high\n.skip {distance}\nhigh: {branch} low", BASE,
                    target=A64 if isa == Isa.A64 else ARM)
    assert decode(code, [etm.resume(code.low, isa=isa), etm.atoms("EEE")]) == [
        f"{address:x}" for address in (code.low, code.high, code.low)]


def test_blx_changes_the_instruction_set(assemble, decode):
    code = assemble("""
        .arm;   a: blx b
        .thumb; nop; b: blx c
        .arm; .balign 4; c: blx d
        .thumb; d: blx e
        .arm;   e: b e""", BASE, target=ARM)
    assert (code["b"] % 4, code.d % 4) == (2, 0)
    assert decode(code, [etm.resume(code.a, isa=Isa.A32), etm.atoms("EEEEE")]) == [
        f"{code[label]:x}" for label in "abcde"]


def test_it_makes_a_branch_conditional(assemble, decode):
    code = assemble("""
        .thumb
        a: itte eq; moveq r0, r1; addeq.w r0, r1, 1; from_a: bne b; nop
        b: it eq; moveq r0, r1; from_b: b c; nop
        c: b c""", BASE, target=ARM)
    found = decode(code, [etm.resume(code.a, isa=Isa.T32), etm.atoms("EEE")], itrace="b",
                   fields="flags,ip")
    assert found[1:3] == [f"jcc {code.from_a:x}", f"jmp {code.from_b:x}"]
