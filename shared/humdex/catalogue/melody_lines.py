"""Melody lines and their songs, as a search reads them. In raw SQL, so that a search imports no SQLAlchemy.

Each function binds all of its ids in one statement. SQLite allows 32,766 parameters.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from humdex.catalogue.database import Catalogue
from humdex.catalogue.identifiers import format_reference_id, normalize_song_id
from humdex.core.errors import create_song_not_found_error
from humdex.melody.codec import try_decode_melody
from humdex.melody.line import Line, SourceType
from humdex.results import Kind
from humdex.text.normalization import replace_unprintable
from humdex.validation.labels import EMPTY_METADATA_JSON

_MAX_MAIN_LINES = 24
_SELECT_LINES = """
    SELECT lines.id, reference.song_key, reference.kind,
        (SELECT count(*) FROM lines AS sibling
            WHERE sibling.reference_key = lines.reference_key AND sibling.id <= lines.id),
        lines.origin, lines.name, lines.prominence, lines.melody
    FROM lines
    JOIN song_references AS reference ON reference.key = lines.reference_key
    WHERE lines.id IN ({})
    ORDER BY lines.id
"""
_SELECT_OWNERS = """
    SELECT lines.id, songs.id, songs.title, songs.artist, reference.kind, songs.album,
        (SELECT count(*) FROM song_references AS sibling
            WHERE sibling.song_key = songs.key AND sibling.key <= reference.key AND NOT sibling.is_pruned),
        places.path, places.start_s, songs.external_id, songs.metadata
    FROM lines
    JOIN song_references AS reference ON reference.key = lines.reference_key
    JOIN songs ON songs.key = reference.song_key
    LEFT JOIN places ON places.reference_key = reference.key AND (upload IS NOT NULL OR NOT is_missing)
    WHERE lines.id IN ({}) AND NOT reference.is_pruned AND NOT songs.is_pruned
    ORDER BY places.key
"""
_SELECT_LINE_IDS_WITH_HUMS = """
    SELECT DISTINCT lines.id
    FROM lines AS requested
    JOIN song_references AS reference ON reference.key = requested.reference_key
    JOIN song_references AS sibling ON sibling.song_key = reference.song_key
    JOIN lines ON lines.reference_key = sibling.key
    WHERE requested.id IN ({}) AND (lines.id = requested.id OR sibling.kind = 'hum') AND NOT sibling.is_pruned
"""
_SELECT_SONG_LINES = """
    SELECT lines.id, reference.key, reference.kind, songs.is_pruned OR reference.is_pruned
    FROM songs
    JOIN song_references AS reference ON reference.song_key = songs.key
    LEFT JOIN lines ON lines.reference_key = reference.key
    WHERE songs.id IN ({})
    ORDER BY reference.key, lines.prominence DESC, lines.id
"""
_SELECT_HUMS = """
    SELECT lines.id, hum.key, NOT EXISTS (SELECT 1 FROM places WHERE places.reference_key = hum.key),
        EXISTS (SELECT 1 FROM song_references AS sibling WHERE sibling.song_key = hum.song_key
            AND sibling.kind != 'hum' AND sibling.duration_s > 0 AND NOT sibling.is_pruned)
    FROM song_references AS hum
    JOIN lines ON lines.reference_key = hum.key
    WHERE hum.kind = 'hum' AND hum.song_key IN ({})
"""


class LineRow(NamedTuple):
    """A stored line, with its reference's `kind` and its `number` in that reference, counted from 1."""

    id: int
    song_key: int
    kind: Kind
    number: int
    source_type: int
    name: str
    prominence: float
    melody: bytes


class LineOwner(NamedTuple):
    """The song and the reference that a line belongs to. The fields are those of `Match`."""

    id: str
    title: str
    artist: str
    kind: Kind
    album: str
    reference: int
    path: str
    offset_s: float
    external_id: str
    metadata: dict[str, Any]
    hum_reference: int = 0
    confirmed_hum_id: str = ""


class _SongLineRow(NamedTuple):
    """A line of a song. `line_id` is None for a reference without lines."""

    line_id: int | None
    reference_key: int
    kind: Kind
    is_pruned: bool


