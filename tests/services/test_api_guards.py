"""Tokens, CORS and limits, on a real Redis with no workers, so that jobs stay queued."""

import io
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import redis
import requests
from services.stack import ServerStack, wait_until
from support import recordings

from humdex import Library
from humdex.audio.wav import encode_wav
from humdex.core.errors import LibraryError, OutageError
from humdex_services.api import app as app_module
from humdex_services.api.access import Access

API_THREADS = 3


@pytest.fixture(scope="module")
def api_stack(private_environment, tmp_path_factory):
    directory = tmp_path_factory.mktemp("idle")
    options = {"api_processes": 1, "api_threads": API_THREADS, "open_search": True}
    with ServerStack(directory, services=["redis", "api"], demo=True, **options) as stack:
        yield stack


@pytest.fixture
def create_client(api_stack, monkeypatch):
    """A factory of test clients for an in-process app with changed settings. No `host` is bound."""
    with redis.Redis.from_url(api_stack.settings.redis_url) as connection:
        connection.flushall()
    managers = []
    jobs_class = app_module.JobManager
    monkeypatch.setattr(
        app_module, "JobManager", lambda connections: managers.append(jobs_class(connections)) or managers[-1]
    )
    yield lambda **changes: app_module.create_app(replace(api_stack.settings, **changes)).test_client()
    for jobs in managers:
        jobs.close()


def build_auth_headers(token):
    return {"Authorization": f"Bearer {token}"}


def post_audio(client, path, headers=None, size_bytes=10):
    return client.post(path, data={"audio": (io.BytesIO(b"x" * size_bytes), "a.wav")}, headers=headers)


def test_each_route_needs_its_token(create_client, api_stack):
    client = create_client(open_search=False)
    open_routes = {operation.path for operation in app_module.OPERATIONS if operation.access == Access.PUBLIC}
    assert open_routes == {"/healthz", "/openapi.json"}
    allowed_operations = set()
    for operation in app_module.OPERATIONS:
        if operation.path not in open_routes:
            request = {"method": operation.method, "path": operation.path}
            for headers in (
                None,
                build_auth_headers("wrong"),
                build_auth_headers(""),
                build_auth_headers("é"),
                {"Authorization": api_stack.token},
            ):
                assert client.open(**request, headers=headers).status_code == 401
            if (
                client.open(
                    **request, headers=build_auth_headers(api_stack.settings.search_token)
                ).status_code
                != 403
            ):
                allowed_operations.add(operation.name)
    read_operations = {"list_songs", "show_song", "show_stats", "show_metrics", "show_server", "play_clip"}
    assert allowed_operations == read_operations | {
        "submit_query",
        "submit_similar",
        "show_job",
        "cancel_job",
    }


def test_a_guest_can_play_half_of_a_recording_and_the_owner_all(api_stack, create_client, tmp_path):
    (path := tmp_path / "song.wav").write_bytes(
        encode_wav(recordings.synthesize_recording(1, seconds=30), 16000)
    )
    guest, client = build_auth_headers(api_stack.settings.search_token), create_client()

    def get_clip_sounds(headers=None):
        clips = (f"/v1/songs/{song.id}/clip?start_s={start_s}" for start_s in (0, 18))
        return [client.get(clip, headers=headers).headers["Humdex-Sound"] for clip in clips]

    with Library(api_stack.library) as library:
        [song] = library.add(path, kind="song")
        assert get_clip_sounds(guest) == ["recording", "tone"]
        assert get_clip_sounds(api_stack.auth) == ["recording"] * 2
        assert get_clip_sounds() == ["recording", "tone"]
        with redis.Redis.from_url(api_stack.settings.redis_url) as connection:
            connection.flushall()  # As a restart does.
        assert client.get(f"/v1/songs/{song.id}/clip?start_s=18").headers["Humdex-Sound"] == "tone"
        library.extract_again(song.id, extractor="wavelet")
        assert (
            client.get(f"/v1/songs/{song.id}/clip?start_s=18", headers=guest).headers["Humdex-Sound"]
            == "tone"
        )
        library.remove(song.id)


