"""The queries of an integrity check."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, exists, func, select

from humdex.catalogue.database import Catalogue
from humdex.catalogue.melody_checksums import filter_damaged
from humdex.catalogue.schema import IS_SEARCHABLE, file_locations, lines, references, songs
from humdex.results import Kind

_SONGS_WITHOUT_REFERENCES = select(*songs.c["id", "title"]).where(
    ~exists().where(references.c.song_key == songs.c.key)
)
_CHECKSUMS = select(
    *songs.c["id", "title"],
    *references.c["key", "melody_sha256"],
    exists().where(file_locations.c.reference_key == references.c.key),
).join_from(references, songs)
_MULTI_REFERENCE_SONG_KEYS = (
    select(references.c.song_key)
    .where(references.c.kind != "hum")
    .group_by(references.c.song_key)
    .having(func.count() > 1)
    .correlate(None)
)
_MULTI_REFERENCE_LINES = (
    select(*songs.c["id", "title"], *references.c["key", "kind"], lines.c.id)
    .select_from(songs.join(references).outerjoin(lines))
    .where(songs.c.key.in_(_MULTI_REFERENCE_SONG_KEYS), IS_SEARCHABLE)
    .order_by(songs.c.key, references.c.key, lines.c.id)
)


class ReferenceLineRow(NamedTuple):
    """A line of a song's reference. `line_id` is None for a reference without a melody."""

    song_id: str
    title: str
    reference_key: int
    kind: Kind
    line_id: int | None


class _ChecksumRow(NamedTuple):
    song_id: str
    title: str
    reference_key: int
    melody_sha256: str
    has_file: bool


def find_catalogue_problems(catalogue: Catalogue) -> list[str]:
    """Return a message for each fault of the database or, if it has none, for each corrupt song."""
    with catalogue.begin_snapshot_read() as connection:
        return list(_iter_database_problems(connection)) or list(_iter_song_problems(connection))


def list_multi_reference_lines(catalogue: Catalogue) -> list[ReferenceLineRow]:
    """Return the searchable lines of the songs with several non-hum references, by song and reference."""
    with catalogue.open_connection() as connection:
        return list(map(ReferenceLineRow._make, connection.execute(_MULTI_REFERENCE_LINES)))


def _iter_database_problems(connection: Connection) -> Iterator[str]:
    """Yield the findings of SQLite's integrity and foreign key checks."""
    if connection.dialect.name != "sqlite":
        return  # PostgreSQL always enforces foreign keys, and fails a read of a corrupt page.
    for (finding,) in connection.exec_driver_sql("PRAGMA integrity_check"):
        if finding != "ok":
            yield f"The catalogue is damaged: {finding}"
    for table, row_id, parent_table, _ in connection.exec_driver_sql("PRAGMA foreign_key_check"):
        yield f"The catalogue is damaged: row {row_id} of {table} has no row in {parent_table}."


def _iter_song_problems(connection: Connection) -> Iterator[str]:
    """Yield a message for each song without a reference, and each reference that fails its checksum."""
    for song_id, title in connection.execute(_SONGS_WITHOUT_REFERENCES):
        yield f"Song {song_id} ({title}) has no melody. Remove the song and add it again."
    for row in filter_damaged(connection, list(map(_ChecksumRow._make, connection.execute(_CHECKSUMS)))):
        advice = "Add its file again" if row.has_file else "It was a confirmed hum, so remove that reference"
        yield f"Song {row.song_id} ({row.title}): the stored melody is damaged. {advice}."
