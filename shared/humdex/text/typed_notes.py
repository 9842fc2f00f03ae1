"""Conversion of a typed query to an ABC file."""

import re
from collections.abc import Iterator
from itertools import takewhile

from humdex.core.errors import InputError
from humdex.text.abc_syntax import COMMENT, FIELD, NON_NOTE_TEXT
from humdex.text.note_names import convert_note_names

MAX_TYPED_CHARS = 10_000
_MIN_NOTE_COUNT = 6
_ASCII_PUNCTUATION = str.maketrans("♯\u2019\u2013\u2014", "#'--")  # Phone keyboards insert these.

_NEXT_FIELD = re.compile(rf"[ \t](?={FIELD.pattern})")
_KEY = r"[A-Ga-g][#b♭]?(?i:[ \t]*(?:maj|min|ion|dor|phr|lyd|mix|aeo|loc)[a-z]*|m)?"
_LEADING_FIELD = re.compile(rf"K: ?{_KEY}|[XLM]: ?(?:C\|?|[\d/]+)|Q: ?[\d/]+(?: ?= ?\d+)?")
_ABC_ACCIDENTAL = re.compile("[_^=][A-Ga-g]")
_INVALID_CHARACTER = re.compile(r"[^\W\d_A-Ga-gzxZHLMOPSTuv]|[#♭]")  # Later letters are rests and ornaments.


def convert_typed_notes(notes: str) -> bytes:
    """Return `notes` as an ABC file, or raise `InputError`.

    `notes` may lack ABC's header or its line breaks, and may use conventional note names: F#, Bb, G4.
    """
    if not isinstance(notes, str):
        raise InputError('Typed notes are one text, as in "E E F G G F E D".')
    if len(notes) > MAX_TYPED_CHARS:
        raise InputError(f"Typed notes may have at most {MAX_TYPED_CHARS:,} characters.")
    text = _NEXT_FIELD.sub("\n", COMMENT.sub("", notes.translate(_ASCII_PUNCTUATION)))
    lines = list(filter(None, map(str.strip, _split_fields_from_notes(text))))
    header = list(takewhile(FIELD.match, lines))
    music = "\n".join(lines[len(header) :])
    note_text = "\n".join(NON_NOTE_TEXT.sub("", line) for line in lines if not FIELD.match(line))
    fields = [field for field in header if field[0] in "LMQ"]
    key = next((field for field in header if field.startswith("K:")), "")
    if note_text == music:  # With chord symbols or further fields, it is ABC already.
        note_text = music = convert_note_names(music, has_header=bool(header))
        if not _ABC_ACCIDENTAL.search(notes):
            fields.append("%%propagate-accidentals not")  # "F# F" is two pitches.
    _check_notes(note_text)
    return "\n".join(["X:1", *fields, key or "K:C", music, ""]).encode(errors="replace")


def _split_fields_from_notes(text: str) -> Iterator[str]:
    """Yield the lines of `text`, splitting a leading field from the notes on its line.

    The rest of such a line is notes if it has a bar line or is the last line. Otherwise it may be a clef.
    """
    lines = [line.strip() for line in text.strip().splitlines()]
    for line_number, line in enumerate(lines, 1):
        field = _LEADING_FIELD.match(line)
        if field and ("|" in line[field.end() :] or line_number == len(lines)):
            yield from (field[0], line[field.end() :])
        else:
            yield line


def _check_notes(note_text: str) -> None:
    """Raise `InputError` if `note_text` has an invalid character, too few notes or only one pitch."""
    if invalid_character := _INVALID_CHARACTER.search(note_text):
        raise InputError(
            f"{invalid_character[0]!r} is no note here. Type letters from A to G, as in: E E F# G G F# E D"
        )
    if len(letters := re.findall("[A-Ga-g]", note_text)) < _MIN_NOTE_COUNT or len(set(letters)) == 1:
        raise InputError(
            f"Type at least {_MIN_NOTE_COUNT} notes, and not all the same. Twelve are usually enough."
        )
