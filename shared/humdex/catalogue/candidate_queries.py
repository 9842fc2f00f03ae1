"""Queries for the locations and songs that new content may belong to: edits, transcodes and namesakes."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, func, select, true

from humdex.catalogue.database import split_into_batches
from humdex.catalogue.location_queries import JOINED_LOCATIONS, fetch_locations, find_by_keys
from humdex.catalogue.rows import JoinedLocationRow, SongRow
from humdex.catalogue.schema import file_locations, references, songs

# These keep an import's time linear when very many files are alike.
_MAX_CANDIDATES = 8
_MAX_SAME_TAGS = 200

_IS_MISSING = file_locations.c.is_missing == true()  # SQLite uses the index only for a comparison.
_ANY_MISSING = select(exists().where(_IS_MISSING))
# A reference is pruned only from a song that has other files.
_IS_PRUNED_REFERENCE = exists().where(
    references.c.key == file_locations.c.reference_key, references.c.is_pruned
)
_LATEST_MISSING = (
    select(file_locations.c.key)
    .where(_IS_MISSING, ~_IS_PRUNED_REFERENCE)
    .order_by(file_locations.c.key.desc())
    .limit(bindparam("limit"))
)
_LATEST_MISSING_WITH_TITLE = _LATEST_MISSING.where(file_locations.c.title == bindparam("title"))
_WITH_MELODY = (
    select(file_locations.c.key, file_locations.c.is_missing)
    .join(references)
    .where(references.c.melody_sha256.in_(bindparam("hashes", expanding=True)))
)
_STORED_HASHES = select(file_locations.c.content_hash).where(
    file_locations.c.content_hash.in_(bindparam("hashes", expanding=True))
)
_SONGS_WITH_FILE = (
    select(references.c.song_key)
    .where(references.c.song_key.in_(bindparam("keys", expanding=True)))
    .where(
        exists().where(
            file_locations.c.reference_key == references.c.key, file_locations.c.is_missing.is_not(True)
        )
    )
)
_SONGS_WITH_NAMES = (
    select(songs)
    .where(songs.c.title == bindparam("title"), songs.c.artist == bindparam("artist"))
    .order_by(songs.c.key)
)


def _select_nearest_duration(*conditions: ColumnElement[bool]) -> Select[Any]:
    """Select the locations that meet `conditions` and are nearest to `duration_s`, pruned references last."""
    distance_s = func.abs(references.c.duration_s - bindparam("duration_s"))
    order = references.c.is_pruned, distance_s, file_locations.c.key
    query = JOINED_LOCATIONS.where(*conditions).order_by(None).order_by(*order)
    return query.limit(_MAX_CANDIDATES)


_HAS_DURATION = references.c.duration_s.between(bindparam("min_s"), bindparam("max_s"))
_KEYS_WITH_TAGS = (
    select(file_locations.c.key)
    .where(file_locations.c.title == bindparam("title"), file_locations.c.artist == bindparam("artist"))
    .limit(_MAX_SAME_TAGS)
)
_WITH_TAGS = _select_nearest_duration(file_locations.c.key.in_(_KEYS_WITH_TAGS.correlate(None)))
_WITH_STEM = _select_nearest_duration(
    _HAS_DURATION,
    file_locations.c.directory_prefix == bindparam("directory_prefix"),
    file_locations.c.name.startswith(bindparam("stem")),
)
_MISSING = _select_nearest_duration(
    _HAS_DURATION, file_locations.c.key.in_(select(file_locations.c.key).where(_IS_MISSING).correlate(None))
)


def sample_by_tags(
    connection: Connection, title: str, artist: str, duration_s: float
) -> list[JoinedLocationRow]:
    """Return the locations tagged with `title` and `artist` whose melodies are nearest to `duration_s`."""
    return fetch_locations(connection, _WITH_TAGS, title=title, artist=artist, duration_s=duration_s)


def sample_by_stem(
    connection: Connection, directory_prefix: bytes, stem: str, duration_s: float, tolerance_s: float
) -> list[JoinedLocationRow]:
    """Return locations in one directory whose names start with `stem`, and that last about `duration_s`."""
    durations = _get_duration_parameters(duration_s, tolerance_s)
    return fetch_locations(connection, _WITH_STEM, directory_prefix=directory_prefix, stem=stem, **durations)


def sample_missing(connection: Connection, duration_s: float, tolerance_s: float) -> list[JoinedLocationRow]:
    """Return missing locations whose melodies are within `tolerance_s` of `duration_s`."""
    if not connection.scalar(_ANY_MISSING):
        return []
    return fetch_locations(connection, _MISSING, **_get_duration_parameters(duration_s, tolerance_s))


def find_missing_keys(connection: Connection, limit: int, title: str | None = None) -> set[int]:
    """Return the `limit` highest keys of missing locations of unpruned references, with `title` if given."""
    query = _LATEST_MISSING if title is None else _LATEST_MISSING_WITH_TITLE
    return set(connection.scalars(query, {"limit": limit, "title": title}))


def find_missing_keys_by_melody(connection: Connection, melody_hashes: Sequence[str]) -> set[int]:
    """Return the keys of the missing locations whose `melody_sha256` is among `melody_hashes`."""
    return {
        key
        for batch in split_into_batches(melody_hashes)
        for key, is_missing in connection.execute(_WITH_MELODY, {"hashes": batch})
        if is_missing
    }


def filter_stored_hashes(connection: Connection, content_hashes: Sequence[str]) -> set[str]:
    """Return those of `content_hashes` that a location has."""
    return {
        content_hash
        for batch in split_into_batches(content_hashes)
        for content_hash in connection.scalars(_STORED_HASHES, {"hashes": batch})
    }


def find_orphaned_locations(connection: Connection, keys: Sequence[int]) -> list[JoinedLocationRow]:
    """Return the locations with these `keys` that are not unmounted, and whose songs have no present file."""
    orphaned: list[JoinedLocationRow] = []
    for batch in split_into_batches(keys):
        locations = find_by_keys(connection, batch)
        songs_with_file = set(
            connection.scalars(_SONGS_WITH_FILE, {"keys": [row.song_key for row in locations]})
        )
        orphaned += (row for row in locations if not row.is_unmounted and row.song_key not in songs_with_file)
    return orphaned


def find_songs_by_names(connection: Connection, title: str, artist: str) -> list[SongRow]:
    """Return the songs with this `title` and `artist`, oldest first."""
    return [
        SongRow(*row) for row in connection.execute(_SONGS_WITH_NAMES, {"title": title, "artist": artist})
    ]


def _get_duration_parameters(duration_s: float, tolerance_s: float) -> dict[str, float]:
    """Return the bound parameters of a query for melodies within `tolerance_s` of `duration_s`."""
    return {"duration_s": duration_s, "min_s": duration_s - tolerance_s, "max_s": duration_s + tolerance_s}
