"""The overlay of a match: the hum's pitch and the melody's on one time axis, along the scored path."""

import numpy as np

from humdex.index.frames import FRAME_S
from humdex.match.hits import Hit
from humdex.melody.line import Contour, Notes, slice_contour
from humdex.results import Overlay
from humdex.runtime.arrays import Float32Array, Float64Array

_POINT_S = FRAME_S / 2


def build_overlay(hit: Hit, melody: Notes | Contour | None, *, reference: int, line: int) -> Overlay:
    """Return the overlay of `hit` on `melody`, labelled with the numbers of its `reference` and `line`.

    The overlay is empty if `melody` is None, as it is when the stored melody is corrupt.
    """
    start_s = hit.start_s
    if melody is None:
        return Overlay(reference, line, start_s, _POINT_S, (), ())
    passage = slice_contour(melody, start_s, hit.end_s - start_s)
    times_s = np.arange(0, passage.duration_s, _POINT_S)
    hum_s = (hit.hum.frames.source_frame + 0.5) * FRAME_S
    song_s = hit.path_s[: len(hum_s)]
    # A hum may loop a short tune several times. One loop is shown.
    loop = np.cumsum(np.diff(song_s, prepend=song_s[0]) < -_POINT_S)
    shown = np.concatenate([np.flatnonzero((loop == 1) & (song_s < song_s[0])), np.flatnonzero(loop == 0)])
    hum_pitch = _sample_pitch(hit.hum.contour, np.interp(start_s + times_s, song_s[shown], hum_s[shown]))
    transposed_pitch = (hum_pitch - np.float32(hit.transpose)) * (hum_pitch > 0)
    return Overlay(
        reference,
        line,
        start_s,
        _POINT_S,
        _round_pitch(transposed_pitch),
        _round_pitch(_sample_pitch(passage, times_s)),
    )


def _sample_pitch(contour: Contour, times_s: Float64Array) -> Float32Array:
    """Return the pitch of `contour` at the frames nearest to `times_s`."""
    return contour.pitch.take(np.rint(times_s / contour.frame_s).astype(np.int64), mode="clip")


def _round_pitch(pitch: Float32Array) -> tuple[float, ...]:
    """Return `pitch` as Python floats with two decimals and no negative zero."""
    return tuple((pitch.astype(float).round(2) + 0.0).tolist())
