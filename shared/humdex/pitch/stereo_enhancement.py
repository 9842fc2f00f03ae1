"""Stereo enhancement: isolate the center, where the melody usually is (Schuller et al., section 4.1).

Input blocks have shape (samples, channels) at `NEURAL_RATE_HZ`.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import scipy.fft

from humdex.audio.downmix import Downmixer
from humdex.audio.windows import iter_windows
from humdex.pitch.swiftf0 import NEURAL_RATE_HZ
from humdex.runtime.arrays import Float32Array

Enhancer = Callable[[Float32Array], Float32Array]

_FFT_SIZE = 1024  # 64 ms, which resolves a voice's harmonics
_HOP_SAMPLES = _FFT_SIZE // 2
_SINE_WINDOW = np.sin(np.pi * (np.arange(_FFT_SIZE) + 0.5) / _FFT_SIZE).astype(np.float32)
_WINDOW_SAMPLES = 128 * _FFT_SIZE  # every 8 s, select either the center signal or the downmix
_MELODY_BINS = slice(*(hz * _FFT_SIZE // NEURAL_RATE_HZ for hz in (200, 4000)))  # the bass is central too
_PRESERVED_AMPLITUDE_RATIO = 0.5  # a partial is preserved if it loses under 6 dB
_MIN_PRESERVED_FRACTION = 0.6


def extract_center_by_sample(stereo: Float32Array) -> Float32Array:
    """Return sign(r + l) * max(|r + l| - |r - l|, 0) / 2 for `stereo`: the HMM paper's equation 2."""
    left, right = stereo.T
    return np.asarray(np.sign(right + left) * (np.abs(right + left) - np.abs(right - left)).clip(0) / 2)


def extract_center_by_bin(stereo: Float32Array) -> Float32Array:
    """Apply the subtraction of equation 2 to each STFT bin of `stereo`, which distorts less."""
    import librosa

    padded = np.pad(stereo.T, ((0, 0), (0, _FFT_SIZE)))  # librosa warns about input shorter than its FFT.
    left, right = librosa.stft(padded, n_fft=_FFT_SIZE, hop_length=_HOP_SAMPLES, window=_SINE_WINDOW)
    channel_sum = right + left
    mask = (1 - np.abs(right - left) / (np.abs(channel_sum) + 1e-12)).clip(0)
    center = librosa.istft(channel_sum * mask / 2, hop_length=_HOP_SAMPLES, window=_SINE_WINDOW)
    return np.asarray(center[: len(stereo)], np.float32)


def enhance_blocks(blocks: Iterable[Float32Array], enhance: Enhancer) -> Iterator[Float32Array]:
    """Yield mono blocks: `enhance` of `blocks` where it preserves the melody, and elsewhere their downmix."""
    downmixer, previous_weight = Downmixer(), None
    for window, core in iter_windows(blocks, length=_WINDOW_SAMPLES, context=_FFT_SIZE):
        center = enhance(window - window.mean(axis=0))[core]
        downmixed = downmixer(window[core])
        center_weight = np.full(len(downmixed), _preserves_melody(window[core], center), np.float32)
        if previous_weight is not None:
            center_weight[:_FFT_SIZE] = np.linspace(
                previous_weight, center_weight[0], len(center_weight[:_FFT_SIZE])
            )
        previous_weight = center_weight[-1]
        yield downmixed + center_weight * (center - downmixed)


def apply_band_pass(
    blocks: Iterable[Float32Array], *, band_hz: tuple[float, float]
) -> Iterator[Float32Array]:
    """Filter mono `blocks` with a second-order Butterworth band-pass whose edges are `band_hz`."""
    from scipy.signal import butter, sosfilt

    sections = butter(2, band_hz, "bandpass", fs=NEURAL_RATE_HZ, output="sos")
    state = np.zeros((len(sections), 2))
    for block in filter(len, blocks):
        filtered, state = sosfilt(sections, block, zi=state)
        yield filtered.astype(np.float32)


def _preserves_melody(channels: Float32Array, center: Float32Array) -> bool:
    """Return whether mono `center` preserves the loudest partial of `channels` in most frames."""
    if len(center) < _FFT_SIZE:
        return False
    max_amplitudes = np.abs(_compute_stft(channels)[..., _MELODY_BINS]).max(axis=0)
    center_amplitudes = np.abs(_compute_stft(center[:, None])[0, :, _MELODY_BINS])
    peaks = np.arange(len(max_amplitudes)), max_amplitudes.argmax(axis=1)
    is_preserved = center_amplitudes[peaks] > _PRESERVED_AMPLITUDE_RATIO * max_amplitudes[peaks]
    return bool(max_amplitudes[peaks] @ is_preserved > _MIN_PRESERVED_FRACTION * max_amplitudes[peaks].sum())


def _compute_stft(channels: Float32Array) -> Float32Array:
    """Return non-overlapping spectra of (samples, channels) `channels`, shape (channels, frames, bins).

    The default extractor calls this for surround files, so it must not import librosa.
    """
    frames = np.lib.stride_tricks.sliding_window_view(channels.T, _FFT_SIZE, axis=1)[:, ::_FFT_SIZE]
    return np.asarray(scipy.fft.rfft(frames * _SINE_WINDOW))
