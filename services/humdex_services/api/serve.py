"""Runs the API under gunicorn."""

import os
import resource
import secrets
import shutil
import socket
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from gunicorn.app.base import BaseApplication

from humdex.core.local_token import publish_local_token
from humdex_services.api.slow_client_timeouts import PacedWorker
from humdex_services.network import get_local_address
from humdex_services.settings import Settings
from humdex_services.startup import defer_garbage_collection

# Under the supervisor's stop timeout. A long poll is dropped, and its client retries.
_GRACEFUL_TIMEOUT_S = 3
_KEEPALIVE_S = 30  # Longer than the usual interval between one user's queries.
# Per process, in addition to those being served. Each needs a thread.
MAX_WAITING_CONNECTIONS = 512
# A connection's socket, its upload's files, and connections to Redis and the catalogue.
_FILES_PER_CONNECTION = 8


def run_api(settings: Settings, listener: socket.socket) -> None:
    """Serve the API with `settings` on the bound socket `listener`, until a signal ends the process."""
    # prometheus_client reads this on import, and then stores each process's metrics there.
    metrics_directory = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="humdex-metrics-")
    # Imported before the fork, so that gunicorn's workers share one import.
    with defer_garbage_collection():
        from humdex_services.api.app import create_app

    max_connections = settings.api_threads + MAX_WAITING_CONNECTIONS
    _raise_open_file_limit(max_connections * _FILES_PER_CONNECTION)
    address, port, *_ = listener.getsockname()
    options = {
        "bind": f"fd://{listener.detach()}",
        "forwarded_allow_ips": "",  # By default gunicorn trusts the headers of any loopback peer.
        "workers": settings.api_processes,
        "worker_class": PacedWorker,
        "worker_connections": max_connections,
        "threads": settings.api_threads,
        "sendfile": False,  # It would bypass the pacing.
        "keepalive": _KEEPALIVE_S,
        "graceful_timeout": _GRACEFUL_TIMEOUT_S,
        "loglevel": "warning",
        "control_socket_disable": True,
        "on_exit": lambda _: shutil.rmtree(metrics_directory, ignore_errors=True),
    }
    local_token = secrets.token_hex()  # New for each run, so it is useless once the port is released.
    with publish_local_token(get_local_address(address), port, local_token):
        _GunicornApplication(settings, partial(create_app, settings, local_token), options).run()


def _raise_open_file_limit(file_count: int) -> None:
    """Raise the soft limit on open files to `file_count`, as far as the hard limit allows.

    A shell's limit is often 256 or 1,024, and a gunicorn worker that reaches it crashes.
    """
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < file_count:
        resource.setrlimit(
            resource.RLIMIT_NOFILE,
            (file_count if hard_limit < 0 else min(file_count, hard_limit), hard_limit),
        )


class _GunicornApplication(BaseApplication):  # type: ignore[misc]
    """Serves the WSGI app that `create_app` returns, with the gunicorn settings in `options`."""

    def __init__(self, settings: Settings, create_app: Callable[[], Any], options: dict[str, Any]) -> None:
        self.settings, self._create_app, self._options = settings, create_app, options
        super().__init__()

    def load_config(self) -> None:
        """Apply the options. gunicorn calls this at start-up."""
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        """Create the app. Runs in each worker, so that no thread or connection exists before the fork."""
        return self._create_app()
