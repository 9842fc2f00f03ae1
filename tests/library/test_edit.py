"""Which fields an edit protects from later tag changes."""

import pytest
from support.recordings import retag_file


@pytest.mark.parametrize(
    ("edited_fields", "expected_names"),
    [
        ({"title": "Lantern", "artist": "The Larks"}, ("Beacon", "The Owls")),
        ({"title": "Mine", "artist": "The Larks"}, ("Mine", "The Owls")),
        ({"title": "Lantern", "artist": "Me"}, ("Beacon", "Me")),
        ({"artist": "The Larks"}, ("Beacon", "The Larks")),
    ],
)
def test_an_edit_of_both_fields_overrides_only_the_changed_one(
    library, music_directory, edited_fields, expected_names
):
    path = music_directory.write_recording(1, "a.flac", title="Lantern", artist="The Larks")
    [added] = library.add(path)
    library.edit(added.id, **edited_fields)
    library.add(retag_file(path, title="Beacon", artist="The Owls"))
    song = library.song(added.id)
    assert (song.title, song.artist) == expected_names
