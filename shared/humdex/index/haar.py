"""Key- and tempo-normalized Haar vectors of a contour's windows.

The method is from Jeon, Ma and Cheng, "An efficient signal-matching approach to melody indexing and search
using continuous pitch contours and wavelets" (ISMIR 2009).

A window is scaled to unit length and its mean is removed, so its vector is invariant to key and tempo. The
paper's parameters define the windows: lengths of 2^((M - u) / D - v) frames for u < D and v <= V, and at most
2^E starts per window length. Each start is moved to an anchor, or dropped if no anchor is near, because a
hum's windows also start on anchors. A long line retains only its strongest anchors.
"""

import numpy as np
from numpy.typing import NDArray

from humdex.runtime.arrays import Float32Array, Float64Array
from humdex.runtime.jit import kernel

D = 4  # Window lengths per octave.
M = 29  # The longest window has 2^(M/D) frames.
V = 2  # The window lengths span V + 1 octaves.
E = 4  # At most 2^E starts per window length.
# From 1.4 to 9.7 s: a hum's window at half to twice the song's tempo.
WINDOW_FRAMES = 2.0 ** ((M - np.arange(D * (V + 1))[::-1]) / D)
TREE_COEFFICIENTS = 7  # Three Haar levels, as in the paper.
FINE_COEFFICIENTS = 31  # Five levels, as in the paper.
_STEPS_PER_SEMITONE = 16  # An int8 then holds any coefficient of a singable tune.
_MAX_STEPS = 127
_MIN_SHARE_IN_LINE = 0.85  # A hum may hold the last note longer than it is written.
# The minimum covers every note of a folk tune. Indexing every note of a whole recording would triple the size
# of the index.
_MIN_ANCHORS = 48
_FRAMES_PER_EXTRA_ANCHOR = 256


@kernel
def compute_prefix_sums(pitch: Float32Array) -> Float64Array:
    """Return the prefix sums of `pitch`, shape (frames + 1,), starting with 0."""
    sums = np.zeros(len(pitch) + 1)
    for frame in range(len(pitch)):
        sums[frame + 1] = sums[frame] + pitch[frame]
    return sums


@kernel
def _integrate_pitch(sums: Float64Array, position: float) -> float:
    """Return the integral of pitch up to the fractional frame `position`, from its prefix `sums`.

    The last pitch is extended past the end.
    """
    frame = min(int(position), len(sums) - 2)
    return float(sums[frame] + (position - frame) * (sums[frame + 1] - sums[frame]))


@kernel
def fill_haar_vector(sums: Float64Array, start: float, length: float, vector: Float32Array) -> None:
    """Fill `vector` (7 or 31 long) with a window's Haar coefficients, coarsest first, in semitones.

    `sums` holds the prefix sums of pitch. `start` and `length` are in frames. The distance between two
    vectors is the RMS difference of the two smoothed, mean-removed contours.
    """
    part_count = 1
    while part_count <= len(vector):
        width = length / part_count
        left = _integrate_pitch(sums, start)
        for part in range(part_count):
            middle = _integrate_pitch(sums, start + (part + 0.5) * width)
            right = _integrate_pitch(sums, start + (part + 1) * width)
            vector[part_count - 1 + part] = (2 * middle - left - right) * np.sqrt(part_count) / length
            left = right
        part_count *= 2


@kernel
def quantize_coefficient(coefficient: float) -> int:
    """Quantize a Haar `coefficient` in semitones to the int8 range."""
    return min(max(int(np.floor(coefficient * _STEPS_PER_SEMITONE + 0.5)), -_MAX_STEPS), _MAX_STEPS)


@kernel
def compute_window_points(
    pitch: Float32Array, strengths: Float32Array
) -> tuple[NDArray[np.int8], NDArray[np.uint32]]:
    """Return a line's K-D tree points, shape (points, 8), and the frame where each window starts.

    A point is seven quantized coefficients and the index of the window length. `pitch` (semitones) and the
    anchor `strengths` have shape (frames,).
    """
    sums, strengths = compute_prefix_sums(pitch), strengths.copy()
    anchors = np.flatnonzero(strengths)
    by_strength = anchors[np.argsort(-strengths[anchors], kind="mergesort")]
    strengths[by_strength[_MIN_ANCHORS + len(pitch) // _FRAMES_PER_EXTRA_ANCHOR :]] = 0
    capacity = len(WINDOW_FRAMES) * np.count_nonzero(strengths)
    points = np.empty((capacity, TREE_COEFFICIENTS + 1), np.int8)
    starts = np.empty(capacity, np.uint32)
    vector = np.empty(TREE_COEFFICIENTS, np.float32)
    count = 0
    for scale in range(len(WINDOW_FRAMES)):
        length = WINDOW_FRAMES[scale]
        hop = max(2, int(length / 2**E))
        last_start = max(int(len(pitch) - _MIN_SHARE_IN_LINE * length), 0 if scale else min(len(pitch), 1))
        for first in range(0, last_start, hop):
            start = first + np.argmax(strengths[first : first + hop])
            if strengths[start] == 0:
                continue
            fill_haar_vector(sums, float(start), length, vector)
            for axis in range(TREE_COEFFICIENTS):
                points[count, axis] = quantize_coefficient(vector[axis])
            points[count, TREE_COEFFICIENTS], starts[count] = scale, start
            count += 1
    return points[:count], starts[:count]
