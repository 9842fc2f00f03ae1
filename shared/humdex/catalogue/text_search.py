"""Fuzzy matching of a hint against the songs' names and lyrics, which gives each song a prior boost."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from humdex.catalogue.database import Catalogue
from humdex.text.normalization import extract_search_terms, split_words

# These weights were chosen by judgement, not trained.
_COLUMN_WEIGHTS = {
    "search_text": 1.0,  # The title and the artist.
    "other_words": 0.95,  # Many songs share the name of an album or a directory.
    "lyrics_words": 0.85,  # Lyrics have many words, so more of them match by chance.
}
_TYPO_FACTOR = 0.85  # Ranks the exact spelling first.
_MIN_SCORE = 0.4  # Lets a song match half of a hint, even with a typo.
_UNMATCHED_TERM_WEIGHT = 0.05  # A term that no song has is probably a stop word, as in "something by".
_MIN_BOOST = 0.1  # A hint that matches over 90% of the songs is uninformative.
_LETTERS_PER_TYPO = 4
_MAX_TYPOS = 2  # With more, a term matches too many other words.
_SELECT_TEXTS = f"SELECT key, {', '.join(_COLUMN_WEIGHTS)} FROM songs WHERE NOT is_pruned"


class _InvertedIndex:
    """Maps each word of one text column to the indices of the songs that contain it."""

    def __init__(self, words_by_song: Iterable[Iterable[str]]) -> None:
        postings = defaultdict(list)
        for song_index, words in enumerate(words_by_song):
            for word in words:
                postings[word].append(song_index)
        self._vocabulary, self._postings = list(postings), list(postings.values())

    def score_terms(self, terms: Sequence[str], song_count: int) -> NDArray[np.float32]:
        """Return `_TYPO_FACTOR` ** edit distance, or 0 for no match, with shape (terms, `song_count`)."""
        scores = np.zeros((len(terms), song_count), np.float32)
        distances = cdist(
            terms, self._vocabulary, scorer=OSA.distance, score_cutoff=_MAX_TYPOS, dtype=np.uint8
        )
        for term, term_scores, term_distances in zip(terms, scores, distances, strict=True):
            max_typos = 0 if term.isdigit() else min(len(term) // _LETTERS_PER_TYPO, _MAX_TYPOS)
            for typo_count in range(max_typos, -1, -1):  # A closer match overwrites a more distant one.
                for word_index in np.flatnonzero(term_distances == typo_count):
                    term_scores[self._postings[word_index]] = _TYPO_FACTOR**typo_count
        return scores


class _TextIndex:
    """The inverted indexes of `catalogue` at `counters`. Reuses the tokenized texts of `previous`."""

    def __init__(self, catalogue: Catalogue, counters: Sequence[int], previous: _TextIndex | None) -> None:
        self.counters = counters
        rows = catalogue.execute_raw_query(_SELECT_TEXTS)
        self.song_keys = np.array([row[0] for row in rows], np.int64)
        cached_words = previous.words_by_text if previous else {}
        self.words_by_text: dict[str, list[str]] = {
            text: cached_words.get(text) or _tokenize_text(text) for row in rows for text in row[1:]
        }
        self.weighted_indexes = [
            (weight, _InvertedIndex(self.words_by_text[row[column]] for row in rows))
            for column, weight in enumerate(_COLUMN_WEIGHTS.values(), 1)
        ]


_INDEX_CACHE: WeakKeyDictionary[Catalogue, _TextIndex] = WeakKeyDictionary()


def compute_prior_boosts(catalogue: Catalogue, hint: str) -> dict[int, float] | None:
    """Return the log-odds that `hint` adds to each song, by song key, or None if it matches no song.

    A song's score is the IDF-weighted mean of its best match for each term, from 0 to 1.
    Its boost is score * log(song count / count of the songs that score at least as high).
    """
    terms, text_index = extract_search_terms(hint), _get_text_index(catalogue)
    song_count = len(text_index.song_keys)
    if not terms or not song_count:
        return None
    term_scores = np.max(
        [weight * index.score_terms(terms, song_count) for weight, index in text_index.weighted_indexes],
        axis=0,
    )
    term_weights = np.log1p(song_count / np.count_nonzero(term_scores, axis=1).clip(1))
    term_weights[~term_scores.any(axis=1)] *= _UNMATCHED_TERM_WEIGHT
    scores = (term_weights @ term_scores / math.fsum(term_weights)).round(2)
    if not len(matches := np.flatnonzero(scores >= _MIN_SCORE)):
        return None
    ranks = np.searchsorted(np.sort(-scores[matches]), -scores[matches], side="right")
    boosts = scores[matches] * np.log(song_count / ranks)
    is_informative = boosts >= _MIN_BOOST
    song_keys = text_index.song_keys[matches[is_informative]]
    return dict(zip(song_keys.tolist(), boosts[is_informative].tolist(), strict=True))


def _tokenize_text(folded_text: str) -> list[str]:
    """Return the words of `folded_text`. A compound such as "ac/dc" gives "ac", "dc" and "acdc"."""
    compounds = ("".join(split_words(token)) for token in folded_text.split() if not token.isalnum())
    return [*split_words(folded_text), *filter(None, compounds)]


def _get_text_index(catalogue: Catalogue) -> _TextIndex:
    """Return the cached index of `catalogue`, rebuilt if a song has changed."""
    counters, index = catalogue.get_counters(), _INDEX_CACHE.get(catalogue)
    if index is None or index.counters != counters:
        index = _INDEX_CACHE[catalogue] = _TextIndex(catalogue, counters, index)
    return index
