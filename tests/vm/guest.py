"""
Boots Debian's kernel under QEMU, without a network, and runs shell commands in it.

How to write a test, in a file tests/vm/test_*.py:

    def test_it(vm, hwtrace, build):
        program = build("threads", "x86_64")
        vm(f"hwtrace record -e intel_pt//u -- {program}")      # Gives the output, or fails.
        assert vm.run("hwtrace record -C 9 true").status == 1  # Gives a kit.tools.Result.
        assert "main" in hwtrace("report")                     # Decoding is quicker on the host.

`vm` runs bash as root, in a guest with two CPUs and Intel PT that all tests share, so a test undoes
what it changes. `hwtrace`, `perf` and `busybox` are on PATH. The guest sees the host's files,
read-only, and has a /tmp of its own. pytest's temporary folders are writable and have the same
paths on both sides, and commands have the `home` of the fixtures `hwtrace` and `perf612` as HOME
and working folder. FIFOs and sockets belong in /tmp. A command waits for what it starts.

These tests are marked `vm`, and run only with `-m vm`, as in `make test-vm`, or when their path is
given. Those marked `vm_short` run in CI. HWTRACE_VM_KERNEL names another kernel's folder, laid out
as scripts/guest-kernel does it. For a guest of other kind, see pt_guest.py.
"""

import lzma
import os
import re
import select
import shlex
import stat
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kit.tools import ROOT, Result, cache_folder, hwtrace_path, reference_perf_path

HERE = Path(__file__).parent
SERIES = "6.12"
# A loaded host can be many times slower than an idle one.
TIMEOUT = 500
# Those that a kernel has built in are passed over.
_MODULES_FOR_9P = ("virtio", "virtio_ring", "virtio_pci_legacy_dev", "virtio_pci_modern_dev",
                   "virtio_pci", "netfs", "9pnet", "9pnet_virtio", "9p")
_DIES_WITH_US = ("setpriv", "--pdeathsig", "KILL")
_KERNEL_FAULT = re.compile(r"\] (WARNING:|BUG:|Oops|kernel BUG|Kernel panic|Unable to handle)")


class Unavailable(Exception):
    """This host cannot run the guest, for the reason given."""


