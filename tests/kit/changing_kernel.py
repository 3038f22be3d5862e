"""Recordings of a kernel that rewrites and generates its code."""

import struct
from collections.abc import Mapping
from pathlib import Path

from kit import pt
from kit.kcore import KERNEL, core_file
from kit.perfdata import Misc, PerfData, Record, c_string, padded, u32, u64
from kit.probes import lines
from kit.pt_recording import PID, Config, PtRecording
from kit.tools import Tool

GENERATED = 0xffffffffa0000000
NOP5, JUMP_RAX = bytes.fromhex("0f1f440000"), b"\xff\xe0"


def jump(gap: int) -> bytes:
    return b"\xe9" + u32(gap)


class Changing(PerfData):
    """What recordings of either kind of trace share."""

    def boot(self, code: bytes, symbols: Mapping[str, int] | None) -> None:
        self.code, self.symbols = code, symbols or {"work": KERNEL + 16}
        self.mmap(-1, "[kernel.kallsyms]_text", KERNEL, 0x1000, KERNEL, tid=0, kernel=True)

    def poke(self, address: int, old: bytes, new: bytes, time: int) -> None:
        body = padded(u64(address) + struct.pack("<HH", len(old), len(new)) + old + new)
        self.sideband(Record.TEXT_POKE, body, PID, time=time, misc=Misc.KERNEL)

    def symbol(self, name: str, size: int, kind: int, time: int, gone: bool = False) -> None:
        body = u64(GENERATED) + struct.pack("<IHH", size, kind, gone) + c_string(name)
        self.sideband(Record.KSYMBOL, body, PID, time=time)

    def save(self, folder: Path, beyond: Mapping[int, bytes] | None = None) -> Path:
        self.write(folder / "data")
        copies = folder / "kcore_dir"
        copies.mkdir()
        (copies / "kcore").write_bytes(core_file({KERNEL: self.code, **(beyond or {})}))
        symbols = {"_text": KERNEL, **self.symbols, "_etext": KERNEL + 0x1000}
        (copies / "kallsyms").write_text("".join(f"{at:x} T {n}\n" for n, at in symbols.items()))
        (copies / "modules").write_text("")
        return folder


class Kernel(Changing, PtRecording):
    def __init__(self, code: bytes, symbols: Mapping[str, int] | None = None, switches: int = 3):
        super().__init__(Config(kernel=True), cpus=[0], switches=switches)
        self.trace = b""
        self.boot(code, symbols)
        self.start(time=10)

    def run(self, address: int, time: int) -> None:
        self.trace += pt.begin(address, pt.tsc(time)) + pt.pgd()

    def save(self, folder: Path, beyond: Mapping[int, bytes] | None = None) -> Path:
        self.auxtrace(self.trace, cpu=0)
        return super().save(folder, beyond)


def exits(tool: Tool, folder: Path) -> list[str]:
    """Where each run left the trace."""
    found = lines(tool, folder, "ip,addr,sym,symoff,dso")
    return [line.split(" ", 1)[1].split(" =>")[0] for line in found if "=> 0 " in line]


def patched_twice(site: int, copied: bytes) -> Kernel:
    kernel = Kernel(bytes(site) + copied + JUMP_RAX * 3, {"work": KERNEL + site})
    kernel.poke(KERNEL + site, NOP5, jump(2), 2000)
    kernel.poke(KERNEL + site + 1, jump(2)[1:], jump(4)[1:], 4000)
    for time in (1000, 3000, 5000):
        kernel.run(KERNEL + site, time)
    return kernel


EXITS = [f"work+{offset:#x} ([kernel.kallsyms])" for offset in (5, 7, 9)]
