"""Arm snapshot directories: their INI files, their buffers and their code."""

import os
import re

import pytest

from kit import etm
from kit.asm import A64
from kit.script import lines
from kit.snapshot import BASE, BRANCH_8, core, run, source


def test_all_buffers_or_one(snapshot):
    assert snapshot.instructions() == [2, 12]
    assert snapshot.instructions("--buffer", "ETB") == [2, 4]
    assert snapshot.instructions("--buffer", "trbe") == [0, 8]


@pytest.mark.parametrize("name", ["SOFT", "other"])
def test_buffer_without_instruction_trace(snapshot, name):
    result = snapshot.run("info", "--buffer", name)
    assert result.status == 2 and f"'{name}'" in result.stderr and "only ETB, TRBE" in result.stderr


def test_index_file_stands_for_its_directory(snapshot, hwtrace):
    assert snapshot.info()[3:] == lines(hwtrace("info", "-i", "snap/snapshot.ini"))[3:]


SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "upper": lambda text: re.sub(r"\w+\.(INI|BIN)", lambda name: name[0].lower(), text.upper()),
    "lower": str.lower,
    "comments": lambda text: "# first\n" + text.replace("\n", " ; note\n;" + "x" * 300 + "\n"),
    "spaces": lambda text: text.replace("=", " = ").replace("\n", " \t\n\n  "),
    "commas": lambda text: re.sub(r"(=.*)", r"\1, ", text),
    "quotes": lambda text: re.sub(r"=(.*)", r'="\1"', text),
    "repeats": lambda text: text.replace("TRCIDR0=", "TRCIDR0=0\nTRCIDR0="),
    "same_key": lambda text: re.sub(r"device\d=", "device=", text),
    "no_last_newline": str.rstrip,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_changes_nothing(snapshot, spelling):
    plain = snapshot.info()
    snapshot.files |= {name: SPELLINGS[spelling](text) for name, text in snapshot.files.items()
                       if name.endswith(".ini")}
    assert snapshot.info() == plain


def test_files_of_one_buffer_are_joined(snapshot):
    whole = snapshot.files.pop("etb.bin")
    snapshot.files |= {"a.bin": whole[:21], "empty.bin": b"", "sub/b.bin": whole[21:]}
    snapshot.edit("trace.ini", "etb.bin", "a.bin, empty.bin,sub\\b.bin,")
    assert snapshot.instructions() == [2, 12]


def test_empty_buffer_is_passed_over(snapshot):
    snapshot.files["etb.bin"] = b""
    assert snapshot.instructions() == [0, 8]


def test_source_without_an_id_takes_no_other_bytes(snapshot):
    snapshot.files["e1.ini"] = source("etm_1", 0)
    assert snapshot.instructions("--buffer", "ETB", warnings=["ID 0x12"]) == [2, 0]


def test_source_that_is_no_device(snapshot):
    snapshot.edit("e1.ini", "etm_1", "misspelled")
    assert snapshot.instructions(
        warnings=["trace.ini:17: no device is named etm_1", "ID 0x12"]) == [2, 8]


def test_two_sources_with_one_id(snapshot):
    snapshot.files["e1.ini"] = source("etm_1", 0x10)
    assert snapshot.instructions("--buffer", "ETB",
                                 warnings=["etm_1 is left out", "ID 0x12"]) == [2, 0]


@pytest.mark.parametrize("kind, expected", [
    ("Cortex-A7", "7-A"), ("Cortex-A710", "8-A"), ("cortex-x1", "8-A"), ("Neoverse N1", "8-A"),
    ("Cortex-R5", "7-R"), ("Cortex-R52", "8-R"), ("Cortex-M0+", "7-M"), ("Cortex-M55", "8-M"),
    ("ARMv8.1-M", "8-M"), ("ARMv9-A", "9-A"), ("ARM-AA64", "8-A"), ("ARM-aa64-R", "8-R")])
def test_core_names(snapshot, kind, expected):
    snapshot.files["c0.ini"] = core("cpu_0", kind)
    assert f"ETMv4 on Armv{expected}, CPU 0, ID 0x10" in snapshot.info()


def test_unknown_core(snapshot):
    snapshot.files["c0.ini"] = core("cpu_0", "Homemade")
    assert snapshot.instructions(warnings=["unknown type 'Homemade'"]) == [2, 12]


def test_dumps_of_one_name_with_offset_and_length(snapshot):
    code = snapshot.files["code.bin"]
    snapshot.files["code.bin"] = code[12:] + code[:12] + BRANCH_8
    for name in "c0.ini", "c1.ini":
        snapshot.files[name] += (f"offset=84\nlength=0xc\n"
                                 f"[dump]\nfile=code.bin\naddress={BASE + 12}\nlength=84\n")
    assert snapshot.instructions() == [2, 12]
    assert sum("code.bin" in line for line in snapshot.info()) == 2


