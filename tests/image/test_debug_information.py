"""Source lines and functions, from DWARF as compilers, linkers and packagers leave it."""

import re
import shutil
import subprocess

import pytest

from kit import etm, pt
from kit.asm import A64, X86
from kit.clients import client
from kit.pt_recording import PID, PtRecording

START = 'void _start(void) { __asm__("nop; syscall"); }\n'
LCOV = ("export", "--format", "lcov", "-o", "-")
SRCLINE = ("script", "--itrace=i1i", "-F", "ip,srcline")


def binutil(folder, name, *arguments):
    return subprocess.check_output([f"{X86}-{name}", *arguments], cwd=folder, text=True)


def compile_in(folder, sources, *flags):
    """Makes the program `p` from the sources, by their names."""
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    binutil(folder, "gcc", "-g", "-O2", "-nostdlib", "-static", "-o", "p", *flags, *sources)
    return folder / "p"


def address_of(home, program, name):
    [address] = [int(line.split()[0], 16) for line in binutil(home, "nm", program).splitlines()
                 if line.endswith(f" {name}")]
    return address


def record_start(home, program, recorded_path=None, **mapping):
    """Only _start runs."""
    start = address_of(home, program, "_start")
    recording = PtRecording()
    recording.start()
    recording.mmap2(PID, recorded_path or program, start & ~0xfff, 0x1000, 0x1000, **mapping)
    recording.auxtrace(pt.begin(start) + pt.pgd(), tid=PID)
    recording.write(home / "perf.data")


def lines_that_ran(tracefile):
    found, name = set(), None
    for line in tracefile.splitlines():
        if line.startswith("SF:"):
            name = line.split("/")[-1]
        elif line.startswith("DA:") and not line.endswith(",0"):
            found.add(f"{name}:{line[3:].split(',')[0]}")
    return found


NEVER = """void other(void);
__attribute__((cold)) void never(void)
{
    other();
    __builtin_unreachable();
}
"""
OTHER = "volatile int v; void other(void) { v = 2; }\n"
COLD_START = f"__attribute__((cold)) {START}"


def test_a_last_row_without_code_stays_out_of_the_next_unit(hwtrace, home):
    sources = {"a.c": NEVER + "void warm(void) { other(); }\n", "b.c": COLD_START + OTHER}
    record_start(home, compile_in(home, sources))
    assert lines_that_ran(hwtrace(*LCOV)) == {"b.c:1"}


@pytest.mark.parametrize("sections", ["-ffunction-sections", "-fno-function-sections"])
def test_a_last_row_without_code_stays_out_of_the_next_function(hwtrace, home, sections):
    record_start(home, compile_in(home, {"a.c": NEVER + COLD_START, "b.c": OTHER}, sections))
    assert lines_that_ran(hwtrace(*LCOV)) == {"a.c:7"}


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("name", ["p.c", "below/p.c"])
def test_a_relative_compilation_directory(hwtrace, home, version, name):
    flags = version, f"-fdebug-prefix-map={home.resolve()}/=./"
    record_start(home, compile_in(home / "work", {name: START}, *flags))
    tracefile = hwtrace(*LCOV)
    assert tracefile.count("SF:") == 1 and f"SF:./work/{name}\n" in tracefile
    assert "syscall" in hwtrace("script", "--itrace=i1i", "-F", "ip,srccode")


SHARED_ID = bytes(range(1, 21))
# As dwz leaves a program: the name of its one function is in the shared file.
SHARER = """
    .file 1 "p.c"
    .globl _start
_start:
    .loc 1 7
    nop; syscall
    .section .debug_abbrev
    .uleb128 1, 0x11, 1  # compile_unit: stmt_list, low_pc, high_pc
    .uleb128 0x10, 0x17, 0x11, 1, 0x12, 0xb, 0, 0
    .uleb128 2, 0x2e, 0  # subprogram: name as GNU_strp_alt, decl_file, decl_line, low_pc, high_pc
    .uleb128 3, 0x1f21, 0x3a, 0xb, 0x3b, 0xb, 0x11, 1, 0x12, 0xb, 0, 0, 0
    .section .debug_info
    .long 2f - 1f
1:  .short 4; .long 0; .byte 8
    .byte 1; .long 0; .quad _start; .byte 3
    .byte 2; .long 0; .byte 1, 7; .quad _start; .byte 3
    .byte 0
2:  .section .gnu_debugaltlink
    .asciz "{link}"
    .byte {build_id}
"""


