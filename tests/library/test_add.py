"""`Library.add`: results, joining files into songs, and repeated imports."""

import os
import shutil

import pytest
from support.library_state import find_best_match, list_statuses, list_titles
from support.ringtones import encode_ringtone_hum, generate_ringtone

from humdex import Source
from humdex.ingest import pipeline


@pytest.fixture
def forbid_extraction(monkeypatch):
    """A function after whose call any extraction fails the test."""
    return lambda: monkeypatch.setattr(pipeline, "extract_file", lambda *_: pytest.fail("extracted again"))


@pytest.fixture
def mixed_sources(ringtones):
    """Three sources: a directory of valid, invalid and ignored files, a missing file, an empty directory."""
    ringtones.write_tune(1, "a.rtttl", title="Alpha")
    ringtones.write_file("b.mid", "not music")
    ringtones.write_tune(2, "c.anything")
    ringtones.write_file("cover.jpg", "a picture")
    (ringtones.path / "empty").mkdir()
    os.mkfifo(ringtones.path / "pipe")
    return [ringtones.path, ringtones.path / "missing.mid", ringtones.path / "empty"]


def test_invalid_sources_fail_with_their_causes_and_the_others_are_added(library, mixed_sources):
    results = library.add(mixed_sources)
    assert list_statuses(results) == ["added", "failed", "added", "failed", "failed", "failed"]
    assert "pipe" in results[3].reason
    assert "No such file" in results[4].reason
    assert "no music" in results[5].reason
    expected = [("Alpha", ("ringtone",)), ("c", ("ringtone",))]
    assert [(song.title, song.kinds) for song in library.songs()] == expected


def test_progress_counts_added_and_failed_files(library, mixed_sources):
    progress_calls = []
    library.add(mixed_sources, progress=lambda *counts: progress_calls.append(counts))
    assert progress_calls == [(done_count, 6) for done_count in range(7)]


def test_equal_explicit_titles_and_artists_make_one_song(library, ringtones):
    results = library.add(
        [
            Source(ringtones.write_tune(1), "Für Elise", "Beethoven"),
            Source(ringtones.write_tune(2), " Fu\u0308r  Elise", "Beethoven"),
            Source(ringtones.write_tune(3), "Für Elise", "Someone else"),
        ]
    )
    assert results[0].id == results[1].id != results[2].id
    assert len(library.song(results[0].id).references) == 2


def test_an_explicit_title_joins_the_song_named_after_its_file(library, ringtones):
    (first,) = library.add(ringtones.write_tune(1, "Greensleeves.rtttl"))
    assert library.add(ringtones.write_tune(2), title="Greensleeves")[0].id == first.id


def test_equal_titles_from_file_names_or_tags_join_no_songs(library, ringtones):
    ringtones.write_tune(1, "one/Track 01.rtttl")
    ringtones.write_tune(2, "two/Track 01.rtttl")
    ringtones.write_file("both.txt", generate_ringtone(3, "Theme") + generate_ringtone(4, "Theme"))
    assert len({result.id for result in library.add(ringtones.path)}) == 4
    assert list_statuses(library.add(ringtones.path)) == ["skipped"] * 4


def test_songs_with_identical_content_are_both_found(library, ringtones):
    path = ringtones.write_tune(1)
    library.add([Source(path, "Twinkle"), Source(path, "Alphabet"), ringtones.write_tune(2)])
    assert {match.title for match in library.search(encode_ringtone_hum(1)).results[:2]} == {
        "Twinkle",
        "Alphabet",
    }


def test_a_second_add_extracts_nothing_after_an_edit_or_a_move(
    library, ringtones, tmp_path, forbid_extraction
):
    sources = [Source(ringtones.write_tune(1), "Given"), Source(ringtones.write_tune(2))]
    for index, result in enumerate(library.add(sources)):
        library.edit(result.id, title=f"Renamed {index}")
    forbid_extraction()
    assert [(result.status, result.title) for result in library.add(sources)] == [
        ("skipped", "Renamed 0"),
        ("skipped", "Renamed 1"),
    ]
    assert list_statuses(library.add(shutil.move(ringtones.path, tmp_path / "moved"))) == ["skipped"] * 2


def test_a_file_named_twice_is_added_once(library, ringtones):
    assert list_statuses(library.add([ringtones.write_tune(1), ringtones.path])) == ["added", "skipped"]


def test_an_extended_file_joins_its_song(library, ringtones):
    (original,) = library.add(ringtones.write_tune(1, "take.rtttl"))
    (extended,) = library.add(ringtones.write_tune(1, "take.rtttl", note_count=50))
    assert (extended.status, extended.id) == ("added", original.id)
    assert len(library.song(original.id).references) == 2
    assert "changed" in extended.reason


