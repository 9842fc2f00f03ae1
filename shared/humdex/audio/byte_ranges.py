"""Locate the audio in a file: after any ID3v2 tags, and in each link of a chained Ogg file."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any, BinaryIO

from humdex.core.errors import InputError

_ID3_HEADER = re.compile(rb"ID3[\2-\4][^\xff].[\0-\x7f]{4}", re.DOTALL)
_ID3_HEADER_BYTES = 10
_ID3_HAS_FOOTER = 0x10
_MAX_ID3_TAGS = 16
# RFC 3533: a page with the flag "beginning of stream".
_OGG_FIRST_PAGE = b"OggS\0\2"
_OGG_HEADER_BYTES = 27
_MAX_OGG_STREAMS = 10_000
_SCAN_BYTES = 2**20


class FileSlice(io.RawIOBase):
    """A read-only view of the byte range `span` of `file`. It has no name to bias format detection."""

    def __init__(self, file: BinaryIO, span: range) -> None:
        self._file, self._span, self._position = file, span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, len(self._span))[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        read_range = self._span[self._position : self._position + len(buffer)]
        data = read_bytes_at(self._file, read_range.start, len(read_range))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def read_bytes_at(file: BinaryIO, offset: int, byte_count: int) -> bytes:
    """Return up to `byte_count` bytes of `file` from `offset`."""
    file.seek(offset)
    return file.read(byte_count)


def parse_synchsafe(data: bytes) -> int:
    """Return the value of an ID3v2 size field, which is big-endian with 7 bits per byte."""
    return sum(byte << 7 * index for index, byte in enumerate(reversed(data)))


def split_id3(file: BinaryIO) -> tuple[list[range], range]:
    """Return the byte ranges of the leading ID3v2 tags of `file`, and the range of the remainder.

    Taggers prepend ID3v2 to any format, and FFmpeg's format probe fails after a large tag.
    """
    tags: list[range] = []
    start = 0
    while len(tags) < _MAX_ID3_TAGS and _ID3_HEADER.match(
        header := read_bytes_at(file, start, _ID3_HEADER_BYTES)
    ):
        version, _, flags, *size = header.removeprefix(b"ID3")
        body_bytes = parse_synchsafe(bytes(size))
        has_footer = version == 4 and flags & _ID3_HAS_FOOTER
        tags.append(range(start, start + body_bytes + _ID3_HEADER_BYTES * (2 if has_footer else 1)))
        start = tags[-1].stop
    return tags, range(start, file.seek(0, io.SEEK_END))


def find_chain_links(file: BinaryIO) -> list[range]:
    """Return the byte ranges of `file` to decode in order: one, or one per link of an Ogg chain.

    FFmpeg stops at a link whose codec, sample rate or channel count differs.
    """
    _, audio_range = split_id3(file)
    if read_bytes_at(file, audio_range.start, len(_OGG_FIRST_PAGE)) != _OGG_FIRST_PAGE:
        return [audio_range]
    pages = list(islice(_find_first_pages(file, audio_range), _MAX_OGG_STREAMS + 1))
    if len(pages) > _MAX_OGG_STREAMS:
        raise InputError(f"the Ogg file has more than the limit of {_MAX_OGG_STREAMS:,} streams")
    # The first pages of multiplexed streams, such as a video's, are adjacent and belong to one link.
    link_offsets = (page.start for previous, page in pairwise(pages) if page.start != previous.stop)
    return [
        range(start, stop)
        for start, stop in pairwise(chain([audio_range.start], link_offsets, [audio_range.stop]))
    ]


def _find_first_pages(file: BinaryIO, audio_range: range) -> Iterator[range]:
    """Yield the byte range of each beginning-of-stream Ogg page within `audio_range`."""
    for offset in audio_range[::_SCAN_BYTES]:
        data = read_bytes_at(file, offset, _SCAN_BYTES + len(_OGG_FIRST_PAGE) - 1)
        for match in re.finditer(_OGG_FIRST_PAGE, data):
            start = offset + match.start()
            segment_count = int.from_bytes(read_bytes_at(file, start + _OGG_HEADER_BYTES - 1, 1))
            yield range(start, start + _OGG_HEADER_BYTES + segment_count + sum(file.read(segment_count)))
