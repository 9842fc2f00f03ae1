"""Recovery from a process killed during a job. A test blocks the job by holding a lock that it needs."""

import io
import itertools
import os
import signal
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
import requests
from filelock import FileLock
from redis import Redis
from services.stack import ServerStack, wait_until

from humdex import Library
from humdex.demo.hum import synthesize_demo_hum
from humdex_services.connection_factory import open_connections
from humdex_services.jobs.manager import JobManager
from humdex_services.jobs.status import RedisUnavailableError

LEASE_S = 1.5
_, HUM = synthesize_demo_hum()
TITLE_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def server(private_environment, tmp_path_factory):
    options = {"lease_s": LEASE_S, "query_deadline_s": 60, "ingestion_processes": 1, "query_processes": 1}
    with (
        ServerStack(tmp_path_factory.mktemp("recovery"), demo=True, **options) as stack,
        closing(JobManager(open_connections(stack.settings))) as jobs,
    ):
        yield stack, jobs


def list_child_pids(pid):
    listing = subprocess.run(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], capture_output=True, text=True)
    rows = (line.split(maxsplit=2) for line in listing.stdout.splitlines())
    return [int(row[0]) for row in rows if int(row[1]) == pid and "<defunct>" not in row[2]]


def list_extractor_pids(stack):
    return [pid for child in list_child_pids(stack.get_pid("ingestion")) for pid in list_child_pids(child)]


def signal_all(pids, signal_number=signal.SIGKILL):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal_number)


def kill_worker(stack, role, target):
    if target == "child":
        signal_all(wait_until(lambda: list_child_pids(stack.get_pid(role))))
    else:
        stack.kill(role)


def submit_song(jobs):
    return jobs.submit_song(io.BytesIO(HUM), "take.wav", title=f"Take {next(TITLE_NUMBERS)}", kind="hum")


@contextmanager
def block_extraction(stack, jobs):
    """Yield a job whose new extractor is blocked on the compile lock, which it needs to load kernels."""
    signal_all(list_extractor_pids(stack))
    wait_until(lambda: not list_extractor_pids(stack))
    with FileLock(stack.library / ".compile.lock"):
        job = submit_song(jobs)
        wait_until(lambda: list_extractor_pids(stack))
        yield job


def assert_indexed_once(stack, jobs, job_id):
    job = jobs.get_job(job_id, 60)
    assert job.state == "succeeded", job
    (added,) = job.result
    assert added["status"] == "added"
    response = jobs.get_job(jobs.submit_query(io.BytesIO(HUM), top=100).id, 60)
    assert [match["title"] for match in response.result["results"]].count(added["title"]) == 1
    with Library(stack.library) as library:
        assert len(library.song(added["id"]).references) == 1


def test_a_slow_extraction_renews_its_lease(server):
    stack, jobs = server
    with block_extraction(stack, jobs) as job:
        extractor_pids = list_extractor_pids(stack)
        assert jobs.get_job(job.id, 3 * LEASE_S).state == "running"
        assert list_extractor_pids(stack) == extractor_pids
    assert_indexed_once(stack, jobs, job.id)


@pytest.mark.parametrize("target", ["child", "group"])
def test_a_song_job_survives_killing_ingestion(server, target):
    stack, jobs = server
    with block_extraction(stack, jobs) as job:
        kill_worker(stack, "ingestion", target)
    if target == "group":
        stack.start("ingestion", wait=False)
    assert_indexed_once(stack, jobs, job.id)


@pytest.mark.parametrize("target", ["child", "group"])
def test_a_song_job_survives_killing_indexing(server, target):
    stack, jobs = server
    with FileLock(stack.library / "index" / ".lock"):
        job = submit_song(jobs)
        wait_until(lambda: jobs.get_job(job.id).progress > 0.5)
        assert jobs.get_job(job.id, 0.7).state == "running"
        kill_worker(stack, "indexing", target)
    if target == "group":
        stack.start("indexing", wait=False)
    assert_indexed_once(stack, jobs, job.id)


