"""`Library.sync` and `Library.watch` on a directory of recordings."""

import shutil
import threading

import numpy as np
import pytest
from support.recordings import MusicDirectory, count_statuses, encode_hum, move_file, retag_file
from support.sync_model import run_sync_model

from humdex import InputError
from humdex.audio.wav import encode_wav
from humdex.sync import watcher


@pytest.fixture
def song_ids(library, music_directory):
    """The ids of three songs, the first of which has a confirmed hum."""
    for seed, name in enumerate(["Larks/Dawn/one.mp3", "Larks/Dawn/two.mp3", "loose.mp3"]):
        music_directory.write_recording(seed, name, title=f"Song {seed}", artist="The Larks")
    ids = {change.title: change.id for change in library.sync(music_directory.path).changes}
    library.keep_hum(ids["Song 0"], encode_hum(0))
    return [ids[f"Song {seed}"] for seed in range(3)]


def test_the_library_equals_a_model_of_its_directory(library, tmp_path_factory):
    run_sync_model(library, tmp_path_factory, examples=25, shows_paths=True)


def test_each_change_is_counted_once_and_a_dry_run_predicts_the_counts(
    library, music_directory, song_ids, extracted_names
):
    retag_file(
        move_file(music_directory.path / "Larks/Dawn/one.mp3", music_directory.path / "new/1.mp3"),
        title="First",
    )
    shutil.copy(music_directory.path / "Larks/Dawn/two.mp3", music_directory.path / "two (1).mp3")
    (music_directory.path / "loose.mp3").unlink()
    music_directory.write_recording(7, "seven.mp3")
    music_directory.write_file("broken.mp3", b"\1\2\3")
    expected = {"moved_and_retagged": 1, "copied": 1, "missing": 1, "added": 1, "failed": 1, "unchanged": 1}
    expected_songs = library.songs()
    assert count_statuses(library.sync(dry_run=True)) == expected
    assert (library.songs(), extracted_names) == (expected_songs, [])
    assert count_statuses(report := library.sync()) == expected
    assert (report.ok, extracted_names) == (False, ["seven.mp3"])
    assert count_statuses(library.sync()) == {"missing": 1, "failed": 1, "unchanged": 4}
    assert [song.id for song in library.songs(lacking="file")] == song_ids[2:]


@pytest.mark.parametrize("new_directory", ["done", "zone"])  # Scanned before and after "rip".
def test_a_new_file_at_the_old_path_of_a_moved_file_is_a_new_song(library, music_directory, new_directory):
    path = music_directory.write_recording(1, "rip/Track 01.wav")
    [original] = library.sync(music_directory.path).changes
    moved = move_file(path, music_directory.path / new_directory / path.name)
    music_directory.write_recording(2, "rip/Track 01.wav")
    assert (
        count_statuses(library.sync(dry_run=True))
        == count_statuses(library.sync(prune=True))
        == {"added": 1, "moved": 1}
    )
    [reference] = library.song(original.id).references
    assert (reference.path, reference.copies, len(library.songs())) == (str(moved), (), 2)


def test_a_lossless_file_replaces_a_deleted_lossy_file(library, music_directory, song_ids):
    (music_directory.path / "Larks/Dawn/one.mp3").unlink()
    flac = music_directory.write_recording(0, "lossless/untagged.flac")
    assert count_statuses(library.sync(prune=True)) == {"replaced": 1, "unchanged": 2}
    recording, confirmed_hum = library.song(song_ids[0]).references
    assert (recording.path, recording.missing, confirmed_hum.kind) == (str(flac), False, "hum")


def test_only_prune_removes_songs_and_reports_count_their_confirmed_hums(library, music_directory, song_ids):
    shutil.rmtree(music_directory.path / "Larks")
    for options in ({}, {"prune": True, "dry_run": True}, {"prune": True}):
        assert len(library.songs()) == 3
        changes = library.sync(**options).changes
        assert {change.id: change.kept_hums for change in changes} == {song_ids[0]: 1, song_ids[1]: 0}
        assert {change.status for change in changes} == {"removed" if options else "missing"}
    assert [song.id for song in library.songs()] == song_ids[2:]
    assert library.check().problems == ()


