"""Typed rows. Their fields are in the order of the columns in `schema`, which describes them."""

from dataclasses import dataclass
from typing import NamedTuple

from humdex.catalogue.modification_stamp import ModificationStamp
from humdex.results import Kind

UNFINISHED_JOB_STATES = ("queued", "running")


class SongRow(NamedTuple):
    """A row of `songs`."""

    key: int
    id: str
    title: str
    artist: str
    album: str = ""
    track: int = 0
    has_user_title: bool = False
    has_user_artist: bool | None = False
    external_id: str | None = None
    metadata: str = "{}"
    search_text: str = ""
    other_words: str = ""
    lyrics_words: str = ""
    is_pruned: bool = False


class ReferenceRow(NamedTuple):
    """The columns of `references` that identify and describe one reference."""

    key: int
    kind: Kind
    sha256: str
    extractor: str
    duration_s: float


class TombstoneKey(NamedTuple):
    """The columns by which a tombstone matches tune `tune_number` of a file with `tune_count` tunes."""

    content_hash: str
    melody_sha256: str
    sha256: str
    tune_number: int
    tune_count: int


@dataclass(frozen=True, slots=True)
class LocationRow:
    """A row of `file_locations`."""

    key: int
    reference_key: int
    content_hash: str
    path: bytes
    client_file_id: str | None
    upload_id: str | None
    directory_prefix: bytes
    is_missing: bool
    is_unmounted: bool
    size_bytes: int
    modified_ns: ModificationStamp
    changed_ns: int
    timed_lyrics: str
    sidecar_signature: str
    sha256: str
    tune_number: int
    tune_count: int
    name: str
    display_directory: str
    title: str
    artist: str
    album: str
    number: int
    other_artists: str
    lyrics: str
    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class JoinedLocationRow(LocationRow):
    """A file location with its reference and its song. `is_pruned` is true if either of those is pruned."""

    song_key: int
    kind: Kind
    melody_sha256: str
    requested_title: str
    requested_artist: str
    extractor: str
    duration_s: float
    is_external: bool
    song_id: str
    has_user_title: bool
    has_user_artist: bool | None
    external_id: str | None
    metadata: str
    song_title: str
    song_artist: str
    is_pruned: bool
