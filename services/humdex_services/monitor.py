"""Runs Flower, the Celery monitor, with HTTP basic authentication."""

import logging
import socket
from contextlib import suppress

from humdex_services.settings import Settings

FLOWER_USER = "humdex"
_INSPECT_INTERVAL_MS = 10_000  # A new worker is listed promptly, at the cost of a few messages.
_MAX_TASKS = 10_000  # Flower keeps them in memory.
# Long enough to notice a dead worker, whose replacement may have another name.
_OFFLINE_WORKER_TTL_S = 300


def run_flower(settings: Settings, listener: socket.socket) -> None:
    """Serve Flower on `listener` until interrupted.

    Flower's own command is not used, since it would expose the password to `ps` or split it at commas.
    """
    from flower.app import Flower
    from flower.options import options
    from flower.urls import settings as web_settings
    from flower.views.monitor import Metrics
    from tornado.httpserver import HTTPServer
    from tornado.ioloop import PeriodicCallback
    from tornado.web import authenticated

    from humdex_services.celery_app import create_app

    class AuthenticatedMetrics(Metrics):  # type: ignore[misc]
        """Requires authentication, which Flower's own metrics handler does not."""

        get = authenticated(Metrics.get)

    options.basic_auth = [f"{FLOWER_USER}:{settings.flower_password}"]
    options.max_tasks, options.purge_offline_workers = _MAX_TASKS, _OFFLINE_WORKER_TTL_S
    logging.getLogger("tornado.access").disabled = True
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # It warns whenever no worker answers.
    flower = Flower(capp=create_app(settings), options=options, **web_settings)
    flower.add_handlers(".*", [("/metrics", AuthenticatedMetrics)])
    # Flower inspects workers only at startup, and would never list the queue of a later worker.
    PeriodicCallback(flower.update_workers, _INSPECT_INTERVAL_MS).start()
    listener.setblocking(False)
    HTTPServer(flower).add_socket(listener)
    with suppress(KeyboardInterrupt):
        flower.start()
