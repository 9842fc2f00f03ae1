"""Finding what a file's path held before, and which missing tunes the file's new tunes are edits of."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from humdex.catalogue import candidate_queries, location_queries
from humdex.catalogue.database import Connection
from humdex.catalogue.ngram_similarity import create_ngram_profile, find_similar_pairs, read_ngram_profiles
from humdex.catalogue.rows import JoinedLocationRow
from humdex.ingest.lookup import Locations, find_path_locations, has_requested_names
from humdex.ingest.request import ImportRequest
from humdex.ingest.track_records import FileRecords, TrackRecord

_MAX_MISSING_PER_TUNE = 32  # Keeps the time linear when very many files are missing.


class PreviousVersions:
    """The locations that may be previous versions of one file's tracks.

    Other writers commit between the tracks, so this holds only keys, and each method reads current rows.

    Attributes:
        stale_keys: The locations at the file's path whose content the file no longer has.
        stale_external_song_keys: The songs whose external reference has one of those locations.
    """

    def __init__(self, connection: Connection, request: ImportRequest, file_records: FileRecords) -> None:
        records = [record for record in file_records if isinstance(record, TrackRecord)]
        content_hashes = {record.content_hash for record in records}
        self._is_single_track = len(file_records) == 1
        self._title_counts = Counter(record.track.title for record in records)
        self._keys_by_melody: dict[str, list[int]] = defaultdict(list)
        self._keys_by_title: dict[str | None, list[int]] = defaultdict(list)  # None is a file of one track.
        self._edited_keys: dict[int, int] = {}  # By record number.

        path_locations = find_path_locations(connection, request) if records else []
        stored_locations = {
            location.key: location
            for location in path_locations
            if not request.title or request.is_pinned or has_requested_names(request, location)
        }
        stale = [
            location
            for location in path_locations
            if location.content_hash not in content_hashes
            and not (
                location.sha256 == request.probe_result.sha256
                and location.tune_count == len(file_records) == 1
            )
        ]
        self.stale_keys = [location.key for location in stale]
        self.stale_external_song_keys = {location.song_key for location in stale if location.is_external}
        for location in stale:
            if location.key in stored_locations:
                self._keys_by_melody[location.melody_sha256].append(location.key)
                self._keys_by_title[None if location.tune_count == 1 else location.title].append(location.key)
        if request.probe_result.stream_sha256 or not records:
            return
        orphaned = [] if request.title else _find_orphaned_locations(connection, records)
        orphaned = [
            row
            for row in orphaned
            if row.key not in stored_locations and row.content_hash not in content_hashes
        ]
        for location in orphaned:
            self._keys_by_melody[location.melody_sha256].append(location.key)
        # The file's own tunes are paired first, even if a tune of another file is more similar.
        self._edited_keys = _pair_edited_tunes(
            connection, list(stored_locations.values()), records, request.name
        )
        stored_melody_hashes = {location.melody_sha256 for location in stored_locations.values()}
        unpaired = [
            record
            for record in records
            if record.number not in self._edited_keys and record.melody_sha256 not in stored_melody_hashes
        ]
        self._edited_keys |= _pair_edited_tunes(connection, orphaned, unpaired, request.name)

    def find_same_melody(self, connection: Connection, record: TrackRecord) -> Locations:
        """Return at most one missing location with the melody of `record`, unless `record` is an edit."""
        if not (record.tune and record.tune.lines) or record.number in self._edited_keys:
            return []
        return _read_missing(connection, self._keys_by_melody[record.tune.melody_sha256])[:1]

    def find_edited(self, connection: Connection, record: TrackRecord) -> list[JoinedLocationRow]:
        """Return at most one missing location: that of the notated tune which `record` is an edit of."""
        key = self._edited_keys.get(record.number)
        return _read_missing(connection, [key] if key else [])

    def find_overwritten(self, connection: Connection, record: TrackRecord) -> list[JoinedLocationRow]:
        """Return the stale locations of the path's only track, and those with the title of `record`."""
        keys = list(self._keys_by_title[None]) if self._is_single_track else []
        if record.track.title and self._title_counts[record.track.title] == 1:
            keys += self._keys_by_title[record.track.title]
        return _read_missing(connection, keys)


def _read_missing(connection: Connection, keys: Iterable[int]) -> list[JoinedLocationRow]:
    """Return the locations with these `keys`, except those that were deleted or taken over meanwhile."""
    return [row for key in keys for row in location_queries.find_by_keys(connection, [key]) if row.is_missing]


def _find_orphaned_locations(
    connection: Connection, records: Sequence[TrackRecord]
) -> list[JoinedLocationRow]:
    """Return missing locations of songs without any file, which the new ones among `records` may replace.

    They have the melody or the title of a new record, or are the most recently added.
    """
    if not (keys := candidate_queries.find_missing_keys(connection, _MAX_MISSING_PER_TUNE * len(records))):
        return []
    known_hashes = candidate_queries.filter_stored_hashes(
        connection, [record.content_hash for record in records]
    )
    if not (new_records := [record for record in records if record.content_hash not in known_hashes]):
        return []
    for title in {record.track.title for record in new_records}:
        keys |= candidate_queries.find_missing_keys(connection, _MAX_MISSING_PER_TUNE, title)
    keys |= candidate_queries.find_missing_keys_by_melody(
        connection, [record.melody_sha256 for record in new_records]
    )
    return candidate_queries.find_orphaned_locations(connection, sorted(keys))


def _pair_edited_tunes(
    connection: Connection, locations: Locations, records: Sequence[TrackRecord], file_name: str
) -> dict[int, int]:
    """Return, by record number, the key of the location among `locations` that the record is an edit of.

    The most similar are paired first, so that a new setting of a tune does not take the old setting's song.
    """
    old_melodies = {location.melody_sha256 for location in locations}
    new_melodies = {record.melody_sha256 for record in records}
    replaced = [row for row in _select_latest_versions(locations) if row.melody_sha256 not in new_melodies]
    new_profiles = (
        create_ngram_profile(record.number, record.track.title, file_name, record.tune.lines[0].melody)
        for record in records
        if record.tune and record.tune.lines and record.melody_sha256 not in old_melodies
    )
    keys_by_number: dict[int, int] = {}
    paired_keys = set()
    for key, number in find_similar_pairs(read_ngram_profiles(connection, replaced), new_profiles):
        if number not in keys_by_number and key not in paired_keys:
            keys_by_number[number] = key
            paired_keys.add(key)
    return keys_by_number


def _select_latest_versions(locations: Locations) -> Locations:
    """Return the `locations` from each song's latest file version. Older ones stay stored until a purge."""
    oldest_first = sorted(locations, key=lambda location: (not location.is_missing, location.key))
    latest_sha256 = {location.song_key: location.sha256 for location in oldest_first}
    return [location for location in locations if location.sha256 == latest_sha256[location.song_key]]
