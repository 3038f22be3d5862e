"""export's compiler profiles and coverage, read by the tools that they are for."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest

from kit import pt
from kit.clients import bolt_branches, client
from kit.emulated import TARGETS
from kit.pt_recording import one_thread
from kit.tools import ROOT, qemu_path

PROGRAMS = ROOT / "tests" / "programs"
# BOLT needs relocations, and AutoFDO knows no later DWARF.
FLAGS = ("-gdwarf-4", "-Wl,--emit-relocs")
CALLS = {"often": 30000, "seldom": 10000}
STATIC = ("-gdwarf-4", "-static")
UNOPTIMISED = ("-O0", "-g", "-static")


def export(hwtrace, name, *options):
    """Leaves the file `name` as well."""
    hwtrace("export", "--format", name, "-o", name, *options)
    return (hwtrace.home / name).read_text()


def refusal(hwtrace, name, *options):
    result = hwtrace.run("export", "--format", name, "-o", "refused", *options)
    assert result.status and not (hwtrace.home / "refused").exists()
    assert result.stderr.count("\n") == 1
    return result.stderr


def rows(text, kind):
    """One kind of BOLT's lines, as counts by their two addresses."""
    counts = Counter()
    for start, end, count in re.findall(rf"^{kind} (\w+) (\w+) (\d+)", text, re.M):
        counts[int(start, 16), int(end, 16)] += int(count)
    return counts


def perf2bolt(hwtrace, binary):
    export(hwtrace, "bolt", "--binary", binary)
    log = client("perf2bolt", hwtrace.home)("--pa", "-p", "bolt", "-o", "fdata", binary)
    # BOLT does not disassemble the PLT, which each unloading passes through once.
    assert re.search(r"traces mismatching disassembled function contents: [0-2]\b", log)
    return bolt_branches(hwtrace.home / "fdata")


def profgen(hwtrace, binary):
    export(hwtrace, "llvm", "--binary", binary)
    client("llvm-profgen", hwtrace.home)(f"--binary={binary}", "--unsymbolized-profile=llvm",
                                         "--format=text", "--output=samples")
    text = (hwtrace.home / "samples").read_text()
    return {name: int(count) for name, count in re.findall(r"^(\w+):\d+:(\d+)$", text, re.M)}


def create_gcov(hwtrace, binary):
    export(hwtrace, "autofdo", "--binary", binary)
    client("create_gcov", hwtrace.home)(f"--binary={binary}", "--profiler=text",
                                        "--profile=autofdo", "--gcov=afdo", "-gcov_version=1")
    return client("dump_gcov", hwtrace.home)("-gcov_version=1", "afdo")


class Tracefile:
    """The record of one source file."""

    def __init__(self, text, source="covered.c"):
        [record] = [part for part in text.split("end_of_record") if f"/{source}\n" in part]
        self.source = (PROGRAMS / source).read_text().splitlines()
        self.lines = {int(line): int(count)
                      for line, count in re.findall(r"^DA:(\d+),(\d+)$", record, re.M)}
        self.functions = {name: int(count)
                          for count, name in re.findall(r"^FNDA:(\d+),(.*)$", record, re.M)}
        self.branches = re.findall(r"^BRDA:(\d+),\d+,\d+,(.*)$", record, re.M)

    def line_of(self, words):
        [number] = [i for i, line in enumerate(self.source, 1) if words in line]
        return number

    def ways(self, words):
        return sorted(count for line, count in self.branches if int(line) == self.line_of(words))


@pytest.mark.parametrize("target", TARGETS)
def test_counts_are_those_of_single_stepping(hwtrace, build, emulate, target):
    program = build("covered", target, UNOPTIMISED)
    emulate(program)
    # A profile is of one binary, and 32-bit x86 makes its system calls in the vDSO if it has one.
    samples = hwtrace("script", "--itrace=i1i", "-F", "ip,dso").splitlines()
    path = [int(line.split()[0], 16) for line in samples if "[vdso32]" not in line]
    text = export(hwtrace, "bolt")
    start, end = program.address("never"), program.address("main")
    stepped = program.single_step(hwtrace.home / "log")
    edges = Counter(zip(stepped, stepped[1:]))

    taken = {pair: count for pair, count in rows(text, "B").items() if start <= pair[0] < end}
    assert len(taken) >= 6 and taken == {pair: edges[pair] for pair in taken}
    assert all(pair in taken for pair in edges
               if start <= pair[0] < end and not 0 < pair[1] - pair[0] <= 15)

    # Every instruction of the whole run, with those before system calls and at the trace's end.
    ranges = re.findall(r"^(\w+)-(\w+):(\d+)$", export(hwtrace, "autofdo"), re.M)
    base = min(path) - int(ranges[0][0], 16)
    ran, counted = Counter(path), Counter()
    for first, last, count in ranges:
        for address in range(base + int(first, 16), base + int(last, 16) + 1):
            counted[address] += int(count) if address in ran else 0
    assert +counted == ran


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_windows_add_up(hwtrace, build, emulate, target):
    emulate(build("profiled", target, STATIC))
    whole = rows(export(hwtrace, "bolt"), "B")
    early, late = (rows(export(hwtrace, "bolt", "--time", window), "B")
                   for window in ("0%-50%", "50%-100%"))
    assert early and late and early + late == whole


