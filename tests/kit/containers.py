"""The forms of perf.data that PerfData does not write itself, and ways to spoil one."""

import struct
from collections.abc import Sequence
from pathlib import Path

from kit.perfdata import Feature, PerfData, Record, record, u32, u64

DATA_SECTION_AT = 40
TRACING_DATA_FEATURE = 1
TRACING_DATA_RECORD = 66
HEADER_PAGE = ("\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
               "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n")


def data_section(contents: bytes) -> tuple[int, int]:
    """The offset and the size of a file's records."""
    offset, size = struct.unpack_from("<QQ", contents, DATA_SECTION_AT)
    return offset, size


def patched(contents: bytes, offset: int, patch: bytes) -> bytes:
    return contents[:offset] + patch + contents[offset + len(patch):]


def unfinished(contents: bytes) -> bytes:
    """The file as a killed recorder leaves it: with no data size and no optional sections."""
    offset, size = data_section(contents)
    return patched(contents, DATA_SECTION_AT + 8, u64(0))[:offset + size]


def write_directory(data: PerfData, folder: Path, *, parts: Sequence[bytes] = (),
                    kcore: bool = False) -> Path:
    """`parts` are the contents of data.0, data.1 and so on."""
    if parts:
        data.features[Feature.DIR_FORMAT] = u64(1)
    data.write(folder / "data")
    for number, part in enumerate(parts):
        (folder / f"data.{number}").write_bytes(part)
    if kcore:
        (folder / "kcore_dir").mkdir()
    return folder


def _write_split(contents: bytes, path: Path, *, split: int, size: int, field: int) -> Path:
    """Leaves a hole at `split`, and adds its size to a header field and the sections' offsets."""
    table = sum(data_section(contents))
    feature_count = int.from_bytes(contents[72:104], "little").bit_count()
    for place in (field, *range(table, table + 16 * feature_count, 16)):
        value, = struct.unpack_from("<Q", contents, place)
        contents = patched(contents, place, u64(value + size))
    with open(path, "wb") as file:
        file.write(contents[:split])
        file.seek(split + size)
        file.write(contents[split:])
    return path


def write_with_hole(data: PerfData, path: Path, *, before: int, ring: int, size: int) -> Path:
    """Puts an AUXTRACE of `size` zeros, which take no room on disk, before record `before`."""
    header = record(Record.AUXTRACE, u64(size, 0, 0) + u32(ring, -1, ring, 0))
    data.records.insert(before, header)
    contents = data.file_bytes()
    return _write_split(contents, path, split=contents.index(header) + len(header), size=size,
                        field=DATA_SECTION_AT + 8)


def write_with_far_records(data: PerfData, path: Path, distance: int) -> Path:
    """Moves all the records `distance` bytes further into the file."""
    contents = data.file_bytes()
    return _write_split(contents, path, split=data_section(contents)[0], size=distance,
                        field=DATA_SECTION_AT)


def tracing_data(system: str, formats: Sequence[str]) -> bytes:
    """The section that describes tracepoints, from the texts of their format files."""
    def sized(text: str) -> bytes:
        return u64(len(text)) + text.encode()

    little_endian, long_size, page_size = b"\0", b"\x08", u32(4096)
    return b"".join([b"\x17\x08Dtracing0.6\0", little_endian, long_size, page_size,
                     b"header_page\0", sized(HEADER_PAGE), b"header_event\0", sized(""), u32(0),
                     u32(1), system.encode() + b"\0", u32(len(formats)), *map(sized, formats),
                     u32(0, 0), u64(0)])
