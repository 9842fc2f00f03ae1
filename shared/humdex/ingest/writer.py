"""Writing imported files to the catalogue: collect each track's facts, resolve its action, and apply that."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from humdex.catalogue import file_locations, reference_writes
from humdex.catalogue.database import Catalogue, Connection, Transaction
from humdex.catalogue.external_ids import set_external_reference
from humdex.catalogue.melody_checksums import filter_damaged, find_reference_checksum
from humdex.catalogue.modification_stamp import StampState
from humdex.catalogue.pruning import archive_reference, restore_reference
from humdex.catalogue.reference_writes import ReferenceSource
from humdex.catalogue.rows import JoinedLocationRow, SongRow
from humdex.catalogue.song_names import insert_song, update_song
from humdex.catalogue.songs import get_song_row
from humdex.catalogue.tombstones import delete_tombstones, write_tombstone
from humdex.core.errors import InputError
from humdex.ingest.actions import (
    AddReference,
    CreateSong,
    ExternalIdClaim,
    ImportAction,
    LinkLocations,
    ReplaceEncoding,
    ReplaceExternalReference,
    RequireExtraction,
    SkipRemoved,
    SongChanges,
)
from humdex.ingest.extraction import EncodedTune
from humdex.ingest.facts import collect_facts
from humdex.ingest.import_results import (
    DUPLICATE_REASON,
    REPAIRED_REASON,
    create_added_result,
    create_removed_result,
    create_skipped_result,
)
from humdex.ingest.previous_versions import PreviousVersions
from humdex.ingest.progress import create_failed_result
from humdex.ingest.request import ImportRequest
from humdex.ingest.resolver import (
    get_song_changes,
    has_label_update,
    infer_artist_source,
    resolve_external_id_claim,
    resolve_import,
)
from humdex.ingest.track_records import FileRecords, TrackRecord, create_tombstone_key
from humdex.melody.line import SourceType
from humdex.results import COPY_TO_MOVE, AddResult

type BeforeCommit = Callable[[Connection, list[list[AddResult]] | None], None]
"""Called at the end of each transaction, with each file's results in the last one. It may raise."""


def write_files(
    catalogue: Catalogue,
    files: Iterable[tuple[ImportRequest, FileRecords]],
    before_commit: BeforeCommit = lambda connection, results: None,
) -> list[list[AddResult]]:
    """Write the records of `files` in short transactions, and return each file's results. Idempotent.

    A file without tunes gets no results if one of its references was deleted meanwhile. It must be extracted.
    """
    writers = [_FileWriter(request, records) for request, records in files]
    results = [writer.results for writer in writers]
    catalogue.write_in_batches(
        [writer.write_next_track for writer in writers for _ in writer.records],
        lambda transaction, is_last: before_commit(transaction.connection, results if is_last else None),
    )
    return results


class _FileWriter:
    """Writes one file, a track at a time. Other writers may commit between two tracks."""

    _previous_versions: PreviousVersions

    def __init__(self, request: ImportRequest, records: FileRecords) -> None:
        if request.label.external_id and len(records) > 1:
            records = [InputError(f"An external id names one song, and the file holds {len(records):,}.")]
        self._request = request
        self.records = records
        self.results: list[AddResult] = []
        self._results_by_hash: dict[str, AddResult] = {}
        self._requires_extraction = False

    def write_next_track(self, transaction: Transaction) -> None:
        """Write the first record that has no result yet, and append its result to `results`."""
        if self._requires_extraction:
            return
        request, record = self._request, self.records[len(self.results)]
        if request.song_id:
            self.results.append(_write_confirmed_hum(transaction, request, request.song_id, record))
            return
        if not self.results:
            self._previous_versions = PreviousVersions(transaction.connection, request, self.records)
            file_locations.mark_overwritten(transaction.connection, self._previous_versions.stale_keys)
        if isinstance(record, InputError):
            self.results.append(create_failed_result(request.path, record))
        elif duplicate := self._results_by_hash.get(record.content_hash):
            self.results.append(
                replace(duplicate, status="skipped", reason="The file has it twice.", change=None)
            )
        elif result := self._import_track(transaction, record):
            self.results.append(result)
            self._results_by_hash[record.content_hash] = result
        else:
            self._requires_extraction = True
            self.results.clear()
        if len(self.results) == len(self.records) > 1:
            file_locations.set_file_stamp(
                transaction.connection,
                request.probe_result.sha256,
                request.name,
                os.fsencode(request.directory_prefix),
                request.modified_ns,
            )

    def _import_track(self, transaction: Transaction, record: TrackRecord) -> AddResult | None:
        """Resolve and apply the action for `record`. Return None if the file must be extracted."""
        request, track_count = self._request, len(self.records)
        facts = collect_facts(transaction.connection, request, record, track_count, self._previous_versions)
        writer = _TrackWriter(
            transaction, request, record, track_count, self._previous_versions.stale_external_song_keys
        )
        writer.apply_claim(resolve_external_id_claim(request, record, facts))
        return writer.apply_action(resolve_import(request, record, facts))


