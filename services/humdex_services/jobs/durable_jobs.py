"""Jobs that modify the library: catalogue rows that workers claim under renewable leases.

A broker message only signals that there is work. The rows define the work, so a lost or duplicate message is
harmless.
"""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, exists, func, insert, select, update

from humdex.catalogue.database import Catalogue
from humdex.catalogue.reference_writes import roll_back_upload
from humdex.catalogue.rows import UNFINISHED_JOB_STATES
from humdex.catalogue.schema import counters, jobs
from humdex.catalogue.uploads import UploadStore
from humdex.core.errors import OutageError
from humdex_services.jobs.broker import Broker
from humdex_services.jobs.status import JobError, JobKind, JobState, JobStatus, Role, build_crash_error
from humdex_services.settings import Settings

_FINISHED_JOB_TTL_S = 7 * 24 * 3600  # Long enough to inspect an unattended import.
# Progress at the start and end of ingestion, which is most of a job's work.
_PROGRESS_STARTED = 0.1
_PROGRESS_STORED = 0.9
_CREATED_AT_STEP_S = 1e-4  # Still distinct at the 15 significant digits that a driver may keep.
_SELECT_BY_ID = select(jobs).where(jobs.c.id == bindparam("id"))
_SELECT_SUMMARY = select(jobs.c.id, jobs.c.kind, jobs.c.role, jobs.c.name, jobs.c.upload, jobs.c.options)
_IS_UNFINISHED = jobs.c.state.in_(UNFINISHED_JOB_STATES)
_IS_WAITING = _IS_UNFINISHED & jobs.c.lease.is_(None)
_IS_STORED = jobs.c.kind.in_(("song", "sync")) & (jobs.c.role == "indexing")
_IS_SYNC = _IS_UNFINISHED & (jobs.c.kind == "sync")
# Uploads with the same value for one of these options are versions of one song or file.
_IDENTITY_OPTIONS = ("external_id", "origin")


class LeaseLostError(Exception):
    """The job was canceled, has failed, or was reassigned to another worker."""


