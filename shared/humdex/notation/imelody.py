"""Detect and read iMelody ring tones (IrDA iMelody 1.2)."""

import re
from collections.abc import Iterator

from humdex.core.errors import InputError
from humdex.melody.line import Tune
from humdex.notation.ringtone import REST, SEMITONES, WHOLE_NOTE_S, NoteOrRest, build_ringtone
from humdex.notation.tune_collection import parse_tunes
from humdex.text.encoding import decode_ascii_head, decode_text

DEFAULT_BPM = 120
DEFAULT_OCTAVE = 4  # its A is 880 Hz
MAX_FILE_BYTES = 2**20  # Repeats expand a small file into many notes.
MAX_PLAY_COUNT = 16  # per repeat; further passes add nothing searchable
BPM_RANGE = range(25, 901)

_BEGIN = re.compile(r"BEGIN[ \t]*:[ \t]*IMELODY", re.IGNORECASE)
_DURATION_FACTORS = {"": 1, ".": 3 / 2, ":": 7 / 4, ";": 2 / 3}
_ACCIDENTAL_SEMITONES = {"": 0, "#": 1, "&": -1}
_FIELD = re.compile(r"\s*([a-z-]{3,})\s*:(.*)", re.IGNORECASE)
_TOKEN = re.compile(
    r"(?:led|vibe|back)(?:on|off)|v(?:[+-]|\d\d?)|\*(?P<octave>[0-8])|(?P<open>\()"
    r"|@(?P<count>\d{1,6})(?:v[+-])?\)|(?P<close>\))"
    r"|(?P<shift>[#&]?)(?P<letter>[a-gr])(?P<duration>[0-5])(?P<specifier>[.:;]?)|(?P<unknown>.{1,8})"
)


def is_imelody(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, contains BEGIN:IMELODY."""
    return bool(_BEGIN.search(decode_ascii_head(head)))


def read_imelody(data: bytes, is_query: bool = False) -> list[Tune | InputError]:
    """Return a tune or an error for each iMelody object in `data`. `is_query` allows only one."""
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"an iMelody file may be at most {MAX_FILE_BYTES >> 20} MiB")
    texts = _BEGIN.split(decode_text(data))[1:]
    labelled_texts = ((f"iMelody tune {number}", text) for number, text in enumerate(texts, 1))
    tunes = parse_tunes(labelled_texts, _parse_tune, is_query=is_query)
    return tunes or [InputError("the iMelody text has a damaged BEGIN:IMELODY line")]


def _parse_fields(text: str) -> dict[str, str]:
    """Return the values in `text` before END:IMELODY, unfolded, by upper-case field name."""
    fields: dict[str, list[str]] = {}
    value_lines: list[str] = []
    for line in text.splitlines():
        field = _FIELD.match(line)
        if field is None:  # a folded line
            value_lines.append(line[1:] if line.startswith((" ", "\t")) else line)
        elif field[1].upper() == "END":
            return {name: "".join(pieces).strip() for name, pieces in fields.items()}
        else:
            value_lines = fields.setdefault(field[1].upper(), [])
            value_lines.append(field[2])
    raise InputError("END:IMELODY is missing, so the file may be cut short")


def _parse_tune(text: str) -> Tune:
    """Parse `text`, which follows one BEGIN:IMELODY line. Raises `InputError` if it is invalid."""
    fields = _parse_fields(text)
    if "MELODY" not in fields:
        raise InputError("the MELODY line is missing")
    bpm_text = fields.get("BEAT") or str(DEFAULT_BPM)
    if not re.fullmatch(r"\d{1,4}", bpm_text) or int(bpm_text) not in BPM_RANGE:
        raise InputError(f"BEAT is {bpm_text[:20]!r}, not a number from {BPM_RANGE[0]} to {BPM_RANGE[-1]}")
    events = _parse_melody(
        "".join(fields["MELODY"].lower().split()), whole_note_s=WHOLE_NOTE_S / int(bpm_text)
    )
    return build_ringtone(
        events, extractor="imelody", name=fields.get("NAME", ""), artist=fields.get("COMPOSER", "")
    )


def _parse_melody(melody: str, whole_note_s: float) -> Iterator[NoteOrRest]:
    """Yield the notes and rests of `melody` with repeats expanded. A whole note lasts `whole_note_s`."""
    octave = DEFAULT_OCTAVE
    repeat_events: list[NoteOrRest] | None = None
    for token in _TOKEN.finditer(melody):
        if token["unknown"]:
            raise InputError(f"cannot read the melody at {token[0]!r}")
        if token["octave"]:
            octave = int(token["octave"])  # applies to the next note only
        elif token["letter"]:
            pitch = REST
            if token["letter"] != "r":
                pitch = 12 * (octave + 2) + SEMITONES[token["letter"]] + _ACCIDENTAL_SEMITONES[token["shift"]]
                octave = DEFAULT_OCTAVE
            event = pitch, whole_note_s / 2 ** int(token["duration"]) * _DURATION_FACTORS[token["specifier"]]
            if repeat_events is not None:
                repeat_events.append(event)
            yield event
        elif token["open"]:
            if repeat_events is not None:
                raise InputError("MELODY has a nested '(': repeats cannot be nested")
            repeat_events = []
        elif token["count"] or token["close"]:
            if repeat_events is None:
                raise InputError("MELODY has a ')' without a matching '('")
            play_count = min(int(token["count"] or 1) or MAX_PLAY_COUNT, MAX_PLAY_COUNT)  # 0 means infinite
            for _ in range(play_count - 1):
                yield from repeat_events
            repeat_events = None
    if repeat_events is not None:
        raise InputError("a repeat is never closed: MELODY has a '(' without a matching ')'")
