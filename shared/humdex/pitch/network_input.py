"""The melody network's input: log-frequency spectra, in steps of two 16 ms frames.

A step has four spectra. The first is of the mid channel through a long window, which resolves low notes.
The next two are of the mid channel through a short window for each frame, and resolve fast notes. The last is
of the side channel through the long window, and is zero for mono. Frame n is centered on n times 16 ms.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import scipy.fft
import scipy.sparse

from humdex.audio.windows import iter_normalized_windows
from humdex.melody.line import MIN_HARMONIC_PITCH, convert_to_hz
from humdex.pitch.swiftf0 import HOP_SAMPLES, NEURAL_RATE_HZ
from humdex.runtime.arrays import Float32Array

# The network was trained on these features, so changing any constant here requires retraining.
FRAMES_PER_STEP = 2
STEP_SAMPLES = FRAMES_PER_STEP * HOP_SAMPLES
BINS_PER_SEMITONE = 2
OCTAVE_BINS = 12 * BINS_PER_SEMITONE
PITCH_BINS = 116  # D2 to B6.
SPECTRA_PER_STEP = 4
LONG_SPECTRUM = 0
SHORT_SPECTRA = slice(1, 3)
SIDE_SPECTRUM = 3
_MAX_HARMONIC = 12
_LONG_WINDOW_SAMPLES = 1280
_SHORT_WINDOW_SAMPLES = 640
_MAGNITUDE_SCALE = 1500  # Sets the level at which the compression changes from linear to logarithmic.


def get_harmonic_bin(harmonic: float) -> int:
    """Return the bin of a `harmonic` of the lowest pitch. A spectrum starts an octave below that pitch."""
    return round(OCTAVE_BINS * (1 + float(np.log2(harmonic))))


SPECTRUM_BINS = get_harmonic_bin(_MAX_HARMONIC) + PITCH_BINS


def stream_spectra(blocks: Iterable[Float32Array]) -> Iterator[Float32Array]:
    """Yield `compute_spectra` of consecutive `blocks` at `NEURAL_RATE_HZ`, after normalizing their level."""
    context_hops = -(-_LONG_WINDOW_SAMPLES // STEP_SAMPLES)
    for window, _, core in iter_normalized_windows(blocks, hop=STEP_SAMPLES, context_hops=context_hops):
        yield compute_spectra(window)[core]


def compute_spectra(samples: Float32Array) -> Float32Array:
    """Return spectra of shape (steps, `SPECTRA_PER_STEP`, `SPECTRUM_BINS`) for audio near `TARGET_RMS`.

    `samples` is mono, shape (samples,), or holds the mid and side channels, shape (samples, 2).
    """
    step_count = len(samples) // STEP_SAMPLES
    step_centers = slice(HOP_SAMPLES // 2, step_count * STEP_SAMPLES, STEP_SAMPLES)
    frame_centers = slice(0, step_count * STEP_SAMPLES, HOP_SAMPLES)
    mid = samples if samples.ndim == 1 else samples[:, 0]
    short_spectra = _compute_magnitudes(mid, _SHORT_WINDOW_SAMPLES, frame_centers)
    magnitudes = np.zeros((step_count, SPECTRA_PER_STEP, SPECTRUM_BINS), np.float32)
    magnitudes[:, LONG_SPECTRUM] = _compute_magnitudes(mid, _LONG_WINDOW_SAMPLES, step_centers)
    magnitudes[:, SHORT_SPECTRA] = short_spectra.reshape(step_count, FRAMES_PER_STEP, SPECTRUM_BINS)
    if samples.ndim == 2:
        magnitudes[:, SIDE_SPECTRUM] = _compute_magnitudes(samples[:, 1], _LONG_WINDOW_SAMPLES, step_centers)
    return np.asarray(np.log(1 + magnitudes) / 2, np.float32)


def convert_to_magnitudes(spectra: Float32Array) -> Float32Array:
    """Invert the logarithmic compression of `spectra`."""
    return np.asarray(np.expm1(2 * spectra), np.float32)


def _compute_magnitudes(samples: Float32Array, window_size: int, centers: slice) -> Float32Array:
    """Return the magnitudes of `samples` at the sample indices `centers`, shape (frames, `SPECTRUM_BINS`)."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, window_size // 2), window_size)[centers]
    window, filters = _build_filter_bank(window_size)
    return np.asarray((filters @ np.abs(scipy.fft.rfft(frames * window, 2 * window_size)).T).T)


@cache
def _build_filter_bank(window_size: int) -> tuple[Float32Array, scipy.sparse.csr_array]:
    """Return a Hann window, and triangular filters half a semitone apart and at least one FFT bin wide."""
    center_pitches = MIN_HARMONIC_PITCH - 12 + np.arange(SPECTRUM_BINS) / BINS_PER_SEMITONE
    centers_hz = convert_to_hz(center_pitches.astype(np.float32))
    bins_hz = np.fft.rfftfreq(2 * window_size, 1 / NEURAL_RATE_HZ)
    widths_hz = np.maximum(centers_hz * (2 ** (1 / OCTAVE_BINS) - 1), bins_hz[1])
    triangles = (1 - np.abs(bins_hz[:, None] - centers_hz) / widths_hz).clip(0)
    filters = triangles / np.sqrt(triangles.sum(axis=0).clip(1)) * _MAGNITUDE_SCALE / window_size
    return np.hanning(window_size).astype(np.float32), scipy.sparse.csr_array(filters.T.astype(np.float32))
