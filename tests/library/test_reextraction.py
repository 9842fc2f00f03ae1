"""`Library.extract_again`: replacing stored melodies, and resuming after an interruption."""

import pytest
from support.audio_files import encode_audio, synthesize_sine
from support.library_state import find_best_match
from support.ringtones import encode_ringtone_hum, generate_ringtone

from humdex import InputError, Library, SongNotFoundError


@pytest.fixture
def recording_path(ringtones):
    return ringtones.write_file("recording.wav", encode_ringtone_hum(1))


def interrupt_after_first_file(done_count, total_count):
    if done_count == 1:
        raise KeyboardInterrupt


def get_extractor(library, song_id):
    return library.song(song_id).references[0].extractor


def test_the_melody_is_replaced_and_the_id_and_names_are_preserved(library, ringtones, recording_path):
    (added,) = library.add(recording_path, extractor="wavelet")
    (other,) = library.add(ringtones.write_tune(2))
    assert get_extractor(library, added.id) == "wavelet"
    library.edit(added.id, title="Mine", artist="Me")

    (result,) = library.extract_again(added.id, extractor="hmm")
    assert (result.status, result.id, result.title, result.artist) == ("extracted", added.id, "Mine", "Me")
    assert (result.extractor, get_extractor(library, added.id)) == ("hmm", "hmm")
    assert find_best_match(library, recording_path).id == added.id
    assert library.add(recording_path)[0].status == "skipped"
    assert {song.id for song in library.songs()} == {added.id, other.id}
    assert (library.check().ok, library.stats().lines) == (True, 2)


def test_an_upload_is_found_after_its_library_has_moved(tmp_path):
    upload = tmp_path / "old/uploads/1f/tune.rtttl"
    upload.parent.mkdir(parents=True)
    upload.write_text(generate_ringtone(1))
    with Library(tmp_path / "old") as library:
        (added,) = library.add(upload)
    with Library((tmp_path / "old").rename(tmp_path / "new")) as library:
        assert library.song(added.id).references[0].path == str(tmp_path / "new/uploads/1f/tune.rtttl")
        assert [result.status for result in library.extract_again()] == ["extracted"]


@pytest.mark.usefixtures("worker_processes")
def test_the_melody_of_a_deleted_or_changed_file_is_preserved(library, ringtones):
    deleted, changed, unchanged = (ringtones.write_tune(seed) for seed in (1, 2, 3))
    hums = [encode_ringtone_hum(seed) for seed in (1, 2, 3)]
    ids = [result.id for result in library.add([deleted, changed, unchanged])]
    deleted.unlink()
    changed.write_text(generate_ringtone(9, note_count=50))

    results = library.extract_again()
    assert [result.status for result in results] == ["kept", "kept", "extracted"]
    assert "no such file" in results[0].reason
    assert "has changed" in results[1].reason
    assert [find_best_match(library, hum).id for hum in hums] == ids


def test_the_melody_is_preserved_when_the_extractor_finds_none(library, ringtones):
    path = ringtones.write_file(
        "high.wav", encode_audio(synthesize_sine(3000, 2, level=5e-5), 16000, codec="pcm_f32le")
    )
    (added,) = library.add(path)
    expected = library.song(added.id)
    (result,) = library.extract_again(extractor="wavelet")
    assert (result.status, result.extractor) == ("kept", "nccf")
    assert "no melody" in result.reason
    assert library.song(added.id) == expected


def test_an_interrupted_run_is_resumed_and_a_finished_one_is_not(library, ringtones):
    library.add(
        [
            ringtones.write_file("two.rtttl", generate_ringtone(1, "A") + generate_ringtone(2, "B")),
            ringtones.write_tune(3),
        ]
    )

    with pytest.raises(KeyboardInterrupt):
        library.extract_again(progress=interrupt_after_first_file)
    assert find_best_match(library, encode_ringtone_hum(1)).title == "A"
    assert [result.status for result in library.extract_again()] == ["skipped", "skipped", "extracted"]
    assert [result.status for result in library.extract_again()] == ["extracted"] * 3


def test_a_song_removed_during_the_run_stays_removed(library, ringtones):
    first, second = library.add([ringtones.write_tune(1), ringtones.write_tune(2)])
    results = library.extract_again(progress=lambda done, total: done == 1 and library.remove(second.id))
    assert [result.status for result in results] == ["extracted", "skipped"]
    assert [song.id for song in library.songs()] == [first.id]


def test_an_unknown_song_id_is_rejected(library, ringtones):
    (added,) = library.add(ringtones.write_tune(1))
    with pytest.raises(SongNotFoundError):
        library.extract_again([added.id, "unknown"])


def test_an_unknown_extractor_is_rejected(library, ringtones):
    library.add(ringtones.write_tune(1))
    with pytest.raises(InputError, match="one of best"):
        library.extract_again(extractor="unknown")
    with pytest.raises(InputError, match="one of best"):
        library.add(ringtones.write_tune(2), extractor="unknown")


def test_an_empty_id_list_extracts_nothing(library, ringtones):
    library.add(ringtones.write_tune(1))
    assert library.extract_again([]) == []


def test_a_confirmed_hum_is_skipped(library, ringtones):
    tune = ringtones.write_tune(1)
    library.keep_hum(library.add(tune)[0].id, encode_ringtone_hum(1))
    assert [result.status for result in library.extract_again()] == ["extracted", "skipped"]


def test_a_resumed_run_includes_the_songs_added_since_the_interruption(library, ringtones):
    library.add([ringtones.write_tune(1), ringtones.write_tune(2)])

    for seed in (3, 4):
        with pytest.raises(KeyboardInterrupt):
            library.extract_again(progress=interrupt_after_first_file)
        library.add(ringtones.write_tune(seed))
    assert [result.status for result in library.extract_again()] == ["skipped", *["extracted"] * 3]


def test_each_reference_keeps_its_chosen_extractor_by_default(library, music_directory):
    library.add(music_directory.write_recording(1, "chosen.flac"), extractor="wavelet")
    library.add(music_directory.write_recording(2, "default.flac"))
    results = library.extract_again()
    assert [(result.status, result.extractor) for result in results] == [
        ("extracted", "wavelet"),
        ("extracted", "nccf"),
    ]


def test_naming_best_replaces_a_chosen_extractor(library, recording_path):
    library.add(recording_path, extractor="wavelet")
    assert [result.extractor for result in library.extract_again(extractor="best")] == ["nccf"]
