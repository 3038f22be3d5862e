"""Oversized input is refused by name or survived, and nothing that it names can block or run."""

import os
import shutil
import subprocess
import tarfile
import zlib
from dataclasses import dataclass

import pytest

from bench.large_inputs import EtmLoop, PtLoop, sparse
from kit import etm, etm_recording, pt
from kit.archive import MANIFEST, by_hand, member
from kit.asm import A64, X86
from kit.containers import write_directory
from kit.jitdump import CLOCK, DUMP, load, write_dump
from kit.kcore import MODULE as KCORE_MODULE, kcore_recording
from kit.perfdata import Feature, Record, record, u32, u64
from kit.probes import Probes
from kit.pt_recording import PID, Config, PtRecording, one_thread
from kit.snapshot import Snapshot, source
from kit.tools import Tool
from kit.vmlinux import LINKED, MODULE, MODULE_PATH, VMLINUX, traced

MIB = 2**20


@dataclass(frozen=True)
class Capped(Tool):
    """Dies past its caps. ASan reserves terabytes of addresses, so it gets caps of its own."""

    mib: int = 512
    seconds: int = 5

    def command(self, *arguments):
        sanitized = b"san_init" in self.path.read_bytes()
        caps = ([f"--cpu={8 * self.seconds}"] if sanitized
                else [f"--cpu={self.seconds}", f"--as={self.mib * MIB}"])
        return ["prlimit", *caps, *super().command(*arguments)]

    def environment(self):
        environment = super().environment()
        environment["ASAN_OPTIONS"] += (f":max_allocation_size_mb={self.mib}:quarantine_size_mb=8"
                                        f":hard_rss_limit_mb={2 * self.mib}")
        return environment

    def run(self, *arguments, stdin=None, timeout=120):
        return super().run(*arguments, stdin=stdin, timeout=timeout)


@pytest.fixture
def capped(hwtrace):
    return Capped(hwtrace.path, hwtrace.home)


def refusal(result):
    assert result.status == 1 and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize("loop", [PtLoop, EtmLoop])
def test_the_most_threads_fit_a_small_address_space(capped, tmp_path, loop):
    case = sparse(loop, 2, 4 * MIB, tmp_path / "perf.data")
    for jobs in ([], ["--jobs", 2**32 - 1, "--chunk-size", 16384]):
        assert capped.json("stat", "--json", *jobs, *case.options)["instructions"] == (
            case.instructions)


@pytest.mark.parametrize("command", [
    "script --itrace=i1ig1024l1024", "script --header", f"script --itrace=bi{2**64 - 1}i", "stat",
    "report --tree", "info", "dump", "export --format perfetto -o out",
    "export --format sqlite -o out", "inject --itrace=b -o out", "archive -o out"])
def test_numbers_size_nothing(capped, assemble, command):
    """The largest CPU, ring, thread, mapping and count that their fields can hold."""
    most, program = 2**31 - 1, assemble("func main\n nop\n syscall")
    recording = PtRecording(cpus=[most])
    recording.features[Feature.NRCPUS] = u32(2**32 - 1, 2**32 - 1)
    recording.add(Record.ID_INDEX, u64(2**64 - 1))
    recording.mmap2(most, program.elf, 2**32, 2**62, 2**63, cpu=most)
    recording.start(program, pid=most, cpu=most, time=1)
    trace = (pt.begin(program.base, pt.tsc(1000)) + pt.pgd()).ljust(64, b"\0")
    recording.records.append(
        record(Record.AUXTRACE, u64(len(trace), 2**63, 1) + u32(2**32 - 1, -1, most, 0)) + trace)
    recording.write(capped.home / "perf.data")
    text = capped(*command.split())
    assert text or (capped.home / "out").stat().st_size
    assert "main" in text or not command.startswith(("script --itrace=i1i", "report"))


@pytest.mark.parametrize("itrace, cause", [
    ("g1025", "1 to 1024 entries"), (f"l{2**32 + 1}", "1 to 1024 entries"),
    (f"i{2**64}i", "too large"), (f"i{2**63}ms", "too large")])
def test_itrace_sizes(capped, itrace, cause):
    result = capped.run("script", f"--itrace={itrace}")
    assert result.status == 2 and cause in result.stderr


def test_streams(capped):
    recording = PtRecording()
    recording.records += [record(Record.AUXTRACE, u64(8, 0, 1) + u32(ring, ring, -1, 0)) + bytes(8)
                          for ring in range(2**17 + 1)]
    recording.write(capped.home / "perf.data")
    assert "the limit of 131072 trace streams" in refusal(capped.run("script"))


@pytest.fixture
def low(hwtrace):
    """Its limits on blocks and on records are 1,000."""
    return Capped(hwtrace.path.with_name("hwtrace-low-limits"), hwtrace.home)


