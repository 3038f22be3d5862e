"""The guests that the tests share, and the rule for when these tests run."""

import os
import re
from pathlib import Path

import pytest

from vm import pt_guest
from vm.guest import HERE, Kernel, Shell, Unavailable
from vm.recordings import Recording


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    ours = [item for item in items if HERE in item.path.parents]
    for item in ours:
        item.add_marker("vm")
    paths = (Path(argument.split("::")[0]).resolve() for argument in config.args)
    if not (re.search(r"\bvm", config.option.markexpr)
            or any(path.is_relative_to(HERE) for path in paths)):
        items[:] = [item for item in items if HERE not in item.path.parents]
        config.hook.pytest_deselected(items=ours)


@pytest.fixture(scope="session")
def shared_guest(tmp_path_factory, run_folder):
    """
    Gives the guest that boot(folder, share, *arguments) makes, and skips a test that cannot have
    it. A guest is kept until another is asked for, or it dies.
    """
    guests = {}

    def get(boot, *arguments):
        key = (boot, *arguments)
        if key not in guests or not guests[key].is_running:
            close()
            try:
                guests[key] = boot(tmp_path_factory.mktemp("guest"), run_folder, *arguments)
            except Unavailable as lack:
                pytest.skip(f"the guest of {boot.__module__} needs {lack}")
        return guests[key]

    def close():
        while guests:
            guests.popitem()[1].close()

    yield get
    close()


@pytest.fixture
def vm(shared_guest, home, run_folder):
    other = os.environ.get("HWTRACE_VM_KERNEL")
    kernel = Kernel(Path(other).resolve()) if other else None
    # The guest takes seconds to fill a build-id cache, so the tests share one.
    (run_folder / "build-ids").mkdir(exist_ok=True)
    (home / ".debug").symlink_to(run_folder / "build-ids")
    return Shell(shared_guest(pt_guest.boot, kernel), home)


@pytest.fixture
def recorded(hwtrace, perf612):
    """The test's perf.data, once it has made one."""
    return Recording(hwtrace, perf612)
