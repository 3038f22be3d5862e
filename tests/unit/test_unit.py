"""Runs each case of the unit tests in C. unit.h says how to write one."""

import re

import pytest

from kit.tools import ROOT, Tool, hwtrace_path

FOLDER = ROOT / "tests" / "unit"
CASES = [(str(path.relative_to(FOLDER)), name) for path in sorted(FOLDER.rglob("test_*.c"))
         for name in re.findall(r"^TEST\((\w+)\)", path.read_text(), re.M)]


@pytest.mark.every_case
@pytest.mark.parametrize("file, name", CASES, ids=[f"{file}:{name}" for file, name in CASES])
def test_case(home, file, name):
    assert Tool(hwtrace_path().with_name("unit-tests"), home)(f"/{file}", name) == "1 passed\n"
