"""Reading the encoded melody lines of references, and verifying them against their checksums."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from sqlalchemy import Connection, bindparam, select

from humdex.catalogue.database import split_into_batches
from humdex.catalogue.schema import lines, references
from humdex.melody.codec import compute_melody_checksum
from humdex.results import Kind

_BLOBS = (
    select(lines.c.reference_key, lines.c.melody)
    .where(lines.c.reference_key.in_(bindparam("keys", expanding=True)))
    .order_by(lines.c.id)
)


class ChecksumRow(Protocol):
    """A row that identifies a reference and has the checksum of its lines."""

    @property
    def reference_key(self) -> int: ...
    @property
    def melody_sha256(self) -> str: ...


class ReferenceChecksum(NamedTuple):
    """A reference's key and kind, and the checksum of its lines."""

    reference_key: int
    kind: Kind
    melody_sha256: str


def find_reference_checksum(connection: Connection, song_key: int, sha256: str) -> ReferenceChecksum | None:
    """Return the reference of the song `song_key` that was extracted from the file `sha256`, if any."""
    query = select(*references.c["key", "kind", "melody_sha256"]).filter_by(song_key=song_key, sha256=sha256)
    row = connection.execute(query).first()
    return ReferenceChecksum(*row) if row else None


def read_first_blobs(connection: Connection, reference_key: int, line_count: int) -> list[bytes]:
    """Return the first `line_count` encoded lines of the reference `reference_key`."""
    return [blob for _, blob in connection.execute(_BLOBS.limit(line_count), {"keys": [reference_key]})]


def iter_melody_blobs[Row: ChecksumRow](
    connection: Connection, rows: Sequence[Row]
) -> Iterator[tuple[Row, list[bytes]]]:
    """Yield each of `rows` with the encoded lines of its reference, in line id order."""
    for batch in split_into_batches(rows):
        blobs_by_reference = defaultdict(list)
        for key, blob in connection.execute(_BLOBS, {"keys": [row.reference_key for row in batch]}):
            blobs_by_reference[key].append(blob)
        yield from ((row, blobs_by_reference[row.reference_key]) for row in batch)


def filter_damaged[Row: ChecksumRow](connection: Connection, rows: Sequence[Row]) -> list[Row]:
    """Return the `rows` whose reference's lines do not match `melody_sha256`."""
    return [
        row
        for row, blobs in iter_melody_blobs(connection, rows)
        if compute_melody_checksum(blobs) != row.melody_sha256
    ]
