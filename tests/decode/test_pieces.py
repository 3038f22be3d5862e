"""However a trace is damaged, decoding it in pieces gives the flow that one walker gives."""

import json
import random

import pytest

from fuzz.decoding.seeds import CUT, JOIN, WITH_THREADS, as_input, etm_cases, pt_cases
from kit import pt
from kit.damage import edit
from kit.pt_recording import PID, Config, PtRecording
from kit.tools import Tool, hwtrace_path


@pytest.mark.parametrize("target, make_cases, size", [("pt", pt_cases, 2000),
                                                      ("etm", etm_cases, 20000)])
def test_damaged_traces(home, target, make_cases, size):
    """The fuzz targets compare the flows. Arm's streams can be cut only every 4 KiB."""
    cases, dice, inputs = list(make_cases(home)), random.Random(1), []
    for number in range(200):
        configuration, code, trace = dice.choice(cases)
        damaged = bytearray(trace * (size // len(trace)))
        for _ in range(dice.randrange(size // 100)):
            edit(damaged, dice)
        use = dice.choice([(CUT, 0, 0), (CUT, WITH_THREADS, 0), (JOIN, dice.randrange(256), 0)])
        inputs.append(home / f"input-{number}")
        inputs[-1].write_bytes(as_input(use, (configuration, code, bytes(damaged))))
    result = Tool(hwtrace_path().with_name("fuzz-replay"), home).run(target, *inputs)
    assert result.status == 0 and f"input: {inputs[-1]}\n" in result.stderr, result.stderr


def test_snapshots_of_nothing_but_sync_points(hwtrace, assemble):
    """Reading on from each PSB to the next PSBEND would take minutes."""
    code, data = assemble("start: nop; syscall"), PtRecording(Config(snapshot=True))
    data.start(code)
    data.auxtrace((pt.PSB + pt.PAD) * 100_000, tid=PID)
    data.auxtrace(pt.begin(code.start, pt.tsc(1000)) + pt.pgd(), tid=PID)
    result = hwtrace.run("stat", "--json", "-i", data.write(hwtrace.home / "data"), timeout=30)
    assert json.loads(result.stdout)["instructions"] == 2
