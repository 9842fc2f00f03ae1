"""The routes of the library view: song totals, job filters and the classification of a directory."""

from base64 import b64encode

import pytest
import requests

TUNE = b"Tune:d=4,o=5,b=120:c,e,g,b,a,f,d,c6,c,g,e,a\n"


@pytest.fixture
def request_json(stack):
    def request_json(method, path, status=200, headers=None, **options):
        headers = stack.auth | (headers or {})
        response = requests.request(method, stack.url + path, headers=headers, timeout=40, **options)
        assert response.status_code == status, response.text
        return response.json()

    return request_json


def describe_files(heads):
    return [{"name": name, "head": b64encode(head).decode()} for name, head in heads.items()]


@pytest.mark.parametrize("selection", [{}, {"filter": "the"}, {"lacking": "file"}, {"lacking": "melody"}])
def test_each_page_of_songs_includes_the_total(request_json, selection):
    song_count = len(request_json("GET", "/v1/songs", params=selection | {"limit": 1000})["songs"])
    for paging in ({"limit": 1000}, {"limit": 1}, {"offset": 1}, {"offset": 5000}):
        assert request_json("GET", "/v1/songs", params=selection | paging)["total"] == song_count


def test_jobs_are_found_by_their_ids_or_their_key(request_json):
    def submit_song(key):
        return request_json("POST", "/v1/songs", 202, {"Idempotency-Key": key}, files={"audio": b"no tune"})[
            "id"
        ]

    def list_job_ids(**selection):
        return [job["id"] for job in request_json("GET", "/v1/jobs", params=selection)["jobs"]]

    first, second, third = (submit_song(letter * 16) for letter in "abc")
    assert list_job_ids(ids=f"{first},{third},{'0' * 32}") == [third, first]
    assert list_job_ids(key="b" * 16) == [second]
    assert list_job_ids(key="d" * 16) == list_job_ids(key="") == list_job_ids(ids="") == []
    for invalid_selection in ({"key": "short"}, {"ids": "\0"}, {"ids": first, "key": "a" * 16}):
        request_json("GET", "/v1/jobs", 400, params=invalid_selection)


def test_a_directory_listing_is_classified_like_add(request_json):
    cue_sheet = 'FILE "été.wav" WAVE\nTRACK 01 AUDIO\nINDEX 01 00:00:00\n'
    music_files = {"été.flac": b"", "other.mp3": b"", ".38 Special.mp3": b"", "phone.txt": TUNE}
    other_files = {
        "rip.cue": cue_sheet.encode("utf-16"),
        "a.jpg": TUNE,
        "._other.mp3": b"",
        "lyrics.txt": b"La la",
    }
    listing = {"files": describe_files(music_files | other_files), "subfolders": ["CD 1", ".git", "@eaDir"]}
    assert request_json("POST", "/v1/folders", json=listing) == {
        "files": [{"name": name, "cue_sheet": cue_sheet * (name == "été.flac")} for name in music_files],
        "subfolders": ["CD 1"],
        "ignored": [],
    }


@pytest.mark.parametrize(
    ("heads", "ignored_name", "reason"),
    [
        ({"waltz.mscz": b""}, "waltz.mscz", "Export the score"),
        ({".waltz.mp3": b""}, ".waltz.mp3", "hidden"),
        ({"disc.flac": b"", "disc.cue": b"REM\n" * 2**17}, "disc.flac", "larger than the limit"),
    ],
)
def test_skipped_music_is_listed_with_a_reason(request_json, heads, ignored_name, reason):
    response = request_json(
        "POST", "/v1/folders", json={"files": describe_files(heads | {"phone.txt": TUNE})}
    )
    [ignored_file] = response["ignored"]
    assert ignored_file["name"] == ignored_name
    assert reason in ignored_file["reason"]
    assert [file["name"] for file in response["files"]] == ["phone.txt"]


def test_a_listed_name_is_never_used_as_a_path(request_json, tmp_path):
    names = [str(tmp_path / "a.mp3"), "b\0.mp3", "歌" * 200 + ".mp3", "\udc80.mp3", "..", ""]
    listing = {
        "files": describe_files(dict.fromkeys(names, TUNE)),
        "subfolders": [str(tmp_path / "c"), "a.mp3"],
    }
    assert [file["name"] for file in request_json("POST", "/v1/folders", json=listing)["files"]] == names
    assert not list(tmp_path.iterdir())
    request_json("POST", "/v1/folders", 400, json={"files": [{"name": "a", "head": "not base 64"}]})
