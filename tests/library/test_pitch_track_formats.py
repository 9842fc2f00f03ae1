"""Pitch tracks as other programs write them."""

import io
import subprocess
import sys

import numpy as np
import pytest
from support.library_state import find_best_match
from support.melodies import generate_melody

from humdex.ingest.pitch_tracks import is_pitch_track, read_pitch_track

FREQUENCIES_HZ = [0] * 30 + [261.63] * 40 + [0] * 20 + [329.63] * 40


def format_rows(voiced, unvoiced, frequencies_hz=FREQUENCIES_HZ, frame_s=0.01):
    """Format each frame with the template `voiced` or `unvoiced`. An empty template omits the row."""
    templates = (voiced if frequency_hz else unvoiced for frequency_hz in frequencies_hz)
    return "".join(
        template.format(time=f"{index * frame_s:.3f}", hz=f"{frequency_hz:.2f}") + "\n"
        for index, (template, frequency_hz) in enumerate(zip(templates, frequencies_hz, strict=True))
        if template
    )


def read_pitches(text):
    file = io.BytesIO(text.encode())
    assert is_pitch_track(file)
    return read_pitch_track(file, max_s=60).pitch


FORMATS = {
    "crepe": ("time,frequency,confidence\n", "{time},{hz},0.95", "{time},97.3,0.04"),
    "percent": ("time,frequency,confidence\n", "{time},{hz},95", "{time},97.3,4"),
    "voicing flag": (",times,f0,voiced_flag\n", "1,{time},{hz},True", "1,{time},97.3,False"),
    "numpy header": ("# time,frequency,confidence\n", "{time},{hz},0.9", "{time},97.3,0.1"),
    "text column": ("time,frequency,note\n", "{time},{hz},sung", "{time},0,rest"),
    "short header": ("t;f\n", "{time};{hz}", "{time};0"),
    "swapped columns": ("Frequency (Hz)\tTime (s)\n", "{hz}\t{time}", "0\t{time}"),
    "pitch in hertz": ("time pitch\n", "{time} {hz}", "{time} 0"),
    "empty cells": ("", "{time},{hz}", "{time},"),
    "empty cells after tabs": ("", "{time}\t{hz}", "{time}\t"),
    "quoted cells": ("", '"{time}","{hz}"', '"{time}",""'),
    "title without header": ("Take two\n\n", "{time},{hz}", "{time},0"),
    "praat": ("Time_s   F0_Hz\n", "{time}   {hz}", "{time}   --undefined--"),
    "praat without header": ("", "{time} {hz}", "{time} --undefined--"),
    "r": ('"time_s","f0_hz"\n', "{time},{hz}", "{time},NA"),
    "r row names": ('"time" "f0"\n', '"1" {time} {hz}', '"1" {time} NA'),
    "r row names with standard header": ('"time_s" "f0_hz"\n', '"1" {time} {hz}', '"1" {time} NA'),
    "units after spaces": ("Time (s)   Frequency (Hz)\n", "{time}   {hz}", "{time}   0"),
    "standard names with units": ("Time (s)   F0 (Hz)\n", "{time}   {hz}", "{time}   0"),
    "probability": ("time,frequency,probability\n", "{time},{hz},0.9", "{time},97.3,0.1"),
    "probability beside marked rests": ("time,f0,voiced_prob\n", "{time},{hz},0.3", "{time},,0.01"),
    "excel": ("time_s;f0_hz\n", "{time};{hz}", "{time};#N/A"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_format_gives_the_same_contour_as_the_standard_format(name):
    header, voiced, unvoiced = FORMATS[name]
    pitches = read_pitches(header + format_rows(voiced, unvoiced))
    assert pitches[[5, 30, 50, 70]] == pytest.approx([0, 60, 0, 64], abs=0.01)
    assert np.array_equal(pitches, read_pitches("time_s,f0_hz\n" + format_rows("{time},{hz}", "{time},0")))


def test_first_row_may_be_followed_by_a_gap():
    pitches = read_pitches("0.000,261.63\n" + format_rows("{time},{hz}", ""))
    assert pitches[[5, 30, 50, 70]] == pytest.approx([0, 60, 0, 64], abs=0.01)


def test_standard_header_takes_voicing_from_the_frequency_alone():
    pitches = read_pitches("time_s,f0_hz,confidence\n" + format_rows("{time},{hz},0.1", "{time},0,0"))
    assert pitches[[5, 30]] == pytest.approx([0, 60], abs=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Zeit;Frequenz\n" + format_rows("{time};{hz}", "{time};0"), "needs the header time_s,f0_hz"),
        (format_rows("{time},{hz},0.9", "{time},97.3,0.1"), "needs the header time_s,f0_hz"),
        (format_rows("{time},{hz}", "{time},0", frame_s=10), "times in seconds"),
        ("time,pitch\n" + format_rows("{time},60", "{time},0"), "MIDI note numbers"),
        ("time,f0,confidence\n" + format_rows("{time},{hz},0.1", ""), "confidence below 0.5"),
    ],
    ids=["unknown header", "three unlabelled columns", "milliseconds", "note numbers", "low confidence"],
)
def test_ambiguous_track_in_a_directory_fails_with_its_cause(library, ringtones, text, cause):
    ringtones.write_file("track.csv", text)
    [result] = library.add(ringtones.path)
    assert result.status == "failed"
    assert cause in result.reason


@pytest.mark.parametrize(
    "text",
    [
        "track,seconds\n" + "".join(f"{number},{180 + number}\n" for number in range(1, 200)),
        "time,rms\n" + format_rows("{time},0.2", "{time},0.001"),
        "time,frequency\nmorning,daily\n",
    ],
    ids=["durations", "levels", "words"],
)
def test_other_table_is_not_a_pitch_track(text):
    assert not is_pitch_track(io.BytesIO(text.encode()))


def test_crepe_tracks_are_found_in_a_directory_and_work_as_queries(library, ringtones):
    header, voiced, unvoiced = FORMATS["crepe"]
    contours = [generate_melody(seed).to_contour() for seed in range(3)]
    for seed, contour in enumerate(contours):
        ringtones.write_file(
            f"{seed}.csv", header + format_rows(voiced, unvoiced, contour.f0_hz, contour.frame_s)
        )
    assert [result.status for result in library.add(ringtones.path)] == ["added"] * 3
    query = header + format_rows(voiced, unvoiced, contours[1].f0_hz[200:800], contours[1].frame_s)
    assert find_best_match(library, query.encode()).title == "1"


def test_long_runs_of_spaces_are_rejected_without_backtracking():
    program = """
import io
from humdex import InputError
from humdex.ingest.pitch_tracks import read_pitch_track
spaces = b" " * 200_000
for content in (b"time_s,f0_hz\\n0", b"# time_s f0_hz\\n0", b"0 220\\n0.01", b"time"):
    try:
        read_pitch_track(io.BytesIO((b"0" + spaces + b"x\\n" + content + spaces + b"x\\n")), max_s=60)
    except InputError:
        print("refused")
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60).split() == [b"refused"] * 4
