"""Cue sheets are matched to their audio files and applied completely, or the problem is reported."""

import numpy as np
import pytest
from support.audio_files import encode_audio
from support.recordings import count_statuses, retag_file, synthesize_recording

from humdex.core.limits import MAX_CUE_SHEET_BYTES
from humdex.ingest.discovery import walk_directory
from humdex.ingest.probe import probe_file, read_sidecar_cue_sheet
from humdex.ingest.sources import Source, expand_sources

DISC = encode_audio(
    np.concatenate([synthesize_recording(seed, 4) for seed in (1, 2, 3)]), 16000, "flac", "flac"
)
INDEXES = ("01 00:00:00", "01 00:04:00", "01 00:08:00")
TITLES = ("One", "Two", "Three")
EXPECTED_TRACKS = [("One", 0, 4), ("Two", 4, 8), ("Three", 8, 0)]


def build_sheet(file_name="disc.flac", indexes=INDEXES, titles=TITLES):
    tracks = (
        f'  TRACK {number:02} AUDIO\n    TITLE "{title}"\n    INDEX {index}\n'
        for number, (title, index) in enumerate(zip(titles, indexes, strict=False), 1)
    )
    return f'FILE "{file_name}" WAVE\n' + "".join(tracks)


def write_album(music_directory, sheet, audio_name="disc.flac", sheet_name="disc.cue"):
    music_directory.write_file(sheet_name, sheet)
    return music_directory.write_file(audio_name, DISC)


def list_tracks(path):
    """Return the title, start and end of each track that adding `path` would store."""
    (files,) = expand_sources([Source(path)])
    contents = (probe_file(file.path, None, read_sidecar_cue_sheet(file)) for file in files)
    return [(track.title, track.start_s, track.end_s) for content in contents for track in content.tracks]


@pytest.mark.parametrize(
    "indexes",
    [("01 00:00", "01 00:04", "01 00:08"), ("00 00:00:00", *INDEXES[1:])],
    ids=["no frames", "only index 0"],
)
def test_incomplete_indexes_give_every_track(music_directory, indexes):
    assert list_tracks(write_album(music_directory, build_sheet(indexes=indexes))) == EXPECTED_TRACKS


def test_audio_before_the_first_track_is_a_hidden_track(library, music_directory):
    sheet = build_sheet(indexes=("00 00:00:00\nINDEX 01 00:04:00", "01 00:08:00"))
    songs = [library.song(result.id) for result in library.add(write_album(music_directory, sheet))]
    assert [song.title for song in songs] == ["Hidden track", "One", "Two"]
    assert [song.references[0].lines[0].duration_s for song in songs] == pytest.approx([4] * 3, abs=0.1)


def test_a_standard_pregap_is_not_a_hidden_track(music_directory):
    path = write_album(music_directory, build_sheet(indexes=("01 00:02:00", "01 00:08:00")))
    assert list_tracks(path) == [("One", 2, 8), ("Two", 8, 0)]


@pytest.mark.parametrize("file_name", ["sub/disc.flac", "SUB\\disc.wav", "./sub/disc.flac"])
def test_a_sheet_applies_to_a_file_in_a_subdirectory(music_directory, file_name):
    path = write_album(music_directory, build_sheet(file_name), "sub/disc.flac")
    assert list_tracks(music_directory.path) == list_tracks(path) == EXPECTED_TRACKS


def test_files_of_one_name_in_two_subdirectories_get_separate_tracks(music_directory):
    sheet = build_sheet("CD1/disc.flac") + build_sheet("CD2/disc.flac", titles=("Four", "Five", "Six"))
    write_album(music_directory, sheet, "CD1/disc.flac")
    music_directory.write_file("CD2/disc.flac", DISC)
    assert [title for title, *_ in list_tracks(music_directory.path)] == [*TITLES, "Four", "Five", "Six"]


def test_a_sheet_is_not_matched_to_a_text_file_with_its_stem(music_directory):
    write_album(music_directory, build_sheet(), sheet_name="Dawn.cue")
    music_directory.write_file("Dawn.txt", "Liner notes")
    assert list_tracks(music_directory.path) == EXPECTED_TRACKS


def test_the_sheet_of_an_excluded_file_is_not_applied_to_another(music_directory):
    write_album(music_directory, build_sheet("disc.wav"))
    music_directory.write_file("bonus.flac", DISC)
    assert [
        read_sidecar_cue_sheet(file)
        for file in walk_directory(music_directory.path, lambda *_: {"disc.flac"}).files
    ] == [""]


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1251", ("Утро над рекой", "Дорога домой", "Последний вечер")),
        ("gbk", ("河上的早晨", "回家的路", "最后一个夜晚")),
        ("shift_jis", ("川の上の朝", "家へ帰る道", "さいごの夜")),
        ("cp1252", ("Café Noël", "Über den Fluß", "Señora")),
    ],
)
def test_a_sheet_in_a_legacy_encoding_keeps_its_titles(music_directory, encoding, titles):
    path = write_album(music_directory, build_sheet(titles=titles).encode(encoding))
    assert tuple(title for title, *_ in list_tracks(path)) == titles


