from functools import partial

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import iirpeak, lfilter
from support.melodies import build_legato_notes, build_live_segment, generate_melody
from support.sounds import apply_telephone_filter, synthesize_applause

from humdex.audio.synthesis import synthesize_hum
from humdex.match.methods import create_strategy
from humdex.match.overlay import build_overlay
from humdex.match.passes import run_pass
from humdex.match.priors import compute_key_log_odds
from humdex.match.search import search_songs
from humdex.melody.line import Contour, Notes, SourceType
from humdex.pitch.hum import HUM_RATE_HZ
from training.simulation.hum_augmentation import add_reverb, synthesize_whistle

TUNES = [generate_melody(seed) for seed in range(60)]


@pytest.fixture(scope="module")
def library():
    return [build_live_segment(TUNES)]


def search_segments(segments, takes, *, top, method="best"):
    strategy = create_strategy(method, read_stored_lines=lambda line_ids: [])
    return search_songs(partial(run_pass, segments), takes, top=top, strategy=strategy)


def make_take(samples, native_hz=HUM_RATE_HZ):
    return lambda rate_hz: soxr.resample(samples.astype(np.float32), native_hz, rate_hz)


def search_synthetic_hum(segments, tune, method="best", **hum_options):
    return search_segments(
        segments, [make_take(synthesize_hum(tune, rate_hz=HUM_RATE_HZ, **hum_options))], top=10, method=method
    )


@settings(derandomize=True, deadline=None, max_examples=40)
@given(song=st.integers(0, 59), start_s=st.floats(0, 30), key=st.floats(-12, 12), tempo=st.floats(0.8, 1.4))
def test_any_part_is_found_in_any_key_with_its_span_and_tempo(library, song, start_s, key, tempo):
    result = search_synthetic_hum(library, TUNES[song], start_s=start_s, transpose=key, tempo_ratio=tempo)
    hit = result.hits[0]
    assert hit.song_key == song
    assert (hit.start_s, hit.end_s) == pytest.approx((start_s, start_s + 5 * tempo), abs=0.6)
    assert hit.transpose == pytest.approx(key, abs=0.4)
    assert hit.tempo_ratio == pytest.approx(tempo, rel=0.12)


@pytest.mark.parametrize(("seconds", "tempo"), [(2, 1.5), (3, 1), (8, 0.5), (5, 2), (15, 0.5), (30, 1.3)])
def test_short_and_long_hums_are_found_at_half_to_twice_the_tempo(library, seconds, tempo):
    hits = [
        search_synthetic_hum(library, TUNES[song], start_s=4, seconds=seconds, tempo_ratio=tempo).hits
        for song in range(8)
    ]
    # Two seconds hold about six notes, which other tunes may share.
    max_rank = 3 if seconds == 2 else 1
    assert all(song in [hit.song_key for hit in song_hits[:max_rank]] for song, song_hits in enumerate(hits))


@pytest.mark.parametrize(("method", "min_correct"), [("wavelet", 17), ("dtw", 20)])
def test_each_method_ranks_the_song_first(library, method, min_correct):
    top_keys = [
        search_synthetic_hum(library, TUNES[song], method, start_s=9).hits[0].song_key for song in range(20)
    ]
    assert sum(top_key == song for song, top_key in enumerate(top_keys)) >= min_correct


def test_an_indexed_tune_is_a_match(library):
    assert search_synthetic_hum(library, TUNES[3], start_s=11).status == "match"


def test_an_absent_tune_is_not_a_match(library):
    assert {
        search_synthetic_hum(library, generate_melody(seed), start_s=11).status for seed in range(100, 110)
    } == {"unsure"}


@pytest.fixture(scope="module")
def long_tunes():
    return [build_live_segment([generate_melody(seed, 140) for seed in range(20)])]


def test_a_minute_of_an_indexed_tune_is_a_match(long_tunes):
    assert search_synthetic_hum(long_tunes, generate_melody(3, 140), seconds=55).status == "match"


