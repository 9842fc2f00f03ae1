"""Measure periodicity, which separates monophonic tones such as ringtones from chords and mixes."""

import numpy as np
import scipy.fft

from humdex.runtime.arrays import Float32Array

_FRAME_S = 0.04  # shorter than a fast note
_MAX_FRAMES = 600  # spread over a long clip to bound the cost
_LOUD_QUANTILE = 0.95
_LOUD_POWER_RATIO = 0.03  # within 15 dB of the loudest frames
_BASS_HZ = 400  # attenuated below this, or a loud bass note would make a whole mix appear periodic
_PERIODIC_CORRELATION = 0.9
_MIN_PERIODS = 3
# A triad is also periodic, but only over four or more cycles of one of its notes.
_MAX_STRONGEST_HARMONIC = 3


def compute_periodic_fraction(samples: Float32Array, rate_hz: int) -> float:
    """Return the fraction of loud frames that are periodic in mono `samples` at `rate_hz`.

    A frame is periodic if its autocorrelation peaks within `_MAX_STRONGEST_HARMONIC` cycles of its strongest
    partial.
    """
    frame_samples = round(_FRAME_S * rate_hz)
    if len(samples) < frame_samples:
        return 0.0
    hop_samples = max(frame_samples // 2, len(samples) // _MAX_FRAMES)
    frames = np.lib.stride_tricks.sliding_window_view(samples, frame_samples)[::hop_samples]
    window = np.hanning(frame_samples).astype(np.float32)
    frequency_hz = np.fft.rfftfreq(4 * frame_samples, 1 / rate_hz).astype(np.float32)
    power = np.abs(scipy.fft.rfft(frames * window, 4 * frame_samples)) ** 2
    power *= frequency_hz**2 / (frequency_hz**2 + _BASS_HZ**2)
    frame_power = power.sum(axis=1)
    is_loud = frame_power > _LOUD_POWER_RATIO * np.quantile(frame_power, _LOUD_QUANTILE)
    if not is_loud.any():
        return 0.0
    power = power[is_loud] / frame_power[is_loud, None]
    strongest_hz = frequency_hz[power.argmax(axis=1)]
    window_correlation = np.correlate(window, window, "full")[frame_samples - 1 :] / (window @ window)
    is_periodic = np.zeros(len(power), bool)
    for harmonic in range(1, _MAX_STRONGEST_HARMONIC + 1):
        period_s = harmonic / strongest_hz
        # The cosine transform of the power spectrum is the autocorrelation, also between samples.
        correlation = (power * np.cos(2 * np.pi * period_s[:, None] * frequency_hz)).sum(axis=1)
        max_correlation = np.interp(period_s * rate_hz, np.arange(frame_samples), window_correlation)
        is_periodic |= (correlation > _PERIODIC_CORRELATION * max_correlation) & (
            period_s < _FRAME_S / _MIN_PERIODS
        )
    return float(is_periodic.mean())
