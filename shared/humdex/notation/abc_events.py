"""The events of an ABC voice, and their playing order once repeats are expanded."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(slots=True)
class Note:
    """`natural` is the MIDI pitch of the letter and octave alone, by which a tie crosses a bar line."""

    pitch: int
    natural: int
    has_accidental: bool
    is_tied: bool = False


@dataclass(slots=True)
class Chord:
    """Notes that start together: usually one, and none for a rest."""

    notes: list[Note]
    ticks: float


@dataclass(slots=True)
class Bar:
    """A bar line. `play_count` is 2 for `:|`, 3 for `::|`, and 0 if it ends no repeat."""

    play_count: int = 0
    starts_repeat: bool = False
    is_double: bool = False
    ends_line: bool = False
    ending_numbers: frozenset[int] = frozenset()


@dataclass(slots=True)
class Tempo:
    quarter_note_us: int


class Overlay:
    """The `&` operator: the notes after it start again at the last bar line."""


type Event = Chord | Bar | Tempo | Overlay


def expand_repeats(events: list[Event]) -> Iterator[Event]:
    """Yield `events` in playing order, each at most once for every pass of its section."""
    start = 0
    while start < len(events):
        end = _find_section_end(events, start)
        yield from _expand_section(events[start:end], is_open=_follows_repeat_start(events, start))
        start = end


def _follows_repeat_start(events: list[Event], index: int) -> bool:
    """Return whether the event before `events[index]` is a `|:` bar line."""
    return index > 0 and isinstance(bar := events[index - 1], Bar) and bar.starts_repeat


def _find_section_end(events: list[Event], start: int) -> int:
    """Return the index after the bar line that ends the section at `start`, with all of its endings.

    A repeat without `|:` thus starts at the last repeat sign or double bar, or on the line after a last
    ending.
    """
    is_open = _follows_repeat_start(events, start)
    last_ending_end = None
    ending_numbers: frozenset[int] = frozenset()
    for index in range(start, len(events)):
        if not isinstance(bar := events[index], Bar):
            continue
        if bar.ending_numbers:
            if last_ending_end and 1 in bar.ending_numbers:
                return last_ending_end
            ending_numbers, last_ending_end = bar.ending_numbers, None
        elif bar.play_count or bar.starts_repeat:
            return index + 1
        elif ending_numbers and 1 not in ending_numbers:
            if bar.is_double or bar.ends_line:
                return index + 1
            last_ending_end = last_ending_end or index + 1
        elif bar.is_double and not (is_open or ending_numbers):
            return index + 1
    return len(events)


def _count_passes(bars: list[Bar], *, is_open: bool) -> int:
    """Return how often a section with these bar lines is played. `is_open` means that it follows `|:`."""
    if not bars:
        return 1
    *inner_bars, last_bar = bars
    numbers = {number for bar in bars for number in bar.ending_numbers}
    has_inner_repeat = any(bar.play_count for bar in inner_bars)
    if has_inner_repeat or len(numbers) > 1:
        # A further repeat sign after the last ending starts one more pass, which has no ending.
        return max(numbers, default=1) + bool(has_inner_repeat and last_bar.play_count)
    # The next `|:` closes a repeat whose `:|` is missing, unless that repeat is only an upbeat.
    is_closed_by_start = is_open and last_bar.starts_repeat and bool(inner_bars)
    return last_bar.play_count or 1 + is_closed_by_start


def _expand_section(section: list[Event], *, is_open: bool) -> Iterator[Event]:
    """A pass plays the events before the first ending, and then the endings that have its number."""
    pass_count = _count_passes([event for event in section if isinstance(event, Bar)], is_open=is_open)
    if pass_count == 1:
        yield from section
        return
    for pass_number in range(1, pass_count + 1):
        is_played = True
        for event in section:
            if isinstance(event, Bar) and event.ending_numbers:
                is_played = pass_number in event.ending_numbers
                yield event
            elif is_played:
                yield event
