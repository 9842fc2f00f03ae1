"""Replaces each hit on a stored hum with a hit on its song's own melody.

The search is repeated without those hums. That gives the position in the song, and detects a hum that was
confirmed for the wrong song.
"""

from operator import attrgetter

from humdex.catalogue.database import Catalogue
from humdex.catalogue.melody_lines import LineOwner, find_hum_lines, find_line_owners
from humdex.match.adjustments import PLAUSIBLE_CONFIDENCE, get_confirmed_hum_cap
from humdex.match.hits import MATCH_CONFIDENCE, RankingResult, SongSearch
from humdex.match.methods import DEFAULT_STRATEGY

_get_confidence = attrgetter("confidence")


def resolve_hum_hits(
    catalogue: Catalogue,
    ranking: RankingResult,
    line_owners: dict[int, LineOwner],
    search: SongSearch,
    removed_ids: list[int],
    *,
    is_partial_query: bool,
) -> tuple[RankingResult, dict[int, LineOwner]]:
    """Return `ranking` with its hum hits replaced, and `line_owners` extended with the new hits' lines.

    `ranking` is the result of `search` without the lines `removed_ids`.
    """
    reference_ids = find_hum_lines(catalogue, (hit.song_key for hit in ranking.hits))
    if not (hum_hits := {hit.song_key: hit for hit in ranking.hits if hit.line_id in reference_ids}):
        return ranking, line_owners
    hits_without_hums = search(
        strategy=DEFAULT_STRATEGY, removed_ids=[*removed_ids, *reference_ids], required_keys=list(hum_hits)
    ).hits
    line_owners = line_owners | find_line_owners(catalogue, (hit.line_id for hit in hits_without_hums))
    song_hits = {hit.song_key: hit for hit in hits_without_hums if hit.line_id in line_owners}
    competitor = next((hit for hit in song_hits.values() if hit.confidence >= PLAUSIBLE_CONFIDENCE), None)
    hits = {hit.song_key: hit for hit in ranking.hits}
    is_any_capped = False
    for song_key, hum_hit in hum_hits.items():
        song_hit, confirmed_hum_id = song_hits.get(song_key), reference_ids[hum_hit.line_id]
        max_confidence, takes = 1.0, hum_hit.takes
        if confirmed_hum_id:  # The confirmation may be wrong, so the hum is no support for a take.
            max_confidence = get_confirmed_hum_cap(hum_hit, song_hit, competitor, is_partial_query)
            takes = song_hit.takes if song_hit else ()
        hits[song_key] = resolved_hit = (song_hit or hum_hit)._replace(
            confidence=min(hum_hit.confidence, max_confidence), takes=takes
        )
        is_any_capped |= max_confidence < hum_hit.confidence
        line_id = resolved_hit.line_id
        if song_hit:
            hum_reference = line_owners[hum_hit.line_id].reference
            line_owners[line_id] = line_owners[line_id]._replace(hum_reference=hum_reference)
        if _is_dependent_on_hum(resolved_hit.confidence, song_hit.confidence if song_hit else 0):
            line_owners[line_id] = line_owners[line_id]._replace(confirmed_hum_id=confirmed_hum_id)
    if competitor and is_any_capped:
        song_key = competitor.song_key
        hits[song_key] = max(hits.get(song_key, competitor), competitor, key=_get_confidence)
    return ranking._replace(hits=sorted(hits.values(), key=_get_confidence, reverse=True)), line_owners


def _is_dependent_on_hum(confidence: float, song_confidence: float) -> bool:
    """Return whether a hum raised a song from `song_confidence`, no match, to a plausible `confidence`."""
    return confidence >= PLAUSIBLE_CONFIDENCE and song_confidence < min(confidence, MATCH_CONFIDENCE)
