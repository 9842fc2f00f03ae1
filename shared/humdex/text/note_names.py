"""Conversion of conventional note names, such as F#, Bb and G4, to ABC."""

import re
from itertools import pairwise

_NOTE_NAME = re.compile(r"(?P<letter>[A-Ha-hz])(?P<sign>[#♭♮b]?)(?P<marks>[,']*)(?P<length>\d*+/?\d*+)")
_NOTE_WITH_ACCIDENTAL = re.compile(r"(?P<letter>[A-Ga-g])(?P<marks>[,']*)(?P<sign>[#♭♮])")
_FLAT = re.compile(r"(?<!\S)([A-G])b\b")
_ABC_ACCIDENTALS = {"#": "^", "b": "_", "♭": "_", "♮": "=", "": ""}
_PUNCTUATION = re.compile(r"[;.…()\[\]!?\u201c\u201d]|(?<=\s)[-/]|(?<=\d),|(?<=[,/])(?=[A-Ha-h])|\sx\d$")
_SEPARATOR = re.compile(r"(\s+|-|(?<!:):*+\|[|:]*)")
_OCTAVE_MARKS = dict(zip("234567", (",,", ",", "", "'", "''", "'''"), strict=True))
_GERMAN_LETTERS = {"H": "B", "h": "b", "B": "_B", "b": "_b"}
_SCALE = "CDEFGABcdefgab"
_SCALE_STEPS = 7

_NoteName = dict[str, str]  # The groups of `_NOTE_NAME`.


def convert_note_names(music: str, *, has_header: bool) -> str:
    """Return `music` as ABC. `has_header` says whether ABC fields preceded it.

    Unless every token is one note name, `music` is already ABC, and only an accidental that follows its
    note is moved.
    """
    unpunctuated = _PUNCTUATION.sub(" ", music)
    letter_group_count = len(re.findall("[A-Ha-h]+", unpunctuated))
    if 2 * unpunctuated.count("-") > letter_group_count:  # Too many hyphens to be ties.
        unpunctuated = unpunctuated.replace("-", " ")
    tokens = _SEPARATOR.split(unpunctuated)
    matches = [_NOTE_NAME.fullmatch(token) for token in tokens[::2] if token]
    names = [name.groupdict() for name in matches if name]
    is_abc_like = has_header or "|" in music  # In ABC, "ab" is two notes.
    if len(names) < len(matches) or any(
        is_abc_like and name["sign"] == "b" and name["letter"].islower() for name in names
    ):
        if not (is_abc_like or re.search("[_^=]", music)):
            music = _FLAT.sub(r"\1♭", music)
        return _NOTE_WITH_ACCIDENTAL.sub(
            lambda name: _ABC_ACCIDENTALS[name["sign"]] + name["letter"] + name["marks"], music
        )
    abc_notes = iter(_format_abc_notes(names, is_abc_like))
    tokens[::2] = [token and next(abc_notes) for token in tokens[::2]]
    return "".join(tokens)


def _format_abc_notes(names: list[_NoteName], is_abc_like: bool) -> list[str]:
    """Return the ABC token of each of `names`. With an H among them, the letters are German."""
    if _has_octave_numbers(names, is_abc_like):
        names = [
            name | {"letter": name["letter"].upper(), "marks": _OCTAVE_MARKS[name["length"]], "length": ""}
            for name in names
        ]
    else:  # A comma lowers the octave, unless the intervals are smaller with commas read as separators.
        unmarked = [name | {"marks": name["marks"].replace(",", "")} for name in names]
        names = min(names, unmarked, key=_sum_interval_sizes)
    letters = _GERMAN_LETTERS if any(name["letter"] in "Hh" for name in names) else {}
    return [
        _ABC_ACCIDENTALS[name["sign"]]
        + letters.get(name["letter"], name["letter"])
        + name["marks"]
        + name["length"]
        for name in names
    ]


def _has_octave_numbers(names: list[_NoteName], is_abc_like: bool) -> bool:
    """Return whether the digits in `names` are octaves, not ABC note lengths.

    Every note must have one, and their values must be consecutive. If `is_abc_like`, they must include 5,
    which is an unlikely length.
    """
    if not (names and all(name["length"] in _OCTAVE_MARKS and name["letter"] != "z" for name in names)):
        return False
    numbers = {int(name["length"]) for name in names}
    is_one_case = len({name["letter"].isupper() for name in names}) == 1
    are_consecutive = len(numbers) == max(numbers) - min(numbers) + 1
    return is_one_case and are_consecutive and (5 in numbers or not is_abc_like)


def _sum_interval_sizes(names: list[_NoteName]) -> int:
    """Return the sum of the absolute intervals between consecutive `names`, in diatonic steps."""
    steps = [
        _SCALE.index(name["letter"]) + _SCALE_STEPS * (name["marks"].count("'") - name["marks"].count(","))
        for name in names
        if name["letter"] in _SCALE
    ]
    return sum(abs(later - earlier) for earlier, later in pairwise(steps))
