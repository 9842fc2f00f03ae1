"""Queries other than a hum: notation files, typed notes, fast playing, and excerpts of a long file."""

import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.library_state import find_best_match
from support.melodies import build_legato_notes
from support.ringtones import encode_ringtone_hum

from humdex import InputError, Library, Source
from humdex.audio.decode import read_mono
from humdex.audio.synthesis import synthesize_contour, synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.ingest.tunes import read_tunes
from humdex.notation.reader import parse_notation
from humdex.text.typed_notes import convert_typed_notes

NOTE_NAMES = ["C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B"]
REEL = "DFAF dAFA|BGEG cAFD|EGBG eBGB|Adfd gece|fdAd BGDG|cAEA dAFD|GBdg fdAF|EFGA BcdA|"


@pytest.fixture(scope="module")
def demo_library(tmp_path_factory):
    with Library(tmp_path_factory.mktemp("demo")) as library:
        library.add(TUNES_PATH)
        yield library


def parse_pitches(data):
    return parse_notation(data)[0].lines[0].melody.pitch.tolist()


@pytest.mark.parametrize(
    "notes",
    [
        "E E F G G F E D C C D E",
        "F# F# G A A G F# E D D E F#",
        "A A Bb C C Bb A G F F G A",  # The C is an octave too low.
        "A A B C' C' B A G F F G A A G G",  # In F, without its flat.
        "K:D F2F2G2A2 A2G2F2E2|D2D2E2F2 F3EE4",
        "X:7\nT:Mine\nM:4/4\nL:1/4\nK:G\nBBcd|dcBA|GGAB|B>A A2|",
        "E E F G F E D C C D E E D D",  # One note is left out.
    ],
)
def test_typed_notes_find_their_tune(demo_library, notes):
    response = demo_library.search(notes=notes, overlays=True)
    assert (response.results[0].title, response.results[0].start_s) == (
        "Ode to Joy",
        pytest.approx(0, abs=0.6),
    )
    assert len(response.overlays[0].hum) == len(response.overlays[0].melody) > 0


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 31), st.integers(0, 4), st.integers(0, 11))
def test_twelve_notes_in_any_key_without_rhythm_rank_in_the_top_three(
    demo_library, tune_index, first_note_index, transpose
):
    tune = read_tunes(TUNES_PATH, None)[tune_index]
    pitches = tune.lines[0].melody.pitch[first_note_index : first_note_index + 12].astype(int) + transpose
    if len(set(pitches)) > 2:
        response = demo_library.search(notes=" ".join(NOTE_NAMES[pitch % 12] for pitch in pitches), top=3)
        assert tune.title in [match.title for match in response.results]


