"""The scorer network's input: per-frame features of an aligned hum and song.

No feature identifies the song. The constants only scale each feature to about unit size, so changing one
requires retraining the scorer.
"""

from typing import NamedTuple

import numpy as np

from humdex.index.frames import Frames
from humdex.index.packing import (
    FULL_ONSET,
    SOUNDING,
    VOID,
    sum_onsets_between,
    unpack_semitones,
    unpack_state,
)
from humdex.index.segment import Segment
from humdex.melody.line import SourceType
from humdex.runtime.arrays import Float32Array, Float64Array, Int64Array
from humdex.runtime.jit import kernel


class ScorerFeatures(NamedTuple):
    """The features of one frame. An error is the hum's pitch minus the song's, in a common key."""

    is_hummed: float
    voicing: float
    trust: float
    hum_onset: float
    hum_pitch: float
    hum_step: float
    error: float
    local_error: float  # Relative to a key that follows the singer's drift.
    local_error_size: float
    chroma_error_size: float  # Modulo an octave.
    unwarped_error_size: float  # Along the least-squares line through the path.
    scaled_error_size: float  # With the song's intervals scaled down by `shrinking`.
    shrinking: float
    advance: float
    lag: float  # How far the path is behind its least-squares line.
    song_pitch: float
    song_step: float
    song_onset: float
    is_silent: float
    is_void: float
    is_mix: float
    is_solo: float


SCORER_FEATURE_COUNT = len(ScorerFeatures._fields)
_FIRST_SONG_FEATURE = ScorerFeatures._fields.index("song_pitch")
LEAD_IN_FRAMES = 12
"""The number of song frames before the hum's start that the network receives."""
NETWORK_STRIDE = 4
MAX_SCORED_FRAMES = 172  # Eleven seconds: the longest hums that the scorer is trained on.

# A frame has a low but nonzero weight where the song rests or the note model's trust is low.
_RESTING_WEIGHT = 0.1
_UNTRUSTED_WEIGHT = 0.15
_MIN_WEIGHT = 1e-4
_NO_DRIFT_WEIGHT = 1.0
# Error caps in semitones, so that one wrong note or octave cannot shift the key.
_KEY_CAPS = (3.0, 1.5, 1.0, 1.0)
_DRIFT_CAP = 1.5
_DRIFT_FRAMES = 10
_PITCH_SCALE = 6.0
_LAG_SCALE = 3.0
_SHRINKING_GAIN = 4.0
_SHRINKING_CAP = 3.0
_NO_SHRINKING_WEIGHT = 1.0
_MAX_SHRINKING = 0.6
_MIN_STEP = 0.4
_MAX_STEP = 2.7


@kernel
def fit_straight_line(path: Float64Array) -> tuple[float, float]:
    """Return the start and step of the least-squares seed for `path`, shape (hum frames,)."""
    middle, mean, slope = (len(path) - 1) / 2, path.mean(), 0.0
    for row in range(len(path)):
        slope += (row - middle) * (path[row] - mean)
    step = min(max(12 * slope / max(len(path) ** 3 - len(path), 1), _MIN_STEP), _MAX_STEP)
    return mean - (middle + 0.5) * step, step


