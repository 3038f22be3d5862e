"""Manual pages: the program's from its help, and the library's from its header."""

import re
from collections.abc import Iterable, Iterator

from help_text import Help, Option, Program

EXIT_STATUSES = {
    "0": "It is done.",
    "1": "It failed, and one line on the standard error says why.",
    "2": "The command line is wrong.",
    "3": "With --strict: the trace has gaps.",
    "4": "With diff --fail-above: the instructions grew by more than that.",
}


def escape(line: str) -> str:
    """Text that is typed must come out as ASCII, and no line may pass for a request."""
    for plain, escaped in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga"),
                           ("~", r"\(ti"), ("^", r"\(ha")):
        line = line.replace(plain, escaped)
    return rf"\&{line}" if line.startswith((".", " ")) else line


def verbatim(lines: Iterable[str]) -> list[str]:
    return [".EX", *(escape(line.expandtabs()) for line in lines), ".EE"]


def section(title: str, paragraphs: Iterable[Iterable[str]]) -> Iterator[str]:
    yield f'.SH "{title.upper()}"'
    for index, paragraph in enumerate(paragraphs):
        yield from [".PP"] * bool(index)
        yield from paragraph


def prose(text: str) -> list[str]:
    return [escape(line) for line in text.splitlines()]


def table(title: str, rows: dict[str, str]) -> Iterator[str]:
    yield from section(title, [])
    for name, meaning in rows.items():
        yield from (".TP", rf"\fB{escape(name)}\fR", escape(meaning))


def heading(name: str, number: int, summary: str, version: str, date: str) -> list[str]:
    return [f'.TH {name.upper()} {number} {date} "hwtrace {version}"', ".nh", ".ad l",
            ".SH NAME", rf"{escape(name)} \- {escape(summary)}"]


def see_also(pages: Iterable[str]) -> Iterator[str]:
    links = ",\n".join(".BR " + escape(page).replace("(", " (") for page in pages)
    return section("See also", [[links], ["The guides are in share/doc/hwtrace/docs."]])


def option_entry(option: Option) -> Iterator[str]:
    names = ", ".join(rf"\fB{escape(spelling)}\fR" for spelling in option.spellings)
    argument = rf"\fI{escape(option.argument or '')}\fR"
    yield ".TP"
    yield names + (f"[={argument}]" if option.is_attached else
                   f" {argument}" if option.argument else "")
    # A long text is a list, whose lines must stay apart.
    yield ("\n.br\n" if len(option.lines) > 2 else "\n").join(map(escape, option.lines))


def help_sections(text: Help) -> Iterator[str]:
    yield from section("Synopsis", [prose(text.synopsis)])
    yield from section("Description", map(prose, text.paragraphs))
    for title, rows in text.tables.items():
        yield from table(title, rows)
    if text.groups:
        yield from section("Options", [])
    for title, options in text.groups.items():
        yield from [f'.SS "{title}"'] * (len(text.groups) > 1)
        for option in options:
            yield from option_entry(option)
    yield from section("Examples", [verbatim(text.examples)])


def main_page(program: Program, date: str) -> Iterator[str]:
    yield from heading("hwtrace", 1, "record and decode Intel PT and Arm CoreSight traces",
                       program.version, date)
    yield from help_sections(program.main)
    yield from table("Exit status", EXIT_STATUSES)
    yield from see_also([*(f"hwtrace-{name}(1)" for name in program.commands), "libhwtrace(3)"])


def command_page(program: Program, name: str, date: str) -> Iterator[str]:
    yield from heading(f"hwtrace-{name}", 1, program.summaries[name], program.version, date)
    yield from help_sections(program.commands[name])
    yield from see_also(["hwtrace(1)"])


def comment_text(comment: str) -> str:
    return re.sub(r"^(/\*| \*/?) ?| ?\*/$", "", comment, flags=re.MULTILINE).strip()


def declarations(header: str) -> Iterator[list[str]]:
    """Each one, and then the comment that stood above it."""
    body = header.split("#define HWT_API", 1)[1].split("\n", 1)[1].split("#ifdef __cplusplus")[0]
    for block in re.split(r"\n\n(?=\S)", body.strip()):
        comment = re.match(r"/\*.*?\*/\n", block, re.DOTALL)
        # Continued lines were aligned with the macro in place.
        code = re.sub(r"^\t{2,}", lambda tabs: tabs[0][1:], block[comment.end() if comment else 0:],
                      flags=re.MULTILINE).replace("HWT_API ", "")
        yield verbatim(code.splitlines()) + (
            [".RS", *prose(comment_text(comment[0])), ".RE"] if comment else [])


def library_page(header: str, example: str, version: str, date: str) -> Iterator[str]:
    yield from heading("libhwtrace", 3, "decode Intel PT and Arm CoreSight traces", version, date)
    yield from section("Synopsis", [
        verbatim(["#include <hwtrace.h>", "", "cc count.c $(pkg-config --cflags --libs hwtrace)"])])
    introduction = comment_text(header[:header.index("#ifndef")])
    yield from section("Description", map(prose, introduction.split("\n\n")))
    yield from section("Interface", declarations(header))
    yield from section("Examples", [verbatim(example.splitlines())])
    yield from see_also(["hwtrace(1)"])
