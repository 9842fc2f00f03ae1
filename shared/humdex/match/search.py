"""The entry point of matching: from the takes of a hum to ranked hits."""

import heapq
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType

import numpy as np

from humdex.index.frames import to_frames
from humdex.match.adjustments import cap_hint_only_match
from humdex.match.hits import Hit, Hum, RankingResult
from humdex.match.methods import DEFAULT_STRATEGY
from humdex.match.passes import PassRequest, PassRunner
from humdex.match.ranking import Ranking, combine_takes
from humdex.match.strategy import PassExecutor, PassResult, Strategy
from humdex.match.versions import LineReader, mark_versions
from humdex.melody.line import Notes
from humdex.pitch.hum import Take, is_melody, track_take

_MIN_RANKED_SONGS = 10  # Calibration needs competitors, however few results are requested.
_MAX_EXHAUSTIVE_SONGS = 40  # Bounds the cost of a hint.
# A take supports a song if alone it gives the song this confidence, and this fraction of its top confidence.
_MIN_SUPPORT_CONFIDENCE = 0.01
_MIN_SUPPORT_SHARE = 0.1


def search_songs(
    pass_runner: PassRunner,
    takes: Sequence[Take],
    *,
    top: int,
    strategy: Strategy = DEFAULT_STRATEGY,
    hints: Mapping[int, float] = MappingProxyType({}),
    removed_ids: Sequence[int] = (),
    required_keys: Sequence[int] = (),
    is_partial_query: bool = False,
    read_lines: LineReader = lambda line_ids: {},
) -> RankingResult:
    """Return the `top` songs for `takes` in the index that `pass_runner` searches.

    Args:
        strategy: The search method, from `methods.create_strategy`.
        hints: Prior boosts in log-odds, by song key.
        removed_ids: The lines to exclude.
        required_keys: Songs to search exhaustively, and to return in addition whatever their rank.
        is_partial_query: Whether this is one step of a live search, where a match needs a higher score.
        read_lines: Reads lines to detect versions. By default a song's versions compete with it.
    """

    def run_search(*, top: int, hints: Mapping[int, float]) -> RankingResult:
        exhaustive_keys = list({*select_exhaustive_songs(hints), *required_keys})
        request = PassRequest("first", max(top, _MIN_RANKED_SONGS), exhaustive_keys, removed_ids)
        executor = PassExecutor(pass_runner, request, hints, is_partial_query, read_lines)
        return _search_takes(executor, strategy, takes, top, required_keys)

    return cap_hint_only_match(run_search(top=top, hints=hints), hints, partial(run_search, hints={}))


def select_exhaustive_songs(hints: Mapping[int, float]) -> list[int]:
    """Return the keys of up to `_MAX_EXHAUSTIVE_SONGS` songs with the highest `hints`. No tie is split."""
    if len(hints) <= _MAX_EXHAUSTIVE_SONGS:
        return list(hints)
    best_excluded_boost = heapq.nlargest(_MAX_EXHAUSTIVE_SONGS + 1, hints.values())[-1]
    return [song_key for song_key, boost in hints.items() if boost > best_excluded_boost]


def select_best_pass(results: Sequence[PassResult]) -> PassResult:
    """Return the match with the highest score in `results`, or else the most confident pass of a whole take.

    Without a match, an excerpt's ranking is less accurate than the whole take's. Hints are then ignored,
    because a hint that raises its own song lowers the top song's confidence.
    """
    if matches := [result for result in results if result.ranking.is_match]:
        return max(matches, key=lambda result: float(result.ranking.scores[0]))
    whole_takes = (result for result in results if not result.is_excerpt)
    return max(whole_takes, key=lambda result: result.unhinted_ranking.top_confidence)


def _search_takes(
    executor: PassExecutor, strategy: Strategy, takes: Sequence[Take], top: int, required_keys: Sequence[int]
) -> RankingResult:
    """Search for each of `takes`, combine their rankings, and return the `top` songs and `required_keys`."""
    best_passes, shortlists = dict[int, PassResult](), []
    for number, take in enumerate(takes, 1):
        if is_melody(contour := track_take(take)):
            hum = Hum(contour, to_frames(take if isinstance(take, Notes) else contour))
            results = strategy.run_passes(executor, take, hum)
            best_passes[number] = select_best_pass(results)
            shortlists += [result.shortlist for result in results]
    unused_takes = tuple(number for number in range(1, len(takes) + 1) if number not in best_passes)
    if not (rankings := [result.ranking for result in best_passes.values()]):
        return RankingResult((), unused_takes, has_melody=False)
    ranking = (
        mark_versions(combine_takes(rankings), executor.read_lines) if len(rankings) > 1 else rankings[0]
    )
    order = strategy.order_songs(ranking, rankings).tolist()
    rows = order[:top] + [row for row in order[top:] if ranking.alignments.song_key[row] in required_keys]
    return RankingResult(
        _build_hits(ranking, rows, best_passes), unused_takes, shortlist=np.concatenate(shortlists)
    )


def _build_hits(ranking: Ranking, rows: list[int], best_passes: Mapping[int, PassResult]) -> list[Hit]:
    """Return a hit for each of `rows` of `ranking`. `best_passes` maps take numbers to their results."""
    # A strategy may reorder the songs, and confidence must not increase down the list.
    confidences = np.minimum.accumulate(ranking.confidences[rows]).tolist()
    supported_keys = {
        number: _list_supported_keys(result.unhinted_ranking) for number, result in best_passes.items()
    }
    alignments, hits = ranking.alignments, []
    for row, confidence in zip(rows, confidences, strict=True):
        song_key = int(alignments.song_key[row])
        start_s, end_s, transpose, tempo_ratio = alignments.span[row].tolist()
        hits.append(
            Hit(
                song_key=song_key,
                line_id=int(alignments.line_id[row]),
                confidence=confidence,
                start_s=start_s,
                end_s=end_s,
                transpose=transpose,
                tempo_ratio=tempo_ratio,
                hum=ranking.hums[row],
                path_s=alignments.path_s[row],
                takes=tuple(number for number, song_keys in supported_keys.items() if song_key in song_keys),
            )
        )
    return hits


def _list_supported_keys(ranking: Ranking) -> list[int]:
    """Return the keys of the songs that one take's `ranking` supports."""
    min_confidence = max(_MIN_SUPPORT_CONFIDENCE, _MIN_SUPPORT_SHARE * ranking.top_confidence)
    return list(ranking.alignments.song_key[ranking.confidences >= min_confidence].tolist())
