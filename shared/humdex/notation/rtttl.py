"""Detect and read RTTTL ring tones: `name:d=4,o=5,b=120:8c,8d#6,e.,p`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from humdex.core.errors import InputError
from humdex.melody.line import Tune
from humdex.notation.ringtone import (
    MAX_NOTES_AND_RESTS,
    REST,
    SEMITONES,
    WHOLE_NOTE_S,
    NoteOrRest,
    build_ringtone,
)
from humdex.notation.tune_collection import parse_tunes
from humdex.text.encoding import decode_ascii_head, decode_text

DEFAULT_SETTINGS = {"d": 4, "o": 6, "b": 63}
DIVISIONS = (1, 2, 4, 8, 16, 32, 64, 128, 3, 6, 12, 24, 48)
OCTAVES = range(9)
BPM_RANGE = range(4, 2001)
FALLBACK_BPM = 125  # replaces b=0; the median tempo of real ring tones
MIN_NOTES_BEFORE_TRUNCATION = 4  # SMS and web forms truncate ring tones inside a note.
# One converter always writes these settings, and uses non-standard octave marks.
CONVERTER_SETTINGS = {"d": 32, "o": 5, "b": 300}
CONVERTER_OCTAVES = {"3": 4, "": 5, "2": 6, "4": 7}

_NOTE = re.compile(r"(?P<division>\d{0,3})\.?[#_]?(?P<letter>[a-hp])[#_.]{0,3}(?P<octave>\d?)[#_.]{0,3}")
_NOTE_SEQUENCE = r"(?:[\d.#]{0,4}[a-hp][\d#_.]{0,4} {0,9}, {0,9}){4}"
_SETTING = re.compile(r"([a-z])[ \t]{0,9}=[ \t]{0,9}([^\s,;:]{0,20})(?: bpm)?[\s,;]{0,20}", re.IGNORECASE)
# The text after the name: settings, or no settings and an unambiguous sequence of notes.
_HEADER = re.compile(
    rf"(?::|^)\s{{0,9}}(?=[dobls] ?= ?\d)(?P<settings>(?:{_SETTING.pattern}){{1,8}}+)"
    rf"(?::|(?={_NOTE_SEQUENCE}))|:(?: {{0,9}}:)?(?=\s{{0,9}}{_NOTE_SEQUENCE})",
    re.IGNORECASE | re.MULTILINE,
)
_SETTINGS_START = re.compile(r":\s{0,9}[dob] ?= ?\d{1,4} ?, ?[dob] ?=", re.IGNORECASE)
_WRAPPED_NOTES = re.compile(
    rf"(?=.*[,\d#.])[a-hp\d#_.,;\s]*$|[a-hp]$|.{{0,40}}?{_NOTE_SEQUENCE}|[^\s,]*,\S*$", re.IGNORECASE
)
_COMMENT = re.compile(r"//|#(?![a-h]?[\d.]* *(,|$))")


@dataclass
class _TuneSource:
    line_number: int
    name: str
    settings: str | None
    body: list[str]


class _Note(NamedTuple):
    division: int | None
    dot_factor: float
    semitone: int | None  # None for a rest
    octave: str


def is_rtttl(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, contains an RTTTL header."""
    text = decode_ascii_head(head)
    return bool(_SETTINGS_START.search(text) or _HEADER.search(text))


def read_rtttl(data: bytes, is_query: bool = False) -> list[Tune | InputError]:
    """Return a tune or an error for each ring tone in `data`. `is_query` allows only one."""
    entries = (
        (f"RTTTL tune on line {entry.line_number}", entry) for entry in _split_entries(decode_text(data))
    )
    tunes = parse_tunes(entries, _parse_tune, is_query=is_query)
    return tunes or [InputError("RTTTL needs the form name:settings:notes")]


def _split_entries(text: str) -> Iterator[_TuneSource]:
    """Yield the source of each tune in `text`. Notes may wrap over lines, with prose between tunes."""
    text = re.sub(r"\r\n?", "\n", text).replace("♯", "#").rstrip("\0\x1a")
    entry = None
    previous_line = ""
    for line_number, line in _unwrap_lines(text):
        if header := _HEADER.search(line):
            name, notes = line[: header.start()], line[header.end() :]
            next_entry = _TuneSource(line_number, name or previous_line, header["settings"] or "", [notes])
        elif _SETTINGS_START.search(line) or (line.count(":") > 1 and line.count(",") > 3):
            next_entry = _TuneSource(line_number, "", None, [])
        else:
            if entry and _is_continuation(entry, line):
                entry.body.append(line)
            else:
                previous_line = line
            continue
        if entry:
            yield entry
        entry, previous_line = next_entry, ""
    if entry:
        yield entry


def _is_continuation(entry: _TuneSource, line: str) -> bool:
    """Return whether `line` continues the notes of `entry`."""
    follows_comma = bool(entry.body) and entry.body[-1].endswith(",") and "," in line
    return not _COMMENT.match(line) and (follows_comma or bool(_WRAPPED_NOTES.match(line)))


