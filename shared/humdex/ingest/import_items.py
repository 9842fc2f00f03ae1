"""Expanding a caller's sources into the files to import, for an embedded or a remote library."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from humdex.audio.inputs import get_file_name, iter_sounds, read_byte_blocks
from humdex.core.errors import InputError, create_storage_error
from humdex.core.limits import MAX_AUDIO_FILE_BYTES
from humdex.ingest.discovery import DiscoveredFile
from humdex.ingest.progress import ProgressCallback, TimeLeftCallback, collect_results
from humdex.ingest.sources import Source, Sources, expand_sources
from humdex.results import AddResult
from humdex.text.normalization import format_printable_path, replace_unprintable
from humdex.validation.labels import Label, create_label
from humdex.validation.options import check_extractor

_MAX_NAME_BYTES = 250


class ImportItem(NamedTuple):
    """A file to import. It `is_temporary` if the caller gave audio data, of which a copy is stored."""

    file: DiscoveredFile
    label: Label = Label()
    is_temporary: bool = False


ImportItems = Sequence[ImportItem | DiscoveredFile]


def to_import_items(files: ImportItems) -> list[ImportItem]:
    """Return `files` with each `DiscoveredFile` wrapped in an item that has no label."""
    return [file if isinstance(file, ImportItem) else ImportItem(file) for file in files]


def import_sources(
    import_files: Callable[[ImportItems], Generator[list[AddResult]]],
    sources: Sources,
    defaults: Source,
    progress: ProgressCallback | None,
    time_left: TimeLeftCallback | None,
) -> list[AddResult]:
    """Import the files of `sources` with `import_files`, and return all results, ending with ignored files.

    `defaults` supplies the options that a `Source` omits. Conflicting options raise before any import.
    """
    check_extractor(defaults.extractor or "best")
    ignored_music: dict[Path, str] = {}
    with ExitStack() as cleanup:
        items = list(_iter_items(sources, defaults, cleanup, ignored_music))
        results = collect_results(
            import_files(items), [item.file.path for item in items], progress, time_left
        )
    for item in items:  # A file that is also named explicitly has its result already.
        ignored_music.pop(item.file.path, None)
    results += (
        AddResult(format_printable_path(path), "skipped", reason=reason, change="ignored")
        for path, reason in ignored_music.items()
    )
    names = {
        format_printable_path(item.file.path): item.file.path.name for item in items if item.is_temporary
    }
    return [
        replace(result, path=names[result.path]) if result.path in names else result for result in results
    ]


def _iter_items(
    sources: Sources, defaults: Source, cleanup: ExitStack, ignored_music: dict[Path, str]
) -> Iterator[ImportItem]:
    """Yield an item for each file of `sources`. `ignored_music` gets the reason for each ignored path."""
    prepared = [_ensure_file(_apply_defaults(source, defaults), cleanup) for source in iter_sounds(sources)]
    if defaults.external_id and sum(source.external_id == defaults.external_id for source, _ in prepared) > 1:
        raise InputError("An external id names one song. Give each file its own, as in a manifest.")
    files_by_source = expand_sources((source for source, _ in prepared), ignored_music)
    for (source, is_temporary), files in zip(prepared, files_by_source, strict=True):
        label = create_label(source.external_id, source.metadata)
        if label.external_id and len(files) > 1:
            raise InputError(
                f"An external id names one song, and {source.path!s} holds {len(files):,} files."
            )
        yield from (ImportItem(file, label, is_temporary) for file in files)


def _apply_defaults(source: object, defaults: Source) -> Source:
    """Return `source`, a `Source` or a sound, as a `Source` with `defaults` for its empty options."""
    fields: dict[str, Any] = vars(source) if isinstance(source, Source) else {"path": source}
    overrides = {name: value for name, value in fields.items() if name == "path" or value not in (None, "")}
    return replace(defaults, **overrides)


def _ensure_file(source: Source, cleanup: ExitStack) -> tuple[Source, bool]:
    """Return `source` with a path, and whether that is a temporary file, which `cleanup` deletes."""
    if isinstance(source.path, str | os.PathLike):
        return source, False
    try:
        path = Path(cleanup.enter_context(TemporaryDirectory()), _get_safe_file_name(source.path))
        with path.open("xb") as file:
            for block in read_byte_blocks(source.path):
                file.write(block)
                if file.tell() > MAX_AUDIO_FILE_BYTES:
                    break  # The import rejects the file for its size.
    except OSError as error:
        raise create_storage_error(f"Cannot write a temporary file: {error.strerror}.", error) from error
    return replace(source, path=path), True


def _get_safe_file_name(sound: object) -> str:
    """Return the last component of the untrusted name of `sound`, or "Untitled". It may become the title."""
    name = PureWindowsPath(replace_unprintable(get_file_name(sound))).name.strip()
    return name if name.strip(".") and len(name.encode()) <= _MAX_NAME_BYTES else "Untitled"
