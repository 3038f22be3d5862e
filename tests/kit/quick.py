"""
A plugin, for `pytest -p kit.quick`, that keeps a sample of the tests: one case each of a few tests
from every file, and all the unit tests. So its time grows with the files, and not with the tests.
"""

from collections import defaultdict
from pathlib import Path

import pytest

TESTS_A_FILE = 10
LEFT_OUT_MARKERS = {"against_perf", "slow"}
LEFT_OUT_FIXTURES = {"browser", "check_with_perf"}


def _is_left_out(item: pytest.Function) -> bool:
    return bool(LEFT_OUT_MARKERS & {marker.name for marker in item.iter_markers()}
                or LEFT_OUT_FIXTURES & set(item.fixturenames))


def _sample(tests: list[list[pytest.Function]]) -> list[pytest.Function]:
    """Evenly spaced tests. Each takes the next case, so that they differ in their parameters."""
    count = min(len(tests), TESTS_A_FILE)
    chosen = [tests[number * len(tests) // count] for number in range(count)]
    return [cases[number % len(cases)] for number, cases in enumerate(chosen)]


@pytest.hookimpl(trylast=True)  # type: ignore[misc]
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    files: dict[Path, dict[str, list[pytest.Function]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        if not _is_left_out(item):
            files[item.path][item.originalname].append(item)
    kept = {item for tests in files.values() for item in _sample(list(tests.values()))}
    items[:] = [item for item in items if item in kept or item.get_closest_marker("every_case")]
