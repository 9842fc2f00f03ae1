"""Follow the spines of one kern piece, row by row. music21 parses the note tokens.

music21's own spine parser drops the notes of a nested split and skips invalid tokens without an error.
"""

import re
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache

from music21 import note
from music21.humdrum import instruments, spineParser

from humdex.core.errors import InputError
from humdex.notation.scores.timeline import Staff, WrittenNote, check_duration, check_staff_count

_TEMPO = re.compile(r"\*MM([1-9]\d{0,3}(\.\d+)?)")
_NOT_PITCH_OR_DURATION = re.compile(r"[^0-9%.a-gA-Gr#-]")
_MAX_TOKEN_CHARS = 20


@dataclass
class KernPiece:
    """Positions are in quarter notes. `markers` are the barlines and the tokens that start with `*>`."""

    staves: list[Staff] = field(default_factory=list)
    tempos_bpm: dict[Fraction, float] = field(default_factory=dict)
    markers: list[tuple[Fraction, str]] = field(default_factory=list)
    length: Fraction = Fraction(0)


@dataclass
class _Spine:
    """`staff` is None for a spine that is not **kern. `end` is where its latest note or rest ends."""

    staff: Staff | None = None
    end: Fraction = Fraction(0)


def parse_spines(rows: list[list[str]]) -> KernPiece:
    """Parse rows of tokens, from the `**kern` header to the terminator. Staves are ordered top down."""
    piece = KernPiece()
    spines = [_Spine() for _ in rows[0]]
    position = Fraction(0)
    for row in rows:
        if len(row) != len(spines):
            raise InputError(
                f"the row {' '.join(row)[:40]!r} does not have {len(spines)} columns, parted by tabs"
            )
        marker = next((token for token in row if token.startswith(("=", "*>"))), None)
        if marker:
            piece.markers.append((position, marker))
        if row[0].startswith("*"):
            spines = _apply_interpretations(row, spines, piece, position)
        elif not marker and _add_notes(row, spines, position):
            position = min(spine.end for spine in spines if spine.end > position)
    piece.length = position
    piece.staves.reverse()
    return piece


def _add_notes(row: list[str], spines: list[_Spine], position: Fraction) -> bool:
    """Add the notes of a data row at `position`. Return whether the row takes time."""
    is_timed = False
    for token, spine in zip(row, spines, strict=True):
        if spine.staff is None or token == "." or "q" in token.lower():  # q and Q mark grace notes.
            continue
        chord_duration = None
        for subtoken in token.split():
            pitch, duration = _parse_token(_NOT_PITCH_OR_DURATION.sub("", subtoken))
            if not (duration := duration or chord_duration):
                continue
            chord_duration = chord_duration or duration
            if pitch:
                spine.staff.notes.append(
                    WrittenNote(position, duration, pitch, "[" in subtoken or "_" in subtoken)
                )
        if chord_duration:
            spine.end, is_timed = position + chord_duration, True
    return is_timed


@lru_cache(maxsize=4096)
def _parse_token(token: str) -> tuple[float | None, Fraction | None]:
    """Return the MIDI number and the length in quarter notes. Each is None if `token` does not give it."""
    if len(token) > _MAX_TOKEN_CHARS:
        raise InputError(f"the kern token {token[:_MAX_TOKEN_CHARS]!r}... is too long")
    has_pitch = any(map(str.isalpha, token))
    try:
        parsed = spineParser.hdStringToNote(token if has_pitch else f"{token}r")
    except Exception as error:  # music21 raises many exception types on invalid input.
        raise InputError(f"the kern token {token!r} is not a note or a rest") from error
    check_duration(duration := Fraction(parsed.quarterLength))
    pitch = parsed.pitch.ps if isinstance(parsed, note.Note) else None
    return pitch, duration if any(map(str.isdigit, token)) else None


def _apply_interpretations(
    row: list[str], spines: list[_Spine], piece: KernPiece, position: Fraction
) -> list[_Spine]:
    """Apply a row of `*` tokens, and return the spines of the next row."""
    next_spines: list[_Spine] = []
    exchanged_indices = []
    for index, (token, spine) in enumerate(zip(row, spines, strict=True)):
        if token == "**kern":
            spine.staff = Staff()
            piece.staves.append(spine.staff)
        elif tempo := _TEMPO.match(token):
            piece.tempos_bpm[position] = float(tempo[1])
        elif token.startswith("*I") and spine.staff:
            _set_instrument(spine.staff, token[2:])
        elif token == "*x":
            exchanged_indices.append(len(next_spines))
        if token == "*v" and index and row[index - 1] == "*v":
            next_spines[-1].end = max(next_spines[-1].end, spine.end)
        elif token != "*-":
            next_spines.append(spine)
        if token in ("*^", "*+"):
            next_spines.append(replace(spine) if token == "*^" else _Spine())
    for left, right in zip(exchanged_indices[::2], exchanged_indices[1::2], strict=False):
        next_spines[left], next_spines[right] = next_spines[right], next_spines[left]
    check_staff_count(max(len(next_spines), len(piece.staves)))
    return next_spines


def _set_instrument(staff: Staff, value: str) -> None:
    """`value` is a quoted name, as in `*I"Soprano`, or an instrument code, as in `*Isoprn`."""
    if value.startswith('"'):
        staff.name = value[1:]
    elif value in instruments.humdrumInstruments:
        instrument = instruments.fromHumdrumInstrument(value)
        staff.name = staff.name or instrument.instrumentName or ""
        staff.program = instrument.midiProgram or 0