@pytest.mark.parametrize("mount_point_content", ["nothing", "an empty directory", "a note"])
def test_an_unmounted_root_prunes_nothing(
    library, music_directory, song_ids, tmp_path, extracted_names, mount_point_content
):
    unmounted = music_directory.path.rename(tmp_path / "unmounted")
    if mount_point_content != "nothing":
        music_directory.path.mkdir()
    if mount_point_content == "a note":
        music_directory.write_file("NOT MOUNTED.txt", "Plug it in")
    report = library.sync(prune=True)
    assert (count_statuses(report), report.ok, len(library.songs())) == ({"unreachable": 1}, False, 3)
    shutil.rmtree(music_directory.path, ignore_errors=True)
    unmounted.rename(music_directory.path)
    assert (count_statuses(library.sync(prune=True)), extracted_names) == ({"returned": 3}, [])
    assert library.songs(lacking="file") == []


@pytest.mark.parametrize("name", ["copy.mp3", "lossless.flac"])
def test_a_file_in_another_root_never_replaces_an_unmounted_file(
    library, music_directory, song_ids, tmp_path, name
):
    music_directory.path.rename(tmp_path / "unplugged")
    music_directory.path.mkdir()
    other_root = MusicDirectory(tmp_path / "home")
    other_root.write_recording(9, "other.mp3")
    path = other_root.write_recording(0, name)
    assert {change.id for change in library.sync(other_root.path).changes} >= {song_ids[0]}
    path.unlink()
    assert not library.sync(prune=True).ok
    assert [reference.kind for reference in library.song(song_ids[0]).references] == ["song", "hum"]


def test_a_song_survives_a_transcode_and_a_truncated_copy(library, music_directory, song_ids):
    flac = music_directory.write_recording(0, "Larks/Dawn/one.flac")
    assert [change.id for change in library.sync().changes] == song_ids[:1]
    flac.with_suffix(".mp3").unlink()
    library.sync(prune=True)
    music_directory.write_file("elsewhere/one.flac", flac.read_bytes()[:20])
    flac.unlink()
    assert count_statuses(library.sync(prune=True)) == {"failed": 1, "removed": 1, "unchanged": 2}
    music_directory.write_recording(0, "elsewhere/one.flac")
    assert [(change.status, change.id) for change in library.sync().changes] == [("returned", song_ids[0])]
    assert [reference.kind for reference in library.song(song_ids[0]).references] == ["hum", "song"]


def test_a_song_is_missing_when_its_copies_in_all_roots_are_deleted(
    library, music_directory, song_ids, tmp_path
):
    library.sync((copy := MusicDirectory(tmp_path / "second").write_recording(2, "copy.mp3")).parent)
    copy.unlink()
    (music_directory.path / "loose.mp3").unlink()
    assert count_statuses(library.sync(music_directory.path)) == {"missing": 1, "unchanged": 2}


@pytest.mark.parametrize(("is_dangling", "expected"), [(False, {"removed": 2}), (True, {"unreachable": 1})])
def test_songs_behind_a_symlink_are_restored_after_a_remount(
    library, music_directory, song_ids, tmp_path, is_dangling, expected
):
    drive = (music_directory.path / "Larks").rename(tmp_path / "drive")
    (music_directory.path / "Larks").symlink_to(drive)
    assert count_statuses(library.sync(prune=True)) == {"moved": 2, "unchanged": 1}
    unmounted = (mounted := drive if is_dangling else drive / "Dawn").rename(tmp_path / "unmounted")
    assert count_statuses(library.sync(prune=True)) == expected | {"unchanged": 1}
    unmounted.rename(mounted)
    assert count_statuses(library.sync(prune=True)) == {"returned": 2, "unchanged": 1}


def test_a_file_moved_to_another_root_is_not_pruned(library, music_directory, song_ids, tmp_path):
    (second_root := tmp_path / "second").mkdir()
    library.sync(second_root)
    move_file(music_directory.path / "Larks/Dawn/one.mp3", second_root / "one.mp3")
    assert count_statuses(library.sync(music_directory.path, prune=True)) == {"moved": 1, "unchanged": 2}
    assert library.folders() == [music_directory.path, second_root]
    library.forget(second_root)
    assert (library.folders(), len(library.songs())) == ([music_directory.path], 3)


