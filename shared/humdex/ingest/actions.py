"""The resolver's input and output: facts about one track, and the actions that the writer applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from humdex.catalogue.rows import JoinedLocationRow, SongRow
from humdex.results import AddChange

type SongChanges = dict[str, Any]
"""New values for the fields of a `SongRow`."""


@dataclass(frozen=True)
class RelatedLocation:
    """A location with other content, whose song a new track belongs to.

    Attributes:
        is_previous_version: The track is an edit of it, or its file was overwritten with the track.
        is_same_recording: The track is a recording, and the two melodies are the same performance.
        is_orphaned: Every file of its reference has been deleted. Checked only for the same recording.
    """

    location: JoinedLocationRow
    is_previous_version: bool = False
    is_same_recording: bool = False
    is_orphaned: bool = False


@dataclass(frozen=True)
class ImportFacts:
    """What the catalogue and the file system contain that concerns one track.

    Attributes:
        matches: The locations with the track's content that the file takes over, or one that it copies.
        has_match_moved: The file of the first match is deleted, or its client has renamed it.
        is_match_damaged: The lines of the first match fail their checksum. Checked only with a tune.
        is_removed: The request skips removed music, and the track has a tombstone.
        related: See `RelatedLocation`.
        named_songs: The songs with the request's title and artist, oldest first.
        external_song: The song with the request's external id.
        path_locations: With an external id, the locations at the file's path.
        external_reference_keys: By song key, the reference that the song's external id identifies. Covers
            the songs of `matches`, `path_locations` and `external_song`.
    """

    matches: Sequence[JoinedLocationRow] = ()
    has_match_moved: bool = False
    is_match_damaged: bool = False
    is_removed: bool = False
    related: RelatedLocation | None = None
    named_songs: Sequence[SongRow] = ()
    external_song: SongRow | None = None
    path_locations: Sequence[JoinedLocationRow] = ()
    external_reference_keys: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class SkipRemoved:
    """Import nothing, and write a tombstone for the file's location."""


@dataclass(frozen=True)
class RequireExtraction:
    """Write nothing. The track's reference was deleted after the lookup, so the file must be extracted."""


@dataclass(frozen=True)
class LinkLocations:
    """Move `locations` to the file, or add a location beside them if `change` is a copy.

    `melody_update` is the reason to replace their reference's lines, if there is one.
    """

    locations: Sequence[JoinedLocationRow]
    change: AddChange | None
    melody_update: Literal["new_kind", "repair"] | None = None


@dataclass(frozen=True)
class CreateSong:
    """Insert a song with `song_fields`, and the track as its only reference."""

    song_fields: SongChanges


@dataclass(frozen=True)
class AddReference:
    """Add the track to a song, and delete nothing. With `is_external`, the external id moves to the track."""

    song_key: int
    song_changes: SongChanges
    is_external: bool = False
    change: AddChange | None = None
    notice: str = ""


@dataclass(frozen=True)
class ReplaceExternalReference:
    """Replace the melody and the locations of the reference that the song's external id identifies."""

    song_key: int
    reference_key: int
    song_changes: SongChanges


@dataclass(frozen=True)
class ReplaceEncoding:
    """Replace the melody and the locations of the reference of `location` with a new encoding of it.

    With `archives_previous`, the old ones become a pruned reference, which their file restores if it returns.
    """

    location: JoinedLocationRow
    archives_previous: bool


type ImportAction = (
    SkipRemoved
    | RequireExtraction
    | LinkLocations
    | CreateSong
    | AddReference
    | ReplaceExternalReference
    | ReplaceEncoding
)


@dataclass(frozen=True)
class ExternalIdClaim:
    """What an external id changes before the action.

    The references of `marked` become their songs' external references. Those of `displaced` are deleted.
    """

    marked: Sequence[JoinedLocationRow] = ()
    displaced: Sequence[JoinedLocationRow] = ()
