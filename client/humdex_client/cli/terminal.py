"""Terminal output. Results go to standard output, and progress and messages to standard error."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from math import ceil
from threading import Timer
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

# Control codes, line separators, bidirectional overrides, and the surrogates of an undecodable file name.
UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
JSON_DECIMALS = 3  # One millisecond, and below the error of any pitch or confidence.
SPINNER_DELAY_S = 1.0  # A shorter operation avoids both the flicker and the import of Rich.


def is_interactive() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def escape_unprintable(text: object) -> str:
    """Return `text` with a backslash escape for each character that a terminal would interpret."""
    return UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_time(time_s: float) -> str:
    minutes, seconds = divmod(round(max(time_s, 0)), 60)
    return f"{minutes}:{seconds:02}"


def format_song_name(title: str, artist: str) -> str:
    return f"{title} ({artist})" if artist else title


def print_stdout(text: str = "", *, color: str | None = None, bold: bool | None = None) -> None:
    click.secho(escape_unprintable(text), fg=color, bold=bold, reset=bool(color or bold))


def print_stderr(text: str, *, color: str | None = None) -> None:
    click.secho(escape_unprintable(text), fg=color, reset=bool(color), err=True)


def print_summary(headline: str, counts_by_label: Mapping[str, int]) -> None:
    """Print `headline` and the non-zero entries of `counts_by_label` as one line on standard error."""
    details = [f"{count:,} {label}" for label, count in counts_by_label.items() if count]
    print_stderr("; ".join([headline, *details]) + ".")


def print_json(*records: Mapping[str, object]) -> None:
    """Print and flush `records` as JSON Lines, in ASCII so that the output is valid in any locale."""
    click.echo("".join(f"{json.dumps(_round_floats(record))}\n" for record in records), nl=False)


def _round_floats(value: object) -> object:
    """Round the floats in `value` to JSON_DECIMALS. The user's `metadata`, at any depth, is unchanged."""
    if isinstance(value, dict):
        return {key: item if key == "metadata" else _round_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_round_floats(item) for item in value]
    if isinstance(value, float):
        return round(value, JSON_DECIMALS) + 0.0  # The addition converts -0.0 to 0.0.
    return value


def create_console() -> Console:
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False)


@contextmanager
def show_spinner(message: str) -> Iterator[None]:
    """Display a spinner with `message` after SPINNER_DELAY_S. The `with` block must not print."""
    if not sys.stderr.isatty():
        yield
        return
    with ExitStack() as stack:
        timer = Timer(
            SPINNER_DELAY_S, lambda: stack.enter_context(create_console().status(message, spinner="line"))
        )
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def create_progress_bar() -> Progress:
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        ProgressColumn,
        SpinnerColumn,
        Task,
        TextColumn,
    )
    from rich.text import Text

    class RemainingTimeColumn(ProgressColumn):
        def render(self, task: Task) -> Text:
            """Count down to the task's `ends_at_s`, or use Rich's estimate, which assumes equal steps."""
            ends_at_s = task.fields.get("ends_at_s")
            remaining_s = task.time_remaining if ends_at_s is None else ends_at_s - task.get_time()
            return Text(
                f"{timedelta(seconds=ceil(remaining_s))} left" if remaining_s and remaining_s > 0 else ""
            )

    return Progress(
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        RemainingTimeColumn(),
        console=create_console(),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


class FileProgress:
    """A progress bar of files and remaining time. Its label is `activity`, then "Indexing" at the end."""

    def __init__(self, bar: Progress, activity: str) -> None:
        self._bar = bar
        self._activity = activity
        self._task_id = bar.add_task(activity, total=None)

    def set_file_counts(self, completed: int, total: int) -> None:
        label = self._activity if completed < total else "Indexing"
        self._bar.update(self._task_id, completed=completed, total=total, description=label)

    def set_remaining_time(self, remaining_s: float) -> None:
        self._bar.update(self._task_id, ends_at_s=self._bar.get_time() + remaining_s)

    def set_label(self, label: str) -> None:
        self._bar.update(self._task_id, description=label)


@contextmanager
def show_file_progress(activity: str) -> Iterator[FileProgress]:
    with create_progress_bar() as bar:
        yield FileProgress(bar, activity)
