"""Watches and syncs a server's own music directory, which is never written to."""

import os
from pathlib import Path

from humdex.catalogue.database import Catalogue
from humdex.core.paths import SYNC_ROOTS_FILE
from humdex.ingest.progress import ProgressCallback
from humdex.results import SyncReport
from humdex.sync.local_backend import LocalSyncBackend
from humdex.sync.roots import SyncRoot, SyncRootStore, make_absolute_paths
from humdex.sync.synchronizer import sync_directories
from humdex.sync.watcher import DirectoryWatcher


def create_music_watcher(music_directory: Path) -> DirectoryWatcher:
    """Return a watcher of `music_directory`, which follows a symbolic link again at each poll."""
    [path] = make_absolute_paths(music_directory)
    return DirectoryWatcher(lambda: [SyncRoot(os.path.realpath(path))])


def sync_music_directory(
    catalogue: Catalogue,
    music_directory: Path,
    state_directory: Path,
    *,
    prune: bool,
    dry_run: bool,
    progress: ProgressCallback,
) -> SyncReport:
    """Sync `catalogue` with `music_directory`, which becomes the only sync root in `state_directory`.

    `prune` prunes the songs of missing files, `dry_run` leaves the songs unchanged, and `progress` receives
    file counts.
    """
    sync_roots = SyncRootStore(state_directory / SYNC_ROOTS_FILE)
    paths = make_absolute_paths(music_directory)
    # Registered even if absent, so that the sync reports it as unreachable.
    [music_root] = sync_roots.register_roots(paths, None, save=True, must_exist=False)
    sync_roots.unregister_roots(
        [root.path for root in sync_roots.list_active_roots() if root.path != music_root.path]
    )
    backend = LocalSyncBackend(lambda: catalogue, sync_roots, use_subprocesses=True)
    return sync_directories(backend, paths, prune=prune, dry_run=dry_run, progress=progress)
