"""Decode an excerpt of a recording by seeking to it."""

from collections.abc import Iterable, Iterator

import av
import numpy as np
from av.container import InputContainer

from humdex.audio.container import demux_packets, get_stated_duration_s, open_containers, select_audio_stream
from humdex.audio.source import AudioSource
from humdex.core.errors import InputError
from humdex.runtime.arrays import Float32Array

# A lossy decoder needs the frames that precede the first output frame.
_PRE_ROLL_S = 0.5


def read_clip(source: AudioSource, *, start_s: float, duration_s: float, rate_hz: int) -> Float32Array:
    """Return `duration_s` of mono samples at `rate_hz` from `start_s`, or fewer at the end of `source`.

    Raises InputError if the excerpt cannot be decoded.
    """
    remaining_samples, blocks = round(duration_s * rate_hz), [np.zeros(0, np.float32)]
    with open_containers(source) as containers:
        try:
            for block in _decode_blocks_from(containers, start_s, rate_hz):
                blocks.append(block[:remaining_samples])
                remaining_samples -= len(blocks[-1])
                if not remaining_samples:
                    break
        except (av.FFmpegError, OSError, ValueError) as error:
            raise InputError(f"the recording cannot be decoded from {start_s:g} s") from error
    return np.concatenate(blocks)


def _decode_blocks_from(
    containers: Iterable[InputContainer], start_s: float, rate_hz: int
) -> Iterator[Float32Array]:
    """Yield mono blocks at `rate_hz` from `start_s`, which is measured across all `containers`."""
    for container in containers:
        stream = select_audio_stream(container)
        resampler = av.AudioResampler("flt", "mono", rate_hz)
        seek_time_s = start_s + float((stream.start_time or 0) * (stream.time_base or 0))
        if start_s > _PRE_ROLL_S:
            container.seek(round((seek_time_s - _PRE_ROLL_S) * av.time_base))
        for frame in (frame for packet in demux_packets(container, stream) for frame in packet.decode()):
            for mono in resampler.resample(frame):
                skipped_samples = max(round((seek_time_s - (mono.time or 0)) * rate_hz), 0)
                yield np.asarray(mono.to_ndarray()[0, skipped_samples:], np.float32)
        start_s = max(start_s - get_stated_duration_s(container), 0)
