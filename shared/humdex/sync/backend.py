"""The interface through which a sync reads and updates a library, embedded or remote."""

from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from humdex.ingest.discovery import DiscoveredFile
from humdex.results import AddResult, Place, Presence, SyncChange
from humdex.sync.roots import SyncRootStore


class SyncBackend(Protocol):
    """The library operations that a sync needs. `keys` are the `Place.key` values of file locations."""

    root_store: SyncRootStore

    def compute_file_id(self, real_directory: str, file_name: str, /) -> str:
        """Return the `Place.where` of `file_name` in `real_directory`, a path without symbolic links."""

    def compute_directory_prefix(self, directory: Path, /) -> str:
        """Return the prefix of the `Place.within` of every file below `directory`."""

    def list_locations(self, directory: Path) -> list[Place]:
        """Return the stored file locations below `directory`."""

    def mark_locations(self, keys: Sequence[int], presence: Presence) -> None:
        """Set the `presence` of the locations with `keys`."""

    def resolve_missing_locations(
        self, keys: Sequence[int], *, prune: bool, dry_run: bool, assumed_presence: Mapping[int, Presence]
    ) -> Mapping[int, SyncChange]:
        """Apply the rules of `humdex.catalogue.pruning` to missing locations, and return changes by key."""

    def import_files(self, files: Sequence[DiscoveredFile], *, dry_run: bool) -> Generator[list[AddResult]]:
        """Import `files`, and yield the results of each in order."""
