"""Events beside the trace: what is asked of a stand-in for the kernel, and what the file says."""

import os
import re
from pathlib import Path

import pytest

from kit import sysfs
from kit.containers import HEADER_PAGE
from kit.hardware import succeeds
from kit.perfdata import Sample
from kit.tools import Tool, refusal

TRACE = "intel_pt//u"
CPU_PMU = {"type": 4, "format/event": "config:0-7", "format/umask": "config:8-15",
           "format/ldlat": "config1:0-15", "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3"}
TRACEPOINTS = {"sched/sched_switch": 316, "sched/sched_wakeup": 317, "irq/softirq_entry": 140}
START_PAUSED, PAUSE, RESUME = 1, 2, 4


@pytest.fixture
def box(machine, tmp_path):
    """A machine with counters and tracepoints, on which we may do anything."""
    made = machine(cpus=(0, 1))
    sysfs.write(tmp_path / "sys" / sysfs.DEVICES / "cpu", CPU_PMU)
    events = tmp_path / "sys/kernel/tracing/events"
    sysfs.write(events, {"header_page": HEADER_PAGE, "header_event": "", "sched/enable": 0})
    for path, number in TRACEPOINTS.items():
        sysfs.write(events / path, {"id": number, "format": (
            f"name: {Path(path).name}\nID: {number}\nformat:\n"
            "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
            '\tfield:int cpu;\toffset:4;\tsize:4;\tsigned:1;\n\nprint fmt: "cpu=%d", REC->cpu')})
    sysfs.permissive_proc(tmp_path / "proc")
    return made


def record(box, options, event=TRACE, **settings):
    proc = box.tools[2].parent / "proc"
    return box.record("-m", "64,16", *options.split(), event=event, per_thread=False,
                      launcher=("env", f"PROCFS_PATH={proc}"), **settings)


def others(kernel, cpu=0):
    """The events that are neither the trace nor a dummy."""
    return [event for event in kernel.events if event.cpu == cpu and event not in kernel.traces
            and (event.type, event.config) != (1, 9)]


def attr_of_perf(perf, tree, options):
    """That of the first event. The last one, which no kernel has, keeps it from recording."""
    text = Tool(Path("/usr/bin/env"), perf.home).run(
        f"SYSFS_PATH={tree}", perf.path, "record", "-vv", "--no-bpf-event", *options.split(),
        "-e", "software/config=999/", "true").stderr
    listing = text.split("perf_event_attr:\n")[1].split("---")[0]
    return {name.strip("{ "): value for name, value in
            re.findall(r"^  ([{ ]*\w+)(?:,.*?})? +(\S+)", listing, re.MULTILINE)}


@pytest.mark.parametrize("options", [
    "-e page-faults", "-e cs:u -c 7", "-e task-clock/freq=99/uI -c 7 -g",
    "-e cpu-clock/max-stack=9/ -F 500", "-e branch-misses/period=1000,call-graph=no/uppD -g",
    "-e L1-icache-load-misses:ue", "-e dTLB-stores", "-e r1a8:G", "-e cpu/event=0x3c,umask=2/u",
    "-e cpu/mem-loads,time=0/p", "-e mem-loads", "-e cycles/branch_type=any_call/",
    "-e mem:0x1000", "-e mem:4096/2:w/period=5/u", "-e mem:0x1000:x",
])
def test_attributes_are_those_of_perf(box, perf612, tmp_path, options):
    [event] = others(record(box, options))
    theirs = attr_of_perf(perf612, tmp_path / "sys", options)
    fields = {field.name for field in Sample if event.sample_type & field}
    assert fields - {"CPU", "IDENTIFIER"} == set(theirs["sample_type"].split("|")) - {
        "ID", "IDENTIFIER"}
    theirs |= {"config1": theirs.get("bp_addr", "0"), "config2": theirs.get("bp_len", "0"),
               "branch_sample_type": theirs.get("branch_sample_type", "0").replace(
                   "ANY_CALL", "16")}
    for name in event.attr.keys() - {"sample_type", "read_format", "ksymbol"}:
        assert event.attr[name] == int(theirs.get(name, "0"), 0), name


