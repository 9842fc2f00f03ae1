"""Anchors: frames where any rendition of a melody is likely to start a note. Index windows start on them."""

import numpy as np

from humdex.index.packing import (
    FULL_ONSET,
    PITCH_STEPS_PER_SEMITONE,
    SOUNDING,
    sum_onsets_between,
    unpack_pitch_steps,
    unpack_state,
)
from humdex.runtime.arrays import Float32Array, Int16Array, Int64Array
from humdex.runtime.jit import kernel

# Heuristic. A certain onset adds 1 to the strength, as do a pitch step of a third and a preceding rest of a
# quarter second.
_FULL_STEP_SEMITONES = 3
_FULL_REST_FRAMES = 4
_MAX_COUNTED_REST_FRAMES = 8
_FIRST_FRAME_STRENGTH = 5.0
_MIN_STRENGTH = 0.75
_PEAK_RADIUS_FRAMES = 2  # Windows that start this close are nearly identical.


@kernel
def compute_anchor_strengths(packed: Int16Array) -> Float32Array:
    """Return the anchor strength of each frame, shape (frames,). It is 0 where the frame is not an anchor.

    `packed` is one line's packed frames, without the terminating void frame.
    """
    last, strength, rest_frames = len(packed) - 1, np.zeros(len(packed), np.float32), 0
    strength[:1] = _FIRST_FRAME_STRENGTH
    for frame in range(1, last):
        if unpack_state(packed[frame]) != SOUNDING:
            rest_frames += 1
            continue
        before, after = packed[max(frame - 2, 0)], packed[frame + 1]
        # The note model may split one onset between two frames.
        onset = (
            (sum_onsets_between(packed[frame - 1], packed[frame]) + sum_onsets_between(before, after))
            / FULL_ONSET
            / 2
        )
        step = abs(unpack_pitch_steps(after) - unpack_pitch_steps(before)) / PITCH_STEPS_PER_SEMITONE
        rest = min(rest_frames, _MAX_COUNTED_REST_FRAMES) / _FULL_REST_FRAMES
        strength[frame] = onset + rest + min(step / _FULL_STEP_SEMITONES, 1) * min(2 * onset, 1)
        rest_frames = 0
    peaks, last_peak = np.zeros_like(strength), -_PEAK_RADIUS_FRAMES - 1
    for frame in range(len(strength)):
        is_peak = strength[frame] >= max(
            _MIN_STRENGTH, strength[frame : frame + _PEAK_RADIUS_FRAMES + 1].max()
        )
        if is_peak and frame - last_peak > _PEAK_RADIUS_FRAMES:
            peaks[frame], last_peak = strength[frame], frame
    return peaks


@kernel
def select_strongest_anchors(strengths: Float32Array, count: int, window_frames: float) -> Int64Array:
    """Return the frame indices of up to `count` well-separated anchors of a hum, strongest first.

    `strengths` has shape (frames,). Each anchor is followed by at least `window_frames` frames, if the hum is
    that long.
    """
    available = strengths[: max(1, int(len(strengths) - window_frames))].copy()
    spacing, anchors = len(available) // (2 * count), np.empty(count, np.int64)
    for rank in range(count):
        anchors[rank] = np.argmax(available)
        if available[anchors[rank]] == 0:
            return anchors[:rank]
        available[max(0, anchors[rank] - spacing) : anchors[rank] + spacing + 1] = 0
    return anchors
