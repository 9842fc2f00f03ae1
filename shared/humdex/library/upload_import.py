"""Imports a server's uploads. A subprocess reads each file, so that it can crash or be killed safely."""

import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import partial
from typing import Any

from humdex.catalogue.uploads import UploadStore
from humdex.ingest.pipeline import import_file
from humdex.ingest.process_pool import ExtractionPool
from humdex.ingest.sources import stat_regular_file
from humdex.ingest.writer import BeforeCommit
from humdex.library.client_requests import create_client_request

_POLL_INTERVAL_S = 0.5  # A canceled import frees its core without a noticeable delay.

type PollCallback = Callable[[float], None]  # Gets the seconds that the subprocess has spent on one task.


class UploadImporter:
    """Imports files from `uploads` into their catalogue, one at a time."""

    def __init__(self, uploads: UploadStore) -> None:
        self._uploads = uploads
        self._create_pool = partial(ExtractionPool, uploads.catalogue.compile_lock, processes=1)
        self._pool = self._create_pool()

    def import_upload(
        self,
        upload_id: str,
        name: str,
        options: Mapping[str, Any],
        *,
        on_poll: PollCallback,
        before_commit: BeforeCommit,
    ) -> None:
        """Import the upload with the file name `name`. Raises InputError if it cannot be read.

        Args:
            options: From `validate_import_options`, or the `kind` and `song_id` of a confirmed hum.
            on_poll: Called periodically while the file is read. An exception from it kills the subprocess.
            before_commit: Called with the results inside each write transaction.
        """
        with self._uploads.open_local_file(upload_id, name) as path:
            file_stat = stat_regular_file(path)
            request = create_client_request(
                path,
                options,
                stored_path=os.fsencode(self._uploads.get_path(upload_id, name)),
                size_bytes=file_stat.st_size,
                modified_ns=file_stat.st_mtime_ns,
                upload_id=upload_id,
                is_pinned=bool(options.get("origin") and not options.get("within")),
            )
            import_file(
                self._uploads.catalogue,
                request,
                cue_sheet=options.get("cue_sheet", ""),
                run=partial(self._run_in_subprocess, on_poll),
                before_commit=before_commit,
            )

    def _run_in_subprocess[Result](self, on_poll: PollCallback, task: Callable[[], Result]) -> Result:
        """Return `task()`, computed in the pool. If `on_poll` raises, replace the pool to kill the task."""
        started_at = time.monotonic()
        future = self._pool.submit(task)
        try:
            while not wait([future], _POLL_INTERVAL_S).done:
                on_poll(time.monotonic() - started_at)
        finally:
            if not future.done():
                self._pool.close()
                self._pool = self._create_pool()
        return future.result()