def test_a_function_that_its_unit_does_not_list(hwtrace, home):
    """As TI's tools leave a local one. Here the unit has a producer in place of its ranges."""
    source = (SHARER.split("2:  .section")[0] + "2:\n")
    source = source.replace("0x10, 0x17, 0x11, 1, 0x12, 0xb,", "0x10, 0x17, 0x25, 8,")
    source = source.replace(".byte 1; .long 0; .quad _start; .byte 3",
                            '.byte 1; .long 0; .asciz "TI clang"')
    source = source.replace("3, 0x1f21,", "3, 8,").replace("2; .long 0;", '2; .asciz "local";')
    record_start(home, compile_in(home, {"p.s": source}, "-g0"))
    assert records(hwtrace(*LCOV), "FNDA", "DA") == ["FNDA:1,local", "DA:7,1"]


def sharer(folder, link):
    source = SHARER.format(link=link, build_id=", ".join(map(str, SHARED_ID)))
    return compile_in(folder, {"p.s": source}, "-g0", "-Wl,--build-id")


def write_shared(path, build_id=SHARED_ID):
    source = '.section .debug_str; .asciz "from_shared"; .section .debug_line; .byte 0\n'
    compile_in(path.parent, {"shared.s": source}, "-g0", "-Wl,-e0", "-o", path,
               f"-Wl,--build-id=0x{build_id.hex()}")
    return path


def assert_shared_is_used(hwtrace, *options):
    result = hwtrace.run(*LCOV, *options)
    assert "FNDA:1,from_shared" in result.stdout and not result.stderr


def test_a_relative_link_to_the_shared_file(hwtrace, home):
    record_start(home, sharer(home / "bin", "../dwz/shared"))
    write_shared(home / "dwz/shared")
    assert_shared_is_used(hwtrace)
    assert_shared_is_used(hwtrace, "--binary", "bin/p")
    hwtrace("archive", "-o", "packed")
    (home / "dwz/shared").unlink()
    assert_shared_is_used(hwtrace, "-i", "packed")


def test_a_relative_link_counts_from_the_debug_file(hwtrace, home):
    program = sharer(home, "shared")
    record_start(home, program)
    write_shared(home / "apart/shared")
    shutil.copy(program, home / "apart/debug")
    (home / "p.debug").symlink_to("apart/debug")
    binutil(home, "objcopy", "--strip-all", "--add-gnu-debuglink=p.debug", "p")
    assert_shared_is_used(hwtrace)


@pytest.mark.parametrize("by_id", [False, True])
def test_the_shared_file_is_under_the_symfs(hwtrace, home, by_id):
    outside = write_shared(home / "shared")
    record_start(home, sharer(home / "root", outside), "/p")
    result = hwtrace.run(*LCOV, "--symfs", "root")
    assert "is not found" in result.stderr and "from_shared" not in result.stdout

    place = f"/usr/lib/debug/.build-id/01/{SHARED_ID.hex()[2:]}.debug" if by_id else outside
    write_shared(home / f"root{place}")
    assert_shared_is_used(hwtrace, "--symfs", "root")


def test_the_shared_file_from_debuginfod(hwtrace, home, server, setenv):  # noqa: F811
    record_start(home, sharer(home, "absent"))
    server.files[f"/buildid/{SHARED_ID.hex()}/debuginfo"] = write_shared(home / "s").read_bytes()
    setenv(DEBUGINFOD_URLS=f"http://127.0.0.1:{server.server_port}")
    assert_shared_is_used(hwtrace)


