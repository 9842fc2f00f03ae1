import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.melodies import build_legato_notes, generate_melody

from humdex import Library
from humdex.audio.synthesis import synthesize_contour, synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.audio.windows import iter_windows
from humdex.demo import TUNES_PATH
from humdex.notation.reader import read_notation
from humdex.pitch.recording import track_recording

SECONDS, RATE_HZ = 45, 16000


def add_harmonics(hum):
    """Return `hum` with the many harmonics of an open vowel. Without them it has the backing's timbre."""
    return np.diff(hum.clip(0), prepend=0)


def mix_with_band(tune, seed, timbre=add_harmonics):
    """Return `tune` sung over a bass line, chords and drums, at a level ratio of 0 dB."""
    rng, voice = np.random.default_rng(seed), timbre(synthesize_hum(tune, seconds=SECONDS, seed=seed))
    roots = rng.choice([36, 41, 43, 45], SECONDS + 1)
    parts = [
        synthesize_contour(build_legato_notes(roots + step, [1] * len(roots)).to_contour(), RATE_HZ)
        for step in (0, 19, 24, 28)
    ]
    beat = np.exp(-(np.arange(len(voice)) % 8000) / 500)
    band = sum(parts)[: len(voice)] + beat * rng.normal(size=len(voice))
    return (0.3 * (voice + band * voice.std() / band.std())).astype(np.float32)


@pytest.mark.parametrize(
    ("timbre", "min_accuracy"), [(add_harmonics, 0.7), (np.asarray, 0.5)], ids=["sung", "hummed"]
)
def test_the_vocal_f0_is_tracked_throughout_a_mix(timbre, min_accuracy):
    tune = generate_melody(0)
    voice, _ = track_recording(np.array_split(mix_with_band(tune, 0, timbre), 7))
    assert voice.duration_s == pytest.approx(SECONDS, abs=0.04)
    written = tune.to_contour(voice.frame_s).pitch[: len(voice.pitch)]
    is_correct = np.abs(voice.pitch - written) < 0.7
    assert all(third.mean() > min_accuracy for third in np.array_split(is_correct, 3))
    assert is_correct[voice.pitch > 0].mean() > 0.9


@pytest.fixture(scope="module", params=["mono", "stereo"])
def transcription(request):
    """The network's output for a mix. In stereo, an unrelated melody is panned to the sides."""
    mid = mix_with_band(generate_melody(0), 0)
    side = 0.1 * synthesize_hum(generate_melody(1), seconds=SECONDS)
    return track_recording([mid if request.param == "mono" else np.column_stack([mid, side])])[0]


def test_the_transcribed_notes_are_the_sung_ones(transcription):
    expected_pitch = generate_melody(0).to_contour(transcription.frame_s).pitch[: len(transcription.pitch)]
    assert np.mean(abs(transcription.note_pitch - expected_pitch)[expected_pitch > 0] < 0.7) > 0.7


def test_onset_probability_is_concentrated_near_the_sung_onsets(transcription):
    times_s = np.arange(len(transcription.onset)) * transcription.frame_s
    is_near_onset = abs(times_s[:, None] - generate_melody(0).onset_s).min(axis=1) < 0.07
    assert transcription.onset[is_near_onset].mean() > 3 * transcription.onset[~is_near_onset].mean()


@pytest.mark.parametrize("slope", [0, 0.5, 1], ids=["white", "pink", "brown"])
def test_noise_has_neither_a_singer_nor_a_lead(slope):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=SECONDS * RATE_HZ))
    noise = np.fft.irfft(spectrum / (1 + np.arange(len(spectrum)) / (30 * SECONDS)) ** slope)
    assert not any(contour.pitch.any() for contour in track_recording([noise.astype(np.float32)]))


@pytest.mark.parametrize("count", [0, 511, 512, 1024, 1536, 160_300])
def test_silence_of_any_length_gives_two_silent_contours(count):
    for contour in track_recording([np.zeros(count, np.float32)]):
        assert contour.pitch.tolist() == [0] * (count // 512 * 2)


def test_the_level_dips_between_repeated_notes_that_drums_cover():
    time_s = np.arange(6 * RATE_HZ) / RATE_HZ
    held = add_harmonics(synthesize_hum(build_legato_notes([57], [6]), seconds=6))
    voice = held * np.where(abs(time_s % 0.5 - 0.25) < 0.04, 0.2, 1)
    mix = voice + np.random.default_rng(0).normal(0, voice.std() / 2, len(voice))
    contour, _ = track_recording([mix.astype(np.float32)])
    dips, notes = (np.rint(np.arange(at_s, 5, 0.5) / contour.frame_s).astype(int) for at_s in (0.75, 0.5))
    np.testing.assert_allclose(contour.pitch[notes], 57, atol=0.7)
    assert (contour.level_db[notes] - contour.level_db[dips]).min() > 6


def test_recordings_and_ring_tones_are_both_found_in_one_library(tmp_path):
    for seed in range(3):
        (tmp_path / f"{seed}.wav").write_bytes(
            encode_wav(mix_with_band(generate_melody(seed), seed), RATE_HZ)
        )
    written = read_notation(TUNES_PATH)[4]
    expected_songs = {"1": (generate_melody(1), 21), written.title: (written.lines[0].melody, 2)}
    with Library(tmp_path / "library") as library:
        library.add([TUNES_PATH, *tmp_path.glob("*.wav")])
        for title, (tune, start_s) in expected_songs.items():
            hum = synthesize_hum(tune, start_s=start_s, transpose=-7, tempo_ratio=1.1, seed=9)
            assert library.search(encode_wav(hum, RATE_HZ)).results[0].title == title


@settings(derandomize=True, deadline=None)
@given(sizes=st.lists(st.integers(0, 40), max_size=8), length=st.integers(5, 20), context=st.integers(0, 5))
def test_window_cores_partition_the_stream(sizes, length, context):
    samples = np.arange(sum(sizes), dtype=np.float32)
    windows = iter_windows(np.split(samples, np.cumsum(sizes, dtype=int)), length=length, context=context)
    assert [value for window, core in windows for value in window[core]] == samples.tolist()
