"""A song's hash, tags, stat signature and melody come from one version of one file."""

import os

import pytest
from support.library_state import find_best_match
from support.recordings import count_statuses, encode_hum, encode_recording

from humdex.ingest import pipeline, tunes


@pytest.fixture
def before_extraction(monkeypatch):
    """Register a callback that runs between each probe and its extraction."""
    build_extraction = pipeline._create_extraction_task

    def register_callback(callback):
        monkeypatch.setattr(
            pipeline, "_create_extraction_task", lambda file: (callback(), build_extraction(file))[1]
        )

    return register_callback


@pytest.fixture
def during_extraction(monkeypatch):
    """Register a callback that runs while the extraction has the file open."""
    read_notation = tunes.read_notation

    def register_callback(callback):
        monkeypatch.setattr(tunes, "read_notation", lambda source: (callback(), read_notation(source))[1])

    return register_callback


def call_once(callback):
    """Return a function that calls `callback` on its first call only."""
    pending = [callback]
    return lambda: pending and pending.pop()()


def search_titles(library, seeds):
    return [find_best_match(library, encode_hum(seed)).title for seed in seeds]


def renumber_files(paths):
    for index, path in reversed(list(enumerate(paths))):
        path.rename(path.with_stem(f"{index + 1:02}"))


def test_files_renumbered_during_their_first_sync_keep_their_melodies(
    library, music_directory, before_extraction
):
    paths = [
        music_directory.write_recording(seed, f"{seed:02}.mp3", title=f"Song {seed}") for seed in range(4)
    ]
    probe_count = 0

    def renumber_after_third_probe():
        nonlocal probe_count
        if (probe_count := probe_count + 1) == 3:
            renumber_files(paths)

    before_extraction(renumber_after_third_probe)
    library.sync(music_directory.path)
    library.sync()
    assert search_titles(library, range(4)) == [f"Song {seed}" for seed in range(4)]
    assert len(library.songs()) == 4


def test_a_replacement_with_the_same_size_and_mtime_is_detected(library, music_directory, before_extraction):
    path, other_path = (
        music_directory.write_recording(seed, f"{seed}.mp3", title=f"Song {seed}") for seed in (1, 2)
    )
    os.utime(other_path, ns=(0, path.stat().st_mtime_ns))
    assert other_path.stat().st_size == path.stat().st_size
    before_extraction(call_once(lambda: other_path.replace(path)))
    assert [result.title for result in library.add(path)] == ["Song 2"]


def test_a_file_overwritten_during_extraction_is_read_again(library, music_directory, during_extraction):
    path, other_path = (
        music_directory.write_recording(seed, f"{seed}.mp3", title=f"Song {seed}") for seed in (1, 2)
    )
    during_extraction(call_once(lambda: path.write_bytes(other_path.read_bytes())))
    assert [(result.status, result.title) for result in library.add(path)] == [("added", "Song 2")]
    assert search_titles(library, [2]) == ["Song 2"]


def test_the_stored_stat_signature_is_that_of_the_probed_file(library, music_directory, monkeypatch):
    path, probe = music_directory.write_recording(1, "song.flac"), pipeline.probe_file
    overwrite = call_once(lambda: music_directory.write_recording(2, "song.flac"))
    monkeypatch.setattr(pipeline, "probe_file", lambda *arguments: (overwrite(), probe(*arguments))[1])
    library.sync(music_directory.path)
    monkeypatch.setattr(pipeline, "probe_file", lambda *_: pytest.fail(f"{path} was probed again"))
    assert count_statuses(library.sync()) == {"unchanged": 1}


def test_a_file_that_keeps_changing_is_reported_and_not_stored(library, music_directory, during_extraction):
    path, seeds = music_directory.write_recording(1, "song.mp3"), iter(range(2, 9))
    during_extraction(lambda: path.write_bytes(encode_recording(next(seeds), "mp3")))
    (result,) = library.add(path)
    assert result.status == "failed"
    assert "changed while it was being read" in result.reason
    assert not library.songs()


def test_a_copy_does_not_fail_with_the_file_whose_extraction_it_shared(
    library, music_directory, before_extraction
):
    first, copy = music_directory.write_recording(1, "a.mp3"), music_directory.write_recording(1, "b.mp3")
    before_extraction(call_once(first.unlink))
    assert [result.status for result in library.add([first, copy])] == ["failed", "added"]


def test_extract_repairs_a_song_that_has_the_melody_of_another_file(library, music_directory, monkeypatch):
    paths = [
        music_directory.write_recording(seed, f"{seed:02}.mp3", title=f"Song {seed}") for seed in range(2)
    ]
    read_tunes, swapped_paths = tunes.read_tunes, iter(paths[::-1])
    with monkeypatch.context() as patch:
        patch.setattr(tunes, "read_tunes", lambda _, *options: read_tunes(next(swapped_paths), *options))
        library.sync(music_directory.path)
    renumber_files(paths)
    library.sync()
    assert search_titles(library, range(2)) == ["Song 1", "Song 0"]
    library.extract_again()
    assert search_titles(library, range(2)) == ["Song 0", "Song 1"]
