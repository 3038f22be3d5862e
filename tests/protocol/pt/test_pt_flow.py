"""The path through code, from packets. `0` stands for the outer end of a trace begin or end."""

import pytest

from kit import pt
from kit.pt import IP
from kit.pt_recording import PID, Config, PtRecording, one_thread
from kit.script import lines

NOW = pt.tsc(5000)

LOOP = """
    top:    nop
    again:  jnz top
    out:    syscall
"""
CALLS = """
    main:   call outer
    done:   syscall
    outer:  call *%rax
    back:   ret
    inner:  ret
"""
STRAIGHT = """
    a:      nop
    b:      nop
    c:      nop
    out:    syscall
    handler: nop
    iret:   iretq
"""


def test_conditional_branches(script, assemble):
    code = assemble(LOOP)
    packets = [pt.begin(code.top, NOW), pt.tnt("TTN"), pt.pgd()]
    assert script.path(code, packets) == lines("""
        tr strt     0 > top
        jcc         again > top
        jcc         again > top
        tr end syscall out > 0
    """)
    assert script.instructions(code, packets) == ["top", "again"] * 3 + ["out"]


@pytest.mark.parametrize("count", [1, 6, 7, 31, 32, 33, 46, 47])
def test_long_tnt(script, assemble, count):
    code = assemble(LOOP)
    packets = [pt.begin(code.top, NOW), pt.long_tnt("T" * count), pt.long_tnt("N"), pt.pgd()]
    assert script.path(code, packets)[1:-1] == ["jcc again > top"] * count


@pytest.mark.parametrize("instruction", ["jo", "{disp32} jg", "loop", "loope", "loopne", "jrcxz",
                                         "jecxz", ".byte 0xf2; jz", "ds jz"])
def test_each_conditional_instruction_takes_a_tnt_bit(script, assemble, instruction):
    code = assemble(f"top: {instruction} top; out: syscall")
    packets = [pt.begin(code.top, NOW), pt.tnt("TN"), pt.pgd()]
    assert script.path(code, packets)[1:] == ["jcc top > top", "tr end syscall out > 0"]


@pytest.mark.parametrize("instruction, flags", [
    ("jmp *%rax", "jmp"), ("notrack jmp *8(%rax,%rbx,8)", "jmp"), ("ljmp *(%rax)", "jmp"),
    ("call *%r11", "call"), ("call *16(%rip)", "call"), ("lcall *(%rax)", "call"),
    ("ret", "return"), ("ret $8", "return"), ("rep ret", "return"), ("lretq", "return"),
    ("int $0x80", "int"), ("int3", "int"), ("iretq", "iret"),
    ("syscall", "syscall"), ("sysenter", "syscall"), ("sysretq", "sysret"), ("sysexitl", "sysret"),
    ("vmlaunch", "vmentry"), ("vmresume", "vmentry"),
    pytest.param(".byte 0xf2, 0x0f, 0x01, 0xca", "iret", id="erets"),
    pytest.param(".byte 0xf3, 0x0f, 0x01, 0xca", "iret", id="eretu"),
    pytest.param(".byte 0xd5, 0x00, 0xa1; .quad there", "jmp", id="jmpabs"),
])
def test_each_indirect_instruction_takes_a_tip(script, assemble, instruction, flags):
    code = assemble(f"here: {instruction}; ud2; there: syscall")
    packets = [pt.begin(code.here, NOW), pt.tip(code.there), pt.pgd()]
    assert script.path(code, packets)[1:] == [f"{flags} here > there", "tr end syscall there > 0"]


@pytest.mark.parametrize("instruction", ["rep movsb", "clac", "cpuid", "hlt", "endbr64", "xtest",
                                         "vpaddd %zmm1, %zmm2, %zmm3{%k1}", "tilerelease"])
def test_lookalikes_are_not_branches(script, assemble, instruction):
    code = assemble(f"here: {instruction}; out: syscall")
    assert script.instructions(code, [pt.begin(code.here, NOW), pt.pgd()]) == ["here", "out"]


def test_direct_branches_need_no_packets(script, assemble):
    code = assemble("""
        main:   jmp far
        near:   call leaf
                .skip 300
        far:    jmp near
        leaf:   syscall
    """)
    assert script.path(code, [pt.begin(code.main, NOW), pt.pgd()]) == lines("""
        tr strt     0 > main
        jmp         main > far
        jmp         far > near
        call        near > leaf
        tr end syscall leaf > 0
    """)


