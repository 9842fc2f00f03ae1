"""Reversible pruning: hide what has lost its files, restore it when they return, and purge it on request.

A song that loses all of its files gets `songs.is_pruned`. If it still has other files, only the affected
references get `references.is_pruned`. No row is deleted, except the location of a redundant copy.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext

from sqlalchemy import Connection, bindparam, delete, exists, select, update

from humdex.catalogue.database import Catalogue, Transaction, split_into_batches
from humdex.catalogue.file_locations import invalidate_stat_signature, is_file_missing
from humdex.catalogue.location_queries import JOINED_LOCATIONS, fetch_locations
from humdex.catalogue.modification_stamp import StampState
from humdex.catalogue.rows import JoinedLocationRow, SongRow
from humdex.catalogue.schema import IS_SEARCHABLE, file_locations, lines, references, songs
from humdex.catalogue.song_names import update_song
from humdex.catalogue.songs import copy_reference_row, read_song_details
from humdex.results import Presence, PurgeReport, SyncChange, SyncStatus
from humdex.text.normalization import format_printable_path

_UNMOUNTED_COPY_REASON = "It is not pruned, because a copy is in a directory that is not accessible."
_HAS_LOCATION_KEY = file_locations.c.key.in_(bindparam("keys", expanding=True))
_HAS_SONG_KEY = references.c.song_key.in_(bindparam("keys", expanding=True))
_SONG_KEYS = select(references.c.song_key).join(file_locations).where(_HAS_LOCATION_KEY)
_LOCATIONS_OF_SONGS = (
    JOINED_LOCATIONS.where(_HAS_SONG_KEY, IS_SEARCHABLE)
    .order_by(None)
    .order_by(references.c.key, file_locations.c.key)
)
_CONFIRMED_HUM_SONG_KEYS = select(references.c.song_key).where(
    _HAS_SONG_KEY,
    ~references.c.is_pruned,
    ~exists().where(file_locations.c.reference_key == references.c.key),
)
_PRUNED_REFERENCES = (
    select(references.c.song_key, references.c.key)
    .select_from(file_locations.join(references).join(songs))
    .where(_HAS_LOCATION_KEY, ~IS_SEARCHABLE)
    .distinct()
)


def restore_reference(transaction: Transaction, song_key: int, reference_key: int) -> None:
    """Make the reference `reference_key` and its song `song_key` searchable, if either is pruned."""
    row_count = sum(
        transaction.connection.execute(
            update(table).where(table.c.key == key, table.c.is_pruned).values(is_pruned=False)
        ).rowcount
        for table, key in ((songs, song_key), (references, reference_key))
    )
    if row_count:
        transaction.advance_revision()


def archive_reference(transaction: Transaction, key: int) -> None:
    """Move the lines and file locations of the reference `key` to a new, pruned reference of the same song.

    The caller must give the reference new ones. If an old file returns, it then restores the pruned one.
    """
    archive_key = copy_reference_row(transaction, key, is_pruned=True, is_external=False)
    execute = transaction.connection.execute
    execute(update(lines).filter_by(reference_key=key).values(reference_key=archive_key))
    execute(
        update(file_locations).filter_by(reference_key=key).values(reference_key=archive_key, is_missing=True)
    )


def mark_locations(catalogue: Catalogue, keys: Sequence[int], presence: Presence) -> None:
    """Set the `presence` of the file locations with these `keys`. `present` also restores what is pruned."""
    statement = update(file_locations).values(
        is_missing=presence != "present", is_unmounted=presence == "away"
    )
    with catalogue.begin_transaction() as transaction:
        execute = transaction.connection.execute
        for batch in split_into_batches(keys):
            execute(statement.where(file_locations.c.key.in_(batch)))
            if presence == "present":
                for song_key, reference_key in execute(_PRUNED_REFERENCES, {"keys": batch}).all():
                    restore_reference(transaction, song_key, reference_key)
                    update_song(transaction, song_key)


def resolve_missing_locations(
    catalogue: Catalogue,
    keys: Sequence[int],
    *,
    prune: bool,
    dry_run: bool,
    assumed_presence: Mapping[int, Presence],
) -> dict[int, SyncChange]:
    """Return the outcome for each missing file location in `keys`, and apply it unless `dry_run`.

    A location whose reference has another file is deleted. With `prune`, a reference without any file is
    pruned. Keys that are present again, or already pruned, are omitted.

    `assumed_presence` gives, by key, the presence that a real sync would have stored for other locations.
    Only a dry run uses it, so that no location is deleted on an assumption.
    """
    assumed_presence = assumed_presence if dry_run else {}
    with (
        nullcontext() if dry_run else catalogue.begin_transaction() as transaction,
        nullcontext(transaction.connection) if transaction else catalogue.open_connection() as connection,
    ):
        key_set, changes, incomplete_files = set(keys), dict[int, SyncChange](), set()
        for rows, hum_count in _iter_song_locations(connection, keys):
            missing = {row.key: row for row in rows if row.key in key_set and (dry_run or row.is_missing)}
            song_changes = _classify_locations(rows, missing, assumed_presence, hum_count, prune=prune)
            changes |= song_changes
            if transaction and any(change.status != "missing" for change in song_changes.values()):
                _apply_changes(transaction, rows, song_changes)
                incomplete_files |= {
                    (row.sha256, row.name, row.directory_prefix)
                    for key, row in missing.items()
                    if row.tune_count > 1 and song_changes[key].status == "copy_gone"
                }
        for sha256, name, directory_prefix in incomplete_files:
            invalidate_stat_signature(connection, sha256, name, directory_prefix)
        return changes


def purge_pruned(catalogue: Catalogue) -> PurgeReport:
    """Delete every pruned song, and the pruned references of other songs. No tombstones are written."""
    query = select(songs).where(songs.c.is_pruned).order_by(songs.c.search_text, songs.c.key)
    with catalogue.begin_transaction() as transaction:
        connection = transaction.connection
        rows = connection.execute(query).all()
        purged_songs = tuple(read_song_details(catalogue, connection, SongRow(*row)) for row in rows)
        connection.execute(delete(songs).where(songs.c.is_pruned))
        reference_count = connection.execute(delete(references).where(references.c.is_pruned)).rowcount
        return PurgeReport(purged_songs, reference_count)


def _iter_song_locations(
    connection: Connection, keys: Sequence[int]
) -> Iterator[tuple[list[JoinedLocationRow], int]]:
    """Yield the unpruned locations and the confirmed hum count of each song that has a location in `keys`."""
    song_keys = {
        key for batch in split_into_batches(keys) for key in connection.scalars(_SONG_KEYS, {"keys": batch})
    }
    for batch in split_into_batches(sorted(song_keys)):
        hum_counts = Counter(connection.scalars(_CONFIRMED_HUM_SONG_KEYS, {"keys": batch}))
        rows_by_song = defaultdict(list)
        for row in fetch_locations(connection, _LOCATIONS_OF_SONGS, keys=batch):
            rows_by_song[row.song_key].append(row)
        yield from ((rows, hum_counts[song_key]) for song_key, rows in rows_by_song.items())


def _classify_locations(
    rows: Sequence[JoinedLocationRow],
    missing: Mapping[int, JoinedLocationRow],
    assumed_presence: Mapping[int, Presence],
    hum_count: int,
    *,
    prune: bool,
) -> dict[int, SyncChange]:
    """Return a change for each of the `missing` locations among one song's `rows`.

    If the song has no other location, the first change reports `hum_count`, its number of confirmed hums.
    """
    other_rows = [row for row in rows if row.key not in missing]
    reference_keys_by_presence = defaultdict[Presence, set[int]](set)
    for row in other_rows:
        reference_keys_by_presence[assumed_presence.get(row.key) or _get_presence(row)].add(row.reference_key)
    changes: dict[int, SyncChange] = {}
    for key, row in missing.items():
        status: SyncStatus = "removed" if prune else "missing"
        reason = "The song has other files." if other_rows else None
        if row.reference_key in reference_keys_by_presence["present"]:
            status, reason = "copy_gone", None
        elif row.reference_key in reference_keys_by_presence["away"]:
            status, reason = "missing", _UNMOUNTED_COPY_REASON
        reported_hum_count = 0 if other_rows or changes else hum_count
        changes[key] = SyncChange(
            _format_path(row),
            status,
            row.song_id,
            row.song_title,
            row.song_artist,
            reason,
            reported_hum_count,
        )
    return changes


def _get_presence(row: JoinedLocationRow) -> Presence:
    """Return the presence of `row`. An absent file is `away` until a sync has marked it as missing."""
    if not is_file_missing(row):
        return "present"
    return "missing" if row.is_missing and not row.is_unmounted else "away"


def _apply_changes(
    transaction: Transaction, rows: Sequence[JoinedLocationRow], changes: Mapping[int, SyncChange]
) -> None:
    """Write the `changes`, by location key, of one song's `rows`."""
    execute = transaction.connection.execute
    for batch in split_into_batches(key for key, change in changes.items() if change.status == "copy_gone"):
        execute(delete(file_locations).where(file_locations.c.key.in_(batch)))
    # A client's copy that was never uploaded is checked again, in case the server now lacks the audio.
    for batch in split_into_batches(row.key for row in rows if row.client_file_id and not row.path):
        execute(
            update(file_locations)
            .where(file_locations.c.key.in_(batch))
            .values(modified_ns=StampState.INVALIDATED)
        )
    pruned_keys = {
        row.reference_key for row in rows if row.key in changes and changes[row.key].status == "removed"
    }
    if pruned_keys:
        if any(row.reference_key not in pruned_keys for row in rows):
            for batch in split_into_batches(pruned_keys):
                execute(update(references).where(references.c.key.in_(batch)).values(is_pruned=True))
        else:
            execute(update(songs).filter_by(key=rows[0].song_key).values(is_pruned=True))
        transaction.advance_revision()
    update_song(transaction, rows[0].song_key)


def _format_path(row: JoinedLocationRow) -> str:
    """Return the path of `row` for display. A client's file has only a relative one."""
    if row.client_file_id is None:
        return format_printable_path(row.path)
    return f"{row.display_directory}/{row.name}".lstrip("/")
