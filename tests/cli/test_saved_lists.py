"""Lists, JSON and profiles read alike however an editor or Windows has saved them."""

import pytest

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mark": lambda text: "\ufeff" + text,
    "blanks": lambda text: "\n  " + text.replace("\n", " \t\n  \n"),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_saved(hwtrace, home, build, emulate, saved):
    emulate(build("paths"))
    hwtrace("export", "--format", "counts", "-o", "a b")
    twice = hwtrace("merge", "a b", "a b")
    (home / "list").write_text(saved("a b\na b\n"))
    assert hwtrace("merge", "-T", "list") == twice
    assert hwtrace("merge", "-T", "-", stdin=(home / "list").read_bytes()) == twice

    (home / "list").write_text(saved("main\n"))
    in_main = hwtrace("script", "--itrace=b", "-S", "main")
    assert in_main and hwtrace("script", "--itrace=b", "-S", "file://list") == in_main

    for text in hwtrace("stat", "--json"), hwtrace("export", "--format", "bolt", "-o", "-"):
        (home / "clean").write_text(text)
        (home / "saved").write_text(saved(text))
        assert hwtrace("merge", "clean", "saved") == hwtrace("merge", "clean", "clean") != ""


def test_utf_16_is_named(hwtrace, home):
    (home / "list").write_text("a.counts\n", encoding="utf-16")
    for arguments in ["-T", "list"], ["list"]:
        result = hwtrace.run("merge", *arguments)
        assert result.status == 1 and "UTF-16" in result.stderr
