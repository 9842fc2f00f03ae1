"""A melody's HMM, built from one reference or trained on several hums of the same passage.

Features are scaled by the constant `DEVIATIONS`, so an untrained state's deviation is 1.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from humdex.index.frames import FRAME_S, to_frames
from humdex.index.segment import LOOPED_BELOW_S, IndexedLine, pack_lines
from humdex.match.candidates import score_candidates
from humdex.match.hmm.bakis import Hmm, compute_log_likelihood, train_baum_welch
from humdex.match.hmm.features import PITCH, SOUNDING, Features, extract_features, transpose_features
from humdex.match.hmm.variants import DEVIATIONS, MAX_DEVIATIONS, Variant
from humdex.match.pruning import find_best_seed_in_line, get_band_frames, load_matchers
from humdex.match.strategy import StoredLine
from humdex.melody.codec import decode_melody
from humdex.melody.line import AnalysedContour, Contour, Line, Notes, SourceType
from humdex.runtime.arrays import Float32Array, Float64Array, Int64Array

_MARGIN_S = 1.5  # How far the HMM's states extend beyond the aligned span.
_START_FRAMES = 4.0  # How far the initial state may be from the aligned start.
_MIN_BEAT_S = 0.25  # 240 bpm.
_MAX_BEAT_S = 1.3  # 46 bpm. A longer gap is treated as having no beats.
# The transition probabilities of a state that lasts one frame.
_STAY_PROBABILITY = 0.12
_SKIP_PROBABILITY = 0.12
_LONG_SKIP_PROBABILITY = 0.002
_GARBAGE_DEVIATION = 2.5  # Wide enough to cover any tune, and therefore to fit none well.
# A different passage's best log likelihood is worse than this fraction of the background's.
_SAME_PASSAGE_COST = 0.45
_HUMS_PER_MIXTURE = 2
_SPLIT_SEMITONES = 0.4
_MAX_TRAINED_S = 60.0  # Training time is quadratic in the length.
_BACKGROUND_SHIFTS = 8


class AlignedSpan(NamedTuple):
    """A row of `Alignments.span`: the position of a hum in a line. `transpose` is in semitones."""

    start_s: float
    end_s: float
    transpose: float
    tempo_ratio: float


class MelodyModel(NamedTuple):
    """An HMM over all features in its line's key and tempo, with the times of its states and of the beats."""

    hmm: Hmm
    times_s: Float32Array
    beats_s: Float32Array


def build_sparse_model(
    melody: Notes | Contour, variant: Variant, *, start_s: float = 0.0, end_s: float = np.inf
) -> MelodyModel:
    """Return the paper's sparse-data model of `melody` from `start_s` to `end_s`, plus a margin.

    Each frame is a state with one Gaussian, constant deviations and constant transitions.
    """
    start_s, end_s = start_s - _MARGIN_S, end_s + _MARGIN_S
    values, _, times_s = extract_features(melody, quantized=variant.quantized, start_s=start_s, end_s=end_s)
    means, ones = values[:, None], np.ones(len(values), np.float32)
    hmm = Hmm(means, np.ones_like(means), ones[:, None], _build_transitions(ones))
    if variant.eighth_notes and isinstance(melody, AnalysedContour):
        return MelodyModel(hmm, times_s, melody.beats_s)
    return MelodyModel(hmm, times_s, np.empty(0, np.float32))


