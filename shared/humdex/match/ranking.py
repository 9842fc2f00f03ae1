"""Ranking songs, from the candidates of one pass or from the rankings of several takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from humdex.match.adjustments import compute_confidences
from humdex.match.calibration import CalibrationContext
from humdex.match.candidates import Alignments
from humdex.match.hits import MATCH_CONFIDENCE, Hum
from humdex.runtime.arrays import Float32Array, Int64Array

# Two encodings of one recording differ by less than these, in line signature and in score.
_COPY_SIGNATURE_TOLERANCE = 0.5
_COPY_SCORE_TOLERANCE = 4.0
# A song's repeats are noisy observations of the same notes, so its second candidate adds more than its odds.
_CANDIDATE_TEMPERATURE = 2
_OTHER_TAKES_WEIGHT = 0.2  # The weight of the takes other than the one that supports a song most.
_MIN_LOG_PROBABILITY = -8.0  # So that one bad take cannot eliminate a song.


@dataclass(frozen=True, eq=False)
class Ranking:
    """Each song's best candidate and the hum that produced it, in descending order of `scores` (log-odds)."""

    alignments: Alignments
    scores: Float32Array
    hums: Sequence[Hum]
    context: CalibrationContext
    versions: Sequence[int] = ()
    """The rows of the known versions of the top song."""

    @cached_property
    def confidences(self) -> Float32Array:
        """The calibrated and adjusted probability of each song, shape (songs,)."""
        if not len(self.scores):
            return self.scores
        return compute_confidences(self.scores, self.context, self.alignments.origin[0], self.competitors)

    @cached_property
    def competitors(self) -> Int64Array:
        """The rows of all songs but the top song, its versions and its copies. The ranking is not empty.

        A copy has the same line signature and the same score, within the tolerances.
        """
        signatures, scores = self.alignments.line_signature, self.alignments.score
        is_competitor = np.abs(signatures - signatures[0]).max(axis=1) >= _COPY_SIGNATURE_TOLERANCE
        is_competitor |= np.abs(scores - scores[0]) >= _COPY_SCORE_TOLERANCE
        is_competitor[list(self.versions)] = False
        return np.flatnonzero(is_competitor)

    @property
    def top_confidence(self) -> float:
        """The top song's confidence, or 0 if the ranking is empty."""
        return float(self.confidences.max(initial=0))

    @property
    def is_match(self) -> bool:
        """Whether the top song reaches `MATCH_CONFIDENCE`."""
        return self.top_confidence >= MATCH_CONFIDENCE


def rank_songs(
    hum: Hum, alignments: Alignments, context: CalibrationContext, hints: Mapping[int, float]
) -> Ranking:
    """Rank the songs of `alignments`. `hints` maps song keys to prior boosts in log-odds.

    Song log-odds = 2 * logsumexp(candidate scores / 2) - log prior mass + prior boost.
    """
    song_keys, song_indices = np.unique(alignments.song_key, return_inverse=True)
    log_odds = np.full(len(song_keys), -np.inf, np.float32)
    np.logaddexp.at(log_odds, song_indices, alignments.score / _CANDIDATE_TEMPERATURE)
    log_odds = log_odds * _CANDIDATE_TEMPERATURE - np.float32(context.log_prior_mass)
    if hints:
        log_odds += [hints.get(song_key, 0) for song_key in song_keys.tolist()]
    rows = select_best_per_song(alignments.song_key, alignments.score)
    rows = rows[np.argsort(-log_odds[song_indices[rows]], kind="stable")]
    return Ranking(alignments.select_rows(rows), log_odds[song_indices[rows]], [hum] * len(rows), context)


def select_best_per_song(song_keys: Int64Array, scores: Float32Array) -> Int64Array:
    """Return the index of the highest of `scores` for each distinct song key, in descending score order."""
    order = np.argsort(-scores, kind="stable")
    return order[np.sort(np.unique(song_keys[order], return_index=True)[1])]


def combine_takes(rankings: Sequence[Ranking]) -> Ranking:
    """Combine the `rankings` of several takes, ordering songs by the product of their probabilities.

    Each song keeps its candidate from the take in which it is most probable.
    """
    rankings = [ranking for ranking in rankings if len(ranking.scores)] or rankings[:1]
    if len(rankings) == 1:
        return rankings[0]
    alignments = _concatenate_padded([ranking.alignments for ranking in rankings])
    row_rankings = [ranking for ranking in rankings for _ in ranking.scores]
    log_probabilities = np.concatenate(
        [ranking.scores - np.logaddexp.reduce(ranking.scores, initial=0) for ranking in rankings]
    )
    supports = np.logaddexp(log_probabilities - _MIN_LOG_PROBABILITY, 0)
    best_rows = select_best_per_song(alignments.song_key, supports)
    totals = (alignments.song_key[best_rows, None] == alignments.song_key) @ supports
    order = np.argsort(-totals, kind="stable")
    rows = best_rows[order]
    # One singer's takes have correlated errors, so together they count for less than their sum.
    best_take_scores = np.concatenate([ranking.scores for ranking in rankings])[rows]
    boosted_scores = best_take_scores + _OTHER_TAKES_WEIGHT * (totals[order] - supports[rows])
    max_scores = boosted_scores[0] + (totals[order] - totals.max()) / np.sqrt(len(rankings))
    scores = np.minimum.accumulate(np.minimum(boosted_scores, max_scores))
    hums = [row_rankings[row].hums[0] for row in rows]
    return Ranking(
        alignments.select_rows(rows), scores.astype(np.float32), hums, row_rankings[rows[0]].context
    )


def _concatenate_padded(parts: Sequence[Alignments]) -> Alignments:
    """Concatenate `parts`, zero-padding their paths to the length of the longest hum."""
    width = max(part.path_s.shape[1] for part in parts)
    padded = [
        part._replace(path_s=np.pad(part.path_s, ((0, 0), (0, width - part.path_s.shape[1]))))
        for part in parts
    ]
    return Alignments.concatenate(padded, width)