def test_a_long_sheet_is_read_to_its_end(music_directory):
    sheet = build_sheet().replace("  TRACK 03", "REM padding\n" * 10_000 + "  TRACK 03")
    assert list_tracks(write_album(music_directory, sheet)) == EXPECTED_TRACKS


@pytest.mark.parametrize(
    ("sheet", "expected_cause"),
    [
        (build_sheet().ljust(MAX_CUE_SHEET_BYTES + 1), f"limit of {MAX_CUE_SHEET_BYTES:,} bytes"),
        (build_sheet().replace("00:04:00", "4 min"), "line 7 has INDEX '01 4 min'"),
        (build_sheet().replace("00:04:00", "00:00:04:00"), "line 7 has INDEX"),
        (build_sheet().replace("INDEX 01 00:04:00", ""), "track 2 has no INDEX"),
    ],
    ids=["too large", "no time", "hours", "no index"],
)
def test_an_unusable_sheet_fails_its_file_with_the_cause(library, music_directory, sheet, expected_cause):
    (result,) = library.add(write_album(music_directory, sheet))
    assert result.status == "failed"
    assert expected_cause in result.reason


@pytest.mark.parametrize(
    ("sheet", "expected_cause"),
    [
        ("", "no audio TRACK"),
        (bytes(range(256)), "no audio TRACK"),
        ("One\nTwo\nThree\n", "no audio TRACK"),
        ('FILE "game.bin" BINARY\nTRACK 01 MODE1/2352\nINDEX 01 00:00:00\n', "no audio TRACK"),
        (build_sheet(indexes=INDEXES[:1]) + build_sheet("next.flac", ["01 soon"]), "line 8 has INDEX"),
    ],
    ids=["empty", "binary", "no commands", "data disc", "one file per track"],
)
def test_an_invalid_sheet_that_splits_no_file_only_warns(library, music_directory, sheet, expected_cause):
    (result,) = library.add(write_album(music_directory, sheet))
    assert result.status == "added"
    assert expected_cause in result.reason


def test_a_sheet_that_becomes_unusable_keeps_its_songs(library, music_directory):
    write_album(music_directory, build_sheet())
    library.sync(music_directory.path)
    music_directory.write_file("disc.cue", build_sheet()[:-7])
    assert count_statuses(library.sync(prune=True)) == {"failed": 1}
    assert len(library.songs()) == 3


def test_extract_keeps_the_whole_disc_for_a_song_added_before_its_sheet(library, music_directory):
    (disc,) = library.add(path := music_directory.write_file("disc.flac", DISC))
    music_directory.write_file("disc.cue", build_sheet())
    library.add(path)
    library.extract_again()
    assert library.song(disc.id).references[0].lines[0].duration_s == pytest.approx(12, abs=0.1)


def test_a_sheet_that_does_not_fit_its_file_gives_a_warning(library, music_directory):
    sheet = build_sheet("other.wav", indexes=("01 00:00:00", "01 04:00:00"))
    (result,) = library.add(write_album(music_directory, sheet))
    assert result.status == "added"
    assert "cue sheet was not applied" in result.reason


def test_an_invalid_embedded_sheet_gives_a_warning(library, music_directory):
    (result,) = library.add(
        retag_file(music_directory.write_file("disc.flac", DISC), cuesheet=build_sheet(indexes=["01 soon"]))
    )
    assert result.status == "added"
    assert "CUESHEET tag was not applied: line 4" in result.reason


def test_a_sheet_that_names_no_file_is_reported(music_directory):
    write_album(music_directory, build_sheet("lost.wav"), sheet_name="album.cue")
    music_directory.write_file("bonus.flac", DISC)
    assert list(walk_directory(music_directory.path).ignored_music) == [music_directory.path / "album.cue"]


def test_each_file_gets_only_the_matching_sheet_among_many(music_directory):
    """Each candidate sheet is read once per file, so extra candidates would make a sync quadratic."""
    for index in range(40):
        music_directory.write_file(f"sheet{index}.cue", build_sheet(f"disc{index}.wav"))
        music_directory.write_file(f"disc{index}.flac", b"")
    sheet_names = {
        file.path.name: [sheet.name for sheet in file.cue_sheets]
        for file in walk_directory(music_directory.path).files
    }
    assert sheet_names == {f"disc{index}.flac": [f"sheet{index}.cue"] for index in range(40)}
