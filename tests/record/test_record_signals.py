"""What becomes of a recording and its command at the terminal's signals, and at SIGKILL."""

import os
import signal
import subprocess
import time

import pytest

from kit.emulated import calls
from kit.hardware import BOTH


class Session:
    """`record` at a terminal of its own. The command lingers until `gate` is closed."""

    def __init__(self, hwtrace, program):
        self.keyboard, terminal = os.openpty()
        held, self.gate = os.pipe()
        self.recorder = subprocess.Popen(
            ["setsid", "--ctty", "env", "--default-signal",
             *hwtrace.command("record", "--emulate", program, held)],
            stdin=terminal, stdout=subprocess.PIPE, cwd=hwtrace.home, env=hwtrace.environment(),
            pass_fds=[held])
        os.close(terminal)
        os.close(held)
        self.expect("ready")

    def expect(self, line):
        assert self.recorder.stdout.readline().decode().strip() == line

    def status(self):
        self.recorder.communicate(timeout=60)
        return self.recorder.returncode


@pytest.mark.parametrize("key, number", [(b"\3", signal.SIGINT), (b"\34", signal.SIGQUIT),
                                         (None, signal.SIGHUP)])
def test_the_shutdown_is_recorded(hwtrace, build, key, number):
    session = Session(hwtrace, build("shuts_down"))
    if key:
        os.write(session.keyboard, key)
    else:
        os.close(session.keyboard)
    session.expect("stopping")
    os.close(session.gate)
    assert session.status() == number
    assert calls(hwtrace, "in_shutdown") == 50


def test_a_second_ctrl_c_ends_the_recording(hwtrace, build, home):
    session = Session(hwtrace, build("shuts_down"))
    os.write(session.keyboard, b"\3")
    session.expect("stopping")
    # Two that are pending at once would count as one.
    while "ShdPnd:\t0000000000000000" not in open(f"/proc/{session.recorder.pid}/status").read():
        time.sleep(0.01)
    assert not (home / "perf.data").exists()
    os.write(session.keyboard, b"\3")
    assert session.status() == 128 + signal.SIGTERM
    assert calls(hwtrace, "main") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT, signal.SIGHUP])
def test_a_signal_to_the_recorder_alone_ends_the_recording(hwtrace, build, number):
    session = Session(hwtrace, build("shuts_down"))
    session.recorder.send_signal(number)
    session.expect("stopping")
    assert session.status() == 128 + signal.SIGTERM
    assert calls(hwtrace, "main") == 1


@BOTH
@pytest.mark.parametrize("options", [[], ["-z"]], ids=["plain", "compressed"])
def test_a_kill_leaves_a_partial_file(machine, hwtrace, home, unit, options):  # noqa: F811
    for name in "perf.data", "perf.data.partial":
        (home / name).write_text("earlier")
    box = machine(unit)
    kernel = box.record(*options)
    box.load()
    box.run(3, 4)
    # Its first round always ends in a flush.
    kernel.wake()
    kernel.close()
    box.code.elf.unlink()

    assert [(home / name).read_text() for name in ("perf.data", "perf.data.partial")] == [
        "earlier"] * 2
    result = hwtrace.run("script", "--strict", "-i", "perf.data.2.partial", "--itrace=i1i", "-Fip")
    assert result.status == 3 and "the recording is partial" in result.stderr
    assert [box.code.name_of(int(ip, 16)) for ip in result.stdout.split()] == ["step3", "step4"]
    assert os.uname().release in hwtrace("info", "-i", "perf.data.2.partial")


def test_the_command_may_delete_the_partial_file(hwtrace, emulate, home):
    emulate("rm", "perf.data.partial")
    assert hwtrace.run("stat", "--strict").status == 0
    assert sorted(os.listdir(home)) == [".debug", "perf.data"]
