"""The values of a file location's `modified_ns`, and their encoding as the column's integer."""

from enum import Enum


class StampState(Enum):
    """Why a location has no file stamp. Each value is the stored integer."""

    UNRECORDED = 0
    """The file has not been probed since its location was migrated. Of its tags, only the title is stored."""
    INVALIDATED = 1
    """The next sync must open the file: it was overwritten, or not all of its tracks have a location."""


type ModificationStamp = int | StampState
"""An int is the file's mtime in nanoseconds, plus a checksum of its cue sheets' sizes and mtimes."""

_STATES_BY_VALUE = {state.value: state for state in StampState}


def encode_stamp(stamp: ModificationStamp) -> int:
    """Return the integer that stores `stamp`."""
    return stamp.value if isinstance(stamp, StampState) else stamp


def decode_stamp(value: int) -> ModificationStamp:
    """Return the stamp that the integer `value` stores."""
    return _STATES_BY_VALUE.get(value, value)
