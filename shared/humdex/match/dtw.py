"""Dynamic time warping (DTW) of one hum against sixteen seeds at once, in 16-bit fixed point."""

from typing import NamedTuple

import numpy as np

from humdex.index.frames import Frames
from humdex.index.packing import (
    FULL_ONSET,
    GAP,
    PITCH_STEPS_PER_SEMITONE,
    REST,
    VOID,
    sum_onsets_between,
    unpack_pitch_steps,
    unpack_state,
)
from humdex.index.segment import Segment
from humdex.match.seeds import START, STEP, Seeds, gather_song_frames
from humdex.runtime.arrays import Float32Array, Float64Array, Int16Array
from humdex.runtime.jit import kernel
from humdex.runtime.simd import (
    INT16_MAX,
    LANES,
    absolute,
    broadcast,
    load,
    maximum,
    minimum,
    multiply_high,
    store,
    where_less,
)

# Fixed-point scales. `multiply_high` divides by `_FIXED_POINT_ONE`, so a factor must be under 0.5.
_SEMITONE = 256
_ONSET_UNIT = 4096
_FIXED_POINT_ONE = 65536
_MAX_FACTOR = 0.49
_MAX_SEMITONES_FROM_MEAN = 31  # Beyond this, a pitch difference could overflow.
_TOTAL_ROW_WEIGHT = 24  # Shared among the hum's rows, so that a mean cost of up to 5.3 fits in 16 bits.
# The initial transposition is a mean over at most this many rows, refined twice with capped outliers.
_INITIAL_OFFSET_ROWS = 96
_INITIAL_OFFSET_CAPS = (INT16_MAX, 3 * _SEMITONE, 2 * _SEMITONE)

# The field indices and field counts of a hum row, a song column and a DTW cell.
_PITCH, _WEIGHT, _ONSET, _DRIFT_RATE, _ROW_FIELDS = range(5)
_SONG_PITCH, _SONG_ONSET, _CAP, _FLOOR, _SKIP, _COLUMN_FIELDS = range(6)
_COST, _OFFSET, _STAY, _CELL_FIELDS = range(4)


class Costs(NamedTuple):
    """The costs of deviations from the song, in semitones of error over one frame."""

    error_cap: float
    """The maximum cost of a pitch error."""
    stay: float
    skip: float
    shared_onset: float
    """Charged for each onset of the hum, and refunded where the song also has an onset."""
    unsung_onset: float
    rest: float
    gap: float
    gap_cap: float
    """In a gap of the song, this replaces `error_cap`."""
    void: float
    rest_weight: float
    """The weight of a frame in which the hum rests."""
    glide_weight: float
    """The weight of a frame that the note model does not trust."""
    drift_rate: float
    """The fraction of each frame's error, capped at `drift_cap`, that is added to the transposition."""
    drift_cap: float


def compute_dtw_costs(
    segment: Segment, seeds: Seeds, hum: Frames, *, costs: Costs, band: int
) -> Float32Array:
    """Return the mean cost per frame of the best path around each of `seeds`, shape (seeds,).

    The song is first resampled to the seed's tempo. The path has the slope constraint of Itakura ("Minimum
    prediction residual principle applied to speech recognition", 1975): each hum frame advances the song by
    0, 1 or 2 frames, and never by 0 twice in a row. It may start and end anywhere within `band` columns of
    the diagonal. Each cell stores its path's transposition, because singers drift in key.
    """
    return _run_dtw(segment, seeds, hum, band, costs, None)


def compute_dtw_paths(
    segment: Segment, seeds: Seeds, hum: Frames, *, costs: Costs, band: int
) -> tuple[Float32Array, Float64Array]:
    """Return the costs of `compute_dtw_costs`, and the paths, shape (seeds, hum frames).

    A path gives each hum frame's fractional position in `segment.frames`.
    """
    paths = np.empty((len(seeds), len(hum.pitch)))
    return _run_dtw(segment, seeds, hum, band, costs, paths), paths