def row_of_jumps(assemble, architecture, count):
    """A recording in which so many blocks run, once each."""
    if architecture == "x86":
        program = assemble(f".rept {count}\n jz .+2\n .endr\n syscall")
        return one_thread(program, [pt.begin(program.base), pt.tnt("N") * count, pt.pgd()])
    program = assemble(f".rept {count}\n b .+4\n .endr\n ret", target=A64)
    return etm_recording.one_thread(program, [etm.begin(program.base), etm.atoms("E") * count])


@pytest.mark.parametrize("architecture", ["x86", "arm"])
@pytest.mark.parametrize("command", ["stat -j1", "stat -j2 --chunk-size 64", "script", "report",
                                     "export --format bolt -o -"])
def test_blocks(low, assemble, architecture, command):
    row_of_jumps(assemble, architecture, 990).write(low.home / "perf.data")
    assert low.run(*command.split()).status == 0
    row_of_jumps(assemble, architecture, 1010).write(low.home / "perf.data")
    assert "the limit of 1000 blocks of code" in refusal(low.run(*command.split()))


def test_records(low):
    recording = PtRecording()
    for count, status in [(990, 0), (20, 1)]:
        for _ in range(count):
            recording.mmap2(PID, "//anon", 0x1000, 0x1000)
        recording.write(low.home / "perf.data")
        assert low.run("info").status == status
    assert "the limit of 1000 records" in refusal(low.run("info"))


def test_records_of_a_jitdump(low):
    recording = PtRecording(Config(clock=CLOCK))
    recording.start(time=CLOCK.ns(10))
    recording.mmap2(PID, DUMP, 0x7000000, 0x1000, time=CLOCK.ns(20))
    recording.auxtrace(pt.psb(), tid=PID)
    recording.write(low.home / "perf.data")
    write_dump(low.home, *(load(100 + n, "f", b"\xc3") for n in range(1000)))
    assert "the limit of 1000 records" in refusal(low.run("script", "--symfs", "."))


@pytest.mark.parametrize("loop", ["jmp .", "call .", "1: nop; jmp 2f; 2: call 1b"])
@pytest.mark.parametrize("itrace", ["e", "i1ige"])
def test_loop_that_needs_no_packet(capped, assemble, loop, itrace):
    program = assemble(loop)
    one_thread(program, [pt.begin(program.base), pt.tnt("T")]).write(capped.home / "perf.data")
    assert "Never-ending loop" in capped("script", f"--itrace={itrace}")


def test_arm_loop_runs_only_as_often_as_its_atoms(capped, assemble):
    program = assemble("b .", target=A64)
    packets = [etm.begin(program.base), etm.atoms("EEE"), etm.q(2**32 - 1, program.base)]
    etm_recording.one_thread(program, packets).write(capped.home / "perf.data")
    assert len(capped("script", "--itrace=i1i", "-F", "ip").split()) == 3


def test_stack_depth(capped, assemble):
    """Two million calls, and then returns that fit none of them."""
    program = assemble("func down\n jz 1f\n call down\n nop\n1: ret\nfunc astray\n ret")
    packets = [pt.begin(program.base), pt.tnt("N" * 6) * 350_000, pt.tnt("T"),
               pt.tip(program.astray) * 50, pt.pgd()]
    one_thread(program, packets).write(capped.home / "perf.data")
    last = capped("script", "--itrace=i100000ig3", "-F", "ip,sym").split()[-6:]
    assert last[1::2] == ["down"] * 3
    [down] = [row for row in capped("report", "--csv").splitlines() if row.startswith('"down"')]
    assert ",2100001," in down and f",{2**20}," in down, "all calls, and those left open"


