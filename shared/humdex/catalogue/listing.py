"""Listing and counting songs. In raw SQL, so that `humdex list` imports no SQLAlchemy."""

import json
import re
from collections import defaultdict
from typing import get_args

from humdex.catalogue.database import Catalogue
from humdex.core.errors import InputError
from humdex.results import MissingItem, Song
from humdex.text.normalization import fold_text, validate_name
from humdex.validation.labels import validate_external_id

_MAX_SQL_INTEGER = 2**63 - 1
_WORD_COLUMNS = ("search_text", "other_words", "lyrics_words")
_HAS_WORD = " OR ".join(f"{column} LIKE ? ESCAPE '/'" for column in _WORD_COLUMNS)
_HAS_NO_MELODY = """NOT EXISTS (SELECT 1 FROM song_references AS reference
    WHERE reference.song_key = songs.key AND reference.duration_s > 0 AND NOT reference.is_pruned)"""
_SELECT_PAGE = """
    SELECT page.id, page.title, page.artist, page.album, page.track, page.external_id, page.metadata,
        reference.kind, reference.duration_s
    FROM (SELECT key, search_text, id, title, artist, album, track, external_id, metadata FROM songs {where}
        ORDER BY search_text, key LIMIT ? OFFSET ?) AS page
    JOIN song_references AS reference ON reference.song_key = page.key AND NOT reference.is_pruned
    ORDER BY page.search_text, page.key
"""


def list_songs(
    catalogue: Catalogue,
    words: str,
    *,
    limit: int | None,
    offset: int,
    lacking: MissingItem | None = None,
    external_id: str | None = None,
    pruned: bool = False,
) -> list[Song]:
    """Return one page of songs, sorted by title and artist.

    Args:
        words: Each of them must occur in a song's names, tags, directory names or lyrics.
        limit: The maximum number of songs, or None for all.
        offset: The number of songs to skip.
        lacking: Selects only the songs with a missing file, or only those without a melody.
        external_id: Selects only the song that has it.
        pruned: Selects the pruned songs instead of the unpruned ones.
    """
    limit = _MAX_SQL_INTEGER if limit is None else limit
    if not (0 <= offset <= _MAX_SQL_INTEGER and 0 <= limit <= _MAX_SQL_INTEGER):
        raise InputError(f"The limit and the offset must be from 0 to {_MAX_SQL_INTEGER:,}.")
    if lacking == "file":
        return _list_songs_with_missing_files(catalogue, words, external_id, pruned)[offset:][:limit]
    where, parameters = _build_where_clause(words, lacking, external_id, pruned)
    rows = catalogue.execute_raw_query(_SELECT_PAGE.format(where=where), [*parameters, limit, offset])
    references_by_song = defaultdict(list)
    for *song_columns, kind, duration_s in rows:
        references_by_song[*song_columns].append((kind, duration_s))
    return [
        Song(
            song_id,
            title,
            artist,
            kinds=tuple(sorted({kind for kind, _ in references})),
            reference_count=len(references),
            duration_s=max(duration_s for _, duration_s in references),
            album=album,
            track=track,
            external_id=stored_id or "",
            metadata=json.loads(metadata),
        )
        for (
            song_id,
            title,
            artist,
            album,
            track,
            stored_id,
            metadata,
        ), references in references_by_song.items()
    ]


def count_songs(
    catalogue: Catalogue,
    words: str = "",
    lacking: MissingItem | None = None,
    external_id: str | None = None,
    pruned: bool = False,
) -> int:
    """Return the number of songs that `list_songs` selects with the same arguments and no limit."""
    if lacking == "file":
        return len(_list_songs_with_missing_files(catalogue, words, external_id, pruned))
    where, parameters = _build_where_clause(words, lacking, external_id, pruned)
    return int(catalogue.execute_raw_query(f"SELECT count(*) FROM songs {where}", parameters)[0][0])


def _build_where_clause(
    words: str, lacking: MissingItem | None, external_id: str | None, pruned: bool
) -> tuple[str, list[str]]:
    """Return a WHERE clause on `songs` for the filters of `list_songs`, and its parameters."""
    if lacking not in (None, *get_args(MissingItem)):
        raise InputError(f"`lacking` must be 'file' or 'melody', not {lacking!r}.")
    escaped_words = re.sub("[%_/]", r"/\g<0>", fold_text(validate_name(words, "filter"))).split()
    conditions = [*(f"({_HAS_WORD})" for _ in escaped_words), "is_pruned" if pruned else "NOT is_pruned"]
    parameters = [f"%{word}%" for word in escaped_words for _ in _WORD_COLUMNS]
    if lacking == "melody":
        conditions.append(_HAS_NO_MELODY)
    if external_id is not None:
        conditions.append("external_id = ?")
        parameters.append(validate_external_id(external_id))
    return f"WHERE {' AND '.join(conditions)}", parameters


def _list_songs_with_missing_files(
    catalogue: Catalogue, words: str, external_id: str | None, pruned: bool
) -> list[Song]:
    """Return all songs for `lacking="file"`. That filter checks the file system, so it cannot be SQL."""
    from humdex.catalogue.file_locations import find_songs_with_missing_files

    songs = list_songs(catalogue, words, limit=None, offset=0, external_id=external_id, pruned=pruned)
    song_ids = find_songs_with_missing_files(catalogue)
    return [song for song in songs if song.id in song_ids]
