"""Live search repeats a partial query on a growing prefix until it finds a match."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.library_state import find_best_match, list_statuses
from support.ringtones import RingtoneDirectory, encode_ringtone_hum

from humdex import InputError, Library
from humdex.audio.decode import read_mono
from humdex.audio.wav import encode_wav
from humdex.core.limits import PARTIAL_QUERY_DURATIONS_S
from humdex.library.takes import get_take_duration_s, iter_take_prefixes
from humdex.melody.line import Contour

RATE_HZ = 16000


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A library of the ring tones of seeds 0 to 11, which tests must not change."""
    directory = tmp_path_factory.mktemp("live")
    with Library(directory / "library") as library:
        library.add(RingtoneDirectory(directory / "ringtones").write_tunes(range(12)))
        yield library


def decode_samples(hum):
    return read_mono(hum, RATE_HZ, max_s=60)


def encode_prefix(hum, length_s):
    return encode_wav(decode_samples(hum)[: round(length_s * RATE_HZ)], RATE_HZ)


def test_live_search_stops_at_the_first_partial_query_that_matches(library):
    delayed_hum = encode_wav(np.pad(decode_samples(encode_ringtone_hum(3)), (2 * RATE_HZ, 0)), RATE_HZ)
    response = library.search(delayed_hum, live=True, overlays=True)
    assert (response.status, response.results[0].title, len(response.overlays)) == ("match", "tune0003", 10)
    assert 3 < response.heard_s < 8
    partial_responses = [
        library.look(encode_prefix(delayed_hum, prefix_s))
        for prefix_s in PARTIAL_QUERY_DURATIONS_S
        if prefix_s <= response.heard_s
    ]
    *earlier_statuses, last_status = list_statuses(partial_responses)
    assert "match" not in earlier_statuses
    assert last_status == "match"
    assert (partial_responses[0].status, partial_responses[-1].heard_s) == ("no_melody", response.heard_s)


def test_a_search_that_is_not_live_has_no_heard_duration(library):
    assert library.search(encode_ringtone_hum(3)).heard_s is None


@pytest.mark.parametrize(("repeat_count", "heard_s"), [(1, 7), (4, 20)])
def test_an_unknown_melody_is_searched_to_its_end_or_to_the_duration_limit(library, repeat_count, heard_s):
    unknown_hum = encode_wav(np.tile(decode_samples(encode_ringtone_hum(99)), repeat_count), RATE_HZ)
    response = library.search(unknown_hum, live=True)
    assert (response.status, response.heard_s) == ("unsure", pytest.approx(heard_s, abs=0.01))


def test_a_late_partial_query_has_less_confidence_than_a_single_search(library):
    unknown_hum = encode_ringtone_hum(99)
    partial_match, single_match = (
        search_function(unknown_hum).results[0] for search_function in (library.look, library.search)
    )
    assert partial_match.id == single_match.id
    assert 0 < partial_match.confidence < single_match.confidence


def test_a_song_can_be_excluded(library):
    hum = encode_ringtone_hum(3)
    match = find_best_match(library, hum)
    for response in (
        search_function(hum, without=[match.id.upper(), "gone"])
        for search_function in (library.search, library.look)
    ):
        assert response.status == "unsure"
        assert match.id not in [other.id for other in response.results]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"live": True, "method": "hmm"}, "only with the method best"), ({"without": "abc"}, "a list of")],
)
def test_invalid_options_are_rejected(library, options, cause):
    with pytest.raises(InputError, match=cause):
        library.search(encode_ringtone_hum(3), **options)


@given(st.integers(1, 3000), st.booleans())
def test_prefixes_grow_to_the_query_duration_or_the_limit(centiseconds, is_track):
    zeros = np.zeros(centiseconds, np.float32)
    take = Contour(zeros, zeros, 0.01) if is_track else lambda rate_hz: zeros.repeat(rate_hz // 100)
    lengths_s = list(map(get_take_duration_s, iter_take_prefixes(take)))
    assert lengths_s[:-1] == pytest.approx(PARTIAL_QUERY_DURATIONS_S[: len(lengths_s) - 1])
    assert lengths_s[-1] == pytest.approx(min(centiseconds / 100, PARTIAL_QUERY_DURATIONS_S[-1]))
    assert (np.diff(lengths_s) > 0).all()
