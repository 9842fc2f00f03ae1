"""Distinguishing the versions of the top song from its competitors.

Two songs that match one hum may share only those few notes. A version also continues as the top song does, so
a longer passage of the top song is scored against each other song as if it were a hum.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from humdex.index.frames import Frames, to_frames
from humdex.index.segment import IndexedLine, pack_lines
from humdex.match.candidates import END_S, START_S, score_candidates
from humdex.match.embedding_seeds import generate_exhaustive_seeds
from humdex.match.pruning import compute_coarse_scores, group_by_matcher
from humdex.match.ranking import Ranking
from humdex.melody.line import Line, SourceType, slice_melody
from humdex.runtime.arrays import Float32Array

LineReader = Callable[[Sequence[int]], Mapping[int, Line]]
"""Returns the lines with the given ids that still exist, by id."""

_MAX_COMPETITORS = 11
_MIN_LOG_ODDS = 2.0  # A song with a lower score is improbable even without competitors.
_PASSAGE_S = 11.0
_MARGIN_S = 1.0
_MIN_UNHUMMED_S = 3.0
_MIN_UNHUMMED_SCORE = 6
# By the origin of the noisier line. On the tuning singers, 90% of pairs of hums of one tune score over 16,
# and almost no pairs of different tunes do. The other two values are heuristic.
_MIN_PASSAGE_SCORES = {SourceType.WRITTEN: 24, SourceType.SOLO: 17, SourceType.MIX: 15}


def mark_versions(ranking: Ranking, read_lines: LineReader) -> Ranking:
    """Return `ranking` with its `versions` set.

    Songs are compared with the top song in rank order, until `_MAX_COMPETITORS` of them are not versions.
    """
    competitors = ranking.competitors if len(ranking.scores) else np.empty(0, np.int64)
    if not (rows := competitors[ranking.scores[competitors] >= _MIN_LOG_ODDS].tolist()):
        return ranking
    line_ids, spans = ranking.alignments.line_id.tolist(), ranking.alignments.span
    versions, compared_count = list[int](), 0
    while batch := rows[compared_count : len(versions) + _MAX_COMPETITORS]:
        compared_count += len(batch)
        lines = read_lines([line_ids[row] for row in (0, *batch)])
        for row in batch:
            top_line, line = lines.get(line_ids[0]), lines.get(line_ids[row])
            if top_line and line and _is_version(top_line, spans[0], line, spans[row]):
                versions.append(row)
    return replace(ranking, versions=versions)


def _is_version(line: Line, span: Float32Array, other: Line, other_span: Float32Array) -> bool:
    """Return whether `line` and `other` also agree around the spans that matched the hum.

    The spans are rows of `Alignments.span`. Local times are in seconds of `line` from the start of `span`.
    """
    start_s, end_s = span[[START_S, END_S]].tolist()
    other_start_s, other_end_s = other_span[[START_S, END_S]].tolist()
    hummed_s = end_s - start_s
    stretch = (other_end_s - other_start_s) / hummed_s

    def score_range(from_s: float, to_s: float) -> float:
        passage = slice_melody(line.melody, start_s + from_s, to_s - from_s)
        other_from_s = max(other_start_s + from_s * stretch - _MARGIN_S, 0)
        other_passage = slice_melody(other.melody, other_from_s, (to_s - from_s) * stretch + 3 * _MARGIN_S)
        return _score_passage(to_frames(passage), Line(other_passage, other.origin))

    last_s = min(
        _PASSAGE_S, line.melody.duration_s - start_s, (other.melody.duration_s - other_start_s) / stretch
    )
    first_s = -min(_PASSAGE_S - last_s, start_s, other_start_s / stretch)
    if score_range(first_s, last_s) < _MIN_PASSAGE_SCORES[max(line.origin, other.origin)]:
        return False
    # A passage can score highly when only half of it matches, so the unhummed part must also match alone.
    from_s, to_s = (hummed_s, last_s) if last_s - hummed_s >= -first_s else (first_s, 0)
    return to_s - from_s < _MIN_UNHUMMED_S or score_range(from_s, to_s) >= _MIN_UNHUMMED_SCORE


def _score_passage(passage: Frames, line: Line) -> float:
    """Return the score (log-odds) of the best candidate for `passage` in the short `line`."""
    segment, _ = pack_lines([IndexedLine(0, 0, line)])
    seeds = generate_exhaustive_seeds(segment.line_starts, np.zeros(1, np.int64), len(passage.pitch))
    if not (len(passage.pitch) and len(seeds)):
        return -np.inf
    [(matcher, _)] = group_by_matcher(segment, seeds)
    coarse_scores = compute_coarse_scores(segment, seeds, np.zeros(len(seeds), np.float32), passage, matcher)
    return float(score_candidates(segment, seeds[[coarse_scores.argmax()]], passage, matcher.costs).score[0])
