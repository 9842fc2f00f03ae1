"""Melody extraction from polyphonic recordings, with a convolutional network.

For each frame, the network estimates the singer's f0, the note that the singer intends, the probability of a
note onset, and the lead, whether sung or played. Viterbi decoding turns each pitch output into a track. The
lead is retained only where nobody sings.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from humdex.audio.windows import iter_windows
from humdex.fitted import FITTED
from humdex.melody.line import MIN_HARMONIC_PITCH, Contour, TranscribedContour
from humdex.pitch import SILENCE_DB
from humdex.pitch.network_input import (
    BINS_PER_SEMITONE,
    FRAMES_PER_STEP,
    PITCH_BINS,
    SHORT_SPECTRA,
    SPECTRUM_BINS,
    convert_to_magnitudes,
    get_harmonic_bin,
    stream_spectra,
)
from humdex.pitch.network_output import (
    F0_LINE,
    LEAD_LINE,
    NOTE_LINE,
    ONSET_COLUMN,
    PITCH_COLUMNS,
    SILENCE_COLUMN,
)
from humdex.pitch.swiftf0 import NEURAL_FRAME_S
from humdex.pitch.viterbi import TransitionCosts, find_viterbi_path
from humdex.runtime.arrays import Float32Array
from humdex.runtime.inference import run_network


class DecodingCosts(NamedTuple):
    """The Viterbi costs of one network output, as negative log probabilities."""

    unvoiced: float
    transitions: TransitionCosts


_WINDOW_STEPS = 960  # About 30 s.
_CONTEXT_STEPS = 48
_CANDIDATE_COUNT = 3
# A missed note costs a search more than a false one, hence the cost of an unvoiced frame.
_F0_COSTS = DecodingCosts(0.6, TransitionCosts(per_semitone=0.6, max_leap=6.0, voicing_change=1.2))
_NOTE_COSTS = DecodingCosts(1.0, TransitionCosts(per_semitone=0.6, max_leap=3.0, voicing_change=1.2))
# Tuned on searches among rendered arrangements, other than those that are measured.
_LEAD_COSTS = DecodingCosts(3.5, TransitionCosts(per_semitone=0.2, max_leap=2.0, voicing_change=0.6))
# In this quantile of its frames, music gives one pitch more than this probability. Noise stays below 0.2.
_CLEAR_FRAME_QUANTILE = 0.98
_MIN_CLEAR_PROBABILITY = 0.22
_SINGING_WINDOW_S = 6.0  # Longer than a rest between two sung phrases.
_MIN_SUNG_FRACTION = 0.25
_REGISTER_WINDOW_S = 4.8
_OUTLIER_SEMITONES = 9.0
_LEAP_SEMITONES = 3.0
_MAX_OUTLIER_S = 0.8
_MIN_NOTE_S = 0.07
_HARMONIC_BINS = np.array([get_harmonic_bin(harmonic) for harmonic in range(1, 6)])
_FULL_SCALE_DB = 60  # The approximate level of a full-scale tone in the spectra.


def track_recording(blocks: Iterable[Float32Array]) -> tuple[TranscribedContour, Contour]:
    """Return the singer's and the lead instrument's contours for consecutive `blocks` at `NEURAL_RATE_HZ`.

    A block is mono, shape (samples,), or holds the mid and side channels, shape (samples, 2).
    """
    tracks = [np.zeros((7, 0), np.float32)]
    tracks += (_decode_window(*window)[:, core] for *window, core in stream_probabilities(blocks))
    f0, f0_db, note_pitch, onset, singing, lead, lead_db = np.concatenate(tracks, axis=1)
    lead *= uniform_filter1d(singing, round(_SINGING_WINDOW_S / NEURAL_FRAME_S)) < _MIN_SUNG_FRACTION
    return (
        TranscribedContour(_remove_outliers(f0), f0_db, NEURAL_FRAME_S, _remove_outliers(note_pitch), onset),
        Contour(_remove_outliers(lead), lead_db, NEURAL_FRAME_S),
    )


def stream_probabilities(
    blocks: Iterable[Float32Array],
) -> Iterator[tuple[Float32Array, Float32Array, slice]]:
    """Yield (network output, each frame's spectrum, core frames) for overlapping windows of `blocks`."""
    for window, core in iter_windows(stream_spectra(blocks), length=_WINDOW_STEPS, context=_CONTEXT_STEPS):
        even_window = np.pad(window, ((0, len(window) % 2), (0, 0), (0, 0)))
        (probabilities,) = run_network(FITTED / "melody.onnx", even_window[None])
        spectra = window[:, SHORT_SPECTRA].reshape(-1, SPECTRUM_BINS)
        core_frames = slice(FRAMES_PER_STEP * core.start, FRAMES_PER_STEP * core.stop)
        yield probabilities[:, : len(spectra)], spectra, core_frames


def _decode_window(probabilities: Float32Array, spectra: Float32Array) -> Float32Array:
    """Return the rows: f0, its level, note pitch, onset, singing probability, lead, and its level."""
    f0 = _decode_pitch(probabilities[F0_LINE], _F0_COSTS)
    lead = _decode_pitch(probabilities[LEAD_LINE], _LEAD_COSTS)
    voicing = 1 - probabilities[:, :, SILENCE_COLUMN]
    tracks = (
        f0,
        _measure_level_db(f0, voicing[F0_LINE], spectra),
        _decode_pitch(probabilities[NOTE_LINE], _NOTE_COSTS),
        probabilities[NOTE_LINE, :, ONSET_COLUMN],
        voicing[F0_LINE],
        lead,
        _measure_level_db(lead, voicing[LEAD_LINE], spectra),
    )
    return np.array(tracks, np.float32)


def _decode_pitch(probabilities: Float32Array, costs: DecodingCosts) -> Float32Array:
    """Return the MIDI pitch of each frame of one network output, or zeros if no frames have a clear pitch."""
    peak_probabilities = probabilities[:, PITCH_COLUMNS].max(axis=1)
    if np.quantile(peak_probabilities, _CLEAR_FRAME_QUANTILE) <= _MIN_CLEAR_PROBABILITY:
        return np.zeros(len(probabilities), np.float32)
    return find_viterbi_path(*select_pitch_candidates(probabilities, costs.unvoiced), costs.transitions)


def select_pitch_candidates(
    probabilities: Float32Array, unvoiced_cost: float
) -> tuple[Float32Array, Float32Array]:
    """Return the pitches and the costs of silence and of each frame's strongest peaks."""
    padded = np.pad(probabilities[:, PITCH_COLUMNS], ((0, 0), (1, 1)))
    below, center, above = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    mass = (below + center + above) * ((center > below) & (center >= above)) + 1e-9
    peaks = np.argpartition(mass, -_CANDIDATE_COUNT, axis=1)[:, -_CANDIDATE_COUNT:]
    mass, skew = (np.take_along_axis(values, peaks, axis=1) for values in (mass, above - below))
    pitch = MIN_HARMONIC_PITCH + (peaks + (skew / mass).clip(-1, 1)) / BINS_PER_SEMITONE
    silence = probabilities[:, SILENCE_COLUMN, None]
    cost = np.hstack([unvoiced_cost - np.log(silence + 1e-9), -np.log(mass)])
    return np.hstack([0 * silence, pitch]).astype(np.float32), cost.astype(np.float32)


def _measure_level_db(pitch: Float32Array, voicing: Float32Array, spectra: Float32Array) -> Float32Array:
    """Return the level of the harmonics of `pitch` in `spectra`, scaled by the `voicing` probability."""
    bins = np.rint((pitch - MIN_HARMONIC_PITCH) * BINS_PER_SEMITONE).astype(int).clip(0, PITCH_BINS - 1)
    partials = convert_to_magnitudes(np.take_along_axis(spectra, bins[:, None] + _HARMONIC_BINS, axis=1))
    power = (partials**2).sum(axis=1) * voicing**2 * (pitch > 0)
    return np.asarray((10 * np.log10(power + 1e-9) - _FULL_SCALE_DB).clip(SILENCE_DB, 0), np.float32)


def _remove_outliers(pitch: Float32Array) -> Float32Array:
    """Silence very short runs of `pitch`, and short runs far from its running median, such as a bass fill."""
    is_voiced = pitch > 0
    if not is_voiced.any():
        return pitch
    register = median_filter(pitch[is_voiced], round(_REGISTER_WINDOW_S / NEURAL_FRAME_S))
    deviations = np.zeros_like(pitch)
    deviations[is_voiced] = pitch[is_voiced] - register
    run_indices = np.cumsum(np.abs(np.diff(pitch, prepend=pitch[0])) > _LEAP_SEMITONES)
    frame_counts = np.bincount(run_indices)
    is_far = np.abs(np.bincount(run_indices, deviations)) > _OUTLIER_SEMITONES * frame_counts
    is_retained = frame_counts * NEURAL_FRAME_S >= np.where(is_far, _MAX_OUTLIER_S, _MIN_NOTE_S)
    return np.asarray(pitch * is_retained[run_indices], np.float32)
