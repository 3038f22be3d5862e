"""The fixtures that all tests share. The things that they hand out are in kit/."""

import functools
import os
import signal

import pytest

from kit import asm, emulated
from kit.corpus import Corpus, corpus_path
from kit.opencsd import OpenCsd
from kit.script import Script
from kit.tools import ROOT, Tool, build_peer, hwtrace_path, reference_perf_path


def pytest_configure(config):
    config.addinivalue_line("markers", "unlike_perf(why): perf 6.12's text is not the answer here")
    config.addinivalue_line("markers", "against_perf: runs perf 6.12 too; set by its fixture")
    config.addinivalue_line("markers", "slow: its time goes to other programs or to large input")
    config.addinivalue_line("markers", "threads: is run under ThreadSanitizer as well")
    # A shell's background job ignores SIGINT, and so would each program that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = getattr(item, "callspec", None)
        if "perf612" in item.fixturenames or (
                parameters and parameters.params.get("script") == "as_perf"):
            item.add_marker("against_perf")


def pytest_generate_tests(metafunc):
    if "script" in metafunc.fixturenames and not metafunc.definition.get_closest_marker(
            "unlike_perf"):
        metafunc.parametrize("script", ["alone", "as_perf"], indirect=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """Where CI has the shared references, a skip can only mean that set-up has rotted."""
    report = (yield).get_result()
    strict = os.environ.get("CI") == "true" and (ROOT.parent / "shared").is_dir()
    if strict and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI: {report.longrepr[2]}"


@pytest.fixture
def home(tmp_path):
    """HOME and the working folder of the programs under test."""
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def hwtrace(home):
    assert hwtrace_path().is_file(), f"{hwtrace_path()} is missing: run make"
    return Tool(hwtrace_path(), home)


@pytest.fixture
def perf612(home, request):
    path = reference_perf_path()
    if not path:
        pytest.skip(f"{request.node.name} needs perf 6.12: set HWTRACE_PERF")
    return Tool(path, home)


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """One folder for the whole run, whichever process a test is in."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture
def corpus(run_folder, request):
    if not corpus_path().is_dir():
        pytest.skip(f"{request.node.name} needs the corpus: set HWTRACE_CORPUS")
    return Corpus(corpus_path(), run_folder / "corpus")


@pytest.fixture
def assemble(tmp_path):
    """kit.asm.assemble(), into the test's own folder."""
    def assemble_here(source, base=0x401000, *, name="prog", **options):
        return asm.assemble(source, tmp_path / name, base, **options)
    return assemble_here


@pytest.fixture
def build(run_folder):
    """kit.emulated.build(), which compiles each program once for the whole run."""
    return functools.partial(emulated.build, run_folder.resolve() / "programs")


@pytest.fixture
def emulate(hwtrace):
    """kit.emulated.record(), as in emulate(build("threads", "aarch64"))."""
    return functools.partial(emulated.record, hwtrace)


@pytest.fixture
def script(hwtrace, request):
    """A test that takes this runs twice. The second time, its text must also be perf 6.12's."""
    compare = getattr(request, "param", None) == "as_perf"
    return Script(hwtrace, request.getfixturevalue("perf612") if compare else None)


@pytest.fixture(scope="session")
def libipt(tmp_path_factory):
    """Lists instruction addresses. See peers/libipt_common.h for its arguments."""
    folder = tmp_path_factory.mktemp("libipt")
    return Tool(build_peer("libipt_insn", folder, "ipt"), folder)


@pytest.fixture(scope="session")
def opencsd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opencsd")
    return OpenCsd(Tool(build_peer("opencsd_ranges", folder, "opencsd_c_api"), folder))
