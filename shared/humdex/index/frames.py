"""Resampling a melody to the frame grid that matching uses, with long rests shortened.

People shorten long rests when they hum, so both songs and hums retain at most `MAX_REST_FRAMES` of a
rest. During a rest the pitch holds its last value.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from humdex.melody.line import Contour, Notes, TranscribedContour
from humdex.pitch.note_model import (
    CORRECTION,
    FINE_FRAME_S,
    ONSET,
    RELIABILITY,
    Layers,
    load_note_model,
    predict_notes,
)
from humdex.runtime.arrays import Float32Array
from humdex.runtime.jit import kernel

FRAME_S = 0.064  # Two frames per fast note.
MAX_REST_FRAMES = 14  # About the duration of a breath.
_PITCH, _VOICING, _ONSET, _TRUST, _ROW_COUNT = range(5)


class Frames(NamedTuple):
    """Parallel arrays of shape (frames,).

    `pitch` is in MIDI semitones. `voicing`, `onset` and `trust` (the note model's confidence in the pitch)
    range from 0 to 1. `source_frame` is the frame's index before rests were shortened.
    """

    pitch: Float32Array
    voicing: Float32Array
    onset: Float32Array
    trust: Float32Array
    source_frame: NDArray[np.int64]


def to_frames(melody: Notes | Contour) -> Frames:
    """Resample `melody` to frames of `FRAME_S` seconds. Untranscribed contours use the note model."""
    if isinstance(melody, Notes):
        arrays = (melody.onset_s, melody.offset_s, melody.pitch)
        return _table_to_frames(_sample_notes(*(np.array(array, np.float32) for array in arrays)))
    if isinstance(melody, TranscribedContour):
        return _transcription_to_frames(melody)
    return contour_to_frames(melody, load_note_model())


def _transcription_to_frames(contour: TranscribedContour) -> Frames:
    """Resample the notes of `contour`. As with written notes, an onset goes to the nearest frame boundary."""
    samples_per_frame = round(FRAME_S / contour.frame_s)
    table = _sample_contour(contour.note_pitch, samples_per_frame)
    delayed_onsets = np.pad(contour.onset, (samples_per_frame // 2, 0))[: table.shape[1] * samples_per_frame]
    table[_ONSET] = delayed_onsets.reshape(-1, samples_per_frame).sum(axis=1).clip(0, 1)
    return _table_to_frames(table)


def contour_to_frames(contour: Contour, note_model: Layers | None) -> Frames:
    """Resample `contour` to frames. Without a `note_model` the onsets are 0 and the pitch is uncorrected."""
    fine_indices = np.arange(0, len(contour.pitch), FINE_FRAME_S / contour.frame_s).astype(np.int64)
    pitch, level_db = contour.pitch[fine_indices], contour.level_db[fine_indices]
    frames = _table_to_frames(_sample_contour(pitch, round(FRAME_S / FINE_FRAME_S)))
    if note_model is None:
        return frames
    predicted = predict_notes(pitch, level_db, frames.source_frame, frames.pitch, note_model)
    probabilities = predicted.clip(0, 1)
    return frames._replace(
        pitch=frames.pitch + predicted[:, CORRECTION],
        onset=probabilities[:, ONSET].copy(),
        trust=probabilities[:, RELIABILITY] ** 2,
    )


def _table_to_frames(table: Float32Array) -> Frames:
    """Convert `table`, shape (`_ROW_COUNT`, frames), to `Frames` with long rests shortened."""
    retained = _hold_and_shorten_rests(table)
    return Frames._make((*(row[retained] for row in table), retained))


@kernel
def _sample_notes(onset_s: Float32Array, offset_s: Float32Array, pitch: Float32Array) -> Float32Array:
    """Rasterize notes to a table of shape (`_ROW_COUNT`, frames). Each note covers at least one frame."""
    table = np.zeros((_ROW_COUNT, int(offset_s[-1] / FRAME_S) + 3 if len(pitch) else 0), np.float32)
    for note in range(len(pitch)):
        first = int(onset_s[note] / FRAME_S + 0.5)
        for frame in range(first, max(first + 1, int(offset_s[note] / FRAME_S + 0.5))):
            table[_PITCH, frame], table[_VOICING, frame], table[_TRUST, frame] = pitch[note], 1, 1
        table[_ONSET, first] = 1
    return table


@kernel
def _sample_contour(pitch: Float32Array, samples_per_frame: int) -> Float32Array:
    """Downsample `pitch` to a table of shape (`_ROW_COUNT`, frames).

    A frame is voiced if at least half of its `samples_per_frame` samples are, and takes their median pitch.
    """
    table = np.zeros((_ROW_COUNT, len(pitch) // samples_per_frame), np.float32)
    voiced = np.empty(samples_per_frame, np.float32)
    for frame in range(table.shape[1]):
        count = 0
        for value in pitch[frame * samples_per_frame : (frame + 1) * samples_per_frame]:
            if value > 0:
                index = count
                while index > 0 and voiced[index - 1] > value:
                    voiced[index] = voiced[index - 1]
                    index -= 1
                voiced[index] = value
                count += 1
        if 2 * count >= samples_per_frame:
            table[_PITCH, frame] = (voiced[count // 2] + voiced[(count - 1) // 2]) / 2
            table[_VOICING, frame], table[_TRUST, frame] = count / samples_per_frame, 1
    return table


@kernel
def _hold_and_shorten_rests(table: Float32Array) -> NDArray[np.int64]:
    """Fill the pitch of rests in `table` in place, and return the indices of the frames to retain."""
    retained = np.empty(table.shape[1], np.int64)
    count, sounding_count, rest_frames = 0, 0, MAX_REST_FRAMES
    for frame in range(table.shape[1]):
        rest_frames = 0 if table[_VOICING, frame] > 0 else rest_frames + 1
        if rest_frames > MAX_REST_FRAMES:
            continue
        retained[count] = frame
        count += 1
        if rest_frames:
            table[_PITCH, frame] = table[_PITCH, frame - 1]
        else:
            sounding_count = count
    return retained[:sounding_count]
