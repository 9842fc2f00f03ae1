"""The names of the entries in a library directory, and file system helpers."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

CATALOGUE_FILE = "catalogue.sqlite"
SYNC_ROOTS_FILE = "folders.json"
INDEX_DIRECTORY = "index"
SERVER_DIRECTORY = "server"
UPLOADS_DIRECTORY = "uploads"


def sum_file_sizes(files: Iterable[Path]) -> int:
    """Return the total size of `files` in bytes, skipping any that another process has deleted."""
    total_bytes = 0
    for file in files:
        with suppress(OSError):
            total_bytes += file.stat().st_size
    return total_bytes


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`, so that readers see the old or the new content, even after a power failure."""
    temporary_path = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