def read_line_rows(catalogue: Catalogue, line_ids: Iterable[int]) -> dict[int, LineRow]:
    """Return the rows of those `line_ids` that exist, by id in ascending order."""
    return {row[0]: LineRow(*row) for row in catalogue.execute_raw_query(_SELECT_LINES, [*line_ids])}


def read_line_rows_with_hums(catalogue: Catalogue, line_ids: Iterable[int]) -> Iterable[LineRow]:
    """Return the unpruned lines among `line_ids` and the hums of their songs, in ascending order of id."""
    rows = catalogue.execute_raw_query(_SELECT_LINE_IDS_WITH_HUMS, [*line_ids])
    return read_line_rows(catalogue, (line_id for (line_id,) in rows)).values()


def load_lines(catalogue: Catalogue, line_ids: Sequence[int]) -> dict[int, Line]:
    """Return the decoded lines by id, in the order of `line_ids`. Deleted and corrupt ones are omitted."""
    rows = read_line_rows(catalogue, line_ids)
    return {
        line_id: Line(melody, SourceType(row.source_type))
        for line_id in line_ids
        if (row := rows.get(line_id)) and (melody := try_decode_melody(row.melody))
    }


def load_main_lines(catalogue: Catalogue, song_id: str) -> dict[int, Line]:
    """Return the most prominent line of each reference of the song `song_id`, by line id.

    Hums are included only if the song has no other line. Raises SongNotFoundError for a pruned song too.
    """
    if not (rows := [row for row in _read_song_lines(catalogue, [song_id]) if not row.is_pruned]):
        raise create_song_not_found_error(song_id)
    has_only_hums = all(row.kind == "hum" for row in rows if row.line_id)
    line_ids_by_reference: dict[int, int] = {}
    for row in rows:
        if row.line_id and (has_only_hums or row.kind != "hum"):
            line_ids_by_reference.setdefault(row.reference_key, row.line_id)
    return load_lines(catalogue, [*line_ids_by_reference.values()][:_MAX_MAIN_LINES])


def find_song_line_ids(catalogue: Catalogue, song_ids: Iterable[str]) -> list[int]:
    """Return the ids of all lines of the songs `song_ids`, pruned or not. Unknown songs are ignored."""
    return [row.line_id for row in _read_song_lines(catalogue, song_ids) if row.line_id]


def find_line_owners(catalogue: Catalogue, line_ids: Iterable[int]) -> dict[int, LineOwner]:
    """Return the owner of each searchable line in `line_ids`, with its reference's first existing file."""
    owners: dict[int, LineOwner] = {}
    rows = catalogue.execute_raw_query(_SELECT_OWNERS, [*line_ids])
    for (
        line_id,
        song_id,
        title,
        artist,
        kind,
        album,
        number,
        stored_path,
        start_s,
        external_id,
        metadata,
    ) in rows:
        if line_id not in owners or not owners[line_id].path:
            owners[line_id] = LineOwner(
                song_id,
                title,
                artist,
                kind,
                album,
                reference=number,
                path=replace_unprintable(catalogue.find_existing_path(stored_path)) if stored_path else "",
                offset_s=start_s or 0.0,
                external_id=external_id or "",
                metadata={} if metadata == EMPTY_METADATA_JSON else json.loads(metadata),
            )
    return owners


def find_hum_lines(catalogue: Catalogue, song_keys: Iterable[int]) -> dict[int, str]:
    """Return the confirmed hums of the songs `song_keys`, and the hum files of those with other melodies.

    The result maps a line id to the reference id of a confirmed hum, or to "" for a hum file.
    """
    rows = catalogue.execute_raw_query(_SELECT_HUMS, [*song_keys])
    return {
        line_id: format_reference_id(reference_key) if is_confirmed else ""
        for line_id, reference_key, is_confirmed, has_other_melody in rows
        if is_confirmed or has_other_melody
    }


def _read_song_lines(catalogue: Catalogue, song_ids: Iterable[str]) -> list[_SongLineRow]:
    """Return the lines of the songs `song_ids`, ordered by reference and then by descending prominence."""
    rows = catalogue.execute_raw_query(_SELECT_SONG_LINES, [*map(normalize_song_id, song_ids)])
    return [_SongLineRow(*row) for row in rows]
