"""Monophonic pitch tracking by the normalized cross-correlation function (NCCF) and dynamic programming.

The method is that of Talkin, "A robust algorithm for pitch tracking (RAPT)", 1995. Schuller et al. track
pitch the same way.
"""

import numpy as np

from humdex.melody.line import Contour
from humdex.pitch import SILENCE_DB
from humdex.pitch.viterbi import TransitionCosts, find_viterbi_path
from humdex.runtime.arrays import Float32Array
from humdex.runtime.jit import kernel

FRAME_S = 0.016
MIN_HZ = 62.0  # B1, below a bass singer's range
# Tuned on MIR-QBSH's tuning singers. Candidate cost = 1 - correlation.
_COST_PER_OCTAVE_DOWN = 0.07
_UNVOICED_COST = 0.55
_HIGH_PASS_HZ = 150.0
_TRANSITIONS = TransitionCosts(per_semitone=0.04, max_leap=0.6, voicing_change=0.25)
_CANDIDATE_COUNT = 5
_MIN_CORRELATION = 0.25
_MAX_TROUGH = 0.1  # a true period has a trough before it; ripple on a slow wave has none
_MAX_ENERGY_DROP = np.float32(16)  # or the silence after a note would correlate with it
_PARABOLA_COSINE = 0.9  # a peak this broad is approximated by a parabola


