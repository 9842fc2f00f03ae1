"""The repeats, endings and jumps of a MusicXML score."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from humdex.notation.scores.play_order import MeasureMarks

_ENDING_RANGE = re.compile(r"(\d{1,2})(?:\.?\s?[-\u2013]\s?(\d{1,2}))?")
# Some exporters write a jump only as text, without <sound>.
_DA_CAPO = re.compile(r"(d\.? ?c|da capo)\b", re.IGNORECASE)
_DAL_SEGNO = re.compile(r"(d\.? ?s|dal segno)\b", re.IGNORECASE)
_FINE = re.compile(r"fine\W*$", re.IGNORECASE)
_TO_CODA = re.compile(r"to coda\b", re.IGNORECASE)
_AL_CODA = re.compile(r"al coda\b", re.IGNORECASE)  # Beside "D.C." or "D.S.", it is part of that jump's text.


def read_marks(parts: Sequence[Element]) -> list[MeasureMarks]:
    """Return the marks of each measure index. A mark in any of `parts` applies to all of them."""
    marks = [MeasureMarks() for _ in range(max(map(len, parts)) + 1)]
    for part in parts:
        for index, measure in enumerate(part):
            for barline in measure.iterfind("barline"):
                _read_barline(barline, marks, index)
            _read_jumps(measure, marks[index])
    marks.pop()
    codas = [index for index, measure in enumerate(marks) if measure.is_coda]
    if len(codas) > 1 and not any(measure.is_to_coda for measure in marks):
        marks[codas[0]].is_to_coda = True  # The first of two coda signs means "To Coda".
    return marks


def _read_barline(barline: Element, marks: list[MeasureMarks], index: int) -> None:
    """A right barline is also the left barline of the next measure, and the converse."""
    location = barline.get("location")
    following = marks[index + 1 if location == "right" else index]
    preceding = marks[max(index - 1, 0) if location == "left" else index]
    for repeat in barline.iterfind("repeat"):
        if repeat.get("direction") == "forward":
            following.is_repeat_start = True
        else:
            times = repeat.get("times", "").strip()
            preceding.repeat_count = max(int(times[:9]), 1) if times.isdecimal() else 2
    for ending in barline.iterfind("ending"):
        if ending.get("type") == "start":
            marks[index].ending_numbers = frozenset(
                number
                for first, last in _ENDING_RANGE.findall(ending.get("number", ""))
                for number in range(int(first), int(last or first) + 1)
            )
        else:
            preceding.is_ending_stop = True


def _read_jumps(measure: Element, marks: MeasureMarks) -> None:
    """Add the segno, coda, fine, D.C. and D.S. marks of `measure` to `marks`."""
    sound = {name: value for element in measure.iter("sound") for name, value in element.items()}
    texts = [(words.text or "").strip() for words in measure.iter("words")]

    def has_text(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.match, texts))

    if "segno" in sound or measure.find(".//segno") is not None:
        marks.segno_label = sound.get("segno", marks.segno_label or "")
    if "dalsegno" in sound or has_text(_DAL_SEGNO):
        marks.dal_segno_label = sound.get("dalsegno", marks.dal_segno_label or "")
    marks.is_da_capo |= sound.get("dacapo") == "yes" or has_text(_DA_CAPO)
    marks.is_fine |= "fine" in sound or has_text(_FINE)
    marks.is_to_coda |= "tocoda" in sound or has_text(_TO_CODA) or (has_text(_AL_CODA) and not marks.is_jump)
    marks.is_coda |= "coda" in sound or measure.find(".//coda") is not None
