"""Decoding of text whose encoding is undeclared, or declared unreliably."""

import codecs
import re
from functools import partial

from charset_normalizer import CharsetMatch, from_bytes

_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")
# With ASCII among the candidates, the library returns at once when the bytes are clean UTF-8.
_UNICODE_ENCODINGS = ["ascii", "utf_8", "utf_16"]
_CUE_SHEET_ENCODINGS = [*_UNICODE_ENCODINGS, "cp1252", "cp1251", "gb18030", "cp932"]
# On a few accented letters, another encoding can score up to this much better than Windows-1252 by chance.
_WESTERN_CHAOS_MARGIN = 0.05
# Text that declares one of these and is not Unicode is in Windows-1252 or its subset Latin-1.
_DEFAULT_CHARSETS = ("ascii", "utf-8", "utf-16", "iso8859-1", "cp1252")

# By default the library obeys a phrase such as `encoding="latin-1"` in the text, even if that is valid UTF-8.
_find_matches = partial(from_bytes, threshold=100, preemptive_behaviour=False)


def decode_text(data: bytes, legacy_encodings: tuple[str, ...] = ("cp1252", "latin_1")) -> str:
    """Decode UTF-8, UTF-16 with a BOM, or one of `legacy_encodings`. Return "" if none is valid.

    The library's statistics are unreliable on a few words, so they get a sample of one byte and the
    validity of all of `data` decides.
    """
    encodings = [*_UNICODE_ENCODINGS, *legacy_encodings]
    return str(_find_matches(data, steps=1, chunk_size=1, cp_isolation=encodings).best() or "")


def decode_declared(data: bytes, charset: str) -> str:
    """Decode with `charset`, unless the declaration is stale: `data` is Unicode, or invalid in `charset`.

    Raise `LookupError` if `charset` is unknown.
    """
    name = codecs.lookup(charset).name
    return (name not in _DEFAULT_CHARSETS and decode_text(data, (name,))) or decode_text(data)


def decode_cue_sheet(data: bytes) -> str:
    """Decode valid UTF-8 as such, and other text as the most likely of `_CUE_SHEET_ENCODINGS`."""
    matches = _find_matches(data, cp_isolation=_CUE_SHEET_ENCODINGS)
    return str(min(matches, key=_get_match_sort_key, default=""))


def _get_match_sort_key(match: CharsetMatch) -> tuple[bool, float]:
    """Return a sort key. `chaos` is the library's measure of how garbled the text is, from 0."""
    margin = _WESTERN_CHAOS_MARGIN if "cp1252" in match.could_be_from_charset else 0
    return "utf_8" not in match.could_be_from_charset, match.chaos - margin


def is_binary(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, has control codes that text does not have."""
    is_utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return not is_utf16 and bool(_BINARY.search(head))


def decode_ascii_head(head: bytes) -> str:
    """Return the ASCII characters of `head`, for format detection, or "" if it is binary."""
    return "" if is_binary(head) else head.replace(b"\0", b"").decode("ascii", errors="ignore")
