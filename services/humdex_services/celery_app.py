"""The Celery application."""

import os
import re
import ssl
from typing import Any

from celery import Celery
from kombu.utils.url import parse_url

from humdex_services.settings import Settings

# Each service has one queue, named after it, and one task.
TASK_NAME_BY_ROLE = {
    "ingestion": "humdex.add_song",
    "indexing": "humdex.build_index",
    "query": "humdex.match_hum",
}
# In a cluster, each shard also has a queue.
SHARD_TASK_NAME = "humdex.explore_shard"
REDIS_TIMEOUT_S = 1.2  # Two consecutive timeouts still reject a request within 3 s.
REDIS_POOL_SIZE = 1024  # Exceeds the number of API threads, so none waits for a connection.

_WORKER_REDIS_TIMEOUT_S = 10  # No client waits on this timeout, so a worker tolerates a slow Redis.
_WARM_UP_TIMEOUT_S = 600  # Compiling takes about a minute, and far longer on a busy machine.
_SHARD_RESULT_TTL_S = 60  # Longer than a query waits for a shard.
# Celery prefers these variables to an app's configuration. Its worker command reads those without a prefix.
_CELERY_VARIABLE_PATTERN = re.compile(
    "(CELERY|FLOWER)_.*|APP|BROKER_URL|RESULT_BACKEND|LOADER|CONFIG_MODULE|SKIP_CHECKS|DJANGO_SETTINGS_MODULE"
)


def create_app(
    settings: Settings, *, fail_fast: bool = False, store_results: bool = False, loader: type | None = None
) -> Any:
    """Return a Celery app for the Redis in `settings`.

    With `fail_fast`, the app is for publishing, and raises at once where a worker would reconnect.
    `store_results` enables the result backend. `loader` is the Celery loader class.

    Deletes Celery's variables from this process's environment, since they are meant for another application.
    """
    for name in filter(_CELERY_VARIABLE_PATTERN.fullmatch, list(os.environ)):
        os.environ.pop(name, None)
    tls_options = _get_tls_options(settings.redis_url)
    timeout_s = REDIS_TIMEOUT_S if fail_fast else _WORKER_REDIS_TIMEOUT_S
    transport_options = {
        "socket_timeout": timeout_s,
        "socket_connect_timeout": timeout_s,
        "socket_keepalive": True,
    }
    app = Celery("humdex", loader=loader, set_as_current=not (fail_fast or store_results))
    queues = [*TASK_NAME_BY_ROLE, *settings.shard_names]
    app.conf.update(
        broker_url=settings.redis_url,
        broker_transport_options=transport_options | ({"max_retries": 0} if fail_fast else {}),
        broker_use_ssl=tls_options,
        broker_pool_limit=REDIS_POOL_SIZE,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_publish_retry=False,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=not store_results,
        result_backend=settings.redis_url if store_results else None,
        result_expires=_SHARD_RESULT_TTL_S,
        redis_backend_use_ssl=tls_options,
        redis_socket_timeout=timeout_s,
        redis_socket_connect_timeout=timeout_s,
        task_queues={queue: {"exchange": queue, "routing_key": queue} for queue in queues},
        task_default_queue="query",
        task_routes={task: {"queue": role} for role, task in TASK_NAME_BY_ROLE.items()},
        # Late acknowledgement stops a busy worker from prefetching a second message. Recovery does not depend
        # on it.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_send_task_events=True,
        worker_proc_alive_timeout=_WARM_UP_TIMEOUT_S,
    )
    return app


def _get_tls_options(redis_url: str) -> dict[str, Any] | None:
    """Return redis-py's `ssl_*` arguments for a rediss:// URL, whose query overrides the defaults.

    Without them kombu accepts any certificate, and Flower ignores those in the URL.
    """
    url_parts = parse_url(redis_url)
    if url_parts["transport"] != "rediss":
        return None
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True, **url_parts.get("ssl", {})}