def test_a_minute_of_an_absent_tune_is_not_a_match(long_tunes):
    assert {
        search_synthetic_hum(long_tunes, generate_melody(seed, 140), seconds=55).status
        for seed in range(100, 106)
    } == {"unsure"}


def test_the_only_song_of_a_library_is_a_match():
    assert search_synthetic_hum([build_live_segment(TUNES[:1])], TUNES[0], start_s=11).status == "match"


def test_an_absent_tune_does_not_match_the_only_song():
    library = [build_live_segment(TUNES[:1])]
    assert {search_synthetic_hum(library, tune, start_s=11).status for tune in TUNES[1:]} == {"unsure"}


def test_confidences_are_in_descending_order(library):
    confidences = [hit.confidence for hit in search_synthetic_hum(library, TUNES[5], seconds=2.5).hits]
    assert confidences == sorted(confidences, reverse=True)


def test_confidences_sum_to_at_most_one(library):
    confidences = [hit.confidence for hit in search_synthetic_hum(library, TUNES[5], seconds=2.5).hits]
    assert 0 < sum(confidences) <= 1.0001


def test_times_after_a_long_rest_are_source_times():
    tune = TUNES[0]
    delays_s = 40 * (np.arange(len(tune.pitch)) >= 30).astype(np.float32) + 7
    delayed = Notes(tune.onset_s + delays_s, tune.offset_s + delays_s, tune.pitch)
    assert search_synthetic_hum([build_live_segment([delayed])], delayed, start_s=70).hits[
        0
    ].start_s == pytest.approx(70, abs=0.5)


def test_a_hum_that_outlasts_a_short_tune_finds_it():
    short = generate_melody(77, 9)
    longer = build_legato_notes(
        [*short.pitch, *TUNES[1].pitch[:3]], [*(short.offset_s - short.onset_s), 0.4, 0.4, 0.4]
    )
    assert search_synthetic_hum([build_live_segment([*TUNES[2:], short])], longer).hits[0].song_key == 58


@pytest.mark.parametrize("seconds", [5, 8])
def test_a_looped_hum_of_a_ring_tone_spans_the_whole_tune(seconds):
    pitches, durations_s = [60, 67, 64, 69, 62], [0.25, 0.25, 0.5, 0.25, 0.5]
    segment = build_live_segment([build_legato_notes(pitches, durations_s), *TUNES])
    hit = search_synthetic_hum(
        [segment], build_legato_notes(pitches * 6, durations_s * 6), seconds=seconds
    ).hits[0]
    assert (hit.song_key, hit.start_s, hit.end_s) == pytest.approx((0, 0, 1.75), abs=0.1)


def test_a_buzz_before_and_after_the_hum_is_ignored(library):
    voice = np.pad(synthesize_hum(TUNES[4], start_s=6, rate_hz=HUM_RATE_HZ), 12_000)
    buzz = 0.03 * (np.arange(len(voice), dtype=np.float32) * 120 / HUM_RATE_HZ % 1)
    result = search_segments(library, [make_take(voice + buzz)], top=1)
    assert (result.status, result.hits[0].song_key) == ("match", 4)


def test_a_line_with_no_voiced_frame_does_not_affect_the_search():
    ticks = Contour(np.array([60, 0, 0, 0] * 100, np.float32), np.zeros(400, np.float32), 0.016)
    assert [
        hit.song_key for hit in search_synthetic_hum([build_live_segment([ticks, TUNES[0]])], TUNES[0]).hits
    ] == [1]


def test_every_segment_is_searched():
    first, second = build_live_segment(TUNES[:30]), build_live_segment(TUNES[30:], first_key=30)
    assert search_synthetic_hum([first, second], TUNES[41]).hits[0].song_key == 41


def test_a_removed_line_is_not_returned():
    first, second = build_live_segment(TUNES[:30]), build_live_segment(TUNES[30:], first_key=30)
    second.alive[11] = False
    assert 41 not in [hit.song_key for hit in search_synthetic_hum([first, second], TUNES[41]).hits]


