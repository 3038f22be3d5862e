"""Bare CoreSight dumps and firmware files: the options, and what is assumed without them."""

import random
import struct

import pytest

from kit import etm, pt
from kit.asm import A64, ARM
from kit.script import lines

BASE = 0x80000
LOOP = "func spin\n nop; cbz x0, spin\nfunc after\n b spin"


@pytest.fixture
def program(assemble):
    return assemble(LOOP, BASE, target=A64)


@pytest.fixture
def raw(hwtrace):
    def run(command, dump, *options, kind="etm4"):
        return lines(hwtrace(command, "--raw", kind, "-i", "-", *options, stdin=dump))
    return run


def rounds(count, seed=1):
    """A trace of LOOP, and how many instructions ran."""
    turns = random.Random(seed).choices(["E", "NE"], k=count)
    packets = b"".join(etm.atoms("".join(turns[at:at + 2])) for at in range(0, count, 2))
    return etm.begin(BASE) + packets, sum(len(turn) + 1 for turn in turns)


def through_probe(port):
    blocks = [port[at:at + 504] for at in range(0, len(port), 504)]
    return b"".join(block + bytes.fromhex("000000007e00fe0f") * (len(block) == 504)
                    for block in blocks)


def framed(trace):
    return etm.frames([(0x10, trace)])


DUMPS = {
    "bare": ("none", lambda trace: trace),
    "wrapped": ("none", lambda trace: trace[-301:] + trace),
    "memory": ("memory", framed),
    "barrier": ("memory", lambda trace: etm.FRAME_SYNC * 4 + framed(trace)),
    "filler": ("memory", lambda trace: b"\xff" * 2048 + framed(trace)),
    "stale": ("memory", lambda trace: framed(trace) + b"\xe1\x55\xe3\x55" * 500),
    "tpiu": ("tpiu", lambda trace: etm.through_port(framed(trace))),
    "tpiu_late": ("tpiu", lambda trace: b"\x12\x34\x56" + etm.through_port(framed(trace))),
    "dstream": ("dstream", lambda trace: through_probe(etm.through_port(framed(trace)))),
}


@pytest.mark.parametrize("name", DUMPS)
def test_framing_is_told_from_the_bytes(raw, program, name):
    framing, wrap = DUMPS[name]
    trace, count = rounds(2000)
    for options in [], ["--frames", framing]:
        assert len(raw("script", wrap(trace), "--image", program.elf, "--itrace=i1i", "-F", "ip",
                       *options)) == count


@pytest.mark.parametrize("command", ["stat", "script", "report"])
@pytest.mark.parametrize("kind, dump", [("pt", rounds(50)[0]), ("etm4", pt.begin(BASE) * 9),
                                        ("ptm", b"some text\n" * 50)], ids=["pt", "etm4", "ptm"])
def test_bytes_of_another_kind_are_no_trace(hwtrace, command, kind, dump):
    result = hwtrace.run(command, "--raw", kind, "-i", "-", stdin=dump)
    assert result.status == 1 and result.stderr.count("\n") == 1
    assert "holds no trace of the kind that --raw names" in result.stderr


def test_frames_option_overrides_the_guess(raw):
    dump = rounds(10)[0]
    assert "no frames" in "".join(raw("info", dump))
    assert "no frames" not in "".join(raw("info", dump, "--frames", "memory"))


def test_all_trace_ids_or_one(raw, program):
    (first, first_count), (second, second_count) = rounds(10), rounds(30, seed=2)
    dump = etm.frames([(0x10, first[:9]), (0x22, second), (0x10, first[9:])])
    options = ["--image", program.image, "--itrace=i1i", "-F", "ip"]
    assert len(raw("script", dump, *options)) == first_count + second_count
    assert len(raw("script", dump, *options, "--trace-id", "0x22")) == second_count


def test_vmid_size_comes_from_a_register(raw, program):
    dump = etm.sync() + etm.TRACE_ON + etm.address_with_context(BASE, vmid=0xf7f7f7f7) + b"\xf7"
    assert raw("script", dump, "--image", program.elf, "--itrace=i1i", "-F", "ip",
               "--reg", "trcidr2=0x1088") == ["80000", "80004"]


