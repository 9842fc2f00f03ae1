"""`list --pruned` and `remove --pruned`."""

import pytest


@pytest.fixture
def pruned_id(run_cli, run_json, music_directory):
    paths = [music_directory.write_recording(seed, f"{seed}.mp3") for seed in (1, 2)]
    song_id = run_json("sync", music_directory.path)[0]["id"]
    paths[0].unlink()
    run_cli("sync", "--prune")
    return song_id


def test_list_and_show_report_a_pruned_song(run_cli, run_json, pruned_id):
    assert [song["id"] for song in run_json("list", "--pruned")] == [pruned_id]
    assert "Pruned:" in run_cli("show", pruned_id).stdout


def test_remove_pruned_deletes_only_pruned_songs(run_cli, run_json, pruned_id):
    assert "Removed 1 pruned song." in run_cli("remove", "--pruned").stderr
    assert "No song is pruned" in run_cli("list", "--pruned").stderr
    assert [song["title"] for song in run_json("list")] == ["2"]


@pytest.mark.parametrize("arguments", [[], ["--pruned", "abc"], ["--pruned", "--reference", "1"]])
def test_remove_takes_either_ids_or_pruned(run_cli, arguments):
    assert "only --pruned" in run_cli("remove", *arguments, exit_code=2).stderr
