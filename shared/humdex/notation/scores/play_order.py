"""Expand repeats, endings and jumps into the order in which measures are played.

music21's `expandRepeats` drops a repeat that has only a first ending, and ignores the jumps of `<sound>`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from humdex.core.errors import InputError

MAX_PLAYED_MEASURES = 100_000
MAX_JUMPS = 100


@dataclass
class MeasureMarks:
    """The navigation marks of one measure. Jumps, `is_fine` and `is_to_coda` take effect at its end."""

    is_repeat_start: bool = False
    repeat_count: int = 0
    """The total number of passes if the measure ends with a backward repeat, and otherwise 0."""
    ending_numbers: frozenset[int] | None = None
    """The passes of an ending that starts here. Empty for an unnumbered ending."""
    is_ending_stop: bool = False
    segno_label: str | None = None
    dal_segno_label: str | None = None
    is_da_capo: bool = False
    is_fine: bool = False
    is_to_coda: bool = False
    is_coda: bool = False

    @property
    def is_jump(self) -> bool:
        return self.is_da_capo or self.dal_segno_label is not None


class _Ending(NamedTuple):
    numbers: frozenset[int]
    indices: range


def compute_play_order(measures: Sequence[MeasureMarks]) -> list[int]:
    """Return indices into `measures`. Each measure is played at least once, even if the marks are invalid."""
    groups = _find_ending_groups(measures)
    order = _expand_repeats(measures, range(len(measures)), groups)
    skipped = {index for group in groups.values() for ending in group[:-1] for index in ending.indices}
    jump_positions = {index: position for position, index in enumerate(order) if measures[index].is_jump}
    if len(jump_positions) > MAX_JUMPS:
        raise InputError(f"a score may have at most {MAX_JUMPS} D.C. and D.S. jumps")
    last_jump = max(jump_positions, default=None)
    for index, position in sorted(jump_positions.items(), key=lambda item: -item[1]):
        replayed = _find_replayed_range(measures, index, is_last_jump=index == last_jump)
        check_measure_count(len(order) + len(replayed))
        order[position + 1 : position + 1] = (index for index in replayed if index not in skipped)
    return order


def _find_ending_groups(measures: Sequence[MeasureMarks]) -> dict[int, list[_Ending]]:
    """Group the alternative endings of each repeat, keyed by the index of the group's first measure."""
    starts = [index for index, measure in enumerate(measures) if measure.ending_numbers is not None]
    groups: list[list[_Ending]] = []
    for start, limit in zip(starts, [*starts[1:], len(measures)], strict=False):
        previous = groups[-1][-1] if groups else None
        numbers = measures[start].ending_numbers
        if not numbers:
            is_next = previous and previous.indices.stop == start and measures[start - 1].repeat_count
            numbers = frozenset({max(previous.numbers) + 1 if previous and is_next else 1})
        stop = next((index for index in range(start, limit) if measures[index].is_ending_stop), start)
        if previous and min(numbers) > min(previous.numbers):
            groups[-1][-1] = previous._replace(indices=range(previous.indices.start, start))
        else:
            groups.append([])
            # The bracket of a first ending is often drawn shorter than the ending.
            for index in range(stop, limit):
                if measures[index].is_repeat_start:
                    break
                if measures[index].repeat_count:
                    stop = index
                    break
        groups[-1].append(_Ending(numbers, range(start, stop + 1)))
    return {
        group[0].indices.start: group
        for group in groups
        if len(group) > 1 or _is_repeated(measures, group[0])
    }


def _is_repeated(measures: Sequence[MeasureMarks], ending: _Ending) -> bool:
    """Return whether `ending` closes with a backward repeat that no forward repeat inside it matches."""
    depth = sum(
        measures[index].is_repeat_start - bool(measures[index].repeat_count) for index in ending.indices
    )
    return bool(measures[ending.indices[-1]].repeat_count) and depth < 0


def _expand_repeats(
    measures: Sequence[MeasureMarks], indices: range, groups: dict[int, list[_Ending]] | None
) -> list[int]:
    """Expand the repeats in `indices`.

    `groups` is None inside an ending, whose unmatched backward repeat belongs to the enclosing group.
    """
    order: list[int] = []
    open_starts: list[int] = []  # Positions in `order`, as is `implicit_start`.
    implicit_start = 0
    index = indices.start
    while index < indices.stop:
        if groups and index in groups:
            start = open_starts.pop() if open_starts else implicit_start
            order[start:], index = _expand_endings(measures, order[start:], groups[index])
            implicit_start = len(order)
            continue
        measure = measures[index]
        if measure.is_repeat_start:
            open_starts.append(len(order))
        order.append(index)
        if measure.repeat_count and (open_starts or groups is not None):
            start = open_starts.pop() if open_starts else implicit_start
            check_measure_count(start + (len(order) - start) * measure.repeat_count)
            order[start:] *= measure.repeat_count
        if measure.repeat_count or measure.is_ending_stop:
            implicit_start = len(order)
        check_measure_count(len(order))
        index += 1
    return order


def _expand_endings(
    measures: Sequence[MeasureMarks], body: list[int], group: list[_Ending]
) -> tuple[list[int], int]:
    """Return `body` followed by an ending for each pass, and the index of the next measure to expand."""
    passes = sorted((number, rank) for rank, ending in enumerate(group) for number in ending.numbers)
    ends_with_last = passes[-1][1] == len(group) - 1
    # The caller expands an unrepeated last ending, since a repeat may start in it and extend beyond it.
    is_last_deferred = ends_with_last and not _is_repeated(measures, group[-1])
    order: list[int] = []
    for _, rank in passes[:-1] if is_last_deferred else passes:
        order += body + _expand_repeats(measures, group[rank].indices, None)
        check_measure_count(len(order))
    if ends_with_last:
        order += body
    return order, group[-1].indices.start if is_last_deferred else group[-1].indices.stop


def _find_replayed_range(measures: Sequence[MeasureMarks], jump_index: int, *, is_last_jump: bool) -> range:
    """Return the measures that a D.C. or D.S. replays: up to "To Coda", "Fine" or the jump itself."""
    label = measures[jump_index].dal_segno_label
    start = 0
    if label is not None:
        segnos = [index for index in range(jump_index + 1) if measures[index].segno_label is not None]
        if not segnos:
            return range(0)
        start = max(segnos, key=lambda index: (measures[index].segno_label == label, index))
    candidates = range(start, jump_index + 1)
    exits = [index for index in candidates if measures[index].is_fine]
    if jump_index + 1 < len(measures) and (is_last_jump or measures[jump_index + 1].is_coda):
        exits[:0] = (index for index in candidates if measures[index].is_to_coda)
    return range(start, next(iter(exits), jump_index) + 1)


def check_measure_count(measure_count: int) -> None:
    """Raise `InputError` if `measure_count` exceeds `MAX_PLAYED_MEASURES`."""
    if measure_count > MAX_PLAYED_MEASURES:
        raise InputError(f"a score may have at most {MAX_PLAYED_MEASURES:,} measures, including repeats")
