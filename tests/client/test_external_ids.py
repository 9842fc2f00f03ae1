"""External IDs and metadata on the command line."""

import pytest


@pytest.fixture
def add_result(run_cli, library, tunes_directory):
    """The result of adding Bravo again, with an external ID and metadata that contains a control code."""
    return run_cli(
        "add", tunes_directory / "Bravo.rtttl", "--external-id", "b", "--metadata", '{"n": "\\u009b1m"}'
    )


def test_add_updates_a_stored_song(add_result):
    assert "1 updated" in add_result.stderr


def test_json_output_has_the_external_id_and_metadata(run_json, add_result, hum_path):
    [result] = run_json("search", hum_path)
    for song in (result["results"][0], *run_json("list", "bravo"), *run_json("show", "--external-id", "b")):
        assert (song["title"], song["external_id"], song["metadata"]) == ("Bravo", "b", {"n": "\x9b1m"})


def test_show_escapes_control_codes_in_metadata(run_cli, add_result, bravo_id):
    assert "\x9b" not in run_cli("show", bravo_id).stdout


def test_edit_replaces_the_external_id_and_metadata(run_cli, add_result, bravo_id):
    run_cli("edit", bravo_id, "--external-id", "c", "--metadata", '{"n": 2}')
    assert 'External id c\nMetadata {"n": 2}\n' in run_cli("show", bravo_id).stdout


def test_add_warns_about_metadata_without_the_external_id(run_cli, add_result, tunes_directory):
    assert "Give that id" in run_cli("add", tunes_directory / "Bravo.rtttl", "--metadata", '{"n": 3}').stderr


def test_metadata_must_be_a_json_object(run_cli, bravo_id):
    assert "JSON object" in run_cli("edit", bravo_id, "--metadata", "[]", exit_code=2).stderr
