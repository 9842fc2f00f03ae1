"""An error-tolerant parser for the events of one Standard MIDI File track.

MIDI libraries reject a file for one invalid byte, or pair its notes before a missing note-off is detectable.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from humdex.runtime.arrays import Float64Array

# Status bytes
NOTE_ON = 0x90
CONTROL_CHANGE = 0xB0
PROGRAM_CHANGE = 0xC0
PITCH_BEND = 0xE0
SYSEX = 0xF0
ESCAPE = 0xF7
META = 0xFF
# Meta event types
TEXT = 0x01
TRACK_NAME = 0x03
LYRIC = 0x05
PORT = 0x21
END_OF_TRACK = 0x2F
TEMPO = 0x51

# Channel messages. `channel` counts from 0, and from 16 on the second port. `number` and `value` are the
# data bytes. `time` is in ticks, until `read_smf` converts it to seconds.
MESSAGE_DTYPE = np.dtype(
    [("time", "f8"), ("kind", "u2"), ("channel", "u2"), ("number", "u2"), ("value", "u2")]
)
Messages = NDArray[np.void]

_SYSTEM_DATA_BYTES = {0xF1: 1, 0xF2: 2, 0xF3: 1}


class MetaEvent(NamedTuple):
    """A meta event, or a system exclusive message if `kind` is `SYSEX`."""

    time: float
    kind: int
    data: bytes


@dataclass(frozen=True, eq=False)
class Track:
    """The parsed events of one track. `is_intact` is false if an event is corrupt or truncated."""

    messages: Messages
    meta_events: list[MetaEvent]
    port: int
    is_intact: bool


def read_track(body: bytes) -> Track:
    """Parse `body`, the bytes after a track's chunk header, up to the first corrupt event.

    A byte over 0x7F is a status byte, or the continuation of a variable-length quantity.
    """
    message_fields: list[int] = []  # flattened (tick, status, end offset) of each channel message
    meta_events: list[MetaEvent] = []
    position = tick = running_status = data_size = 0
    is_intact, end = True, len(body)
    try:
        while position < end:
            delta_ticks = body[position]
            if delta_ticks > 0x7F:
                delta_ticks, position = _read_variable_length(body, position)
            else:
                position += 1
            tick += delta_ticks
            status = body[position]
            if status >= SYSEX:  # Real files continue running status after these, contrary to the standard.
                kind, data, position = _read_system_event(body, position)
                if kind == END_OF_TRACK:
                    break
                meta_events.append(MetaEvent(tick, kind, data))
                continue
            if status > 0x7F:
                running_status, data_size = status, 1 if PROGRAM_CHANGE <= status < PITCH_BEND else 2
                position += 1
            elif not running_status:
                raise ValueError(f"the data byte at offset {position} has no running status")
            position += data_size
            message_fields += (tick, running_status, position)
    except IndexError, ValueError:
        is_intact = False
    port = next((meta.data[0] for meta in meta_events if meta.kind == PORT and meta.data), 0)
    messages = _build_messages(body, message_fields, port)
    has_invalid_key = (messages["kind"] == NOTE_ON) & (messages["number"] > 0x7F)
    # Real files have velocities, programs and bends over 127. Only such a velocity is unambiguous.
    is_valid = (messages["number"] <= 0x7F) & ((messages["value"] <= 0x7F) | (messages["kind"] <= NOTE_ON))
    return Track(
        messages[is_valid], meta_events, port, is_intact and position <= end and not has_invalid_key.any()
    )


def _build_messages(body: bytes, message_fields: list[int], port: int) -> Messages:
    """Decode the (tick, status, end offset) triples in `message_fields`, dropping any that exceed `body`."""
    rows = np.fromiter(message_fields, np.int64, len(message_fields)).reshape(-1, 3)
    tick, status, end = rows[rows[:, 2] <= len(body)].T
    data = np.frombuffer(body, np.uint8)
    messages = np.empty(len(tick), MESSAGE_DTYPE)
    messages["time"], messages["kind"], messages["channel"] = tick, status & 0xF0, 16 * port + (status & 0x0F)
    messages["number"] = data[end - np.where((status >= PROGRAM_CHANGE) & (status < PITCH_BEND), 1, 2)]
    messages["value"] = data[end - 1]
    return messages


def _read_system_event(body: bytes, position: int) -> tuple[int, bytes, int]:
    """Return the kind, data and end offset of the meta or system event at `position` in `body`."""
    status = body[position]
    kind, position = (body[position + 1], position + 2) if status == META else (status, position + 1)
    data_size = _SYSTEM_DATA_BYTES.get(status, 0)
    if status in (META, SYSEX, ESCAPE) and kind != END_OF_TRACK:
        data_size, position = _read_variable_length(body, position)
    if position + data_size > len(body):
        raise ValueError(f"an event of {data_size} bytes at offset {position} exceeds the track")
    return kind, body[position : position + data_size], position + data_size


def _read_variable_length(body: bytes, position: int) -> tuple[int, int]:
    """Return the value and end offset of the variable-length quantity at `position` in `body`."""
    value = 0
    for index in range(position, position + 4):
        value = value << 7 | body[index] & 0x7F
        if body[index] < 0x80:
            return value, index + 1
    raise ValueError(f"the variable-length quantity at offset {position} exceeds 4 bytes")


def sample_setting(
    change_times: ArrayLike, values: ArrayLike, query_times: ArrayLike, default: float
) -> Float64Array:
    """Return a setting's value at each of `query_times`.

    The setting is `default` at first, and changes to `values[i]` at `change_times[i]`, which are sorted.
    """
    return np.append(float(default), values)[np.searchsorted(change_times, query_times, side="right")]


def select_control_changes(messages: Messages, *controllers: int) -> Messages:
    """Return the control changes in `messages` whose controller number is in `controllers`."""
    changes: Messages = messages[messages["kind"] == CONTROL_CHANGE]
    return changes[np.isin(changes["number"], controllers)]


def sample_programs(messages: Messages, query_times: ArrayLike) -> Float64Array:
    """Return the program that `messages` have selected at each of `query_times`, 0 by default."""
    changes = messages[messages["kind"] == PROGRAM_CHANGE]
    return sample_setting(changes["time"], changes["number"], query_times, 0)
