"""Usage: generate.py FOLDER [EMULATOR ...] HWTRACE

Writes the manual pages and the completions.
"""

import os
import sys
import time
from pathlib import Path

import completions
import man_pages
from help_text import Program, ask_program

ROOT = Path(__file__).resolve().parents[1]


def manual(program: Program) -> dict[str, str]:
    now = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
    date = time.strftime("%Y-%m-%d", time.gmtime(now))
    pages = {f"man1/hwtrace-{name}.1": man_pages.command_page(program, name, date)
             for name in program.commands}
    pages["man3/libhwtrace.3"] = man_pages.library_page(
        (ROOT / "include/hwtrace.h").read_text(), (ROOT / "examples/count.c").read_text(),
        program.version, date)
    # The build takes this one to stand for all, so it comes last.
    pages["man1/hwtrace.1"] = man_pages.main_page(program, date)
    return {f"man/{name}": "\n".join(lines) + "\n" for name, lines in pages.items()}


def main(folder: Path, command: list[str]) -> None:
    program = ask_program(command)
    files = {"hwtrace": completions.bash(program), "_hwtrace": completions.zsh(program),
             **manual(program)}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
