"""Split a stream of blocks into overlapping windows, so that memory use is bounded."""

from collections.abc import Iterable, Iterator

import numpy as np

from humdex.runtime.arrays import Float32Array

TARGET_RMS = 0.1  # -20 dB
_MIN_RMS = 1e-5  # limits the gain of a silent window
# A pause gets at most the gain of a passage 30 dB below the loudest so far, or its noise would be voiced.
_PAUSE_RMS_RATIO = 0.03
_NORMALIZATION_SAMPLES = 312 * 512  # 10 s at 16 kHz, and a whole number of any tracker's hops


def iter_windows(
    blocks: Iterable[Float32Array], *, length: int, context: int = 0
) -> Iterator[tuple[Float32Array, slice]]:
    """Yield (window, core) along axis 0 of `blocks`. The `window[core]` slices partition the stream.

    A core has `length` items, except the last, and its window has up to `context` more on each side.
    """
    pending: Float32Array | None = None
    core_start = 0
    for block in blocks:
        pending = block if pending is None else np.concatenate([pending, block])
        while len(pending) >= (end := core_start + length + context):
            yield pending[:end], slice(core_start, core_start + length)
            pending, core_start = pending[end - 2 * context :], context
    if pending is not None and len(pending) > core_start:
        yield pending, slice(core_start, len(pending))


def iter_normalized_windows(
    blocks: Iterable[Float32Array], *, hop: int, context_hops: int
) -> Iterator[tuple[Float32Array, float, slice]]:
    """Yield (window, gain, core) for `blocks`. The gain scales the loudest channel to `TARGET_RMS`.

    `hop` is in samples. `context_hops`, the overlap on each side, and the core slice are in hops.
    """
    loudest_rms = 0.0
    for window, core in iter_windows(blocks, length=_NORMALIZATION_SAMPLES, context=context_hops * hop):
        if len(window) < hop:
            break
        rms = float(window.std(axis=0).max())
        loudest_rms = max(loudest_rms, rms)
        gain = TARGET_RMS / max(rms, loudest_rms * _PAUSE_RMS_RATIO, _MIN_RMS)
        yield window * gain, gain, slice(core.start // hop, core.stop // hop)
