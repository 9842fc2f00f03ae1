"""An implicit, balanced K-D tree over int8 points, in flat arrays.

Node 1 is the root, and node `n` has the children `2n` and `2n + 1`. Every leaf has the same number of blocks.
A block holds `LANES` points with one row per coordinate, so that SIMD operations compute their distances
together. The last coordinate is the window's scale, which is used as a filter and never as a split axis.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from humdex.index.haar import TREE_COEFFICIENTS
from humdex.runtime.arrays import Int8Array, Int64Array
from humdex.runtime.jit import kernel
from humdex.runtime.simd import (
    INT16_MAX,
    LANES,
    absolute,
    broadcast,
    load,
    mask_below,
    minimum,
    prefetch,
    store,
    where_less,
)

UInt32Array = NDArray[np.uint32]

SCALE_ROW = TREE_COEFFICIENTS
POINT_SIZE = TREE_COEFFICIENTS + 1
_MAX_LEAF_POINTS = 256  # Scanning this many points costs about as much as finding their leaf.
_SAMPLED_POINTS = 256  # Enough to estimate the axis of highest variance.
_NO_POINT = -1
# Squared distances are bucketed up to four semitones. The distance on one axis is capped so that its square
# fits in 16 bits.
_MAX_SQUARED_DISTANCE = 4096
_BUCKET_WIDTH = 4
_MAX_AXIS_DISTANCE = 127
_CELL_BITS = 32
_PREFETCHED_LEAVES = 2


@kernel
def build_tree(points: Int8Array, starts: UInt32Array) -> tuple[Int8Array, Int8Array, UInt32Array]:
    """Build a tree of `points`, shape (points, `POINT_SIZE`), whose windows begin at the frames `starts`.

    Returns each inner node's (axis, threshold), the blocks, and each slot's start frame. Reorders both
    arguments in place.
    """
    leaf_count = 1
    while leaf_count * _MAX_LEAF_POINTS < len(points):
        leaf_count *= 2
    splits = np.zeros((leaf_count, 2), np.int8)
    level = 1
    while level < leaf_count:
        for part in range(level):
            first, end = len(points) * part // level, len(points) * (part + 1) // level
            middle = len(points) * (2 * part + 1) // (2 * level)
            axis = _find_split_axis(points[first:end])
            splits[level + part, 0] = axis
            splits[level + part, 1] = _partition_points(
                points[first:end], starts[first:end], axis, middle - first
            )
        level *= 2
    leaf_slots = -(-len(points) // (leaf_count * LANES)) * LANES
    blocks = np.full((leaf_count * leaf_slots // LANES, POINT_SIZE, LANES), _NO_POINT, np.int8)
    slot_starts = np.zeros(leaf_count * leaf_slots, np.uint32)
    for leaf in range(leaf_count):
        first = len(points) * leaf // leaf_count
        for point in range(first, len(points) * (leaf + 1) // leaf_count):
            slot = leaf * leaf_slots + point - first
            slot_starts[slot] = starts[point]
            for row in range(POINT_SIZE):
                blocks[slot // LANES, row, slot % LANES] = points[point, row]
    return splits, blocks, slot_starts


@kernel
def _find_split_axis(points: Int8Array) -> int:
    """Return the axis on which a sample of `points` has the highest variance."""
    best_axis, max_scatter = 0, -1.0
    for axis in range(TREE_COEFFICIENTS):
        count, total, squares = 0, 0.0, 0.0
        for point in range(0, len(points), 1 + len(points) // _SAMPLED_POINTS):
            value = float(points[point, axis])
            count, total, squares = count + 1, total + value, squares + value * value
        if squares - total * total / count > max_scatter:
            best_axis, max_scatter = axis, squares - total * total / count
    return best_axis


@kernel
def _partition_points(points: Int8Array, starts: UInt32Array, axis: int, left_count: int) -> int:
    """Move the `left_count` lowest `points` on `axis` and their `starts` first, and return the threshold."""
    counts = np.zeros(256, np.int64)
    for point in range(len(points)):
        counts[points[point, axis] + 128] += 1
    threshold, ties_left = -128, left_count
    while ties_left > counts[threshold + 128]:
        ties_left -= counts[threshold + 128]
        threshold += 1
    packed_points = points.reshape(-1).view(
        np.int64
    )  # A point is eight bytes, so it is swapped as one int64.
    left_end = 0
    for point in range(len(points)):
        is_tie = (points[point, axis] == threshold) & (ties_left > 0)
        goes_left = (points[point, axis] < threshold) | is_tie
        packed_points[left_end], packed_points[point] = packed_points[point], packed_points[left_end]
        starts[left_end], starts[point] = starts[point], starts[left_end]
        ties_left -= is_tie
        left_end += goes_left
    return threshold


@kernel
def _find_nearest_leaves(splits: Int8Array, query: Int64Array, count: int) -> Int64Array:
    """Return the `count` leaves nearest to `query`, nearest first: Beis and Lowe's best bin first (1997)."""
    leaf_count = len(splits)
    leaves = np.empty(min(count, leaf_count), np.int64)
    capacity = 32 * len(leaves) + 1  # The tree's depth is at most 32.
    # For each pending cell: its node, and its distance to the query on each axis (one byte per axis). The
    # heap holds (distance, cell) pairs.
    nodes = np.empty(capacity, np.int64)
    gaps = np.empty(capacity, np.int64)
    heap = np.empty(capacity, np.int64)
    nodes[0], gaps[0], heap[0] = 1, 0, 0
    cell_count, heap_size = 1, 1
    for rank in range(len(leaves)):
        distance, cell = divmod(heap[0], 1 << _CELL_BITS)
        heap_size -= 1
        _sift_down(heap, heap_size)
        node = nodes[cell]
        while node < leaf_count:
            axis = np.int64(splits[node, 0])
            offset = query[axis] - splits[node, 1]
            node = 2 * node + (offset > 0)
            old_gap = (gaps[cell] >> 8 * axis) & 255
            nodes[cell_count], gaps[cell_count] = node ^ 1, gaps[cell] + ((abs(offset) - old_gap) << 8 * axis)
            _sift_up(
                heap, heap_size, (distance + offset * offset - old_gap * old_gap) << _CELL_BITS | cell_count
            )
            cell_count, heap_size = cell_count + 1, heap_size + 1
        leaves[rank] = node - leaf_count
    return leaves


