"""The service behind `Library`, which imports files, builds the index and searches in the caller's process.

Each method imports its own modules, so that a listing loads no numba and a search no SQLAlchemy.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Unpack

from humdex.catalogue.database import Catalogue
from humdex.core.paths import CATALOGUE_FILE, SYNC_ROOTS_FILE
from humdex.ingest.import_items import ImportItems, import_sources
from humdex.ingest.sources import Source, Sources
from humdex.library.backend import ProgressOptions, ReextractionOptions, SyncOptions
from humdex.library.service import LibraryService
from humdex.results import (
    AddResult,
    CheckReport,
    ExtractResult,
    SearchResult,
    SimilarResult,
    Stats,
    SyncReport,
)
from humdex.sync.roots import Paths, SyncRootStore
from humdex.validation.options import SearchOptions

if TYPE_CHECKING:
    from threading import Thread

    from humdex.index.snapshot import Snapshot
    from humdex.library.search import Searcher
    from humdex.sync.backend import SyncBackend

_INDEXED_SYNC_STATUSES = ("added", "replaced", "returned", "removed")


class EmbeddedService(LibraryService):
    """The `LibraryBackend` for the library in `directory`. The catalogue is opened on first use."""

    transient_errors: tuple[type[Exception], ...] = ()

    def __init__(self, directory: Path) -> None:
        self.sync_roots = SyncRootStore(directory / SYNC_ROOTS_FILE)
        self._directory = directory
        self._catalogue: Catalogue | None = None
        self._snapshot: Snapshot | None = None
        self._merge_thread: Thread | None = None

    @property
    def catalogue(self) -> Catalogue:
        """The open catalogue. Raises LibraryError if there is no library."""
        return self._open_catalogue(create=False)

    def close(self) -> None:
        """Wait for the background merge, if any, and release the catalogue and the snapshot."""
        if self._merge_thread:
            self._merge_thread.join()
        if self._catalogue:
            self._catalogue.close()
        self._catalogue = self._snapshot = None

    def propagate_change(self) -> None:
        from humdex.catalogue.uploads import UploadStore

        UploadStore(self.catalogue).delete_unused_files()
        self._update_index(rebuild=False)

    def import_sources(
        self, sources: Sources, defaults: Source, **options: Unpack[ProgressOptions]
    ) -> list[AddResult]:
        """Import `sources`. The library is created only once they and `defaults` have been validated."""
        from humdex.ingest.pipeline import import_files

        def import_items(items: ImportItems) -> Generator[list[AddResult]]:
            return import_files(self._open_catalogue(create=True), items)

        results = import_sources(import_items, sources, defaults, **options)
        if any(result.change for result in results):  # Only a change to a stored file can release an upload.
            return self._finish_change(results)
        self._update_index(rebuild=False)
        return results

    def import_confirmed_hum(self, song_id: str, audio: Path | bytes) -> AddResult:
        from humdex.ingest.pipeline import import_confirmed_hum

        return self._finish_change(import_confirmed_hum(self.catalogue, song_id, audio))

    def reextract_songs(
        self, song_ids: str | Iterable[str] | None, **options: Unpack[ReextractionOptions]
    ) -> list[ExtractResult]:
        from humdex.ingest.reextraction import reextract_songs

        return self._finish_change(reextract_songs(self.catalogue, song_ids, **options))

    def sync_directories(self, directories: Paths, **options: Unpack[SyncOptions]) -> SyncReport:
        from humdex.sync.synchronizer import sync_directories

        with self._open_sync_backend(dry_run=options["dry_run"]) as backend:
            report = sync_directories(backend, directories, **options)
        return report if options["dry_run"] else self._finish_sync(report)

    def watch_directories(
        self, directories: Paths, *, prune: bool, exclude: Sequence[str] | None
    ) -> Iterator[SyncReport]:
        from humdex.sync.synchronizer import watch_directories

        with self._open_sync_backend(dry_run=False) as backend:
            reports = watch_directories(backend, directories, prune=prune, exclude=exclude)
            yield from map(self._finish_sync, reports)

    def search_takes(
        self, takes: list[Path | bytes], options: SearchOptions, *, with_shortlist: bool = False
    ) -> tuple[SearchResult, list[str]]:
        """Return the result for `takes`, and if `with_shortlist` the titles of the index's candidates."""
        result, song_keys = self._open_searcher().search_takes(takes, options)
        if not with_shortlist:
            return result, []
        from humdex.catalogue.songs import get_song_titles

        return result, get_song_titles(self.catalogue, song_keys.tolist())

    def find_similar_songs(self, song_id: str, *, top: int, passage_count: int) -> SimilarResult:
        from humdex.library.similarity import find_similar_songs

        return find_similar_songs(self._open_searcher(), song_id, top=top, passage_count=passage_count)

    def read_stats(self) -> Stats:
        from humdex.catalogue.statistics import read_stats

        return read_stats(self.catalogue)

    def count_outdated_songs(self) -> int:
        """Return `Stats.outdated_songs` with one query, or 0 if there is no library yet."""
        from humdex.catalogue.extraction_queries import count_outdated_songs

        if not (self._directory / CATALOGUE_FILE).exists():
            return 0
        with self.catalogue.open_connection() as connection:
            return count_outdated_songs(connection)

    def check_integrity(self) -> CheckReport:
        from humdex.library.integrity import check_library

        self._snapshot = None
        return check_library(self.catalogue)

    def rebuild_index(self) -> Stats:
        self._update_index(rebuild=True)
        return self.read_stats()

    def _open_catalogue(self, *, create: bool) -> Catalogue:
        """Return the catalogue, and open it on the first call. With `create`, a missing one is created."""
        if self._catalogue is None:
            self._catalogue = Catalogue(self._directory, create=create)
        return self._catalogue

    def _open_searcher(self) -> Searcher:
        """Return a Searcher on a snapshot at the catalogue's current revision."""
        catalogue = self.catalogue  # A missing library is reported before the slow imports.

        from humdex.library.snapshots import create_searcher, load_current_snapshot

        self._snapshot = snapshot = load_current_snapshot(catalogue, self._snapshot)
        return create_searcher(catalogue, snapshot)

    @contextmanager
    def _open_sync_backend(self, *, dry_run: bool) -> Iterator[SyncBackend]:
        """Yield the sync backend. A dry run creates no library, so it uses an empty temporary one instead."""
        from humdex.sync.local_backend import LocalSyncBackend

        if dry_run and not (self._directory / CATALOGUE_FILE).exists():
            with TemporaryDirectory() as directory, closing(Catalogue(Path(directory), create=True)) as empty:
                yield LocalSyncBackend(lambda: empty, self.sync_roots)
        else:
            yield LocalSyncBackend(partial(self._open_catalogue, create=True), self.sync_roots)

    def _finish_sync(self, report: SyncReport) -> SyncReport:
        """Return `report`, and update the index only if needed: its imports take longer than a no-op sync."""
        if any(change.status in _INDEXED_SYNC_STATUSES for change in report.changes):
            self.propagate_change()
        return report

    def _update_index(self, *, rebuild: bool) -> None:
        """Publish a current snapshot, from scratch if `rebuild`, and start any pending merge."""
        from humdex.library.indexing import start_background_merge, sync_index

        self._snapshot = sync_index(self.catalogue, loaded=self._snapshot, rebuild=rebuild)
        if not (self._merge_thread and self._merge_thread.is_alive()):
            self._merge_thread = start_background_merge(self.catalogue, self._snapshot)
