"""Cleanup at shutdown: the audio of unfinished queries, and SQLite's write-ahead log."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from humdex.core.errors import LibraryError
from humdex_services.settings import Settings


@contextmanager
def delete_query_audio_on_exit(settings: Settings) -> Iterator[None]:
    """Delete the query audio when the last process that is in this context exits it.

    One service can therefore restart without losing a query.
    """
    settings.server_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    owner_pid = os.getpid()
    with (settings.server_directory / "hums.lock").open("a+") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_SH)
        try:
            yield
        finally:
            if os.getpid() == owner_pid:  # gunicorn's forked children also exit through here.
                fcntl.flock(lock_file, fcntl.LOCK_UN)
                with suppress(BlockingIOError):
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(settings.query_audio_directory, ignore_errors=True)


@contextmanager
def checkpoint_catalogue_on_exit(settings: Settings) -> Iterator[None]:
    """Merge SQLite's write-ahead log into the main file on exit, since workers never close the catalogue."""
    try:
        yield
    finally:
        from humdex.catalogue.database import Catalogue

        if not settings.is_cluster:
            with suppress(LibraryError), closing(Catalogue(settings.library)) as catalogue:
                catalogue.run_checkpoint()
