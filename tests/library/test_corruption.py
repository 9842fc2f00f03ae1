"""Recovery from a copied, truncated or corrupt catalogue and index."""

import os
import shutil

import pytest
from support.index_files import zero_frames
from support.library_state import execute_sql, find_best_match
from support.ringtones import encode_ringtone_hum, generate_ringtone

from humdex import Library, LibraryError


def truncate_first_melody(library):
    statement = "UPDATE lines SET melody = substr(melody, 1, 20) WHERE id = (SELECT min(id) FROM lines)"
    execute_sql(library.folder, statement)


def delete_all_lines(library):
    execute_sql(library.folder, "DELETE FROM lines")


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_database_file_holds_all_songs_after_an_exit_without_close(
    library, ringtones, start_script, tmp_path
):
    code = "import os\nlibrary = Library(sys.argv[1])\nlibrary.add(sys.argv[2:])\nos._exit(0)"
    assert start_script(code, library.folder, ringtones.write_tune(1), ringtones.write_tune(2)).wait() == 0
    (tmp_path / "copy").mkdir()
    shutil.copy(library.folder / "catalogue.sqlite", tmp_path / "copy")
    with Library(tmp_path / "copy") as copy:
        assert len(copy.songs()) == 2


@pytest.mark.parametrize(
    ("size_bytes", "cause"), [(0, "empty"), (1, "truncated"), (4096, "damaged"), (None, "missing")]
)
def test_a_truncated_or_missing_catalogue_raises_and_no_file_changes(library, ringtones, size_bytes, cause):
    library.add(ringtones.write_tune(1))
    library.close()
    file = library.folder / "catalogue.sqlite"
    if size_bytes is None:
        file.unlink()
    else:
        os.truncate(file, size_bytes)
    expected = read_all_files(library.folder)
    for operation in (library.songs, library.check, lambda: library.add(ringtones.write_tune(2))):
        with pytest.raises(LibraryError, match=f"{cause}.*backup"):
            operation()
    library.close()
    assert read_all_files(library.folder) == expected


def test_an_empty_catalogue_file_leaves_its_wal_unchanged(library):
    library.folder.mkdir()
    (library.folder / "catalogue.sqlite").touch()
    (wal_file := library.folder / "catalogue.sqlite-wal").write_bytes(b"the newest songs")
    with pytest.raises(LibraryError, match="is empty"):
        library.songs()
    assert wal_file.read_bytes() == b"the newest songs"


@pytest.fixture
def corrupt_and_valid_ids(library, ringtones):
    """The ids of the songs of seeds 1 and 2. The first has a truncated melody."""
    results = library.add(ringtones.write_tunes([1, 2]))
    truncate_first_melody(library)
    return [result.id for result in results]


def test_check_names_the_song_of_a_corrupt_melody(library, corrupt_and_valid_ids):
    (problem,) = library.check().problems
    assert corrupt_and_valid_ids[0] in problem


def test_hmm_search_tolerates_a_corrupt_melody(library, corrupt_and_valid_ids):
    assert find_best_match(library, encode_ringtone_hum(2), method="hmm").id == corrupt_and_valid_ids[1]


def test_overlays_tolerate_a_corrupt_melody(library, corrupt_and_valid_ids):
    response = library.search(encode_ringtone_hum(2), overlays=True)
    assert [match.id for match in response.results] == corrupt_and_valid_ids[::-1]
    assert len(response.overlays) == 2
    assert any(response.overlays[0].melody)


def test_reindex_tolerates_a_corrupt_melody(library, corrupt_and_valid_ids):
    library.reindex()
    assert find_best_match(library, encode_ringtone_hum(2)).id == corrupt_and_valid_ids[1]


@pytest.mark.parametrize("corrupt_library", [truncate_first_melody, delete_all_lines])
@pytest.mark.parametrize("options", [{"kind": "hum"}, {"extractor": "hmm"}])
def test_adding_the_file_again_repairs_a_melody_with_its_original_options(
    library, ringtones, corrupt_library, options
):
    path = ringtones.write_file("take.wav", encode_ringtone_hum(1))
    (added,) = library.add(path, **options)
    expected = library.edit(added.id, title="Mine")
    corrupt_library(library)
    assert not library.check().ok
    (repaired,) = library.add(path)
    assert (repaired.status, repaired.id) == ("added", added.id)
    assert "damaged" in repaired.reason
    assert (library.song(added.id), library.check().ok) == (expected, True)
    assert find_best_match(library, path).id == added.id
    assert library.add(path)[0].status == "skipped"


def test_only_the_corrupt_tune_of_a_file_is_repaired(library, ringtones):
    path = ringtones.write_file("two.rtttl", generate_ringtone(1, "A") + generate_ringtone(2, "B"))
    library.add(path)
    truncate_first_melody(library)
    assert [result.status for result in library.add(path)] == ["added", "skipped"]
    assert library.check().ok


def test_a_reader_reloads_an_index_that_another_instance_has_rebuilt(library, ringtones):
    ids = [result.id for result in library.add(ringtones.write_tunes(range(8)))]
    hums = [encode_ringtone_hum(seed) for seed in range(3)]
    assert [find_best_match(library, hum).id for hum in hums] == ids[:3]
    zero_frames(library.folder / "index")
    with Library(library.folder) as other_library:
        assert "rebuilt" in other_library.check().repairs[0]
    assert [find_best_match(library, hum).id for hum in hums] == ids[:3]