class DurableJobs:
    """The store of song, sync, check and reindex jobs. A `lease` is the random token of one claim."""

    def __init__(
        self, settings: Settings, catalogue: Catalogue, broker: Broker, uploads: UploadStore
    ) -> None:
        self._settings, self._catalogue, self._broker, self._uploads = settings, catalogue, broker, uploads
        self._outage_seen_at = -math.inf

    def insert_job_if_absent(
        self, connection: Connection, job_id: str, kind: JobKind, options: Any = None, **columns: object
    ) -> JobStatus | None:
        """Insert a queued job and return its status, or None if `job_id` exists.

        `connection` is in a write transaction. Those are serialized, so the check and the insert cannot race.
        """
        if connection.execute(_SELECT_BY_ID, {"id": job_id}).first():
            return None
        role = "ingestion" if kind in ("song", "sync") else "indexing"
        # Strictly increasing, since it orders the jobs, and a clock may step back or differ between hosts.
        latest_created_at = connection.scalar(select(func.max(jobs.c.created_at))) or 0.0
        created_at = max(time.time(), latest_created_at + _CREATED_AT_STEP_S)
        row = {"id": job_id, "kind": kind, "state": "queued", "role": role, "created_at": created_at}
        if options:  # Every song that this job creates has a key greater than `after_key`.
            row["options"] = options | {"after_key": connection.scalar(select(counters.c.last_key))}
        connection.execute(insert(jobs).values(row | {"progress": 0.0, "attempts": 0, "name": ""} | columns))
        return _build_job_status(connection.execute(_SELECT_BY_ID, {"id": job_id}).one())

    def find_job(self, job_id: str) -> JobStatus | None:
        """Return the status of `job_id`, or None if there is no such job."""
        with self._catalogue.open_connection() as connection:
            row = connection.execute(_SELECT_BY_ID, {"id": job_id}).first()
        return _build_job_status(row) if row else None

    def list_jobs(
        self,
        *,
        limit: int,
        offset: int = 0,
        state: JobState | None = None,
        ids: Collection[str] | None = None,
    ) -> list[JobStatus]:
        """Return one page of jobs, newest first, optionally filtered by `state` and `ids`."""
        statement = select(jobs).order_by(jobs.c.created_at.desc(), jobs.c.id).limit(limit).offset(offset)
        if state:
            statement = statement.filter_by(state=state)
        if ids is not None:
            statement = statement.where(jobs.c.id.in_(ids))
        with self._catalogue.open_connection() as connection:
            return [_build_job_status(row) for row in connection.execute(statement)]

    def count_jobs_by_role(self, condition: ColumnElement[bool] = _IS_UNFINISHED) -> dict[str, int]:
        """Return the number of jobs that match `condition`, for each worker role."""
        with self._catalogue.open_connection() as connection:
            rows = connection.execute(
                select(jobs.c.role, func.count()).where(condition).group_by(jobs.c.role)
            )
            return {"ingestion": 0, "indexing": 0} | {row[0]: row[1] for row in rows}

    def cancel_job(self, job_id: str) -> None:
        """Cancel `job_id`, unless it has finished or its songs are already stored."""
        self._finish_jobs((jobs.c.id == job_id) & ~_IS_STORED, state="canceled")

    def claim_jobs(self, role: Role, lease: str, *, limit: int | None = None) -> Sequence[Row[Any]]:
        """Assign up to `limit` of the oldest claimable jobs of `role` to `lease`, and return their rows."""
        is_claimable = _is_claimable() & (jobs.c.role == role)
        oldest_ids = select(jobs.c.id).where(is_claimable).order_by(jobs.c.created_at, jobs.c.id).limit(limit)
        return self._update_jobs(
            jobs.c.id.in_(oldest_ids),
            state="running",
            lease=lease,
            lease_ends_at=time.time() + self._settings.lease_s,
            attempts=jobs.c.attempts + 1,
            **({"progress": _PROGRESS_STARTED} if role == "ingestion" else {}),
        )

    def renew_lease(self, lease: str) -> None:
        """Set `lease` to expire `Settings.lease_s` seconds from now."""
        self._update_jobs(_is_held_by(lease), lease_ends_at=time.time() + self._settings.lease_s)

    def report_progress(self, lease: str, fraction_done: float) -> None:
        """Record `fraction_done` (0 to 1) of the ingestion. Raises LeaseLostError if `lease` has no job."""
        progress = _PROGRESS_STARTED + fraction_done * (_PROGRESS_STORED - _PROGRESS_STARTED)
        if not self._update_jobs(_is_held_by(lease), progress=progress):
            raise LeaseLostError

    def has_queued_sync(self) -> bool:
        """Return whether a sync job is queued."""
        return self._has_job(_IS_SYNC & (jobs.c.state == "queued"))

    def require_lease(self, connection: Connection, lease: str) -> None:
        """Raise LeaseLostError unless `lease` still holds an unfinished job."""
        if connection.execute(select(jobs.c.id).where(_is_held_by(lease))).first() is None:
            raise LeaseLostError

    def pass_to_indexing(self, connection: Connection, lease: str, result: Any) -> None:
        """Store `result` and reassign the job of `lease` to the indexing role.

        Call this in the transaction that stores the song, so that the song is stored exactly once.
        """
        stored_columns = {"role": "indexing", "lease": None, "attempts": 0, "progress": _PROGRESS_STORED}
        connection.execute(update(jobs).where(_is_held_by(lease)).values(**stored_columns, result=result))

    def mark_succeeded(self, lease: str, kind: JobKind, result: Any = jobs.c.result) -> None:
        """Mark the `kind` jobs of `lease` as succeeded. `result` defaults to the stored result."""
        self._finish_jobs(
            _is_held_by(lease) & (jobs.c.kind == kind), state="succeeded", progress=1.0, result=result
        )

    def mark_failed(self, lease: str, error: JobError) -> None:
        """Mark the jobs of `lease` as failed with `error`."""
        self._finish_jobs(_is_held_by(lease), state="failed", error=asdict(error))

    def release_lease(self, lease: str) -> None:
        """Abandon the current attempt at the jobs of `lease`, so that they are retried or fail."""
        self._retry_jobs(_is_held_by(lease))

    def recover_jobs(self) -> None:
        """Release expired leases, and ensure that each claimable job has a broker message."""
        try:
            # After an outage, workers get one full lease period to renew their leases.
            if time.monotonic() > self._outage_seen_at + self._settings.lease_s:
                self._retry_jobs(jobs.c.lease.is_not(None) & (jobs.c.lease_ends_at < time.time()))
            claimable_counts = self.count_jobs_by_role(_is_claimable())
        except OutageError:
            self._outage_seen_at = time.monotonic()
            raise
        if claimable_counts["indexing"]:
            self._broker.request_indexing()
        if claimable_counts["ingestion"]:
            for _ in range(claimable_counts["ingestion"] - self._broker.count_queued_messages("ingestion")):
                self._broker.send_task("ingestion")

    def delete_expired_jobs(self) -> None:
        """Delete the finished jobs that last ran more than `_FINISHED_JOB_TTL_S` seconds ago."""
        last_run_at = func.coalesce(jobs.c.lease_ends_at, jobs.c.created_at)
        is_expired = ~_IS_UNFINISHED & (last_run_at < time.time() - _FINISHED_JOB_TTL_S)
        if self._has_job(is_expired):
            with self._catalogue.begin_transaction() as transaction:
                transaction.connection.execute(delete(jobs).where(is_expired))

    def _retry_jobs(self, condition: ColumnElement[bool]) -> None:
        """Make the jobs that match `condition` claimable again, or fail those with no attempts left."""
        max_attempts = self._settings.max_attempts
        self._finish_jobs(
            condition & (jobs.c.attempts >= max_attempts),
            state="failed",
            error=asdict(build_crash_error(max_attempts)),
        )
        self._update_jobs(condition & (jobs.c.attempts < max_attempts), lease=None)

    def _finish_jobs(self, condition: ColumnElement[bool], **columns: object) -> None:
        """Set `columns` on the matching jobs, clean up their uploads, and notify waiting clients."""
        rows = self._update_jobs(condition, lease=None, **columns)
        for row in rows:
            if (
                row.upload
                and row.role == "ingestion"
                and (after_key := row.options.get("after_key")) is not None
            ):
                roll_back_upload(self._catalogue, row.upload, after_key=after_key)
            if row.upload:
                self._uploads.delete_unused_files(row.upload)
        self._broker.notify_finished(row.id for row in rows)

    def _update_jobs(self, condition: ColumnElement[bool], **columns: object) -> Sequence[Row[Any]]:
        """Set `columns` on the unfinished jobs that match `condition`, and return their summary rows.

        A preliminary read avoids taking the write lock when no job matches.
        """
        condition = _IS_UNFINISHED & condition
        if not self._has_job(condition):
            return []
        with self._catalogue.begin_transaction() as transaction:
            # Two statements, since SQLite has RETURNING only from 3.35. The write lock makes them atomic.
            rows: Sequence[Any] = transaction.connection.execute(_SELECT_SUMMARY.where(condition)).all()
            transaction.connection.execute(update(jobs).where(condition).values(columns))
            return rows

    def _has_job(self, condition: ColumnElement[bool]) -> bool:
        with self._catalogue.open_connection() as connection:
            return connection.execute(select(jobs.c.id).where(condition).limit(1)).first() is not None


