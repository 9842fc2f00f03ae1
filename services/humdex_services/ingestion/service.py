"""Runs the oldest waiting song or sync job.

Subprocesses read the files while this process renews the lease.
"""

import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from humdex.core.errors import ExtractionCrashedError, HumdexError, InputError, OutageError
from humdex.library.music_directory import sync_music_directory
from humdex.library.upload_import import UploadImporter
from humdex.results import AddResult
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.durable_jobs import LeaseLostError
from humdex_services.jobs.recovery import RecoveryTask, run_with_lease
from humdex_services.jobs.status import build_timeout_error, generate_id

_PROGRESS_INTERVAL_S = 0.5  # A progress report also detects that the job was canceled.


class IngestionService:
    def __init__(self, connections: Connections) -> None:
        self._connections, self._jobs = connections, connections.durable
        self._importer = UploadImporter(connections.uploads)
        RecoveryTask(connections)

    def run_task(self) -> str:
        """Claim and run one job. Return its file name, which Flower displays."""
        lease = generate_id()
        claimed_jobs = self._jobs.claim_jobs("ingestion", lease, limit=1)
        if not claimed_jobs:
            return "nothing to do"
        [job] = claimed_jobs
        run_job = self._run_sync_job if job.kind == "sync" else self._run_song_job
        try:
            run_with_lease(self._connections, lease, partial(run_job, job, lease))
        except HumdexError as error:
            # Other errors are reported in the job's status, not logged.
            if isinstance(error, ExtractionCrashedError):
                raise
        return str(job.name)

    def _run_song_job(self, job: Any, lease: str) -> None:
        """Import the upload of `job`, and pass the job to indexing in the same transaction."""

        def record_results(connection: Any, results_by_file: list[list[AddResult]] | None) -> None:
            self._jobs.require_lease(connection, lease)
            # A file with no results has not been read yet.
            for results in filter(None, results_by_file or ()):
                if all(result.status == "failed" for result in results):
                    raise InputError(results[0].reason)
                json_results = [vars(result) | {"path": job.name} for result in results]
                self._jobs.pass_to_indexing(connection, lease, json_results)

        with suppress(LeaseLostError):
            self._require_lease(lease)
            try:
                self._importer.import_upload(
                    job.upload,
                    job.name,
                    job.options,
                    on_poll=partial(self._check_running_job, lease),
                    before_commit=record_results,
                )
            except ExtractionCrashedError:
                self._jobs.release_lease(lease)
                raise
            self._connections.broker.request_indexing()

    def _run_sync_job(self, job: Any, lease: str) -> None:
        """Sync the server's music directory, and pass `job` to indexing with the report."""
        reported_at = 0.0

        def report_progress(done_count: int, total_count: int) -> None:
            nonlocal reported_at
            if time.monotonic() > reported_at + _PROGRESS_INTERVAL_S:
                self._jobs.report_progress(lease, done_count / total_count)
                reported_at = time.monotonic()

        settings = self._connections.settings
        assert settings.music_folder
        with suppress(LeaseLostError):
            report = sync_music_directory(
                self._connections.catalogue,
                settings.music_folder,
                settings.server_directory,
                prune=job.options["prune"],
                dry_run=job.options["dry_run"],
                progress=report_progress,
            )
            with self._connections.catalogue.begin_transaction() as transaction:
                self._jobs.pass_to_indexing(transaction.connection, lease, asdict(report))
            self._connections.broker.request_indexing()

    def _check_running_job(self, lease: str, elapsed_s: float) -> None:
        """Fail the job if `elapsed_s` exceeds its timeout. Raise LeaseLostError if `lease` has ended."""
        timeout_s = self._connections.settings.song_deadline_s
        with suppress(OutageError):
            if elapsed_s > timeout_s:
                self._jobs.mark_failed(lease, build_timeout_error(timeout_s))
            self._require_lease(lease)

    def _require_lease(self, lease: str) -> None:
        with self._connections.catalogue.open_connection() as connection:
            self._jobs.require_lease(connection, lease)
