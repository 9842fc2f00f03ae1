"""Comparing scanned sync roots with the file locations that a library stores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from humdex.core.errors import NO_MELODY_MESSAGE, InputError
from humdex.ingest.discovery import DiscoveredFile
from humdex.ingest.progress import create_failed_result
from humdex.results import AddResult, Place, Presence
from humdex.sync.backend import SyncBackend
from humdex.sync.scanner import RootScan, ScannedFile
from humdex.text.normalization import format_printable_path


@dataclass
class SyncDiff:
    """The differences between some roots and a library. Integer keys are those of file locations.

    - `changed_files`: each new or modified file with its stored locations, by file id.
    - `shrunk_file_ids`: the changed files that are smaller than their stored size.
    - `cached_failures`: the results of unmodified files in which an earlier sync found no melody.
    - `returned_locations`: missing locations whose file is present again, each with the file's path.
    - `missing_locations`: locations that have no accessible file and are not pruned yet.
    - `unavailable_paths`: for each missing location that cannot be checked, the empty root or the
      unreadable path above it.
    """

    changed_files: dict[str, tuple[DiscoveredFile, list[Place]]] = field(default_factory=dict)
    shrunk_file_ids: set[str] = field(default_factory=set)
    cached_failures: list[AddResult] = field(default_factory=list)
    unchanged_keys: set[int] = field(default_factory=set)
    returned_locations: dict[int, tuple[Place, Path]] = field(default_factory=dict)
    missing_locations: dict[int, Place] = field(default_factory=dict)
    unavailable_paths: dict[int, Path] = field(default_factory=dict)

    def list_import_batches(self) -> list[list[DiscoveredFile]]:
        """Return the shrunk, the other modified and the new files, without empty batches.

        In this order, a tune that moved between files is usually seen to leave before it is seen to arrive.
        """
        shrunk, modified, new = batches = [list[DiscoveredFile]() for _ in range(3)]
        for file_id, (file, locations) in self.changed_files.items():
            batch = shrunk if file_id in self.shrunk_file_ids else modified if locations else new
            batch.append(file)
        return list(filter(None, batches))

    def group_presence_updates(self) -> dict[Presence, list[int]]:
        """Return the keys of the locations whose presence has changed, by their new presence."""
        keys: dict[Presence, list[int]] = defaultdict(list)
        for key, location in self.missing_locations.items():
            presence: Presence = "away" if key in self.unavailable_paths else "missing"
            if presence != location.presence:
                keys[presence].append(key)
        return keys | ({"present": list(self.returned_locations)} if self.returned_locations else {})


def compute_diff(backend: SyncBackend, scans: Sequence[RootScan]) -> SyncDiff:
    """Compare each of `scans` with the locations that `backend` lists below its root. Writes nothing."""
    diff = SyncDiff()
    for scan in scans:
        locations_by_file_id = defaultdict(list)
        for location in backend.list_locations(scan.directory):
            locations_by_file_id[location.where].append(location)
        for scanned in scan.files:
            file_id = backend.compute_file_id(scanned.file.directory.real_path, scanned.file.path.name)
            _classify_file(diff, scanned, file_id, locations_by_file_id.pop(file_id, []), scan.root.refused)
        if locations_by_file_id:
            _record_missing_locations(diff, backend, scan, locations_by_file_id)
    return diff


def _classify_file(
    diff: SyncDiff,
    scanned: ScannedFile,
    file_id: str,
    stored_locations: list[Place],
    rejected_signatures: dict[str, list[int]],
) -> None:
    """Record the file `scanned` and its `stored_locations` in `diff`.

    `rejected_signatures` is the root's `SyncRoot.refused`.
    """
    file, signature, _ = scanned
    is_removed = any(location.removed and _is_unmodified(location, scanned) for location in stored_locations)
    locations = [location for location in stored_locations if not location.removed]
    unmodified = [location for location in locations if _is_unmodified(location, scanned)]
    present = [location for location in locations if location.presence == "present"]
    if unchanged_keys := [location.key for location in unmodified if location.presence == "present"]:
        diff.unchanged_keys.update(unchanged_keys)
    elif unmodified and not present:
        diff.returned_locations |= {location.key: (location, file.path) for location in unmodified}
    elif signature is None:  # For example a dangling link.
        diff.unavailable_paths |= {location.key: file.path for location in locations if not location.pruned}
    elif rejected_signatures.get(format_printable_path(file.path)) == list(signature):
        diff.cached_failures.append(create_failed_result(file.path, InputError(NO_MELODY_MESSAGE)))
    elif not is_removed:
        diff.changed_files[file_id] = file._replace(skip_removed=True), locations
        if any(location.size_bytes > signature[0] for location in present):
            diff.shrunk_file_ids.add(file_id)
    for location in locations:
        is_missing = location.presence != "present" and location.key not in diff.returned_locations
        if (is_missing or signature is None) and not location.pruned:
            diff.missing_locations[location.key] = location


def _is_unmodified(location: Place, scanned: ScannedFile) -> bool:
    stored_signature = location.size_bytes, location.modified_ns
    return stored_signature == scanned.stat_signature and location.changed_ns == scanned.change_time_ns


def _record_missing_locations(
    diff: SyncDiff, backend: SyncBackend, scan: RootScan, unmatched_locations: dict[str, list[Place]]
) -> None:
    """Record `unmatched_locations`, by file id, as missing, unless `scan` only excluded their files."""
    for directory, name in scan.tree.skipped_files:
        unmatched_locations.pop(backend.compute_file_id(directory.real_path, name), None)
    skipped_prefixes = tuple(map(backend.compute_directory_prefix, scan.tree.skipped_directories))
    missing = {
        location.key: location
        for locations in unmatched_locations.values()
        for location in locations
        if not (location.pruned or location.removed or location.within.startswith(skipped_prefixes))
    }
    diff.missing_locations |= missing
    for path in _list_unavailable_paths(scan):
        prefix = backend.compute_directory_prefix(path)
        diff.unavailable_paths |= {key: path for key in missing if missing[key].within.startswith(prefix)}


def _list_unavailable_paths(scan: RootScan) -> list[Path]:
    """Return the paths below which nothing is pruned: unreadable ones, and a root without music."""
    unreadable_files = [
        file.directory.walked_path / file.path.name for file, signature, _ in scan.files if signature is None
    ]
    return [*scan.tree.unreadable_directories, *unreadable_files, *([] if scan.files else [scan.directory])]
