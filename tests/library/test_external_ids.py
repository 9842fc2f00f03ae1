"""External ids, metadata, and sources that have no path."""

import io
import wave

import numpy as np
import pytest
from support import app_checks
from support.app_checks import build_rtttl, get_outcomes
from support.library_state import find_best_match
from support.recordings import count_statuses, encode_hum, move_file

from humdex import InputError, Source
from humdex.audio.inputs import convert_to_source


@pytest.mark.parametrize("check", app_checks.CHECKS)
def test_embedded(library, music_directory, check):
    assert set(check(library, music_directory)) == {song.id for song in library.songs()}
    assert library.check().problems == ()


def test_the_example_in_the_docs_runs(tmp_path):
    app_checks.run_documented_example(tmp_path)


def test_sync_follows_songs_with_external_ids_and_joins_none(library, music_directory):
    first_path, second_path = (
        music_directory.write_file(name, build_rtttl(1)) for name in ("one.rtttl", "two.rtttl")
    )
    library.add(
        [
            Source(first_path, external_id="a"),
            Source(first_path, external_id="b"),
            Source(second_path, external_id="c"),
        ]
    )
    expected_songs = library.songs()
    assert count_statuses(library.sync(music_directory.path)) == {"unchanged": 3}
    for path in (first_path, second_path):
        move_file(path, music_directory.path / "sub" / path.name)
    assert "added" not in count_statuses(library.sync(prune=True))
    music_directory.write_file("third.rtttl", build_rtttl(1))
    assert count_statuses(library.sync(prune=True)) == {"copied": 1, "unchanged": 3}
    assert library.songs() == expected_songs
    assert library.songs(lacking="file") == []


def test_a_reused_path_leaves_the_earlier_song_its_melody(library, music_directory):
    for seed in (1, 2):
        library.add(
            music_directory.write_file("upload.rtttl", build_rtttl(seed)), title="Same", external_id=str(seed)
        )
    assert [find_best_match(library, build_rtttl(seed).encode()).external_id for seed in (1, 2)] == ["1", "2"]


def test_external_ids_split_files_that_were_one_song(library, music_directory):
    paths = [music_directory.write_file(f"{seed}.rtttl", build_rtttl(seed)) for seed in (1, 2)]
    library.add(paths, title="Same")
    library.add(Source(path, title="Same", external_id=path.stem) for path in paths)
    for path in paths:
        assert [reference.path for reference in library.song(external_id=path.stem).references] == [str(path)]


def test_a_new_file_replaces_only_the_reference_of_its_external_id(library, music_directory):
    def list_file_names():
        return [reference.path.rpartition("/")[2] for reference in library.song(external_id="a").references]

    paths = [music_directory.write_file(f"{seed}.rtttl", build_rtttl(seed)) for seed in range(4)]
    unlabelled, labelled = library.add([paths[0], Source(paths[1], external_id="a", metadata={"n": 1})])
    merged = library.merge([unlabelled.id, labelled.id])
    assert (merged.id, merged.external_id, merged.metadata) == (unlabelled.id, "a", {"n": 1})
    library.keep_hum(merged.id, encode_hum(1))
    library.add(paths[2], external_id="a")
    assert list_file_names() == ["0.rtttl", "2.rtttl", ""]
    split_song = library.split(merged.id, reference=2)
    assert (split_song.external_id, split_song.metadata) == ("", {})
    library.add(paths[3], external_id="a")
    assert list_file_names() == ["0.rtttl", "", "3.rtttl"]


@pytest.mark.parametrize(
    ("seed", "expected_outcome"), [(1, ("skipped", "updated")), (5, ("added", "replaced"))]
)
def test_adding_a_second_file_of_a_song_under_its_id_preserves_the_other_reference(
    library, music_directory, seed, expected_outcome
):
    def list_file_names():
        references = library.song(external_id="a").references
        return [reference.path.rpartition("/")[2] for reference in references if not reference.missing]

    first, second, third = (
        music_directory.write_file(f"{seed}.rtttl", build_rtttl(seed)) for seed in range(3)
    )
    library.merge([result.id for result in library.add([Source(first, external_id="a"), second])])
    music_directory.write_file(second.name, build_rtttl(seed))
    assert get_outcomes(library.add(second, external_id="a", metadata={"n": 1})) == [expected_outcome]
    assert (list_file_names(), library.song(external_id="a").metadata) == (["0.rtttl", "1.rtttl"], {"n": 1})
    assert get_outcomes(library.add(second, external_id="a")) == [("skipped", None)]
    library.add(third, external_id="a")
    assert list_file_names() == ["2.rtttl", "1.rtttl"]


def test_an_external_id_whose_reference_was_removed_adopts_another_file_of_its_song(library, music_directory):
    first, second, third = (
        music_directory.write_file(f"{seed}.rtttl", build_rtttl(seed)) for seed in range(3)
    )
    song = library.merge([result.id for result in library.add([Source(first, external_id="a"), second])])
    library.remove(song.id, reference=1)
    for path in (second, third):
        library.add(path, external_id="a")
    assert [reference.path for reference in library.song(song.id).references] == [str(third)]


