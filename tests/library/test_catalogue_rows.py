"""Typed rows are built by position, so their fields must be in the order of the selected columns."""

from dataclasses import fields

from humdex.catalogue.location_queries import JOINED_LOCATIONS
from humdex.catalogue.rows import JoinedLocationRow, LocationRow, SongRow
from humdex.catalogue.schema import file_locations, songs


def test_song_row_has_the_columns_of_its_table():
    assert list(SongRow._fields) == songs.c.keys()


def test_location_row_has_the_columns_of_its_table():
    assert [field.name for field in fields(LocationRow)] == file_locations.c.keys()


def test_joined_location_row_has_the_columns_of_its_query():
    assert [field.name for field in fields(JoinedLocationRow)] == JOINED_LOCATIONS.selected_columns.keys()
