"""Seed generation for `--method wavelet`: a K-D tree of coarse Haar vectors, then the distance of finer ones.

This follows Jeon, Ma and Cheng, "An efficient signal-matching approach to melody indexing and search using
continuous pitch contours and wavelets" (ISMIR 2009).
"""

import numpy as np
from numpy.typing import NDArray

from humdex.index.anchors import compute_anchor_strengths, select_strongest_anchors
from humdex.index.frames import Frames
from humdex.index.haar import (
    FINE_COEFFICIENTS,
    TREE_COEFFICIENTS,
    WINDOW_FRAMES,
    compute_prefix_sums,
    fill_haar_vector,
    quantize_coefficient,
)
from humdex.index.kd_tree import SCALE_ROW, find_nearest_slots
from humdex.index.packing import unpack_semitones
from humdex.index.segment import LiveSegment, Segment, pack_hum
from humdex.match.seeds import LINE, START, STEP, Seeds, find_line_index
from humdex.runtime.arrays import Float32Array, Float64Array
from humdex.runtime.jit import kernel
from humdex.runtime.simd import LANES, prefetch

_MAX_COMPARED_FRAMES = 128  # Eight seconds. The paper finds 31 coefficients enough for about seven.
_TEMPO_RANGE = 2.2  # Half to twice the song's tempo, with a margin.
_MAX_WINDOW_FRAMES = 80  # Over five seconds, a singer's tempo is not steady enough for one window.
# Spaced a little finer than the index's window lengths, so that one of these is near one of those.
_WINDOW_SHARES = 0.88 ** np.arange(4)
# These trade time for recall. The last is the number of points scanned per neighbor returned.
_ANCHOR_COUNT = 10
_NEIGHBOR_COUNT = 1800
_SCANNED_PER_NEIGHBOR = 16


def find_wavelet_seeds(live: LiveSegment, hum: Frames) -> tuple[Seeds, Float32Array]:
    """Return seeds for `hum` from the K-D tree of `live`, and their Haar distances in semitones."""
    prefix_sums, frame_count = compute_prefix_sums(hum.pitch), len(hum.pitch)
    strengths = compute_anchor_strengths(pack_hum(hum)[1:-1])
    compared_frames = float(min(frame_count, _MAX_COMPARED_FRAMES))
    seeds, distances = [], []
    for start in select_strongest_anchors(
        strengths, _ANCHOR_COUNT, min(frame_count, _MAX_WINDOW_FRAMES) // 2
    ).astype(float):
        for length in min(frame_count - start, _MAX_WINDOW_FRAMES) * _WINDOW_SHARES:
            scan_limit = _NEIGHBOR_COUNT * _SCANNED_PER_NEIGHBOR
            seeds.append(find_nearest_seeds(*live, prefix_sums, start, length, _NEIGHBOR_COUNT, scan_limit))
            distances.append(
                compute_haar_distances(
                    live.segment,
                    seeds[-1],
                    prefix_sums,
                    min(start, frame_count - compared_frames),
                    compared_frames,
                )
            )
    return np.concatenate(seeds), np.concatenate(distances)


@kernel
def find_nearest_seeds(
    segment: Segment,
    alive: NDArray[np.bool_],
    prefix_sums: Float64Array,
    start: float,
    length: float,
    neighbor_count: int,
    scan_limit: int,
) -> Seeds:
    """Return seeds that align a window of the hum with its `neighbor_count` nearest points in the K-D tree.

    `prefix_sums` are those of the hum's pitch, and `start` and `length` are in hum frames. About `scan_limit`
    points are scanned. Points outside the `alive` lines are dropped.
    """
    vector, point = np.empty(TREE_COEFFICIENTS, np.float32), np.empty(TREE_COEFFICIENTS, np.int64)
    fill_haar_vector(prefix_sums, start, length, vector)
    for axis in range(TREE_COEFFICIENTS):
        point[axis] = quantize_coefficient(vector[axis])
    first_scale = int(np.searchsorted(WINDOW_FRAMES, length / _TEMPO_RANGE))
    last_scale = int(np.searchsorted(WINDOW_FRAMES, length * _TEMPO_RANGE)) - 1
    line_starts, blocks, slot_starts = segment.line_starts, segment.blocks, segment.slot_starts
    slots = find_nearest_slots(
        segment.splits, blocks, point, first_scale, last_scale, neighbor_count, scan_limit
    )
    seeds, count = np.empty((len(slots), 3)), 0
    for slot in slots:
        prefetch(slot_starts, slot)
    for slot in slots:
        line = find_line_index(line_starts, slot_starts[slot])
        step = WINDOW_FRAMES[blocks[slot // LANES, SCALE_ROW, slot % LANES]] / length
        seeds[count, LINE] = line
        seeds[count, START] = slot_starts[slot] - start * step
        seeds[count, STEP] = step
        count += alive[line]
    return seeds[:count]


@kernel
def compute_haar_distances(
    segment: Segment, seeds: Seeds, prefix_sums: Float64Array, start: float, length: float
) -> Float32Array:
    """Return the distance in semitones between a window of the hum and the song at each of `seeds`.

    This is the paper's equation 11 on 31 coefficients. `prefix_sums` are those of the hum's pitch, and
    `start` and `length` are in hum frames. A line's first and last pitch are extended past its ends.
    """
    hum_vector, song_vector = np.empty(FINE_COEFFICIENTS, np.float32), np.empty(FINE_COEFFICIENTS, np.float32)
    fill_haar_vector(prefix_sums, start, length, hum_vector)
    distances = np.zeros(len(seeds), np.float32)
    for index in range(len(seeds)):
        line, step = int(seeds[index, LINE]), seeds[index, STEP]
        first, last = segment.line_starts[line], segment.line_starts[line + 1] - 2
        begin = seeds[index, START] + start * step
        pitch = np.empty(int(length * step) + 2, np.float32)
        for frame in range(len(pitch)):
            packed = segment.frames[min(max(int(np.floor(begin)) + frame, first), last)]
            pitch[frame] = unpack_semitones(packed)
        fill_haar_vector(compute_prefix_sums(pitch), begin % 1, length * step, song_vector)
        for axis in range(FINE_COEFFICIENTS):
            distances[index] += (hum_vector[axis] - song_vector[axis]) ** 2
    return np.sqrt(distances)
