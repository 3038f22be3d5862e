"""Random Arm programs, and random runs of them as ETMv4 or ETE, with the path that they took."""

import random
from dataclasses import dataclass, field
from enum import Enum, auto

from kit import etm
from kit.asm import Program
from kit.etm import Cause, Form, Isa
from kit.etm_recording import PID, Config

FUNCTIONS = 8
RETURN_STACK_DEPTH = 15
CYCLE_THRESHOLD = 16


class Kind(Enum):
    PLAIN = auto()
    # Has an atom, but goes on to the next instruction.
    BARRIER = auto()
    SYSTEM_CALL = auto()
    CONDITIONAL = auto()
    JUMP = auto()
    CALL = auto()
    INDIRECT_JUMP = auto()
    INDIRECT_CALL = auto()
    RETURN = auto()
    CONDITIONAL_RETURN = auto()


_WEIGHTS = [40, 1, 1, 16, 2, 5, 2, 2, 1, 2]
_A32 = {
    Kind.PLAIN: ["nop", "add r0, r1, r2", "ldr r0, [pc, #8]", "push {r4, lr}", "pop {r4, r5}",
                 "movw r3, #0xffff", "mov r0, pc", "dmb", "it eq|moveq r0, r1"],
    Kind.BARRIER: ["isb"],
    Kind.SYSTEM_CALL: ["svc 0"],
    Kind.CONDITIONAL: ["bne {}", "bhi {}", "itt lt|addlt r0, r1|blt {}"],
    Kind.JUMP: ["b {}"],
    Kind.CALL: ["bl {}"],
    Kind.INDIRECT_JUMP: ["bx r3", "ldr pc, [r0, #4]", "mov pc, r2"],
    Kind.INDIRECT_CALL: ["blx r3"],
    Kind.RETURN: ["bx lr", "pop {r4, pc}", "pop {r4, r8, pc}", "ldr pc, [sp], #4"],
    Kind.CONDITIONAL_RETURN: ["it eq|bxeq lr", "it ne|popne {r4, pc}"],
}
_A64 = {
    Kind.PLAIN: ["nop", "add x0, x1, x2", "ldr x0, [sp]", "adr x1, .", "dmb ish", "paciasp",
                 "bti c", "csel x0, x1, x2, eq", "mrs x0, tpidr_el0"],
    Kind.BARRIER: ["isb"],
    Kind.SYSTEM_CALL: ["svc 0"],
    Kind.CONDITIONAL: ["b.ne {}", "cbz x0, {}", "cbnz w1, {}", "tbz x2, 40, {}", "tbnz w3, 1, {}"],
    Kind.JUMP: ["b {}"],
    Kind.CALL: ["bl {}"],
    Kind.INDIRECT_JUMP: ["br x16", "br x3"],
    Kind.INDIRECT_CALL: ["blr x8"],
    Kind.RETURN: ["ret", "ret x1"],
}


@dataclass
class Instruction:
    kind: Kind
    isa: Isa
    text: str
    # The index of a direct branch's target.
    target: int = 0
    # Whether it is in an IT block, which no branch may enter.
    guarded: bool = False


