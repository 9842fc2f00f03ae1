"""Coarse scoring of thousands of seeds, and the selection of the few candidates that the scorer evaluates."""

import json
from functools import cache
from typing import NamedTuple

import numpy as np

from humdex.fitted import FITTED
from humdex.index.frames import Frames
from humdex.index.segment import Segment
from humdex.match.dtw import Costs, compute_dtw_costs
from humdex.match.embedding_seeds import generate_exhaustive_seeds
from humdex.match.priors import compute_log_priors
from humdex.match.seeds import LINE, Seeds, select_lowest_indices
from humdex.melody.line import SourceType
from humdex.runtime.arrays import Float32Array, Float64Array, Int64Array
from humdex.runtime.jit import kernel

TYPICAL_FRAMES = 72  # A five-second hum, after silence is trimmed.
# The DTW band allows a start error of half a second, and widens with the hum to allow a tempo error of 2%.
_MIN_BAND_FRAMES = 7
_FRAMES_PER_BAND_FRAME = 50
MAX_CANDIDATES_PER_SONG = 3  # Further repeats add little to a song's odds.
_MIN_CANDIDATE_DISTANCE_FRAMES = 16  # One second. Closer seeds converge to the same path.


class CoarseWeights(NamedTuple):
    """The weights of the coarse score, which is a log-odds.

    For a hum of `TYPICAL_FRAMES`, coarse score = `per_cost` * (`typical_cost` - DTW cost) + `per_vector` *
    embedding log-odds + priors.
    """

    per_cost: float
    per_vector: float
    typical_cost: float
    """Gives a typical correct match a log-odds of 0, so that recordings and written music are comparable."""


class Matcher(NamedTuple):
    """The DTW costs and the coarse-score weights for one kind of line."""

    costs: Costs
    weights: CoarseWeights


class Matchers(NamedTuple):
    """The matcher for written and solo lines (`clear`), and the one for mixed recordings (`mix`).

    In a mix the onsets are less certain, and a wrong frame must not shift the transposition.
    """

    clear: Matcher
    mix: Matcher


@cache
def load_matchers() -> Matchers:
    """Load the trained matchers, once per process."""
    parameters = json.loads((FITTED / "dtw_costs.json").read_text(encoding="utf-8"))
    entries = (parameters[name] for name in Matchers._fields)
    return Matchers._make(
        Matcher(Costs(**entry["costs"]), CoarseWeights(**entry["weights"])) for entry in entries
    )


def get_band_frames(hum: Frames) -> int:
    """Return the half-width of the DTW band for `hum`, in frames."""
    return _MIN_BAND_FRAMES + len(hum.pitch) // _FRAMES_PER_BAND_FRAME


def group_by_matcher(segment: Segment, seeds: Seeds) -> list[tuple[Matcher, Int64Array]]:
    """Return each matcher that applies to some of `seeds`, with the indices of those seeds."""
    is_mix = segment.origins[seeds[:, LINE].astype(np.int64)] == SourceType.MIX
    groups = zip(load_matchers(), (np.flatnonzero(~is_mix), np.flatnonzero(is_mix)), strict=True)
    return [(matcher, rows) for matcher, rows in groups if len(rows)]


def compute_coarse_scores(
    segment: Segment, seeds: Seeds, embedding_log_odds: Float32Array, hum: Frames, matcher: Matcher
) -> Float32Array:
    """Align `hum` at each of `seeds`, and return the coarse scores, shape (seeds,). See `CoarseWeights`."""
    per_cost, per_vector, typical_cost = matcher.weights
    cost = compute_dtw_costs(segment, seeds, hum, costs=matcher.costs, band=get_band_frames(hum))
    # Frames are strongly correlated, so the cost is weighted by the square root of the hum's length.
    dtw_log_odds = np.float32(per_cost * (len(hum.pitch) / TYPICAL_FRAMES) ** 0.5) * (typical_cost - cost)
    return np.asarray(
        dtw_log_odds + per_vector * embedding_log_odds + compute_log_priors(segment, seeds), np.float32
    )


def find_best_seed_in_line(segment: Segment, hum: Frames, costs: Costs, *, band: int) -> Seeds:
    """Return the lowest-cost seed in the first line of `segment` as one row, or no rows if it is empty."""
    seeds = generate_exhaustive_seeds(segment.line_starts, np.zeros(1, np.int64), len(hum.pitch))
    return seeds[np.argsort(compute_dtw_costs(segment, seeds, hum, costs=costs, band=band))[:1]]


@kernel
def select_candidates(
    song_keys: Int64Array,
    line_ids: Int64Array,
    centers: Float64Array,
    scores: Float32Array,
    candidate_count: int,
    min_songs: int,
) -> Int64Array:
    """Return the indices of the `candidate_count` best seeds, extended until they cover `min_songs` songs.

    The arrays have one entry per seed, and `centers` are in frames. The result is in descending order of
    `scores`. A song gets at most `MAX_CANDIDATES_PER_SONG` candidates, and two in one line are at least
    `_MIN_CANDIDATE_DISTANCE_FRAMES` apart.
    """
    selected, count, song_count = np.empty(candidate_count + min_songs, np.int64), 0, 0
    for sorted_count in (16 * (candidate_count + min_songs), len(scores)):  # A full sort is seldom needed.
        count = song_count = 0
        indices = select_lowest_indices(-scores, sorted_count)
        for index in indices[np.argsort(-scores[indices])]:
            used_quota = 0
            for other in selected[:count]:
                if song_keys[other] == song_keys[index]:
                    is_near = abs(centers[other] - centers[index]) < _MIN_CANDIDATE_DISTANCE_FRAMES
                    used_quota += (
                        MAX_CANDIDATES_PER_SONG if is_near and line_ids[other] == line_ids[index] else 1
                    )
            if used_quota < (MAX_CANDIDATES_PER_SONG if count < candidate_count else 1):
                selected[count], count, song_count = index, count + 1, song_count + (used_quota == 0)
                if count >= candidate_count and song_count >= min_songs:
                    return selected[:count]
    return selected[:count]
