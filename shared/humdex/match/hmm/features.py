"""The paper's 100 features for each frame, and two more: whether the frame sounds, and a note's onset."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from humdex.index.frames import FRAME_S, to_frames
from humdex.melody.line import HARMONIC_BAND_COUNT, MAX_HARMONIC_SUM, AnalysedContour, Contour, Notes
from humdex.pitch.constrained_nccf import apply_pitch_constraints
from humdex.runtime.arrays import Float32Array

# The groups: pitch, its two derivatives, three derivatives of energy, the harmonic sum with its derivative,
# voicing, and onset.
GROUP_SIZES = (1, 2, 3, 2 * HARMONIC_BAND_COUNT, 1, 1)
PITCH, _DELTAS, _ENERGY, _HARMONICS, SOUNDING, ONSET, FEATURE_COUNT = accumulate(GROUP_SIZES, initial=0)
DELTAS = slice(_DELTAS, _ENERGY)
ENERGY = slice(_ENERGY, _HARMONICS)
HARMONICS = slice(_HARMONICS, SOUNDING)
_PAUSE_DB = 25.0  # A frame this far below the loudest has zero energy.
_ENERGY_SMOOTHING_FRAMES = 2
_ONSET_SPREAD = (0.5, 1, 0.5)  # An onset may be one frame early or late.


class Features(NamedTuple):
    """Per frame: a row of `values`, the `trust` in its pitch (0 to 1), and its time in the source."""

    values: Float32Array
    trust: Float32Array
    times_s: Float32Array


def extract_features(
    melody: Notes | Contour, *, quantized: bool, start_s: float = 0.0, end_s: float = np.inf
) -> Features:
    """Return the features of `melody` from `start_s` to `end_s`, on the frames of `to_frames`.

    The values have shape (frames, `FEATURE_COUNT`). A pause holds the last pitch. `quantized` rounds the
    pitch to semitones.
    """
    first = int(max(start_s, 0) / FRAME_S)
    excerpt = _slice_melody(melody, first * FRAME_S, min(end_s, melody.duration_s + 1))
    frames = to_frames(excerpt)
    values = np.zeros((len(frames.pitch), FEATURE_COUNT), np.float32)
    times_s = ((first + frames.source_frame) * FRAME_S).astype(np.float32)
    if not len(values):
        return Features(values, frames.trust, times_s)
    sounding = apply_pitch_constraints(frames.pitch, frames.voicing > 0, frame_s=FRAME_S)
    pitch = frames.pitch[np.maximum.accumulate(np.where(sounding, np.arange(len(values)), sounding.argmax()))]
    values[:, PITCH] = quantize_pitch(pitch) if quantized else pitch
    values[:, DELTAS] = _compute_derivatives(values[:, PITCH], 2)
    contour = excerpt.to_contour(FRAME_S) if isinstance(excerpt, Notes) else excerpt
    contour_indices = ((frames.source_frame + 0.5) * FRAME_S / contour.frame_s).astype(int)
    values[:, ENERGY] = _compute_derivatives(
        _compute_energy(contour.level_db.take(contour_indices, mode="clip"), sounding), 3
    )
    if isinstance(melody, AnalysedContour) and len(melody.harmonic_sums):
        sums = melody.harmonic_sums.take(first + frames.source_frame, axis=0, mode="clip") / MAX_HARMONIC_SUM
        sums *= sounding[:, None]
        values[:, HARMONICS] = np.hstack([sums, np.diff(sums, axis=0, prepend=sums[:1])])
    values[:, SOUNDING], values[:, ONSET] = sounding, np.convolve(frames.onset, _ONSET_SPREAD)[1:-1]
    return Features(values, frames.trust * sounding, times_s)


def quantize_pitch(pitch: Float32Array) -> Float32Array:
    """Round `pitch` to whole semitones of the singer's own tuning."""
    tuning = np.angle(np.exp(2j * np.pi * pitch).sum()) / (2 * np.pi)
    return np.asarray(np.rint(pitch - tuning) + tuning, np.float32)


def transpose_features(values: Float32Array, semitones: float) -> Float32Array:
    """Return `values`, shape (..., `FEATURE_COUNT`), with pitch and harmonic sum shifted by `semitones`."""
    transposed = values.copy()
    transposed[..., PITCH] += semitones
    source = np.arange(HARMONIC_BAND_COUNT) - round(semitones)
    for first in (HARMONICS.start, HARMONICS.start + HARMONIC_BAND_COUNT):
        bands = values[..., first : first + HARMONIC_BAND_COUNT].take(source, axis=-1, mode="clip")
        transposed[..., first : first + HARMONIC_BAND_COUNT] = bands * (
            (source >= 0) & (source < HARMONIC_BAND_COUNT)
        )
    return transposed


def _slice_melody(melody: Notes | Contour, start_s: float, end_s: float) -> Notes | Contour:
    """Return `melody` from `start_s` to `end_s`, with times relative to `start_s`."""
    if isinstance(melody, Notes):
        is_inside = (melody.offset_s > start_s) & (melody.onset_s < end_s)
        onset_s, offset_s = (
            times[is_inside].clip(start_s, end_s) - start_s for times in (melody.onset_s, melody.offset_s)
        )
        return Notes(onset_s, offset_s, melody.pitch[is_inside])
    frames = slice(round(start_s / melody.frame_s), round(end_s / melody.frame_s))
    return Contour(melody.pitch[frames], melody.level_db[frames], melody.frame_s)


def _compute_energy(level_db: Float32Array, sounding: NDArray[np.bool_]) -> Float32Array:
    """Return `level_db` smoothed and normalized. Frames that are not `sounding` count as pauses."""
    above_pause = (level_db - level_db.max() + _PAUSE_DB).clip(0) * sounding
    smooth = uniform_filter1d(above_pause, _ENERGY_SMOOTHING_FRAMES)
    return np.asarray((smooth - smooth.mean()) / (smooth.std() + 1), np.float32)


def _compute_derivatives(series: Float32Array, count: int) -> Float32Array:
    """Return the first `count` derivatives of `series` by central differences, shape (frames, `count`)."""
    columns = []
    for _ in range(count):
        padded = np.concatenate([series[:1], series, series[-1:]])
        series = np.asarray((padded[2:] - padded[:-2]) / 2, np.float32)
        columns.append(series)
    return np.stack(columns, axis=1)
