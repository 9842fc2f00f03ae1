"""Runs a query by sending each search pass to every shard, and ranking the merged candidates as one index."""

import math
import time
from dataclasses import replace
from typing import Any

from celery import states

from humdex.index.frames import Frames
from humdex.library.search import Searcher
from humdex.match.candidates import Alignments
from humdex.match.passes import PassOutput, PassRequest
from humdex.results import SearchResult, SimilarResult
from humdex_services.celery_app import create_app
from humdex_services.cluster.messages import decode_arrays, encode_arrays
from humdex_services.jobs.broker import Broker
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.queries import Query
from humdex_services.jobs.status import generate_id
from humdex_services.query import service
from humdex_services.settings import Settings

_POLL_INTERVAL_S = 0.002  # Small compared with a pass of a few milliseconds.
_SENDS_PER_TIMEOUT = 4  # A message lost with a crashed replica is resent well within the timeout.
# For this period after a shard times out, it gets a shorter timeout. Waiting the full timeout for a dead
# shard at every query would fill the query queue.
_UNRESPONSIVE_PERIOD_S = 10.0
_UNRESPONSIVE_SHARD_TIMEOUT_S = 0.25


class ClusterQueryService(service.QueryService):
    def __init__(self, connections: Connections) -> None:
        super().__init__(connections)
        self._shards = ShardClient(connections.settings, connections.broker)

    def _run_query(self, query: Query) -> SearchResult | SimilarResult:
        """Search all shards for `query`. If a shard does not respond, the result is partial and unsure."""
        responsive_shards = self._shards.names

        def run_distributed_pass(hum: Frames, request: PassRequest) -> PassOutput:
            nonlocal responsive_shards
            # Alignment paths would be most of a response.
            path_frame_count = len(hum.pitch) if query.overlays else 0
            message = {
                "id": query.id,
                "hum": encode_arrays(hum),
                "pass": request._asdict(),
                "path_frames": path_frame_count,
            }
            responses = self._shards.send_and_gather(responsive_shards, message)
            responsive_shards = list(responses)
            shard_alignments = [
                Alignments._make(decode_arrays(alignments)) for alignments, _ in responses.values()
            ]
            return PassOutput(
                Alignments.concatenate(shard_alignments, path_frame_count),
                sum(prior_mass for _, prior_mass in responses.values()),
            )

        result = self._search_index(Searcher(self._connections.catalogue, run_distributed_pass), query)
        if responsive_shards == self._shards.names:
            return result
        if isinstance(result, SearchResult):
            return replace(result, status="unsure", partial=True)
        return replace(result, partial=True)


class ShardClient:
    """Sends requests to the shard workers and collects their responses."""

    def __init__(self, settings: Settings, broker: Broker) -> None:
        self.names = settings.shard_names
        self._settings, self._broker = settings, broker
        self._result_backend = create_app(settings, store_results=True).backend
        self._timed_out_at: dict[str, float] = {}

    def send_and_gather(self, names: list[str], request: dict[str, Any]) -> dict[str, Any]:
        """Send `request` to the shards in `names`, and return the timely responses by shard name.

        The request is resent to a slow shard, so that it reaches a live replica.
        """
        task_ids = {name: generate_id() for name in names}
        responses: dict[str, Any] = {}
        timeout_s = self._settings.shard_wait_s
        started_at = next_send_at = time.monotonic()
        unresponsive = {
            name
            for name in names
            if started_at - self._timed_out_at.get(name, -math.inf) < _UNRESPONSIVE_PERIOD_S
        }
        deadline = started_at + timeout_s
        while (pending := [name for name in names if name not in responses]) and time.monotonic() < deadline:
            if unresponsive.issuperset(pending):
                deadline = min(deadline, time.monotonic() + _UNRESPONSIVE_SHARD_TIMEOUT_S)
            if time.monotonic() >= next_send_at:
                next_send_at += timeout_s / _SENDS_PER_TIMEOUT
                for name in pending:
                    self._broker.send_shard_task(name, task_ids[name], request)
            time.sleep(_POLL_INTERVAL_S)
            for name in pending:
                if (task := self._result_backend.get_task_meta(task_ids[name]))["status"] == states.SUCCESS:
                    responses[name] = task["result"]
                    self._result_backend.forget(task_ids[name])
                    self._timed_out_at.pop(name, None)
        self._timed_out_at |= dict.fromkeys(set(pending) - unresponsive, time.monotonic())
        return {name: responses[name] for name in names if name in responses}
