"""--image: Intel HEX and S-record files, and the ELF file of a snapshot's firmware."""

import re
import shutil
import subprocess

import pytest

from kit import etm
from kit.asm import A64
from kit.snapshot import BASE, BRANCH_8, NOP

CODE = (NOP + BRANCH_8 + NOP) * 8


def intel(kind, address, data=b""):
    body = bytes([len(data), address >> 8, address & 0xff, kind]) + data
    return f":{body.hex().upper()}{-sum(body) & 0xff:02X}\n"


def motorola(kind, address, data=b""):
    body = address.to_bytes([2, 2, 3, 4, 0, 2, 3, 4, 3, 2][kind], "big") + data
    body = bytes([len(body) + 1]) + body
    return f"S{kind}{body.hex().upper()}{~sum(body) & 0xff:02X}\n"


END = intel(1, 0)
LINEAR = intel(4, 0, b"\0\x08")
HEX = LINEAR + intel(0, 0, CODE[:6]) + intel(0, 6, CODE[6:]) + intel(5, 0, bytes(4)) + END
SREC = (motorola(0, 0, b"fw") + motorola(3, BASE, CODE[:6]) + motorola(2, BASE + 6, CODE[6:])
        + motorola(5, 2) + motorola(7, BASE))


@pytest.fixture
def run(hwtrace, home):
    def run(image, *arguments, start=BASE, at=""):
        (home / "fw").write_bytes(image.encode() if isinstance(image, str) else image)
        return hwtrace.run(*arguments, "--raw", "etm4", "-i", "-", "--image", "fw" + at,
                           stdin=etm.begin(start) + etm.atoms("EE"))
    return run


def offsets_that_ran(run, image, start=BASE, **options):
    result = run(image, "script", "--itrace=i1i", "-F", "ip", start=start, **options)
    assert (result.status, result.stderr) == (0, "")
    return [int(ip, 16) - start for ip in result.stdout.split()]


SPELLINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "lower": str.lower,
    "blanks": lambda text: "\n " + text.replace("\n", " \t\n\n  "),
    "no_last_newline": str.rstrip,
    "dos": lambda text: text + "\x1a",
    "comments": lambda text: "Build 7\n// a\n" + text.replace("\n", " ; b\n# c\n"),
    "twice": lambda text: text * 2,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("text", [HEX, SREC], ids=["hex", "srec"])
def test_a_file_as_it_was_saved(run, text, spelling):
    assert offsets_that_ran(run, SPELLINGS[spelling](text)) == [0, 4, 12, 16]


@pytest.mark.parametrize("start", [0x100, 0x1fff8, 0x800fff8])
@pytest.mark.parametrize("form", ["ihex", "srec"])
def test_what_objcopy_writes(run, home, form, start):
    (home / "code").write_bytes(CODE)
    subprocess.run([f"{A64}-objcopy", "-I", "binary", "-O", form, f"--change-addresses={start}",
                    "code", "text"], cwd=home, check=True)
    assert offsets_that_ran(run, (home / "text").read_bytes(), start) == [0, 4, 12, 16]


def test_an_address_moves_the_image(run):
    assert offsets_that_ran(run, HEX, 0x4000, at="@0x4000") == [0, 4, 12, 16]
    result = run(SREC, "info", at="@0:0:4")
    assert result.status == 2 and "S-record file has its own addresses" in result.stderr


def test_ranges_in_any_order(run):
    """An offset wraps within a segment, but not after a linear address."""
    text = (intel(4, 0, b"\x20\0") + intel(0, 0xfffe, b"abcd") + intel(2, 0, b"\x10\0")
            + intel(0, 0xfffe, b"abcd") + intel(3, 0, bytes(4)) + END + intel(0, 8, b"ab") + END)
    assert re.findall(r"(0x\w+-0x\w+) fw", run(text, "info").stdout) == [
        "0x8-0xa", "0x10000-0x10002", "0x1fffe-0x20000", "0x2000fffe-0x20010002"]


@pytest.mark.parametrize("image, message", [
    (HEX.replace("1F2003", "1F2004", 1), "fw:2: the record's checksum is wrong"),
    (SREC.replace("1F2003", "1F2004", 1), "fw:2: the record's checksum is wrong"),
    (HEX[:60], "fw:3: the record is cut short"),
    (LINEAR + intel(0, 0, NOP)[1:], "fw:2: expected an Intel HEX record"),
    (LINEAR + intel(6, 0), "fw:2: Intel HEX has no record of this type"),
    (intel(4, 0, b"\0"), "fw:1: an extended address must have two bytes"),
    (motorola(1, 0, NOP) + motorola(6, 2), "fw:2: the count is not"),
    (intel(0, 0, b"ab") + intel(0, 1, b"c"), "fw:2: another record has other bytes for 0x1"),
    (END, "has no record with data"),
    (HEX.encode("utf-16"), "UTF-16"),
    ("", "fw: the file is empty"),
], ids=range(11))
def test_a_bad_file(run, image, message):
    result = run(image, "info")
    assert result.status == 1 and message in result.stderr


