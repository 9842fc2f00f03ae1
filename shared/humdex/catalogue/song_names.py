"""Inserting and updating songs, whose names are derived from their files' tags unless the user set them."""

import secrets
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import bindparam, insert, select, update

from humdex.catalogue.database import Transaction
from humdex.catalogue.modification_stamp import encode_stamp
from humdex.catalogue.rows import SongRow
from humdex.catalogue.schema import file_locations, references, songs
from humdex.text.normalization import fold_distinct_words, fold_text
from humdex.text.titles import discard_placeholder, get_file_stem, is_placeholder, select_title

type LocationColumns = Mapping[Any, Any]
"""The columns of `file_locations` by key, with the reference's `kind`."""

_ID_ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"  # Omits the characters that look alike.
_ID_LENGTH = 10  # 50 bits, so a collision is very unlikely even among a million songs.
_MAX_REFERENCES = 20  # Bounds the work when thousands of files are added under one title.
_MAX_COPIES = 32  # Bounds the work when one reference has thousands of identical files.

_SELECT_SONG = select(songs).where(songs.c.key == bindparam("song_key"))
_INSERT_SONG = insert(songs)
_UPDATE_SONG = update(songs).where(songs.c.key == bindparam("song_key"))
_FIRST_REFERENCES = (
    select(references.c.key)
    .where(references.c.song_key == bindparam("song_key"), ~references.c.is_pruned)
    .order_by(references.c.key)
    .limit(_MAX_REFERENCES)
)
_FIRST_LOCATIONS = (
    select(file_locations, references.c.kind)
    .join(references)
    .where(file_locations.c.reference_key == bindparam("reference_key"))
    .order_by(file_locations.c.is_missing, file_locations.c.key)
    .limit(_MAX_COPIES)
)


def insert_song(
    transaction: Transaction,
    location: LocationColumns | None,
    *,
    title: str = "",
    artist: str = "",
    **columns: Any,
) -> SongRow:
    """Insert and return a song with a new id, and with any other `columns`.

    `title` and `artist` are the user's. Where they are empty, the names are derived from `location`.
    """
    song_id = "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH))
    columns = {"has_user_title": bool(title), "has_user_artist": bool(title or artist)} | columns
    song = SongRow(transaction.allocate_key(), song_id, title, artist, **columns)
    song = _derive_names(song, [location] if location else [])
    transaction.connection.execute(_INSERT_SONG, song._asdict())
    return song


def update_song(transaction: Transaction, song_key: int, **changes: Any) -> SongRow:
    """Apply the column `changes` to the song `song_key`, derive its names again, and return the new row."""
    connection, parameters = transaction.connection, {"song_key": song_key}
    old_song = SongRow(*connection.execute(_SELECT_SONG, parameters).one())
    locations = [
        location
        for key in connection.scalars(_FIRST_REFERENCES, parameters).all()
        for location in connection.execute(_FIRST_LOCATIONS, {"reference_key": key}).mappings().all()
    ]
    song = _derive_names(old_song._replace(**changes), sorted(locations, key=itemgetter("is_missing")))
    if changed := {name: value for name, value in song._asdict().items() if value != getattr(old_song, name)}:
        transaction.allocate_key()  # Invalidates the cached text index, but not the melody index.
        connection.execute(_UPDATE_SONG, changed | parameters)
    return song


def _derive_names(song: SongRow, locations: Sequence[LocationColumns]) -> SongRow:
    """Return `song` with the names of the best-tagged copy of the first reference in `locations`.

    The search columns get the words of all `locations`.
    """
    title, artist, album, track = song.title, song.artist, "", 0
    if locations:
        reference_key = locations[0].get("reference_key")
        best = max((row for row in locations if row.get("reference_key") == reference_key), key=_score_tags)
        album, track = discard_placeholder(best["album"]), best["number"]
        if not song.has_user_title:
            title = _derive_title(best)
        if song.has_user_artist is False:
            artist = discard_placeholder(best["artist"])
    other_names = [str(track or "")]
    for location in locations:
        other_names += (
            discard_placeholder(location[tag]) for tag in ("title", "artist", "other_artists", "album")
        )
        other_names += [get_file_stem(location["name"]), location["display_directory"].replace("/", " ")]
    return song._replace(
        title=title,
        artist=artist,
        album=album,
        track=track,
        search_text=fold_text(title, artist),
        other_words=fold_distinct_words(*other_names),
        lyrics_words=fold_distinct_words(*(location["lyrics"] for location in locations)),
    )


def _score_tags(location: LocationColumns) -> tuple[bool, int]:
    """Return a sort key that prefers a `location` with a title, then with an artist, then the newest."""
    if is_placeholder(location["title"]):
        return False, -1
    return not is_placeholder(location["artist"]), encode_stamp(location["modified_ns"])


def _derive_title(location: LocationColumns) -> str:
    """Return the title that the tag or the file name of `location` gives."""
    return select_title(
        location["title"],
        location["name"],
        is_ringtone=location["kind"] == "ringtone",
        tune_number=location["tune_number"],
        tune_count=location["tune_count"],
    )
