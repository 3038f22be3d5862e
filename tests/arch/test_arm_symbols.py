"""What the addresses of Arm binaries are called. The expected names hold for perf too."""

import subprocess

import pytest

from kit.asm import A64, ARM
from kit.probes import Probes, symbols
from kit.pt_recording import PID

BASE = 0x400000


@pytest.fixture(params=["hwtrace", "perf612"])
def tool(request):
    return request.getfixturevalue(request.param)


def names(tool, program, *addresses):
    recording = Probes()
    recording.map_program(PID, program)
    recording.probe(*addresses)
    return symbols(tool, recording)


@pytest.mark.parametrize("target, source", [
    (A64, "first: nop; .word 0; nop; second: nop"),
    (ARM, ".arm; first: nop; .word 0; .thumb; nop; nop; second: nop")])
def test_mapping_symbols_name_nothing(tool, assemble, target, source):
    program = assemble(source, BASE, target=target)
    assert names(tool, program, BASE, BASE + 4, BASE + 8, BASE + 12) == [
        "first+0x0", "first+0x4", "first+0x8", "second+0x0"]


def test_thumb_bit_is_no_part_of_the_address(tool, assemble):
    program = assemble(".thumb\nfunc first\n nop; nop\nfunc second\n nop", BASE, target=ARM)
    assert names(tool, program, BASE, BASE + 2, BASE + 4) == [
        "first+0x0", "first+0x2", "second+0x0"]


@pytest.mark.parametrize("target, header, entry", [(A64, 32, 16), (ARM, 20, 12)])
def test_plt_entries(tool, tmp_path, target, header, entry):
    def binutil(name, *arguments, source=None):
        return subprocess.run([f"{target}-{name}", *arguments], input=source, text=True,
                              cwd=tmp_path, capture_output=True, check=True).stdout

    binutil("as", "-o", "lib.o", source=".globl own; own: bl first; bl second")
    binutil("ld", "-shared", "-o", "lib.so", "lib.o")
    listing = [line.split() for line in binutil("objdump", "-d", "lib.so").splitlines()]
    places = {words[1].strip("<>:"): BASE + int(words[0], 16) for words in listing
              if len(words) == 2 and words[1].endswith(">:")}
    first, second = places["first@plt"], places["second@plt"]
    assert abs(second - first) == entry

    recording = Probes()
    recording.mmap2(PID, str(tmp_path / "lib.so"), BASE, 0x1000, 0)
    recording.probe(min(first, second) - header, first, second + 8, places["own"])
    assert symbols(tool, recording) == [".plt+0x0", "first@plt+0x0", "second@plt+0x8", "own+0x0"]
