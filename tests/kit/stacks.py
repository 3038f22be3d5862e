"""The call stacks of a recording, as folded stacks give them."""

from collections import Counter

from kit.tools import Tool


def folded(hwtrace: Tool, path: object, *options: object) -> Counter[tuple[str, ...]]:
    """It is the same on one thread, and with all that can be followed in excerpts."""
    command = ("export", "--format", "folded", "--weight", "instructions", "-i", path, "-o", "-")
    text = hwtrace(*command, *options, "--jobs", 1)
    assert [hwtrace(*command, *options, "--jobs", 3, "--chunk-size", 10**6) == text] == [True]
    stacks: Counter[tuple[str, ...]] = Counter()
    for line in text.splitlines():
        frames, weight = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";")[1:])] += int(weight)
    return stacks
