"""What `record` does when the kernel grants less than it asks: smaller rings, or emulation."""

import ctypes
import errno
import json
import mmap
import os
import platform
import re
import resource
import struct
import subprocess
from pathlib import Path

import pytest

from kit import sysfs
from kit.kernel import Kernel, environment

KIB, MIB = 1 << 10, 1 << 20
PARANOID, MLOCK = "sys/kernel/perf_event_paranoid", "sys/kernel/perf_event_mlock_kb"
NO_SINKS = {f"sinks/{name}": None for name in sysfs.SINKS}
# It leaves a line for each time that it runs, with the limit on open files that it was given.
COMMAND = ("sh", "-c", "ulimit -Sn >> ran; exit 7")
SECCOMP_KILL, SECCOMP_ERRNO, SECCOMP_ALLOW = 0x80000000, 0x50000, 0x7fff0000


def memlock(limit):
    return {"self/limits": f"Max locked memory {limit} {limit} bytes"}


USER = {"cpuinfo": "processor: 0\nvendor_id: GenuineIntel\nflags: hypervisor", PARANOID: 2,
        MLOCK: 516} | memlock(8 * MIB)


@pytest.fixture
def start(hwtrace, stand_in, tmp_path):
    """Starts `record` as an ordinary user of a stand-in kernel."""
    kernels = []

    def record(*arguments, proc=None, hardware=sysfs.intel_pt, **settings):
        tree = tmp_path / "sys"
        if not tree.exists():
            hardware(tree)
        sysfs.write(tmp_path / "proc", USER | (proc or {}))
        launcher = ("prlimit", "--nofile=200:", "env", f"PROCFS_PATH={tmp_path}/proc")
        kernels.append(Kernel(hwtrace, stand_in, tree, "-N", *arguments, launcher=launcher,
                              **settings))
        return kernels[-1]

    yield record
    for kernel in kernels:
        kernel.close()


@pytest.fixture
def run(hwtrace, stand_in, tmp_path):
    """Runs hwtrace on made-up trees. With no `proc`, the settings are this machine's."""
    def run(*arguments, proc=None, online="0-1", page=4096, **options):
        tree = sysfs.intel_pt(tmp_path / "sys[1]", online=online)
        variables = environment(hwtrace, stand_in, tree)
        if proc is not None:
            variables["PROCFS_PATH"] = str(sysfs.write(tmp_path / "proc", USER | proc))
            variables["STAND_IN_PAGE"] = str(page)
        return subprocess.run(hwtrace.command(*arguments), cwd=hwtrace.home, env=variables,
                              text=True, capture_output=True, timeout=60, **options)
    return run


def rings(result):
    plan = json.loads(result.stdout)
    return plan["aux_size"] // KIB, plan["data_size"] // KIB


@pytest.mark.parametrize("cpus, proc, page, expected", [
    (2, {}, 4096, (4096, 512)),
    (2, memlock(8 * MIB - 1), 4096, (4096, 256)),
    (8, {}, 4096, (1024, 512)),
    (64, {}, 4096, (512, 128)),
    (65, {}, 4096, (256, 256)),
    (8, memlock(64 * KIB), 4096, (256, 256)),
    (8, memlock(0) | {MLOCK: 19}, 4096, (8, 4)),
    (256, memlock("unlimited"), 4096, (4096, 512)),
    (256, {PARANOID: -1}, 4096, (4096, 512)),
    (8, {MLOCK: 576}, 65536, (1024, 512)),
    (8, {MLOCK: 575}, 65536, (1024, 256)),
    (8, memlock(0) | {MLOCK: 256}, 65536, (128, 64)),
])
def test_the_default_rings_are_the_largest_that_fit(run, cpus, proc, page, expected):
    machine = {"proc": proc, "online": f"0-{cpus - 1}", "page": page}
    assert rings(run("record", "--dry-run", "--json", "true", **machine)) == expected
    line = re.search("locked memory .*", run("doctor", **machine).stdout)[0]
    assert (" ok " in line) == (expected == (4096, 512))
    assert "no limit" in line or "{} KiB of trace and {} KiB".format(*expected) in line


@pytest.mark.parametrize("options, expected", [
    ("--per-thread", (4096, 512)), ("-C 3", (4096, 512)), ("-C 0-2", (2048, 512)),
    ("-S", (1024, 512)), ("-S100K", (128, 512)), ("-m 1M", (512, 1024)), ("-m ,64K", (64, 512)),
])
def test_the_rings_share_one_allowance(run, options, expected):
    assert rings(run("record", "--dry-run", "--json", *options.split(), "true",
                     proc={PARANOID: 0}, online="0-7")) == expected


