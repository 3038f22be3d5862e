"""Reads what `report` says of a recording's triggers and calls."""

from collections import Counter
from typing import Any

from kit.tools import Tool


def triggers_of(hwtrace: Tool, *options: object) -> list[Any]:
    return list(hwtrace.json("report", "--json", *options).get("triggers", []))


def calls_in(hwtrace: Tool, *options: object) -> Counter[str]:
    calls: Counter[str] = Counter()
    for row in hwtrace.json("report", "--json", "--limit", 0, *options)["rows"]:
        calls[row["name"]] += row["calls"]
    return calls


def slowest_call(hwtrace: Tool, function: str) -> Any:
    [row] = hwtrace.json("report", "--json", "--function", function)["rows"]
    return row["slowest"][0]
