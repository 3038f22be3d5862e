"""When an Arm branch ran, in which thread, and how the CPUs' events are merged."""

import pytest

from kit import etm
from kit.asm import A64
from kit.etm import Cause
from kit.etm_recording import PID, Config, EtmRecording, closed, default_trace_id, one_thread
from kit.perfdata import Clock
from kit.script import lines

OTHER = 200
CLOCK = Clock(mult=40 << 20, shift=20, zero=1_000_000)
VIRTUAL = Config(timestamps=True, clock=CLOCK)
FOREIGN = Config(timestamps=True, clock=CLOCK, virtual_time=False)

LOOP = """
    top:    .rept 99; nop; .endr
    again:  b.ne top
    out:    svc 0
    end:    nop
"""


@pytest.fixture
def code(assemble):
    return assemble(LOOP, target=A64)


def visit(code, time, tid=PID):
    """Gives three samples: a trace begin, a turn of the loop and a trace end."""
    return b"".join([etm.begin(code.top, tid, time=time), etm.atoms("EN"),
                     etm.exception(Cause.CALL, code.end)])


def nanoseconds(word):
    return int(word.rstrip(":").replace(".", ""))


def times(script, recording, itrace="b"):
    return [nanoseconds(line)
            for line in script.lines(recording, f"--itrace={itrace}", "--ns", "-F", "time")]


def cpus_and_times(script, recording):
    found = script.lines(recording, "--itrace=be", "--ns", "-F", "cpu,time")
    return [(int(cpu[1:-1]), nanoseconds(time)) for cpu, time in map(str.split, found)]


def two_cpus(code, config):
    recording = EtmRecording(config, cpus=[0, 1])
    recording.start(code, time=1)
    return recording


def two_fragments(code, config, first, second):
    recording = EtmRecording(config)
    recording.start(code, time=1)
    recording.fragment([visit(code, first)], time=7_000_000)
    recording.fragment([visit(code, second)], time=9_000_000)
    return closed(recording)


def test_virtual_timestamps_are_converted(script, code):
    recording = two_fragments(code, VIRTUAL, 1000, 3000)
    assert set(times(script, recording)) == {CLOCK.ns(1000), CLOCK.ns(3000)}


def test_option_t_vouches_for_timestamps(script, code):
    recording = two_fragments(code, FOREIGN, 1000, 3000)
    assert set(times(script, recording, "bT")) == {CLOCK.ns(1000), CLOCK.ns(3000)}


def test_times_between_timestamps_are_estimated(script, code):
    """Ten instructions take a nanosecond, and the estimate starts from the older timestamp."""
    packets = [etm.begin(code.top, PID, time=1000), etm.atoms("EE"), etm.timestamp(2000, 2),
               etm.atoms("EEE"), etm.timestamp(3000, 2), etm.atoms("EN"),
               etm.exception(Cause.CALL, code.end)]
    found = times(script, closed(one_thread(code, packets, Config(timestamps=True))))
    assert found == [1000, 1000, 1010, 1020, 1030, 2010, 2020, 2020]


def test_first_timestamp_dates_what_came_before_it(script, code):
    packets = [etm.begin(code.top, PID), etm.atoms("EEN"), etm.timestamp(1000),
               etm.exception(Cause.CALL, code.end)]
    assert times(script, one_thread(code, packets, Config(timestamps=True))) == [970] * 3


def test_cpus_are_merged_by_their_timestamps(script, code):
    recording = two_cpus(code, VIRTUAL)
    recording.fragment([visit(code, 1000), visit(code, 3000)], cpu=1, time=9_000_000)
    recording.fragment([visit(code, 2000), visit(code, 4000)], cpu=0, time=8_000_000)
    found = script.lines(closed(recording), "--itrace=i200i", "--ns", "-F", "cpu")
    assert found == ["[001]", "[000]", "[001]", "[000]"]
    assert len(cpus_and_times(script, recording)) == 12


@pytest.mark.unlike_perf("it prints nothing, or the last AUX record's time for everything")
@pytest.mark.parametrize("config, first, second", [
    pytest.param(VIRTUAL, 0, 0, id="zero"), pytest.param(VIRTUAL, None, None, id="absent"),
    pytest.param(FOREIGN, 1000, 3000, id="another-clock"),
    pytest.param(Config(timestamps=True, version=0), 1000, 3000, id="old-metadata")])
def test_time_comes_from_the_fragments_own_record(script, code, config, first, second):
    recording = two_fragments(code, config, first, second)
    assert times(script, recording) == [7_000_000] * 3 + [9_000_000] * 3


@pytest.mark.unlike_perf("it prints nothing, or merges by the other clock")
@pytest.mark.parametrize("config, stamps", [(VIRTUAL, [0, 0, 0]), (FOREIGN, [1000, 5000, 3000])],
                         ids=["zero", "another-clock"])
def test_records_order_the_cpus_as_they_date_the_samples(script, code, config, stamps):
    recording = two_cpus(code, config)
    for cpu, stamp, time in zip([1, 0, 1], stamps, [7000, 8000, 9000]):
        recording.fragment([visit(code, stamp)], cpu=cpu, time=time)
    assert cpus_and_times(script, closed(recording)) == (
        [(1, 7000)] * 3 + [(0, 8000)] * 3 + [(1, 9000)] * 3)


