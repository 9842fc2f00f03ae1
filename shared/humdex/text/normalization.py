"""Normalization of titles, artists and paths for storage, comparison and display."""

import os
import re
import unicodedata
from pathlib import Path

from humdex.core.errors import InputError
from humdex.core.limits import MAX_TEXT_CHARS

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_APOSTROPHES = re.compile("['`\u00b4\u02b9\u02bb\u02bc\u2018\u2019\u201b\u2032\uff07]")
# Unicode decomposes none of these, and users type them as ASCII letters.
_ASCII_TRANSLITERATIONS = str.maketrans(
    dict(zip("łøđðħŧ\u0131", "loddhti", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_SURROGATES = re.compile(r"[\ud800-\udfff]")


def replace_unprintable(text: str) -> str:
    """Replace control codes with spaces, and surrogates (the bytes of a non-UTF-8 file name) with U+FFFD."""
    return _SURROGATES.sub("\ufffd", _CONTROLS.sub(" ", text))


def format_printable_path(path: Path | bytes) -> str:
    """Return `path` as text without control codes or surrogates."""
    return replace_unprintable(os.fsdecode(path))


def normalize_text(text: str) -> str:
    """Return `text` printable and in NFC, stripped, with each run of whitespace as one space."""
    return unicodedata.normalize("NFC", " ".join(replace_unprintable(text).split()))


def truncate_name(text: str) -> str:
    """Normalize a name read from a file, and truncate it to `MAX_TEXT_CHARS`."""
    return normalize_text(text)[:MAX_TEXT_CHARS]


def validate_name(text: str | None, field_name: str) -> str:
    """Return a user-supplied name normalized. If it is too long, raise `InputError` naming `field_name`."""
    name = normalize_text(text or "")
    if len(name) > MAX_TEXT_CHARS:
        raise InputError(f"The {field_name} is over the limit of {MAX_TEXT_CHARS} characters.")
    return name


def fold_text(*texts: str) -> str:
    """Join `texts` and remove case, accents and apostrophes, for filtering and sorting."""
    text = _APOSTROPHES.sub("", normalize_text(" ".join(texts)))
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text).casefold().translate(_ASCII_TRANSLITERATIONS)
    return "".join(letter for letter in decomposed if not unicodedata.combining(letter))


def fold_distinct_words(*texts: str) -> str:
    """Return `fold_text` of the distinct whitespace-separated words of `texts`."""
    return fold_text(*dict.fromkeys(" ".join(texts).split()))


def split_words(folded_text: str) -> list[str]:
    """Return the words of `folded_text`, without punctuation."""
    return _WORD.findall(folded_text)


def extract_search_terms(text: str) -> list[str]:
    """Return the distinct words of `text`, without case, accents or punctuation."""
    return list(dict.fromkeys(split_words(fold_distinct_words(text))))
