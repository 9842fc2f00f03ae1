"""Query jobs: short-lived records in Redis, each with a deadline.

A Celery message only carries a query's id to a worker. Celery's result backend cannot replace the record:
it has no atomic state transition, and it applies expiry and revocation only in a running worker.
"""

import json
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import IO, Any

from humdex.results import Method
from humdex.validation.options import SearchOptions, check_take_count
from humdex_services.jobs import status
from humdex_services.jobs.broker import Broker
from humdex_services.jobs.query_audio import QueryAudioStore
from humdex_services.jobs.status import JobError, JobState, JobStatus, QueueFullError, generate_id
from humdex_services.settings import Settings

_RESULT_TTL_S = 300  # Exceeds a client's retries during an outage or a rate limit.
_OWNER_UNFINISHED_KEY = "humdex:queries"
_GUEST_UNFINISHED_KEY = "humdex:queries:guests"
# Each is a Redis set of the ids of queued or running queries.
_UNFINISHED_KEYS = _OWNER_UNFINISHED_KEY, _GUEST_UNFINISHED_KEY
# KEYS: the record, the set of unfinished ids. ARGV: the id, the record's JSON, its TTL, the set's size limit.
# Returns the query's record (the existing one for a duplicate request), or nil if the queue is full. A
# duplicate has saved the audio again, so it touches the record, which makes a concurrent transaction that is
# finishing the query retry.
_ADMIT_SCRIPT = """
if redis.call('EXISTS', KEYS[1]) == 1 then
  redis.call('APPEND', KEYS[1], '')
elseif redis.call('SCARD', KEYS[2]) < tonumber(ARGV[4]) then
  redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
  redis.call('SADD', KEYS[2], ARGV[1])
end
return redis.call('GET', KEYS[1])
"""


@dataclass(frozen=True)
class Query:
    """A query job's Redis record. `created_at`, `deadline` and `due_at` are Unix times in seconds.

    If its state has not changed by `due_at`, its message or its worker is presumed lost.
    """

    id: str
    top: int
    method: Method
    created_at: float
    deadline: float
    due_at: float
    take_count: int = 1
    has_hint: bool = False
    from_guest: bool = False
    overlays: bool = False
    without: Sequence[str] = ()
    live: bool = False
    is_look: bool = False
    from_s: float = 0.0
    to_s: float | None = None
    # A similarity query has no takes, but a song id and the number of its passages to search for.
    similar_to: str = ""
    passages: int = 0
    state: JobState = "queued"
    attempts: int = 0
    result: Any = None
    error: dict[str, Any] | None = None

    def build_options(self, hint: str = "") -> SearchOptions:
        """Return the query's search options with `hint`, which is stored outside Redis."""
        return SearchOptions(
            self.top,
            self.method,
            hint,
            self.overlays,
            tuple(self.without),
            self.live,
            self.is_look,
            self.from_s,
            self.to_s,
        )

    def has_same_parameters(self, other: Query) -> bool:
        """Return whether `other` has the same options, take count and `has_hint`."""
        return (
            self.build_options() == other.build_options()
            and self.take_count == other.take_count
            and self.has_hint == other.has_hint
        )

    @property
    def unfinished_key(self) -> str:
        """The key of the Redis set that holds the query's id until it finishes."""
        return _GUEST_UNFINISHED_KEY if self.from_guest else _OWNER_UNFINISHED_KEY

    @property
    def job_status(self) -> JobStatus:
        """The query as clients see it."""
        error = JobError(**self.error) if self.error else None
        progress = float(self.state == "succeeded")
        return JobStatus(self.id, "query", self.state, progress, self.created_at, "", self.result, error)


