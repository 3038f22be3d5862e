"""The clock that `record --emulate` gives a trace."""

import pytest

both_tracers = pytest.mark.parametrize("target", ["x86_64", "aarch64"])


def calls(hwtrace, *names):
    """The time and the callee of each call, in the order of time."""
    lines = hwtrace("script", "--itrace=c", "--ns", "-F", "time,addr,sym").splitlines()
    found = [(int(line.split(":")[0].replace(".", "")), line.split()[-1]) for line in lines
             if line.endswith(names)]
    return sorted(found)


@both_tracers
def test_a_nanosecond_an_instruction(build, emulate, hwtrace, target):
    """The first round is all new code to the emulator, and makes no system call."""
    emulate(build("phases", target), stdin=b"a")
    times = [time for time, _ in calls(hwtrace, " phase_a")]
    assert len(times) == 1000
    # A round of the loop has 4 or 5 instructions, and Arm's timestamps are 2 us apart.
    assert 1000 < times[-1] - times[0] < 7000


@both_tracers
@pytest.mark.slow
def test_threads_keep_their_order_and_their_waits(build, emulate, hwtrace, target):
    emulate(build("rallies", target))
    assert [name for _, name in calls(hwtrace, " ping", " pong")] == ["ping", "pong"] * 5
    [row] = hwtrace.json("report", "--function", "nap", "--json")["rows"]
    assert row["total_ns"] >= 100_000_000


@pytest.mark.parametrize("target", ["x86_64", "i386", "aarch64", "thumb"])
def test_reading_the_clock_is_no_wait(build, emulate, hwtrace, target):
    emulate(build("clocks", target))
    [row] = [row for row in hwtrace.json("report", "--json", "--limit", "0")["rows"]
             if row["calls"] == 25 and "clock_gettime" in row["name"]][:1]
    assert row["total_ns"] - row["total_instructions"] == 25
