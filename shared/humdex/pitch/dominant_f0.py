"""The dominant f0 of Jeon et al.: harmonic sums over a constant-Q transform, then dynamic programming.

As in the paper, the contour continues through the singer's rests. Only silence and long noise are unvoiced.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from scipy.ndimage import uniform_filter1d

from humdex.audio.constant_q import BINS_PER_SEMITONE, CQT_FRAME_S, CQT_PITCHES, stream_constant_q
from humdex.audio.windows import iter_windows
from humdex.melody.line import Contour, convert_to_hz
from humdex.pitch import SILENCE_DB
from humdex.pitch.viterbi import TransitionCosts, find_viterbi_path
from humdex.runtime.arrays import Float32Array

_PITCHES = CQT_PITCHES[(CQT_PITCHES >= 43) & (CQT_PITCHES <= 84)]  # G2 to C6
# The paper gives neither the harmonic weights nor the transition costs.
_HARMONIC_COUNT = 8
_HARMONIC_DECAY = 0.84
_BASS_HZ = 300
_TRANSITIONS = TransitionCosts(per_semitone=0.25, max_leap=3.0, voicing_change=0.0)
_WINDOW_FRAMES = 2000  # 20 s
_CONTEXT_FRAMES = 100
_MIN_VOICED_DB = -80
_NOTE_FRAMES = 20  # 0.2 s
_NEIGHBOR_BINS = 4 * BINS_PER_SEMITONE + 1  # 2 semitones on each side
# The contrast of white, pink and brown noise is under 1.3, and that of music is mostly near 2.
_TONE_CONTRAST = 1.35
_MIN_TONE_FRAMES = 30


def track_dominant(blocks: Iterable[Float32Array]) -> Contour:
    """Return the contour of consecutive mono `blocks` at `CQT_RATE_HZ`, in bounded memory."""
    chunks = [np.zeros((2, 0), np.float32)]
    salience_blocks = (spectra @ _build_harmonic_weights() for spectra in stream_constant_q(blocks))
    for salience, core in iter_windows(salience_blocks, length=_WINDOW_FRAMES, context=_CONTEXT_FRAMES):
        cost = -salience / (salience.max(axis=1, keepdims=True) + np.float32(1e-9))
        path = find_viterbi_path(np.tile(_PITCHES, (len(salience), 1)), cost, _TRANSITIONS)
        path_salience = salience[np.arange(len(path)), np.searchsorted(_PITCHES, path)]
        level_db = (20 * np.log10(path_salience + 1e-9)).clip(SILENCE_DB, 0)
        is_voiced = (level_db > _MIN_VOICED_DB) & _has_sustained_tones(salience)
        chunks.append(np.array([path * is_voiced, level_db], np.float32)[:, core])
    pitch, level_db = np.concatenate(chunks, axis=1)
    return Contour(pitch, level_db, CQT_FRAME_S)


def _has_sustained_tones(salience: Float32Array) -> bool:
    """Return whether `salience`, shape (frames, pitches), has peaks that last a note. Noise has none."""
    smoothed = uniform_filter1d(salience, _NOTE_FRAMES, axis=0)
    is_peak = smoothed > _TONE_CONTRAST * uniform_filter1d(smoothed, _NEIGHBOR_BINS, axis=1) + 1e-6
    return bool(np.count_nonzero(is_peak.any(axis=1)) >= _MIN_TONE_FRAMES)


@cache
def _build_harmonic_weights() -> Float32Array:
    """Return the (CQT bins, pitches) harmonic sum matrix, which attenuates high harmonics and the bass."""
    weights = np.zeros((len(CQT_PITCHES), len(_PITCHES)))
    for harmonic in range(1, _HARMONIC_COUNT + 1):
        bin_distance = (CQT_PITCHES[:, None] - _PITCHES - 12 * np.log2(harmonic)) * BINS_PER_SEMITONE
        weights += _HARMONIC_DECAY ** (harmonic - 1) * (1 - np.abs(bin_distance)).clip(0)
    power = convert_to_hz(CQT_PITCHES)[:, None] ** 2
    return np.asarray(weights * power / (power + _BASS_HZ**2), np.float32)
