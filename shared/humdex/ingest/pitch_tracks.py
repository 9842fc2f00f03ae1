"""Pitch tracks as text: a table of times and frequencies, and optionally levels and confidences."""

import csv
from array import array
from typing import BinaryIO

import numpy as np

from humdex.core.errors import InputError
from humdex.core.limits import MAX_TABLE_BYTES
from humdex.ingest.pitch_layout import (
    HEAD_CHARS,
    MAX_FRAME_S,
    MAX_HZ,
    MIN_HZ,
    create_reader,
    detect_layout,
    parse_number,
)
from humdex.melody.line import Contour, convert_to_semitones
from humdex.pitch import SILENCE_DB
from humdex.pitch.swiftf0 import NEURAL_FRAME_S
from humdex.runtime.arrays import Float64Array
from humdex.text.encoding import decode_ascii_head, decode_text

_MAX_ROW_DISTANCE = 0.8  # A grid frame further than this from every row, in input frames, is unvoiced.
_MIN_CONFIDENCE = 0.5
_MAX_NOTE_NUMBER = 127
_VOICED_DB = -20  # For a track without levels.


def is_pitch_track(file: BinaryIO) -> bool:
    """Return whether `file` starts like a pitch track, and rewind it."""
    head = _normalize_characters(decode_ascii_head(file.read(HEAD_CHARS)))
    file.seek(0)
    return detect_layout(head) is not None


def read_pitch_track(file: BinaryIO, *, max_s: float) -> Contour:
    """Read `file`, of at most `max_s` seconds, and resample it to frames of `NEURAL_FRAME_S`.

    A frame is unvoiced if it has no row, a missing, zero or negative frequency, or a low confidence.
    """
    if len(content := file.read(MAX_TABLE_BYTES + 1)) > MAX_TABLE_BYTES:
        raise InputError(f"a pitch track may be at most {MAX_TABLE_BYTES // 2**20} MB")
    columns = _read_columns(_normalize_characters(decode_text(content)), max_s)
    time_s, f0_hz, level = columns["time"], columns["frequency"], columns.get("level")
    if len(time_s) < 2:
        raise InputError("the pitch track has fewer than two rows")
    if (frame_s := np.median(np.diff(time_s))) > MAX_FRAME_S:
        raise InputError(
            f"the pitch track's rows are {frame_s:g} s apart, and must be within {MAX_FRAME_S} s"
        )
    if "confidence" in columns:
        f0_hz = _apply_confidence(f0_hz, columns["confidence"])
    elif "probability" in columns and (f0_hz > 0).all():
        f0_hz = _apply_confidence(f0_hz, columns["probability"])
    if (is_out_of_range := (f0_hz > 0) & ((f0_hz < MIN_HZ) | (f0_hz > MAX_HZ))).any():
        raise InputError(
            f"the pitch {f0_hz[is_out_of_range][0]:g} at {time_s[is_out_of_range][0]:g} s cannot be in hertz"
        )
    grid_s = np.arange(int(max(time_s[-1] + frame_s / 2, 0) / NEURAL_FRAME_S) + 1) * NEURAL_FRAME_S
    rows = np.rint(np.interp(grid_s, time_s, np.arange(len(time_s)))).astype(np.int64)
    has_row = abs(time_s[rows] - grid_s) <= _MAX_ROW_DISTANCE * frame_s
    voiced, pitch = has_row & (f0_hz[rows] > 0), np.zeros(len(rows), np.float32)
    pitch[voiced] = convert_to_semitones(f0_hz[rows[voiced]].astype(np.float32))
    level_db = np.where(voiced, _VOICED_DB, SILENCE_DB)
    if level is not None and (is_known := has_row & np.isfinite(level[rows])).any():
        # Only level differences matter, so positive levels are shifted to a maximum of 0 dBFS.
        level_db = np.where(is_known, level[rows] - max(level[rows[is_known]].max(), 0), level_db)
    return Contour(pitch, level_db.clip(SILENCE_DB).astype(np.float32), NEURAL_FRAME_S)


def _normalize_characters(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{MINUS SIGN}", "-")


def _apply_confidence(f0_hz: Float64Array, confidence: Float64Array) -> Float64Array:
    """Return `f0_hz` with 0 where `confidence`, a fraction or a percentage, is below the threshold."""
    threshold = _MIN_CONFIDENCE * (100 if (confidence >= 2).any() else 1)
    if (is_low := confidence < threshold).all():
        raise InputError(f"every row of the pitch track has a confidence below {threshold:g}")
    return np.where(is_low, 0, f0_hz)


def _read_columns(text: str, max_s: float) -> dict[str, Float64Array]:
    """Return the columns by their roles in `Layout.columns`. The times are strictly increasing."""
    if not (layout := detect_layout(text)) or not layout.columns:
        raise InputError("a pitch track needs the header time_s,f0_hz, with times in seconds")
    reader, column_count = create_reader(text, layout.delimiter), layout.column_count
    indices, values, last_s = list(layout.columns.values()), array("d"), -np.inf
    try:
        for _ in range(layout.header_row_count):
            next(reader, None)
        for cells in reader:
            if not "".join(cells).strip() or cells[0].startswith("#"):
                continue
            if len(cells) != column_count:
                if "".join(cells[column_count:]).strip():
                    raise ValueError
                cells += [""] * (column_count - len(cells))
            values.extend(row := [parse_number(cells[index]) for index in indices])
            if not last_s < row[0] <= max_s:
                cause = "missing, or not later than the one before"
                if row[0] > max_s:
                    cause = f"past the limit of {max_s:,g} s"
                raise InputError(f"line {reader.line_num} of the pitch track: the time is {cause}")
            last_s = row[0]
    except ValueError, csv.Error:
        cause = f"expected {column_count} numbers, with {layout.delimiter!r} only between them"
        raise InputError(f"line {reader.line_num} of the pitch track: {cause}") from None
    columns = dict(zip(layout.columns, np.frombuffer(values).reshape(-1, len(indices)).T, strict=True))
    if layout.may_be_note_numbers and not (columns["frequency"] > _MAX_NOTE_NUMBER).any():
        raise InputError("the column 'pitch' may hold MIDI note numbers; if it is in hertz, name it f0_hz")
    return columns
