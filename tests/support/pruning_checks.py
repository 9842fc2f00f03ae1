"""Reversible pruning, removal and the stat signature. Each check runs embedded and against a server."""

import os
import shutil

import pytest
from services.stack import wait_until

from humdex import InputError, SongNotFoundError
from support.recordings import count_statuses, encode_hum, move_file, retag_file
from support.sync_model import deny_listing
from support.tunebook_checks import build_abc_tune


def sync_labelled_song(library, music_directory):
    """Sync two songs. Return the details of the song in directory `B`, which has every kind of user data."""
    music_directory.write_recording(2, "other.mp3")
    music_directory.write_recording(1, "B/one.mp3", title="Lantern")
    [song_id] = (
        change.id for change in library.sync(music_directory.path).changes if change.title == "Lantern"
    )
    library.keep_hum(song_id, encode_hum(1))
    return library.edit(song_id, title="Mine", external_id="one", metadata={"n": 1})


def prune_labelled_song(library, music_directory):
    """Call `sync_labelled_song`, then prune that song by renaming its file to `B/one.mp3.tmp`."""
    song = sync_labelled_song(library, music_directory)
    move_file(music_directory.path / "B/one.mp3", music_directory.path / "B/one.mp3.tmp")
    assert count_statuses(library.sync(music_directory.path, prune=True)) == {"removed": 1, "unchanged": 1}
    return song


def get_user_data(song):
    confirmed_hums = [reference for reference in song.references if reference.is_kept_hum]
    return song.id, song.title, song.external_id, song.metadata, confirmed_hums


def search_ids(library, seed):
    return [match.id for match in library.search(encode_hum(seed)).results]


def assert_restored(library, song):
    assert song.id in [listed.id for listed in library.songs()]
    assert get_user_data(library.song(song.id)) == get_user_data(song)
    assert library.songs(pruned=True) == []
    wait_until(lambda: search_ids(library, 1)[:1] == [song.id])


def check_pruned_song_is_hidden_and_keeps_its_data(library, music_directory):
    song = prune_labelled_song(library, music_directory)
    [other] = library.songs()
    stats = library.stats()
    assert (stats.songs, stats.references, library.songs(lacking="file")) == (1, 1, [])
    assert search_ids(library, 1) in ([], [other.id])
    assert not library.search(encode_hum(2), hint="mine").hint_fits
    with pytest.raises(SongNotFoundError):
        library.clip(song.id)
    assert [pruned.id for pruned in library.songs(pruned=True)] == [song.id]
    pruned = library.song(external_id="one")
    assert (get_user_data(pruned), pruned.pruned) == (get_user_data(song), True)
    assert count_statuses(library.sync(music_directory.path, prune=True)) == {"unchanged": 1}


def check_unmounted_directory_is_restored(library, music_directory):
    song = sync_labelled_song(library, music_directory)
    unmounted = (music_directory.path / "B").rename(music_directory.path.with_name("unmounted"))
    (music_directory.path / "B").mkdir()
    library.sync(music_directory.path, prune=True)
    unmounted.replace(music_directory.path / "B")
    assert count_statuses(library.sync(music_directory.path)) == {"returned": 1, "unchanged": 1}
    assert_restored(library, song)


def check_unreadable_directory_is_reported_and_its_songs_are_restored(library, music_directory):
    song = sync_labelled_song(library, music_directory)
    with deny_listing(renamed := (music_directory.path / "B").rename(music_directory.path / "B2")):
        report = library.sync(music_directory.path, prune=True)
    assert [change.path for change in report.changes if change.status == "unreachable"] == [str(renamed)]
    assert count_statuses(library.sync(music_directory.path)) == {"returned": 1, "unchanged": 1}
    assert_restored(library, song)


def check_add_restores_a_song_from_another_path(library, music_directory):
    song = prune_labelled_song(library, music_directory)
    [result] = library.add(music_directory.write_recording(1, "elsewhere/1.mp3", title="Retagged"))
    assert (result.status, result.change, result.id) == ("added", "returned", song.id)
    assert_restored(library, song)