def test_a_renamed_root_is_followed_without_extraction(
    library, music_directory, song_ids, tmp_path, extracted_names
):
    assert count_statuses(library.sync(music_directory.path.rename(tmp_path / "Tunes"))) == {"moved": 3}
    assert (count_statuses(library.sync(prune=True)), extracted_names) == ({"unchanged": 3}, [])


def test_excluded_files_are_neither_added_nor_pruned(library, music_directory, song_ids):
    excluded_paths = [
        "Podcasts/a.mp3",
        "x/live/b.mp3",
        "c.wav",
        "ring/d.mp3",
        "hidden/e.mp3",
        "mixed/demo1.mp3",
    ]
    for name in [*excluded_paths, "mixed/sub/f.mp3", "mixed/demo-best.mp3"]:
        music_directory.write_recording(5, name)
    music_directory.write_file("ring/.nomedia", "")
    music_directory.write_file("hidden/.ndignore", "# Nothing but a comment\r\n")
    music_directory.write_file("mixed/.ndignore", "\ufeffdemo*\r\n!demo-best.mp3\r\nsub/\r\n")
    music_directory.write_file("Larks/.ndignore", "")
    [added] = library.sync(prune=True, exclude=["Podcasts/", "*/live/*", "*.wav", "loose.*"]).changes
    assert added.path.endswith("demo-best.mp3")
    assert (count_statuses(library.sync(music_directory.path, prune=True)), len(library.songs())) == (
        {"unchanged": 1},
        4,
    )
    assert count_statuses(library.sync(exclude=[])) == {"added": 1, "copied": 2, "unchanged": 2}


def test_a_silent_file_fails_on_each_sync_and_is_extracted_again_only_after_a_change(
    library, music_directory, extracted_names
):
    music_directory.write_file("silence.wav", encode_wav(np.zeros(32000, np.float32), 16000))
    assert (
        count_statuses(library.sync(music_directory.path)) == count_statuses(library.sync()) == {"failed": 1}
    )
    assert extracted_names == ["silence.wav"]
    music_directory.write_recording(1, "silence.wav")
    assert count_statuses(library.sync()) == {"added": 1}


def test_sidecar_files_are_not_reported_as_failures(library, music_directory):
    music_directory.write_recording(1, "a.mp3")
    for name in ("disc.toc", "smart.nsp", "words.ttml", "rip.whatever"):
        music_directory.write_file(name, "CD_DA\nTRACK AUDIO\n")
    assert count_statuses(library.sync(music_directory.path)) == {"added": 1}


def test_an_invalid_root_is_rejected_and_creates_no_library(library, music_directory):
    path = music_directory.write_recording(1, "a.mp3")
    for roots, message in (
        ((), "No sync directory"),
        (path, "not a directory"),
        (path.parent / "typo", "not a directory"),
    ):
        with pytest.raises(InputError, match=message):
            library.sync(roots)
    assert not library.folder.exists()


def test_a_dry_run_creates_no_library(library, music_directory):
    music_directory.write_recording(1, "a.mp3")
    assert count_statuses(library.sync(music_directory.path, dry_run=True)) == {"added": 1}
    assert not library.folder.exists()


def test_a_sync_without_changes_imports_neither_numba_nor_av(library, song_ids, start_script):
    code = "print(Library(sys.argv[1]).sync().unchanged, {'numba', 'av'} & set(sys.modules))"
    assert start_script(code, library.folder).stdout.read() == "3 set()\n"


def test_watch_waits_for_a_move_to_finish(library, music_directory, song_ids, tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_MIN_POLL_INTERVAL_S", 0)
    reports = library.watch(prune=True)
    assert count_statuses(next(reports)) == {"unchanged": 3}
    path = music_directory.path / "Larks/Dawn/one.mp3"
    steps = iter(
        [
            lambda: move_file(path, tmp_path / "held"),
            lambda: move_file(tmp_path / "held", music_directory.path / "1.mp3"),
        ]
    )
    main_thread = threading.current_thread()
    monkeypatch.setattr(
        watcher.time, "sleep", lambda _: threading.current_thread() is main_thread and next(steps, int)()
    )
    assert count_statuses(next(reports)) == {"moved": 1, "unchanged": 2}
