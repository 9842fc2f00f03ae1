"""Detecting the repeated passages of a line by clustering their Haar vectors.

A chorus is more likely to be hummed, and the index needs to store an exact repeat only once.
"""

import numpy as np
from numpy.typing import NDArray

from humdex.index.haar import FINE_COEFFICIENTS, TREE_COEFFICIENTS, compute_prefix_sums, fill_haar_vector
from humdex.runtime.arrays import Float32Array
from humdex.runtime.jit import kernel

_PASSAGE_FRAMES = 96  # Six seconds: about the length of a hum.
_MAX_RELATIVE_DISTANCE = 0.4  # Between passages of one cluster, relative to the passage's norm.
# Each repeat falls on slightly different frames, which affects the finer coefficients most.
_MAX_COPY_COARSE_SEMITONES = 0.2
_MAX_COPY_SEMITONES = 0.7
_MAX_COMPARED_CLUSTERS = 1024  # Keeps the time linear for a recording of hours.


@kernel
def cluster_passages(
    pitch: Float32Array, strengths: Float32Array
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Return how often the passage at each frame occurs, and whether it is a copy of an earlier passage.

    `pitch` (semitones) and the anchor `strengths` have shape (frames,). The results have shapes (frames + 1,)
    and (frames,). This is leader clustering: each passage that starts on an anchor joins the nearest earlier
    leader within `_MAX_RELATIVE_DISTANCE`, or starts a new cluster.
    """
    starts = np.flatnonzero(strengths[: max(len(pitch) - _PASSAGE_FRAMES, 0)])
    sums, vector = compute_prefix_sums(pitch), np.empty(FINE_COEFFICIENTS, np.float32)
    leaders = np.empty((FINE_COEFFICIENTS, len(starts)), np.float32)
    coarse_distances = np.empty(_MAX_COMPARED_CLUSTERS, np.float32)
    sizes, last_starts = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.int64)
    cluster_indices, is_copy, count = np.empty(len(starts), np.int64), np.zeros(len(pitch), np.bool_), 0
    for index in range(len(starts)):
        fill_haar_vector(sums, float(starts[index]), float(_PASSAGE_FRAMES), vector)
        first = max(0, count - _MAX_COMPARED_CLUSTERS)
        coarse_distances[: count - first] = 0
        for axis in range(TREE_COEFFICIENTS):
            value, row = vector[axis], leaders[axis, first:count]
            for other in range(len(row)):
                coarse_distances[other] += (row[other] - value) ** 2
        cluster, min_distance = count, _MAX_RELATIVE_DISTANCE**2 * (vector * vector).sum()
        for other in range(first, count):
            distance = coarse_distances[other - first]
            if distance < min_distance:
                for axis in range(TREE_COEFFICIENTS, FINE_COEFFICIENTS):
                    distance += (leaders[axis, other] - vector[axis]) ** 2
                if distance < min_distance:
                    cluster, min_distance = other, distance
        is_coarse_copy = cluster < count and coarse_distances[cluster - first] < _MAX_COPY_COARSE_SEMITONES**2
        is_copy[starts[index]] = is_coarse_copy and min_distance < _MAX_COPY_SEMITONES**2
        if cluster == count:
            for axis in range(FINE_COEFFICIENTS):
                leaders[axis, count] = vector[axis]
            count += 1
        if sizes[cluster] == 0 or starts[index] - last_starts[cluster] > _PASSAGE_FRAMES // 2:
            sizes[cluster], last_starts[cluster] = sizes[cluster] + 1, starts[index]
        cluster_indices[index] = cluster
    repeat_counts = np.ones(len(pitch) + 1, np.uint8)
    for index in range(len(starts)):
        end = starts[index + 1] if index + 1 < len(starts) else starts[index] + 1
        repeat_counts[starts[index] : end] = min(sizes[cluster_indices[index]], 255)
    return repeat_counts, is_copy
