"""`TrackRecord`: one tune or track of a file, with the content hash that identifies it in the catalogue."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from humdex.catalogue.rows import LocationRow, TombstoneKey
from humdex.core.errors import InputError
from humdex.ingest.extraction import EncodedTune, ExtractionResult
from humdex.ingest.probe import ProbeResult
from humdex.results import Track
from humdex.text.normalization import replace_unprintable


class TrackRecord(NamedTuple):
    """One tune or track of a file. `number` counts from 1.

    `tune` is None if the file was not extracted, because the catalogue has its content. `melody_sha256` is
    empty for a recording.
    """

    number: int
    content_hash: str
    track: Track
    tune: EncodedTune | None = None
    melody_sha256: str = ""


type FileRecords = Sequence[TrackRecord | InputError]
"""Each track of one file in order, or the reason why that track cannot be used."""


def hash_text(text: str) -> str:
    """Return the hexadecimal SHA-256 of `text`."""
    return hashlib.sha256(text.encode()).hexdigest()


def hash_audio_span(stream_sha256: str, start_s: float, end_s: float) -> str:
    """Return the content hash of a recording's track. It does not depend on the file's tags or name."""
    return hash_text(f"{stream_sha256} {start_s:.3f} {end_s:.3f}")


def create_audio_records(stream_sha256: str, tracks: Sequence[Track]) -> list[TrackRecord]:
    """Return a record without a tune for each of a recording's `tracks`."""
    return [
        TrackRecord(number, hash_audio_span(stream_sha256, track.start_s, track.end_s), track)
        for number, track in enumerate(tracks, 1)
    ]


def create_extracted_records(probe_result: ProbeResult, tunes: ExtractionResult) -> FileRecords:
    """Return a record for each of a file's `tunes`. The first tune also gets the probe's warning."""
    if probe_result.warning and isinstance(first_tune := tunes[0], EncodedTune):
        warning = f"{replace_unprintable(probe_result.warning)} {first_tune.warning}".strip()
        tunes = [replace(first_tune, warning=warning), *tunes[1:]]
    audio_records = create_audio_records(probe_result.stream_sha256, probe_result.tracks)
    records: list[TrackRecord | InputError] = []
    for index, tune in enumerate(tunes):
        if isinstance(tune, InputError):
            records.append(tune)
        elif probe_result.stream_sha256:
            records.append(audio_records[index]._replace(tune=tune))
        else:
            # The hash includes the title, since a tunebook may have one melody under two titles.
            content_hash = hash_text(f"{tune.melody_sha256} {tune.track.title}")
            records.append(TrackRecord(index + 1, content_hash, tune.track, tune, tune.melody_sha256))
    return records


def create_tombstone_key(record: TrackRecord, file_sha256: str, track_count: int) -> TombstoneKey:
    """Return the key of `record`, one of `track_count` tracks in the file with `file_sha256`."""
    return TombstoneKey(record.content_hash, record.melody_sha256, file_sha256, record.number, track_count)


def get_stored_track(location: LocationRow) -> Track:
    """Return the tags and the time span that are stored in `location`."""
    return Track(*(getattr(location, name) for name in Track.__dataclass_fields__))