def test_each_thread_counts(run):
    source = ("import os, threading\n"
              "for _ in range(7): threading.Thread(target=os.read, args=(0, 1)).start()\n"
              "print(flush=True)")
    with subprocess.Popen(["python3", "-c", source], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        result = run("record", "--dry-run", "--json", "--per-thread", "-p", running.pid, proc={})
    assert rings(result) == (512, 512)


@pytest.mark.parametrize("options", [[], ["-S"]], ids=["stream", "snapshot"])
def test_the_rings_shrink_until_the_kernel_takes_them(start, options):
    lockable = 2 * (768 * KIB + mmap.PAGESIZE)
    dry = start("--dry-run", "--json", *options, "cat", lockable=lockable).finish()
    assert rings(dry) == (512, 256)
    assert json.loads(dry.stdout)["snapshot_size"] == (512 * KIB if options else 0)

    kernel = start(*options, "cat", lockable=lockable)
    assert [(each.ring.aux_size, each.ring.data_size, each.watermark) for each in kernel.traces] \
        == [(512 * KIB, 256 * KIB, 0 if options else 128 * KIB)] * 2
    result = kernel.finish()
    assert result.status == 0 and result.stderr.startswith(dry.stderr)
    assert "refused larger rings, so they hold 512 KiB of trace" in dry.stderr
    assert "emulated" not in result.stderr


def test_only_the_size_that_was_left_open_shrinks(start):
    result = start("--dry-run", "--json", "-m", ",1M", "true", lockable=2400 * KIB).finish()
    assert rings(result) == (1024, 128)


@pytest.mark.parametrize("dry", [[], ["--dry-run"]], ids=["real", "dry"])
@pytest.mark.parametrize("size", ["-m,2M", "-m2M", "-S2M"])
def test_a_size_that_was_asked_for_is_kept_or_an_error(start, home, size, dry):
    result = start(*dry, size, *COMMAND, lockable=4 * MIB).finish()
    assert result.status == 1 and "cannot lock the rings that were asked for" in result.stderr
    assert not os.listdir(home)


def test_the_advice_after_a_loss_can_be_followed(start):
    kernel = start("cat", proc=memlock(0))
    kernel.lose_records(1)
    needed = 2 * (1024 + 256 + mmap.PAGESIZE // KIB)
    assert f"try -m 1024K,256K after ulimit -l {needed}\n" in kernel.finish().stderr


def coresight(**options):
    return lambda root: sysfs.coresight(root, {0: sysfs.ETM4}, **options)


def refusing(call, number, **proc):
    return {"failures": {call: number}, "proc": proc}


OBSTACLES = {
    "virtual": ({"hardware": sysfs.machine}, "no trace hardware: this is a virtual .*bare-metal"),
    "no perf events": ({"hardware": sysfs.machine, "proc": {PARANOID: None}}, "CONFIG_PERF_EVENTS"),
    "Debian": (refusing("open", errno.EACCES, **{PARANOID: 3}),
               "paranoid is 3.*sysctl kernel.perf_event_paranoid=2.*CAP_SYS_ADMIN"),
    "Ubuntu": (refusing("open", errno.EACCES, **{PARANOID: 4, "version": "#45-Ubuntu SMP"}),
               "paranoid is 4.*sysctl kernel.perf_event_paranoid=2"),
    "security module": (refusing("open", errno.EACCES, **{PARANOID: 3, "version": "#4-Ubuntu SMP"}),
                        "denied: a seccomp filter or a security module"),
    "busy": (refusing("open", errno.EBUSY), "is in use"),
    "no event": (refusing("open", errno.ENOENT), "no such event"),
    "settings": (refusing("open", errno.EINVAL), "does not support its settings"),
    "no locked memory": ({"lockable": 0}, "even the smallest rings.*ulimit -l"),
    "no mapping": (refusing("map", errno.EACCES), "cannot map its rings"),
    "no sink": ({"hardware": coresight(changes=NO_SINKS)}, "offers a sink.*modprobe"),
    "no path": ({"hardware": coresight()} | refusing("map", errno.ENOMEM), "name a sink"),
    "no unit": ({"hardware": coresight(online="0-1")}, "CPU 1 has no trace unit"),
}


@pytest.mark.parametrize("settings, reason", OBSTACLES.values(), ids=OBSTACLES)
def test_the_command_is_emulated_once_and_the_reason_given(start, hwtrace, home, settings, reason):
    dry = start("--dry-run", "--json", *COMMAND, **settings).finish()
    assert json.loads(dry.stdout)["emulated"] and not os.listdir(home)

    result = start(*COMMAND, **settings).finish()
    why, closing = result.stderr.splitlines()
    assert re.search(f"{reason}.*, so the command is emulated$", why) and dry.stderr == f"{why}\n"
    assert result.status == 7 and "of emulated trace" in closing
    assert sorted(os.listdir(home)) == ["perf.data", "ran"]
    assert (home / "ran").read_text() == "200\n"
    assert hwtrace.json("stat", "--json")["emulated"]


@pytest.mark.parametrize("dry", [[], ["--dry-run"]], ids=["real", "dry"])
@pytest.mark.parametrize("options, message", [
    ("-e intel_pt//u", "paranoid=2"), ("-e intel_pt//k", "paranoid=1"),
    ("-a", "paranoid=0.*-a needs trace hardware"), ("-p 1", "paranoid=2.*-p needs trace hardware"),
    ("--kcore", "paranoid=2.*--kcore needs trace hardware"),
])
def test_what_needs_the_hardware_is_an_error(start, home, options, message, dry):
    result = start(*dry, *options.split(), *COMMAND, **OBSTACLES["Debian"][0]).finish()
    assert result.status in (1, 2) and re.search(message, result.stderr)
    assert result.stderr.count("\n") == 1 and not result.stdout and not os.listdir(home)


@pytest.mark.parametrize("proc, reason", [({PARANOID: 3}, "paranoid is 3"),
                                          ({MLOCK: 0} | memlock(0), "even the smallest rings")])
def test_a_dry_run_of_another_machine_goes_by_its_settings(run, proc, reason):
    result = run("record", "--dry-run", "--json", "true", proc=proc)
    assert json.loads(result.stdout)["emulated"] and reason in result.stderr


def forbid_events(action):
    """Gives this process a seccomp filter with that action for perf_event_open."""
    number = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    load, jump_if_equal, leave = 0x20, 0x15, 0x06
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in [
        (load, 0, 0, 0), (jump_if_equal, 0, 1, number), (leave, 0, 0, action),
        (leave, 0, 0, SECCOMP_ALLOW)]))
    set_no_new_privs, set_seccomp, mode_filter = 38, 22, 2
    prctl = ctypes.CDLL(None).prctl
    assert not prctl(set_no_new_privs, *map(ctypes.c_long, (1, 0, 0, 0)))
    assert not prctl(set_seccomp, ctypes.c_long(mode_filter),
                     struct.pack("HP", 4, ctypes.addressof(code)))


