"""The 16-bit encoding of an index frame, which lets one SIMD operation align sixteen seeds.

| Bits | Field |
| 15-8 | Pitch, in quarter semitones from the line's median, signed |
| 7-2  | The running sum of onset strength, modulo 64. Unlike a flag, it survives skipping frames |
| 1-0  | The state |

The unpacking functions accept an integer, an array or a SIMD vector.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from humdex.index.frames import Frames
from humdex.runtime.jit import inlined, kernel

SOUNDING, REST, GAP, VOID = range(4)
"""GAP: no melody was detected in a recording, which may not be a rest. VOID: the separator between lines."""
FULL_ONSET = 7
PITCH_STEPS_PER_SEMITONE = 4
_PITCH_SHIFT = 8
_ONSET_SHIFT = 2
_ONSET_MASK = 63
_STATE_MASK = 3
_MAX_PITCH_STEPS = 127


@inlined
def unpack_pitch_steps(packed: Any) -> Any:
    """Return the pitch of `packed`, in quarter semitones from the line's median."""
    return packed >> _PITCH_SHIFT


@inlined
def unpack_semitones(packed: Any) -> Any:
    """Return the pitch of `packed`, in semitones from the line's median. Does not accept SIMD vectors."""
    return unpack_pitch_steps(packed) * np.float32(1 / PITCH_STEPS_PER_SEMITONE)


@inlined
def sum_onsets_between(earlier: Any, later: Any) -> Any:
    """Return the onset strength of the frames in (`earlier`, `later`]. A full onset counts `FULL_ONSET`."""
    return ((later >> _ONSET_SHIFT) - (earlier >> _ONSET_SHIFT)) & _ONSET_MASK


@inlined
def unpack_state(packed: Any) -> Any:
    """Return the state of `packed`: `SOUNDING`, `REST`, `GAP` or `VOID`."""
    return packed & _STATE_MASK


@kernel
def pack_frames(frames: Frames, median_pitch: float, silent_state: int) -> NDArray[np.int16]:
    """Pack a line's `frames` and append a void frame, shape (frames + 1,).

    Pitch is stored relative to `median_pitch` (semitones). Unvoiced frames get `silent_state`.
    """
    packed, onsets = np.full(len(frames.pitch) + 1, VOID, np.int16), 0
    for frame in range(len(frames.pitch)):
        steps = int(np.floor((frames.pitch[frame] - median_pitch) * PITCH_STEPS_PER_SEMITONE + 0.5))
        onsets = (onsets + int(frames.onset[frame] * FULL_ONSET + 0.5)) & _ONSET_MASK
        state = SOUNDING if frames.voicing[frame] > 0 else silent_state
        steps = min(max(steps, -_MAX_PITCH_STEPS), _MAX_PITCH_STEPS)
        packed[frame] = steps << _PITCH_SHIFT | onsets << _ONSET_SHIFT | state
    return packed
