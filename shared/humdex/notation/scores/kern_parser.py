"""Parse one piece of a Humdrum **kern file into a tune."""

import html
import re
from fractions import Fraction

from humdex.core.errors import InputError
from humdex.core.limits import MAX_TEXT_CHARS
from humdex.melody.line import Tune
from humdex.notation.kern import KERN_HEADER, KERN_TERMINATOR
from humdex.notation.score import ScoreMetadata, build_tune
from humdex.notation.scores.kern_spines import KernPiece, parse_spines
from humdex.notation.scores.play_order import MeasureMarks, check_measure_count, compute_play_order
from humdex.notation.scores.timeline import render_parts

EXTRACTOR = "kern-2"  # Versioned like `EXTRACTOR` in notation/abc.py.

_REFERENCE = re.compile(r"^!!!([A-Z]{3})[^:\n]*:(.*)", re.MULTILINE)
_REPEAT_END = re.compile(r":[|!]|::")
_REPEAT_START = re.compile(r"[|!:]:")


def parse_piece(text: str) -> Tune:
    """Parse `text`, one kern piece, with repeats expanded. Raises `InputError` if it is invalid."""
    start, end = KERN_HEADER.search(text), KERN_TERMINATOR.search(text)
    if not (start and end and start.start() < end.start()):
        raise InputError("the piece has no **kern column")
    lines = text[start.start() : end.end()].split("\n")
    piece = parse_spines([re.split("\t+", line) for line in lines if line[0] != "!"])
    references = _REFERENCE.findall(text)

    def get_values(*codes: str) -> list[str]:
        """Return the values of the reference records with these `codes`, in that order."""
        return [
            html.unescape(value[:MAX_TEXT_CHARS])
            for code in codes
            for key, value in references
            if key == code
        ]

    metadata = ScoreMetadata(
        titles=get_values("OTL", "OTP", "OTA", "OPR"),
        composers=get_values("COM"),
        types=get_values("AGN"),
        has_tempo=bool(piece.tempos_bpm),
    )
    boundaries, play_order = _expand_sections(piece) or _expand_repeat_signs(piece)
    return build_tune(
        render_parts(piece.staves, boundaries, play_order, piece.tempos_bpm), EXTRACTOR, metadata
    )


def _expand_sections(piece: KernPiece) -> tuple[list[Fraction], list[int]] | None:
    """Return segment boundaries and a play order from a valid expansion list, such as `*>[A,A,B]`."""
    expansion = next((token for _, token in piece.markers if token.startswith("*>[")), None)
    labels = [(position, token[2:]) for position, token in piece.markers if re.match(r"\*>[^\[]+$", token)]
    indices = {label: index for index, (_, label) in enumerate(labels, 1)}
    names = [name.strip() for name in expansion[3:].rstrip("]").split(",")] if expansion else []
    if not names or not set(names) <= indices.keys():
        return None
    check_measure_count(len(names))
    # Segment 0 is the music before the first label.
    return [Fraction(0), *(position for position, _ in labels), piece.length], [
        0,
        *map(indices.__getitem__, names),
    ]


def _expand_repeat_signs(piece: KernPiece) -> tuple[list[Fraction], list[int]]:
    """Return segment boundaries and a play order from the repeat signs in the barlines."""
    boundaries, marks = [Fraction(0)], [MeasureMarks()]
    for position, token in piece.markers:
        if token.startswith("=") and ":" in token:
            marks[-1].repeat_count = 2 if _REPEAT_END.search(token) else 0
            marks.append(MeasureMarks(is_repeat_start=bool(_REPEAT_START.search(token))))
            boundaries.append(position)
    return [*boundaries, piece.length], compute_play_order(marks)
