"""Opening, validating, listing and editing the SQLite catalogue."""

from contextlib import closing

import numpy as np
import pytest
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import create_mock_engine
from support.library_state import execute_sql, list_titles
from support.ringtones import RingtoneDirectory

from humdex import InputError, Library, LibraryError, SongNotFoundError, Source
from humdex.catalogue import schema
from humdex.catalogue.database import FORMATS, Catalogue
from humdex.melody.codec import decode_melody, encode_melody
from humdex.melody.line import Contour, Notes


def test_reading_a_missing_library_creates_nothing(library):
    for read in (library.songs, library.stats, library.check, library.reindex, lambda: library.search(b"")):
        with pytest.raises(LibraryError, match="no library"):
            read()
    assert not library.folder.exists()


def test_a_newer_format_is_rejected(library, ringtones):
    library.add(ringtones.write_tune(1))
    execute_sql(library.folder, "UPDATE alembic_version SET version_num = '99'")
    with pytest.raises(LibraryError, match="newer humdex"):
        Library(library.folder).add(ringtones.write_tune(2))


def test_a_file_that_is_not_a_database_is_rejected_and_left_unchanged(library, ringtones):
    library.folder.mkdir()
    file = library.folder / "catalogue.sqlite"
    file.write_text("something else " * 100)
    with pytest.raises(LibraryError, match="damaged"):
        library.add(ringtones.write_tune(1))
    assert file.read_text() == "something else " * 100


def test_a_regular_file_is_rejected_as_the_library_directory(ringtones):
    with pytest.raises(LibraryError, match="Cannot store a library"):
        Library(ringtones.write_file("file", "something else")).add(ringtones.write_tune(1))


def test_a_new_catalogue_has_durable_settings_and_the_newest_format(tmp_path):
    with (
        closing(Catalogue(tmp_path / "100% ? é", create=True)) as catalogue,
        catalogue.open_connection() as connection,
    ):
        assert MigrationContext.configure(connection).get_current_revision() == FORMATS[-1]
        pragmas = ["journal_mode", "synchronous", "foreign_keys"]
        assert [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in pragmas] == ["wal", 2, 1]


def test_each_format_has_a_migration():
    config = Config()
    config.set_main_option("script_location", "humdex.catalogue:migrations")
    revisions = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    assert tuple(reversed(revisions)) == FORMATS


def test_the_schema_compiles_for_postgresql():
    statements = []
    engine = create_mock_engine("postgresql://", lambda ddl, *_: statements.append(str(ddl.compile(engine))))
    schema.metadata.create_all(engine)
    assert "melody BYTEA" in "".join(statements)


@pytest.fixture(scope="module")
def named_library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("named")
    ringtones = RingtoneDirectory(directory / "ringtones")
    names = [("Étude", "Chopin"), ("100% Hits", ""), ("air", "Bach"), ("Zadok", "Händel")]
    with Library(directory / "library") as library:
        library.add([Source(ringtones.write_tune(seed), *name) for seed, name in enumerate(names)])
        yield library


def test_songs_are_sorted_without_regard_to_case_or_accents(named_library):
    assert list_titles(named_library) == ["100% Hits", "air", "Étude", "Zadok"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"limit": 2, "offset": 1}, ["air", "Étude"]), ({"offset": 3}, ["Zadok"]), ({"limit": 0}, [])],
)
def test_limit_and_offset_select_a_page(named_library, options, expected):
    assert list_titles(named_library, **options) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [("CHOPIN etu", ["Étude"]), ("%", ["100% Hits"]), ("a_r", []), ("/air", []), ("{}?", [])],
)
def test_a_filter_matches_normalized_words_without_wildcards(named_library, words, expected):
    assert list_titles(named_library, words) == expected


def test_a_negative_limit_is_rejected(named_library):
    with pytest.raises(InputError):
        named_library.songs(limit=-1)


@pytest.fixture
def song_id(library, ringtones):
    """The id of a song whose source file has been deleted."""
    [result] = library.add(path := ringtones.write_tune(1), title="Old", artist="Someone")
    path.unlink()
    return result.id


def test_edit_changes_only_the_specified_field(library, song_id):
    song = library.edit(song_id.upper(), title="New")
    assert (song.title, song.artist) == ("New", "Someone")
    assert library.edit(song_id, artist="").artist == ""


def test_edit_rejects_an_empty_title(library, song_id):
    with pytest.raises(InputError, match="empty"):
        library.edit(song_id, title=" ")


def test_remove_returns_the_song_and_deletes_all_of_its_data(library, song_id):
    assert library.remove(song_id).references[0].lines[0].origin == "written"
    with pytest.raises(SongNotFoundError):
        library.song(song_id)
    stats = library.stats()
    assert (stats.songs, stats.references, stats.lines, stats.index_segments) == (0, 0, 0, 0)


def test_listing_editing_and_stats_import_neither_numba_alembic_nor_av(library, ringtones, start_script):
    library.add(ringtones.write_tune(1))
    code = """
library = Library(sys.argv[1])
library.edit(library.song(library.songs()[0].id).id, title="New")
library.stats()
print([name for name in ("numba", "alembic", "av") if name in sys.modules])
"""
    assert start_script(code, library.folder).stdout.read() == "[]\n"


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 135, width=32), st.floats(-120, 0, width=32)), max_size=50))
def test_melodies_round_trip_through_the_codec(frames):
    pitch, level_db = np.array(frames, np.float32).reshape(-1, 2).T
    contour = decode_melody(encode_melody(Contour(pitch, level_db, 0.016)))
    assert contour.frame_s == 0.016
    np.testing.assert_allclose(contour.pitch, pitch, atol=0.002)
    np.testing.assert_allclose(contour.level_db, level_db, atol=0.04)
    notes = decode_melody(encode_melody(Notes(-level_db, 1 - level_db, pitch)))
    np.testing.assert_array_equal(
        [notes.onset_s, notes.offset_s, notes.pitch], [-level_db, 1 - level_db, pitch]
    )
