"""Periodic tasks, lease renewal and job recovery.

Every process of every service runs recovery, so it continues while any process is alive.
"""

import logging
import random
import threading
import time
from collections.abc import Callable

from humdex.core.errors import LibraryError, OutageError
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.status import RedisUnavailableError, build_job_error

_log = logging.getLogger(__name__)
_MAX_INTERVAL_S = 2.0  # Recovery starts promptly, at negligible cost to an idle server.
_RECOVERIES_PER_LEASE = 2  # A dead worker's job waits at most half a lease longer.
_RENEWALS_PER_LEASE = 4  # Tolerates a few failed or late renewals.


class PeriodicTask:
    """Runs each of `steps` about every `interval_s` seconds on a thread, even if other steps raise."""

    def __init__(self, interval_s: float, *steps: Callable[[], object]) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run_steps, args=(interval_s, steps), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run_steps(self, interval_s: float, steps: tuple[Callable[[], object], ...]) -> None:
        # The jitter keeps processes that started together from doing the same work at once.
        while not self._stopped.wait(interval_s * random.uniform(0.5, 1)):
            for step in steps:
                try:
                    step()
                except RedisUnavailableError:
                    pass  # Celery and the API report it.
                except LibraryError as error:
                    _log.error("%s", error)
                except Exception:
                    _log.exception("A background step failed, and will be tried again.")


class RecoveryTask(PeriodicTask):
    """Periodically recovers lost query jobs and durable jobs, and runs `extra_steps`."""

    def __init__(self, connections: Connections, *extra_steps: Callable[[], object]) -> None:
        interval_s = min(connections.settings.lease_s / _RECOVERIES_PER_LEASE, _MAX_INTERVAL_S)
        super().__init__(
            interval_s, connections.queries.recover_jobs, connections.durable.recover_jobs, *extra_steps
        )


def run_with_lease(connections: Connections, lease: str, operation: Callable[[], object]) -> None:
    """Run `operation` while renewing `lease`, and retry it after an OutageError.

    Any other exception fails the lease's jobs and is re-raised.
    """
    jobs = connections.durable
    heartbeat = PeriodicTask(
        connections.settings.lease_s / _RENEWALS_PER_LEASE, lambda: jobs.renew_lease(lease)
    )
    try:
        while True:
            try:
                operation()
                return
            except OutageError as error:
                _log.warning("Waiting to try again. %s", error)
                time.sleep(_MAX_INTERVAL_S)
    except Exception as error:
        jobs.mark_failed(lease, build_job_error(error))
        raise
    finally:
        heartbeat.stop()
