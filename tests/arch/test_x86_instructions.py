"""
The x86 instructions that are newer than Zydis or the assembler, and the bytes near them that are no
instruction. The encodings are from Intel's manuals.
"""

import pytest

from kit import pt
from kit.pt_recording import one_thread

NOW = pt.tsc(5000)

IN_ANY_MODE = {
    "wrmsrns": "0f 01 c6",
    "aadd": "0f 38 fc 13",
    "aand": "66 0f 38 fc 53 10",
    "aor": "f2 0f 38 fc 14 8d 00 10 00 00",
    "axor": "64 f3 0f 38 fc 94 8b 00 10 00 00",
    "vpdpbssd": "c4 e2 73 50 c2",
    "vcvtneeph2ps": "c4 e2 7d b0 44 24 20",
    "vpmadd52luq": "c4 e2 f1 b4 05 00 10 00 00",
    "vsha512msg1": "c4 e2 7f cc c1",
    "vsm3rnds2": "c4 e3 71 de c2 04",
    "vcomxsd": "62 f1 ff 08 2f c1",
    "vminmaxps": "62 f3 75 48 52 40 01 10",
    "vaddbf16": "62 f5 75 48 58 c2",
    "vfmadd132bf16": "62 f6 74 48 98 c2",
}
ONLY_IN_64_BIT = {
    "lkgs-register": "f2 0f 00 f7",
    "lkgs-memory": "f2 41 0f 00 74 24 08",
    "lkgs-rex2": "f2 d5 90 00 f0",
    "rdmsrlist": "f2 0f 01 c6",
    "wrmsrlist": "f3 0f 01 c6",
    "pbndkb": "0f 01 c7",
    "urdmsr": "f2 0f 38 f8 c1",
    "uwrmsr": "f3 45 0f 38 f8 c1",
    "movrs-8": "0f 38 8a 07",
    "movrs-16": "66 0f 38 8b 47 02",
    "movrs-64": "48 0f 38 8b 05 00 10 00 00",
    "urdmsr-immediate": "c4 e7 7b f8 c0 01 1b 00 00",
    "wrmsrns-immediate": "c4 e7 7a f6 c0 e0 06 00 00",
    "tdpbf8ps": "c4 e5 68 fd c1",
    "mov-rex2": "d5 18 b8 01 02 03 04 05 06 07 08",
    "imul-rex2": "d5 d8 af c1",
    "add-16-bit": "62 f4 75 18 81 c0 34 12",
    "add-32-bit": "62 f4 74 18 81 c0 78 56 34 12",
    "ctest": "62 f4 04 04 f6 c1 01",
    "neg": "62 f4 74 18 f7 d8",
    "push2": "62 f4 64 18 ff f0",
    "vpdpbusd-r16-index": "62 f2 71 48 50 04 00",
}
NO_INSTRUCTION = {
    "lkgs-without-f2": "0f 00 f7",
    "after-lkgs": "f2 0f 00 ff",
    "wrmsrns-with-66": "66 0f 01 c6",
    "aadd-to-register": "0f 38 fc c1",
    "aadd-with-lock": "f0 0f 38 fc 13",
    "movrs-from-register": "0f 38 8b c1",
    "movrs-with-f3": "f3 0f 38 8b 07",
    "empty-in-0f38": "0f 38 ff 00",
    "rex2-jz": "d5 00 74 00",
    "rex2-long-jz": "d5 80 84 00 00 00 00",
    "rex2-call": "d5 00 e8 00 00 00 00",
    "rex2-escape": "d5 00 0f 05",
    "rex2-prefix": "d5 00 66 c3",
    "rex-rex2": "48 d5 00 90",
    "jmpabs-with-66": "66 d5 00 a1 00 00 00 00 00 00 00 00",
    "vex-with-66": "66 c4 e2 73 50 c2",
    "vex-map-4": "c4 e4 78 01 c0",
    "evex-call": "62 f4 7c 08 ff d0",
    "empty-in-map-4": "62 f4 7c 08 e8 c0",
    "empty-in-map-7": "c4 e7 7b 00 c0 00 00 00 00",
    "xeon-phi-jkzd": "c4 e1 78 84 00 00 00 00",
}


