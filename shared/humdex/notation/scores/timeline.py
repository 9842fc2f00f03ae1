"""Convert notes in written order, timed in quarter notes, to parts in played order, timed in seconds."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from humdex.core.errors import InputError
from humdex.core.limits import MAX_NOTATION_S
from humdex.notation.parts import MAX_NOTE_S, MAX_NOTES, MAX_PARTS, Part
from humdex.runtime.arrays import Float64Array

MAX_DURATION_QUARTERS = 10_000

_DEFAULT_BPM = 120
_DEFAULT_VELOCITY = 90
_TIE_TOLERANCE_S = 0.03  # Exporters round the durations of tuplets.


class WrittenNote(NamedTuple):
    """`onset` and `duration` are in quarter notes, and `pitch` is the sounding MIDI number."""

    onset: Fraction
    duration: Fraction
    pitch: float
    is_tie_start: bool


@dataclass
class Staff:
    """`program` is a General MIDI program, counted from 0."""

    name: str = ""
    program: int = 0
    notes: list[WrittenNote] = field(default_factory=list)


def check_duration(quarter_count: float | Fraction) -> None:
    """Raise `InputError` unless `quarter_count` is from 0 to `MAX_DURATION_QUARTERS`."""
    if not 0 <= quarter_count <= MAX_DURATION_QUARTERS:
        raise InputError(f"a note or rest must last from 0 to {MAX_DURATION_QUARTERS:,} quarter notes")


def check_staff_count(staff_count: int) -> None:
    """Raise `InputError` if `staff_count` exceeds `MAX_PARTS`."""
    if staff_count > MAX_PARTS:
        raise InputError(f"a score may have at most {MAX_PARTS} parts or staves")


def render_parts(
    staves: Sequence[Staff],
    boundaries: Sequence[Fraction],
    play_order: Sequence[int],
    tempos_bpm: Mapping[Fraction, float],
) -> list[Part]:
    """Play segment `i`, from `boundaries[i]` to `boundaries[i + 1]`, for each `i` in `play_order`.

    `tempos_bpm` maps a written position to quarter notes per minute. A staff without notes gives no part.
    """
    check_staff_count(len(staves))
    order = np.array(play_order, int)
    boundaries_s = _convert_to_seconds(boundaries, tempos_bpm)
    lengths_s = np.diff(boundaries_s)[order]
    if lengths_s.sum() > MAX_NOTATION_S:
        raise InputError(f"a score may last at most {MAX_NOTATION_S // 3600} hours, including repeats")
    shifts_s = np.cumsum(lengths_s) - lengths_s - boundaries_s[order]
    parts, note_count = [], 0
    for staff in staves:
        notes = sorted(note for note in staff.notes if note.duration and 0 < note.pitch < 128)
        onsets = [note.onset for note in notes]
        first_indices = np.array([bisect_left(onsets, boundary) for boundary in boundaries])
        counts = np.diff(first_indices)[order]
        if (note_count := note_count + counts.sum()) > MAX_NOTES:
            raise InputError(f"a score may have at most {MAX_NOTES:,} notes, including repeats")
        if not counts.any():
            continue
        indices = np.repeat(first_indices[order] - np.cumsum(counts) + counts, counts)
        indices += np.arange(len(indices))
        shift_s = np.repeat(shifts_s, counts)
        onset_s = _convert_to_seconds(onsets, tempos_bpm)[indices] + shift_s
        offsets = [note.onset + note.duration for note in notes]
        offset_s = _convert_to_seconds(offsets, tempos_bpm)[indices] + shift_s
        rows = _merge_ties([notes[index] for index in indices], onset_s.tolist(), offset_s.tolist())
        parts.append(_build_part(staff, rows))
    return parts


def _convert_to_seconds(positions: Sequence[Fraction], tempos_bpm: Mapping[Fraction, float]) -> Float64Array:
    """Convert `positions` from quarter notes to seconds. `tempos_bpm` maps a position to its tempo."""
    changes, bpm = np.array(sorted({Fraction(0): _DEFAULT_BPM, **tempos_bpm}.items()), np.float64).T
    changes_s = np.append(0, np.cumsum(np.diff(changes) * 60 / bpm[:-1]))
    quarters = np.array(positions, float)
    indices = np.searchsorted(changes, quarters, side="right") - 1
    return np.asarray(changes_s[indices] + (quarters - changes[indices]) * 60 / bpm[indices])


def _merge_ties(notes: list[WrittenNote], onsets_s: list[float], offsets_s: list[float]) -> list[list[float]]:
    """Return [onset_s, offset_s, pitch] rows. A tie joins only a note of its pitch that starts at its end."""
    rows: list[list[float]] = []
    tied_rows: dict[float, list[float]] = {}
    for note, onset_s, offset_s in zip(notes, onsets_s, offsets_s, strict=True):
        row = tied_rows.get(note.pitch)
        if row and abs(row[1] - onset_s) < _TIE_TOLERANCE_S:
            row[1] = offset_s
            del tied_rows[note.pitch]
        else:
            rows.append(row := [onset_s, offset_s, note.pitch])
        if note.is_tie_start:
            tied_rows[note.pitch] = row
    return rows


def _build_part(staff: Staff, rows: list[list[float]]) -> Part:
    """Return the part for `staff` from `rows` of (onset in seconds, offset in seconds, MIDI pitch)."""
    rows.sort(key=lambda row: (row[0], -row[2]))
    onset_s, offset_s, pitch = np.array(rows, np.float32).T.copy()
    offset_s = np.minimum(offset_s, onset_s + MAX_NOTE_S)
    return Part(staff.name, staff.program, onset_s, offset_s, pitch, np.full_like(pitch, _DEFAULT_VELOCITY))
