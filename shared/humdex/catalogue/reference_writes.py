"""Writing references and their melody lines."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sqlalchemy import delete, exists, insert, select, update

from humdex.catalogue.database import Catalogue, Transaction
from humdex.catalogue.schema import file_locations, lines, references, songs
from humdex.results import Kind

_INSERT_REFERENCE = insert(references)
_INSERT_LINE = insert(lines)


class ReferenceSource(NamedTuple):
    """The columns that a reference gets from its file and from the request that imported it."""

    sha256: str
    requested_title: str
    requested_artist: str
    is_external: bool


class ReferenceMelody(Protocol):
    """An extracted melody. The attributes of each of its `lines` are columns of the table `lines`."""

    @property
    def kind(self) -> Kind: ...
    @property
    def extractor(self) -> str: ...
    @property
    def melody_sha256(self) -> str: ...
    @property
    def duration_s(self) -> float: ...
    @property
    def lines(self) -> Sequence[object]: ...


def insert_reference(
    transaction: Transaction, song_key: int, source: ReferenceSource, melody: ReferenceMelody
) -> int:
    """Add a reference with `melody` to the song `song_key`, and return its key."""
    key = transaction.allocate_key()
    columns = {"key": key, "song_key": song_key, "kind": melody.kind, **source._asdict()}
    transaction.connection.execute(_INSERT_REFERENCE, columns | _get_melody_columns(melody))
    _insert_lines(transaction, key, melody)
    return key


def replace_reference(
    transaction: Transaction, key: int, source: ReferenceSource, melody: ReferenceMelody
) -> None:
    """Replace the source, the kind and the melody of the reference `key`. Its number in its song stays."""
    replace_melody(transaction, key, melody, kind=melody.kind)
    transaction.connection.execute(update(references).filter_by(key=key).values(source._asdict()))


def replace_melody(
    transaction: Transaction, key: int, melody: ReferenceMelody, *, kind: Kind | None = None
) -> bool:
    """Replace the lines of the reference `key`, and its `kind` if given. Return False if it is deleted."""
    columns = _get_melody_columns(melody) | {"kind": kind or references.c.kind}
    if not transaction.connection.execute(update(references).filter_by(key=key).values(columns)).rowcount:
        return False
    transaction.connection.execute(delete(lines).filter_by(reference_key=key))
    transaction.advance_revision()
    _insert_lines(transaction, key, melody)
    return True


def delete_reference(transaction: Transaction, key: int) -> None:
    """Delete the reference `key` with its lines and locations. No tombstone is written."""
    transaction.connection.execute(delete(references).filter_by(key=key))
    transaction.advance_revision()


def roll_back_upload(catalogue: Catalogue, upload_id: str, *, after_key: int) -> None:
    """Delete the songs with a key above `after_key` whose references all came from this upload."""
    uploaded_keys = select(file_locations.c.reference_key).where(file_locations.c.upload_id == upload_id)
    has_uploaded = songs.c.key.in_(select(references.c.song_key).where(references.c.key.in_(uploaded_keys)))
    has_other = exists().where(references.c.song_key == songs.c.key, references.c.key.not_in(uploaded_keys))
    statement = delete(songs).where(has_uploaded, songs.c.key > after_key, ~has_other)
    with catalogue.begin_transaction() as transaction:
        if transaction.connection.execute(statement).rowcount:
            transaction.advance_revision()


def _get_melody_columns(melody: ReferenceMelody) -> dict[str, object]:
    """Return the columns of a reference that describe `melody`."""
    return {
        "melody_sha256": melody.melody_sha256,
        "extractor": melody.extractor,
        "duration_s": melody.duration_s,
    }


def _insert_lines(transaction: Transaction, reference_key: int, melody: ReferenceMelody) -> None:
    """Insert the lines of `melody`. Each gets a new revision as its id."""
    if rows := [
        vars(line) | {"id": transaction.advance_revision(), "reference_key": reference_key}
        for line in melody.lines
    ]:
        transaction.connection.execute(_INSERT_LINE, rows)
