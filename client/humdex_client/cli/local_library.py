"""`humdex.Library`, extended with the members of `RemoteLibrary` that the commands use."""

from collections.abc import Callable
from pathlib import Path

from humdex.library.api import Library
from humdex.library.embedded import EmbeddedService
from humdex_client.messages import JIT_COMPILATION_NOTICE


class LocalLibrary(Library):
    search_status_message = f"Searching ({JIT_COMPILATION_NOTICE})"
    on_upload_progress: Callable[[Path, float], None]  # Never called: a local library uploads nothing.
    _backend: EmbeddedService

    def count_outdated_songs(self) -> int:
        return self._backend.count_outdated_songs()

    def has_write_access(self) -> bool:
        return True

    def warm_up(self) -> None:
        """Run a synthetic query, which loads the compiled code and the index for the next search."""
        from humdex.demo.hum import synthesize_unmatchable_hum

        self.search(synthesize_unmatchable_hum())