@pytest.mark.parametrize("options", [(), ("--binary", "./p")])
def test_a_shared_file_of_another_build(hwtrace, home, options):
    record_start(home, sharer(home, write_shared(home / "shared", bytes(range(2, 22)))))
    result = hwtrace.run(*LCOV, *options)
    assert result.stderr.count("shared is of another build") == 1
    assert "from_shared" not in result.stdout and "DA:7,1" in result.stdout


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_a_missing_split_unit(hwtrace, home, version):
    record_start(home, compile_in(home, {"p.c": START}, version, "-gsplit-dwarf"))
    assert not hwtrace.run(*LCOV).stderr
    [split] = home.glob("*.dwo")
    split.unlink()
    result = hwtrace.run(*LCOV)
    assert f"lacks the functions in {split.name}" in result.stderr and "DA:1,1" in result.stdout


def long_function(statements):
    return "volatile int v; void unused(void) {\n" + "v = 1;\n" * statements + "}\n"


def compressed(home, method):
    """objcopy leaves a section as it is unless that makes it smaller."""
    program = compile_in(home, {"p.c": START + long_function(300)})
    record_start(home, program)
    binutil(home, "objcopy", f"--compress-debug-sections={method}", "p")
    assert re.search(r"\.zdebug_line |\.debug_line .* C ", binutil(home, "readelf", "-SW", "p"))
    return program


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu"])
def test_sections_in_zlib(hwtrace, home, method):
    compressed(home, method)
    result = hwtrace.run(*LCOV)
    assert lines_that_ran(result.stdout) == {"p.c:1"} and not result.stderr


@pytest.mark.parametrize("command", [LCOV, (*LCOV, "--binary", "./p"), SRCLINE])
def test_sections_in_zstd(hwtrace, home, command):
    compressed(home, "zstd")
    result = hwtrace.run(*command)
    assert ("p.c:1" if command == SRCLINE else "DA:1,1") in result.stdout and not result.stderr


@pytest.mark.parametrize("flags", [
    ["-mbig-endian"], ["-mabi=ilp32"], ["-mabi=ilp32", "-mbig-endian"],
], ids=["big", "32", "big-32"])
def test_sections_in_zstd_in_each_kind_of_elf(hwtrace, home, flags):
    """Their headers are rewritten, in the file's own class and byte order."""
    (home / "p.s").write_text("nop\nb . + 8\n" + "nop\n" * 300)
    subprocess.run([f"{A64}-gcc", "-g", "-nostdlib", "-static", "-o", "p", "p.s", *flags,
                    "-Wl,-Ttext=0x8000,-e0,--build-id=none,--compress-debug-sections=zstd"],
                   cwd=home, check=True)
    assert re.search(r"\.debug_line .* C ", binutil(home, "readelf", "-SW", "p"))
    (home / "trace").write_bytes(etm.begin(0x8000) + etm.atoms("E"))
    assert source_lines(hwtrace, "--raw", "etm4", "-i", "trace", "--image", "p") == [
        "p.s:1", "p.s:2"]


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_a_damaged_compressed_section(hwtrace, home, method):
    program = compressed(home, method)
    offset = re.search(r"\.debug_line +\w+ +\w+ (\w+)", binutil(home, "readelf", "-SW", "p"))
    with open(program, "r+b") as file:
        file.seek(int(offset[1], 16) + 24)  # Past the Elf64_Chdr.
        file.write(bytes(8))
    result = hwtrace.run(*LCOV)
    assert result.status == 1 and "cannot be inflated" in result.stderr


def source_lines(hwtrace, *options):
    """Each once, in the order in which they first ran."""
    return list(dict.fromkeys(re.findall(r"\S+:\d+", hwtrace(*SRCLINE, *options))))


def records(tracefile, *kinds):
    return [line for line in tracefile.splitlines() if line.split(":")[0] in kinds]


VERSIONS = pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
LINKERS = pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
LONG_START = 'void _start(void) {\n__asm__("nop; nop");\n__asm__("syscall");\n}\n'