def test_groups_and_names(box, script):
    kernel = record(box, "-e cs,{cycles/name='a,b'/,instructions:k}:u",
                    event="{intel_pt//,branches}:u")
    for cpu, trace in enumerate(kernel.traces):
        member, alone, first, second = others(kernel, cpu)
        assert [event.leader for event in (member, alone, first, second)] == [
            trace.id, 0, 0, first.id]
        assert [event.attr["exclude_kernel"]
                for event in (trace, member, alone, first, second)] == [1, 1, 0, 1, 0]
    succeeds(kernel.finish())
    assert re.findall(r"name = (\S+),", script.tool("script", "--header-only"))[:5] == [
        "intel_pt//", "branches", "cs", "a,b", "instructions:k"]
    if script.reference:
        assert script.reference("evlist", "-g").split()[:3] == [
            "{intel_pt//,branches}", "cs", "{a,b,instructions:k}"]


@pytest.mark.parametrize("output", ["perf.data", "-"])
def test_tracepoints_are_described(box, system_perf, hwtrace, home, output):
    kernel = record(box, f"-o {output} -e sched:* --filter cpu==1 --filter cpu>0 "
                         "-e irq:softirq_entry -e sched:sched_wakeup/period=3/")
    assert [(event.config, event.filter, event.attr["sample_period"],
             bool(event.sample_type & Sample.PERIOD)) for event in others(kernel)] == [
        (316, "(cpu==1) && (cpu>0)", 1, True), (317, "(cpu==1) && (cpu>0)", 1, True),
        (140, None, 1, True), (317, None, 3, False)]
    assert kernel.traces[0].filter is None
    stream = succeeds(kernel.finish()).stdout.encode(errors="surrogateescape")
    if output == "-":
        assert stream.count(b"print fmt") == 3
        system_perf("script", "-i-", stdin=stream)
    else:
        assert "irq:softirq_entry: trace_fields: cpu" in system_perf("evlist", "--trace-fields")
    assert not hwtrace.run("script", "--no-itrace", "-i", output, stdin=stream).stderr


def test_each_kind_of_core_has_its_own_counters(box, tmp_path):
    for name, number, cpus in (("cpu_atom", 10, "1"), ("cpu_core", 4, "0")):
        sysfs.write(tmp_path / "sys" / sysfs.DEVICES / name, {"type": number, "cpus": cpus})
    kernel = record(box, "-e instructions,r3c")
    assert [[(event.type, event.config) for event in others(kernel, cpu)] for cpu in (0, 1)] == [
        [(0, 4 << 32 | 1), (4, 0x3c)], [(0, 10 << 32 | 1), (10, 0x3c)]]


def test_an_ordinary_user_samples_only_user_space(box, tmp_path):
    sysfs.write(tmp_path / "proc", {"sys/kernel/perf_event_paranoid": 2})
    kernel = record(box, "-g -e faults")
    [event] = others(kernel)
    assert event.attr["exclude_kernel"] and event.attr["exclude_callchain_kernel"]
    assert "faults is sampled only in user space" in succeeds(kernel.finish()).stderr


def test_the_most_precise_is_what_the_kernel_takes(box):
    assert others(record(box, "-e cycles:P"))[0].attr["precise_ip"] == 2


def test_samples_start_and_stop_with_the_trace(box, home):
    os.mkfifo(home / "control")
    kernel = record(box, "-a -e cs --control fifo:control")
    for command in ("disable", "enable"):
        assert others(kernel)[0].enabled == kernel.traces[0].enabled == (command == "disable")
        (home / "control").write_text(f"{command}\n")
        kernel.resume()
    assert others(kernel)[0].enabled


@pytest.mark.parametrize("event, options, size", [
    ("{intel_pt//,cs}:u", "--aux-sample", 4096), ("{intel_pt//,cs}:u", "--aux-sample=8K", 8192),
    (TRACE, "-e cs/aux-sample-size=5000/", 5000)])
def test_samples_of_the_trace(box, event, options, size):
    kernel = record(box, options, event)
    trace, [sampler] = kernel.traces[0], others(kernel)
    assert (sampler.leader, sampler.attr["aux_sample_size"]) == (trace.id, size)
    assert sampler.sample_type & Sample.AUX and not trace.sample_type & Sample.AUX
    psb_period = trace.config >> 24 & 15
    assert trace.ring.overwrites and not trace.watermark and not psb_period
    box.load()
    box.run(0)
    assert "recorded 0 bytes of trace" in succeeds(kernel.finish()).stderr


PAUSED = "intel_pt/aux-action=start-paused/u,cs/aux-action=resume/,faults/aux-action=pause/"


