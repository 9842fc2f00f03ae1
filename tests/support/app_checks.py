"""Checks of the API for apps. Each takes a library, embedded or served, and a `MusicDirectory`."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from humdex import InputError, SongNotFoundError, Source, read_manifest
from support import recordings

METADATA = {"year": 1970, "tags": ["é", None, 1.5], "z": {"a": True}}


def build_rtttl(seed):
    """Return an untitled ring tone of 40 random quarter notes."""
    notes = np.random.default_rng([15, seed]).choice(list("cdefgab"), 40)
    return f":d=4,o=5,b=140:{','.join(notes)}\n"


def get_outcomes(results):
    return [(result.status, result.change) for result in results]


def check_external_id_identifies_and_updates_one_song(library, music_directory):
    first_path, second_path = (
        music_directory.write_file(f"{seed}.rtttl", build_rtttl(seed)) for seed in (1, 2)
    )
    [first_result] = library.add(first_path, title="Same", external_id="a/1", metadata=METADATA)
    [second_result] = library.add(first_path, title="Same", external_id="A/1")
    assert first_result.id != second_result.id
    labels = {match.id: (match.external_id, match.metadata) for match in library.search(first_path).results}
    assert (labels[first_result.id], labels[second_result.id]) == (("a/1", METADATA), ("A/1", {}))
    with pytest.raises(InputError, match="cannot be merged"):
        library.merge([first_result.id, second_result.id])

    assert get_outcomes(library.add(first_path, title="Same", external_id="a/1")) == [("skipped", None)]
    assert get_outcomes(library.add(first_path, artist="Trio", external_id="a/1")) == [("skipped", "updated")]
    assert get_outcomes(library.add(second_path, external_id="a/1")) == [("added", "replaced")]
    song = library.song(external_id="a/1")
    assert (song.id, song.title, song.artist, song.metadata) == (first_result.id, "Same", "Trio", METADATA)
    assert len(song.references) == 1
    assert [library.search(path).results[0].id for path in (first_path, second_path)] == [
        second_result.id,
        first_result.id,
    ]

    with pytest.raises(InputError, match=f"Song {first_result.id} already has"):
        library.edit(second_result.id, external_id="a/1")
    library.edit(second_result.id, external_id="b", metadata={"n": 1})
    assert [(song.id, song.metadata) for song in library.songs(external_id="b")] == [
        (second_result.id, {"n": 1})
    ]
    assert library.edit(second_result.id, metadata={}).metadata == {}
    with pytest.raises(SongNotFoundError, match="external id 'A/1'"):
        library.song(external_id="A/1")
    return [first_result.id, second_result.id]


def check_manifest_labels_existing_songs(library, music_directory):
    for name, seed in (("x", 3), ("copy", 3), ("y", 4), ("z", 5)):
        music_directory.write_file(f"{name}.rtttl", build_rtttl(seed))
    [existing] = library.add(music_directory.path / "x.rtttl")
    rows = "x.rtttl,X,x,1,\ncopy.rtttl,X,copy,,\ny.rtttl,Y,y,2,old\nz.rtttl,Z,y,3,\n"
    manifest = music_directory.write_file(
        "songs.csv", f"path,title,External_ID,Meta_trackId,meta_note\n{rows}"
    )
    for _ in range(2):
        x, copy, y, z = library.add(read_manifest(manifest))
        assert (x.id, y.id, len({x.id, copy.id, y.id})) == (existing.id, z.id, 3)
        songs = [library.song(external_id=name) for name in ("x", "copy", "y")]
        labels = [(song.title, song.metadata, len(song.references)) for song in songs]
        assert labels == [("X", {"trackId": "1"}, 1), ("X", {}, 1), ("Z", {"trackId": "3"}, 1)]
    book = music_directory.write_file("book.rtttl", build_rtttl(6) + build_rtttl(7))
    [rejected_result] = library.add(book, external_id="y")
    assert (rejected_result.status, rejected_result.reason) == (
        "failed",
        "An external id names one song, and the file holds 2.",
    )
    assert library.song(external_id="y") == songs[2]
    return [song.id for song in songs]


def check_samples_and_file_objects_need_no_path(library, music_directory):
    samples = recordings.synthesize_recording(51)
    path = music_directory.write_file("Open.rtttl", build_rtttl(8))
    with path.open("rb") as file:
        samples_result, file_result = library.add([Source((samples, 16000), title="Memo"), file])
        assert library.search(file).results[0].id == file_result.id
    assert [(result.status, result.path, result.title) for result in (samples_result, file_result)] == [
        ("added", "Untitled", "Memo"),
        ("added", "Open.rtttl", "Open"),
    ]
    assert get_outcomes(library.add((samples, 16000), title="Memo")) == [("skipped", None)]
    stereo = np.stack([samples, samples])
    match = library.search([(stereo, 16000), io.BytesIO(recordings.encode_hum(51))]).results[0]
    assert (match.id, match.takes) == (samples_result.id, (1, 2))
    assert library.keep_hum(samples_result.id, (samples[:-999], 16000)).status == "added"

    music_directory.write_file("other.rtttl", build_rtttl(9))
    path.unlink()
    [other] = library.sync(music_directory.path, prune=True).changes
    library.forget(music_directory.path)
    assert {samples_result.id, file_result.id}.isdisjoint(song.id for song in library.songs(lacking="file"))
    assert not library.song(file_result.id).references[0].missing
    assert library.clip(samples_result.id).sound == "recording"
    with pytest.raises(InputError, match=r"\(samples, rate\)"):
        library.search(samples)
    return [samples_result.id, file_result.id, other.id]


CHECKS = [
    check_external_id_identifies_and_updates_one_song,
    check_manifest_labels_existing_songs,
    check_samples_and_file_objects_need_no_path,
]


def run_documented_example(directory, environment=None):
    """Run the example of docs/apps.md in `directory`, and assert that it prints the documented output."""
    documentation = (Path(__file__).parents[2] / "docs/apps.md").read_text()
    code, expected_output = re.findall(
        r"```python\n(.*?)```.*?jukebox.py\n(.*?)```", documentation, re.DOTALL
    )[0]
    (directory / "jukebox.py").write_text(code)
    command = [sys.executable, "jukebox.py"]
    assert (
        subprocess.check_output(command, cwd=directory, env=environment, text=True, timeout=200)
        == expected_output
    )
