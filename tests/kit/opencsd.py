"""Asks OpenCSD which instructions a trace ran."""

from collections.abc import Sequence
from dataclasses import dataclass

from kit.asm import Program
from kit.etm_recording import Config
from kit.tools import Tool


@dataclass(frozen=True)
class OpenCsd:
    """`lister` is peers/opencsd_ranges.c."""

    lister: Tool

    def instructions(self, code: Program, packets: Sequence[bytes], config: Config = Config(), *,
                     m_profile: bool = False) -> list[int]:
        trace, image = self.lister.home / "trace.bin", self.lister.home / "code.bin"
        # It reads four bytes even where the last instruction has two.
        image.write_bytes(code.code + bytes(2))
        trace.write_bytes(b"".join(packets))
        registers = [str(value) for name, value in config.registers(config.protocol, 0).items()
                     if not name.endswith(("TRACEIDR", "AUTHSTATUS"))]
        unit = "/".join([config.protocol + "-m" * m_profile, "0", *registers])
        addresses = []
        for line in self.lister(unit, trace, f"{image}@{code.base}").splitlines():
            addresses += _addresses(code, *(int(word, 0) for word in line.split()))
        return addresses


def _addresses(code: Program, start: int, end: int, count: int) -> list[int]:
    if end - start == 4 * count:
        return list(range(start, end, 4))
    addresses = []
    while start < end:
        addresses.append(start)
        is_wide = code.code[start - code.base + 1] >= 0xe8
        start += 4 if is_wide else 2
    assert len(addresses) == count
    return addresses
