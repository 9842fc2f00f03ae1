"""Track, clean and classify the pitch contour of a hum."""

from collections.abc import Callable

import numpy as np

from humdex.melody.line import Contour, Notes
from humdex.pitch.nccf import track_nccf
from humdex.pitch.swiftf0 import NEURAL_RATE_HZ, track_swiftf0
from humdex.runtime.arrays import Float32Array
from humdex.runtime.jit import kernel

HUM_RATE_HZ = 8000

Take = Callable[[int], Float32Array] | Contour | Notes
"""One query: a function from a sample rate in Hz to mono samples, a pitch track, or notes."""

_HIGH_WHISTLE_PITCH = 96.0  # C7, whose period is under 4 samples at `HUM_RATE_HZ`
_WHISTLE_RATE_HZ = 16000
_MAX_WHISTLE_HZ = 4500.0
_MIN_CLEAN_RANGE_DB = 20.0  # in a quiet room, the level between phrases is more than this below the voice
# A melody lasts a second, spans most of a semitone without its outliers, and sustains its notes.
_MIN_VOICED_S = 1.0
_MIN_RANGE_SEMITONES = 0.7
_OUTLIER_FRAMES = 5
_INTERVAL_LAG_FRAMES = 4
_SUSTAIN_SEMITONES = 0.4
_MAX_JITTER = 0.5
_STEADY_SEMITONES = 0.1  # From frame to frame, in an instrument's notes that are too short to be sustained.
_SUSTAIN_FRAMES = 2
_MAX_HUM_CHANGES_PER_S = 4.2  # Few hums of the tuning singers have more.
# The noise gate is relative to the background level, clamped to this range below the voice level.
_GATE_ABOVE_BACKGROUND_DB = 6.0
_MIN_GATE_DB = 10.0
_MAX_GATE_DB = 22.0
_VOICE_QUANTILE = 0.9
_LEAP_SEMITONES = 4.0  # an interval that ends a run of frames
_MIN_RUN_S = 0.07  # shorter than any sung note
# An octave error is a run this far from the median pitch, entered or left by an interval this large.
_OUTLIER_SEMITONES = 10.5
_OCTAVE_LEAP_SEMITONES = 9.0


def track_take(take: Take) -> Contour:
    """Return the contour of `take`. Audio is tracked by NCCF, again at a higher rate for a high whistle."""
    if isinstance(take, Notes):
        return take.to_contour()
    if isinstance(take, Contour):
        return clean_contour(take)
    contour = track_hum(take(HUM_RATE_HZ))
    if contour.pitch.max(initial=0) < _HIGH_WHISTLE_PITCH:
        return contour
    return clean_contour(track_nccf(take(_WHISTLE_RATE_HZ), _WHISTLE_RATE_HZ, max_hz=_MAX_WHISTLE_HZ))


def track_take_in_noise(take: Callable[[int], Float32Array]) -> Contour:
    """Return the contour of `take` by SwiftF0, which costs 10 times NCCF and is more robust to noise."""
    return clean_contour(track_swiftf0([take(NEURAL_RATE_HZ)]))


