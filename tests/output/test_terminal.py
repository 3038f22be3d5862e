"""Names from a recording never reach a terminal as control sequences."""

import os
import pty
import subprocess
import tty

import pytest

from kit.probes import Probes
from kit.pt_recording import PID

NAME = "a\033[31m\x9b\x7f\u202e\r\a\n\té"
SHOWN = "a?[31m??????????é"


def on_terminal(hwtrace, *arguments):
    """All that a command sends there, from both of its streams."""
    terminal, far_end = pty.openpty()
    tty.setraw(far_end)
    sent = b""
    with subprocess.Popen(hwtrace.command(*arguments), stdout=far_end, stderr=far_end,
                          cwd=hwtrace.home, env=hwtrace.environment() | {"TERM": "dumb"}):
        os.close(far_end)
        try:
            while piece := os.read(terminal, 65536):
                sent += piece
        except OSError:
            pass
    os.close(terminal)
    return sent.decode()


def is_plain(text):
    return text.replace("\n", "").replace("\t", "").isprintable()


def write_recording(home, name, probes=1):
    recording = Probes()
    recording.mmap2(PID, f"/{name}", 0x1000, 0x1000)
    recording.add_build_id(f"/{name}", bytes(range(20)))
    for _ in range(probes):
        recording.probe(0x1001)
    recording.write(home / "perf.data")


@pytest.mark.parametrize("command", ["script -F ip,dso", "script --show-mmap-events", "dump",
                                     "buildid-list", "info", f"stat -i /{NAME}"],
                         ids=lambda c: c[:12])
def test_commands(hwtrace, home, command):
    write_recording(home, NAME)
    sent = on_terminal(hwtrace, *command.split(" "))
    assert f"/{SHOWN}" in sent and is_plain(sent)


def test_only_perfs_text_stays_as_it_is_in_a_pipe(hwtrace, home):
    write_recording(home, NAME)
    assert NAME in hwtrace("script", "-F", "ip,dso") and NAME in hwtrace("buildid-list")
    assert SHOWN in hwtrace("dump")
    assert SHOWN in hwtrace.run("stat", "-i", NAME).stderr


def test_characters_that_a_buffer_splits_stay_whole(hwtrace, home):
    write_recording(home, "é€😀" * 25, probes=500)
    piped = hwtrace("script", "-F", "ip,dso")
    assert len(piped) > 40_000 and piped in on_terminal(hwtrace, "script", "-F", "ip,dso")


@pytest.mark.parametrize("command", ["record -o {name}.data ./{name}", "stat --json",
                                     "report --json", "script --itrace=i1000i",
                                     "export --format counts -o /dev/stderr"])
def test_a_real_program(hwtrace, home, build, emulate, command):
    (home / NAME).write_bytes(build("paths").path.read_bytes())
    (home / NAME).chmod(0o755)
    emulate(home / NAME)
    sent = on_terminal(hwtrace, *command.format(name=NAME).split(" "))
    assert sent and is_plain(sent)
    assert not command.startswith("script") or f"{SHOWN[:15]} " in sent
