"""Parsing of one ABC tune (standard 2.1) into the events of its voices.

Only what sets pitch and time is read. Ornaments, chord symbols and unknown characters are skipped.
"""

import re
from dataclasses import dataclass, field, replace

from humdex.core.errors import InputError
from humdex.notation.abc_events import Bar, Chord, Event, Note, Overlay, Tempo
from humdex.notation.abc_fields import (
    ACCIDENTAL_SEMITONES,
    ACCIDENTALS_DIRECTIVE,
    WHOLE_NOTE_TICKS,
    Settings,
    apply_field,
    parse_tempo,
)
from humdex.notation.parts import MAX_PARTS
from humdex.text.abc_syntax import FIELD, NON_NOTE_TEXT

_LENGTH = r"\d{0,9}(?:/\d{0,9}){0,6}"
_ENDING_NUMBERS = r"[1-9](?:[,-][1-9]){0,8}"
_BAR_SIGN = r"\[\|\](?=:{1,4}\|)|:{0,4}\[?\|[|\]]*:*|::+[|\]]*"
_TOKEN = re.compile(
    rf"(?P<note>(?P<accidental>\^\^?|__?|=)?(?P<letter>[A-Ga-g])(?P<octave>[,']*)(?P<length>{_LENGTH}))"
    rf"|(?P<bar>(?P<sign>{_BAR_SIGN})(?P<numbers>{_ENDING_NUMBERS})?)"
    rf"|(?P<words>{NON_NOTE_TEXT.pattern})|(?P<grace>\{{[^{{}}|]*\}}-?)"
    rf'|\[(?P<ending>{_ENDING_NUMBERS})|(?P<chord_start>\[)(?!")|\](?P<chord_end>{_LENGTH})'
    rf"|[zx](?P<rest>{_LENGTH})|[ZX](?P<measure_rest>\d{{0,9}})"
    r"|\((?P<tuplet>[2-9](?::\d{0,2}){0,2})|(?P<broken_rhythm>>{1,3}|<{1,3})|(?P<tie>-)|(?P<overlay>&)"
)
_PITCHES = dict(zip("CDEFGABcdefgab", (60, 62, 64, 65, 67, 69, 71, 72, 74, 76, 77, 79, 81, 83), strict=True))
_TUPLET_SPANS = {2: 3, 3: 2, 4: 3, 6: 2, 8: 3}  # For 5, 7 and 9 notes the span depends on the meter.
_DOUBLE_BARS = ("||", "|]", "[|")
_INVISIBLE_BAR = "[|]"
_MAX_PLAY_COUNT = 5
_MAX_CHORD_NOTES = 32
_CHARACTER_REPLACEMENTS = str.maketrans("♯♭\u2019\u2018\t\xa0", "#b''  ")  # as word processors write them


