"""Parsing of the ABC fields that set pitch and time: K:, V:, L:, M:, Q: and I:."""

import re
from dataclasses import dataclass, replace

from humdex.core.errors import InputError

WHOLE_NOTE_TICKS = 4 * 480
ACCIDENTAL_SEMITONES = {"^^": 2, "^": 1, "=": 0, "_": -1, "__": -2}
ACCIDENTALS_DIRECTIVE = re.compile(
    r"(?:%%|I: *)(?:propagate-accidentals +(?P<scope>not|octave|pitch)|MIDI +nobarlines)"
)

_SHARP_ORDER = "FCGDAEB"
_SIGN_FIFTHS = {"": 0, "#": 7, "b": -7, "s": -7}  # "Es" and "As" are German for E flat and A flat.
_MODE_FIFTHS = {"lyd": 1, "mix": -1, "dor": -2, "m": -3, "min": -3, "aeo": -3, "phr": -4, "loc": -5}
_CLEF_NAMES = "treble|bass|baritone|tenor|alto|mezzo|soprano|perc"
_KEY = re.compile(
    rf"(?!{_CLEF_NAMES}|exp|[a-z]+ *=(?![a-g]\b))(?P<tonic>[A-Ga-g])(?P<sign>[#b]|(?<=[AE])s\b|) *"
    r"(?P<mode>(?i:maj|min|ion|dor|phr|lyd|mix|aeo|loc|m(?![a-z])))?"
)
_KEYLESS = re.compile(rf"none|H[Pp]|exp|{_CLEF_NAMES}|[\^_=]|[a-z]+ *=")
_KEY_ACCIDENTAL = re.compile(r"(\^\^?|__?|=)([A-Ga-g])")
_PROPERTY = re.compile(r'\b([a-z]{2,12}) ?= ?("[^"]*"|\S+)')
_CLEF = re.compile(rf"\b(?:{_CLEF_NAMES})\d?([+-]8)?")
_SIGNED_INTEGER = re.compile(r"[+-]?\d{1,2}")
_FRACTION = re.compile(r"([1-9]\d{0,3})(?: ?/ ?([1-9]\d{0,3}))?")
_METER = re.compile(r"\(?(\d{1,3}(?:\+\d{1,3}){0,15})\)? ?/ ?([1-9]\d{0,2})")
_TEMPO = re.compile(r'(?:"[^"]*"\s*)?((?:[1-9]\d?/[1-9]\d? *){1,4})= *([1-9]\d{0,3})')


@dataclass(frozen=True)
class Settings:
    """What the fields so far have set for one voice. `key` maps note letters to semitones."""

    key: dict[str, int]
    meter: tuple[int, int] = (4, 4)
    unit_ticks: float = WHOLE_NOTE_TICKS / 8
    name: str = ""
    clef_octaves: int = 0
    octaves: int = 0
    semitones: int = 0

    @property
    def transposition(self) -> int:
        """In semitones. An `octave=` beside a clef such as `treble-8` restates that clef's shift."""
        return 12 * (self.octaves or self.clef_octaves) + self.semitones


def apply_field(settings: Settings, label: str, value: str) -> Settings:
    """Return `settings` as the field `label:value` changes them. An unknown key raises `InputError`."""
    if label == "K":
        return _apply_properties(replace(settings, key=_parse_key(value, settings.key)), value)
    if label == "V":
        return _apply_properties(settings, value.partition(" ")[2])
    if label == "M":
        return replace(settings, meter=_parse_meter(value))
    if label == "L" and (length := _FRACTION.match(value)):
        return replace(settings, unit_ticks=WHOLE_NOTE_TICKS * int(length[1]) / int(length[2] or 1))
    return settings


def parse_tempo(value: str) -> int | None:
    """Return the microseconds per quarter note of a Q: field, or None if it does not name its beat."""
    if not (tempo := _TEMPO.match(value)):
        return None
    beat = sum(int(numerator) / int(denominator) for numerator, denominator in _FRACTION.findall(tempo[1]))
    return int(60e6 / (4 * beat * int(tempo[2])))


def _parse_meter(value: str) -> tuple[int, int]:
    """Return the numerator and denominator of the M: field `value`, 4/4 by default."""
    if meter := _METER.match(value):
        return sum(map(int, meter[1].split("+"))), int(meter[2])
    return (2, 2) if value.startswith("C|") else (4, 4)


def _parse_key(value: str, current_key: dict[str, int]) -> dict[str, int]:
    """A field that has only a clef or properties keeps `current_key`."""
    if key_match := _KEY.match(value):
        fifths = _SHARP_ORDER.index(key_match["tonic"].upper()) - 1 + _SIGN_FIFTHS[key_match["sign"]]
        fifths += _MODE_FIFTHS.get((key_match["mode"] or "").lower(), 0)
        key = {letter: (fifths - index + 6) // 7 for index, letter in enumerate(_SHARP_ORDER)}
    elif not value or value.startswith("none"):
        key = {}
    elif value.startswith(("HP", "Hp")):  # Highland pipes
        key = {"F": 1, "C": 1}
    elif _KEYLESS.match(value):
        key = current_key
    else:
        raise InputError(f"cannot parse the key, {f'K:{value}'[:20]!r}")
    words = value[key_match.end() if key_match else 0 :].split()
    accidentals = _KEY_ACCIDENTAL.findall("".join(word for word in words if word[0] in "^_="))
    explicit_accidentals = {letter.upper(): ACCIDENTAL_SEMITONES[sign] for sign, letter in accidentals}
    return explicit_accidentals if "exp" in words else key | explicit_accidentals


def _apply_properties(settings: Settings, text: str) -> Settings:
    """Apply a clef and the `name=value` pairs of a K: or V: field."""
    properties = dict(_PROPERTY.findall(text))
    if clef := _CLEF.search(f"{properties.get('clef', '')} {_PROPERTY.sub('', text)}"):
        settings = replace(settings, clef_octaves=int(clef[1] or 0) // 8)
    if octaves := _SIGNED_INTEGER.match(properties.get("octave", "")):
        settings = replace(settings, octaves=int(octaves[0]))
    if semitones := _SIGNED_INTEGER.match(properties.get("transpose", properties.get("t", ""))):
        settings = replace(settings, semitones=int(semitones[0]))
    name = properties.get("name", properties.get("nm", "")).strip('"')
    return replace(settings, name=settings.name or name)