class RandomProgram:
    """A64 or, with `aarch32`, A32 and T32 functions that call each other."""

    def __init__(self, seed: int, *, aarch32: bool = False, longest: int = 90):
        self._random = random.Random(seed)
        self._longest = longest
        self.instructions: list[Instruction] = []
        self.entries: list[int] = []
        for number in range(FUNCTIONS):
            self._add_function([Isa.A32, Isa.T32][number % 2] if aarch32 else Isa.A64)
        self.targets = [index for index, each in enumerate(self.instructions) if not each.guarded]
        for start, end in zip(self.entries, [*self.entries[1:], len(self.instructions)]):
            self._aim_branches(start, end)

    def _add_function(self, isa: Isa) -> None:
        self.entries.append(len(self.instructions))
        texts = _A64 if isa == Isa.A64 else _A32
        kinds = self._random.choices(list(Kind), _WEIGHTS, k=self._random.randint(5, self._longest))
        for kind in (kind for kind in [*kinds, Kind.RETURN] if kind in texts):
            # Only T32 has an IT instruction.
            *before, last = self._random.choice(texts[kind]).split("|")
            parts = [(Kind.PLAIN, text) for text in before if isa == Isa.T32] + [(kind, last)]
            self.instructions += [Instruction(each, isa, text, guarded=place > 0)
                                  for place, (each, text) in enumerate(parts)]

    def _aim_branches(self, start: int, end: int) -> None:
        for index in range(start, end):
            branch = self.instructions[index]
            if branch.kind == Kind.CALL:
                branch.target = self._random.choice(self.entries)
                if self.instructions[branch.target].isa != branch.isa:
                    branch.text = "blx {}"
            elif branch.kind in (Kind.CONDITIONAL, Kind.JUMP):
                # Jumps go forward, so that no loop is without a way out.
                first = index + 1 if branch.kind == Kind.JUMP else start
                reachable = [at for at in self.targets if first <= at < end]
                branch.target = self._random.choice(reachable)

    @property
    def source(self) -> str:
        modes = {Isa.A64: "", Isa.A32: ".balign 4; .arm", Isa.T32: ".thumb"}
        text = []
        for index, each in enumerate(self.instructions):
            if index in self.entries:
                text += [modes[each.isa], f"func f{index}"]
            target = f"{'f' if each.kind == Kind.CALL else 'i'}{each.target}"
            text.append(f"i{index}: {each.text.replace('{}', target)}")
        return "\n".join(text)


