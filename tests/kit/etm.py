"""ETMv4 and ETE packets, and CoreSight frames. A trace is the sum or a list of packets' bytes."""

from collections.abc import Iterable
from enum import IntEnum

ASYNC = bytes(11) + b"\x80"
DISCARD = b"\x00\x03"
OVERFLOW = b"\x00\x05"
TRACE_ON = b"\x04"
IGNORE = b"\x70"
SAME_CONTEXT = b"\x80"
# Only in ETMv4, and the first only for M-profile.
FUNCTION_RETURN = b"\x05"
EXCEPTION_RETURN = b"\x07"
# Only in ETE.
TRANSACTION_START = b"\x0a"
TRANSACTION_COMMIT = b"\x0b"
TRANSACTION_FAILURE = b"\x06\x31\x70"
TIMESTAMP_MARKER = b"\x88"
# Not the header of any packet.
BAD = b"\x84"

FRAME_SYNC = b"\xff\xff\xff\x7f"
HALF_SYNC = b"\xff\x7f"


class Isa(IntEnum):
    A64 = 0
    A32 = 1
    T32 = 2


class Form(IntEnum):
    """How many of an address's bytes a packet carries. The rest come from the last one."""

    SHORT1 = 1
    SHORT2 = 2
    LONG32 = 4
    LONG64 = 8


class Cause(IntEnum):
    """The kinds of exception of the A and R profiles."""

    RESET = 0
    DEBUG_HALT = 1
    CALL = 2
    TRAP = 3
    SYSTEM_ERROR = 4
    INSTRUCTION_DEBUG = 6
    DATA_DEBUG = 7
    ALIGNMENT = 10
    INSTRUCTION_FAULT = 11
    DATA_FAULT = 12
    IRQ = 14
    FIQ = 15


def _le(value: int, size: int) -> bytes:
    return (value % (1 << 8 * size)).to_bytes(size, "little")


def _count(value: int) -> bytes:
    """Seven bits a byte, with the top bit set in all but the last."""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + _count(value >> 7)


def _atom_headers() -> dict[str, int]:
    headers = {"NEEE": 0xdc, "NNNN": 0xdd, "NENE": 0xde, "ENEN": 0xdf,
               "NNNNN": 0xd5, "NENEN": 0xd6, "ENENE": 0xd7, "NEEEE": 0xf5}
    for length, first in ((1, 0xf6), (2, 0xd8), (3, 0xf8)):
        for bits in range(1 << length):
            headers["".join("NE"[bits >> i & 1] for i in range(length))] = first + bits
    for more in range(21):
        headers["E" * (3 + more) + "E"] = 0xc0 + more
        headers["E" * (3 + more) + "N"] = 0xe0 + more
    return headers


# Each sequence of atoms that one packet can hold, the oldest first. E is taken and N is not.
ATOM_HEADERS = _atom_headers()


def atoms(outcomes: str) -> bytes:
    """Any sequence of E and N, each packet holding as many as it can."""
    packets = bytearray()
    while outcomes:
        length = next(n for n in range(min(len(outcomes), 24), 0, -1)
                      if outcomes[:n] in ATOM_HEADERS)
        packets.append(ATOM_HEADERS[outcomes[:length]])
        outcomes = outcomes[length:]
    return bytes(packets)


def trace_info(*, cycle_threshold: int | None = None, uncommitted: int = 0,
               in_transaction: bool = False) -> bytes:
    counts_cycles = cycle_threshold is not None
    sections = bytes([counts_cycles | in_transaction << 6])
    if uncommitted:
        sections += _count(uncommitted)
    if cycle_threshold is not None:
        sections += _count(cycle_threshold)
    return bytes([0x01, 1 | bool(uncommitted) << 2 | counts_cycles << 3]) + sections


def sync(*, cycle_threshold: int | None = None) -> bytes:
    return ASYNC + trace_info(cycle_threshold=cycle_threshold)


