"""`add`, and the commands that show, edit and maintain the catalogue."""

import shutil

import pytest


@pytest.fixture
def corrupt_path(tmp_path):
    path = tmp_path / "corrupt.mid"
    path.write_bytes(b"MThd")
    return path


def test_add_reports_a_failure_and_continues(run_cli, corrupt_path, tunes_directory):
    result = run_cli("add", corrupt_path, tunes_directory, exit_code=1)
    assert result.stdout == ""
    assert f"Failed: {corrupt_path}: " in result.stderr
    assert "Added 3 songs; 1 failed." in result.stderr


def test_repeated_add_skips_stored_files(run_cli, run_json, corrupt_path, tunes_directory):
    run_cli("add", corrupt_path, tunes_directory, exit_code=1)
    records = run_json("add", corrupt_path, tunes_directory, exit_code=1)
    assert sorted(record["status"] for record in records) == ["failed", "skipped", "skipped", "skipped"]
    assert [record["path"] for record in records if record.get("error")] == [str(corrupt_path)]
    assert [song["title"] for song in run_json("list")] == ["Alpha", "Bravo", "Charlie"]


def test_manifest_rows_with_equal_titles_become_one_song(run_cli, run_json, tunes_directory, tmp_path):
    manifest = tmp_path / "songs.csv"
    manifest.write_text(
        f"path,title\n{tunes_directory}/Alpha.rtttl,Für Elise\n{tunes_directory}/Bravo.rtttl,Für Elise\n",
        "utf-8",
    )
    result = run_cli("add", "--manifest", manifest, "--artist", "LvB")
    assert "Added 1 song from 2 references." in result.stderr
    [song] = run_json("list")
    assert (song["title"], song["artist"], song["reference_count"]) == ("Für Elise", "LvB", 2)


def test_show_prints_the_source_file(run_cli, bravo_id):
    assert "Bravo.rtttl" in run_cli("show", bravo_id).stdout


def test_edit_renames_a_song(run_cli, run_json, bravo_id, hum_path):
    run_cli("edit", bravo_id, "--title", "Renamed", "--artist", "Someone")
    assert run_json("show", bravo_id)[0]["artist"] == "Someone"
    assert "Match: Renamed (Someone)" in run_cli("search", hum_path).stdout


def test_remove_deletes_a_song(run_cli, bravo_id, hum_path):
    assert "Removed Bravo" in run_cli("remove", bravo_id).stderr
    assert "Bravo" not in run_cli("search", hum_path).stdout + run_cli("list").stdout
    assert bravo_id in run_cli("show", bravo_id, exit_code=1).stderr


def test_stats_prints_counts(run_cli, run_json, library):
    assert run_json("stats")[0]["songs"] == 3
    assert "ringtone: 3" in run_cli("stats").stdout


def test_check_accepts_a_valid_library(run_cli, run_json, library):
    assert "all is well" in run_cli("check").stdout
    assert run_json("check")[0]["ok"] is True


def test_reindex_rebuilds_a_deleted_index(run_cli, library, hum_path):
    shutil.rmtree(library / "index")
    assert "of 3 songs" in run_cli("reindex").stderr
    assert "Match: Bravo" in run_cli("search", hum_path).stdout


def test_library_option_overrides_the_environment(run_cli, run_json, library, tunes_directory, tmp_path):
    run_cli("add", tunes_directory / "Alpha.rtttl", "--library", tmp_path / "other")
    assert len(run_json("list", "--library", tmp_path / "other")) == 1
    assert len(run_json("list")) == 3


@pytest.mark.parametrize(
    "arguments",
    [
        ["add"],
        ["add", ""],
        ["add", "x", "--kind", "opera"],
        ["search"],
        ["search", "x", "--top", "0"],
        ["listen", "--seconds", "600"],
        ["edit", "x"],
        ["list", "--library", ""],
    ],
    ids=" ".join,
)
def test_usage_error_exits_with_2(run_cli, arguments):
    assert "Usage:" in run_cli(*arguments, exit_code=2).stderr
