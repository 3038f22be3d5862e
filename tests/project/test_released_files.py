"""The files that earlier releases wrote still open, whole, and their queries still work."""

import contextlib
import json
import sqlite3
import subprocess

import pytest

from kit.releases import FOLDER, RELEASES, each_release

pytestmark = each_release
TESTED = {"archive.tar.zst", "emulated.tar.zst", "whole.counts", "shard1.counts", "shard2.counts",
          "shard1.json", "shard2.json", "calls.db"}
# Between them they use every table. No answer depends on the numbering of rows.
QUERIES = [
    """SELECT symbols.name, binary, address, tid, depth, start, end, calls.instructions, ending,
              guessed, resumed
       FROM calls JOIN symbols ON symbols.id = symbol_id JOIN threads ON threads.id = thread_id
       ORDER BY calls.id""",
    """SELECT name, count(*) AS n FROM calls JOIN symbols ON symbols.id = symbol_id
       WHERE NOT resumed GROUP BY symbol_id ORDER BY n DESC, name LIMIT 10""",
    """WITH RECURSIVE stack(id) AS (
         SELECT * FROM (SELECT id FROM calls ORDER BY depth DESC, end - start DESC LIMIT 1)
         UNION ALL SELECT parent_id FROM calls JOIN stack USING (id))
       SELECT name FROM stack JOIN calls USING (id) JOIN symbols ON symbols.id = symbol_id
       ORDER BY depth""",
    "SELECT pid, tid, name, instructions FROM threads",
    """SELECT tid, start, end, ip, error FROM gaps JOIN threads ON threads.id = thread_id
       ORDER BY start""",
    """SELECT key, value FROM metadata
       WHERE key IN ('unit', 'emulated', 'errors', 'min_duration', 'max_depth') ORDER BY key""",
]


def whole(hwtrace, *arguments):
    """The output of a command that finds nothing amiss."""
    result = hwtrace.run(*arguments, "--strict")
    assert (result.status, result.stderr) == (0, "")
    return result.stdout


def counts(stat):
    return stat["instructions"], stat["branches"]


def ask(path, query):
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        return database.execute(query).fetchall()


def test_no_stored_file_goes_untested(release):
    assert {path.name for path in release.file("").iterdir()} == TESTED
    assert {path.name for path in FOLDER.iterdir() if path.is_dir()} == {
        each.commit for each in RELEASES}


@pytest.mark.parametrize("name", ["archive", "emulated"])
def test_an_archive_decodes_whole(hwtrace, release, name):
    stat = json.loads(whole(hwtrace, "stat", "--json", "-i", release.file(f"{name}.tar.zst")))
    assert counts(stat) == getattr(release, name)
    assert (stat["errors"], stat["missing"], stat["emulated"]) == (0, [], name == "emulated")


@pytest.mark.parametrize("names", ["whole.counts", "shard2.counts shard1.counts",
                                   "shard1.json shard2.json"])
def test_stored_counts_are_those_of_the_archive(hwtrace, release, names):
    merged = json.loads(whole(hwtrace, "merge", "--json", *map(release.file, names.split())))
    stat = hwtrace.json("stat", "--json", "-i", release.file("archive.tar.zst"))
    assert counts(merged) == release.archive
    for key in ("errors", "trace_begins", "trace_ends", "trace_bytes", "first_ns", "last_ns"):
        assert merged[key] == stat[key], key
    assert [(thread["tid"], thread["comm"], counts(thread)) for thread in merged["threads"]] == [
        (thread["tid"], thread["comm"], counts(thread)) for thread in stat["threads"]]


def test_the_shards_merge_into_the_whole(hwtrace, home, release):
    """Both are written anew, so this holds in a later version of the format too."""
    whole(hwtrace, "merge", *map(release.file, ["shard1.counts", "shard2.counts"]), "-o", "shards")
    whole(hwtrace, "merge", release.file("whole.counts"), "-o", "whole")
    assert (home / "shards").read_bytes() == (home / "whole").read_bytes()


def test_stored_counts_give_the_profile_that_the_archive_gives(hwtrace, home, release):
    program = "root/usr/bin/work-dyn"
    subprocess.run(["tar", "--zstd", "-C", home, "-xf", release.file("archive.tar.zst"), program],
                   check=True)
    options = ("--format", "bolt", "--binary", program)
    profile = whole(hwtrace, "merge", release.file("whole.counts"), *options)
    whole(hwtrace, "export", "-i", release.file("archive.tar.zst"), *options, "-o", "profile")
    assert profile and profile == (home / "profile").read_text()


@pytest.fixture
def databases(hwtrace, home, release):
    """The stored one, and a new export of the same recording."""
    whole(hwtrace, "export", "--format", "sqlite", "-i", release.file("archive.tar.zst"),
          *release.database_options.split(), "-o", "calls.db")
    return release.file("calls.db"), home / "calls.db"


def test_a_new_database_has_every_stored_column(databases):
    query = """SELECT tables.name, columns.name, columns.type
               FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns"""
    stored, new = (set(ask(path, query)) for path in databases)
    assert stored and stored <= new
    assert len({ask(path, "PRAGMA application_id")[0] for path in databases}) == 1


def test_queries_have_the_same_answers(databases, release):
    stored, new = databases
    assert len(ask(stored, QUERIES[0])) == release.database_calls
    for query in QUERIES:
        assert ask(new, query) == ask(stored, query) != [], query