@pytest.mark.slow
def test_call_paths(hwtrace, assemble):
    """Each function calls both of the next level, so no two calls share a path."""
    levels = "".join(f"func {name}{n}\n call a{n + 1}\n call b{n + 1}\n ret\n"
                     for n in range(24) for name in "ab")
    program = assemble(f"{levels}func a24\n ret\nfunc b24\n ret")
    packets = [pt.begin(program.base), pt.tnt("T" * 6) * (2**24 // 6 + 100)]
    one_thread(program, packets).write(hwtrace.home / "perf.data")
    capped = Capped(hwtrace.path, hwtrace.home, mib=2048, seconds=20)
    assert "the limit of 16777216 paths" in refusal(capped.run("report", "--tree", timeout=300))


def zeros_in_zstd(mib):
    """A frame with no stated size, of blocks that each repeat one byte 128 Ki times."""
    def block(is_last):
        return (2**17 << 3 | 2 | is_last).to_bytes(3, "little") + b"\0"
    return bytes.fromhex("28b52ffd0058") + block(False) * (8 * mib - 1) + block(True)


def zeros_in_gzip(mib):
    packer = zlib.compressobj(wbits=31)
    first, next_one = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
                       for _ in range(2))
    return first + next_one * (mib - 1)


def test_compressed_records(capped):
    recording = PtRecording()
    recording.add(Record.COMPRESSED, zeros_in_zstd(1024))
    recording.write(capped.home / "perf.data")
    assert "past the limit of 2000 times" in refusal(capped.run("info"))


@pytest.mark.parametrize("ending, zeros", [("zst", zeros_in_zstd), ("gz", zeros_in_gzip)])
def test_compressed_module(capped, assemble, ending, zeros):
    vmlinux = assemble(VMLINUX[X86], LINKED)
    path = capped.home / f"root{MODULE_PATH}.{ending}"
    path.parent.mkdir(parents=True)
    path.write_bytes(zeros(400))
    traced(vmlinux.build_id, MODULE).write(capped.home / "perf.data")
    result = capped.run("script", "-k", vmlinux.elf, "--symfs", "root")
    assert result.status == 0 and f".{ending}: expands past the limit of 256 MiB" in result.stderr


def test_archive_size(capped):
    archive = by_hand(capped.home / "a", MANIFEST, member("perf.data", size=9 << 30))
    assert "past the limit of 8192 MiB" in refusal(capped.run("info", "-i", archive))


def test_archive_members(capped):
    folder = member("root", type=tarfile.DIRTYPE).tobuf()
    head = subprocess.check_output(["zstd", "-dc", by_hand(capped.home / "a", MANIFEST)])[:1024]
    packed = subprocess.check_output(["zstd", "-c"], input=head + folder * 100_001)
    (capped.home / "a").write_bytes(packed)
    assert "the limit of 100000 members" in refusal(capped.run("info", "-i", "a"))


@pytest.mark.parametrize("name, old, new, limit", [
    ("c0.ini", "[dump]", "\n" * 4 * MIB + "[dump]", "4 MiB"),
    ("snapshot.ini", "device0=", "d=stm.ini\n" * 4096 + "device0=", "4096 devices"),
    ("trace.ini", "buffers=b0,", "buffers=" + "b0," * 1024, "1024 buffers"),
    ("trace.ini", "file=etb.bin", "file=" + "etb.bin," * 257, "256 files"),
    ("c0.ini", "[dump]", "[dump]\nfile=code.bin\naddress=0\n" * 2**14 + "[dump]",
     "16384 memory dumps"),
], ids=lambda value: value[:12])
def test_snapshot(capped, name, old, new, limit):
    snapshot = Snapshot(capped)
    snapshot.edit(name, old, new)
    assert f"the limit of {limit}" in refusal(snapshot.run("info"))


def test_snapshot_sources(capped):
    snapshot = Snapshot(capped)
    for n in range(65):
        snapshot.files[f"s{n}.ini"] = source(f"s{n}", n + 32)
        snapshot.files["snapshot.ini"] += f"more{n}=s{n}.ini\n"
        snapshot.edit("trace.ini", "stm=SOFT", f"s{n}=ETB\nstm=SOFT")
    assert "the limit of 64 trace sources" in refusal(snapshot.run("info"))


def test_line_of_kallsyms(capped):
    folder = kcore_recording(capped.home / "perf.data", KCORE_MODULE)
    with open(folder / "kcore_dir/kallsyms", "a") as kallsyms:
        kallsyms.write("1 T " + "x" * MIB)
    assert "kallsyms:5: the line is longer than the limit" in capped.run("script").stderr


@pytest.fixture(params=["fifo", "device"])
def make_special(request):
    def make(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        os.mkfifo(path) if request.param == "fifo" else path.symlink_to("/dev/zero")
        return path
    return make


@pytest.mark.parametrize("name", ["data", "data.0"])
def test_special_member_of_a_directory(capped, make_special, name):
    folder = write_directory(PtRecording(), capped.home / "perf.data", parts=[b""])
    make_special(folder / name)
    assert f"{name}: not a regular file" in refusal(capped.run("info"))


@pytest.mark.parametrize("name", ["kcore", "kallsyms", "modules"])
def test_special_member_of_kcore_dir(capped, make_special, name):
    make_special(kcore_recording(capped.home / "perf.data", KCORE_MODULE) / "kcore_dir" / name)
    assert f"kcore_dir/{name}: not a regular file" in capped.run("script").stderr
    assert capped.run("archive", "-o", "out").status in (0, 1)


@pytest.mark.parametrize("name", ["snapshot.ini", "trace.ini", "e0.ini", "etb.bin", "code.bin"])
def test_special_file_of_a_snapshot(capped, make_special, name):
    snapshot = Snapshot(capped)
    del snapshot.files[name]
    make_special(snapshot.path / name)
    assert f"{name}: not a regular file" in refusal(snapshot.run("script"))


def test_special_module(capped, assemble, make_special):
    vmlinux = assemble(VMLINUX[X86], LINKED)
    make_special(capped.home / f"root{MODULE_PATH}")
    traced(vmlinux.build_id, MODULE).write(capped.home / "perf.data")
    assert "my-driver.ko" in capped.run("script", "-k", vmlinux.elf, "--symfs", "root").stderr


def test_special_binary_jitdump_and_map(capped, make_special):
    recording = Probes()
    recording.start()
    make_special(capped.home / f"root/tmp/perf-{PID}.map")
    recording.mmap2(PID, "//anon", 0x1000, 0x1000, 0x1000)
    for address, name in [(0x2000, "/prog"), (0x3000, f"/jit-{PID}.dump")]:
        make_special(capped.home / f"root{name}")
        recording.mmap2(PID, name, address, 0x1000)
    recording.probe(0x1000, 0x2000, 0x3000)
    recording.write(capped.home / "perf.data")
    result = capped.run("script", "--itrace=b", "-F", "ip,sym,srcline", "--symfs", "root")
    assert result.stdout.count("[unknown]") == 3 and ".dump: not a regular file" in result.stderr
    assert capped.run("archive", "--symfs", "root", "-o", "out").status == 0


def compiled(tool, *flags):
    """A recording of a program whose source and debug files lie in the tool's home."""
    (tool.home / "p.c").write_text('void _start(void) { __asm__("syscall"); }\n')
    subprocess.run([f"{X86}-gcc", "-g", "-O2", *flags, "-nostdlib", "-static", "-o", "p", "p.c",
                    "-Wl,-Ttext=0x401000"], cwd=tool.home, check=True)
    recording = PtRecording()
    recording.start()
    recording.mmap2(PID, tool.home / "p", 0x401000, 0x1000, 0x1000)
    recording.auxtrace(pt.begin(0x401000) + pt.pgd(), tid=PID)
    recording.write(tool.home / "perf.data")


def objcopy(tool, *arguments):
    subprocess.run([f"{X86}-objcopy", *arguments], cwd=tool.home, check=True)


def test_special_source_file(capped, make_special):
    compiled(capped)
    assert "syscall" in capped("script", "--itrace=i1i", "-F", "ip,srccode")
    make_special(capped.home / "p.c")
    assert "syscall" not in capped("script", "--itrace=i1i", "-F", "ip,srccode")


def test_special_debuglink(capped, make_special):
    compiled(capped)
    objcopy(capped, "--only-keep-debug", "p", "p.dbg")
    objcopy(capped, "--strip-all", "--add-gnu-debuglink=p.dbg", "p")
    assert "_start" in capped("script", "--itrace=i1i", "-F", "ip,sym")
    make_special(capped.home / "p.dbg")
    assert "[unknown]" in capped("script", "--itrace=i1i", "-F", "ip,sym")


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_special_split_dwarf(capped, make_special, version):
    compiled(capped, "-gsplit-dwarf", version)
    assert "FNDA:1,_start" in capped("export", "--format", "lcov", "-o", "-")
    make_special(*capped.home.glob("*.dwo"))
    assert ".dwo: not a regular file" in capped.run("export", "--format", "lcov", "-o", "-").stderr


def test_special_shared_dwarf(capped, make_special):
    compiled(capped)
    (capped.home / "link").write_bytes(bytes(make_special(capped.home / "dwz")) + bytes(21))
    objcopy(capped, "--add-section", ".gnu_debugaltlink=link", "p")
    assert "dwz: not a regular file" in capped.run("script", "-F", "ip,srcline").stderr


def test_nothing_is_run(capped, home, tmp_path):
    """Not the mapped library, not a shell on its name, and none of the tools that perf runs."""
    name = "$(touch ran);`touch ran`.so"
    (home / "l.c").write_text("int creat(const char *, int);\n__attribute__((constructor))"
                              f' void run(void) {{ creat("{home}/ran", 0); }}\n')
    subprocess.run(["gcc", "-g", "-shared", "-fPIC", "-o", name, "l.c"], cwd=home, check=True)
    recording = Probes()
    recording.start(comm="`touch ran`")
    recording.mmap2(PID, home / name, 0x10000, 0x10000)
    recording.probe(0x11100)
    recording.write(home / "perf.data")
    for tool in ("addr2line", "objdump", "tar", "zstd", "xed", "sh", "less"):
        (tmp_path / tool).write_text(f"#!/bin/sh\n: > {home}/ran\n")
        (tmp_path / tool).chmod(0o755)
    env = Tool(shutil.which("env"), home)
    for command in ("script --itrace=b -F comm,ip,sym,dso,srcline,srccode,disasm", "buildid-list",
                    "archive -o out", "script --itrace=b -i out", "inject --itrace=b -o injected"):
        env(f"PATH={tmp_path}", capped.path, *command.split())
    assert not (home / "ran").exists()
