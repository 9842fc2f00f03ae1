"""A `listen` session: records takes of one song and searches with all of them."""

from functools import cache

from humdex.core.limits import PARTIAL_QUERY_DURATIONS_S
from humdex.results import SearchResult
from humdex.validation.options import SearchOptions
from humdex_client.cli.libraries import AnyLibrary
from humdex_client.cli.live_search import LiveSearch
from humdex_client.cli.query import run_query
from humdex_client.cli.terminal import create_console


class RecordingSession:
    """`takes` are the WAV files of the last query. Only `usable_takes`, which have a melody, are reused."""

    def __init__(
        self, library: AnyLibrary, options: SearchOptions, duration_s: float, device: str | None
    ) -> None:
        self.options = options
        self.takes: list[bytes] = []
        self.usable_takes: list[bytes] = []
        self._library = library
        self._duration_s = duration_s
        self._device = device
        self._warm_up_once = cache(library.warm_up)

    def record_and_search(self) -> SearchResult:
        """Record one more take, and search with it and `usable_takes`."""
        from humdex_client.audio.recorder import record_wav

        if not self.options.is_look:
            take = record_wav(self._duration_s, self._device, create_console(), self._warm_up_once)
            return self.search_takes([*self.usable_takes, take])
        live_search = LiveSearch(
            lambda wav: run_query(self._library, [*self.usable_takes, wav], self.options)
        )
        take = record_wav(
            PARTIAL_QUERY_DURATIONS_S[-1], self._device, create_console(), self._warm_up_once, live_search
        )
        return self._update_takes([*self.usable_takes, take], live_search.result)

    def search_takes(self, takes: list[bytes]) -> SearchResult:
        return self._update_takes(takes, run_query(self._library, takes, self.options))

    def _update_takes(self, takes: list[bytes], result: SearchResult) -> SearchResult:
        self.takes = takes
        self.usable_takes = [
            take for number, take in enumerate(takes, 1) if number not in result.unused_takes
        ]
        return result