def collected(home, linker, address):
    """The flags that drop unused code, and put the rest at an address."""
    (home / "layout").write_text(f"SECTIONS {{ .text {address} : {{ *(.text*) }} }}")
    return (f"-fuse-ld={linker}", "-Tlayout", "-Wl,--gc-sections,-e,_start,--build-id=none",
            "-fno-asynchronous-unwind-tables")


@VERSIONS
@LINKERS
def test_dropped_code_that_reaches_live_code(hwtrace, home, version, linker):
    """A statement takes 10 bytes, so `unused` seems to lie over the live code at 0x1000."""
    flags = version, "-ffunction-sections", *collected(home, linker, 0x1000)
    program = compile_in(home, {"p.c": LONG_START + long_function(600)}, *flags)
    raw = bare_trace(home, program, 0x1000)
    assert source_lines(hwtrace, *raw) == ["p.c:2", "p.c:3"]
    result = hwtrace.run(*LCOV, *raw)
    assert records(result.stdout, "FNDA") == ["FNDA:1,_start"] and not result.stderr
    assert records(result.stdout, "DA") == ["DA:1,1", "DA:2,1", "DA:3,1", "DA:4,0"]


def bare_trace(home, program, start):
    (home / "trace").write_bytes(pt.begin(start) + pt.pgd())
    return "--raw", "pt", "-i", "trace", "--image", program


def test_gold_puts_dropped_functions_at_their_offsets(hwtrace, home):
    """The second function of the dropped section seems to begin within _start."""
    start = '__attribute__((section(".text.live"))) ' + LONG_START.replace("nop; nop", ".nops 64")
    source = start + "volatile int v; void one(void) { v = 1; }\nvoid two(void) { v = 2; }\n"
    program = compile_in(home, {"p.c": source}, *collected(home, "gold", 8),
                         "-fno-toplevel-reorder", "-falign-functions=1")
    assert records(hwtrace(*LCOV, *bare_trace(home, program, 8)), "FNDA") == ["FNDA:1,_start"]


@VERSIONS
@LINKERS
def test_live_code_at_address_zero(hwtrace, home, version, linker):
    """Dropped functions of the very same size are at 0 too, before it and after it."""
    twins = [LONG_START.replace("_start", name) for name in ("before", "_start", "after", "other")]
    flags = version, "-ffunction-sections", *collected(home, linker, 0)
    program = compile_in(home, {"a.c": twins[3], "p.c": "".join(twins[:3])}, "-fno-ipa-icf", *flags)
    raw = bare_trace(home, program, 0)
    assert source_lines(hwtrace, *raw) == ["p.c:6", "p.c:7"]
    assert records(hwtrace(*LCOV, *raw), "FNDA", "DA") == [
        "FNDA:1,_start", "DA:5,1", "DA:6,1", "DA:7,1", "DA:8,0"]


@pytest.mark.parametrize("flag, expected", [("-g", ["p.s:3", "p.s:4"]), ("-g0", [])])
def test_assembly_at_address_zero(hwtrace, home, flag, expected):
    (home / "p.s").write_text(".globl _start\n_start:\nnop\nsyscall\n")
    binutil(home, "gcc", flag, "-c", "p.s")
    program = compile_in(home, {"a.c": "void unused(void) { __asm__(\"nop; nop\"); }\n"}, "p.o",
                         "-ffunction-sections", *collected(home, "bfd", 0))
    found = source_lines(hwtrace, *bare_trace(home, program, 0))
    assert [line for line in found if not line.endswith(":0")] == expected


def test_a_last_row_without_code_stays_out_of_an_earlier_function(hwtrace, home):
    (home / "order").write_text("SECTIONS { .text 0x1000 : { *(*.never) *(*._start) *(.text*) } }")
    program = compile_in(home, {"a.c": COLD_START + NEVER, "b.c": OTHER}, "-ffunction-sections",
                         "-Torder")
    raw = bare_trace(home, program, address_of(home, program, "_start"))
    assert source_lines(hwtrace, *raw) == ["a.c:1"]
    assert lines_that_ran(hwtrace(*LCOV, *raw)) == {"a.c:1"}


