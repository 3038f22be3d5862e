"""`record --emulate` follows a program into the next, however it is named."""

import shutil
import signal

import pytest


@pytest.fixture
def rerun(build, emulate, home):
    """Records reruns.c, which is started by a relative path."""
    def record(*arguments, target="x86_64", status=0):
        shutil.copy(build("reruns", target).path, home / "reruns")
        return emulate("./reruns", *arguments, status=status)
    return record


def assert_child_is_traced(recording):
    assert recording.result.stdout == "child ran\n"
    assert recording.counts("main", "in_child") == [2, 1]


@pytest.mark.parametrize("path", [
    "/proc/self/exe", "/proc/%d/exe", "/proc/thread-self/exe", "/proc/self/task/%d/exe"])
def test_own_program_from_another_folder(rerun, path):
    assert_child_is_traced(rerun("exe", path))


@pytest.mark.parametrize("way", [
    "fexecve", "descriptor /proc/self/fd/%d", "descriptor /dev/fd/%d", "folder /dev/fd/%d/reruns"])
def test_descriptor_that_closes_on_exec(rerun, way):
    assert_child_is_traced(rerun(*way.split()))


@pytest.mark.parametrize("way", ["deleted", "memory"])
def test_file_without_a_name(rerun, hwtrace, way):
    assert rerun(way).result.stdout == "child ran\n"
    assert hwtrace("script", "--show-task-events", "--no-itrace").count("COMM exec") == 2


def test_exec_that_fails_changes_nothing(rerun):
    assert rerun("failure").result.stdout == "too long: 1, closes on exec: 1\nsignals: 1\n"


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_signals_during_exec_leave_the_mask_alone(build, emulate, target):
    recording = emulate(build("interrupted", target))
    assert recording.result.stdout == f"{signal.SIGUSR1:d}\n"
    assert recording.counts("in_child") == [1]


@pytest.mark.parametrize("target", ["x86_64", "i386", "aarch64", "arm"])
def test_execveat_of_a_descriptor(rerun, target):
    assert_child_is_traced(rerun("at_file", target=target))


@pytest.mark.parametrize("first, second", [("x86_64", "i386"), ("aarch64", "arm")])
def test_program_that_needs_another_emulator(rerun, build, first, second):
    recording = rerun("another", build("paths", second).path, target=first)
    assert "untraced" not in recording.result.stderr and recording.counts("main") == [2]


@pytest.mark.parametrize("way", ["at_folder", "at_cwd"])
def test_execveat_of_a_path(rerun, home, way):
    assert_child_is_traced(rerun(way, home / "reruns"))


def test_execveat_that_must_not_follow_a_link(rerun, home):
    (home / "link").symlink_to("reruns")
    assert rerun("at_cwd", "link", status=1).result.stdout == ""
