"""Syncing a server with a client's directories, and with its own music directory."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import requests
from services.stack import ServerStack, wait_until
from support import pruning_checks, tunebook_checks
from support.audio_files import encode_audio
from support.recordings import (
    MusicDirectory,
    count_statuses,
    encode_hum,
    encode_recording,
    move_file,
    retag_file,
    synthesize_recording,
)
from support.sync_model import run_sync_model

from humdex import SongNotFoundError
from humdex_client.remote.library import RemoteLibrary


@pytest.fixture(scope="module")
def server_directory(tmp_path_factory):
    return MusicDirectory(tmp_path_factory.mktemp("own").resolve())


@pytest.fixture(scope="module")
def stack(tmp_path_factory, server_directory):
    with ServerStack(tmp_path_factory.mktemp("stack"), music_folder=server_directory.path) as stack:
        yield stack


@pytest.fixture
def library(stack):
    with RemoteLibrary(stack.url, stack.token) as library:
        yield library
        for song in library.songs():
            library.remove(song.id)
        library.remove_pruned()
    # The next test syncs the same music.
    with closing(sqlite3.connect(stack.library / "catalogue.sqlite", timeout=30)) as database, database:
        database.execute("DELETE FROM tombstones")


def list_upload_names(stack):
    return sorted(path.name for path in stack.library.glob("uploads/*/*"))


def test_the_library_matches_a_model_of_the_client_directory(library, tmp_path_factory, stack):
    run_sync_model(library, tmp_path_factory, examples=6, shows_paths=False)
    assert list_upload_names(stack) == []


@pytest.mark.parametrize("check", tunebook_checks.CHECKS)
def test_tunebook_check_passes_on_a_server(library, music_directory, check):
    check(library, music_directory)
    library.forget(music_directory.path)


@pytest.mark.parametrize("check", pruning_checks.CHECKS)
def test_pruning_check_passes_on_a_server(library, music_directory, check):
    check(library, music_directory)
    library.forget(music_directory.path)


def test_a_guest_sees_no_pruned_song(library, stack, music_directory):
    song = pruning_checks.prune_labelled_song(library, music_directory)
    library.forget(music_directory.path)
    with RemoteLibrary(stack.url) as guest:
        assert guest.songs(pruned=True) == []
        with pytest.raises(SongNotFoundError):
            guest.song(song.id)


@pytest.mark.parametrize(("by_id", "expected_statuses"), [(True, [200, 409]), (False, [400, 400])])
def test_a_repeated_delete_removes_no_other_reference(
    library, stack, music_directory, by_id, expected_statuses
):
    song = library.merge(
        [library.add(music_directory.write_recording(seed, f"{seed}.mp3"))[0].id for seed in range(3)]
    )
    url = f"{stack.url}/v1/songs/{song.id}/references/{song.references[0].id if by_id else 1}"
    statuses = [requests.delete(url, headers=stack.auth, timeout=30).status_code for _ in range(2)]
    assert statuses == expected_statuses
    assert library.song(song.id).references == song.references[by_id:]


def test_a_file_is_uploaded_once_and_its_path_never(library, stack, music_directory, monkeypatch):
    bodies, send = [], requests.Session.send

    def record_body(session, request, **options):
        bodies.append(request.body if isinstance(request.body, bytes | None) else b"".join(request.body))
        return send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", record_body)
    path = music_directory.write_recording(1, "rip/Track 01.mp3")
    [added] = library.sync(music_directory.path).changes
    retag_file(move_file(path, music_directory.path / "Vinyl/1.mp3"), title="Lantern", album="Dawn")
    music_directory.write_recording(2, "rip/Track 01.mp3")
    assert count_statuses(library.sync(music_directory.path, prune=True)) == {
        "added": 1,
        "moved_and_retagged": 1,
    }
    assert [(song.id, song.title, song.album) for song in library.songs("vinyl")] == [
        (added.id, "Lantern", "Dawn")
    ]
    assert sum(encode_recording(1, "mp3")[-500:] in (body or b"") for body in bodies) == 1
    assert not any(bytes(music_directory.path.parent) in (body or b"") for body in bodies)
    assert list_upload_names(stack) == ["Track 01.mp3"] * 2


def test_a_cue_sheet_is_sent_with_its_file_and_splitting_preserves_the_upload(
    library, stack, music_directory
):
    music_directory.write_file(
        "disc.flac",
        encode_audio(np.append(synthesize_recording(1), synthesize_recording(2)), 16000, "flac", "flac"),
    )
    tracks = (f'TRACK 0{n} AUDIO\r\nTITLE "Part {n}"\r\nINDEX 01 00:0{6 * n - 6}:00\r\n' for n in (1, 2))
    music_directory.write_file("disc.cue", 'FILE "disc.wav" WAVE\r\n' + "".join(tracks))
    first, second = (change.id for change in library.sync(music_directory.path).changes)
    assert count_statuses(library.sync(music_directory.path)) == {"unchanged": 2}
    assert len(library.merge([first, second]).references) == 2
    split_song = library.split(first, reference=2)
    library.remove(first)
    wait_until(lambda: [match.id for match in library.search(encode_hum(2)).results] == [split_song.id])
    assert (split_song.title, list_upload_names(stack)) == ("Part 2", ["disc.flac"])
    assert len(library.clip(split_song.id, start_s=5).wav) == pytest.approx(2 * 32000, abs=200)


def test_a_changed_file_with_the_same_origin_updates_its_song(library, stack):
    def upload(seed, title):
        fields, files = (
            {"origin": "mine", "title": title},
            {"audio": ("a.mp3", encode_recording(seed, "mp3"))},
        )
        job = requests.post(
            f"{stack.url}/v1/songs", fields, files=files, headers=stack.auth, timeout=30
        ).json()
        return library._connection.wait_for_job(job["id"], stall_timeout_s=60)["results"][0]["id"]

    assert upload(1, "Draft") == upload(2, "Final")
    assert [(song.title, song.reference_count) for song in library.songs()] == [("Final", 2)]


def test_the_server_syncs_its_music_directory_without_copying_it(library, stack, server_directory):
    path = server_directory.write_recording(1, "a.mp3", title="Lantern")
    other_path = server_directory.write_recording(2, "b.mp3")
    [song] = wait_until(lambda: len(library.songs()) == 2 and library.songs("lantern"))
    moved_path = move_file(path, server_directory.path / "sub/a.mp3")
    wait_until(
        lambda: [match.path for match in library.search(encode_hum(1)).results[:1]] == [str(moved_path)]
    )
    with RemoteLibrary(stack.url) as guest:
        best_match = guest.search(encode_hum(1)).results[0]
        assert (best_match.id, best_match.path, guest.song(song.id).references[0].path) == (song.id, "", "")
    other_path.unlink()
    assert count_statuses(library.sync()) == {"missing": 1, "unchanged": 1}
    assert count_statuses(library.sync(prune=True)) == {"removed": 1, "unchanged": 1}
    assert (list_upload_names(stack), len(library.songs())) == ([], 1)
    moved_path.unlink()
    assert count_statuses(library.sync(prune=True)) == {"unreachable": 1}


def test_a_client_copy_is_uploaded_once_when_the_server_copy_is_missing(
    library, stack, server_directory, music_directory
):
    server_directory.write_recording(4, "stays.mp3")
    server_file = server_directory.write_recording(3, "theirs.mp3")
    library.sync()
    for name in ("mine.mp3", "twin.mp3"):
        music_directory.write_recording(3, name)
    assert (count_statuses(library.sync(music_directory.path)), list_upload_names(stack)) == (
        {"copied": 2},
        [],
    )
    server_file.unlink()
    library.sync()
    assert list_upload_names(stack) == ["mine.mp3"]


def test_a_client_cannot_name_a_server_path(stack, server_directory):
    for directory_prefix in (f"{server_directory.path}/", "/", ""):
        response = requests.get(
            f"{stack.url}/v1/places", {"within": directory_prefix}, headers=stack.auth, timeout=30
        )
        assert response.status_code == 400
    response = requests.post(f"{stack.url}/v1/sync?folder=/", headers=stack.auth, timeout=30)
    assert "no field 'folder'" in response.json()["error"]["message"]


def test_metadata_numbers_are_exact_over_http(library, music_directory):
    metadata = {"latitude": 51.507351, "values": [1e-7, 2**70]}
    music_directory.write_recording(0, "0.mp3")
    library.add(music_directory.path, metadata=metadata)
    assert library.search(encode_hum(0)).results[0].metadata == metadata


def test_forget_during_a_remote_sync_persists(library, music_directory):
    music_directory.write_recording(0, "0.mp3")
    library.sync(
        music_directory.path, progress=lambda done, total: done or library.forget(music_directory.path)
    )
    assert library.folders() == []
