"""Lists, paths and words as people write them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from kit import pt, sysfs
from kit.kcore import KERNEL, MODULE, kallsyms, map_kernel
from kit.probes import Probes
from kit.pt_recording import PID, PtRecording, one_thread
from kit.snapshot import Snapshot
from kit.tools import Tool

SPELLINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: re.sub(r" |(?==)|(?<==)", "\t", text),
    "spaces": lambda text: re.sub(r"[ \t]|(?==)|(?<==)", "   ", text),
    "margins": lambda text: " \t" + text.replace("\n", " \t\n  "),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n \n"),
    "upper-case hex": lambda text: re.sub(r"(?m)^[0-9a-f]{8,} ([0-9a-f]{2} )?|0x\w+",
                                          lambda number: number[0].upper(), text),
    "no final newline": str.rstrip,
}
spellings = pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
ODD = "mé 字@1 x"


def with_kallsyms(hwtrace, contents):
    recording = Probes(kernel=True)
    map_kernel(recording)
    recording.probe(KERNEL + 1, KERNEL + 0x12, MODULE + 3)
    recording.write(hwtrace.home / "perf.data")
    (hwtrace.home / "list").write_bytes(contents)
    return named(hwtrace, "--kallsyms", "list")


def with_map(hwtrace, contents):
    recording = Probes()
    recording.start()
    recording.mmap2(PID, "//anon", 0xabcd0000, 0x1000, 0xabcd0000)
    recording.probe(0xabcd0001, 0xabcd0012, 0xabcd00b3)
    recording.write(hwtrace.home / "perf.data")
    (hwtrace.home / "tmp").mkdir()
    (hwtrace.home / f"tmp/perf-{PID}.map").write_bytes(contents)
    return named(hwtrace, "--symfs", ".")


def named(hwtrace, *options):
    result = hwtrace.run("script", "--itrace=b", "-F", "ip,sym,symoff", *options)
    assert result.status == 0, result.stderr
    return [line.split(None, 1)[1] for line in result.stdout.split("\n")[:-1]], result.stderr


NAMES = ["_text+0x1", "schedule+0x2", "probe+0x3"]
lists = pytest.mark.parametrize("read, text", [
    (with_kallsyms, kallsyms(KERNEL)),
    (with_map, "abcd0000 10 _text\nabcd0010 1f schedule\nabcd00b0 0a probe\n"),
], ids=["kallsyms", "map"])


@lists
@spellings
def test_list(hwtrace, read, text, spell):
    assert read(hwtrace, spell(text).encode()) == (NAMES, "")


@spellings
def test_snapshot(hwtrace, spell):
    snapshot = Snapshot(hwtrace)
    snapshot.files |= {name: spell(text) for name, text in snapshot.files.items()
                       if name.endswith(".ini")}
    assert snapshot.instructions() == [2, 12]


@lists
@pytest.mark.parametrize("odd", ["Address Type Name", "12,34 5 name", f"{2**64:x} 1 name", "12"])
def test_odd_line_is_named_and_passed_over(hwtrace, read, text, odd):
    names, warning = read(hwtrace, text.replace("\n", f"\r\n\r\n{odd}\r\n", 1).encode())
    assert names == NAMES and re.fullmatch(r"hwtrace: warning: \S+:3: expected .*\n", warning)


@lists
def test_line_end_across_two_reads(hwtrace, read, text):
    names, warning = read(hwtrace, (" " + "\r\n" * 40_000 + text + "odd").encode())
    assert names == NAMES and f":{40_001 + len(text.splitlines())}: expected" in warning


@lists
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_list_in_utf16(hwtrace, read, text, encoding):
    names, warning = read(hwtrace, text.encode(encoding))
    assert names == ["[unknown]"] * 3 and ":1: is binary or UTF-16" in warning


def test_snapshot_in_utf16(hwtrace):
    snapshot = Snapshot(hwtrace)
    snapshot.files["c0.ini"] = snapshot.files["c0.ini"].encode("utf-16")
    assert "c0.ini:1: is binary or UTF-16" in snapshot.run("info").stderr


def test_kallsyms_that_cannot_be_placed(hwtrace):
    assert "lacks _text" in with_kallsyms(hwtrace, b"ffffffff81000010 T schedule\n")[1]


def test_blanks_inside_a_jit_name_stay(hwtrace):
    assert with_map(hwtrace, b"abcd0000 10 JS:*f  a.js:1 \n")[0][0] == "JS:*f  a.js:1+0x1"


@pytest.fixture
def program(assemble):
    return assemble("func main\n nop\n syscall", name=f"{ODD}/{ODD}")


def recorded(program, path):
    return one_thread(program, [pt.begin(program.base, pt.tsc(1000)), pt.pgd()]).write(path)


def test_odd_paths_in_options_recordings_and_archives(hwtrace, home, program):
    def decoded(*options):
        return hwtrace("--buildid-dir", f"{ODD} cache", "script", "--itrace=i1i", "-F",
                       "ip,sym,dso", *options)

    data = recorded(program, home / f"{ODD}.data")
    expected = decoded("-i", data)
    assert expected.count(f" main ({program.elf})\n") == 2
    hwtrace("archive", "-i", data, "-o", f"{ODD}.tar")
    hwtrace("inject", "--itrace=i1i", "--strip", "-i", data, "-o", f"{ODD}.injected")
    assert decoded("-i", f"{ODD}.injected") == expected
    hwtrace("report", "-i", data, "--html", f"{ODD}.html")
    hwtrace("export", "-i", data, "--format=counts", "-o", f"{ODD}.counts")
    assert hwtrace("merge", "--format=bolt", "-o", "-", f"{ODD}.counts") == hwtrace(
        "export", "-i", data, "--format=bolt", "--binary", program.elf, "-o", "-")
    assert str(program.elf) in [row["name"] for row in hwtrace.json(
        "report", "-i", data, "--json", "--group=binary")["rows"]]

    moved = home / f"{ODD} root{program.elf}"
    moved.parent.mkdir(parents=True)
    program.elf.rename(moved)
    assert decoded("-i", f"{ODD}.tar") == decoded("-i", data, "--symfs", f"{ODD} root") == expected


def test_odd_paths_of_a_raw_trace(hwtrace, home, program):
    (home / ODD).write_bytes(pt.begin(program.base) + pt.pgd())
    for image in (program.elf, f"{program.elf}.bin@{program.base:#x}"):
        text = hwtrace("script", "--raw=pt", "-i", ODD, "--image", image, "--itrace=i1i", "-Fip")
        assert text.split() == ["401000", "401001"]


def test_odd_paths_in_a_snapshot(hwtrace):
    snapshot = Snapshot(hwtrace)
    for owner, name in [("snapshot.ini", "e0.ini"), ("trace.ini", "etb.bin"),
                        ("c0.ini", "code.bin")]:
        snapshot.edit(owner, name, f"{ODD}/{ODD}{name}")
        snapshot.files[f"{ODD}/{ODD}{name}"] = snapshot.files[name]
    assert snapshot.instructions() == [2, 12]


def plan(hwtrace, *options):
    tree = hwtrace.home / "sys"
    sysfs.intel_pt(tree)
    return Tool(Path("/usr/bin/env"), hwtrace.home).run(
        f"SYSFS_PATH={tree}", f"PROCFS_PATH={sysfs.permissive_proc(tree / 'proc')}",
        hwtrace.path, "record", "--dry-run", *options, "true")


def test_odd_paths_in_a_filter(hwtrace, home, program):
    """The kernel splits a filter at spaces."""
    shutil.copy(program.elf, home / "mé字")
    result = plan(hwtrace, "-e", "intel_pt//u", "--filter", "filter main @ mé字")
    assert result.status == 0 and f"@{home}/mé字" in result.stdout
    result = plan(hwtrace, "-e", "intel_pt//u", "--filter", f"filter main @ {program.elf} stop 1")
    assert f"no path with a space or a comma, such as '{program.elf}'" in result.stderr


def test_any_locale(hwtrace, home, program):
    """Turkish has a decimal comma, and an i whose capital is not I."""
    subprocess.run(["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", home / "tr_TR"], check=True)
    env, turkish = Tool(Path("/usr/bin/env"), home), (f"LOCPATH={home}", "LC_ALL=tr_TR")
    assert env(*turkish, "printf", "%.1f", 1) == "1,0"
    recorded(program, home / "perf.data")
    snapshot = Snapshot(hwtrace)
    snapshot.edit("snapshot.ini", "device_list", "DEVICE_LIST")
    snapshot.info()
    for command in ("report", "report --csv", "stat --json", "script --time 0.0000005,",
                    "script -i snap"):
        assert env(*turkish, hwtrace.path, *command.split()) == hwtrace(*command.split())


@pytest.mark.parametrize("pipe", [False, True])
def test_other_byte_order(hwtrace, home, pipe):
    ours = PtRecording().pipe_bytes() if pipe else PtRecording().file_bytes()
    theirs = b"".join(ours[at:at + 8][::-1] for at in range(0, len(ours), 8))
    (home / "perf.data").write_bytes(theirs)
    for result in (hwtrace.run("script"), hwtrace.run("script", "-i", "-", stdin=theirs)):
        assert result.status == 1 and "big-endian byte order" in result.stderr


@pytest.mark.parametrize("typed, meant", [
    ("scirpt", "script"), ("Report", "report"), ("buildid", "buildid-list"), ("stats", "stat"),
    ("--verison", "--version"), ("script --itrcae=b", "--itrace"), ("stat --jsno", "--json"),
    ("script --sym-fs x", "--symfs"), ("script -F ip,symbol", "sym"), ("script -F +adr", "addr"),
    ("script -F snyth:ip", "synth"), ("script --insn-trace=disas", "disasm"),
    ("export --format perfeto", "perfetto"), ("export --weight tiem", "time"),
    ("merge --format lvm", "llvm"), ("report --sort totl", "total"),
    ("report --group functions", "function"), ("info --raw emt4", "etm4"),
    ("info --frames tipu", "tpiu"), ("record -e intel-pt//", "intel_pt"),
    ("frobnicate", None), ("script --colour", None), ("script -F colour", None),
    (f"script --{'x' * 300}", None), ("script -F +", None)], ids=lambda value: str(value)[:24])
def test_nearest(hwtrace, typed, meant):
    result = hwtrace.run(*typed.split())
    assert result.status == 2 and result.stderr.count("\n") == 1
    assert re.findall(r"; did you mean '(.*)'\?$", result.stderr) == ([meant] if meant else [])


@pytest.mark.parametrize("options, meant", [
    (("-e", "intel_pt/noretcmop/"), "noretcomp"), (("--filter", "fitler 1/2"), "filter")])
def test_nearest_in_an_event(hwtrace, options, meant):
    assert f"did you mean '{meant}'?" in plan(hwtrace, *options).stderr


def test_value_for_a_flag(hwtrace):
    assert "--json takes no value" in hwtrace.run("stat", "--json=1").stderr