@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_bolt_optimises_a_program(hwtrace, build, emulate, linking):
    program = build("profiled", flags=(*FLAGS, linking))
    emulate(program)
    branches = perf2bolt(hwtrace, program)
    assert {target: count for (source, _, target, offset), count in branches.items()
            if source == "main" and target in CALLS and offset == 0} == CALLS

    log = client("llvm-bolt", hwtrace.home)(program, "-o", "better", "-data=fdata", "-dyno-stats",
                                            "-reorder-blocks=ext-tsp", "-print-cfg",
                                            "-print-only=main")
    assert "invalid (possibly stale) profile" not in log
    assert {"10000", "30000", "40000"} <= set(re.findall(r"Exec Count : (\d+)", log))
    subprocess.run([hwtrace.home / "better"], check=True)


def test_llvm_profile_guides_clang(hwtrace, emulate):
    clang = client("clang", hwtrace.home)
    options = ("-O2", "-g", "-fdebug-info-for-profiling", PROGRAMS / "profiled.c")
    clang(*options, "-o", "program")
    emulate("./program")
    assert profgen(hwtrace, "program").items() >= {**CALLS, "main": 1}.items()

    code = clang(*options, "-fprofile-sample-use=samples", "-S", "-emit-llvm", "-o", "-")
    counts = {int(count) for count in re.findall(r'"function_entry_count", i64 (\d+)', code)}
    # Clang adds one to each.
    assert counts >= {30001, 10001}
    clang(*options, "-fprofile-sample-use=samples", "-o", "better")
    subprocess.run([hwtrace.home / "better"], check=True)


@pytest.mark.parametrize("target", ["x86_64", "aarch64", "thumb"])
def test_llvm_profgen_counts_calls(hwtrace, build, emulate, target):
    program = build("profiled", target, STATIC)
    emulate(program)
    assert profgen(hwtrace, program).items() >= CALLS.items()


@pytest.mark.parametrize("target, flags", [("x86_64", (*FLAGS, "-pie")), ("x86_64", STATIC),
                                           ("aarch64", STATIC), ("thumb", STATIC)])
def test_autofdo_counts_calls(hwtrace, build, emulate, target, flags):
    program = build("profiled", target, flags)
    emulate(program)
    heads = re.findall(r"^(often|seldom) total:[1-9]\d* head:(\d+)$",
                       create_gcov(hwtrace, program), re.M)
    assert {name: int(count) for name, count in heads} == CALLS


def test_a_library_is_counted_across_loads_and_entered_from_outside(hwtrace, build, emulate):
    # AutoFDO would give each copy of an unrolled loop a count of its own.
    library = build("library",
                    flags=(*FLAGS, "-shared", "-fPIC", "-fno-unroll-loops", "-DTIMES=500"))
    emulate(build("loads", flags=()), library, library)
    # The build id finds it under any name.
    shutil.copy(library.path, hwtrace.home / "copy.so")

    assert profgen(hwtrace, "copy.so").items() >= {"entry": 2, "in_library": 1000}.items()
    assert re.search(r"repeat total:\d+\n +2: 1000\n", create_gcov(hwtrace, "copy.so"))
    entries = {target: count for (source, _, target, offset), count
               in perf2bolt(hwtrace, "copy.so").items() if offset == 0}
    assert entries["entry"] == 2 and entries["in_library/1"] == 1000
    assert Tracefile(export(hwtrace, "lcov", "--binary", "copy.so"),
                     "library.c").functions == {"entry": 2, "in_library": 1000}


def test_without_a_build_id_the_path_decides(hwtrace, build, emulate):
    program = build("covered", flags=(*UNOPTIMISED, "-Wl,--build-id=none"))
    emulate(program)
    (hwtrace.home / "link").symlink_to(program.path)
    assert export(hwtrace, "bolt", "--binary", "link") == export(hwtrace, "bolt")


