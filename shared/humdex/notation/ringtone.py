"""Build a tune from the monophonic note sequence of an RTTTL or iMelody ring tone."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from humdex.core.errors import InputError
from humdex.core.limits import MAX_NOTATION_S
from humdex.melody.line import Line, Notes, SourceType, Tune
from humdex.notation.text import normalize_title

NoteOrRest = tuple[int, float]  # MIDI pitch or `REST`, and duration in seconds

REST = 0
MAX_NOTES_AND_RESTS = 100_000
WHOLE_NOTE_S = 4 * 60  # at one beat a minute
SEMITONES = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11, "h": 11}


def build_ringtone(
    events: Iterable[NoteOrRest], *, extractor: str, name: str, artist: str = "", warning: str = ""
) -> Tune:
    """Return a one-line tune titled `name` from `events`, which are contiguous notes and rests.

    Raises `InputError` if there are no notes, or a limit is exceeded.
    """
    pitch, duration_s = np.array(list(islice(events, MAX_NOTES_AND_RESTS + 1))).reshape(-1, 2).T
    if len(pitch) > MAX_NOTES_AND_RESTS:
        raise InputError(f"a ring tone may have at most {MAX_NOTES_AND_RESTS:,} notes")
    is_note = pitch != REST
    if not is_note.any():
        raise InputError("the ring tone has no notes")
    boundaries_s = np.concatenate([[0], np.cumsum(duration_s)]).astype(np.float32)
    if boundaries_s[-1] > MAX_NOTATION_S:
        raise InputError(f"a ring tone may last at most {MAX_NOTATION_S // 3600} hours")
    notes = Notes(boundaries_s[:-1][is_note], boundaries_s[1:][is_note], pitch[is_note].astype(np.float32))
    return Tune(
        (Line(notes, SourceType.WRITTEN),),
        extractor,
        normalize_title(name),
        normalize_title(artist),
        warning=warning,
    )
