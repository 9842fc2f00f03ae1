"""Detect and read MusicXML scores, plain or compressed."""

import re

from humdex.melody.line import Tune
from humdex.notation.score_process import get_timeout_s, run_parser
from humdex.text.encoding import decode_ascii_head

ZIP_SIGNATURE = b"PK\3\4"

_ROOT = re.compile(r"\s*(?=<)(?!<!DOCTYPE html|<html).*?<(!DOCTYPE\s+|\w+:)?score-(part|time)wise", re.DOTALL)
# The first member's name starts at offset 30 of a ZIP archive.
_SCORE_ARCHIVE = re.compile(
    rb".{30}[^\0\[]{1,200}?\.xml|.*(recordare|\.musicxml|META-INF/container\.xml)", re.S
)
_OTHER_ARCHIVE = re.compile(rb"epub\+zip|\.mscx|\.mss|\.gpif|\[Content_Types]|opendocument")


def is_musicxml(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, starts a plain or compressed MusicXML score."""
    if head.startswith(ZIP_SIGNATURE):
        return bool(_SCORE_ARCHIVE.match(head)) and not _OTHER_ARCHIVE.search(head)
    return bool(_ROOT.match(decode_ascii_head(head)))


def read_musicxml(data: bytes, is_query: bool = False) -> Tune:
    """Parse `data` in a subprocess, with a shorter timeout if `is_query`. Raises `InputError`."""
    parser_name = "humdex.notation.scores.musicxml_parser:parse_musicxml"
    tune: Tune = run_parser(parser_name, data, timeout_s=get_timeout_s(is_query))
    return tune