def make_colored_noise(slope, seed):
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=5 * HUM_RATE_HZ))
    noise = np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** slope)
    return 0.1 * noise / noise.std()


def make_resonant_noise(centre_hz, quality):
    return lfilter(*iirpeak(centre_hz, quality, HUM_RATE_HZ), make_colored_noise(0, centre_hz))


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(40_000),
        np.zeros(3),
        np.full(40_000, 0.5),
        np.sin(np.arange(40_000) * 0.3),
        np.sign(np.sin(np.arange(40_000) * 2 * np.pi * 120 / HUM_RATE_HZ)),
        synthesize_hum(TUNES[0], seconds=0.7, rate_hz=HUM_RATE_HZ),
        *(
            make_resonant_noise(centre_hz, quality)
            for centre_hz in (300, 800, 1500)
            for quality in (3, 8, 20)
        ),
        *(make_colored_noise(slope, seed) for slope in (0, 0.5, 1, 2) for seed in range(3)),
    ],
)
def test_silence_noise_and_buzzes_are_no_melody(library, samples):
    result = search_segments(library, [make_take(samples)], top=10)
    assert (result.status, result.hits) == ("no_melody", ())


@pytest.mark.parametrize("key", [24, 37])
def test_a_whistle_is_found_up_to_4_khz(library, key):
    pitch = TUNES[7].to_contour(0.016).pitch[500:812]
    whistle = synthesize_whistle(pitch, 0.016, np.median(pitch) + key, np.random.default_rng(0), 16000)
    hit = search_segments(library, [make_take(whistle, 16000)], top=1).hits[0]
    assert (hit.song_key, hit.transpose) == pytest.approx((7, key), abs=0.4)


@pytest.mark.parametrize("degrade", [add_reverb, lambda hum, _: apply_telephone_filter(hum)])
def test_a_hum_with_echo_or_telephone_filtering_is_found(library, degrade):
    hum = degrade(
        synthesize_hum(TUNES[8], start_s=3, transpose=-10, rate_hz=HUM_RATE_HZ), np.random.default_rng(0)
    )
    assert search_segments(library, [make_take(hum)], top=1).hits[0].song_key == 8


def test_applause_is_never_a_match(library):
    assert "match" not in {
        search_segments(library, [make_take(synthesize_applause(seed))], top=1).status for seed in range(8)
    }


@pytest.mark.parametrize("method", ["best", "dtw"])
def test_a_second_take_separates_songs_with_the_same_opening(method):
    def make_continuation(seed):
        pitches = [*TUNES[0].pitch[:20], *TUNES[seed].pitch[20:60]]
        return build_legato_notes(pitches, (TUNES[0].offset_s - TUNES[0].onset_s)[:60])

    library = [build_live_segment([make_continuation(1), make_continuation(2), *TUNES[3:20]])]
    opening, later = (
        make_take(synthesize_hum(make_continuation(2), start_s=start_s, rate_hz=HUM_RATE_HZ))
        for start_s in (0, 12)
    )
    assert search_segments(library, [opening], top=2, method=method).status == "unsure"
    assert [
        hit.song_key for hit in search_segments(library, [opening, later], top=2, method=method).hits
    ] == [1, 0]


def test_a_repeated_passage_outranks_a_single_occurrence():
    durations_s = (TUNES[0].offset_s - TUNES[0].onset_s)[:20].tolist() * 7

    def join_parts(*parts):
        return build_legato_notes(np.concatenate([TUNES[part].pitch[:20] for part in parts]), durations_s)

    once, chorus = join_parts(1, 0, 2, 3, 4, 5, 6), join_parts(7, 0, 8, 0, 9, 0, 10)
    hum = synthesize_hum(join_parts(0, 0, 0, 0, 0, 0, 0), start_s=0.5, rate_hz=HUM_RATE_HZ)
    for songs, expected_key in (([once, chorus], 1), ([chorus, once], 0)):
        assert (
            search_segments([build_live_segment(songs)], [make_take(hum)], top=1).hits[0].song_key
            == expected_key
        )


