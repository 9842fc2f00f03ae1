"""Query jobs: priority, recovery, live search, and which query data reaches Redis."""

import io
import re
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
import requests
from redis import Redis
from services.stack import ServerStack

from humdex import Library
from humdex.audio.decode import read_mono
from humdex.audio.wav import encode_wav
from humdex.demo.hum import synthesize_demo_hum
from humdex_client.remote.library import RemoteLibrary
from humdex_services.connection_factory import open_connections
from humdex_services.jobs import queries as queries_module

TITLE, HUM = synthesize_demo_hum()
QUEUE_LIMIT = 6
SAMPLE_RATE_HZ = 16000
ODE_TO_JOY_NOTES = "E E F G G F E D C C D E"


@pytest.fixture
def connections(tmp_path):
    """Connections to a Redis that has no workers."""
    with (
        ServerStack(tmp_path, services=["redis"]) as stack,
        closing(open_connections(stack.settings)) as connections,
    ):
        yield connections


@pytest.fixture
def owner(stack):
    with RemoteLibrary(stack.url, stack.token) as library:
        yield library


@pytest.fixture
def guest(stack):
    with RemoteLibrary(stack.url) as library:
        yield library


@pytest.fixture
def embedded_library(stack):
    with Library(stack.library) as library:
        yield library


def post_query(stack, headers=None, audio=HUM, **fields):
    """Post `audio`, unless it is None, with the form `fields`. `headers` defaults to the search token."""
    files = {"audio": audio} if audio else None
    return requests.post(
        f"{stack.url}/v1/queries", files=files, data=fields, headers=headers or stack.search_auth, timeout=40
    )


def post_partial_query(stack, duration_s, session_name, **fields):
    """Post the first `duration_s` seconds of the hum, in the live session `session_name`."""
    samples = read_mono(HUM, SAMPLE_RATE_HZ, max_s=60)[: duration_s * SAMPLE_RATE_HZ]
    return post_query(stack, audio=encode_wav(samples, SAMPLE_RATE_HZ), listening=session_name * 16, **fields)


def wait_for_job(stack, response):
    """Return the JSON of the job that `response` accepted, once it has finished."""
    url = f"{stack.url}{response.headers['Location']}?wait=30"
    return requests.get(url, headers=stack.search_auth, timeout=40).json()


def advance_clock(monkeypatch, duration_s):
    """Put the query store's clock `duration_s` seconds ahead."""
    monkeypatch.setattr(queries_module, "time", SimpleNamespace(time=lambda: time.time() + duration_s))


@contextmanager
def record_redis_commands(stack):
    """Yield a list, which holds the commands that Redis received once the block has ended."""
    commands = []
    with Redis.from_url(stack.settings.redis_url) as redis, redis.monitor() as monitor:
        yield commands
        redis.echo("end of recording")
        while (command := monitor.next_command()["command"]) != "ECHO end of recording":
            commands.append(command)


def test_owner_query_is_accepted_and_runs_first_when_guest_queue_is_full(tmp_path):
    settings = {"query_processes": 1, "api_processes": 1, "query_deadline_s": 600}
    with ServerStack(
        tmp_path, services=["redis", "api"], demo=True, max_queued_queries=QUEUE_LIMIT, **settings
    ) as stack:
        guest_responses = [post_query(stack) for _ in range(QUEUE_LIMIT)]
        assert post_query(stack).status_code == 503
        owner_response = post_query(stack, stack.auth)
        assert owner_response.status_code == 202
        with record_redis_commands(stack) as commands:
            stack.start("query")
            jobs = [wait_for_job(stack, response) for response in (owner_response, *guest_responses)]
        assert {job["result"]["results"][0]["title"] for job in jobs} == {TITLE}
        succeeded_ids = re.findall(r'"id": "(\w+)".*"state": "succeeded"', "\n".join(commands))
        assert succeeded_ids == [job["id"] for job in jobs]


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_hint_never_reaches_redis_and_is_deleted_with_its_audio(stack, method):
    options = {"params": {"wait": 30} if method == "GET" else None, "headers": stack.search_auth}
    with record_redis_commands(stack) as commands:
        response = post_query(stack, hint="xylophone secret")
        job = requests.request(method, stack.url + response.headers["Location"], timeout=40, **options).json()
    assert job["state"] in ("succeeded", "canceled")
    assert job["id"] in "".join(commands)
    assert "xylophone" not in "".join(commands)
    assert not list(stack.library.glob("server/hums/*"))


def test_duplicate_request_during_completion_leaves_no_audio(connections, monkeypatch):
    queries, delete_audio = connections.queries, connections.query_audio.delete
    job_id = queries.claim_job(queries.submit_query(io.BytesIO(HUM)).id).id

    def delete_audio_then_resubmit(job_id):
        monkeypatch.setattr(connections.query_audio, "delete", delete_audio)
        delete_audio(job_id)
        assert queries.submit_query(io.BytesIO(HUM), job_id=job_id).state == "running"

    monkeypatch.setattr(connections.query_audio, "delete", delete_audio_then_resubmit)
    queries.mark_succeeded(job_id, {})
    assert queries.find_job(job_id).state == "succeeded"
    assert not list(connections.settings.library.glob("server/hums/*"))