def test_pausing_and_resuming(box, script):
    kernel = record(box, "", PAUSED, release=(6, 13))
    trace = kernel.traces[0]
    assert [(event.leader, event.attr["aux_action"]) for event in (trace, *others(kernel))] == [
        (0, START_PAUSED), (trace.id, RESUME), (trace.id, PAUSE)]
    box.load()
    box.run(3)
    succeeds(kernel.finish())
    assert box.decoded(script) == [3]


@pytest.mark.parametrize("event", [PAUSED, f"{TRACE},cs/aux-action=pause/"])
def test_an_older_kernel_cannot_pause(box, home, event):
    result = record(box, "", event, release=(6, 12)).finish()
    assert result.status == 1 and "needs Linux 6.13" in result.stderr and not os.listdir(home)


def test_switch_events(machine):
    for options, count in (([], 0), (["--switch-events"], 1)):
        kernel = machine().record(*options)
        assert sum(event.attr["context_switch"] for event in kernel.events) == count
        assert bool(kernel.traces[0].sample_type & Sample.CPU) == bool(count)
        succeeds(kernel.finish())


@pytest.mark.parametrize("options, message", [
    ("-e intel_pt/cyc/", "a recording has one trace"),
    ("-e cycels", "cycles"),
    ("-e cs/peroid=2/", "period"),
    ("-e cpu/colour=1/", "no term 'colour'"),
    ("-e sched:sched_swich", "sched_switch"),
    ("-e shed:sched_switch", "no such tracepoint"),
    ("-e sched:enable", "no such tracepoint"),
    ("-e sched:", "a tracepoint is SYSTEM:NAME"),
    ("-e iTLB-stores", "no event or PMU named"),
    ("-e mem:main", "a breakpoint is mem:ADDRESS"),
    ("-e {cs,faults", "a '}' must end the group"),
    ("-e cs}", "'}' cannot follow an event"),
    ("-e cs,", "an event has no name"),
    ("-e cs:W", "not 'W'"),
    ("-e {cs:pp,faults}:pp", "ppp is the most"),
    ("-e cs/period=0/", "period must be more than 0"),
    ("-e cs/period=1,freq=1/", "exclude each other"),
    ("-e cs -c 1 -F 1", "exclude each other"),
    ("-e cs/overwrite/", "overwrite is not supported"),
    ("-e cs --call-graph dwarf", "--itrace=G"),
    ("-e cs --call-graph fp,x", "call-graph is fp"),
    ("-e cs/aux-action=stop/", "aux-action is pause or resume"),
    ("-e {cs,faults/aux-action=pause/}", "in the trace's group or in none"),
    ("-e cs --aux-sample", "needs an event in the trace's group"),
    ("-e cs/aux-sample-size=65536/", "at most 61440 bytes"),
    ("-e cs/aux-sample-size=8192/ -S", "exclude each other"),
    ("-e cs/aux-sample-size=32768/ -m ,4", "need an AUX ring of that size"),
    ("-g", "need an event beside the trace"),
])
def test_refusals(box, home, options, message):
    result = record(box, options).finish()
    assert result.status in (1, 2) and message in result.stderr and not os.listdir(home)


@pytest.mark.parametrize("unit, event, message", [
    ("pt", "{cs,intel_pt//}", "must be the first of its group"),
    ("pt", "intel_pt/aux-action=start-paused/", "needs an event with aux-action=resume"),
    ("pt", "intel_pt/aux-sample-size=4096/", "is for an event beside the trace"),
    ("pt", f"{TRACE},sched:sched_switch", "tracefs is not mounted"),
    ("etm", "cs_etm//u,cs/aux-sample-size=4096/", "cannot put the trace of cs_etm into samples"),
])
def test_refusals_of_the_trace(machine, unit, event, message):
    assert message in machine(unit).record(event=event).finish().stderr


@pytest.mark.parametrize("options, name", [
    (f"-e {TRACE},cs:u", "-e cs:u"), ("-c 1", "-c"), ("-F 1", "-F"), ("-g", "-g"),
    ("--aux-sample", "--aux-sample"), ("--switch-events", "--switch-events"),
    ("-e intel_pt/aux-action=start-paused/", "aux-action")])
def test_emulation_refuses_them_by_name(hwtrace, build, options, name):
    assert name in refusal(hwtrace, "record", "--emulate", *options.split(), build("evented"))