@dataclass
class Voice:
    """The events of one voice in written order, and the state that its next token depends on."""

    settings: Settings
    events: list[Event] = field(default_factory=list)
    accidentals: dict[object, int] = field(default_factory=dict)
    last_chord: Chord | None = None
    is_in_chord: bool = False
    chord_notes: list[Note] | None = None
    tuplet_ratio: float = 1
    tuplet_remaining: int = 0
    last_units: float = 0
    broken_rhythm: str = ""

    def add_chord(self, notes: list[Note], units: float) -> None:
        """Append notes or a rest of `units` unit note lengths, scaled by any tuplet or broken rhythm."""
        ticks = units * self.settings.unit_ticks
        if self.tuplet_remaining:
            ticks *= self.tuplet_ratio
            self.tuplet_remaining -= 1
        # The standard leaves a broken rhythm between unequal lengths undefined; those stay as written.
        if self.broken_rhythm and self.last_chord and units == self.last_units:
            short = 0.5 ** len(self.broken_rhythm)
            first, second = (2 - short, short) if self.broken_rhythm[0] == ">" else (short, 2 - short)
            self.last_chord.ticks *= first
            ticks *= second
        self.last_chord, self.last_units, self.broken_rhythm = Chord(notes, ticks), units, ""
        self.events.append(self.last_chord)

    def add_note(self, token: re.Match[str], accidental_scope: str) -> None:
        """Append the note in `token`. `accidental_scope` is "pitch", "octave" or "not"."""
        sign, letter, octave, length = token.group("accidental", "letter", "octave", "length")
        natural = _PITCHES[letter] + 12 * (octave.count("'") - octave.count(","))
        letter = letter.upper()
        scope = letter if accidental_scope == "pitch" else natural
        if sign:
            semitones = ACCIDENTAL_SEMITONES[sign]
            if accidental_scope != "not":
                self.accidentals[scope] = semitones
        else:
            semitones = self.accidentals.get(scope, self.settings.key.get(letter, 0))
        natural += self.settings.transposition
        note = Note(natural + semitones, natural, bool(sign))
        if self.chord_notes:  # A chord has the length of its first note.
            if len(self.chord_notes) < _MAX_CHORD_NOTES:
                self.chord_notes.append(note)
        else:
            notes = [note]
            self.add_chord(notes, _parse_length(length))
            self.chord_notes = notes if self.is_in_chord else None

    def end_chord(self, length: str = "") -> None:
        """Close an open chord, and multiply its duration by `length`, the text after its `]`."""
        if self.chord_notes and self.last_chord:
            self.last_chord.ticks *= _parse_length(length)
        self.is_in_chord, self.chord_notes = False, None

    def add_tie(self) -> None:
        """Tie the last note inside a chord's brackets, and otherwise all notes of the last chord."""
        notes = self.last_chord.notes if self.last_chord else []
        for note in notes[-1:] if self.is_in_chord else notes:
            note.is_tied = True

    def add_bar(self, bar: Bar) -> None:
        """Adjacent bar lines, such as `:|` and `[2` on the next line, become one."""
        self.end_chord()
        self.accidentals.clear()
        last_event = self.events[-1] if self.events else None
        if isinstance(last_event, Bar) and not last_event.ending_numbers:
            last_event.play_count = last_event.play_count or bar.play_count
            last_event.starts_repeat |= bar.starts_repeat
            last_event.is_double |= bar.is_double
            last_event.ending_numbers = bar.ending_numbers
        else:
            self.events.append(bar)

    def start_tuplet(self, text: str) -> None:
        """`p:q:r` puts p notes into the time of q, for the next r notes."""
        count, span, remaining = (int(number or 0) for number in f"{text}::".split(":")[:3])
        is_compound = self.settings.meter[0] in (6, 9, 12)
        span = span or _TUPLET_SPANS.get(count, 3 if is_compound else 2)
        self.tuplet_ratio, self.tuplet_remaining = span / count, remaining or count


