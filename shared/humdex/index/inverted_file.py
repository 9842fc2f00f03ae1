"""An inverted file of quantized embeddings. See Sivic and Zisserman, "Video Google" (ICCV 2003).

Each code is stored in the inverted list of its nearest centroid, and a query scans only the lists with the
highest expected inner products. A slot is a code's position in the concatenated lists.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from humdex.index.codebook import SPREAD_STEPS, Codebook, load_codebook, to_simd_blocks
from humdex.index.embeddings import DIMENSIONS, embed_song_windows
from humdex.index.kd_tree import UInt32Array
from humdex.runtime.arrays import Int8Array, Int16Array, Int64Array
from humdex.runtime.jit import inlined, kernel
from humdex.runtime.simd import INT16_MAX, LANES, broadcast, load, mask_below, maximum, prefetch, store

_PREFETCHED_BLOCKS = 6
_CACHE_LINE_BYTES = 64
_BATCH_SIZE = 512  # The network's activations for a batch of this size fit in the CPU cache.
_CODE_DIVISOR = 4  # A code divided by this is still assigned correctly, and its products fit in 16 bits.
_BOUND_DEVIATIONS = 3  # About the maximum of a thousand normal samples.
_BUCKET_COUNT = 4096
_BUCKET_WIDTH = 16
_SAMPLES_ABOVE_THRESHOLD = 48  # A threshold that this many samples exceed is accurate to about 15%.


def build_inverted_file(
    frames: Int16Array, anchors: Int64Array
) -> tuple[UInt32Array, Int8Array, UInt32Array]:
    """Embed the windows of the packed `frames` at `anchors`, and return them as `group_into_lists` does."""
    codebook, codes = load_codebook(), np.empty((len(anchors), DIMENSIONS), np.int8)
    for first in range(0, len(anchors), _BATCH_SIZE):
        batch = slice(first, first + _BATCH_SIZE)
        codes[batch] = codebook.encode_songs(embed_song_windows(frames, anchors[batch]))
    return group_into_lists(codes, anchors.astype(np.uint32), codebook.centroids)


def group_into_lists(
    codes: Int8Array, starts: UInt32Array, centroids: Int8Array
) -> tuple[UInt32Array, Int8Array, UInt32Array]:
    """Sort `codes`, shape (codes, `DIMENSIONS`), into the inverted lists of `centroids`.

    Returns each list's first slot, shape (lists + 1,), the codes as SIMD blocks, and `starts` in slot order.
    """
    list_indices = assign_nearest_lists(centroids, codes)
    order = np.argsort(list_indices, kind="stable")
    first_slots = np.searchsorted(list_indices[order], np.arange(len(centroids) * LANES + 1))
    return first_slots.astype(np.uint32), to_simd_blocks(codes[order]), starts[order]


@inlined
def _compute_block_products(blocks: Int8Array, block: int, negated_vector: Int16Array) -> Int16Array:
    """Return the inner products of a vector with the `LANES` codes of `blocks[block]`.

    `negated_vector` comes from `_broadcast_negated`. Subtraction wraps where addition would saturate, so only
    the total has to fit in 16 bits.
    """
    total = broadcast(0)
    for axis in range(DIMENSIONS):
        total = total - load(blocks, block * DIMENSIONS + axis) * load(negated_vector, axis)
    return total  # type: ignore[no-any-return]


@kernel
def _broadcast_negated(vector: Int16Array, rows: Int16Array) -> None:
    """Fill `rows`, shape (`DIMENSIONS`, `LANES`), with `-vector` in every lane."""
    for axis in range(DIMENSIONS):
        store(rows, axis, broadcast(-vector[axis]))


@kernel
def assign_nearest_lists(centroids: Int8Array, codes: Int8Array) -> Int16Array:
    """Return the index of the nearest of `centroids` (SIMD blocks) for each row of `codes`.

    The nearest centroid in Euclidean distance maximizes the inner product minus half its own squared norm.
    """
    list_indices, rows = np.empty(len(codes), np.int16), np.empty((DIMENSIONS, LANES), np.int16)
    products, lane_best = np.empty(len(centroids) * LANES, np.int16), np.empty(LANES, np.int16)
    negated_half_norms = ((centroids.astype(np.int32) ** 2).sum(axis=1) // (-2 * _CODE_DIVISOR)).astype(
        np.int16
    )
    for index in range(len(codes)):
        _broadcast_negated((codes[index] + _CODE_DIVISOR // 2) // _CODE_DIVISOR, rows)
        best = broadcast(-INT16_MAX)
        for block in range(len(centroids)):
            store(
                products,
                block,
                _compute_block_products(centroids, block, rows) + load(negated_half_norms, block),
            )
            best = maximum(best, load(products, block))
        store(lane_best, 0, best)
        lane = np.argmax(lane_best)
        list_indices[index] = lane + LANES * np.argmax(products[lane::LANES])
    return list_indices


@kernel
def select_inverted_lists(
    codebook: Codebook, probes: Int16Array, offsets: Int16Array, pair_count: int
) -> Int64Array:
    """Return about `pair_count` (probe, list) pairs to scan, ascending, encoded as `probe * lists + list`.

    `probes` and `offsets` come from `Codebook.encode_probes`. A list is scored by the expected product of its
    best few codes. By the centroid alone, the wide lists of rare contours would never be scanned.
    """
    centroids, spreads = codebook.centroids, codebook.spreads
    products = np.empty(len(probes) * len(centroids) * LANES, np.int16)
    rows = np.empty((DIMENSIONS, LANES), np.int16)
    for probe in range(len(probes)):
        _broadcast_negated(probes[probe], rows)
        per_spread = int(_BOUND_DEVIATIONS / SPREAD_STEPS * np.sqrt((probes[probe] ** 2.0).sum()))
        for block in range(len(centroids)):
            bound = (
                _compute_block_products(centroids, block, rows)
                + load(spreads, block) * per_spread
                + offsets[probe]
            )
            store(products, probe * len(centroids) + block, bound)
    return select_top_indices(products, pair_count)


@kernel
def scan_inverted_lists(
    first_slots: UInt32Array,
    blocks: Int8Array,
    probes: Int16Array,
    offsets: Int16Array,
    pairs: Int64Array,
    result_count: int,
) -> tuple[Int64Array, Int64Array, Int16Array]:
    """Scan the (probe, list) `pairs`, and return about the `result_count` highest inner products.

    `first_slots` and `blocks` come from `group_into_lists`. Returns three parallel arrays: the probe index,
    the slot, and the product including the probe's offset.
    """
    list_count, capacity = len(first_slots) - 1, 0
    for pair in pairs:
        capacity += (first_slots[pair % list_count + 1] - first_slots[pair % list_count]) // LANES + 2
    block_probes = np.empty(capacity, np.int64)
    block_indices = np.zeros(capacity + _PREFETCHED_BLOCKS, np.int64)
    count = 0
    for pair in pairs:
        probe, list_index = divmod(pair, list_count)
        first = np.int64(first_slots[list_index]) // LANES
        if count and block_probes[count - 1] == probe:  # Adjacent lists can share a block.
            first = max(first, block_indices[count - 1] + 1)
        for block in range(first, (np.int64(first_slots[list_index + 1]) + LANES - 1) // LANES):
            block_probes[count], block_indices[count] = probe, block
            count += 1
    products, rows = np.empty(count * LANES, np.int16), np.empty((DIMENSIONS, LANES), np.int16)
    for index in range(count):
        if index == 0 or block_probes[index] != block_probes[index - 1]:
            _broadcast_negated(probes[block_probes[index]], rows)
        for offset in range(0, DIMENSIONS * LANES, _CACHE_LINE_BYTES):
            prefetch(blocks, block_indices[index + _PREFETCHED_BLOCKS] * DIMENSIONS * LANES + offset)
        store(
            products,
            index,
            _compute_block_products(blocks, block_indices[index], rows) + offsets[block_probes[index]],
        )
    best = select_top_indices(products, result_count)
    slots = block_indices[best // LANES] * LANES + best % LANES
    best, slots = best[slots < first_slots[-1]], slots[slots < first_slots[-1]]
    return block_probes[best // LANES], slots, products[best]


@kernel
def select_top_indices(scores: Int16Array, count: int) -> Int64Array:
    """Return the indices of approximately the `count` highest `scores`, ascending.

    `len(scores)` is a multiple of `LANES`. The threshold is estimated from a sample, and all ties at the
    threshold are included.
    """
    if len(scores) <= count:
        return np.arange(len(scores))
    stride, histogram = count // _SAMPLES_ABOVE_THRESHOLD | 1, np.zeros(_BUCKET_COUNT, np.int32)
    for index in range(0, len(scores), stride):
        histogram[(scores[index] + INT16_MAX + 1) // _BUCKET_WIDTH] += 1
    bucket, remaining = _BUCKET_COUNT, count // stride
    while remaining > 0 and bucket > 1:
        bucket -= 1
        remaining -= histogram[bucket]
    threshold, selected_count = broadcast(bucket * _BUCKET_WIDTH - INT16_MAX - 2), 0
    selected = np.empty(len(scores), np.int64)
    for row in range(len(scores) // LANES):
        lane_mask = mask_below(threshold, load(scores, row))
        while lane_mask:
            selected[selected_count] = row * LANES + trailing_zeros(lane_mask)
            selected_count = selected_count + 1
            lane_mask &= lane_mask - 1
    return selected[:selected_count]
