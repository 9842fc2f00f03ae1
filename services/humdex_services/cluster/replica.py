"""A shard's published index, and one host's replica of it.

Segments are immutable objects with random names. A snapshot is published by updating one catalogue row, after
its segments are in the object store.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from humdex.catalogue import shards
from humdex.catalogue.database import Catalogue
from humdex.catalogue.uploads import MissingObjectError
from humdex.core.errors import LibraryError, create_storage_error
from humdex.core.paths import INDEX_DIRECTORY
from humdex.index.snapshot import INDEX_LOCK, MANIFEST, Snapshot, delete_unpublished_segments, load_snapshot
from humdex_services.cluster.object_store import ObjectStore

SEGMENTS_PREFIX = "segments"
_SEGMENT_FIELDS = ("crc32", "size_bytes", "modified_ns")


class ShardReplica:
    """The local copy of the index of `shard`, under `directory`."""

    def __init__(
        self, catalogue: Catalogue, store: ObjectStore, shard: shards.Shard, directory: Path
    ) -> None:
        self.catalogue = shards.create_shard_view(catalogue, shard, directory / shard.name)
        self._store, self._shard_name = store, shard.name
        self._directory = self.catalogue.directory / INDEX_DIRECTORY
        self._directory.mkdir(parents=True, exist_ok=True)

    def get_published_revision(self) -> int | None:
        """Return the revision of the published snapshot, or None if there is none."""
        return shards.find_published_revision(self.catalogue, self._shard_name)

    def load_local_snapshot(self, loaded: Snapshot | None = None) -> Snapshot:
        """Map the local snapshot, reusing the segments of `loaded`."""
        return load_snapshot(self._directory, loaded=loaded)

    def pull_snapshot(self, loaded: Snapshot | None = None) -> Snapshot:
        """Download and map the published snapshot, reusing the segments of `loaded`.

        The result's revision is None if any part is missing or corrupt.
        """
        try:
            with FileLock(self._directory / INDEX_LOCK):
                if not (row := shards.find_published_snapshot(self.catalogue, self._shard_name)):
                    return Snapshot(None)
                temporary_file = self._directory / "manifest.draft"
                temporary_file.write_bytes(row.manifest)
                temporary_file.replace(self._directory / MANIFEST)
                delete_unpublished_segments(self._directory)
                snapshot = self.load_local_snapshot(loaded)
                local_names = {part.file.name for part in snapshot.parts if part.file}
                for name in row.files.keys() - local_names:
                    with suppress(MissingObjectError):
                        self._download_segment(name, row.files[name])
                return self.load_local_snapshot(snapshot)
        except OSError as error:
            raise create_storage_error(
                f"Cannot write the index in {self._directory}: {error.strerror}.", error
            ) from error

    def push_snapshot(self, loaded: Snapshot) -> None:
        """Publish the local snapshot, unless another host has published a newer one."""
        with FileLock(self._directory / INDEX_LOCK):  # A merge must not retire a file during its upload.
            snapshot = self.load_local_snapshot(loaded)
            if snapshot.revision is None:
                raise LibraryError(
                    f"The index in {self._directory} was damaged before it could be published."
                )
            manifest = (self._directory / MANIFEST).read_bytes()
            files = [part.file for part in snapshot.parts if part.file]
            stored_objects = self._store.get_object_ages_s(self._build_object_name(""))
            for file in files:
                if self._build_object_name(file.name) not in stored_objects:
                    self._store.write_object(self._build_object_name(file.name), self._directory / file.name)
        segment_metadata = {
            file.name: {field: getattr(file, field) for field in _SEGMENT_FIELDS} for file in files
        }
        shards.publish_snapshot(
            self.catalogue, self._shard_name, snapshot.revision, manifest, segment_metadata
        )

    def verify_store(self) -> bool:
        """Return whether every published segment is in the object store and has its expected CRC-32."""
        if not (row := shards.find_published_snapshot(self.catalogue, self._shard_name)):
            return False
        is_valid = True
        for name, metadata in row.files.items():
            try:
                self._copy_and_verify_segment(name, metadata["crc32"], Path(os.devnull))
            except MissingObjectError:
                is_valid = False
        return is_valid

    def _download_segment(self, name: str, metadata: dict[str, int]) -> None:
        """Download the segment `name` atomically, and verify it against its published `metadata`."""
        temporary_file = self._directory / "download.draft"
        self._copy_and_verify_segment(name, metadata["crc32"], temporary_file)
        with temporary_file.open("rb") as stream:
            os.fsync(stream.fileno())
        # An mtime equal to the manifest's record marks a file as verified.
        os.utime(temporary_file, ns=(metadata["modified_ns"],) * 2)
        temporary_file.replace(self._directory / name)

    def _copy_and_verify_segment(self, name: str, expected_crc32: int, output_path: Path) -> None:
        """Copy the segment `name` to `output_path`. Raises MissingObjectError if it is missing or corrupt.

        A corrupt object is deleted, so that the next build replaces it.
        """
        actual_crc32 = 0
        with output_path.open("wb") as file:
            for chunk in self._store.read_object(self._build_object_name(name)):
                actual_crc32 = zlib.crc32(chunk, actual_crc32)
                file.write(chunk)
        if actual_crc32 != expected_crc32:
            self._store.delete_objects([self._build_object_name(name)])
            raise MissingObjectError(f"The segment {name} was damaged.")

    def _build_object_name(self, name: str) -> str:
        return f"{SEGMENTS_PREFIX}/{self._shard_name}/{name}"
