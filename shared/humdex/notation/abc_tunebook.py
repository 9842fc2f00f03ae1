"""Split an ABC file into tunes, and separate their music lines from prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from humdex.core.limits import MAX_TEXT_CHARS
from humdex.notation.abc_fields import ACCIDENTALS_DIRECTIVE
from humdex.text.abc_syntax import COMMENT, FIELD, NON_NOTE_TEXT
from humdex.text.encoding import decode_ascii_head

_ABC_SIGNATURE = re.compile(
    r"^[ \t]*(%abc|(X:[ \t]*\d+|L:[ \t]*1/\d+)[ \t]*(%.*)?\n(.*\n){0,29}[ \t]*[TMLK]:)", re.MULTILINE
)
_AFTER_KEY = re.compile(r"^[ \t]*K:[ \t]*(?:[A-Ga-g]|none).*((?:\n.*){1,10})", re.MULTILINE)
_CHORD = re.compile(r"[A-G][#b]?(add\d+|aug|[5679]|1[13])?(/[A-G][#b]?)?|x?\d|[/.-]*")
_PROSE = re.compile(r"[h-tw]")  # No note, rest or usual ornament has these letters.
_REMARK = re.compile(r"([A-Z][a-z]{2}|D\.[CS]\.)[^|]*")  # such as "Page 2"
# The order of a tune's parts, such as "AABB" or "(AB)x2 C". It may follow the tune without a P: label.
_PART_ORDER = re.compile(r"(?=.*B)\(?A(?:[ ,.()-]|[A-H]|x\d|\dx){2,60}")
_DOUBLED_PART_ORDER = re.compile(r"AA ?BB(?: ?[A-H]){0,20}", re.IGNORECASE)
# The syntax of P:, such as "A2B2" or "(AB)3"
_COUNTED_PART_ORDER = re.compile(r"(?=.*B)\(?A[A-H\d .()]{2,60}")
_FILE_BOUNDARY = re.compile(r"(?<=\S)(?=X: ?\d+$)")  # The previous concatenated file had no final newline.
_INHERITED_FIELDS = ("C:", "L:", "M:", "R:", "%%")
_FINAL_BAR = "|]"
_CLOSING_BARS = ("|]", "||", ":|")
# The more clearly a bar line ends the tune, the more lines after it are text.
_TEXT_AFTER_BARS = (
    (("|", _FINAL_BAR), _DOUBLED_PART_ORDER),
    (_CLOSING_BARS, _PART_ORDER),
    (_FINAL_BAR, _COUNTED_PART_ORDER),
)


@dataclass
class TuneSource:
    """The source lines of one tune. `is_numbered` means that it has X:. `labels` are its field letters."""

    line_number: int
    is_numbered: bool = False
    header: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    labels: set[str] = field(default_factory=set)

    def add_field(self, line: str) -> None:
        """Append the field `line` to the header, or to the body once that has started."""
        (self.body or self.header).append(line)
        self.labels.add(line[0])

    def ends_with_bar(self, bars: str | tuple[str, ...]) -> bool:
        """Return whether the last body line ends with one of `bars`."""
        return bool(self.body) and self.body[-1].endswith(bars)


def is_abc(head: bytes) -> bool:
    """Return whether `head`, a file's first bytes, is ABC. A chord sheet with a key and bars is not."""
    text = "\n".join(decode_ascii_head(head).splitlines())
    lines = (line for block in _AFTER_KEY.findall(text) for line in block.splitlines())
    return bool(_ABC_SIGNATURE.search(text)) or any(
        _is_music(line, requires_bar=True) and not all(map(_CHORD.fullmatch, re.split(r"[\s|:\]]+", line)))
        for line in map(partial(COMMENT.sub, ""), lines)
    )


def split_tunebook(text: str) -> Iterator[tuple[str, TuneSource]]:
    """Yield an error label and the source of each tune in `text`, with inherited file header fields."""
    inherited_fields: list[str] = []
    for index, entry in enumerate(_split_entries(text)):
        if entry.is_numbered or entry.body:
            _remove_trailing_text(entry.body)
            tune_labels = {line[:2] for line in entry.header} - {"%%"}
            entry.header[:0] = (line for line in inherited_fields if line[:2] not in tune_labels)
            yield f"ABC tune on line {entry.line_number}", entry
        elif index == 0:
            # Each tune parses these again, so their length is limited.
            fields = (
                line[: 2 * MAX_TEXT_CHARS] for line in entry.header if line.startswith(_INHERITED_FIELDS)
            )
            inherited_fields = list({line[:2]: line for line in fields}.values())


