"""Runs SQL on a timeline in Perfetto's own trace processor."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kit.tools import cache_folder

APPEND, FINALIZE, QUERY = 1, 2, 3
NULL_CELL, INTEGER_CELL, STRING_CELL = 1, 2, 4


def engine_path() -> Path | None:
    """Where scripts/trace-processor leaves it."""
    path = cache_folder() / "trace-processor-47"
    return path if path.is_dir() and shutil.which("node") else None


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 128:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _find(messages: list[bytes], number: int) -> list[bytes]:
    """Each value of a field that is a string or a message."""
    found = []
    for data in messages:
        at = 0
        while at < len(data):
            key, at = _read_varint(data, at)
            size, at = _read_varint(data, at)
            if key == number << 3 | 2:
                found.append(data[at:at + size])
            at += size if key & 7 else 0
    return found


def _integers(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        value, at = _read_varint(data, at)
        yield value - (value >> 63 << 64)


def _cells(batch: bytes) -> Iterator[Any]:
    integers = _integers(b"".join(_find([batch], 2)))
    strings = iter(b"".join(_find([batch], 5)).decode().split("\0"))
    for kind in b"".join(_find([batch], 1)):
        assert kind in (NULL_CELL, INTEGER_CELL, STRING_CELL)
        yield next(integers) if kind == INTEGER_CELL else (
            next(strings) if kind == STRING_CELL else None)


def query(engine: Path, trace: Path, *queries: str) -> list[list[tuple[Any, ...]]]:
    """The rows of each query. Whatever the processor had to drop or mend fails the test."""
    queries += ("SELECT name, value FROM stats WHERE value AND severity != 'info'",)
    calls = [_field(2, APPEND) + _field(101, trace.read_bytes()), _field(2, FINALIZE),
             *(_field(2, QUERY) + _field(103, _field(1, sql.encode())) for sql in queries)]
    requests = b"".join(_field(1, _field(1, i) + call) for i, call in enumerate(calls))
    done = subprocess.run(["node", Path(__file__).with_name("perfetto_rpc.js"), engine],
                          input=requests, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()[-2000:]

    replies = _find([done.stdout], 1)
    errors = _find(_find(replies, 201) + _find(replies, 203), 2)
    assert not errors, errors
    tables: list[list[tuple[Any, ...]]] = []
    for result in _find(replies, 203):
        # Only the first part of a result names its columns.
        if names := _find([result], 1):
            width = len(names)
            tables.append([])
        for batch in _find([result], 3):
            tables[-1] += zip(*[_cells(batch)] * width)
    assert tables[-1] == [], tables[-1]
    return tables[:-1]
