"""Build a tune from the parts and metadata of an ABC, MusicXML or kern score."""

from collections.abc import Sequence
from dataclasses import dataclass

from humdex.core.limits import MAX_LYRICS_CHARS
from humdex.melody.line import Tune
from humdex.notation.midi import build_no_melody_error, find_melodic_lines, rank_lines
from humdex.notation.parts import Part
from humdex.notation.tempo_variants import add_tempo_variants
from humdex.notation.text import collapse_whitespace, normalize_title


@dataclass(frozen=True)
class ScoreMetadata:
    """The metadata of a score. `titles[0]` is its main title, and `types` are tune types such as "reel"."""

    titles: Sequence[str]
    composers: Sequence[str]
    types: Sequence[str] = ()
    lyrics: Sequence[str] = ()
    has_tempo: bool = False


def build_tune(parts: list[Part], extractor: str, metadata: ScoreMetadata) -> Tune:
    """Return a tune with the ranked lines of `parts`, which are ordered from the top staff down.

    `extractor` names the parser. Raises `InputError` if no line is melodic.
    """
    if not (candidates := find_melodic_lines(parts)):
        raise build_no_melody_error(parts)
    title, *other_titles = _normalize_names(metadata.titles) or [""]
    tune = Tune(
        rank_lines(candidates, is_score=True),
        extractor,
        title,
        artist="; ".join(_normalize_names(metadata.composers)),
        lyrics="\n".join(filter(None, map(collapse_whitespace, metadata.lyrics)))[:MAX_LYRICS_CHARS],
        other_names=(*_normalize_names(metadata.types), *other_titles),
    )
    return add_tempo_variants(tune, has_tempo=metadata.has_tempo)


def _normalize_names(texts: Sequence[str]) -> list[str]:
    """Return the distinct normalized `texts`, without placeholders."""
    return list(dict.fromkeys(filter(None, map(normalize_title, texts))))
