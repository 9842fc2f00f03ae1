"""Health checks for the services on this host. Each imports only what it needs, to start quickly."""

import socket
from contextlib import closing

from humdex_services.network import format_authority
from humdex_services.settings import Settings

# The longest that the API takes to detect a Redis outage. An HTTP check gets twice that.
_TIMEOUT_S = 3.0


def check_service(service: str, settings: Settings, *, timeout_s: float = _TIMEOUT_S) -> str | None:
    """Return a description of the error in `service`, or None if it is healthy.

    A worker has `timeout_s` seconds to reply.
    """
    try:
        if service == "api":
            return _check_http(format_authority(settings.host, settings.port), "/healthz")
        if service == "flower":
            return _check_http(format_authority(settings.flower_host, settings.flower_port), "/healthcheck")
        redis_error = _check_redis(settings)
        return (
            redis_error if redis_error or service == "redis" else _check_worker(service, settings, timeout_s)
        )
    except (OSError, ValueError) as error:
        return _describe_error(error)


def _check_http(address: str, path: str) -> str | None:
    """Return an error description unless GET `path` at `address` (host:port) returns status 200."""
    # Not urllib, which would use the proxy set in the environment.
    from http.client import OK, HTTPConnection, HTTPException

    try:
        with closing(HTTPConnection(address, timeout=2 * _TIMEOUT_S)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
    except HTTPException as error:
        return _describe_error(error)
    return None if response.status == OK else f"{path} answers {response.status} {response.reason.lower()}"


def _check_redis(settings: Settings) -> str | None:
    from redis import Redis, RedisError

    try:
        with Redis.from_url(
            settings.redis_url, socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S, retry=None
        ) as connection:
            connection.ping()
    except RedisError as error:
        return _describe_error(error)
    return None


def _check_worker(role: str, settings: Settings, timeout_s: float) -> str | None:
    """Return an error description unless this host's `role` worker replies within `timeout_s` seconds."""
    from kombu.exceptions import OperationalError
    from redis import RedisError

    from humdex_services.celery_app import create_app

    # Without the cluster's settings, since listing the shards' queues imports SQLAlchemy.
    broker_settings = Settings(library=settings.library, redis_url=settings.redis_url)
    try:
        with create_app(broker_settings, fail_fast=True) as app:
            # The host name distinguishes this container's worker from its replicas.
            nodes = app.control.inspect(
                pattern=f"{role}*@{socket.gethostname()}", matcher="glob", limit=1, timeout=timeout_s
            )
            return None if nodes.ping() else "the worker does not answer"
    except (RedisError, OperationalError) as error:
        return _describe_error(error)


def _describe_error(error: Exception) -> str:
    return str(error) or type(error).__name__
