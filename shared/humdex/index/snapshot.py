"""The index on disk: immutable segment files, and a manifest that names those in use."""

import json
import mmap
import os
import secrets
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from humdex.fitted import index_checksum
from humdex.index.frames import FRAME_S
from humdex.index.segment import INDEX_VERSION, LiveSegment, Segment

_MANIFEST_FORMAT = 1
MANIFEST = "manifest.json"
INDEX_LOCK = ".lock"
_SEGMENT_SUFFIX = ".segment"
_TEMPORARY_SUFFIX = ".merging"
_ALIGNMENT_BYTES = 64  # A cache line.
# Verifying a larger index would slow start-up, so above this size only files with a changed modification time
# are verified.
_ALWAYS_VERIFIED_BYTES = 256 * 2**20


@dataclass(frozen=True)
class SegmentFile:
    """A segment file's entry in the manifest. `layout` gives each array's dtype, shape and byte offset."""

    name: str
    size_bytes: int
    modified_ns: int
    crc32: int
    layout: dict[str, tuple[str, Sequence[int], int]]


@dataclass(frozen=True, eq=False)
class SnapshotPart:
    """A segment and its tombstones. `file` is None if the segment could not be written."""

    segment: Segment
    file: SegmentFile | None
    removed_ids: Sequence[int] = ()

    @cached_property
    def alive(self) -> NDArray[np.bool_]:
        """The mask of the lines that are not removed, shape (lines,)."""
        return ~np.isin(self.segment.line_ids, self.removed_ids)

    @property
    def live_ids(self) -> NDArray[np.int64]:
        """The ids of the lines that are not removed."""
        return self.segment.line_ids[self.alive]

    @cached_property
    def live_s(self) -> float:
        """The total duration of the lines that are not removed, in seconds."""
        return float(np.diff(self.segment.line_starts)[self.alive].sum() * FRAME_S)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The index of one catalogue revision. `revision` is None if the index is missing or corrupt."""

    revision: int | None
    parts: Sequence[SnapshotPart] = ()

    @cached_property
    def segments(self) -> list[LiveSegment]:
        """Each part's segment with its mask of live lines."""
        return [LiveSegment(part.segment, part.alive) for part in self.parts]


def load_snapshot(directory: Path, *, loaded: Snapshot | None = None, verify_all: bool = False) -> Snapshot:
    """Memory-map the snapshot published in `directory`, reusing the segments of `loaded`. Writes nothing.

    `verify_all` checks every checksum, whatever the index's size. If a segment is corrupt, or a writer has
    just deleted it, the other segments are returned with no revision.
    """
    manifest = _read_manifest(directory)
    if manifest is None:
        return Snapshot(None)
    loaded_parts = loaded.parts if loaded else ()
    mapped = {part.file.name: part for part in loaded_parts if part.file}
    files = [SegmentFile(**entry["file"]) for entry in manifest["parts"]]
    verify_all = verify_all or sum(file.size_bytes for file in files) <= _ALWAYS_VERIFIED_BYTES
    parts = []
    for file, entry in zip(files, manifest["parts"], strict=True):
        if part := _map_if_valid(directory, file, mapped.get(file.name), verify=verify_all):
            parts.append(replace(part, removed_ids=entry["removed_ids"]))
    return Snapshot(manifest["revision"] if len(parts) == len(files) else None, parts)


def write_segment(directory: Path, segment: Segment) -> SnapshotPart:
    """Write `segment` to `directory` and return it memory-mapped. Readers see it once it is published."""
    return adopt_temporary_segment(directory, write_temporary_segment(directory, segment, _SEGMENT_SUFFIX))


def write_temporary_segment(
    directory: Path, segment: Segment, suffix: str = _TEMPORARY_SUFFIX
) -> SegmentFile:
    """Write `segment` to a new file in `directory`, and return its manifest entry.

    With the default `suffix` no index lock is needed, because other writers ignore such files.
    """
    path = directory / f"{secrets.token_hex(8)}{suffix}"
    layout: dict[str, tuple[str, Sequence[int], int]] = {}
    chunks: list[bytes | memoryview] = []
    size_bytes = crc32 = 0
    for name, array in segment._asdict().items():
        layout[name] = (array.dtype.str, array.shape, size_bytes)
        padding = bytes(-array.nbytes % _ALIGNMENT_BYTES)
        chunks += [array.ravel().data, padding]
        size_bytes += array.nbytes + len(padding)
    for chunk in chunks:
        crc32 = zlib.crc32(chunk, crc32)
    _write_durably(path, chunks)
    return SegmentFile(path.name, size_bytes, path.stat().st_mtime_ns, crc32, layout)


