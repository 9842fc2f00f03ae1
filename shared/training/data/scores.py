"""`Score`, the note array that the simulation works on: shape (notes, 4), sorted by onset."""

import numpy as np

from humdex.melody.line import Notes
from humdex.runtime.arrays import Float64Array

Score = Float64Array
ONSET = 0  # Seconds.
OFFSET = 1  # Seconds.
PITCH = 2  # MIDI semitones.
WRITTEN_S = 3  # The note's onset in the original score. Every transformation preserves it.


def notes_to_score(notes: Notes) -> Score:
    """Convert `notes` to a score whose `WRITTEN_S` equals its `ONSET`."""
    return np.column_stack([notes.onset_s, notes.offset_s, notes.pitch, notes.onset_s]).astype(np.float64)


def score_to_notes(score: Score) -> Notes:
    """Convert `score` to the engine's `Notes`, without `WRITTEN_S`."""
    return Notes(*(score[:, column].astype(np.float32) for column in (ONSET, OFFSET, PITCH)))


def slice_score(score: Score, first_index: int, duration_s: float) -> Score:
    """Return the notes of `score` that start within `duration_s` of the onset of note `first_index`."""
    return score[first_index : np.searchsorted(score[:, ONSET], score[first_index, ONSET] + duration_s)]
