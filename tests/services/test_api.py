"""The routes of a real server, validated against its OpenAPI document."""

import json
import re
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.ingest.tunes import read_tunes

RINGTONE = b":d=4,o=5,b=120:c,e,g,b,a,f,d,c6,c,g,e,a\n"


def list_operations(document):
    return {(method.upper(), path) for path, item in document["paths"].items() for method in item}


def forbid_extra_fields(schema):
    """Return `schema` with additional properties forbidden."""
    return schema | {"additionalProperties": False}


@pytest.fixture
def api(stack):
    """A function that calls a route and validates the response against the OpenAPI document."""
    document = requests.get(f"{stack.url}/openapi.json", timeout=10).json()
    components = {
        "schemas": {name: forbid_extra_fields(s) for name, s in document["components"]["schemas"].items()}
    }

    def send_request(method, path, id="", status=200, number=1, **options):
        url = stack.url + re.sub("{.*}", id, path.replace("{number}", str(number)))
        response = requests.request(method, url, headers=stack.auth, timeout=40, **options)
        assert response.status_code == status, response.text
        responses = document["paths"][path][method.lower()]["responses"]
        (media_type, content), *_ = responses[str(status) if response.ok else "default"]["content"].items()
        assert response.headers["Content-Type"].startswith(media_type)
        body = response.json() if media_type == "application/json" else response.text
        jsonschema.validate(body, content["schema"] | {"components": components})
        send_request.uncalled_operations.discard((method, path))
        return body

    send_request.uncalled_operations = list_operations(document)
    return send_request


def test_the_openapi_document_lists_every_route(stack):
    script = """
import sys
from humdex_services.api.app import create_app
from humdex_services.settings import Settings
app = create_app(settings := Settings.from_env())
headers = {"Authorization": f"Bearer {settings.search_token}"}
for path in ("/v1/songs", "/v1/stats", "/metrics"):
    assert app.test_client().get(path, headers=headers).status_code == 200
assert "numba" not in sys.modules
for rule in app.url_map.iter_rules():
    if not rule.endpoint.startswith("page."):
        print(*rule.methods - {"HEAD", "OPTIONS"}, rule.rule.replace("<", "{").replace(">", "}"))
"""
    routes = subprocess.check_output(
        [sys.executable, "-c", script], env=stack.environment, text=True, timeout=60
    )
    document = requests.get(f"{stack.url}/openapi.json", timeout=10).json()
    assert {tuple(line.split()) for line in routes.splitlines()} == list_operations(document)


