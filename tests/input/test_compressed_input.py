"""Input reads alike however it was compressed or packed, from a file or a pipe."""

import os
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from kit.snapshot import Snapshot
from kit.tools import Tool, example_path, refusal

pytestmark = pytest.mark.usefixtures("scratch")

PACKERS = ["gzip", "xz", "zstd", "bzip2"]
SCRIPT = ("script", "--itrace=be")


@pytest.fixture
def plain(build, emulate, home):
    emulate(build("paths"))
    return (home / "perf.data").read_bytes()


def packed(packer, data):
    return subprocess.check_output([packer, "-c"], input=data)


def pack_folder(home, kind, name):
    return shutil.make_archive(home / "sent", kind, home, name)


@pytest.mark.parametrize("packer", PACKERS)
def test_compressed(hwtrace, home, plain, packer):
    expected = hwtrace(*SCRIPT)
    in_parts = packed(packer, plain[:999]) + packed(packer, plain[999:])
    (home / "a").write_bytes(in_parts)
    assert hwtrace(*SCRIPT, "-i", "a") == hwtrace(*SCRIPT, "-i", "-", stdin=in_parts) == expected
    count = Tool(example_path("count"), home)
    assert count("a") == count("-", stdin=in_parts) == count("perf.data")

    hwtrace("archive", "-i", "a", "-o", "b")
    archive = packed(packer, subprocess.check_output(["zstd", "-dc", home / "b"]))
    assert hwtrace(*SCRIPT, "-i", "-", stdin=archive) == expected
    assert "hwtrace archive" in hwtrace("info", "-i", "-", stdin=archive)

    hwtrace("export", "--format", "counts", "-o", "counts")
    counts = packed(packer, (home / "counts").read_bytes())
    assert hwtrace("merge", "-", stdin=counts) == hwtrace("merge", "counts")


@pytest.mark.parametrize("packer", PACKERS)
def test_damage_is_never_taken_for_trace(hwtrace, plain, packer):
    """The flips near the end leave all data intact, so only the closing check finds them."""
    whole = packed(packer, plain)

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1:]

    for data in whole[:len(whole) // 2], whole[:-1]:
        assert "cut short" in refusal_of(hwtrace, data)
    for data in flipped(len(whole) // 2), flipped(-8 if packer == "gzip" else -3), whole + b"junk":
        assert "standard input: cannot be inflated" in refusal_of(hwtrace, data)
    assert "empty" in refusal_of(hwtrace, packed(packer, b""))


def refusal_of(hwtrace, data):
    result = hwtrace.run("stat", "-i", "-", stdin=data)
    assert result.status == 1 and len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def test_raw(hwtrace, home):
    trace = b"\x02\x82" * 8 + b"\x02\x23\x0c"
    dump = ("dump", "--raw", "pt", "-i", "-")
    with zipfile.ZipFile(home / "a.zip", "w") as sent:
        sent.writestr("trace.pt", trace)
    for data in packed("xz", trace), (home / "a.zip").read_bytes():
        assert hwtrace(*dump, stdin=data) == hwtrace(*dump, stdin=trace)


@pytest.mark.parametrize("kind", ["tar", "gztar", "xztar", "zip"])
@pytest.mark.parametrize("member", ["perf.data", "perf.data/data", "läuft/€.data"])
def test_a_packed_folder(hwtrace, home, plain, kind, member):
    (home / "run" / member).parent.mkdir(parents=True)
    (home / "run" / member).write_bytes(plain)
    (home / "run/notes.txt").write_text("It is slow.")
    if member.startswith("perf.data"):
        (home / "run/perf.data.old").write_bytes(plain[:200])
    assert hwtrace(*SCRIPT, "-i", pack_folder(home, kind, "run")) == hwtrace(*SCRIPT)


def test_an_archive_that_was_unpacked_and_zipped(hwtrace, home, plain):
    hwtrace("archive", "-o", "a")
    (home / "run").mkdir()
    subprocess.run(["tar", "xf", "../a"], cwd=home / "run", check=True)
    for path in (home / "run").rglob("*"):
        os.utime(path)
    sent = pack_folder(home, "zip", "run")
    assert "hwtrace archive" in hwtrace("info", "-i", sent)
    assert hwtrace(*SCRIPT, "-i", sent) == hwtrace(*SCRIPT)


def test_a_tar_that_is_ambiguous_or_cut_between_members(hwtrace, home, plain):
    with tarfile.open(home / "a", "w") as tar:
        tar.add(home / "perf.data", "one")
        end_of_one = tar.offset
        tar.add(home / "perf.data", "two")
    assert "2 recordings, such as one and two" in refusal(hwtrace, "stat", "-i", "a")
    os.truncate(home / "a", end_of_one)
    assert "cut short" in refusal(hwtrace, "stat", "-i", "a")


def test_a_packed_snapshot(hwtrace, home):
    snapshot = Snapshot(hwtrace)
    expected = snapshot.run(*SCRIPT).stdout
    pack_folder(home, "zip", "snap")
    assert "snap/code.bin" in expected
    assert hwtrace(*SCRIPT, "-i", "sent.zip") == expected.replace("snap/", "sent.zip:snap/")
    assert "hwtrace-" not in hwtrace("info", "-i", "sent.zip")
    hwtrace("archive", "-i", "sent.zip", "-o", "a")
    assert hwtrace(*SCRIPT, "-i", "a") == expected


@pytest.mark.parametrize("name", [b"l\xe4uft", "la\u0308uft".encode() * 30, b"a\\b"])
def test_any_name_travels_in_an_archive(hwtrace, home, build, emulate, name):
    program = home / os.fsdecode(name)
    shutil.copy(build("paths").path, program)
    emulate(program)
    expected = hwtrace(*SCRIPT)
    hwtrace("archive", "-o", "a")
    program.unlink()
    assert hwtrace(*SCRIPT, "-i", "a") == expected
