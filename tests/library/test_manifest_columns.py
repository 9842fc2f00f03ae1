"""Normalization of a manifest's column names."""

import pytest

from humdex import InputError, read_manifest


@pytest.mark.parametrize(
    "header", ["Path,External Id,Meta Year", "path,external-id,meta-Year", "PATH,External.ID,meta: Year"]
)
def test_words_in_a_column_name_may_have_any_separator(ringtones, header):
    [source] = read_manifest(ringtones.write_file("songs.csv", f"{header}\na.mid,song-17,1999\n"))
    assert (source.external_id, source.metadata) == ("song-17", {"Year": "1999"})


def test_two_spellings_of_one_column_are_rejected(ringtones):
    with pytest.raises(InputError, match="more than one column named 'external_id'"):
        read_manifest(ringtones.write_file("songs.csv", "path,external_id,External Id\na.mid,1,2\n"))


def test_unknown_and_unnamed_columns_with_values_are_reported(ringtones, caplog):
    read_manifest(ringtones.write_file("songs.csv", "path,Artsit,,unused,\na.mid,The Larks,1999,,\n"))
    assert "not stored: 'artsit', 'column 3'." in caplog.text
