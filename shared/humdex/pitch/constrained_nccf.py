"""The pitch tracker of Schuller et al.: a band-pass, NCCF, and musical constraints that detect pauses."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from humdex.audio.windows import iter_windows
from humdex.melody.line import MIN_HARMONIC_PITCH, Contour
from humdex.pitch import SILENCE_DB
from humdex.pitch.nccf import FRAME_S, track_nccf
from humdex.pitch.stereo_enhancement import apply_band_pass
from humdex.pitch.swiftf0 import NEURAL_RATE_HZ
from humdex.runtime.arrays import Float32Array

BAND_HZ = (200, 3000)  # removes the bass, which is central too; the paper gives no edges
_HOP_SAMPLES = round(FRAME_S * NEURAL_RATE_HZ)
_WINDOW_FRAMES = 1250  # 20 s
_CONTEXT_FRAMES = 32
# The paper's limits (section 3.5), each widened by half a semitone to include a note on the limit.
_MIN_PITCH = MIN_HARMONIC_PITCH - 0.5
_MAX_HZ = 1077.0
_MAX_DEVIATION_SEMITONES = 18.5
_MAX_LEAP_SEMITONES = 12.5
_MEDIAN_WINDOW_S = 1.0  # a few notes, whose median a leap is measured from


def track_constrained(blocks: Iterable[Float32Array]) -> Contour:
    """Return the contour of consecutive mono `blocks` at `NEURAL_RATE_HZ`, in bounded memory."""
    chunks = [np.zeros((2, 0), np.float32)]
    length, context = _WINDOW_FRAMES * _HOP_SAMPLES, _CONTEXT_FRAMES * _HOP_SAMPLES
    for window, core in iter_windows(
        apply_band_pass(blocks, band_hz=BAND_HZ), length=length, context=context
    ):
        contour = track_nccf(window, NEURAL_RATE_HZ, max_hz=_MAX_HZ)
        frames = slice(core.start // _HOP_SAMPLES, core.stop // _HOP_SAMPLES)
        chunks.append(np.array([contour.pitch[frames], contour.level_db[frames]]))
    pitch, level_db = np.concatenate(chunks, axis=1)
    is_valid = apply_pitch_constraints(pitch, pitch >= _MIN_PITCH, frame_s=FRAME_S)
    return Contour(pitch * is_valid, np.where(is_valid, level_db, np.float32(SILENCE_DB)), FRAME_S)


def apply_pitch_constraints(
    pitch: Float32Array, voiced: NDArray[np.bool_], *, frame_s: float
) -> NDArray[np.bool_]:
    """Return the mask of `voiced` frames whose MIDI `pitch` satisfies the paper's constraints.

    The pitch must be in the three octaves around the mean, and within an octave of the local median. Both
    arrays have one value per `frame_s`.
    """
    is_valid = voiced.copy()
    if is_valid.any():
        is_valid &= np.abs(pitch - pitch[is_valid].mean()) <= _MAX_DEVIATION_SEMITONES
        local_median = median_filter(pitch[is_valid], round(_MEDIAN_WINDOW_S / frame_s) | 1, mode="mirror")
        is_valid[is_valid.copy()] = np.abs(pitch[is_valid] - local_median) <= _MAX_LEAP_SEMITONES
    return is_valid