@VERSIONS
@pytest.mark.parametrize("directory, name, whole", [
    ("C:/work", "C:/ti/x.h", "C:/ti/x.h"),
    ("C:\\work", "d:\\ti\\x.h", "d:\\ti\\x.h"),
    ("C:\\work", "\\\\host\\share\\x.h", "\\\\host\\share\\x.h"),
    ("C:\\work", "..\\inc\\x.h", "C:\\work/..\\inc\\x.h"),
    ("C:/work", "x.h", "C:/work/x.h"),
    ("build", "build/inc/x.h", "build/build/inc/x.h"),
    ("build", "x.h", "build/x.h"),
])
def test_paths_of_sources(hwtrace, home, version, directory, name, whole):
    source = '#line 7 "' + name.replace("\\", "\\\\") + '"\n' + START
    flags = version, f"-fdebug-prefix-map={home.resolve()}={directory}"
    record_start(home, compile_in(home, {"p.c": source}, *flags))
    assert records(hwtrace(*LCOV), "SF", "FN") == [f"SF:{whole}", "FN:7,_start"]
    assert source_lines(hwtrace, "--full-source-path") == [f"{whole}:7"]
    assert source_lines(hwtrace) == ["x.h:7"]


INLINER = """volatile int v;
static inline void step(int n) { v = n; if (v == 9) v = 3; }
void unused(void) { step(1); v = 4; step(v); }
""" + START


@VERSIONS
@pytest.mark.parametrize("place", ["relative", "symfs", "beside"])
def test_a_split_unit_is_found(hwtrace, home, version, place):
    whole = compile_in(home / "whole", {"p.c": INLINER}, version)
    record_start(home, whole)
    expected = records(hwtrace(*LCOV), "FN", "FNDA", "DA")
    assert "FNDA:0,step" in expected

    directory = {"relative": "./obj", "symfs": "/obj", "beside": "/nowhere"}[place]
    folder = home / "root/obj"
    program = compile_in(folder, {"p.c": INLINER}, version, "-gsplit-dwarf",
                         f"-fdebug-prefix-map={folder.resolve()}={directory}")
    if place != "beside":
        program = program.rename(home / "root/p")
    record_start(home, program, "/" + str(program.relative_to(home / "root")))
    shutil.copy(program, home / "copy")
    for options in (), ("--binary", "copy"):
        result = hwtrace.run(*LCOV, "--symfs", "root", *options)
        assert records(result.stdout, "FN", "FNDA", "DA") == expected and not result.stderr


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-gdwarf-4 -fdebug-types-section"])
def test_a_package_of_split_units(hwtrace, home, flags):
    sources = {"a.c": INLINER.replace("_start", "other").replace("unused", "spare")
               .replace("volatile", "static volatile"), "p.c": INLINER + "struct s { int i; } s;\n"}
    record_start(home, compile_in(home, sources, *flags.split(), "-gsplit-dwarf"))
    expected = hwtrace(*LCOV)
    assert "FNDA:0,spare" in expected and "FNDA:1,_start" in expected
    splits = sorted(home.glob("*.dwo"))
    client("llvm-dwp", home)("-o", "p.dwp", *splits)
    for split in splits:
        split.unlink()
    assert hwtrace(*LCOV) == expected
    hwtrace("archive", "-o", "packed")
    (home / "p.dwp").unlink()
    assert hwtrace(*LCOV, "-i", "packed") == expected


def test_an_archive_holds_split_units_of_one_name(hwtrace, home):
    for folder, source in ("a", OTHER), ("b", INLINER):
        (home / folder).mkdir()
        (home / folder / "x.c").write_text(source.replace("volatile", "static volatile"))
        binutil(home / folder, "gcc", "-g", "-O2", "-gsplit-dwarf", "-c", "x.c")
    record_start(home, compile_in(home, {}, "a/x.o", "b/x.o"))
    expected = hwtrace(*LCOV)
    assert "FNDA:0,other" in expected and "FNDA:1,_start" in expected
    hwtrace("archive", "-o", "packed")
    for folder in "ab":
        shutil.rmtree(home / folder)
    assert hwtrace(*LCOV, "-i", "packed") == expected


