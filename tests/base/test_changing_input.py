"""A file that changes while it is read gives a message and status 1, and no output file."""

import os
import shutil
import subprocess

import pytest

MESSAGE = "was cut or rewritten while it was being read"


@pytest.fixture
def program(build, emulate, home):
    path = home / "program"
    shutil.copy(build("requests", "x86_64", ("-static", "-g")).path, path)
    emulate(path)
    shutil.rmtree(home / ".debug", ignore_errors=True)
    return path


def disturbed(hwtrace, change, *options, command=("script", "--itrace=i1i")):
    """`script` has more to print than a pipe holds, so it is still at work during the change."""
    with subprocess.Popen(hwtrace.command(*command, *options), cwd=hwtrace.home,
                          env=hwtrace.environment(), stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        change()
        said = process.communicate()[1].decode()
    return process.returncode, said.splitlines()[-1]


def cut(path):
    os.truncate(path, 0)


def cut_within_a_page(path):
    os.truncate(path, path.stat().st_size - 1)


def overwrite_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"other bytes")


def write_a_longer_one(path):
    path.write_bytes(b"longer" + path.read_bytes())


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("name", ["perf.data", "program"])
@pytest.mark.parametrize("change", [cut, cut_within_a_page, overwrite_the_middle,
                                    write_a_longer_one])
def test_it_is_named(hwtrace, home, program, change, name, jobs):
    status, said = disturbed(hwtrace, lambda: change(home / name), f"-j{jobs}", "--chunk-size=32")
    assert status == 1 and said.endswith(f"{name}: {MESSAGE}")


def test_appending_and_replacing_are_safe(hwtrace, home, program):
    def change():
        with (home / "perf.data").open("ab") as file:
            file.write(b"more")
        (home / "other").touch()
        (home / "other").replace(program)

    assert disturbed(hwtrace, change)[0] == 0


def test_no_output_file_is_made(hwtrace, home, program):
    """The debug log comes through a pipe, and holds the command up as `script`'s text does."""
    (home / "out").write_text("earlier")
    before = sorted(home.iterdir())
    status, said = disturbed(hwtrace, lambda: cut_within_a_page(home / "perf.data"), "-o", "out",
                             command=("inject", "--itrace=i100id+o"))
    assert status == 1 and said.endswith(f"perf.data: {MESSAGE}")
    assert (home / "out").read_text() == "earlier" and sorted(home.iterdir()) == before
