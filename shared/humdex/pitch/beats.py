"""Beat tracking for recordings with a steady pulse. The HMM paper used manually labelled tempos."""

import librosa
import numpy as np

from humdex.runtime.arrays import Float32Array

_SEGMENT_S = 12.0  # each segment has its own tempo, to follow changes and bound librosa's tempogram
_MIN_SEGMENT_S = 4.0  # one bar at a slow tempo
_MIN_BEATS = 4
_MIN_AUTOCORRELATION = 0.25  # at the beat's period: librosa finds beats in random clicks too

# librosa compiles this private function in every process, for 15 s, and does not cache it. At a constant
# tempo it is one NumPy convolution, so the uncompiled function is as fast.
vars(librosa.beat)["__beat_local_score"] = vars(librosa.beat)["__beat_local_score"].gufunc_builder.py_func


def track_beats(onset_strength: Float32Array, *, frame_s: float) -> Float32Array:
    """Return beat times in seconds from `onset_strength`, which has one value per `frame_s`."""
    beats_s, start_frame = [], 0
    for segment in np.array_split(onset_strength, max(round(len(onset_strength) * frame_s / _SEGMENT_S), 1)):
        beats_s.append((start_frame + _find_steady_beats(segment, frame_s)) * frame_s)
        start_frame += len(segment)
    return np.concatenate(beats_s).astype(np.float32)


def _find_steady_beats(strength: Float32Array, frame_s: float) -> Float32Array:
    """Return the frame indices of librosa's beats in `strength`, or none if the pulse is not steady."""
    no_beats = np.empty(0, np.float32)
    if len(strength) * frame_s < _MIN_SEGMENT_S or not strength.std():
        return no_beats
    _, beats = librosa.beat.beat_track(onset_envelope=strength, sr=1 / frame_s, hop_length=1, trim=False)
    if len(beats) < _MIN_BEATS:
        return no_beats
    period, centered = int(np.median(np.diff(beats))), strength - strength.mean()
    peak = max(centered[lag:] @ centered[:-lag] for lag in (period - 1, period, period + 1))
    return beats.astype(np.float32) if peak / (centered @ centered) >= _MIN_AUTOCORRELATION else no_beats