def test_an_accidental_typed_after_a_note_applies_to_that_note_only():
    assert parse_pitches(convert_typed_notes("F# G F Bb B c♯")) == [66, 67, 65, 70, 71, 73]
    assert parse_pitches(convert_typed_notes("^F G F Bb cd")) == [66, 67, 66, 71, 83, 72, 74]


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ("E-E-F-G-G-F", [64, 64, 65, 67, 67, 65]),
        ("E - E - F# - G \N{EN DASH} G - Bb", [64, 64, 66, 67, 67, 70]),
        ("E-E F G-|G F E D", [64, 65, 67, 65, 64, 62]),
        ("Bb-Bb-C-D-D-C", [70, 70, 60, 62, 62, 60]),
        ("E, E, F, G, G, F", [64, 64, 65, 67, 67, 65]),
        ("G, A, B, C D E", [55, 57, 59, 60, 62, 64]),
        ("A Bb z C D Eb F", [69, 70, 60, 62, 63, 65]),
        ("a a bb c c bb", [81, 81, 82, 72, 72, 82]),
        ("G4 C5 B4 Bb4 F#4 G3", [67, 72, 71, 70, 66, 55]),
        ("(A Bb C / C Bb A); G.", [69, 70, 60, 60, 70, 69, 67]),
        ("G4 C5 B4, G4 D5 C5", [67, 72, 71, 67, 74, 72]),
        ("C C G A G, F E", [60, 60, 67, 69, 67, 65, 64]),
        ("E,E,F,G,G,F", [64, 64, 65, 67, 67, 65]),
        ("E F G - G F E", [64, 65, 67, 67, 65, 64]),
        ("H H c d B A", [71, 71, 72, 74, 70, 69]),
        ("K:Dphr ^f\nDEFG|EF|", [62, 63, 66, 67, 63, 66]),
        ("M:C|\nK:G alto\nFGA|Bcd|", [66, 67, 69, 71, 72, 74]),
        ("K:G\nd2 gb|a2 ab|", [74, 79, 83, 81, 81, 83]),
        ("K:G\nG3-G2 A|B2-B c2|e-d c", [67, 69, 71, 72, 76, 74, 72]),
        ("K:D D2 F2|A3 G2|F2 E2", [62, 66, 69, 67, 66, 64]),
        ("Bb Bb C Bb E♮ D x2", [70, 70, 60, 70, 64, 62]),
        ("Eb/Eb/F/Eb/Ab/G!", [63, 63, 65, 63, 68, 67]),
        ("GG A Bb Bb A", [67, 67, 69, 70, 70, 69]),
        ("G4 C2 B2 A2 F2 G4", [67, 60, 71, 69, 65, 67]),
        ("CDEF#GAF", [60, 62, 64, 66, 67, 69, 65]),
        ("|: F# G A B :| c d", [66, 67, 69, 71, 66, 67, 69, 71, 72, 74]),
        ("M:6/8 L:1/8 K:G DFA dAF", [62, 66, 69, 74, 69, 66]),
        ("X:1 T:My own tune M:C| Q:1/4=90 K:D FFGAcd", [66, 66, 67, 69, 73, 74]),
        ("K:G|DFA|dAF|", [62, 66, 69, 74, 69, 66]),
        ("K:D major F G A B c d", [66, 67, 69, 71, 73, 74]),
        ("K:E dor F G A B c d", [66, 67, 69, 71, 73, 74]),
        ("K:gm F G A B c d", [65, 67, 69, 70, 72, 74]),
        ("K:Bb clef=treble\nF G A B c e", [65, 67, 69, 70, 72, 75]),
        ('"F#m"FGA % the start\nK:D\nFGA', [65, 67, 69, 66, 67, 69]),
    ],
)
def test_common_spellings_of_typed_notes_are_parsed(notes, expected):
    assert parse_pitches(convert_typed_notes(notes)) == expected


def test_typed_notes_at_an_extreme_tempo_are_found(demo_library):
    assert find_best_match(demo_library, notes="Q:1/4=400 E E F G G F E D C C D E").title == "Ode to Joy"


def test_notes_typed_in_one_octave_find_a_hummed_reference(library):
    sung_pitches = [69, 71, 72, 74, 72, 71, 69, 67, 72, 71, 72, 76, 74, 71, 72, 69]
    songs = {"Across C": sung_pitches, "A drone": [60, 71] * 8, "Leaps": [69, 71, 60, 62, 64, 71, 69, 67] * 2}
    for title, pitches in songs.items():
        wav = encode_wav(synthesize_hum(build_legato_notes(pitches, [0.4] * len(pitches)), seconds=7), 16000)
        library.add(Source(wav, title, kind="hum"))
    response = library.search(notes=" ".join(NOTE_NAMES[pitch % 12] for pitch in sung_pitches))
    assert (response.status, response.results[0].title) == ("match", "Across C")


@pytest.mark.parametrize("tune", ["X:1\nK:C\nCDEFGA|\n\n", "**kern\n4c\n4d\n4e\n4f\n4g\n4a\n*-\n"])
def test_a_tunebook_is_rejected_as_a_query_before_any_tune_is_parsed(demo_library, monkeypatch, tune):
    monkeypatch.setattr(subprocess, "Popen", None)
    with pytest.raises(InputError, match="holds 900 tunes"):
        demo_library.search(tune.encode() * 900)