class QueryJobs:
    """The store of query jobs.

    The owner and guests have separate queues and limits; the owner's has priority.
    """

    def __init__(self, settings: Settings, broker: Broker, query_audio: QueryAudioStore) -> None:
        self._settings, self._broker, self._query_audio = settings, broker, query_audio

    def submit_query(
        self,
        *takes: IO[bytes],
        from_guest: bool = False,
        job_id: str = "",
        live_session_id: str = "",
        **search_options: Any,
    ) -> JobStatus:
        """Queue a search for the audio in `takes`, and return its status.

        `search_options` are fields of `SearchOptions`. `live_session_id` identifies the live search of a
        partial query. A duplicate `job_id` saves the audio and sends the message again, since the first
        request may have been interrupted.
        """
        options = vars(SearchOptions(**search_options, is_look=bool(live_session_id))).copy()
        check_take_count(len(takes))
        hint = options.pop("hint")
        query = self._create_query(
            job_id, take_count=len(takes), has_hint=bool(hint), from_guest=from_guest, **options
        )
        if live_session_id and (
            job := self._replace_queued_partial_query(live_session_id, query, takes, hint)
        ):
            return job
        return self._enqueue_query(query, takes, hint)

    def submit_similar(
        self, song_id: str, *, top: int, passages: int, from_guest: bool, job_id: str
    ) -> JobStatus:
        """Queue a search for the `top` songs that match up to `passages` passages of `song_id`."""
        fields = {"top": top, "method": "best", "similar_to": song_id, "passages": passages}
        return self._enqueue_query(
            self._create_query(job_id, take_count=0, from_guest=from_guest, **fields), [], ""
        )

    def find_job(self, job_id: str) -> JobStatus | None:
        """Return the status of `job_id`, or None if there is no such query."""
        with self._broker.use_redis() as redis:
            query = _parse_query(redis.get(_build_record_key(job_id)))
        return query.job_status if query else None

    def count_unfinished_jobs(self) -> int:
        """Return the number of queued or running queries in both queues."""
        with self._broker.use_redis() as redis:
            return sum(map(redis.scard, _UNFINISHED_KEYS))

    def claim_job(self, job_id: str) -> Query | None:
        """Mark `job_id` as running and return it, or None for a duplicate message or an expired deadline."""

        def mark_running(query: Query) -> Query | None:
            if query.state != "queued" or time.time() > query.deadline:
                return None
            return replace(
                query, state="running", attempts=query.attempts + 1, due_at=self._compute_due_time()
            )

        return self._update_query(job_id, mark_running)

    def mark_succeeded(self, job_id: str, result: Any) -> None:
        """Finish the query `job_id` with the JSON `result`, unless it has already finished."""
        self._update_query(job_id, lambda query: replace(query, state="succeeded", result=result))

    def mark_failed(self, job_id: str, error: JobError) -> None:
        """Finish the query `job_id` with `error`, unless it has already finished."""
        self._update_query(job_id, lambda query: _copy_as_failed(query, error))

    def cancel_job(self, job_id: str) -> None:
        """Mark the query `job_id` as canceled, unless it has already finished."""
        self._update_query(job_id, lambda query: replace(query, state="canceled"))

    def recover_jobs(self) -> None:
        """Delete expired audio, fail queries at their deadline or attempt limit, and resend overdue ones."""
        self._query_audio.delete_older_than(self._settings.query_deadline_s)
        for unfinished_key in _UNFINISHED_KEYS:
            self._recover_queue(unfinished_key)

    def _create_query(self, job_id: str, **fields: Any) -> Query:
        """Return a Query with `fields` and a new deadline. An empty `job_id` is generated."""
        now = time.time()
        deadline = now + self._settings.query_deadline_s
        return Query(
            job_id or generate_id(),
            created_at=now,
            deadline=deadline,
            due_at=self._compute_due_time(),
            **fields,
        )

    def _replace_queued_partial_query(
        self, live_session_id: str, query: Query, takes: Sequence[IO[bytes]], hint: str
    ) -> JobStatus | None:
        """Put `takes` into the live session's queued partial query, and return that query's status.

        The longer audio inherits the queue position, since at the back of a long queue it might never run.
        Returns None if there is no query to replace, and the caller must then enqueue `query`.
        """
        redis_key = f"humdex:listening:{live_session_id}"
        ttl_s = math.ceil(self._settings.query_deadline_s)
        size_bytes = takes[-1].seek(0, os.SEEK_END)
        with self._broker.use_redis() as redis:
            previous_id, _, previous_size_bytes = (redis.get(redis_key) or "").partition(" ")
            previous = _parse_query(redis.get(_build_record_key(previous_id)))
            if previous and previous.state == "queued" and previous.has_same_parameters(query):
                if size_bytes < int(previous_size_bytes):  # This request arrived out of order.
                    return previous.job_status
                redis.set(redis_key, f"{previous.id} {size_bytes}", ex=ttl_s)
                # A worker that claims it concurrently may have read the shorter audio.
                if (job := self._enqueue_query(previous, takes, hint)).state == "queued":
                    return job
            redis.set(redis_key, f"{query.id} {size_bytes}", ex=ttl_s)
        return None

    def _enqueue_query(self, query: Query, takes: Sequence[IO[bytes]], hint: str) -> JobStatus:
        """Save `takes` and `hint`, store the record of `query` and send its message."""
        job_id = query.id
        for take in takes:
            take.seek(0)
        try:
            self._query_audio.save(job_id, takes, hint)
            query = self._admit_query(query)
            if query.state == "queued":
                self._send_message(query)
        except Exception:
            self._query_audio.delete(job_id)
            raise
        if query.job_status.is_finished:
            self._query_audio.delete(job_id)
        return query.job_status

    def _admit_query(self, query: Query) -> Query:
        """Store `query` unless its id exists, and return the stored record. Raises QueueFullError."""
        redis_keys = _build_record_key(query.id), query.unfinished_key
        record, limit = json.dumps(vars(query)), self._settings.max_queued_queries
        ttl_s = int(self._settings.query_deadline_s) + _RESULT_TTL_S
        with self._broker.use_redis() as redis:
            admitted = _parse_query(
                redis.eval(_ADMIT_SCRIPT, len(redis_keys), *redis_keys, query.id, record, ttl_s, limit)
            )
        if admitted is None:
            raise QueueFullError(
                f"The server has reached its limit of {limit} unfinished queries. Try again soon."
            )
        return admitted

    def _recover_queue(self, unfinished_key: str) -> None:
        """Recover each query whose id is in the Redis set `unfinished_key`."""
        with self._broker.use_redis() as redis:
            job_ids = list(redis.smembers(unfinished_key))
            records = redis.mget(map(_build_record_key, job_ids)) if job_ids else []
            for job_id, query in zip(job_ids, map(_parse_query, records), strict=True):
                if query is None:
                    redis.srem(unfinished_key, job_id)
                elif self._compute_recovered_query(query):
                    updated = self._update_query(job_id, self._compute_recovered_query)
                    if updated and updated.state == "queued":
                        self._send_message(updated)

    def _compute_recovered_query(self, query: Query) -> Query | None:
        """Return `query` as failed or requeued, or None if it needs no recovery.

        The earlier message of a requeued query may still arrive, and `claim_job` then ignores the duplicate.
        """
        if time.time() > query.deadline:
            return _copy_as_failed(query, status.build_timeout_error(self._settings.query_deadline_s))
        if time.time() < query.due_at:
            return None
        if query.attempts >= self._settings.max_attempts:
            return _copy_as_failed(query, status.build_crash_error(query.attempts))
        return replace(query, state="queued", due_at=self._compute_due_time())

    def _send_message(self, query: Query) -> None:
        """Send the id of `query` to the query workers, at low priority if it is a guest's."""
        self._broker.send_task("query", query.id, low_priority=query.from_guest)

    def _compute_due_time(self) -> float:
        """Return the Unix time in seconds at which a query that is sent or claimed now is presumed lost."""
        return time.time() + self._settings.lease_s

    def _update_query(self, job_id: str, transition: Callable[[Query], Query | None]) -> Query | None:
        """Apply `transition` atomically to an unfinished query.

        Return the new record, or None if unchanged.
        """
        redis_key = _build_record_key(job_id)

        def apply_transition(pipeline: Any) -> Query | None:
            current = _parse_query(pipeline.get(redis_key))
            if current is None or current.job_status.is_finished:
                return None
            if updated := transition(current):
                pipeline.multi()
                pipeline.set(redis_key, json.dumps(vars(updated)), keepttl=True)
                if updated.job_status.is_finished:
                    self._query_audio.delete(job_id)  # Before the result is visible.
                    pipeline.srem(updated.unfinished_key, job_id)
            return updated

        with self._broker.use_redis() as redis:
            updated: Query | None = redis.transaction(apply_transition, redis_key, value_from_callable=True)
        if updated and updated.job_status.is_finished:
            self._broker.notify_finished([job_id])
        return updated


def _copy_as_failed(query: Query, error: JobError) -> Query:
    """Return a copy of `query` that has failed with `error`."""
    return replace(query, state="failed", error=asdict(error))


def _build_record_key(job_id: str) -> str:
    """Return the Redis key of the record of `job_id`."""
    return f"humdex:query:{job_id}"


def _parse_query(record: str | None) -> Query | None:
    """Return the Query in the JSON `record`, or None for a missing record."""
    return Query(**json.loads(record)) if record else None
