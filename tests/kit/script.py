"""Runs `script` on a recording, and gives its text in forms that are short to write down."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kit.asm import Program
from kit.etm_recording import EtmRecording
from kit.perfdata import PerfData
from kit.pt_recording import Config, one_thread
from kit.tools import Tool

# No two sync points are closer than this, so each is a seam between threads.
CUT_EVERYWHERE = ("--jobs", "3", "--chunk-size", "12")
_SMALL = 8192
_ERROR = re.compile(r"instruction trace error .* ip (\w+) code (\d+):")
_BRANCH = re.compile(r"(.*?) ?(\w+) => (\w+)")


def lines(text: str) -> list[str]:
    """The lines that are not blank, each with single spaces between its words."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def assert_same_lines(ours: Iterable[object], theirs: Iterable[object]) -> None:
    """Names the first difference. pytest's own report takes minutes on long texts."""
    for number, (our, their) in enumerate(itertools.zip_longest(ours, theirs), 1):
        assert our == their, f"line {number}:\n    ours: {our!r}\nexpected: {their!r}"


def with_sources_of_perf(tool: Tool, source: Sequence[object], ours: str, theirs: str) -> str:
    """
    Our text for Arm, but with perf's line wherever all that differs is an exception's source:
    ours is the return address, and that of perf 6.12 is the instruction before. `source` has
    the options that name the input.
    """
    def without_source(line: str, address: int) -> str | None:
        rest, count = re.subn(rf" *\b{address:x}\b.*=>", "", line)
        return rest if count else None

    branches = lines(tool("script", *source, "--itrace=b", "-F", "flags,ip"))
    returns = {line.split()[-1] for line in branches if "int" in line.split()}

    def choose(our: str, their: str) -> str:
        for address in (int(word, 16) for word in our.split() if our != their and word in returns):
            rest = without_source(our, address)
            if rest and rest in (without_source(their, address - size) for size in (2, 4)):
                return their
        return our

    pairs = itertools.zip_longest(ours.splitlines(True), theirs.splitlines(True), fillvalue="")
    return "".join(itertools.starmap(choose, pairs))


def assert_same_output(tool: Tool, reference: Tool, *arguments: object) -> None:
    """For long texts: runs both programs at once, and holds neither's output."""
    with tool.start(*arguments) as ours, reference.start(*arguments) as theirs:
        assert ours.stdout and theirs.stdout
        first = theirs.stdout.readline()
        assert first, f"{reference.describe(*arguments)} prints nothing"
        assert_same_lines(ours.stdout, itertools.chain([first], theirs.stdout))
    assert (ours.returncode, theirs.returncode) == (0, 0)


@dataclass(frozen=True)
class Script:
    """
    With a `reference`, each run also has to give that program's text, byte for byte, but for the
    sources of Arm's exceptions. Without one, a small recording has to give the same text when it
    is cut at every sync point.
    """

    tool: Tool
    reference: Tool | None = None

    def __call__(self, recording: PerfData | Path, *options: object) -> str:
        is_arm = isinstance(recording, EtmRecording)
        if isinstance(recording, PerfData):
            recording = recording.write(self.tool.home / "perf.data")
        text = self.tool("script", "-i", recording, *options)
        if self.reference:
            expected = self.reference("script", "-i", recording, *options)
            ours = text
            if is_arm and text != expected:
                ours = with_sources_of_perf(self.tool, ["-i", recording], text, expected)
            assert_same_lines(ours.splitlines(True), expected.splitlines(True))
        elif recording.is_file() and recording.stat().st_size < _SMALL:
            cut = self.tool("script", "-i", recording, *options, *CUT_EVERYWHERE)
            assert_same_lines(cut.splitlines(True), text.splitlines(True))
        return text

    def lines(self, recording: PerfData | Path, *options: object) -> list[str]:
        return lines(self(recording, *options))

    def branches(self, recording: PerfData, code: Program, itrace: str = "be",
                 fields: str = "flags") -> list[str]:
        """Lines such as `call main+4 > leaf`, `tr end leaf > 0` and `error 5 at leaf`."""
        def with_labels(line: str) -> str:
            if error := _ERROR.match(line):
                return f"error {error[2]} at {code.name_of(int(error[1], 16))}"
            branch = _BRANCH.fullmatch(line)
            assert branch, line
            source, target = (code.name_of(int(branch[end], 16)) for end in (2, 3))
            return f"{branch[1]} {source} > {target}".strip()

        options = [f"--itrace={itrace}", "--ns", "-F", f"{fields},ip,addr".strip(",")]
        return [with_labels(line) for line in self.lines(recording, *options)]

    def path(self, code: Program, packets: Sequence[bytes], config: Config = Config(),
             itrace: str = "be") -> list[str]:
        """The branches of one thread that ran `code`."""
        return self.branches(one_thread(code, packets, config), code, itrace)

    def instructions(self, code: Program, packets: Sequence[bytes], config: Config = Config(),
                     period: str = "1i") -> list[str]:
        text = self.lines(one_thread(code, packets, config), f"--itrace=i{period}", "-F", "ip")
        return [code.name_of(int(line, 16)) for line in text]

    def times(self, code: Program, packets: Sequence[bytes], config: Config) -> list[int]:
        """The time of each branch, in nanoseconds."""
        text = self.lines(one_thread(code, packets, config), "--itrace=be", "--ns", "-F", "time")
        return [int(line.rstrip(":").replace(".", "")) for line in text]
