"""Open a user's file, raising InputError with the cause on failure."""

import hashlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Self, cast

from humdex.audio.byte_ranges import FileSlice
from humdex.core.errors import InputError
from humdex.core.limits import MAX_AUDIO_FILE_BYTES

MAX_READ_ATTEMPTS = 3
"""How many times a file that changes during the read is read before it is reported."""
_VERSION_FIELDS = ("st_size", "st_mtime_ns", "st_ctime_ns")


class FileChangedError(InputError):
    """The file was modified, renamed or replaced during the read. Reading it again may succeed."""

    def __init__(self, message: str = "The file changed while it was being read. Try again.") -> None:
        super().__init__(message)


class FileHandle:
    """One file descriptor that several readers share, so that all of them read the same inode.

    `status` is the result of `fstat` when the file was opened.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, open_file(path)
        self.status = os.fstat(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._file.close()

    def open_reader(self) -> BinaryIO:
        """Return a reader with its own offset. Closing it leaves the descriptor open."""
        return cast(BinaryIO, FileSlice(self._file, range(self.status.st_size)))

    def compute_sha256(self) -> str:
        self._file.seek(0)
        return hashlib.file_digest(cast(io.FileIO, self._file), "sha256").hexdigest()

    def check_unchanged(self) -> None:
        """Raise FileChangedError if the size, mtime or ctime differs from `status`."""
        current = os.fstat(self._file.fileno())
        if any(getattr(current, name) != getattr(self.status, name) for name in _VERSION_FIELDS):
            raise FileChangedError

    @contextmanager
    def require_unchanged(self) -> Iterator[None]:
        """Call `check_unchanged` after the block, also if it fails: a change may be the cause."""
        try:
            yield
        except Exception:
            self.check_unchanged()
            raise
        self.check_unchanged()


AudioSource = Path | bytes | FileHandle


def open_file(source: AudioSource) -> BinaryIO:
    """Return a binary reader for `source`. Raises InputError unless it is a regular file of valid size."""
    if isinstance(source, FileHandle):
        return source.open_reader()
    if isinstance(source, bytes):
        _check_size(len(source))
        return io.BytesIO(source)
    try:
        status = source.stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError("this is a directory, not a file")
        if not stat.S_ISREG(status.st_mode):
            raise InputError("this is a pipe or a device, not a regular file")
        _check_size(status.st_size)
        return io.FileIO(source)
    except FileNotFoundError as error:
        raise InputError("no such file") from error
    except (OSError, ValueError) as error:
        raise InputError(f"the file cannot be read: {getattr(error, 'strerror', error)}") from error


def _check_size(size_bytes: int) -> None:
    if not size_bytes:
        raise InputError("the file is empty")
    if size_bytes > MAX_AUDIO_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_AUDIO_FILE_BYTES // 2**30} GiB")
