"""Validate a caller's sample array and encode it as a WAV file."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from humdex.audio.samples import MAX_RATE_HZ, MIN_RATE_HZ, normalize_samples
from humdex.audio.wav import encode_wav
from humdex.core.errors import InputError
from humdex.runtime.arrays import Float32Array

_MAX_CHANNEL_COUNT = 8
_MAX_SAMPLE_COUNT = 2**31 - 2**10  # The capacity of a 16-bit WAV file.
_INT16_FULL_SCALE = 2**15


def encode_array_as_wav(samples: Any, rate_hz: Any) -> bytes:
    """Return `samples` at `rate_hz` as a 16-bit WAV file. Raises InputError if either is invalid."""
    if not isinstance(rate_hz, Real):
        raise InputError("The samples come first and their rate second, as in (samples, rate).")
    if not MIN_RATE_HZ <= float(rate_hz) <= MAX_RATE_HZ:
        raise InputError(f"The rate must be from {MIN_RATE_HZ:,} to {MAX_RATE_HZ:,} Hz, not {rate_hz}.")
    return encode_wav(_scale_to_unit_range(_convert_to_frames(samples)), round(float(rate_hz)))


def _convert_to_frames(samples: Any) -> NDArray[Any]:
    """Return `samples` with shape (frames,) or (frames, channels). The longer axis is taken as time."""
    try:
        array = np.asarray(samples)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The samples cannot be read as an array: {error}") from error
    if array.dtype.kind not in "fiu" or not array.ndim:
        raise InputError("The samples must be an array of floats or integers.")
    if not 0 < array.size <= _MAX_SAMPLE_COUNT:
        raise InputError(f"There must be from 1 to {_MAX_SAMPLE_COUNT:,} samples, not {array.size:,}.")
    if array.ndim > 2 or (array.ndim == 2 and min(array.shape) > _MAX_CHANNEL_COUNT):
        raise InputError(
            f"The samples have the shape {array.shape}. Give mono, frames by channels or channels by frames, "
            f"with at most {_MAX_CHANNEL_COUNT} channels."
        )
    return array.T if len(array) < array.shape[-1] else array


def _scale_to_unit_range(raw: NDArray[Any]) -> Float32Array:
    """Scale `raw` to float32 in [-1, 1].

    A 32-bit or 64-bit integer array may hold 16-bit samples, and a float array may use an integer scale.
    """
    is_wide_integer = raw.dtype.kind != "f" and raw.itemsize > 2
    if is_wide_integer and (raw.itemsize == 8 or max(int(raw.max()), -int(raw.min())) <= _INT16_FULL_SCALE):
        raw = raw / _INT16_FULL_SCALE
    samples = normalize_samples(raw)
    return np.asarray(samples / max(1.0, float(np.abs(samples).max())), np.float32)
