"""Prometheus metrics. Each label takes its values from a fixed set, never from a request's text."""

import os
import shutil
from collections.abc import Mapping
from types import SimpleNamespace

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

# The range covers durations from a song listing to a large upload.
_DURATION_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120)
_MIN_FREE_BYTES = 2**20  # More than the metric files can grow in one request.


class Metrics:
    """Request metrics, summed over all API processes if `PROMETHEUS_MULTIPROC_DIR` is set."""

    def __init__(self) -> None:
        self._multiprocess_directory = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._registry = CollectorRegistry()
        self._request_counter = Counter(
            "humdex_http_requests", "Requests answered.", ["operation", "status"], registry=self._registry
        )
        self._duration_histogram = Histogram(
            "humdex_http_request_duration_seconds",
            "Response time, including uploads and long polls.",
            ["operation"],
            buckets=_DURATION_BUCKETS_S,
            registry=self._registry,
        )

    def record_request(self, operation: str, status: int, duration_s: float) -> None:
        """Count one response of `operation` with the HTTP `status`, and its duration in seconds."""
        # Metrics are in sparse memory-mapped files. Writing to one on a full disk raises SIGBUS.
        if (
            self._multiprocess_directory
            and shutil.disk_usage(self._multiprocess_directory).free < _MIN_FREE_BYTES
        ):
            return
        self._request_counter.labels(operation, status).inc()
        self._duration_histogram.labels(operation).observe(duration_s)

    def render_text(self, *, queue_depths: Mapping[str, int] | None, song_count: int | None) -> bytes:
        """Return all metrics in Prometheus's text format.

        `queue_depths` is the number of unfinished jobs by service, or None if Redis is unavailable.
        `song_count` is None if the catalogue is unavailable.
        """
        request_collector: Collector = self._registry
        if self._multiprocess_directory:
            request_collector = MultiProcessCollector(None)  # type: ignore[no-untyped-call]
        depth_gauge = GaugeMetricFamily(
            "humdex_unfinished_jobs", "Jobs queued or running.", labels=["service"]
        )
        for service, depth in (queue_depths or {}).items():
            depth_gauge.add_metric([service], depth)
        is_redis_up = queue_depths is not None
        gauges = [GaugeMetricFamily("humdex_redis_up", "1 if Redis responds.", is_redis_up), depth_gauge]
        if song_count is not None:
            gauges.append(GaugeMetricFamily("humdex_songs", "Songs in the catalogue.", song_count))
        return generate_latest(SimpleNamespace(collect=lambda: [*request_collector.collect(), *gauges]))
