import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.audio_files import synthesize_sine

from humdex.audio.downmix import Downmixer, downmix_block


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=9).filter(any), st.floats(-0.5, 0.5))
def test_downmix_corrects_silent_channels_inverted_channels_and_dc(gains, offset):
    mono = downmix_block((np.outer(synthesize_sine(), gains) + offset).astype(np.float32))
    np.testing.assert_allclose(mono, synthesize_sine() * next(filter(None, gains)), atol=1e-4)


def test_true_stereo_is_averaged():
    np.testing.assert_allclose(
        downmix_block(np.stack([synthesize_sine(), synthesize_sine(700)], 1)),
        (synthesize_sine() + synthesize_sine(700)) / 2,
        atol=1e-5,
    )


@pytest.mark.parametrize("right_gains", [(-0.5, -3, -3), (0, 0, -1), (1, -3, -3)])
def test_polarity_is_constant_across_blocks(right_gains):
    left = synthesize_sine(50)
    downmixer = Downmixer()
    blocks = [downmixer(np.stack([left, gain * left], axis=1)) for gain in right_gains]
    assert blocks[1] @ blocks[2] > 0
    assert blocks[2].std() > 0.2


def test_newly_active_channel_is_faded_in():
    left, downmixer = np.roll(synthesize_sine(50), 80), Downmixer()
    joined = np.concatenate(
        [downmixer(np.stack([left, right], axis=1)) for right in (0 * left, synthesize_sine(70))]
    )
    assert np.abs(np.diff(joined)).max() < 0.01


@pytest.mark.parametrize("right_polarity", [1, -1])
def test_the_side_channel_holds_what_differs_between_two_channels(right_polarity):
    center, side = synthesize_sine(), 0.3 * synthesize_sine(700)
    stereo = np.stack([center + side, right_polarity * (center - side)], 1)
    np.testing.assert_allclose(abs(Downmixer().split_mid_side(stereo)).T, np.abs([center, side]), atol=1e-4)


@pytest.mark.parametrize("gains", [[1], [1, 1], [1, 0], [0, 1], [1, 0.5, 0.2]])
def test_the_side_channel_is_zero_without_a_stereo_image(gains):
    block = np.outer(synthesize_sine(), gains).astype(np.float32)
    assert not Downmixer().split_mid_side(block)[:, 1].any()
