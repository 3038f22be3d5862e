"""
`script` makes its text in jobs, and it is the same for any number of threads. The reader makes the
first 128 KiB by itself, so each case here prints far more than that.
"""

import resource
import signal
import subprocess

import pytest

from kit import emulated, etm, etm_recording, pt, pt_recording
from kit.asm import A64
from kit.pt_recording import PID
from kit.tools import Tool, hwtrace_path

pytestmark = pytest.mark.threads

SIDEBAND = "--show-switch-events --show-task-events --show-mmap-events"
START = 1_000_000


def assert_same_text(hwtrace, *arguments):
    """Among 3 threads the reader runs jobs too, and among 12 it does not."""
    alone = hwtrace.run("script", *arguments, "--jobs", 1)
    assert alone.status == 0 and len(alone.stdout) > 300_000, alone.stderr
    for threads in (["--jobs", 3], ["--jobs", 12, "--chunk-size", 1000]):
        # pytest would take minutes to show how they differ.
        assert [hwtrace.run("script", *arguments, *threads) == alone] == [True], threads
    return alone.stdout


@pytest.fixture(scope="module", params=[
    ("x86_64", "intel_pt/cyc,psb_period=0/u"), ("aarch64", "cs_etm/timestamp/u")],
    ids=["pt-cyc", "etm"])
def real(request, tmp_path_factory, run_folder):
    target, event = request.param
    program = emulated.build(run_folder.resolve() / "programs", "threads", target,
                             ("-static", "-g"))
    tool = Tool(hwtrace_path(), tmp_path_factory.mktemp("real"))
    return emulated.record(tool, program, options=["-N", "-e", event]).path


@pytest.mark.parametrize("options", [
    "--itrace=b",
    f"--itrace=bep --ns -F +flags {SIDEBAND}",
    "--itrace=b --reltime",
    f"--itrace=bi9i --deltatime --ns {SIDEBAND}",
    "--itrace=b --ns --time 0%-100% --dsos threads",
    "--itrace=bi3i -S work,run",
    "--call-ret-trace",
    "--itrace=b -F +callindent,+ipc",
    "--insn-trace=disasm",
    "--itrace=i20ig8l8 -F +brstacksym,+dsoff",
    "--itrace=bi5i -F hw:+srcline,+srccode",
])
def test_a_real_program(hwtrace, real, options):
    assert_same_text(hwtrace, *options.split(), "-i", real)


def pt_burst(code, time, tid, laps):
    lap = pt.tip(code.back) + pt.tnt("T")
    return pt.begin(code.top, pt.tsc(time)) + b"".join(
        lap + pt.tsc(time + 10 * n) for n in range(laps)) + pt.pgd()


def etm_burst(code, time, tid, laps):
    lap = etm.atoms("EE") + etm.address(code.back) + etm.atoms("E")
    return etm.begin(code.top, tid, time=time) + b"".join(
        lap + (etm.timestamp(time + 10 * n) if n % 4 == 3 else b"") for n in range(laps))


def write_turns(hwtrace, assemble, protocol, callee="callee", rounds=40, laps=20):
    """Four CPUs run one loop at the same time, and each changes its thread at every round."""
    cpus = range(4)
    if protocol == "pt":
        code = assemble(f"top: call {callee}; back: jne top; {callee}: ret")
        data, burst = pt_recording.PtRecording(cpus=cpus), pt_burst
    else:
        code = assemble(f"top: .fill 25, 4, 0xd503201f; bl {callee}; back: b.ne top; {callee}: ret",
                        target=A64)
        config = etm_recording.Config(protocol="ete", timestamps=True, framed=False)
        data, burst = etm_recording.EtmRecording(config, cpus=cpus), etm_burst
    data.start(code, time=1, cpu=0)
    for cpu in cpus:
        trace, last = b"", 0
        for turn in range(rounds):
            tid, ticks = PID + 1 + turn * len(cpus) + cpu, START + turn * 20 * laps + 3 * cpu
            ns = data.config.clock.ns(ticks)
            data.fork(PID, PID, tid=tid, time=ns - 20, cpu=cpu)
            data.switch_cpu_wide((last and PID, last), (PID, tid), time=ns - 10, cpu=cpu)
            trace, last = trace + burst(code, ticks, tid, laps), tid
        if protocol == "pt":
            data.auxtrace(trace, cpu=cpu)
        else:
            data.buffer((trace, ns + 100 * laps), cpu=cpu)
    data.write(hwtrace.home / "perf.data")
    return len(cpus) * rounds * laps


@pytest.mark.parametrize("protocol", ["pt", "etm"])
def test_cpus_that_take_short_turns(hwtrace, assemble, protocol):
    calls = write_turns(hwtrace, assemble, protocol)
    text = assert_same_text(hwtrace, "--itrace=be", "--ns", "-F", "+flags", *SIDEBAND.split())
    assert text.count("  call  ") >= calls and "PERF_RECORD_SWITCH" in text
    cpus = [line.split("[")[1][:3] for line in text.splitlines() if "branches" in line]
    assert sum(a != b for a, b in zip(cpus, cpus[1:])) > calls // 4
    assert_same_text(hwtrace, "--call-ret-trace", "-C", "1,2", *SIDEBAND.split())


def test_runs_on_arm_have_the_times_of_single_samples(hwtrace, assemble):
    """A run's times are worked out in its job. With insnlen there are no runs."""
    write_turns(hwtrace, assemble, "etm", rounds=2, laps=1000)
    runs = assert_same_text(hwtrace, "--itrace=b", "--ns").splitlines()
    singles = hwtrace("script", "--itrace=b", "--ns", "-F", "+addr,+insnlen").splitlines()
    assert [runs == [line.rpartition(" ilen")[0] for line in singles]] == [True]
    assert len({line.split()[3] for line in runs}) > 1000


@pytest.mark.parametrize("options", ["--itrace=b", "--call-ret-trace", "--itrace=i1i"])
def test_text_that_outgrows_its_job(hwtrace, assemble, options):
    name = "long" * 2500
    calls = write_turns(hwtrace, assemble, "pt", name, rounds=2, laps=100)
    assert assert_same_text(hwtrace, options).count(name) >= calls


def test_a_full_disk_is_the_same_error(hwtrace, assemble):
    room = 1_000_000

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    write_turns(hwtrace, assemble, "pt", laps=200)
    start = hwtrace("script", "--itrace=b", "--jobs", 1)[:room]
    for jobs in (1, 3, 12):
        with open(hwtrace.home / "out", "w") as out:
            done = subprocess.run(hwtrace.command("script", "--itrace=b", "--jobs", jobs),
                                  stdin=subprocess.DEVNULL, stdout=out, stderr=subprocess.PIPE,
                                  cwd=hwtrace.home, env=hwtrace.environment(), text=True,
                                  preexec_fn=limit_files, timeout=60)
        assert (done.returncode, done.stderr) == (
            1, "hwtrace: cannot write the output: File too large\n")
        assert [(hwtrace.home / "out").read_text() == start] == [True]


@pytest.mark.parametrize("jobs", [3, 12])
def test_a_pipe_that_closes_among_the_jobs(hwtrace, assemble, jobs):
    write_turns(hwtrace, assemble, "pt", laps=200)
    with hwtrace.start("script", "--itrace=b", "--jobs", jobs) as process:
        assert len(process.stdout.read(1_000_000)) == 1_000_000
        process.stdout.close()
        assert process.wait(60) == -signal.SIGPIPE
