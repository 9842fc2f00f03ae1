"""Building the report of a sync."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import cast

from humdex.results import AddResult, SyncChange, SyncReport, SyncStatus
from humdex.sync.diff import SyncDiff
from humdex.sync.scanner import RootScan
from humdex.text.normalization import format_printable_path


def build_report(diff: SyncDiff, results: Sequence[AddResult], other_changes: list[SyncChange]) -> SyncReport:
    """Return a report of the import `results`, the returned locations of `diff`, and `other_changes`."""
    changes, unchanged_count = [], len(diff.unchanged_keys)
    for result in results:
        if (status := result.change or result.status) == "skipped":
            unchanged_count += 1
        else:
            reason = None if result.status == "skipped" and status != "ignored" else result.reason
            song_fields = result.id, result.title, result.artist
            changes.append(SyncChange(result.path, cast(SyncStatus, status), *song_fields, reason))
    for location, path in diff.returned_locations.values():
        changes.append(SyncChange(format_printable_path(path), "returned", location.song_id))
    return SyncReport((*changes, *other_changes), unchanged_count)


def list_ignored_files(scans: Sequence[RootScan], reported_paths: Collection[Path]) -> list[SyncChange]:
    """Return a change for each skipped music file, and each dangling link not among `reported_paths`."""
    reasons: dict[Path, str] = {}
    for scan in scans:
        reasons |= scan.tree.ignored_music
        for file, signature, _ in scan.files:
            if signature is None and file.path not in reported_paths:
                reasons[file.path] = "The file, or the target of this link, cannot be accessed."
    return [
        SyncChange(format_printable_path(path), "ignored", reason=reason) for path, reason in reasons.items()
    ]


def list_unreachable_paths(scans: Sequence[RootScan], song_counts: Mapping[Path, int]) -> list[SyncChange]:
    """Return a change for each unreadable directory of `scans`, and each path in `song_counts`."""
    reasons = {
        path: "The directory cannot be read, so its files were not synced."
        for scan in scans
        for path in scan.tree.unreadable_directories
        if not _is_absent(path)
    }
    for path, count in song_counts.items():
        reasons[path] = (
            f"The path is empty or unreadable, and may be unmounted. Its songs ({count:,}) are not pruned."
        )
    return [
        SyncChange(format_printable_path(path), "unreachable", reason=reason)
        for path, reason in reasons.items()
    ]


def _is_absent(path: Path) -> bool:
    """Return whether `path` is known not to exist. A permission error gives False."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
