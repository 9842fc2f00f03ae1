"""Selection of a song's title from its tag or its file name."""

import re
from pathlib import PurePath

from humdex.text.normalization import fold_text, split_words, truncate_name

# The default names of CD rippers and tag editors, in the most common languages of Windows and iTunes.
_PLACEHOLDER = re.compile(
    r"""(?=.*[^\W\d])(\W|[\d_]|audio|cd|dis[ck]|track|title|artists?|album|unknown|untitled|unnamed|various
    |no(?=\ ?(title|artist|name))|name$|piste|titre|artiste|inconnue?|sans|titel|spur|interpret|kunstler
    |unbekannte[rs]?|pista|artista|interprete|desconocido|traccia|brano|sconosciuto|faixa|desconhecido
    |nummer|artiest|onbekende?|spar|okand|ukjent|ukendt|kunstner|raita|tuntematon|esittaja|utwor|sciezka
    |nieznany|wykonawca|stopa|neznamy|дорожка|трек|неизвестныи|неизвестен|исполнитель
    |トラック|不明な?|アーティスト|アルハム|曲目|音轨|未知|艺术家)+
    |0\d?|[\s?._-]*""",
    re.VERBOSE,
)
# Titles that could be any song's. Ring tones' are often truncated to eight characters, as "ThemeSon" is.
_GENERIC_TITLE = re.compile(
    r"(the|my|new|main|tv)? ?(song|(theme ?(s(ong?)?|t(une?)?|music)?|title|intro|tune|i?melody|(ring ?)?tone"
    r"|rtttl|track)[\W_]*(v?\d[\W\d]*)?)",
    re.IGNORECASE,
)
_DIGIT_BOUNDARY = re.compile(r"(?<=\d)(?=\D)|(?<=\D)(?=\d)")


def is_placeholder(name: str) -> bool:
    """Return whether `name` is empty or a default such as "Track 01". A number such as "1979" is not."""
    return bool(_PLACEHOLDER.fullmatch(fold_text(name)))


def is_generic_title(title: str) -> bool:
    """Return whether `title` fits any tune. For notation only: a recording may really be called "Intro"."""
    return bool(_GENERIC_TITLE.fullmatch(title))


def discard_placeholder(name: str) -> str:
    """Return `name`, or "" if it is a placeholder."""
    return "" if is_placeholder(name) else name


def get_file_stem(file_name: str) -> str:
    """Return `file_name` without its suffix, normalized and truncated."""
    return truncate_name(PurePath(file_name).stem)


def select_title(tag: str, file_name: str, *, is_ringtone: bool, tune_number: int, tune_count: int) -> str:
    """Return the title `tag`, or the stem of `file_name` if that is more informative.

    `tune_number` is the tune's 1-based position among the `tune_count` tunes of the file.
    """
    stem = get_file_stem(file_name) or "Untitled"
    is_stem_uninformative = is_placeholder(stem) or stem.isdigit()
    if not tag or (is_placeholder(tag) and not is_stem_uninformative):
        return stem if tune_count == 1 else f"{stem} ({tune_number})"
    is_tag_uninformative = (
        is_ringtone and tune_count == 1 and (is_generic_title(tag) or _is_abbreviation(tag, stem))
    )
    return stem if is_tag_uninformative else tag


def _is_abbreviation(tag: str, stem: str) -> bool:
    """Return whether `tag` abbreviates `stem`. Phones allowed about ten letters, hence "SwtHmAla"."""
    tag_words, stem_words = (split_words(_DIGIT_BOUNDARY.sub(" ", fold_text(name))) for name in (tag, stem))
    if not tag_words or set(tag_words) <= set(stem_words) or len(tag_words) > len(stem_words):
        return False
    for start_index, word in enumerate(stem_words):
        letters = iter("".join(stem_words[start_index:]))
        if word[0] == tag_words[0][0] and all(letter in letters for letter in "".join(tag_words)):
            return True
    return False