def _unwrap_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the non-empty lines of `text` with their numbers, with wrapped headers joined."""
    for line_number, line in enumerate(_HEADER.sub(_join_header, text).split("\n"), 1):
        if line.strip():
            yield line_number, line.strip()


def _join_header(header: re.Match[str]) -> str:
    """Return the text of the `header` match with its settings on one line."""
    # The line breaks move to the end of the header, which preserves later line numbers.
    if not header["settings"]:
        return header[0]
    start = 0 if header[0].startswith(":") else header.start("settings") - header.start()
    wrapped = header[0][start:]
    return header[0][:start] + wrapped.replace("\n", " ") + "\n" * wrapped.count("\n")


def _parse_tune(entry: _TuneSource) -> Tune:
    """Parse `entry`. A truncated last note or b=0 gives a warning, and other errors raise `InputError`."""
    if entry.settings is None:
        raise InputError("invalid syntax: expected the form name:d=4,o=5,b=120:notes")
    settings = _parse_settings(entry.settings)
    tokens = list(
        islice(_tokenize_notes(" ".join(entry.body).lower().strip("\"'“”;")), MAX_NOTES_AND_RESTS + 2)
    )
    warnings = []
    if len(tokens) > MIN_NOTES_BEFORE_TRUNCATION and not _NOTE.fullmatch(tokens[-1]):
        warnings.append(f"The tune ends in {tokens.pop()[:20]!r}, which is not a note and was left out.")
    if settings["b"] == 0:
        settings["b"] = FALLBACK_BPM
        warnings.append(f"The tempo is b=0, so b={FALLBACK_BPM} was taken.")
    events = _resolve_notes(list(map(_parse_note, tokens)), settings)
    return build_ringtone(
        events, extractor="rtttl", name=entry.name.strip(' :"“”'), warning=" ".join(warnings)
    )


def _parse_settings(text: str) -> dict[str, int]:
    """Return the duration (d), octave (o) and tempo (b) in `text`, with `DEFAULT_SETTINGS` for the rest."""
    settings = dict(DEFAULT_SETTINGS)
    for key, value in _SETTING.findall(text.lower()):
        if key in settings:
            if not value.removesuffix("bpm").isdecimal():
                raise InputError(f"the setting {key} is {value!r}, not a whole number")
            settings[key] = int(value.removesuffix("bpm"))
    if settings["b"] and settings["b"] not in BPM_RANGE:
        raise InputError(f"the tempo b={settings['b']} is not from {BPM_RANGE[0]} to {BPM_RANGE[-1]}")
    return settings


def _tokenize_notes(body: str) -> Iterator[str]:
    """Yield the text of each note in `body`."""
    for item in body.replace(";", ",").split(","):
        # Whitespace is either inside a note or replaces a comma.
        pieces = item.split()
        is_one_note = len(pieces) > 1 and _NOTE.fullmatch("".join(pieces))
        yield from ["".join(pieces)] if is_one_note else pieces


@lru_cache(maxsize=4096)
def _parse_note(text: str) -> _Note:
    """Parse the note or rest in `text`, such as `8c#6`. Raises `InputError` if it is invalid."""
    note = _NOTE.fullmatch(text)
    if note is None:
        raise InputError(f"{text[:20]!r} is not a note such as 8c#6")
    division = _validate_division(int(note["division"]), repr(text)) if note["division"] else None
    dot_factor = 1.75 if ".." in text else 1.5 if "." in text else 1
    semitone = None if note["letter"] == "p" else SEMITONES[note["letter"]] + ("#" in text or "_" in text)
    return _Note(division, dot_factor, semitone, note["octave"])


def _validate_division(division: int, source_label: str) -> int:
    """Return `division`, or raise an `InputError` that names `source_label` if it is not in `DIVISIONS`."""
    if division not in DIVISIONS:
        raise InputError(f"{source_label} has the duration {division}, not 1, 2, 4, 8, 16 or 32")
    return division


def _resolve_notes(notes: list[_Note], settings: dict[str, int]) -> Iterator[NoteOrRest]:
    """Yield the MIDI pitch and duration in seconds of each of `notes`, with defaults from `settings`."""
    octaves = _resolve_octaves({note.octave for note in notes if note.semitone is not None}, settings)
    whole_note_s = WHOLE_NOTE_S / settings["b"]
    for division, dot_factor, semitone, octave in notes:
        duration_s = (
            whole_note_s / (division or _validate_division(settings["d"], "the setting d")) * dot_factor
        )
        yield REST if semitone is None else 12 * (octaves[octave] + 1) + semitone, duration_s


def _resolve_octaves(octave_marks: set[str], settings: dict[str, int]) -> dict[str, int]:
    """Return the octave number for each of a tune's `octave_marks`, given its `settings`."""
    is_converted = settings == CONVERTER_SETTINGS or (settings["o"] == 5 and "2" in octave_marks)
    if is_converted and octave_marks <= CONVERTER_OCTAVES.keys():
        return CONVERTER_OCTAVES
    octaves = {mark: int(mark or settings["o"]) for mark in octave_marks}
    used_octaves = set(octaves.values())
    for octave in sorted(used_octaves):
        is_outlier = octave < 3 and not used_octaves.issuperset(range(octave, max(used_octaves)))
        if octave not in OCTAVES or is_outlier:
            raise InputError(f"octave {octave} is out of range; RTTTL has octaves 4 to 7")
    return octaves
