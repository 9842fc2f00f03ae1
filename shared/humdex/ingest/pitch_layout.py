"""Detecting a pitch track's delimiter, header and columns from the head of its text."""

import csv
import io
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

HEAD_CHARS = 4096
MAX_FRAME_S = 0.25  # Longer steps are those of beats or notes, or are not in seconds.
MIN_HZ = 16
MAX_HZ = 20_000

# In order of precedence. Whitespace precedes the comma, which may be a decimal separator.
_DELIMITERS = ";\t| ,"
_STANDARD_NAMES = re.compile(r"\btime[_ (]++s\b", re.I), re.compile(r"\bf0[_ (]++hz\b", re.I)
_FREQUENCY_WORD = re.compile(r"\b(f|hz|pitch)(\b|_)|\b(f0|freq)", re.I)
_TIME_NAMES = (
    "time_s",
    "time",
    "times",
    "t",
    "t_s",
    "time_sec",
    "time_seconds",
    "seconds",
    "sec",
    "timestamp",
)
_HERTZ_NAMES = ("f0_hz", "frequency_hz", "freq_hz", "pitch_hz", "f_hz", "hz", "f0", "frequency", "freq", "f")
_CONFIDENCE_NAMES = ("voiced", "voiced_flag", "voicing", "confidence", "conf", "periodicity")
# pYIN's probability is often low in voiced frames, so it counts only if no frequency marks a rest.
_PROBABILITY_NAMES = ("voiced_prob", "voiced_probs", "voicing_prob", "probability", "prob")
# The missing values of R, Praat, Excel, SQL and Python, and the values of a voicing flag.
_KEYWORD_VALUES = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "<na>", "--undefined--", "undefined", "null", "none", "?", "-", "--"), math.nan
)
_SAMPLE_LINES = 6
_MIN_UNLABELLED_ROWS = 8
_MIN_SPARSE_ROWS = 100  # More than a list of an album's tracks has.


class Layout(NamedTuple):
    """The rows start after `header_row_count` rows, and have `column_count` cells.

    `columns` maps "time" and "frequency", and optionally "level", "confidence" and "probability", to their
    indices. It is empty if the table resembles a pitch track but its columns cannot be identified.
    """

    delimiter: str
    header_row_count: int
    column_count: int
    columns: dict[str, int]
    may_be_note_numbers: bool = False


def detect_layout(text: str) -> Layout | None:
    """Return the layout of the first `HEAD_CHARS` characters of `text`, or None if it is no pitch track."""
    lines = (head := text[:HEAD_CHARS]).split("\n")
    header_indices = [index for index, line in enumerate(lines) if _FREQUENCY_WORD.search(line)]
    for index in header_indices:
        if not lines[index].startswith("#") and all(name.search(lines[index]) for name in _STANDARD_NAMES):
            return _parse_standard_header(lines, index)
    for index in header_indices:
        if layout := _parse_other_header(lines, index):
            return layout
    layout = _detect_layout_from_rows(
        "\n".join(lines[:_SAMPLE_LINES])
    )  # Sufficient for most tracks, and faster.
    return layout if layout and layout.columns else _detect_layout_from_rows(head)


def create_reader(text: str, delimiter: str) -> Any:
    """Return a CSV reader of `text`. The `delimiter` " " stands for any run of whitespace."""
    lines = io.StringIO(text) if delimiter != " " else (" ".join(line.split()) for line in io.StringIO(text))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def parse_number(cell: str) -> float:
    """Parse `cell`, which may have a decimal comma. Return NaN if it is missing, or raise ValueError."""
    try:
        return float(cell.replace(",", ".") or "nan")
    except ValueError:
        if (keyword := cell.strip().lower()) in _KEYWORD_VALUES:
            return _KEYWORD_VALUES[keyword]
        raise


class _Table(NamedTuple):
    """`rows` is the first run of numeric rows, and `header` the last non-blank row above it."""

    delimiter: str
    header: list[str]
    header_row_count: int
    rows: list[list[float]]


def _parse_standard_header(lines: list[str], line_index: int) -> Layout:
    """Parse a `time_s,f0_hz` header, which defines voicing by frequency and has no confidence column."""
    delimiter, names = _split_header(lines, line_index)
    columns = _find_columns(names, time=["time_s"], frequency=["f0_hz"], level=["level_db"])
    return Layout(delimiter, line_index + 1, len(names), columns)


