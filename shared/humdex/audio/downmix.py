"""Downmix any number of channels to mono without phase cancellation."""

import numpy as np
from numpy.typing import NDArray

from humdex.runtime.arrays import Float32Array

_INACTIVE_POWER_RATIO = 1e-4  # a channel 40 dB below the loudest contains only noise
# Wide stereo is mildly anticorrelated; only a channel with inverted polarity falls below this.
_INVERTED_CORRELATION = -0.6
_CROSSFADE_FRAMES = 2048  # long enough not to click
_COVARIANCE_DECAY = 0.25  # per block


def downmix_block(block: Float32Array) -> Float32Array:
    """Return the mono mix of one (frames, channels) `block`. Use `Downmixer` for consecutive blocks."""
    return Downmixer()(block)


class Downmixer:
    """Averages the active channels of consecutive blocks, removing DC and correcting inverted polarity.

    The weights depend on an exponentially decaying covariance, and are crossfaded between blocks.
    """

    def __init__(self) -> None:
        self._covariance: NDArray[np.float64] | float = 0.0
        self._previous: tuple[Float32Array, float] | None = None

    def __call__(self, block: Float32Array) -> Float32Array:
        """Return the mono mix, shape (frames,), of the next (frames, channels) `block`."""
        if not len(block):
            return np.zeros(0, np.float32)
        channels = np.ascontiguousarray(block.T)
        means = channels.mean(axis=1)
        if len(channels) == 1:
            weights, mono = np.ones(1, np.float32), channels[0]
        else:
            weights = self._update_weights(channels - means[:, None])
            mono = np.einsum("c,cf->f", weights, channels)
        dc_offset = float(weights @ means)
        mixed: Float32Array = mono - dc_offset
        if self._previous:
            previous_weights, previous_dc_offset = self._previous
            head = mixed[:_CROSSFADE_FRAMES]
            head += np.linspace(1, 0, len(head)) * (
                block[: len(head)] @ previous_weights - previous_dc_offset - head
            )
        self._previous = weights, dc_offset
        return mixed

    def split_mid_side(self, block: Float32Array) -> Float32Array:
        """Return the mono mix and the side channel, shape (frames, 2), of the next `block`.

        The side channel is zero unless `block` has exactly two channels, both active.
        """
        mid_side = np.zeros((len(block), 2), np.float32)
        mid_side[:, 0] = self(block)
        if block.shape[1] == 2 and self._previous and (weights := self._previous[0]).all():
            mid_side[:, 1] = weights[0] * block[:, 0] - weights[1] * block[:, 1]
        return mid_side

    def _update_weights(self, centered: Float32Array) -> Float32Array:
        """Update the covariance with `centered`, shape (channels, frames), and return the channel weights."""
        block_covariance = np.einsum("af,bf->ab", centered, centered).astype(np.float64)
        covariance = self._covariance = _COVARIANCE_DECAY * self._covariance + block_covariance
        power = covariance.diagonal()
        loudest_channel = power.argmax()
        is_active = power >= _INACTIVE_POWER_RATIO * power[loudest_channel]
        is_inverted = covariance[loudest_channel] < _INVERTED_CORRELATION * np.sqrt(
            power * power[loudest_channel]
        )
        weights: Float32Array = (np.where(is_inverted, -1, 1) * is_active / is_active.sum()).astype(
            np.float32
        )
        # Preserve the polarity of the mix when the loudest channel changes.
        polarity = weights @ self._previous[0] if self._previous else weights[is_active.argmax()]
        return -weights if polarity < 0 else weights
