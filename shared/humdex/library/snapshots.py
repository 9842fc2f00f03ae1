"""Loads the index snapshot that a search reads. The index builder is imported only if it is stale."""

import time
from collections.abc import Callable
from functools import partial

from humdex.catalogue.database import Catalogue
from humdex.core.errors import LibraryError
from humdex.core.paths import INDEX_DIRECTORY
from humdex.index.snapshot import Snapshot, load_snapshot
from humdex.library.search import Searcher
from humdex.match.passes import run_pass

# Together these exceed the duration of a snapshot swap, but not of a rebuild.
_RELOAD_INTERVAL_S = 0.05
_MAX_RELOADS_BEFORE_FALLBACK = 3


def load_current_snapshot(catalogue: Catalogue, loaded: Snapshot | None) -> Snapshot:
    """Return a snapshot at the catalogue's revision: `loaded`, the published one, or else a new build."""
    revision = catalogue.get_revision()
    if loaded and loaded.revision == revision:
        return loaded
    published = load_snapshot(catalogue.directory / INDEX_DIRECTORY, loaded=loaded)
    if published.revision == revision:
        return published
    from humdex.library.indexing import refresh_snapshot

    return refresh_snapshot(catalogue, published)


def create_searcher(catalogue: Catalogue, snapshot: Snapshot) -> Searcher:
    """Return a Searcher that runs its passes on `snapshot` in this process."""
    return Searcher(catalogue, partial(run_pass, snapshot.segments))


class PublishedIndex:
    """Reads the snapshots that another process publishes, and calls `request_build` instead of building."""

    def __init__(self, catalogue: Catalogue, request_build: Callable[[], object]) -> None:
        self._catalogue, self._request_build = catalogue, request_build
        self._directory = catalogue.directory / INDEX_DIRECTORY
        self._snapshot = load_snapshot(self._directory)

    def open_searcher(self, deadline: float) -> Searcher:
        """Return a Searcher on the latest complete snapshot, or on the loaded one during a rebuild.

        With no loaded snapshot, this raises LibraryError at `deadline`, a Unix time in seconds.
        """
        if self._snapshot.revision != self._catalogue.get_revision():
            self._reload_snapshot(deadline)
        return create_searcher(self._catalogue, self._snapshot)

    def _reload_snapshot(self, deadline: float) -> None:
        """Load the published snapshot. One without a revision is corrupt, or was read during a swap."""
        reload_count = 0
        while (published := load_snapshot(self._directory, loaded=self._snapshot)).revision is None:
            self._request_build()
            reload_count += 1
            if self._snapshot.revision is not None and reload_count >= _MAX_RELOADS_BEFORE_FALLBACK:
                return
            if time.time() > deadline:
                raise LibraryError("The index is still being built. Try again soon.")
            time.sleep(_RELOAD_INTERVAL_S)
        if published.revision != self._snapshot.revision:
            self._snapshot = published
