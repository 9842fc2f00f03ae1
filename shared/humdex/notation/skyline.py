"""The skyline algorithm: reduce a polyphonic part to monophonic lines by selecting the highest note."""

import numpy as np
from numpy.typing import NDArray

from humdex.melody.line import Notes
from humdex.notation.parts import CHORD_WINDOW_S, Part

MAX_ROLL_S = 0.2  # the duration of a rolled chord
MAX_LEGATO_S = 0.3  # the overlap of consecutive notes of one line
MAX_HOLD_S = 4.0  # A longer note is a drone, and stops masking lower notes.
STEP_SEMITONES = 2
MIDDLE_C = 60
MONOPHONIC_FRACTION = 0.9  # of a part's notes in its top line
HIGH_QUANTILE = 0.8
LOW_QUANTILE = 0.1
TWO_HANDS_SEMITONES = 19  # a wider range than one hand spans


def extract_skylines(part: Part) -> list[Notes]:
    """Return the skyline of `part`, or one per hand, right first, if it is a two-handed keyboard part."""
    top_line = _compute_skyline(part, np.ones(len(part.pitch), bool))
    if len(top_line.pitch) > MONOPHONIC_FRACTION * len(part.pitch):
        return [top_line]
    high_pitch = float(np.quantile(top_line.pitch, HIGH_QUANTILE))
    is_left_hand = part.pitch < min(MIDDLE_C, high_pitch - 12)
    if high_pitch - np.quantile(part.pitch, LOW_QUANTILE) < TWO_HANDS_SEMITONES or not is_left_hand.any():
        return [top_line]
    return [_compute_skyline(part, ~is_left_hand), _compute_skyline(part, is_left_hand)]


def _compute_skyline(part: Part, is_selected: NDArray[np.bool_]) -> Notes:
    """Return the skyline of the notes of `part` for which the mask `is_selected` is true."""
    columns = (column[is_selected].tolist() for column in (part.onset_s, part.offset_s, part.pitch))
    line: list[list[float]] = []
    last_onset_s = 0.0
    for onset_s, offset_s, pitch in zip(*columns, strict=True):
        if line:
            top_onset_s, top_offset_s, top_pitch = top_note = line[-1]
            elapsed_s = onset_s - top_onset_s
            overlap_s = top_offset_s - onset_s
            is_held = overlap_s > min((offset_s - onset_s) / 2, MAX_LEGATO_S)
            is_rolled_chord = is_held and onset_s - last_onset_s < CHORD_WINDOW_S and elapsed_s < MAX_ROLL_S
            if elapsed_s < CHORD_WINDOW_S / 4 or is_rolled_chord:
                if pitch > top_pitch:
                    top_note[1:] = offset_s, pitch
                last_onset_s = onset_s
                continue
            if is_held and pitch < top_pitch - STEP_SEMITONES and elapsed_s < MAX_HOLD_S:
                continue
            top_note[1] = min(top_offset_s, onset_s)
        line.append([onset_s, offset_s, pitch])
        last_onset_s = onset_s
    return Notes(*np.array(line, np.float32).T.copy())