@kernel
def _run_dtw(
    segment: Segment,
    seeds: Seeds,
    hum: Frames,
    band: int,
    costs: Costs,
    paths: Float64Array | None,
) -> Float32Array:
    """Return the DTW cost of each of `seeds`, `LANES` seeds at a time. Fills `paths` unless it is None."""
    rows, frame_cost, onset_cost = _build_hum_rows(hum, costs)
    packed = np.zeros((len(rows) + 2 * band, LANES), np.int16)
    song = np.empty((_COLUMN_FIELDS * len(packed), LANES), np.int16)
    cells = np.empty((_CELL_FIELDS * (2 * band + 2), LANES), np.int16)
    moves = np.empty((0 if paths is None else len(rows) * (2 * band + 1), LANES), np.int16)
    totals = np.empty(len(seeds) + LANES, np.int16)
    stay_cost, drift_cap = int(costs.stay * frame_cost), int(costs.drift_cap * _SEMITONE)
    frames, line_starts = segment.frames, segment.line_starts
    for first in range(0, len(seeds), LANES):
        gather_song_frames(frames, line_starts, seeds[first:], 0.5 - band, packed)
        _fill_song_columns(packed, song, costs, frame_cost)
        _initialize_cells(rows, song, band, cells)
        if paths is None:
            _accumulate_costs(rows, song, band, stay_cost, drift_cap, cells, None)
        else:
            _accumulate_costs(rows, song, band, stay_cost, drift_cap, cells, moves)
            _backtrack_paths(seeds[first : first + LANES], cells, moves, band, paths[first:])
        min_total = load(cells, _COST)
        for diagonal in range(2 * band + 1):
            min_total = minimum(min_total, load(cells, _CELL_FIELDS * diagonal + _COST))
        store(totals, first // LANES, min_total)
    return ((totals[: len(seeds)] / frame_cost + onset_cost) / len(rows)).astype(np.float32)


@kernel
def _build_hum_rows(hum: Frames, costs: Costs) -> tuple[Int16Array, float, float]:
    """Convert `hum` to fixed point, shape (frames, `_ROW_FIELDS`).

    Also returns the fixed-point value of a cost of 1 in one frame, and the total charge for the hum's onsets.
    """
    count = len(hum.pitch)
    rows = np.empty((count, _ROW_FIELDS), np.int16)
    gain = min(_MAX_FACTOR, _TOTAL_ROW_WEIGHT / count)
    mean_pitch, total_onset_cost = hum.pitch.mean(), 0.0
    for row in range(count):
        trust, onset = costs.glide_weight + (1 - costs.glide_weight) * hum.trust[row], hum.onset[row]
        weight = max(hum.voicing[row] * trust, costs.rest_weight)
        total_onset_cost += onset * costs.shared_onset
        pitch = min(max(hum.pitch[row] - mean_pitch, -_MAX_SEMITONES_FROM_MEAN), _MAX_SEMITONES_FROM_MEAN)
        onset_cost = costs.unsung_onset * (1 - onset) - costs.shared_onset * onset
        rows[row, _PITCH], rows[row, _WEIGHT] = pitch * _SEMITONE, weight * gain * _FIXED_POINT_ONE
        rows[row, _ONSET] = onset_cost * gain * _SEMITONE * _FIXED_POINT_ONE / (FULL_ONSET * _ONSET_UNIT)
        rows[row, _DRIFT_RATE] = min(weight * costs.drift_rate, _MAX_FACTOR) * _FIXED_POINT_ONE
    return rows, gain * _SEMITONE, total_onset_cost


@kernel
def _fill_song_columns(packed: Int16Array, song: Int16Array, costs: Costs, frame_cost: float) -> None:
    """Fill `song`, shape (columns * `_COLUMN_FIELDS`, `LANES`), from the `packed` frames.

    `frame_cost` comes from `_build_hum_rows`. A pitch error costs `min(error, cap) + floor`.
    """
    unsung_factor = int(costs.unsung_onset * frame_cost * _FIXED_POINT_ONE / (FULL_ONSET * _ONSET_UNIT))
    cap, gap_cap = int(costs.error_cap * _SEMITONE), int(costs.gap_cap * _SEMITONE)
    rest, gap, void = int(costs.rest * _SEMITONE), int(costs.gap * _SEMITONE), int(costs.void * _SEMITONE)
    skip = int(costs.skip * frame_cost)
    previous, skip_cost = broadcast(0), broadcast(skip)
    for column in range(len(packed)):
        frame, first_field = load(packed, column), _COLUMN_FIELDS * column
        state = unpack_state(frame)
        onset = where_less(
            state, VOID, minimum(sum_onsets_between(previous, frame), FULL_ONSET) * _ONSET_UNIT, 0
        )
        floor = where_less(state, GAP, where_less(state, REST, 0, rest), where_less(state, VOID, gap, void))
        store(
            song,
            first_field + _SONG_PITCH,
            unpack_pitch_steps(frame) * (_SEMITONE // PITCH_STEPS_PER_SEMITONE),
        )
        store(song, first_field + _SONG_ONSET, onset)
        store(song, first_field + _CAP, where_less(state, GAP, cap, where_less(state, VOID, gap_cap, 0)))
        store(song, first_field + _FLOOR, floor)
        store(song, first_field + _SKIP, skip_cost)
        previous, skip_cost = frame, multiply_high(onset, unsung_factor) + skip


@kernel
def _initialize_cells(rows: Int16Array, song: Int16Array, band: int, cells: Int16Array) -> None:
    """Start a zero-cost path in `cells` on each diagonal of `band`, with the middle one's transposition."""
    count = min(len(rows), _INITIAL_OFFSET_ROWS)
    row_weight, offset = _FIXED_POINT_ONE // max(count, 3), broadcast(0)
    for cap in _INITIAL_OFFSET_CAPS:
        shift = broadcast(count // 2)  # Compensates for each product being rounded down.
        for row in range(count):
            error = load(song, _COLUMN_FIELDS * (row + band) + _SONG_PITCH) - rows[row, _PITCH] - offset
            shift = shift + multiply_high(minimum(maximum(error, -cap), cap), row_weight)
        offset = offset + shift
    for diagonal in range(2 * band + 2):
        store(cells, _CELL_FIELDS * diagonal + _COST, broadcast(0 if diagonal <= 2 * band else INT16_MAX))
        store(cells, _CELL_FIELDS * diagonal + _OFFSET, offset)
        store(cells, _CELL_FIELDS * diagonal + _STAY, broadcast(INT16_MAX))


@kernel
def _accumulate_costs(
    rows: Int16Array,
    song: Int16Array,
    band: int,
    stay_cost: int,
    drift_cap: int,
    cells: Int16Array,
    moves: Int16Array | None,
) -> None:
    """Run the DTW recurrence over all `rows`, updating `cells` in place. Records `moves` unless it is None.

    Diagonal `k` of row `i` is the song's column `i + k`. Its predecessor in the previous row is diagonal `k -
    1` (a skip), `k` (a step) or `k + 1` (a stay).
    """
    for row in range(len(rows)):
        pitch, weight = broadcast(rows[row, _PITCH]), broadcast(rows[row, _WEIGHT])
        onset_weight, drift_rate = broadcast(rows[row, _ONSET]), broadcast(rows[row, _DRIFT_RATE])
        skip_source, skip_offset = broadcast(INT16_MAX), broadcast(0)
        step_source, step_offset = load(cells, _COST), load(cells, _OFFSET)
        for diagonal in range(2 * band + 1):
            column, cell = _COLUMN_FIELDS * (row + diagonal), _CELL_FIELDS * diagonal
            next_cell = cell + _CELL_FIELDS
            skip_total, stay_total = skip_source + load(song, column + _SKIP), load(cells, next_cell + _STAY)
            move_total = minimum(skip_total, step_source) + multiply_high(
                load(song, column + _SONG_ONSET), onset_weight
            )
            stay_offset, cap = load(cells, next_cell + _OFFSET), load(song, column + _CAP)
            move_offset = where_less(skip_total, step_source, skip_offset, step_offset)
            offset = where_less(stay_total, move_total, stay_offset, move_offset)
            error = load(song, column + _SONG_PITCH) - pitch - offset
            mismatch = minimum(absolute(error), cap) + load(song, column + _FLOOR)
            cost = minimum(stay_total, move_total) + multiply_high(mismatch, weight)
            if moves is not None:
                advance = where_less(stay_total, move_total, 0, where_less(skip_total, step_source, 2, 1))
                store(moves, row * (2 * band + 1) + diagonal, advance)
            max_drift = minimum(cap, drift_cap)
            drift = minimum(maximum(error, broadcast(0) - max_drift), max_drift)
            skip_source, skip_offset = step_source, step_offset
            step_source, step_offset = load(cells, next_cell + _COST), stay_offset
            store(cells, cell + _COST, cost)
            store(cells, cell + _OFFSET, offset + multiply_high(drift, drift_rate))
            store(cells, cell + _STAY, where_less(stay_total, move_total, INT16_MAX, cost + stay_cost))


@kernel
def _backtrack_paths(
    batch: Seeds, cells: Int16Array, moves: Int16Array, band: int, paths: Float64Array
) -> None:
    """Fill `paths` for the seeds of `batch`, following `moves` back from the lowest-cost final cell."""
    for lane in range(len(batch)):
        diagonal = int(np.argmin(cells[_COST:-_CELL_FIELDS:_CELL_FIELDS, lane]))
        for row in range(paths.shape[1] - 1, -1, -1):
            paths[lane, row] = batch[lane, START] + (row + diagonal - band + 0.5) * batch[lane, STEP]
            diagonal = min(max(diagonal + 1 - moves[row * (2 * band + 1) + diagonal, lane], 0), 2 * band)
