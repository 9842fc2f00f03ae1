"""Search options and their validation. Does not import numba, so the API process can use it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from humdex.core.errors import InputError
from humdex.core.limits import (
    MAX_EXCLUDED_SONGS,
    MAX_HINT_WORDS,
    MAX_QUERY_S,
    MAX_RECORDING_S,
    MAX_RESULTS,
    MAX_TAKES,
)
from humdex.results import Extractor, Method
from humdex.text.normalization import extract_search_terms, validate_name
from humdex.text.typed_notes import convert_typed_notes

Audio = str | Path | bytes
MAX_PASSAGES = 24  # Per song in a similarity search. This many cover four minutes.


@dataclass(frozen=True)
class SearchOptions:
    """The validated options of a search.

    `live` searches growing prefixes of the last take until one matches. `is_look` marks one partial query of
    a client's live search. `from_s` and `to_s` select a time range of each take. `without` holds the ids of
    excluded songs.
    """

    top: int = 10
    method: Method = "best"
    hint: str = ""
    overlays: bool = False
    without: Sequence[str] = ()
    live: bool = False
    is_look: bool = False
    from_s: float = 0.0
    to_s: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.top <= MAX_RESULTS:
            raise InputError(f"The number of results must be from 1 to {MAX_RESULTS}.")
        if self.method not in (methods := get_args(Method)):
            raise InputError(f"The method must be one of {', '.join(methods)}, not {self.method!r}.")
        check_hint(self.hint, self.method)
        if self.is_live and self.method != "best":
            raise InputError(f"A live search works only with the method best, not {self.method}.")
        if not 0 <= self.from_s < min(MAX_RECORDING_S, math.inf if self.to_s is None else self.to_s):
            raise InputError(f"A part must start within {MAX_RECORDING_S // 3600} hours, and before it ends.")
        if self.to_s is not None and not self.to_s - self.from_s <= MAX_QUERY_S:
            raise InputError(f"A part may last at most {MAX_QUERY_S} seconds.")
        if isinstance(self.without, str) or len(self.without) > MAX_EXCLUDED_SONGS:
            raise InputError(f"The songs to leave out must be a list of at most {MAX_EXCLUDED_SONGS} ids.")

    @property
    def is_live(self) -> bool:
        """Whether this is a live search or one of its partial queries."""
        return self.live or self.is_look


def check_extractor(extractor: str) -> None:
    """Raise `InputError` unless `extractor` names a melody extractor."""
    if extractor not in get_args(Extractor):
        raise InputError(f"The extractor must be one of {', '.join(get_args(Extractor))}, not {extractor!r}.")


def check_hint(hint: str, method: str = "best") -> None:
    """Raise `InputError` if `hint` is too long, or `method` does not support hints."""
    if hint.strip() and method != "best":
        raise InputError(f"A hint works only with the method best, not {method}. Leave out one of the two.")
    if hint and len(extract_search_terms(validate_name(hint, "hint"))) > MAX_HINT_WORDS:
        raise InputError(f"The hint is over the limit of {MAX_HINT_WORDS} words.")


def check_similar_options(top: int, passages: int) -> None:
    """Raise `InputError` if the result count `top` or the passage count `passages` is out of range."""
    SearchOptions(top)
    if not 1 <= passages <= MAX_PASSAGES:
        raise InputError(f"The number of passages must be from 1 to {MAX_PASSAGES}.")


def check_take_count(count: int) -> None:
    """Raise `InputError` unless `count` is from 1 to `MAX_TAKES`."""
    if not 1 <= count <= MAX_TAKES:
        raise InputError(f"A search has from 1 to {MAX_TAKES} takes, not {count}.")


def collect_takes(query: Audio | Sequence[Audio], notes: str = "") -> list[Path | bytes]:
    """Return the takes of `query` as paths or bytes. Typed `notes` become one more take, in ABC."""
    takes = [query] if isinstance(query, Audio) else [*query]
    takes += [convert_typed_notes(notes)] if notes else []
    check_take_count(len(takes))
    return [Path(take) if isinstance(take, str) else take for take in takes]
