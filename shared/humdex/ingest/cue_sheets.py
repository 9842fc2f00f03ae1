"""Matching sidecar cue sheets to the audio files that they describe, in time linear in their number."""

import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath, PureWindowsPath

from humdex.audio.cue import list_file_names, normalize_stem, rename_files
from humdex.audio.source import open_file
from humdex.core.errors import InputError
from humdex.core.limits import MAX_CUE_SHEET_BYTES

_UNUSED_REASON = "The cue sheet names no audio file that was found. Correct its FILE line, or remove it."
_SHEET_WITHOUT_COMMANDS = "REM"  # The text of an empty or binary sheet, since "" means that there is none.

_FileKey = tuple[str, tuple[str, ...], str]
"""An absolute directory, the case-folded names of the subdirectories below it, and a normalized stem."""


class CueSheetIndex:
    """The cue sheets of some directories. Add all directories before calling `find_sheets`.

    A file's sheet is the one that is named after it, else one whose FILE command names it, else the only
    sheet beside it if it is the only music in its directory.
    """

    def __init__(self) -> None:
        self._sheet_by_path: dict[Path, Path] = {}
        self._sheet_by_key: dict[_FileKey, Path] = {}
        self._fallback_by_path: dict[Path, Path] = {}
        self._unused_reasons: dict[Path, str] = {}
        self._listed_parents: set[Path] = set()

    def add_directory(self, directory: Path, names: Iterable[str], music_names: Iterable[str]) -> None:
        """Index the sheets among `names`. `music_names` is iterated only if there are any."""
        sheets = {name[:-4].casefold(): directory / name for name in sorted(filter(_is_sheet_name, names))}
        if not sheets:
            return
        music_paths, matched_sheets = [directory / name for name in music_names], set()
        for path in music_paths:
            keys = path.name.casefold(), path.stem.casefold()
            if same_name_sheets := [sheets[key] for key in keys if key in sheets]:
                self._sheet_by_path[path] = same_name_sheets[0]
                matched_sheets.update(same_name_sheets)
        other_sheets = [sheet for sheet in sheets.values() if sheet not in matched_sheets]
        for sheet in other_sheets:
            file_names = self._index_sheet(sheet)
            is_only_pair = len(music_paths) == len(other_sheets) == 1 and len(file_names) <= 1
            if is_only_pair and not any(_has_entry(directory, name) for name in file_names):
                self._fallback_by_path[music_paths[0]] = sheet

    def add_parent_directory(self, directory: Path) -> None:
        """Index the sheets one level above `directory`, whose FILE commands may point into it."""
        parent = Path(os.path.abspath(directory)).parent  # noqa: PTH100  `resolve` would follow links.
        if parent not in self._listed_parents:
            self._listed_parents.add(parent)
            with suppress(OSError, ValueError):
                for name in sorted(os.listdir(parent)):  # noqa: PTH208
                    if _is_sheet_name(name):
                        self._index_sheet(parent / name, subdirectories_only=True)

    def find_sheets(self, path: Path) -> tuple[Path, ...]:
        """Return the sheet of the file at `path`, or an empty tuple."""
        sheet = self._sheet_by_path.get(path) if self._sheet_by_path else None
        if not sheet and self._sheet_by_key:
            sheet = next(filter(None, map(self._sheet_by_key.get, _list_file_keys(path))), None)
        if not sheet and self._fallback_by_path:
            sheet = self._fallback_by_path.get(path)
        if not sheet:
            return ()
        self._unused_reasons.pop(sheet, None)
        return (sheet,)

    def get_unused_sheets(self) -> dict[Path, str]:
        """Return the reason for each sheet that names no existing file and that no file has used."""
        return dict(self._unused_reasons)

    def _index_sheet(self, sheet: Path, *, subdirectories_only: bool = False) -> list[str]:
        """Record the files that `sheet` names, and return their names as written in it."""
        try:
            file_names, reason = list_file_names(_read_text(sheet)), _UNUSED_REASON
        except InputError as error:
            file_names, reason = [], str(error)
        if not any(_has_entry(sheet.parent, name) for name in file_names):  # Else the file may be excluded.
            self._unused_reasons[sheet] = reason
        for name in file_names:
            key = _build_key(sheet.parent, name)
            if key[1] or not subdirectories_only:
                self._sheet_by_key.setdefault(key, sheet)
            if not subdirectories_only and not _has_entry(sheet.parent, PureWindowsPath(name).parent):
                # The directory at ripping time, as in C:\Rips\disc.wav: the file is now beside the sheet.
                self._sheet_by_key.setdefault(_build_key(sheet.parent, PureWindowsPath(name).name), sheet)
        return file_names


def read_cue_sheet(sheets: Iterable[Path], path: Path) -> str:
    """Return the text of the first of `sheets`, for the audio file at `path`, or "" if there is none.

    The text is later matched by file name alone. So if it names `path` with a directory, as in CD2/disc.flac,
    the names of its other files are blanked. Raises InputError if the sheet is unreadable or over the limit.
    """
    if (sheet := next(iter(sheets), None)) is None:
        return ""
    text, keys = _read_text(sheet), set(_list_file_keys(path))
    names = list_file_names(text)
    matching_names = {name for name in names if _build_key(sheet.parent, name) in keys}
    ambiguous_names = {
        name for name in names if normalize_stem(name) == normalize_stem(path.name)
    } - matching_names
    return rename_files(text, ambiguous_names, "") if matching_names and ambiguous_names else text


def _is_sheet_name(name: str) -> bool:
    return name[-4:].lower() == ".cue" and name[0] != "."


def _read_text(sheet: Path) -> str:
    from humdex.text.encoding import decode_cue_sheet

    try:
        if sheet.is_file() and not sheet.stat().st_size:
            return _SHEET_WITHOUT_COMMANDS
        with open_file(sheet) as file:
            data = file.read(MAX_CUE_SHEET_BYTES + 1)
        if len(data) > MAX_CUE_SHEET_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_CUE_SHEET_BYTES:,} bytes")
    except (InputError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"The cue sheet {sheet.name} cannot be used: {cause}. Correct or remove it."
        ) from error
    return decode_cue_sheet(data) or _SHEET_WITHOUT_COMMANDS


def _has_entry(directory: Path, name: str | PurePath) -> bool:
    """Return whether the relative Windows or POSIX path `name` exists in `directory`."""
    relative_path = PureWindowsPath(name)
    return not relative_path.anchor and os.path.exists(directory.joinpath(*relative_path.parts))  # noqa: PTH110


def _fold_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", name).casefold() for name in names)


def _build_key(directory: Path, file_name: str) -> _FileKey:
    """Return the key of the file that a sheet in `directory` calls `file_name`."""
    parts = PureWindowsPath(file_name).parent.parts
    parent_count = next((index for index, part in enumerate(parts) if part != ".."), len(parts))
    base = os.path.abspath(directory.joinpath(*parts[:parent_count]))  # noqa: PTH100
    return base, _fold_names(parts[parent_count:]), normalize_stem(file_name)


def _list_file_keys(path: Path) -> list[_FileKey]:
    """Return the key of `path` relative to each of its ancestors, nearest first."""
    absolute_path, stem = Path(os.path.abspath(path)), normalize_stem(path.name)  # noqa: PTH100
    names = _fold_names(absolute_path.parent.parts)
    return [
        (str(ancestor), names[len(names) - depth :], stem)
        for depth, ancestor in enumerate(absolute_path.parents)
    ]
