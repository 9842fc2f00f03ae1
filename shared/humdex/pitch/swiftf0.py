"""Pitch tracking by the SwiftF0 network, which follows a voice over accompaniment up to 2.1 kHz."""

import os
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from humdex.audio.windows import iter_normalized_windows
from humdex.melody.line import Contour, convert_to_semitones
from humdex.pitch import SILENCE_DB
from humdex.runtime.arrays import Float32Array

if TYPE_CHECKING:
    from swift_f0 import SwiftF0

# SwiftF0's sample rate and hop length.
NEURAL_RATE_HZ = 16000
HOP_SAMPLES = 256
NEURAL_FRAME_S = HOP_SAMPLES / NEURAL_RATE_HZ
_CONTEXT_FRAMES = 12  # The receptive field is 11 frames on each side, so window edges have no effect.
_VOICED_CONFIDENCE = 0.5


def track_swiftf0(blocks: Iterable[Float32Array]) -> Contour:
    """Return the contour of consecutive mono `blocks` at `NEURAL_RATE_HZ`, in bounded memory."""
    chunks = [np.zeros((2, 0), np.float32)]
    for window, gain, core in iter_normalized_windows(blocks, hop=HOP_SAMPLES, context_hops=_CONTEXT_FRAMES):
        detection = _load_detector(os.getpid()).detect(window, NEURAL_RATE_HZ)
        level_db = (detection.loudness_db - 20 * np.log10(gain)).clip(SILENCE_DB)
        pitch = convert_to_semitones(detection.pitch_hz.astype(np.float32)) * (
            detection.confidence >= _VOICED_CONFIDENCE
        )
        chunks.append(np.array([pitch, level_db], np.float32)[:, core])
    pitch, level_db = np.hstack(chunks)
    return Contour(pitch, level_db, NEURAL_FRAME_S)


@cache
def _load_detector(process_id: int) -> SwiftF0:
    """Return the detector, cached by `process_id` because an ONNX session is not fork-safe."""
    from swift_f0 import SwiftF0

    return SwiftF0(threads=1, spin=False)