@pytest.mark.parametrize("action", [SECCOMP_ERRNO | errno.EPERM, SECCOMP_ERRNO | errno.ENOSYS,
                                    SECCOMP_KILL], ids=["EPERM", "ENOSYS", "kill"])
def test_a_real_seccomp_filter(run, home, action):
    confined = {"preexec_fn": lambda: forbid_events(action)}
    cure = re.search("permission +NO .*\n +cure: (.*seccomp.*)", run("doctor", **confined).stdout)
    result = run("record", "-N", *COMMAND, **confined)
    assert result.returncode == 7
    assert f"(cure: {cure[1]}), so the command is emulated" in result.stderr
    assert sorted(os.listdir(home)) == ["perf.data", "ran"]


def test_the_real_kernel_refuses_rings_past_the_allowance(run, home):
    def become_ordinary():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))
        drop_from_bounding_set, ipc_lock = 24, 14
        ctypes.CDLL(None).prctl(drop_from_bounding_set, *map(ctypes.c_long, (ipc_lock, 0, 0, 0)))

    if int(Path("/proc", PARANOID).read_text()) < 0:
        pytest.xfail("this machine does not limit rings")
    result = run("record", "-e", "intel_pt//u", "--per-thread", "-m", "4G", *COMMAND,
                 preexec_fn=become_ordinary)
    if "permission denied" in result.stderr:
        pytest.xfail("this machine allows no events")
    assert result.returncode == 1 and "cannot lock the rings that were asked for" in result.stderr
    assert not os.listdir(home)