def test_a_file_without_its_end(run):
    result = run(HEX.replace(END, ""), "info")
    assert result.status == 0 and "fw has no end record" in result.stderr


# Without .rept, whose code is given to one line by binutils 2.40 and to the next by 2.44.
FIRMWARE = f""".type first, %function; first: nop
b second; nop; .size first, 12
.type second, %function; second: {"nop; b . + 8; nop; " * 7}.size second, 84
"""
WHERE = ("script", "--buffer", "ETB", "-C", "1", "--itrace=i1i", "-F", "ip,sym,dso,srcline")
NAMED = ("80000 first (fw.elf) fw.s:1 80004 first (fw.elf) fw.s:2 "
         "8000c second (fw.elf) fw.s:3 80010 second (fw.elf) fw.s:3").split()


def link_firmware(home, source=FIRMWARE):
    (home / "fw.s").write_text(source)
    subprocess.run([f"{A64}-gcc", "-g", "-nostdlib", "-static", "-o", "fw.elf", "fw.s",
                    f"-Wl,-Ttext={BASE:#x},-e0,-n,--build-id=none"], cwd=home, check=True)


def test_an_image_names_a_snapshots_code(snapshot, home):  # noqa: F811
    link_firmware(home)
    result = snapshot.run(*WHERE, "--image", "fw.elf")
    assert (result.stdout.split(), result.stderr) == (NAMED, "")
    for command, part in [(["report"], "second"), (["info"], "fw.elf at offset"),
                          (["export", "--format", "lcov", "-o", "-"], "DA:2,3")]:
        assert part in snapshot.run(*command, "--image", "fw.elf").stdout
    result = snapshot.run("export", "--format", "lcov", "-o", "fw.elf", "--image", "fw.elf")
    assert result.status == 2 and "is a file of --image" in result.stderr


def test_an_image_has_the_code_that_no_dump_has(snapshot, home):  # noqa: F811
    link_firmware(home)
    for name in "c0.ini", "c1.ini":
        snapshot.edit(name, "[dump]", "[other]")
    assert snapshot.run(*WHERE, "--image", "fw.elf").stdout.split() == NAMED


def test_the_dumped_memory_is_what_ran(snapshot, home):  # noqa: F811
    link_firmware(home, FIRMWARE.replace("first: nop", "first: b ."))
    result = snapshot.run(*WHERE, "--image", "fw.elf")
    assert result.stdout.split() == NAMED
    assert "its memory differs from fw.elf in 4 bytes, from 0x80000 on" in result.stderr


@pytest.mark.parametrize("debug_file", [False, True])
def test_an_archive_has_the_snapshot_and_its_images(snapshot, hwtrace, home,  # noqa: F811
                                                    debug_file):
    link_firmware(home)
    if debug_file:
        for arguments in (["--only-keep-debug", "fw.elf", "fw.debug"],
                          ["--strip-all", "--add-gnu-debuglink=fw.debug", "fw.elf"]):
            subprocess.run([f"{A64}-objcopy", *arguments], cwd=home, check=True)
    (home / "more.hex").write_text(intel(0, 16, NOP) + END)
    snapshot.files["../outside.bin"] = snapshot.files.pop("etb.bin")
    snapshot.edit("trace.ini", "etb.bin", "../outside.bin")
    result = snapshot.run("archive", "-o", "a", "--image", "fw.elf", "--image", "more.hex")
    assert (result.status, result.stderr) == (0, "")

    shutil.rmtree(snapshot.path)
    for path in home / "outside.bin", home / "more.hex", *home.glob("fw.*"):
        path.unlink()
    link_firmware(home, FIRMWARE.replace("first", "wrong"))
    hwtrace("archive", "-i", "a", "-o", "again")
    for name in "a", "again":
        result = hwtrace.run(*WHERE, "-i", name)
        assert (result.stdout.split(), result.stderr) == (NAMED, "")
    assert "0x10-0x14 more.hex" in hwtrace("info", "-i", "a")
    assert "DA:2,3" in hwtrace("export", "--format", "lcov", "-o", "-", "-i", "a")


def test_an_image_is_added_to_an_archive(snapshot, hwtrace, home):  # noqa: F811
    snapshot.run("archive", "-o", "a")
    link_firmware(home)
    assert hwtrace(*WHERE, "-i", "a", "--image", "fw.elf").split() == NAMED


def test_the_library_takes_images(snapshot, home, probe):  # noqa: F811
    link_firmware(home)
    snapshot.run("archive", "-o", "a", "--image", "fw.elf")
    assert probe("path=snap", "open", "names") == []
    for settings in ["path=snap", "image=fw.elf"], ["path=a"]:
        assert set(probe(*settings, "open", "names")) == {"first:1", "second:3"}