def track_nccf(samples: Float32Array, rate_hz: int, *, max_hz: float = 4000.0) -> Contour:
    """Return the contour of mono `samples` at `rate_hz`, between `MIN_HZ` and `max_hz`.

    Voicing depends on periodicity alone.
    """
    hop = round(FRAME_S * rate_hz)
    frame_count = len(samples) // hop
    lag_count = 8 * (int(rate_hz / MIN_HZ) // 8 + 1)  # whole SIMD vectors
    signal = _apply_high_pass(np.array(samples, np.float32), _HIGH_PASS_HZ / rate_hz, hop, hop + lag_count)
    pitch, cost, level_db = _find_candidates(
        signal, frame_count, hop, lag_count, float(rate_hz), float(max_hz)
    )
    return Contour(find_viterbi_path(pitch, cost, _TRANSITIONS), level_db, hop / rate_hz)


@kernel
def _apply_high_pass(
    samples: Float32Array, cutoff_cycles: float, left_padding: int, right_padding: int
) -> Float32Array:
    """Remove DC, rumble and most mains hum from `samples` with a second-order Butterworth high-pass.

    `cutoff_cycles` is in cycles per sample. The result has `left_padding` and `right_padding` zeros added.
    """
    signal = np.zeros(left_padding + len(samples) + right_padding, np.float32)
    k = np.tan(np.pi * cutoff_cycles)
    gain = 1 / (1 + np.sqrt(2) * k + k * k)
    first_pole, second_pole = 2 * (1 - k * k) * gain, (np.sqrt(2) * k - 1 - k * k) * gain
    filtered, sample_count = signal[left_padding + 2 :], len(samples) - 2
    for i in range(sample_count):  # Separate from the recursive loop, so that it is vectorized.
        # The tiny constant keeps digital silence from decaying into slow subnormal numbers.
        filtered[i] = gain * (np.float64(samples[i + 2]) - 2 * samples[i + 1] + samples[i]) + 1e-12
    last = before_last = 0.0
    for i in range(sample_count):
        last, before_last = filtered[i] + second_pole * before_last + first_pole * last, last
        filtered[i] = last
    return signal


@kernel
def _compute_lag_products(signal: Float32Array, hop: int, products: Float32Array) -> None:
    """Set `products[lag]` to dot(signal[:hop], signal[lag : lag + hop]). The loop is unrolled by 8."""
    products[:] = 0
    for start in range(0, hop - 7, 8):
        s = signal[start:]
        a, b, c, d, e, f, g, h = s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
        for k in range(len(products)):
            products[k] += (a * s[k] + b * s[k + 1] + c * s[k + 2] + d * s[k + 3]) + (
                e * s[k + 4] + f * s[k + 5] + g * s[k + 6] + h * s[k + 7]
            )
    for i in range(hop - hop % 8, hop):
        for k in range(len(products)):
            products[k] += signal[i] * signal[i + k]


@kernel
def _interpolate_peak(before: float, peak: float, after: float) -> tuple[float, float]:
    """Return the offset in samples and the height of the cosine through three consecutive values.

    This is exact for a sinusoid, such as a whistle, of any pitch.
    """
    cosine = (before + after) / (2 * peak)
    if cosine > _PARABOLA_COSINE:
        offset = (before - after) / (2 * (before - 2 * peak + after))
        return offset, peak - (before - after) * offset / 4
    angular_frequency = np.arccos(max(cosine, -0.99))
    slope = (after - before) / (2 * peak * np.sin(angular_frequency))
    return np.arctan(slope) / angular_frequency, peak * np.sqrt(1 + slope * slope)


@kernel
def _find_candidates(
    signal: Float32Array, frame_count: int, hop: int, lag_count: int, rate_hz: float, max_hz: float
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the MIDI pitches and costs of each frame's best NCCF peaks, and each frame's level in dB.

    Pitches and costs have shape (`frame_count`, 1 + `_CANDIDATE_COUNT`), and column 0 is unvoiced. `hop` and
    `lag_count` are in samples.
    """
    pitch = np.zeros((frame_count, 1 + _CANDIDATE_COUNT), np.float32)
    cost = np.full((frame_count, 1 + _CANDIDATE_COUNT), np.inf, np.float32)
    level_db = np.empty(frame_count, np.float32)
    # A window is two hops long, so each hop's products serve two frames.
    first_hop_products, second_hop_products = np.empty(lag_count, np.float32), np.empty(lag_count, np.float32)
    energy, nccf = np.empty(lag_count, np.float32), np.empty(lag_count, np.float32)
    _compute_lag_products(signal, hop, second_hop_products)
    for frame in range(frame_count):
        window = signal[frame * hop :]
        first_hop_products, second_hop_products = second_hop_products, first_hop_products
        _compute_lag_products(window[hop:], hop, second_hop_products)
        running_energy = np.float64(first_hop_products[0] + second_hop_products[0])
        level_db[frame] = max(10 * np.log10(running_energy / (2 * hop) + 1e-30), SILENCE_DB)
        cost[frame, 0] = _UNVOICED_COST
        if level_db[frame] <= SILENCE_DB:
            continue
        for lag in range(lag_count):
            energy[lag] = running_energy
            running_energy += window[2 * hop + lag] ** 2 - window[lag] ** 2
        frame_energy = energy[0]
        for lag in range(lag_count):
            nccf[lag] = (first_hop_products[lag] + second_hop_products[lag]) / np.sqrt(
                frame_energy * max(energy[lag], frame_energy / _MAX_ENERGY_DROP)
            )
        _select_best_peaks(nccf, rate_hz, max_hz, pitch[frame, 1:], cost[frame, 1:])
    return pitch, cost, level_db


@kernel
def _select_best_peaks(
    nccf: Float32Array, rate_hz: float, max_hz: float, pitch: Float32Array, cost: Float32Array
) -> None:
    """Write the lowest-cost peaks of one frame's `nccf`, up to `max_hz`, into `pitch` and `cost`."""
    trough, best_cost, best_octave_cost = 1.0, np.inf, 0.0
    for lag in range(1, len(nccf) - 1):
        trough = min(trough, nccf[lag])
        is_peak = nccf[lag] > _MIN_CORRELATION and nccf[lag - 1] < nccf[lag] >= nccf[lag + 1]
        if not (is_peak and trough < _MAX_TROUGH):
            continue
        offset, height = _interpolate_peak(nccf[lag - 1], nccf[lag], nccf[lag + 1])
        frequency_hz = rate_hz / (lag + offset)
        if frequency_hz > max_hz:
            continue
        octaves = np.log2(np.float32(frequency_hz / 440))
        octave_cost = -_COST_PER_OCTAVE_DOWN * octaves
        peak_cost = 1 - min(height, 1.0) + octave_cost
        if peak_cost < best_cost:
            best_cost, best_octave_cost = peak_cost, octave_cost
        slot = int(np.argmax(cost))
        if peak_cost < cost[slot]:
            pitch[slot], cost[slot] = 69 + 12 * octaves, peak_cost
    # The octave cost ranks the peaks, and must not affect the voicing decision.
    for slot in range(len(cost)):
        cost[slot] -= best_octave_cost
