"""Clusters the songs of a local or remote library by melodic similarity."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from humdex.core.errors import SongNotFoundError
from humdex.results import Likeness, Song

_MIN_LINK_CONFIDENCE = 0.9
# Few passages suffice, since each pair is searched from both sides and links are transitive.
_PASSAGE_COUNT = 8
_MAX_CONSECUTIVE_FAILURES = 3  # So many indicate an outage, not a problem with one song.

_SimilaritySearch = Callable[..., Sequence[Likeness]]
_ErrorTypes = tuple[type[Exception], ...]
_log = logging.getLogger(__name__)


def find_groups(
    songs: Sequence[Song],
    find_similar: _SimilaritySearch,
    progress: Callable[[int, int], object] | None,
    transient_errors: _ErrorTypes = (),
) -> list[list[Song]]:
    """Return the connected components of two or more similar `songs`, largest first.

    `find_similar` is the library's `similar` method. `progress` receives the completed and total counts.
    A song whose search raises one of `transient_errors` twice is skipped with a warning.
    """
    from scipy.cluster.hierarchy import DisjointSet

    songs_by_id = {song.id: song for song in songs if song.duration_s}
    components, removed_ids, failure_count = DisjointSet(songs_by_id), set(), 0
    for completed_count, song_id in enumerate(songs_by_id, 1):
        try:
            for match in _search_with_retry(find_similar, song_id, transient_errors):
                if match.confidence >= _MIN_LINK_CONFIDENCE and match.id in songs_by_id:
                    components.merge(song_id, match.id)
            failure_count = 0
        except SongNotFoundError:
            removed_ids.add(song_id)
        except transient_errors as error:
            if (failure_count := failure_count + 1) == min(_MAX_CONSECUTIVE_FAILURES, len(songs_by_id)):
                raise
            _log.warning("Song %s is in a group only if another song's search finds it: %s", song_id, error)
        if progress:
            progress(completed_count, len(songs_by_id))
    groups = defaultdict(list)
    for song in songs_by_id.values():
        if song.id not in removed_ids:
            groups[components[song.id]].append(song)
    return sorted((group for group in groups.values() if len(group) > 1), key=len, reverse=True)


def _search_with_retry(
    find_similar: _SimilaritySearch, song_id: str, transient_errors: _ErrorTypes
) -> Sequence[Likeness]:
    """Return the songs similar to `song_id`, retrying once after one of `transient_errors`."""
    with suppress(*transient_errors):
        return find_similar(song_id, passages=_PASSAGE_COUNT)
    return find_similar(song_id, passages=_PASSAGE_COUNT)
