"""`sync`, and `merge`, `split` and `remove` on synced recordings."""

import pytest
from support import recordings


@pytest.fixture
def sync_records(run_json, music_directory):
    for seed in range(3):
        music_directory.write_recording(seed, f"{seed}.mp3", title=f"Song \x1b{seed}", album="Dawn")
    return run_json("sync", music_directory.path)


@pytest.fixture
def song_ids(sync_records):
    return [change["id"] for change in sync_records[:-1]]


@pytest.fixture
def first_song_hum_path(tmp_path):
    path = tmp_path / "hum.wav"
    path.write_bytes(recordings.encode_hum(0))
    return path


@pytest.fixture
def missing_id(song_ids, music_directory):
    """The ID of the first song, whose file is deleted."""
    (music_directory.path / "0.mp3").unlink()
    return song_ids[0]


def test_json_output_ends_with_a_summary(sync_records):
    summary = sync_records[-1]
    assert (summary["status"], summary["added"], summary["missing"]) == ("summary", 3, 0)


def test_sync_reports_a_missing_file_and_its_stored_hum(run_cli, missing_id, first_song_hum_path):
    run_cli("keep", missing_id, first_song_hum_path)
    result = run_cli("sync")
    assert result.stderr.splitlines() == [
        "1 missing; 2 unchanged.",
        "`humdex sync --prune` would hide what is missing.",
    ]
    assert "1 kept hum stays stored" in result.stdout


def test_list_and_show_report_a_missing_file(run_cli, run_json, missing_id):
    run_cli("sync")
    assert [song["id"] for song in run_json("list", "--missing")] == [missing_id]
    assert "0.mp3, missing" in run_cli("show", missing_id).stdout


def test_dry_run_reports_what_it_would_prune(run_cli, missing_id):
    assert "Would prune: Song 0" in run_cli("sync", "--prune", "--dry-run").stdout


def test_dry_run_creates_no_library(run_cli, music_directory, tmp_path):
    music_directory.write_recording(0, "0.mp3")
    run_cli("sync", music_directory.path, "--dry-run", "--library", tmp_path / "absent")
    assert not (tmp_path / "absent").exists()


def test_prune_hides_a_missing_song(run_cli, missing_id):
    assert "`humdex list --pruned` shows them" in run_cli("sync", "--prune").stderr
    assert "lacks a file" in run_cli("list", "--missing").stderr


def test_forget_unregisters_the_directory(run_cli, music_directory, song_ids):
    run_cli("sync", "--forget", music_directory.path)
    assert "No sync directory" in run_cli("sync", exit_code=1).stderr


def test_merge_moves_all_references_to_the_first_song(run_json, song_ids):
    [song] = run_json("merge", *song_ids)
    assert (song["id"], len(song["references"])) == (song_ids[0], 3)


def test_split_titles_the_new_song_from_its_file(run_cli, run_json, song_ids):
    run_cli("merge", *song_ids)
    [song] = run_json("split", song_ids[0], "--reference", 3)
    assert song["title"] == "Song 2"


def test_check_warns_about_dissimilar_references(run_cli, song_ids):
    run_cli("merge", *song_ids[:2])
    assert "1 song to look at" in run_cli("check").stdout


def test_remove_with_an_unknown_id_removes_nothing(run_cli, run_json, song_ids):
    run_cli("remove", song_ids[0], "nosuchsong", exit_code=1)
    assert len(run_json("list")) == 3


def test_remove_deletes_each_song_once_with_its_hums(run_cli, run_json, song_ids, first_song_hum_path):
    run_cli("keep", song_ids[0], first_song_hum_path)
    assert "and its 1 kept hum" in run_cli("remove", *song_ids, song_ids[0]).stderr
    assert run_json("list") == []
