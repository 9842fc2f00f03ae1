"""Updates the index incrementally to the catalogue's revision.

`sync_index` publishes a change immediately, in a small segment. `merge_index` merges the larger segments,
and holds the index lock only to swap them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Thread

import numpy as np
from filelock import FileLock, Timeout

from humdex.catalogue.database import Catalogue
from humdex.catalogue.indexed_lines import iter_indexed_lines, list_indexable_lines
from humdex.core.errors import LibraryError, create_storage_error
from humdex.core.paths import INDEX_DIRECTORY
from humdex.index.merging import MAX_SEGMENT_S, select_parts_to_keep, select_parts_to_merge
from humdex.index.segment import IndexedLine, Segment, build_segment
from humdex.index.snapshot import (
    INDEX_LOCK,
    Snapshot,
    SnapshotPart,
    adopt_temporary_segment,
    delete_temporary_segments,
    delete_unpublished_segments,
    load_snapshot,
    publish_snapshot,
    write_segment,
    write_temporary_segment,
)
from humdex.melody.line import Line, Notes, SourceType
from humdex.runtime.arrays import Float64Array, Int64Array
from humdex.runtime.jit import install_compile_lock

_MERGE_LOCK = ".merge.lock"


def sync_index(
    catalogue: Catalogue, *, loaded: Snapshot | None = None, rebuild: bool = False, verify_all: bool = False
) -> Snapshot:
    """Publish and return a snapshot at the catalogue's revision, unless the published one is current.

    Args:
        loaded: A snapshot whose mapped segments are reused.
        rebuild: Whether to build every segment from scratch.
        verify_all: Whether to verify every segment's checksum, even if its file is unmodified.
    """
    with _open_index_directory(catalogue) as directory:
        if rebuild:
            with FileLock(directory / _MERGE_LOCK):
                return _build_and_swap(
                    catalogue, directory, _partition_lines(*list_indexable_lines(catalogue)), loaded
                )
        with _lock_index(directory):
            snapshot = load_snapshot(directory, loaded=loaded, verify_all=verify_all)
            if snapshot.revision is None:
                catalogue.invalidate_snapshots()  # A reader may have mapped the corrupt files.
            if snapshot.revision != catalogue.get_revision():
                snapshot = _update_snapshot(catalogue, snapshot.parts, partial(write_segment, directory))
                publish_snapshot(directory, snapshot)
            return snapshot


def merge_index(catalogue: Catalogue, loaded: Snapshot | None = None) -> None:
    """Run every pending merge, unless another process is merging. Reuses the segments of `loaded`."""
    with (
        _open_index_directory(catalogue) as directory,
        suppress(Timeout),
        FileLock(directory / _MERGE_LOCK, timeout=0),
    ):
        delete_temporary_segments(directory)
        snapshot = load_snapshot(directory, loaded=loaded)
        while parts := select_parts_to_merge(snapshot.parts):
            line_ids = np.sort(np.concatenate([part.live_ids for part in parts]))
            snapshot = _build_and_swap(catalogue, directory, [line_ids], snapshot, replaced_parts=parts)


def start_background_merge(catalogue: Catalogue, snapshot: Snapshot) -> Thread | None:
    """Return a started thread that runs the pending merges of `snapshot`, or None if there are none."""

    def run_merges() -> None:
        with suppress(LibraryError):  # The next change retries the merge.
            merge_index(catalogue, snapshot)

    if not select_parts_to_merge(snapshot.parts):
        return None
    thread = Thread(target=run_merges, name="humdex merge")
    thread.start()
    return thread


def load_build_kernels(catalogue: Catalogue) -> None:
    """Compile or load the indexing kernels under the catalogue's compile lock, by building a tiny segment."""
    install_compile_lock(catalogue.compile_lock)
    onset_s = np.arange(16, dtype=np.float32)
    build_segment([IndexedLine(0, 0, Line(Notes(onset_s, onset_s + 1, onset_s + 60), SourceType.WRITTEN))])


def refresh_snapshot(catalogue: Catalogue, published: Snapshot) -> Snapshot:
    """Return the stale `published` snapshot, updated. If it cannot be written, it is built in memory."""
    with suppress(LibraryError):
        return sync_index(catalogue, loaded=published)
    return _update_snapshot(catalogue, published.parts, lambda segment: SnapshotPart(segment, None))


