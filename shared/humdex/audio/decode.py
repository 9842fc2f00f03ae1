"""Decode an audio file. PyAV is imported only if the file is not a plain WAV."""

import wave
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np

from humdex.audio.downmix import downmix_block
from humdex.audio.samples import (
    MAX_BLOCK_SAMPLES,
    MAX_RATE_HZ,
    MIN_RATE_HZ,
    normalize_samples,
    resample_blocks,
)
from humdex.audio.source import AudioSource, open_file
from humdex.core.limits import MAX_RECORDING_S
from humdex.runtime.arrays import Float32Array

if TYPE_CHECKING:
    from humdex.audio.stream import AudioReader

TimeSpan = tuple[float, float]
"""A start and an end in seconds. An end of 0 is the end of the audio."""


@contextmanager
def open_audio(source: AudioSource, span_s: TimeSpan | None = None) -> Iterator[AudioReader]:
    """Yield a reader for `source`, restricted to `span_s` if given.

    Raises InputError, both on opening and while blocks are read.
    """
    from humdex.audio.container import open_containers
    from humdex.audio.stream import AudioReader

    with open_containers(source) as containers:
        audio = AudioReader(source, containers)
        yield next(audio.split_spans([span_s], max_s=MAX_RECORDING_S)) if span_s else audio


def read_mono(source: AudioSource, rate_hz: int, *, max_s: float) -> Float32Array:
    """Return all of `source` as mono samples at `rate_hz`. Raises TooLongError beyond `max_s`."""
    if decoded_wav := _read_plain_wav(source, max_s):
        native_hz, block = decoded_wav
        blocks = list(resample_blocks([(native_hz, downmix_block(block))], rate_hz))
    else:
        with open_audio(source) as audio:
            blocks = list(audio.read_mono_blocks(rate_hz, max_s=max_s))
    return np.concatenate(blocks)


def _read_plain_wav(source: AudioSource, max_s: float) -> tuple[int, Float32Array] | None:
    """Return the rate in Hz and the (frames, channels) samples of an 8-bit or 16-bit WAV file.

    Returns None for other formats, a truncated file or one longer than `max_s`. This bypasses FFmpeg, whose
    probe for compressed streams inside a WAV file takes longer than a whole query.
    """
    with (
        open_file(source) as file,
        suppress(wave.Error, EOFError, RuntimeError, OSError),
        wave.open(file, "rb") as wav,
    ):
        channel_count, width_bytes, rate_hz, frame_count, *_ = wav.getparams()
        if (
            width_bytes <= 2
            and MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ
            and 0 < frame_count <= max_s * rate_hz
            and channel_count <= 2
            and frame_count * channel_count <= MAX_BLOCK_SAMPLES
        ):
            data = wav.readframes(frame_count)
            if len(data) == frame_count * channel_count * width_bytes:
                raw = np.frombuffer(data, np.uint8 if width_bytes == 1 else np.int16)
                return rate_hz, normalize_samples(raw.reshape(-1, channel_count))
    return None
