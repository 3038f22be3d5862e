"""What the real kernel leaves untraced when `record` uses its events."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest


@pytest.fixture
def untraced(really_record, hwtrace):  # noqa: F811
    """Records, and gives the closing line's names and causes, which the file must have too."""
    def record(*arguments):
        closing = really_record("-N", *arguments).stderr
        named = re.findall(r"[:;] ([\w ]+) \(pid \d+\) (\w+)", closing)
        warnings = hwtrace.run("info").stderr
        assert re.findall(r"not traced: ([\w ]+) \(pid \d+\) (\w+)", warnings) == named
        assert ("nothing was lost" in closing) == (not named)
        return named

    return record


@pytest.fixture
def privileged(home):
    """`sleep`, such that the kernel lets no events follow it."""
    path = shutil.copy(shutil.which("sleep"), home / "privileged")
    if os.geteuid():
        os.chmod(path, 0o111)
    elif os.statvfs(home).f_flag & os.ST_NOSUID:
        pytest.xfail("this file system ignores the set-user-ID bit")
    else:
        os.chown(path, 65534, -1)
        os.chmod(path, 0o4755)
    return path


@pytest.mark.parametrize("line", [None, "exec {} 0", "{} 0; true"])
def test_a_program_that_gains_rights(untraced, privileged, line):
    command = ["sh", "-c", line.format(privileged)] if line else [privileged, "0"]
    assert untraced("--", *command) == [("privileged", "gains")]


def test_a_program_that_gains_rights_in_a_recording_without_times(untraced, privileged):
    assert untraced("--per-thread", privileged, "0") == [("privileged", "gains")]


def test_a_child_that_outlives_the_command(untraced, home):
    script = "sh -c 'kill -STOP $$' > /dev/null 2>&1 & echo $! > pid"
    assert untraced("--", "sh", "-c", script) == [("sh", "outlived")]
    os.kill(int((home / "pid").read_text()), signal.SIGKILL)


def test_what_per_thread_does_not_follow(untraced):
    assert [cause for _, cause in untraced("--per-thread", "sh", "-c", "sleep 0; true")] == ["is"]


def test_ordinary_exits_and_an_exec_by_a_thread_are_no_loss(untraced):
    source = ("import os, threading, time; os.system('for i in $(seq 50); do : & done; wait');"
              "threading.Thread(target=os.execlp, args=('sleep', 'sleep', '0.1')).start();"
              "time.sleep(60)")
    assert untraced("--", sys.executable, "-c", source) == []


def test_a_process_that_was_attached_to_may_go_on(untraced):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as running:
        assert untraced("-p", running.pid, "true") == []
