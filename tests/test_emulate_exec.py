"""`record --emulate` follows a program into the next, however it is named."""

import shutil

import pytest


@pytest.fixture
def rerun(build, emulate, home):
    """Records reruns.c, which is started by a relative path."""
    def record(*arguments, target="x86_64"):
        shutil.copy(build("reruns", target).path, home / "reruns")
        return emulate("./reruns", *arguments)
    return record


def assert_child_is_traced(recording):
    assert recording.result.stdout == "child ran\n"
    assert recording.counts("main", "in_child") == [2, 1]


@pytest.mark.parametrize("path", [
    "/proc/self/exe", "/proc/%d/exe", "/proc/thread-self/exe", "/proc/self/task/%d/exe"])
def test_own_program_from_another_folder(rerun, path):
    assert_child_is_traced(rerun("exe", path))
