"""Streaming decoder for every format that FFmpeg reads."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import chain, groupby, islice
from math import inf
from operator import attrgetter
from typing import Any, cast

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.container import InputContainer
from numpy.typing import NDArray

from humdex.audio.container import (
    demux_packets,
    exceeds_duration,
    get_stated_duration_s,
    open_containers,
    select_audio_stream,
)
from humdex.audio.downmix import Downmixer, downmix_block
from humdex.audio.samples import (
    MAX_BLOCK_SAMPLES,
    MAX_RATE_HZ,
    MIN_RATE_HZ,
    BlocksWithRate,
    normalize_samples,
    resample_blocks,
)
from humdex.audio.source import AudioSource
from humdex.core.errors import InputError, TooLongError
from humdex.runtime.arrays import Float32Array

_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_BLOCK_S = 8  # long enough that Python's overhead is small
# Lossy codecs pad the end. This tolerance accepts audio of exactly the maximum duration.
_PADDING_S = 0.25


class AudioReader:
    """A single-pass reader of the main audio stream of an open file."""

    def __init__(self, source: AudioSource, containers: Iterator[InputContainer]) -> None:
        first_container = next(containers)
        decoder = select_audio_stream(first_container).codec_context
        channel_names = [channel.name for channel in decoder.layout.channels]
        self.channel_count: int = decoder.channels
        self.center_channel = (
            channel_names.index("FC") if len(channel_names) > 2 and "FC" in channel_names else None
        )
        """The index of the front center channel of a surround file, or None."""
        self.duration_s = get_stated_duration_s(first_container) + _sum_later_link_durations(
            source, first_container
        )
        """The stated or estimated duration, which may be wrong."""
        self._source = source
        self._span_blocks: BlocksWithRate | None = None
        self._containers = chain([first_container], containers)

    def read_blocks(self, rate_hz: int, *, max_s: float) -> Iterator[Float32Array]:
        """Yield (frames, channels) blocks of a few seconds at `rate_hz`, with full scale 1.

        Raises TooLongError if the audio is longer than `max_s`.
        """
        return resample_blocks(self._read_native_blocks(max_s), rate_hz)

    def read_mono_blocks(self, rate_hz: int, *, max_s: float) -> Iterator[Float32Array]:
        """Yield the blocks of `read_blocks` as mono, downmixed before resampling."""
        downmixer = Downmixer()
        return resample_blocks(
            ((rate, downmixer(block)) for rate, block in self._read_native_blocks(max_s)), rate_hz
        )

    def split_spans(self, spans_s: Sequence[tuple[float, float]], *, max_s: float) -> Iterator[AudioReader]:
        """Yield a reader for each (start, end) of the sorted `spans_s`. An end of 0 is the end of the audio.

        The readers share one decoder, so each must be consumed before the next is requested.
        """
        blocks = _split_blocks(
            self._read_native_blocks(max_s), sorted({time_s for span in spans_s for time_s in span})
        )
        next_block = next(blocks, None)

        def read_span(start_s: float, end_s: float) -> BlocksWithRate:
            nonlocal next_block
            while next_block and next_block[0] < end_s:
                if next_block[0] >= start_s:
                    yield next_block[1:]
                next_block = next(blocks, None)

        for start_s, end_s in spans_s:
            reader = copy(self)
            reader.duration_s, reader._span_blocks = (
                (end_s or self.duration_s) - start_s,
                read_span(start_s, end_s or inf),
            )
            yield reader

    def _read_native_blocks(self, max_s: float) -> BlocksWithRate:
        """Return (rate in Hz, block) pairs of this reader's span, or else of the whole stream."""
        return self._span_blocks or self._decode_blocks(max_s)

    def _decode_blocks(self, max_s: float) -> BlocksWithRate:
        """Yield (rate in Hz, block) pairs with `channel_count` channels, enforcing `max_s`."""
        too_long_error = TooLongError(f"the audio is longer than the limit of {_format_duration(max_s)}")
        if self.duration_s > max_s and exceeds_duration(self._source, limit_s=max_s + _PADDING_S):
            raise too_long_error
        decoded_s = 0.0
        for frame in _concatenate_frames(chain.from_iterable(map(_decode_frames, self._containers))):
            if not MIN_RATE_HZ <= frame.sample_rate <= MAX_RATE_HZ:
                raise InputError(f"the sample rate is outside {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz")
            decoded_s += frame.samples / frame.sample_rate
            if decoded_s > max_s + _PADDING_S:
                raise too_long_error
            block = _convert_frame(frame)
            if block.shape[1] != self.channel_count:
                block = np.repeat(downmix_block(block)[:, None], self.channel_count, axis=1)
            yield frame.sample_rate, block
        if not decoded_s:
            raise InputError("no sound could be decoded: the audio is empty, damaged or copy-protected")


