"""Song identity across tags, encodings, copies, moves, splits and merges."""

import shutil
import wave
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mutagen.id3 import ID3, TPE2, USLT
from support.library_state import find_best_match, list_titles
from support.recordings import encode_hum, generate_notes, move_file, retag_file
from support.ringtones import encode_ringtone_hum, generate_ringtone

from humdex import InputError, Source
from humdex.catalogue.songs import get_song_titles
from humdex.catalogue.text_search import compute_prior_boosts
from humdex.melody.line import Contour, slice_contour
from humdex.melody.similarity import is_same_performance
from humdex.text.titles import is_placeholder, select_title


@pytest.mark.parametrize(
    ("title", "artist"), [("I. Allegro", "Bach"), ("Piste 01", "Artiste inconnu"), ("Interlude", "The Larks")]
)
def test_equal_tags_on_different_audio_join_no_songs(library, music_directory, title, artist):
    for seed in range(3):
        music_directory.write_recording(seed, f"{seed}/a.mp3", title=title, artist=artist)
    assert len({result.id for result in library.add(music_directory.path)}) == 3


def test_two_encodings_with_equal_tags_are_one_song(library, music_directory):
    for name in ("a.flac", "b.mp3"):
        music_directory.write_recording(1, name, title="Lantern", artist="The Larks")
    library.add(music_directory.path)
    assert [song.reference_count for song in library.songs()] == [2]
    assert library.check().doubts == ()


@pytest.mark.parametrize("suffix", ["mp3", "flac", "opus", "m4a"])
def test_a_song_follows_its_moved_and_retagged_file_and_keeps_user_data(
    library, music_directory, extracted_names, suffix
):
    path = music_directory.write_recording(1, f"rip/Track 01.{suffix}")
    [added] = library.add(path)
    library.edit(added.id, artist="Me")
    library.keep_hum(added.id, encode_hum(2))
    tags = {"title": "Lantern", "artist": "The Larks", "album": "Dawn", "tracknumber": "3/12"}
    moved = retag_file(move_file(path, music_directory.path / f"Larks/03.{suffix}"), **tags)
    [result] = library.add(music_directory.path)
    assert (result.status, result.change, result.id) == ("skipped", "moved_and_retagged", added.id)
    assert extracted_names == [path.name, "hum"]
    song = library.song(added.id)
    assert (song.title, song.artist, song.album, song.track) == ("Lantern", "Me", "Dawn", 3)
    match = find_best_match(library, encode_hum(1))
    assert (match.id, match.album, match.reference, match.path) == (added.id, "Dawn", 1, str(moved))
    assert (find_best_match(library, encode_hum(2)).hum_reference, len(song.references)) == (2, 2)
    retag_file(moved, title="Not yet synced")
    assert library.extract_again(added.id)[0].status == "extracted"
    moved.unlink()
    assert find_best_match(library, encode_hum(1)).path == ""


@pytest.fixture
def original_and_copy(ringtones):
    original = ringtones.write_tune(1, "song.rtttl")
    return original, shutil.copy(original, ringtones.path / "song_(1).rtttl")


def test_a_copy_adds_a_file_location_without_extraction(library, original_and_copy, extracted_names):
    original, copy = original_and_copy
    assert [result.change for result in library.add(original.parent)] == [None, "copied"]
    assert extracted_names == ["song.rtttl"]
    [match] = library.search(encode_ringtone_hum(1)).results
    assert (match.title, library.song(match.id).references[0].copies) == ("song", (str(copy),))


def test_a_copy_is_used_when_the_original_is_deleted(library, original_and_copy):
    original, copy = original_and_copy
    library.add(original.parent)
    original.unlink()
    assert find_best_match(library, encode_ringtone_hum(1)).path == str(copy)
    assert library.extract_again()[0].status == "extracted"


def test_a_copy_with_fewer_tags_does_not_rename_the_song(library, music_directory):
    library.add(music_directory.write_recording(1, "a.mp3", title="Lantern", artist="The Larks"))
    [copy] = library.add(music_directory.write_recording(1, "b.mp3", title="lantern rough"))
    assert (copy.change, copy.title, copy.artist) == ("copied_and_retagged", "Lantern", "The Larks")


def test_add_replaces_the_reference_of_a_deleted_mp3_by_its_flac(library, music_directory):
    [added] = library.add(mp3 := music_directory.write_recording(1, "a.mp3"))
    mp3.unlink()
    [result] = library.add(flac := music_directory.write_recording(1, "a.flac"))
    assert (result.id, result.change) == (added.id, "replaced")
    assert [reference.path for reference in library.song(added.id).references] == [str(flac)]
    with wave.open(BytesIO(library.clip(added.id, start_s=2).wav)) as clip:
        assert clip.getnframes() / clip.getframerate() == pytest.approx(4, abs=0.1)


@pytest.fixture
def joined_sources(music_directory):
    """Two different recordings that an explicit title joins into one song."""
    paths = [music_directory.write_recording(seed, f"{seed}.mp3", title=f"Own {seed}") for seed in (1, 2)]
    return [Source(path, "Both") for path in paths]


@pytest.fixture
def joined_song_id(library, joined_sources):
    return library.add(joined_sources)[0].id


def test_check_suggests_splitting_a_song_of_different_melodies(library, joined_song_id):
    report = library.check()
    [warning] = report.doubts
    assert report.ok
    assert f"humdex split {joined_song_id} --reference 2" in warning


