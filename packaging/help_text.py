"""Reads the program's --help, which cli/options.c prints from the tables that it parses by."""

import re
import subprocess
from dataclasses import dataclass

HELP_COLUMN = 32
OPTION = re.compile(r"  (?:-(\w), |    )--([\w-]+)(?: (\S+)|\[=(\S+)\])? *")


@dataclass
class Option:
    letter: str | None
    name: str
    argument: str | None
    # Its argument can be left out, and so must be attached to it.
    is_attached: bool
    lines: list[str]

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]


@dataclass
class Help:
    synopsis: str
    paragraphs: list[str]
    # Lists of names with their meanings, such as "Commands". These and the groups go by title.
    tables: dict[str, dict[str, str]]
    groups: dict[str, list[Option]]
    examples: list[str]

    @property
    def options(self) -> list[Option]:
        return [option for group in self.groups.values() for option in group]

    def choices(self, option: Option) -> list[str]:
        """The words that its argument can be, where the help lists them."""
        argument = option.argument or ""
        if table := self.tables.get(f"{argument.capitalize()}s"):
            return list(table)
        if "|" in argument and argument.islower():
            return argument.split("|")
        listed = re.search(r"(\w+, )+\w+ or \w+", " ".join(option.lines))
        return re.split(", | or ", listed[0]) if listed and argument in ("KIND", "FORMAT") else []


@dataclass
class Program:
    version: str
    main: Help
    commands: dict[str, Help]

    @property
    def summaries(self) -> dict[str, str]:
        return self.main.tables["Commands"]


def parse_options(lines: list[str]) -> list[Option]:
    options: list[Option] = []
    for line in lines:
        head, text = line[:HELP_COLUMN], line[HELP_COLUMN:]
        if not head.endswith(" "):
            head, text = line, ""
        if match := OPTION.fullmatch(head):
            letter, name, required, optional = match.groups()
            options.append(Option(letter, name, required or optional, bool(optional), []))
        elif head.strip():
            raise ValueError(f"this line of the help is no option: {line}")
        if text:
            options[-1].lines.append(text)
    return options


def parse_help(text: str) -> Help:
    body, examples = text.split("\nExamples:\n")
    usage, *blocks = body.strip().split("\n\n")
    parsed = Help(usage.removeprefix("Usage: "), [], {}, {},
                  [line.removeprefix("  ") for line in examples.splitlines()])
    for block in blocks:
        title, *lines = block.splitlines()
        rows = [re.fullmatch(r"  (\w\S*)  +(.*)", line) for line in lines]
        if title.endswith(":") and lines and OPTION.match(lines[0]):
            parsed.groups[title[:-1]] = parse_options(lines)
        elif title.endswith(":") and rows and all(rows):
            parsed.tables[title[:-1]] = {row[1]: row[2] for row in rows if row}
        else:
            parsed.paragraphs.append(block)
    return parsed


def ask_program(command: list[str]) -> Program:
    def ask(*arguments: str) -> str:
        return subprocess.check_output([*command, *arguments], text=True)

    main = parse_help(ask("--help"))
    return Program(ask("--version").split()[-1], main,
                   {name: parse_help(ask(name, "--help")) for name in main.tables["Commands"]})
