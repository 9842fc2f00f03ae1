"""One pass of a hum over an index: generate seeds, prune them to candidates, and score the candidates."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from humdex.index.frames import Frames
from humdex.index.segment import LiveSegment, Segment
from humdex.match.candidates import Alignments, score_candidates
from humdex.match.dtw import Costs
from humdex.match.embedding_seeds import build_probes, find_embedding_seeds, generate_exhaustive_seeds
from humdex.match.intervals import match_intervals
from humdex.match.priors import compute_prior_mass
from humdex.match.pruning import (
    MAX_CANDIDATES_PER_SONG,
    compute_coarse_scores,
    group_by_matcher,
    select_candidates,
)
from humdex.match.scorer_features import MAX_SCORED_FRAMES
from humdex.match.seeds import LINE, START, STEP, Seeds
from humdex.match.wavelet_seeds import find_wavelet_seeds
from humdex.runtime.arrays import Float32Array, Int64Array

PassKind = Literal["first", "wide", "wavelet", "intervals"]


class SearchBudget(NamedTuple):
    """The size of a pass over a library of 10,000 songs."""

    probe_count: int
    scanned_count: int  # Embeddings that each probe scans.
    seed_count: int  # The best of those, per probe, which DTW aligns.
    candidate_count: int  # The best of all aligned seeds, which the scorer evaluates.


# These trade time for recall. The first pass resolves most hums in a small library, so it is limited to 1 ms.
BUDGETS = {"first": SearchBudget(2, 100_000, 900, 9), "wide": SearchBudget(5, 1_200_000, 4500, 128)}
# `scanned_count` and `seed_count` scale with the index's size to this power, from about 30 songs to 100,000.
_BUDGET_EXPONENT = 0.45
_TYPICAL_EMBEDDING_COUNT = 3_500_000
_MIN_BUDGET_SCALE = 0.075
_MAX_BUDGET_SCALE = 2.8
_MIN_SEEDS_PER_SONG = 4  # A small segment may still contain the song.
_HINTED_LOG_ODDS = 1000  # Guarantees that a hinted song's seeds become candidates.
# The coarse score's errors differ from the scorer's, so the two are blended. Tuned on the tuning singers.
_COARSE_SCORE_WEIGHT = 0.25
_TYPICAL_LOG_ODDS = 17
_NO_KEYS = np.empty(0, np.int64)


class PassRequest(NamedTuple):
    """The parameters of a pass. A cluster sends these fields to its shards as JSON."""

    kind: PassKind
    songs: int
    """The minimum number of songs to return, if that many have seeds."""
    hinted_keys: Sequence[int] = ()
    """The songs to search exhaustively."""
    removed_ids: Sequence[int] = ()
    """The lines to exclude, such as those that the index still holds and the catalogue does not."""


class PassOutput(NamedTuple):
    """The scored candidates of a pass."""

    alignments: Alignments
    prior_mass: float
    """Of all searched lines. The larger it is, the more likely a chance match."""
    shortlist: Int64Array = _NO_KEYS
    """The song key of each seed."""


class SeedGroup(NamedTuple):
    """Seeds in one segment that are aligned under the same DTW costs.

    In a wavelet pass the `coarse_scores` are negated Haar distances. Higher is better in both cases.
    """

    segment: Segment
    costs: Costs
    seeds: Seeds
    coarse_scores: Float32Array

    @property
    def lines(self) -> Int64Array:
        """Each seed's line index in the segment."""
        return self.seeds[:, LINE].astype(np.int64)


PassRunner = Callable[[Frames, PassRequest], PassOutput]
"""`run_pass` bound to local segments, or an equivalent that queries remote shards."""


def run_pass(segments: Sequence[LiveSegment], hum: Frames, request: PassRequest) -> PassOutput:
    """Run the pass that `request` describes for `hum` over `segments`."""
    if request.removed_ids:
        segments = [live.exclude_lines(request.removed_ids) for live in segments]
    parts, groups = _PASS_FUNCTIONS[request.kind](segments, hum, request)
    return PassOutput(
        Alignments.concatenate(parts, len(hum.pitch)),
        prior_mass=sum(compute_prior_mass(*live) for live in segments),
        shortlist=np.concatenate([_NO_KEYS, *(group.segment.song_keys[group.lines] for group in groups)]),
    )


def _run_embedding_pass(
    segments: Sequence[LiveSegment], hum: Frames, request: PassRequest
) -> tuple[list[Alignments], list[SeedGroup]]:
    """Return the candidates and the seeds of a first or wide pass.

    Candidate score = 0.75 * (network score + priors) + 0.25 * (coarse score + `_TYPICAL_LOG_ODDS`).
    """
    budget = BUDGETS[request.kind]
    groups = list(generate_scored_seeds(segments, hum, budget, request))
    count = budget.candidate_count + MAX_CANDIDATES_PER_SONG * len(request.hinted_keys)
    parts = []
    for group in prune_candidates(
        groups, hum, candidate_count=count, song_count=request.songs, hinted_keys=request.hinted_keys
    ):
        part = score_candidates(group.segment, group.seeds, hum, group.costs, max_scored=count)
        coarse_scores = group.coarse_scores + _TYPICAL_LOG_ODDS
        parts.append(part._replace(score=part.score + _COARSE_SCORE_WEIGHT * (coarse_scores - part.score)))
    return parts, groups