@dataclass
class _TrackWriter:
    """Applies the resolver's decisions for `record`, one of `track_count` in the file of `request`."""

    transaction: Transaction
    request: ImportRequest
    record: TrackRecord
    track_count: int
    stale_external_song_keys: set[int]

    @property
    def _tune(self) -> EncodedTune:
        """The extracted tune, which every action that writes a melody has."""
        assert self.record.tune
        return self.record.tune

    def apply_claim(self, claim: ExternalIdClaim) -> None:
        """Mark and delete the references in `claim`."""
        for location in claim.marked:
            set_external_reference(self.transaction.connection, location.song_key, location.reference_key)
        for location in claim.displaced:
            reference_writes.delete_reference(self.transaction, location.reference_key)
            update_song(self.transaction, location.song_key)

    def apply_action(self, action: ImportAction) -> AddResult | None:
        """Apply `action` and return its result, which is None for `RequireExtraction`."""
        tombstone_key = create_tombstone_key(self.record, self.request.probe_result.sha256, self.track_count)
        if not self.request.skip_removed:
            delete_tombstones(self.transaction.connection, tombstone_key)
        match action:
            case RequireExtraction():
                return None
            case SkipRemoved():
                columns = {
                    "melody_sha256": self.record.melody_sha256,
                    "modified_ns": self.request.modified_ns,
                }
                write_tombstone(self.transaction.connection, self._build_location() | columns)
                return create_removed_result(self.request)
            case LinkLocations():
                return self._link_locations(action)
            case CreateSong():
                return self._create_song(action)
            case AddReference():
                return self._add_reference(action)
            case ReplaceExternalReference():
                return self._replace_external_reference(action)
            case ReplaceEncoding():
                return self._replace_encoding(action)

    def _link_locations(self, action: LinkLocations) -> AddResult:
        """Apply `LinkLocations`. The result describes the song of the first location."""
        request, match = self.request, action.locations[0]
        songs = [
            self._link_location(location, is_copy=action.change in COPY_TO_MOVE)
            for location in action.locations
        ]
        if action.melody_update:
            reference_writes.replace_melody(
                self.transaction, match.reference_key, self._tune, kind=self._tune.kind
            )
            kind_reason = f"Read again as a {self._tune.kind}, in place of a {match.kind}."
            return create_added_result(
                request, songs[0], REPAIRED_REASON if action.melody_update == "repair" else kind_reason
            )
        if match.is_pruned:
            return create_added_result(request, songs[0], "It was pruned, and is restored.", "returned")
        result = create_skipped_result(
            request, match, "updated" if has_label_update(request, match) else action.change
        )
        return replace(result, title=songs[0].title, artist=songs[0].artist)

    def _create_song(self, action: CreateSong) -> AddResult:
        """Apply `CreateSong`."""
        columns = self._build_location()
        song = insert_song(self.transaction, columns | {"kind": self._tune.kind}, **action.song_fields)
        source = _create_reference_source(self.request, is_external=bool(self.request.label.external_id))
        reference_key = reference_writes.insert_reference(self.transaction, song.key, source, self._tune)
        file_locations.insert_location(self.transaction, reference_key, columns)
        return create_added_result(self.request, song, self._tune.warning)

    def _add_reference(self, action: AddReference) -> AddResult:
        """Apply `AddReference`."""
        source = _create_reference_source(self.request, is_external=action.is_external)
        reference_key = reference_writes.insert_reference(
            self.transaction, action.song_key, source, self._tune
        )
        if action.is_external:
            set_external_reference(self.transaction.connection, action.song_key, reference_key)
        song = self._attach_file(action.song_key, reference_key, action.song_changes)
        return create_added_result(self.request, song, f"{action.notice} {self._tune.warning}", action.change)

    def _replace_external_reference(self, action: ReplaceExternalReference) -> AddResult:
        """Apply `ReplaceExternalReference`."""
        source = _create_reference_source(self.request, is_external=True)
        reference_writes.replace_reference(self.transaction, action.reference_key, source, self._tune)
        file_locations.delete_locations(self.transaction.connection, action.reference_key)
        song = self._attach_file(action.song_key, action.reference_key, action.song_changes)
        return create_added_result(self.request, song, self._tune.warning, "replaced")

    def _replace_encoding(self, action: ReplaceEncoding) -> AddResult:
        """Apply `ReplaceEncoding`."""
        reference_key = action.location.reference_key
        if action.archives_previous:
            archive_reference(self.transaction, reference_key)
        reference_writes.replace_melody(self.transaction, reference_key, self._tune)
        file_locations.delete_locations(self.transaction.connection, reference_key)
        song = self._link_location(action.location, is_copy=True)
        return create_added_result(self.request, song, self._tune.warning, "replaced")

    def _attach_file(self, song_key: int, reference_key: int, song_changes: SongChanges) -> SongRow:
        """Give a reference the file as its location, make it searchable, and return its updated song."""
        file_locations.insert_location(self.transaction, reference_key, self._build_location())
        restore_reference(self.transaction, song_key, reference_key)
        return update_song(self.transaction, song_key, **song_changes)

    def _link_location(self, location: JoinedLocationRow, *, is_copy: bool) -> SongRow:
        """Move `location` to the file, or add one to its reference if `is_copy`. Return the updated song."""
        request, connection, columns = self.request, self.transaction.connection, self._build_location()
        # The server stores one copy of a client's music. Notation is uploaded again when it changes.
        if location.upload_id and (
            (request.is_remote and not self.record.tune) or location.path == request.stored_path
        ):
            columns |= {"path": location.path, "upload_id": location.upload_id}
        if is_copy:
            file_locations.insert_location(self.transaction, location.reference_key, columns)
        else:
            self._move_location(location, columns)
        if location.is_pruned:
            restore_reference(self.transaction, location.song_key, location.reference_key)
        if location.is_missing and location.song_key in self.stale_external_song_keys:
            set_external_reference(connection, location.song_key, location.reference_key)
        changes = get_song_changes(request, location) | infer_artist_source(
            request, self.record.track, location
        )
        return update_song(self.transaction, location.song_key, **changes)

    def _move_location(self, location: JoinedLocationRow, columns: dict[str, Any]) -> None:
        """Overwrite `location` with `columns`. A request without a client file id keeps the stored one."""
        connection = self.transaction.connection
        if not self.request.is_at(location):
            if location.tune_count > 1 and location.modified_ns is not StampState.INVALIDATED:
                file_locations.invalidate_stat_signature(
                    connection, location.sha256, location.name, location.directory_prefix
                )
        elif location.client_file_id and not self.request.client_file_id:
            columns = columns | {
                "client_file_id": location.client_file_id,
                "directory_prefix": location.directory_prefix,
                "display_directory": location.display_directory,
            }
        file_locations.update_location(connection, location.key, columns)

    def _build_location(self) -> dict[str, Any]:
        """Return the fields of the track's `LocationRow`, without its keys.

        A file of several tracks gets its stamp after the last one, so an interrupted import is repeated.
        """
        request = self.request
        return {
            **vars(self.record.track),
            "path": request.stored_path,
            "client_file_id": request.client_file_id,
            "upload_id": request.upload_id,
            "directory_prefix": os.fsencode(request.directory_prefix),
            "name": request.name,
            "display_directory": request.directory_names,
            "content_hash": self.record.content_hash,
            "is_missing": False,
            "is_unmounted": False,
            "size_bytes": request.size_bytes,
            "modified_ns": request.modified_ns if self.track_count == 1 else StampState.INVALIDATED,
            "changed_ns": request.changed_ns,
            "sha256": request.probe_result.sha256,
            "tune_number": self.record.number,
            "tune_count": self.track_count,
        }


