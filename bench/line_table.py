"""A line table for a program that was built without one, so that its coverage can be measured."""

import re
import subprocess
from pathlib import Path

from kit import asm

# About what `gcc -O2 -g` gives.
INSTRUCTIONS_A_LINE = 2
SECTIONS = [".debug_line", ".debug_info", ".debug_abbrev", ".debug_str"]


def _instruction_addresses(program: Path, target: str) -> list[int]:
    listing = subprocess.check_output(
        [f"{target}-objdump", "--disassemble", "--no-show-raw-insn", "--section=.text", program],
        text=True)
    return [int(address, 16) for address in re.findall(r"^ +([0-9a-f]+):", listing, re.MULTILINE)]


def copy_with_lines(program: Path, target: str, copy: Path) -> None:
    """The copy has the same code and build id. The assembler makes the table, for padding."""
    addresses = _instruction_addresses(program, target)
    base = addresses[0]
    rows = "".join(f".org {address - base}; .loc 1 {line}; nop\n"
                   for line, address in enumerate(addresses[::INSTRUCTIONS_A_LINE], start=1))
    padding = asm.assemble(f'.file 1 "{program.name}.c"\n{rows}', Path(f"{copy}.padding"), base,
                           target=target)

    def objcopy(option: str, source: Path, result: Path) -> None:
        pairs = [f"{option}={name}={copy}{name}" for name in SECTIONS]
        subprocess.run([f"{target}-objcopy", *pairs, source, result], check=True)

    objcopy("--dump-section", padding.elf, copy)
    objcopy("--add-section", program, copy)
