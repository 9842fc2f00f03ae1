"""Open a file with FFmpeg, detecting its format by content and blocking access to any other input."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import BinaryIO, cast

import av
from av.container import InputContainer

from humdex.audio.byte_ranges import FileSlice, find_chain_links
from humdex.audio.format_detection import diagnose_non_audio, diagnose_open_failure
from humdex.audio.source import AudioSource, open_file
from humdex.core.errors import InputError

# FFmpeg reads through our file object. Whatever else a demuxer opens (playlist entries, concat parts,
# RTP ports, data references) needs a protocol on this list, and no protocol is called "none".
_NO_PROTOCOL_OPTIONS = {"protocol_whitelist": "none"}
# Most SMAF ringtones are scores and most Flash files are silent, but FFmpeg decodes any audio in them.
_OPTIONAL_AUDIO_FORMATS = ("mmf", "swf")


@contextmanager
def open_containers(source: AudioSource, end_offset: int | None = None) -> Iterator[Iterator[InputContainer]]:
    """Yield an iterator over the containers of `source`: one, or one per link of a chained Ogg file.

    Advancing the iterator closes the previous container. Bytes from `end_offset` on are ignored.
    """
    with open_file(source) as file:
        file_slice = file if end_offset is None else cast(BinaryIO, FileSlice(file, range(end_offset)))
        with closing(_iter_containers(file_slice)) as containers:
            yield containers


def _iter_containers(file: BinaryIO) -> Generator[InputContainer]:
    """Yield an open container per link of `file`. An invalid link is skipped, unless it is the first."""
    try:
        first_link, *later_links = find_chain_links(file)
        try:
            container = _open_container(FileSlice(file, first_link))
        except (av.FFmpegError, ValueError) as error:
            raise InputError(diagnose_open_failure(file)) from error
        with container:
            # FFmpeg also opens images, and detects any file that contains a few MP3 frames as MP3.
            has_audio = container.format.name in _OPTIONAL_AUDIO_FORMATS and container.streams.audio
            if not has_audio and (cause := diagnose_non_audio(file)):
                raise InputError(cause)
            yield container
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}") from error
    for link in later_links:
        with suppress(av.FFmpegError, InputError), _open_container(FileSlice(file, link)) as container:
            select_audio_stream(container)
            yield container


def _open_container(file_slice: FileSlice) -> InputContainer:
    return av.open(file_slice, "r", container_options=_NO_PROTOCOL_OPTIONS)


def select_audio_stream(container: InputContainer) -> av.AudioStream:
    """Return the default audio stream of `container`, or its first decodable one. Raises InputError."""
    if not container.streams.audio:
        raise InputError("the file has no audio stream")
    decodable_streams = [
        stream for stream in container.streams.audio if stream.codec_context and stream.codec_context.channels
    ]
    if not decodable_streams:
        raise InputError("the audio is damaged, or in a codec that cannot be decoded")
    return max(decodable_streams, key=lambda stream: av.stream.Disposition.default in stream.disposition)


def demux_packets(container: InputContainer, stream: av.AudioStream) -> Iterator[av.Packet[av.AudioStream]]:
    """Yield the packets of `stream` until the end of `container` or an unrecoverable demuxer error."""
    # PyAV raises IndexError at the end of a file in which a new stream appeared.
    with suppress(av.FFmpegError, IndexError):
        yield from container.demux(stream)


def get_stated_duration_s(container: InputContainer) -> float:
    """Return the duration that `container` states or FFmpeg estimates, or 0. It may be wrong."""
    stream = select_audio_stream(container)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


def exceeds_duration(source: AudioSource, *, limit_s: float) -> bool:
    """Return whether the packet durations of `source` sum to more than `limit_s`, without decoding.

    The stated duration of a variable-bit-rate file can be many times too long.
    """
    with open_containers(source) as containers:
        for container in containers:
            stream = select_audio_stream(container)
            tick_s = float(stream.time_base or 1)
            for packet in demux_packets(container, stream):
                limit_s -= (packet.duration or 0) * tick_s
                if limit_s < 0:
                    return True
    return False
