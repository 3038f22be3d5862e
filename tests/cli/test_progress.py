"""The progress bar, on a pseudo-terminal. A decode is made long by not reading its output."""

import os
import pty
import re
import select
import signal
import subprocess
import time

import pytest

from bench.large_inputs import EtmLoop, PtLoop, many_cpus

# Longer than the program waits before it first draws, and between two drawings.
FIRST_DELAY, INTERVAL = 0.6, 0.15
BAR = re.compile(r"decoding \[#*-*\] +(\d+)%, \d+:\d\d left")


class Run:
    """`script`, which has begun to print and has then been held up."""

    def __init__(self, hwtrace, *options, on_terminal=("stderr",), term="xterm"):
        self.terminal, far_end = pty.openpty()
        ends = {name: far_end if name in on_terminal else subprocess.PIPE
                for name in ("stdout", "stderr")}
        self.child = subprocess.Popen(hwtrace.command("script", "--itrace=b", *options), **ends,
                                      env=hwtrace.environment() | {"TERM": term})
        os.close(far_end)
        assert select.select([self.child.stdout or self.terminal], [], [], 60)[0]
        time.sleep(FIRST_DELAY)

    def await_bar(self):
        while not select.select([self.terminal], [], [], 0)[0]:
            assert self.child.stdout.read(65536)

    def finish(self):
        """All that was sent to the terminal."""
        if self.child.stdout and not self.child.stdout.closed:
            self.child.stdout.read()
        sent = []
        try:
            while piece := os.read(self.terminal, 65536):
                sent.append(piece)
        except OSError:
            pass
        os.close(self.terminal)
        self.child.wait()
        return b"".join(sent).decode()


def screen(sent):
    """What is left to see."""
    return "\n".join(line.rpartition("\r\033[K")[2] for line in sent.split("\r\n"))


@pytest.fixture
def options(tmp_path):
    return many_cpus(PtLoop, 8, 2, tmp_path / "perf.data").options


@pytest.mark.parametrize("loop, jobs", [(PtLoop, 1), (EtmLoop, 2)])
def test_bar_advances_and_is_wiped(hwtrace, tmp_path, loop, jobs):
    run = Run(hwtrace, "--jobs", jobs, *many_cpus(loop, 2, 8, tmp_path / "perf.data").options)
    run.await_bar()
    run.child.stdout.read(8 << 20)
    time.sleep(INTERVAL)
    sent = run.finish()
    shares = [int(share) for share in BAR.findall(sent)]
    assert shares == sorted(shares) and shares[0] < shares[-1] < 100
    assert (screen(sent), run.child.returncode) == ("", 0)


def test_summary_has_the_line_to_itself(hwtrace, tmp_path):
    path = tmp_path / "perf.data"
    options = many_cpus(PtLoop, 8, 2, path).options
    path.write_bytes(path.read_bytes().replace(b"\xfe" * 32, b"\x02\xf3" * 16, 1))
    sent = Run(hwtrace, *options).finish()
    assert BAR.search(sent) and "the trace has gaps" in sent
    assert screen(sent) == hwtrace.run("script", "--itrace=b", *options).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGPIPE])
def test_signal_leaves_the_terminal_clean(hwtrace, options, number):
    run = Run(hwtrace, *options)
    run.await_bar()
    if number == signal.SIGPIPE:
        run.child.stdout.close()
    else:
        run.child.send_signal(number)
    sent = run.finish()
    assert BAR.search(sent)
    assert (screen(sent), run.child.returncode) == ("", -number)


def test_no_bar_among_flowing_text(hwtrace, tmp_path):
    options = many_cpus(PtLoop, 2, 1, tmp_path / "perf.data").options
    sent = Run(hwtrace, *options, on_terminal=("stdout", "stderr")).finish()
    assert sent.replace("\r\n", "\n") == hwtrace("script", "--itrace=b", *options)


def test_no_bar_on_a_dumb_terminal(hwtrace, options):
    assert Run(hwtrace, *options, term="dumb").finish() == ""


def test_no_bar_in_a_pipe(hwtrace, options):
    run = Run(hwtrace, *options, on_terminal=())
    run.finish()
    assert run.child.stderr.read() == b""
