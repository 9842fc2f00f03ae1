"""Patterns in the syntax of `.gitignore`.

They are matched by path segment with `fnmatch`, whose regular expressions do not backtrack across wildcards.
"""

import fnmatch
import glob
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_TOKEN = re.compile(r"\\(?P<escaped>.?)|\[(?P<negation>[!^]?+)(?P<members>\]?+[^\]]*+)(?P<end>\]?)")


class IgnoreRule(NamedTuple):
    """`segments` has a regular expression for each path segment, and None for `**`."""

    segments: tuple[re.Pattern[str] | None, ...]
    is_negated: bool
    is_directory_only: bool

    def matches(self, parts: Sequence[str]) -> bool:
        """Return whether `parts`, a path relative to the ignore file's directory, matches in full."""
        indices = [0]
        for segment in self.segments:
            if segment is None:
                indices = list(range(indices[0], len(parts) + 1))
            else:
                indices = [
                    index + 1
                    for index in indices
                    if index < len(parts) and segment.match(unicodedata.normalize("NFC", parts[index]))
                ]
            if not indices:
                return False
        return indices[-1] == len(parts)


def parse_rule(pattern: str) -> IgnoreRule | None:
    """Compile `pattern`. Return None if it is invalid, since in git it then matches nothing."""
    body = unicodedata.normalize("NFC", pattern).removeprefix("!")
    if not (path_glob := body.removesuffix("/")):
        return None
    globs = path_glob.removeprefix("/").split("/") if "/" in path_glob else ["**", path_glob]
    if globs[-1] == "**":  # Matches the content of a directory, but not the directory.
        globs.append("*")
    try:
        segments = tuple(None if segment == "**" else _compile_segment(segment) for segment in globs)
    except ValueError:
        return None
    return IgnoreRule(segments, is_negated=pattern.startswith("!"), is_directory_only=body.endswith("/"))


def _compile_segment(segment: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(_TOKEN.sub(_translate_token, segment)))


def _translate_token(token: re.Match[str]) -> str:
    """Return an escape or a bracket expression in `fnmatch` syntax. Raise ValueError if it is incomplete."""
    if token["escaped"]:
        return glob.escape(token["escaped"])
    if token["end"]:
        return f"[{'!' if token['negation'] else ''}{token['members']}]"
    raise ValueError(f"incomplete token {token[0]!r}")
