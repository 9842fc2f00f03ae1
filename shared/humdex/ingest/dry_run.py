"""Predicting the results of importing new files."""

from collections.abc import Hashable
from pathlib import Path

from humdex.results import AddResult
from humdex.text.normalization import format_printable_path


class DryRunImporter:
    """Reports files that the library does not have.

    It extracts no melody, so it reports a new encoding of a stored song as a new song.
    """

    def __init__(self) -> None:
        self._content_keys: set[Hashable] = set()

    def predict_results(self, path: Path, content_key: Hashable, track_count: int) -> list[AddResult]:
        """Return a result for each track at `path`: a copy if `content_key` came earlier, else added."""
        is_copy, printable_path = content_key in self._content_keys, format_printable_path(path)
        self._content_keys.add(content_key)
        result = AddResult(
            printable_path, "skipped" if is_copy else "added", change="copied" if is_copy else None
        )
        return [result] * (track_count or 1)
