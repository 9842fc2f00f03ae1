"""The melody lines from which an index is built."""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import select

from humdex.catalogue.database import Catalogue, split_into_batches
from humdex.catalogue.melody_lines import read_line_rows
from humdex.catalogue.schema import IS_SEARCHABLE, lines, references, songs
from humdex.index.segment import IndexedLine
from humdex.melody.codec import try_decode_melody
from humdex.melody.line import Line, SourceType
from humdex.runtime.arrays import Float64Array, Int64Array

_PRUNED_REFERENCE_KEYS = select(references.c.key).join(songs).where(~IS_SEARCHABLE).correlate(None)
# A subquery, because a join would read the table `lines` instead of its covering index.
_PRUNED_LINE_IDS = select(lines.c.id).where(lines.c.reference_key.in_(_PRUNED_REFERENCE_KEYS)).correlate(None)


def list_indexable_lines(catalogue: Catalogue) -> tuple[Int64Array, Float64Array]:
    """Return the sorted ids and the durations in seconds of the unpruned lines that pass `line_filter`."""
    query = select(lines.c.id, lines.c.duration_s).where(lines.c.id.not_in(_PRUNED_LINE_IDS))
    if catalogue.line_filter is not None:
        query = query.where(catalogue.line_filter)
    with catalogue.open_connection() as connection:
        rows = connection.execute(query.order_by(lines.c.id)).all()
    return np.array([row[0] for row in rows], np.int64), np.array([row[1] for row in rows], np.float64)


def iter_indexed_lines(catalogue: Catalogue, line_ids: Int64Array) -> Iterator[IndexedLine]:
    """Yield the lines with the sorted `line_ids`. Corrupt ones are skipped, so the rest stay searchable."""
    for batch in split_into_batches(line_ids.tolist()):
        for row in read_line_rows(catalogue, batch).values():
            if melody := try_decode_melody(row.melody):
                line = Line(melody, SourceType(row.source_type), row.name, row.prominence)
                yield IndexedLine(row.id, row.song_key, line)