@pytest.mark.parametrize("version", [4, 5])
def test_a_fifo_for_a_split_unit_is_not_opened(hwtrace, home, emulate, version):
    subprocess.run([f"{TARGETS['x86_64'].triple}-gcc", *UNOPTIMISED, f"-gdwarf-{version}",
                    "-gsplit-dwarf", "-o", "covered", PROGRAMS / "covered.c"], cwd=home, check=True)
    emulate(home / "covered")
    assert "covered.c" in export(hwtrace, "lcov")
    [split] = home.glob("*.dwo")
    split.unlink()
    os.mkfifo(split)
    result = hwtrace.run("export", "--format", "lcov", "-o", "-", timeout=30)
    assert "not a regular file" in result.stderr and "FNDA" not in result.stdout


def gcov_lines(home, target):
    machine = TARGETS[target]
    for command in ([f"{machine.triple}-gcc", *UNOPTIMISED, "--coverage", "-o", "covered",
                     PROGRAMS / "covered.c"], [qemu_path(machine.qemu), "./covered"]):
        subprocess.run(command, cwd=home, check=True)
    report = subprocess.check_output([f"{machine.triple}-gcov", "-jt", "covered.gcda"], cwd=home)
    [file] = json.loads(report)["files"]
    return {line["line_number"]: line["count"] for line in file["lines"]}


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_lines_agree_with_gcov(hwtrace, build, emulate, target):
    emulate(build("covered", target, UNOPTIMISED))
    ours, theirs = Tracefile(export(hwtrace, "lcov")), gcov_lines(hwtrace.home, target)
    for name in "never", "classify", "depth", "main":
        [heading] = [number for number, line in enumerate(ours.source, 1)
                     if re.match(rf"\w.* {name}\(", line)]
        assert ours.lines[heading] == theirs[heading]
    # gcov has no counts for a function's braces, which the line table has.
    statements = {number for number, line in enumerate(ours.source, 1)
                  if line.startswith("\t") and line.strip() != "}"}
    assert len(statements & theirs.keys()) == 15
    # gcov has no count for a line that is only an inlined call.
    theirs |= {ours.line_of("add(i);"): 25, ours.line_of("add(-1);"): 75}
    assert ({line: count for line, count in ours.lines.items() if line in statements}
            == {line: count for line, count in theirs.items() if line in statements})


@pytest.mark.parametrize("target", TARGETS)
def test_functions_and_branches(hwtrace, build, emulate, target):
    emulate(build("covered", target, UNOPTIMISED))
    found = Tracefile(export(hwtrace, "lcov"))
    assert found.functions == {"add": 100, "never": 0, "classify": 100, "depth": 8, "main": 1}
    assert found.ways("quarter") == ["25", "75"]
    assert found.ways("one way") == ["0", "75"]
    assert found.ways("unreached") == ["-", "-"]
    assert len(found.branches) == 12


def test_coverage_of_optimised_code(hwtrace, build, emulate):
    emulate(build("profiled", flags=STATIC))
    found = Tracefile(export(hwtrace, "lcov"), "profiled.c")
    assert found.functions == {**CALLS, "main": 1}
    assert found.lines[found.line_of("often(i & 1)")] == 30000
    assert found.lines[found.line_of("total -= amount")] == 10000


def test_genhtml_reads_it(hwtrace, build, emulate):
    emulate(build("covered", flags=UNOPTIMISED))
    found = Tracefile(export(hwtrace, "lcov"))
    log = client("genhtml", hwtrace.home)("--branch-coverage", "-o", "html", "lcov")
    assert f"({sum(map(bool, found.lines.values()))} of {len(found.lines)} lines)" in log
    assert "(4 of 5 functions)" in log and "(9 of 12 branches)" in log


def test_names_cannot_break_a_tracefile(hwtrace, emulate):
    (hwtrace.home / "odd.c").write_text('#line 1 "/a\\nDA:9,9\\033.c"\nint main(void) {}\n')
    subprocess.run(["gcc", "-g", "-static", "-o", "odd", "odd.c"], cwd=hwtrace.home, check=True)
    emulate("./odd")
    text = export(hwtrace, "lcov")
    assert "SF:/a?DA:9,9?.c\n" in text and "\nDA:9" not in text


LOOP = """
    top:    nop
    middle: nop
    again:  jnz top
    out:    syscall
"""


def test_an_interrupt_splits_a_range_and_is_no_edge(hwtrace, assemble):
    code = assemble(LOOP)
    one_thread(code, [pt.begin(code.top, pt.tsc(5000)), pt.tnt("T"), pt.fup(code.middle), pt.pgd(),
                      pt.pge(code.middle), pt.tnt("N"), pt.pgd()]).write(hwtrace.home / "perf.data")
    text = export(hwtrace, "bolt")
    assert rows(text, "B") == {(code.again, code.top): 1, (code.out, 0): 1}
    assert rows(text, "F") == {(code.top, code.again): 1, (code.top, code.top): 1,
                               (code.middle, code.again): 1, (code.again, code.out): 1,
                               (code.out, code.out): 1}


