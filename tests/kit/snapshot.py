"""An Arm snapshot directory, whose files a test can edit before it is written."""

import re
from collections.abc import Sequence
from typing import Any

from kit import etm
from kit.script import lines
from kit.tools import Result, Tool

BASE = 0x80000
NOP, BRANCH_8 = bytes.fromhex("1f2003d5"), bytes.fromhex("02000014")


def source(name: str, trace_id: int, kind: str = "ETM4.2") -> str:
    return (f"[device]\nname={name}\nclass=trace_source\ntype={kind}\n[regs]\n"
            f"TRCCONFIGR(0x004)=0x1\nTRCTRACEIDR(id:0x10)={trace_id:#x}\n"
            "TRCIDR0=0x28000EA1\nTRCIDR2(id:0x7A,size:32)=0x488\n")


def core(name: str, kind: str = "Cortex-A53") -> str:
    return (f"[device]\nname={name}\nclass=core\ntype={kind}\n"
            f"[dump]\nfile=code.bin\naddress={BASE:#x}\n")


def run(taken: int) -> bytes:
    """That many branches, with a NOP before each."""
    return etm.begin(BASE) + etm.atoms("E" * taken)


class Snapshot:
    """Two cores that share the buffer ETB, a second run of one in TRBE, and an STM."""

    def __init__(self, hwtrace: Tool):
        self.hwtrace, self.path = hwtrace, hwtrace.home / "snap"
        devices = {"c0.ini": core("cpu_0"), "c1.ini": core("cpu_1"),
                   "e0.ini": source("etm_0", 0x10), "e1.ini": source("etm_1", 0x12),
                   "again.ini": source("again", 0, "ETE"),
                   "stm.ini": "[device]\nname=stm\nclass=trace_source\ntype=STM\n"}
        self.files: dict[str, Any] = devices | {
            "snapshot.ini": "[snapshot]\nversion=1.0\n[trace]\nmetadata=trace.ini\n[device_list]\n"
            + "".join(f"device{i}={name}\n" for i, name in enumerate(devices)),
            "trace.ini": "[trace_buffers]\nbuffers=b0,b1,b2\n"
            "[b0]\nname=ETB\nfile=etb.bin\nformat=coresight\n"
            "[b1]\nname=TRBE\nfile=trbe.bin\nformat=source_data\n"
            "[b2]\nname=SOFT\nfile=absent.bin\nformat=coresight\n"
            "[source_buffers]\netm_0=ETB\netm_1=ETB\nagain=TRBE\nstm=SOFT\n"
            "[core_trace_sources]\ncpu_0=etm_0\ncpu_1=etm_1\ncpu_1=again\n",
            "etb.bin": etm.frames([(0x10, run(1)), (0x12, run(2))]),
            "trbe.bin": run(4),
            "code.bin": (NOP + BRANCH_8 + NOP) * 8,
        }

    def edit(self, name: str, old: str, new: str) -> None:
        assert old in self.files[name]
        self.files[name] = self.files[name].replace(old, new)

    def run(self, *arguments: object) -> Result:
        self.path.mkdir(exist_ok=True)
        for name, data in self.files.items():
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return self.hwtrace.run(*arguments, "-i", "snap", timeout=20)

    def info(self) -> list[str]:
        result = self.run("info")
        assert (result.status, result.stderr) == (0, "")
        return lines(result.stdout)

    def instructions(self, *options: object, warnings: Sequence[str] = ()) -> list[int]:
        """How many each CPU ran."""
        result = self.run("script", "--itrace=i1i", "-F", "cpu,ip", *options)
        assert result.status == 0, result.stderr
        for part, line in zip(warnings, result.stderr.splitlines(), strict=True):
            assert part in line
        cpus = [int(cpu) for cpu in re.findall(r"\[(\d+)\]", result.stdout)]
        return [cpus.count(0), cpus.count(1)]
