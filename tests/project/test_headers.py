"""Each header includes what it needs, and any two can be included together."""

import json
import shlex
import subprocess

import pytest

from kit.tools import ROOT, hwtrace_path

HEADERS = [path.relative_to(ROOT) for top in ("include", "src", "cli", "plugin")
           for path in sorted((ROOT / top).rglob("*.h"))]
FOLDERS = sorted({header.parent for header in HEADERS})


@pytest.fixture
def complaints(tmp_path):
    """Compiles each list of headers as one translation unit, as the library's sources are."""
    commands = json.loads(hwtrace_path().with_name("compile_commands.json").read_text())
    entry = next(entry for entry in commands if "/libhwtrace.dir/src/base/" in entry["command"])
    words = shlex.split(entry["command"])

    def compile_units(units):
        paths = [tmp_path / f"{number}.c" for number in range(len(units))]
        for path, headers in zip(paths, units):
            path.write_text("".join(f'#include "{ROOT / header}"\n' for header in headers))
        done = subprocess.run([*words[:words.index("-o")], "-fsyntax-only", *paths], text=True,
                              cwd=entry["directory"], capture_output=True)
        assert done.stderr or not done.returncode
        return done.stderr
    return compile_units


@pytest.mark.parametrize("folder", FOLDERS, ids=str)
def test_each_header_compiles_alone(complaints, folder):
    """It is included twice, which needs a guard."""
    found = complaints([[header, header] for header in HEADERS if header.parent == folder])
    assert not found, found


def test_all_headers_compile_together(complaints):
    found = complaints([HEADERS, HEADERS[::-1]])
    assert not found, found


def test_a_name_that_is_defined_twice_would_be_seen(complaints, tmp_path):
    (tmp_path / "other.h").write_text("struct hwt_event { int kind; };\n")
    assert "redefinition" in complaints([["include/hwtrace.h", tmp_path / "other.h"]])
