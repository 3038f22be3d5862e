"""
Seeded random x86-64 programs, and random runs of them as Intel PT. Nothing is executed: each
branch goes where the dice say, so the path is known without any decoder.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from kit import pt
from kit.asm import Program
from kit.pt_recording import Config

PLAIN = ["nop", "inc %eax", "mov $1, %ecx", "movabs $0x1122334455667788, %rdx", "rep movsb",
         "lea 8(%rsp,%rbx,4), %rsi", "vaddps %ymm1, %ymm2, %ymm3", "lock xadd %eax, (%rdi)",
         "endbr64", "push %r12", "movq $0, 0x100(%rip)", "pshufb %xmm1, %xmm9"]
KINDS = {"plain": 45, "jcc": 25, "jmp": 5, "call": 10, "jmp*": 4, "call*": 6, "ret": 3,
         "syscall": 2}
FIXED_TEXT = {"jmp*": "jmp *%rax", "call*": "call *8(%rbx)", "ret": "ret", "syscall": "syscall",
              "iret": "iretq"}
RETURN_STACK_DEPTH = 64


@dataclass(frozen=True)
class Instruction:
    kind: str
    # The indexes of the instructions that it may branch to.
    targets: range = range(0)


class RandomProgram:
    """
    Functions of one size. The first loops for ever, and the last is an interrupt handler. Direct
    jumps and all calls lead forward, so every loop makes packets.
    """

    def __init__(self, seed: int, functions: int = 12, size: int = 24):
        self._dice = random.Random(seed)
        self._size = size
        self.handler = (functions - 1) * size
        self.instructions = [self._invent(index) for index in range(functions * size)]
        self.source = "\n".join(self._line(*each) for each in enumerate(self.instructions))

    def _invent(self, index: int) -> Instruction:
        start = index - index % self._size
        end = start + self._size
        if index == end - 1:
            last = {0: Instruction("jmp*", range(1)), self.handler: Instruction("iret")}
            return last.get(start, Instruction("ret"))
        kind = self._dice.choices(list(KINDS), list(KINDS.values()))[0]
        forward, callees = range(index + 1, end), range(end, self.handler, self._size)
        backward = range(start, index + 1) if self._dice.random() < 0.3 else forward[1:]
        targets = {"jcc": backward, "jmp": forward[1:4], "jmp*": forward, "call": callees,
                   "call*": callees}.get(kind)
        if targets is None:
            return Instruction("plain" if start in (0, self.handler) else kind)
        if not targets:
            return Instruction("plain")
        if not kind.endswith("*"):
            target = self._dice.choice(targets)
            targets = range(target, target + 1)
        return Instruction(kind, targets)

    def _line(self, index: int, instruction: Instruction) -> str:
        if instruction.kind == "plain":
            text = self._dice.choice(PLAIN)
        elif instruction.kind in FIXED_TEXT:
            text = FIXED_TEXT[instruction.kind]
        else:
            conditional = self._dice.choice(["jz", "jnc", "jg", "{disp32} js"])
            mnemonic = conditional if instruction.kind == "jcc" else instruction.kind
            text = f"{mnemonic} i{instruction.targets[0]}"
        header = "" if index % self._size else f"func fn{index // self._size}\n"
        return f"{header}i{index}: {text}"


class Encoder:
    """Turns what happens into packets, with the freedoms that hardware takes."""

    def __init__(self, dice: random.Random, config: Config, defer_tips: bool):
        self._dice, self._config, self._defer_tips = dice, config, defer_tips
        self.trace = bytearray()
        self._outcomes = ""
        self._capacity = 6
        self._deferred: list[int] = []
        self._last_ip = 0
        self._open_calls = 0
        self._now = self._reported = 10**9
        self._ratio = config.nominal_ratio

    def _ip(self, packet: Callable[[int, pt.IP], bytes], address: int) -> bytes:
        form = pt.shortest_form(address, self._last_ip)
        self._last_ip = address
        return packet(address, form)

    def _cycles(self) -> bytes:
        if not self._config.cyc:
            return b""
        cycles = (self._now - self._reported) * self._ratio // self._config.nominal_ratio
        self._reported = self._now
        return pt.cyc(cycles)

    def flush(self) -> None:
        if self._outcomes:
            packet = pt.tnt if self._capacity == 6 else pt.long_tnt
            self.trace += self._cycles() + packet(self._outcomes)
        for address in self._deferred:
            self.trace += self._ip(pt.tip, address)
        self._outcomes, self._deferred = "", []
        self._capacity = 47 if self._dice.random() < 0.1 else 6

    def pass_time(self, ticks: int) -> None:
        period = self._config.tsc_ctc_ratio[0] << self._config.mtc_period
        end = self._now + ticks
        while self._config.mtc and (edge := (self._now // period + 1) * period) <= end:
            self.flush()
            self._now = edge
            self.trace += self._cycles() + pt.mtc(edge // period)
        self._now = end

    def change_frequency(self) -> None:
        self.flush()
        self.trace += self._cycles()
        self._ratio = self._dice.randint(4, 40)
        self.trace += pt.cbr(self._ratio)

    def synchronize(self, address: int | None) -> None:
        self.flush()
        self.trace += pt.PAD * self._dice.randrange(4) + pt.PSB + self._cycles()
        self._last_ip = self._open_calls = 0
        if self._config.tsc:
            self.trace += pt.tsc(self._now)
        if self._config.mtc:
            self.trace += pt.tma(*divmod(self._now, self._config.tsc_ctc_ratio[0]))
        self.trace += pt.cbr(self._ratio) + pt.mode(64)
        self.trace += (b"" if address is None else self._ip(pt.fup, address)) + pt.PSBEND

    def conditional(self, taken: bool) -> None:
        self._outcomes += "T" if taken else "N"
        if len(self._outcomes) == self._capacity:
            self.flush()

    def indirect(self, target: int, may_defer: bool = False) -> None:
        if may_defer and self._defer_tips and self._outcomes:
            self._deferred.append(target)
        else:
            self.flush()
            self.trace += self._cycles() + self._ip(pt.tip, target)

    def call(self) -> None:
        self._open_calls = min(self._open_calls + 1, RETURN_STACK_DEPTH)

    def return_to(self, target: int) -> None:
        if self._config.return_compression and self._open_calls:
            self._open_calls -= 1
            self.conditional(True)
        else:
            self.indirect(target)

    def interrupt(self, address: int) -> None:
        self.flush()
        self.trace += self._ip(pt.fup, address)

    def disable(self) -> None:
        self.flush()
        self.trace += self._cycles() + pt.pgd()

    def enable(self, address: int) -> None:
        self.trace += self._cycles() + self._ip(pt.pge, address)


@dataclass
class Run:
    trace: bytes = b""
    instructions: list[int] = field(default_factory=list)
    # As (from, to), with 0 for the outer end of a trace begin or end.
    branches: list[tuple[int, int]] = field(default_factory=list)

    @property
    def taken_branches(self) -> int:
        return sum(1 for branch in self.branches if all(branch))


class _Runner:
    def __init__(self, program: RandomProgram, code: Program, dice: random.Random,
                 encoder: Encoder):
        self.program, self.dice, self.encoder = program, dice, encoder
        self.addresses = [code[f"i{index}"] for index in range(len(program.instructions))]
        self.run = Run()
        self.at = 0
        self.callers: list[int] = []
        self.interrupted: int | None = None

    @property
    def address(self) -> int:
        return self.addresses[self.at]

    def go(self, target: int) -> int:
        self.run.branches.append((self.address, self.addresses[target]))
        self.at = target
        return self.address

    def enter(self) -> None:
        self.encoder.enable(self.address)
        self.run.branches.append((0, self.address))

    def leave(self) -> None:
        self.encoder.disable()
        self.run.branches.append((self.address, 0))

    def visit_kernel(self, resume_at: int) -> None:
        self.leave()
        self.encoder.pass_time(self.dice.randrange(2000))
        if self.dice.random() < 0.1:
            self.encoder.synchronize(None)
        self.at = resume_at
        self.enter()

    def disturb(self) -> None:
        """What can happen between two instructions."""
        self.encoder.pass_time(self.dice.randint(1, 12))
        chance = self.dice.randrange(1000)
        if chance < 3:
            self.encoder.synchronize(self.address)
        elif chance < 6:
            self.encoder.change_frequency()
        elif chance < 10:
            self.encoder.interrupt(self.address)
            self.visit_kernel(self.at)
        elif chance < 14 and self.interrupted is None:
            self.interrupted = self.at
            self.encoder.interrupt(self.address)
            self.encoder.indirect(self.go(self.program.handler))

    def execute(self) -> None:
        instruction = self.program.instructions[self.at]
        self.run.instructions.append(self.address)
        if instruction.kind.startswith("call"):
            self.callers.append(self.at + 1)
            self.encoder.call()
        match instruction.kind:
            case "jcc":
                taken = self.dice.random() < 0.5
                self.encoder.conditional(taken)
                if taken:
                    self.go(instruction.targets[0])
                else:
                    self.at += 1
            case "jmp" | "call":
                self.go(instruction.targets[0])
            case "jmp*" | "call*":
                self.encoder.indirect(self.go(self.dice.choice(instruction.targets)), True)
            case "ret":
                self.encoder.return_to(self.go(self.callers.pop()))
            case "iret":
                assert self.interrupted is not None
                self.encoder.indirect(self.go(self.interrupted))
                self.interrupted = None
            case "syscall":
                self.visit_kernel(self.at + 1)
            case _:
                self.at += 1


def random_run(program: RandomProgram, code: Program, seed: int, config: Config, *,
               length: int = 4000, defer_tips: bool = False) -> Run:
    """`code` is the program's source, assembled. The run is `length` instructions long."""
    dice = random.Random(seed)
    runner = _Runner(program, code, dice, Encoder(dice, config, defer_tips))
    runner.encoder.synchronize(None)
    runner.enter()
    for _ in range(length):
        runner.disturb()
        runner.execute()
    runner.encoder.interrupt(runner.address)
    runner.leave()
    runner.run.trace = bytes(runner.encoder.trace)
    return runner.run
