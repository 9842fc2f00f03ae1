"""Which seconds of each recording a server's guests have played."""

from sqlalchemy import Connection, delete, insert, select

from humdex.catalogue.database import Catalogue
from humdex.catalogue.schema import guest_playback


def record_playback(catalogue: Catalogue, content_hash: str, seconds: range, max_played_s: int) -> bool:
    """Mark consecutive `seconds` as played and return True, unless the total would exceed `max_played_s`."""
    requested = ((1 << len(seconds)) - 1) << seconds.start
    with catalogue.open_connection() as connection:  # A repeat or a refusal needs no write lock.
        played = _read_bitmap(connection, content_hash)
    if requested & ~played and (played | requested).bit_count() <= max_played_s:
        with catalogue.begin_transaction() as transaction:
            played = _read_bitmap(transaction.connection, content_hash)
            if (played | requested).bit_count() <= max_played_s:
                played |= requested
                _write_bitmap(transaction.connection, content_hash, played)
    return not requested & ~played


def _read_bitmap(connection: Connection, content_hash: str) -> int:
    """Return the played seconds of the recording `content_hash`. Bit n is second n."""
    stored = connection.scalar(select(guest_playback.c.heard_bitmap).filter_by(content_hash=content_hash))
    return int.from_bytes(stored or b"", "little")


def _write_bitmap(connection: Connection, content_hash: str, bitmap: int) -> None:
    """Replace the played seconds of the recording `content_hash` with `bitmap`."""
    stored = bitmap.to_bytes((bitmap.bit_length() + 7) // 8, "little")
    connection.execute(delete(guest_playback).filter_by(content_hash=content_hash))
    connection.execute(insert(guest_playback).values(content_hash=content_hash, heard_bitmap=stored))
