"""Reading CSV files in the dialects that spreadsheets write."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from humdex.core.errors import InputError
from humdex.core.limits import MAX_TABLE_BYTES

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 20  # A title and notes may precede the header.
_HEADER_SEARCH_CHARS = 2**16
_WORD_SEPARATOR = re.compile(r"[\s_.:-]")


def read_table(
    path: str | Path, *, required: Sequence[str], case_sensitive_prefix: str = ""
) -> list[dict[str, str]]:
    """Return the rows of the table at `path` as stripped cells by lower-case column name.

    The header is the first row that names the `required` columns, which also determines the delimiter.
    Words in a name are joined by underscores. After a first word of `case_sensitive_prefix`, the rest is
    unchanged. A column without a name is called "column N", counted from 1.
    """
    text = _read_text(Path(path))
    delimiter, header_index = _find_header(text, required, path)
    reader = _create_reader(text, delimiter)
    try:
        columns = _normalize_column_names(next(islice(reader, header_index, None)), case_sensitive_prefix)
        if duplicate_names := sorted(name for name, count in Counter(columns).items() if count > 1):
            raise InputError(
                f"{path} has more than one column named '{duplicate_names[0]}'. Rename all but one."
            )
        rows = []
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if not any(cells) or _is_header(cells, columns, case_sensitive_prefix):
                continue
            if any(cells[len(columns) :]):
                raise InputError(
                    f"{path}, line {reader.line_num}: more cells than the header has columns. "
                    f"Put text that contains {delimiter!r} in double quotes."
                )
            rows.append(dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False)))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    if any("\n" in cell or "\r" in cell for row in rows for cell in row.values()):
        _reject_unclosed_quote(text, delimiter, path)
    return rows


def _reject_unclosed_quote(text: str, delimiter: str, path: str | Path) -> None:
    """Raise InputError if a multi-line cell of `text` is the result of an unclosed double quote."""
    reader = _create_reader(text, delimiter, strict=True)
    last_valid_line = 0
    try:
        for _ in reader:
            last_valid_line = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {last_valid_line + 1}: a double quote is not closed.") from error


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES // 2**20} MB for a table.")
    encoding_error = InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".')
    if b"\0" in content:
        raise encoding_error
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise encoding_error from error


def _find_header(text: str, required: Sequence[str], path: str | Path) -> tuple[str, int]:
    """Return the delimiter and the index of the first row of `text` that has the `required` columns."""
    head = text[:_HEADER_SEARCH_CHARS]
    sep_directive = re.match(rf'"?sep=([{_DELIMITERS}])', text, re.IGNORECASE)
    for delimiter in sep_directive[1] if sep_directive else _DELIMITERS:
        for index, cells in enumerate(islice(_create_reader(head, delimiter), _HEADER_SEARCH_ROWS)):
            if set(required) <= set(_normalize_column_names(cells)):
                return delimiter, index
    raise InputError(f"{path} needs a header row with the columns: {', '.join(required)}.")


def _create_reader(text: str, delimiter: str, *, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _is_header(cells: list[str], columns: list[str], case_sensitive_prefix: str) -> bool:
    return (
        _normalize_column_names(cells[:1], case_sensitive_prefix) == columns[:1]
        and _normalize_column_names(cells, case_sensitive_prefix) == columns
    )


def _normalize_column_names(cells: list[str], case_sensitive_prefix: str = "") -> list[str]:
    return [
        _normalize_column_name(cell, case_sensitive_prefix) or f"column {number}"
        for number, cell in enumerate(cells, 1)
    ]


def _normalize_column_name(cell: str, case_sensitive_prefix: str) -> str:
    first_word, *rest = _WORD_SEPARATOR.split(name := cell.strip(), maxsplit=1)
    if rest and case_sensitive_prefix and first_word.casefold() == case_sensitive_prefix:
        return f"{case_sensitive_prefix}_{rest[0].lstrip()}"
    return _WORD_SEPARATOR.sub("_", name.casefold())
