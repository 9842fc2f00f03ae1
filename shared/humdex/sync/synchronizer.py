"""The steps of a sync: scan, diff, import, detect moves, prune and report."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from humdex.core.errors import NO_MELODY_MESSAGE, InputError
from humdex.ingest.progress import ProgressCallback, TimeLeftCallback, collect_results
from humdex.results import AddResult, Place, SyncReport
from humdex.sync import moves, report
from humdex.sync.backend import SyncBackend
from humdex.sync.diff import SyncDiff, compute_diff
from humdex.sync.roots import Paths, SyncRoot, make_absolute_paths
from humdex.sync.scanner import RootScan, scan_root
from humdex.sync.watcher import DirectoryWatcher
from humdex.text.normalization import format_printable_path


def sync_directories(
    backend: SyncBackend,
    directories: Paths = (),
    *,
    prune: bool = False,
    dry_run: bool = False,
    exclude: Sequence[str] | None = None,
    progress: ProgressCallback | None = None,
    time_left: TimeLeftCallback | None = None,
) -> SyncReport:
    """Register and sync `directories`, or all registered roots. The options are those of `Library.sync`."""
    roots = _select_roots(backend, directories, exclude, save=not dry_run)
    return _sync_roots(backend, roots, prune=prune, dry_run=dry_run, progress=progress, time_left=time_left)


def watch_directories(
    backend: SyncBackend,
    directories: Paths = (),
    *,
    prune: bool = False,
    exclude: Sequence[str] | None = None,
) -> Iterator[SyncReport]:
    """Sync `directories` now and after each change, until all of them are unregistered.

    Each sync uses the roots and patterns stored at that time. Nothing is pruned while files keep changing.
    """
    paths = make_absolute_paths(directories)
    _select_roots(backend, paths, exclude, save=True)
    watcher = DirectoryWatcher(lambda: backend.root_store.find_roots(paths))
    for is_stable in chain([True], watcher.iter_changes()):
        if not (roots := backend.root_store.find_roots(paths)):
            return
        yield _sync_roots(backend, roots, prune=prune and is_stable)


def _select_roots(
    backend: SyncBackend, directories: Paths, exclude: Sequence[str] | None, *, save: bool
) -> list[SyncRoot]:
    patterns = [exclude] if isinstance(exclude, str) else exclude
    if roots := backend.root_store.register_roots(make_absolute_paths(directories), patterns, save=save):
        return roots
    raise InputError("No sync directory is registered. Give one, as in `humdex sync ~/Music`.")


def _sync_roots(
    backend: SyncBackend,
    roots: Sequence[SyncRoot],
    *,
    prune: bool,
    dry_run: bool = False,
    progress: ProgressCallback | None = None,
    time_left: TimeLeftCallback | None = None,
) -> SyncReport:
    """Sync `roots`. Other roots may be scanned for moved files, but their missing files are not reported."""
    selected_scans = list(map(scan_root, roots))
    scans = selected_scans + _scan_other_roots(backend, roots, prune=prune)
    diff = compute_diff(backend, scans)
    if not dry_run:
        for presence, keys in diff.group_presence_updates().items():
            backend.mark_locations(keys, presence)
    results = _import_files(backend, diff, progress, time_left, dry_run=dry_run) + diff.cached_failures
    if dry_run or not diff.changed_files:
        missing = moves.predict_missing_locations(diff, results)
    else:
        missing = _load_missing_locations(backend, scans)
    if not dry_run:
        backend.root_store.save_rejected_files(_collect_rejected_files(scans, results))

    missing = {key: location for key, location in missing.items() if key not in diff.unavailable_paths}
    move_sources = missing | moves.find_renamed_directory_locations(diff, results)
    results, moved_keys = moves.convert_copies_to_moves(results, move_sources, dry_run=dry_run)
    if moved_keys and not dry_run:
        # A location is paired by its song, so it may belong to another reference, which is still missing.
        changes_by_key = backend.resolve_missing_locations(
            list(moved_keys), prune=False, dry_run=False, assumed_presence={}
        )
        moved_keys = {key for key, change in changes_by_key.items() if change.status == "copy_gone"}

    prefixes = tuple(backend.compute_directory_prefix(scan.directory) for scan in selected_scans)

    def is_reported(location: Place) -> bool:
        return location.within.startswith(prefixes) and location.key not in moved_keys

    changes = []
    if keys := [key for key, location in missing.items() if is_reported(location)]:
        assumed_presence = moves.predict_presence(diff, missing.keys() - keys, moved_keys) if dry_run else {}
        changes_by_key = backend.resolve_missing_locations(
            keys, prune=prune, dry_run=dry_run, assumed_presence=assumed_presence
        )
        changes = list(changes_by_key.values())
    unavailable_counts = Counter(
        path for key, path in diff.unavailable_paths.items() if is_reported(diff.missing_locations[key])
    )
    changes += report.list_ignored_files(selected_scans, set(diff.unavailable_paths.values()))
    changes += report.list_unreachable_paths(selected_scans, unavailable_counts)
    return report.build_report(diff, results, changes)


def _scan_other_roots(backend: SyncBackend, roots: Sequence[SyncRoot], *, prune: bool) -> list[RootScan]:
    """Scan the roots besides `roots` that may have been renamed or, with `prune`, may hold a moved file."""
    selected_paths = {root.path for root in roots}
    return [
        scan_root(root)
        for root in backend.root_store.list_all_roots()
        if root.path not in selected_paths and (prune or _is_empty_or_unreadable(Path(root.path)))
    ]


def _is_empty_or_unreadable(directory: Path) -> bool:
    with suppress(OSError):
        return not any(directory.iterdir())
    return True


def _import_files(
    backend: SyncBackend,
    diff: SyncDiff,
    progress: ProgressCallback | None,
    time_left: TimeLeftCallback | None,
    *,
    dry_run: bool,
) -> list[AddResult]:
    """Import the changed files of `diff` one batch at a time, since a server reads a batch in parallel."""
    if not (batches := diff.list_import_batches()):
        return []
    files = list(chain.from_iterable(batches))

    def import_batches() -> Generator[list[AddResult]]:
        for batch in [files] if dry_run else batches:
            yield from backend.import_files(batch, dry_run=dry_run)

    return collect_results(import_batches(), [file.path for file in files], progress, time_left)


def _load_missing_locations(backend: SyncBackend, scans: Sequence[RootScan]) -> dict[int, Place]:
    """Return by key the stored locations below `scans` that are neither present nor pruned."""
    return {
        location.key: location
        for scan in scans
        for location in backend.list_locations(scan.directory)
        if location.presence != "present" and not location.pruned
    }


def _collect_rejected_files(
    scans: Sequence[RootScan], results: Sequence[AddResult]
) -> dict[str, dict[str, list[int]]]:
    """Return the new `SyncRoot.refused` of each of `scans`, by root path."""
    rejected_paths = {result.path for result in results if result.reason == NO_MELODY_MESSAGE}
    return {
        scan.root.path: {
            path: list(signature)
            for file, signature, _ in scan.files
            if rejected_paths and signature and (path := format_printable_path(file.path)) in rejected_paths
        }
        for scan in scans
    }
