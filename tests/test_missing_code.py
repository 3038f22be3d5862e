"""Only the code that ran is used, and a decode with gaps ends by saying what it lacked."""

import http.server
import re
import shutil
import subprocess
import threading

import pytest

from kit import pt
from kit.pt_recording import PID, PtRecording, one_thread

CODE = "top: nop; again: jnz top; jump: jmp *%rax; out: syscall"
HEADING = "hwtrace: warning: the trace has gaps\n"
LIBRARY = "/no/such/library.so"
NAMES = ("script", "--itrace=b", "-F", "ip,sym,srcline")
COMMANDS = ["script --itrace=b", "stat", "stat --json", "report", "inject --itrace=b -o out",
            "export --format folded -o out", "export --format perfetto --min-duration 1ns -o out"]


def visit(code, address, start, end):
    return (pt.psb(pt.tsc(start), ip=code.jump) + pt.tip(address) + pt.tnt("T")
            + pt.psb(pt.tsc(end), ip=code.top) + pt.tnt("N") + pt.tip(code.out) + pt.pgd())


@pytest.fixture
def lacking(assemble, home):
    """Writes a trace that is twice in a library, for 1 and 2 us, and once nowhere, for 0.5 us."""
    def write(library=LIBRARY):
        code = assemble(CODE)
        recording = PtRecording()
        recording.start(code)
        recording.mmap2(PID, library, 0x900000, 0x1000)
        recording.auxtrace(visit(code, 0x900010, 5000, 6000) + visit(code, 0x900020, 10000, 12000)
                           + visit(code, 0xa00000, 20000, 20500), tid=PID)
        recording.write(home / "perf.data")
    return write


def missing(hwtrace, *options):
    return hwtrace.json("stat", "--json", *options)["missing"]


def costs(hwtrace, *options):
    return [(gap["name"], gap["state"], gap["visits"], gap["ns"])
            for gap in missing(hwtrace, *options)]


def test_each_file_has_its_cost(hwtrace, lacking):
    lacking()
    assert costs(hwtrace) == [(LIBRARY, "not_found", 2, 3000), (None, "unmapped", 1, 500)]
    result = hwtrace.run("stat")
    assert result.stderr.startswith(HEADING + f"""\
  visits to missing code: 3
  {LIBRARY}: not found
    cost      2 visits and 3.000 us, at 0x900010 to 0x900020
    looked at {LIBRARY}
    to mend   --symfs DIR""")
    assert result.stdout.endswith(result.stderr.removeprefix(HEADING))


def test_only_what_was_asked_for_counts(hwtrace, lacking):
    lacking()
    assert costs(hwtrace, "--time", "0.000009,0.000015") == [(LIBRARY, "not_found", 1, 2000)]
    for options in (["--time", "0.000013,0.000019"], ["--tid", PID + 1]):
        result = hwtrace.run("script", "--strict", *options)
        assert (result.status, result.stderr) == (0, "")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_sums_up_once_and_strict_keeps_its_output(hwtrace, home, lacking, command):
    lacking()
    outputs = []
    for options, status in (([], 0), (["--strict"], 3)):
        result = hwtrace.run(*command.split(), *options)
        assert result.status == status
        assert result.stderr.count(HEADING) == result.stderr.count("missing code: 3\n") == 1
        outputs.append(result.stdout or (home / "out").stat().st_size)
        (home / "out").unlink(missing_ok=True)
    assert outputs[0] and outputs[0] == outputs[1]


@pytest.mark.parametrize("kind", ["", "hardware overflows", "trace buffers", "damaged packets"])
def test_kinds_of_gap_are_counted_apart(hwtrace, home, assemble, kind):
    code = assemble(CODE)
    middle = {"hardware overflows": pt.OVF + pt.fup(code.out),
              "damaged packets": b"\x02\xff" + pt.psb(pt.tsc(5500), ip=code.out)}
    trace = (pt.begin(code.top, pt.tsc(5000)) + pt.tnt("N")
             + middle.get(kind, pt.tip(code.out)) + pt.pgd())
    recording = one_thread(code, [trace])
    if kind == "trace buffers":
        recording.aux(PID, 0, len(trace), flags=1, time=6000)
    recording.write(home / "perf.data")
    result = hwtrace.run("script", "--strict")
    assert result.status == (3 if kind else 0)
    assert re.fullmatch(f"{HEADING}  {kind}.*: 1 .*\nhwtrace: --strict.*\n" if kind else "",
                        result.stderr)


def test_names_send_no_escape_sequences(hwtrace, lacking):
    lacking("/no/\x1b[2J\x9b2J\n.so")
    result = hwtrace.run("stat")
    assert "/no/?[2J??2J?.so: not found" in result.stderr
    assert not re.search("[\x1b\x9b]", result.stdout + result.stderr)