def adopt_temporary_segment(directory: Path, temporary_file: SegmentFile) -> SnapshotPart:
    """Rename `temporary_file` to a segment file, and memory-map it. The caller holds the index lock."""
    path = (directory / temporary_file.name).replace(
        (directory / temporary_file.name).with_suffix(_SEGMENT_SUFFIX)
    )
    return SnapshotPart(
        _view_as_segment(_map_file(path), temporary_file), replace(temporary_file, name=path.name)
    )


def delete_temporary_segments(directory: Path) -> None:
    """Delete the temporary segment files in `directory`. The caller holds the merge lock."""
    for path in directory.glob(f"*{_TEMPORARY_SUFFIX}"):
        path.unlink()


def publish_snapshot(directory: Path, snapshot: Snapshot) -> None:
    """Atomically replace the manifest in `directory` with that of `snapshot`.

    The caller holds the index lock.
    """
    entries = [{"file": vars(part.file), "removed_ids": part.removed_ids} for part in snapshot.parts]
    content = {"version": _get_index_version(), "revision": snapshot.revision, "parts": entries}
    temporary_file = directory / "manifest.draft"
    _write_durably(
        temporary_file, [json.dumps({"crc32": _compute_checksum(content), "content": content}).encode()]
    )
    temporary_file.replace(directory / MANIFEST)


def delete_unpublished_segments(directory: Path) -> None:
    """Delete the segment files in `directory` that the manifest does not list.

    The caller holds the index lock. Existing memory maps of the files stay valid.
    """
    manifest = _read_manifest(directory)
    in_use = {entry["file"]["name"] for entry in manifest["parts"]} if manifest else set()
    for path in directory.glob(f"*{_SEGMENT_SUFFIX}"):
        if path.name not in in_use:
            with suppress(OSError):  # Windows cannot delete a mapped file, so a later call does.
                path.unlink()


def _get_index_version() -> list[object]:
    """Return the values that must be equal for a stored index to be compatible."""
    return [_MANIFEST_FORMAT, INDEX_VERSION, index_checksum(), list(Segment._fields)]


def _compute_checksum(content: object) -> int:
    """Return the CRC-32 of `content` serialized as JSON."""
    return zlib.crc32(json.dumps(content).encode())


def _read_manifest(directory: Path) -> dict[str, Any] | None:
    """Return the manifest's content from `directory`, or None if it is missing, corrupt or incompatible."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((directory / MANIFEST).read_bytes())
        content: dict[str, Any] = manifest["content"]
        if manifest["crc32"] == _compute_checksum(content) and content["version"] == _get_index_version():
            return content
    return None


def _map_if_valid(
    directory: Path, file: SegmentFile, mapped: SnapshotPart | None, *, verify: bool
) -> SnapshotPart | None:
    """Memory-map `file`, or return None if it is missing or corrupt.

    The part that is already `mapped` is reused while the file's modification time is unchanged. The checksum
    is checked if `verify` is set or the modification time differs from the manifest's.
    """
    path = directory / file.name
    try:
        modified_ns = path.stat().st_mtime_ns
        if mapped and mapped.file and mapped.file.modified_ns == modified_ns:
            return mapped
        content = _map_file(path)
    except OSError, ValueError:
        return None
    verify = verify or modified_ns != file.modified_ns
    if len(content) != file.size_bytes or (verify and zlib.crc32(content) != file.crc32):
        return None
    return SnapshotPart(_view_as_segment(content, file), replace(file, modified_ns=modified_ns))


def _map_file(path: Path) -> mmap.mmap:
    """Memory-map `path` read-only."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _view_as_segment(content: mmap.mmap, file: SegmentFile) -> Segment:
    """Return a segment whose arrays are views of `content`, at the offsets in `file.layout`."""
    return Segment._make(
        np.ndarray(shape, dtype, buffer=content, offset=offset)
        for dtype, shape, offset in file.layout.values()
    )


def _write_durably(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Write `chunks` to `path`, and fsync the file."""
    with path.open("wb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())
