"""Pitch tracks (tables of time and frequency) as references and as queries."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.library_state import find_best_match
from support.melodies import generate_melody

from humdex import InputError, Source
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.ingest.pitch_tracks import is_pitch_track, read_pitch_track
from humdex.ingest.tunes import read_tunes
from humdex.melody.line import SourceType, convert_to_hz
from humdex.pitch.hum import HUM_RATE_HZ, track_hum

MELODIES = [generate_melody(seed) for seed in range(6)]
ROWS = [(0, 0), (0.016, 440), (0.032, 220.5), (0.048, 0), (0.064, 880)]
EXPECTED_PITCHES = [0, 69, 57.04, 0, 81]


def format_table(row="{},{}\n", header="time_s,f0_hz\n", rows=ROWS):
    return header + "".join(row.format(*cells) for cells in rows)


def encode_track(contour):
    rows = zip(np.arange(len(contour.pitch)) * contour.frame_s, contour.f0_hz, contour.level_db, strict=True)
    return format_table("{:.4f},{:.7g},{:.7g}\n", "time_s,f0_hz,level_db\n", rows).encode()


def read_contour(content, max_s=60):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    assert is_pitch_track(file)
    return read_pitch_track(file, max_s=max_s)


@pytest.mark.parametrize(
    "content",
    [
        format_table(),
        format_table().rstrip(),
        format_table().replace("\n", "\r\n").encode("utf-8-sig"),
        format_table().replace("\n", "\r"),
        format_table().replace(",", "\t").encode("utf-16"),
        format_table("{};{}\n", "Time_s;F0_Hz\n").replace(".", ","),
        format_table('"{}","{}"\n', '"time_s","f0_hz"\n').replace(".", ","),
        format_table("x, {1}, {0},\n,,\n", "Mélodie\n\nnote, f0_hz, time_s,\n"),
        format_table().replace(",0\n", ",\n"),
        format_table().replace(",0\n", ",NaN\n"),
        format_table(header="Time (s),F0 Hz\n").replace(",0\n", ",\N{MINUS SIGN}110\n"),
        format_table("{}\t{}\n", ""),
        format_table("  {:e}   {:e}\n", "# time f0\n"),
        format_table("{} {}\n", "").replace(" 0\n", " -110\n"),
        format_table("{},{}\n", ""),
        format_table(rows=[row for row in ROWS if row[1]] + [(0.08, 0)]),
    ],
)
def test_every_common_encoding_and_delimiter_gives_the_same_pitches(content):
    assert read_contour(content).pitch[:5] == pytest.approx(EXPECTED_PITCHES, abs=0.01)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (format_table(rows=[(0, 1e2), (0.01, "high")]), "line 3 .* expected 2 numbers"),
        (format_table().replace(".", ","), "line 3 .* expected 2 numbers"),
        (format_table(rows=[(0, 100), (0.02, 100), (0.01, 100)]), "line 4 .* not later"),
        (format_table(rows=[(0, 100), ("", 100)]), "line 3 .* not later"),
        (format_table(rows=[(0, 100), (61, 100)]), "line 3 .* limit of 60 s"),
        (format_table(rows=[(0, 100), (10, 100), (20, 100)]), "10 s apart"),
        (format_table(rows=[(0, 0.5), (0.01, 0.5)]), "0.5 at 0 s cannot be in hertz"),
        (format_table(rows=[]), "fewer than two rows"),
        (format_table(header="time_s (from the start),f0_hz\n"), "needs the header"),
    ],
)
def test_an_invalid_track_is_rejected_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read_contour(content)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(frame_s=st.floats(0.002, 0.05), start_s=st.floats(0, 3), decimals=st.integers(3, 6))
def test_any_constant_frame_rate_gives_the_same_melody(frame_s, start_s, decimals):
    times_s = np.arange(0, 2, frame_s)
    rows = zip((start_s + times_s).round(decimals), convert_to_hz(60 + 3 * times_s), strict=True)
    contour = read_contour(format_table(rows=rows))
    voiced_s = np.flatnonzero(contour.pitch) * contour.frame_s - start_s
    assert contour.pitch[contour.pitch > 0] == pytest.approx(60 + 3 * voiced_s, abs=3 * frame_s)
    assert np.diff([0, *voiced_s, 2]) == pytest.approx(0, abs=contour.frame_s + frame_s)
    assert np.diff(voiced_s) == pytest.approx(contour.frame_s)


def test_a_recording_and_its_exported_pitch_track_rank_equally(library, ringtones):
    recording = ringtones.write_file(
        "recording.wav", encode_wav(synthesize_hum(MELODIES[0], seconds=20), 16000)
    )
    [line] = read_tunes(recording, None, "swiftf0")[0].lines
    track = ringtones.write_file("track.csv", encode_track(line.melody))
    assert read_tunes(track, None)[0].lines[0].origin == line.origin == SourceType.MIX
    # On some CPUs the two lines are bit-identical, and without titles they would then be one song.
    library.add([Source(path, title=path.stem) for path in (recording, track)], extractor="swiftf0")
    first_match, second_match = library.search(
        encode_wav(synthesize_hum(MELODIES[0], start_s=8, seed=3), 16000)
    ).results
    assert {first_match.title, second_match.title} == {"recording", "track"}
    assert (first_match.confidence, first_match.start_s, first_match.transpose) == pytest.approx(
        (second_match.confidence, second_match.start_s, second_match.transpose)
    )


@pytest.mark.parametrize("method", ["best", "wavelet", "dtw", "hmm", "hmm-paper"])
def test_a_track_works_as_a_query_and_as_a_confirmed_hum(library, ringtones, method):
    for index, melody in enumerate(MELODIES):
        ringtones.write_file(f"{index}.csv", encode_track(melody.to_contour()))
    library.add(ringtones.path)
    hum = track_hum(synthesize_hum(MELODIES[4], start_s=6, transpose=-5, rate_hz=HUM_RATE_HZ))
    headerless_track = format_table(
        "{} {}\n", "", zip(np.arange(len(hum.pitch)) * hum.frame_s, hum.f0_hz, strict=True)
    ).encode()
    for query in (encode_track(hum), headerless_track):
        match = find_best_match(library, query, method=method, overlays=True)
        assert (match.title, match.transpose) == ("4", pytest.approx(-5, abs=0.4))
    library.keep_hum(match.id, headerless_track)
    assert [
        (reference.extractor, reference.lines[0].origin) for reference in library.song(match.id).references
    ] == [("pitch-track", "mix"), ("pitch-track", "solo")]


def test_directory_import_adds_pitch_tracks_and_no_other_tables(library, ringtones):
    ringtones.write_tune(1, "song.rtttl")
    for name, melody in zip(("song.csv", "alone.csv", "mirex.txt"), MELODIES, strict=False):
        ringtones.write_file(name, encode_track(melody.to_contour()))
    ringtones.write_file("songs.csv", "path,title\nsong.rtttl,Song\n")
    ringtones.write_file("beats.txt", "".join(f"{beat / 2} {beat % 4 + 1}\n" for beat in range(40)))
    added = library.add(ringtones.path)
    assert [(result.title, result.status) for result in added] == [
        (name, "added") for name in ("alone", "mirex", "song")
    ]
