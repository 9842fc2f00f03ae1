"""Detect the format of a notation file from its content, and dispatch to its reader."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from humdex.core.errors import InputError
from humdex.core.limits import MAX_NOTATION_FILE_BYTES, MAX_NOTATION_TOTAL_S, NOTATION_BASE_S, NOTATION_NOTE_S
from humdex.melody.line import Contour, Notes, Tune
from humdex.notation.abc import read_abc
from humdex.notation.abc_tunebook import is_abc
from humdex.notation.imelody import is_imelody, read_imelody
from humdex.notation.kern import is_kern, read_kern
from humdex.notation.midi import read_midi
from humdex.notation.musicxml import is_musicxml, read_musicxml
from humdex.notation.rtttl import is_rtttl, read_rtttl
from humdex.notation.smf import is_midi
from humdex.text.encoding import is_binary
from humdex.text.titles import is_generic_title

HEAD_BYTES = 2**16  # A tunebook may open with pages of prose.
_PREFIX_BYTES = 4096

Reader = Callable[[bytes, bool], list[Tune | InputError]]
"""Takes a file's content and `is_query`, and returns a tune or an error for each tune in it."""


def read_notation(source: Path | BinaryIO) -> list[Tune | InputError] | None:
    """Return `parse_notation` of the content of `source`.

    `source` is a path, or a binary file at offset 0, which this function closes.
    """
    try:
        with source.open("rb") if isinstance(source, Path) else source as file:
            head = file.read(HEAD_BYTES)
            if not is_notation(head):
                return None
            data = head + file.read(MAX_NOTATION_FILE_BYTES)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from error
    return parse_notation(data)


def parse_notation(data: bytes, *, is_query: bool = False) -> list[Tune | InputError] | None:
    """Return the tunes in `data`, or None if it is not in a notation format.

    An unparsable tune is an `InputError` in the list. If all are unparsable, the first error is raised. With
    `is_query`, the file must contain one tune, and the timeout is shorter.
    """
    if not (reader := _select_reader(data[:HEAD_BYTES])):
        return None
    if len(data) > MAX_NOTATION_FILE_BYTES:
        raise InputError(f"a file of written music may be at most {MAX_NOTATION_FILE_BYTES >> 20} MiB")
    tunes = reader(data, is_query)
    if isinstance(tunes[0], InputError) and not any(isinstance(tune, Tune) for tune in tunes):
        raise tunes[0]
    _check_total_duration([line.melody for tune in tunes if isinstance(tune, Tune) for line in tune.lines])
    if len(tunes) == 1 and isinstance(tunes[0], Tune) and is_generic_title(tunes[0].title):
        return [replace(tunes[0], title="")]  # The file name is a better title.
    return tunes


def _check_total_duration(melodies: list[Notes | Contour]) -> None:
    """Raise `InputError` if the total duration of `melodies` exceeds the limit for their note count."""
    total_s = sum(melody.duration_s for melody in melodies)
    note_count = sum(len(melody.pitch) for melody in melodies)
    if total_s > min(NOTATION_BASE_S + NOTATION_NOTE_S * note_count, MAX_NOTATION_TOTAL_S):
        raise InputError(
            f"the file's melodies last {total_s / 3600:,.0f} hours in all; the limit is "
            f"{NOTATION_BASE_S // 3600} hours and {NOTATION_NOTE_S} seconds for each note, "
            f"up to {MAX_NOTATION_TOTAL_S // 3600:,} hours"
        )


def is_plain_text(path: Path) -> bool:
    """Return whether `path` is empty, or is text or XML that is not notation. False if unreadable."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError:
        return False
    may_be_audio = is_binary(head[:_PREFIX_BYTES]) and path.suffix.lower() != ".xml"
    return not (may_be_audio or is_notation(head))


def is_notation(head: bytes) -> bool:
    """Return whether `head`, the first `HEAD_BYTES` of a file, is in a supported notation format."""
    return _select_reader(head) is not None


def _select_reader(head: bytes) -> Reader | None:
    """Return the reader for the format of `head`, the first bytes of a file, or None."""
    prefix = head[:_PREFIX_BYTES]
    if is_midi(prefix):
        return lambda data, is_query: [read_midi(data)]
    if is_imelody(prefix):
        return read_imelody
    if is_musicxml(head):
        return lambda data, is_query: [read_musicxml(data, is_query)]
    if is_kern(prefix) or is_kern(head):
        return read_kern
    if is_abc(prefix) or is_abc(head):
        return read_abc
    return read_rtttl if is_rtttl(prefix) else None
