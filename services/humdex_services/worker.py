"""Runs one Celery worker, whose child processes may be forked or spawned."""

import os
import warnings
from pkgutil import resolve_name
from typing import Any

import billiard
from celery import bootsteps, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.loaders.app import AppLoader

from humdex.core.errors import LibraryError
from humdex_services.celery_app import SHARD_TASK_NAME, TASK_NAME_BY_ROLE, create_app
from humdex_services.connection_factory import open_connections
from humdex_services.settings import Settings
from humdex_services.startup import defer_garbage_collection

_INGESTION_NICENESS = 15  # Near the lowest priority, 19, so that queries get the CPU first.
_SERVICE_CLASSES = {
    "ingestion": "ingestion.service:IngestionService",
    "indexing": "indexing.service:IndexingService",
    "query": "query.service:QueryService",
}
_CLUSTER_SERVICE_CLASSES = _SERVICE_CLASSES | {
    "indexing": "cluster.indexing:ClusterIndexingService",
    "query": "cluster.query:ClusterQueryService",
    "shard": "cluster.shard:ShardService",
}


class ServiceLoader(AppLoader):  # type: ignore[misc]
    """Registers the role's task and starts its service.

    A spawned child inherits only the loader and options.
    """

    def on_worker_init(self) -> None:
        """Register the task. Runs in the parent, and again in each spawned child."""
        role = self.app.conf.humdex_role
        self._settings = settings = Settings.from_env()
        with defer_garbage_collection():
            self._service_class = _import_service_class(role, is_cluster=settings.is_cluster)
        self._service: Any = None

        def run_task(*arguments: object) -> object:
            if self._service is None:  # Celery only logs a failure to start.
                self._start_service()
            return self._service.run_task(*arguments)

        self.app.task(
            run_task,
            name=SHARD_TASK_NAME if role == "shard" else TASK_NAME_BY_ROLE[role],
            time_limit=settings.query_deadline_s if role in ("query", "shard") else None,
            # For a shard this is expected: the query has finished, or the index is not available yet.
            throws=(LibraryError,) if role == "shard" else (),
            lazy=False,
        )
        signals.worker_process_init.connect(self._initialize_child, weak=False)

    def _initialize_child(self, **_: object) -> None:
        """Start the service. Runs in each child before its first task, so no connection is forked."""
        # The parent keeps its priority, so that it starts and answers health checks on a busy host.
        if self.app.conf.humdex_role == "ingestion":
            os.nice(_INGESTION_NICENESS)
        try:
            self._start_service()
        finally:
            self.app.conf.humdex_ready.set()

    def _start_service(self) -> None:
        with defer_garbage_collection():
            self._service = self._service_class(open_connections(self._settings))


class WaitUntilReady(bootsteps.StartStopStep):  # type: ignore[misc]
    """A boot step that blocks until a child has started its service.

    Until then the worker consumes no message that a replica could handle, and does not reply to pings.
    """

    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Any) -> None:
        while not worker.app.conf.humdex_ready.wait(1) and billiard.active_children():
            pass


def _import_service_class(role: str, *, is_cluster: bool) -> Any:
    """Import and return the service class of `role`, and no other role's dependencies."""
    name = _CLUSTER_SERVICE_CLASSES[role] if is_cluster else _SERVICE_CLASSES[role]
    return resolve_name(f"humdex_services.{name}")


def run_worker(role: str) -> None:
    """Consume the queue of `role` until a signal ends the process."""
    settings = Settings.from_env()
    # These warnings concern Celery's own options, such as --uid, which humdex does not expose.
    for category in (SecurityWarning, CPendingDeprecationWarning):
        warnings.simplefilter("ignore", category)
    app = create_app(settings, store_results=role == "shard", loader=ServiceLoader)
    app.conf.update(humdex_role=role, humdex_ready=billiard.Event())
    app.set_current()
    app.steps["worker"].add(WaitUntilReady)
    queue = node_name = role
    if role == "shard":
        queue = settings.shard_names[settings.shard - 1]
        node_name = f"{queue}.{os.getpid()}"  # Replicas may share a host.
    process_count = 1 if role == "indexing" else getattr(settings, f"{role}_processes")
    app.worker_main(
        [
            *("--quiet", "worker", "--loglevel=WARNING", "--without-gossip", "--without-mingle"),
            *(f"--queues={queue}", f"--hostname={node_name}@%h", f"--concurrency={process_count}"),
        ]
    )