def test_a_long_block_across_pages(script, assemble):
    code = assemble("top: .rept 3000; mov $1, %eax; .endr; again: jz top; out: syscall")
    packets = [pt.begin(code.top, NOW), pt.tnt("TN"), pt.pgd()]
    assert len(script.instructions(code, packets)) == 2 * 3001 + 1


def test_a_jump_into_the_middle_of_an_instruction(script, assemble):
    code = assemble("""
        top:    .byte 0xb8
        inside: nop; nop; nop; nop
        again:  jz inside
        out:    syscall
    """)
    assert script.instructions(code, [pt.begin(code.top, NOW), pt.tnt("TN"), pt.pgd()]) == [
        "top", "again", "inside", "inside+1", "inside+2", "inside+3", "again", "out"]


@pytest.mark.parametrize("base", [0x401000, 0x7ffff7a01000])
@pytest.mark.parametrize("form", [IP.LOW16, IP.LOW32, IP.SIGNED48, IP.LOW48, IP.FULL])
def test_compressed_addresses(script, assemble, base, form):
    code = assemble("here: jmp *%rax; there: syscall", base)
    packets = [pt.begin(code.here, NOW), pt.tip(code.there, form), pt.pgd()]
    assert script.path(code, packets)[1] == "jmp here > there"


def test_a_psb_resets_the_last_address_and_a_suppressed_one_does_not(script, assemble):
    high = assemble("out: syscall; next: syscall", 0x7ffff7a01000, name="high")
    low = assemble("out: syscall", name="low")
    recording = PtRecording()
    recording.start(high, low)
    recording.auxtrace(b"".join([
        pt.begin(high.out, NOW), pt.pgd(),
        pt.pge(high.next, IP.LOW16), pt.pgd(),
        pt.psb(NOW), pt.pge(low.out, IP.LOW32), pt.pgd()]), tid=PID)
    assert script.branches(recording, high)[::2] == [
        "tr strt 0 > out", "tr strt 0 > next", "tr strt 0 > 401000"]


@pytest.mark.parametrize("compressed", [True, False])
def test_returns(script, assemble, compressed):
    code = assemble(CALLS)
    returns = pt.tnt("TT") if compressed else pt.tip(code.back) + pt.tip(code.done)
    packets = [pt.begin(code.main, NOW), pt.tip(code.inner), returns, pt.pgd()]
    assert script.path(code, packets, Config(return_compression=compressed)) == lines("""
        tr strt     0 > main
        call        main > outer
        call        outer > inner
        return      inner > back
        return      back > done
        tr end syscall done > 0
    """)


def test_a_return_to_elsewhere_still_pops_its_call(script, assemble):
    code = assemble(CALLS + "elsewhere: ret")
    packets = [pt.begin(code.main, NOW), pt.tip(code.inner), pt.tip(code.elsewhere), pt.tnt("T"),
               pt.pgd()]
    assert script.path(code, packets)[3:5] == ["return inner > elsewhere",
                                               "return elsewhere > done"]


def test_a_call_to_the_next_instruction_is_not_pushed(script, assemble):
    code = assemble("""
        main:   call get_pc
        done:   syscall
        get_pc: call next
        next:   pop %rax
        leave:  ret
    """)
    assert script.path(code, [pt.begin(code.main, NOW), pt.tnt("T"), pt.pgd()])[1:-1] == lines("""
        call        main > get_pc
        call        get_pc > next
        return      leave > done
    """)


@pytest.mark.parametrize("depth", [63, 64, 65, 200, 3000])
def test_only_the_last_64_returns_are_compressed(script, assemble, depth):
    code = assemble("""
        main:   call recurse
        done:   syscall
        recurse: jz leave
                call recurse
        leave:  ret
    """)
    targets = [code.leave] * (depth - 1) + [code.done]
    packets = [pt.begin(code.main, NOW), pt.tnt("N" * (depth - 1) + "T"),
               pt.tnt("T" * len(targets[:64])), *map(pt.tip, targets[64:]), pt.pgd()]
    assert script.path(code, packets)[depth + 2:] == (
        ["return leave > leave"] * (depth - 1) + ["return leave > done", "tr end syscall done > 0"])