def test_overdue_query_is_resent_once_per_lease(connections, monkeypatch):
    connections.queries.submit_query(io.BytesIO(b"audio"))
    advance_clock(monkeypatch, connections.settings.lease_s + 1)
    for _ in range(3):
        connections.queries.recover_jobs()
    assert connections.broker.count_queued_messages("query") == 2


def test_query_is_claimed_only_once(connections):
    job = connections.queries.submit_query(io.BytesIO(b"audio"))
    assert connections.queries.claim_job(job.id).state == "running"
    assert connections.queries.claim_job(job.id) is None


def test_query_times_out_without_a_worker(connections, monkeypatch):
    job = connections.queries.submit_query(io.BytesIO(b"audio"))
    advance_clock(monkeypatch, connections.settings.query_deadline_s + 1)
    connections.queries.recover_jobs()
    assert connections.queries.find_job(job.id).error.code == "timed_out"


def test_query_canceled_without_a_worker_is_never_claimed(connections):
    job = connections.queries.submit_query(io.BytesIO(b"audio"))
    connections.queries.cancel_job(job.id)
    assert connections.queries.claim_job(job.id) is None


def test_longer_partial_query_replaces_its_predecessor_only_while_queued(tmp_path):
    settings = {"query_processes": 1, "api_processes": 1}
    with ServerStack(tmp_path, services=["redis", "api"], demo=True, **settings) as stack:
        responses = [
            post_partial_query(stack, 2, "a"),
            post_partial_query(stack, 3, "b"),
            post_partial_query(stack, 5, "a"),
            post_partial_query(stack, 4, "a"),
            post_partial_query(stack, 3, "a", top=1),
        ]
        job_ids = [response.json()["id"] for response in responses]
        assert [job_ids.index(job_id) for job_id in job_ids] == [0, 1, 0, 0, 4]
        stack.start("query")
        durations_s = [wait_for_job(stack, response)["result"]["heard_s"] for response in responses]
        assert durations_s == [5, 3, 5, 5, 3]
        later_job = post_partial_query(stack, 4, "b", wait=30).json()
        assert later_job["id"] not in job_ids
        assert (later_job["result"]["status"], later_job["result"]["results"][0]["title"]) == ("match", TITLE)
        assert not list(stack.library.glob("server/hums/*"))


def test_short_live_session_id_is_rejected(stack):
    assert "at least 16" in post_query(stack, listening="short").json()["error"]["message"]


def test_partial_query_is_queued_separately_if_its_predecessor_is_claimed_concurrently(
    connections, monkeypatch
):
    queries, save_audio = connections.queries, connections.query_audio.save
    first_job = queries.submit_query(io.BytesIO(b"older"), live_session_id="one")

    def claim_first_job_then_save(*arguments):
        queries.claim_job(first_job.id)
        save_audio(*arguments)

    monkeypatch.setattr(connections.query_audio, "save", claim_first_job_then_save)
    second_job = queries.submit_query(io.BytesIO(b"newer"), live_session_id="one")
    assert second_job.id != first_job.id
    assert second_job.state == "queued"
    assert connections.query_audio.read(second_job.id, 1) == [b"newer"]


def test_served_live_search_equals_embedded(guest, embedded_library):
    actual, expected = guest.search(HUM, live=True), embedded_library.search(HUM, live=True)
    assert (actual.status, actual.heard_s) == ("match", expected.heard_s)
    assert actual.results[0].confidence == pytest.approx(expected.results[0].confidence)


def test_served_partial_query_has_the_embedded_duration(guest, embedded_library):
    assert guest.look(HUM).heard_s == embedded_library.look(HUM).heard_s


def test_served_partial_query_omits_excluded_songs(guest):
    best_match = guest.look(HUM).results[0]
    assert best_match.title == TITLE
    assert guest.look(HUM, without=[best_match.id]).results[0].title != TITLE


def test_typed_notes_are_searched_over_http(stack):
    job = post_query(stack, audio=None, notes=ODE_TO_JOY_NOTES, wait=30).json()
    assert job["result"]["results"][0]["title"] == "Ode to Joy"


def test_invalid_typed_notes_are_rejected(stack):
    assert post_query(stack, audio=None, notes="la").status_code == 400


def test_client_searches_typed_notes(owner):
    assert owner.search(notes=ODE_TO_JOY_NOTES).results[0].title == "Ode to Joy"


def test_client_searches_a_time_range(owner):
    assert owner.search(HUM, from_s=1, to_s=4.5).results[0].start_s > 0.5


def test_similar_songs_have_paths_only_for_the_owner(owner, guest, tmp_path):
    (tmp_path / "memo.wav").write_bytes(HUM)
    [memo] = owner.add(tmp_path / "memo.wav", kind="hum")
    try:
        [owner_match], [guest_match] = owner.similar(memo.id), guest.similar(memo.id)
    finally:
        owner.remove(memo.id)
    assert owner_match.title == TITLE
    assert owner_match.own_end_s > 4
    assert owner_match.path
    assert guest_match == replace(owner_match, path="")
