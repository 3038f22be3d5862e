"""The fields of tracepoints, in `script` and through `inject`."""

import pytest

from kit import containers, pt
from kit.perfdata import Event, Misc, Record, Sample, u32, u64
from kit.pt_recording import PID, PtRecording
from kit.script import lines
from kit.tools import refusal

TRACEPOINT, RAW, ID = 2, 1 << 10, 316
FIELDS = ("\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
          "\tfield:int state;\toffset:4;\tsize:4;\tsigned:1;\n"
          "\tfield:__data_loc char[] name;\toffset:8;\tsize:4;\tsigned:0;\n\n")
PRINT = ('"name=%s state=%s", __get_str(name), '
         '__print_flags(REC->state, "|", { 1, "S" }, { 2, "D" })')


def raw(state=3, name=b"disk", where=12, kind=ID):
    return u32(kind, state, where | len(name) + 1 << 16) + name.ljust(8, b"\0")


@pytest.fixture
def write(assemble, home):
    def write_file(*samples, text=PRINT):
        code, data = assemble("main: syscall"), PtRecording(cpus=(0,))
        event = data.add_event(Event("demo:wait", TRACEPOINT, ID, data.sample_type | RAW,
                                     data.events[0].flags))
        assert not event.sample_type & Sample.PERIOD
        data.features[containers.TRACING_DATA_FEATURE] = containers.tracing_data(
            "demo", [f"name: wait\nID: {ID}\nformat:\n{FIELDS}print fmt: {text}\n"])
        data.start(code, time=1, cpu=0)
        data.auxtrace(pt.begin(code.main, pt.tsc(1000)) + pt.pgd(), cpu=0)
        for time, fields in enumerate(samples, 2000):
            data.add(Record.SAMPLE, u64(event.ids[0], code.main) + u32(PID, PID) + u64(time, 0)
                     + u32(len(fields)) + fields, Misc.USER)
        data.write(home / "perf.data")
    return write_file


@pytest.mark.parametrize("options", [[], ["-F", "trace"], ["-F", "-trace"],
                                     ["-F", "trace:event,trace,ip"]], ids=str)
def test_the_text_is_that_of_perf(write, hwtrace, system_perf, options):
    write(raw(), raw(1, b"net"))
    ours = lines(hwtrace("script", "--itrace=e", *options))
    assert ours == lines(system_perf("script", "--itrace=e", *options))
    assert ("name=disk state=S|D" in ours[0]) == ("-trace" not in options)


def test_inject_keeps_them(write, hwtrace, system_perf):
    write(raw())
    assert not hwtrace.run("inject", "--itrace=b", "-o", "kept").stderr
    for tool in hwtrace, system_perf:
        assert lines(tool("script", "-i", "kept", "-F", "trace")) == ["name=disk state=S|D"]
    hwtrace("inject", "--itrace=b", "--strip", "-o", "stripped")
    assert b"print fmt" not in (hwtrace.home / "stripped").read_bytes()


def test_only_tracepoints_have_the_field(hwtrace):
    assert "only tracepoints" in refusal(hwtrace, "script", "-F", "hw:trace")


def test_damaged_samples(write, hwtrace):
    write(u32(ID), raw(kind=7), raw(where=60000), raw())
    text = lines(hwtrace("script", "--itrace=e", "-F", "trace"))
    assert text == ["[the sample does not fit its tracepoint's format]"] * 2 + [
        "name= state=S|D", "name=disk state=S|D"]


@pytest.mark.parametrize("text", ['"%d", 1 / REC->state', '"%d", (((', '"%d", REC->name[99999999]',
                                  '"%d", ' + "(" * 200000], ids=lambda text: text[:24])
def test_damaged_formats(write, hwtrace, text):
    """Which of these the library survives depends on its version."""
    write(raw(0), text=text)
    result = hwtrace.run("script", "--itrace=e")
    assert "(cure: -F -trace)" in result.stderr if result.status else "demo:wait" in result.stdout
    assert "demo:wait" in hwtrace("script", "--itrace=e", "-F", "-trace")
