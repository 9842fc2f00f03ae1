"""A server as applications use it: through `RemoteLibrary`, and through a generated OpenAPI client."""

import importlib
import inspect
import io
import subprocess
import sys
from types import SimpleNamespace

import pytest
import requests
from services.stack import build_environment
from support import app_checks, recordings

from humdex import InputError, Library, LibraryError, Source
from humdex_client import RemoteLibrary
from humdex_client.errors import ServerError
from humdex_services.settings import Settings, SettingsError


@pytest.fixture
def remote_library(stack):
    """A client of the shared server. Songs that the test adds are removed afterwards."""
    with RemoteLibrary(stack.url, stack.token) as library:
        initial_ids = {song.id for song in library.songs()}
        yield library
        for song_id in {song.id for song in library.songs()} - initial_ids:
            library.remove(song_id)


def test_the_client_has_the_interface_of_a_library():
    def get_signatures(library):
        methods = inspect.getmembers(library, inspect.isfunction)
        return {name: inspect.signature(method) for name, method in methods if not name.startswith("_")}

    local_signatures, remote_signatures = get_signatures(Library), get_signatures(RemoteLibrary)
    assert "search" in local_signatures
    assert {name: remote_signatures.get(name) for name in local_signatures} == local_signatures


def test_song_takes_its_documented_keyword(remote_library, stack):
    [song] = remote_library.songs(limit=1)
    with Library(stack.library) as embedded:
        assert remote_library.song(song_id=song.id) == embedded.song(song_id=song.id)


def test_merging_no_songs_raises_an_input_error(remote_library):
    with pytest.raises(InputError, match="at least two"):
        remote_library.merge([])


@pytest.mark.parametrize("check", app_checks.CHECKS)
def test_shared_app_check_passes_on_a_server(remote_library, music_directory, check):
    check(remote_library, music_directory)


def test_the_example_in_the_docs_runs_on_a_server(stack, remote_library, tmp_path):
    app_checks.run_documented_example(tmp_path, build_environment(server=stack.url, token=stack.token))
    assert remote_library.song(external_id="track-2").title == "Evening"


@pytest.mark.parametrize(
    ("request_parts", "message"),
    [
        ({"files": {"audio": b"x"}, "data": {"metadata": "[1]"}}, "JSON object"),
        ({"files": {"audio": b"x"}, "data": {"metadata": '{"a": NaN}'}}, "as JSON"),
        (
            {"files": {"audio": b"x"}, "data": {"metadata": '{"a":' * 9000 + "1" + "}" * 9000}},
            "levels deep",
        ),
        ({"files": {"audio": (None, b"x")}}, "file name"),
        ({"files": {"audio": (None, b"x" * 600_000)}}, "file name"),
    ],
)
def test_an_invalid_upload_gets_a_specific_error(stack, request_parts, message):
    response = requests.post(f"{stack.url}/v1/songs", headers=stack.auth, timeout=20, **request_parts)
    assert response.status_code == 400
    assert message in response.json()["error"]["message"]


def patch_similar(remote_library, monkeypatch, get_error):
    """Make `similar` return all songs, or raise `get_error(song_id, attempt_count)` if that is truthy."""
    songs, requested_ids = remote_library.songs(), []

    def find_similar(song_id, **_):
        requested_ids.append(song_id)
        if error := get_error(song_id, requested_ids.count(song_id) - 1):
            raise error
        return [SimpleNamespace(id=song.id, confidence=1) for song in songs]

    monkeypatch.setattr(remote_library, "similar", find_similar)
    return songs


@pytest.mark.parametrize("error", [ServerError("timed_out", "Too slow."), LibraryError("Too slow.")])
def test_groups_skip_a_song_whose_job_fails(remote_library, monkeypatch, caplog, error):
    first, second, *_ = remote_library.songs()
    songs = patch_similar(
        remote_library,
        monkeypatch,
        lambda song_id, attempt_count: (
            (song_id == first.id or (song_id, attempt_count) == (second.id, 0)) and error
        ),
    )
    assert remote_library.groups() == [songs]
    [warning] = caplog.messages
    assert (first.id in warning, "Too slow." in warning) == (True, True)


def test_groups_fail_when_every_job_does(remote_library, monkeypatch):
    patch_similar(remote_library, monkeypatch, lambda *_: ServerError("timed_out", "Too slow."))
    with pytest.raises(ServerError, match="Too slow"):
        remote_library.groups()


def test_groups_skip_a_concurrently_removed_song(remote_library, music_directory, monkeypatch):
    path = music_directory.write_file("a.rtttl", app_checks.build_rtttl(1))
    remote_library.add(Source(path, title=f"Version {number}") for number in range(3))
    first, removed, last = songs = remote_library.songs("version")
    with monkeypatch.context() as patched:
        patched.setattr(remote_library, "songs", lambda: songs)
        assert remote_library.groups(
            progress=lambda done, _: done == 1 and remote_library.remove(removed.id)
        ) == [[first, last]]


def test_a_generated_client_adds_searches_and_fetches_a_clip(stack, remote_library, tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("post_hooks: []")
    generator_command = [sys.executable, "-m", "openapi_python_client", "generate", "--fail-on-warning"]
    options = ["--meta", "none", "--config", "config.yaml", "--output-path", "generated"]
    subprocess.run(
        [*generator_command, *options, "--url", f"{stack.url}/openapi.json"], cwd=tmp_path, check=True
    )
    monkeypatch.syspath_prepend(tmp_path)
    package, models, types = (
        importlib.import_module(f"generated{part}") for part in ("", ".models", ".types")
    )

    def call_operation(operation, *arguments, **options):
        route = importlib.import_module(f"generated.api.default.{operation}")
        return route.sync(*arguments, client=client, **options)

    with package.AuthenticatedClient(stack.url, stack.token, timeout=40) as client:
        song = types.File(io.BytesIO(recordings.encode_recording(52, "wav")), "song.wav")
        form = models.SubmitSongSongForm(audio=song, external_id="made", metadata='{"n": 1}')
        [added] = call_operation(
            "show_job", call_operation("submit_song", body=form).id, wait=30
        ).result.results
        hum = types.File(io.BytesIO(recordings.encode_hum(52)), "hum.wav")
        match = call_operation(
            "submit_query", body=models.SubmitQueryQueryForm(audio=[hum], wait=30)
        ).result.results[0]
        assert (match.id, match.external_id, match.metadata.to_dict()) == (added.id, "made", {"n": 1})
        clip = call_operation("play_clip", match.id, start_s=match.start_s)
        assert clip.payload.read() == remote_library.clip(match.id, start_s=match.start_s).wav
        assert call_operation("play_clip", "unknown").error.code == "song_not_found"


def test_allowed_origins_are_normalized_like_an_origin_header():
    origins = "HTTPS://Example.org:443/, http://localhost:3000,http://[::1]:80"
    assert Settings(allowed_origins=origins).origins == [
        "https://example.org",
        "http://localhost:3000",
        "http://[::1]",
    ]
    for invalid_origin in ("*", "null", "example.org", "https://*.example.org", "https://example.org/app"):
        with pytest.raises(SettingsError, match="HUMDEX_ALLOWED_ORIGINS"):
            Settings(allowed_origins=invalid_origin)
