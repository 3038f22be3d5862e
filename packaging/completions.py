"""Completion for bash and zsh, from the program's help."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from help_text import Help, Option, Program


def fill(shell: str, **parts: str) -> str:
    template = Path(__file__).with_name(f"completion.{shell}.in").read_text()
    return re.sub(r"@([A-Z]+)@", lambda name: parts[name[1].lower()], template)


def bash_arguments(command: str, text: Help) -> Iterator[str]:
    """An argument that must be attached goes by the option's name with an equals sign."""
    for option in text.options:
        if option.argument:
            names = [f"--{option.name}="] if option.is_attached else option.spellings
            patterns = " | ".join(f"'{command} {name}'" for name in names)
            yield f"\t{patterns}) words='{' '.join(text.choices(option))}' ;;"


def bash_options(command: str, text: Help) -> str:
    names = " ".join(f"--{option.name}" for option in text.options)
    return f"\t'{command}') words='{names} --help' ;;"


def bash(program: Program) -> str:
    helps = {"": program.main, **program.commands}.items()
    return fill("bash", commands=" ".join(program.commands),
                arguments="\n".join(line for each in helps for line in bash_arguments(*each)),
                options="\n".join(bash_options(*each) for each in helps))


def zsh_escape(text: str) -> str:
    return re.sub(r"[][:\\]", r"\\\g<0>", text)


def zsh_action(text: Help, option: Option) -> str:
    if choices := text.choices(option):
        return f"({' '.join(choices)})"
    if option.argument == "DIR":
        return "_files -/"
    return "_files" if re.match("FILE|LIST|PREFIX", option.argument or "") else " "


def zsh_specifications(text: Help) -> Iterator[str]:
    for option in text.options:
        summary = zsh_escape(" ".join(option.lines) if len(option.lines) <= 2 else option.lines[0])
        short, long, argument = "", "", ""
        if option.argument:
            short, long, colons = ("-", "=-", "::") if option.is_attached else ("+", "=", ":")
            argument = f"{colons}{zsh_escape(option.argument)}:{zsh_action(text, option)}"
        for name in option.spellings:
            yield f"*{name}{long if name.startswith('--') else short}[{summary}]{argument}"
    yield "(- *)--help[print the help]"


def zsh_options(text: Help) -> str:
    return "\n".join(f"\t{shlex.quote(each)} \\" for each in zsh_specifications(text))


def zsh_case(name: str, text: Help) -> str:
    operands = ("'(-)*:: :_hwtrace_workload'" if "COMMAND" in text.synopsis
                else "'*:file:_files'" if "FILE..." in text.synopsis else "")
    return f"{name})\n\t_arguments -s -S \\\n{zsh_options(text)}\n\t{operands} ;;"


def zsh(program: Program) -> str:
    return fill("zsh", main=zsh_options(program.main),
                commands="\n".join("\t" + shlex.quote(f"{name}:{summary}")
                                   for name, summary in program.summaries.items()),
                cases="\n".join(zsh_case(*each) for each in program.commands.items()))
