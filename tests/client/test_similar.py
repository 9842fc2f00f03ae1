"""`similar`."""

import pytest


@pytest.fixture
def memo_path(run_cli, library, hum_path):
    """Add a hum of Bravo as a separate song, titled Memo."""
    run_cli("add", hum_path, "--kind", "hum", "--title", "Memo")
    return hum_path


def test_song_without_similar_songs_is_reported(run_cli, bravo_id):
    assert "No other song" in run_cli("similar", bravo_id).stderr


def test_library_without_groups_is_reported(run_cli, library):
    assert "0 groups" in run_cli("similar").stderr


def test_similar_songs_are_listed(run_cli, run_json, bravo_id, memo_path):
    [memo] = run_json("similar", bravo_id)
    assert (memo["title"], memo["own_start_s"], memo["path"]) == ("Memo", 0, str(memo_path))
    assert "In that one" in run_cli("similar", bravo_id).stdout


def test_groups_are_listed_without_an_id(run_json, memo_path):
    [group] = run_json("similar")
    assert [song["title"] for song in group["songs"]] == ["Bravo", "Memo"]


def test_empty_id_is_an_error(run_cli, library):
    assert "No song has" in run_cli("similar", "", exit_code=1).stderr