def test_return_stack_needs_no_option(raw, assemble):
    code = assemble("bl leaf; b .; leaf: ret", BASE, target=A64)
    for back in b"", etm.address(BASE + 4):
        dump = etm.begin(BASE) + etm.atoms("EE") + back + etm.atoms("E")
        assert raw("script", dump, "--image", code.elf, "--itrace=i1i",
                   "-F", "ip") == ["80000", "80008", "80004"]


def test_timestamp_rate(raw, program):
    dump = etm.begin(BASE, time=67_201_930) + etm.atoms("E")
    assert raw("script", dump, "--image", program.elf, "--itrace=i1i", "-F", "time",
               "--timestamp-hz", 19_200_000)[-1] == "3.500100:"


@pytest.mark.parametrize("cpu, expected", [("cortex-m4", "M"), ("cortex-r5", "R"),
                                           ("cortex-a7", "A")])
def test_profile_comes_from_the_firmware(raw, assemble, cpu, expected):
    code = assemble(f".cpu {cpu}; .thumb; nop", BASE, target=ARM)
    assert f"ETMv3 on Armv7-{expected}" in raw("info", etm.ASYNC, "--image", code.elf, kind="etm3")
    assert "ETMv3 on Armv8-R" in raw("info", etm.ASYNC, "--image", code.elf,
                                     "--profile", "cortex-r52", kind="etm3")


def test_firmware_gives_symbols_to_intel_pt(raw, assemble):
    code = assemble("func main\n nop; syscall", name="kernel@2")
    assert raw("script", pt.begin(code.base) + pt.pgd(), "--image", code.elf, "--itrace=i1i",
               "-F", "ip,sym,symoff", kind="pt") == ["401000 main+0x0", "401001 main+0x1"]


def without_execute_flag(elf):
    first = struct.unpack_from("<Q", elf, 32)[0]
    return elf[:first + 4] + struct.pack("<I", 4) + elf[first + 8:]


@pytest.mark.parametrize("damage, status, message", [
    (lambda elf: elf[4:], 2, "is not ELF, so it needs an address"),
    (lambda elf: elf[:4100], 1, "is cut short"),
    (without_execute_flag, 1, "has no executable segment")])
def test_bad_firmware(hwtrace, program, damage, status, message):
    program.elf.write_bytes(damage(program.elf.read_bytes()))
    result = hwtrace.run("info", "--raw", "ete", "-i", "-", "--image", program.elf, stdin=etm.ASYNC)
    assert result.status == status and message in result.stderr


@pytest.mark.parametrize("options, message", [
    ("--raw etm5", "expected pt, etm4, ete, etm3 or ptm"),
    ("--raw etm4 --nominal-ratio 20", "--nominal-ratio is for Intel PT"),
    ("--raw ptm --time-mult 1", "--time-mult is for Intel PT"),
    ("--raw pt --frames tpiu", "--frames is for an Arm trace"),
    ("--raw pt --timestamp-hz 1", "--timestamp-hz is for an Arm trace"),
    ("--raw etm4 --reg ETMCR=1", "--reg ETMCR needs --raw etm3 or ptm"),
    ("--raw etm3 --reg TRCIDR2=1", "--reg TRCIDR2 needs --raw etm4 or ete"),
    ("--raw etm4 --reg TRCIDR2", "expected NAME=VALUE"),
    ("--raw etm4 --profile cortex-", "expected a, r, m"),
    ("--raw etm4 --frames yes", "expected none, memory, tpiu or dstream"),
    ("--raw etm4 --trace-id 0", "no source has the ID 0"),
    ("--raw etm4 --trace-id 0x70", "--trace-id"),
    ("--raw etm4 --trace-id 1", "has no frames for --trace-id"),
    ("--raw etm4 --timestamp-hz 0", "cannot be 0"),
    ("--raw etm4 --buffer ETB", "--buffer needs an Arm snapshot"),
    ("--profile m", "need --raw"),
    ("--timestamp-hz 1", "needs an Arm snapshot or --raw")])
def test_usage_errors(hwtrace, options, message):
    (hwtrace.home / "dump").write_bytes(etm.ASYNC)
    result = hwtrace.run("info", "-i", "dump", *options.split())
    assert result.status == 2 and message in result.stderr
