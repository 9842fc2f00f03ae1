"""Tombstones record the music that the user removed, so that a sync skips it until `add` clears them."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, func, insert, select

from humdex.catalogue.modification_stamp import encode_stamp
from humdex.catalogue.rows import TombstoneKey
from humdex.catalogue.schema import file_locations, references, tombstones
from humdex.results import Place

_FILE_FIELDS = ("directory_prefix", "size_bytes", "modified_ns", "changed_ns")
# The same content; the same bytes, even if a newer parser gives other notes; or a retitled file of one tune.
_MATCHES_KEY = (
    (tombstones.c.content_hash == bindparam("content_hash"))
    | (
        (tombstones.c.sha256 == bindparam("sha256"))
        & (tombstones.c.tune_number == bindparam("tune_number"))
        & (tombstones.c.tune_count == bindparam("tune_count"))
    )
    | (
        (tombstones.c.melody_sha256 == bindparam("melody_sha256"))
        & (tombstones.c.melody_sha256 != "")  # A recording is matched before its melody is extracted.
        & (tombstones.c.tune_count == 1)
        & (tombstones.c.tune_count == bindparam("tune_count"))
    )
)
_HAS_MATCH = select(exists().where(_MATCHES_KEY))
_DELETE_MATCHES = delete(tombstones).where(_MATCHES_KEY)
_WITH_SHA256 = (
    select(*tombstones.c[TombstoneKey._fields])
    .where(tombstones.c.sha256 == bindparam("sha256"))
    .limit(bindparam("limit"))
)
_FILE_COLUMNS = tombstones.c["location", *_FILE_FIELDS]
_FULLY_REMOVED_FILES = (
    select(*_FILE_COLUMNS)
    .where(tombstones.c.directory_prefix.between(bindparam("first"), bindparam("last")))
    .group_by(*_FILE_COLUMNS)
    .having(func.count(tombstones.c.tune_number.distinct()) >= func.max(tombstones.c.tune_count))
)


def write_tombstone(connection: Connection, columns: Mapping[Any, Any]) -> None:
    """Insert or replace the tombstone of one tune in one file.

    `columns` are those of `file_locations` by key, with the reference's `melody_sha256`.
    """
    location = os.fsencode(columns["client_file_id"] or columns["path"])
    row_id = hashlib.sha256(columns["content_hash"].encode() + location).hexdigest()
    values = {name: columns[name] for name in (*TombstoneKey._fields, *_FILE_FIELDS)}
    connection.execute(delete(tombstones).filter_by(id=row_id))
    connection.execute(
        insert(tombstones),
        values | {"id": row_id, "location": location, "modified_ns": encode_stamp(columns["modified_ns"])},
    )


def write_reference_tombstones(connection: Connection, condition: ColumnElement[bool]) -> None:
    """Write a tombstone for each file location of the references that meet `condition`, pruned or not."""
    query = select(file_locations, references.c.melody_sha256).join(references).where(condition)
    for columns in connection.execute(query).mappings().all():
        write_tombstone(connection, columns)


def has_tombstone(connection: Connection, key: TombstoneKey) -> bool:
    """Return whether the user removed the tune with `key`, at any path."""
    return bool(connection.scalar(_HAS_MATCH, key._asdict()))


def delete_tombstones(connection: Connection, key: TombstoneKey) -> None:
    """Delete every tombstone that `has_tombstone` would match with `key`."""
    connection.execute(_DELETE_MATCHES, key._asdict())


def find_tombstones(connection: Connection, sha256: str, limit: int) -> list[TombstoneKey]:
    """Return the keys of up to `limit` tombstones of files whose bytes have the digest `sha256`."""
    return [
        TombstoneKey(*row) for row in connection.execute(_WITH_SHA256, {"sha256": sha256, "limit": limit})
    ]


def list_removed_files(connection: Connection, first_prefix: bytes, last_prefix: bytes) -> list[Place]:
    """Return the files whose tunes were all removed, in directories from `first_prefix` to `last_prefix`."""
    return [
        Place(
            key=0,
            where=os.fsdecode(row.location),
            within=os.fsdecode(row.directory_prefix),
            name="",
            size_bytes=row.size_bytes,
            modified_ns=row.modified_ns,
            presence="present",
            song_id="",
            changed_ns=row.changed_ns,
            removed=True,
        )
        for row in connection.execute(_FULLY_REMOVED_FILES, {"first": first_prefix, "last": last_prefix})
    ]
