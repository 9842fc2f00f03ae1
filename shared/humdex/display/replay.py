"""Render an extracted melody as audio, for evaluation by ear (Schuller et al., section 6.2)."""

import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from humdex.audio.decode import TimeSpan, open_audio
from humdex.audio.synthesis import BLOCK_SAMPLES, synthesize_blocks
from humdex.audio.wav import encode_pcm16
from humdex.audio.windows import iter_windows
from humdex.core.limits import MAX_RECORDING_S
from humdex.melody.line import Contour
from humdex.runtime.arrays import Float32Array

REPLAY_RATE_HZ = 22050
_ORIGINAL_PEAK = 0.4  # with the tone's own peak, this stays within full scale


def write_replay(
    contour: Contour, output_path: Path, *, original_path: Path | None = None, span_s: TimeSpan | None = None
) -> None:
    """Write the pitch and level of `contour` as a WAV file to `output_path`.

    With `original_path`, the tone is mixed with that audio. `span_s` is the part of it that the contour
    covers.
    """
    blocks = synthesize_blocks(contour, REPLAY_RATE_HZ)
    with output_path.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setparams((1, 2, REPLAY_RATE_HZ, 0, "NONE", ""))
        for block in _mix_with_original(blocks, original_path, span_s) if original_path else blocks:
            wav.writeframes(encode_pcm16(block))


def _mix_with_original(
    tone_blocks: Iterator[Float32Array], original_path: Path, span_s: TimeSpan | None
) -> Iterator[Float32Array]:
    """Yield `tone_blocks` mixed with `span_s` of `original_path`, whose peak is normalized."""
    peak = max(float(np.abs(block).max(initial=1e-6)) for block in _decode_blocks(original_path, span_s))
    for block, _ in iter_windows(_decode_blocks(original_path, span_s), length=BLOCK_SAMPLES):
        tone = next(tone_blocks, block[:0])[: len(block)]
        yield block * (_ORIGINAL_PEAK / peak) + np.pad(tone, (0, len(block) - len(tone)))


def _decode_blocks(path: Path, span_s: TimeSpan | None) -> Iterator[Float32Array]:
    """Yield mono blocks of `span_s` of `path` at `REPLAY_RATE_HZ`."""
    with open_audio(path, span_s) as audio:
        yield from audio.read_mono_blocks(REPLAY_RATE_HZ, max_s=MAX_RECORDING_S)
