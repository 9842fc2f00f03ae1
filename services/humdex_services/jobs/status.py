"""The job status that clients see, and job errors."""

import secrets
from dataclasses import dataclass
from typing import Any, Literal

from humdex.catalogue.rows import UNFINISHED_JOB_STATES
from humdex.core.errors import DiskFullError, HumdexError, InputError, SongNotFoundError, create_storage_error

JobKind = Literal["query", "song", "reindex", "check", "sync"]
JobState = Literal["queued", "running", "succeeded", "failed", "canceled"]
ErrorCode = Literal[
    "bad_input",
    "song_not_found",
    "worker_crashed",
    "timed_out",
    "disk_full",
    "library_error",
    "internal_error",
]
Role = Literal["ingestion", "indexing", "query"]

DISK_FULL_MESSAGE = "The server's disk is full. Free some space on it, then try again."


class QueueFullError(HumdexError):
    """The number of unfinished jobs of this kind is at its limit."""


class RedisUnavailableError(HumdexError):
    """Redis is down, unresponsive or rejecting commands."""


class RedisDiskFullError(RedisUnavailableError, DiskFullError):
    """Redis rejects writes because its disk is full. It still serves reads."""


class JobNotFoundError(HumdexError):
    """No job has this id, or its record has expired."""


@dataclass(frozen=True)
class JobError:
    code: ErrorCode
    message: str


@dataclass(frozen=True)
class JobStatus:
    """`progress` runs from 0 to 1, and `created_at` is Unix time. `name` is a song's file name.

    `result` is the JSON of a search's result, a file's results, the stats, a check or a sync, by `kind`.
    """

    id: str
    kind: JobKind
    state: JobState
    progress: float
    created_at: float
    name: str
    result: Any
    error: JobError | None

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED_JOB_STATES


def generate_id() -> str:
    """Return a random 128-bit id as 32 hexadecimal digits."""
    return secrets.token_hex(16)


def build_crash_error(attempt_count: int) -> JobError:
    """Return the error of a job whose worker died in each of `attempt_count` attempts."""
    return JobError("worker_crashed", f"The worker crashed in each of {attempt_count} attempts at this job.")


def build_timeout_error(deadline_s: float) -> JobError:
    """Return the error of a job that did not finish within `deadline_s` seconds."""
    return JobError("timed_out", f"No worker finished this job within {deadline_s:g} s.")


def is_disk_full(error: Exception) -> bool:
    """Return whether `error` was caused by a full disk."""
    return isinstance(create_storage_error("", error) if isinstance(error, OSError) else error, DiskFullError)


def build_job_error(error: Exception) -> JobError:
    """Convert `error` to the JobError that clients see, which omits an unexpected error's details."""
    if is_disk_full(error):
        return JobError("disk_full", DISK_FULL_MESSAGE)
    if isinstance(error, SongNotFoundError):
        return JobError("song_not_found", str(error))
    if isinstance(error, HumdexError):
        return JobError("bad_input" if isinstance(error, InputError) else "library_error", str(error))
    return JobError(
        "internal_error", "The worker encountered an unexpected error. The server's log has the details."
    )
