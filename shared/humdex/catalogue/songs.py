"""Reading, editing and removing songs and their references."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlalchemy import Connection, delete, insert, select

from humdex.catalogue.database import Catalogue, Transaction, split_into_batches
from humdex.catalogue.external_ids import set_external_id
from humdex.catalogue.file_locations import is_file_missing
from humdex.catalogue.identifiers import format_reference_id, normalize_song_id
from humdex.catalogue.melody_lines import LineRow, read_line_rows
from humdex.catalogue.rows import LocationRow, ReferenceRow, SongRow
from humdex.catalogue.schema import file_locations, lines, references, songs
from humdex.catalogue.song_names import update_song
from humdex.catalogue.tombstones import write_reference_tombstones
from humdex.core.errors import InputError, SongChangedError, create_song_not_found_error
from humdex.melody.line import SourceType
from humdex.results import LineInfo, Reference, SongDetails
from humdex.text.normalization import format_printable_path, replace_unprintable, validate_name
from humdex.validation.labels import Metadata, create_label

_LINE_SUMMARIES = (
    select(*lines.c["reference_key", "name", "source_type", "prominence", "duration_s"])
    .join(references)
    .order_by(lines.c.id)
)


def get_song_details(catalogue: Catalogue, song_id: str) -> SongDetails:
    """Return the song `song_id`, pruned or not. Raises SongNotFoundError."""
    with catalogue.open_connection() as connection:
        return read_song_details(catalogue, connection, get_song_row(connection, song_id))


def get_song_titles(catalogue: Catalogue, song_keys: Iterable[int]) -> list[str]:
    """Return the titles of the distinct `song_keys`, in order. Unknown keys are ignored."""
    keys = dict.fromkeys(song_keys)
    with catalogue.open_connection() as connection:
        titles = {
            row.key: row.title
            for batch in split_into_batches(keys)
            for row in connection.execute(select(*songs.c["key", "title"]).where(songs.c.key.in_(batch)))
        }
    return [titles[key] for key in keys if key in titles]


def edit_song(
    catalogue: Catalogue,
    song_id: str,
    *,
    title: str | None,
    artist: str | None,
    external_id: str | None = None,
    metadata: Metadata | None = None,
) -> SongDetails:
    """Set those fields of the song `song_id` that are not None, and return the song.

    A `title` or `artist` that is set here is no longer derived from the files' tags.
    """
    raw_names, label = {"title": title, "artist": artist}, create_label(external_id, metadata)
    names = {field: validate_name(name, field) for field, name in raw_names.items() if name is not None}
    with catalogue.begin_transaction() as transaction:
        song = get_song_row(transaction.connection, song_id)
        if names.get("title") == "":
            raise InputError("The title cannot be empty.")
        if len(names) > 1:  # A form submits both names, even if only one was changed.
            names = {field: name for field, name in names.items() if name != getattr(song, field)}
        changes = names | {f"has_user_{field}": True for field in names}
        if label.metadata:
            changes["metadata"] = label.metadata
        if external_id is not None:
            set_external_id(transaction.connection, song, label.external_id)
        song = update_song(transaction, song.key, **changes)
        return read_song_details(catalogue, transaction.connection, song)


def remove_song(catalogue: Catalogue, song_id: str) -> SongDetails:
    """Delete the song `song_id`, write tombstones for its files, and return it as it was."""
    with catalogue.begin_transaction() as transaction:
        song = get_song_row(transaction.connection, song_id)
        details = read_song_details(catalogue, transaction.connection, song)
        write_reference_tombstones(transaction.connection, references.c.song_key == song.key)
        transaction.connection.execute(delete(songs).filter_by(key=song.key))
        transaction.advance_revision()
        return details


def remove_reference(
    catalogue: Catalogue,
    song_id: str,
    number: int | str,
    *,
    reference_count: int | None = None,
    sha256: str | None = None,
) -> SongDetails:
    """Delete one reference of the song `song_id`, and return the song with only that reference.

    `number` counts from 1, or is the reference's id. A removal renumbers the later references, so an
    idempotent call passes the id, or the song's expected `reference_count` and the reference's `sha256`.
    """
    with catalogue.begin_transaction() as transaction:
        connection = transaction.connection
        song = get_song_row(connection, song_id)
        key, details = resolve_detachable_reference(
            catalogue, connection, song, number, reference_count, sha256
        )
        write_reference_tombstones(connection, references.c.key == key)
        connection.execute(delete(references).filter_by(key=key))
        transaction.advance_revision()
        update_song(transaction, song.key)
        return details


def resolve_detachable_reference(
    catalogue: Catalogue,
    connection: Connection,
    song: SongRow,
    number: int | str,
    reference_count: int | None,
    sha256: str | None,
) -> tuple[int, SongDetails]:
    """Return the key of the reference to remove from `song`, and the song with only that reference.

    The arguments are those of `remove_reference`. Raises SongChangedError if the song is not as they
    expect, and InputError if `number` is out of range or the song has no other reference.
    """
    details = read_song_details(catalogue, connection, song)
    if isinstance(number, str):
        if number not in (ids := [reference.id for reference in details.references]):
            raise SongChangedError(
                f"The song has no reference {number}, so nothing was done. Reload the song."
            )
        number = ids.index(number) + 1
    actual_count = len(details.references)
    reference = details.references[number - 1] if 1 <= number <= actual_count else None
    if reference_count not in (None, actual_count) or sha256 not in (None, reference and reference.sha256):
        raise SongChangedError("The song's references have changed, so nothing was done. Reload the song.")
    if reference is None:
        raise InputError(f"The song has no reference {number}. It has {actual_count}, numbered from 1.")
    if actual_count == 1:
        raise InputError("That is the song's last reference. It can only be removed with the whole song.")
    return _list_references(connection, song)[number - 1].key, replace(details, references=(reference,))


def copy_reference_row(transaction: Transaction, key: int, **changes: object) -> int:
    """Insert a copy of the reference `key` with the column `changes`, and return the copy's key."""
    row = transaction.connection.execute(select(references).filter_by(key=key)).one()
    columns = dict(zip(references.c.keys(), row, strict=True)) | changes
    columns["key"] = copy_key = transaction.allocate_key()
    transaction.connection.execute(insert(references), columns)
    return copy_key


