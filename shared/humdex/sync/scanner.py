"""Scanning a sync root for the names, sizes and timestamps of its music files."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from humdex.ingest.discovery import DirectoryTree, DiscoveredFile, StatSignature, walk_directory
from humdex.sync.exclusion import ExclusionFilter
from humdex.sync.roots import SyncRoot


class ScannedFile(NamedTuple):
    """`stat_signature` is None if `stat` fails, as it does for a link to an unmounted drive."""

    file: DiscoveredFile
    stat_signature: StatSignature | None = None
    change_time_ns: int = 0


class RootScan(NamedTuple):
    """The state of `root`, whose path is `directory`. `files` has an entry for each of `tree.files`."""

    root: SyncRoot
    directory: Path
    tree: DirectoryTree
    files: list[ScannedFile]


def scan_root(root: SyncRoot) -> RootScan:
    """Walk `root` with its exclusion rules, and `stat` each music file."""
    directory = Path(root.path)
    tree = walk_directory(directory, ExclusionFilter(directory, root.exclude))
    return RootScan(root, directory, tree, list(map(_stat_file, tree.files)))


def _stat_file(file: DiscoveredFile) -> ScannedFile:
    with suppress(OSError):
        status = file.path.stat()
        return ScannedFile(file, file.get_stat_signature(status), file.get_change_time_ns(status))
    return ScannedFile(file)
