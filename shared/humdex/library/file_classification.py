"""Classifies a client's files as `humdex add` would, from their names and first bytes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from humdex.core.errors import InputError
from humdex.ingest.discovery import walk_directory
from humdex.ingest.probe import read_sidecar_cue_sheet
from humdex.library.file_names import sanitize_file_name


class DirectoryClassification(NamedTuple):
    """The music files' `cue_sheets` (or "") and the `ignore_reasons`, by file name, and where to recurse."""

    cue_sheets: dict[str, str]
    subdirectory_names: list[str]
    ignore_reasons: dict[str, str]


def classify_files(heads: Mapping[str, bytes], subdirectory_names: Sequence[str]) -> DirectoryClassification:
    """Classify one directory by walking a temporary copy. `heads` holds each file's first bytes, by name."""
    with TemporaryDirectory(prefix="humdex-classify-") as directory:
        root = Path(directory)
        files = {name: root / sanitize_file_name(name) for name in heads}
        subdirectories = {name: root / sanitize_file_name(name) for name in subdirectory_names}
        for name, head in heads.items():
            files[name].write_bytes(head)
        for path in subdirectories.values():
            with suppress(FileExistsError):
                path.mkdir()
        tree = walk_directory(root)
        cue_sheets, reasons = {}, dict(tree.ignored_music)
        for file in tree.files:
            try:
                cue_sheets[file.path] = read_sidecar_cue_sheet(file)
            except InputError as error:
                reasons[file.path] = str(error)
    skipped_names = {path.name for path in tree.skipped_directories}
    return DirectoryClassification(
        {name: cue_sheets[path] for name, path in files.items() if path in cue_sheets},
        [name for name, path in subdirectories.items() if path.name not in skipped_names],
        {name: reasons[path] for name, path in files.items() if path in reasons},
    )