def is_noisy(contour: Contour) -> bool:
    """Return whether the 5th percentile of `contour.level_db` is within `_MIN_CLEAN_RANGE_DB` of the 90th."""
    levels_db = np.sort(contour.level_db)
    return bool(levels_db[len(levels_db) * 9 // 10] - levels_db[len(levels_db) // 20] < _MIN_CLEAN_RANGE_DB)


def has_fast_notes(contour: Contour) -> bool:
    """Return whether the note rate of `contour` is higher than people hum, as on an instrument."""
    later, earlier = contour.pitch[_SUSTAIN_FRAMES:], contour.pitch[:-_SUSTAIN_FRAMES]
    sustained_pitch = later[(later > 0) & (np.abs(later - earlier) < _SUSTAIN_SEMITONES)]
    change_count = np.count_nonzero(np.abs(np.diff(sustained_pitch)) > _MIN_RANGE_SEMITONES)
    return bool(change_count > _MAX_HUM_CHANGES_PER_S * np.count_nonzero(contour.pitch) * contour.frame_s)


def track_hum(samples: Float32Array) -> Contour:
    """Return the cleaned NCCF contour of one voice in mono `samples` at `HUM_RATE_HZ`."""
    return clean_contour(track_nccf(samples, HUM_RATE_HZ))


def is_melody(hum: Contour) -> bool:
    """Return whether `hum` has distinct sustained notes, unlike a constant tone or resonant noise."""
    pitch = hum.pitch[hum.pitch > 0]
    if len(pitch) * hum.frame_s < _MIN_VOICED_S:
        return False
    sorted_pitch, intervals = (
        np.sort(pitch),
        np.sort(np.abs(pitch[_INTERVAL_LAG_FRAMES:] - pitch[:-_INTERVAL_LAG_FRAMES])),
    )
    has_range = sorted_pitch[-1 - _OUTLIER_FRAMES] - sorted_pitch[_OUTLIER_FRAMES] >= _MIN_RANGE_SEMITONES
    lower_quartile, median = intervals[len(intervals) // 4], intervals[len(intervals) // 2]
    has_sustained_notes = lower_quartile < _SUSTAIN_SEMITONES and median < _MAX_JITTER * pitch.std()
    return bool(has_range and (has_sustained_notes or np.median(np.abs(np.diff(pitch))) < _STEADY_SEMITONES))


def clean_contour(contour: Contour) -> Contour:
    """Return `contour` with a noise gate applied, short runs unvoiced and octave errors corrected."""
    pitch = _clean_pitch(contour.pitch, contour.level_db, _MIN_RUN_S / contour.frame_s)
    return Contour(pitch, contour.level_db, contour.frame_s)


@kernel
def _clean_pitch(raw_pitch: Float32Array, level_db: Float32Array, min_run_frames: float) -> Float32Array:
    """Return a cleaned copy of the MIDI pitches `raw_pitch`. Runs under `min_run_frames` become unvoiced."""
    pitch = raw_pitch.copy()
    levels = np.sort(level_db[pitch > 0])
    if len(levels) == 0:
        return pitch
    voice_db = levels[int(_VOICE_QUANTILE * len(levels))]
    gate_db = np.sort(level_db)[len(level_db) // 10] + _GATE_ABOVE_BACKGROUND_DB  # the lowest decile
    pitch[level_db < min(max(gate_db, voice_db - _MAX_GATE_DB), voice_db - _MIN_GATE_DB)] = 0
    voiced = np.sort(pitch[pitch > 0])
    median = voiced[len(voiced) // 2]
    start = 0
    for end in range(1, len(pitch) + 1):
        if end < len(pitch) and abs(pitch[end] - pitch[end - 1]) < _LEAP_SEMITONES:
            continue
        deviation = pitch[start:end].mean() - median
        if end - start < min_run_frames or abs(deviation) > _OUTLIER_SEMITONES + 12:
            pitch[start:end] = 0
        elif (
            abs(deviation) > _OUTLIER_SEMITONES
            and _compute_max_boundary_interval(pitch, start, end) > _OCTAVE_LEAP_SEMITONES
        ):
            pitch[start:end] -= 12 * np.sign(deviation) * (pitch[start] > 0)
        start = end
    return pitch


@kernel
def _compute_max_boundary_interval(pitch: Float32Array, start: int, end: int) -> float:
    """Return the larger interval, in semitones, into or out of the run `pitch[start:end]`.

    A melody reaches its extremes by smaller intervals than an octave error does.
    """
    before, after = pitch[:start][pitch[:start] > 0], pitch[end:][pitch[end:] > 0]
    entry_interval = abs(pitch[start] - before[-1]) if len(before) else 0.0
    return float(max(entry_interval, abs(pitch[end - 1] - after[0]) if len(after) else 0.0))
