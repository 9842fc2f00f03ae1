"""Read the tunes of an ABC tunebook (standard 2.1) with their metadata."""

import html
import re
import time
import unicodedata

from humdex.core.errors import InputError
from humdex.core.limits import MAX_ABC_TUNE_CHARS, MAX_NOTATION_TOTAL_S, MAX_TEXT_CHARS, MAX_TUNEBOOK_CPU_S
from humdex.melody.line import Tune
from humdex.notation.abc_parser import TuneParser
from humdex.notation.abc_playback import play_tune
from humdex.notation.abc_tunebook import TuneSource, split_tunebook
from humdex.notation.score import ScoreMetadata, build_tune
from humdex.notation.tune_collection import parse_tunes
from humdex.text.encoding import decode_declared, decode_text

EXTRACTOR = "abc-2"  # For a better parser, increment this and list the old name in extraction_queries.py.

_CHARSET = re.compile(rb"(?:%%|I: ?)abc-charset[ \t]+([\w-]{1,40})")
_ACCENTS = dict(
    zip("`'^~\",couvH", "\u0300\u0301\u0302\u0303\u0308\u0327\u0327\u030a\u0306\u030c\u030b", strict=True)
)
_LETTERS = {"ss": "ß", "ae": "æ", "AE": "Æ", "oe": "œ", "OE": "Œ", "aa": "å", "AA": "Å", "/o": "ø", "/O": "Ø"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[\\%&]|.[A-Za-z])")
_SYLLABLE_BREAK = re.compile(r"\\?-[\s_*|-]*|[_*|]|\\$")


class _TunebookBudget:
    """The limits on a whole tunebook: the CPU time spent on it, and the duration of its melodies."""

    def __init__(self) -> None:
        self._deadline = time.thread_time() + MAX_TUNEBOOK_CPU_S
        self._duration_s = 0.0

    def check_limits(self) -> None:
        """Raise `InputError` if the CPU time or the total melody duration exceeds its limit."""
        if time.thread_time() > self._deadline:
            raise InputError(f"reading the tunebook took over {MAX_TUNEBOOK_CPU_S} s of CPU time: split it")
        if self._duration_s > MAX_NOTATION_TOTAL_S:
            raise InputError(
                f"the tunebook's melodies last over {MAX_NOTATION_TOTAL_S // 3600:,} hours in all: split it"
            )

    def read_tune(self, entry: TuneSource) -> Tune:
        """Parse `entry` and add the duration of its lines to the total."""
        self.check_limits()
        tune = _read_tune(entry)
        self._duration_s += sum(line.melody.duration_s for line in tune.lines)
        return tune


def read_abc(data: bytes, is_query: bool = False) -> list[Tune | InputError]:
    """Return each tune, or its error. A tunebook beyond a limit on its total raises `InputError`."""
    budget = _TunebookBudget()
    tunes = parse_tunes(split_tunebook(_decode_tunebook(data)), budget.read_tune, is_query=is_query)
    budget.check_limits()
    return tunes or [InputError("the ABC file has no tune: each needs a K: line, and notes after it")]


def _decode_tunebook(data: bytes) -> str:
    """Decode with the `abc-charset` that the file declares, unless an editor has saved it as Unicode."""
    declaration = _CHARSET.search(data)
    if not declaration or data.isascii():
        return decode_text(data)
    try:
        return decode_declared(data, declaration[1].decode())
    except LookupError:
        raise InputError(f"unknown abc-charset {declaration[1].decode()!r}: save the file as UTF-8") from None


def _read_tune(entry: TuneSource) -> Tune:
    """Parse `entry` into a tune. Raises `InputError` if it is invalid or exceeds a limit."""
    if not entry.body:
        raise InputError("the tune has no notes")
    lines = entry.header + entry.body
    if sum(map(len, lines)) > MAX_ABC_TUNE_CHARS:
        raise InputError(f"a tune may have at most {MAX_ABC_TUNE_CHARS:,} characters")
    parser = TuneParser()
    parser.parse(entry.header, entry.body)
    metadata = ScoreMetadata(
        titles=_read_field_values(entry.header, "T:"),
        composers=_read_field_values(entry.header, "C:"),
        types=_read_field_values(entry.header, "R:"),
        lyrics=[_SYLLABLE_BREAK.sub("", text).replace("~", " ") for text in _read_field_values(lines, "w:")]
        + _read_field_values(lines, "W:"),
        has_tempo=parser.quarter_note_us is not None,
    )
    return build_tune(play_tune(parser), EXTRACTOR, metadata)


def _read_field_values(lines: list[str], label: str) -> list[str]:
    """Return the unescaped value of each of `lines` that starts with the field `label`, such as `T:`."""
    values = (line[2:].strip()[:MAX_TEXT_CHARS] for line in lines if line.startswith(label))
    return [_ESCAPE.sub(_decode_escape, html.unescape(text)) for text in values]


def _decode_escape(escape: re.Match[str]) -> str:
    """Return the character for the backslash `escape`, or the escape itself if it is unknown."""
    code = escape[1]
    if len(code) != 2:
        return chr(int(code[1:], 16)) if code[1:] else code
    if code[0] in _ACCENTS:
        return unicodedata.normalize("NFC", code[1] + _ACCENTS[code[0]])
    return _LETTERS.get(code, escape[0])
