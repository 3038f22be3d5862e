"""Archives that `hwtrace archive` would never write."""

import io
import subprocess
import tarfile
from pathlib import Path

MANIFEST = ("manifest", b"hwtrace archive 1\n")


def member(name: str, **fields: object) -> tarfile.TarInfo:
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def by_hand(path: Path, *members: tarfile.TarInfo | tuple[str, bytes]) -> Path:
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for item in members:
            if isinstance(item, tarfile.TarInfo):
                plain.write(item.tobuf(tarfile.GNU_FORMAT))
            else:
                tar.addfile(member(item[0], size=len(item[1])), io.BytesIO(item[1]))
    path.write_bytes(subprocess.check_output(["zstd", "-c"], input=plain.getvalue()))
    return path
