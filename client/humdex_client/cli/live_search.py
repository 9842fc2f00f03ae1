"""Live search: repeated partial queries on a recording in progress."""

import select
import sys
from collections.abc import Callable

from humdex.core.limits import PARTIAL_QUERY_DURATIONS_S
from humdex.results import SearchResult
from humdex_client.cli.terminal import escape_unprintable, format_song_name

_MAX_DISPLAYED_MATCHES = 3
_MIN_DISPLAYED_CONFIDENCE = 0.01


class LiveSearch:
    """A `RecordingListener`. Partial queries that fall due during a slow one are coalesced into one."""

    def __init__(self, run_partial_query: Callable[[bytes], SearchResult]) -> None:
        self._run_partial_query = run_partial_query
        self._queried_s = 0.0
        self._is_interactive = bool(sys.stdin and sys.stdin.isatty())
        self.result = SearchResult("no_melody")
        self.prompt = "Hum now, until the song is found." + (" Enter stops." if self._is_interactive else "")

    def get_status_lines(self) -> list[str]:
        return [
            escape_unprintable(f"{match.confidence:4.0%}  {format_song_name(match.title, match.artist)}")
            for match in self.result.results[:_MAX_DISPLAYED_MATCHES]
            if match.confidence >= _MIN_DISPLAYED_CONFIDENCE
        ]

    def process_audio(self, recorded_s: float, get_wav: Callable[[], bytes]) -> bool:
        """Run a partial query if one is due at `recorded_s` seconds. Return whether to stop recording."""
        is_stopped = self._is_interactive and _poll_enter_key()
        if is_stopped or any(self._queried_s < due_s <= recorded_s for due_s in PARTIAL_QUERY_DURATIONS_S):
            self.result = self._run_partial_query(get_wav())
            self._queried_s = recorded_s
        return is_stopped or self.result.status in ("match", "error")


def _poll_enter_key() -> bool:
    """Return whether Enter was pressed. A blocking reader thread would consume the next prompt's reply."""
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.kbhit() and msvcrt.getwch() == "\r"
    return bool(select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline())
