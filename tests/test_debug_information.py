"""Source lines and functions, from DWARF as compilers, linkers and packagers leave it."""

import subprocess

import pytest

from kit import pt
from kit.asm import X86
from kit.pt_recording import PID, PtRecording

START = 'void _start(void) { __asm__("nop; syscall"); }\n'
LCOV = ("export", "--format", "lcov", "-o", "-")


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