def _write_confirmed_hum(
    transaction: Transaction, request: ImportRequest, song_id: str, record: TrackRecord | InputError
) -> AddResult:
    """Add `record` to the song `song_id` as a reference without a location, unless the song has that file."""
    if isinstance(record, InputError):
        raise record
    assert record.tune
    if record.tune.lines[0].source_type != SourceType.SOLO:
        raise InputError("A hum must be a sound recording. Add other files with `humdex add`.")
    song, sha256 = get_song_row(transaction.connection, song_id), request.probe_result.sha256
    result = AddResult("", "added", song.id, song.title, song.artist, sha256=sha256)
    stored = find_reference_checksum(transaction.connection, song.key, sha256)
    if stored is None:
        source = _create_reference_source(request, is_external=bool(request.label.external_id))
        reference_writes.insert_reference(transaction, song.key, source, record.tune)
        return result
    if stored.kind == "hum" and filter_damaged(transaction.connection, [stored]):
        reference_writes.replace_melody(transaction, stored.reference_key, record.tune)
        return replace(result, reason=REPAIRED_REASON)
    return replace(result, status="skipped", reason=DUPLICATE_REASON)


def _create_reference_source(request: ImportRequest, *, is_external: bool) -> ReferenceSource:
    """Return the fields that a reference gets from `request`."""
    return ReferenceSource(request.probe_result.sha256, request.title, request.artist, is_external)
