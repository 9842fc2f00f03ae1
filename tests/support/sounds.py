"""Signal generators and filters for tests and benchmarks."""

import numpy as np
from scipy.signal import butter, iirpeak, lfilter, sosfilt

from humdex.pitch.hum import HUM_RATE_HZ


def apply_telephone_filter(samples, rate_hz=HUM_RATE_HZ):
    """Return `samples` band-pass filtered to 300-3,400 Hz."""
    return np.asarray(sosfilt(butter(4, [300, 3400], "band", fs=rate_hz, output="sos"), samples), np.float32)


def synthesize_applause(seed):
    """Return 5 s of claps at `HUM_RATE_HZ`. Each is a decaying noise burst through a random resonator."""
    rng = np.random.default_rng(seed)
    samples, envelope = np.zeros(6 * HUM_RATE_HZ), np.exp(-np.arange(400) / 60)
    for start_index in rng.integers(5 * HUM_RATE_HZ, size=rng.integers(30, 900)):
        resonance = iirpeak(rng.uniform(600, 2500), 3, HUM_RATE_HZ)
        samples[start_index : start_index + len(envelope)] += lfilter(
            *resonance, rng.normal(size=len(envelope)) * envelope
        )
    return samples[: 5 * HUM_RATE_HZ].astype(np.float32)
