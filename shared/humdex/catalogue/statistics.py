"""A library's counts and sizes."""

from sqlalchemy import func, select

from humdex.catalogue.database import Catalogue
from humdex.catalogue.extraction_queries import count_outdated_songs
from humdex.catalogue.listing import count_songs
from humdex.catalogue.schema import IS_SEARCHABLE, lines, references, songs
from humdex.core.paths import INDEX_DIRECTORY, sum_file_sizes
from humdex.results import Stats
from humdex.text.normalization import replace_unprintable

_REFERENCE_COUNTS = (
    select(references.c.kind, func.count())
    .join_from(references, songs)
    .where(IS_SEARCHABLE)
    .group_by(references.c.kind)
)
_LINE_TOTALS = (
    select(func.count(), func.sum(lines.c.duration_s))
    .select_from(lines.join(references).join(songs))
    .where(IS_SEARCHABLE)
)


def read_stats(catalogue: Catalogue) -> Stats:
    """Return the totals of `catalogue` without pruned songs and references, and its local index's size."""
    with catalogue.open_connection() as connection:
        reference_counts = dict(connection.execute(_REFERENCE_COUNTS).all())
        line_count, melody_s = connection.execute(_LINE_TOTALS).one()
        outdated_song_count = count_outdated_songs(connection)
    segment_files = list((catalogue.directory / INDEX_DIRECTORY).glob("*.segment"))
    return Stats(
        folder=replace_unprintable(catalogue.display_name),
        songs=count_songs(catalogue),
        references=sum(reference_counts.values()),
        references_by_kind=reference_counts,
        lines=line_count,
        melody_s=melody_s or 0.0,
        catalogue_bytes=catalogue.get_size_bytes(),
        index_bytes=sum_file_sizes(segment_files),
        index_segments=len(segment_files),
        outdated_songs=outdated_song_count,
    )
