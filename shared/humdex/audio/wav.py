"""Encode samples as 16-bit PCM and WAV."""

import io
import wave

import numpy as np

from humdex.runtime.arrays import Float32Array


def encode_wav(samples: Float32Array, rate_hz: int) -> bytes:
    """Return a 16-bit WAV file of (frames,) or (frames, channels) `samples` at `rate_hz`."""
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setnchannels(samples.shape[1] if samples.ndim == 2 else 1)
        wav.setsampwidth(2)
        wav.setframerate(rate_hz)
        wav.writeframes(encode_pcm16(samples))
    return file.getvalue()


def encode_pcm16(samples: Float32Array) -> bytes:
    """Return `samples` as native-endian 16-bit PCM, clipped at a full scale of 1."""
    return bytes(np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16).tobytes())
