"""A confirmed hum helps to find its song, is never reported as its reference, and cannot outrank a match."""

from functools import cache

import pytest
from support.library_state import find_best_match
from support.ringtones import generate_ringtone_notes

from humdex import Source
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.melody.line import Notes

FIRST_NOTE_INDEX = 30
NOTE_COUNT = 70
UNKNOWN_SEED = 99


@cache
def encode_middle_hum(seed, transpose=-17, **hum_options):
    """Return a WAV query of 7 s of the ring tone of `seed`, from the note at `FIRST_NOTE_INDEX`."""
    notes = generate_ringtone_notes(seed, NOTE_COUNT)
    start_s = notes.onset_s[FIRST_NOTE_INDEX]
    excerpt = Notes(
        notes.onset_s[FIRST_NOTE_INDEX:] - start_s,
        notes.offset_s[FIRST_NOTE_INDEX:] - start_s,
        notes.pitch[FIRST_NOTE_INDEX:],
    )
    return encode_wav(synthesize_hum(excerpt, seconds=7, transpose=transpose, **hum_options), 16000)


@pytest.fixture
def tune_paths(ringtones):
    return ringtones.write_tunes(range(8), NOTE_COUNT)


@pytest.fixture
def song_ids(library, tune_paths):
    return [added.id for added in library.add(tune_paths)]


@pytest.mark.parametrize("method", ["best", "dtw"])
@pytest.mark.parametrize("is_file", [False, True])
def test_position_overlay_and_path_come_from_the_recording(library, tune_paths, tmp_path, is_file, method):
    recording_path, hum = tmp_path / "song.wav", encode_middle_hum(0, tempo_ratio=1.2)
    recording_path.write_bytes(
        encode_wav(synthesize_hum(generate_ringtone_notes(0, NOTE_COUNT), seconds=30, transpose=-12), 16000)
    )
    song, *_ = library.add([Source(recording_path, title="Song", kind="song"), *tune_paths[1:]])
    unconfirmed_response = library.search(hum, overlays=True)
    if is_file:
        (tmp_path / "hum.wav").write_bytes(hum)
        library.add(Source(tmp_path / "hum.wav", title="Song", kind="hum"))
    else:
        library.keep_hum(song.id, hum)
    response = library.search(hum, overlays=True, method=method)
    match = response.results[0]
    assert (match.id, match.kind, match.reference, match.hum_reference) == (song.id, "song", 1, 2)
    assert match.path == str(recording_path)
    assert match.start_s == pytest.approx(
        generate_ringtone_notes(0, NOTE_COUNT).onset_s[FIRST_NOTE_INDEX], abs=0.3
    )
    assert match.tempo_ratio == pytest.approx(1.2, abs=0.1)
    assert (response.overlays[0].reference, response.overlays[0].start_s) == (1, match.start_s)
    assert response.overlays[0].melody[:50] == unconfirmed_response.overlays[0].melody[:50]
    assert library.clip(match.id, reference=match.reference, start_s=match.start_s).sound == "recording"


@pytest.mark.parametrize("live", [False, True])
def test_hums_confirmed_for_wrong_songs_do_not_outrank_the_right_song(library, song_ids, live):
    for wrong_id, transpose in ((song_ids[1], -17), (song_ids[1], -15), (song_ids[2], -19)):
        library.keep_hum(wrong_id, encode_middle_hum(0, transpose))
    response = library.search(encode_middle_hum(0), live=live)
    assert (response.status, response.results[0].id) == ("match", song_ids[0])
    assert response.results[1].confidence <= 0.05


def test_a_confirmed_hum_finds_a_song_whose_stored_melody_does_not_match(library, song_ids):
    library.keep_hum(song_ids[1], encode_middle_hum(UNKNOWN_SEED))
    response = library.search(encode_middle_hum(UNKNOWN_SEED, -14, tempo_ratio=1.1))
    assert (response.status, response.results[0].id, response.results[0].hum_reference) == (
        "match",
        song_ids[1],
        2,
    )
    assert (response.results[0].kind, response.results[0].takes) == ("ringtone", ())


def test_a_confirmed_hum_alone_does_not_end_a_live_search(library, song_ids):
    library.keep_hum(song_ids[1], encode_middle_hum(UNKNOWN_SEED))
    response = library.search(encode_middle_hum(UNKNOWN_SEED), live=True)
    assert (response.status, response.results[0].id, response.heard_s) == ("unsure", song_ids[1], 7)


def test_a_song_with_only_hums_reports_its_file_reference(library, tmp_path):
    (tmp_path / "memo.wav").write_bytes(encode_middle_hum(0))
    [result] = library.add(tmp_path / "memo.wav", kind="hum")
    library.keep_hum(result.id, confirmed_hum := encode_middle_hum(0, -12, tempo_ratio=1.3))
    match = find_best_match(library, confirmed_hum)
    assert (match.kind, match.reference, match.path) == ("hum", 1, str(tmp_path / "memo.wav"))


def test_each_match_lists_the_takes_that_match_it(library, song_ids):
    unknown_hum = encode_middle_hum(UNKNOWN_SEED)
    response = library.search(
        [unknown_hum, encode_middle_hum(0), encode_middle_hum(1), encode_middle_hum(0, -14)]
    )
    assert [(match.id, match.takes) for match in response.results[:2]] == [
        (song_ids[0], (2, 4)),
        (song_ids[1], (3,)),
    ]


def test_a_match_found_only_through_a_hint_lists_no_take(library, song_ids):
    assert find_best_match(library, encode_middle_hum(UNKNOWN_SEED), hint="tune0005").takes == ()
