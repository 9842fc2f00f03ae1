"""Queues sync jobs for the server's music directory, HUMDEX_MUSIC_FOLDER."""

import time

from humdex.library.music_directory import create_music_watcher
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.recovery import PeriodicTask
from humdex_services.jobs.status import generate_id

_POLL_INTERVAL_S = 1.0  # The minimum: a slow scan lengthens the interval.


def watch_music_directory(connections: Connections) -> None:
    """Queue a sync job now and after each change to the directory. These syncs never prune."""
    assert connections.settings.music_folder
    watcher = create_music_watcher(connections.settings.music_folder)
    needs_sync = True

    def poll_directory() -> None:
        nonlocal needs_sync
        needs_sync |= watcher.poll() is not None
        if needs_sync and not connections.durable.has_queued_sync():
            with (
                connections.catalogue.begin_transaction() as transaction
            ):  # Recovery sends the job's message.
                options = {"prune": False, "dry_run": False}
                connections.durable.insert_job_if_absent(
                    transaction.connection, generate_id(), "sync", options
                )
            needs_sync = False
        time.sleep(watcher.poll_interval_s)

    PeriodicTask(_POLL_INTERVAL_S, poll_directory)