def _is_claimable() -> ColumnElement[bool]:
    """Return the condition that a job is waiting, and conflicts with no ingestion job that is running.

    Jobs are claimed oldest first, so versions of one song or file are stored in order of submission.
    """
    running_jobs = jobs.alias("running")
    is_running = (
        running_jobs.c.state.in_(UNFINISHED_JOB_STATES)
        & (running_jobs.c.role == "ingestion")
        & running_jobs.c.lease.is_not(None)
    )
    # Two syncs at once would read each new file twice.
    has_no_conflict = (jobs.c.kind != "sync") | ~exists().where(is_running, running_jobs.c.kind == "sync")
    for option in _IDENTITY_OPTIONS:
        value, running_value = (table.c.options[option].as_string() for table in (jobs, running_jobs))
        running_values = select(running_value).where(is_running, running_value != "")
        has_no_conflict &= func.coalesce(value, "").not_in(running_values)
    return _IS_WAITING & ((jobs.c.role != "ingestion") | has_no_conflict)


def _is_held_by(lease: str) -> ColumnElement[bool]:
    """Return the condition that a job is unfinished and claimed under `lease`."""
    return _IS_UNFINISHED & (jobs.c.lease == lease)


def _build_job_status(row: Row[Any]) -> JobStatus:
    """Convert a row of the `jobs` table to a JobStatus."""
    result = row.result if row.state == "succeeded" else None
    error = JobError(**row.error) if row.error else None
    if error and row.result:
        error = JobError(error.code, f"The song is stored, but not yet indexed. {error.message}")
    return JobStatus(row.id, row.kind, row.state, row.progress, row.created_at, row.name, result, error)
