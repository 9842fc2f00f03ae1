"""A song's external id, its metadata and its external reference, which an import under that id replaces."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select, update

from humdex.catalogue.rows import SongRow
from humdex.catalogue.schema import file_locations, references, songs
from humdex.core.errors import InputError
from humdex.validation.labels import EMPTY_METADATA_JSON

_WITH_EXTERNAL_ID = select(songs).where(songs.c.external_id == bindparam("external_id"))


def find_song_by_external_id(connection: Connection, external_id: str) -> SongRow | None:
    """Return the song that has `external_id`, pruned or not, or None."""
    row = connection.execute(_WITH_EXTERNAL_ID, {"external_id": external_id}).first()
    return SongRow(*row) if row else None


def set_external_id(connection: Connection, song: SongRow, external_id: str) -> None:
    """Set the `external_id` of `song`, or clear it if it is "". Raises InputError if another song has it.

    If the song had no external id, its first reference with a file becomes its external reference.
    """
    if (owner := find_song_by_external_id(connection, external_id)) and owner.key != song.key:
        advice = " That song is pruned. Merge the two songs, or remove it." if owner.is_pruned else ""
        raise InputError(f"Song {owner.id} already has the external id {external_id!r}.{advice}")
    connection.execute(update(songs).filter_by(key=song.key).values(external_id=external_id or None))
    if not (external_id and song.external_id):
        query = select(references.c.key).filter_by(song_key=song.key, is_pruned=False).join(file_locations)
        first_key = connection.scalar(query.order_by(references.c.key).limit(1)) if external_id else None
        set_external_reference(connection, song.key, first_key)


def find_external_reference(connection: Connection, song_key: int) -> int | None:
    """Return the key of the song's external reference. None if that was pruned, removed or split off."""
    query = select(references.c.key).filter_by(song_key=song_key, is_external=True, is_pruned=False)
    return connection.execute(query).scalar()


def set_external_reference(connection: Connection, song_key: int, reference_key: int | None) -> None:
    """Make `reference_key` the only external reference of the song `song_key`. With None, it has none."""
    statement = update(references).filter_by(song_key=song_key)
    connection.execute(statement.values(is_external=references.c.key == (reference_key or 0)))


def merge_labels(song_rows: Sequence[SongRow]) -> dict[str, object]:
    """Return the `external_id` and `metadata` columns of the song that results from merging `song_rows`.

    The metadata is the first that is not empty, starting with the song that has an external id.
    Raises InputError if several songs have one.
    """
    external_songs = [song for song in song_rows if song.external_id]
    if len(external_songs) > 1:
        first_id, second_id, *_ = (song.external_id for song in external_songs)
        raise InputError(
            f"Songs with different external ids ({first_id!r} and {second_id!r}) cannot be merged. "
            "First clear one, with `humdex edit ID --external-id ''`."
        )
    candidates = (song.metadata for song in (*external_songs, *song_rows))
    return {
        "external_id": external_songs[0].external_id if external_songs else None,
        "metadata": next((text for text in candidates if text != EMPTY_METADATA_JSON), EMPTY_METADATA_JSON),
    }
