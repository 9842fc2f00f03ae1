"""Partitioning the songs into shards by key, and each shard's published index snapshot."""

from collections.abc import Collection
from copy import copy
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from humdex.catalogue.database import Catalogue
from humdex.catalogue.schema import lines, references, snapshots

type SegmentMetadata = dict[str, dict[str, int]]
"""The checksum, size and modification time of each segment file, by file name."""

# Fibonacci hashing. Song keys come in regular strides, which `key % total` could map to a single shard.
_HASH_MODULUS = 2**31 - 1
_HASH_MULTIPLIER = 1_327_217_885  # The modulus divided by the golden ratio.


class Shard(NamedTuple):
    """One of `total` partitions of the songs. `number` counts from 1."""

    number: int
    total: int

    @property
    def name(self) -> str:
        return f"shard-{self.number}-of-{self.total}"

    def build_line_filter(self) -> ColumnElement[bool]:
        """Return a condition on `lines` that selects the lines of this shard's songs."""
        key_hash = references.c.song_key % _HASH_MODULUS * _HASH_MULTIPLIER % _HASH_MODULUS
        keys = select(references.c.key).where(key_hash * self.total // _HASH_MODULUS == self.number - 1)
        return lines.c.reference_key.in_(keys.correlate(None))


class SnapshotRow(NamedTuple):
    """A shard's published snapshot: the bytes of its `manifest`, and its segment `files`."""

    manifest: bytes
    files: SegmentMetadata


def list_shards(total: int) -> list[Shard]:
    """Return the shards of a library that has `total` of them."""
    return [Shard(number, total) for number in range(1, total + 1)]


def create_shard_view(catalogue: Catalogue, shard: Shard, directory: Path) -> Catalogue:
    """Return a view of `catalogue` whose index is in `directory` and covers only `shard`."""
    view = copy(catalogue)
    view.directory, view.line_filter = directory, shard.build_line_filter()
    return view


def find_published_snapshot(catalogue: Catalogue, shard_name: str) -> SnapshotRow | None:
    """Return the published snapshot of the shard `shard_name`, or None if it has none."""
    query = select(*snapshots.c[SnapshotRow._fields]).filter_by(shard=shard_name)
    with catalogue.open_connection() as connection:
        return SnapshotRow(*row) if (row := connection.execute(query).first()) else None


def find_published_revision(catalogue: Catalogue, shard_name: str) -> int | None:
    """Return the revision of the published snapshot of the shard `shard_name`, or None if it has none."""
    with catalogue.open_connection() as connection:
        return _read_revision(connection, shard_name)


def list_published_segments(
    catalogue: Catalogue, shard_names: Collection[str] | None = None
) -> SegmentMetadata:
    """Return the segments of the published snapshots of `shard_names`, or by default of all shards."""
    query = select(snapshots.c.files)
    with catalogue.open_connection() as connection:
        rows = connection.execute(query.where(snapshots.c.shard.in_(shard_names)) if shard_names else query)
        return {name: metadata for row in rows for name, metadata in row.files.items()}


def publish_snapshot(
    catalogue: Catalogue, shard_name: str, revision: int, manifest: bytes, files: SegmentMetadata
) -> None:
    """Publish the snapshot of `shard_name` at `revision`, unless another host has published a newer one."""
    row = {"shard": shard_name, "revision": revision, "manifest": manifest, "files": files}
    with catalogue.begin_transaction() as transaction:
        if (_read_revision(transaction.connection, shard_name) or 0) <= revision:
            transaction.connection.execute(delete(snapshots).filter_by(shard=shard_name))
            transaction.connection.execute(insert(snapshots), row)


def delete_obsolete_snapshots(catalogue: Catalogue, shard_names: Collection[str]) -> None:
    """Delete the stale snapshots of shards other than `shard_names`, left by a change of the shard count."""
    with catalogue.begin_transaction() as transaction:
        is_obsolete = snapshots.c.shard.not_in(shard_names) & (snapshots.c.revision < transaction.revision)
        transaction.connection.execute(delete(snapshots).where(is_obsolete))


def _read_revision(connection: Connection, shard_name: str) -> int | None:
    return connection.execute(select(snapshots.c.revision).filter_by(shard=shard_name)).scalar()