def _parse_other_header(lines: list[str], line_index: int) -> Layout | None:
    """Return a layout if that line names a time and a frequency column, and numbers follow in both."""
    delimiter, names = _split_header(lines, line_index)
    columns = _find_columns(
        names,
        time=_TIME_NAMES,
        frequency=(*_HERTZ_NAMES, "pitch"),
        level=["level_db"],
        confidence=_CONFIDENCE_NAMES,
        probability=_PROBABILITY_NAMES,
    )
    if not columns:
        return None
    time_index, frequency_index = columns["time"], columns["frequency"]
    # A comment is a header only above three or more columns, as `numpy.savetxt` writes it.
    is_comment = lines[line_index].lstrip().startswith("#")
    if is_comment and len(names) < 3:
        return None
    min_cell_count = max(time_index + 1, frequency_index + 1, len(names) if is_comment else 0)
    for cells in create_reader("\n".join(lines[line_index + 1 :][:_SAMPLE_LINES]), delimiter):
        if len(cells) < min_cell_count or not cells[time_index].strip():
            continue
        if _parse_row([cells[time_index], cells[frequency_index]]):
            return Layout(delimiter, line_index + 1, len(names), columns, names[frequency_index] == "pitch")
    return None


def _split_header(lines: list[str], line_index: int) -> tuple[str, list[str]]:
    """Return that line's delimiter, and the column names in lower case with underscores between words."""
    line = lines[line_index].lstrip("# ").replace(" (", "(").replace(" [", "[")  # A unit is part of its name.
    delimiter = next((char for char in ";\t|," if char in line.strip()), " ")
    cells = next(create_reader(line, delimiter))
    first_row = "".join(lines[line_index + 1 : line_index + 2])
    if first_row.startswith('"1"') and len(next(create_reader(first_row, delimiter))) == len(cells) + 1:
        cells.insert(0, "")  # R's `write.table` writes no header cell above its row names.
    return delimiter, ["_".join(re.findall(r"\w+", cell.lower())) for cell in cells]


def _detect_layout_from_rows(text: str) -> Layout | None:
    """Infer a layout from `text`, split by the delimiter that gives the most rows of several numbers."""
    tables = [_split_table(text, delimiter) for delimiter in _DELIMITERS if delimiter in text]
    table = max(tables, key=_count_full_rows, default=None)
    if not table or not _count_full_rows(table):
        return None
    # Without a header, tabs may be padding, and mixed with spaces.
    return _infer_layout_from_values(_split_table(text, " ") if table.delimiter == "\t" else table)


def _count_full_rows(table: _Table) -> int:
    return sum(len(row) > 1 for row in table.rows)


def _split_table(text: str, delimiter: str) -> _Table:
    header: list[str] = []
    rows: list[list[float]] = []
    header_row_count = 0
    for index, cells in enumerate(create_reader(text, delimiter)):
        if not "".join(cells).strip() or (rows and cells[0].startswith("#")):
            continue
        if (numbers := _parse_row(cells)) is not None:
            rows.append(numbers)
        elif rows:
            break
        else:
            header, header_row_count = cells, index + 1
    return _Table(delimiter, header, header_row_count, rows)


def _parse_row(cells: list[str]) -> list[float] | None:
    with suppress(ValueError):
        return list(map(parse_number, cells))
    return None


def _infer_layout_from_values(table: _Table) -> Layout | None:
    """Recognize MIREX's two columns without a header, and tables that only resemble a pitch track."""
    steps = [later[0] - earlier[0] for earlier, later in pairwise(table.rows)]
    if not steps:
        return None
    has_frame_rate = 0 < steps[0] <= MAX_FRAME_S or 0 < median(steps) <= MAX_FRAME_S
    labels = [] if "".join(table.header).startswith("#") else list(filter(str.strip, table.header))
    if labels and len(table.rows) < _MIN_UNLABELLED_ROWS:  # Prose may hold a few numbers.
        return None
    if has_frame_rate and len(labels) <= 1 and _count_columns(table.rows[:2]) <= 2:  # One label is a title.
        return Layout(table.delimiter, table.header_row_count, 2, {"time": 0, "frequency": 1})
    frequencies_hz = [row[1] for row in table.rows[:-1] if len(row) > 1 and row[1] > 0]
    is_in_hertz = frequencies_hz and min(frequencies_hz) >= MIN_HZ and max(frequencies_hz) <= MAX_HZ
    # A step of 1 is that of row numbers. A larger one may be in milliseconds.
    has_times = has_frame_rate or (len(steps) >= _MIN_SPARSE_ROWS and median(steps) > 1)
    if is_in_hertz and has_times and len(table.rows) >= _MIN_UNLABELLED_ROWS:
        return Layout(table.delimiter, table.header_row_count, len(table.header), {})
    return None


def _count_columns(rows: Iterable[list[float]]) -> int:
    """Return the number of columns up to the last that holds a value."""
    return max(
        (index + 1 for row in rows for index, value in enumerate(row) if not math.isnan(value)), default=0
    )


def _find_columns(names: list[str], **aliases_by_role: Iterable[str]) -> dict[str, int]:
    """Return the index in `names` of each role's first alias, or {} if time or frequency has none."""
    columns: dict[str, int] = {}
    for role, aliases in aliases_by_role.items():
        if alias := next((alias for alias in aliases if alias in names), None):
            columns[role] = names.index(alias)
    return columns if {"time", "frequency"} <= columns.keys() else {}
