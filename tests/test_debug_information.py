"""Source lines and functions, from DWARF as compilers, linkers and packagers leave it."""

import re
import shutil
import subprocess

import pytest

from kit import pt
from kit.asm import X86
from kit.pt_recording import PID, PtRecording
from test_missing_code import server, setenv  # noqa: F401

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


def record_start(home, program, recorded_path=None):
    """Only _start runs."""
    [start] = [int(line.split()[0], 16) for line in binutil(home, "nm", program).splitlines()
               if line.endswith(" _start")]
    recording = PtRecording()
    recording.start()
    recording.mmap2(PID, recorded_path or program, start & ~0xfff, 0x1000, 0x1000)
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
def test_sections_in_zstd_are_read_or_named(hwtrace, home, command):
    """Which of the two depends on the version of elfutils."""
    compressed(home, "zstd")
    result = hwtrace.run(*command)
    is_read = "DA:1,1" in result.stdout or "p.c:1" in result.stdout
    assert result.stderr.count("compressed with zstd") == (0 if is_read else 1)
    assert "-g" not in result.stderr.split()


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_a_damaged_compressed_section(hwtrace, home, method):
    program = compressed(home, method)
    offset = re.search(r"\.debug_line +\w+ +\w+ (\w+)", binutil(home, "readelf", "-SW", "p"))
    with open(program, "r+b") as file:
        file.seek(int(offset[1], 16) + 24)  # Past the Elf64_Chdr.
        file.write(bytes(8))
    result = hwtrace.run(*LCOV)
    assert result.status == 1 and "cannot be inflated" in result.stderr
    assert ("compressed with zstd" in result.stderr) == (method == "zstd")


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("statements, warnings", [(100, 0), (600, 1)])
def test_dropped_code_that_reaches_live_code(hwtrace, home, version, statements, warnings):
    """A statement takes 10 bytes, and the live code is at 0x1000."""
    flags = version, "-ffunction-sections", "-Wl,--gc-sections,-Ttext-segment=0"
    record_start(home, compile_in(home, {"p.c": START + long_function(statements)}, *flags))
    for command in (SRCLINE, LCOV):
        result = hwtrace.run(*command)
        assert result.status == 0
        assert result.stderr.count("in p.c, those of code that the linker dropped") == warnings