def _run_wavelet_pass(
    segments: Sequence[LiveSegment], hum: Frames, request: PassRequest
) -> tuple[list[Alignments], list[SeedGroup]]:
    """Return one candidate per song, whose cost is its Haar distance, and the seeds from the K-D trees."""
    groups = []
    for live in segments:
        seeds, distances = find_wavelet_seeds(live, hum)
        for matcher, rows in group_by_matcher(live.segment, seeds):
            groups.append(SeedGroup(live.segment, matcher.costs, seeds[rows], -distances[rows]))
    parts = [
        score_candidates(group.segment, group.seeds, hum, group.costs)._replace(cost=-group.coarse_scores)
        for group in prune_candidates(
            groups, hum, candidate_count=0, song_count=request.songs, hinted_keys=request.hinted_keys
        )
    ]
    return parts, groups


def _run_interval_pass(
    segments: Sequence[LiveSegment], hum: Frames, request: PassRequest
) -> tuple[list[Alignments], list[SeedGroup]]:
    """Return the candidates of `match_intervals` in each segment. It uses no seeds."""
    return [
        match_intervals(live, hum, song_count=request.songs, hinted_keys=request.hinted_keys)
        for live in segments
    ], []


_PASS_FUNCTIONS = {
    "first": _run_embedding_pass,
    "wide": _run_embedding_pass,
    "wavelet": _run_wavelet_pass,
    "intervals": _run_interval_pass,
}


def generate_scored_seeds(
    segments: Sequence[LiveSegment], hum: Frames, budget: SearchBudget, request: PassRequest
) -> Iterator[SeedGroup]:
    """Yield the embedding seeds for `hum` and the exhaustive seeds of hinted songs, with coarse scores.

    `budget` is scaled to the size of the index, and divided among `segments` in proportion to their sizes.
    """
    embedding_count = max(sum(len(live.segment.vector_starts) for live in segments), 1)
    scale = (embedding_count / _TYPICAL_EMBEDDING_COUNT) ** _BUDGET_EXPONENT
    scale = min(max(scale, _MIN_BUDGET_SCALE), _MAX_BUDGET_SCALE)
    probes = build_probes(
        hum, probe_count=budget.probe_count, list_share=budget.scanned_count * scale / embedding_count
    )
    # A very long hum costs more to align and has more probes, so each probe gets fewer seeds.
    total_seed_count = budget.seed_count * scale * min(MAX_SCORED_FRAMES / len(hum.pitch), 1)
    for live in segments:
        segment = live.segment
        seed_count = max(
            int(total_seed_count * len(segment.vector_starts) / embedding_count),
            _MIN_SEEDS_PER_SONG * request.songs,
        )
        seeds, embedding_log_odds = find_embedding_seeds(live, hum, probes, seed_count)
        if request.hinted_keys:
            is_hinted = live.alive & np.isin(segment.song_keys, request.hinted_keys)
            hinted_seeds = generate_exhaustive_seeds(
                segment.line_starts, np.flatnonzero(is_hinted), len(hum.pitch)
            )
            seeds = np.concatenate([seeds, hinted_seeds])
            embedding_log_odds = np.pad(embedding_log_odds, (0, len(hinted_seeds)))
        for matcher, rows in group_by_matcher(segment, seeds):
            coarse_scores = compute_coarse_scores(
                segment, seeds[rows], embedding_log_odds[rows], hum, matcher
            )
            yield SeedGroup(segment, matcher.costs, seeds[rows], coarse_scores)


def prune_candidates(
    groups: Sequence[SeedGroup],
    hum: Frames,
    *,
    candidate_count: int,
    song_count: int,
    hinted_keys: Sequence[int] = (),
) -> Iterator[SeedGroup]:
    """Yield `groups` reduced to the seeds that `select_candidates` selects among all of them.

    The seeds of the songs in `hinted_keys` are selected first.
    """
    columns = [
        (
            group.segment.song_keys[group.lines],
            group.segment.line_ids[group.lines],
            group.seeds[:, START] + group.seeds[:, STEP] * (len(hum.pitch) / 2),
            group.coarse_scores,
        )
        for group in groups
    ]
    if not columns:
        return
    song_keys, line_ids, centers, scores = map(np.concatenate, zip(*columns, strict=True))
    if hinted_keys:
        scores[np.isin(song_keys, hinted_keys)] += _HINTED_LOG_ODDS
    selected = select_candidates(song_keys, line_ids, centers, scores, candidate_count, song_count)
    for group in groups:
        if len(rows := selected[(selected >= 0) & (selected < len(group.seeds))]):
            yield group._replace(seeds=group.seeds[rows], coarse_scores=group.coarse_scores[rows])
        selected = selected - len(group.seeds)  # Now relative to the next group's first seed.
