"""Convert decoded samples to a common scale and sample rate."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from humdex.core.errors import InputError
from humdex.runtime.arrays import Float32Array

BlocksWithRate = Iterable[tuple[int, Float32Array]]

MAX_BLOCK_SAMPLES = 2**21
MIN_RATE_HZ = 1000
MAX_RATE_HZ = 768_000
# Some programs write floats on the scale of 16 or 24 bit integers. Anything above that is corrupt.
_MAX_AMPLITUDE = 2.0**24


def normalize_samples(raw: NDArray[Any]) -> Float32Array:
    """Return integer or float `raw` as float32 with full scale 1. Raises InputError if not finite."""
    if raw.dtype.kind == "f":
        peak = np.maximum(raw.max(initial=0), -raw.min(initial=0))
        if not np.isfinite(peak):
            raise InputError("the audio is damaged: it has samples that are not numbers (NaN or infinity)")
        return np.asarray(
            raw.clip(-_MAX_AMPLITUDE, _MAX_AMPLITUDE) if peak > _MAX_AMPLITUDE else raw, np.float32
        )
    samples = raw.astype(np.float32, order="F")
    samples *= 2.0 ** (1 - 8 * raw.itemsize)
    if raw.dtype.kind == "u":
        samples -= 1
    return samples


def resample_blocks(blocks: BlocksWithRate, rate_hz: int) -> Iterator[Float32Array]:
    """Yield `blocks`, pairs of a rate in Hz and (frames,) or (frames, channels) samples, at `rate_hz`."""
    for native_hz, group in groupby(blocks, itemgetter(0)):
        if native_hz == rate_hz:
            yield from (block for _, block in group)
            continue
        resampler = None
        for _, block in group:
            channel_count = block.shape[1] if block.ndim == 2 else 1
            resampler = resampler or soxr.ResampleStream(native_hz, rate_hz, channel_count)
            yield resampler.resample_chunk(np.ascontiguousarray(block))
        if resampler:
            yield resampler.resample_chunk(np.zeros_like(block[:0]), last=True)
