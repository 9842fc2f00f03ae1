"""Versions of one song are stored in order of submission, however workers finish or retry."""

import io
import time
from contextlib import closing
from pathlib import Path

import pytest
from services.stack import ServerStack, wait_until

from humdex import Library
from humdex_services.connection_factory import open_connections
from humdex_services.jobs.manager import JobManager
from humdex_services.jobs.status import build_crash_error

OLDER = b"Older:d=4,o=5,b=120:c,d,e,f,g,a,b,c6,g,e,c\n"
NEWER = b"Newer:d=4,o=5,b=120:g,e,e,f,d,d,c,d,e,f,g,g,g\n"


@pytest.fixture
def server(tmp_path):
    """Yield a stack without workers, its jobs, and the job store from which a test can claim."""
    with ServerStack(tmp_path, services=["redis"], lease_s=600, ingestion_processes=1) as stack:
        connections = open_connections(stack.settings)
        with closing(JobManager(connections)) as jobs:
            yield stack, jobs, connections.durable


def submit_versions(jobs, **identity):
    return [jobs.submit_song(io.BytesIO(tune), "tune.rtttl", **identity).id for tune in (OLDER, NEWER)]


def claim_ids(store, lease):
    return [row.id for row in store.claim_jobs("ingestion", lease, limit=1)]


def test_the_later_upload_wins_when_the_earlier_is_retried(server):
    stack, jobs, store = server
    older_id, _ = submit_versions(jobs, external_id="track-1")
    assert claim_ids(store, "stalled worker") == [older_id]
    unrelated = jobs.submit_song(io.BytesIO(b"not a tune"), "other.rtttl")
    stack.start("ingestion")
    assert jobs.get_job(unrelated.id, 60).is_finished  # The worker has skipped the later version.
    store.release_lease("stalled worker")
    wait_until(lambda: store.count_jobs_by_role()["indexing"] == 2)
    with Library(stack.library) as library:
        [reference] = library.song(external_id="track-1").references
    assert Path(reference.path).read_bytes() == NEWER


@pytest.mark.parametrize("identity", [{"external_id": "track-1"}, {"client_file_id": "file-1"}])
def test_a_later_version_is_claimed_only_after_the_earlier_has_ended(server, identity):
    _, jobs, store = server
    older_id, newer_id = submit_versions(jobs, **identity)
    assert (claim_ids(store, "first"), claim_ids(store, "second")) == ([older_id], [])
    store.mark_failed("first", build_crash_error(1))
    assert claim_ids(store, "second") == [newer_id]


@pytest.mark.parametrize("external_ids", [("", ""), ("track-1", ""), ("", "track-1"), ("track-1", "track-2")])
def test_other_uploads_run_concurrently(server, external_ids):
    _, jobs, store = server
    job_ids = [jobs.submit_song(io.BytesIO(OLDER), "a.rtttl", external_id=name).id for name in external_ids]
    assert claim_ids(store, "first") + claim_ids(store, "second") == job_ids


def test_the_order_survives_a_clock_that_steps_back(server, monkeypatch):
    _, jobs, store = server
    next_hour = time.time() + 3600
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: next_hour)
        older = jobs.submit_song(io.BytesIO(OLDER), "tune.rtttl", external_id="track-1")
    jobs.submit_song(io.BytesIO(NEWER), "tune.rtttl", external_id="track-1")
    assert claim_ids(store, "first") == [older.id]
