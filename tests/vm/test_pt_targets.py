"""Each kind of target, recorded through Linux's own driver."""

import pytest

from kit.script import assert_same_output


@pytest.mark.vm_short
def test_a_command(vm, hwtrace, perf612):
    assert vm("hwtrace record -e intel_pt//u -- echo traced") == "traced\n"
    assert hwtrace("script", "--itrace=e") == ""
    assert_same_output(hwtrace, perf612, "script", "--itrace=be", "--ns")
