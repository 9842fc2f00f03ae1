"""Two measures of similarity between melodies.

Pitch-class correlation detects one performance: the same key and tempo, at any time offset. Interval
n-grams of written melodies are also robust to a change of key, mode, tempo or rhythm.
"""

import numpy as np

from humdex.melody.line import Contour, Notes
from humdex.runtime.arrays import Float64Array

_FRAME_S = 0.064
_MAX_COMPARED_S = 1200  # Bounds the time of a comparison.
_PITCH_CLASS_COUNT = 12
_HARMONICS = np.arange(1, 7)
# Two encodings of a recording mostly give over 0.8, and different tunes of 16 notes under 0.4.
_MIN_CORRELATION = 0.5
_NGRAM_LENGTH = 5
_SCALE_DEGREE_COUNT = 7
_MAX_NGRAM_NOTES = 2000


def is_same_performance(first: Notes | Contour, second: Notes | Contour) -> bool:
    """Return whether the pitch classes correlate by `_MIN_CORRELATION` at some lag.

    The correlation is normalized over the length of the shorter melody.
    """
    short, long = sorted((_compute_phasors(first), _compute_phasors(second)), key=len)
    fft_size = 1 << (len(short) + len(long)).bit_length()
    spectrum = (np.fft.fft(long, fft_size, axis=0) * np.fft.fft(short, fft_size, axis=0).conj()).sum(axis=1)
    short_power, long_power = ((abs(phasors) ** 2).sum(axis=1) for phasors in (short, long))
    max_window_power = np.convolve(long_power, np.ones(len(short)), "valid").max()
    min_power = len(short) * len(_HARMONICS) / 20
    power = max(np.sqrt(short_power.sum() * max_window_power), min_power)
    return float(np.fft.ifft(spectrum).real.max() / power) >= _MIN_CORRELATION


def extract_interval_ngrams(notes: Notes) -> set[bytes]:
    """Return each sequence of `_NGRAM_LENGTH` intervals of `notes`, in diatonic steps as int8."""
    intervals = np.diff(notes.pitch[:_MAX_NGRAM_NOTES])
    steps = np.rint(intervals * _SCALE_DEGREE_COUNT / _PITCH_CLASS_COUNT).astype(np.int8).tobytes()
    return {steps[start : start + _NGRAM_LENGTH] for start in range(max(len(steps) - _NGRAM_LENGTH, 0) + 1)}


def compute_dice_coefficient(first: set[bytes], second: set[bytes]) -> float:
    """Return the overlap of two non-empty sets, from 0 (disjoint) to 1 (equal)."""
    return 2 * len(first & second) / (len(first) + len(second))


def _compute_phasors(melody: Notes | Contour) -> Float64Array:
    """Return complex phasors of the pitch class, with shape (frames, harmonics), and 0 where unvoiced.

    The product of two frames is highest for equal pitch classes, and about 0 a semitone or more apart.
    The mean is removed, so that two constant tones do not correlate.
    """
    contour = melody.to_contour(_FRAME_S) if isinstance(melody, Notes) else melody
    times_s = np.arange(0, max(min(contour.duration_s, _MAX_COMPARED_S), _FRAME_S), _FRAME_S)
    pitch = np.append(contour.pitch, 0).take((times_s / contour.frame_s + 0.5).astype(int), mode="clip")
    phasors = np.exp(2j * np.pi / _PITCH_CLASS_COUNT * np.outer(pitch, _HARMONICS))
    is_voiced = (pitch > 0)[:, None]
    return np.asarray((phasors - (phasors * is_voiced).sum(axis=0) / max(is_voiced.sum(), 1)) * is_voiced)