def test_first_of_two_dumps_counts(snapshot):
    snapshot.files["other.bin"] = BRANCH_8 * 4
    snapshot.edit("c1.ini", "code.bin", "other.bin")
    assert snapshot.instructions(warnings=["other.bin at 0x80000 overlaps"]) == [2, 12]


@pytest.mark.parametrize("dump, warning", [
    ("file=gone.bin", "gone.bin is missing"),
    ("file=code.bin\nlength=4096", "code.bin ends before"),
    ("file=code.bin\noffset=4096", "code.bin ends before")])
def test_faulty_dump_is_one_warning(snapshot, dump, warning):
    for name in "c0.ini", "c1.ini":
        snapshot.files[name] += f"[dump2]\naddress=0\n{dump}\n"
    assert snapshot.instructions(warnings=[warning]) == [2, 12]


def test_elf_dump_has_symbols(snapshot, assemble):
    program = assemble("func first\n nop; b second\nfunc second\n nop", BASE, target=A64)
    snapshot.files["code.bin"] = program.elf.read_bytes()
    snapshot.files["trbe.bin"] = run(1)
    snapshot.files["c1.ini"] += f"offset={program.file_offset}\n"
    result = snapshot.run("script", "--buffer", "TRBE", "--itrace=i1i", "-F", "ip,sym")
    assert lines(result.stdout) == ["80000 first", "80004 first"]


@pytest.mark.parametrize("options, time", [([], "2.000000040"),
                                           (["--timestamp-hz", 50_000_000], "1.000000020")])
def test_timestamp_frequency(snapshot, options, time):
    snapshot.files["trace.ini"] += "[timestamp]\nfrequency=25000000\n"
    snapshot.edit("again.ini", "=0x1\n", "=0x801\n")
    snapshot.files["trbe.bin"] = etm.begin(BASE, time=50_000_001) + etm.atoms("E")
    result = snapshot.run("script", "--buffer", "TRBE", "--itrace=i1i", "--ns", "-F", "time",
                          *options)
    assert lines(result.stdout)[-1] == f"{time}:"


@pytest.mark.parametrize("name, old, new, message", [
    ("snapshot.ini", "[trace]", "[trace", "snapshot.ini:3: the section's name has no closing ]"),
    ("snapshot.ini", "[snapshot]\n", "", "snapshot.ini:1: a key comes before"),
    ("snapshot.ini", "[trace]", "[other]", "snapshot.ini: has no [trace] section"),
    ("snapshot.ini", "c1.ini", "c9.ini", "snapshot.ini:7: snap/c9.ini: No such file"),
    ("snapshot.ini", "version", "v\0e\0r", "snapshot.ini:2: is binary or UTF-16"),
    ("c0.ini", "class=core", "class core", "c0.ini:3: expected [SECTION] or KEY=VALUE"),
    ("c0.ini", "0x80000", "8000g", "c0.ini:7: address is '8000g', not a number"),
    ("c0.ini", "0x80000", "-1", "c0.ini:7: address is '-1', not a number"),
    ("c0.ini", "0x80000", hex(1 << 64), "c0.ini:7: address is 0x10000000000000000, but"),
    ("c0.ini", "0x80000", hex((1 << 64) - 4), "c0.ini:6: the dump runs past the end"),
    ("c0.ini", "address", "place", "c0.ini:5: [dump] gives no address"),
    ("e1.ini", "TRCIDR0", "TRCIDR3", "e1.ini:5: [regs] gives no TRCIDR0"),
    ("trace.ini", "b0,", "b7,", "trace.ini:2: there is no section [b7]"),
    ("trace.ini", "b0,b1,", "", "none of its buffers is fed by an ETM"),
    ("trace.ini", "source_data", "zip", "trace.ini:10: the format 'zip' is none of"),
    ("trace.ini", "etb.bin", "gone.bin", "trace.ini:5: snap/gone.bin: No such file")])
def test_errors_name_file_line_and_cause(snapshot, name, old, new, message):
    snapshot.edit(name, old, new)
    result = snapshot.run("info")
    assert result.status == 1 and message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("name", ["snapshot.ini", "c0.ini", "etb.bin", "code.bin"])
def test_fifo_is_refused_without_blocking(snapshot, name):
    del snapshot.files[name]
    snapshot.path.mkdir()
    os.mkfifo(snapshot.path / name)
    result = snapshot.run("info")
    assert result.status == 1 and name in result.stderr and "regular file" in result.stderr


def test_a_source_whose_buffer_does_not_exist(snapshot):
    snapshot.edit("trace.ini", "again=TRBE", "again=TRBF")
    assert snapshot.instructions(warnings=["trace.ini:18: no buffer is named TRBF"]) == [2, 4]