TRANSPOSES = np.arange(-24, 0, 0.25, dtype=np.float32)


def compute_key_prior(origin):
    return compute_key_log_odds(TRANSPOSES, np.full(len(TRANSPOSES), origin))


def test_the_key_prior_peaks_at_a_recordings_key_in_any_octave():
    log_odds = compute_key_prior(SourceType.MIX)
    assert TRANSPOSES[log_odds == log_odds.max()].tolist() == [-24, -12]


def test_the_key_prior_is_weak():
    assert np.ptp(compute_key_prior(SourceType.MIX)) < 1


def test_the_key_prior_is_normalized():
    assert np.exp(compute_key_prior(SourceType.MIX)).mean() == pytest.approx(1, abs=0.001)


def test_written_music_has_no_key_prior():
    assert not compute_key_prior(SourceType.WRITTEN).any()


def test_a_copy_of_the_top_song_does_not_compete_with_it():
    result = search_synthetic_hum([build_live_segment([*TUNES[:20], TUNES[3]])], TUNES[3], start_s=11)
    first, second, third = result.hits[:3]
    assert (result.status, {first.song_key, second.song_key}) == ("match", {3, 20})
    assert first.confidence == second.confidence > 20 * third.confidence


@pytest.mark.parametrize("repeat_count", [2, 3, 9])
def test_a_repeatedly_hummed_phrase_is_a_match(library, repeat_count):
    phrase = np.pad(synthesize_hum(TUNES[9], start_s=7, rate_hz=HUM_RATE_HZ), (0, 5000))
    result = search_segments(library, [make_take(np.tile(phrase, repeat_count))], top=1)
    assert (result.status, result.hits[0].song_key) == ("match", 9)


def compute_overlay_errors(hit, tune):
    """Return the overlay's pitch errors in semitones, where both the hum and the melody are voiced."""
    overlay = build_overlay(hit, tune, reference=1, line=1)
    hum, melody = np.array(overlay.hum), np.array(overlay.melody)
    assert np.mean((hum > 0) & (melody > 0)) > 0.7
    return abs(hum - melody)[(hum > 0) & (melody > 0)]


def test_the_overlay_follows_the_path_of_the_take_that_was_scored(library):
    uneven = np.concatenate(
        [
            synthesize_hum(
                TUNES[5], start_s=10, seconds=3, tempo_ratio=0.9, transpose=-7, rate_hz=HUM_RATE_HZ
            ),
            synthesize_hum(
                TUNES[5], start_s=12.7, seconds=3, tempo_ratio=1.15, transpose=-7, rate_hz=HUM_RATE_HZ
            ),
        ]
    )
    other = synthesize_hum(TUNES[9], seconds=9, rate_hz=HUM_RATE_HZ)
    hits = {
        hit.song_key: hit
        for hit in search_segments(library, [make_take(uneven), make_take(other)], top=2).hits
    }
    for song in (5, 9):
        assert np.mean(compute_overlay_errors(hits[song], TUNES[song]) < 1) > 0.8
    shifted_hit = hits[5]._replace(path_s=hits[5].path_s + 0.4)
    assert np.mean(compute_overlay_errors(shifted_hit, TUNES[5]) < 1) < 0.5


def test_the_overlay_of_a_looped_tune_shows_one_loop():
    pitches, durations_s = [60, 64, 67, 72, 69, 62], [0.4] * 6
    tune = build_legato_notes(pitches, durations_s)
    hit = search_synthetic_hum(
        [build_live_segment([tune])], build_legato_notes(pitches * 4, durations_s * 4), start_s=0.8
    ).hits[0]
    assert np.mean(compute_overlay_errors(hit, tune) < 1) > 0.8
