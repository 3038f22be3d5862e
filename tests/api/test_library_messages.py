"""The library's callers have no command line, so its errors and warnings name no option."""

import itertools
import random
import re
from functools import partial

import pytest

from fuzz import recordings
from kit import etm, etm_recording, pt
from kit.damage import edit
from kit.perfdata import Event, PerfData, Record
from kit.pt_recording import PID, Config, PtRecording
from kit.snapshot import source

OPTION = re.compile(r"(?<![^\s(`'\"])--?[A-Za-z]")
USES = ("open", "count", "sum", "first=1", "last=2", "select", "sum")
KINDS = {
    "pt": recordings.pt_per_cpu,
    "pt-zstd": partial(recordings.pt_per_cpu, packing=Record.COMPRESSED),
    "pt-pipe": partial(recordings.pt_per_cpu, pipe=True),
    "pt-directory": recordings.pt_kernel,
    "pt-samples": recordings.pt_samples,
    "pt-jit": recordings.jit,
    "etm": partial(recordings.etm_per_cpu, config=etm_recording.Config(timestamps=True)),
    "ptm": recordings.ptm_per_thread,
    "snapshot": recordings.snapshot,
}


@pytest.fixture
def messages(probe):
    """Opens and reads a trace. Gives what the library says, once that has been checked."""
    def check(*settings):
        found = [line for line in probe(*settings, *USES) if line.startswith(("error", "warning"))]
        assert [line for line in found if OPTION.search(line)] == [], settings
        return found
    return check


def lay_out(files, home):
    recordings.write(files, home / "input")
    return "path=input/perf.data" if "perf.data" in files else "path=input"


def test_an_option_would_be_seen():
    assert all(map(OPTION.search, ["use --raw", "--shard does not", "a larger -m ,SIZE", "(-k)"]))
    assert not any(map(OPTION.search, ["cortex-m4", "thread -1", "/lib/ld-linux-x86-64.so.2"]))


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files(messages, home, kind):
    files, said = KINDS[kind](home), set()
    for number in range(40):
        dice = random.Random(f"{kind} {number}")
        [name] = dice.choices(list(files), [len(files)] + [1] * (len(files) - 1))
        data = bytearray(files[name])
        for _ in range(dice.choice([1, 4, 16])):
            edit(data, dice)
        kept = len(data) if number % 4 else dice.randrange(len(data))
        said.update(messages(lay_out(files | {name: bytes(data[:kept])}, home)))
    assert said


@pytest.mark.parametrize("kind", ["pt", "pt-directory", "etm", "snapshot"])
def test_settings_that_do_not_fit_the_input(messages, home, kind):
    path = lay_out(KINDS[kind](home), home)
    (home / "text").write_text("This is no code.\n")
    settings = [*map("=".join, itertools.product(["symfs", "cache", "vmlinux", "kallsyms", "image"],
                                                 ["absent", "input", "text"])),
                *(f"image=text@{place}" for place in ["", "x", "0:9999:1", "0:0:0", 2**64 - 1])]
    assert [line for setting in settings for line in messages(path, setting)]


def test_files_that_hold_no_trace(messages, home):
    sampled = PerfData()
    sampled.add_event(Event("cycles"))
    sampled.write(home / "sampled")
    PtRecording().write(home / "unused")
    (home / "bare").write_bytes(pt.begin(0x1000) * 20)
    (home / "empty").touch()
    (home / "folder").mkdir()
    for path in ("sampled", "unused", "bare", "empty", "folder", "absent"):
        assert messages(f"path={path}"), path


def test_a_recording_with_losses_and_without_code(messages, home):
    recording = PtRecording(Config(branches=False))
    recording.aux(PID, 0, 16, flags=1, time=1)
    recording.sideband(Record.LOST, bytes(8) + b"\1" + bytes(7), PID, time=2)
    recording.auxtrace(pt.begin(0x1000, pt.tsc(1000)) + pt.OVF, tid=PID)
    messages(f"path={recording.write(home / 'perf.data')}")


def test_a_snapshot_with_too_many_sources(messages, snapshot):
    for number in range(65):
        snapshot.files[f"more{number}.ini"] = source(f"more{number}", number + 0x20)
        snapshot.files["snapshot.ini"] += f"more{number}=more{number}.ini\n"
        snapshot.edit("trace.ini", "[source_buffers]\n", f"[source_buffers]\nmore{number}=ETB\n")
    assert "--buffer" in snapshot.run("info").stderr
    assert "trace sources" in messages(f"path={snapshot.path}")[0]


@pytest.mark.parametrize("protocol", range(6))
def test_traces_in_memory(messages, home, protocol):
    arm = etm.begin(0x1000) + etm.atoms("E")
    traces = {"empty": b"", "noise": random.Random(0).randbytes(4096), "arm": arm,
              "pt": pt.begin(0x1000, pt.tsc(1000), pt.tma(0)) + pt.mtc(1) + pt.cyc(1),
              "frames": etm.frames([(0x10, arm), (0x12, arm)])}
    recordings.write(traces, home)
    settings = ["address=0", "mtc_period=3", "mtc_period=99", "tsc_ctc_numerator=1",
                "nominal_ratio=999", "core=z80", "core=m", f"timestamp_hz={2**63}", "TRCNONE=1",
                "ETMCR=1", "TRCIDR2=0xffffffff", "TRCDEVARCH=1", "TRCTRACEIDR=0x70"]
    assert {line for trace, setting in itertools.product(traces, settings)
            for line in messages(f"raw={trace}", f"protocol={protocol}", setting)}
