"""Streaming harmonic sums by partial enhancement (Schuller et al., section 3.1), and onset strength."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import rfft
from scipy.ndimage import uniform_filter1d

from humdex.melody.line import (
    HARMONIC_BAND_COUNT,
    HARMONIC_FRAME_S,
    MAX_HARMONIC_SUM,
    MIN_HARMONIC_PITCH,
    AnalysedContour,
    Contour,
    convert_to_hz,
)
from humdex.runtime.arrays import Float32Array

_WINDOW_S = 0.128  # bins of 8 Hz
_HOPS_PER_FRAME = 4  # one onset strength every 16 ms
_ONSET_FRAME_S = HARMONIC_FRAME_S / _HOPS_PER_FRAME
_MAX_HZ = 4000  # the Nyquist frequency of a hum at 8 kHz
_SURROUNDING_BINS = 9  # 70 Hz around a partial
_PARTIAL_COUNT = 5
_PARTIAL_DECAY = 0.8  # unweighted, a note and the octave below it would tie
_STEPS_PER_SEMITONE = 3  # a band is the maximum of its steps, so that a mistuned note's upper partials count
_BATCH_FRAMES = 128  # bounds the memory


class HarmonicAnalyzer:
    """Accumulates the harmonic sums and onset strength of mono audio at `rate_hz`."""

    def __init__(self, rate_hz: int) -> None:
        self._window = np.hamming(round(_WINDOW_S * rate_hz)).astype(np.float32)
        self._hop_samples = round(_ONSET_FRAME_S * rate_hz)
        self._pending = np.zeros(len(self._window) // 2, np.float32)
        self._last_levels = np.zeros((1, int(_MAX_HZ * _WINDOW_S)), np.float32)
        self._sums = [np.empty((0, HARMONIC_BAND_COUNT), np.uint8)]
        self._onsets = [np.empty(0, np.float32)]

    def observe_blocks(self, blocks: Iterable[Float32Array]) -> Iterator[Float32Array]:
        """Yield `blocks` unchanged, passing each to `add_samples`."""
        for block in blocks:
            self.add_samples(block)
            yield block

    def add_samples(self, samples: Float32Array) -> None:
        """Analyze the frames that `samples` completes, and buffer the remainder."""
        self._pending = np.concatenate([self._pending, samples])
        frame_samples = self._hop_samples * _HOPS_PER_FRAME
        while (
            frame_count := min((len(self._pending) - len(self._window)) // frame_samples, _BATCH_FRAMES)
        ) > 0:
            windows = sliding_window_view(self._pending, len(self._window))[
                : frame_count * frame_samples : self._hop_samples
            ]
            amplitudes = np.abs(rfft(windows * self._window))[:, : self._last_levels.shape[1]]
            self._sums.append(_compute_harmonic_sums(amplitudes[_HOPS_PER_FRAME // 2 :: _HOPS_PER_FRAME]))
            levels = np.log1p(amplitudes)
            self._onsets.append(np.diff(levels, axis=0, prepend=self._last_levels).clip(0).mean(axis=1))
            self._last_levels, self._pending = levels[-1:], self._pending[frame_count * frame_samples :]

    def annotate_contour(self, contour: Contour, *, with_beats: bool = True) -> AnalysedContour:
        """Return `contour` with the harmonic sums of each frame, and beat times if `with_beats`."""
        beats_s = np.empty(0, np.float32)
        if with_beats:
            from humdex.pitch.beats import track_beats

            beats_s = track_beats(np.concatenate(self._onsets), frame_s=_ONSET_FRAME_S)
        sums = np.concatenate(self._sums)
        return AnalysedContour(contour.pitch, contour.level_db, contour.frame_s, sums, beats_s)


def _compute_harmonic_sums(amplitudes: Float32Array) -> NDArray[np.uint8]:
    """Return (frames, `HARMONIC_BAND_COUNT`) harmonic sums of (frames, bins) `amplitudes`.

    Each partial counts by its excess over the local mean. A frame's maximum is `MAX_HARMONIC_SUM`.
    """
    peak_excess = (amplitudes - uniform_filter1d(amplitudes, _SURROUNDING_BINS)).clip(0)
    steps = (
        np.arange(HARMONIC_BAND_COUNT * _STEPS_PER_SEMITONE) - _STEPS_PER_SEMITONE // 2
    ) / _STEPS_PER_SEMITONE
    sums = np.zeros((len(amplitudes), len(steps)), np.float32)
    for partial in range(1, _PARTIAL_COUNT + 1):
        bins = np.rint(
            partial * convert_to_hz((MIN_HARMONIC_PITCH + steps).astype(np.float32)) * _WINDOW_S
        ).astype(int)
        in_range = bins < peak_excess.shape[1]
        sums[:, in_range] += peak_excess[:, bins[in_range]] * _PARTIAL_DECAY**partial
    bands = sums.reshape(len(sums), HARMONIC_BAND_COUNT, -1).max(axis=2)
    return np.asarray(np.rint(MAX_HARMONIC_SUM * bands / (bands.max(axis=1, keepdims=True) + 1e-9)), np.uint8)
