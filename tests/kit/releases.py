"""
Earlier releases, which every later one must stay compatible with. Each has its source in Git, and
a folder of the files that it wrote, kept outside the repository. A new release is one more entry
in RELEASES, with the figures from the README beside its folder.
"""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from kit.tools import ROOT

FOLDER = ROOT.parent / "shared" / "released"


@dataclass(frozen=True)
class Release:
    commit: str
    # The instructions and taken branches of archive.tar.zst, which the files of counts and the
    # database were made from, and those of emulated.tar.zst.
    archive: tuple[int, int]
    emulated: tuple[int, int]
    # The options that calls.db was exported with, and how many calls it has.
    database_options: str
    database_calls: int

    def file(self, name: str) -> Path:
        if not FOLDER.is_dir():
            pytest.skip(f"needs {name} of release {self.commit}, in {FOLDER}")
        return FOLDER / self.commit / name

    def source(self, path: str) -> str:
        git = ["git", "-C", str(ROOT)]
        if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", self.commit],
                                                     capture_output=True).returncode:
            pytest.skip(f"needs {path} of release {self.commit}, from the project's Git history")
        return subprocess.check_output([*git, "show", f"{self.commit}:{path}"], text=True)


RELEASES = [
    Release("9aa30a7", archive=(1139447, 129496), emulated=(113875, 11880),
            database_options="--max-depth 6 --min-duration 1us", database_calls=34),
]
each_release = pytest.mark.parametrize("release", RELEASES, ids=[each.commit for each in RELEASES])
