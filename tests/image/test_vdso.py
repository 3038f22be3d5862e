"""Code that the decoding machine has no file for: the vDSO, and a container's binaries."""

import shutil
import subprocess

import pytest

from kit import emulated, pt
from kit.pt_recording import PID, PtRecording

VDSO = 0x7fff00000000


@pytest.fixture
def vdso(assemble):
    return assemble("func __vdso_time\nnop\njmp done\nnop\ndone: ret", 0x1000, name="vdso")


@pytest.fixture
def call(assemble, vdso, home):
    """A program calls a vDSO that is not this machine's."""
    program = assemble("func main\ncall *%rax\nback: syscall")
    recording = PtRecording()
    recording.start(program, time=1)
    recording.mmap2(PID, "[vdso]", VDSO, 0x2000, time=2)
    recording.add_build_id("[vdso]", vdso.build_id)
    recording.auxtrace(pt.psb(pt.tsc(1000)) + pt.mode() + pt.pge(program.base)
                       + pt.tip(VDSO + vdso.file_offset) + pt.tnt("T") + pt.pgd(), tid=PID)
    recording.write(home / "perf.data")


def cache_vdso(vdso, cache):
    digits = vdso.build_id.hex()
    (cache / "[vdso]" / digits).mkdir(parents=True)
    shutil.copy(vdso.elf, cache / "[vdso]" / digits / "vdso")
    (cache / ".build-id" / digits[:2]).mkdir(parents=True)
    (cache / ".build-id" / digits[:2] / digits[2:]).symlink_to(f"../../[vdso]/{digits}")


SCRIPT = ("script", "--itrace=i1ie", "-F", "ip,sym,symoff,dso")
IN_VDSO = ["__vdso_time+0x0", "__vdso_time+0x1", "done+0x0"]


def in_vdso(text):
    return [line.split()[1] for line in text.splitlines() if line.endswith("([vdso])")]


def test_a_call_through_the_vdso_is_as_in_perf(hwtrace, perf612, home, vdso, call):
    cache_vdso(vdso, home / ".debug")
    text = hwtrace(*SCRIPT)
    assert in_vdso(text) == IN_VDSO and "error" not in text
    assert text == perf612(*SCRIPT)


def test_the_vdso_under_a_symfs(hwtrace, home, vdso, call, tmp_path):
    root = home / "root"
    cache_vdso(vdso, root / ".debug")
    (root / tmp_path.relative_to("/")).mkdir(parents=True)
    shutil.copy(tmp_path / "prog", root / tmp_path.relative_to("/"))
    assert in_vdso(hwtrace(*SCRIPT, "--symfs", root)) == IN_VDSO


def test_the_vdso_of_this_machine_does_not_stand_in(hwtrace, call):
    text = hwtrace(*SCRIPT)
    assert not in_vdso(text) and "trace error" in text


@pytest.fixture
def contained(hwtrace, home):
    """Records a command that may make mount namespaces, and gives the recorder's messages."""
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
        pytest.xfail("this machine allows no user namespaces")
    return lambda *command: subprocess.run(
        ["unshare", "-Urm", *hwtrace.command("record", "--emulate", "--", *command)], cwd=home,
        env=hwtrace.environment(), check=True, capture_output=True, text=True).stderr


@pytest.mark.parametrize("ids", [("sha1", "sha1"), ("none", "none"), ("sha1", "none"),
                                 ("none", "sha1")], ids="-".join)
@pytest.mark.slow
def test_a_container_has_another_program_at_the_same_path(hwtrace, home, build, contained, ids):
    outer, inner = (build("contained", flags=["-static", f"-DWHERE={name}", f"-Wl,--build-id={id}"])
                    for name, id in zip(("outside", "inside"), ids))
    assert "warning" not in contained(outer, inner)
    hwtrace("archive", "-o", "packed")
    recording = emulated.Recording(hwtrace, home / "perf.data", None)
    assert recording.counts("outside", "inside") == [1, 1]

    shutil.rmtree(home / ".debug")
    assert emulated.Recording(hwtrace, home / "packed", None).counts("outside", "inside") == [1, 1]
    gap, = hwtrace.json("stat", "--json")["missing"]
    assert (gap["name"], gap["state"]) == (str(outer.path), "wrong_build_id")