def test_metadata_without_an_external_id_updates_only_a_song_that_has_none(library, music_directory):
    path = music_directory.write_file("1.rtttl", build_rtttl(1))
    [added] = library.add(path, metadata={"n": 1})
    assert get_outcomes(library.add(path, metadata={"n": 2})) == [("skipped", "updated")]
    library.edit(added.id, external_id="a")
    assert get_outcomes(library.add(path, metadata={"n": 3})) == [("skipped", None)]
    library.add(music_directory.write_file("2.rtttl", build_rtttl(2)), external_id="a")
    song = library.edit(added.id, external_id="")
    assert (song.external_id, song.metadata, len(song.references)) == ("", {"n": 2}, 1)


def test_ignored_metadata_is_reported(library, music_directory):
    path = music_directory.write_file("1.rtttl", build_rtttl(1))
    library.add(path, title="One", external_id="a", metadata={"n": 1})
    assert library.add(path, metadata={"n": 1})[0].reason == "Already in the library."
    copy, other = (
        music_directory.write_file("copy.rtttl", build_rtttl(1)),
        music_directory.write_file("2.rtttl", build_rtttl(2)),
    )
    results = library.add([path, copy, Source(other, title="One")], metadata={"n": 2})
    assert get_outcomes(results) == [("skipped", None), ("skipped", "copied"), ("added", None)]
    assert all("metadata was not changed" in result.reason for result in results)
    assert library.song(external_id="a").metadata == {"n": 1}


def test_uploads_that_no_song_references_are_deleted(library):
    for content in (build_rtttl(1), build_rtttl(1), build_rtttl(2), "no tune"):
        [result] = library.add(io.BytesIO(content.encode()), external_id="a")
    assert (result.status, result.path) == ("failed", "Untitled")
    assert [path.read_text() for path in library.folder.glob("uploads/*/*")] == [build_rtttl(2)]
    library.remove(library.song(external_id="a").id)
    assert not any(library.folder.glob("uploads/*"))


def test_the_name_of_a_file_object_cannot_escape_the_uploads_directory(library):
    file = io.BytesIO(build_rtttl(1).encode())
    file.filename = "../..\\../Tune.rtttl"
    assert library.add(file)[0].title == "Tune"
    assert [path.name for path in library.folder.glob("uploads/*/*")] == ["Tune.rtttl"]


def build_nested_dict(depth):
    return {"a": build_nested_dict(depth - 1)} if depth else 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"external_id": 7}, "must be text"),
        ({"external_id": "x" * 256}, "255 characters"),
        ({"external_id": "a "}, "no space"),
        ({"external_id": "a\0b"}, "no control"),
        ({"external_id": "a"}, "names one song"),
        ({"metadata": [1]}, "must be a dict"),
        ({"metadata": {1: 2}}, "keys must be text"),
        ({"metadata": {"a": float("nan")}}, "as JSON"),
        ({"metadata": {"a": {1}}}, "as JSON"),
        ({"metadata": {"a": "\ud800"}}, "as JSON"),
        ({"metadata": {"a": "é" * 2048}}, "4,096 bytes"),
        ({"metadata": build_nested_dict(17)}, "16 levels"),
    ],
)
def test_an_invalid_external_id_or_metadata_is_rejected_before_any_import(
    library, music_directory, options, message
):
    for seed in (1, 2):
        music_directory.write_file(f"{seed}.rtttl", build_rtttl(seed))
    with pytest.raises(InputError, match=message):
        library.add(music_directory.path, **options)
    assert not library.folder.exists()


RAMP = np.linspace(-1, 1, 1000, endpoint=False)


@pytest.mark.parametrize(
    "samples",
    [
        RAMP,
        RAMP.astype(np.float32)[None],
        np.stack([RAMP, RAMP / 2]),
        np.stack([RAMP, RAMP / 2], axis=1),
        RAMP * 2**15,
        (RAMP * 2**15).astype(np.int16),
        (RAMP * 2**15).astype(np.int32),
        (RAMP * 2**31).astype(np.int32),
        (RAMP * 2**7 + 2**7).astype(np.uint8),
        (RAMP * 2**15).astype(int).tolist(),
    ],
)
def test_samples_of_any_layout_and_dtype_give_the_same_wav(samples):
    with wave.open(io.BytesIO(convert_to_source((samples, np.int64(8000))))) as wav:
        frames = np.frombuffer(wav.readframes(9999), np.int16).reshape(-1, wav.getnchannels())
        assert wav.getframerate() == 8000
    assert frames[:, 0] / 2**15 == pytest.approx(RAMP, abs=0.01)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (RAMP, "need their rate"),
        (RAMP.tolist(), "need their rate"),
        ((8000, RAMP), "samples come first"),
        ((RAMP, 0), "rate must be from"),
        ((RAMP[:0], 8000), "not 0"),
        ((RAMP.reshape(20, 50), 8000), "shape"),
        ((RAMP * np.nan, 8000), "NaN"),
        (("hum.wav", 8000), "floats or integers"),
        (io.StringIO("text"), "'rb'"),
        (None, "not NoneType"),
    ],
)
def test_an_invalid_audio_source_is_rejected_with_the_cause(library, source, message):
    for operation in (library.search, library.add):
        with pytest.raises(InputError, match=message):
            operation(source)