@pytest.mark.parametrize(
    ("notes", "cause"),
    [
        ("do re mi fa so la", "'o' is no note"),
        ("C D E", "at least 6 notes"),
        ("C C C C C C C", "not all the same"),
        ("#F G A B C D", "'#' is no note"),
        (["C", "D", "E", "F", "G", "A"], "one text"),
        ("C D E " * 2000, "at most 10,000"),
    ],
)
def test_invalid_typed_notes_are_rejected_with_the_cause(demo_library, notes, cause):
    with pytest.raises(InputError, match=cause):
        demo_library.search(notes=notes)


@pytest.mark.parametrize("method", ["best", "wavelet", "dtw", "hmm", "hmm-paper"])
def test_a_notation_file_is_a_query_for_every_method(library, ringtones, method):
    library.add(ringtones.write_tunes(range(5)))
    assert find_best_match(library, ringtones.write_tune(3), method=method).title == "tune0003"


def test_an_interval_of_a_notation_file_is_a_query(library, ringtones):
    paths = ringtones.write_tunes(range(5), note_count=80)
    library.add(paths)
    response = library.search(paths[3], from_s=10, to_s=18)
    assert (response.status, response.results[0].start_s) == ("match", pytest.approx(10, abs=0.5))


def test_a_live_search_of_a_notation_file_stops_early(library, ringtones):
    paths = ringtones.write_tunes(range(5), note_count=80)
    library.add(paths)
    assert library.search(paths[3], live=True).heard_s < 8


def test_a_file_of_several_ring_tones_is_rejected_as_a_query(demo_library):
    with pytest.raises(InputError, match="holds 32 tunes"):
        demo_library.search(TUNES_PATH)


@pytest.fixture(scope="module")
def long_wav():
    """A hum of seed 1 for 7 s, silence for 68 s, then a hum of seed 2."""
    first_hum, last_hum = (read_mono(encode_ringtone_hum(seed), 8000, max_s=60) for seed in (1, 2))
    return encode_wav(np.concatenate([first_hum, np.zeros(68 * 8000, np.float32), last_hum]), 8000)


def test_an_interval_of_a_long_recording_is_a_query(library, ringtones, long_wav):
    library.add(ringtones.write_tunes(range(5)))
    assert find_best_match(library, long_wav, to_s=7).title == "tune0001"
    assert find_best_match(library, long_wav, from_s=75).title == "tune0002"


@pytest.mark.parametrize(
    ("interval", "cause"),
    [
        ({}, "choose a part"),
        ({"from_s": 90}, "ends before"),
        ({"from_s": 9, "to_s": 9}, "before it ends"),
        ({"to_s": 70}, "at most 60"),
        ({"from_s": float("nan")}, "must start"),
    ],
)
def test_an_invalid_interval_is_rejected_with_the_cause(demo_library, long_wav, interval, cause):
    with pytest.raises(InputError, match=cause):
        demo_library.search(long_wav, **interval)


@pytest.mark.parametrize("tempo", ["", "Q:1/2=120\n"])
@pytest.mark.parametrize("notes_per_s", [1.6, 2.6, 5, 9])
def test_a_reel_is_found_at_any_tempo(library, ringtones, tempo, notes_per_s):
    reel = ringtones.write_file("reel.abc", f"X:1\nT:Our Reel\nM:4/4\nL:1/8\n{tempo}K:D\n{REEL}\n")
    library.add([reel, *(ringtones.write_tune(seed) for seed in range(5))])
    pitches = parse_pitches(reel.read_bytes())[: round(8 * notes_per_s)]
    samples = synthesize_contour(
        build_legato_notes(pitches, [1 / notes_per_s] * len(pitches)).to_contour(), 16000
    )
    response = library.search(encode_wav(samples, 16000))
    assert (response.status, response.results[0].title) == ("match", "Our Reel")
