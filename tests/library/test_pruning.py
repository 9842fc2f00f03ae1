"""Pruning hides songs and deletes nothing."""

import os
import shutil

import pytest
from support import pruning_checks
from support.pruning_checks import assert_restored, prune_labelled_song, sync_labelled_song
from support.recordings import count_statuses
from support.sync_model import deny_listing
from support.tunebook_checks import build_abc_tune

from humdex import Library, SongNotFoundError
from humdex.ingest import pipeline


@pytest.mark.parametrize("check", pruning_checks.CHECKS)
def test_embedded(library, music_directory, check):
    check(library, music_directory)
    assert library.check().problems == ()


def test_song_is_restored_after_the_index_was_rebuilt_without_it(library, music_directory, extracted_names):
    song = prune_labelled_song(library, music_directory)
    library.reindex()
    extracted_names.clear()
    with Library(library.folder) as other_instance:
        other_instance.add(music_directory.path / "B/one.mp3.tmp")
    assert_restored(library, song)
    assert extracted_names == []


def test_pruned_song_has_no_similar_songs_and_is_similar_to_none(library, music_directory):
    for name in ("a", "b"):
        library.add(music_directory.write_file(f"{name}.abc", build_abc_tune(1)), title=name)
    first, second = library.songs()
    assert [match.id for match in library.similar(first.id)] == [second.id]
    (music_directory.path / "b.abc").unlink()
    library.sync(music_directory.path, prune=True)
    assert library.similar(first.id) == []
    with pytest.raises(SongNotFoundError):
        library.similar(second.id)


def test_nothing_below_an_unreadable_directory_is_pruned(library, music_directory):
    sync_labelled_song(library, music_directory)
    with deny_listing(music_directory.path / "B"):
        assert count_statuses(library.sync(prune=True)) == {"unreachable": 1, "unchanged": 1}
    assert len(library.songs()) == 2


def test_purge_deletes_the_earlier_versions_of_an_edited_tune(library, music_directory):
    for first_bar in ("", "A8", "B8"):
        music_directory.write_file("book.abc", build_abc_tune(0, first_bar=first_bar) + build_abc_tune(1))
        library.sync(music_directory.path, prune=True)
    songs = library.songs()
    report = library.remove_pruned()
    assert (report.songs, report.reference_count, library.songs()) == ((), 2, songs)


def test_old_version_of_a_deleted_book_returns_with_all_of_its_tunes(library, music_directory, tmp_path):
    music_directory.write_file("other.abc", build_abc_tune(9))
    music_directory.write_file("books/book.abc", build_abc_tune(0) + build_abc_tune(1) + build_abc_tune(2))
    library.sync(music_directory.path)
    songs, old_version = library.songs(), (music_directory.path / "books").rename(tmp_path / "old")
    music_directory.write_file("books/book.abc", build_abc_tune(0) + build_abc_tune(1))
    library.sync(prune=True)
    shutil.rmtree(music_directory.path / "books")
    library.sync(prune=True)
    old_version.rename(music_directory.path / "books")
    library.sync()
    assert library.songs() == songs


def test_removed_reference_stays_removed(library, music_directory):
    for seed in (1, 2):
        music_directory.write_recording(seed, f"{seed}.mp3")
    song = library.merge([change.id for change in library.sync(music_directory.path).changes])
    library.remove(song.id, reference=1)
    assert count_statuses(library.sync()) == {"unchanged": 1}


def test_tombstone_of_a_moved_recording_matches_no_other_recording(library, music_directory):
    library.remove(sync_labelled_song(library, music_directory).id)
    (music_directory.path / "B").rename(music_directory.path / "C")
    assert count_statuses(library.sync()) == {"ignored": 1, "unchanged": 1}
    music_directory.write_recording(3, "new.mp3")
    assert count_statuses(library.sync()) == {"added": 1, "unchanged": 1}


def test_removed_file_is_not_opened_by_later_syncs(library, music_directory, monkeypatch):
    library.remove(sync_labelled_song(library, music_directory).id)
    monkeypatch.setattr(pipeline, "import_files", None)
    assert count_statuses(library.sync()) == {"unchanged": 1}


@pytest.mark.parametrize("operation", ["chmod", "restore"])
def test_new_ctime_extracts_nothing_and_is_recorded(
    library, music_directory, extracted_names, monkeypatch, operation
):
    paths = [
        music_directory.write_recording(1, "a.mp3"),
        music_directory.write_file("book.abc", build_abc_tune(0) + build_abc_tune(1)),
    ]
    library.sync(music_directory.path)
    extracted_names.clear()
    for path in paths:
        if operation == "chmod":
            path.chmod(0o600)
        else:
            os.replace(shutil.copy2(path, path.with_suffix(".tmp")), path)  # noqa: PTH105
    assert (count_statuses(library.sync()), extracted_names) == ({"unchanged": 3}, [])
    monkeypatch.setattr(pipeline, "import_files", None)
    assert count_statuses(library.sync()) == {"unchanged": 3}
