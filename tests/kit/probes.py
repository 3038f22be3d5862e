"""Recordings whose samples ask what lay at an address, and readers for the answers."""

from pathlib import Path

from kit import pt
from kit.asm import Program
from kit.pt_recording import PID, Config, PtRecording
from kit.tools import Tool


class Probes(PtRecording):
    """Has a trace in which nothing runs, so that only its samples are printed."""

    def __init__(self, *, kernel: bool = False):
        super().__init__(Config(kernel=kernel))
        self.event = self.add_sampled_event()
        self.time = 1000
        self.auxtrace(pt.psb(), tid=PID)

    def tick(self) -> int:
        """A time after all those before."""
        self.time += 10
        return self.time

    def probe(self, *addresses: int, pid: int = PID, tid: int | None = None) -> None:
        for address in addresses:
            self.sample(self.event, pid, address, tid=tid, time=self.tick(),
                        kernel=address >= 1 << 63)


def lines(tool: Tool, recording: PtRecording | Path, fields: str, *options: object,
          cache: Path | None = None, itrace: str = "b") -> list[str]:
    """What `script` prints, with single spaces."""
    path = recording if isinstance(recording, Path) else recording.write(tool.home / "perf.data")
    text = tool(*(["--buildid-dir", cache] if cache else []), "script", "-i", path,
                f"--itrace={itrace}", "-F", fields, *options)
    return [" ".join(line.split()) for line in text.splitlines()]


def places(tool: Tool, recording: PtRecording | Path, *options: object,
           cache: Path | None = None) -> list[str]:
    """`symbol+0xoffset (file)` for each sample."""
    found = lines(tool, recording, "ip,sym,symoff,dso", *options, cache=cache)
    return [line.split(" ", 1)[1] for line in found]


def symbols(tool: Tool, recording: PtRecording | Path, *options: object,
            cache: Path | None = None) -> list[str]:
    """`symbol+0xoffset` for each sample."""
    return [place.rsplit(" (", 1)[0] for place in places(tool, recording, *options, cache=cache)]


def jumper(name: str, gap: int) -> str:
    """Source of a function whose first branch tells by its target whose bytes were decoded."""
    return f"func {name}\n jmp 1f\n .fill {gap}, 1, 0xcc\n1: syscall"


def run_jumper(program: Program, ticks: int) -> bytes:
    return pt.begin(program.base, pt.tsc(ticks)) + pt.pgd()


def jumps(tool: Tool, recording: PtRecording | Path, *options: object, fields: str = "",
          cache: Path | None = None) -> list[str]:
    """For each jump of a jumper(), the `fields` and then the gap that it crossed."""
    found = []
    for line in lines(tool, recording, f"{fields},ip,addr".lstrip(","), *options, cache=cache):
        *rest, source, _, target = line.split()
        if source != "0" and target != "0":
            found.append(" ".join([*rest, str(int(target, 16) - int(source, 16) - 2)]))
    return found
