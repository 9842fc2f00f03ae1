"""Finds songs whose references have different melodies, as when equal tags have grouped unrelated files."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np

from humdex.catalogue.database import Catalogue
from humdex.catalogue.indexed_lines import iter_indexed_lines
from humdex.catalogue.integrity import list_multi_reference_lines
from humdex.index.segment import IndexedLine, LiveSegment, add_inverted_file, pack_lines
from humdex.match.passes import run_pass
from humdex.match.search import search_songs
from humdex.melody.line import Contour, Line, Notes, slice_contour
from humdex.melody.similarity import is_same_performance

_EXCERPT_S = 10
_MAX_EXCERPTS = 12
_MAX_COMPARED_REFERENCES = 4


def find_reference_mismatches(catalogue: Catalogue) -> Iterator[str]:
    """Yield a warning for each song with a reference that matches none of its earlier ones.

    Hums are ignored, since two hums may be of different sections.
    """
    rows = list_multi_reference_lines(catalogue)
    for (song_id, title), song_rows in groupby(rows, attrgetter("song_id", "title")):
        earlier_references: list[list[Line]] = []
        for number, (_, reference_rows) in enumerate(groupby(song_rows, attrgetter("reference_key")), 1):
            line_ids = [row.line_id for row in reference_rows if row.line_id and row.kind != "hum"]
            if not (
                lines := [
                    indexed.line for indexed in iter_indexed_lines(catalogue, np.array(line_ids, np.int64))
                ]
            ):
                continue
            compared_references = earlier_references[:_MAX_COMPARED_REFERENCES]
            if compared_references and not any(_is_same_song(lines, other) for other in compared_references):
                yield (
                    f"Song {song_id} ({title}): reference {number} does not sound like the ones before it. "
                    f"If it is other music, run `humdex split {song_id} --reference {number}`."
                )
                break
            earlier_references.append(lines)


def _is_same_song(first_lines: Sequence[Line], second_lines: Sequence[Line]) -> bool:
    """Return whether two references are one performance, or an excerpt of the shorter matches the longer."""
    shorter, longer = sorted((first_lines, second_lines), key=lambda lines: lines[0].melody.duration_s)
    melody = _get_main_melody(shorter)
    if is_same_performance(melody, _get_main_melody(longer)):
        return True
    segment = add_inverted_file(*pack_lines(IndexedLine(index, 0, line) for index, line in enumerate(longer)))
    pass_runner = partial(run_pass, [LiveSegment(segment, np.ones(len(longer), np.bool_))])
    excerpt_count = min(int(2 * melody.duration_s / _EXCERPT_S) + 1, _MAX_EXCERPTS)
    starts_s = np.unique(np.linspace(0, max(melody.duration_s - _EXCERPT_S, 0), excerpt_count)).tolist()
    return any(
        search_songs(pass_runner, [slice_contour(melody, start_s, _EXCERPT_S)], top=1).status == "match"
        for start_s in starts_s
    )


def _get_main_melody(lines: Sequence[Line]) -> Notes | Contour:
    """Return the melody of the most prominent of `lines`."""
    return max(lines, key=attrgetter("prominence")).melody
