"""The inputs of an import: files, directories and the rows of manifests."""

import logging
import os
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast, get_args

from humdex.audio.inputs import Sound
from humdex.core.errors import InputError
from humdex.core.limits import MAX_AUDIO_FILE_BYTES
from humdex.ingest.csv_tables import read_table
from humdex.ingest.discovery import (
    DirectoryTree,
    DiscoveredFile,
    FileLocator,
    check_search_permission,
    walk_directory,
)
from humdex.results import Extractor, Kind
from humdex.validation.labels import Metadata, create_label

_METADATA_PREFIX = "meta_"
_MANIFEST_COLUMNS = ("path", "title", "artist", "kind", "external_id")
_log = logging.getLogger(__name__)  # Without a configured handler, Python prints warnings to stderr.


@dataclass(frozen=True)
class Source:
    """A file, a directory or in-memory audio to add. A field that is None is read from the file."""

    path: Sound
    title: str | None = None
    artist: str | None = None
    kind: Kind | None = None
    extractor: Extractor | None = None
    external_id: str | None = None
    metadata: Metadata | None = field(default=None, hash=False)


Sources = Sound | Source | Iterable[Sound | Source]


def parse_kind(text: str) -> Kind:
    """Return the kind that `text` names, ignoring case and non-letters. Raise InputError for any other."""
    kind = "".join(filter(str.isalpha, text.casefold()))
    if kind not in get_args(Kind):
        raise InputError(f"The kind must be song, ringtone or hum, not {text!r}.")
    return cast(Kind, kind)


def read_manifest(path: str | Path) -> list[Source]:
    """Read a CSV file with the column `path`, and any of `title,artist,kind,external_id,meta_*`."""
    directory = Path(path).parent
    sources = []
    rows = read_table(path, required=["path"], case_sensitive_prefix=_METADATA_PREFIX.removesuffix("_"))
    _log_unknown_columns(rows)
    for row in rows:
        if not row["path"]:
            cells = ", ".join(filter(None, row.values()))
            raise InputError(f"{path}: the row {cells!r} has no path.")
        try:
            kind = parse_kind(row["kind"]) if row.get("kind") else None
            create_label(external_id := row.get("external_id") or None, metadata := _parse_metadata(row))
        except InputError as error:
            raise InputError(f"{path}, row {row['path']!r}: {error}") from error
        file = resolve_cell_path(directory, row["path"])
        names = row.get("title") or None, row.get("artist") or None
        sources.append(Source(file, *names, kind, external_id=external_id, metadata=metadata))
    return sources


def _log_unknown_columns(rows: list[dict[str, str]]) -> None:
    names = dict.fromkeys(name for row in rows for name, cell in row.items() if cell)
    if unknown_names := [
        name for name in names if name not in _MANIFEST_COLUMNS and not _is_metadata_column(name)
    ]:
        _log.warning(
            "These columns of the manifest are not stored: %s. The known columns are %s and %sNAME.",
            ", ".join(map(repr, unknown_names)),
            ", ".join(_MANIFEST_COLUMNS),
            _METADATA_PREFIX,
        )


def _is_metadata_column(column_name: str) -> bool:
    return column_name.startswith(_METADATA_PREFIX) and column_name != _METADATA_PREFIX


def _parse_metadata(row: dict[str, str]) -> Metadata | None:
    """Return the non-empty metadata cells of `row`. With an external id, all-empty cells give {}."""
    columns = list(filter(_is_metadata_column, row))
    cells = {name.removeprefix(_METADATA_PREFIX): row[name] for name in columns if row[name]}
    return cells if cells or (columns and row.get("external_id")) else None


def resolve_cell_path(directory: Path, cell: str) -> Path:
    """Return the path that `cell` names relative to `directory`, trying both separators, NFC and NFD."""
    posix_path = cell.replace("\\", "/")
    variants = [
        cell,
        posix_path,
        unicodedata.normalize("NFC", posix_path),
        unicodedata.normalize("NFD", posix_path),
    ]
    for variant in variants:
        candidate = directory / os.path.expanduser(variant)  # noqa: PTH111  Path raises on "~tune.mid".
        if os.path.exists(candidate):  # noqa: PTH110  Path raises on an unreadable directory.
            return candidate
    return directory / posix_path


def stat_regular_file(path: Path) -> os.stat_result:
    """Return the `stat` of `path`. Raise InputError unless it is a regular file within the size limit."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        os.scandir(path).close()  # Raises if the directory cannot be read.
        check_search_permission(path)
        raise InputError("The directory contains no music files.")
    if not stat.S_ISREG(status.st_mode):
        raise InputError("This is a pipe or a device, not a file.")
    if status.st_size > MAX_AUDIO_FILE_BYTES:
        raise InputError(f"The file is over the limit of {MAX_AUDIO_FILE_BYTES // 2**30} GB.")
    return status


def expand_sources(
    sources: Iterable[Source], ignored_music: dict[Path, str] | None = None
) -> Iterator[list[DiscoveredFile]]:
    """Yield the files of each of `sources`: a directory's music in name order, or else the path itself.

    A directory that is unreadable or has no music is yielded as a file, so that its import fails with a
    reason. `ignored_music` is updated with each `DirectoryTree.ignored_music`.
    """
    locator = FileLocator()
    for source in sources:
        path = Path(cast(Path, source.path))
        options = {name: getattr(source, name) for name in ("title", "artist", "kind", "extractor")}
        tree = walk_directory(path) if os.path.isdir(path) else DirectoryTree()  # noqa: PTH112
        if ignored_music is not None:
            ignored_music |= tree.ignored_music
        files = [*tree.files, *map(locator.locate_file, tree.unreadable_directories)]
        yield [file._replace(**options) for file in files or [locator.locate_file(path)]]