def test_every_route_responds_as_documented(api):
    def run_job(path, **options):
        job_id = api("POST", path, status=202, **options)["id"]
        return api("GET", "/v1/jobs/{job_id}", job_id, params={"wait": 30})

    tune = read_tunes(TUNES_PATH, None)[0]
    hum = encode_wav(synthesize_hum(tune.lines[0].melody, transpose=-20, tempo_ratio=1.1), 16000)
    matches = run_job("/v1/queries", files={"audio": hum}, data={"top": 1, "overlays": "true"})["result"][
        "results"
    ]
    assert [match["title"] for match in matches] == [tune.title]
    too_long = encode_wav(np.zeros(8000 * 61, np.float32), 8000)
    assert run_job("/v1/queries", files={"audio": too_long})["error"]["code"] == "bad_input"

    job = run_job("/v1/songs", files={"audio": ("../../Étude.rtttl", RINGTONE)}, data={"artist": "<b>"})
    [added] = job["result"]["results"]
    assert (added["path"], added["title"], added["artist"]) == ("Étude.rtttl", "Étude", "<b>")
    assert api("GET", "/v1/jobs", params={"state": "succeeded", "limit": 1})["jobs"] == [job]
    assert api("DELETE", "/v1/jobs/{job_id}", job["id"]) == job
    song = ("/v1/songs/{song_id}", added["id"])
    lookup = {"sha256": api("GET", *song)["references"][0]["sha256"], "name": "Étude.rtttl"}
    assert api("POST", "/v1/lookups", json=lookup)["results"][0]["id"] == added["id"]
    assert api("PATCH", *song, json={"title": "Study"})["title"] == "Study"
    assert [s["id"] for s in api("GET", "/v1/songs", params={"filter": "study <b>"})["songs"]] == [
        added["id"]
    ]
    hum_results = run_job("/v1/songs/{song_id}/hums", id=added["id"], files={"audio": hum})["result"][
        "results"
    ]
    assert [(result["status"], result["title"]) for result in hum_results] == [("added", "Study")]
    reference = ("/v1/songs/{song_id}/references/{number}", added["id"])
    split_song = api("POST", f"{reference[0]}/split", added["id"], number=2)
    assert (
        len(
            api("POST", "/v1/songs/{song_id}/merge", added["id"], json={"ids": [split_song["id"]]})[
                "references"
            ]
        )
        == 2
    )
    [copy] = api("POST", "/v1/places", json=lookup | {"origin": "mine", "within": "ab/cd/"})["results"]
    [file_location] = api("GET", "/v1/places", params={"within": "ab/"})["places"]
    assert (copy["id"], file_location["where"]) == (added["id"], "mine")
    api("PATCH", "/v1/places", json={"keys": [file_location["key"]], "presence": "missing"})
    [change] = api("POST", "/v1/places/missing", json={"keys": [file_location["key"]]})["changes"]
    assert change["status"] == "copy_gone"
    assert "HUMDEX_MUSIC_FOLDER" in api("POST", "/v1/sync", status=400)["error"]["message"]
    hum_id = api("GET", *song)["references"][1]["id"]
    assert [removed["kind"] for removed in api("DELETE", *reference, number=hum_id)["references"]] == ["hum"]
    assert api("DELETE", "/v1/pruned") == {"songs": [], "reference_count": 0}
    for invalid_number in (1, 2, 0, "two"):
        response = api("DELETE", *reference, number=invalid_number, params={"reference_count": 1}, status=400)
        assert response["error"]["code"] == "bad_input"
    assert api("GET", "/v1/songs/{song_id}/clip", added["id"]).startswith("RIFF")
    api("DELETE", *song)
    assert api("GET", *song, status=404)["error"]["code"] == "song_not_found"

    assert run_job("/v1/check")["result"]["problems"] == []
    assert run_job("/v1/reindex")["result"]["songs"] == api("GET", "/v1/stats")["songs"]
    for path in ("/healthz", "/openapi.json", "/metrics", "/v1/server"):
        api("GET", path)
    assert api("POST", "/v1/folders", json={"files": [{"name": "a.mp3"}]})["files"]
    similar_job = api(
        "POST",
        "/v1/songs/{song_id}/similar",
        api("GET", "/v1/songs")["songs"][0]["id"],
        202,
        params={"wait": 30},
    )
    assert similar_job["result"]["partial"] is False
    assert not api.uncalled_operations


@pytest.mark.parametrize("job_id", ["0" * 32, "nonsense"])
@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_an_unknown_job_is_404(api, method, job_id):
    assert api(method, "/v1/jobs/{job_id}", job_id, status=404)["error"]["code"] == "job_not_found"


