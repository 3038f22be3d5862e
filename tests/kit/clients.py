"""Finds and runs the programs that take profiles: BOLT, llvm-profgen and AutoFDO."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from kit.tools import Tool

# BOLT's converter goes by the name that it is called by, and has that only here.
LLVM = Path("/usr/lib/llvm-19/bin")


@dataclass(frozen=True)
class Client(Tool):
    """A program that finds `perf`, if one is given, first on its PATH."""

    perf: Path | None = None

    def environment(self) -> dict[str, str]:
        environment = super().environment()
        if self.perf:
            environment["PATH"] = f"{self.perf.parent}:{environment['PATH']}"
        return environment


def client(name: str, home: Path, perf: Tool | None = None) -> Client:
    """Skips the test if the program is not installed."""
    path = shutil.which(name, path=LLVM) or shutil.which(name)
    if not path:
        pytest.skip(f"needs {name}: run scripts/install-packages test")
    return Client(Path(path), home, perf.path if perf else None)


def named_perf(tool: Tool) -> Tool:
    """The same program, called through a link named perf."""
    link = tool.home / f"as-perf-{tool.path.name}" / "perf"
    if not link.exists():
        link.parent.mkdir()
        link.symlink_to(tool.path)
    return Tool(link, tool.home)


def bolt_branches(profile: Path) -> dict[tuple[str, int, str, int], int]:
    """The counts of an .fdata file, by the function and offset of each end."""
    rows = [line.split() for line in profile.read_text().splitlines()]
    return {(row[1], int(row[2], 16), row[4], int(row[5], 16)): int(row[7])
            for row in rows if len(row) == 8}
