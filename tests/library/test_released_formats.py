"""Libraries written by a released version open whole. `released/generate_fixture.py` wrote them."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner
from support.library_state import find_best_match
from support.recordings import MusicDirectory, count_statuses, move_file, retag_file
from support.ringtones import encode_ringtone_hum

from humdex import Library
from humdex.audio.decode import read_mono
from humdex.audio.wav import encode_wav
from humdex.catalogue import schema
from humdex.catalogue.database import Catalogue
from humdex_client.main import cli

FIXTURES = sorted(Path(__file__).with_name("released").glob("*.zip"))


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def fixture_directory(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


only_format_3 = pytest.mark.parametrize("fixture_directory", FIXTURES[:1], ids=["catalogue-3"], indirect=True)


def select_stored_fields(stored, current):
    """Return `current` without the fields, at any depth, that `stored` lacks."""
    if isinstance(stored, dict):
        return {name: select_stored_fields(value, current[name]) for name, value in stored.items()}
    if isinstance(stored, list):
        return [select_stored_fields(*pair) for pair in zip(stored, current, strict=True)]
    return current


def test_every_stored_field_of_every_song_is_preserved(fixture_directory):
    stored = json.loads((fixture_directory / "songs.json").read_text())
    references = [reference for song in stored for reference in song["references"]]
    assert {"hmm", "nccf", "rtttl"} <= (extractors := {reference["extractor"] for reference in references})
    assert extractors & {"partial+network", "network-2+partial"}
    assert (fixture_directory / "library/catalogue.sqlite-wal").stat().st_size
    [upload] = fixture_directory.glob("library/uploads/*/*")
    for reference in references:
        if Path(reference["path"]).name == upload.name:
            reference["path"] = str(upload)

    with Library(fixture_directory / "library") as library:
        current = json.loads(json.dumps([asdict(library.song(song.id)) for song in library.songs()]))
        assert select_stored_fields(stored, current) == stored


def test_check_finds_no_problem(fixture_directory):
    with Library(fixture_directory / "library") as library:
        assert library.check().problems == ()


def test_every_stored_hum_finds_its_song(fixture_directory):
    with Library(fixture_directory / "library") as library:
        hums = sorted(fixture_directory.glob("hums/*.wav"))
        assert len(hums) == 5
        for hum in hums:
            response = library.search(hum, overlays=True)
            assert (response.results[0].id, any(response.overlays[0].melody)) == (hum.stem, True)
            assert hum.stem in [match.id for match in library.search(hum, method="hmm", top=20).results]


def test_songs_can_be_added_extracted_and_removed(fixture_directory, ringtones):
    [upload] = fixture_directory.glob("library/uploads/*/*")
    with Library(fixture_directory / "library") as library:
        [upload_result] = library.add(upload)
        assert upload_result.status == "skipped"
        assert library.extract_again(upload_result.id)[0].status == "extracted"
        library.remove(upload_result.id)
        assert not upload.exists()
        [added] = library.add(ringtones.write_tune(1))
        assert find_best_match(library, encode_ringtone_hum(1)).id == added.id
        assert library.check().problems == ()


def attach_recording_file(fixture_directory, samples):
    """Write `samples` as the source file of the fixture's recording, which the archive does not include."""
    (path := fixture_directory / "recording.wav").write_bytes(encode_wav(samples.astype(np.float32), 16000))
    Catalogue(fixture_directory / "library").close()
    with closing(sqlite3.connect(fixture_directory / "library/catalogue.sqlite")) as database, database:
        database.execute(
            "UPDATE places SET path = ?, sha256 = ? WHERE name = 'recording.wav'",
            (bytes(path), hashlib.sha256(path.read_bytes()).hexdigest()),
        )


@only_format_3
@pytest.mark.parametrize(("options", "expected_count"), [([], 1), (["--dry-run"], 1), (["--json"], 0)])
def test_sync_prints_the_outdated_hint_except_with_json(fixture_directory, options, expected_count):
    (directory := fixture_directory / "empty").mkdir()
    arguments = ["sync", str(directory), *options, "--library", str(fixture_directory / "library")]
    result = CliRunner().invoke(cli, arguments)
    hint_count = result.stderr.count("`humdex extract --outdated` would improve 1 song ")
    assert (result.exit_code, hint_count) == (0, expected_count)


