"""Find the soprano of a choral piece, where the prominence model would prefer an inner voice."""

import re

import numpy as np

from humdex.melody.line import Notes
from humdex.notation.parts import CHORD_WINDOW_S, Part
from humdex.notation.prominence import is_named_melody
from humdex.notation.skyline import STEP_SEMITONES

_SOPRANO_NAME = re.compile(r"\b(sopran|cantus|superius)|^s\W*\d?$", re.IGNORECASE)
_LOWER_VOICE_NAMES = [
    re.compile(name, re.IGNORECASE) for name in (r"\b(contr)?alt|^a\W*$", r"\btenor|^t\W*$")
]
_INSTRUMENT_NAME = re.compile(r"sax|recorder|flute", re.IGNORECASE)
# Thresholds for a hymn, set by judgement: over two voices at a time, which all sound most of the time and
# share most onsets.
_MIN_MEAN_POLYPHONY = 2.2
_MIN_SOUNDING_FRACTION = 0.6
_MIN_SHARED_ONSET_FRACTION = 0.6
_MAX_NOTE_COUNT_RATIO = 3
# Thresholds for the hymn's melody
_MIN_MEDIAN_ONSET_INTERVAL_S = 0.33
_MIN_STEP_FRACTION = 0.4


def find_soprano_by_name(part_names: list[str]) -> int | None:
    """Return the soprano's index in `part_names`, or None unless an alto and a tenor are also named."""
    names = ["" if _INSTRUMENT_NAME.search(name) else name for name in part_names]
    if not all(any(map(pattern.search, names)) for pattern in _LOWER_VOICE_NAMES):
        return None
    return next((index for index, name in enumerate(names) if _SOPRANO_NAME.search(name)), None)


def find_soprano_by_texture(candidates: list[tuple[Notes, Part]]) -> int | None:
    """Return the index of the highest of `candidates` if their texture is that of a hymn.

    Return None for any other texture, or if a part is named as the melody.
    """
    if any(is_named_melody(part.name) for _, part in candidates):
        return None
    lines = [notes for notes, _ in candidates]
    top_index = int(np.argmax([notes.pitch.mean() for notes in lines]))
    parts = {part for _, part in candidates}
    sounding_s = sum(float(np.sum(part.offset_s - part.onset_s)) for part in parts)
    span_s = max(notes.duration_s for notes in lines) - min(float(notes.onset_s[0]) for notes in lines)
    is_polyphonic = sounding_s >= _MIN_MEAN_POLYPHONY * span_s
    is_hymn = (
        is_polyphonic
        and _is_slow_and_stepwise(lines[top_index])
        and all(_is_homorhythmic(notes, lines[top_index], span_s) for notes in lines)
    )
    return top_index if is_hymn else None


def _is_slow_and_stepwise(notes: Notes) -> bool:
    """Return whether `notes` are as slow and move by step as often as a hymn's melody."""
    intervals = np.abs(np.diff(notes.pitch))
    return bool(
        np.median(np.diff(notes.onset_s)) >= _MIN_MEDIAN_ONSET_INTERVAL_S
        and np.mean(intervals[intervals > 0] <= STEP_SEMITONES) >= _MIN_STEP_FRACTION
    )


def _is_homorhythmic(notes: Notes, top_line: Notes, span_s: float) -> bool:
    """Return whether `notes` sound for most of `span_s` and share the rhythm of `top_line`."""
    window_start, window_end = (
        np.searchsorted(notes.onset_s, top_line.onset_s + shift_s)
        for shift_s in (-CHORD_WINDOW_S, CHORD_WINDOW_S)
    )
    return bool(
        np.sum(notes.offset_s - notes.onset_s) >= _MIN_SOUNDING_FRACTION * span_s
        and np.mean(window_end > window_start) >= _MIN_SHARED_ONSET_FRACTION
        and len(notes.pitch) <= _MAX_NOTE_COUNT_RATIO * len(top_line.pitch)
    )