@pytest.mark.parametrize("target", ["child", "group"])
def test_a_query_survives_killing_its_worker(server, target):
    stack, jobs = server
    worker_pids = wait_until(lambda: list_child_pids(stack.get_pid("query")))
    signal_all(worker_pids, signal.SIGSTOP)
    job = jobs.submit_query(io.BytesIO(HUM))
    hum_file = stack.settings.server_directory / "hums" / job.id
    # Reading a FIFO blocks the worker during the job.
    hum_file.unlink()
    os.mkfifo(hum_file)
    signal_all(worker_pids, signal.SIGCONT)
    wait_until(lambda: jobs.get_job(job.id).state == "running")
    kill_worker(stack, "query", target)
    hum_file.unlink()
    hum_file.write_bytes(HUM)
    if target == "group":
        stack.start("query", wait=False)
    assert jobs.get_job(job.id, 60).result["results"]
    assert not hum_file.exists()


def test_a_file_that_repeatedly_crashes_its_extractor_fails(tmp_path):
    """With a new worker and a long lease, only a killed extractor can end an attempt."""
    with (
        ServerStack(tmp_path, services=["redis", "ingestion"], lease_s=600, ingestion_processes=1) as stack,
        closing(JobManager(open_connections(stack.settings))) as jobs,
        FileLock(stack.library / ".compile.lock"),
    ):
        job, killed_pids = submit_song(jobs), set()

        def kill_extractors():
            killed_pids.update(extractor_pids := list_extractor_pids(stack))
            signal_all(extractor_pids)
            return jobs.get_job(job.id).is_finished

        wait_until(kill_extractors)
        assert jobs.get_job(job.id).error.code == "worker_crashed"
        assert len(killed_pids) == stack.settings.max_attempts


def has_upload_open(pid):
    """Return whether `pid` keeps the upload open for a second, which is longer than probing it takes."""
    for _ in range(20):
        if not any(os.path.realpath(fd).endswith("take.wav") for fd in Path(f"/proc/{pid}/fd").iterdir()):
            return False
        time.sleep(0.05)
    return True


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_canceling_kills_the_extractor_and_stores_nothing(server):
    stack, jobs = server
    with Library(stack.library) as library:
        initial_state = library.songs(), set(stack.library.glob("uploads/*"))
        with block_extraction(stack, jobs) as job:
            # Canceling deletes the upload, so an extractor that had not opened it would fail and stay alive.
            wait_until(lambda: any(map(has_upload_open, list_extractor_pids(stack))))
            assert jobs.cancel_job(job.id).state == "canceled"
            wait_until(lambda: not list_extractor_pids(stack))
        assert (library.songs(), set(stack.library.glob("uploads/*"))) == initial_state


def test_song_jobs_survive_losing_redis_and_its_messages(server):
    stack, jobs = server
    with block_extraction(stack, jobs) as running_job:
        queued_job = submit_song(jobs)
        stack.kill("redis")
        with pytest.raises(RedisUnavailableError):
            jobs.submit_query(io.BytesIO(HUM))
    stack.start("redis")
    with Redis.from_url(stack.settings.redis_url) as redis:
        redis.flushall()
    for job in (running_job, queued_job):
        assert_indexed_once(stack, jobs, job.id)


def test_a_song_job_survives_killing_the_api(server):
    stack, jobs = server
    upload = {"files": {"audio": ("take.wav", HUM)}, "data": {"title": "Over HTTP", "kind": "hum"}}
    submission = requests.post(f"{stack.url}/v1/songs", headers=stack.auth, timeout=30, **upload)
    assert submission.status_code == 202, submission.text
    stack.start("api")
    job_id = submission.json()["id"]
    assert_indexed_once(stack, jobs, job_id)
    response = requests.get(f"{stack.url}/v1/jobs/{job_id}", headers=stack.auth, timeout=30)
    assert response.json()["state"] == "succeeded"
