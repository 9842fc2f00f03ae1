"""File locations: listing and writing them, and checking whether their files exist."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from sqlalchemy import (
    BigInteger,
    Connection,
    LargeBinary,
    Row,
    bindparam,
    case,
    delete,
    func,
    insert,
    literal_column,
    select,
    type_coerce,
    update,
)

from humdex.catalogue.database import Catalogue, Transaction, split_into_batches
from humdex.catalogue.modification_stamp import StampState
from humdex.catalogue.rows import LocationRow
from humdex.catalogue.schema import INDEXED_PREFIX_BYTES, IS_PRUNED, file_locations, references, songs
from humdex.catalogue.tombstones import list_removed_files
from humdex.results import Place

_PRESENCE = case(
    (file_locations.c.is_unmounted, "away"), (file_locations.c.is_missing, "missing"), else_="present"
)
# The arguments are literals, because PostgreSQL must match the expression with that of its index.
_INDEXED_PREFIX = func.substr(
    file_locations.c.directory_prefix,
    literal_column("1"),
    literal_column(str(INDEXED_PREFIX_BYTES)),
    type_=LargeBinary,
)
_ENCODED_STAMP = type_coerce(file_locations.c.modified_ns, BigInteger)
_IN_PREFIX_RANGE = (
    select(*file_locations.c["key", "path", "client_file_id", "directory_prefix"])
    .add_columns(*file_locations.c["name", "size_bytes"], _ENCODED_STAMP)
    .add_columns(_PRESENCE, songs.c.id, file_locations.c.changed_ns, IS_PRUNED)
    .select_from(file_locations.join(references).join(songs))
    .where(file_locations.c.directory_prefix.between(bindparam("first"), bindparam("last")))
    .where(_INDEXED_PREFIX.between(bindparam("first_indexed"), bindparam("last_indexed")))
)
_OF_UNPRUNED_REFERENCES = (
    select(
        *file_locations.c["reference_key", "path", "client_file_id", "upload_id", "is_missing"], songs.c.id
    )
    .select_from(file_locations.join(references).join(songs))
    .where(~references.c.is_pruned)
)
_INSERT = insert(file_locations)
_UPDATE = update(file_locations).where(file_locations.c.key == bindparam("location_key"))


def join_path(directory: str, name: str) -> str:
    """Return the path under which the file `name` in the resolved `directory` is stored."""
    return os.path.join(directory, name)  # noqa: PTH118  Several times faster than pathlib.


def format_directory_prefix(directory: Path) -> str:
    """Return the `directory_prefix` of the files in `directory`: its path with a trailing separator."""
    return join_path(str(directory), "")


def is_file_missing(location: LocationRow | Row[*tuple[object, ...]]) -> bool:
    """Return whether `location` is marked as missing, or is a local path that does not exist."""
    is_local = location.client_file_id is None and location.upload_id is None
    return location.is_missing or (is_local and not os.path.exists(location.path))  # noqa: PTH110  It is bytes.


def is_file_deleted(location: LocationRow) -> bool:
    """Return whether the file of `location` is missing for another reason than an unmounted drive."""
    return not location.is_unmounted and is_file_missing(location)


def invalidate_stat_signature(
    connection: Connection, sha256: str, name: str, directory_prefix: bytes
) -> None:
    """Make the next sync read the file with this `sha256`, `name` and `directory_prefix` again.

    A file of several tunes needs this when one of them loses its location.
    """
    statement = update(file_locations).filter_by(sha256=sha256, name=name, directory_prefix=directory_prefix)
    connection.execute(statement.values(modified_ns=StampState.INVALIDATED))


def find_songs_with_missing_files(catalogue: Catalogue) -> set[str]:
    """Return the ids of the songs with an unpruned reference whose files are all missing."""
    with catalogue.open_connection() as connection:
        rows = connection.execute(_OF_UNPRUNED_REFERENCES).all()
    present_reference_keys = {row.reference_key for row in rows if not is_file_missing(row)}
    return {row.id for row in rows if row.reference_key not in present_reference_keys}


def list_locations(catalogue: Catalogue, directory_prefix: str) -> list[Place]:
    """Return the file locations below `directory_prefix`, including pruned and removed ones."""
    bounds = {"first": (first := os.fsencode(directory_prefix)), "last": first + b"\xff\xff"}
    indexed_bounds = {f"{name}_indexed": bound[:INDEXED_PREFIX_BYTES] for name, bound in bounds.items()}
    with catalogue.open_connection() as connection:
        rows = connection.execute(_IN_PREFIX_RANGE, bounds | indexed_bounds).all()
        removed_files = list_removed_files(connection, bounds["first"], bounds["last"])
    return removed_files + [
        Place(key, client_file_id or os.fsdecode(path), os.fsdecode(prefix), *other_fields)
        for key, path, client_file_id, prefix, *other_fields in rows
    ]


def insert_location(transaction: Transaction, reference_key: int, columns: Mapping[str, object]) -> None:
    """Add a location with `columns` to the reference `reference_key`."""
    transaction.connection.execute(
        _INSERT, {**columns, "key": transaction.allocate_key(), "reference_key": reference_key}
    )


def update_location(connection: Connection, key: int, columns: Mapping[str, object]) -> None:
    """Set `columns` in the location `key`."""
    connection.execute(_UPDATE, {**columns, "location_key": key})


def delete_locations(connection: Connection, reference_key: int) -> None:
    """Delete every location of the reference `reference_key`."""
    connection.execute(delete(file_locations).filter_by(reference_key=reference_key))


def mark_overwritten(connection: Connection, keys: Sequence[int]) -> None:
    """Mark the locations `keys` as missing, and invalidate their stamps so that a restored file is probed."""
    for batch in split_into_batches(keys):
        statement = update(file_locations).where(file_locations.c.key.in_(batch))
        connection.execute(
            statement.values(is_missing=True, is_unmounted=False, modified_ns=StampState.INVALIDATED)
        )


def set_file_stamp(
    connection: Connection, sha256: str, name: str, directory_prefix: bytes, stamp: int
) -> None:
    """Give `stamp` to the present, invalidated locations of one file, after all its tracks are written."""
    statement = update(file_locations).filter_by(
        sha256=sha256,
        name=name,
        directory_prefix=directory_prefix,
        modified_ns=StampState.INVALIDATED,
        is_missing=False,
    )
    connection.execute(statement.values(modified_ns=stamp))
