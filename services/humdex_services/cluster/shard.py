"""Runs search passes over one shard, on a verified local replica of its latest published snapshot."""

import threading
from typing import Any

from humdex.catalogue.shards import Shard
from humdex.core.errors import LibraryError
from humdex.index.frames import Frames
from humdex.index.snapshot import Snapshot
from humdex.match.passes import PassRequest, run_pass
from humdex_services.cluster.messages import EncodedArrays, decode_arrays, encode_arrays
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.cluster.replica import ShardReplica
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.recovery import PeriodicTask
from humdex_services.kernel_cache import warm_up_kernels

_PULL_INTERVAL_S = 1.0  # So that a query seldom waits for a download.


class ShardService:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        settings = connections.settings
        shard = Shard(settings.shard, settings.shards)
        directory = settings.server_directory / "shards"
        self._replica = ShardReplica(connections.catalogue, ObjectStore(settings), shard, directory)
        self._snapshot, self._pull_lock = Snapshot(None), threading.Lock()
        warm_up_kernels(connections.catalogue.compile_lock)
        self._refresh_snapshot()
        PeriodicTask(_PULL_INTERVAL_S, self._refresh_snapshot)

    def run_task(self, request: dict[str, Any]) -> tuple[EncodedArrays, float]:
        """Run the pass in `request`, and return the encoded alignments and the prior mass.

        Raises LibraryError if the query has finished, or instead of using an outdated snapshot.
        """
        if not (job := self._connections.queries.find_job(request["id"])) or job.is_finished:
            raise LibraryError("The query has ended.")
        if (snapshot := self._refresh_snapshot()) is None:
            raise LibraryError("The shard's index is still being built.")
        hum = Frames._make(decode_arrays(request["hum"]))
        alignments, prior_mass, _ = run_pass(snapshot.segments, hum, PassRequest(**request["pass"]))
        return encode_arrays(
            alignments._replace(path_s=alignments.path_s[:, : request["path_frames"]])
        ), prior_mass

    def _refresh_snapshot(self) -> Snapshot | None:
        """Return the latest published snapshot, or request a build and return None if it is incomplete."""
        with self._pull_lock:
            if (
                self._snapshot.revision is None
                or self._snapshot.revision != self._replica.get_published_revision()
            ):
                self._snapshot = self._replica.pull_snapshot(self._snapshot)
            if self._snapshot.revision is None:
                self._connections.broker.request_indexing()
                return None
            return self._snapshot
