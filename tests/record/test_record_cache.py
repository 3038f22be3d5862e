"""What `record` keeps of the binaries, and who can read it."""

import os
import shutil
import stat
import subprocess

import pytest

from kit.emulated import calls

SHARED = ("-shared", "-fPIC", "-g")


@pytest.fixture
def library(build):
    return lambda times, *flags: build("library", flags=(*SHARED, f"-DTIMES={times}", *flags)).path


@pytest.fixture
def record(build, emulate, library, home):
    """Records lib.so, and gives its copy."""
    shutil.copy(library(5), home / "lib.so")

    def run():
        emulate(build("loads", flags=()), "./lib.so")
        [copy] = home.glob(".debug/**/lib.so/*/elf")
        return copy

    return run


def open_to_others(folder):
    return [path for path in (folder, *folder.rglob("*"))
            if not path.is_symlink() and path.stat().st_mode & 0o077]


def test_the_copy_is_private_and_outlasts_a_change_to_the_binary(record, library, hwtrace, home):
    assert record().stat().st_nlink == 1
    assert open_to_others(home / ".debug") == []
    shutil.copyfile(library(7), home / "lib.so")
    assert calls(hwtrace) == 5


def test_a_good_copy_is_not_made_again(record, home):
    first = record().stat()
    assert record().stat().st_ctime_ns == first.st_ctime_ns
    subprocess.run(["strip", home / "lib.so"], check=True)
    assert record().stat().st_ctime_ns == first.st_ctime_ns


def test_hard_links_and_open_folders_are_mended(record, home):
    copy = record()
    copy.unlink()
    os.link(home / "lib.so", copy)
    subprocess.run(["chmod", "-R", "go+rX", home / ".debug"], check=True)
    assert record().stat().st_nlink == 1
    assert open_to_others(home / ".debug") == []
    assert (home / "lib.so").stat().st_mode & stat.S_IROTH


def test_a_folder_that_the_user_names_keeps_its_own_mode(hwtrace, build, home):
    (home / "common").mkdir()
    (home / "common").chmod(0o755)
    hwtrace("--buildid-dir", "common", "record", "--emulate", build("paths"))
    assert open_to_others(home / "common") == [home / "common"]


def patch_code(path):
    table = subprocess.check_output(["objdump", "-h", "-j", ".text", path], text=True)
    size, offset = (int(table.split(".text")[1].split()[i], 16) for i in (0, 3))
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xcc" * size)


SPOILERS = {
    "stripped": lambda copy: subprocess.run(["strip", copy], check=True),
    "no lines": lambda copy: subprocess.run(["strip", "-g", copy], check=True),
    "no code": lambda copy: subprocess.run(["strip", "--only-keep-debug", copy], check=True),
    "cut": lambda copy: os.truncate(copy, 4096),
    "another": lambda copy: shutil.copyfile("/bin/true", copy),
    "patched": patch_code,
}


@pytest.mark.parametrize("spoil", SPOILERS)
def test_a_bad_copy_never_wins_and_is_replaced(record, hwtrace, home, spoil):
    copy = record()
    SPOILERS[spoil](copy)
    assert calls(hwtrace) == 5
    assert "library.c" in hwtrace("export", "--format=lcov", "--binary=lib.so", "-o-")
    assert "library.c:" in hwtrace("script", "--itrace=b", "-F", "ip,srcline", "--dsos",
                                   home / "lib.so")
    assert record().read_bytes() == (home / "lib.so").read_bytes()


def test_a_binary_that_is_patched_later_does_not_win(record, hwtrace, home):
    record()
    patch_code(home / "lib.so")
    assert calls(hwtrace) == 5


@pytest.mark.parametrize("build_id", ["sha1", "none", "0x0123456789abcdef"])
def test_each_version_of_a_rewritten_and_deleted_library_is_kept(build, emulate, library, hwtrace,
                                                                 build_id):
    versions = [library(times, f"-Wl,--build-id={build_id}") for times in (3, 40, 500)]
    assert "nothing was lost" in emulate(build("swaps", flags=()), *versions).result.stderr
    assert calls(hwtrace) == 543


def test_a_binary_without_a_build_id_is_known_by_its_contents(record, library, hwtrace, home):
    shutil.copyfile(library(5, "-Wl,--build-id=none"), home / "lib.so")
    record()
    shutil.copyfile(library(7, "-Wl,--build-id=none"), home / "lib.so")
    assert calls(hwtrace) == 5
    shutil.rmtree(home / ".debug")
    result = hwtrace.run("report", "--strict")
    assert result.status == 3 and "lib.so: has another build id" in result.stderr


def test_perf_has_the_symbols_of_a_binary_without_a_build_id(record, library, perf612, home):
    shutil.copyfile(library(5, "-Wl,--build-id=none"), home / "lib.so")
    record()
    assert perf612("script", "--itrace=be", "-F", "addr,sym").count("in_library") == 5


def test_a_cache_that_cannot_be_written_is_named(hwtrace, build, home):
    (home / ".debug").touch()
    assert "could not be copied" in hwtrace.run("record", "--emulate", build("paths")).stderr


def test_outputs_with_code_or_addresses_are_private(hwtrace, build, emulate, home):
    emulate(build("paths"))
    (home / "page").touch(0o600)
    commands = ["archive -o archive", "inject --itrace=b -o injected", "report --html page",
                "export --format=sqlite -o sqlite", "export --format=perfetto -o perfetto",
                "script --itrace=d", "record --emulate -o - true > piped"]
    for command in commands:
        subprocess.run(f"{hwtrace.path} {command}", shell=True, check=True, umask=0, cwd=home,
                       env=hwtrace.environment(), capture_output=True)
    assert open_to_others(home) in ([], [home])
    assert len(os.listdir(home)) == len(commands) + 2


def test_the_hardware_recorder_keeps_each_version_too(really_record, build, library, home):
    """It writes the cache on other threads."""
    versions = [library(times, "-Wl,--build-id=0x0123456789abcdef") for times in (3, 40, 500)]
    assert "nothing was lost" in really_record(build("swaps", flags=()), *versions).stderr
    copies = home.glob(".debug/**/loaded.so*/*/elf")
    assert {copy.read_bytes() for copy in copies} == {path.read_bytes() for path in versions}