@pytest.mark.parametrize("ways", ["j", "jj", "jjj", "c", "cj", "jjc", "cc", "cjjcjjjc"])
def test_many_laps_of_direct_jumps_and_calls_between_two_bits(script, assemble, ways):
    names = {"j": "jmp", "c": "call"}
    code = assemble("".join(f"w{n}: {names[way]} w{n + 1}; ud2\n" for n, way in enumerate(ways)) +
                    f"w{len(ways)}: jz w0; out: syscall")
    lap = [f"{names[way]} w{n} > w{n + 1}" for n, way in enumerate(ways)]
    packets = [pt.begin(code.w0, NOW), *[pt.long_tnt("T" * 47)] * 70, pt.tnt("N"), pt.pgd()]
    assert script.path(code, packets)[1:-1] == [*lap, f"jcc w{len(ways)} > w0"] * 47 * 70 + lap


def test_calls_stay_open_while_tracing_is_off(script, assemble):
    code = assemble("main: call leaf; done: syscall; leaf: syscall; back: ret")
    packets = [pt.begin(code.main, NOW), pt.pgd(), pt.pge(code.back), pt.tnt("T"), pt.pgd()]
    assert script.path(code, packets)[3:5] == ["tr strt 0 > back", "return back > done"]


def test_a_call_after_a_psb_can_have_a_compressed_return(script, assemble):
    code = assemble("main: call outer; done: syscall; outer: call inner; back: ret; inner: ret")
    packets = [pt.begin(code.main, NOW), pt.psb(NOW, ip=code.outer), pt.tnt("T"),
               pt.tip(code.done), pt.pgd()]
    assert script.path(code, packets)[3:5] == ["return inner > back", "return back > done"]


DEFERRED = """
    first:  jz one
            ud2
    one:    jmp *%rax
    second: jz two
            ud2
    two:    call *%rbx
    done:   syscall
    leaf:   ret
"""
DEFERRED_PATH = lines("""
    jcc         first > one
    jmp         one > second
    jcc         second > two
    call        two > leaf
    return      leaf > done
""")


@pytest.mark.parametrize("tnt", [pt.tnt, pt.long_tnt])
def test_deferred_tips(script, assemble, tnt):
    code = assemble(DEFERRED)
    packets = [pt.begin(code.first, NOW), tnt("TTT"), pt.tip(code.second), pt.PAD,
               pt.tip(code.leaf), pt.pgd()]
    assert script.path(code, packets)[1:-1] == DEFERRED_PATH


@pytest.mark.unlike_perf("it takes only a TIP after the TNT")
def test_timing_packets_before_deferred_tips(script, assemble):
    code = assemble(DEFERRED)
    packets = [pt.begin(code.first, NOW, pt.tma(0), pt.cbr(10)), pt.tnt("TTT"), pt.cyc(5),
               pt.tip(code.second), pt.cyc(95), pt.mtc(1), pt.tip(code.leaf), pt.pgd()]
    assert script.path(code, packets, Config(mtc=True, cyc=True))[1:-1] == DEFERRED_PATH


def test_an_interrupt_into_traced_code(script, assemble):
    code = assemble(STRAIGHT)
    packets = [pt.begin(code.a, NOW), pt.fup(code.c), pt.tip(code.handler), pt.tip(code.c),
               pt.pgd()]
    assert script.path(code, packets)[1:-1] == ["hw int c > handler", "iret iret > c"]


def test_an_interrupt_that_ends_tracing(script, assemble):
    code = assemble(STRAIGHT)
    packets = [pt.begin(code.a, NOW), pt.fup(code.b), pt.pgd(), pt.pge(code.b), pt.pgd()]
    assert script.path(code, packets)[1:3] == ["tr end async b > 0", "tr strt 0 > b"]
    assert script.instructions(code, packets) == ["a", "b", "c", "out"]


def test_an_interrupt_before_any_instruction(script, assemble):
    code = assemble(STRAIGHT)
    packets = [pt.begin(code.a, NOW), pt.fup(code.a), pt.pgd(), pt.pge(code.a), pt.pgd()]
    assert script.path(code, packets)[:3] == [
        "tr strt 0 > a", "tr end async a > 0", "tr strt 0 > a"]
    assert script.instructions(code, packets) == ["a", "b", "c", "out"]


def test_an_interrupt_waits_for_the_branches_before_it(script, assemble):
    code = assemble(LOOP)
    packets = [pt.begin(code.top, NOW), pt.tnt("TT"), pt.fup(code.again), pt.pgd()]
    assert script.instructions(code, packets) == ["top", "again", "top", "again", "top"]