def check_another_encoding_restores_a_song(library, music_directory):
    song = prune_labelled_song(library, music_directory)
    music_directory.write_recording(1, "lossless.flac")
    assert count_statuses(library.sync(music_directory.path)) == {"replaced": 1, "unchanged": 1}
    assert_restored(library, song)


def check_original_returns_to_the_song_that_another_encoding_restored(library, music_directory):
    music_directory.write_recording(2, "other.mp3")
    original = music_directory.write_recording(1, "B/one.flac")
    song_id = next(
        change.id for change in library.sync(music_directory.path).changes if change.title == "one"
    )
    song = library.edit(song_id, title="Mine", external_id="one", metadata={"n": 1})
    hidden = move_file(original, original.with_suffix(".tmp"))
    library.sync(music_directory.path, prune=True)
    transcoded = music_directory.write_recording(1, "phone.mp3")
    assert count_statuses(library.sync(music_directory.path, prune=True)) == {"replaced": 1, "unchanged": 1}
    move_file(hidden, original)
    transcoded.unlink()
    assert count_statuses(library.sync(music_directory.path, prune=True)) == {
        "returned": 1,
        "removed": 1,
        "unchanged": 1,
    }
    assert_restored(library, song)


def check_returning_book_includes_a_tune_that_had_a_copy(library, music_directory):
    music_directory.write_file("B/book.abc", build_abc_tune(0) + build_abc_tune(1))
    copy = music_directory.write_file("copy.abc", build_abc_tune(0))
    library.sync(music_directory.path)
    unmounted = (music_directory.path / "B").rename(music_directory.path.with_name("unmounted"))
    library.sync(music_directory.path, prune=True)
    unmounted.rename(music_directory.path / "B")
    library.sync(music_directory.path)
    copy.unlink()
    library.sync(music_directory.path, prune=True)
    assert [song.title for song in library.songs()] == ["Reel of 0", "Reel of 1"]


def sync_two_copies(library, music_directory):
    """Sync two tunes, and return the paths of the two files of one of them."""
    music_directory.write_file("other.abc", build_abc_tune(0))
    paths = [music_directory.write_file(name, build_abc_tune(1)) for name in ("A/one.abc", "B/one.abc")]
    library.sync(music_directory.path)
    return paths


def assert_dry_run_predicts(library, directory, expected_counts):
    for dry_run in (True, False):
        assert count_statuses(library.sync(directory, prune=True, dry_run=dry_run)) == expected_counts


def check_dry_run_counts_a_moved_file_as_a_copy(library, music_directory):
    first, second = sync_two_copies(library, music_directory)
    first.unlink()
    move_file(second, music_directory.path / "moved.abc")
    assert_dry_run_predicts(library, music_directory.path, {"moved": 1, "copy_gone": 1, "unchanged": 1})


def check_dry_run_counts_a_returned_file_as_a_copy(library, music_directory):
    first, second = sync_two_copies(library, music_directory)
    first.unlink()
    unmounted = second.parent.rename(music_directory.path.with_name("unmounted"))
    library.sync(music_directory.path)
    unmounted.rename(second.parent)
    assert_dry_run_predicts(library, music_directory.path, {"returned": 1, "copy_gone": 1, "unchanged": 1})


def check_dry_run_does_not_count_an_unreadable_file_as_a_copy(library, music_directory):
    first, second = sync_two_copies(library, music_directory)
    first.unlink()
    with deny_listing(second.parent):
        assert_dry_run_predicts(
            library, music_directory.path, {"unreachable": 1, "missing": 1, "unchanged": 1}
        )


def check_external_id_still_names_a_pruned_song(library, music_directory):
    song = prune_labelled_song(library, music_directory)
    with pytest.raises(InputError, match="That song is pruned"):
        library.edit(library.songs()[0].id, external_id="one")
    [result] = library.add(music_directory.write_recording(3, "new.mp3"), external_id="one")
    assert (result.id, result.change) == (song.id, "replaced")
    assert_restored(library, song)