@kernel
def _sift_up(heap: Int64Array, index: int, item: int) -> None:
    """Insert `item` into the min-heap whose first free element is `heap[index]`."""
    while index > 0 and heap[(index - 1) >> 1] > item:
        heap[index] = heap[(index - 1) >> 1]
        index = (index - 1) >> 1
    heap[index] = item


@kernel
def _sift_down(heap: Int64Array, size: int) -> None:
    """Replace the root of the min-heap `heap[:size]` with `heap[size]`, and restore the heap order."""
    item, index = heap[size], 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= item:
            break
        heap[index] = heap[child]
        index = child
    heap[index] = item


@kernel
def find_nearest_slots(
    splits: Int8Array,
    blocks: Int8Array,
    query: Int64Array,
    first_scale: int,
    last_scale: int,
    count: int,
    scan_limit: int,
) -> Int64Array:
    """Return the slots of the `count` points nearest to `query`, scanning about `scan_limit` points.

    `splits` and `blocks` come from `build_tree`. Only points with a scale from `first_scale` to `last_scale`,
    inclusive, are eligible.
    """
    leaf_blocks = len(blocks) // len(splits)
    leaves = _find_nearest_leaves(splits, query, 1 + scan_limit // (LANES * max(leaf_blocks, 1)))
    slots = np.empty(len(leaves) * leaf_blocks * LANES, np.int64)
    buckets = np.empty(len(slots), np.int16)
    histogram = np.zeros(_MAX_SQUARED_DISTANCE // _BUCKET_WIDTH, np.int32)
    distances = np.empty(LANES, np.int16)
    slot_count, inside_count, last_bucket = 0, 0, len(histogram) - 1
    for rank in range(len(leaves)):
        leaf, prefetched_leaf = leaves[rank], leaves[min(rank + _PREFETCHED_LEAVES, len(leaves) - 1)]
        for block in range(leaf * leaf_blocks, (leaf + 1) * leaf_blocks):
            prefetch_offset = (block + (prefetched_leaf - leaf) * leaf_blocks) * POINT_SIZE * LANES
            prefetch(blocks, prefetch_offset)
            prefetch(blocks, prefetch_offset + POINT_SIZE * LANES // 2)
            distance = broadcast(0)
            for axis in range(TREE_COEFFICIENTS):
                gap = minimum(
                    absolute(load(blocks, block * POINT_SIZE + axis) - query[axis]), _MAX_AXIS_DISTANCE
                )
                distance = distance + gap * gap
            scale = load(blocks, block * POINT_SIZE + SCALE_ROW)
            distance = where_less(
                scale, first_scale, INT16_MAX, where_less(last_scale, scale, INT16_MAX, distance)
            )
            lane_mask = mask_below(distance, (last_bucket + 1) * _BUCKET_WIDTH)
            store(distances, 0, distance)
            while lane_mask:
                lane = trailing_zeros(lane_mask)
                lane_mask &= lane_mask - 1
                slots[slot_count] = block * LANES + lane
                buckets[slot_count] = distances[lane] // _BUCKET_WIDTH
                histogram[buckets[slot_count]] += 1
                slot_count, inside_count = slot_count + 1, inside_count + 1
            # Shrink the search radius to the smallest that still contains `count` points.
            while inside_count - histogram[last_bucket] >= count:
                inside_count -= histogram[last_bucket]
                last_bucket -= 1
    result_count, tie_quota = 0, count - (inside_count - histogram[last_bucket])
    for point in range(slot_count):
        is_accepted_tie = (buckets[point] == last_bucket) & (tie_quota > 0)
        slots[result_count] = slots[point]
        result_count += (buckets[point] < last_bucket) | is_accepted_tie
        tie_quota -= is_accepted_tie
    return slots[:result_count]
