"""
An Arm recording with the timing packets of real hardware, made from the path of one that has few.

Linux has the trace unit give timestamps as often as it can. On an N1SDP one follows five in eight
packets of atoms or their addresses, and a fifth of them repeat the last. With `cycacc` and a low
`cc_threshold`, cycle counts come about as often.
"""

import random
import re
import struct
from collections.abc import Iterable, Iterator

from kit import etm
from kit.etm_recording import Config, EtmRecording
from kit.perfdata import Clock, Record

CLOCK = Clock(mult=20)
THRESHOLD = 4
# The packets that the made cases have. A timestamp is group 1, and a Trace Info is group 2.
PACKET = re.compile(rb"(?s)(\x02[\x80-\xff]{0,8}.)|(\x01\x01\x00)|\x00{11}\x80|\x04"
                    rb"|\x85.{8}(?:[\x80-\xff].{4}|.)"
                    rb"|(?:[\xc0-\xff]|\x06.)"
                    rb"(?:[\x90-\x92]|\x95[\x80-\xff]?.|\x9a.{4}|\x9d.{8})?")


def _unframed(frames: bytes) -> bytes:
    """The frames have one source, and then padding."""
    trace, is_padding = bytearray(), False
    for at in range(0, len(frames), 16):
        for slot in range(8):
            first, flag = frames[at + 2 * slot], frames[at + 15] >> slot & 1
            second = frames[at + 2 * slot + 1:at + min(2 * slot + 2, 15)]
            if first & 1:
                trace += b"" if (is_padding if flag else first == 1) else second
                is_padding = first == 1
            elif not is_padding:
                trace.append(first | flag)
                trace += second
    return bytes(trace)


def _with_timing(trace: bytes, ticks: int) -> tuple[bytes, int]:
    """Also gives the time that it ends at."""
    chance = random.Random(ticks).random
    counts = [etm.cycle_count3(1), etm.cycle_count3(3), etm.cycle_count2(9), etm.cycle_count(40)]
    timed = bytearray()
    for packet in PACKET.finditer(trace):
        if packet[2]:
            timed += etm.trace_info(cycle_threshold=THRESHOLD)
        elif not packet[1]:
            timed += packet[0]
        if packet[0][0] == 0x85:
            timed += etm.timestamp(ticks)
        elif packet[0][0] >= 0xc0:
            if chance() < 0.5:
                timed += counts[int(chance() * len(counts))]
            if chance() < 0.625:
                last, ticks = ticks, ticks + int(chance() * 5)
                size = ((last ^ ticks).bit_length() + 6) // 7
                timed += etm.timestamp(ticks, size) if size > 1 else bytes([2, ticks & 0x7f])
    return bytes(timed), ticks


def _fragments(records: Iterable[tuple[int, bytes, bytes]]) -> Iterator[bytes]:
    """Those of the first buffer."""
    places = []
    for kind, body, trace in records:
        if kind == Record.AUX:
            places.append(struct.unpack_from("<QQ", body))
        elif kind == Record.AUXTRACE:
            yield from (trace[offset:offset + size] for offset, size in places)
            return


def densely_timed(records: list[tuple[int, bytes, bytes]]) -> EtmRecording:
    """Takes the kind, the body and the trace of each record of a recording of one thread."""
    mappings = [body for kind, body, _ in records if kind == Record.MMAP2]
    pid, = struct.unpack_from("<I", mappings[0])
    recording = EtmRecording(Config("ete", timestamps=True, clock=CLOCK, cycle_counts=True,
                                    framed=False), threads=[pid])
    recording.start(pid=pid, time=1)
    for body in mappings:
        recording.mmap2(pid, body[64:].split(b"\0")[0].decode(),
                        *struct.unpack_from("<8xQQQ", body), time=2)
    ticks = 1 << 36
    for frames in _fragments(records):
        trace, ticks = _with_timing(_unframed(frames), ticks + 1000)
        recording.fragment([trace], pid=pid, time=CLOCK.ns(ticks + 1))
    return recording
