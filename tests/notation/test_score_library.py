"""Scores in a library, including those that an outdated parser read."""

import hashlib
import sqlite3
from contextlib import closing

import pytest
from support.score_builders import KERN_HYMN, build_dawn_score

from humdex import Library

TUNEBOOK = (
    "X:1\nT:Bríd's Gate\nT:The Latch\nR:slip jig\nM:9/8\nL:1/8\nK:G\nGAB cBA F2D|GBd g2e d3|]\n"
    "X:2\nT:The Dry Well\nR:polka\nK:C\nce dB|cA GE|FD EG|c4|]\n"
)


def test_a_directory_of_scores_is_added_and_found_by_its_other_names(tmp_path):
    (directory := tmp_path / "music").mkdir()
    files = {
        "book.txt": TUNEBOOK,
        "a.xml": build_dawn_score(),
        "b.krn": KERN_HYMN,
        "album.xml": "<album/>",
        "c.txt": "Hi",
        "chords.txt": "T: Our song\nK: G\n|: G | C D7 | Bb/F | F# Cadd9 :|\n",
        "layout.txt": "X: 100\nY: 200\n",
        "cache.xml": "\3\0\b\0",
    }
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")
    with Library(tmp_path / "library") as library:
        assert len(library.add(directory)) == library.stats().songs == 4
        for words, title in (("latch", "Bríd's Gate"), ("polka", "The Dry Well"), ("hymn", "Früh am Tor")):
            assert [song.title for song in library.songs(words)] == [title]


@pytest.fixture
def outdated_library(tmp_path):
    """A library whose stored melodies differ from what the current parsers read in the same files."""
    (directory := tmp_path / "music").mkdir()
    score, kern = build_dawn_score(), KERN_HYMN + KERN_HYMN.replace("Tor", "See").replace("4g", "4e")
    (directory / "a.xml").write_text(score.replace("<step>E", "<step>C"), encoding="utf-8")
    (directory / "b.krn").write_text(kern.replace("12dd", "12ee"), encoding="utf-8")
    (directory / "c.abc").write_text(TUNEBOOK.replace("GAB", "GAc"), encoding="utf-8")
    with Library(tmp_path / "library") as library:
        library.sync(directory)
    files = ("a.xml", score, "musicxml"), ("b.krn", kern, "kern"), ("c.abc", TUNEBOOK, "abc")
    with closing(sqlite3.connect(tmp_path / "library/catalogue.sqlite")) as database, database:
        for name, text, extractor in files:
            old_hash = hashlib.sha256((directory / name).read_bytes()).hexdigest()
            (directory / name).write_text(text, encoding="utf-8")
            hashes = hashlib.sha256(text.encode()).hexdigest(), old_hash
            database.execute("UPDATE places SET sha256 = ? WHERE sha256 = ?", hashes)
            database.execute(
                "UPDATE song_references SET extractor = ?, sha256 = ? WHERE sha256 = ?", (extractor, *hashes)
            )
    with Library(tmp_path / "library") as library:
        yield library


def test_outdated_scores_keep_their_songs_through_sync_extract_and_move(outdated_library, tmp_path):
    library, directory = outdated_library, tmp_path / "music"
    song_ids = {song.id for song in library.songs()}
    library.sync(directory, prune=True)
    assert library.stats().outdated_songs == len(song_ids) == 5
    results = library.extract_again(outdated=True)
    assert sorted(result.extractor for result in results) == [*["abc-2"] * 2, *["kern-2"] * 2, "musicxml-2"]
    for path in list(directory.iterdir()):
        path.rename(path.with_stem("moved"))
    library.sync(directory, prune=True)
    assert ({song.id for song in library.songs()}, library.stats().outdated_songs) == (song_ids, 0)
