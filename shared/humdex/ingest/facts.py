"""Collecting the `ImportFacts` of one track. Writes nothing."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from humdex.catalogue import candidate_queries, location_queries
from humdex.catalogue.database import Connection
from humdex.catalogue.external_ids import find_external_reference, find_song_by_external_id
from humdex.catalogue.file_locations import is_file_deleted, is_file_missing
from humdex.catalogue.melody_checksums import filter_damaged, read_first_blobs
from humdex.catalogue.rows import JoinedLocationRow
from humdex.ingest.actions import ImportFacts, RelatedLocation
from humdex.ingest.extraction import EncodedTune
from humdex.ingest.lookup import find_matching_locations, find_path_locations, has_moved, is_removed
from humdex.ingest.previous_versions import PreviousVersions
from humdex.ingest.request import ImportRequest
from humdex.ingest.resolver import DURATION_TOLERANCE_S
from humdex.ingest.track_records import TrackRecord
from humdex.melody.codec import try_decode_melody
from humdex.melody.similarity import is_same_performance
from humdex.results import Track
from humdex.text.titles import get_file_stem, is_placeholder

_COMPARED_LINE_COUNT = 2  # In another encoding, the pitch tracker may rank the voice as the second line.


def collect_facts(
    connection: Connection,
    request: ImportRequest,
    record: TrackRecord,
    track_count: int,
    previous: PreviousVersions,
) -> ImportFacts:
    """Return the facts of `record`, one of the `track_count` tracks in the file of `request`.

    Facts that cannot affect the action keep their defaults, which saves queries and melody comparisons.
    """
    matches = find_matching_locations(connection, request, record, track_count)
    if not matches and is_removed(connection, request, record, track_count):
        return ImportFacts(is_removed=True)
    if not matches and not request.label.external_id:
        matches = previous.find_same_melody(connection, record)
    facts = ImportFacts(
        matches,
        has_match_moved=bool(matches) and has_moved(request, matches[0]),
        is_match_damaged=bool(record.tune and filter_damaged(connection, matches[:1])),
    )
    if request.label.external_id:
        return _add_external_id_facts(connection, request, facts)
    if matches or not record.tune:
        return facts
    related = _find_related_location(connection, request, record, record.tune, previous)
    if related or not request.title:
        return ImportFacts(related=related)
    return ImportFacts(
        named_songs=candidate_queries.find_songs_by_names(connection, request.title, request.artist)
    )


def _add_external_id_facts(connection: Connection, request: ImportRequest, facts: ImportFacts) -> ImportFacts:
    """Return `facts` with the fields that concern the external id of `request`."""
    song = find_song_by_external_id(connection, request.label.external_id)
    path_locations = find_path_locations(connection, request)
    song_keys = {location.song_key for location in (*facts.matches, *path_locations)} | (
        {song.key} if song else set()
    )
    reference_keys = {
        song_key: reference_key
        for song_key in song_keys
        if (reference_key := find_external_reference(connection, song_key))
    }
    return replace(
        facts, external_song=song, path_locations=path_locations, external_reference_keys=reference_keys
    )


def _find_related_location(
    connection: Connection,
    request: ImportRequest,
    record: TrackRecord,
    tune: EncodedTune,
    previous: PreviousVersions,
) -> RelatedLocation | None:
    """Return a location of the song that the new `tune` of `record` belongs to, if there is one.

    A pinned client file id or a detected edit selects the song. A path, a name or tags only suggest a
    candidate, whose melody must also match.
    """
    is_recording = bool(request.probe_result.stream_sha256)
    overwritten = previous.find_overwritten(connection, record)
    pinned = [row for row in reversed(overwritten) if request.is_pinned and _is_orphaned(connection, row)]
    if selected := pinned or previous.find_edited(connection, record):
        is_same_recording = is_recording and _has_same_performance(connection, selected[0], tune)
        return RelatedLocation(selected[0], True, is_same_recording, is_orphaned=bool(pinned))
    compared_keys = set()
    for location in chain(overwritten, _iter_candidates(connection, request, record.track, tune)):
        if location.reference_key not in compared_keys and _has_same_performance(connection, location, tune):
            is_orphaned = is_recording and _is_orphaned(connection, location)
            return RelatedLocation(location, location in overwritten, is_recording, is_orphaned)
        compared_keys.add(location.reference_key)
    return None


def _iter_candidates(
    connection: Connection, request: ImportRequest, track: Track, tune: EncodedTune
) -> Iterator[JoinedLocationRow]:
    """Yield locations with the tags of `track`, then those that `tune` may be a transcode of."""
    if request.title or not tune.lines:
        return
    if not (is_placeholder(track.title) or is_placeholder(track.artist)):
        same_tags = candidate_queries.sample_by_tags(connection, track.title, track.artist, tune.duration_s)
        yield from sorted(same_tags, key=lambda location: (location.is_pruned, not is_file_missing(location)))
    if request.probe_result.stream_sha256:
        directory_prefix, stem = os.fsencode(request.directory_prefix), get_file_stem(request.name)
        yield from candidate_queries.sample_by_stem(
            connection, directory_prefix, stem, tune.duration_s, DURATION_TOLERANCE_S
        )
        yield from candidate_queries.sample_missing(connection, tune.duration_s, DURATION_TOLERANCE_S)


def _has_same_performance(connection: Connection, location: JoinedLocationRow, tune: EncodedTune) -> bool:
    """Return whether the first line of `tune` matches one of the first stored lines of `location`."""
    if not tune.lines or not (melody := try_decode_melody(tune.lines[0].melody)):
        return False
    blobs = read_first_blobs(connection, location.reference_key, _COMPARED_LINE_COUNT)
    return any(stored and is_same_performance(melody, stored) for stored in map(try_decode_melody, blobs))


def _is_orphaned(connection: Connection, location: JoinedLocationRow) -> bool:
    """Return whether every file of the reference of `location` is deleted."""
    return all(map(is_file_deleted, location_queries.find_by_reference(connection, location.reference_key)))
