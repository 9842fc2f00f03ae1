"""Align a karaoke chart with an excerpt of its recording, by one lag and one key, to label each frame."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.ndimage import convolve1d, uniform_filter1d

from humdex.melody.line import MIN_HARMONIC_PITCH
from humdex.pitch.network_input import BINS_PER_SEMITONE, OCTAVE_BINS, PITCH_BINS
from humdex.pitch.network_output import PITCH_COLUMNS, SILENCE_COLUMN
from humdex.pitch.swiftf0 import NEURAL_FRAME_S
from humdex.runtime.arrays import Float32Array, Int64Array
from training.data.scores import OFFSET, ONSET, PITCH

# All set by judgement.
LEGATO_S = 0.1
"""Charts end a note early, so each is extended by this much, up to the next onset."""
OUTLIER_FRACTION = 0.25
VOICED_FRACTION = 0.65
TOLERANCE_SEMITONES = 0.75
MIN_NOTE_FRAMES = 250
MIN_AGREEMENT = 0.45
"""The fraction of a chart's note frames in which the network must find the chart's chroma."""
MIN_LOCAL_AGREEMENT = 0.25
AGREEMENT_FRAMES = 250
SAME_OCTAVE_BONUS = 0.3
REST = -1


class ChartAlignment(NamedTuple):
    """A chart on the time axis of an excerpt. Frame labels are NaN where the chart does not fit the audio."""

    pitch: Float32Array
    """For each 16 ms frame: MIDI semitones, or 0 in a rest."""
    onset: Float32Array
    """For each frame: 1 where a note starts, else 0."""


def align_chart(notes: Float32Array, probabilities: Float32Array) -> ChartAlignment | None:
    """Label the frames of `probabilities`, one line of the network's output. Return None if no lag fits."""
    frame_count = len(probabilities)
    note_indices = np.pad(rasterize_notes(notes), frame_count // 2, constant_values=REST)
    lag, key = find_lag_and_key(notes, note_indices, probabilities)
    note_indices = note_indices[lag : lag + frame_count]
    pitch = np.where(note_indices == REST, 0, notes[note_indices, PITCH] + key)
    is_note = (note_indices != REST) & np.isfinite(pitch)
    errors = compute_chroma_errors(estimate_pitch(probabilities), pitch)
    agrees = is_note & (abs(errors) < TOLERANCE_SEMITONES)
    if is_note.sum() < MIN_NOTE_FRAMES or agrees.sum() < MIN_AGREEMENT * is_note.sum():
        return None
    pitch[is_note] += np.median(errors[agrees])
    pitch[is_note] += choose_octaves(pitch[is_note], note_indices[is_note], probabilities[is_note])
    onset = (note_indices != REST) & (np.diff(note_indices, prepend=note_indices[0]) != 0)
    is_sung = is_note | (probabilities[:, SILENCE_COLUMN] < 0.5)
    agreement, singing = uniform_filter1d(np.array([agrees, is_sung], float), AGREEMENT_FRAMES)
    # Singing that the chart lacks, or another melody, as when the excerpt is aligned with another chorus.
    is_unknown = (agreement < MIN_LOCAL_AGREEMENT * singing) & (singing > MIN_LOCAL_AGREEMENT)
    return ChartAlignment(*np.where(is_unknown, np.nan, [pitch, onset]).astype(np.float32))


def rasterize_notes(notes: Float32Array) -> Int64Array:
    """Return the index of the note in each frame from the first onset, or `REST`."""
    times_s = np.arange(notes[0, ONSET], notes[-1, OFFSET] + LEGATO_S, NEURAL_FRAME_S)
    indices = (np.searchsorted(notes[:, ONSET], times_s + NEURAL_FRAME_S / 2) - 1).clip(0)
    return np.where(times_s < notes[indices, OFFSET] + LEGATO_S, indices, REST)


def find_lag_and_key(
    notes: Float32Array, note_indices: Int64Array, probabilities: Float32Array
) -> tuple[int, float]:
    """Return the offset into `note_indices` and the transposition, in semitones, of maximum likelihood."""
    pitches = np.pad(probabilities[:, PITCH_COLUMNS], ((0, 0), (0, -PITCH_BINS % OCTAVE_BINS)))
    chroma = pitches.reshape(len(pitches), -1, OCTAVE_BINS).sum(axis=1)
    chroma = convolve1d(chroma, [0.25, 0.5, 0.25], mode="wrap")
    note_scores = np.log(OUTLIER_FRACTION + (1 - OUTLIER_FRACTION) * chroma * OCTAVE_BINS / VOICED_FRACTION)
    silence = probabilities[:, SILENCE_COLUMN]
    rest_scores = np.log(OUTLIER_FRACTION + (1 - OUTLIER_FRACTION) * silence / (1 - VOICED_FRACTION))
    chart_bins = (notes[note_indices, PITCH] - MIN_HARMONIC_PITCH) * BINS_PER_SEMITONE % OCTAVE_BINS
    is_rest = note_indices == REST
    chart = ((chart_bins[:, None] == np.arange(OCTAVE_BINS)) & ~is_rest[:, None]).astype(np.float32)
    shape = scipy.fft.next_fast_len(len(chart)), OCTAVE_BINS
    # The 2-D correlation is circular in chroma, so its second axis is the transposition.
    scores = scipy.fft.irfft2(
        scipy.fft.rfft2(chart, shape) * scipy.fft.rfft2(note_scores, shape).conj(), shape
    )
    rests = scipy.fft.rfft(is_rest, shape[0]) * scipy.fft.rfft(rest_scores, shape[0]).conj()
    scores += scipy.fft.irfft(rests, shape[0])[:, None]
    lag, shift_bins = divmod(int(scores[: len(chart) - len(probabilities) + 1].argmax()), OCTAVE_BINS)
    return lag, (-shift_bins % OCTAVE_BINS) / BINS_PER_SEMITONE


def estimate_pitch(probabilities: Float32Array) -> Float32Array:
    """Return each frame's pitch in semitones: the centroid of the highest bin and its two neighbours."""
    pitches = probabilities[:, PITCH_COLUMNS]
    bins = (pitches.argmax(axis=1)[:, None] + np.arange(-1, 2)).clip(0, PITCH_BINS - 1)
    centroids = np.average(bins, axis=1, weights=np.take_along_axis(pitches, bins, axis=1) + 1e-9)
    return np.asarray(MIN_HARMONIC_PITCH + centroids / BINS_PER_SEMITONE, np.float32)


def compute_chroma_errors(estimate: Float32Array, reference: Float32Array) -> Float32Array:
    """Return `estimate - reference` in semitones, ignoring octaves."""
    return np.asarray((estimate - reference + 6) % 12 - 6, np.float32)


def compute_chroma_accuracy(probabilities: Float32Array, targets: Float32Array) -> float:
    """Return the fraction of frames in which the peaks of `probabilities` and `targets` have one chroma."""
    errors = compute_chroma_errors(estimate_pitch(probabilities), estimate_pitch(targets))
    return float(np.mean(abs(errors) < TOLERANCE_SEMITONES))


def choose_octaves(pitch: Float32Array, note_indices: Int64Array, probabilities: Float32Array) -> Int64Array:
    """Return the semitones to add to each frame. A note leaves the clip's octave only on clear evidence."""
    shifts = 12 * np.arange(-8, 5)
    bins = np.rint((pitch[:, None] + shifts - MIN_HARMONIC_PITCH) * BINS_PER_SEMITONE).astype(int)
    nearby = convolve1d(probabilities[:, PITCH_COLUMNS], np.ones(5), mode="constant")
    masses = np.take_along_axis(nearby, bins.clip(0, PITCH_BINS - 1), axis=1)
    masses *= (bins >= 0) & (bins < PITCH_BINS)
    masses[:, masses.sum(axis=0).argmax()] += SAME_OCTAVE_BONUS
    note_masses = np.zeros((note_indices.max() + 1, len(shifts)))
    np.add.at(note_masses, note_indices, masses)
    return np.asarray(shifts[note_masses.argmax(axis=1)[note_indices]])
