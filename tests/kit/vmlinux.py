"""A small vmlinux and a module for it, and recordings that run them."""

import subprocess
from pathlib import Path

from kit import pt
from kit.asm import A64, X86
from kit.perfdata import PerfData
from kit.probes import lines
from kit.pt_recording import PID, Config, PtRecording
from kit.tools import Tool

LINKED = 0xffffffff81000000
SLIDE = 0x2a00000
KERNEL = LINKED + SLIDE
MODULE = 0xffffffff87000000
MODULE_PATH = "/lib/modules/1.0/my-driver.ko"
MODULE_ID = bytes(range(20))
VMLINUX = {X86: """
    .file 1 "core.c"
    func _text
        .fill 16, 1, 0xcc
    func schedule
        .loc 1 7
        call helper
        jmp *%rax
    func helper
        .loc 1 21
        ret
""", A64: """
    func _text
        .fill 4, 4, 0
    func schedule
        bl helper
        br x0
    func helper
        ret
"""}
# The .init section takes no room, and the second section of code follows at its alignment.
DRIVER = """
    .section .init.text, "ax"; .fill 100
    .section .text.first, "ax"
    .type probe, %function; probe: {call} helper
    {branch} cold
    .size probe, . - probe
    .section .rodata, "a"; .fill 100
    .section .text.unlikely, "ax"; .balign 64
    .type cold, %function; cold: nop
    {call} elsewhere
    .size cold, . - cold
"""
MODULE_RUN = ["probe+0x0", "helper+0x0", "probe+0x5", "cold+0x0"]


def build_module(path: Path, target: str = X86, build_id: bytes = MODULE_ID) -> Path:
    call, branch = ("call", "jne") if target == X86 else ("bl", "b.ne")
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([f"{target}-as", "-o", f"{path}.o"], check=True, text=True,
                   input=DRIVER.format(call=call, branch=branch))
    subprocess.run([f"{target}-ld", "-r", f"--build-id=0x{build_id.hex()}", "-o", path,
                    f"{path}.o"], check=True)
    return path


def map_kernel(recording: PerfData, build_id: bytes | None) -> None:
    recording.mmap(-1, "[kernel.kallsyms]_text", KERNEL, 0x1000, KERNEL, tid=0, kernel=True)
    recording.mmap(-1, MODULE_PATH, MODULE, 0x1000, tid=0, kernel=True)
    if build_id:
        recording.add_build_id("[kernel.kallsyms]", build_id, kernel=True)
    recording.add_build_id(MODULE_PATH, MODULE_ID, kernel=True)


def traced(build_id: bytes | None, start: int = KERNEL + 16, outcomes: str = "T") -> PtRecording:
    recording = PtRecording(Config(kernel=True))
    map_kernel(recording, build_id)
    recording.auxtrace(pt.begin(start, pt.tsc(1000)) + pt.tnt(outcomes) + pt.pgd(), tid=PID)
    return recording


def path_of(tool: Tool, recording: PtRecording | Path, *options: object,
            cache: Path | None = None) -> list[str]:
    """The place of each instruction."""
    found = lines(tool, recording, "ip,sym,symoff", *options, cache=cache, itrace="i1i")
    return [line.split()[1] for line in found]


def kallsyms(folder: Path, text: int = KERNEL) -> Path:
    path = folder / "symbols"
    path.write_text(f"{text:x} T _text\n{text + 16:x} T listed\n{text + 23:x} T helper\n"
                    f"{MODULE + 0x8000:x} T elsewhere\t[other]\n")
    return path
