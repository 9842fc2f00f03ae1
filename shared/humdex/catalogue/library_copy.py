"""Copying a library and its uploads into an empty catalogue. The source is only read."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, Table, delete, insert, select

from humdex.catalogue.database import ROWS_PER_STATEMENT, Catalogue
from humdex.catalogue.listing import count_songs
from humdex.catalogue.schema import (
    counters,
    file_locations,
    guest_playback,
    jobs,
    metadata,
    snapshots,
    songs,
    tombstones,
    uploads,
)
from humdex.catalogue.uploads import MissingObjectError, UploadStore
from humdex.core.errors import LibraryError


@dataclass(frozen=True)
class CopyReport:
    """What was copied to `target`. The songs of `missing_upload_names` were copied without their files."""

    target: str
    song_count: int
    upload_count: int
    missing_upload_names: list[str]


def copy_library(
    source_store: UploadStore, target_store: UploadStore, *, allow_missing_uploads: bool = False
) -> CopyReport:
    """Copy the uploads and then, in one transaction, the rows, so that a failed copy can be run again.

    Unless `allow_missing_uploads`, an upload that the source lacks raises LibraryError and no row is copied.
    """
    source, target = source_store.catalogue, target_store.catalogue
    with target.open_connection() as connection:
        _require_empty_catalogue(connection, target)
    with source.begin_snapshot_read() as source_connection:
        names = _read_upload_names(source_connection)
        missing_names = _copy_uploads(source_store, target_store, names)
        if missing_names and not allow_missing_uploads:
            raise LibraryError(
                f"The source lacks {len(missing_names):,} of its {len(names):,} uploaded files, such as "
                f"{missing_names[0]!r}, so no song was copied. Check HUMDEX_STORE_URL and --library. If the "
                "files cannot be recovered, add --allow-missing-uploads to copy their songs without them."
            )
        upload_paths = {id_: os.fsencode(target_store.get_path(id_, name)) for id_, name in names.items()}
        with target.begin_transaction() as transaction:
            _require_empty_catalogue(transaction.connection, target)
            # These rows outlive a library's songs. A shard would serve the old snapshot, and the other
            # rows may have the same primary keys as the source's.
            for table in (snapshots, tombstones, guest_playback):
                transaction.connection.execute(delete(table))
            for table in metadata.sorted_tables:
                if table not in (counters, snapshots):
                    _copy_table(source_connection, transaction.connection, table, upload_paths)
            source_counters = source_connection.execute(select(counters)).one()
            transaction.last_key = max(transaction.last_key, source_counters.last_key)
            transaction.revision = max(transaction.revision, source_counters.revision)
            transaction.advance_revision()
        song_count = count_songs(target) + count_songs(target, pruned=True)
        return CopyReport(target.display_name, song_count, len(names) - len(missing_names), missing_names)


def _copy_table(
    source: Connection, target: Connection, table: Table, upload_paths: Mapping[str, bytes]
) -> None:
    """Copy the rows of `table`. The location of an upload gets its path in `upload_paths`, by upload id."""
    for batch in source.execute(select(table).execution_options(yield_per=ROWS_PER_STATEMENT)).partitions():
        rows = [dict(zip(table.c.keys(), row, strict=True)) for row in batch]
        if table is file_locations:
            rows = [row | {"path": upload_paths.get(row["upload_id"], row["path"])} for row in rows]
        target.execute(insert(table), rows)


def _copy_uploads(
    source_store: UploadStore, target_store: UploadStore, names: Mapping[str, str]
) -> list[str]:
    """Copy each upload in `names`, which maps ids to file names. Return the names that the source lacks."""
    missing_names = []
    for upload_id, name in names.items():
        with ExitStack() as stack:
            try:
                path = stack.enter_context(source_store.open_local_file(upload_id, name))
                file = stack.enter_context(path.open("rb"))
            except FileNotFoundError, MissingObjectError:
                missing_names.append(name)
            else:
                # Outside the `try`, because a missing target bucket raises MissingObjectError too.
                target_store.write_file(upload_id, name, file)
    return missing_names


def _require_empty_catalogue(connection: Connection, target: Catalogue) -> None:
    """Raise LibraryError if `target` has any song, job or upload."""
    if any(connection.execute(select(table).limit(1)).first() for table in (songs, jobs, uploads)):
        raise LibraryError(
            f"The library in {target.display_name} is not empty, so nothing was copied into it."
        )


def _read_upload_names(connection: Connection) -> dict[str, str]:
    """Return the file name of each upload that a song or a job uses, by upload id."""
    locations = connection.execute(select(*file_locations.c["upload_id", "path"]))
    names = {upload_id: Path(os.fsdecode(path)).name for upload_id, path in locations}
    names |= {row.upload: row.name for row in connection.execute(select(jobs.c.upload, jobs.c.name))}
    upload_ids = connection.scalars(select(uploads.c.id))
    return {upload_id: names[upload_id] for upload_id in upload_ids if upload_id in names}