def check_pruned_reference_returns_to_its_song(library, music_directory):
    first, second = (music_directory.write_recording(seed, f"{seed}.mp3") for seed in (1, 2))
    song = library.merge([change.id for change in library.sync(music_directory.path).changes])
    move_file(first, first.with_suffix(".tmp"))
    library.sync(music_directory.path, prune=True)
    assert library.song(song.id).references == song.references[1:]
    assert [(listed.title, listed.reference_count) for listed in library.songs()] == [(second.stem, 1)]
    wait_until(lambda: [match.reference for match in library.search(encode_hum(2)).results] == [1])
    move_file(first.with_suffix(".tmp"), first)
    library.sync(music_directory.path)
    assert library.song(song.id) == song


def check_stalled_write_of_a_book_loses_nothing(library, music_directory):
    text = "".join(map(build_abc_tune, range(4)))
    music_directory.write_file("book.abc", text)
    ids = [change.id for change in library.sync(music_directory.path).changes]
    library.keep_hum(ids[3], encode_hum(1))
    songs = [library.edit(song_id, external_id=song_id) for song_id in ids]
    music_directory.write_file("book.abc", text[: len(build_abc_tune(0) + build_abc_tune(1)) - 20])
    library.sync(music_directory.path, prune=True)
    music_directory.write_file("book.abc", text)
    library.sync(music_directory.path, prune=True)
    restored = [library.song(song.id) for song in library.songs()]
    assert list(map(get_user_data, restored)) == list(map(get_user_data, songs))


def check_purge_deletes_only_what_is_pruned(library, music_directory):
    song = prune_labelled_song(library, music_directory)
    assert [purged.id for purged in library.remove_pruned().songs] == [song.id]
    assert (len(library.songs()), library.songs(pruned=True)) == (1, [])
    music_directory.write_recording(1, "B/one.mp3")
    assert count_statuses(library.sync(music_directory.path)) == {"added": 1, "unchanged": 1}


def check_removed_song_stays_removed_until_it_is_added(library, music_directory):
    library.remove(sync_labelled_song(library, music_directory).id)
    assert count_statuses(library.sync(music_directory.path)) == {"unchanged": 1}
    path = retag_file(
        move_file(music_directory.path / "B/one.mp3", music_directory.path / "moved.mp3"), title="Retagged"
    )
    for dry_run in (True, False):
        assert count_statuses(library.sync(music_directory.path, dry_run=dry_run)) == {
            "ignored": 1,
            "unchanged": 1,
        }
    assert count_statuses(library.sync(music_directory.path)) == {"unchanged": 1}
    assert [result.status for result in library.add(path)] == ["added"]
    shutil.copy(path, music_directory.path / "copy.mp3")
    assert count_statuses(library.sync(music_directory.path)) == {"copied": 1, "unchanged": 2}


def check_removed_song_stays_removed_when_a_pruned_reference_returns(library, music_directory):
    first, _ = (music_directory.write_file(f"{seed}.abc", build_abc_tune(seed)) for seed in (1, 2))
    song = library.merge([change.id for change in library.sync(music_directory.path).changes])
    hidden = move_file(first, first.with_suffix(".tmp"))
    library.sync(music_directory.path, prune=True)
    library.remove(song.id)
    move_file(hidden, first)
    library.sync(music_directory.path)
    assert library.songs() == []


def check_removed_tune_stays_removed_when_its_book_is_edited(library, music_directory):
    music_directory.write_file("book.abc", build_abc_tune(0) + build_abc_tune(1))
    library.remove(library.sync(music_directory.path).changes[0].id)
    music_directory.write_file("book.abc", build_abc_tune(2) + build_abc_tune(0) + build_abc_tune(1))
    assert count_statuses(library.sync(music_directory.path)) == {"added": 1, "ignored": 1, "unchanged": 1}
    assert [song.title for song in library.songs()] == ["Reel of 1", "Reel of 2"]


def check_retag_with_the_same_size_and_mtime_is_noticed(library, music_directory):
    stat_result = (path := music_directory.write_recording(1, "song.flac", title="Old Title")).stat()
    library.sync(music_directory.path)
    os.utime(retag_file(path, title="New Title"), ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    assert path.stat().st_size == stat_result.st_size
    assert count_statuses(library.sync(music_directory.path)) == {"retagged": 1}
    assert [song.title for song in library.songs()] == ["New Title"]


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
