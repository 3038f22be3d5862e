"""Replays the fuzz targets' seeds, and the inputs that once found a fault, in this build."""

import pytest

from fuzz.seeds import FOLDER, TARGETS, write_seeds
from kit.tools import Tool, hwtrace_path


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_and_kept_inputs(home, tmp_path, target):
    inputs = write_seeds(target, tmp_path / "seeds") + sorted(FOLDER.glob(f"found/{target}/*"))
    result = Tool(hwtrace_path().with_name("fuzz-replay"), home).run(target, *inputs, timeout=120)
    assert result.status == 0, result.stderr
    assert inputs and all(f"input: {path}\n" in result.stderr for path in inputs)
