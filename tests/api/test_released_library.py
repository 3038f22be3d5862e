"""Programs that were written or built for an earlier release work with this library."""

import re
import subprocess

import pytest

from kit import pt, pt_random
from kit.cmake import compilers
from kit.pt_recording import Config, one_thread
from kit.releases import each_release
from kit.tools import ROOT, Tool, hwtrace_path

pytestmark = each_release
BUILD = hwtrace_path().parent


def compile_c(source, *options):
    return subprocess.run([*compilers()[0].split(), "-std=c11", "-Wall", "-Wextra", "-Werror",
                           "-xc", "-", *options], input=source, text=True, capture_output=True)


@pytest.fixture(params=["rebuilt", "as_it_was_built"])
def old_example(request, release, tmp_path, home):
    """Builds an example of the release, with today's header or with the release's own."""
    (tmp_path / "hwtrace.h").write_text(release.source("include/hwtrace.h"))
    headers = ROOT / "include" if request.param == "rebuilt" else tmp_path

    def build(name):
        done = compile_c(release.source(f"examples/{name}.c"), f"-I{headers}", f"-L{BUILD}",
                         f"-Wl,-rpath,{BUILD}", "-lhwtrace", "-o", tmp_path / name)
        assert done.returncode == 0, done.stderr
        return Tool(tmp_path / name, home)
    return build


def test_count(old_example, assemble, home):
    program = assemble("main: nop\njz main\nsyscall")
    one_thread(program, [pt.begin(program.main), pt.tnt("TTN"), pt.pgd()]).write(home / "data")
    count = old_example("count")
    assert count("data") == "7\n"

    (home / "root" / program.elf.parent.relative_to("/")).mkdir(parents=True)
    program.elf.rename(home / "root" / program.elf.relative_to("/"))
    assert count("data", "root") == "7\n"
    assert count.run("data").stderr == "count: the trace has 1 gaps\n"
    absent = count.run("absent")
    assert absent.status == 1 and "absent: No such file" in absent.stderr


def test_count_on_the_files_of_its_release(old_example, release):
    count = old_example("count")
    assert count(release.file("archive.tar.zst")) == f"{release.archive[0]}\n"
    assert count(release.file("emulated.tar.zst")) == f"{release.emulated[0]}\n"


def test_calls(old_example, release, emulate, home):
    """It reads a recording of demo.c, in which 6 goes by 3, 10, 5, 16, 8, 4 and 2 to 1."""
    source = release.source("examples/demo.c")
    (home / "demo.c").write_text(source)
    subprocess.run(["gcc", "-g", "-O0", "-static", "-o", "demo", "demo.c"], cwd=home, check=True)
    assert emulate("./demo").result.stdout == "6 reaches 1 in 8 steps\n"
    line = source[:source.index("? triple(number)")].count("\n") + 1
    calls = old_example("calls")

    def steps(*window):
        return re.findall(rf"^(\d+) demo/\d+ collatz \(.*demo\.c:{line}\) -> (\w+)$",
                          calls("perf.data", *window), re.MULTILINE)

    found = steps()
    assert [callee for _, callee in found] == ["halve", "triple"] * 2 + ["halve"] * 4
    first, last = int(found[0][0]), int(found[-1][0])
    assert steps(first, last + 10**9) == found
    assert steps(last + 10**9, last + 2 * 10**9) == []


def test_edges(old_example, assemble, home):
    program = pt_random.RandomProgram(0)
    code = assemble(program.source)
    run = pt_random.random_run(program, code, 0, Config())
    (home / "trace").write_bytes(run.trace)
    assert old_example("edges")("trace", code.flat, code.base).splitlines() == [
        f"{source:x} {target:x}" for source, target in dict.fromkeys(run.branches)
        if source and target]


def test_the_soname_and_the_versioned_symbols_remain(release):
    script = release.source("src/api/hwtrace.map")
    released = {f"{name}@{node}" for node, body in re.findall(r"(\w+) \{(.*?)\}", script, re.DOTALL)
                for name in re.findall(r"(\w+);", body)}
    tables = subprocess.check_output(["readelf", "-W", "--dynamic", "--dyn-syms",
                                      BUILD / "libhwtrace.so"], text=True)
    assert released and released <= set(tables.replace("@@", "@").split())
    assert "soname: [libhwtrace.so.1]" in tables


def complaints(old, new):
    """
    What the compiler says of the old header's declarations when they follow the new one's. The
    functions are declared again as they are. Structs and enums are renamed, and then compared.
    """
    old = re.sub(r"/\*.*?\*/", "", old, flags=re.DOTALL).replace("HWTRACE_H", "OLD_HWTRACE_H")
    claims = []
    for body in re.findall(r"^enum \w+ \{(.*?)\}", old, re.DOTALL | re.MULTILINE):
        claims += [f"(int){name} == (int)OLD_{name}" for name in re.findall(r"(\w+) =", body)]
        old = old.replace(body, body.replace("HWT_", "OLD_HWT_"))
    for name, body in re.findall(r"^struct (\w+) \{(.*?)\}", old, re.DOTALL | re.MULTILINE):
        members = re.findall(r"(\w+)[,;]", body)
        # Only the library makes a struct hwt_thread, one at a time, so that can grow too.
        can_grow = members[0] == "size" or name == "hwt_thread"
        claims.append(f"sizeof(struct {name}) {'>=' if can_grow else '=='} "
                      f"sizeof(struct old_{name})")
        for member in members:
            claims.append(f"offsetof(struct {name}, {member}) == "
                          f"offsetof(struct old_{name}, {member})")
            claims.append(f"__builtin_types_compatible_p(__typeof__((struct {name}){{0}}.{member}),"
                          f" __typeof__((struct old_{name}){{0}}.{member}))")
    old = re.sub(r"^(struct|enum) (\w+) \{", r"\1 old_\2 {", old, flags=re.MULTILINE)
    checks = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    return compile_c(new + old + checks, "-fsyntax-only").stderr


def test_structs_constants_and_functions_are_declared_alike(release):
    assert complaints(release.source("include/hwtrace.h"),
                      (ROOT / "include/hwtrace.h").read_text()) == ""


@pytest.mark.parametrize("before, after, named", [
    ("uint64_t from, to;", "uint64_t to, from;", "offsetof(struct hwt_event, from)"),
    ("uint32_t line;", "int32_t line;", "(struct hwt_line){0}.line"),
    ("uint64_t binary_offset;", "uint64_t binary_offset, more;", "sizeof(struct hwt_symbol)"),
    ("HWT_GAP_DAMAGE = 3", "HWT_GAP_DAMAGE = 4", "OLD_HWT_GAP_DAMAGE"),
    ("size_t index);", "unsigned index);", "hwt_warning"),
])
def test_a_change_to_a_declaration_would_be_seen(release, before, after, named):
    header = release.source("include/hwtrace.h")
    assert named in complaints(header, header.replace(before, after))