def test_lost_trace_is_reported(hwtrace, assemble):
    code = assemble(LOOP)
    one_thread(code, [pt.begin(code.top, pt.tsc(5000)), pt.tnt("T"), pt.OVF, pt.fup(code.out),
                      pt.pgd()]).write(hwtrace.home / "perf.data")
    result = hwtrace.run("export", "--format", "bolt", "-o", "-")
    assert result.status == 0 and "TRACE WAS LOST (overflows: 1," in result.stderr


def test_missing_code_makes_coverage_doubtful(hwtrace, build, emulate):
    shutil.copy(build("library", flags=("-shared", "-fPIC", "-Wl,--build-id=none")).path,
                hwtrace.home / "gone.so")
    emulate(build("loads", flags=("-g",)), "./gone.so")
    assert hwtrace.run("export", "--format", "lcov", "-o", "-").stderr == ""
    (hwtrace.home / "gone.so").unlink()
    shutil.rmtree(hwtrace.home / ".debug")
    assert "may have run" in hwtrace.run("export", "--format", "lcov", "-o", "-").stderr


def test_an_empty_profile_says_why(hwtrace, build, emulate):
    emulate(build("covered"))
    assert "build it with -g" in refusal(hwtrace, "lcov")
    assert "not the build that ran" in refusal(hwtrace, "bolt", "--binary",
                                               build("covered", flags=UNOPTIMISED))
    assert "it did not run" in refusal(hwtrace, "llvm", "--binary", build("profiled", flags=STATIC))
    assert "not an ELF" in refusal(hwtrace, "bolt", "--binary", "perf.data")
    assert "no known code ran" in refusal(hwtrace, "autofdo", "--tid", "1")
    (hwtrace.home / "empty").mkdir()
    result = hwtrace.run("export", "--format", "bolt", "-o", "refused", "--symfs", "empty")
    assert result.status and not (hwtrace.home / "refused").exists()
    assert "not found" in result.stderr and "could not be read" in result.stderr.splitlines()[-1]


def test_two_programs_need_a_choice(hwtrace, build, emulate):
    emulate(build("loads", flags=()), build("library", flags=("-shared", "-fPIC")))
    assert "choose a binary with --binary" in refusal(hwtrace, "bolt")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_lambdas_and_overloads_are_functions_apart(hwtrace, build, emulate, level):
    emulate(build("namesakes", flags=(level, "-g", "-static")))
    found = Tracefile(export(hwtrace, "lcov"), "namesakes.cc")
    assert found.functions == {
        "main": 1, "_Z5twiceIiET_S0_": 1, "_Z5twiceIdET_S0_": 1,
        f"keep:{found.line_of('keep(int')}": 2, f"keep:{found.line_of('keep(const')}": 0,
        f"operator():{found.line_of('auto used')}": 2,
        f"operator():{found.line_of('auto unused')}": 0}


ENTERED = """volatile int left;
__attribute__((noinline)) void drain(void)
{
    do left--; while (left > 0);
}
static inline void inlined(void) { do left--; while (left > 0); }
__attribute__((noinline)) void recurse(int n) { if (n) recurse(n - 1); left = 0; }
int main(void) {
    for (volatile int i = 0; i < 3; i++) { left = 100; drain(); left = 100; inlined(); }
    recurse(4);
}
"""


@pytest.mark.parametrize("target", ["x86_64", "thumb"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_function_counts_its_entries(hwtrace, home, emulate, target, level):
    (home / "p.c").write_text(ENTERED)
    subprocess.run([f"{TARGETS[target].triple}-gcc", "-g", "-static", level, "-o", "p", "p.c"],
                   cwd=home, check=True)
    emulate(home / "p")
    assert {"FNDA:3,drain", "FNDA:3,inlined", "FNDA:5,recurse", "DA:2,3", "DA:3,3", "DA:4,300"} <= (
        set(export(hwtrace, "lcov").splitlines()))


def test_an_inline_function_of_two_units_is_counted_once(hwtrace, home, emulate):
    (home / "h.h").write_text("inline int twice(int n) { return 2 * n; }\n")
    (home / "a.cc").write_text('#include "h.h"\nint b();\nint main() { return twice(b()); }\n')
    (home / "b.cc").write_text('#include "h.h"\nint b() { return twice(0); }\n')
    subprocess.run([f"{TARGETS['x86_64'].triple}-g++", "-g", "-o", "p", "a.cc", "b.cc"], cwd=home,
                   check=True)
    emulate(home / "p")
    assert "FNDA:2,_Z5twicei" in export(hwtrace, "lcov")
