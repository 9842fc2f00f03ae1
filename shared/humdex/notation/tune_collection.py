"""Parse a file that contains several tunes, so that an invalid tune does not affect the others."""

from collections.abc import Callable, Iterable
from itertools import islice

from humdex.core.errors import InputError
from humdex.melody.line import Tune

MAX_TUNES = 50_000


def parse_tunes[Source](
    sources: Iterable[tuple[str, Source]], parse_tune: Callable[[Source], Tune], *, is_query: bool
) -> list[Tune | InputError]:
    """Return `parse_tune(source)`, or its error prefixed with the label, for each (label, source) pair.

    Raises `InputError` if `sources` has over `MAX_TUNES` items, or over one with `is_query`.
    """
    labelled_sources = list(islice(sources, MAX_TUNES + 1))
    tune_count = len(labelled_sources)
    if tune_count > MAX_TUNES:
        raise InputError(f"a file may hold at most {MAX_TUNES:,} tunes")
    if is_query and tune_count > 1:
        raise InputError(
            f"the file holds {tune_count:,} tunes, and a search takes one: save that tune by itself"
        )
    tunes: list[Tune | InputError] = []
    for label, source in labelled_sources:
        try:
            tunes.append(parse_tune(source))
        except InputError as error:
            tunes.append(InputError(f"{label}: {error}"))
    return tunes