@kernel
def compute_scorer_features(
    segment: Segment, lines: Int64Array, paths: Float64Array, hum: Frames
) -> tuple[Float32Array, Float32Array]:
    """Return the scorer's features and the key offset for each of the DTW `paths`.

    `paths` has shape (paths, hum frames), and `lines` gives each path's line index. The features have shape
    (paths, frames, `SCORER_FEATURE_COUNT`), where the frames are the lead-in, the hum's frames, and zero
    padding to a multiple of `NETWORK_STRIDE`. A key offset is the hum's pitch minus the song's
    median-relative pitch, in semitones.
    """
    count, frames = len(hum.pitch), segment.frames
    row_count = LEAD_IN_FRAMES + count + -count % NETWORK_STRIDE
    features = np.zeros((len(lines), row_count, SCORER_FEATURE_COUNT), np.float32)
    key_offsets = np.empty(len(lines), np.float32)
    song, errors = np.empty(LEAD_IN_FRAMES + count + 1, np.int16), np.empty(count, np.float32)
    weights, mean_pitch = np.empty(count, np.float32), hum.pitch.mean()
    for index in range(len(lines)):
        before, end = segment.line_starts[lines[index]] - 1, segment.line_starts[lines[index] + 1] - 1
        path, origin = paths[index], segment.origins[lines[index]]
        start, step = fit_straight_line(path)
        for sample in range(len(song)):
            row = sample - LEAD_IN_FRAMES - 1
            song[sample] = frames[min(max(int(path[max(row, 0)] + min(row, 0) * step), before), end)]
        for row in range(count):
            frame = song[row + LEAD_IN_FRAMES + 1]
            state_weight = (
                1.0 if unpack_state(frame) == SOUNDING else _RESTING_WEIGHT * (unpack_state(frame) != VOID)
            )
            weights[row] = (
                state_weight * hum.voicing[row] * (_UNTRUSTED_WEIGHT + hum.trust[row]) + _MIN_WEIGHT
            )
            errors[row] = hum.pitch[row] - unpack_semitones(frame)
        key_offsets[index] = key_offset = _subtract_key_offset(errors, weights)
        song_mean_pitch, shrinking = _estimate_shrinking(hum.pitch, errors, weights)
        window_error = window_weight = 0.0
        for row in range(-max(LEAD_IN_FRAMES, _DRIFT_FRAMES), count):
            for edge, sign in ((row + _DRIFT_FRAMES, 1), (row - _DRIFT_FRAMES - 1, -1)):  # A sliding sum.
                if 0 <= edge < count:
                    window_error += sign * weights[edge] * min(max(errors[edge], -_DRIFT_CAP), _DRIFT_CAP)
                    window_weight += sign * weights[edge]
            earlier, frame = song[row + LEAD_IN_FRAMES], song[row + LEAD_IN_FRAMES + 1]
            hum_row, previous_row, is_in_line = max(row, 0), max(row - 1, 0), unpack_state(frame) != VOID
            local = (errors[hum_row] - window_error / (window_weight + _NO_DRIFT_WEIGHT)) * is_in_line
            straight = start + (hum_row + 0.5) * step
            unwarped = (
                hum.pitch[hum_row]
                - key_offset
                - unpack_semitones(frames[min(max(int(straight), before), end)])
            )
            scaled = errors[hum_row] + shrinking * (hum.pitch[hum_row] - errors[hum_row] - song_mean_pitch)
            frame_features = ScorerFeatures(
                1.0,
                np.float64(hum.voicing[hum_row]),
                np.float64(hum.trust[hum_row]),
                2.0 * hum.onset[hum_row],
                (hum.pitch[hum_row] - mean_pitch) / _PITCH_SCALE,
                _apply_softsign(hum.pitch[hum_row] - hum.pitch[previous_row]),
                _apply_softsign(errors[hum_row] * is_in_line),
                _apply_softsign(local),
                abs(_apply_softsign(2 * local)),
                abs(_apply_softsign(local - 12 * np.floor(local / 12 + 0.5))),
                abs(_apply_softsign(unwarped * is_in_line)),
                abs(_apply_softsign(2 * scaled * is_in_line)),
                _SHRINKING_GAIN * shrinking,
                (path[hum_row] - path[previous_row]) / step - (row > 0),
                _apply_softsign((straight - path[hum_row]) / step / _LAG_SCALE),
                unpack_semitones(frame) / _PITCH_SCALE,
                _apply_softsign(
                    (unpack_semitones(frame) - unpack_semitones(earlier))
                    * (is_in_line and unpack_state(earlier) != VOID)
                ),
                2 * min(sum_onsets_between(earlier, frame) / FULL_ONSET, 1.0) * is_in_line,
                1.0 * (unpack_state(frame) != SOUNDING),
                1.0 - is_in_line,
                1.0 * (origin == SourceType.MIX),
                1.0 * (origin == SourceType.SOLO),
            )
            for field in range(SCORER_FEATURE_COUNT):
                features[index, row + LEAD_IN_FRAMES, field] = frame_features[field]
        features[index, :LEAD_IN_FRAMES, :_FIRST_SONG_FEATURE] = 0
    return features, key_offsets


@kernel
def _apply_softsign(semitones: float) -> float:
    """Map `semitones` to the range (-2, 2), with the steepest slope at 0."""
    return 2 * semitones / (1.5 + abs(semitones))


@kernel
def _estimate_shrinking(
    hum_pitch: Float32Array, errors: Float32Array, weights: Float32Array
) -> tuple[float, float]:
    """Return the song's mean pitch in the hum's key, and the fraction by which the hum shrinks intervals.

    All arguments have shape (hum frames,). `hum_pitch` and `errors` are in semitones.
    """
    total_weight = pitch_sum = covariance = variance = 0.0
    for row in range(len(errors)):
        total_weight = total_weight + weights[row]
        pitch_sum = pitch_sum + weights[row] * (hum_pitch[row] - errors[row])
    for row in range(len(errors)):
        deviation = hum_pitch[row] - errors[row] - pitch_sum / total_weight
        covariance -= weights[row] * deviation * min(max(errors[row], -_SHRINKING_CAP), _SHRINKING_CAP)
        variance += weights[row] * (deviation * deviation + _NO_SHRINKING_WEIGHT)
    return pitch_sum / total_weight, min(max(covariance / variance, -_MAX_SHRINKING), _MAX_SHRINKING)


@kernel
def _subtract_key_offset(errors: Float32Array, weights: Float32Array) -> float:
    """Subtract the robust weighted mean of `errors` from them in place, and return it, in semitones."""
    key_offset, total_weight = 0.0, weights.sum()
    for cap in (np.inf, *_KEY_CAPS):
        shift = 0.0
        for row in range(len(errors)):
            shift += weights[row] * min(max(errors[row] - key_offset, -cap), cap)
        key_offset += shift / float(total_weight)
    errors -= key_offset
    return key_offset