def test_a_psb_in_running_code_leaves_no_mark(script, assemble):
    code = assemble(LOOP)
    packets = [pt.begin(code.top, NOW), pt.tnt("T"), pt.psb(NOW, ip=code.again), pt.tnt("N"),
               pt.pgd()]
    assert script.path(code, packets) == [
        "tr strt 0 > top", "jcc again > top", "tr end syscall out > 0"]
    assert script.instructions(code, packets) == ["top", "again", "top", "again", "out"]


def test_decoding_starts_at_the_first_psb(script, assemble):
    code = assemble(LOOP)
    packets = [pt.tip(code.out)[3:], pt.tnt("TNT"), pt.psb(NOW, ip=code.again), pt.tnt("TN"),
               pt.pgd()]
    assert script.instructions(code, packets) == ["again", "top", "again", "out"]
    assert script.path(code, packets)[-2:] == ["jcc again > top", "tr end syscall out > 0"]


def test_a_fup_in_a_psb_right_before_tracing_starts(script, assemble):
    """Erratum BDM70."""
    code = assemble(STRAIGHT)
    packets = [pt.begin(code.out, NOW), pt.pgd(), pt.psb(NOW, ip=code.b), pt.pge(code.b), pt.pgd()]
    assert script.instructions(code, packets) == ["out", "b", "c", "out"]
    assert script.path(code, packets)[2:] == ["tr strt 0 > b", "tr end syscall out > 0"]


TRANSACTION = """
    start:  xbegin failed
    body:   jz commit
    undo:   xabort $1
    commit: xend
    out:    syscall
    failed: syscall
"""


def test_a_transaction_commits(script, assemble):
    code = assemble(TRANSACTION)
    packets = [pt.begin(code.start, NOW), pt.tsx(inside=True), pt.fup(code.start), pt.tnt("T"),
               pt.tsx(), pt.fup(code.commit), pt.pgd()]
    assert script.path(code, packets)[1:] == ["jcc (x) body > commit", "tr end syscall out > 0"]


def test_a_transaction_aborts(script, assemble):
    code = assemble(TRANSACTION)
    packets = [pt.begin(code.start, NOW), pt.tsx(inside=True), pt.fup(code.start), pt.tnt("N"),
               pt.tsx(abort=True), pt.fup(code.undo), pt.tip(code.failed), pt.pgd()]
    assert script.path(code, packets)[1:] == ["tx abrt undo > failed", "tr end syscall failed > 0"]


def test_a_psb_tells_of_an_open_transaction(script, assemble):
    code = assemble(TRANSACTION)
    packets = [pt.psb(NOW, pt.tsx(inside=True), ip=code.body), pt.tnt("T"), pt.tsx(),
               pt.fup(code.commit), pt.pgd()]
    assert script.path(code, packets)[-2:] == ["jcc (x) body > commit", "tr end syscall out > 0"]


def test_32_bit_code(script, assemble):
    code = assemble("""
        top:    inc %eax
        load:   mov 0x11223344, %eax
        enter:  call leaf
        out:    int $0x80
        leaf:   ret
    """, 0x8049000, elf_class=32)
    packets = [pt.begin(code.top, NOW, bits=32), pt.tnt("T"), pt.pgd()]
    assert script.instructions(code, packets) == ["top", "load", "enter", "leaf", "out"]


@pytest.mark.unlike_perf("it takes the mode from the ELF file")
def test_the_mode_follows_mode_exec(script, assemble):
    code = assemble("""
        long:   movabs $1, %rax
        to32:   ljmp *(%rax)
                .code32
        compat: inc %eax
        wide:   mov $1, %eax
        to16:   ljmp $8, $real
                .code16
        real:   mov $1, %ax
        near:   call leaf
        to64:   lret
        leaf:   ret
                .code64
        home:   syscall
    """, 0x1000)
    packets = [pt.begin(code.long, NOW), pt.mode(32), pt.tip(code.compat), pt.mode(16),
               pt.tip(code.real), pt.tnt("T"), pt.mode(64), pt.tip(code.home), pt.pgd()]
    assert script.instructions(code, packets) == [
        "long", "to32", "compat", "wide", "to16", "real", "near", "leaf", "to64", "home"]


@pytest.mark.unlike_perf("it takes the mode from the ELF file")
def test_a_compressed_return_goes_on_in_the_present_mode(script, assemble):
    code = assemble("""
        main:   call far
        both:   .byte 0x48
        rest:   nop
        out:    int3
        far:    ljmp *(%rax)
        leaf:   ret
    """)
    lap = [pt.mode(32), pt.tip(code.leaf), pt.tnt("T"), pt.pgd()]
    packets = [pt.begin(code.main, NOW), *lap, *[pt.mode(64), pt.pge(code.main), *lap] * 3]
    assert script.instructions(code, packets) == ["main", "far", "leaf", "both", "rest", "out"] * 4


