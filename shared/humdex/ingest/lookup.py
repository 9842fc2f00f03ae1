"""Finding a file's content in the catalogue, whatever the file's tags, name and directory. Writes nothing."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import cast, get_args

from humdex.catalogue import location_queries
from humdex.catalogue.database import Connection
from humdex.catalogue.external_ids import find_song_by_external_id
from humdex.catalogue.file_locations import is_file_deleted, is_file_missing
from humdex.catalogue.location_queries import MAX_COPIES
from humdex.catalogue.melody_checksums import filter_damaged
from humdex.catalogue.modification_stamp import decode_stamp
from humdex.catalogue.rows import JoinedLocationRow
from humdex.catalogue.tombstones import find_tombstones, has_tombstone
from humdex.ingest.import_results import create_removed_result, create_skipped_result
from humdex.ingest.request import ImportRequest
from humdex.ingest.resolver import classify_change, has_label_update
from humdex.ingest.track_records import (
    TrackRecord,
    create_audio_records,
    create_tombstone_key,
    get_stored_track,
    hash_text,
)
from humdex.results import AddResult, Extractor, Track

type Locations = Sequence[JoinedLocationRow]


def look_up_unchanged_file(connection: Connection, request: ImportRequest) -> list[AddResult]:
    """Return a `skipped` result for each track if the file has its stored path and stat signature.

    Return no results if the file must be probed.
    """
    locations = {
        location.tune_number: location
        for location in reversed(find_path_locations(connection, request))
        if _is_up_to_date(request, location)
    }
    is_incomplete = any(len(locations) < location.tune_count for location in locations.values())
    if is_incomplete or filter_damaged(connection, list(locations.values())):
        return []
    return [create_skipped_result(request, locations[number]) for number in sorted(locations)]


def find_known_records(
    connection: Connection, request: ImportRequest
) -> tuple[ImportRequest, list[TrackRecord]]:
    """Return the request to continue with, and the probed file's records if it needs no extraction.

    If a stored melody is damaged, the request gets that reference's kind and, unless the user chose an
    extractor, its extractor.
    """
    request = _select_stream_hash(connection, request)
    records = create_audio_records(request.probe_result.stream_sha256, request.probe_result.tracks)
    removed_numbers: set[int] = set()
    if not records:
        records, removed_numbers = _find_notation_records(connection, request)
    matches = []
    for record in records:
        if locations := find_matching_locations(connection, request, record, len(records)):
            # A record that was built from a tombstone has no tags to give to a song.
            if record.number in removed_numbers or request.kind not in (None, locations[0].kind):
                return request, []
            matches.append(locations[0])
        elif not is_removed(connection, request, record, len(records)):
            return request, []
    if not request.stored_path and not all(_has_stored_file(connection, match) for match in matches):
        return request, []
    if damaged_matches := filter_damaged(connection, matches):
        if request.extractor == "best" and damaged_matches[0].extractor in get_args(Extractor):
            request = replace(request, extractor=cast(Extractor, damaged_matches[0].extractor))
        return replace(request, kind=damaged_matches[0].kind), []
    return request, records


def predict_known_results(
    connection: Connection, request: ImportRequest, records: Sequence[TrackRecord]
) -> list[AddResult]:
    """Return the results of a dry run for the `records` that `find_known_records` returned."""
    results = []
    for record in records:
        if locations := find_matching_locations(connection, request, record, len(records)):
            match = locations[0]
            change = classify_change(request, record.track, match, has_moved=has_moved(request, match))
            results.append(create_skipped_result(request, match, change))
        elif is_removed(connection, request, record, len(records)):
            results.append(create_removed_result(request))
    return results


def find_matching_locations(
    connection: Connection, request: ImportRequest, record: TrackRecord, track_count: int
) -> Locations:
    """Return the locations with the content of `record` that the file takes over, or one that it copies.

    There are several if one file was added under several titles. The file has `track_count` tracks.
    """
    locations = _find_candidates(connection, request, record, track_count)
    if request.label.external_id:
        return _select_closest(request, _filter_by_external_id(connection, request, locations))[:1]
    if request.title:
        locations = [
            location
            for location in locations
            if has_requested_names(request, location) or _is_pinned_update(request, location)
        ]
    return _select_closest(request, locations)


def find_path_locations(connection: Connection, request: ImportRequest) -> Locations:
    """Return the locations that have the client file id of `request`, or else its local path."""
    if request.client_file_id:
        return location_queries.find_by_client_file_id(connection, request.client_file_id)
    return (
        [] if request.is_remote else location_queries.find_locations_by_path(connection, request.stored_path)
    )


def is_removed(connection: Connection, request: ImportRequest, record: TrackRecord, track_count: int) -> bool:
    """Return whether `request` skips removed music, and `record`, one of `track_count`, has a tombstone."""
    key = create_tombstone_key(record, request.probe_result.sha256, track_count)
    return request.skip_removed and has_tombstone(connection, key)


def has_moved(request: ImportRequest, location: JoinedLocationRow) -> bool:
    """Return whether the file of `location` is deleted, or its client has renamed it to that of `request`."""
    previous_id = request.previous_client_file_id
    return is_file_deleted(location) or bool(previous_id and location.client_file_id == previous_id)


def has_requested_names(request: ImportRequest, location: JoinedLocationRow) -> bool:
    """Return whether `location` was added under the names in `request`, or its song has them now."""
    return (request.title, request.artist) in (
        (location.requested_title, location.requested_artist),
        (location.song_title, location.song_artist),
    )


def _is_up_to_date(request: ImportRequest, location: JoinedLocationRow) -> bool:
    """Return whether `location` has the stat signature of `request`, whose options change nothing in it."""
    return (
        location.size_bytes == request.size_bytes
        and location.modified_ns == decode_stamp(request.modified_ns)
        and location.changed_ns == request.changed_ns
        and location.directory_prefix == os.fsencode(request.directory_prefix)
        and not location.is_missing
        and (not request.title or has_requested_names(request, location))
        and not has_label_update(request, location)
        and (location.is_external or not request.label.external_id)
        and request.kind in (None, location.kind)
    )


def _select_stream_hash(connection: Connection, request: ImportRequest) -> ImportRequest:
    """Return `request`, with the stream hash that includes appended tags if the catalogue has that one."""
    if stream_sha256 := request.probe_result.untrimmed_sha256:
        records = create_audio_records(stream_sha256, request.probe_result.tracks)
        if location_queries.has_any_content_hash(connection, [record.content_hash for record in records]):
            return replace(request, probe_result=replace(request.probe_result, stream_sha256=stream_sha256))
    return request


def _find_notation_records(
    connection: Connection, request: ImportRequest
) -> tuple[list[TrackRecord], set[int]]:
    """Return all records of a file with known bytes, or none, and the numbers that only tombstones have."""
    sha256 = request.probe_result.sha256
    sample = location_queries.sample_by_sha256(connection, sha256, limit=1) or (
        find_tombstones(connection, sha256, limit=1) if request.skip_removed else []
    )
    if not sample:
        return [], set()
    tune_count = sample[0].tune_count
    limit = tune_count if tune_count == 1 else tune_count * MAX_COPIES
    locations = location_queries.sample_by_sha256(connection, sha256, limit)
    tombstones = find_tombstones(connection, sha256, limit) if request.skip_removed else []
    removed = {
        key.tune_number: TrackRecord(key.tune_number, key.content_hash, Track(), None, key.melody_sha256)
        for key in tombstones
    }
    stored = {
        row.tune_number: TrackRecord(
            row.tune_number, row.content_hash, get_stored_track(row), None, row.melody_sha256
        )
        for row in locations
    }
    records = removed | stored
    if len(records) < tune_count or any(len(records) < location.tune_count for location in locations):
        return [], set()
    return [records[number] for number in sorted(records)], removed.keys() - stored.keys()


def _find_candidates(
    connection: Connection, request: ImportRequest, record: TrackRecord, track_count: int
) -> Locations:
    """Return the locations with the content of `record`, or a sample with the likeliest if there are many.

    Two files of one notated tune have the same content even if their titles differ. A location whose stamp
    is `UNRECORDED` may have a content hash of the whole file.
    """
    file_hash = hash_text(request.probe_result.sha256) if track_count == 1 else ""
    content_hashes = record.content_hash, file_hash
    melody_sha256 = record.melody_sha256 if track_count == 1 else ""
    locations = location_queries.sample_by_content_hash(connection, *content_hashes)
    if melody_sha256:
        locations += location_queries.sample_single_tune_files(connection, melody_sha256)
    if len(locations) >= MAX_COPIES:
        stored_locations = list(find_path_locations(connection, request))
        if request.previous_client_file_id:
            stored_locations += location_queries.find_by_client_file_id(
                connection, request.previous_client_file_id
            )
        locations += (
            location
            for location in stored_locations
            if location.content_hash in content_hashes
            or (location.tune_count == 1 and location.melody_sha256 == melody_sha256)
        )
        locations += location_queries.sample_move_sources(connection, record.content_hash, request.name)
        if request.title or request.label.external_id:
            locations += location_queries.find_one_per_reference(connection, record.content_hash)
    unique_locations = {location.key: location for location in locations}.values()
    return sorted(unique_locations, key=lambda row: (row.content_hash not in content_hashes, row.key))


def _filter_by_external_id(connection: Connection, request: ImportRequest, locations: Locations) -> Locations:
    """Return the `locations` of the song with the request's external id, or else those that can get it."""
    if song := find_song_by_external_id(connection, request.label.external_id):
        song_locations = [location for location in locations if location.song_key == song.key]
        return [location for location in song_locations if location.is_external] or song_locations
    return [
        location
        for location in locations
        if not location.external_id
        and (
            not request.title
            or has_requested_names(request, location)
            or (request.is_at(location) and not location.requested_title)
        )
    ]


def _select_closest(request: ImportRequest, locations: Locations) -> Locations:
    """Return the `locations` at the file's path, else those of one moved file, else one to copy."""
    if at_path := [location for location in locations if request.is_at(location)]:
        return at_path
    if moved := [location for location in locations if has_moved(request, location)]:
        moved.sort(key=lambda location: (location.name != request.name, location.is_pruned))
        source = moved[0].path, moved[0].client_file_id
        return [location for location in moved if (location.path, location.client_file_id) == source]
    return sorted(locations, key=lambda location: bool(location.requested_title))[:1]


def _is_pinned_update(request: ImportRequest, location: JoinedLocationRow) -> bool:
    """Return whether `request` has new bytes for the pinned client file id of `location`."""
    return (
        request.is_pinned
        and location.client_file_id == request.client_file_id
        and location.sha256 != request.probe_result.sha256
    )


def _has_stored_file(connection: Connection, match: JoinedLocationRow) -> bool:
    """Return whether the library can read a file of the reference of `match`. If not, a client sends one."""
    locations = location_queries.sample_locations_by_reference(connection, match.reference_key)
    return any(
        location.upload_id or (location.path and not is_file_missing(location))
        for location in (match, *locations)
    )