class TuneParser:
    """Reads the lines of one tune into `voices`, which are in order of first appearance."""

    def __init__(self) -> None:
        self.voices: dict[str, Voice] = {}
        self.quarter_note_us: int | None = None
        self._defaults = Settings({})
        self._voice: Voice | None = None
        self._accidental_scope = "pitch"

    def parse(self, header: list[str], body: list[str]) -> None:
        """The first K: in `header` ends the tune's header proper. Without one, the tune is in C."""
        header, body = (
            [line.translate(_CHARACTER_REPLACEMENTS) for line in lines] for lines in (header, body)
        )
        key_end = next((index for index, line in enumerate(header, 1) if line[:2] == "K:"), len(header))
        for line in header[:key_end]:
            if line[:2] != "V:":
                self._parse_field(line)
        beat_count, beat_unit = self._defaults.meter
        if beat_count / beat_unit < 0.75 and not any(line[:2] == "L:" for line in header[:key_end]):
            self._defaults = replace(self._defaults, unit_ticks=WHOLE_NOTE_TICKS / 16)
        for line in header[:key_end]:
            if line[:2] == "V:":
                self._parse_field(line)
        self._voice = next(iter(self.voices.values()), None)
        for line in header[key_end:] + body:
            if line.startswith("%%") or FIELD.match(line):
                self._parse_field(line)
            else:
                self._parse_music(line)

    def _parse_field(self, line: str) -> None:
        """Apply the field or directive in `line` to the current voice, or to the tune's defaults."""
        label, value = line[0], line[2:].strip()
        if directive := ACCIDENTALS_DIRECTIVE.fullmatch(line):
            self._accidental_scope = directive["scope"] or "not"
        elif label == "Q" and (quarter_note_us := parse_tempo(value)):
            if self._voice and self._voice.events:
                self._voice.events.append(Tempo(quarter_note_us))
            else:
                self.quarter_note_us = quarter_note_us
        elif label in "KLMV":
            if label == "V":
                self._select_voice(value.partition(" ")[0])
            if self._voice:
                self._voice.settings = apply_field(self._voice.settings, label, value)
            else:
                self._defaults = apply_field(self._defaults, label, value)

    def _select_voice(self, voice_id: str) -> Voice:
        """Make the voice `voice_id` current, creating it if it is new, and return it."""
        if voice_id not in self.voices:
            if len(self.voices) == MAX_PARTS:
                raise InputError(f"a tune may have at most {MAX_PARTS} voices")
            self.voices[voice_id] = Voice(self._defaults)
        self._voice = self.voices[voice_id]
        return self._voice

    def _parse_music(self, line: str) -> None:
        """Parse the tokens and inline fields of the music `line`."""
        for token in _TOKEN.finditer(line):
            if token.lastgroup == "words":
                if token["field"]:
                    self._parse_field(token["field"])
            else:
                self._parse_token(token, self._voice or self._select_voice("1"))
        if self._voice and self._voice.events and isinstance(last_event := self._voice.events[-1], Bar):
            last_event.ends_line = True

    def _parse_token(self, token: re.Match[str], voice: Voice) -> None:
        """Apply `token`, a match of `_TOKEN`, to `voice`."""
        match token.lastgroup:
            case "note":
                voice.add_note(token, self._accidental_scope)
            case "bar":
                voice.add_bar(_parse_bar(token["sign"], token["numbers"] or ""))
            case "ending":
                voice.add_bar(_parse_bar("|", token["ending"]))
            case "rest" if not voice.is_in_chord:
                voice.add_chord([], _parse_length(token["rest"]))
            case "measure_rest":
                beat_count, beat_unit = voice.settings.meter
                measure_units = WHOLE_NOTE_TICKS * beat_count / beat_unit / voice.settings.unit_ticks
                voice.add_chord([], int(token["measure_rest"] or 1) * measure_units)
            case "chord_start":
                voice.is_in_chord = True
            case "chord_end":
                voice.end_chord(token["chord_end"])
            case "tuplet":
                voice.start_tuplet(token["tuplet"])
            case "broken_rhythm":
                voice.broken_rhythm = token[0]
            case "tie":
                voice.add_tie()
            case "overlay":
                voice.accidentals.clear()
                voice.events.append(Overlay())


def _parse_length(text: str) -> float:
    """Return the multiple of the unit note length that `text`, such as `3/2` or `//`, stands for."""
    if not text:
        return 1
    numerator, *denominators = text.split("/")
    length = float(int(numerator or 1) or 1)
    for denominator in denominators:
        length /= int(denominator or 2) or 1
    return length


def _parse_bar(sign: str, ending_text: str) -> Bar:
    """`ending_text` lists the passes of an ending that starts here, such as `1,3` or `1-3`."""
    if "|" not in sign:  # `::` is short for `:|:`.
        sign = f"{sign[: len(sign) // 2]}|:"
    colon_count = len(sign) - len(sign.lstrip(":"))
    ranges = (range(int(text[0]), int(text[-1]) + 1) for text in ending_text.split(",") if text)
    return Bar(
        play_count=colon_count and min(colon_count + 1, _MAX_PLAY_COUNT),
        starts_repeat=sign.endswith(":"),
        is_double=sign.startswith(_DOUBLE_BARS) and sign != _INVISIBLE_BAR,
        ending_numbers=frozenset(number for numbers in ranges for number in numbers),
    )
