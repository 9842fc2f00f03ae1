"""A multilayer perceptron that predicts note onsets and intended pitches from a contour.

Its input is 0.4 s of pitch and level around a frame, relative to that frame, so it is independent of the key
and the song. `training/steps/note_model.py` trains its weights.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from humdex.fitted import FITTED
from humdex.runtime.arrays import Float32Array
from humdex.runtime.jit import kernel

FINE_FRAME_S = 0.016
ONSET, CORRECTION, RELIABILITY = range(3)
"""Output columns: onset probability, pitch correction in semitones, and probability of being on the note."""

_FINE_PER_FRAME = 4
_CONTEXT_FRAMES = 24
_VOICED, _INTERVAL, _PITCH_STEP, _LEVEL, _LEVEL_STEP, INPUT_COUNT = range(
    0, 6 * _CONTEXT_FRAMES, _CONTEXT_FRAMES
)

Layers = tuple[Float32Array, ...]


@cache
def load_note_model() -> Layers:
    """Return each layer's trained weights, shape (inputs + 1, outputs), with the bias as the last row."""
    with np.load(FITTED / "note_model.npz") as layers:
        return tuple(layers[name] for name in sorted(layers))


@kernel
def _apply_softsign(value: float) -> float:
    return value / (1 + abs(value))


@kernel
def write_inputs(
    pitch: Float32Array, level_db: Float32Array, frame: int, frame_pitch: float, inputs: Float32Array
) -> None:
    """Write the `INPUT_COUNT` features of 64 ms frame `frame`, of MIDI pitch `frame_pitch`, to `inputs`.

    `pitch` and `level_db` have 16 ms frames, each of which gives five features. The constants scale each
    feature to about unit size, and must match the trained weights.
    """
    start_frame = frame * _FINE_PER_FRAME + (_FINE_PER_FRAME - _CONTEXT_FRAMES) // 2
    loudest_db = level_db[max(start_frame, 0) : start_frame + _CONTEXT_FRAMES].max()
    previous_pitch, previous_level = 0.0, 0.0
    for index in range(_CONTEXT_FRAMES):
        fine_frame = min(max(start_frame + index, 0), len(pitch) - 1)
        current_pitch, level = pitch[fine_frame], max(level_db[fine_frame] - loudest_db, -30.0) / 10
        inputs[_VOICED + index] = current_pitch > 0
        inputs[_INTERVAL + index] = (
            3 * _apply_softsign((current_pitch - frame_pitch) / 2) if current_pitch > 0 else 0
        )
        inputs[_PITCH_STEP + index] = (
            1.5 * _apply_softsign(2 * abs(current_pitch - previous_pitch))
            if current_pitch > 0 and previous_pitch > 0
            else 0
        )
        inputs[_LEVEL + index] = level + 0.6
        inputs[_LEVEL_STEP + index] = 3 * (level - previous_level) if index else 0
        previous_pitch, previous_level = current_pitch, level


@kernel
def _apply_dense_layer(
    layer: Float32Array, inputs: Float32Array, outputs: Float32Array, floor: float
) -> None:
    """Set `outputs` to max(`inputs` @ weights + bias, `floor`) for `layer`. A floor of 0 gives a ReLU."""
    for column in range(len(outputs)):
        outputs[column] = layer[-1, column]
    for row in range(len(inputs)):
        value = inputs[row]
        for column in range(len(outputs)):
            outputs[column] += value * layer[row, column]
    for column in range(len(outputs)):
        outputs[column] = max(outputs[column], floor)


@kernel
def predict_notes(
    pitch: Float32Array,
    level_db: Float32Array,
    frames: NDArray[np.int64],
    frame_pitch: Float32Array,
    layers: Layers,
) -> Float32Array:
    """Return outputs with shape (len(frames), 3) for the 64 ms frame indices `frames`.

    `frame_pitch` has their MIDI pitches. `pitch` and `level_db` are the contour in 16 ms frames.
    """
    outputs = np.empty((len(frames), 3), np.float32)
    inputs = np.empty(INPUT_COUNT, np.float32)
    first_hidden, second_hidden = (
        np.empty(layers[0].shape[1], np.float32),
        np.empty(layers[1].shape[1], np.float32),
    )
    for index in range(len(frames)):
        write_inputs(pitch, level_db, frames[index], frame_pitch[index], inputs)
        _apply_dense_layer(layers[0], inputs, first_hidden, 0.0)
        _apply_dense_layer(layers[1], first_hidden, second_hidden, 0.0)
        _apply_dense_layer(layers[2], second_hidden, outputs[index], -np.inf)
    return outputs
