"""Selecting the references to extract again, and telling outdated ones by their stored extractor name."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, distinct, func, select, update

from humdex.catalogue.schema import IS_SEARCHABLE, file_locations, lines, references, songs
from humdex.results import Kind

# Earlier melody networks, alone or with the loudest partial. See `humdex.ingest.tunes.NETWORK_EXTRACTOR`.
_OUTDATED_NETWORKS = tuple(
    pattern.format(network)
    for network in ("network", "network-2")
    for pattern in ("{}", "{}+partial", "partial+{}")
)
# Verovio and abc2midi, which misread some rhythms, ties and repeats. See `EXTRACTOR` in `humdex.notation`.
_OUTDATED_PARSERS = ("musicxml", "kern", "abc")
_OUTDATED_EXTRACTORS = (*_OUTDATED_NETWORKS, *_OUTDATED_PARSERS)
_IS_OUTDATED = references.c.extractor.in_(_OUTDATED_EXTRACTORS)
_LAST_LINE_ID = select(func.max(lines.c.id)).where(lines.c.reference_key == references.c.key)
_EXTRACTION_ROWS = (
    select(
        references.c.key,
        *references.c["song_key", "kind", "extractor", "duration_s"],
        *songs.c["id", "title", "artist"],
        _LAST_LINE_ID.scalar_subquery(),
        *file_locations.c["key", "path", "upload_id", "sha256", "content_hash", "is_missing"],
        *file_locations.c["start_s", "end_s", "tune_number", "tune_count"],
    )
    .select_from(references.join(songs).outerjoin(file_locations))
    .where(IS_SEARCHABLE)
    .order_by(references.c.key, file_locations.c.is_missing, file_locations.c.key)
)


class ExtractionRow(NamedTuple):
    """A reference with its song and one file location. A confirmed hum has the defaults instead of that."""

    reference_key: int
    song_key: int
    kind: Kind
    extractor: str
    duration_s: float
    song_id: str
    song_title: str
    song_artist: str
    last_line_id: int | None = None
    location_key: int | None = None
    path: bytes = b""
    upload_id: str | None = None
    sha256: str = ""
    content_hash: str = ""
    is_missing: bool = False
    start_s: float = 0.0
    end_s: float = 0.0
    tune_number: int = 0
    tune_count: int = 0


def iter_extraction_rows(connection: Connection, *, outdated: bool) -> Iterator[ExtractionRow]:
    """Yield the rows of all searchable references, or only the `outdated` ones. Present files come first."""
    for row in connection.execute(_EXTRACTION_ROWS.where(_IS_OUTDATED) if outdated else _EXTRACTION_ROWS):
        fields = zip(ExtractionRow._fields, row, strict=True)
        yield ExtractionRow(**{name: value for name, value in fields if value is not None})


def count_outdated_songs(connection: Connection) -> int:
    """Return the number of songs that have a searchable reference from an outdated extractor."""
    song_count = select(func.count(distinct(references.c.song_key))).select_from(references.join(songs))
    return connection.scalar(song_count.where(_IS_OUTDATED, IS_SEARCHABLE)) or 0


def mark_as_kept(connection: Connection, row: ExtractionRow) -> str:
    """Stop counting `row`, where the current extractor finds no melody, as outdated. Return its extractor."""
    if row.extractor not in _OUTDATED_EXTRACTORS:
        return row.extractor
    extractor = f"{row.extractor}+kept"
    connection.execute(update(references).filter_by(key=row.reference_key).values(extractor=extractor))
    return extractor