def _split_blocks(
    blocks: BlocksWithRate, cuts_s: Sequence[float]
) -> Iterator[tuple[float, int, Float32Array]]:
    """Split `blocks` at the sorted times `cuts_s`.

    Yield each as (midpoint in seconds, rate in Hz, samples).
    """
    start_s = 0.0
    for rate_hz, block in blocks:
        inner_cuts_s = cuts_s[
            bisect_right(cuts_s, start_s) : bisect_right(cuts_s, start_s + len(block) / rate_hz)
        ]
        for segment in np.split(block, [round((cut_s - start_s) * rate_hz) for cut_s in inner_cuts_s]):
            if len(segment):
                yield start_s + len(segment) / rate_hz / 2, rate_hz, segment
                start_s += len(segment) / rate_hz


def _sum_later_link_durations(source: AudioSource, first_container: InputContainer) -> float:
    """Return the total stated duration of the Ogg links of `source` after `first_container`."""
    if first_container.format.name != "ogg":
        return 0
    with open_containers(source) as containers:
        return sum(map(get_stated_duration_s, islice(containers, 1, None)))


def _decode_frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Yield the decoded frames of the main audio stream of `container`, skipping corrupt packets."""
    stream = select_audio_stream(container)
    decoder = stream.codec_context
    decoder.thread_count = 1
    try:
        for packet in demux_packets(container, stream):
            try:
                yield from decoder.decode(packet)
            except av.FFmpegError:
                continue
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}") from error


def _concatenate_frames(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Concatenate consecutive `frames` of the same format into frames of about `_BLOCK_S`."""
    format_groups = groupby(frames, attrgetter("sample_rate", "layout.nb_channels", "format.name"))
    for (rate_hz, channel_count, _), group in format_groups:
        block_frames = min(_BLOCK_S * rate_hz, MAX_BLOCK_SAMPLES // channel_count)
        fifo = av.AudioFifo()
        for frame in group:
            frame.pts = None  # AudioFifo rejects timestamp gaps.
            fifo.write(frame)
            if fifo.samples >= block_frames and (block := fifo.read()):
                yield block
        if block := fifo.read():
            yield block


def _convert_frame(frame: av.AudioFrame) -> Float32Array:
    """Return the samples of `frame` as float32 with shape (frames, channels)."""
    dtype = np.dtype(_SAMPLE_TYPES[frame.format.packed.name])
    channel_count = frame.layout.nb_channels

    def read_plane(index: int, sample_count: int) -> NDArray[Any]:
        return np.frombuffer(cast(bytes, AudioPlane(frame, index)), dtype, sample_count)

    if frame.format.is_planar:
        return normalize_samples(
            np.stack([read_plane(channel, frame.samples) for channel in range(channel_count)]).T
        )
    return normalize_samples(read_plane(0, frame.samples * channel_count).reshape(-1, channel_count))


def _format_duration(duration_s: float) -> str:
    return f"{duration_s / 3600:g} hours" if duration_s >= 7200 else f"{duration_s:g} seconds"
