"""Versions of one melody: their search confidence, `Library.similar` and `Library.groups`."""

import io

import numpy as np
import pytest
from support.melodies import build_legato_notes

from humdex import InputError, Library, SongNotFoundError, Source
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav


def generate_phrase(seed, note_count=24):
    """Return the MIDI pitches and the durations in seconds of a random phrase."""
    rng = np.random.default_rng(seed)
    return [*rng.choice([60, 62, 64, 65, 67, 69, 71], note_count)], [*rng.choice([0.25, 0.5], note_count)]


def encode_phrases(*phrases, seconds=8, **hum_options):
    """Return a WAV hum of the first `seconds` of the concatenated `phrases`."""
    notes = build_legato_notes(*(np.concatenate(column) for column in zip(*phrases, strict=True)))
    return encode_wav(synthesize_hum(notes, seconds=seconds, **{"transpose": -12} | hum_options), 16000)


@pytest.fixture(scope="module")
def hum_library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("memos")
    opening = [column[:12] for column in generate_phrase(2)]
    wav_by_title = {
        f"Idea {index}": encode_phrases(
            generate_phrase(1), transpose=-10 - index, tempo_ratio=0.9 + index / 10
        )
        for index in range(3)
    }
    wav_by_title |= {
        "Fork left": encode_phrases(opening, generate_phrase(3), seconds=12),
        "Fork right": encode_phrases(opening, generate_phrase(4), seconds=12),
    }
    wav_by_title |= {
        "Medley": encode_phrases(generate_phrase(5), generate_phrase(6), seconds=18),
        "Its end": encode_phrases(generate_phrase(6), transpose=-8),
    }
    wav_by_title |= {f"Other {seed}": encode_phrases(generate_phrase(seed)) for seed in (7, 8)}
    with Library(directory / "library") as library:
        for title, wav in wav_by_title.items():
            (directory / f"{title}.wav").write_bytes(wav)
        library.add([Source(directory / f"{title}.wav", kind="hum") for title in wav_by_title])
        yield library


def get_song_id(library, title):
    return next(song.id for song in library.songs() if song.title == title)


@pytest.mark.parametrize("take_count", [1, 2])
def test_a_query_that_matches_three_versions_gives_each_a_high_confidence(hum_library, take_count):
    response = hum_library.search(
        [
            encode_phrases(generate_phrase(1), seconds=5, transpose=-15 - index, tempo_ratio=1.05)
            for index in range(take_count)
        ]
    )
    assert response.status == "match"
    assert {match.title for match in response.results if match.confidence > 0.9} == {
        f"Idea {index}" for index in range(3)
    }
    assert response.results[3].confidence < 0.05


def test_each_of_many_versions_has_a_high_confidence(library):
    for index in range(18):
        wav = encode_phrases(generate_phrase(1), transpose=-8 - index % 6, tempo_ratio=0.85 + index / 50)
        library.add(Source(wav, f"Idea {index}", kind="hum"))
    response = library.search(encode_phrases(generate_phrase(1), seconds=5, transpose=-15), top=18)
    assert response.status == "match"
    assert [match.confidence > 0.9 for match in response.results] == [True] * 18


def test_songs_that_share_only_their_opening_divide_the_confidence(hum_library):
    response = hum_library.search(encode_phrases(generate_phrase(2), seconds=sum(generate_phrase(2)[1][:12])))
    assert {match.title for match in response.results[:2]} == {"Fork left", "Fork right"}
    assert sum(match.confidence for match in response.results) == pytest.approx(1)


def test_similar_gives_both_spans_of_a_shared_passage(hum_library):
    [match] = hum_library.similar(get_song_id(hum_library, "Medley"))
    assert (match.title, match.own_reference, match.transpose) == ("Its end", 1, pytest.approx(-4, abs=0.5))
    assert match.own_start_s - match.start_s == pytest.approx(sum(generate_phrase(5)[1]), abs=1)
    assert match.own_end_s > match.own_start_s + 3


def test_similar_finds_the_song_that_contains_the_query_song(hum_library):
    assert [match.title for match in hum_library.similar(get_song_id(hum_library, "Its end"))] == ["Medley"]


def test_an_unrelated_song_has_no_similar_songs(hum_library):
    assert hum_library.similar(get_song_id(hum_library, "Other 7")) == []


def test_groups_contain_only_songs_that_share_a_melody(hum_library):
    progress_calls = []
    groups = [
        [song.title for song in group]
        for group in hum_library.groups(progress=lambda *counts: progress_calls.append(counts))
    ]
    assert groups[0] == ["Idea 0", "Idea 1", "Idea 2"]
    assert ["Its end", "Medley"] in groups
    assert not any(title.startswith("Other") for group in groups for title in group)
    assert progress_calls[-1] == (9, 9)


def test_similar_uses_the_hums_of_a_song_only_if_it_has_no_other_reference(tmp_path):
    kinds = {"Studio": (1, "song"), "Memo": (1, "hum"), "Other": (7, "song")}
    with Library(tmp_path / "library") as library:
        for index, (title, (seed, kind)) in enumerate(kinds.items()):
            library.add(
                io.BytesIO(encode_phrases(generate_phrase(seed), transpose=-10 - index)),
                title=title,
                kind=kind,
            )
        library.keep_hum(get_song_id(library, "Studio"), encode_phrases(generate_phrase(7), transpose=-15))
        library.keep_hum(get_song_id(library, "Memo"), encode_phrases(generate_phrase(1), transpose=-16))
        similar_titles = {
            title: [match.title for match in library.similar(get_song_id(library, title))] for title in kinds
        }
    assert similar_titles == {"Studio": ["Memo"], "Memo": ["Studio"], "Other": []}


def test_similar_rejects_an_unknown_song_id(hum_library):
    with pytest.raises(SongNotFoundError):
        hum_library.similar("nosuchsong")


def test_similar_rejects_zero_passages(hum_library):
    with pytest.raises(InputError, match="passages"):
        hum_library.similar(get_song_id(hum_library, "Medley"), passages=0)
