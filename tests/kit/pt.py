"""Intel PT packets. Each function gives one packet's bytes, so a trace is their sum or a list."""

from enum import IntEnum

PAD = b"\x00"
PSB = b"\x02\x82" * 8
PSBEND = b"\x02\x23"
OVF = b"\x02\xf3"
TRACE_STOP = b"\x02\x83"
# Not the header of any packet.
BAD = b"\x02\xff"


class IP(IntEnum):
    """How much of an address a packet carries. The rest comes from the last one."""

    NONE = 0
    LOW16 = 1
    LOW32 = 2
    SIGNED48 = 3
    LOW48 = 4
    FULL = 6


_IP_BYTES = {IP.NONE: 0, IP.LOW16: 2, IP.LOW32: 4, IP.SIGNED48: 6, IP.LOW48: 6, IP.FULL: 8}


def _le(value: int, size: int) -> bytes:
    return (value & ((1 << 8 * size) - 1)).to_bytes(size, "little")


def shortest_form(address: int, last: int) -> IP:
    """The form that hardware picks, given the last address that it sent."""
    if address >> 16 == last >> 16:
        return IP.LOW16
    if address >> 32 == last >> 32:
        return IP.LOW32
    return _standalone_form(address)


def _standalone_form(address: int) -> IP:
    return IP.SIGNED48 if address >> 47 in (0, 0x1ffff) else IP.FULL


def _with_ip(opcode: int, address: int | None, form: IP | None) -> bytes:
    if address is None:
        return bytes([opcode])
    if form is None:
        form = _standalone_form(address)
    return bytes([opcode | form << 5]) + _le(address, _IP_BYTES[form])


def tip(address: int | None, form: IP | None = None) -> bytes:
    return _with_ip(0x0d, address, form)


def pge(address: int | None, form: IP | None = None) -> bytes:
    return _with_ip(0x11, address, form)


def pgd(address: int | None = None, form: IP | None = None) -> bytes:
    return _with_ip(0x01, address, form)


def fup(address: int | None, form: IP | None = None) -> bytes:
    return _with_ip(0x1d, address, form)


def _tnt_bits(outcomes: str) -> int:
    return int("1" + outcomes.replace("T", "1").replace("N", "0"), 2)


def tnt(outcomes: str) -> bytes:
    """As many short packets as a string such as "TTN", oldest branch first, needs."""
    return bytes(_tnt_bits(outcomes[i:i + 6]) << 1 for i in range(0, len(outcomes), 6))


def long_tnt(outcomes: str) -> bytes:
    assert len(outcomes) <= 47
    return b"\x02\xa3" + _le(_tnt_bits(outcomes), 6)


def mode(bits: int = 64, interrupts: bool = False) -> bytes:
    """MODE.Exec."""
    return bytes([0x99, {16: 0, 64: 1, 32: 2}[bits] | interrupts << 2])


def tsx(inside: bool = False, abort: bool = False) -> bytes:
    """MODE.TSX."""
    return bytes([0x99, 0x20 | inside | abort << 1])


def pip(cr3: int, guest: bool = False) -> bytes:
    return b"\x02\x43" + _le(cr3 >> 5 << 1 | guest, 6)


def vmcs(address: int) -> bytes:
    return b"\x02\xc8" + _le(address >> 12, 5)


def tsc(ticks: int) -> bytes:
    return b"\x19" + _le(ticks, 7)


def tma(ctc: int, fast_counter: int = 0) -> bytes:
    return b"\x02\x73" + _le(ctc, 2) + b"\x00" + _le(fast_counter & 0x1ff, 2)


def mtc(value: int) -> bytes:
    return b"\x59" + _le(value, 1)


def cyc(cycles: int) -> bytes:
    rest = cycles >> 5
    packet = [(cycles & 0x1f) << 3 | bool(rest) << 2 | 3]
    while rest:
        packet.append((rest & 0x7f) << 1 | bool(rest >> 7))
        rest >>= 7
    return bytes(packet)


def cbr(ratio: int) -> bytes:
    return b"\x02\x03" + _le(ratio, 2)


def ptw(payload: int, size: int = 8, ip: bool = False) -> bytes:
    """Here and below, `ip` promises that a FUP follows."""
    return bytes([0x02, 0x12 | (size == 8) << 5 | ip << 7]) + _le(payload, size)


def exstop(ip: bool = False) -> bytes:
    return bytes([0x02, 0x62 | ip << 7])


def mwait(hints: int, extensions: int = 0) -> bytes:
    return b"\x02\xc2" + _le(hints, 4) + _le(extensions, 4)


def pwre(state: int, substate: int = 0, hardware: bool = False) -> bytes:
    return bytes([0x02, 0x22, hardware << 7, state << 4 | substate])


def pwrx(last: int, deepest: int, wake_reason: int) -> bytes:
    return b"\x02\xa2" + _le(wake_reason << 8 | last << 4 | deepest, 5)


def mnt(payload: int) -> bytes:
    return b"\x02\xc3\x88" + _le(payload, 8)


def bbp(kind: int, item_size: int = 8) -> bytes:
    return bytes([0x02, 0x63, (item_size == 4) << 7 | kind])


def bip(item: int, payload: int, size: int = 8) -> bytes:
    return bytes([item << 3 | 4]) + _le(payload, size)


def bep(ip: bool = False) -> bytes:
    return bytes([0x02, 0x33 | ip << 7])


def cfe(kind: int, vector: int = 0, ip: bool = False) -> bytes:
    return bytes([0x02, 0x13, ip << 7 | kind, vector])


def evd(kind: int, payload: int) -> bytes:
    return bytes([0x02, 0x53, kind]) + _le(payload, 8)


def trig(triggers: int, ip: bool = False, count: int | None = None,
         multiple: bool = False) -> bytes:
    head = bytes([0xd9, ip << 7 | (count is not None) << 6 | multiple << 5, triggers])
    return head if count is None else head + _le(count, 2)


def psb(*status: bytes, ip: int | None = None, bits: int = 64) -> bytes:
    """A whole PSB+. It has a FUP if `ip` is given, which says that tracing is on."""
    return PSB + b"".join(status) + mode(bits) + (b"" if ip is None else fup(ip)) + PSBEND


def begin(address: int, *status: bytes, bits: int = 64) -> bytes:
    """A PSB+ with tracing off, and then tracing starts at `address`."""
    return PSB + b"".join(status) + PSBEND + mode(bits) + pge(address)
