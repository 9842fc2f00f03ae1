"""Parsing of request fields and settings, their OpenAPI schemas, and start-up imports."""

import subprocess
import sys

import pytest
import requests

from humdex import InputError
from humdex_services.api import inputs
from humdex_services.api.app import OPERATIONS
from humdex_services.api.openapi import build_openapi_document
from humdex_services.settings import Settings


@pytest.mark.parametrize(
    ("params_type", "field", "setting", "value", "spellings"),
    [
        (inputs.QueryForm, "overlays", "open_search", True, ["true", "yes", "On", "1", "t", "Y", " yes "]),
        (inputs.QueryForm, "overlays", "open_search", False, ["False", "no", "off", "0", "n", ""]),
        (inputs.QueryForm, "top", "max_attempts", 15, ["15", " 15", "+15", "015", "1_5", "\u0661\u0665"]),
        (inputs.WaitParams, "wait", "lease_s", 0.5, ["0.5", ".5", "+.5 ", "5e-1", "5.E-1"]),
    ],
)
def test_fields_and_settings_accept_common_spellings(params_type, field, setting, value, spellings):
    for text in spellings:
        assert getattr(inputs.parse_params(params_type, {field: text}), field) == value
        assert getattr(Settings.from_env({f"HUMDEX_{setting.upper()}": text}), setting) == value


def test_empty_number_or_choice_is_unset():
    assert inputs.parse_params(inputs.QueryForm, {"top": "", "method": ""}) == inputs.QueryForm()


def test_null_string_is_unset_and_empty_string_is_not():
    changes = inputs.parse_params(inputs.SongChanges, {"title": None, "artist": ""})
    assert changes == inputs.SongChanges(None, "")


def test_text_null_is_a_string():
    assert inputs.parse_params(inputs.SongForm, {"origin": "null"}).client_file_id == "null"


@pytest.mark.parametrize("content", [b"Tune:d=4,o=5,b=90:c,d,e", b"RIFF" + bytes(100), bytes(2**17)], ids=len)
def test_upload_in_another_field_gets_an_error_that_names_audio(stack, content):
    response = requests.post(f"{stack.url}/v1/songs", files={"file": content}, headers=stack.auth, timeout=10)
    assert response.status_code == 400
    assert "`audio`" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("params_type", "raw_values", "message"),
    [
        (inputs.QueryForm, {"top": "101"}, "top must be <= 100"),
        (inputs.QueryForm, {"top": "9" * 30}, "top must be <= 100"),
        (inputs.QueryForm, {"top": "5.0"}, "top: '5.0' is not a valid integer"),
        (inputs.ClipParams, {"line": "0"}, "line must be >= 1"),
        (inputs.ClipParams, {"start_s": "inf"}, "start_s must be a finite number"),
        (
            inputs.Lookup,
            {"sha256": "0", "kind": "\ud800"},
            "kind: .* is not one of 'hum', 'ringtone', 'song'",
        ),
        (inputs.SongForm, {"client_file_id": "a"}, "no field 'client_file_id'.* origin"),
    ],
)
def test_validation_error_names_the_field_and_the_cause(params_type, raw_values, message):
    with pytest.raises(InputError, match=message):
        inputs.parse_params(params_type, raw_values)


def test_openapi_requires_the_fields_that_a_response_always_has():
    schemas = build_openapi_document(OPERATIONS)["components"]["schemas"]
    assert schemas["SearchResult"]["required"] == [
        *("status", "results", "timings_ms", "partial", "overlays", "unused_takes", "hint_fits")
    ]
    assert schemas["LookupResult"]["required"] == ["results", "origins"]


def test_openapi_lists_search_result_as_a_job_result():
    job_schema = build_openapi_document(OPERATIONS)["components"]["schemas"]["JobStatus"]
    assert {"$ref": "#/components/schemas/SearchResult"} in job_schema["properties"]["result"]["anyOf"]


@pytest.mark.parametrize(
    ("modules", "heavy_modules"),
    [
        ("humdex_client.main", {"msgspec", "numpy", "requests", "rich", "sqlalchemy"}),
        ("humdex_client.remote.library", {"numba", "sqlalchemy"}),
        ("humdex_services.main, humdex_services.health", {"celery", "flask", "numpy", "sqlalchemy"}),
    ],
)
def test_entry_point_imports_no_heavy_module(modules, heavy_modules):
    code = f"import sys, {modules}; print({heavy_modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
