"""
Timestamps and cycle counts as dense as hardware gives them. The hot loop takes their short forms,
and keeps the times beside the steps. Their longest forms are left to the careful code, so the same
trace in those must give the same results.
"""

import json
import random

import pytest

from kit import etm
from kit.asm import A64
from kit.etm import Cause
from kit.etm_recording import PID, Config, EtmRecording
from kit.perfdata import Clock

THRESHOLD = 4
START = 1 << 30
PROGRAM = """
    func main
    top:    nop; bl work
    back:   b.ne top
            svc 0
    end:    nop
    func work
    spin:   .rept 25; nop; .endr
            b.ne spin
            ret
"""
CONFIGS = {
    "slow clock": Config(timestamps=True, cycle_counts=True, clock=Clock(mult=20)),
    "fast clock": Config(timestamps=True, cycle_counts=True, clock=Clock(mult=1, shift=2)),
    "foreign clock": Config(timestamps=True, cycle_counts=True, virtual_time=False),
}
COMMANDS = ["stat --json", "report --json", "report --function work",
            "export --format perfetto -o /dev/stdout",
            "script --itrace=be --ns", "script --itrace=i97iy -F +ipc --ns",
            "script --itrace=y97i -F +ipc --ns -j1 --chunk-size 700"]


class Trace:
    def __init__(self, seed, is_short):
        self.random, self.is_short = random.Random(seed), is_short
        self.ticks, self.packets = START, []

    def add_stamp(self):
        last, step = self.ticks, self.random.choice([0, 1, 1, 2, 5, 300])
        self.ticks += 20_000 if self.random.random() < 0.002 else step
        size = max(((last ^ self.ticks).bit_length() + 6) // 7, self.random.choice([1, 1, 8]))
        cycles = self.random.choice([None, None, 3, 200, 70_000])
        self.packets.append(etm.timestamp(self.ticks, size if self.is_short else 9, cycles=cycles))

    def add_cycles(self):
        packet, cycles = self.random.choice([
            (etm.cycle_count3, 2), (etm.cycle_count2, 13), (etm.cycle_count, 100),
            (etm.cycle_count, 5000), (etm.cycle_count, 16_383)])
        longest = bytes([0x0e, cycles & 0x7f | 0x80, cycles >> 7 | 0x80, 0])
        self.packets.append(packet(cycles) if self.is_short else longest)

    def add(self, packet, density=0.7):
        self.packets.append(packet)
        if self.random.random() < density:
            self.add_cycles()
        while self.random.random() < density:
            self.add_stamp()
            density /= 20

    def add_burst(self, code, tid, calls):
        self.packets += [etm.sync(cycle_threshold=THRESHOLD), etm.resume(code.top, tid),
                         etm.timestamp(self.ticks)]
        for left in reversed(range(calls)):
            for atoms in ["E", *["EE"] * self.random.randrange(4), "N"]:
                self.add(etm.atoms(atoms))
            self.add(etm.atoms("E"), density=0.02)
            self.add(etm.address(code.back))
            self.add(etm.atoms("E" if left else "N"))
        self.packets.append(etm.exception(Cause.CALL, code.end))


def record(code, config, is_short):
    """Two threads change CPUs, and one is renamed while it runs."""
    recording = EtmRecording(config, cpus=[0, 1])
    recording.start(code, time=1)
    recording.fork(PID, PID, tid=PID + 1, time=2, cpu=0)
    recording.comm(PID, "renamed", time=config.clock.ns(START + 9000), cpu=0)
    for cpu in (0, 1):
        trace = Trace(cpu, is_short)
        for turn, calls in enumerate([800, 30]):
            trace.ticks = START + turn * 10**6
            trace.add_burst(code, PID + (cpu + turn) % 2, calls)
        recording.fragment(trace.packets, cpu=cpu, time=config.clock.ns(2 * START))
    return recording


@pytest.mark.parametrize("config", CONFIGS)
def test_short_forms_give_what_the_longest_do(hwtrace, assemble, tmp_path, config):
    code, path, results = assemble(PROGRAM, target=A64), tmp_path / "perf.data", []
    for is_short in (False, True):
        record(code, CONFIGS[config], is_short).write(path)
        outputs = [hwtrace(*command.split(), "-i", path) for command in COMMANDS]
        counts = json.loads(outputs[0])
        del counts["trace_bytes"]
        results.append([counts, *outputs[1:]])
    assert counts["instructions"] > 100_000 and not counts["errors"]
    for command, longest, short in zip(COMMANDS, *results):
        assert short and short == longest, command
