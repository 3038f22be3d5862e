"""The recordings that are kept outside the repository."""

import fcntl
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from kit.tools import ROOT


def corpus_path() -> Path:
    return Path(os.environ.get("HWTRACE_CORPUS") or ROOT.parent / "shared" / "corpus").resolve()


@dataclass(frozen=True)
class Corpus:
    """`corpus / "pt/raw-mruby"` is a published case, and `corpus.made("pt-small")` a made one."""

    root: Path
    unpacked: Path

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    def made(self, case: str) -> Path:
        """Unpacks the case on first use. Several processes can share the folder."""
        self.unpacked.mkdir(parents=True, exist_ok=True)
        done = self.unpacked / f"{case}.done"
        with open(self.unpacked / f"{case}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                subprocess.run(["tar", "--zstd", "--no-same-owner", "-C", self.unpacked,
                                "-xf", self.root / "made" / f"{case}.tar.zst"], check=True)
                done.touch()
        return self.unpacked / case

    def made_input(self, case: str) -> list[str]:
        """The options with which hwtrace and perf read a made case."""
        folder = self.made(case)
        return ["-i", str(folder / "perf.data"), "--symfs", str(folder / "symfs")]