@pytest.mark.unlike_perf("it takes the mode from the ELF file")
def test_the_same_bytes_in_two_modes(script, assemble):
    code = assemble("both: .byte 0x48; rest: nop; out: int3")
    packets = [pt.begin(code.both, NOW), pt.pgd(), pt.mode(32), pt.pge(code.both), pt.pgd()]
    assert script.instructions(code, packets) == ["both", "out", "both", "rest", "out"]


@pytest.mark.parametrize("extra", [
    pytest.param(lambda ip: [pt.PAD * 20], id="pad"),
    pytest.param(lambda ip: [pt.mnt(0x8202820282028202)], id="mnt"),
    pytest.param(lambda ip: [pt.pip(0x1234000), pt.vmcs(0x5678000)], id="paging"),
    pytest.param(lambda ip: [pt.cbr(30)], id="cbr"),
    pytest.param(lambda ip: [pt.mwait(0x20, 1), pt.pwre(2), pt.exstop(ip=True), pt.fup(ip),
                             pt.pwrx(2, 2, 1)], id="power"),
    pytest.param(lambda ip: [pt.bbp(4), pt.bip(0, ip), pt.bip(2, 77), pt.bep()], id="pebs"),
    pytest.param(lambda ip: [pt.bbp(1, 4), pt.bip(1, 6, 4), pt.bbp(4), pt.bip(0, ip),
                             pt.bep(ip=True), pt.fup(ip)], id="pebs-with-fup"),
    pytest.param(lambda ip: [pt.evd(0, 0xdead), pt.cfe(1, 14)], id="event"),
    pytest.param(lambda ip: [pt.cfe(2, ip=True), pt.fup(ip)], id="event-with-fup"),
    pytest.param(lambda ip: [pt.mode(64), pt.fup(ip)], id="interrupt-flag"),
])
def test_packets_that_do_not_steer(script, assemble, extra):
    code = assemble(LOOP)
    # A short TNT of "N" has the bits of a BIP header.
    packets = [pt.begin(code.top, NOW), pt.tnt("T"), *extra(code.again), pt.tnt("N"), pt.pgd()]
    assert script.path(code, packets) == [
        "tr strt 0 > top", "jcc again > top", "tr end syscall out > 0"]


@pytest.mark.unlike_perf("it does not know the packet")
@pytest.mark.parametrize("count", [None, 3])
@pytest.mark.parametrize("ip", [False, True])
def test_trigger_packets_do_not_steer(script, assemble, ip, count):
    code = assemble(LOOP)
    packets = [pt.begin(code.top, NOW), pt.tnt("T"), pt.trig(1, ip, count),
               pt.fup(code.again) * ip, pt.tnt("N"), pt.pgd()]
    assert script.path(code, packets)[1:] == ["jcc again > top", "tr end syscall out > 0"]


def test_an_interrupt_with_event_trace(script, assemble):
    code = assemble(STRAIGHT)
    packets = [pt.begin(code.a, NOW), pt.cfe(1, 32), pt.fup(code.b), pt.pgd(), pt.pge(code.b),
               pt.pgd()]
    assert script.instructions(code, packets, Config(event_trace=True)) == ["a", "b", "c", "out"]


def test_a_guest_that_is_not_traced(script, assemble):
    code = assemble("enter: vmresume; exited: nop; out: syscall")
    packets = [pt.begin(code.enter, NOW, pt.pip(0x1000), pt.vmcs(0x7000)), pt.pgd(),
               pt.pip(0x1000), pt.pge(code.exited), pt.pgd()]
    assert script.path(code, packets)[1:3] == ["tr end vmentry enter > 0", "tr strt 0 > exited"]


FILTERED = """
    inside: nop
    maybe:  jz outside
    always: call outside
    back:   jmp *%rax
    outside: ret
"""


def filtered(code, tsc=True):
    size = code.outside - code.inside
    return Config(tsc=tsc, filter=f"filter {code.file_offset:#x}/{size:#x}@{code.elf}")


@pytest.mark.parametrize("with_address", [True, False])
def test_a_direct_branch_leaves_the_filter(script, assemble, with_address):
    """Without the address, this is erratum SKL014."""
    code = assemble(FILTERED)
    packets = [pt.begin(code.inside, NOW), pt.tnt("N"),
               pt.pgd(code.outside if with_address else None), pt.pge(code.back),
               pt.pgd(code.outside)]
    assert script.path(code, packets, filtered(code)) == lines("""
        tr strt     0 > inside
        tr end call always > outside
        tr strt     0 > back
        tr end      back > outside
    """)