def test_split_moves_a_reference_and_its_lines_permanently(library, joined_sources, joined_song_id):
    split_id = library.split(joined_song_id, reference=2).id
    assert [result.id for result in library.add(joined_sources)] == [joined_song_id, split_id]
    assert list_titles(library) == ["Both", "Own 2"]
    assert [match.id for match in library.search(encode_hum(2)).results] == [split_id, joined_song_id]


def test_merge_moves_references_and_their_lines_to_the_first_song(library, joined_song_id):
    split_id = library.split(joined_song_id, reference=2).id
    merged = library.merge([split_id, joined_song_id])
    assert merged.title == "Own 2"
    assert [reference.path[-5:] for reference in merged.references] == ["2.mp3", "1.mp3"]
    assert [(match.id, match.reference) for match in library.search(encode_hum(1)).results] == [(split_id, 2)]
    assert library.check().problems == ()


def test_split_rejects_the_last_reference(library, joined_song_id):
    library.split(joined_song_id, reference=2)
    with pytest.raises(InputError, match="last reference"):
        library.split(joined_song_id, reference=1)


def test_merge_rejects_two_ids_of_one_song(library, joined_song_id):
    with pytest.raises(InputError, match="two different"):
        library.merge([joined_song_id, joined_song_id.upper()])


def test_check_gives_no_warning_for_one_melody_at_two_tempos(library, ringtones):
    text = generate_ringtone(1)
    library.add(
        [
            ringtones.write_file("a.rtttl", text),
            ringtones.write_file("b.rtttl", text.replace("b=120", "b=95")),
        ],
        title="One",
    )
    assert (library.stats().references, library.check().doubts) == (2, ())


@pytest.mark.parametrize(
    "words",
    ["lodz", "dont", "don\u2019t", "don`t", "harbour", "quartet", "dawn", "7", "purple", "vinyl", "sidea"],
)
def test_filters_and_hints_match_tags_lyrics_and_path_components(library, music_directory, words):
    tags = {
        "title": "Don't Leave Łódź",
        "artist": ["The Larks", "Harbour Trio"],
        "album": "Dawn",
        "tracknumber": "07",
    }
    path = music_directory.write_recording(1, "Vinyl Rips/SideA.mp3", **tags)
    id3_tags = ID3(path)
    id3_tags.add(USLT(encoding=3, lang="eng", text="Under purple\nlanterns"))
    id3_tags.add(TPE2(encoding=3, text="Some Quartet"))
    id3_tags.save()
    music_directory.write_recording(2, "other.mp3")
    added, _ = library.add(music_directory.path)[::-1]
    catalogue = library._backend.catalogue
    assert [song.id for song in library.songs(words)] == [added.id]
    assert (
        get_song_titles(catalogue, compute_prior_boosts(catalogue, words)) == [added.title] == [tags["title"]]
    )


@pytest.mark.parametrize(
    ("tag", "file_name", "title"),
    [
        ("Track 01", "Paper Boats.mp3", "Paper Boats"),
        ("Дорожка 3", "Paper Boats.mp3", "Paper Boats"),
        ("Spår 3", "Paper Boats.mp3", "Paper Boats"),
        ("Piste 01", "01.mp3", "Piste 01"),
        ("1979", "05 Pumpkins.mp3", "1979"),
        ("007", "05 Bond.mp3", "007"),
        ("!!!", "05 Chk.mp3", "!!!"),
        ("Theme", "Airwolf - Theme.txt", "Airwolf - Theme"),
        ("No", "05 Trainor.mp3", "No"),
        ("LetItBe", "Beatles - Let It Be.txt", "Beatles - Let It Be"),
        ("SwtHmAla", "Sweet Home Alabama.txt", "Sweet Home Alabama"),
        ("Greensle", "Greensleeves.txt", "Greensleeves"),
        ("Yesterday", "Beatles - Yesterday.txt", "Yesterday"),
        ("Let It Be", "letitbe.txt", "Let It Be"),
        ("One", "phone.txt", "One"),
    ],
)
def test_a_generic_or_abbreviated_tag_is_replaced_only_by_a_more_informative_file_name(tag, file_name, title):
    is_ringtone = file_name.endswith(".txt")
    assert select_title(tag, file_name, is_ringtone=is_ringtone, tune_number=1, tune_count=1) == title


def test_placeholder_detection_does_not_backtrack_on_a_long_title():
    assert not is_placeholder("artist - 1 " * 45 + "x")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.floats(5, 50), st.floats(0, 3))
def test_a_melody_agrees_with_a_noisy_part_of_itself_and_with_no_other(seed, duration_s, start_s):
    rng = np.random.default_rng(seed)
    full_contour = slice_contour(generate_notes(seed), 0, duration_s + start_s)
    excerpt = slice_contour(full_contour, start_s, duration_s)
    pitch = (excerpt.pitch + rng.normal(0, 0.15, len(excerpt.pitch))) * (rng.random(len(excerpt.pitch)) > 0.1)
    assert is_same_performance(
        full_contour, Contour(pitch.astype(np.float32), excerpt.level_db, excerpt.frame_s)
    )
    assert not is_same_performance(full_contour, slice_contour(generate_notes(seed + 1), 0, duration_s))


def test_two_constant_pitches_do_not_agree():
    drone = Contour(np.full(2000, 60, np.float32), np.zeros(2000, np.float32), 0.016)
    assert not is_same_performance(drone, drone)
