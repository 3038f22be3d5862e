"""Copies of the kernel's memory, as `perf record --kcore` keeps them."""

import struct
from collections.abc import Mapping
from pathlib import Path

from kit import pt
from kit.pt_recording import PID, Config, PtRecording

KERNEL = 0xffffffff81000000
MODULE = 0xffffffffc0000000
KERNEL_ID = bytes(range(20))


def core_file(segments: Mapping[int, bytes]) -> bytes:
    """A page for each of the addresses."""
    core, x86_64, load, rwx = 4, 62, 1, 7
    header = struct.pack("<4s3B9xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, core, x86_64, 1, 0, 64, 0, 0,
                         64, 56, len(segments), 0, 0, 0)
    for index, address in enumerate(segments, 1):
        header += struct.pack("<II6Q", load, rwx, index * 0x1000, address, 0, *[0x1000] * 3)
    return b"".join(page.ljust(0x1000, b"\xcc") for page in [header, *segments.values()])


def kallsyms(text_address: int) -> str:
    return (f"{text_address:x} T _text\n{text_address + 0x10:x} T schedule\n"
            f"{text_address + 0x1000:x} T _etext\n{MODULE:x} t probe\t[my_driver]\n")


def map_kernel(recording: PtRecording) -> None:
    recording.mmap(-1, "[kernel.kallsyms]_text", KERNEL, 0x1000, KERNEL, tid=0, kernel=True)
    recording.mmap(-1, "/lib/modules/my-driver.ko", MODULE, 0x1000, tid=0, kernel=True)
    recording.add_build_id("[kernel.kallsyms]", KERNEL_ID, kernel=True)


def kcore_recording(folder: Path, module_address: int) -> Path:
    """schedule() calls the module, which jumps on through a register."""
    recording = PtRecording(Config(kernel=True))
    map_kernel(recording)
    recording.auxtrace(pt.begin(KERNEL + 0x10, pt.tsc(1000)) + pt.pgd(), tid=PID)
    recording.write(folder / "data")
    copies = folder / "kcore_dir"
    copies.mkdir()
    call = b"\xe8" + struct.pack("<i", MODULE - (KERNEL + 0x15))
    (copies / "kcore").write_bytes(core_file({KERNEL: bytes(16) + call, MODULE: b"\x90\xff\xe0"}))
    (copies / "kallsyms").write_text(kallsyms(KERNEL))
    (copies / "modules").write_text(f"my_driver 4096 0 - Live {module_address:#x}\n")
    return folder
