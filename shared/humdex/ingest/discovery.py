"""Discovering the music files below a directory, and their sidecar cue sheets."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from humdex.core.errors import InputError
from humdex.core.paths import CATALOGUE_FILE, INDEX_DIRECTORY, SERVER_DIRECTORY
from humdex.ingest import file_types
from humdex.ingest.cue_sheets import CueSheetIndex
from humdex.results import Extractor, Kind

StatSignature = tuple[int, int]
"""A file's size in bytes, and its mtime in ns plus a checksum of its cue sheets' sizes and mtimes."""

NameFilter = Callable[[Path, list[str]], Collection[str]]
"""Receives each directory, parents first, with its entries' names, and returns the names to exclude.

If it raises InputError, the whole directory is excluded and reported with that message.
"""


class DirectoryPaths(NamedTuple):
    """Three paths of one directory.

    `walked_path` resolves symbolic links only in the root of the walk, and `real_path` resolves all.
    `display_path` starts at the root's name, and is separated by slashes.
    """

    walked_path: Path
    real_path: str
    display_path: str


class DiscoveredFile(NamedTuple):
    """A file to import, with the user's options. With `skip_removed`, removed songs are not added again."""

    path: Path
    directory: DirectoryPaths
    cue_sheets: Sequence[Path] = ()
    title: str | None = None
    artist: str | None = None
    kind: Kind | None = None
    extractor: Extractor | None = None
    skip_removed: bool = False

    def get_stat_signature(self, status: os.stat_result) -> StatSignature:
        """Return a value that changes when the file, whose `stat` is `status`, or its cue sheet does."""
        modified_ns = status.st_mtime_ns
        for sheet in self._stat_cue_sheets():
            modified_ns += sheet.st_mtime_ns % 10**9 + int(sheet.st_mtime) + sheet.st_size
        return status.st_size, modified_ns

    def get_change_time_ns(self, status: os.stat_result) -> int:
        """Return the latest ctime of the file and its cue sheets. A tagger can preserve mtime, not ctime."""
        return max([status.st_ctime_ns, *(sheet.st_ctime_ns for sheet in self._stat_cue_sheets())])

    def _stat_cue_sheets(self) -> list[os.stat_result]:
        statuses = []
        for sheet in self.cue_sheets:
            with suppress(OSError):
                statuses.append(sheet.stat())
        return statuses


@dataclass
class DirectoryTree:
    """The result of a walk. `files` are music, and `skipped_files` are not music or were excluded.

    `ignored_music` has the reason for each skipped path that resembles music, unless it was excluded.
    """

    files: list[DiscoveredFile] = field(default_factory=list)
    skipped_files: list[tuple[DirectoryPaths, str]] = field(default_factory=list)
    ignored_music: dict[Path, str] = field(default_factory=dict)
    skipped_directories: list[Path] = field(default_factory=list)
    unreadable_directories: list[Path] = field(default_factory=list)


def walk_directory(root: Path, name_filter: NameFilter = lambda directory, names: ()) -> DirectoryTree:
    """Walk `root` in name order, following symbolic links and omitting the names that `name_filter` gives."""
    tree, visited_paths, real_root = DirectoryTree(), set(), root.resolve()
    cue_index, excluded_paths = CueSheetIndex(), set[Path]()

    def record_unreadable_directory(error: OSError) -> None:
        tree.unreadable_directories.append(Path(error.filename))

    for path_text, subdirectories, names in os.walk(
        root, onerror=record_unreadable_directory, followlinks=True
    ):
        path = Path(path_text)
        walked_path = real_root / path.relative_to(root)
        display_path = "/".join(walked_path.parts[max(len(real_root.parts) - 1, 1) :])
        directory = DirectoryPaths(walked_path, os.path.realpath(path_text), display_path)
        if directory.real_path in visited_paths:
            tree.skipped_directories.append(walked_path)
            subdirectories.clear()
            continue
        visited_paths.add(directory.real_path)
        try:
            check_search_permission(path_text)
            excluded_names = name_filter(walked_path, subdirectories + names)
        except OSError:
            tree.unreadable_directories.append(path)
            subdirectories.clear()
            continue
        except InputError as error:
            tree.ignored_music[path], excluded_names = str(error), {*subdirectories, *names}
        skipped_subdirectories = _select_skipped_subdirectories(subdirectories, names, excluded_names)
        tree.skipped_directories += (walked_path / name for name in skipped_subdirectories)
        subdirectories[:] = sorted(set(subdirectories) - skipped_subdirectories)
        music_names = file_types.select_music_files(path, sorted(set(names).difference(excluded_names)))
        excluded_music_names = (
            name for name in names if name in excluded_names and not file_types.is_non_music_name(name)
        )
        cue_index.add_directory(path, names, chain(music_names, excluded_music_names))
        excluded_paths.update(path / name for name in excluded_names)
        tree.files += (DiscoveredFile(path / name, directory) for name in music_names)
        skipped_names = set(names).difference(music_names)
        tree.skipped_files += ((directory, name) for name in skipped_names)
        tree.ignored_music |= file_types.find_ignored_music(
            path, skipped_names.difference(excluded_names), music_names
        )
    for index, file in enumerate(tree.files):
        if sheets := cue_index.find_sheets(file.path):
            tree.files[index] = file._replace(cue_sheets=sheets)
    unused_sheets = cue_index.get_unused_sheets().items()
    tree.ignored_music |= {path: reason for path, reason in unused_sheets if path not in excluded_paths}
    return tree


def check_search_permission(directory: str | Path) -> None:
    """Raise OSError if `directory` lacks search permission, without which its files cannot be opened."""
    os.stat(f"{directory}/.")  # noqa: PTH116  Path would drop the dot.


class FileLocator:
    """Describes files that the user names explicitly. It lists each parent directory once."""

    def __init__(self) -> None:
        self._cue_index = CueSheetIndex()
        self._directories: dict[Path, DirectoryPaths] = {}

    def locate_file(self, path: Path) -> DiscoveredFile:
        """Return `path` with its directory and cue sheet, whatever the file's type."""
        if path.parent not in self._directories:
            self._directories[path.parent] = self._index_directory(path.parent)
        return DiscoveredFile(path, self._directories[path.parent], self._cue_index.find_sheets(path))

    def _index_directory(self, directory: Path) -> DirectoryPaths:
        """Index the cue sheets in `directory` and in its parent, and return its paths."""
        real_path, names = Path(os.path.realpath(directory)), []
        with suppress(OSError, ValueError):
            names = os.listdir(directory)  # noqa: PTH208
        music_names = (
            name
            for name in names
            if not file_types.is_non_music_name(name) and not file_types.is_text_file(directory, name)
        )
        self._cue_index.add_directory(directory, names, music_names)
        self._cue_index.add_parent_directory(directory)
        return DirectoryPaths(real_path, str(real_path), real_path.name)


def _select_skipped_subdirectories(
    subdirectories: list[str], file_names: list[str], excluded_names: Collection[str]
) -> set[str]:
    """Return the `subdirectories` that are excluded, hidden, the system's, or a humdex library's data."""
    library_directories = (INDEX_DIRECTORY, SERVER_DIRECTORY) if CATALOGUE_FILE in file_names else ()
    return {
        name
        for name in subdirectories
        if name in excluded_names
        or name in library_directories
        or file_types.is_hidden_or_system_directory(name)
    }
