"""Submitting, polling and canceling jobs."""

import io
import re
import time
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, Any, Literal

from humdex.catalogue.uploads import translate_storage_errors
from humdex.library.client_requests import validate_import_options
from humdex.library.file_names import sanitize_file_name
from humdex_services.jobs import status
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.recovery import RecoveryTask
from humdex_services.jobs.status import JobStatus, QueueFullError, generate_id


class JobManager:
    """The API's thread-safe interface to query jobs and durable jobs.

    A method that needs Redis raises RedisUnavailableError within 3 s. Invalid options raise InputError.
    Submitting with an existing `job_id` returns that job and starts no other.
    """

    def __init__(self, connections: Connections) -> None:
        self._connections, self._settings = connections, connections.settings
        self._broker, self._uploads = connections.broker, connections.uploads
        self._queries, self._durable = connections.queries, connections.durable
        self.submit_query = self._queries.submit_query
        self.list_jobs = self._durable.list_jobs
        self._recovery_task = RecoveryTask(connections)

    def close(self) -> None:
        self._recovery_task.stop()
        self._connections.close()

    def submit_song(self, stream: IO[bytes], filename: str, *, job_id: str = "", **fields: Any) -> JobStatus:
        """Queue the import of the file in `stream`. On return, the file and the job are on disk.

        `fields` are those of `validate_import_options`.
        """
        return self._submit_upload(job_id, stream, filename, validate_import_options(**fields))

    def submit_hum(self, stream: IO[bytes], song_id: str, *, job_id: str = "") -> JobStatus:
        """Queue the confirmed hum in `stream` as a new reference of the stored song `song_id`."""
        return self._submit_upload(job_id, stream, "hum", {"kind": "hum", "song_id": song_id})

    def _submit_upload(self, job_id: str, stream: IO[bytes], filename: str, options: object) -> JobStatus:
        """Store `stream` and queue its ingestion job, unless `job_id` exists."""
        job_id = job_id or generate_id()
        if existing_job := self._durable.find_job(job_id):
            return existing_job
        self._require_capacity()
        name, upload_id = sanitize_file_name(filename), generate_id()
        with self._uploads.receive_file(upload_id, name, stream) as connection:
            job = self._durable.insert_job_if_absent(
                connection, job_id, "song", options, name=name, upload=upload_id
            )
        if job is None:
            self._uploads.delete_unused_files(upload_id)
            return self._require_job(job_id)
        # The job is committed, and recovery will send its message.
        with suppress(status.RedisUnavailableError):
            self._broker.send_task("ingestion")
        return job

    def submit_maintenance(
        self, kind: Literal["check", "reindex", "sync"], options: object = None, *, job_id: str = ""
    ) -> JobStatus:
        """Queue a maintenance job of `kind` with `options`, unless `job_id` exists."""
        job_id = job_id or generate_id()
        if existing_job := self._durable.find_job(job_id):
            return existing_job
        self._require_capacity()
        with self._connections.catalogue.begin_transaction() as transaction:
            job = self._durable.insert_job_if_absent(transaction.connection, job_id, kind, options)
        with suppress(status.RedisUnavailableError):
            if kind == "sync":
                self._broker.send_task("ingestion")
            else:
                self._broker.request_indexing()
        return job or self._require_job(job_id)

    def get_job(self, job_id: str, wait_s: float = 0) -> JobStatus:
        """Return the job's status when it finishes, or after `wait_s` seconds. Raises JobNotFoundError."""
        deadline = time.monotonic() + wait_s
        while (
            not (job := self._require_job(job_id)).is_finished
            and (remaining_s := deadline - time.monotonic()) > 0
        ):
            self._broker.wait_for_finish(job_id, remaining_s)
        if wait_s and not job.is_finished:
            self.check_writable()  # On a full disk, a job cannot even record that it has failed.
        return job

    def cancel_job(self, job_id: str) -> JobStatus:
        """Cancel `job_id` and return its status.

        A finished job, or one whose song is stored, is unchanged.
        """
        job_store = self._queries if self._require_job(job_id).kind == "query" else self._durable
        job_store.cancel_job(job_id)
        return self._require_job(job_id)

    def get_queue_depths(self) -> dict[str, int]:
        """Return the number of unfinished jobs for each role: ingestion, indexing and query."""
        return {"query": self._queries.count_unfinished_jobs(), **self._durable.count_jobs_by_role()}

    def check_writable(self) -> None:
        """Raise an error unless Redis and the local disk accept writes."""
        with self._broker.use_redis() as redis:
            redis.ping()
        with translate_storage_errors(), TemporaryFile(dir=self._settings.library, buffering=0) as probe_file:
            probe_file.write(bytes(io.DEFAULT_BUFFER_SIZE))

    def _require_job(self, job_id: str) -> JobStatus:
        """Return the status of `job_id` from either store. Raises JobNotFoundError."""
        is_valid_id = re.fullmatch("[0-9a-f]{32}", job_id)
        if is_valid_id and (job := self._durable.find_job(job_id) or self._queries.find_job(job_id)):
            return job
        raise status.JobNotFoundError

    def _require_capacity(self) -> None:
        """Raise an error if storage is not writable or the durable queue is full."""
        self.check_writable()
        if sum(self._durable.count_jobs_by_role().values()) >= (limit := self._settings.max_queued_songs):
            raise QueueFullError(f"The server has {limit} jobs waiting, which is its limit. Try again later.")
