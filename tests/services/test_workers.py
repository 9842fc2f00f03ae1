"""Jobs on real workers, submitted through `JobManager` without the API."""

import io
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st
from services.stack import ServerStack, wait_until
from sqlalchemy import Engine, event
from support.index_files import zero_frames

from humdex import Library
from humdex.core.errors import InputError
from humdex.demo import TUNES_PATH
from humdex.demo.hum import synthesize_demo_hum
from humdex.library.file_names import sanitize_file_name
from humdex_services.connection_factory import open_connections
from humdex_services.jobs.manager import JobManager
from humdex_services.jobs.status import JobNotFoundError, QueueFullError, RedisUnavailableError

TITLE, HUM = synthesize_demo_hum()


@pytest.fixture(scope="module")
def server(private_environment, tmp_path_factory):
    services = ("redis", "ingestion", "indexing", "query")
    with (
        ServerStack(tmp_path_factory.mktemp("workers"), services=services) as stack,
        closing(JobManager(open_connections(stack.settings))) as jobs,
    ):
        yield stack, jobs


def add_song(jobs, content, name, **options):
    return jobs.get_job(jobs.submit_song(io.BytesIO(content), name, **options).id, 60)


def run_query(jobs, content=HUM, **options):
    return jobs.get_job(jobs.submit_query(io.BytesIO(content), **options).id, 60)


def list_upload_names(stack):
    return sorted(path.name for path in stack.library.glob("uploads/*/*"))


def test_a_song_is_searchable_as_soon_as_its_job_succeeds(server):
    stack, jobs = server
    assert run_query(jobs).result["results"] == []
    job = add_song(jobs, TUNES_PATH.read_bytes(), "tunes.rtttl")
    assert (job.state, job.progress) == ("succeeded", 1)
    assert {(result["status"], result["path"]) for result in job.result} == {("added", "tunes.rtttl")}
    matches = run_query(jobs).result["results"]
    assert matches[0]["title"] == TITLE
    with Library(stack.library) as library:
        assert [match["id"] for match in matches] == [match.id for match in library.search(HUM).results]
    assert not list(stack.library.glob("server/hums/*"))
    assert not any(HUM[4000:4200] in file.read_bytes() for file in stack.library.rglob("*.aof"))


def test_an_upload_is_titled_by_its_name_stored_once_and_deleted_with_its_song(server):
    stack, jobs = server
    baseline = list_upload_names(stack)
    (first,) = add_song(jobs, HUM, "C:\\Music\\Für Élise?.wav", kind="hum").result
    (duplicate,) = add_song(jobs, HUM, "../../Für Élise?.wav", kind="hum").result
    assert (first["status"], first["title"]) == ("added", "Für Élise?")
    assert (duplicate["status"], duplicate["id"]) == ("skipped", first["id"])
    wait_until(lambda: list_upload_names(stack) == sorted([*baseline, "Für Élise?.wav"]))
    with Library(stack.library) as library:
        library.remove(first["id"])
    assert list_upload_names(stack) == baseline
    assert first["id"] not in [match["id"] for match in run_query(jobs).result["results"]]


@pytest.mark.parametrize("content", [b"", b"not music at all"])
def test_a_bad_file_fails_with_a_reason_and_is_deleted(server, content):
    stack, jobs = server
    for job in (add_song(jobs, content, "bad.mp3"), run_query(jobs, content)):
        assert (job.state, job.error.code) == ("failed", "bad_input")
        assert str(stack.library) not in job.error.message
    wait_until(lambda: "bad.mp3" not in list_upload_names(stack))


def test_reindex_and_check_are_jobs(server):
    _, jobs = server
    reindex, check = jobs.submit_maintenance("reindex"), jobs.submit_maintenance("check")
    assert jobs.get_job(check.id, 60).result["problems"] == []
    assert jobs.get_job(reindex.id, 60).result["songs"] == jobs.get_job(check.id).result["songs"]
    assert [job.id for job in jobs.list_jobs(limit=2)] == [check.id, reindex.id]


def test_the_indexing_worker_logs_the_outdated_hint_once(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "library/released/catalogue-3.zip", tmp_path)
    with ServerStack(tmp_path, services=["redis", "indexing"]) as stack:
        hint = "`humdex extract --outdated` would improve 1 song "
        assert wait_until(lambda: stack.get_log("indexing").count(hint)) == 1


def test_unknown_ids_and_bad_options_are_refused(server):
    _, jobs = server
    for job_id in ("0" * 32, "../x", "\ud800"):
        with pytest.raises(JobNotFoundError):
            jobs.get_job(job_id, 1)
    with pytest.raises(InputError, match="from 1 to"):
        jobs.submit_query(io.BytesIO(HUM), top=0)


