"""Sync follows the changes that the real beets makes to a music directory."""

import json
import os
import subprocess
import sys

from support.library_state import find_best_match
from support.recordings import count_statuses, encode_hum

SEEDS = range(8)


def test_songs_survive_import_modify_move_and_remove(library, music_directory, tmp_path, extracted_names):
    beets_directory, archive_directory = tmp_path / "Music", tmp_path / "Archive"
    config = {
        "directory": str(beets_directory),
        "library": str(tmp_path / "beets.db"),
        "plugins": [],
        "import": {"move": True},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))

    def run_beets_and_sync(*arguments):
        command = [sys.executable, "-m", "beets", *map(str, arguments)]
        subprocess.run(command, env=os.environ | {"BEETSDIR": str(tmp_path)}, check=True, capture_output=True)
        return count_statuses(library.sync(prune=True))

    for seed in SEEDS:
        album, suffix = ("Dawn", "mp3") if seed < 4 else ("Dusk", "flac")
        tags = {
            "title": f"Piece {seed % 4}",
            "artist": "Larks",
            "album": album,
            "tracknumber": str(seed % 4 + 1),
        }
        music_directory.write_recording(seed, f"{album}/{seed}.{suffix}", **tags)
    music_directory.write_recording(9, "stays.opus")
    for directory in (beets_directory, archive_directory):
        directory.mkdir()
    ids = [
        change.id
        for change in library.sync([music_directory.path, beets_directory, archive_directory]).changes
        if "stays" not in change.path
    ]
    library.keep_hum(ids[0], encode_hum(0))
    library.edit(ids[1], title="My own name")
    extracted_names.clear()

    import_counts = run_beets_and_sync(
        "import", "--noautotag", "--quiet", music_directory.path / "Dawn", music_directory.path / "Dusk"
    )
    assert import_counts == {"moved": 8, "unchanged": 1}
    modify_counts = run_beets_and_sync(
        "modify", "--yes", "album:Dawn", "artist=The Larks", "title=$title bis"
    )
    assert modify_counts == {"moved_and_retagged": 4, "unchanged": 5}
    assert run_beets_and_sync("move", "--dest", archive_directory, "album:Dusk") == {
        "moved": 4,
        "unchanged": 5,
    }
    assert run_beets_and_sync("remove", "--delete", "--force", "album:Dusk", "track:4") == {
        "removed": 1,
        "unchanged": 8,
    }

    assert {song.id for song in library.songs("larks")} == set(ids[:7])
    first, second = map(library.song, ids[:2])
    assert (first.title, first.artist, [reference.kind for reference in first.references]) == (
        "Piece 0 bis",
        "The Larks",
        ["song", "hum"],
    )
    assert (second.title, second.artist) == ("My own name", "The Larks")
    match = find_best_match(library, encode_hum(5))
    assert (match.id, match.path) == (ids[5], str(next(archive_directory.rglob("02*"))))
    assert (extracted_names, library.stats().references, library.check().doubts) == ([], 9, ())