@dataclass(frozen=True)
class Kernel:
    """A folder as scripts/guest-kernel lays it out."""

    folder: Path

    @staticmethod
    def of_debian(architecture: str) -> "Kernel":
        folder = cache_folder() / f"linux-{SERIES}-{architecture}"
        if not folder.is_dir():
            raise Unavailable(f"a kernel: run scripts/guest-kernel {architecture}")
        return Kernel(folder)

    def module(self, name: str) -> bytes | None:
        for path in (self.folder / "modules").resolve().rglob(f"{name}.ko*"):
            return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        return None

    def build_module(self, folder: Path, *variables: str) -> None:
        """Builds what the folder's Kbuild file names."""
        done = subprocess.run(["make", "-C", self.folder / "headers", f"M={folder}", *variables,
                               "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"], text=True,
                              env={"PATH": os.environ["PATH"]}, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr


def plugin_path(name: str, qemu: str) -> Path:
    """The build of one of our plugins that this QEMU takes."""
    version = subprocess.check_output([qemu, "--version"], text=True).split()[3]
    api = 1 if int(version.split(".")[0]) < 9 else 2
    return hwtrace_path().parent / "vm" / f"{name}-{api}.so"


def _cpio(entries: Mapping[str, bytes | None]) -> bytes:
    """An archive in the `newc` format. None stands for a folder."""
    archive = bytearray()
    for inode, (name, data) in enumerate([*entries.items(), ("TRAILER!!!", b"")], 1):
        mode = (stat.S_IFDIR if data is None else stat.S_IFREG) | 0o755
        fields = (inode, mode, 0, 0, 1, 0, len(data or b""), 0, 0, 0, 0, len(name) + 1, 0)
        header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in (header.encode(), data or b""):
            archive += part + bytes(-len(part) % 4)
    return bytes(archive)


def _initramfs(kernel: Kernel, share: Path, root: Path, shell: str) -> bytes:
    modules = {f"{name}.ko": data for name in _MODULES_FOR_9P if (data := kernel.module(name))}
    needed = (ROOT.parent, ROOT, hwtrace_path().parent, cache_folder(), kernel.folder)
    kept = [str(folder) for folder in needed if root == Path("/")
            and Path("/tmp") in folder.parents and folder.is_dir()]
    settings = {"modules": " ".join(modules), "share": str(share), "kept": " ".join(kept),
                "shell": shell}
    return _cpio({
        **dict.fromkeys(("bin", "dev", "proc", "root", "tmp")),
        **modules,
        "bin/busybox": (kernel.folder / "busybox").read_bytes(),
        "init": (HERE / "init").read_bytes(),
        "settings": "".join(f"{name}={shlex.quote(value)}\n"
                            for name, value in settings.items()).encode(),
    })


class Guest:
    """
    A running machine. `qemu` is the emulator with the options of its board, and `arguments` go to
    the kernel. `folder` is for the guest's own files, and lies in `share`. `root` has the programs,
    among them `shell`, and the mount points dev, proc, run, sys and tmp.
    """

    def __init__(self, qemu: Sequence[object], kernel: Kernel, arguments: str, folder: Path,
                 share: Path, root: Path = Path("/"), shell: str = "/bin/bash") -> None:
        self.kernel = kernel
        self.folder = folder
        self.console = ""
        self._jobs = 0
        (folder / "bin").mkdir(parents=True)
        for name, path in (("hwtrace", hwtrace_path()), ("perf", reference_perf_path()),
                           ("busybox", "/run/busybox")):
            if path:
                (folder / "bin" / name).symlink_to(path)
        (folder / "initramfs").write_bytes(_initramfs(kernel, share, root, shell))

        exported = "local,security_model=none,multidevs=remap"
        # The watchdogs would take a pause of the host for a hang.
        arguments += " nowatchdog rcupdate.rcu_cpu_stall_suppress=1"
        arguments += " loglevel=5 panic=-1 cryptomgr.notests init_on_alloc=0"
        self._qemu = subprocess.Popen(
            [*_DIES_WITH_US, *map(str, qemu),
             "-accel", "tcg,thread=single", "-nodefaults", "-nic", "none",
             "-display", "none", "-serial", "stdio", "-no-reboot",
             "-kernel", kernel.folder / "vmlinuz", "-initrd", folder / "initramfs",
             "-append", arguments,
             "-virtfs", f"{exported},path={root},mount_tag=root,readonly=on",
             "-virtfs", f"{exported},path={share},mount_tag=share"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
        self._await("guest: ready", TIMEOUT)

    @property
    def is_running(self) -> bool:
        return self._qemu.poll() is None

    def close(self) -> None:
        self._qemu.kill()
        self._qemu.communicate()

    def run(self, command: str, home: Path | None = None, timeout: float = TIMEOUT) -> Result:
        """Allows the command to fail, but not the kernel to complain."""
        self._jobs += 1
        job = self.folder / f"job-{self._jobs}"
        job.mkdir()
        (job / "command").write_text(
            f"export HOME={shlex.quote(str(home or job))} LC_ALL=C PERF_CONFIG_NOSYSTEM=1\n"
            f"export PATH={self.folder}/bin:/usr/sbin:/usr/bin:/sbin:/bin\ncd\n{command}\n")
        assert self._qemu.stdin
        self._qemu.stdin.write(f"{job}\n".encode())
        said = self._await(r"guest: status (\d+)\s", timeout)
        assert not _KERNEL_FAULT.search(said.string), f"{command}\n{said.string}"
        return Result(int(said[1]), *((job / name).read_text(errors="replace")
                                      for name in ("stdout", "stderr")))

    def _await(self, pattern: str, timeout: float) -> re.Match[str]:
        """Reads the console up to a pattern. A guest that does not get there is ended."""
        assert self._qemu.stdout
        start, deadline = len(self.console), time.monotonic() + timeout
        try:
            while not (found := re.search(pattern, self.console[start:])):
                left = max(deadline - time.monotonic(), 0)
                ready = select.select([self._qemu.stdout], [], [], left)[0]
                more = self._qemu.stdout.read(1 << 16) if ready else b""
                assert more, f"the guest {'died' if ready else 'hangs'}:\n{self.console[-4000:]}"
                self.console += more.decode(errors="replace")
        except BaseException:
            self.close()
            raise
        return found


@dataclass(frozen=True)
class Shell:
    """One test's use of a guest. Calling it gives the output of commands that must all succeed."""

    guest: Guest
    home: Path

    def __call__(self, command: str, timeout: float = TIMEOUT) -> str:
        result = self.run(f"set -e\n{command}", timeout)
        assert result.status == 0, f"{command}: {result.status}\n{result.stdout}{result.stderr}"
        return result.stdout

    def run(self, command: str, timeout: float = TIMEOUT) -> Result:
        return self.guest.run(command, self.home, timeout)