def test_without_workers_jobs_are_limited_canceled_and_expired(tmp_path):
    limits = {"max_queued_queries": 2, "max_queued_songs": 1, "query_deadline_s": 2, "lease_s": 1}
    with (
        ServerStack(tmp_path, services=["redis"], **limits) as stack,
        closing(JobManager(open_connections(stack.settings))) as jobs,
    ):
        song = jobs.submit_song(io.BytesIO(HUM), "a.wav")
        canceled, expired = (jobs.submit_query(io.BytesIO(HUM)) for _ in range(2))
        with pytest.raises(QueueFullError):
            jobs.submit_query(io.BytesIO(HUM))
        with pytest.raises(QueueFullError):
            jobs.submit_song(io.BytesIO(HUM), "b.wav")
        assert jobs.get_queue_depths() == {"ingestion": 1, "indexing": 0, "query": 2}
        assert [jobs.cancel_job(job.id).state for job in (song, canceled)] == ["canceled"] * 2
        assert jobs.get_job(expired.id, 30).error.code == "timed_out"
        assert list_upload_names(stack) == list(stack.library.glob("server/hums/*")) == []

        os.kill(stack.get_pid("redis"), signal.SIGSTOP)
        with pytest.raises(RedisUnavailableError):
            jobs.submit_query(io.BytesIO(HUM))
        with pytest.raises(RedisUnavailableError):
            jobs.submit_song(io.BytesIO(HUM), "c.wav")
        assert list_upload_names(stack) == list(stack.library.glob("server/hums/*")) == []
        os.kill(stack.get_pid("redis"), signal.SIGCONT)
        jobs.check_writable()


@settings(derandomize=True, max_examples=200)
@given(st.text("./\\ \0\né♪a\udc80") | st.text(min_size=100))
def test_any_name_is_sanitized_to_one_path_component(name):
    sanitized = sanitize_file_name(name)
    assert sanitized not in ("", ".", "..")
    assert not set(sanitized) & set("/\\\0")
    assert len(sanitized.encode()) <= 255


def test_the_workers_reload_an_index_that_check_has_rebuilt(server):
    stack, jobs = server
    add_song(jobs, TUNES_PATH.read_bytes(), "tunes.rtttl")
    # One segment, so that no background merge repairs the damage before the check.
    assert jobs.get_job(jobs.submit_maintenance("reindex").id, 60).state == "succeeded"
    baseline = [run_query(jobs).result["results"] for _ in range(4)]
    zero_frames(stack.library / "index")
    assert "rebuilt" in jobs.get_job(jobs.submit_maintenance("check").id, 60).result["repairs"][0]
    for results in baseline:
        assert run_query(jobs).result["results"][0] == results[0]


def test_canceling_a_long_file_rolls_back_its_stored_tunes(server):
    stack, jobs = server
    tunebook = "".join(f"Tune {n}:d=4,o=5,b=120:c,d,{'cdefgab'[n % 7]},g,e,c\n" for n in range(15_000))
    with Library(stack.library) as library:
        baseline = library.songs()
        job = jobs.submit_song(io.BytesIO(tunebook.encode()), "book.rtttl")
        wait_until(lambda: library.stats().songs > len(baseline))
        assert jobs.cancel_job(job.id).state == "canceled"
        wait_until(lambda: "book.rtttl" not in list_upload_names(stack))
        assert library.songs() == baseline


def test_the_song_deadline_applies_to_extraction_and_not_to_queueing(tmp_path):
    with ServerStack(tmp_path, services=["redis"], ingestion_processes=1) as stack:
        with closing(JobManager(open_connections(stack.settings))) as jobs:
            job = jobs.submit_song(io.BytesIO(TUNES_PATH.read_bytes()), "tunes.rtttl")
        with closing(sqlite3.connect(stack.library / "catalogue.sqlite")) as connection, connection:
            connection.execute("UPDATE jobs SET created_at = created_at - 25 * 3600")
        with closing(JobManager(open_connections(stack.settings))) as jobs:
            assert jobs.get_job(job.id, 3).state == "queued"
            stack.start("ingestion", "indexing")
            assert jobs.get_job(job.id, 60).state == "succeeded"
            stack.supervisor.commands["ingestion"].environment["HUMDEX_SONG_DEADLINE_S"] = "0.1"
            stack.start("ingestion")
            with FileLock(stack.library / ".compile.lock"):  # The extractor blocks on it.
                assert add_song(jobs, HUM, "stuck.wav", kind="hum").error.code == "timed_out"


def test_jobs_need_no_sql_that_sqlite_3_34_lacks(server):
    _, jobs = server
    statements = []

    def record_statement(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", record_statement)
    try:
        jobs.cancel_job(jobs.submit_maintenance("check").id)
    finally:
        event.remove(Engine, "before_cursor_execute", record_statement)
    assert any(statement.startswith("INSERT INTO jobs") for statement in statements)
    assert not [statement for statement in statements if "RETURNING" in statement]
