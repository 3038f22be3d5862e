"""Assembles code into an ELF file and a flat image, and tells where its labels are."""

import hashlib
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

PAGE = 4096

X86, A64, ARM = "x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf"
# What a source for each target starts with, so that it can use every instruction.
_PREAMBLES = {X86: "", A64: ".arch armv9.3-a+tme\n", ARM: ".syntax unified; .arch armv8-a\n"}


@dataclass(frozen=True)
class Program:
    """Linked code. `program.loop` and `program["loop"]` are the address of the label `loop`."""

    elf: Path
    flat: Path
    base: int
    code: bytes
    labels: dict[str, int]
    build_id: bytes
    # Where the code is in the ELF file.
    file_offset: int = PAGE

    def __getitem__(self, label: str) -> int:
        return self.labels[label]

    def __getattr__(self, label: str) -> int:
        try:
            return int(self.__dict__["labels"][label])
        except KeyError:
            raise AttributeError(f"no label {label}") from None

    @property
    def mapped_size(self) -> int:
        return -(-len(self.code) // PAGE) * PAGE

    @property
    def image(self) -> str:
        """The argument of --image."""
        return f"{self.flat}@{self.base:#x}"

    def name_of(self, address: int) -> str:
        """`label` or `label+offset` inside the code, and bare hexadecimal outside it."""
        below = [(at, label) for label, at in self.labels.items() if at <= address]
        if not below or address > self.base + len(self.code):
            return f"{address:x}"
        at, label = max(below)
        return label if at == address else f"{label}+{address - at}"


def _declare_functions(source: str) -> str:
    """Turns `func NAME` into a sized function symbol that runs up to the next one."""
    names = re.findall(r"^\s*func (\S+)\s*$", source, re.MULTILINE)
    source = re.sub(r"^\s*func (\S+)\s*$", r".globl \1; .type \1, %function; \1:", source,
                    flags=re.MULTILINE)
    sizes = [f".size {name}, {end} - {name}\n" for name, end in zip(names, names[1:] + [".Lend"])]
    return f".text\n{source}\n.text\n.Lend:\n{''.join(sizes)}"


def _run(*command: str | Path, source: str | None = None) -> str:
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


def assemble(source: str, path: Path, base: int = 0x401000, *, elf_class: int = 64,
             target: str = X86, page: int = PAGE) -> Program:
    """
    Links GNU assembler source at the page-aligned address `base`, into `path` and `path`.bin.
    A line `func NAME` starts a function. `.code16` and `.code32` change x86's mode, and `.arm` and
    `.thumb` that of the target ARM. A small `page` makes a small file, which cannot be run.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    objects, script, flat = (Path(f"{path}.{suffix}") for suffix in ("o", "lds", "bin"))
    build_id = hashlib.sha1(f"{base}{source}".encode()).digest()
    script.write_text(f"SECTIONS {{ . = {base:#x}; .text : {{ *(.text) }}"
                      " .note.gnu.build-id : { *(.note.gnu.build-id) } }")
    as_mode, ld_mode = (["--32"], ["-m", "elf_i386"]) if elf_class == 32 else ([], [])
    _run(f"{target}-as", *as_mode, "-o", objects,
         source=_PREAMBLES[target] + _declare_functions(source))
    _run(f"{target}-ld", *ld_mode, "-T", script, "-z", f"max-page-size={page}", "-e", hex(base),
         f"--build-id=0x{build_id.hex()}", "-o", path, objects)
    _run(f"{target}-objcopy", "-O", "binary", "-j", ".text", path, flat)
    symbols = (line.split() for line in _run(f"{target}-nm", "--defined-only", path).splitlines())
    # The symbol of a T32 function has its lowest bit set.
    mask = ~1 if target == ARM else ~0
    labels = {name: int(address, 16) & mask for address, _, name in symbols}
    objects.unlink()
    script.unlink()
    code = flat.read_bytes()
    return Program(path, flat, base, code, labels, build_id,
                   PAGE if page == PAGE else path.read_bytes().index(code))
