"""Requests whose response is lost take effect once, and the client reports their actual outcome."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
from redis import Redis
from services.lossy_proxy import lossy_proxy

from humdex import Library
from humdex.core.errors import InputError, SongNotFoundError
from humdex.demo.hum import synthesize_demo_hum
from humdex_client.errors import ServerNotReachedError
from humdex_client.remote import connection
from humdex_client.remote.library import RemoteLibrary

TITLE, HUM = synthesize_demo_hum()
NOTES = "c,g,d,a,e,b,f,c6,g,d,a,e"
for_each_failure_mode = pytest.mark.parametrize("failure_mode", ["hang up", "answer 502", "resend"])


@pytest.fixture
def proxy(stack):
    with lossy_proxy(stack.settings.port) as proxy:
        yield proxy


@pytest.fixture
def remote_library(stack, proxy):
    with RemoteLibrary(proxy.url, stack.token) as library:
        yield library


@pytest.fixture
def library(stack):
    """The server's library. Songs that the test adds are removed afterwards."""
    with Library(stack.library) as library:
        initial_ids = {song.id for song in library.songs()}
        yield library
        for song_id in {song.id for song in library.songs()} - initial_ids:
            library.remove(song_id)


@pytest.fixture
def add_reference(library, tmp_path):
    def add_rtttl(tempo_bpm):
        path = tmp_path / f"{tempo_bpm}.rtttl"
        path.write_text(f":d=4,o=5,b={tempo_bpm}:{NOTES}")
        return library.add(path, title="Many versions")[0].id

    return add_rtttl


@pytest.fixture
def song(library, add_reference):
    [song_id] = {add_reference(tempo_bpm) for tempo_bpm in (100, 112, 125, 140)}
    return library.song(song_id)


def list_job_ids(stack):
    jobs = requests.get(f"{stack.url}/v1/jobs?limit=1000", headers=stack.auth, timeout=10).json()["jobs"]
    with Redis.from_url(stack.settings.redis_url) as redis:
        return {job["id"] for job in jobs} | set(redis.keys("humdex:query:*"))


@contextmanager
def expect_one_job_despite_lost_response(stack, proxy, path):
    """Lose the response to the block's POST to `path`, and assert that the block starts exactly one job."""
    initial_ids = list_job_ids(stack)
    proxy.drop_response(f"POST {path}")
    yield
    assert proxy.remaining_drops == 0
    assert len(list_job_ids(stack) - initial_ids) == 1
    assert not list(stack.library.glob("server/hums/*"))


@for_each_failure_mode
def test_reference_is_removed_once(remote_library, proxy, library, song, failure_mode):
    first, second, *other_references = song.references
    proxy.drop_response("DELETE", failure_mode)
    assert remote_library.remove(song.id, reference=2).references == (second,)
    assert library.song(song.id).references == (first, *other_references)


@for_each_failure_mode
def test_song_is_removed_once(remote_library, proxy, song, failure_mode):
    proxy.drop_response("DELETE", failure_mode)
    assert remote_library.remove(song.id).references == song.references
    with pytest.raises(SongNotFoundError):
        remote_library.remove(song.id)


def test_retried_removal_preserves_a_concurrently_added_reference(
    remote_library, proxy, library, song, add_reference
):
    first, _, third, fourth = song.references
    proxy.drop_response("DELETE", on_drop=lambda: add_reference(160))
    remote_library.remove(song.id, reference=2)
    assert library.song(song.id).references[:-1] == (first, third, fourth)


def test_last_reference_is_removed_once(remote_library, proxy, library, song):
    proxy.drop_response("DELETE")
    remote_library.remove(song.id, reference=4)  # The retry finds no reference 4.
    with pytest.raises(InputError, match="no reference 4"):
        remote_library.remove(song.id, reference=4)
    assert library.song(song.id).references == song.references[:3]


def test_renumbered_reference_is_removed_by_its_id(remote_library, library, song, monkeypatch):
    library.remove(song.id, reference=1)
    monkeypatch.setattr(remote_library._backend, "get_song", lambda _: song)
    assert remote_library.remove(song.id, reference=2).references == song.references[1:2]
    assert library.song(song.id).references == song.references[2:]


def test_song_is_added_once(stack, remote_library, proxy, library, tmp_path):
    (tmp_path / "once.rtttl").write_text(f"Once:d=4,o=5,b=90:{NOTES}")
    with expect_one_job_despite_lost_response(stack, proxy, "/v1/songs"):
        [result] = remote_library.add(tmp_path / "once.rtttl")
    assert result.status == "added"


def test_query_is_run_once(stack, remote_library, proxy):
    with expect_one_job_despite_lost_response(stack, proxy, "/v1/queries"):
        assert remote_library.search(HUM).results[0].title == TITLE


def test_confirmed_hum_is_stored_once(stack, remote_library, proxy, add_reference):
    song_id = add_reference(90)
    with expect_one_job_despite_lost_response(stack, proxy, "/v1/songs"):
        assert remote_library.keep_hum(song_id, HUM).status == "added"


def test_check_is_run_once(stack, remote_library, proxy):
    with expect_one_job_despite_lost_response(stack, proxy, "/v1/check"):
        assert remote_library.check().ok


def test_reindex_is_run_once(stack, remote_library, proxy, library):
    with expect_one_job_despite_lost_response(stack, proxy, "/v1/reindex"):
        assert remote_library.reindex().songs == len(library.songs())


def test_retried_edit_returns_the_stored_song(remote_library, proxy, library, add_reference):
    song_id = add_reference(90)
    proxy.drop_response("PATCH")
    assert remote_library.edit(song_id, title="Edited") == library.song(song_id)


@pytest.mark.parametrize("path", ["/v1/songs", "/v1/queries", "/v1/check"])
def test_concurrent_duplicate_requests_share_one_job(stack, library, path):
    headers, initial_ids = stack.auth | {"Idempotency-Key": secrets.token_hex(16)}, list_job_ids(stack)
    files = {"audio": HUM if path == "/v1/queries" else f"Overlap:d=4,o=5,b=90:{NOTES}"}
    files = None if path == "/v1/check" else files
    with ThreadPoolExecutor(6) as pool:
        responses = pool.map(
            lambda _: requests.post(stack.url + path, files=files, headers=headers, timeout=30), range(6)
        )
        [location] = {response.headers["Location"] for response in responses}
    job = requests.get(f"{stack.url}{location}?wait=30", headers=stack.auth, timeout=40).json()
    assert (job["state"], len(list_job_ids(stack) - initial_ids)) == ("succeeded", 1)
    assert not list(stack.library.glob("server/hums/*"))


@pytest.mark.parametrize("failure_mode", ["hang up", "answer 502"])
def test_removal_timeout_reports_an_unknown_outcome(remote_library, proxy, song, monkeypatch, failure_mode):
    monkeypatch.setattr(connection, "OUTAGE_TIMEOUT_S", 0)
    proxy.drop_response("DELETE", failure_mode)
    with pytest.raises(ServerNotReachedError, match="not known whether the server made the change"):
        remote_library.remove(song.id, reference=2)


@pytest.mark.parametrize("failure_mode", ["hang up", "answer 502"])
def test_polling_timeout_reports_that_the_job_was_accepted(remote_library, proxy, monkeypatch, failure_mode):
    monkeypatch.setattr(connection, "OUTAGE_TIMEOUT_S", 0)
    proxy.drop_response("GET /v1/jobs", failure_mode)
    with pytest.raises(ServerNotReachedError, match="was accepted, and its outcome is not known"):
        remote_library.check()
