"""Plain-text tables. Rich's tables take 0.5 ms a row, which is too slow for a whole catalogue."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice, zip_longest

import click

from humdex_client.cli.terminal import UNPRINTABLE_PATTERN, escape_unprintable, print_stdout

COLUMN_SEPARATOR = "  "
MIN_WRAPPED_COLUMN_WIDTH = 8  # A narrower column splits most words.
PREFERRED_COLUMN_WIDTH = 20  # Fits a typical title.
LINES_PER_WRITE = 1000  # Each write flushes, so a long table is written in batches.


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    no_wrap: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> None:
    """Print `rows` at the terminal's width. Into a pipe, wrap and drop nothing, so that grep works.

    The columns whose headers are in `no_wrap` are right-aligned and never wrap. Those in `optional`
    are dropped, in that order, while the table's preferred width exceeds the terminal's.
    """
    max_width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    lines = format_table(headers, rows, no_wrap, max_width, optional)
    if any(headers) and (header_line := next(lines, None)) is not None:
        print_stdout(header_line, bold=True)
    for batch in batched(lines, LINES_PER_WRITE, strict=False):
        click.echo("\n".join(batch))


def format_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    no_wrap: Sequence[str],
    max_width: int,
    optional: Sequence[str] = (),
) -> Iterator[str]:
    """Yield the table's lines for a terminal of `max_width` cells. Omit columns without any values."""
    columns = [
        _escape_cells(column)
        for column in zip(headers, *rows, strict=True)
        if any(cell != "" for cell in column[1:])
    ]
    for header in optional:
        if _compute_preferred_width(columns) > max_width:
            columns = [column for column in columns if column[0] != header]
    is_no_wrap = [column[0] in map(escape_unprintable, no_wrap) for column in columns]
    cell_widths = [_measure_cells(column) for column in columns]
    column_widths = _fit_column_widths([max(widths) for widths in cell_widths], is_no_wrap, max_width)
    padded_columns = list(map(_pad_cells, columns, cell_widths, column_widths, is_no_wrap, strict=True))
    overflowing_rows = {
        row_index
        for widths, column_width in zip(cell_widths, column_widths, strict=True)
        for row_index, cell_width in enumerate(widths)
        if cell_width > column_width
    }
    first_row_index = 0 if any(headers) else 1
    for row_index, cells in islice(enumerate(zip(*padded_columns, strict=True)), first_row_index, None):
        if row_index in overflowing_rows:
            yield from _wrap_row(cells, column_widths)
        else:
            yield COLUMN_SEPARATOR.join(cells).rstrip()


def _compute_preferred_width(columns: list[list[str]]) -> int:
    content_width = sum(min(max(_measure_cells(column)), PREFERRED_COLUMN_WIDTH) for column in columns)
    return content_width + len(COLUMN_SEPARATOR) * (len(columns) - 1)


def _escape_cells(column: Sequence[object]) -> list[str]:
    cells = list(map(str, column))
    return list(map(escape_unprintable, cells)) if UNPRINTABLE_PATTERN.search("".join(cells)) else cells


def _measure_cells(cells: Sequence[str]) -> list[int]:
    """Return the display width of each of `cells`. Only non-ASCII text imports Rich."""
    if all(map(str.isascii, cells)):
        return list(map(len, cells))
    from rich.cells import cell_len

    return [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]


def _pad_cells(cells: list[str], cell_widths: list[int], column_width: int, align_right: bool) -> list[str]:
    pad = str.rjust if align_right else str.ljust
    return [
        pad(cell, column_width + len(cell) - width) for cell, width in zip(cells, cell_widths, strict=True)
    ]


def _fit_column_widths(natural_widths: list[int], is_no_wrap: list[bool], max_width: int) -> list[int]:
    """Narrow the widest wrappable columns until the table fits `max_width` or they reach their minimum."""
    available_width = max_width - len(COLUMN_SEPARATOR) * (len(natural_widths) - 1)
    widths = natural_widths
    for limit in range(max(natural_widths, default=0), MIN_WRAPPED_COLUMN_WIDTH - 1, -1):
        widths = [
            width if is_fixed else min(width, limit)
            for width, is_fixed in zip(natural_widths, is_no_wrap, strict=True)
        ]
        if sum(widths) <= available_width:
            break
    return widths


def _wrap_row(cells: Sequence[str], column_widths: list[int]) -> Iterator[str]:
    wrapped_cells = [
        [cell] if width <= column_width else _wrap_cell(cell, column_width)
        for cell, width, column_width in zip(cells, _measure_cells(cells), column_widths, strict=True)
    ]
    for parts in zip_longest(*wrapped_cells, fillvalue=""):
        yield COLUMN_SEPARATOR.join(
            part + " " * (column_width - width)
            for part, width, column_width in zip(parts, _measure_cells(parts), column_widths, strict=True)
        ).rstrip()


def _wrap_cell(cell: str, column_width: int) -> list[str]:
    from rich.cells import chop_cells

    return [part for line in textwrap.wrap(cell, column_width) for part in chop_cells(line, column_width)]
