"""Alignment seeds: hypotheses of where a hum lies in a segment, and at what tempo."""

import numpy as np
from numpy.typing import NDArray

from humdex.runtime.arrays import Float32Array, Int16Array, Int64Array
from humdex.runtime.jit import kernel
from humdex.runtime.simd import LANES, prefetch

Seeds = NDArray[np.float64]
"""Shape (seeds, 3): the line's index, the segment frame where the hum starts, and song frames per hum frame.
"""
LINE, START, STEP = range(3)

# Seeds that are closer than this converge to the same DTW path.
_CENTER_BIN_FRAMES = 4.0
_LOG_TEMPO_BIN = 0.1
_CACHE_LINE_FRAMES = 32
_FRACTION_BITS = 16
_COST_BUCKETS = 1024
_TEMPO_BITS = 8
_CENTER_BITS = 26
_HASH_FACTOR = 0x1E3779B97F4A7C15
_HASH_SHIFT = 36


@kernel
def find_line_index(line_starts: Int64Array, frame: int) -> int:
    """Return the index of the line that contains the segment's `frame`, by a branchless binary search."""
    line, size = 0, len(line_starts)
    while size > 1:
        half = size >> 1
        line += half * (line_starts[np.uint64(line + half)] <= frame)
        size -= half
    return line


@kernel
def gather_song_frames(
    frames: Int16Array, line_starts: Int64Array, batch: Seeds, first_frame: float, columns: Int16Array
) -> None:
    """Resample the packed `frames` at the first `LANES` seeds of `batch` into `columns`, one lane each.

    Column `i` corresponds to hum frame `first_frame + i`. Positions outside a line read the void frames
    around it. Also prefetches the frames of the next `LANES` seeds.
    """
    count, next_batch = len(columns), batch[LANES:]
    for lane in range(min(LANES, len(next_batch))):
        begin = int(next_batch[lane, START] + first_frame * next_batch[lane, STEP])
        end = begin + int(count * next_batch[lane, STEP]) + _CACHE_LINE_FRAMES
        for frame in range(begin, end, _CACHE_LINE_FRAMES):
            prefetch(frames, frame)
    for lane in range(min(LANES, len(batch))):
        line = int(batch[lane, LINE])
        low, high = line_starts[line] - 1, line_starts[line + 1] - 1
        position = int((batch[lane, START] + first_frame * batch[lane, STEP]) * 2**_FRACTION_BITS)
        advance = int(batch[lane, STEP] * 2**_FRACTION_BITS)
        if position >> _FRACTION_BITS >= low and (position + count * advance) >> _FRACTION_BITS <= high:
            for column in range(count):
                columns[np.uint64(column), lane] = frames[np.uint64(position >> _FRACTION_BITS)]
                position += advance
        else:
            for column in range(count):
                columns[np.uint64(column), lane] = frames[
                    np.uint64(min(max(position >> _FRACTION_BITS, low), high))
                ]
                position += advance


@kernel
def select_lowest_indices(costs: NDArray[np.float32], count: int) -> Int64Array:
    """Return the indices of approximately the `count` lowest `costs`, unsorted.

    A histogram makes this faster than an exact selection.
    """
    if len(costs) <= count:
        return np.arange(len(costs))
    min_cost = costs.min()
    buckets_per_cost = (_COST_BUCKETS - 1) / (costs.max() - min_cost + 1e-9)
    histogram = np.zeros(_COST_BUCKETS, np.int32)
    for cost in costs:
        histogram[int((cost - min_cost) * buckets_per_cost)] += 1
    last_bucket, tie_quota = 0, count
    while tie_quota > histogram[last_bucket]:
        tie_quota -= histogram[last_bucket]
        last_bucket += 1
    selected, selected_count = np.empty(count + 1, np.int64), 0
    for index in range(len(costs)):
        bucket = int((costs[index] - min_cost) * buckets_per_cost)
        is_accepted_tie = (bucket == last_bucket) & (tie_quota > 0)
        selected[selected_count] = index
        selected_count += (bucket < last_bucket) | is_accepted_tie
        tie_quota -= is_accepted_tie
    return selected[:selected_count]


@kernel
def deduplicate_seeds(seeds: Seeds, scores: Float32Array, hum_frames: int) -> Int64Array:
    """Return the index of the seed with the highest of `scores` in each bin of line, center and tempo.

    `hum_frames` is the hum's length. The bins are held in an open-addressing hash table.
    """
    table_size = 16
    while table_size < 4 * len(seeds):
        table_size *= 2
    table_keys, table_rows = np.full(table_size, -1, np.int64), np.empty(table_size, np.int32)
    retained, count = np.empty(len(seeds), np.int64), 0
    for index in range(len(seeds)):
        step = seeds[index, STEP]
        center = seeds[index, START] + step * hum_frames / 2
        log_tempo = (step - 1) / (step + 1) * 2  # Approximates log(step) from 0.5 to 2.
        tempo = int(log_tempo / _LOG_TEMPO_BIN + 2 ** (_TEMPO_BITS - 1))
        bin_key = ((int(seeds[index, LINE]) << _TEMPO_BITS | tempo) << _CENTER_BITS) + int(
            center / _CENTER_BIN_FRAMES
        )
        slot = (bin_key * _HASH_FACTOR >> _HASH_SHIFT) & (table_size - 1)
        while table_keys[slot] != -1 and table_keys[slot] != bin_key:
            slot = (slot + 1) & (table_size - 1)
        if table_keys[slot] == -1:
            table_keys[slot], table_rows[slot], retained[count] = bin_key, count, index
            count += 1
        elif scores[index] > scores[retained[table_rows[slot]]]:
            retained[table_rows[slot]] = index
    return retained[:count]
