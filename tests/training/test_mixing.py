"""The melody network's examples, whose labels must match their audio. Needs neither corpora nor PyTorch."""

import numpy as np
import pytest
from support.melodies import generate_melody

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.fitted import SHIPPED
from humdex.pitch.nccf import track_nccf
from humdex.pitch.network_input import SPECTRUM_BINS
from training.simulation import audio_augmentation, mixing
from training.simulation.audio_augmentation import (
    LabelledAudio,
    apply_vocal_effects,
    interpolate_pitch,
    resample_excerpt,
    retune_voice,
)
from training.simulation.mix_sources import label_music_clips
from training.simulation.mixing import EXAMPLE_FRAMES, MixSources, StemPair, generate_example

RATE_HZ = 16000
HOP_SAMPLES = 256
VOICE_FRAMES = 750
SEED_COUNT = 12
# Whether each mixer's examples have a voice and a lead.
EXPECTED_LINES = {
    mixing.mix_vocal: [True, True],
    mixing.mix_real_song: [True, True],
    mixing.mix_instrumental: [False, True],
    mixing.mix_backing_only: [False, False],
}


def track_pitch(samples):
    return track_nccf(samples, RATE_HZ).pitch[: len(samples) // HOP_SAMPLES]


def measure_label_accuracy(samples, pitch):
    """Return the fraction of voiced labels in `pitch` within 0.5 semitone of the pitch of `samples`."""
    return np.mean(np.abs(track_pitch(samples) - pitch)[pitch > 0] < 0.5)


def generate_seeded_examples(mixer, sources):
    return [generate_example(mixer, sources, np.random.default_rng(seed)) for seed in range(SEED_COUNT)]


def label_samples(samples, sources, directory):
    """Return `sources` after the shipped network has labelled `samples` as a music clip."""
    (directory / "clip.wav").write_bytes(encode_wav(0.1 * samples, RATE_HZ))
    return label_music_clips(sources, [directory / "clip.wav"], SHIPPED / "salience.onnx")


@pytest.fixture(scope="module")
def voice():
    samples = synthesize_hum(generate_melody(0), seconds=VOICE_FRAMES * HOP_SAMPLES / RATE_HZ, transpose=-8)
    return LabelledAudio(samples / samples.std(), track_pitch(samples))


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).standard_normal(VOICE_FRAMES * HOP_SAMPLES, np.float32)


@pytest.fixture(scope="module")
def sources(voice, noise):
    pair = StemPair(voice, LabelledAudio(noise, 0 * voice.pitch))
    return MixSources([pair], [pair], [voice], [LabelledAudio(noise, np.nan * voice.pitch)], [voice])


@pytest.fixture(scope="module", params=EXPECTED_LINES)
def mixer(request):
    return request.param


@pytest.fixture(scope="module")
def examples(mixer, sources):
    return generate_seeded_examples(mixer, sources)


@pytest.mark.parametrize("semitones", [-3, 0, 6.5])
def test_a_resampled_excerpt_has_the_requested_length(voice, semitones):
    excerpt = resample_excerpt(voice, EXAMPLE_FRAMES, semitones, 0.7)
    assert (len(excerpt.samples), len(excerpt.pitch)) == (EXAMPLE_FRAMES * HOP_SAMPLES, EXAMPLE_FRAMES)


@pytest.mark.parametrize("semitones", [-3, 0, 6.5])
def test_a_resampled_excerpt_matches_its_labels(voice, semitones):
    assert measure_label_accuracy(*resample_excerpt(voice, EXAMPLE_FRAMES, semitones, 0.7)) > 0.93


def test_audio_shorter_than_the_excerpt_is_looped(voice):
    short_voice = LabelledAudio(voice.samples[: 90 * HOP_SAMPLES], voice.pitch[:90])
    assert measure_label_accuracy(*resample_excerpt(short_voice, EXAMPLE_FRAMES, 2, 1)) > 0.9


def test_pitch_is_not_interpolated_across_a_rest_or_a_leap():
    pitch = np.array([60, 60.5, 0, 67, 72, np.nan], np.float32)
    actual = interpolate_pitch(pitch, np.array([0.5, 1.4, 1.6, 3.4, 4.4, 4.6]))
    np.testing.assert_array_equal(actual, [60.25, 60.5, 0, 67, 72, np.nan])


@pytest.mark.parametrize("semitones", [-4, 0.2, 3])
def test_retuning_changes_pitch_and_preserves_timing(voice, semitones):
    pitch = (voice.pitch + semitones) * (voice.pitch > 0)
    assert measure_label_accuracy(retune_voice(voice, pitch), pitch) > 0.9


def test_a_voice_with_effects_matches_its_labels(voice, monkeypatch):
    for effect, probability in {"RETUNE": 1, "VOCODER": 0.5, "DOUBLING": 0, "HARMONY": 0}.items():
        monkeypatch.setattr(audio_augmentation, f"{effect}_PROBABILITY", probability)
    voices = [apply_vocal_effects(voice, np.random.default_rng(seed)) for seed in range(8)]
    assert min(measure_label_accuracy(samples, pitch) for samples, pitch in voices) > 0.8


def test_examples_have_the_network_input_shape(examples):
    for spectra, labels in examples:
        assert (spectra.shape, labels.shape) == ((EXAMPLE_FRAMES // 2, 4, SPECTRUM_BINS), (2, EXAMPLE_FRAMES))


def test_example_spectra_are_finite(examples):
    assert all(np.isfinite(example.spectra).all() for example in examples)


def test_each_mixer_labels_only_the_lines_that_it_mixes(mixer, examples):
    for example in examples:
        assert (example.labels > 0).any(axis=1).tolist() == EXPECTED_LINES[mixer]


def test_the_same_seed_gives_the_same_example(mixer, sources, examples):
    for example, repeated_example in zip(examples, generate_seeded_examples(mixer, sources), strict=True):
        np.testing.assert_array_equal(example.spectra, repeated_example.spectra)


def test_real_backing_is_labelled_with_no_voice_and_an_unknown_lead(sources, monkeypatch):
    monkeypatch.setattr(mixing, "BACKING_PROBABILITIES", {"music": 1})
    monkeypatch.setattr(mixing, "NOISE_PROBABILITY", 0)
    _, voice_pitch, lead_pitch = mixing.mix_backing_only(sources, np.random.default_rng(0))
    assert not voice_pitch.any()
    assert np.isnan(lead_pitch).all()


@pytest.fixture(scope="module")
def sources_with_song(sources, voice, noise, tmp_path_factory):
    return label_samples(voice.samples + 0.3 * noise, sources, tmp_path_factory.mktemp("music"))


def test_a_clip_with_a_voice_is_classified_as_songs(sources_with_song):
    assert (len(sources_with_song.songs), len(sources_with_song.instrumentals)) == (3, 0)


def test_a_song_is_labelled_with_the_pitch_of_its_voice(sources_with_song, voice):
    song = sources_with_song.songs[0]
    assert measure_label_accuracy(voice.samples[: len(song.samples)], song.pitch) > 0.9


def test_a_clip_without_a_voice_is_classified_as_instrumentals(sources, noise, tmp_path):
    labelled_sources = label_samples(noise, sources, tmp_path)
    assert (len(labelled_sources.songs), len(labelled_sources.instrumentals)) == (0, 3)
