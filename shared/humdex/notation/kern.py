"""Detect and read Humdrum **kern scores."""

import math
import re
import time

from humdex.core.errors import InputError
from humdex.melody.line import Tune
from humdex.notation.score_process import get_timeout_s, run_parser
from humdex.notation.tune_collection import parse_tunes
from humdex.text.encoding import decode_ascii_head, decode_text

KERN_HEADER = re.compile(r"^(\*\*\S+\t+)*\*\*kern\b", re.MULTILINE)
KERN_TERMINATOR = re.compile(r"^\*-(?:\t+\*-)*$", re.MULTILINE)
MAX_PIECES = 1000


def is_kern(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, has a **kern spine header."""
    return bool(KERN_HEADER.search("\n".join(decode_ascii_head(head).splitlines())))


def read_kern(data: bytes, is_query: bool = False) -> list[Tune | InputError]:
    """Return a tune or an error for each piece in `data`. The timeout applies to the whole file."""
    text = "\n".join(filter(None, map(str.strip, decode_text(data).splitlines())))
    if not (end_offsets := [end.end() for end in KERN_TERMINATOR.finditer(text)]):
        raise InputError("the kern score has no last line of *- signs, so the file may be cut short")
    if len(end_offsets) > MAX_PIECES:
        raise InputError(f"a kern file may hold at most {MAX_PIECES:,} pieces")
    timeout_s = get_timeout_s(is_query)
    deadline = time.monotonic() + timeout_s

    def read_piece(piece: str) -> Tune:
        """Parse the text `piece` in a subprocess, within the time left before the file's deadline."""
        if (remaining_s := math.ceil(deadline - time.monotonic())) <= 0:
            raise InputError(f"parsing the file took over {timeout_s} s")
        tune: Tune = run_parser(
            "humdex.notation.scores.kern_parser:parse_piece", piece, timeout_s=remaining_s
        )
        return tune

    pieces = [
        text[start:end] for start, end in zip([0, *end_offsets[:-1]], [*end_offsets[:-1], None], strict=True)
    ]
    labelled_pieces = ((f"kern score {number}", piece) for number, piece in enumerate(pieces, 1))
    return parse_tunes(labelled_pieces, read_piece, is_query=is_query)
