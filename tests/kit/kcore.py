"""Copies of the kernel's memory, as `perf record --kcore` keeps them."""

import struct
from collections.abc import Mapping


def core_file(segments: Mapping[int, bytes]) -> bytes:
    """A page for each of the addresses."""
    core, x86_64, load, rwx = 4, 62, 1, 7
    header = struct.pack("<4s3B9xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, core, x86_64, 1, 0, 64, 0, 0,
                         64, 56, len(segments), 0, 0, 0)
    for index, address in enumerate(segments, 1):
        header += struct.pack("<II6Q", load, rwx, index * 0x1000, address, 0, *[0x1000] * 3)
    return b"".join(page.ljust(0x1000, b"\xcc") for page in [header, *segments.values()])
