"""Queries for file locations by content or path. Their cost does not grow with the number of copies."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, false, func, select

from humdex.catalogue.rows import JoinedLocationRow
from humdex.catalogue.schema import IS_PRUNED, file_locations, references, songs, tombstones

MAX_COPIES = 16  # The maximum number of locations with identical content that one query reads.

JOINED_LOCATIONS = (
    select(
        file_locations,
        *references.c["song_key", "kind", "melody_sha256", "requested_title", "requested_artist"],
        *references.c["extractor", "duration_s", "is_external"],
        songs.c.id.label("song_id"),
        *songs.c["has_user_title", "has_user_artist", "external_id", "metadata"],
        songs.c.title.label("song_title"),
        songs.c.artist.label("song_artist"),
        IS_PRUNED,
    )
    .select_from(file_locations.join(references).join(songs))
    .order_by(file_locations.c.key)
)
"""Selects the fields of `JoinedLocationRow`."""


def _select_by_keys(keys: Select[Any]) -> Select[Any]:
    """Select the joined locations whose keys the subquery `keys` returns."""
    return JOINED_LOCATIONS.where(file_locations.c.key.in_(keys.correlate(None)))


def _select_sample(*conditions: ColumnElement[bool]) -> Select[Any]:
    """Select up to `limit` matching rows. The subquery has no ORDER BY, which would read all matches."""
    return _select_by_keys(select(file_locations.c.key).where(*conditions).limit(bindparam("limit")))


_HAS_HASH = file_locations.c.content_hash == bindparam("content_hash")
_WITH_EITHER_HASH = _select_sample(
    file_locations.c.content_hash.in_([bindparam("content_hash"), bindparam("other_hash")])
)
_HAS_PRESENCE = (file_locations.c.is_missing == bindparam("is_missing")) & (
    file_locations.c.is_unmounted == false()
)
_WITH_PRESENCE = _select_sample(_HAS_HASH, _HAS_PRESENCE)
_WITH_PRESENCE_AND_NAME = _select_sample(_HAS_HASH, _HAS_PRESENCE, file_locations.c.name == bindparam("name"))
_ONE_PER_REFERENCE = _select_by_keys(
    select(func.min(file_locations.c.key)).where(_HAS_HASH).group_by(file_locations.c.reference_key)
)
_SINGLE_TUNE_FILES = _select_by_keys(
    select(file_locations.c.key)
    .join(references)
    .where(references.c.melody_sha256 == bindparam("melody_sha256"), file_locations.c.tune_count == 1)
    .limit(bindparam("limit"))
)
_WITH_SHA256 = _select_sample(file_locations.c.sha256 == bindparam("sha256"))
_AT_PATH = JOINED_LOCATIONS.where(
    file_locations.c.path == bindparam("path"), file_locations.c.client_file_id.is_(None)
)
_WITH_CLIENT_FILE_ID = JOINED_LOCATIONS.where(file_locations.c.client_file_id == bindparam("client_file_id"))
_WITH_KEYS = JOINED_LOCATIONS.where(file_locations.c.key.in_(bindparam("keys", expanding=True)))
_HAS_REFERENCE = file_locations.c.reference_key == bindparam("reference_key")
_OF_REFERENCE = JOINED_LOCATIONS.where(_HAS_REFERENCE)
_FIRST_OF_REFERENCE = _select_by_keys(
    select(file_locations.c.key)
    .where(_HAS_REFERENCE)
    .order_by(file_locations.c.is_missing, file_locations.c.key)
    .limit(MAX_COPIES)
)


def fetch_locations(
    connection: Connection, query: Select[*tuple[Any, ...]], **parameters: object
) -> list[JoinedLocationRow]:
    """Run `query`, which is derived from `JOINED_LOCATIONS`, with the bound `parameters`."""
    return [JoinedLocationRow(*row) for row in connection.execute(query, parameters).all()]


def sample_by_content_hash(
    connection: Connection, content_hash: str, other_hash: str
) -> list[JoinedLocationRow]:
    """Return up to `MAX_COPIES` locations that have `content_hash` or `other_hash`."""
    return fetch_locations(
        connection, _WITH_EITHER_HASH, content_hash=content_hash, other_hash=other_hash, limit=MAX_COPIES
    )


def sample_single_tune_files(connection: Connection, melody_sha256: str) -> list[JoinedLocationRow]:
    """Return up to `MAX_COPIES` locations of files whose only tune has `melody_sha256`."""
    return fetch_locations(connection, _SINGLE_TUNE_FILES, melody_sha256=melody_sha256, limit=MAX_COPIES)


def sample_move_sources(connection: Connection, content_hash: str, name: str) -> list[JoinedLocationRow]:
    """Return the locations of `content_hash` from which a file called `name` has most likely been moved."""
    parameters = {"content_hash": content_hash, "name": name, "limit": MAX_COPIES}
    return (
        fetch_locations(connection, _WITH_PRESENCE_AND_NAME, is_missing=True, **parameters)
        or fetch_locations(connection, _WITH_PRESENCE, is_missing=True, **parameters)
        or fetch_locations(connection, _WITH_PRESENCE_AND_NAME, is_missing=False, **parameters)
    )


def find_one_per_reference(connection: Connection, content_hash: str) -> list[JoinedLocationRow]:
    """Return the first location of each reference that has `content_hash`."""
    return fetch_locations(connection, _ONE_PER_REFERENCE, content_hash=content_hash)


def sample_by_sha256(connection: Connection, sha256: str, limit: int = MAX_COPIES) -> list[JoinedLocationRow]:
    """Return up to `limit` locations of files whose bytes have the digest `sha256`."""
    return fetch_locations(connection, _WITH_SHA256, sha256=sha256, limit=limit)


def find_locations_by_path(connection: Connection, path: bytes) -> list[JoinedLocationRow]:
    """Return the locations of the local file at `path`."""
    return fetch_locations(connection, _AT_PATH, path=path)


def find_by_client_file_id(connection: Connection, client_file_id: str) -> list[JoinedLocationRow]:
    """Return the locations of the remote file with `client_file_id`."""
    return fetch_locations(connection, _WITH_CLIENT_FILE_ID, client_file_id=client_file_id)


def find_by_keys(connection: Connection, keys: Sequence[int]) -> list[JoinedLocationRow]:
    """Return the locations that exist among one batch of `keys`."""
    return fetch_locations(connection, _WITH_KEYS, keys=keys)


def find_by_reference(connection: Connection, reference_key: int) -> list[JoinedLocationRow]:
    """Return every location of the reference `reference_key`."""
    return fetch_locations(connection, _OF_REFERENCE, reference_key=reference_key)


def sample_locations_by_reference(connection: Connection, reference_key: int) -> list[JoinedLocationRow]:
    """Return up to `MAX_COPIES` locations of the reference `reference_key`, preferring present ones."""
    return fetch_locations(connection, _FIRST_OF_REFERENCE, reference_key=reference_key)


def has_any_content_hash(connection: Connection, content_hashes: Sequence[str]) -> bool:
    """Return whether a location or a tombstone has one of `content_hashes`."""
    return any(
        connection.scalar(select(exists().where(table.c.content_hash.in_(content_hashes))))
        for table in (file_locations, tombstones)
    )
