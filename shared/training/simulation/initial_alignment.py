"""DTW alignment with fixed initial costs, so that a training run does not depend on an earlier run."""

import numpy as np

from humdex.index.frames import Frames
from humdex.index.segment import IndexedLine, fill_source_times_s, pack_lines
from humdex.match.dtw import Costs, compute_dtw_paths
from humdex.match.pruning import CoarseWeights, Matcher, Matchers, find_best_seed_in_line
from humdex.melody.line import Line
from humdex.runtime.arrays import Float32Array, Int16Array

# The result of an earlier coordinate search.
_CLEAR_COSTS = Costs(
    error_cap=3.8,
    stay=1.0,
    skip=1.15,
    shared_onset=5.3,
    unsung_onset=2.1,
    rest=0.2,
    gap=0.35,
    gap_cap=0.7,
    void=1.1,
    rest_weight=0.11,
    glide_weight=0.2,
    drift_rate=0.22,
    drift_cap=1.5,
)
_MIX_COSTS = _CLEAR_COSTS._replace(
    error_cap=3.15,
    stay=1.8,
    skip=0.6,
    shared_onset=4.0,
    unsung_onset=1.2,
    gap_cap=0.95,
    glide_weight=0.7,
    drift_rate=0.13,
)
INITIAL_MATCHERS = Matchers(
    Matcher(_CLEAR_COSTS, CoarseWeights(24.0, 0.2, 0.7)), Matcher(_MIX_COSTS, CoarseWeights(24.0, 0.2, 0.9))
)
BAND_FRAMES = 12


def align_hum(line: Line, hum: Frames, costs: Costs = _CLEAR_COSTS) -> tuple[float, Int16Array, Float32Array]:
    """Find the best DTW path of `hum` through `line` under `costs`.

    Return the path's cost and, for each hum frame, the line's packed frame and its time in seconds.
    """
    segment, _ = pack_lines([IndexedLine(0, 0, line)])
    best_seed = find_best_seed_in_line(segment, hum, costs, band=BAND_FRAMES)
    (cost,), (path,) = compute_dtw_paths(segment, best_seed, hum, costs=costs, band=BAND_FRAMES)
    path_s = np.empty(len(path), np.float32)
    fill_source_times_s(segment, 1, len(segment.frames) - 2, path, path_s)
    return float(cost), segment.frames.take(path.astype(int), mode="clip"), path_s