def test_a_file_overwritten_with_another_melody_is_a_new_song_and_the_old_song_stays(library, ringtones):
    (original,) = library.add(ringtones.write_tune(1, "take.rtttl"))
    library.add(ringtones.write_tune(1, "take.rtttl", note_count=50))
    (replacement,) = library.add(path := ringtones.write_tune(2, "take.rtttl"))
    matches = [find_best_match(library, encode_ringtone_hum(seed)) for seed in (1, 2)]
    assert [(match.id, match.path) for match in matches] == [(original.id, ""), (replacement.id, str(path))]


def test_a_retagged_file_is_not_added_twice(library, ringtones, forbid_extraction):
    library.add(ringtones.write_tune(1, title="Old"))
    path = ringtones.write_tune(1, title="Newer")
    assert list_statuses(library.add(path)) == ["skipped"]
    forbid_extraction()
    assert list_statuses(library.add(path)) == ["skipped"]
    assert (library.stats().references, list_titles(library)) == (1, ["Newer"])


def test_a_collection_gains_only_its_missing_tunes(library, ringtones):
    path = ringtones.write_file("all.txt", generate_ringtone(1, "One") + generate_ringtone(2, "Two"))
    library.remove(library.add(path)[0].id)
    assert list_statuses(library.add(path)) == ["added", "skipped"]
    ringtones.write_file("all.txt", generate_ringtone(3, "Three") + path.read_text())
    assert list_statuses(library.add(path)) == ["added", "skipped", "skipped"]
    assert list_titles(library) == ["One", "Three", "Two"]


def test_adding_with_another_kind_updates_the_reference(library, ringtones):
    library.add(ringtones.write_tune(1))
    assert list_statuses(library.add(ringtones.path, kind="song")) == ["added"]
    assert [(song.kinds, song.reference_count) for song in library.songs()] == [(("song",), 1)]


def test_non_ascii_and_invalid_utf8_file_names_are_accepted(library, ringtones):
    ringtones.write_tune(1, "茉莉花.rtttl")
    try:
        ringtones.write_tune(2, os.fsdecode(b"caf\xe9.rtttl"))
    except OSError:
        pytest.skip("this file system accepts only UTF-8 names")
    added = library.add(ringtones.path)
    assert list_titles(library) == ["caf\ufffd", "茉莉花"]
    assert library.song(added[0].id).references[0].path.endswith("caf\ufffd.rtttl")
    assert list_statuses(library.add(ringtones.path)) == ["skipped"] * 2


def test_an_overlong_title_fails_with_the_limit(library, ringtones):
    assert "500 characters" in library.add(ringtones.write_tune(1), title="x" * 501)[0].reason


def test_a_hum_can_be_a_reference(library, ringtones):
    paths = [ringtones.write_file(f"hum{seed}.wav", encode_ringtone_hum(seed)) for seed in range(2)]
    library.add(paths, kind="hum")
    match = find_best_match(library, paths[1])
    assert (match.title, match.kind) == ("hum1", "hum")


def test_a_renamed_file_stays_one_song_with_its_new_path(library, ringtones):
    (added,) = library.add(ringtones.write_tune(1, "old.rtttl"))
    (ringtones.path / "old.rtttl").rename(ringtones.path / "new.rtttl")
    assert list_statuses(library.add(ringtones.path)) == ["skipped"]
    assert [reference.path for reference in library.song(added.id).references] == [
        str(ringtones.path / "new.rtttl")
    ]


def test_a_changed_tune_in_a_collection_joins_its_song(library, ringtones):
    library.add(ringtones.write_file("two.txt", generate_ringtone(1, "A") + generate_ringtone(2, "B")))
    library.add(
        ringtones.write_file("two.txt", generate_ringtone(1, "A") + generate_ringtone(2, "B", note_count=41))
    )
    assert [(song.title, song.reference_count) for song in library.songs()] == [("A", 1), ("B", 2)]


@pytest.mark.parametrize(
    ("title", "encoding"), [("Катюша", "cp1251"), ("マリオカート", "shift_jis"), ("さくら", "shift_jis")]
)
def test_a_song_with_a_title_in_a_legacy_encoding_is_found_by_its_file_name(
    library, ringtones, title, encoding
):
    path = ringtones.write_file("foreign.rtttl", generate_ringtone(1, title).encode(encoding))
    added, _ = library.add([path, ringtones.write_tune(2, "plain.rtttl", "Other")])
    assert [song.id for song in library.songs("foreign")] == [added.id]
