"""Parse a MusicXML file into a tune. music21 places the notes by `<duration>`, not by their engraving."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate, zip_longest
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from music21 import chord, note, stream, tempo
from music21.musicxml.xmlToM21 import MusicXMLImporter

from humdex.core.errors import InputError
from humdex.melody.line import Tune
from humdex.notation.score import build_tune
from humdex.notation.scores.musicxml_document import parse_document
from humdex.notation.scores.musicxml_filter import NoteDetails, filter_part
from humdex.notation.scores.musicxml_marks import read_marks
from humdex.notation.scores.musicxml_metadata import read_metadata
from humdex.notation.scores.play_order import compute_play_order
from humdex.notation.scores.timeline import Staff, WrittenNote, check_staff_count, render_parts

EXTRACTOR = "musicxml-2"  # Versioned like `EXTRACTOR` in notation/abc.py.
MAX_EVENTS = 150_000  # A 16 MiB export has about 50,000.

_EVENT_TAGS = ("measure", "note", "forward", "sound", "time")


class _Measure(NamedTuple):
    """One measure of one part. Positions are in quarter notes from its start."""

    length: Fraction
    notes: list[tuple[int, WrittenNote]]
    """Each with its staff number."""
    tempos_bpm: dict[Fraction, float]


def parse_musicxml(data: bytes) -> Tune:
    """Parse `data`, plain or compressed MusicXML, with repeats expanded. Raises `InputError`."""
    score = parse_document(data)
    if score.find("part/measure/note/pitch") is None:
        raise InputError("the MusicXML score has no notes with a pitch")
    parts = score.findall("part")
    check_staff_count(len(parts))
    _check_event_count(sum(element.tag in _EVENT_TAGS for element in score.iter()))
    for part in parts:
        part[:] = part.findall("measure")
    marks = read_marks(parts)
    play_order = compute_play_order(marks)
    measures_by_part = [_parse_part(part) for part in parts]
    lengths = (_get_shared_length(list(filter(None, column))) for column in zip_longest(*measures_by_part))
    boundaries = list(accumulate(lengths, initial=Fraction(0)))
    definitions = {element.get("id"): element for element in score.iterfind("part-list/score-part")}
    staves: list[Staff] = []
    tempos_bpm: dict[Fraction, float] = {}
    for part, measures in zip(parts, measures_by_part, strict=True):
        notes_by_staff = defaultdict(list)
        for start, measure in zip(boundaries, measures, strict=False):
            tempos_bpm |= {start + position: bpm for position, bpm in measure.tempos_bpm.items()}
            for staff_number, written_note in measure.notes:
                notes_by_staff[staff_number].append(written_note._replace(onset=start + written_note.onset))
        if {sign.text for sign in part.iterfind("measure/attributes/clef/sign")} != {"percussion"}:
            name, program = _read_instrument(definitions.get(part.get("id"), Element("score-part")))
            staves += (Staff(name, program, notes) for _, notes in sorted(notes_by_staff.items()))
    metadata = read_metadata(score, has_tempo=bool(tempos_bpm))
    return build_tune(render_parts(staves, boundaries, play_order, tempos_bpm), EXTRACTOR, metadata)


def _check_event_count(event_count: int) -> None:
    if event_count > MAX_EVENTS:
        raise InputError(f"a MusicXML score may have at most {MAX_EVENTS:,} notes, rests and measures")


def _parse_part(part: Element) -> list[_Measure]:
    """Parse one part at a time, so that only its music21 objects are in memory."""
    filtered = filter_part(part)
    root = Element("score-partwise")
    SubElement(SubElement(root, "part-list"), "score-part", filtered.element.attrib)
    root.append(filtered.element)
    importer = MusicXMLImporter()
    importer.xmlRootToScore(root, importer.stream)
    parsed = importer.stream.parts[0].getElementsByClass(stream.Measure)
    details = iter(filtered.details)
    measures = [_convert_measure(measure, details) for measure in parsed]
    _fill_measure_repeats(part, measures)
    return measures


def _convert_measure(measure: stream.Measure, details: Iterator[NoteDetails]) -> _Measure:
    """Consume an item of `details` for each pitch, in the order in which music21 inserted them."""
    converted = _Measure(Fraction(measure.highestTime), [], {})
    for element in sorted(measure.elements, key=lambda element: element.sortTuple(measure).insertIndex):
        onset = Fraction(measure.elementOffset(element))
        if isinstance(element, tempo.MetronomeMark) and (bpm := element.getQuarterBPM()):
            converted.tempos_bpm[onset] = bpm
        elif isinstance(element, note.Note | chord.Chord):
            for member in element.notes if isinstance(element, chord.Chord) else [element]:
                staff_number, shift_semitones, is_tie_start = next(details)
                pitch = member.pitch.ps + shift_semitones
                written_note = WrittenNote(onset, Fraction(member.quarterLength), pitch, is_tie_start)
                converted.notes.append((staff_number, written_note))
    return converted


def _fill_measure_repeats(part: Element, measures: list[_Measure]) -> None:
    """Copy the repeated notes into each `<measure-repeat>` measure that the exporter left empty."""
    period = copied_count = 0
    for index, source in enumerate(part):
        for sign in source.iterfind("attributes/measure-style/measure-repeat"):
            text = (sign.text or "").strip()
            period = (int(text) if text.isdecimal() else 1) if sign.get("type") == "start" else 0
        if 0 < period <= index and not measures[index].notes:
            measures[index] = measures[index - period]._replace(tempos_bpm=measures[index].tempos_bpm)
            _check_event_count(copied_count := copied_count + len(measures[index].notes))


def _get_shared_length(measures: list[_Measure]) -> Fraction:
    """Return the length of simultaneous `measures`. A whole-measure rest often has a nominal duration."""
    return max(measure.length for measure in [measure for measure in measures if measure.notes] or measures)


def _read_instrument(definition: Element) -> tuple[str, int]:
    """Return the name and the General MIDI program, counted from 0, of a `<score-part>`."""
    program = definition.findtext("midi-instrument/midi-program", "").strip()
    return definition.findtext("part-name", ""), int(program) - 1 if program.isdecimal() else 0
