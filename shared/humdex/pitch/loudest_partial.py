"""Track the loudest partial, which in a polyphonic ring tone is the lead voice.

Ring tones often play above B6, where the melody network finds nothing.
"""

import numpy as np

from humdex.melody.line import Contour, convert_to_semitones
from humdex.pitch import SILENCE_DB
from humdex.runtime.arrays import Float32Array

_FRAME_S = 0.016
_WINDOW_S = 0.064
_CHUNK_FRAMES = 512  # bounds the memory
_MIN_HZ = 150
_MAX_HZ = 4200  # C8
_BASS_HZ = 400  # attenuated below this, so that a loud bass is not selected
_LOUD_QUANTILE = 0.9
_REST_DB = 20  # a frame this far below that quantile is a rest
_TONAL_POWER_FRACTION = 0.08  # of a frame's power in one bin, which noise of any colour seldom reaches
_STEADY_SEMITONES = 0.01
_ELECTRONIC_STEADY_FRACTION = 0.25
# Fixed excerpts make the cost of `is_electronic` independent of the duration.
_EXCERPT_S = 2
_EXCERPT_COUNT = 8


def track_loudest_partial(samples: Float32Array, rate_hz: int) -> Contour:
    """Return the contour of the loudest partial above the bass in mono `samples` at `rate_hz`."""
    window_samples, hop_samples = round(_WINDOW_S * rate_hz), round(_FRAME_S * rate_hz)
    padded = np.pad(samples, (window_samples // 2, window_samples // 2 + 1))
    frames = np.lib.stride_tricks.sliding_window_view(padded, window_samples)[::hop_samples]
    chunks = [
        _find_spectral_peaks(frames[start : start + _CHUNK_FRAMES], rate_hz)
        for start in range(0, len(frames), _CHUNK_FRAMES)
    ]
    pitch, level_db = np.concatenate(chunks, axis=1)
    pitch[level_db < np.quantile(level_db, _LOUD_QUANTILE) - _REST_DB] = 0
    return Contour(pitch, level_db, hop_samples / rate_hz)


def is_electronic(samples: Float32Array, rate_hz: int) -> bool:
    """Return whether the loudest partial of mono `samples` at `rate_hz` is often stable to one cent.

    An oscillator is that stable, and a voice is not.
    """
    excerpts = [part[: _EXCERPT_S * rate_hz] for part in np.array_split(samples, _EXCERPT_COUNT)]
    contour = track_loudest_partial(np.concatenate(excerpts), rate_hz)
    before, after = contour.pitch[:-2], contour.pitch[2:]
    is_steady = (before > 0) & (np.abs(after - before) < _STEADY_SEMITONES)
    return bool(is_steady.sum() > _ELECTRONIC_STEADY_FRACTION * np.count_nonzero(contour.pitch))


def _find_spectral_peaks(frames: Float32Array, rate_hz: int) -> Float32Array:
    """Return shape (2, frames) for (frames, samples) `frames`: peak MIDI pitch (0 if not tonal) and dB."""
    window_samples = frames.shape[1]
    frequency_hz = np.fft.rfftfreq(window_samples, 1 / rate_hz)
    power = np.abs(np.fft.rfft(frames * np.hanning(window_samples)) * 8**0.5 / window_samples) ** 2 + 1e-20
    weighted = power * frequency_hz**2 / (frequency_hz**2 + _BASS_HZ**2)
    peak_bin = (weighted * ((frequency_hz >= _MIN_HZ) & (frequency_hz <= _MAX_HZ))).argmax(axis=1)
    frame_indices = np.arange(len(frames))
    lower_db, peak_db, upper_db = (
        10 * np.log10(power[frame_indices, peak_bin + step]) for step in (-1, 0, 1)
    )
    # The vertex of a parabola through three bins.
    bin_offset = (0.5 * (lower_db - upper_db) / np.minimum(lower_db - 2 * peak_db + upper_db, -1e-9)).clip(
        -0.5, 0.5
    )
    pitch = convert_to_semitones((peak_bin + bin_offset) * rate_hz / window_samples)
    is_tonal = weighted[frame_indices, peak_bin] > _TONAL_POWER_FRACTION * weighted.sum(axis=1)
    return np.array([pitch * is_tonal, peak_db.clip(SILENCE_DB)], np.float32)
