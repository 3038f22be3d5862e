"""Other events beside the trace. The files of both recorders are read by both."""

import re

import pytest

from kit.script import assert_same_lines, assert_same_output, lines

ROUNDS = 20
TRACE = "intel_pt//u"
# Off the machine that recorded, perf has no names for their functions.
MODULES = "0xffffffffc0000000"
RECORDERS = pytest.mark.parametrize("recorder", ["hwtrace", "perf"])


@pytest.fixture
def program(build):
    return build("evented")


def assert_same_words(hwtrace, perf, *arguments):
    ours = lines(hwtrace("script", *arguments))
    assert_same_lines(ours, lines(perf("script", *arguments)))
    return ours


@RECORDERS
def test_software_events_and_breakpoints(vm, hwtrace, perf612, program, recorder):
    write, call = program.address("watched"), program.address("inside")
    vm(f"{recorder} record -g -e {TRACE} -e page-faults/period=1/u,cpu-clock/freq=500/u "
       f"-e mem:{write}/8:w/name=write/u -e mem:{call}:x/name=call,period=2/u -- {program}")
    places = lines(hwtrace("script", "--itrace=e", "-G", "-F", "event,ip,sym"))
    count = {name: sum(bool(re.fullmatch(rf"{name}\S*: \w+ {function}", line)) for line in places)
             for name, function in (("page-faults", "inside"), ("write", "outside"),
                                    ("call", "inside"))}
    assert count == {"page-faults": ROUNDS, "write": ROUNDS, "call": ROUNDS // 2}
    for itrace in ("be", "eG", "eL"):
        assert_same_output(hwtrace, perf612, "script", f"--itrace={itrace}", "--ns")


@RECORDERS
def test_a_group_that_reads_its_counts(vm, hwtrace, perf612, program, recorder):
    group = "{page-faults/period=2,name=faults/,minor-faults}:uS"
    vm(f"{recorder} record --per-thread -e {TRACE} -e '{group}' -- {program}")
    counts = lines(hwtrace("script", "--itrace=e", "-F", "period,event"))
    assert counts.count("2 faults:") >= ROUNDS // 2 <= counts.count("2 minor-faults:")
    assert "{faults,minor-faults}" in perf612("evlist", "--group")
    assert_same_output(hwtrace, perf612, "script", "--itrace=be")


@pytest.mark.parametrize("recorder", ["hwtrace", "/usr/bin/perf"])
def test_tracepoints(vm, hwtrace, system_perf, program, recorder):
    vm(f"{recorder} record -e {TRACE} -e 'syscalls:sys_*_getppid,sched:sched_switch' "
       "-e timer:hrtimer_start,rcu:rcu_utilization,sched:sched_process_exec "
       f"-e kmem:kmalloc --filter 'call_site < {MODULES}' "
       f"-e syscalls:sys_enter_close --filter 'fd >= 115' -- {program}\n"
       "cat /proc/kallsyms >kallsyms")
    text = "\n".join(assert_same_words(hwtrace, system_perf, "--itrace=e", "--kallsyms=kallsyms"))
    assert text.count("sys_enter_getppid:") == text.count("sys_exit_getppid: 0x") == ROUNDS
    assert [int(fd, 16) for fd in re.findall(r"close: fd: (\w+)", text)] == list(range(115, 120))
    assert "prev_comm=evented" in text and "prev_state=S ==>" in text
    assert "function=hrtimer_wakeup" in text and "Start context switch" in text
    assert f"filename={program} " in text
    fields = ("-F", "tid,time,event,trace", "--ns", "--kallsyms=kallsyms")
    among_branches = assert_same_words(hwtrace, system_perf, "--itrace=be", *fields)

    hwtrace("inject", "--itrace=be", "-o", "injected")
    assert sorted(assert_same_words(hwtrace, system_perf, "-i", "injected", *fields)) == sorted(
        among_branches)


def test_tracepoints_in_a_stream(vm, hwtrace, system_perf, program):
    vm(f"hwtrace record -o - -e {TRACE},syscalls:sys_enter_close -- sh -c '{program} >&2' >stream")
    stream = (hwtrace.home / "stream").read_bytes()
    ours, theirs = (lines(tool("script", "-i-", "--itrace=e", "-F", "trace", stdin=stream))
                    for tool in (hwtrace, system_perf))
    assert ours == theirs and "fd: 0x00000077" in ours


@RECORDERS
def test_samples_of_the_trace(vm, hwtrace, perf612, program, recorder):
    group = f"{{intel_pt//,mem:{program.address('inside')}:x}}:u"
    result = vm.run(f"{recorder} record --aux-sample=8192 -e '{group}' -- {program}")
    assert result.status == 0, result.stderr
    if recorder == "hwtrace":
        assert f"160 KiB of trace and {ROUNDS} samples" in result.stderr
    assert "PERF_RECORD_AUXTRACE " not in hwtrace("dump")
    assert " outside" in hwtrace("script", "--itrace=b")
    assert_same_output(hwtrace, perf612, "script", "--itrace=be", "--ns")


def test_pausing_and_resuming(vm, hwtrace, system_perf, program):
    result = vm.run("hwtrace record -e intel_pt/aux-action=start-paused/u "
                    "-e syscalls:sys_exit_getppid/aux-action=resume/ "
                    f"-e syscalls:sys_enter_close/aux-action=pause/ -- {program}")
    if "needs Linux 6.13" in result.stderr:
        pytest.skip("this kernel cannot pause a trace")
    assert result.status == 0, result.stderr
    calls = [line.split()[-1] for line in lines(hwtrace("script", "--itrace=c", "-F", "addr,sym"))]
    assert (calls.count("inside"), calls.count("outside")) == (ROUNDS, 0)
    assert_same_words(hwtrace, system_perf, "--itrace=be", "--ns", "-F", "time,event,ip,trace")


@pytest.mark.parametrize("record", ["hwtrace record", "perf record --sample-cpu"])
def test_switch_events(vm, hwtrace, perf612, program, record):
    vm(f"{record} --per-thread -T --switch-events -e {TRACE} -- {program}")
    assert "PERF_RECORD_SWITCH OUT" in hwtrace("script", "--itrace=e", "--show-switch-events")
    assert_same_output(hwtrace, perf612, "script", "--itrace=be", "--show-switch-events")


@pytest.mark.parametrize("options, message", [
    ("-e cycles", "cannot open cycles on CPU 0: the kernel has no such event"),
    ("-e sched:sched_swich", "sched_switch"),
    ("-e sched:sched_switch --filter 'colour == 1'", "refuses the filter 'colour == 1'"),
    ("-e mem:0x1001/8:w", "no breakpoint of that access, length and alignment"),
    ("-e " + ",".join(f"mem:{8 * n}:w" for n in range(512, 517)), "no breakpoint left"),
    ("-e cs/max-stack=9999/", "deeper than kernel.perf_event_max_stack"),
    ("-e msr/tsc/", "cannot take samples"),
])
def test_what_the_kernel_refuses(vm, home, options, message):
    result = vm.run(f"hwtrace record -e {TRACE} {options} -- touch ran")
    assert result.status in (1, 2) and message in result.stderr
    assert not list(home.glob("[!.]*"))


def test_an_ordinary_user(vm, hwtrace, perf612):
    user = "setpriv --reuid=65534 --regid=65534 --clear-groups /tmp/hwtrace record -N -o /tmp/own"
    level = "/proc/sys/kernel/perf_event_paranoid"
    result = vm.run(f"""
        cp $(which hwtrace) /tmp; before=$(cat {level}); echo 2 >{level}
        {user} -e {TRACE},sched:sched_switch -- true
        {user} -g -e {TRACE},page-faults/period=1/ -- gzip --version
        echo $before >{level}; cp /tmp/own perf.data; rm /tmp/hwtrace /tmp/own""")
    assert "only root may read the tracepoints" in result.stderr
    assert "page-faults/period=1/ is sampled only in user space" in result.stderr
    assert "page-faults" in hwtrace("script", "--itrace=e")
    assert_same_output(hwtrace, perf612, "script", "--itrace=eG", "-F", "event,time,ip,dso")
