"""Every adjustment of a calibrated confidence, in the order of application.

1. `ADJUSTMENTS` apply to each pass's ranking, so they also decide whether a further pass runs.
2. `cap_hint_only_match` applies to the result of `search_songs`.
3. `get_confirmed_hum_cap` applies to a hit on a confirmed hum, in `library/hum_resolution.py`.

The last two compare the result with that of a second search, so they run once per query and not per pass.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from humdex.match.calibration import CalibrationContext, compute_log_probabilities, load_calibration
from humdex.match.hits import Hit, RankingResult, SongSearch
from humdex.match.pruning import TYPICAL_FRAMES
from humdex.melody.line import SourceType
from humdex.runtime.arrays import Float32Array, Float64Array, Int64Array

# Each partial query of a live search is another opportunity for a false match. These penalties are log-odds,
# tuned on the tuning singers in libraries of 1 to 10,000 songs that lacked their tunes.
_PENALTY_PER_LOG_LENGTH = 0.5
_FIRST_PASS_PENALTY = 0.7
_SOLO_PENALTY = 1.5
# Written tunes share whole phrases, so a wrong song scores best just after the end of a phrase.
_SHARED_PHRASE_FRAMES = (60, 72, 95, 115)
_SHARED_PHRASE_PENALTIES = (0, 1.5, 1.5, 0.9)
# In a smaller library a few notes are enough to rank first, and no other songs show how common they are.
_SMALL_LIBRARY_LOG_MASS = 13.4
_SMALL_LIBRARY_PENALTY = 0.3
_SMALL_LIBRARY_PENALTY_PER_LOG_SHORTNESS = 0.5

_MIN_UNHINTED_CONFIDENCE = 0.1  # A hint can make a `match` only of a song that has this without the hint.
_HINT_ONLY_CONFIDENCE = 0.5  # Even odds, which is below `MATCH_CONFIDENCE`.

PLAUSIBLE_CONFIDENCE = 0.1
"""A song with this confidence is plausible without the help of a stored hum."""
_OUTRANKED_SHARE = 1 / 3  # A plausible song outranks one that has under this fraction of its confidence.
# Below `MATCH_CONFIDENCE`, so that a live search continues for the eight seconds that the correct song may
# need to become plausible.
_EARLY_CONFIDENCE = 0.9
_EARLY_FRAMES = 125


class AdjustmentInputs(NamedTuple):
    """What an adjustment receives besides the songs' log probabilities."""

    context: CalibrationContext
    top_origin: int
    competitors: Int64Array
    """The rows of the songs other than the top song, its copies and its versions."""
    none_log_probability: float


def apply_partial_query_penalty(log_probabilities: Float64Array, inputs: AdjustmentInputs) -> Float64Array:
    """In a live search, lower the `log_probabilities` of the top song, its copies and its versions."""
    if not inputs.context.is_partial_query:
        return log_probabilities
    adjusted = log_probabilities - _compute_partial_query_penalty(inputs.context, inputs.top_origin)
    adjusted[inputs.competitors] = log_probabilities[inputs.competitors]
    return adjusted


def normalize_against_competitors(log_probabilities: Float64Array, inputs: AdjustmentInputs) -> Float64Array:
    """Renormalize `log_probabilities` so that the top song's copies and versions do not compete with it.

    Each of those is normalized as if it alone faced the competitors and "none".
    """
    competing = log_probabilities[inputs.competitors]
    competing_total = np.logaddexp.reduce(competing, initial=inputs.none_log_probability)
    totals: Float64Array = np.logaddexp(log_probabilities, competing_total)
    totals[inputs.competitors] = totals[0]
    return log_probabilities - totals


def enforce_descending_order(log_probabilities: Float64Array, inputs: AdjustmentInputs) -> Float64Array:
    """Lower each of `log_probabilities` to the minimum of those before it."""
    return np.minimum.accumulate(log_probabilities)


ADJUSTMENTS = (apply_partial_query_penalty, normalize_against_competitors, enforce_descending_order)


def compute_confidences(
    scores: Float32Array, context: CalibrationContext, top_origin: int, competitors: Int64Array
) -> Float32Array:
    """Return the probability of each song: its entry in the descending `scores`, calibrated and adjusted."""
    features = context.compute_features(top_origin, scores[np.append(0, competitors)])
    calibrated = compute_log_probabilities(scores, features, load_calibration())
    log_probabilities = calibrated[:-1]
    inputs = AdjustmentInputs(context, top_origin, competitors, none_log_probability=calibrated[-1])
    for adjust in ADJUSTMENTS:
        log_probabilities = adjust(log_probabilities, inputs)
    return np.exp(log_probabilities).astype(np.float32)


def cap_hint_only_match(
    result: RankingResult, hints: Mapping[int, float], search_unhinted: SongSearch
) -> RankingResult:
    """Cap the confidences of `result` if it is a `match` only because of `hints`.

    `search_unhinted` repeats the search without them.
    """
    if result.status != "match" or (song_key := result.hits[0].song_key) not in hints:
        return result
    unhinted_hits = search_unhinted(top=round(1 / _MIN_UNHINTED_CONFIDENCE)).hits
    if any(hit.song_key == song_key and hit.confidence >= _MIN_UNHINTED_CONFIDENCE for hit in unhinted_hits):
        return result
    hits = [hit._replace(confidence=min(hit.confidence, _HINT_ONLY_CONFIDENCE)) for hit in result.hits]
    return result._replace(hits=hits)


def get_confirmed_hum_cap(
    hum_hit: Hit, song_hit: Hit | None, competitor: Hit | None, is_partial_query: bool
) -> float:
    """Return the maximum confidence that `hum_hit`, a hit on a confirmed hum, may give its song.

    `song_hit` (the same song) and `competitor` (the best plausible song) come from a search without hums.
    """
    song_confidence = song_hit.confidence if song_hit else 0
    if competitor and song_confidence < _OUTRANKED_SHARE * competitor.confidence:
        return 1 - competitor.confidence
    is_early = is_partial_query and len(hum_hit.hum.frames.pitch) < _EARLY_FRAMES
    return _EARLY_CONFIDENCE if is_early and song_confidence < PLAUSIBLE_CONFIDENCE else 1


def _compute_partial_query_penalty(context: CalibrationContext, top_origin: int) -> float:
    """Return the log-odds that the top song, whose line has `top_origin`, loses in a live search."""
    log_length = math.log(max(context.hum_frames, 1) / TYPICAL_FRAMES)
    log_mass_deficit = max(_SMALL_LIBRARY_LOG_MASS - math.log1p(context.prior_mass), 0)
    size_penalty = _SMALL_LIBRARY_PENALTY + _SMALL_LIBRARY_PENALTY_PER_LOG_SHORTNESS * max(-log_length, 0)
    length_penalty = _PENALTY_PER_LOG_LENGTH * log_length
    if top_origin == SourceType.WRITTEN:
        length_penalty += float(
            np.interp(context.hum_frames, _SHARED_PHRASE_FRAMES, _SHARED_PHRASE_PENALTIES)
        )
    fixed_penalty = _FIRST_PASS_PENALTY * context.is_first_pass + _SOLO_PENALTY * (
        top_origin == SourceType.SOLO
    )
    return float(length_penalty + fixed_penalty + log_mass_deficit * size_penalty)
