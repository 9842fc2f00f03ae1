"""Finds the songs that share a passage with a stored song."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from humdex.catalogue.database import Catalogue
from humdex.catalogue.melody_lines import (
    find_hum_lines,
    find_line_owners,
    find_song_line_ids,
    load_main_lines,
)
from humdex.library.search import Searcher, build_match
from humdex.match.hits import Hit, SongSearch
from humdex.melody.line import Contour, Line, Notes, slice_contour
from humdex.results import Likeness, SimilarResult

_PASSAGE_S = 10.0
_MIN_PASSAGE_S = 3.0
_MIN_HOP_S = 4.0
_MAX_COMBINED_HITS = 3  # Further hits are mostly repeats of these.
_MIN_RESULT_CONFIDENCE = 0.25
_MIN_COMPETING_CONFIDENCE = 0.01  # A hum below this barely affects the other hits' confidences.


class _Passage(NamedTuple):
    """A `contour` that starts at `start_s` in the line `line_id`."""

    line_id: int
    start_s: float
    contour: Contour


class _PassageHit(NamedTuple):
    hit: Hit
    passage: _Passage


def find_similar_songs(searcher: Searcher, song_id: str, *, top: int, passage_count: int) -> SimilarResult:
    """Return the `top` songs that match any of up to `passage_count` passages of `song_id`.

    Each passage is calibrated as a partial query, since it is one of many attempts.
    """
    catalogue = searcher.catalogue
    lines = load_main_lines(catalogue, song_id)
    removed_ids = find_song_line_ids(catalogue, [song_id])
    hits_by_song_key = defaultdict(list)
    for passage in _iter_passages(lines, passage_count):
        search = searcher.bind_search([passage.contour], top=top, is_partial_query=True)
        for hit in _search_without_hums(catalogue, search, removed_ids):
            hits_by_song_key[hit.song_key].append(_PassageHit(hit, passage))
    best_hits = sorted(map(_combine_hits, hits_by_song_key.values()), key=_get_confidence, reverse=True)[:top]
    line_owners = find_line_owners(
        catalogue, (line_id for hit, passage in best_hits for line_id in (hit.line_id, passage.line_id))
    )
    return SimilarResult(
        tuple(
            Likeness(
                **vars(build_match(line_owners[hit.line_id], hit._replace(takes=()))),
                own_reference=line_owners[passage.line_id].reference,
                own_start_s=passage.start_s,
                own_end_s=passage.start_s + passage.contour.duration_s,
            )
            for hit, passage in best_hits
            if hit.confidence >= _MIN_RESULT_CONFIDENCE
            and line_owners.keys() >= {hit.line_id, passage.line_id}
        )
    )


def _search_without_hums(catalogue: Catalogue, search: SongSearch, removed_ids: list[int]) -> Sequence[Hit]:
    """Return the hits of `search` that are not stored hums, and append competing hums to `removed_ids`.

    A hum that was confirmed for the wrong song would otherwise link two songs.
    """
    while True:
        hits = search(removed_ids=removed_ids).hits
        hum_lines = find_hum_lines(catalogue, (hit.song_key for hit in hits))
        if not any(hit.line_id in hum_lines and hit.confidence >= _MIN_COMPETING_CONFIDENCE for hit in hits):
            return [hit for hit in hits if hit.line_id not in hum_lines]
        removed_ids += hum_lines


def _get_confidence(passage_hit: _PassageHit) -> float:
    return passage_hit.hit.confidence


def _combine_hits(passage_hits: list[_PassageHit]) -> _PassageHit:
    """Return the best of one song's `passage_hits`, with the noisy-OR of the highest confidences."""
    top_hits = sorted(passage_hits, key=_get_confidence, reverse=True)[:_MAX_COMBINED_HITS]
    confidence = 1 - math.prod(1 - hit.confidence for hit, _ in top_hits)
    return _PassageHit(top_hits[0].hit._replace(confidence=confidence), top_hits[0].passage)


def _iter_passages(lines: dict[int, Line], max_count: int) -> Iterator[_Passage]:
    """Yield up to `max_count` passages, spread evenly over `lines`, which are keyed by line id.

    Each starts after the longest pause in its window, which is likely to be a phrase boundary.
    """
    for line_id, line in list(lines.items())[:max_count]:
        contour = line.melody.to_contour() if isinstance(line.melody, Notes) else line.melody
        if not len(voiced_frames := np.flatnonzero(contour.pitch)):
            continue
        pause_lengths = np.diff(voiced_frames, prepend=-len(contour.pitch))
        last_start_frame = voiced_frames[-1] - _MIN_PASSAGE_S / contour.frame_s
        start_count = max(int(np.searchsorted(voiced_frames, last_start_frame)), 1)
        window_count = min(
            max(max_count // len(lines), 1), math.ceil(start_count * contour.frame_s / _MIN_HOP_S)
        )
        for window in np.array_split(np.arange(start_count), window_count):
            start_s = float(voiced_frames[window[pause_lengths[window].argmax()]] * contour.frame_s)
            yield _Passage(line_id, start_s, slice_contour(contour, start_s, _PASSAGE_S))
