"""Searches an index for a query's takes, and attaches the catalogue's song data to the hits. Read-only."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from humdex.catalogue.database import Catalogue
from humdex.catalogue.melody_lines import (
    LineOwner,
    find_line_owners,
    find_song_line_ids,
    load_lines,
    read_line_rows,
    read_line_rows_with_hums,
)
from humdex.library.hum_resolution import resolve_hum_hits
from humdex.library.takes import get_take_duration_s, iter_take_prefixes, open_takes
from humdex.match.hits import Hit, RankingResult, SongSearch
from humdex.match.methods import create_strategy
from humdex.match.overlay import build_overlay
from humdex.match.passes import PassRunner
from humdex.match.search import search_songs
from humdex.match.strategy import StoredLine
from humdex.melody.codec import try_decode_melody
from humdex.pitch.hum import Take
from humdex.results import Match, Overlay, SearchResult
from humdex.runtime.arrays import Int64Array
from humdex.validation.options import Audio, SearchOptions

_HIT_FIELDS = ("confidence", "start_s", "end_s", "transpose", "tempo_ratio", "takes")
_MAX_RANKING_ATTEMPTS = 3  # A retry is needed only if a song was removed during the previous attempt.
_MIN_RANKED_SONGS = 10  # Lower-ranked songs barely affect the top song's confidence.


@dataclass(frozen=True)
class Searcher:
    """A `catalogue`, and the `pass_runner` that searches its index, locally or on shards."""

    catalogue: Catalogue
    pass_runner: PassRunner

    def search_takes(
        self, query: Audio | Sequence[Audio], options: SearchOptions
    ) -> tuple[SearchResult, Int64Array]:
        """Return the result for the takes in `query`, and the keys of the shortlisted songs."""
        started_at = time.perf_counter()
        *earlier_takes, last_take = open_takes(query, options)
        prior_boosts = self._compute_prior_boosts(options.hint)
        for prefix in iter_take_prefixes(last_take) if options.live else [last_take]:
            ranking, line_owners = self._rank_songs([*earlier_takes, prefix], options, prior_boosts or {})
            if ranking.status == "match":
                break
        hits = [hit for hit in ranking.hits if hit.line_id in line_owners][: options.top]
        overlays: dict[int, Overlay] = {}
        if options.overlays:
            overlays = self._build_overlays(hits, line_owners)
            hits = [hit for hit in hits if hit.line_id in overlays]
        is_top_song_removed = ranking.hits and not (hits and hits[0] is ranking.hits[0])
        result = SearchResult(
            "unsure" if is_top_song_removed else ranking.status,
            tuple(build_match(line_owners[hit.line_id], hit) for hit in hits),
            overlays=tuple(overlays.values()),
            heard_s=get_take_duration_s(prefix) if options.is_live else None,
            unused_takes=ranking.unused_takes,
            hint_fits=prior_boosts is not None,
        )
        result.timings_ms["total"] = round((time.perf_counter() - started_at) * 1000, 3)
        return result, ranking.shortlist

    def bind_search(self, takes: Sequence[Take], **options: object) -> SongSearch:
        """Return `search_songs` on this index, with `takes` and its keyword `options` bound."""
        search: SongSearch = partial(search_songs, read_lines=partial(load_lines, self.catalogue))
        return partial(search, self.pass_runner, takes, **options)

    def _rank_songs(
        self, takes: list[Take], options: SearchOptions, prior_boosts: Mapping[int, float]
    ) -> tuple[RankingResult, dict[int, LineOwner]]:
        """Return the ranking for `takes`, and by line id the owners of its lines that are still stored."""
        search = self.bind_search(
            takes,
            top=max(options.top, _MIN_RANKED_SONGS),
            strategy=create_strategy(options.method, self._read_stored_lines),
            hints=prior_boosts,
            is_partial_query=options.is_live,
        )
        removed_ids = find_song_line_ids(self.catalogue, options.without)
        # A server's snapshot briefly lags a removal, and a removed song must not be a competitor.
        for _ in range(_MAX_RANKING_ATTEMPTS):
            ranking = search(removed_ids=removed_ids)
            line_owners = find_line_owners(self.catalogue, (hit.line_id for hit in ranking.hits))
            if len(line_owners) == len(ranking.hits):
                break
            removed_ids += [hit.line_id for hit in ranking.hits if hit.line_id not in line_owners]
        if any(owner.kind == "hum" for owner in line_owners.values()):
            return resolve_hum_hits(
                self.catalogue, ranking, line_owners, search, removed_ids, is_partial_query=options.is_live
            )
        return ranking, line_owners

    def _compute_prior_boosts(self, hint: str) -> dict[int, float] | None:
        """Return the log-odds boost of each song key that matches `hint`, or None if a hint matches none."""
        if not hint.strip():
            return {}
        from humdex.catalogue.text_search import compute_prior_boosts

        return compute_prior_boosts(self.catalogue, hint)

    def _build_overlays(
        self, hits: Sequence[Hit], line_owners: Mapping[int, LineOwner]
    ) -> dict[int, Overlay]:
        """Return the overlay of each of `hits` whose line is still stored, in order, by line id."""
        rows = read_line_rows(self.catalogue, (hit.line_id for hit in hits))
        return {
            hit.line_id: build_overlay(
                hit, try_decode_melody(row.melody), reference=line_owners[row.id].reference, line=row.number
            )
            for hit in hits
            if (row := rows.get(hit.line_id))
        }

    def _read_stored_lines(self, line_ids: list[int]) -> list[StoredLine]:
        """Return the lines with `line_ids` and the hums of their songs, except those that are corrupt."""
        return [
            StoredLine(row.id, row.song_key, row.kind == "hum", row.melody)
            for row in read_line_rows_with_hums(self.catalogue, line_ids)
            if try_decode_melody(row.melody)
        ]


def build_match(owner: LineOwner, hit: Hit) -> Match:
    """Return the Match that combines `hit` with the song and reference that are its line's `owner`."""
    return Match(**owner._asdict(), **{name: getattr(hit, name) for name in _HIT_FIELDS})
