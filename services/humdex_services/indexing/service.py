"""Publishes one snapshot for all pending changes, and only then marks their jobs as succeeded."""

import logging
import time
from contextlib import suppress
from dataclasses import asdict

from humdex.core.errors import LibraryError
from humdex.core.help_messages import format_outdated_hint
from humdex.library.indexing import load_build_kernels, merge_index, sync_index
from humdex.library.integrity import check_library
from humdex.results import CheckReport
from humdex_services.jobs.connections import Connections
from humdex_services.jobs.music_directory import watch_music_directory
from humdex_services.jobs.recovery import PeriodicTask, RecoveryTask, run_with_lease
from humdex_services.jobs.status import generate_id

_log = logging.getLogger(__name__)

_DEBOUNCE_S = 0.2  # Lets the songs of one burst of uploads share a build.
_CLEANUP_INTERVAL_S = 60  # Cleanup only frees disk space, so it is not urgent.
_MERGE_INTERVAL_S = 5  # Seldom enough that one merge serves many builds.


class IndexBuilder:
    """Maintains the index in the library's directory."""

    def __init__(self, connections: Connections) -> None:
        self._connections, self._catalogue = connections, connections.catalogue

    def publish_snapshot(self, *, rebuild: bool) -> int | None:
        """Index the current catalogue, from scratch if `rebuild`, and return the published revision."""
        return sync_index(self._catalogue, rebuild=rebuild).revision

    def merge_segments(self) -> None:
        merge_index(self._catalogue)

    def check_integrity(self) -> CheckReport:
        return check_library(self._catalogue)

    def delete_retired_segments(self) -> None:
        """Do nothing: in a local directory, each build deletes the segments that it retires."""


class IndexingService:
    builder_class = IndexBuilder

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._jobs, self._catalogue = connections.durable, connections.catalogue
        self._builder = self.builder_class(connections)
        self._indexed_revision: int | None = None
        self._merged_revision: int | None = None
        load_build_kernels(self._catalogue)
        with suppress(LibraryError):  # The worker must start on a corrupt catalogue, to run its check.
            if outdated_count := connections.read_stats().outdated_songs:
                _log.warning("%s", format_outdated_hint(outdated_count))
        connections.broker.request_indexing()
        RecoveryTask(connections, self._request_indexing_if_stale)
        PeriodicTask(
            _CLEANUP_INTERVAL_S,
            connections.uploads.delete_unused_files,
            self._jobs.delete_expired_jobs,
            self._builder.delete_retired_segments,
        )
        PeriodicTask(_MERGE_INTERVAL_S, self._merge_if_changed)
        if connections.settings.music_folder:
            watch_music_directory(connections)

    def run_task(self) -> str:
        """Claim all waiting jobs and run one build for them. Return a summary, which Flower displays."""
        time.sleep(_DEBOUNCE_S)
        lease = generate_id()
        # Claimed before the build starts, so the snapshot includes all their songs.
        job_kinds = [job.kind for job in self._jobs.claim_jobs("indexing", lease)]
        run_with_lease(self._connections, lease, lambda: self._build_index(lease, job_kinds))
        return f"songs added: {job_kinds.count('song')}"

    def _build_index(self, lease: str, job_kinds: list[str]) -> None:
        """Run the check and the build that `job_kinds` require, and finish the jobs of `lease`."""
        # The check runs first, to report corruption that a build would silently repair.
        if "check" in job_kinds:
            self._jobs.mark_succeeded(lease, "check", asdict(self._builder.check_integrity()))
        self._indexed_revision = self._builder.publish_snapshot(rebuild="reindex" in job_kinds)
        self._jobs.mark_succeeded(lease, "song")
        self._jobs.mark_succeeded(lease, "sync")
        if "reindex" in job_kinds:
            self._jobs.mark_succeeded(lease, "reindex", asdict(self._connections.read_stats()))

    def _request_indexing_if_stale(self) -> None:
        if self._indexed_revision != self._catalogue.get_revision():
            self._connections.broker.request_indexing()

    def _merge_if_changed(self) -> None:
        revision = self._indexed_revision
        if revision != self._merged_revision:
            self._builder.merge_segments()
            self._merged_revision = revision