@pytest.mark.parametrize(
    ("method", "path", "options", "expected_message"),
    [
        ("POST", "/v1/queries", {}, "field `audio`"),
        ("POST", "/v1/queries", {"files": {"audio": b"x"}, "data": {"top": "0"}}, "top must be"),
        (
            "POST",
            "/v1/queries",
            {"files": {"audio": b"x"}, "data": {"method": "luck"}},
            "method: 'luck' is not one of 'best'",
        ),
        ("POST", "/v1/queries", {"files": [("audio", b"x")] * 5}, "from 1 to 4 files"),
        ("POST", "/v1/queries", {"files": {"audio": b"x"}, "data": {"hint": "a" * 501}}, "over the limit"),
        ("POST", "/v1/queries", {"json": {"audio": "UklGRg=="}}, "`notes`, or from 1 to 4 files"),
        ("POST", "/v1/queries", {"json": {"notes": ["E", "F"]}}, "notes must be a string"),
        ("POST", "/v1/queries", {"json": ["E E F G G F E D"]}, "JSON object"),
        ("POST", "/v1/queries", {"json": {"notes": "CDEFGA", "listening": "\ud800" * 16}}, "JSON object"),
        ("POST", "/v1/queries", {"data": '{"notes": "CDEFGA", "to_s": Infinity}'}, "JSON object"),
        ("POST", "/v1/songs/{song_id}/similar", {"json": {"passages": 0}}, "passages must be"),
        ("POST", "/v1/songs/{song_id}/similar", {"data": {"tpo": "1"}}, "no field 'tpo'"),
        ("POST", "/v1/songs", {"files": {"audio": b"x", "cover": b"x"}}, "no field 'cover'"),
        ("POST", "/v1/songs", {"files": {"audio": b"x", "title": b"x" * 2**17}}, "'title' is too long"),
        ("POST", "/v1/songs/{song_id}/similar", {"files": {"audio": b"x"}}, "no field 'audio'"),
        ("POST", "/v1/queries", {"json": {"notes": "CDEFGA"}, "params": {"notes": "C"}}, "given twice"),
        ("GET", "/v1/songs", {"params": {"filter": ["a", "b"]}}, "'filter' is given twice"),
        (
            "PATCH",
            "/v1/songs/{song_id}",
            {"json": {"title": "A"}, "params": {"titel": "B"}},
            "no field 'titel'",
        ),
        ("DELETE", "/v1/songs/{song_id}", {"params": {"dry_run": "true"}}, "no field 'dry_run'"),
        ("POST", "/v1/sync", {"data": "dry_run=true"}, "a form or a JSON object"),
        ("POST", "/v1/sync", {"json": {"dryrun": True}}, "no field 'dryrun'"),
        ("POST", "/v1/songs", {"json": {"path": "tune.mid"}}, "field `audio`"),
        ("POST", "/v1/songs", {"files": {"audio": b"x"}, "data": {"titel": "A"}}, "no field 'titel'"),
        ("POST", "/v1/songs", {"files": {"audio": b"x"}, "data": {"title": "A" * 501}}, "over the limit"),
        ("POST", "/v1/lookups", {"json": {}}, "missing required field `sha256`"),
        ("GET", "/v1/songs", {"params": {"offset": "many"}}, "offset"),
        ("GET", "/v1/jobs/{job_id}", {"params": {"wait": "nan"}}, "wait must be"),
        ("PATCH", "/v1/songs/{song_id}", {"json": {"title": 7}}, "must be a string"),
        ("PATCH", "/v1/songs/{song_id}", {"data": "[" * 5000}, "JSON object"),
    ],
)
def test_bad_input_is_named_in_the_error(api, method, path, options, expected_message):
    assert expected_message in api(method, path, "id", status=400, **options)["error"]["message"]


@pytest.mark.parametrize(
    "encode_fields",
    [
        lambda fields: {"json": fields},
        lambda fields: {"data": json.dumps(fields)},
        lambda fields: {"data": fields},
    ],
)
def test_fields_may_be_sent_as_json_or_as_a_form(api, encode_fields):
    fields = {"notes": "E E F G G F E D C C D E", "top": 1, "wait": 30}
    [best_match] = api("POST", "/v1/queries", status=202, **encode_fields(fields))["result"]["results"]
    assert api("POST", "/v1/songs/{song_id}/similar", best_match["id"], 202, **encode_fields({"wait": 30}))[
        "result"
    ]


def test_a_field_may_be_a_file_part_or_beside_a_json_body(api):
    metadata = "blob", '{"é": 1}', "application/json"
    files = {"audio": ("a.rtttl", "Part:d=4,o=5,b=99:c,g,e,a,f,d,b,c,a,e,g,d"), "metadata": metadata}
    job = api("POST", "/v1/songs", status=202, files=files)
    [added] = api("GET", "/v1/jobs/{job_id}", job["id"], params={"wait": 30})["result"]["results"]
    api("PATCH", "/v1/songs/{song_id}", added["id"], params={"title": "Zed"}, json={"artist": "Me"})
    song = api("DELETE", "/v1/songs/{song_id}", added["id"])
    assert (song["title"], song["artist"], song["metadata"]) == ("Zed", "Me", {"é": 1})


def test_unknown_routes_and_methods_return_error_codes(stack):
    assert requests.get(f"{stack.url}/v2", timeout=10).json()["error"]["code"] == "not_found"
    response = requests.put(f"{stack.url}/v1/songs", timeout=10)
    assert (response.status_code, response.json()["error"]["code"]) == (405, "method_not_allowed")
    assert "POST" in response.headers["Allow"]


def test_metrics_aggregate_across_processes_with_fixed_labels(api, stack):
    def count_not_found_requests():
        families = text_string_to_metric_families(api("GET", "/metrics"))
        labels = {"operation": "none", "status": "404"}
        return sum(s.value for family in families for s in family.samples if s.labels == labels)

    initial_count = count_not_found_requests()
    for number in range(30):
        requests.get(f"{stack.url}/page{number}", timeout=10)
    assert count_not_found_requests() == initial_count + 30
    assert "page1" not in api("GET", "/metrics")
