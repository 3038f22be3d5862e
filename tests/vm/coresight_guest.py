"""
An arm64 guest with CoreSight. Debian's own modules run unchanged: the core with its cs_etm PMU, and
the drivers for ETMv4, the funnel and the TMC. Their registers are plain memory, and a plugin of
QEMU, in coresight/, is the hardware. The drivers for ETE and TRBE are ours, in coresight/module.

    CPU 0  ETMv4.0 ─┐
    CPU 1  ETMv4.2 ─┼─ funnel ── tmc_etr0      Each ETE also has a sink of its own, trbe2 or
    CPU 2  ETE ─────┤                          trbe3, which the kernel prefers.
    CPU 3  ETE ─────┤
    CPU 5  ETMv4.3 ─┘                          CPU 5 is offline at first.
    CPU 4  ETMv4.0 ───────────── tmc_etr1

Its programs are Debian's for arm64, perf among them, and hwtrace is the cross build.
"""

import os
import shutil
import struct
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kit.tools import ROOT
from vm.guest import HERE, Guest, Kernel, Shell, Unavailable, plugin_path

QEMU = "qemu-system-aarch64"
CPU = "cortex-a53"
HWTRACE = ROOT / "build-aarch64" / "hwtrace"
# As in coresight/module/board.h. The kernel is not given the RAM that holds the registers.
_RAM, _RAM_SIZE, _REGISTERS, _PAGE, _FIRST_ETR = 0x40000000, 1 << 30, 0x7fe00000, 4096, 8
# The plugin knows one table of vectors, and mitigations would add others.
_ARGUMENTS = f"console=ttyAMA0 mem={(_REGISTERS - _RAM) >> 20}M maxcpus=5 mitigations=off kpti=0"
_MODULES = ("configfs", "coresight", "coresight-funnel", "coresight-tmc", "coresight-etm4x")
_TRCCONFIGR, _TRCTRACEIDR = 0x10, 0x40


@dataclass(frozen=True)
class Unit:
    devarch: int
    idr0: int
    idr1: int
    idr2: int
    etr: int = 0
    counters: int = 2

    @property
    def is_ete(self) -> bool:
        return self.devarch >> 12 & 0xf == 5


UNITS = (
    Unit(0x47704a13, 0x28000ea1, 0x4100f404, 0x00000488),
    # It has neither branch broadcast nor a return stack.
    Unit(0x47724a13, 0x28000c81, 0x4100f422, 0x20001088),
    Unit(0x47705a13, 0x28000ea1, 0x4100fff0, 0x40001088),
    Unit(0x47715a13, 0x28000ea1, 0x4100fff1, 0x40001088),
    Unit(0x47704a13, 0x28000ea1, 0x4100f404, 0x00000488, etr=1),
    Unit(0x47734a13, 0x28000ea1, 0x4100f430, 0x00000488, counters=0),
)
# The part numbers of the TMC in SoC-400 and SoC-600, which the driver treats differently.
_ETRS = (0x000bb961, 0x000bb9e8)


def _identity(part: int) -> dict[int, int]:
    """The peripheral and component ids, which have a byte to a register."""
    return {0xfe0 + 4 * at: byte for at, byte in enumerate(struct.pack("<II", part, 0xb105900d))}


def _reset_values() -> dict[int, Mapping[int, int]]:
    """By page and offset."""
    # Each is idle, and has four pairs of address comparators.
    common = {0x00c: 3, 0x1ec: 0x0d7b0004, 0x1f0: 0x11170004, 0x304: 8, 0xfb8: 0xcc, 0xfcc: 0x13,
              **_identity(0x000bb95d)}
    units = {cpu: {**common, 0x1e0: unit.idr0, 0x1e4: unit.idr1, 0x1e8: unit.idr2,
                   0x1f4: unit.counters << 28 | 0x08c7081e, 0xe00: unit.etr, 0xfbc: unit.devarch}
             for cpu, unit in enumerate(UNITS)}
    # Each is ready, 64 bits wide, open to Linux, and cannot scatter.
    etrs = {_FIRST_ETR + number: {0x00c: 4, 0xfb8: 3, 0xfc8: 0x01000340, **_identity(part)}
            for number, part in enumerate(_ETRS)}
    return {**units, **etrs}