@contextmanager
def _open_index_directory(catalogue: Catalogue) -> Iterator[Path]:
    """Create and yield the index directory, and convert an OSError in the block to a LibraryError."""
    directory = catalogue.directory / INDEX_DIRECTORY
    try:
        directory.mkdir(exist_ok=True)
        yield directory
    except OSError as error:
        raise create_storage_error(
            f"Cannot write the index in {directory}: {error.strerror}. "
            "The songs themselves are stored safely.",
            error,
        ) from error


@contextmanager
def _lock_index(directory: Path) -> Iterator[None]:
    """Hold the index lock of `directory`, and delete unpublished segments before releasing it."""
    with FileLock(directory / INDEX_LOCK):
        try:
            yield
        finally:
            delete_unpublished_segments(directory)


def _build_and_swap(
    catalogue: Catalogue,
    directory: Path,
    partitions: Sequence[Int64Array],
    loaded: Snapshot | None,
    replaced_parts: Sequence[SnapshotPart] = (),
) -> Snapshot:
    """Build a segment for each array of line ids in `partitions`, then publish them under the index lock.

    The new snapshot omits `replaced_parts`. The caller must hold the merge lock.
    """
    try:
        temporary_files = _build_segments(catalogue, partitions, partial(write_temporary_segment, directory))
        with _lock_index(directory):
            replaced_names = {part.file.name for part in replaced_parts if part.file}
            published = load_snapshot(directory, loaded=loaded)
            retained = [
                part for part in published.parts if part.file and part.file.name not in replaced_names
            ]
            catalogue.invalidate_snapshots()
            parts = [*(adopt_temporary_segment(directory, file) for file in temporary_files), *retained]
            snapshot = _update_snapshot(catalogue, parts, partial(write_segment, directory))
            publish_snapshot(directory, snapshot)
            return snapshot
    finally:
        delete_temporary_segments(directory)


def _update_snapshot(
    catalogue: Catalogue, old_parts: Sequence[SnapshotPart], store_segment: Callable[[Segment], SnapshotPart]
) -> Snapshot:
    """Return `old_parts` with removed lines masked, and new segments for the lines that they lack.

    A line that is in several of `old_parts` stays live only in the first.
    """
    # The revision is read first: a concurrent write then leaves the snapshot stale, never wrongly current.
    revision = catalogue.get_revision()
    line_ids, durations_s = list_indexable_lines(catalogue)
    parts, is_unindexed = [], np.ones(len(line_ids), np.bool_)
    for part in old_parts:
        part_ids = part.segment.line_ids
        indices = np.searchsorted(line_ids, part_ids)
        is_live = indices < len(line_ids)
        is_live[is_live] = (line_ids[indices[is_live]] == part_ids[is_live]) & is_unindexed[indices[is_live]]
        is_unindexed[indices[is_live]] = False
        parts.append(replace(part, removed_ids=part_ids[~is_live].tolist()))
    retained_parts = select_parts_to_keep(parts, durations_s[is_unindexed].sum())
    for part in set(parts).difference(retained_parts):
        is_unindexed[np.searchsorted(line_ids, part.live_ids)] = True
    partitions = _partition_lines(line_ids[is_unindexed], durations_s[is_unindexed])
    return Snapshot(revision, retained_parts + _build_segments(catalogue, partitions, store_segment))


def _build_segments[Stored](
    catalogue: Catalogue, partitions: Sequence[Int64Array], store_segment: Callable[[Segment], Stored]
) -> list[Stored]:
    """Build a segment for each array of line ids in `partitions`. `store_segment` frees each in turn."""
    stored_segments = []
    for line_ids in partitions:
        lines = iter_indexed_lines(catalogue, line_ids)
        if first_line := next(lines, None):
            stored_segments.append(store_segment(build_segment(chain([first_line], lines))))
    return stored_segments


def _partition_lines(line_ids: Int64Array, durations_s: Float64Array) -> list[Int64Array]:
    """Split `line_ids` into runs of about equal total duration, each of about MAX_SEGMENT_S at most."""
    total_s = durations_s.sum()
    boundaries_s = np.linspace(0, total_s, math.ceil(total_s / MAX_SEGMENT_S) + 1)[1:-1]
    return np.split(line_ids, np.searchsorted(durations_s.cumsum(), boundaries_s))