@pytest.mark.unlike_perf("it mixes up the timestamps of CPUs that share a buffer")
def test_another_clock_orders_the_cpus_within_one_record(script, code):
    recording = two_cpus(code, FOREIGN)
    shared = etm.frames([(default_trace_id(0), visit(code, 2000)),
                         (default_trace_id(1), visit(code, 1000)),
                         (default_trace_id(1), visit(code, 3000)),
                         (default_trace_id(0), visit(code, 4000))])
    recording.buffer((shared, 7000), cpu=0)
    found = script.lines(recording, "--itrace=i200i", "--ns", "-F", "cpu,time")
    assert found == [f"[00{cpu}] 0.000007000:" for cpu in (1, 0, 1, 0)]


@pytest.mark.unlike_perf("it prints nothing")
def test_code_is_that_of_the_records_time(script, assemble):
    """With no hardware time, a fragment is still decoded against the mappings of its day."""
    old, new = (assemble(f"top: b out; .skip {gap}; out: svc 0; end: nop", name=f"gap{gap}",
                         target=A64) for gap in (8, 16))
    recording = EtmRecording(VIRTUAL)
    for code, time in ((old, 1000), (new, 3000)):
        recording.start(code, time=time)
        recording.fragment([etm.begin(code.top, PID, time=0), etm.atoms("E"),
                            etm.exception(Cause.CALL, code.end)], time=time + 1000)
    found = script.lines(recording, "--itrace=be", "-F", "ip,addr")
    assert found[1::3] == [f"{code.top:x} => {code.out:x}" for code in (old, new)]


@pytest.mark.parametrize("config, stamp, source", [
    (VIRTUAL, 1000, "hardware timestamps"), (VIRTUAL, 0, "the kernel's AUX records"),
    (FOREIGN, 1000, "the kernel's AUX records, ordered by timestamps on another clock")])
def test_info_names_the_source_of_time(hwtrace, code, config, stamp, source):
    two_fragments(code, config, stamp, stamp).write(hwtrace.home / "perf.data")
    text = lines(hwtrace("info"))
    assert text[text.index("Time source") + 1].startswith(f"{source}, in ")


@pytest.mark.unlike_perf("it takes any period for a count of instructions")
@pytest.mark.parametrize("period, nanoseconds_each", [("1us", 1000), ("500ns", 500)])
def test_periods_in_time(script, code, period, nanoseconds_each):
    turns = [etm.atoms("E") + etm.timestamp(10_000 + 100 * turn) for turn in range(1, 100)]
    recording = one_thread(code, [etm.begin(code.top, PID, time=10_000), *turns],
                           Config(timestamps=True))
    periods = [time // nanoseconds_each for time in times(script, recording, f"i{period}")]
    assert periods == list(range(periods[0], 20_000 // nanoseconds_each))
    assert periods[0] <= 10_000 // nanoseconds_each + 1


@pytest.fixture
def two_programs(assemble):
    """They have different code at the same addresses."""
    return (assemble("func first\n nop; br x0; nop; nop", name="one", target=A64),
            assemble("func second\n nop; nop; nop; svc 0; end: nop", name="two", target=A64))


def two_processes(programs, packets, config):
    recording = EtmRecording(config, cpus=[0])
    recording.start(programs[0], comm="one", time=1)
    recording.start(programs[1], pid=OTHER, comm="two", time=2)
    recording.fragment(packets, cpu=0, time=9000)
    return closed(recording)


def owners(script, recording):
    """Each branch as its thread and the symbols at its two ends."""
    found = script.lines(recording, "--itrace=be", "-F", "comm,pid,tid,ip,addr,sym")
    return [" ".join(words[i] for i in (0, 1, 3, 6)) for words in map(str.split, found)]


@pytest.mark.unlike_perf("it gives the branch to the later thread")
@pytest.mark.parametrize("field", ["context", "vmid"])
@pytest.mark.parametrize("packet", ["with the address", "of its own"])
def test_branch_belongs_to_the_thread_of_its_source(script, two_programs, field, packet):
    one, two = two_programs
    ids = [{"tid" if field == "context" else "vmid": tid} for tid in (PID, OTHER)]
    switch = (etm.address_with_context(two.second + 8, **ids[1]) if packet == "with the address"
              else etm.context(**ids[1]) + etm.address(two.second + 8))
    packets = [etm.sync(), etm.TRACE_ON, etm.address_with_context(one.first, **ids[0]),
               etm.timestamp(1000), etm.atoms("E"), switch, etm.exception(Cause.CALL, two.end)]
    recording = two_processes(two_programs, packets, Config(timestamps=True, thread_id=field))
    assert owners(script, recording) == [
        "one 100/100 [unknown] first", "one 100/100 first second", "two 200/200 second [unknown]"]


@pytest.mark.unlike_perf("it gives the branch to the later thread")
def test_exception_belongs_to_the_thread_that_it_interrupts(script, two_programs):
    one, two = two_programs
    packets = [etm.begin(one.first, PID, time=1000), etm.exception(Cause.IRQ, one.first + 4),
               etm.address_with_context(two.second, OTHER, el=1),
               etm.exception(Cause.CALL, two.end)]
    recording = two_processes(two_programs, packets, Config(timestamps=True, kernel=True))
    assert owners(script, recording)[1] == "one 100/100 first second"


def test_trace_end_belongs_to_the_thread_that_leaves(script, two_programs):
    one, two = two_programs
    packets = [etm.begin(one.first, PID, time=1000), etm.exception(Cause.IRQ, one.first + 4),
               etm.resume(two.second, OTHER), etm.timestamp(2000),
               etm.exception(Cause.CALL, two.end)]
    assert owners(script, two_processes(two_programs, packets, Config(timestamps=True))) == [
        "one 100/100 [unknown] first", "one 100/100 first [unknown]",
        "two 200/200 [unknown] second", "two 200/200 second [unknown]"]