def _remove_trailing_text(body: list[str]) -> None:
    """Delete the lines after the last bar line that are text, although their letters could be notes."""
    music_indices = [index for index, line in enumerate(body) if line[0] != "%" and not FIELD.match(line)]
    trailing_indices = list(takewhile(lambda index: "|" not in body[index], reversed(music_indices)))
    if len(trailing_indices) == len(music_indices):
        return
    last_barred_line = body[music_indices[-len(trailing_indices) - 1]]
    patterns = [pattern for bars, pattern in _TEXT_AFTER_BARS if last_barred_line.endswith(bars)]
    for index in trailing_indices:
        if any(pattern.fullmatch(body[index]) for pattern in patterns):
            body[index] = ""
    body[:] = filter(None, body)


def _split_entries(text: str) -> Iterator[TuneSource]:
    """Yield the file header of `text`, and then its tunes.

    In the standard, a tune runs from X: to an empty line, but real files omit X: and have extra empty lines.
    Fields after notes therefore go to `pending_entry`, until the next notes show whether they start a new
    tune.
    """
    entry, pending_entry, follows_empty_line, is_finished = TuneSource(1), None, False, False
    for line_number, line in _join_continuations(_split_lines(text)):
        if not line:
            follows_empty_line = bool(entry.body)
        elif line[0] == "X" and FIELD.match(line):
            yield entry
            entry, pending_entry, follows_empty_line, is_finished = (
                TuneSource(line_number, is_numbered=True),
                None,
                False,
                False,
            )
        elif line[0] == "%" or FIELD.match(line):
            if (
                line[0] == "T" and pending_entry and pending_entry.labels >= {"T", "K"}
            ):  # The pending tune had no notes.
                pending_entry = None
            if entry.body and not pending_entry and line[0] in ("TKMLRC" if follows_empty_line else "T"):
                pending_entry = TuneSource(line_number)
            is_finished &= line[0] not in "VP"  # A further voice or part
            (pending_entry if pending_entry and line[0] != "W" else entry).add_field(line)
        elif not _is_music(line, requires_bar=_may_be_prose(entry, pending_entry, follows_empty_line)):
            is_finished |= follows_empty_line and entry.ends_with_bar(
                _FINAL_BAR
            )  # Earlier text may name a part.
        elif pending_entry and _is_new_tune(pending_entry, entry, follows_empty_line):
            yield entry
            entry, pending_entry, follows_empty_line, is_finished = pending_entry, None, False, False
            entry.body.append(line)
        elif (entry.is_numbered or entry.body or "K" in entry.labels) and not (
            is_finished or (entry.ends_with_bar(_CLOSING_BARS) and _REMARK.fullmatch(line))
        ):
            entry.body += [*(pending_entry.header if pending_entry else ()), line]
            pending_entry, follows_empty_line = None, False
    yield entry


def _split_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the lines of `text` with their line numbers, without comments and text blocks."""
    is_in_text = False
    for line_number, raw_line in enumerate(re.split(r"\r\n?|\n", text), 1):
        raw_line = raw_line.replace("\ufeff", "").strip()  # Tunebooks are often concatenated files.
        is_in_text = raw_line.startswith("%%begintext") or (
            is_in_text and not raw_line.startswith(("%%endtext", "X:"))
        )
        directive = ACCIDENTALS_DIRECTIVE.match(raw_line)
        line = f"%%{directive[0][2:].strip()}" if directive else COMMENT.sub("", raw_line).rstrip()
        if (line or not raw_line) and not is_in_text:
            yield from ((line_number, part) for part in _FILE_BOUNDARY.split(line))


def _join_continuations(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Append the text of each `+:` line to the field before it."""
    first_number, pieces = 0, list[str]()
    for line_number, line in lines:
        if line.startswith("+:") and pieces and FIELD.match(pieces[0]):
            pieces.append(line[2:].strip())
            continue
        if pieces:
            yield first_number, " ".join(pieces)
        first_number, pieces = line_number, [line]
    if pieces:
        yield first_number, " ".join(pieces)


def _may_be_prose(entry: TuneSource, pending_entry: TuneSource | None, follows_empty_line: bool) -> bool:
    """Return whether the next line may be prose: in a header or after an empty line, but not after K:."""
    if not entry.body:
        return "K" not in entry.labels
    return follows_empty_line and not (pending_entry and "K" in pending_entry.labels)


def _is_new_tune(pending_entry: TuneSource, entry: TuneSource, follows_empty_line: bool) -> bool:
    """Return whether `pending_entry` starts a new tune. A part of `entry` may also have T: and K:."""
    indicators = follows_empty_line, "K" in pending_entry.labels, not entry.is_numbered
    return "T" in pending_entry.labels and (
        sum(indicators) > 1 or (follows_empty_line and entry.ends_with_bar(_FINAL_BAR))
    )


def _is_music(line: str, *, requires_bar: bool) -> bool:
    """Return whether `line` has a bar line or no prose letters. `requires_bar` requires both."""
    indicators = "|" in line, not _PROSE.search(NON_NOTE_TEXT.sub("", line))
    return all(indicators) if requires_bar else any(indicators)
