"""Sanitizing the file names that clients send."""

import re
from pathlib import Path

from humdex.text.normalization import replace_unprintable

# Their sum is under the 255 bytes that file systems allow.
_MAX_STEM_BYTES = 230
_MAX_SUFFIX_BYTES = 20


def sanitize_file_name(client_name: str) -> str:
    """Return the last component of `client_name` as a valid file name.

    It is changed as little as possible, since it may become the song's title.
    """
    name = replace_unprintable(re.split(r"[/\\]", client_name)[-1]).strip()
    path = Path(name if name.strip(".") else "Untitled")
    stem, suffix = (path.stem, path.suffix) if len(path.suffix.encode()) <= _MAX_SUFFIX_BYTES else (name, "")
    return stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore") + suffix
