"""
The inputs that each fuzz target starts from, all made by the project itself.

The function for the target NAME is `NAME_seeds`. It is given hwtrace, whose home is an empty folder
to work in. The tests replay all seeds, so they must be quick to make.
"""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from kit.tools import Tool, hwtrace_path

FOLDER = Path(__file__).resolve().parent
TARGETS = sorted({source.stem for source in FOLDER.glob("*.c")} - {"common", "mappings", "replay"})


def write_seeds(target: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        seeds = list(globals()[f"{target}_seeds"](Tool(hwtrace_path(), Path(home))))
    paths = [folder / f"seed-{number}" for number in range(len(seeds))]
    for path, seed in zip(paths, seeds):
        path.write_bytes(seed)
    return paths


def bundle(first: bytes, others: Mapping[str, bytes]) -> bytes:
    """Several files in one input, as fuzz_write_files() takes them apart."""
    return first + b"".join(f"\n==> {name}\n".encode() + data for name, data in others.items())


def grammars_seeds(_: Tool) -> Iterator[bytes]:
    texts = {
        "i": ["i100usg16l64bcrxwpe-o-ld+a", "i1ibys10qqAZT", "i10tG8L8Io"],
        "t": ["1.5,2.000000001 2.5,", ",2", "10%/2,10%/5", "0%-10%,90.5%-100%"],
        "f": ["filter main @/bin/prog", "start 0x1000, stop f #2 @a tracestop f #g / g #0 @b",
              "filter * @prog", "filter 0x1000 / 0x20"],
        "e": ["intel_pt/cyc,psb_period=2,config=0x10,name=pt/uk", "cs_etm/@tmc_etr0,timestamp/hHG",
              "intel_pt//"],
        "F": ["comm,pid,tid,cpu,time,ip,sym,symoff,dso,flags", "hw:+addr,-period", "synth:"],
        "C": ["0-3,8"],
    }
    for letter, examples in texts.items():
        yield from (f"{letter}{text}".encode() for text in examples)
