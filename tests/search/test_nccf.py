import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humdex.melody.line import convert_to_hz
from humdex.pitch.nccf import track_nccf

RATE_HZ = 8000


def synthesize_tone(pitch, harmonics):
    """Return a tone with the given `harmonics` that follows `pitch`, one MIDI pitch per sample."""
    frequency_hz = convert_to_hz(np.asarray(pitch, np.float32)).astype(float)
    phase = 2 * np.pi * frequency_hz.cumsum() / RATE_HZ
    partials = [np.sin(k * phase) / k for k in harmonics if k * frequency_hz.max() < RATE_HZ / 2]
    return (0.2 * sum(partials)).astype(np.float32)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(pitch=st.floats(38, 83), harmonics=st.sampled_from([(1,), (1, 2, 3, 4), (1, 3, 5), (2, 3, 4)]))
def test_a_steady_voice_is_tracked_to_a_fifth_of_a_semitone(pitch, harmonics):
    contour = track_nccf(synthesize_tone(np.full(4000, pitch), harmonics), RATE_HZ)
    assert np.abs(contour.pitch[3:-3] - pitch).max() < 0.2


@pytest.mark.parametrize("pitch", [88, 93.3, 97, 101.5, 104])
def test_a_whistle_is_tracked(pitch):
    contour = track_nccf(synthesize_tone(np.full(4000, pitch), (1,)), RATE_HZ)
    assert np.abs(contour.pitch[3:-3] - pitch).max() < 0.1


def test_glide_is_tracked_without_delay():
    glide = np.linspace(48, 66, 2 * RATE_HZ)
    contour = track_nccf(synthesize_tone(glide, (1, 2, 3)), RATE_HZ)
    expected = glide[(np.arange(len(contour.pitch)) * contour.frame_s * RATE_HZ).astype(int)]
    assert np.abs(contour.pitch - expected)[3:-3].max() < 0.15


def test_a_rest_is_unvoiced():
    samples = synthesize_tone(np.full(12000, 57), (1, 2))
    samples[4000:8000] = 0
    pitch = track_nccf(samples, RATE_HZ).pitch
    assert not pitch[36:59].any()
    assert pitch[3:29].all()


@pytest.mark.parametrize("sample_count", [0, 1, 127, 128, 129])
def test_frame_count_is_the_number_of_whole_hops(sample_count):
    assert len(track_nccf(np.ones(sample_count, np.float32), RATE_HZ).pitch) == sample_count // 128
