"""Viterbi decoding of a pitch track from per-frame candidates."""

from typing import NamedTuple

import numpy as np

from humdex.runtime.arrays import Float32Array
from humdex.runtime.jit import kernel


class TransitionCosts(NamedTuple):
    per_semitone: float
    max_leap: float  # caps the cost of an interval, so that real leaps remain possible
    voicing_change: float


@kernel
def find_viterbi_path(pitch: Float32Array, cost: Float32Array, transitions: TransitionCosts) -> Float32Array:
    """Return the MIDI pitch per frame on the minimum-cost path under `transitions`.

    `pitch` and `cost` have shape (frames, candidates). A pitch of 0 is unvoiced.
    """
    per_semitone, max_leap, voicing_change = transitions
    frame_count, candidate_count = pitch.shape
    path = np.zeros(frame_count, np.float32)
    if frame_count == 0:
        return path
    backpointers = np.zeros((frame_count, candidate_count), np.uint8)
    path_cost, previous_cost = cost[0].copy(), cost[0].copy()
    for frame in range(1, frame_count):
        path_cost, previous_cost = previous_cost, path_cost
        min_cost = previous_cost.min()
        for candidate in range(candidate_count):
            best_cost = np.inf
            for predecessor in range(candidate_count):
                from_pitch, to_pitch = pitch[frame - 1, predecessor], pitch[frame, candidate]
                interval_cost = min(abs(from_pitch - to_pitch) * per_semitone, max_leap)
                arrival_cost = previous_cost[predecessor] + (
                    voicing_change if (from_pitch > 0) != (to_pitch > 0) else interval_cost
                )
                if arrival_cost < best_cost:
                    best_cost, backpointers[frame, candidate] = arrival_cost, predecessor
            path_cost[candidate] = best_cost - min_cost + cost[frame, candidate]
    state = np.argmin(path_cost)
    for frame in range(frame_count - 1, -1, -1):
        path[frame] = pitch[frame, state]
        state = backpointers[frame, state]
    return path
