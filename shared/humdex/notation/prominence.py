"""A linear model that scores how likely a line of a MIDI file is its main melody."""

import json
import re
from functools import cache

import numpy as np

from humdex.fitted import FITTED
from humdex.melody.line import Notes
from humdex.notation.parts import Part
from humdex.runtime.arrays import Float32Array

SYLLABLE_TOLERANCE_S = 0.06
NAME_WEIGHT = 4.0  # Set by judgement: part names are the training labels for the other weights.
# Also set by judgement: a sung line has rests, moves by steps, and lies between D4 and E5.
_BAR_S = 2
_MAX_SUNG_COVERAGE = 0.8
_MAX_NGRAM_COUNT = 150
_RANGE_QUANTILES = np.array([0.05, 0.5, 0.95])
_STEP_SEMITONES = 2
_LEAP_SEMITONES = 5
_LOW_PITCH = 62
_HIGH_PITCH = 76
_TYPICAL_RANGE_SEMITONES = 13
_MIN_SUNG_NOTE_S = 0.14
_MAX_SUNG_NOTE_S = 0.7
_EVEN_RHYTHM_TOLERANCE_S = 0.03

_MELODY_NAME = re.compile(
    r"melod|\bmelo?\b|vocal|\bvo[cxz]\b|\bvoce\b|\bcanto\b|\bchant\b|gesang|\bzang\b|\bsinger|^\W*(lead|voice)\W*$",
    re.IGNORECASE,
)
_BACKING_NAME = re.compile(
    r"back|\bb[gk]|harm|counter|contr[ao]|choir|echo|second|2nd|syn.{0,3}vox|ooh", re.IGNORECASE
)


@cache
def load_prominence_weights() -> dict[str, float]:
    """Return the log-odds weight of each feature, as trained by `training/steps/prominence.py`."""
    return dict(json.loads((FITTED / "prominence.json").read_text(encoding="utf-8")))


def is_named_melody(name: str) -> bool:
    """Return whether the part `name` denotes a melody or lead vocal, and not a backing part."""
    return bool(_MELODY_NAME.search(name)) and not _BACKING_NAME.search(name)


def compute_melody_score(notes: Notes, part: Part, syllable_s: Float32Array, song_duration_s: float) -> float:
    """Return the log-odds that `notes` are the melody, comparable only within one file.

    The parameters are those of `compute_line_features`.
    """
    values, weights = (
        compute_line_features(notes, part, syllable_s, song_duration_s),
        load_prominence_weights(),
    )
    return NAME_WEIGHT * is_named_melody(part.name) + sum(
        weights[feature] * values[feature] for feature in weights
    )


def compute_line_features(
    notes: Notes, part: Part, syllable_s: Float32Array, song_duration_s: float
) -> dict[str, float]:
    """Return the features that distinguish a sung line from accompaniment, by name.

    `notes` is a skyline of `part`, `syllable_s` has the lyrics' times in seconds, and `song_duration_s` is
    the duration of the longest line. The constants define each feature, and only its weight is trained.
    """
    intervals = np.abs(np.diff(notes.pitch))
    onset_intervals_s = np.diff(notes.onset_s)
    low_pitch, median_pitch, high_pitch = np.sort(notes.pitch)[
        (_RANGE_QUANTILES * len(notes.pitch)).astype(int)
    ]
    coverage = len(np.unique(notes.onset_s // _BAR_S)) * _BAR_S / (song_duration_s + _BAR_S)
    pitches = notes.pitch.tolist()
    pitch_ngrams = set(zip(pitches, pitches[1:], pitches[2:], pitches[3:], strict=False))
    values = {
        "lyrics": _compute_syllable_overlap(syllable_s, notes.onset_s),
        "monophony": len(pitches) / len(part.pitch),
        "coverage": np.log(coverage),
        "never_rests": max(coverage - _MAX_SUNG_COVERAGE, 0) / (1 - _MAX_SUNG_COVERAGE),
        "velocity": part.velocity.mean() / 127,
        "steps": np.mean((intervals > 0) & (intervals <= _STEP_SEMITONES)),
        "leaps": np.mean(intervals > _LEAP_SEMITONES),
        "variety": np.log(min(len(pitch_ngrams), _MAX_NGRAM_COUNT)),
        "low": max(_LOW_PITCH - median_pitch, 0) / 12,
        "high": max(median_pitch - _HIGH_PITCH, 0) / 12,
        "odd_range": abs(np.log((high_pitch - low_pitch + 1) / _TYPICAL_RANGE_SEMITONES)),
        "sung_pace": np.mean((onset_intervals_s > _MIN_SUNG_NOTE_S) & (onset_intervals_s < _MAX_SUNG_NOTE_S)),
        "even_rhythm": np.mean(np.abs(np.diff(onset_intervals_s)) < _EVEN_RHYTHM_TOLERANCE_S),
        # General MIDI programs, counted from 0
        "bass": 32 <= part.program < 40,
        "wind_or_lead": 64 <= part.program < 88,
        "strings_or_pad": 40 <= part.program < 52 or 88 <= part.program < 104,
    }
    return {feature: float(value) for feature, value in values.items()}


def _compute_syllable_overlap(syllable_s: Float32Array, onset_s: Float32Array) -> float:
    """Return the Dice overlap of `syllable_s` and `onset_s`, in seconds.

    It is symmetric, so a dense line does not score highly by coincidence.
    """
    window_start = np.searchsorted(onset_s, syllable_s - SYLLABLE_TOLERANCE_S)
    window_end = np.searchsorted(onset_s, syllable_s + SYLLABLE_TOLERANCE_S)
    return 2 * int(np.count_nonzero(window_end > window_start)) / (len(syllable_s) + len(onset_s))