@only_format_3
def test_stats_count_an_outdated_song_until_it_is_extracted_again(fixture_directory):
    def run_cli(*arguments):
        return CliRunner().invoke(cli, [*arguments, "--library", str(fixture_directory / "library")]).stdout

    assert "`humdex extract --outdated` would improve 1 song " in run_cli("stats")
    [missing_result] = map(json.loads, run_cli("extract", "--outdated", "--json").splitlines())
    assert (missing_result["title"], missing_result["status"]) == ("Enregistré", "kept")
    assert json.loads(run_cli("stats", "--json"))["outdated_songs"] == 1

    hum = fixture_directory / f"hums/{missing_result['id']}.wav"
    hum_samples = read_mono(hum, 16000, max_s=9)
    attach_recording_file(
        fixture_directory, hum_samples + np.random.default_rng(0).normal(0, 0.06, len(hum_samples))
    )
    [extracted_result] = map(json.loads, run_cli("extract", "--outdated", "--json").splitlines())
    assert (extracted_result["id"], extracted_result["status"], extracted_result["extractor"]) == (
        missing_result["id"],
        "extracted",
        "network-3",
    )
    assert "extract" not in run_cli("stats").replace(str(fixture_directory), "")
    assert run_cli("extract", "--outdated", "--json") == ""
    assert json.loads(run_cli("search", str(hum), "--json"))["results"][0]["id"] == missing_result["id"]


@only_format_3
@pytest.mark.parametrize("seconds", [5, 15])
def test_outdated_lines_without_a_replacement_are_preserved_and_no_longer_counted(fixture_directory, seconds):
    attach_recording_file(fixture_directory, np.random.default_rng(0).normal(0, 0.2, seconds * 16000))
    with Library(fixture_directory / "library") as library:
        line_count = library.stats().lines
        [result] = library.extract_again(outdated=True)
        assert (result.status, result.extractor) == ("kept", "partial+network+kept")
        assert (library.stats().outdated_songs, library.stats().lines) == (0, line_count)
        assert find_best_match(library, fixture_directory / f"hums/{result.id}.wav").id == result.id


@pytest.mark.parametrize("fixture_directory", FIXTURES[1:], ids=lambda path: path.stem, indirect=True)
def test_a_synced_book_is_recognised_without_extraction(fixture_directory, music_directory, extracted_names):
    music_directory.write_file("tunes.rtttl", (fixture_directory / "tunes.rtttl").read_bytes())
    with Library(fixture_directory / "library") as library:
        assert [directory.name for directory in library.folders()] == ["music"]
        ids = {song.id for song in library.songs()}
        assert (count_statuses(library.sync(music_directory.path)), extracted_names) == ({"moved": 8}, [])
        assert {song.id for song in library.songs()} == ids


@pytest.mark.filterwarnings("ignore:autogenerate skipping")  # An index that only PostgreSQL has.
def test_the_migrated_tables_equal_the_schema(fixture_directory):
    with (
        closing(Catalogue(fixture_directory / "library")) as catalogue,
        catalogue.open_connection() as connection,
    ):
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


@only_format_3
def test_the_first_sync_reads_tags_without_extraction_and_preserves_edited_names(
    fixture_directory, extracted_names
):
    """The fixture's recordings have a title from the file's name, and one from an edit."""
    music_path = fixture_directory / "music"
    paths = {
        name: MusicDirectory(music_path).write_recording(
            seed, f"{name}.mp3", title=f"Tag {seed}", artist="The Larks", album="Dawn"
        )
        for seed, name in enumerate(("recording", "hmm"))
    }
    with closing(sqlite3.connect(fixture_directory / "library/catalogue.sqlite")) as database, database:
        for name, path in paths.items():
            database.execute(
                "UPDATE song_references SET path = ?, sha256 = ? WHERE CAST(path AS TEXT) LIKE ?",
                (bytes(path), hashlib.sha256(path.read_bytes()).hexdigest(), f"%/{name}.wav"),
            )
    with Library(fixture_directory / "library") as library:
        ids = {song.id for song in library.songs()}
        assert count_statuses(library.sync(music_path)) == {"retagged": 2}
        for path in paths.values():
            retag_file(move_file(path, music_path / "sub" / path.name), artist="Harbour Trio")
        assert (count_statuses(library.sync(prune=True)), extracted_names) == ({"moved_and_retagged": 2}, [])
        assert {song.id for song in library.songs()} == ids
        names = [(song.title, song.artist) for song in library.songs("dawn")]
        assert names == [("Enregistré", "Quelqu'un"), ("Tag 1", "Harbour Trio")]
