"""Redis as a message broker: tasks for the workers, and job completion notifications for clients."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kombu.exceptions import OperationalError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from humdex_services.celery_app import (
    REDIS_POOL_SIZE,
    REDIS_TIMEOUT_S,
    SHARD_TASK_NAME,
    TASK_NAME_BY_ROLE,
    create_app,
)
from humdex_services.jobs.status import DISK_FULL_MESSAGE, RedisDiskFullError, RedisUnavailableError, Role
from humdex_services.settings import Settings

# A blocking read must end before the socket's timeout, which is what reveals a frozen Redis.
_MAX_BLOCK_S = REDIS_TIMEOUT_S / 2
_FINISH_STREAM_TTL_S = 10  # Needed only by a client that has just read the job as unfinished.
_MAX_SHARD_MESSAGES = 500  # More than the query workers can be waiting for.
_LOW_PRIORITY = 9  # On Redis, the default priority, 0, is the highest.


class Broker:
    """A thread-safe client of the Redis in `settings`. Its calls time out and are never retried."""

    def __init__(self, settings: Settings) -> None:
        self._app = create_app(settings, fail_fast=True)
        self._redis = Redis.from_url(
            settings.redis_url,
            socket_timeout=REDIS_TIMEOUT_S,
            socket_connect_timeout=REDIS_TIMEOUT_S,
            retry=Retry(NoBackoff(), 0),
            max_connections=REDIS_POOL_SIZE,
            decode_responses=True,
        )

    def close(self) -> None:
        """Close the connection pools."""
        self._redis.close()
        self._app.close()

    @contextmanager
    def use_redis(self) -> Iterator[Any]:
        """Yield the Redis client, and convert Redis and kombu errors to RedisUnavailableError."""
        try:
            yield self._redis
        except (RedisError, OperationalError) as error:
            raise _convert_redis_error(error) from error

    def send_task(self, role: Role, *arguments: str, low_priority: bool = False) -> None:
        """Send the Celery task of `role` with `arguments`. A `low_priority` task runs after all others."""
        priority = _LOW_PRIORITY if low_priority else None
        with self.use_redis():
            # Flower displays `argsrepr`, and a query's id is the only secret that protects its result.
            self._app.send_task(
                TASK_NAME_BY_ROLE[role], arguments, argsrepr="()", ignore_result=True, priority=priority
            )

    def send_shard_task(self, queue: str, task_id: str, request: dict[str, Any]) -> None:
        """Send `request` to a shard's `queue`. Its result is stored under `task_id`.

        Beyond `_MAX_SHARD_MESSAGES`, the oldest message is dropped, since a dead shard consumes none.
        """
        with self.use_redis():
            self._app.send_task(SHARD_TASK_NAME, [request], argsrepr="()", queue=queue, task_id=task_id)
        if self.count_queued_messages(queue) > _MAX_SHARD_MESSAGES:
            with self._open_channel() as channel:
                channel.basic_get(queue, no_ack=True)

    def count_queued_messages(self, queue: str) -> int:
        """Return the number of messages in `queue` that no worker has received."""
        with self._open_channel() as channel:
            return int(channel.queue_declare(queue).message_count)

    def request_indexing(self) -> None:
        """Queue an index build unless one is queued, since that build will include the latest change.

        Never raises: recovery repeats a lost request.
        """
        with suppress(RedisUnavailableError):
            if not self.count_queued_messages("indexing"):
                self.send_task("indexing")

    def notify_finished(self, job_ids: Iterable[str]) -> None:
        """Wake the clients that wait for `job_ids`.

        A stream also wakes a client that starts waiting just afterwards. Failures are ignored, since clients
        also poll.
        """
        with suppress(RedisUnavailableError), self.use_redis() as redis, redis.pipeline() as pipeline:
            for stream_key in map(_build_finish_stream_key, job_ids):
                pipeline.xadd(stream_key, {"finished": 1}).expire(stream_key, _FINISH_STREAM_TTL_S)
            pipeline.execute()

    def wait_for_finish(self, job_id: str, timeout_s: float) -> None:
        """Block until `job_id` finishes, for at most `timeout_s` seconds. May return early."""
        block_ms = math.ceil(min(timeout_s, _MAX_BLOCK_S) * 1000)
        with self.use_redis() as redis:
            redis.xread({_build_finish_stream_key(job_id): 0}, block=block_ms)

    @contextmanager
    def _open_channel(self) -> Iterator[Any]:
        """Yield a kombu channel from Celery's connection pool, and convert errors as `use_redis` does."""
        with self.use_redis(), self._app.connection_or_acquire() as connection:
            yield connection.default_channel


def _convert_redis_error(error: Exception) -> RedisUnavailableError:
    """Return the RedisUnavailableError that describes `error`.

    While Redis cannot write its files, it replies to writes and PING with MISCONF and the system's error
    message.
    """
    if re.search("MISCONF.*(No space left|quota exceeded)", str(error), re.IGNORECASE):
        return RedisDiskFullError(DISK_FULL_MESSAGE)
    cause = "cannot write to its disk" if "MISCONF" in str(error) else "is not responding"
    return RedisUnavailableError(f"The server's queue, Redis, {cause}. Try again.")


def _build_finish_stream_key(job_id: str) -> str:
    """Return the key of the Redis stream that signals the completion of `job_id`."""
    return f"humdex:finished:{job_id}"
