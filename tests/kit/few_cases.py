"""A plugin, for `pytest -p kit.few_cases`, that keeps the first and the last case of each test."""

from collections import defaultdict

import pytest


@pytest.hookimpl(trylast=True)  # type: ignore[misc]
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    cases = defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    items[:] = [item for own in cases.values() for item in own[:1] + own[1:][-1:]]
