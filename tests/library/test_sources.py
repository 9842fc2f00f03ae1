"""Reading manifests, and discovering music files in a directory."""

import csv
import io
import subprocess
import sys
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.ringtones import generate_ringtone

from humdex import InputError, Source, read_manifest
from humdex.ingest.csv_tables import read_table
from humdex.ingest.sources import expand_sources


@pytest.mark.parametrize(
    "text",
    [
        'path,title,kind\nsub/é.mid,"One, two",ringtone\n',
        "\ufeffPath ; TITLE;Kind;notes\r\n;;;\r\nsub\\é.mid;One, two; Ring tone ;x\r\n\r\n",
        "sep=;\npath;title;kind\nsub/e\u0301.mid;One, two;ringtone",
        "My songs\t\t\r\rkind\ttitle\tpath\t\t\rringtone\tOne, two\tsub/é.mid\r",
        'path, title, kind, artist\nsub/é.mid, "One, two", ringtone\n',
    ],
)
def test_a_manifest_reads_the_same_with_any_delimiter_and_line_ending(ringtones, text):
    file = ringtones.write_tune(1, "sub/é.mid")
    (source,) = read_manifest(ringtones.write_file("songs.csv", text))
    assert source.path.samefile(file)
    assert (source.title, source.artist, source.kind) == ("One, two", None, "ringtone")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path\né.mid".encode("cp1252"), "CSV UTF-8"),
        ("path\na.mid".encode("utf-16"), "CSV UTF-8"),
        (b"", "header"),
        (b"a.mid,Title", "header"),
        (b"path,title\na.mid,One, two", "line 2.*quotes"),
        (b'path,title\na.mid,"One\nb.mid,"Two\n', "line 2.*quote"),
        (b"path,title,Title\na.mid,One,Two", "more than one"),
        (b"path,title\n,One", "no path"),
        (b"path,kind\na.mid,opera", "a.mid.*opera"),
    ],
)
def test_an_ambiguous_manifest_is_rejected_with_the_cause(tmp_path, content, message):
    (tmp_path / "songs.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_manifest(tmp_path / "songs.csv")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("aé ,;\t\"'\n").map(str.strip), max_size=5), st.sampled_from(",;\t"))
def test_any_cell_round_trips_through_csv(tmp_path_factory, titles, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("path", "title"), *(("a", title) for title in titles)])
    file = tmp_path_factory.mktemp("table") / "table.csv"
    file.write_bytes(text.getvalue().encode())
    assert [row["title"] for row in read_table(file, required=["path"])] == titles


def test_discovery_finds_only_music_files_and_survives_a_symlink_loop(ringtones):
    expected_names = ["a.txt", "b.mp3", "lib/mine.mid", "sub/c"]
    ignored_names = [".hidden/x.mid", "._b.mp3", "Cover.JPG", "all.m3u", "README.txt", "__MACOSX/b.mp3"]
    for name in [
        *expected_names,
        *ignored_names,
        "lib/catalogue.sqlite",
        "lib/catalogue.sqlite-wal",
        "lib/index/1.segment",
    ]:
        ringtones.write_file(name, generate_ringtone(1, "Tune"))
    text_files = {"notes.TXT": "Ripped in 2004: side A, side B\n", "歌詞": "さくら", "empty.txt": ""}
    for name, text in text_files.items():
        (ringtones.path / name).write_text(text, encoding="utf-8")
    (ringtones.path / "sub/loop").symlink_to(ringtones.path)
    files = chain(*expand_sources([Source(ringtones.path, kind="hum"), Source(ringtones.path / "Cover.JPG")]))
    assert [(file.path, file.kind) for file in files] == [
        *((ringtones.path / name, "hum") for name in expected_names),
        (ringtones.path / "Cover.JPG", None),
    ]


def test_discovery_includes_titles_with_leading_dots_and_skips_trash_directories(ringtones):
    titles = ["...Later/a.mp3", ". . . and So On.mp3", ".44 Blues/a.mp3", "#1 Hits/a.mp3", "Recycler/a.mp3"]
    trash_directories = [
        "#recycle",
        "#snapshot",
        "@Recycle",
        "@Recently-Snapshot",
        "$Recycle.Bin",
        "RECYCLER",
        ".Trash-1",
    ]
    temporary_names = ["._...Later.mp3", ".01 Song.mp3.icloud", ".01 Song.flac.Xb3k9Q", ".trashed-17-a.mp3"]
    for name in [*titles, *temporary_names, *(f"disk/{directory}/a.mp3" for directory in trash_directories)]:
        ringtones.write_tune(1, name)
    files = {source.path for source in next(expand_sources([Source(ringtones.path)]))}
    assert files == {ringtones.path / name for name in titles}


def test_results_and_sources_import_neither_numpy_nor_sqlalchemy():
    code = "import sys, humdex.results, humdex.ingest.sources\n"
    code += "print({'numpy', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
