"""Builders of small audio files in any format that FFmpeg writes."""

import io

import av
import numpy as np


def synthesize_sine(frequency_hz=440, seconds=1.0, rate_hz=16000, level=0.3):
    """Return float32 samples of a sine wave with the peak amplitude `level`."""
    times_s = np.arange(round(seconds * rate_hz)) / rate_hz
    return (level * np.sin(2 * np.pi * frequency_hz * times_s)).astype(np.float32)


def encode_audio(
    samples, rate_hz, container="wav", codec="pcm_s16le", *, tags=None, bit_rate=None, options=None
):
    """Return the bytes of a file that holds `samples`, of shape (frames,) or (frames, channels)."""
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1", 16: "hexadecagonal"}[samples.shape[1]]
    file = io.BytesIO()
    with av.open(file, "w", format=container, container_options=options) as output:
        output.metadata.update(tags or {})
        stream = output.add_stream(codec, rate=rate_hz, layout=layout)
        if bit_rate:
            stream.codec_context.bit_rate = bit_rate
        for start in range(0, len(samples), 4096):
            frame = av.AudioFrame.from_ndarray(samples[start : start + 4096].reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = rate_hz, start
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def encode_id3_size(size, bits_per_byte):
    """Return `size` as four big-endian bytes. Synchsafe integers have 7 `bits_per_byte`."""
    return bytes((size >> (bits_per_byte * index)) % 2**bits_per_byte for index in (3, 2, 1, 0))


def build_id3v2_tag(version=4, flags=0, **frames):
    """Return a tag of `frames`, which maps frame ids to bytes. The flag 0x80 unsynchronises version 3."""
    body = b"".join(
        frame_id.encode() + encode_id3_size(len(data), 7 if version == 4 else 8) + bytes(2) + data
        for frame_id, data in frames.items()
    )
    if flags & 0x80:
        body = body.replace(b"\xff", b"\xff\0")
    return b"ID3" + bytes([version, 0, flags]) + encode_id3_size(len(body), 7) + body
