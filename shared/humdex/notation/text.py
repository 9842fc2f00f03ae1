"""Normalize the titles, names and lyrics in notation files."""

import re

from humdex.core.limits import MAX_TEXT_CHARS

_PLACEHOLDER = re.compile(r"(untitled|unknown|unnamed|no ?name|(song )?title)?[\W\d_]?", re.IGNORECASE)
_LATIN_1_CONTROLS = re.compile(r"[\x80-\x9f]")


def collapse_whitespace(text: str) -> str:
    """Return `text` stripped, with each run of whitespace or unprintable characters as one space."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def normalize_title(text: str) -> str:
    """Return `text` as a one-line title, or "" if it is a placeholder or has C1 controls (a wrong codec)."""
    title = collapse_whitespace(text[:MAX_TEXT_CHARS])
    return "" if _PLACEHOLDER.fullmatch(title) or _LATIN_1_CONTROLS.search(text) else title
