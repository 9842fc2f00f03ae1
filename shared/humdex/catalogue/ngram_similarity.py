"""Pairing edited tunes with their stored versions, by the Dice coefficient of their interval n-grams."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from humdex.catalogue.database import split_into_batches
from humdex.catalogue.rows import LocationRow
from humdex.catalogue.schema import lines
from humdex.melody.codec import try_decode_melody
from humdex.melody.line import Notes, SourceType
from humdex.melody.similarity import compute_dice_coefficient, extract_interval_ngrams

# In O'Neill's book, a tune with 5% of its notes changed scores at least 0.6, and 99.9% of the pairs of
# different tunes score under 0.3.
_MIN_SIMILARITY = 0.4
_MIN_SIMILARITY_IF_RENAMED = 0.7
# These two limits keep the time linear when a whole book is edited.
_MAX_COMPARISONS = 8
_MAX_POSTINGS = 2000

_FIRST_LINE_IDS = (
    select(func.min(lines.c.id))
    .where(
        lines.c.reference_key.in_(bindparam("keys", expanding=True)),
        lines.c.source_type == SourceType.WRITTEN.value,
    )
    .group_by(lines.c.reference_key)
    .correlate(None)
)
_FIRST_MELODIES = select(lines.c.reference_key, lines.c.melody).where(lines.c.id.in_(_FIRST_LINE_IDS))


class NgramProfile(NamedTuple):
    """The title and the interval n-grams of a tune. The caller chooses its `key`."""

    key: int
    title: str
    ngrams: set[bytes]


def create_ngram_profile(key: int, title: str, file_name: str, blob: bytes) -> NgramProfile:
    """Return the profile of the encoded melody `blob`. An empty `title` is replaced by `file_name`."""
    melody = try_decode_melody(blob)
    ngrams = extract_interval_ngrams(melody) if isinstance(melody, Notes) else set()
    return NgramProfile(key, title or file_name, ngrams)


def read_ngram_profiles(connection: Connection, locations: Sequence[LocationRow]) -> Iterator[NgramProfile]:
    """Yield a profile, under the location's key, for each of the `locations` that holds written music."""
    for batch in split_into_batches(locations):
        rows = connection.execute(_FIRST_MELODIES, {"keys": [location.reference_key for location in batch]})
        blobs = {row.reference_key: row.melody for row in rows}
        for location in batch:
            if blob := blobs.get(location.reference_key):
                yield create_ngram_profile(location.key, location.title, location.name, blob)


def find_similar_pairs(
    old_profiles: Iterable[NgramProfile], new_profiles: Iterable[NgramProfile]
) -> list[tuple[int, int]]:
    """Return `(old key, new key)` for the pairs that may be one tune.

    Pairs with equal titles come first, and within each group the most similar.
    """
    if not (indexed_profiles := list(old_profiles)):
        return []
    postings: dict[bytes, list[int]] = defaultdict(list)
    for index, profile in enumerate(indexed_profiles):
        for ngram in profile.ngrams:
            postings[ngram].append(index)
    scored_pairs = []
    for new in new_profiles:
        rarest_first = sorted((postings[ngram] for ngram in sorted(new.ngrams)), key=len)
        overlap_counts = Counter(islice(chain.from_iterable(rarest_first), _MAX_POSTINGS))
        for index, _ in overlap_counts.most_common(_MAX_COMPARISONS):
            old = indexed_profiles[index]
            similarity, is_renamed = compute_dice_coefficient(new.ngrams, old.ngrams), new.title != old.title
            if similarity >= (_MIN_SIMILARITY_IF_RENAMED if is_renamed else _MIN_SIMILARITY):
                scored_pairs.append((is_renamed, -similarity, new.key, old.key))
    return [(old_id, new_id) for _, _, new_id, old_id in sorted(scored_pairs)]
