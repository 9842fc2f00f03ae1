"""Detect pitch bends that are held long enough to count as notes, unlike slides, scoops and vibrato."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from humdex.notation.midi_events import (
    CONTROL_CHANGE,
    PITCH_BEND,
    Messages,
    sample_setting,
    select_control_changes,
)
from humdex.runtime.arrays import Float64Array

MIN_HOLD_S = 0.12  # a sixteenth note at 125 bpm
TUNING_TOLERANCE_SEMITONES = 0.15  # A bend this close to a semitone is clearly on it.
DEFAULT_RANGE_SEMITONES = 2
MAX_RANGE_SEMITONES = 24
WHEEL_CENTRE = 8192  # the 14-bit pitch wheel value that means no bend
# Controller numbers
DATA_ENTRY = 6
NRPN_LSB = 98
NRPN_MSB = 99
RPN_LSB = 100
RPN_MSB = 101
RESET_CONTROLLERS = 121


@dataclass(frozen=True, eq=False)
class BendSpans:
    """The time spans in which a channel's pitch bend is a constant whole number of semitones, or 0."""

    start_s: Float64Array
    end_s: Float64Array
    semitones: Float64Array

    def find_note_spans(
        self, onset_s: Float64Array, offset_s: Float64Array
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return each note's first span index and span count, given its `onset_s` and `offset_s`.

        A span counts if it overlaps the note by `MIN_HOLD_S`, or by half the note if that is shorter.
        """
        hold_s = np.minimum(MIN_HOLD_S, (offset_s - onset_s) / 2)
        first_span_index = np.searchsorted(self.end_s, onset_s + hold_s, side="right")
        end_span_index = np.searchsorted(self.start_s, offset_s - hold_s)
        return first_span_index, np.maximum(end_span_index - first_span_index, 0)


def find_held_bends(channel_messages: Messages) -> BendSpans:
    """Return the held bends in `channel_messages`, which are all of one channel's, sorted by time."""
    kind = channel_messages["kind"]
    is_reset = (kind == CONTROL_CHANGE) & (channel_messages["number"] == RESET_CONTROLLERS)
    bend_messages = channel_messages[(kind == PITCH_BEND) | is_reset]
    if not len(bend_messages):
        return BendSpans(np.array([-np.inf]), np.array([np.inf]), np.zeros(1))
    wheel_value = bend_messages["value"] * 128.0 + bend_messages["number"]
    wheel_position = np.where(bend_messages["kind"] == PITCH_BEND, wheel_value / WHEEL_CENTRE - 1, 0)
    bend_semitones = np.append(0, wheel_position * _sample_bend_range(channel_messages, bend_messages))
    is_in_tune = np.abs(bend_semitones - np.round(bend_semitones)) <= TUNING_TOLERANCE_SEMITONES
    semitones = np.where(is_in_tune, np.round(bend_semitones), np.nan)
    start_s = np.append(-np.inf, bend_messages["time"])
    spans = _merge_spans(start_s, np.append(start_s[1:], np.inf), semitones)
    is_held = (spans.end_s - spans.start_s >= MIN_HOLD_S) & ~np.isnan(spans.semitones)
    return _merge_spans(spans.start_s[is_held], spans.end_s[is_held], spans.semitones[is_held])


def _merge_spans(start_s: Float64Array, end_s: Float64Array, semitones: Float64Array) -> BendSpans:
    """Merge consecutive spans that have equal `semitones`."""
    change_indices = np.flatnonzero(np.diff(semitones))
    first_indices, last_indices = np.append(0, change_indices + 1), np.append(change_indices, -1)
    return BendSpans(start_s[first_indices], end_s[last_indices], semitones[first_indices])


def _sample_bend_range(channel_messages: Messages, bend_messages: Messages) -> Float64Array:
    """Return the pitch bend range (registered parameter 0) in semitones at each of `bend_messages`."""
    ranges_by_time: dict[float, int] = {}
    selected_parameter: dict[int, int] = {}
    control_changes = select_control_changes(
        channel_messages, DATA_ENTRY, NRPN_LSB, NRPN_MSB, RPN_LSB, RPN_MSB
    )
    for time_s, controller, value in control_changes[["time", "number", "value"]].tolist():
        if controller in (RPN_LSB, RPN_MSB):
            selected_parameter[controller] = value
        elif controller != DATA_ENTRY:
            selected_parameter.clear()
        elif selected_parameter == {RPN_LSB: 0, RPN_MSB: 0}:
            ranges_by_time[time_s] = min(value, MAX_RANGE_SEMITONES)
    return sample_setting(
        list(ranges_by_time), list(ranges_by_time.values()), bend_messages["time"], DEFAULT_RANGE_SEMITONES
    )
