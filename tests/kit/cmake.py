"""How the build under test was configured, for tests that compile something against it."""

import re

from kit.tools import hwtrace_path


def build_setting(name: str) -> str:
    cache = hwtrace_path().with_name("CMakeCache.txt").read_text()
    [value] = re.findall(rf"^{name}:\w+=(.*)", cache, re.MULTILINE)
    return str(value)


def compilers() -> tuple[str, str]:
    """For C and C++. Whatever links a sanitized library needs the same sanitizer's runtime."""
    compiler, sanitizers = build_setting("CMAKE_C_COMPILER"), build_setting("HWTRACE_SANITIZE")
    flags = f" -fsanitize={sanitizers}" if sanitizers else ""
    return compiler + flags, ("clang++" if "clang" in compiler else "g++") + flags