def cases(bits, encodings):
    return [pytest.param(bits, encoding, id=f"{name}-{bits}")
            for name, encoding in encodings.items()]


def directive(encoding):
    return ".byte " + ", ".join(f"0x{byte}" for byte in encoding.split())


pytestmark = pytest.mark.unlike_perf("perf 6.12 lacks some of these, and walks over any bytes")


@pytest.mark.parametrize("bits, encoding", [
    *cases(64, IN_ANY_MODE | ONLY_IN_64_BIT), *cases(32, IN_ANY_MODE),
    *cases(32, {"aadd-16-bit-address": "67 0f 38 fc 16 00 10",
                "vpdpbssd-16-bit-address": "67 c4 e2 73 50 84 00 10"}),
    *cases(16, {"aadd": "0f 38 fc 14", "aadd-32-bit-address": "67 0f 38 fc 14 24"})])
def test_a_new_instruction_is_walked_over(script, assemble, bits, encoding):
    code = assemble(f"here: {directive(encoding)}; out: int3; .skip 16, 0x90")
    packets = [pt.begin(code.here, NOW, bits=bits), pt.pgd()]
    assert script.instructions(code, packets) == ["here", "out"]


@pytest.mark.parametrize("bits, encoding", [
    *cases(64, NO_INSTRUCTION),
    *cases(32, {name: ONLY_IN_64_BIT[name] for name in (
        "lkgs-register", "rdmsrlist", "pbndkb", "urdmsr", "movrs-8", "urdmsr-immediate", "tdpbf8ps",
        "neg", "vpdpbusd-r16-index")}),
    *cases(32, {"eretu": "f3 0f 01 ca"})])
def test_bytes_that_are_no_instruction_are_an_error(script, assemble, bits, encoding):
    code = assemble(f"here: {directive(encoding)}; .skip 16, 0x90; int3")
    packets = [pt.begin(code.here, NOW, bits=bits), pt.pgd()]
    assert script.path(code, packets) == ["tr strt 0 > here", "error 5 at here"]


@pytest.mark.parametrize("name", ["aor", "vsm3rnds2", "vminmaxps"])
@pytest.mark.parametrize("bits", [32, 64])
def test_an_instruction_that_the_code_ends_in_is_an_error(hwtrace, bits, name):
    (hwtrace.home / "code").write_bytes(bytes.fromhex(IN_ANY_MODE[name])[:-1])
    (hwtrace.home / "trace").write_bytes(pt.begin(0x1000, bits=bits) + pt.pgd())
    text = hwtrace.run("script", "-i", "trace", "--raw", "pt", "--image", "code@0x1000",
                       "--itrace=i1ie", "-F", "ip").stdout
    assert len(text.splitlines()) == 1 and "ip 0x1000 code 5" in text


@pytest.mark.parametrize("encoding, flags", [
    ("2e f3 0f 01 ca", "iret"), ("f2 48 0f 01 ca", "iret"), ("f3 0f 01 ec", "iret"),
    ("d5 10 ff e0", "jmp"), ("d5 11 ff 57 08", "call")],
    ids=["cs-eretu", "rex-erets", "uiret", "jmp-r16", "call-r31"])
def test_a_new_branch_takes_a_tip(script, assemble, encoding, flags):
    code = assemble(f"here: {directive(encoding)}; ud2; there: syscall")
    packets = [pt.begin(code.here, NOW), pt.tip(code.there), pt.pgd()]
    assert script.path(code, packets)[1:] == [f"{flags} here > there", "tr end syscall there > 0"]


@pytest.mark.parametrize("encoding, name", [
    ("f2 0f 38 f8 c1", "urdmsr"), ("f3 0f 01 ca", "eretu"), ("62 f2 71 18 50 04 00", "vpdpbusd")])
def test_disassembly_gives_the_bytes_rather_than_a_wrong_name(script, assemble, encoding, name):
    code = assemble(f"here: {directive(encoding)}; int3")
    recording = one_thread(code, [pt.begin(code.here, NOW), pt.pgd()])
    text = script.lines(recording, "--itrace=i1i", "-F", "ip,disasm")[0].split(maxsplit=1)[1]
    assert text == encoding or text.startswith(name)