def test_open_search_allows_queries_but_no_writes(create_client):
    client = create_client(host="0.0.0.0", open_search=True, allowed_hosts="hum.example")
    for host, status in (("nas.local", 202), ("hum.example", 202), ("other.example", 403)):
        assert post_audio(client, "/v1/queries", {"Host": host}).status_code == status
    assert post_audio(client, "/v1/songs").status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 202),
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, 202),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
    ],
)
def test_open_search_rejects_cross_site_requests(create_client, headers, status):
    assert post_audio(create_client(), "/v1/queries", headers).status_code == status


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
@pytest.mark.parametrize("peer_address", ["127.0.0.1", "::1", "192.0.2.1"])
@pytest.mark.parametrize("open_search", [False, True])
def test_only_open_search_admits_a_caller_without_a_token(create_client, host, peer_address, open_search):
    client = create_client(host=host, open_search=open_search)
    response = client.get("/v1/songs", environ_base={"REMOTE_ADDR": peer_address})
    assert response.status_code == (200 if open_search else 401)


def test_a_callers_address_never_reaches_redis(create_client, api_stack):
    create_client().get("/v1/songs", environ_base={"REMOTE_ADDR": "192.0.2.1"})
    with redis.Redis.from_url(api_stack.settings.redis_url) as connection:
        [counter] = connection.keys("humdex:rate:*")
    assert b"192.0.2.1" not in counter


def test_the_rate_limit_is_per_address(create_client):
    client = create_client(requests_per_minute=1)
    addresses = "192.0.2.1", "192.0.2.1", "192.0.2.2"
    responses = [client.get("/v1/songs", environ_base={"REMOTE_ADDR": address}) for address in addresses]
    assert [response.status_code for response in responses] == [200, 429, 200]


def test_a_guest_sees_no_paths_and_no_jobs_of_others(create_client, api_stack, monkeypatch):
    client = create_client()
    song = f"/v1/songs/{client.get('/v1/songs').json['songs'][0]['id']}"
    for path in (song, "/v1/stats"):
        assert '"/' in client.get(path, headers=api_stack.auth).text
        assert '"/' not in client.get(path).text
    job = post_audio(client, "/v1/songs", api_stack.auth).location
    assert client.get(job).status_code == client.delete(job).status_code == 404
    assert client.delete(job, headers=api_stack.auth).json["state"] == "canceled"

    for error_type, status, code in (
        (LibraryError, 500, "library_error"),
        (ValueError, 500, "internal_error"),
        (OutageError, 503, "unavailable"),
    ):

        def raise_error(_jobs, error_type=error_type):
            raise error_type(f"Cannot use {api_stack.library}")

        monkeypatch.setattr("humdex_services.jobs.connections.Connections.read_stats", raise_error)
        response = client.get("/v1/stats")
        assert (response.status_code, response.json["error"]["code"]) == (status, code)
        assert str(api_stack.library) not in response.text


def test_an_idempotency_key_is_scoped_to_its_caller(create_client, api_stack):
    client, key = create_client(max_queued_queries=1), {"Idempotency-Key": "k" * 16}
    first, repeat, owner_response = (
        post_audio(client, "/v1/queries", headers) for headers in (key, key, key | api_stack.auth)
    )
    assert first.json["id"] == repeat.json["id"] != owner_response.json["id"]
    assert [client.delete(first.location).json["state"] for _ in range(2)] == ["canceled"] * 2
    assert client.get(post_audio(client, "/v1/queries", key).location).json["state"] == "canceled"
    assert not list(api_stack.library.glob(f"server/hums/{first.json['id']}*"))
    assert (
        "at least 16" in post_audio(client, "/v1/queries", {"Idempotency-Key": "1"}).json["error"]["message"]
    )


def test_an_unprocessed_guest_query_expires_and_frees_its_queue_slot(create_client):
    client = create_client(max_queued_queries=1, query_deadline_s=0.1, lease_s=0.2)
    assert (
        client.get(f"{post_audio(client, '/v1/queries').location}?wait=30").json["error"]["code"]
        == "timed_out"
    )
    assert post_audio(client, "/v1/queries").status_code == 202


def test_upload_limits(create_client, api_stack):
    client = create_client(max_query_bytes=1000, max_upload_bytes=2000)
    assert post_audio(client, "/v1/queries", size_bytes=1000).status_code == 202
    assert post_audio(client, "/v1/queries", size_bytes=1001).json["error"]["code"] == "too_large"
    job = post_audio(client, "/v1/songs", api_stack.auth, 2000).location
    client.delete(job, headers=api_stack.auth)
    assert post_audio(client, "/v1/songs", api_stack.auth, 200_000).status_code == 413


@pytest.mark.parametrize(("setting", "status"), [("queries_per_minute", 429), ("max_queued_queries", 503)])
def test_rate_and_queue_limits_send_retry_after(create_client, setting, status):
    client = create_client(**{setting: 2})
    responses = [post_audio(client, "/v1/queries") for _ in range(3)]
    assert [response.status_code for response in responses] == [202, 202, status]
    assert 0 < int(responses[-1].headers["Retry-After"]) <= 61