class _Unit:
    """A trace unit, with the state from which it compresses."""

    def __init__(self, config: Config, chance: random.Random):
        self.config, self.chance = config, chance
        self.packets: list[bytes] = []
        self.returns: list[int] = []
        self._history: list[tuple[int, Isa]] = []
        self._atoms = ""
        self._uncommitted = 0
        self._time = 1_000_000
        self._sent_time = 0

    def send(self, packet: bytes) -> None:
        self.packets += [etm.atoms(self._atoms), packet]
        self._atoms = ""

    def sync(self) -> None:
        self.commit()
        self.send(etm.sync(cycle_threshold=CYCLE_THRESHOLD if self.config.cycle_counts else None))
        self._history, self.returns, self._sent_time = [], [], 0

    def context(self, address: int, isa: Isa) -> None:
        self.send(etm.address_with_context(address, PID, isa=isa))
        self._history.insert(0, (address, isa))
        self.returns = []
        self.timestamp()

    def address(self, address: int, isa: Isa) -> bytes:
        if (address, isa) in self._history[:3]:
            packet = etm.exact_match(self._history.index((address, isa)))
        else:
            least = etm.shortest_form(address, self._history[0][0], isa)
            forms = [form for form in Form if least <= form <= (8 if isa == Isa.A64 else 4)]
            packet = etm.address(address, isa, self.chance.choice([least, *forms]))
        self._history[:] = [(address, isa), *self._history[:2]]
        return packet

    def atom(self, taken: bool, *, guessed: bool = False) -> None:
        speculates = self.config.speculation > 0
        if speculates and self.chance.random() < 0.1:
            wrong_path = self.chance.choices("EN", k=self.chance.randint(1, 5))
            self._atoms += "".join(wrong_path)
            self.send(etm.cancel(len(wrong_path)))
        mispredicted = speculates and guessed and self.chance.random() < 0.2
        self._atoms += "NE"[taken != mispredicted]
        if mispredicted:
            self.send(etm.mispredict())
        self._uncommitted += 1
        if self._uncommitted > self.chance.randrange(30):
            self.commit()

    def exception(self, cause: Cause, address: int, isa: Isa) -> None:
        self.send(etm.exception(cause, self.address(address, isa)))
        self._uncommitted += 1
        self.commit()

    def commit(self) -> None:
        if self.config.speculation and self._uncommitted:
            self.send(etm.commit(self._uncommitted))
        self._uncommitted = 0

    def timestamp(self) -> None:
        if self.config.timestamps:
            self._time += self.chance.choice([1, 3, 40, 500, 20_000])
            size = -(-(self._time ^ self._sent_time).bit_length() // 7) if self._sent_time else 9
            self.send(etm.timestamp(self._time, size))
            self._sent_time = self._time

    def cycle_count(self) -> None:
        if self.config.cycle_counts:
            self.send(self.chance.choice([etm.cycle_count(300), etm.cycle_count2(9),
                                          etm.cycle_count3(2), etm.cycle_count(None)]))


@dataclass
class Run:
    """In `branches`, 0 stands for the outer end of a trace begin or end."""

    packets: list[bytes]
    instructions: list[int] = field(default_factory=list)
    branches: list[tuple[int, int]] = field(default_factory=list)

    @property
    def taken_branches(self) -> int:
        return sum(0 not in branch for branch in self.branches)


class _Core:
    def __init__(self, program: RandomProgram, code: Program, seed: int, config: Config):
        self.program, self.code, self.chance = program, code, random.Random(seed)
        self.unit = _Unit(config, self.chance)
        self.run = Run(self.unit.packets)
        self.calls: list[int] = []
        self.at = 0

    def place(self) -> tuple[int, Isa]:
        return self.code[f"i{self.at}"], self.program.instructions[self.at].isa

    def trace_on(self) -> None:
        self.unit.send(etm.TRACE_ON)
        self.unit.context(*self.place())
        self.run.branches.append((0, self.place()[0]))

    def leave(self, cause: Cause) -> None:
        self.unit.exception(cause, *self.place())
        source = self.run.instructions[-1] if cause == Cause.CALL else self.place()[0]
        self.run.branches.append((source, 0))

    def step(self) -> Kind:
        instruction = self.program.instructions[self.at]
        kind = instruction.kind
        self.run.instructions.append(self.place()[0])
        self.at += 1
        if kind not in (Kind.PLAIN, Kind.SYSTEM_CALL):
            taken = (kind not in (Kind.CONDITIONAL, Kind.CONDITIONAL_RETURN)
                     or self.chance.random() < 0.5)
            self.unit.atom(taken, guessed=kind == Kind.CONDITIONAL)
            if taken and kind != Kind.BARRIER:
                self._branch(instruction)
        return kind

    def _branch(self, instruction: Instruction) -> None:
        kind, following = instruction.kind, self.at
        if kind in (Kind.CONDITIONAL, Kind.JUMP, Kind.CALL):
            self.at = instruction.target
        else:
            self._branch_indirectly(kind)
        if kind in (Kind.CALL, Kind.INDIRECT_CALL):
            self.calls.append(following)
            self.unit.returns = [*self.unit.returns, following][-RETURN_STACK_DEPTH:]
        self.run.branches.append((self.run.instructions[-1], self.place()[0]))

    def _branch_indirectly(self, kind: Kind) -> None:
        returns = kind in (Kind.RETURN, Kind.CONDITIONAL_RETURN) and self.calls
        self.at = self.calls.pop() if returns else self.chance.choice(self.program.targets)
        if returns and self.unit.config.return_stack and self.unit.returns[-1:] == [self.at]:
            self.unit.returns.pop()
        else:
            self.unit.send(self.unit.address(*self.place()))

    def between_elements(self) -> None:
        draw = self.chance.random()
        if draw < 0.06:
            self.unit.timestamp()
        elif draw < 0.12:
            self.unit.cycle_count()
        elif draw < 0.125:
            self.unit.sync()
            self.unit.context(*self.place())


def random_run(program: RandomProgram, code: Program, seed: int, config: Config, *,
               steps: int = 3000, interrupts_anywhere: bool = False) -> Run:
    """A user-space trace. Only `interrupts_anywhere` puts interrupts right behind branches."""
    core = _Core(program, code, seed, config)
    core.unit.sync()
    core.trace_on()
    while True:
        kind = core.step()
        if kind == Kind.PLAIN and len(core.run.instructions) >= steps:
            core.leave(Cause.IRQ)
            return core.run
        interrupted = (kind == Kind.PLAIN or interrupts_anywhere) and core.chance.random() < 0.01
        if kind == Kind.SYSTEM_CALL or interrupted:
            core.leave(Cause.CALL if kind == Kind.SYSTEM_CALL else Cause.IRQ)
            core.trace_on()
        elif kind != Kind.PLAIN:
            core.between_elements()
