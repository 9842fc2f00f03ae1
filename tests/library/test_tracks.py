"""Files of several tracks: cue sheets and chapters."""

import io
import wave

import numpy as np
import pytest
from mutagen.id3 import CHAP, ID3, TIT2
from support.audio_files import build_id3v2_tag, encode_audio
from support.library_state import find_best_match
from support.recordings import (
    RECORDING_DURATION_S,
    count_statuses,
    encode_hum,
    retag_file,
    synthesize_recording,
)

from humdex.audio.cue import parse_cue_sheet
from humdex.audio.decode import read_mono

DISC_SAMPLES = np.concatenate([synthesize_recording(seed) for seed in (1, 2, 3)])
DISC_FLAC = encode_audio(DISC_SAMPLES, 16000, "flac", "flac")
SHEET = """REM GENRE Folk
PERFORMER "The Larks"
TITLE "Café Noël"
FILE "C:\\Rips\\disc.wav" WAVE
  TRACK 01 AUDIO
    TITLE "One"
    INDEX 01 00:00:00
  TRACK 02 AUDIO
    TITLE "Two"
    PERFORMER "Harbour Trio"
    INDEX 00 00:05:00
    INDEX 01 00:06:00
  TRACK 03 AUDIO
    INDEX 01 00:12:00
    TITLE Three
"""


def list_track_tags(library):
    return sorted((song.track, song.title, song.artist, song.album) for song in library.songs())


@pytest.mark.parametrize(
    ("name", "encoding", "newline"),
    [
        ("disc.cue", "utf-8-sig", "\r\n"),
        ("disc.flac.cue", "cp1252", "\n"),
        ("Other name.CUE", "utf-16", "\r"),
    ],
)
def test_a_cue_sheet_makes_a_song_of_each_track(library, music_directory, name, encoding, newline):
    music_directory.write_file("disc.flac", DISC_FLAC)
    music_directory.write_file(name, SHEET.replace("\n", newline).encode(encoding))
    assert count_statuses(library.sync(music_directory.path)) == {"added": 3}
    artists = ["The Larks", "Harbour Trio", "The Larks"]
    assert list_track_tags(library) == [
        (number, title, artist, "Café Noël")
        for number, title, artist in zip((1, 2, 3), ("One", "Two", "Three"), artists, strict=True)
    ]


def test_a_match_and_its_clip_are_relative_to_the_start_of_the_track(library, music_directory):
    path = music_directory.write_file("disc.flac", DISC_FLAC)
    music_directory.write_file("disc.cue", SHEET)
    library.sync(music_directory.path)
    match = find_best_match(library, encode_hum(2))
    assert (match.title, match.path, match.offset_s) == ("Two", str(path), RECORDING_DURATION_S)
    assert (match.start_s, match.end_s) == pytest.approx((0, 5.5), abs=0.4)
    clip = library.clip(match.id, start_s=1).wav
    with wave.open(io.BytesIO(clip)) as wav:
        assert wav.getnframes() == (RECORDING_DURATION_S - 1) * wav.getframerate()
    assert np.corrcoef(read_mono(clip, 16000, max_s=9), synthesize_recording(2)[16000:])[0, 1] > 0.95


def test_tracks_are_retagged_from_their_sheet_and_extracted_again_within_their_intervals(
    library, music_directory, extracted_names
):
    music_directory.write_file("disc.flac", DISC_FLAC)
    music_directory.write_file("disc.cue", SHEET)
    ids = [change.id for change in library.sync(music_directory.path).changes]
    music_directory.write_file("disc.cue", SHEET.replace('"Two"', '"Deux"'))
    assert (count_statuses(library.sync()), extracted_names) == (
        {"retagged": 1, "unchanged": 2},
        ["disc.flac"],
    )
    assert [(result.status, result.title) for result in library.extract_again(ids[1])] == [
        ("extracted", "Deux")
    ]
    assert find_best_match(library, encode_hum(2)).id == ids[1]
    assert library.song(ids[1]).references[0].lines[0].duration_s == pytest.approx(
        RECORDING_DURATION_S, abs=0.1
    )


def test_tracks_survive_a_renamed_image_and_a_temporarily_deleted_sheet(library, music_directory):
    image = music_directory.write_file("disc.flac", DISC_FLAC)
    sheet = music_directory.write_file("disc.cue", SHEET)
    first, *_ = library.sync(music_directory.path).changes
    library.keep_hum(first.id, encode_hum(1))
    image.rename(image.with_stem("The Larks - Dawn"))
    assert count_statuses(library.sync(prune=True)) == {"moved": 3}
    sheet.unlink()
    assert count_statuses(library.sync(prune=True)) == {"added": 1, "removed": 3}
    music_directory.write_file("disc.cue", SHEET)
    assert count_statuses(library.sync(prune=True)) == {"returned": 3, "removed": 1}
    assert len(library.song(first.id).references) == 2


def test_a_sheet_embedded_in_a_tag_is_applied(library, music_directory):
    library.add(retag_file(music_directory.write_file("disc.flac", DISC_FLAC), cuesheet=SHEET))
    assert [song[1] for song in list_track_tags(library)] == ["One", "Two", "Three"]


def test_each_chapter_becomes_a_song_even_if_it_is_silent(library, music_directory, extracted_names):
    mp3_data = encode_audio(
        np.append(DISC_SAMPLES, np.zeros(32000)), 16000, "mp3", "libmp3lame", options={"id3v2_version": "0"}
    )
    path = music_directory.write_file("mix.mp3", build_id3v2_tag(TIT2=b"\3Night Mix") + mp3_data)
    tags = ID3(path)
    for number, title in enumerate(["One", "Two", "Three", "Hush"]):
        times_ms = {
            "start_time": number * RECORDING_DURATION_S * 1000,
            "end_time": (number + 1) * RECORDING_DURATION_S * 1000,
        }
        tags.add(CHAP(element_id=f"c{number}", **times_ms, sub_frames=[TIT2(text=title)]))
    tags.save()
    assert [result.title for result in library.add(path)] == ["One", "Two", "Three", "Hush"]
    assert ([result.status for result in library.add(path)], extracted_names) == (
        ["skipped"] * 4,
        ["mix.mp3"],
    )
    assert [(song.title, song.album) for song in library.songs(lacking="melody")] == [("Hush", "Night Mix")]
    assert find_best_match(library, encode_hum(3)).title == "Three"


def test_a_sheet_with_a_file_for_each_track_only_names_them(library, music_directory):
    music_directory.write_recording(1, "01.flac")
    music_directory.write_recording(2, "02.flac", title="Tagged")
    music_directory.write_file(
        "album.cue",
        'TITLE "Dawn"\nFILE "01.wav" WAVE\nTRACK 01 AUDIO\nTITLE "One"\nINDEX 01 00:00:00\n'
        'TRACK 02 AUDIO\nTITLE "Two"\nINDEX 00 00:05:00\nFILE "02.wav" WAVE\nINDEX 01 00:00:00\n',
    )
    library.add(music_directory.path)
    assert list_track_tags(library) == [(1, "One", "", "Dawn"), (2, "Tagged", "", "Dawn")]


def test_a_data_track_and_invalid_commands_give_no_tracks():
    assert (
        parse_cue_sheet('FILE "a.bin" BINARY\nTRACK 01 MODE1/2352\nINDEX 01 00:00:00\nINDEX\nFILE\n\0') == {}
    )
