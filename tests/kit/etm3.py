"""The few packets of ETMv3 and PTM that a path needs, for a unit that traces 32-bit context ids."""

from kit.etm import Isa

ASYNC = bytes(5) + b"\x80"
_TRACE_ON = 0x21


def _sync_fields(target: int, tid: int, isa: Isa) -> tuple[bytes, bytes, bytes]:
    return ((target | (isa == Isa.T32)).to_bytes(4, "little"), bytes([_TRACE_ON]),
            tid.to_bytes(4, "little"))


def etm3_begin(target: int, tid: int, isa: Isa = Isa.A32) -> bytes:
    return ASYNC + b"\x08" + b"".join(reversed(_sync_fields(target, tid, isa)))


def ptm_begin(target: int, tid: int, isa: Isa = Isa.A32) -> bytes:
    return ASYNC + b"\x08" + b"".join(_sync_fields(target, tid, isa))


def etm3_atoms(outcomes: str) -> bytes:
    """One for every instruction, branch or not."""
    return bytes({"E": 0x84, "N": 0xc0}[outcome] for outcome in outcomes)


def ptm_atoms(outcomes: str) -> bytes:
    """One for every branch that has no address packet."""
    return bytes({"E": 0x84, "N": 0x86}[outcome] for outcome in outcomes)


def branch(target: int, isa: Isa = Isa.A32) -> bytes:
    """The longest form, which is the same in both protocols."""
    aligned, marker = (target >> 1, 0x10) if isa == Isa.T32 else (target >> 2, 0x08)
    bits = aligned << 1 | 1
    return bytes([*(bits >> 7 * i & 0x7f | 0x80 for i in range(4)), bits >> 28 | marker])