def get_reference_line(
    catalogue: Catalogue, song_id: str, reference_number: int, line_number: int | None
) -> tuple[ReferenceRow, LineRow, list[LocationRow]]:
    """Return a reference of the unpruned song `song_id`, one of its lines, and its locations, present first.

    Both numbers count from 1. With `line_number` None, the line is the most prominent one.
    """
    with catalogue.open_connection() as connection:
        if (song := get_song_row(connection, song_id)).is_pruned:
            raise create_song_not_found_error(song_id)
        if not 1 <= reference_number <= len(reference_rows := _list_references(connection, song)):
            raise InputError(f"The song has no reference {reference_number}.")
        reference = reference_rows[reference_number - 1]
        order = (lines.c.id,) if line_number else (lines.c.prominence.desc(), lines.c.id)
        line_query = select(lines.c.id).filter_by(reference_key=reference.key).order_by(*order)
        line_ids = connection.scalars(line_query.offset((line_number or 1) - 1).limit(1)).all()
        location_query = select(file_locations).filter_by(reference_key=reference.key)
        rows = connection.execute(location_query.order_by(*file_locations.c["is_missing", "key"])).all()
    if not (line_rows := read_line_rows(catalogue, line_ids)):
        missing_item = f"line {line_number}" if reference.duration_s else "melody"
        raise InputError(f"The reference has no {missing_item}.")
    return reference, line_rows[line_ids[0]], [LocationRow(*row) for row in rows]


def get_song_row(connection: Connection, song_id: str) -> SongRow:
    """Return the row of the song `song_id`, pruned or not. Raises SongNotFoundError."""
    if not (row := connection.execute(select(songs).filter_by(id=normalize_song_id(song_id))).first()):
        raise create_song_not_found_error(song_id)
    return SongRow(*row)


def read_song_details(catalogue: Catalogue, connection: Connection, song: SongRow) -> SongDetails:
    """Return `song` with its unpruned references, and their lines and files."""
    belongs_to_song = (references.c.song_key == song.key) & ~references.c.is_pruned
    lines_by_reference, locations_by_reference = defaultdict(list), defaultdict(list)
    for line in connection.execute(_LINE_SUMMARIES.where(belongs_to_song)):
        source_name = SourceType(line.source_type).name.lower()
        line_info = LineInfo(line.name, source_name, line.prominence, line.duration_s)
        lines_by_reference[line.reference_key].append(line_info)
    location_query = select(file_locations).join(references).order_by(file_locations.c.key)
    for row in connection.execute(location_query.where(belongs_to_song)):
        locations_by_reference[row.reference_key].append(LocationRow(*row))
    return SongDetails(
        song.id,
        song.title,
        song.artist,
        tuple(
            _build_reference(catalogue, row, lines_by_reference[row.key], locations_by_reference[row.key])
            for row in _list_references(connection, song)
        ),
        song.album,
        song.track,
        song.external_id or "",
        json.loads(song.metadata),
        song.is_pruned,
    )


def _build_reference(
    catalogue: Catalogue, row: ReferenceRow, line_infos: Sequence[LineInfo], locations: Sequence[LocationRow]
) -> Reference:
    """Return the public form of `row`. It shows the present `locations`, or else the last missing one."""
    reference = Reference(
        row.kind,
        path="",
        sha256=row.sha256,
        tune_number=1,
        extractor=row.extractor,
        lyrics="",
        lines=tuple(line_infos),
        id=format_reference_id(row.key),
    )
    if not locations:
        return reference
    present_locations = [location for location in locations if not is_file_missing(location)]
    shown_locations = present_locations or locations[-1:]
    first = shown_locations[0]
    paths = (
        replace_unprintable(catalogue.find_existing_path(location.path))
        or format_printable_path(location.path)
        for location in shown_locations
    )
    path, *copies = dict.fromkeys(filter(None, paths)) or [first.name]
    return replace(
        reference,
        path=path,
        sha256=first.sha256,
        tune_number=first.tune_number,
        lyrics=first.lyrics,
        copies=tuple(copies),
        missing=not present_locations,
        offset_s=first.start_s,
    )


def _list_references(connection: Connection, song: SongRow) -> list[ReferenceRow]:
    """Return the unpruned references of `song`, in the order of their numbers."""
    query = select(*references.c[ReferenceRow._fields]).filter_by(song_key=song.key, is_pruned=False)
    return [ReferenceRow(*row) for row in connection.execute(query.order_by(references.c.key))]