@lru_cache(maxsize=256)
def train_model(base_line: StoredLine, other_lines: tuple[StoredLine, ...], variant: Variant) -> MelodyModel:
    """Return the model of the hum `base_line`, trained on the `other_lines` of the same passage."""
    melody = decode_melody(base_line.blob)
    model = build_sparse_model(melody, variant)
    if melody.duration_s > _MAX_TRAINED_S:
        return model
    segment, _ = pack_lines([IndexedLine(0, 0, Line(melody, SourceType.SOLO))])
    base_features, costs = extract_features(melody, quantized=variant.quantized), load_matchers().clear.costs
    examples = [(variant.to_observations(base_features), _build_initial_probabilities(model.times_s, 0))]
    for other_melody in (decode_melody(line.blob) for line in other_lines):
        if (
            other_melody.duration_s > _MAX_TRAINED_S
            or len((frames := to_frames(other_melody)).pitch) * FRAME_S < 1
        ):
            continue
        seeds = find_best_seed_in_line(segment, frames, costs, band=get_band_frames(frames))
        for span in score_candidates(segment, seeds, frames, costs).span.tolist():
            aligned_span = AlignedSpan(*span)
            hum = extract_features(other_melody, quantized=variant.quantized)
            likelihood = compute_frame_log_likelihood(model, hum, aligned_span, variant)
            if likelihood >= _SAME_PASSAGE_COST * compute_background_log_likelihood(hum, variant):
                rows = np.arange(0.5, len(hum.values), 1 / aligned_span.tempo_ratio).astype(int)
                hum = Features._make(column[rows] for column in hum)
                hum = hum._replace(values=transpose_features(hum.values, -aligned_span.transpose))
                examples.append(
                    (
                        variant.to_observations(hum),
                        _build_initial_probabilities(model.times_s, aligned_span.start_s),
                    )
                )
    if len(examples) == 1:
        return model
    prior = _split_components(model.hmm, min(variant.mixtures, len(examples) // _HUMS_PER_MIXTURE))
    trained = train_baum_welch(_add_garbage_state(prior, variant), examples, max_deviations=MAX_DEVIATIONS)
    trained = Hmm._make(column[:-1] for column in trained)
    means, deviations, is_selected = prior.means.copy(), prior.deviations.copy(), variant.get_weights() > 0
    means[..., is_selected] = trained.means * DEVIATIONS[is_selected]
    deviations[..., is_selected] = trained.deviations
    return model._replace(hmm=trained._replace(means=means, deviations=deviations))


def compute_frame_log_likelihood(
    model: MelodyModel, hum: Features, aligned_span: AlignedSpan, variant: Variant
) -> float:
    """Return the log likelihood per frame of `hum` under the states of `model` around `aligned_span`.

    The states are first transposed to the hum's key and resampled to its tempo.
    """
    times_s = model.times_s
    rows = np.flatnonzero(
        (times_s >= aligned_span.start_s - _MARGIN_S) & (times_s <= aligned_span.end_s + _MARGIN_S)
    )
    if not len(rows):
        return -(MAX_DEVIATIONS**2)
    if len(times_s) * FRAME_S < LOOPED_BELOW_S and times_s[-1] < 2 * LOOPED_BELOW_S:
        rows = np.resize(rows, len(rows) + int(len(hum.values) * aligned_span.tempo_ratio))
    rows = rows[np.arange(0, len(rows) - 0.5, aligned_span.tempo_ratio).round().astype(int)]
    hmm, times_s = Hmm._make(column[rows] for column in model.hmm), times_s[rows]
    semitones = aligned_span.transpose
    if variant.mean_key:
        is_in_span = (times_s >= aligned_span.start_s) & (times_s <= aligned_span.end_s)
        semitones = _compute_mean_pitch(hum.values) - _compute_mean_pitch(
            hmm.means[is_in_span if is_in_span.any() else slice(None), 0]
        )
    if len(model.beats_s):
        group_starts = find_eighth_note_starts(times_s, model.beats_s)
        hmm, times_s = _merge_states(hmm, group_starts), times_s[group_starts]
    hmm = _add_garbage_state(hmm._replace(means=transpose_features(hmm.means, semitones)), variant)
    initial = _build_initial_probabilities(times_s, aligned_span.start_s)
    observations = variant.to_observations(hum)
    return compute_log_likelihood(
        hmm, observations, initial_probabilities=initial, max_deviations=MAX_DEVIATIONS
    ) / len(hum.values)


def compute_background_log_likelihood(hum: Features, variant: Variant) -> float:
    """Return the mean log likelihood of a frame of `hum` under a Gaussian centered on another of its frames.

    Subtracting it makes the log likelihoods of different variants comparable.
    """
    values, weights = variant.to_observations(hum)
    shifts = len(values) * np.arange(1, _BACKGROUND_SHIFTS) // _BACKGROUND_SHIFTS
    shifted_values = [np.roll(values, shift, axis=0) for shift in shifts]
    return float(
        -0.5 * (weights * np.minimum((values - shifted_values) ** 2, MAX_DEVIATIONS**2)).sum(axis=2).mean()
    )


def find_eighth_note_starts(times_s: Float32Array, beats_s: Float32Array) -> Int64Array:
    """Return the indices of the frames at `times_s` that start an eighth note.

    Where `beats_s` has no steady beat, every frame is a start.
    """
    beat = np.searchsorted(beats_s, times_s + FRAME_S / 2, side="right") - 1
    beat_start_s, length_s = beats_s[beat], np.diff(beats_s, append=np.inf)[beat]
    is_steady = (beat >= 0) & (length_s >= _MIN_BEAT_S) & (length_s <= _MAX_BEAT_S)
    eighth = 2 * beat + (times_s + FRAME_S / 2 - beat_start_s >= length_s / 2)
    return np.flatnonzero(~is_steady | (np.diff(np.where(is_steady, eighth, -1), prepend=-1) != 0))


def _merge_states(hmm: Hmm, group_starts: Int64Array) -> Hmm:
    """Return `hmm` with each run of states that begins at one of `group_starts` merged into one state."""
    lengths = np.diff(group_starts, append=len(hmm.means))
    means = (np.add.reduceat(hmm.means, group_starts) / lengths[:, None, None]).astype(np.float32)
    return Hmm(
        means, hmm.deviations[group_starts], hmm.mixture_weights[group_starts], _build_transitions(lengths)
    )


def _build_transitions(lengths: Int64Array | Float32Array) -> Float32Array:
    """Return the transition probabilities, shape (states, 4), of states that last `lengths` frames."""
    step = (1 - _STAY_PROBABILITY - _SKIP_PROBABILITY - _LONG_SKIP_PROBABILITY) / lengths
    skip, long_skip = _SKIP_PROBABILITY / lengths**2, _LONG_SKIP_PROBABILITY / lengths**2
    return np.column_stack([1 - step - skip - long_skip, step, skip, long_skip]).astype(np.float32)


def _build_initial_probabilities(times_s: Float32Array, start_s: float) -> Float64Array:
    """Return a uniform distribution over the states whose `times_s` are near `start_s`, shape (states + 1,).

    The last entry is 0, for the garbage state.
    """
    distances_s = np.abs(times_s - start_s)
    is_near = np.append(distances_s <= distances_s.min() + _START_FRAMES * FRAME_S, False)
    return np.asarray(is_near / is_near.sum())


def _add_garbage_state(hmm: Hmm, variant: Variant) -> Hmm:
    """Return `hmm` over the features of `variant`, plus a wide state for a hum that outlasts the melody."""
    means = variant.select_features(hmm.means / DEVIATIONS)
    deviations = variant.select_features(hmm.deviations)
    garbage_deviations = np.full_like(deviations[0], np.sqrt(_GARBAGE_DEVIATION))
    garbage_deviations[..., PITCH] = _GARBAGE_DEVIATION
    states = hmm._replace(means=means, deviations=deviations)
    garbage = Hmm(means.mean(axis=0), garbage_deviations, hmm.mixture_weights[-1], hmm.transitions[-1])
    return Hmm._make(np.concatenate([column, [row]]) for column, row in zip(states, garbage, strict=True))


def _split_components(hmm: Hmm, mixtures: int) -> Hmm:
    """Return `hmm` with `mixtures` components per state, offset in pitch so that training separates them."""
    means = np.repeat(hmm.means, mixtures, axis=1)
    means[..., PITCH] += (np.arange(mixtures) - (mixtures - 1) / 2) * _SPLIT_SEMITONES
    weights = np.full((len(means), mixtures), 1 / mixtures, np.float32)
    return Hmm(means, np.ones_like(means), weights, hmm.transitions)


def _compute_mean_pitch(values: Float32Array) -> float:
    """Return the mean voiced pitch of `values`, shape (frames, `FEATURE_COUNT`), in semitones."""
    return float(np.average(values[:, PITCH], weights=values[:, SOUNDING].clip(0) + 1e-6))
