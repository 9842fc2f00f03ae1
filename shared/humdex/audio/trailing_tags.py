"""Locate the tags that taggers append to a file of any format: ID3v1, Lyrics3, APEv2 and ID3v2.4."""

import io
import re
import struct
from typing import BinaryIO

from humdex.audio.byte_ranges import parse_synchsafe, read_bytes_at

_MAX_TAG_COUNT = 16
_ID3V1_BYTES = 128
_ID3V1_ENHANCED_BYTES = 227
_ID3V2_FOOTER = re.compile(rb"3DI\x04[^\xff].([\0-\x7f]{4})", re.DOTALL)
_ID3V2_FOOTER_BYTES = 10
_APE_FOOTER = struct.Struct("<8s4xI4xI8x")  # The magic, the tag's size without its header, and flags.
_APE_HAS_HEADER = 1 << 31
_LYRICS3_START = b"LYRICSBEGIN"
_LYRICS3V2_FOOTER = re.compile(rb"([0-9]{6})LYRICS200")
_LYRICS3V2_FOOTER_BYTES = 15
_LYRICS3V1_END = b"LYRICSEND"
_MAX_LYRICS3V1_BYTES = len(_LYRICS3_START) + 5100 + len(_LYRICS3V1_END)


def find_trailing_tags(file: BinaryIO) -> int | None:
    """Return the offset at which the appended tags of `file` start, or None if it has none."""
    end = size_bytes = file.seek(0, io.SEEK_END)
    for _ in range(_MAX_TAG_COUNT):
        tail_start = max(end - _MAX_LYRICS3V1_BYTES, 0)
        tag_bytes = _measure_last_tag(read_bytes_at(file, tail_start, end - tail_start))
        if not 0 < tag_bytes < end:
            break
        end -= tag_bytes
    return end if end < size_bytes else None


def _measure_last_tag(tail: bytes) -> int:
    """Return the size in bytes of the tag that ends where `tail` does, or 0. ID3v1 has the weakest magic."""
    if len(tail) >= _APE_FOOTER.size:
        magic, size_bytes, flags = _APE_FOOTER.unpack(tail[-_APE_FOOTER.size :])
        if magic == b"APETAGEX":
            return int(size_bytes + (_APE_FOOTER.size if flags & _APE_HAS_HEADER else 0))
    if footer := _LYRICS3V2_FOOTER.fullmatch(tail[-_LYRICS3V2_FOOTER_BYTES:]):
        return int(footer[1]) + _LYRICS3V2_FOOTER_BYTES
    if tail.endswith(_LYRICS3V1_END) and _LYRICS3_START in tail:
        return len(tail) - tail.rindex(_LYRICS3_START)
    if footer := _ID3V2_FOOTER.fullmatch(tail[-_ID3V2_FOOTER_BYTES:]):
        return parse_synchsafe(footer[1]) + 2 * _ID3V2_FOOTER_BYTES
    if tail[-_ID3V1_BYTES:].startswith(b"TAG"):
        enhanced_bytes = _ID3V1_BYTES + _ID3V1_ENHANCED_BYTES
        return enhanced_bytes if tail[-enhanced_bytes:].startswith(b"TAG+") else _ID3V1_BYTES
    return 0
