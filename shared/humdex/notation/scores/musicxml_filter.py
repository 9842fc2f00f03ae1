"""Reduce a MusicXML part to the elements that set pitch and time.

music21 then spends no time on engraving, and cannot fail on it. What it would misread (cue notes, arbitrary
microtones, a transposition that changes within a measure) is kept beside the part.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from music21 import duration, exceptions21
from music21.musicxml.xmlToM21 import musicXMLTypeToType

from humdex.core.errors import InputError
from humdex.notation.scores.timeline import check_duration

_MAX_BPM = 2000
_BPM = re.compile(r"\d{1,4}(\.\d+)?")
_METER = re.compile(r"[1-9]\d?/(1|2|4|8|16|32)")


class NoteDetails(NamedTuple):
    """`shift_semitones` is the sum of `<alter>` and the current `<transpose>`."""

    staff_number: int
    shift_semitones: float
    is_tie_start: bool


@dataclass
class FilteredPart:
    """`element` has one division per quarter note. `details` has an entry per pitch, in order."""

    element: Element
    details: list[NoteDetails]


def filter_part(part: Element) -> FilteredPart:
    """Return a reduced copy of `part`, whose children must all be measures."""
    filtered = FilteredPart(Element("part", id="P1"), [])
    divisions = 1.0
    transpositions: dict[int | None, float] = {}  # Semitones by staff number, or by None for all staves.
    staff_numbers = _assign_staves(part)
    for index, source in enumerate(part):
        measure = SubElement(filtered.element, "measure", number=str(index + 1))
        if not index:
            _add_text(SubElement(measure, "attributes"), "divisions", "1")
        for child in _join_chords(source):
            if child.tag == "attributes":
                divisions = _read_number(child, "divisions") or divisions
                _update_transpositions(child, transpositions)
                _add_meter(child, measure)
            elif child.tag in ("direction", "sound"):
                if 0 < (bpm := _read_bpm(child)) <= _MAX_BPM:
                    SubElement(measure, "sound", tempo=str(bpm))
            elif child.tag in ("note", "forward", "backup") and child.find("grace") is None:
                quarter_count = _read_number(child, "duration") / divisions or _read_type(
                    child, "type", "dot"
                )
                check_duration(quarter_count)
                if child.find("pitch") is not None and child.find("cue") is None:
                    element = _add_note(child, measure)
                    filtered.details.append(_read_details(child, staff_numbers[child], transpositions))
                elif child.tag == "backup":
                    element = SubElement(measure, "backup")
                elif child.find("chord") is None:
                    SubElement(element := SubElement(measure, "note"), "rest")
                else:
                    continue
                _add_text(element, "duration", str(quarter_count))
    return filtered


def _join_chords(measure: Element) -> Iterator[Element]:
    """Yield the children of `measure`, with each direction inside a chord moved after that chord.

    music21 ends a chord at any element that is not a note.
    """
    directions: list[Element] = []
    for child in measure:
        if child.tag in ("direction", "sound"):
            directions.append(child)
            continue
        if child.find("chord") is None:
            yield from directions
            directions.clear()
        yield child
    yield from directions


def _assign_staves(part: Element) -> dict[Element, int]:
    """Return the staff number of each note. A voice that crosses staves stays on the one where it began.

    A voice that restarts after a `<backup>` is a different voice with the same name, and keeps its `<staff>`.
    """
    first_staves: dict[str, int] = {}
    staff_numbers = {}
    for measure in part:
        seen_voices: set[str] = set()
        finished_voices = {""}
        for child in measure:
            if child.tag == "backup":
                finished_voices |= seen_voices
                seen_voices.clear()
            elif child.tag == "note":
                seen_voices.add(voice := child.findtext("voice", ""))
                number = int(_read_number(child, "staff")) or 1
                is_new_voice = voice in finished_voices
                staff_numbers[child] = number if is_new_voice else first_staves.setdefault(voice, number)
    return staff_numbers


def _add_note(source: Element, measure: Element) -> Element:
    """Append to `measure` a note with the step, octave and chord flag of `source`, and return it."""
    is_chord_member = source.find("chord") is not None
    if is_chord_member and len(measure) and measure[-1].find("rest") is not None:
        del measure[-1]  # The chord's first note is silent, so this one takes its position.
        is_chord_member = False
    note = SubElement(measure, "note")
    if is_chord_member:
        SubElement(note, "chord")
    pitch = SubElement(note, "pitch")
    for tag in ("step", "octave"):
        _add_text(pitch, tag, source.findtext(f"pitch/{tag}", "").strip())
    return note


def _read_details(source: Element, staff_number: int, transpositions: dict[int | None, float]) -> NoteDetails:
    """Return the staff, pitch shift and tie of the note `source`, given `transpositions` in semitones."""
    transposition = transpositions.get(staff_number, transpositions.get(None, 0))
    is_tie_start = any(
        tie.get("type") in ("start", "continue") for tie in source.iter() if tie.tag in ("tie", "tied")
    )
    shift_semitones = _read_number(source, "pitch/alter") + transposition
    return NoteDetails(staff_number, shift_semitones, is_tie_start)


def _update_transpositions(attributes: Element, transpositions: dict[int | None, float]) -> None:
    """Store each <transpose> of `attributes` in `transpositions`, by staff. None is all staves."""
    for transpose in attributes.iterfind("transpose"):
        if not (staff_number := transpose.get("number")):
            transpositions.clear()
        semitones = _read_number(transpose, "chromatic") + 12 * _read_number(transpose, "octave-change")
        transpositions[int(staff_number) if staff_number else None] = semitones


def _add_meter(attributes: Element, measure: Element) -> None:
    """Copy a simple time signature, from which music21 takes the length of an empty measure."""
    beats, beat_type = (attributes.findtext(f"time/{tag}", "").strip() for tag in ("beats", "beat-type"))
    if _METER.fullmatch(f"{beats}/{beat_type}"):
        time = SubElement(SubElement(measure, "attributes"), "time")
        _add_text(time, "beats", beats)
        _add_text(time, "beat-type", beat_type)


def _read_bpm(direction: Element) -> float:
    """Return quarter notes per minute from `<sound>`, or else from `<metronome>`, or else 0."""
    for sound in direction.iter("sound"):
        if number := _BPM.search(sound.get("tempo", "")):
            return float(number[0])
    for metronome in direction.iter("metronome"):
        if number := _BPM.search(metronome.findtext("per-minute", "")):
            return float(number[0]) * _read_type(metronome, "beat-unit", "beat-unit-dot")
    return 0


def _read_type(parent: Element, type_tag: str, dot_tag: str) -> float:
    """Return the length in quarter notes of a note type such as "half", or 0 if there is none."""
    try:
        note_type = musicXMLTypeToType(parent.findtext(type_tag, "").strip())
    except exceptions21.Music21Exception:
        return 0
    return float(duration.convertTypeToQuarterLength(note_type, len(parent.findall(dot_tag)[:4])))


def _read_number(parent: Element, path: str) -> float:
    """Return the number at `path`, or 0 if the element is missing or empty."""
    text = parent.findtext(path, "").strip()
    try:
        return float(text or 0)
    except ValueError:
        raise InputError(f"the MusicXML element <{path}> must be a number, not {text[:20]!r}") from None


def _add_text(parent: Element, tag: str, text: str) -> None:
    SubElement(parent, tag).text = text