@pytest.mark.parametrize("options", [(), ("--binary", "./p")])
def test_each_flaw_of_a_binary_is_told(hwtrace, home, options):
    program = compile_in(home, {"p.c": START, "b.c": OTHER}, "-gsplit-dwarf")
    (home / "link").write_bytes(b"absent\0" + SHARED_ID)
    binutil(home, "objcopy", "--add-section", ".gnu_debugaltlink=link", "p")
    record_start(home, program)
    for split in home.glob("*.dwo"):
        split.unlink()
    shared, split = hwtrace.run(*LCOV, *options).stderr.splitlines()
    assert "in its shared file" in shared and "lacks the functions in 2 .dwo files" in split


def test_the_binary_option_heeds_the_symfs(hwtrace, home):
    """This machine has another build at the recorded path."""
    program = compile_in(home, {"p.c": START}, f"-Wl,--build-id=0x{SHARED_ID.hex()}")
    record_start(home, program)
    debug = home / f"root/usr/lib/debug/.build-id/01/{SHARED_ID.hex()[2:]}.debug"
    for path in debug, home / f"root{program}":
        path.parent.mkdir(parents=True)
    binutil(home, "objcopy", "--only-keep-debug", "p", debug)
    for path in "copy", f"root{program}":
        binutil(home, "objcopy", "--strip-debug", "p", path)
    compile_in(home, {"p.c": "\n" + START}, "-Wl,--build-id")
    for name in "copy", program:
        assert "FN:1,_start" in hwtrace(*LCOV, "--symfs", "root", "--binary", name)


@pytest.mark.parametrize("size", [8, 16])
def test_a_short_build_id_that_was_padded(hwtrace, home, size):
    short = SHARED_ID[:size]
    program = compile_in(home, {"p.c": START}, f"-Wl,--build-id=0x{short.hex()}")
    record_start(home, program, build_id=short.ljust(20, b"\0"))
    entry = home / f".debug/.build-id/01/{short.hex()[2:]}"
    entry.mkdir(parents=True)
    program.rename(entry / "elf")
    assert source_lines(hwtrace) == ["p.c:1"]


@pytest.mark.parametrize("variable", [".skip 0x40\nvariable: .skip 8\n.size variable, 8",
                                      "variable: .skip 0x100\n.size variable, 0x100",
                                      "variable: .skip 0x100"], ids=["within", "over", "label"])
def test_a_variable_without_bytes_names_no_code(hwtrace, home, variable):
    """As firmware's linkers leave it: the segment of .bss has the file offset of .text."""
    (home / "layout").write_text("SECTIONS { .bss 0x1000 : { *(.bss) } . = 0x8000;"
                                 " .text : { *(.text) } }")
    source = (".globl _start, variable\n_start: .rept 0x80; nop; .endr; syscall\n"
              f".size _start, . - _start\n.bss\n.type variable, @object\n{variable}\n")
    program = compile_in(home, {"p.s": source}, "-Tlayout", "-Wl,--build-id=none")
    data = bytearray(program.read_bytes())
    first, second = 64 + 8, 64 + 56 + 8  # The p_offset of each segment.
    data[first:first + 8] = data[second:second + 8]
    program.write_bytes(data)
    names = hwtrace("script", "--itrace=i1i", "-F", "ip,sym", *bare_trace(home, program, 0x8000))
    assert set(names.split()[1::2]) == {"_start"}


def test_a_label_of_data_ends_where_code_begins(hwtrace, home):
    (home / "layout").write_text("SECTIONS { .rodata 0x7ff0 : { *(.rodata) }"
                                 " .text 0x8000 : { *(.text) } }")
    source = "nop; syscall\n.section .rodata\ntable: .quad 1\n"
    program = compile_in(home, {"p.s": source}, "-Tlayout", "-Wl,--build-id=none,-e0x8000")
    names = hwtrace("script", "--itrace=i1i", "-F", "ip,sym", *bare_trace(home, program, 0x8000))
    assert names.split()[1::2] == ["[unknown]"] * 2
