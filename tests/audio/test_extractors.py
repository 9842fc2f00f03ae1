"""Test the papers' trackers and the stereo enhancements on signals with known ground truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.audio_files import encode_audio, synthesize_sine

from humdex.audio.constant_q import CQT_PITCHES, CQT_RATE_HZ, stream_constant_q
from humdex.audio.downmix import downmix_block
from humdex.audio.synthesis import synthesize_contour, synthesize_hum
from humdex.ingest.tunes import read_tunes
from humdex.melody.line import Contour, Notes, convert_to_hz
from humdex.pitch.constrained_nccf import apply_pitch_constraints, track_constrained
from humdex.pitch.dominant_f0 import track_dominant
from humdex.pitch.stereo_enhancement import (
    apply_band_pass,
    enhance_blocks,
    extract_center_by_bin,
    extract_center_by_sample,
)

EXTRACTORS = ["best", "wavelet", "hmm", "swiftf0"]
ENHANCERS = [extract_center_by_sample, extract_center_by_bin]
STEPS = np.array([0, 4, 7, 5, 2, 9, 11, 7, 4, 0], np.float32)


def build_notes(pitch):
    onset_s = np.arange(len(pitch), dtype=np.float32) / 2
    return Notes(onset_s, onset_s + 0.45, pitch)


TUNE = build_notes(60 + STEPS)
LEAD = synthesize_hum(TUNE)
BACKING = synthesize_hum(build_notes(66 + STEPS[::-1]), seed=1)
SILENCE = 0 * LEAD


def compute_note_accuracy(contour, notes=TUNE):
    midpoint_frames = np.rint((notes.onset_s + 0.225) / contour.frame_s).astype(int)
    return np.mean(np.abs(contour.pitch[midpoint_frames] - notes.pitch) < 0.7)


def extract_tune(tmp_path, extractor, *channels):
    (tmp_path / "sound").write_bytes(encode_audio(np.column_stack(channels) / 2, 16000))
    return read_tunes(tmp_path / "sound", None, extractor)[0]


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, len(CQT_PITCHES) - 1))
def test_a_sinusoid_peaks_in_its_own_bin_with_its_amplitude(bin_index):
    (spectra,) = stream_constant_q(
        [synthesize_sine(float(convert_to_hz(CQT_PITCHES)[bin_index]), 1, CQT_RATE_HZ, level=0.3)]
    )
    assert (len(spectra), spectra[50].argmax()) == (100, bin_index)
    assert spectra[50].max() == pytest.approx(0.3, rel=0.02)


def test_constant_q_is_continuous_across_windows():
    chunks = list(stream_constant_q([synthesize_sine(440, 62, CQT_RATE_HZ, level=0.3)]))
    assert [len(chunk) for chunk in chunks] == [6000, 200]
    np.testing.assert_allclose(np.vstack(chunks)[50:-50].max(axis=1), 0.3, rtol=0.02)


STREAMING_TRACKERS = [(track_dominant, CQT_RATE_HZ), (track_constrained, 16000)]
LONG_TUNE = build_notes(57 + np.tile(STEPS, 5))


@pytest.mark.parametrize(("track", "rate_hz"), STREAMING_TRACKERS)
def test_tracker_preserves_timing_across_windows(track, rate_hz):
    contour = track([synthesize_contour(LONG_TUNE.to_contour(), rate_hz)])
    assert compute_note_accuracy(contour, LONG_TUNE) == 1
    assert contour.duration_s == pytest.approx(LONG_TUNE.duration_s, abs=0.03)


@pytest.mark.parametrize(("track", "rate_hz"), STREAMING_TRACKERS)
def test_contour_is_independent_of_block_boundaries(track, rate_hz):
    samples = synthesize_contour(LONG_TUNE.to_contour(), rate_hz)
    np.testing.assert_allclose(track(np.array_split(samples, 37)).pitch, track([samples]).pitch, atol=0.01)


def test_harmonic_sums_find_a_missing_fundamental_over_a_loud_bass():
    harmonics = sum(synthesize_sine(220 * harmonic, 2, CQT_RATE_HZ, 0.1) for harmonic in range(2, 8))
    contour = track_dominant([harmonics + synthesize_sine(82, 2, CQT_RATE_HZ, 0.4)])
    assert contour.frame_s == 0.01
    np.testing.assert_allclose(contour.pitch[10:-10], 57, atol=0.2)


@pytest.mark.parametrize(("outlier_pitch", "is_kept"), [(72, True), (74, False), (46, False), (30, False)])
def test_a_leap_of_over_an_octave_is_a_pause(outlier_pitch, is_kept):
    pitch = np.repeat(np.float32([60, outlier_pitch, 60]), [100, 10, 100])
    assert np.array_equal(apply_pitch_constraints(pitch, pitch > 0, frame_s=0.016), (pitch == 60) | is_kept)


def test_a_pause_has_no_pitch_and_no_energy():
    pitch = np.repeat(np.float32([60, 46, 60]), [100, 10, 100])
    contour = track_constrained([synthesize_contour(Contour(pitch, 0 * pitch, 0.016), 16000)])
    assert (contour.pitch[105], contour.level_db[105]) == (0, -100)
    assert contour.pitch[[50, 150]] == pytest.approx(60, abs=0.1)


def test_pitch_over_18_semitones_from_the_mean_is_unvoiced():
    pitch = np.repeat(np.float32([50, 60, 70, 80]), [2000, 100, 100, 100])
    assert set(pitch[apply_pitch_constraints(pitch, pitch > 0, frame_s=0.016)]) == {50, 60, 70}


@settings(derandomize=True, deadline=None)
@given(st.floats(-1, 1), st.floats(-1, 1))
def test_equation_2_is_the_smaller_channel_where_their_signs_agree(left, right):
    expected = min(left, right, key=abs) if left * right > 0 else 0
    assert extract_center_by_sample(np.array([[left, right]]))[0] == pytest.approx(expected, abs=1e-12)


def test_subtraction_per_bin_isolates_the_center():
    center = synthesize_sine(440)
    actual = extract_center_by_bin(
        np.column_stack([center + synthesize_sine(700), center + synthesize_sine(1200)])
    )
    np.testing.assert_allclose(actual[1024:-1024], center[1024:-1024], atol=0.01)


@pytest.mark.parametrize("enhance", ENHANCERS)
def test_enhancement_attenuates_off_center_accompaniment(enhance):
    backing_in_rests = np.concatenate([SILENCE[:64000], BACKING[:16000]])
    lead = LEAD * (np.arange(len(LEAD)) < 64000)
    stereo = np.tile(np.column_stack([lead + 0.6 * backing_in_rests, lead]), (3, 1))
    actual = np.concatenate(list(enhance_blocks(np.array_split(stereo, 7), enhance)))
    assert (actual - stereo[:, 1]).std() < 0.2 * (downmix_block(stereo) - stereo[:, 1]).std()


OFF_CENTER_CASES = {
    "hard-panned": (LEAD + 0.3 * BACKING, 0.3 * BACKING),
    "opposite phase": (LEAD, -LEAD),
    "opposite phase over a centred backing": (0.3 * BACKING + LEAD, 0.3 * BACKING - LEAD),
    "dead channel": (SILENCE, LEAD),
    "the same twice": (LEAD, LEAD),
}


@pytest.mark.parametrize("enhance", ENHANCERS)
@pytest.mark.parametrize("case", OFF_CENTER_CASES)
def test_enhancement_falls_back_to_the_downmix(enhance, case):
    stereo = np.column_stack(OFF_CENTER_CASES[case])
    np.testing.assert_allclose(next(enhance_blocks([stereo], enhance)), downmix_block(stereo), atol=1e-5)


def measure_band_pass_gain(frequency_hz):
    return (
        next(apply_band_pass([synthesize_sine(frequency_hz)], band_hz=(200, 3000))).std()
        / synthesize_sine(frequency_hz).std()
    )


def test_band_pass_attenuates_the_bass():
    assert measure_band_pass_gain(60) < 0.1


def test_band_pass_preserves_the_voice_range():
    assert measure_band_pass_gain(800) > 0.95


@pytest.mark.parametrize("extractor", EXTRACTORS)
@pytest.mark.parametrize(
    "channels",
    [
        (LEAD,),
        (LEAD, -LEAD),
        (LEAD, SILENCE),
        (LEAD, LEAD, SILENCE, SILENCE, SILENCE, SILENCE),
        (LEAD, LEAD, 0.1 * BACKING, SILENCE, SILENCE, SILENCE),
    ],
    ids=["mono", "opposite phase", "dead channel", "silent centre", "faint centre"],
)
def test_extractor_finds_the_lead_in_any_channel_layout(tmp_path, extractor, channels):
    tune = extract_tune(tmp_path, extractor, *channels)
    assert extractor in ("best", tune.extractor)
    assert compute_note_accuracy(tune.lines[0].melody) >= 0.9


@pytest.mark.parametrize("extractor", EXTRACTORS)
def test_a_hard_panned_lead_is_found_as_well_as_in_mono(tmp_path, extractor):
    left, right = LEAD + 0.1 * BACKING, 0.1 * BACKING
    stereo, mono = (
        extract_tune(tmp_path, extractor, *file) for file in [(left, right), [(left + right) / 2]]
    )
    assert compute_note_accuracy(stereo.lines[0].melody) >= max(
        compute_note_accuracy(mono.lines[0].melody), 0.7
    )


@pytest.mark.parametrize("extractor", ["best", "hmm", "swiftf0"])
def test_surround_file_is_tracked_in_its_center_channel(tmp_path, extractor):
    surround = 0.7 * BACKING
    tune = extract_tune(tmp_path, extractor, surround, surround, LEAD, SILENCE, surround, surround)
    assert compute_note_accuracy(tune.lines[0].melody) == 1


@pytest.mark.parametrize("extractor", EXTRACTORS)
@pytest.mark.parametrize("shape", [(1, 2), (300, 2), (32000, 2), (1, 6), (32000, 6)])
def test_silence_has_no_melody(tmp_path, extractor, shape):
    (tmp_path / "sound").write_bytes(encode_audio(np.zeros(shape), 44100))
    assert "no melody" in str(read_tunes(tmp_path / "sound", None, extractor)[0])


@pytest.mark.parametrize("extractor", EXTRACTORS)
def test_white_noise_has_no_melody(tmp_path, extractor):
    noise = np.random.default_rng(0).normal(0, 0.2, 160000)
    assert "no melody" in str(extract_tune(tmp_path, extractor, noise))


def test_harmonic_sums_track_a_melody_at_0_db_snr(tmp_path):
    noise = np.random.default_rng(0).normal(0, LEAD.std(), len(LEAD))
    assert compute_note_accuracy(extract_tune(tmp_path, "wavelet", LEAD + noise).lines[0].melody) >= 0.9