def shortest_form(address: int, last: int, isa: Isa = Isa.A64) -> Form:
    """The form that hardware picks, given the last address that it sent."""
    low = 8 if isa == Isa.T32 else 9
    kept = {Form.SHORT1: low, Form.SHORT2: low + 8, Form.LONG32: 32, Form.LONG64: 64}
    return next(form for form, bits in kept.items() if address >> bits == last >> bits)


def _address_bytes(address: int, isa: Isa, form: Form) -> bytes:
    aligned = address >> (1 if isa == Isa.T32 else 2)
    if form == Form.SHORT1:
        return bytes([aligned & 0x7f])
    if form == Form.SHORT2:
        return bytes([aligned & 0x7f | 0x80, aligned >> 7 & 0xff])
    second = aligned >> 7 & (0xff if isa == Isa.T32 else 0x7f)
    return bytes([aligned & 0x7f, second]) + _le(address >> 16, form - 2)


def _with_address(headers: tuple[int, int, int], address: int, isa: Isa,
                  form: Form | None) -> bytes:
    """`headers` are those of the short, 32-bit and 64-bit forms, outside T32."""
    form = form or (Form.LONG64 if isa == Isa.A64 else Form.LONG32)
    return bytes([headers[form // 4] + (isa == Isa.T32)]) + _address_bytes(address, isa, form)


def address(target: int, isa: Isa = Isa.A64, form: Form | None = None) -> bytes:
    return _with_address((0x95, 0x9a, 0x9d), target, isa, form)


def exact_match(age: int) -> bytes:
    """One of the last three addresses again. The newest is 0."""
    return bytes([0x90 + age])


def source_address(branch: int, isa: Isa = Isa.A64, form: Form | None = None) -> bytes:
    """ETE: the branch at this address was taken, and none on the way to it."""
    return _with_address((0xb4, 0xb6, 0xb8), branch, isa, form)


def source_match(age: int) -> bytes:
    return bytes([0xb0 + age])


def q(count: int, target: int | None = None, isa: Isa = Isa.A64,
      form: Form = Form.LONG32) -> bytes:
    """So many instructions ran by some path. Without a `target`, an address packet follows."""
    if target is None:
        return b"\xac" + _count(count)
    return _with_address((0xa5, 0xaa, 0), target, isa, form) + _count(count)


def q_match(count: int, age: int) -> bytes:
    return bytes([0xa0 + age]) + _count(count)


def _context_bytes(isa: Isa, el: int, tid: int | None, vmid: int | None, vmid_size: int) -> bytes:
    non_secure = 1 << 5
    info = (el | (isa == Isa.A64) << 4 | non_secure | (vmid is not None) << 6
            | (tid is not None) << 7)
    return (bytes([info]) + (b"" if vmid is None else _le(vmid, vmid_size))
            + (b"" if tid is None else _le(tid, 4)))


def context(tid: int | None = None, *, isa: Isa = Isa.A64, el: int = 0, vmid: int | None = None,
            vmid_size: int = 4) -> bytes:
    return b"\x81" + _context_bytes(isa, el, tid, vmid, vmid_size)


def address_with_context(target: int, tid: int | None = None, *, isa: Isa = Isa.A64, el: int = 0,
                         vmid: int | None = None, vmid_size: int = 4,
                         form: Form | None = None) -> bytes:
    return (_with_address((0, 0x82, 0x85), target, isa, form)
            + _context_bytes(isa, el, tid, vmid, vmid_size))


def resume(target: int, tid: int | None = None, *, isa: Isa = Isa.A64, el: int = 0) -> bytes:
    """Tracing comes on at this address."""
    return TRACE_ON + address_with_context(target, tid, isa=isa, el=el)


def begin(target: int, tid: int | None = None, *, isa: Isa = Isa.A64, el: int = 0,
          time: int | None = None) -> bytes:
    """How a fragment starts."""
    return sync() + resume(target, tid, isa=isa, el=el) + (b"" if time is None else timestamp(time))


def exception(cause: int, return_to: int | bytes, isa: Isa = Isa.A64, *,
              at_target: bool = False) -> bytes:
    """
    `return_to` is the preferred return address, or its packet. With `at_target`, it is also where
    the last branch went, which has no address packet of its own.
    """
    first = (0x40 if at_target else 0x01) | (cause & 0x1f) << 1
    header = bytes([0x06, first | 0x80, cause >> 5] if cause >> 5 else [0x06, first])
    return header + (address(return_to, isa) if isinstance(return_to, int) else return_to)


def timestamp(value: int, size: int = 9, *, cycles: int | None = None) -> bytes:
    """With a `size` under 9 bytes, it replaces 7 bits a byte of the last one."""
    groups = [value >> 7 * i & 0x7f for i in range(8)] + [value >> 56]
    body = bytes([group | 0x80 for group in groups[:size - 1]] + [groups[size - 1]])
    return b"\x02" + body if cycles is None else b"\x03" + body + _count(cycles)


def cycle_count(cycles: int | None, *, commits: int | None = None) -> bytes:
    """Format 1. `cycles` are those over the threshold. `commits` go with TRCIDR0.COMMOPT at 0."""
    return (bytes([0x0e + (cycles is None)]) + (b"" if commits is None else _count(commits))
            + (b"" if cycles is None else _count(cycles)))


def cycle_count2(cycles: int, *, commits: int = 1) -> bytes:
    return bytes([0x0c, commits - 1 << 4 | cycles])


def cycle_count3(cycles: int, *, commits: int = 1) -> bytes:
    return bytes([0x10 | commits - 1 << 2 | cycles])


def commit(count: int) -> bytes:
    return b"\x2d" + _count(count)


def cancel(count: int, *, mispredict: bool = False) -> bytes:
    return bytes([0x2e + mispredict]) + _count(count)


# The atoms that a packet adds before it cancels or mispredicts.
_LEADING_ATOMS = ["", "E", "EE", "N"]


def mispredict(after: str = "") -> bytes:
    return bytes([0x30 + _LEADING_ATOMS.index(after)])


def cancel_and_mispredict(count: int, after: str = "") -> bytes:
    """Format 2 for one element, and format 3 for two to five."""
    leading = _LEADING_ATOMS.index(after)
    return bytes([0x34 + leading if count == 1 else 0x38 + (count - 2 << 1) + leading])


def event(mask: int) -> bytes:
    return bytes([0x70 | mask])


def instrumentation(value: int, el: int = 0) -> bytes:
    return bytes([0x09, el]) + _le(value, 8)


def frames(pieces: Iterable[tuple[int, bytes]], *, padding_frame: bool = True) -> bytes:
    """The formatter's output for (trace id, bytes) in turn. Id 0 fills up the last frame."""
    stream = [(source, byte) for source, data in pieces for byte in data]
    size = len(stream)
    stream += [(0, 0)] * 16
    output, at, current = bytearray(), 0, -1
    while at < size:
        flags = 0
        for slot in range(8):
            (source, byte), (following, next_byte) = stream[at:at + 2]
            if source != current:
                output += bytes([source << 1 | 1, byte][:1 if slot == 7 else 2])
                at, current = at + (slot != 7), source
            elif slot == 7:
                output.append(byte & 0xfe)
                flags, at = flags | (byte & 1) << slot, at + 1
            elif following != current:
                # An id cannot stand in an odd place, so it goes first and takes effect late.
                output += bytes([following << 1 | 1, byte])
                flags, at, current = flags | 1 << slot, at + 1, following
            else:
                output += bytes([byte & 0xfe, next_byte])
                flags, at = flags | (byte & 1) << slot, at + 2
        output.append(flags)
    return bytes(output) + (b"\x01" + bytes(15) if padding_frame else b"")


def through_port(framed: bytes, sync_every: int = 4) -> bytes:
    """Frames as a TPIU sends them, with a sync pattern before one in `sync_every`."""
    return b"".join((FRAME_SYNC if at // 16 % sync_every == 0 else b"") + framed[at:at + 16]
                    for at in range(0, len(framed), 16))