@pytest.mark.parametrize(("passages", "status"), [(4, 202), (5, 429), (24, 429)])
def test_each_passage_of_a_similar_request_counts_as_a_query(create_client, passages, status):
    client = create_client(queries_per_minute=5)
    song_id = client.get("/v1/songs").json["songs"][0]["id"]
    assert client.post(f"/v1/songs/{song_id}/similar?passages={passages}").status_code == 202
    assert post_audio(client, "/v1/queries").status_code == status


def test_a_json_body_has_the_text_size_limit(create_client, api_stack):
    assert (
        create_client().post("/v1/songs", json={"title": "x" * 2**17}, headers=api_stack.auth).status_code
        == 413
    )


def test_a_guest_cannot_exhaust_the_rate_limit_of_the_owner(create_client, api_stack):
    client = create_client(queries_per_minute=1, requests_per_minute=1)
    assert [post_audio(client, "/v1/queries").status_code for _ in range(2)] == [202, 429]
    assert [client.get("/v1/songs").status_code for _ in range(2)] == [200, 429]
    assert post_audio(client, "/v1/queries", api_stack.auth).status_code == 202
    assert client.get("/v1/songs", headers=api_stack.auth).status_code == 200


@pytest.mark.parametrize(("path", "status"), [("/v1/songs", b"401"), ("/v1/queries", b"413")])
def test_a_request_is_rejected_before_its_body_is_read(api_stack, path, status):
    with socket.create_connection(("127.0.0.1", api_stack.settings.port), timeout=10) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2**30}\r\n"
            "Content-Type: multipart/form-data; boundary=b\r\n\r\n".encode()
        )
        assert connection.recv(100).split()[1] == status


def test_long_polls_leave_threads_free(api_stack):
    job_id = requests.post(f"{api_stack.url}/v1/queries", files={"audio": b"x"}, timeout=10).json()["id"]
    job = f"{api_stack.url}/v1/jobs/{job_id}"
    with ThreadPoolExecutor(2 * API_THREADS) as pool:
        polls = [pool.submit(requests.get, f"{job}?wait=30", timeout=20) for _ in range(2 * API_THREADS)]
        wait_until(lambda: sum(poll.done() for poll in polls) == len(polls) - 1, 15)
        requests.delete(job, timeout=10)
    assert sorted(poll.result().json()["state"] for poll in polls)[:2] == ["canceled", "queued"]


def test_a_suspended_redis_gives_503_and_logs_no_token(api_stack):
    os.kill(api_stack.get_pid("redis"), signal.SIGSTOP)
    try:
        for path in ("/v1/queries", "/v1/songs"):
            response = requests.post(
                api_stack.url + path, files={"audio": b"x"}, headers=api_stack.auth, timeout=10
            )
            assert (response.status_code, response.json()["error"]["code"]) == (503, "unavailable")
            assert response.headers["Retry-After"]
        assert "humdex_redis_up 0.0" in requests.get(f"{api_stack.url}/metrics", timeout=10).text
    finally:
        os.kill(api_stack.get_pid("redis"), signal.SIGCONT)
    assert api_stack.token not in api_stack.get_log()


def test_an_empty_token_is_rejected_under_open_search(create_client):
    assert create_client(open_search=True).get("/v1/songs", headers={"Authorization": ""}).status_code == 401


def test_only_an_allowed_origin_passes_cors_and_it_gains_no_access(create_client):
    def request_from_origin(client, origin, method="GET", path="/v1/songs"):
        response = client.open(
            path, method=method, headers={"Origin": origin, "Sec-Fetch-Site": "cross-site"}
        )
        return response.status_code, response.access_control_allow_origin

    allowed_origin = "https://app.example"
    assert [
        request_from_origin(create_client(), allowed_origin, method) for method in ("GET", "OPTIONS")
    ] == [(403, None), (200, None)]
    client = create_client(allowed_origins=allowed_origin)
    assert request_from_origin(client, allowed_origin) == (200, allowed_origin)
    assert request_from_origin(client, allowed_origin, "DELETE", "/v1/songs/x") == (401, allowed_origin)
    assert (
        request_from_origin(client, f"{allowed_origin}.example")
        == request_from_origin(client, "null")
        == (403, None)
    )
    assert request_from_origin(
        create_client(allowed_origins=allowed_origin, open_search=False), allowed_origin
    ) == (401, allowed_origin)
    assert "Origin" in client.get("/v1/songs").vary
