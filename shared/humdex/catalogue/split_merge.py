"""Splitting and merging songs. The index stores each line's song, so a line that moves gets a new id."""

from collections.abc import Sequence

from sqlalchemy import delete, select, update

from humdex.catalogue.database import Catalogue, Transaction
from humdex.catalogue.external_ids import merge_labels
from humdex.catalogue.schema import file_locations, lines, references, songs
from humdex.catalogue.song_names import insert_song, update_song
from humdex.catalogue.songs import (
    copy_reference_row,
    get_song_row,
    read_song_details,
    resolve_detachable_reference,
)
from humdex.core.errors import InputError
from humdex.results import SongDetails


def split_song(
    catalogue: Catalogue,
    song_id: str,
    number: int | str,
    *,
    reference_count: int | None = None,
    sha256: str | None = None,
) -> SongDetails:
    """Move a reference to a new song, which is named after its file, and return that song.

    The arguments are those of `remove_reference`. The old song retains the external id and the metadata.
    """
    with catalogue.begin_transaction() as transaction:
        connection = transaction.connection
        old_song = get_song_row(connection, song_id)
        key, _ = resolve_detachable_reference(
            catalogue, connection, old_song, number, reference_count, sha256
        )
        new_song = insert_song(
            transaction, None, title=old_song.title, artist=old_song.artist, is_pruned=old_song.is_pruned
        )
        _move_reference(transaction, key, new_song.key, is_external=False)
        new_song = update_song(transaction, new_song.key, has_user_title=False, has_user_artist=False)
        update_song(transaction, old_song.key)
        return read_song_details(catalogue, connection, new_song)


def merge_songs(catalogue: Catalogue, song_ids: Sequence[str]) -> SongDetails:
    """Append the references of the other `song_ids` to the first song, delete those songs, and return it.

    The first song retains its id and names. It is pruned only if all of the songs were.
    """
    with catalogue.begin_transaction() as transaction:
        connection = transaction.connection
        song_rows = list(dict.fromkeys(get_song_row(connection, song_id) for song_id in song_ids))
        if len(song_rows) < 2:
            raise InputError("Name at least two different songs to merge.")
        target_key, label = song_rows[0].key, merge_labels(song_rows)
        for source in song_rows[1:]:
            query = select(references.c.key).filter_by(song_key=source.key).order_by(references.c.key)
            for key in connection.scalars(query).all():
                _move_reference(transaction, key, target_key)
            connection.execute(delete(songs).filter_by(key=source.key))
        song = update_song(
            transaction, target_key, is_pruned=all(row.is_pruned for row in song_rows), **label
        )
        transaction.advance_revision()
        return read_song_details(catalogue, connection, song)


def _move_reference(transaction: Transaction, old_key: int, song_key: int, **changes: object) -> None:
    """Move the reference `old_key` to the song `song_key`, with column `changes`. A new key sorts it last."""
    connection, key = (
        transaction.connection,
        copy_reference_row(transaction, old_key, song_key=song_key, **changes),
    )
    connection.execute(update(file_locations).filter_by(reference_key=old_key).values(reference_key=key))
    query = select(lines.c.id).filter_by(reference_key=old_key).order_by(lines.c.id)
    for line_id in connection.scalars(query).all():
        statement = update(lines).filter_by(id=line_id)
        connection.execute(statement.values(id=transaction.advance_revision(), reference_key=key))
    connection.execute(delete(references).filter_by(key=old_key))
