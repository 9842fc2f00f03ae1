"""`.ndignore` files and `--exclude` patterns."""

import shutil
import subprocess
import sys

import pytest

from humdex.ingest.discovery import walk_directory
from humdex.sync.exclusion import ExclusionFilter

FILE_NAMES = [
    *("a.mid", "b.mid", "ab.mid", "!a.mid", "#a.mid", "[a].mid", "Best of 5/a.mid"),
    *("Live/a.mid", "Live/2001/b.mid", "x/Live/b.mid", "x/y/a.mid", "Best of [1999-2005]/a.mid"),
]
PATTERNS = [
    *(
        "Live\\",
        "!",
        "/",
        "[",
        "a[.mid",
        "//",
        "Best of [1999-2005]/",
        r"Best of \[1999-2005\]/",
        "[z-a].mid",
    ),
    *("a.mid", "/a.mid", "a.mid/", "Live", "/Live/", "Live/*.mid", "Live/**", "**/Live/b.mid", "x/**/a.mid"),
    *("*", "**", "*/", "**/", "?.mid", "[!a].mid", "[^a].mid", "[a-b]*", r"\!a.mid", r"\#a.mid", "[]a]*"),
    *("*.mid\n!a.mid", "Live/\n!Live/a.mid", "Live/**\n!Live/a.mid", "!\nb.mid\nLive\\", "x/*/a.mid"),
]


def list_included_files(directory, globs=()):
    tree = walk_directory(directory, ExclusionFilter(directory, globs))
    return {file.path.relative_to(directory).as_posix() for file in tree.files}


@pytest.fixture
def directory(ringtones):
    for name in FILE_NAMES:
        ringtones.write_file(name, "")
    return ringtones.path


@pytest.mark.skipif(not shutil.which("git"), reason="git is the reference")
@pytest.mark.parametrize("patterns", PATTERNS)
def test_ndignore_excludes_the_same_files_as_git(directory, patterns):
    (directory / ".ndignore").write_text(f"{patterns}\n")
    subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    command = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.ndignore"]
    expected = set(subprocess.check_output(command, cwd=directory, text=True).split("\0"))
    assert list_included_files(directory) == expected - {"", ".ndignore"}


@pytest.mark.parametrize("pattern", ["Best of [1999-2005]/", "Live\\", "!"])
def test_malformed_pattern_does_not_stop_a_sync(library, ringtones, pattern):
    ringtones.write_tune(1, "tune.rtttl")
    ringtones.write_file(".ndignore", pattern)
    assert [change.status for change in library.sync(ringtones.path, exclude=[pattern]).changes] == ["added"]


def test_exclude_matches_a_name_with_brackets_literally(directory):
    assert "Best of [1999-2005]/a.mid" not in list_included_files(directory, ["Best of [1999-2005]/"])


def test_pattern_matches_a_decomposed_file_name(ringtones):
    ringtones.write_file("Cafe\u0301/a.mid", "")
    (ringtones.path / ".ndignore").write_text("Caf\u00e9/", encoding="utf-8")
    assert list_included_files(ringtones.path) == set()


def test_many_wildcards_do_not_backtrack(ringtones):
    ringtones.write_file("a" * 200 + ".mid", "")
    ringtones.write_file(".ndignore", "*a" * 30 + "*b")
    program = """
import pathlib
from humdex.sync.exclusion import ExclusionFilter
from humdex.ingest.discovery import walk_directory
root = pathlib.Path.cwd()
print(len(walk_directory(root, ExclusionFilter(root, ["*a" * 30 + "*b"])).files))
"""
    assert int(subprocess.check_output([sys.executable, "-c", program], cwd=ringtones.path, timeout=30)) == 1