def test_published_recording_names_what_it_lacks(hwtrace, corpus):
    arguments = ("-i", corpus / "pt/perf-echo/perf.data", "--symfs", hwtrace.home)
    summary = hwtrace.run("script", *arguments).stderr
    for name in ("[kernel.kallsyms]", "/ld-", "/libc-", "-k VMLINUX"):
        assert name in summary
    recorded = hwtrace("buildid-list", *arguments[:2])
    for gap in missing(hwtrace, *arguments):
        assert not gap["build_id"] or f"{gap['build_id']} {gap['name']}" in recorded


@pytest.fixture
def split(build, emulate, home):
    """Records `program`, whose symbols and lines are in `apart`."""
    def record(*flags):
        shutil.copy(build("requests", "x86_64", ("-static", "-g", *flags)).path, home / "program")
        for step in (["--only-keep-debug", "program", "apart"],
                     ["--strip-all", "--add-gnu-debuglink=apart", "program"]):
            subprocess.run(["x86_64-linux-gnu-objcopy", *step], cwd=home, check=True)
        emulate(home / "program")
        shutil.rmtree(home / ".debug", ignore_errors=True)
    return record


def build_id(hwtrace):
    return re.search(r"(\w+) .*/program$", hwtrace("buildid-list"), re.M)[1]


def with_another_id(path, digits):
    return path.read_bytes().replace(bytes.fromhex(digits), bytes.fromhex(digits)[::-1])


def test_a_rebuilt_file_is_named_and_not_used(hwtrace, home, split):
    split()
    program, digits = home / "program", build_id(hwtrace)
    assert not missing(hwtrace)
    program.write_bytes(with_another_id(program, digits))
    counts = hwtrace.json("stat", "--json")
    gap, = counts["missing"]
    assert (counts["instructions"], gap["build_id"], gap["state"]) == (0, digits, "wrong_build_id")
    assert gap["looked_at"][-1] == {"path": str(program), "state": "wrong_build_id"}
    assert f"{program}: has another build id" in hwtrace.run("report").stderr


def test_a_debug_file_needs_the_build_id(hwtrace, home, split):
    split()
    digits = build_id(hwtrace)
    expected = hwtrace(*NAMES)
    assert "requests.c:" in expected
    right = (home / "apart").read_bytes()
    (home / "apart").write_bytes(with_another_id(home / "apart", digits))
    assert "requests.c:" not in hwtrace(*NAMES)

    by_id = home / f"root/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"
    by_id.parent.mkdir(parents=True)
    by_id.write_bytes(right)
    (home / f"root{home}").mkdir(parents=True)
    shutil.copy(home / "program", home / f"root{home}")
    assert hwtrace(*NAMES, "--symfs", "root") == expected


def test_without_a_build_id_a_debug_file_needs_the_checksum(hwtrace, home, split):
    split("-Wl,--build-id=none")
    assert "requests.c:" in hwtrace(*NAMES)
    with open(home / "apart", "ab") as file:
        file.write(b"\0")
    assert "requests.c:" not in hwtrace(*NAMES)


@pytest.fixture
def server(tmp_path):
    """A debuginfod server on loopback, which has `files` and notes what it was `asked`."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            body = server.files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked = {}, []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def setenv(hwtrace, monkeypatch):
    environment = hwtrace.environment()
    monkeypatch.setattr(type(hwtrace), "environment", lambda self: environment)
    return environment.update


def test_debuginfod_serves_only_when_it_is_named(hwtrace, home, split, server, setenv):
    split()
    digits, expected = build_id(hwtrace), hwtrace(*NAMES)
    for name, kind in (("program", "executable"), ("apart", "debuginfo")):
        server.files[f"/buildid/{digits}/{kind}"] = (home / name).read_bytes()
        (home / name).unlink()

    # The loader lists what it opens, and without the client nothing can be asked.
    setenv(LD_DEBUG="files")
    result = hwtrace.run(*NAMES)
    assert HEADING in result.stderr and "libdebuginfod" not in result.stderr
    assert not server.asked

    setenv(DEBUGINFOD_URLS=f"http://127.0.0.1:{server.server_port}")
    result = hwtrace.run(*NAMES, "--strict")
    assert (result.status, result.stdout) == (0, expected) and "libdebuginfod" in result.stderr
    assert set(server.files) <= set(server.asked)


@pytest.mark.parametrize("state", ["not_found", "wrong_build_id"])
def test_a_server_without_the_right_file(hwtrace, home, split, server, setenv, state):
    split()
    digits = build_id(hwtrace)
    if state == "wrong_build_id":
        server.files[f"/buildid/{digits}/executable"] = with_another_id(home / "program", digits)
    (home / "program").unlink()
    setenv(DEBUGINFOD_URLS=f"http://127.0.0.1:{server.server_port}")
    gap, = missing(hwtrace)
    assert gap["state"] == state and "debuginfod" in gap["looked_at"][-1]["path"]
