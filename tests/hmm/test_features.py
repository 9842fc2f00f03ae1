import numpy as np
import pytest
from support.melodies import build_legato_notes

from humdex.match.hmm import features
from humdex.match.hmm.models import find_eighth_note_starts
from humdex.melody.codec import decode_melody, encode_melody
from humdex.melody.line import MIN_HARMONIC_PITCH
from humdex.pitch.harmonic_sums import HarmonicAnalyzer

RATE_HZ = 8000
CONTOUR = build_legato_notes([57], [2]).to_contour()


def synthesize_tone(pitch, seconds=2):
    phase = 2 * np.pi * 440 * 2 ** ((pitch - 69) / 12) * np.arange(seconds * RATE_HZ) / RATE_HZ
    return sum(np.sin(partial * phase) / partial for partial in (1, 2, 3)).astype(np.float32) / 4


def synthesize_clicks(times_s, seconds):
    samples = np.random.default_rng(0).normal(0, 0.001, seconds * RATE_HZ).astype(np.float32)
    samples[(np.asarray(times_s) * RATE_HZ).astype(int)] = 1
    return samples


def analyse_audio(samples, blocks=1, **options):
    analyser = HarmonicAnalyzer(RATE_HZ)
    list(analyser.observe_blocks(np.array_split(samples, blocks)))
    return analyser.annotate_contour(CONTOUR, **options)


@pytest.mark.parametrize("pitch", [38, 45, 57, 70, 84])
def test_the_harmonic_sum_is_independent_of_the_block_size(pitch):
    single_block, many_blocks = (
        analyse_audio(synthesize_tone(pitch), blocks, with_beats=False).harmonic_sums for blocks in (1, 37)
    )
    assert np.array_equal(single_block, many_blocks)


@pytest.mark.parametrize("pitch", [38, 45, 57, 70, 84])
def test_the_harmonic_sum_peaks_at_the_fundamental(pitch):
    sums = analyse_audio(synthesize_tone(pitch), with_beats=False).harmonic_sums
    assert sums.sum(axis=0).argmax() + MIN_HARMONIC_PITCH == pitch


def test_transposing_moves_pitch_and_harmonic_sum_together():
    values = features.extract_features(
        analyse_audio(synthesize_tone(57), with_beats=False), quantized=True
    ).values
    transposed = features.transpose_features(values, 3)[10]
    assert transposed[features.PITCH] == pytest.approx(60, abs=0.3)
    assert transposed[features.HARMONICS].argmax() + MIN_HARMONIC_PITCH == 60


@pytest.fixture(scope="module")
def tempo_change():
    """The times of clicks whose tempo changes after 12 s, and their analysed contour."""
    times_s = np.concatenate([np.arange(0.2, 12, 0.5), np.arange(12.2, 24, 0.65)])
    return times_s, analyse_audio(synthesize_clicks(times_s, 24))


def test_beats_follow_a_tempo_change(tempo_change):
    times_s, contour = tempo_change
    assert len(contour.beats_s) >= len(times_s) - 3
    assert np.median(np.abs(contour.beats_s[:, None] - times_s).min(axis=1)) < 0.032


def test_an_analysed_contour_survives_encoding(tempo_change):
    _, contour = tempo_change
    stored = decode_melody(encode_melody(contour))
    for name in ("beats_s", "harmonic_sums", "pitch"):
        assert np.array_equal(getattr(stored, name), getattr(contour, name))


def test_random_clicks_have_no_beat():
    assert len(analyse_audio(synthesize_clicks(np.random.default_rng(1).uniform(0, 12, 40), 12)).beats_s) == 0


def test_frames_are_eighth_notes_between_beats_and_fixed_elsewhere():
    times_s, beats_s = np.arange(20) * 0.064, np.array([2, 10, 16]) * 0.064
    assert find_eighth_note_starts(times_s, beats_s).tolist() == [0, 1, 2, 6, 10, 13, 16, 17, 18, 19]


def test_quantization_preserves_the_singers_tuning():
    pitch = np.array([60.4, 60.6, 62.45, 62.55], np.float32)
    assert features.quantize_pitch(pitch) == pytest.approx([60.5, 60.5, 62.5, 62.5], abs=0.01)


def test_a_rest_and_an_outlier_pitch_are_pauses():
    tune = build_legato_notes([60, 0, 62, 77, 62], np.array([10, 5, 10, 2, 10]) * 0.064)
    values = features.extract_features(tune, quantized=True).values
    assert np.flatnonzero(values[:, features.SOUNDING] == 0).tolist() == [10, 11, 12, 13, 14, 25, 26]
    assert values[:, features.PITCH].max() == 62


@pytest.mark.parametrize("melody", [CONTOUR, build_legato_notes([57], [2])])
def test_a_range_past_the_end_has_no_frames(melody):
    assert len(features.extract_features(melody, quantized=False, start_s=9).values) == 0