def _device_tree(board: list[str], folder: Path) -> Path:
    """QEMU's own tree for the board, with the trace hardware added."""
    def primecell(name: str, page: int, driver: str, rest: str) -> str:
        address = _REGISTERS + page * _PAGE
        return (f'{name}@{address:x} {{ compatible = "arm,coresight-{driver}", "arm,primecell"; '
                f'reg = <0 {address} 0 {_PAGE}>; clocks = <&{{/apb-pclk}}>; '
                f'clock-names = "apb_pclk"; {rest} }};')

    def end(label: str, other: str) -> str:
        return f"{label}: endpoint {{ remote-endpoint = <&{other}>; }};"

    nodes, inputs = [], ""
    for cpu, unit in enumerate(UNITS):
        wiring = (f"cpu = <&{{/cpus/cpu@{cpu}}}>; out-ports {{ port {{ "
                  f"{end(f'unit{cpu}', 'etr1' if unit.etr else f'input{cpu}')} }}; }};")
        nodes.append(f'ete{cpu} {{ compatible = "hwtrace,ete"; {wiring} }};' if unit.is_ete
                     else primecell("etm", cpu, "etm4x", wiring))
        if not unit.etr:
            inputs += f"port@{cpu} {{ reg = <{cpu}>; {end(f'input{cpu}', f'unit{cpu}')} }};"
    nodes.append('funnel { compatible = "arm,coresight-static-funnel"; '
                 f"in-ports {{ #address-cells = <1>; #size-cells = <0>; {inputs} }}; "
                 f"out-ports {{ port {{ {end('funnel', 'etr0')} }}; }}; }};")
    for number, source in enumerate(("funnel", "unit4")):
        nodes.append(primecell("etr", _FIRST_ETR + number, "tmc",
                               f"in-ports {{ port {{ {end(f'etr{number}', source)} }}; }};"))

    tree = folder / "board.dtb"
    subprocess.run([*board, "-machine", f"dumpdtb={tree}", "-nodefaults", "-display", "none"],
                   check=True, capture_output=True)
    source_text = subprocess.check_output(["dtc", "-q", "-O", "dts", tree], text=True)
    subprocess.run(["dtc", "-q", "-I", "dts", "-o", tree], text=True, check=True,
                   input=source_text + "/ {\n" + "\n".join(nodes) + "\n};\n")
    return tree


class Board(Guest):
    """`folder` lies in `share`."""

    def __init__(self, folder: Path, share: Path) -> None:
        if not (shutil.which(QEMU) and shutil.which("dtc")):
            raise Unavailable(f"{QEMU} and dtc: run scripts/install-packages vm-arm64")
        if not HWTRACE.is_file():
            raise Unavailable(f"{HWTRACE}: run make test-vm")
        kernel = Kernel.of_debian("arm64")
        root = Path(subprocess.check_output([ROOT / "scripts/arm64-sysroot", "arm64-guest"],
                                            text=True).strip())
        # The files as the guest sees them, for --symfs.
        self.files = folder / "files"
        (self.files / share.parent.relative_to("/")).mkdir(parents=True)
        (self.files / share.relative_to("/")).symlink_to(share)
        for name in ("bin", "lib", "usr"):
            (self.files / name).symlink_to(root / name)
        shutil.copytree(HERE / "coresight" / "module", folder / "driver")
        kernel.build_module(folder / "driver")

        self._ram = open(os.memfd_create("guest"), "r+b", buffering=0)
        self._ram.truncate(_RAM_SIZE)
        for page, values in _reset_values().items():
            for offset, value in values.items():
                os.pwrite(self._ram.fileno(), struct.pack("<I", value), self._place(page, offset))
        ram = f"/proc/{os.getpid()}/fd/{self._ram.fileno()}"
        board = [QEMU, "-machine", "virt", "-cpu", CPU, "-smp", str(len(UNITS)),
                 "-m", f"{_RAM_SIZE >> 20}M"]
        super().__init__(
            [*board, "-dtb", _device_tree(board, folder), "-machine", "memory-backend=ram",
             "-object", f"memory-backend-file,id=ram,size={_RAM_SIZE},mem-path={ram},share=on",
             "-plugin", f"{plugin_path('vm-coresight', QEMU)},ram={ram}"],
            kernel, _ARGUMENTS, folder, share, root)
        try:
            self._install()
        except BaseException:
            self.close()
            raise

    def _install(self) -> None:
        for name in ("hwtrace", "perf"):
            (self.folder / "bin" / name).unlink(missing_ok=True)
        shutil.copy(HWTRACE, self.folder / "bin" / "hwtrace")
        modules = []
        for name in _MODULES:
            if code := self.kernel.module(name):
                modules.append(self.folder / f"{name}.ko")
                modules[-1].write_bytes(code)
        modules.append(self.folder / "driver" / "soft_ete.ko")
        Shell(self, self.folder)("\n".join(f"busybox insmod {module}" for module in modules))

    def close(self) -> None:
        super().close()
        self._ram.close()

    @staticmethod
    def _place(page: int, offset: int) -> int:
        return _REGISTERS - _RAM + page * _PAGE + offset

    def _register(self, cpu: int, offset: int) -> int:
        return int.from_bytes(os.pread(self._ram.fileno(), 4, self._place(cpu, offset)), "little")

    def configuration(self, cpu: int) -> int:
        """TRCCONFIGR as the driver last set it."""
        return self._register(cpu, _TRCCONFIGR)

    def trace_id(self, cpu: int) -> int:
        return self._register(cpu, _TRCTRACEIDR)
