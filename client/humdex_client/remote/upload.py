"""A multipart request body that streams its files."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import BinaryIO

from urllib3 import encode_multipart_formdata

from humdex.audio.source import FileChangedError
from humdex.core.errors import InputError

_BLOCK_BYTES = 256 * 2**10  # Few system calls, and still frequent progress updates.


class MultipartUpload:
    """Each iteration starts at byte 0, so a request can be retried. `on_progress` gets the fraction sent.

    `before_completion` runs before the closing boundary is sent. If it raises, the request is aborted.
    """

    def __init__(
        self,
        files: Sequence[BinaryIO],
        fields: Mapping[str, object],
        on_progress: Callable[[float], None] = lambda sent_fraction: None,
        before_completion: Callable[[], None] = lambda: None,
    ) -> None:
        self._files = files
        self._on_progress = on_progress
        self._before_completion = before_completion
        self._file_sizes = [file.seek(0, os.SEEK_END) for file in files]
        self.total_file_bytes = sum(self._file_sizes)
        text_parts = [(name, str(value).encode(errors="replace")) for name, value in fields.items() if value]
        placeholder = os.urandom(16)  # Marks the position of each file's content in the encoded body.
        file_parts = [("audio", ("upload", placeholder)) for _ in files]
        body, self.content_type = encode_multipart_formdata([*text_parts, *file_parts])
        *self._file_prefixes, self._trailer = body.split(placeholder)

    def __len__(self) -> int:
        return sum(map(len, self._file_prefixes)) + self.total_file_bytes + len(self._trailer)

    def __iter__(self) -> Iterator[bytes]:
        sent_bytes = 0
        for prefix, file, size_bytes in zip(self._file_prefixes, self._files, self._file_sizes, strict=True):
            yield prefix
            for block in _read_blocks(file, size_bytes):
                yield block
                sent_bytes += len(block)
                self._on_progress(sent_bytes / self.total_file_bytes)
        self._before_completion()
        yield self._trailer


def _read_blocks(file: BinaryIO, remaining_bytes: int) -> Iterator[bytes]:
    file.seek(0)
    while remaining_bytes:
        try:
            block = file.read(min(_BLOCK_BYTES, remaining_bytes))
        except OSError as error:  # requests would report an OSError as a network failure.
            raise InputError(f"Cannot read the file: {error.strerror}.") from error
        if not block:
            raise FileChangedError("The file shrank while it was being sent.")
        yield block
        remaining_bytes -= len(block)