@pytest.mark.unlike_perf("it loses the source")
def test_a_conditional_branch_leaves_the_filter(script, assemble):
    code = assemble(FILTERED)
    packets = [pt.begin(code.inside, NOW), pt.pgd(code.outside)]
    assert script.path(code, packets, filtered(code))[1:] == ["tr end jcc maybe > outside"]


PAUSES = """
    inside: call leaves
    after: call *%rbx
    again: jnz inside
    out: call outside
    last: jmp inside
    leaves: call stub
    back: ret
    stub: jmp *%rax
    outside: jmp *%rax
"""


@pytest.mark.parametrize("tsc", [True, False])
@pytest.mark.parametrize("padding", [0, 1, 7, 8, 40])
def test_pauses_are_the_same_in_the_hot_loop(script, assemble, padding, tsc):
    """Early turns take the careful code, and trace `outside` so that the cache leads there."""
    code, pad, far = assemble(PAUSES), pt.PAD * padding, 0x7fff_f000_0000

    def pause(left_for, resumed_at):
        form = pt.shortest_form(resumed_at, left_for)
        return pad + pt.pgd(left_for) + pad + pt.pge(resumed_at, form)

    start = [pause(far, code.back), pt.tip(code.after), pause(code.outside, code.again),
             pt.tnt("N")]
    early, late = [*start, pt.tip(code.last)], [*start, pause(code.outside, code.last)]
    packets = [pt.begin(code.inside, *[NOW] * tsc), *early * 3, *late * 3, pt.pgd(far)]
    assert script.path(code, packets, filtered(code, tsc))[-33:-3] == 3 * lines(f"""
        call        inside > leaves
        call        leaves > stub
        tr end      stub > {far:x}
        tr strt     0 > back
        return      back > after
        tr end call after > outside
        tr strt     0 > again
        tr end call out > outside
        tr strt     0 > last
        jmp         last > inside
    """)


def test_trace_stop(script, assemble):
    code = assemble(FILTERED)
    packets = [pt.begin(code.back, NOW), pt.pgd(code.outside), pt.TRACE_STOP,
               pt.begin(code.back, NOW), pt.pgd(code.outside)]
    assert script.path(code, packets) == ["tr strt 0 > back", "tr end back > outside"] * 2


def test_a_loop_of_direct_jumps_ends_at_an_interrupt(script, assemble):
    code = assemble("spin: nop; again: jmp spin")
    packets = [pt.begin(code.spin, NOW), pt.fup(code.again), pt.pgd()]
    assert script.path(code, packets) == ["tr strt 0 > spin", "tr end async again > 0"]


def test_the_path_continues_across_buffers(script, assemble):
    code = assemble(CALLS)
    recording = one_thread(code, [pt.begin(code.main, NOW), pt.tip(code.inner)])
    recording.auxtrace(pt.tnt("T"), tid=PID)
    recording.auxtrace(pt.tnt("T") + pt.pgd(), tid=PID)
    assert script.branches(recording, code)[3:] == [
        "return inner > back", "return back > done", "tr end syscall done > 0"]


@pytest.mark.parametrize("laps", [0, 20], ids=["first-call", "later-call"])
def test_code_that_runs_at_address_0_is_missing(script, assemble, laps):
    code = assemble("main: nop; site: call *%rax; out: syscall")
    packets = [pt.begin(code.main, NOW), *[pt.tip(code.main)] * laps, pt.tip(0), pt.tnt("T"),
               pt.pgd(), pt.pge(code.out, IP.FULL), pt.pgd(), pt.PAD * 16]
    assert script.path(code, packets)[1 + laps:] == [
        "call site > 0", "error 5 at 0", "tr strt 0 > out", "tr end syscall out > 0"]


def test_returns_may_be_compressed_beyond_the_hardwares_depth(script, assemble):
    """perf's stack has no bound, and ours holds 255 calls."""
    code = assemble("main: call down; done: syscall; down: jz leave; call down; leave: ret")
    packets = [pt.begin(code.main, NOW), pt.tnt("N" * 254 + "T" * 256), pt.pgd()]
    assert script.path(code, packets)[-3:] == [
        "return leave > leave", "return leave > done", "tr end syscall done > 0"]
