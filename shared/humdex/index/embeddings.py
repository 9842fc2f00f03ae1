"""Learned embeddings of melody windows. `shared/training/steps/embeddings.py` trains the network.

A song's window is the four seconds from an anchor. A hum's window is the same after it is resampled to a
hypothesis of the song's tempo. The inner product of the two embeddings is the log-odds that the hum is of
that window. The network also receives the frames before the anchor, because people start humming at the start
of a phrase.
"""

import numpy as np

from humdex.fitted import FITTED
from humdex.index.packing import (
    FULL_ONSET,
    PITCH_STEPS_PER_SEMITONE,
    SOUNDING,
    VOID,
    sum_onsets_between,
    unpack_pitch_steps,
    unpack_state,
)
from humdex.runtime.arrays import Float32Array, Float64Array, Int16Array, Int64Array
from humdex.runtime.inference import run_network
from humdex.runtime.jit import kernel

_NETWORK_PATH = FITTED / "vectors.onnx"
# The network was trained on these inputs, so changing any constant here requires retraining.
DIMENSIONS = 32
WINDOW_FRAMES = 64
LEAD_IN_FRAMES = 12
_SAMPLE_COUNT = LEAD_IN_FRAMES + WINDOW_FRAMES
_KEY_FRAMES = 40
_PITCH_SCALE = 3.0
_MAX_SCALED_PITCH = 4.0
_ONSETS_OFFSET = _SAMPLE_COUNT
_STATES_OFFSET = _SAMPLE_COUNT * 3 // 2
INPUT_COUNT = 2 * _SAMPLE_COUNT


def embed_song_windows(frames: Int16Array, anchors: Int64Array) -> Float32Array:
    """Return the embeddings of the song windows at `anchors` (frame indices), shape (anchors, `DIMENSIONS`).

    `frames` are packed, with a void frame at both ends of each line.
    """
    return run_network(_NETWORK_PATH, build_window_inputs(frames, anchors, np.ones(len(anchors))))[
        :, :DIMENSIONS
    ]


def embed_hum_windows(frames: Int16Array, anchors: Int64Array, steps: Float64Array) -> Float32Array:
    """Like `embed_song_windows`, for a hum. `steps` gives each window's song frames per hum frame."""
    return run_network(_NETWORK_PATH, build_window_inputs(frames, anchors, steps))[:, DIMENSIONS:]


@kernel
def build_window_inputs(frames: Int16Array, anchors: Int64Array, steps: Float64Array) -> Float32Array:
    """Return the network's inputs for the windows of `frames` at `anchors`, shape (anchors, `INPUT_COUNT`).

    Each window is resampled at `steps` song frames per frame. A row holds the mean-removed pitch of each
    sample, then the onset strength of each pair of samples, and then the state of each pair.
    """
    inputs = np.zeros((len(anchors), INPUT_COUNT), np.float32)
    sampled = np.empty(_SAMPLE_COUNT + 1, np.int16)
    for row in range(len(anchors)):
        first = last = anchors[row]
        while (
            unpack_state(frames[first]) != VOID and anchors[row] - first <= (LEAD_IN_FRAMES + 1) / steps[row]
        ):
            first -= 1
        while unpack_state(frames[last]) != VOID and last - anchors[row] <= WINDOW_FRAMES / steps[row]:
            last += 1
        pitch_sum = count = 0
        for sample in range(_SAMPLE_COUNT + 1):
            position = anchors[row] + (sample - 1 - LEAD_IN_FRAMES + 0.5) / steps[row]
            sampled[sample] = frames[min(max(int(np.floor(position)), first), last)]
            if 0 < sample - LEAD_IN_FRAMES <= _KEY_FRAMES and unpack_state(sampled[sample]) != VOID:
                pitch_sum, count = pitch_sum + unpack_pitch_steps(sampled[sample]), count + 1
        for sample in range(_SAMPLE_COUNT):
            frame = sampled[sample + 1]
            if unpack_state(frame) == VOID:
                inputs[row, _STATES_OFFSET + sample // 2] -= 1
                continue
            pitch = (unpack_pitch_steps(frame) - pitch_sum / max(count, 1)) / (
                PITCH_STEPS_PER_SEMITONE * _PITCH_SCALE
            )
            inputs[row, sample] = min(max(pitch, -_MAX_SCALED_PITCH), _MAX_SCALED_PITCH)
            inputs[row, _ONSETS_OFFSET + sample // 2] += min(
                sum_onsets_between(sampled[sample], frame) / FULL_ONSET, 1
            )
            inputs[row, _STATES_OFFSET + sample // 2] += 0.5 * (unpack_state(frame) != SOUNDING)
    return inputs
