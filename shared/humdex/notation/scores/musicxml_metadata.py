"""The titles, composers and lyrics of a MusicXML score."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from humdex.notation.score import ScoreMetadata
from humdex.notation.text import normalize_title

_SCORE = r"(score|project|partit(ion|[uú]+r[aeiă]?)|партитура|nuotti|kotta|のスコア|乐谱|樂譜|악보)"
_UNTITLED = r"""(untitled|unbenannte?|ohne\ titel|sans\ titre|s(in|em)\ título|senza\ titolo|sense\ títol
    |naamloze|namnlöst?|unavngivet|u[dt]en\ (titt?el|navn)|nimetön|névtelen|bez\ (tytułu|názvu)|fără\ titlu
    |без\ (названия|назви)|безымянная|無題|未命名|제목\ 없는)"""
# The default values of score editors, in their most used languages.
_PLACEHOLDER = re.compile(
    rf"""\[?(({_SCORE}\ )?{_UNTITLED}(\ ?{_SCORE})?|titel|titre|título|titolo
    |(composer|komponist|compositeur|compositore?|componist|kompozytor|композитор|作曲[者家]?)(\ ?/\ ?\w+)?
    |music21(\ fragment)?|.*\.(mxl|xml|musicxml|mid|krn))]?""",
    re.IGNORECASE | re.VERBOSE,
)


def read_metadata(score: Element, *, has_tempo: bool) -> ScoreMetadata:
    """Return the titles, composers and lyrics of the root element `score`."""
    titles = _filter_names(score.findtext(path, "") for path in ("work/work-title", "movement-title"))
    credited_titles = _read_credits(score, "title")
    creators = score.iterfind("identification/creator[@type='composer']")
    composers = _filter_names(creator.text or "" for creator in creators)
    credited_composers = _read_credits(score, "composer")
    # MuseScore keeps its localized defaults in the properties when the user edits the text on the page.
    if "MuseScore" in score.findtext("identification/encoding/software", ""):
        titles, composers = credited_titles + titles, credited_composers or composers
    return ScoreMetadata(
        titles=titles + credited_titles,
        composers=composers or credited_composers,
        lyrics=list(dict.fromkeys(map(_read_lyrics, score.iterfind("part")))),
        has_tempo=has_tempo,
    )


def _read_credits(score: Element, credit_type: str) -> list[str]:
    """Return the names in the <credit> elements of `score` that have `credit_type`."""
    credits = score.iterfind(f"credit[credit-type='{credit_type}']")
    return _filter_names(
        " ".join(words.text or "" for words in credit.iterfind("credit-words")) for credit in credits
    )


def _filter_names(texts: Iterable[str]) -> list[str]:
    """Return the normalized `texts`, without editors' placeholders."""
    names = (normalize_title(text.strip()) for text in texts)
    return [name for name in names if name and not _PLACEHOLDER.fullmatch(name)]


def _read_lyrics(part: Element) -> str:
    """Return the lyrics of `part` with syllables joined, verse by verse."""
    verses: dict[str | None, list[str]] = {}
    for lyric in part.iter("lyric"):
        separator = "" if lyric.findtext("syllabic") in ("begin", "middle") else " "
        verses.setdefault(lyric.get("number"), []).append(lyric.findtext("text", "") + separator)
    return " ".join(map("".join, verses.values()))
