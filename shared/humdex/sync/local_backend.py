"""The sync backend for a catalogue and directories on the same machine."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from humdex.catalogue import file_locations, pruning
from humdex.catalogue.database import Catalogue
from humdex.ingest.discovery import DiscoveredFile
from humdex.results import AddResult, Place, Presence, SyncChange
from humdex.sync.roots import SyncRootStore


@dataclass
class LocalSyncBackend:
    """Implements `SyncBackend`. With `use_subprocesses`, even small files are read in a subprocess.

    `get_catalogue` is called on first use, so that a mistyped directory creates no library.
    """

    get_catalogue: Callable[[], Catalogue]
    root_store: SyncRootStore
    use_subprocesses: bool = False

    compute_file_id = staticmethod(file_locations.join_path)
    compute_directory_prefix = staticmethod(file_locations.format_directory_prefix)

    def list_locations(self, directory: Path) -> list[Place]:
        return file_locations.list_locations(self.get_catalogue(), self.compute_directory_prefix(directory))

    def mark_locations(self, keys: Sequence[int], presence: Presence) -> None:
        pruning.mark_locations(self.get_catalogue(), keys, presence)

    def resolve_missing_locations(
        self, keys: Sequence[int], *, prune: bool, dry_run: bool, assumed_presence: Mapping[int, Presence]
    ) -> Mapping[int, SyncChange]:
        return pruning.resolve_missing_locations(
            self.get_catalogue(), keys, prune=prune, dry_run=dry_run, assumed_presence=assumed_presence
        )

    def import_files(self, files: Sequence[DiscoveredFile], *, dry_run: bool) -> Generator[list[AddResult]]:
        from humdex.ingest.pipeline import import_files

        return import_files(
            self.get_catalogue(), files, dry_run=dry_run, use_subprocesses=self.use_subprocesses
        )
