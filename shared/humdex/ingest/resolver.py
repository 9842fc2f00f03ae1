"""Deciding what importing one track does to the catalogue. No function here reads or writes anything."""

from humdex.catalogue.modification_stamp import StampState
from humdex.catalogue.rows import JoinedLocationRow
from humdex.ingest.actions import (
    AddReference,
    CreateSong,
    ExternalIdClaim,
    ImportAction,
    ImportFacts,
    LinkLocations,
    RelatedLocation,
    ReplaceEncoding,
    ReplaceExternalReference,
    RequireExtraction,
    SkipRemoved,
    SongChanges,
)
from humdex.ingest.extraction import EncodedTune
from humdex.ingest.request import ImportRequest
from humdex.ingest.track_records import TrackRecord, get_stored_track
from humdex.results import AddChange, Track

DURATION_TOLERANCE_S = 1.0  # Between two encodings of one recording. Encoders pad by far less.
_JOINED_SONG_FIELDS = {"title": "song_title", "artist": "song_artist"}


def resolve_import(request: ImportRequest, record: TrackRecord, facts: ImportFacts) -> ImportAction:
    """Return the action that imports `record`, a track of the file in `request`, given `facts`."""
    if facts.matches:
        return _resolve_known_content(request, record, facts)
    if facts.is_removed:
        return SkipRemoved()
    if not record.tune:
        return RequireExtraction()
    if request.label.external_id:
        return _resolve_external_id(request, facts)
    if facts.related:
        return _resolve_related_content(request, record.tune, facts.related)
    for song in facts.named_songs:
        if song.has_user_title or len(facts.named_songs) == 1:
            return AddReference(
                song.key, _get_user_names(request) | get_label_changes(request, song.external_id)
            )
    return _plan_new_song(request)


def resolve_external_id_claim(
    request: ImportRequest, record: TrackRecord, facts: ImportFacts
) -> ExternalIdClaim:
    """Return how the external id of `request` takes over the content of `record`.

    A match becomes the external reference of a song that has none. The file's reference is deleted from a
    song whose external id identifies another reference.
    """
    if not request.label.external_id or not (facts.matches or (record.tune and not facts.is_removed)):
        return ExternalIdClaim()
    marked = [match for match in facts.matches if match.song_key not in facts.external_reference_keys]
    external_keys = {
        **facts.external_reference_keys,
        **{match.song_key: match.reference_key for match in marked},
    }
    displaced = [
        location
        for location in facts.path_locations
        if location.content_hash == record.content_hash
        and location.external_id != request.label.external_id
        and external_keys.get(location.song_key) not in (None, location.reference_key)
    ]
    return ExternalIdClaim(marked, displaced)


def classify_change(
    request: ImportRequest, track: Track, location: JoinedLocationRow, *, has_moved: bool
) -> AddChange | None:
    """Return how the file of `request`, tagged as `track`, differs from `location` of the same content."""
    if location.is_pruned:
        return "returned"
    if location.modified_ns is StampState.UNRECORDED:
        is_retagged = track.title != location.title
    else:
        is_retagged = track != get_stored_track(location)
    if request.is_at(location):
        return "retagged" if is_retagged else "returned" if location.is_missing else None
    if has_moved:
        return "moved_and_retagged" if is_retagged else "moved"
    return "copied_and_retagged" if is_retagged else "copied"


def get_label_changes(request: ImportRequest, external_id: str | None) -> SongChanges:
    """Return what the label of `request` sets in a song that has `external_id`.

    Only a request with an external id changes the metadata of a song that has one.
    """
    changes: SongChanges = {}
    if request.label.metadata and (request.label.external_id or not external_id):
        changes["metadata"] = request.label.metadata
    if request.label.external_id:
        changes["external_id"] = request.label.external_id
        changes |= {"title": request.title, "has_user_title": True} if request.title else {}
        changes |= {"artist": request.artist, "has_user_artist": True} if request.artist else {}
    return changes


def has_label_update(request: ImportRequest, location: JoinedLocationRow) -> bool:
    """Return whether the label of `request` changes the song of `location`."""
    return any(
        getattr(location, _JOINED_SONG_FIELDS.get(name, name)) != value
        for name, value in get_label_changes(request, location.external_id).items()
    )


def get_song_changes(request: ImportRequest, location: JoinedLocationRow) -> SongChanges:
    """Return what `request` sets in the song of `location`.

    Names under which the reference was already added are not set again, since the user may have edited them.
    """
    changes = get_label_changes(request, location.external_id)
    is_repeat = (location.requested_title, location.requested_artist) == (request.title, request.artist)
    if request.title and not is_repeat and not request.label.external_id:
        changes |= _get_user_names(request)
    return changes


def infer_artist_source(request: ImportRequest, track: Track, location: JoinedLocationRow) -> SongChanges:
    """Return `has_user_artist` for a song where it is unknown: true unless `track` has that artist tag."""
    if location.has_user_artist is not None or not request.probe_result.tracks or request.label.external_id:
        return {}
    return {"has_user_artist": location.song_artist not in (track.artist, *track.artist.split("; "))}


def _resolve_known_content(request: ImportRequest, record: TrackRecord, facts: ImportFacts) -> LinkLocations:
    """Return the action for a track whose content the catalogue has."""
    match, tune = facts.matches[0], record.tune
    change = classify_change(request, record.track, match, has_moved=facts.has_match_moved)
    if tune and request.kind not in (None, match.kind):
        return LinkLocations(facts.matches, change, "new_kind")
    if tune and tune.lines and tune.kind == match.kind and facts.is_match_damaged:
        return LinkLocations(facts.matches, change, "repair")
    return LinkLocations(facts.matches, change)


def _resolve_external_id(request: ImportRequest, facts: ImportFacts) -> ImportAction:
    """Return the action for new content with an external id, which alone selects the song."""
    if not (song := facts.external_song):
        return _plan_new_song(request)
    changes = get_label_changes(request, song.external_id)
    external_key = facts.external_reference_keys.get(song.key)
    keys_at_path = {
        location.reference_key for location in facts.path_locations if location.song_key == song.key
    }
    # A new version of one of the song's other files replaces nothing.
    if external_key and (external_key in keys_at_path or not keys_at_path):
        return ReplaceExternalReference(song.key, external_key, changes)
    return AddReference(song.key, changes, is_external=not external_key, change="replaced")


def _resolve_related_content(
    request: ImportRequest, tune: EncodedTune, related: RelatedLocation
) -> ImportAction:
    """Return the action for a new `tune` that belongs to the song of `related`."""
    location = related.location
    if (
        related.is_same_recording
        and related.is_orphaned
        and location.kind == tune.kind != "hum"
        and abs(location.duration_s - tune.duration_s) <= DURATION_TOLERANCE_S
    ):
        return ReplaceEncoding(location, archives_previous=not request.is_at(location))
    changes = get_song_changes(request, location)
    if not related.is_previous_version:
        return AddReference(location.song_key, changes)
    # This may be a new take that was saved over the only copy of the previous one, so nothing is deleted.
    cause = (
        "The file has changed" if request.is_at(location) else f"It is an edit of a tune from {location.name}"
    )
    notice = f"{cause}. Its earlier melody is kept as well."
    return AddReference(location.song_key, changes, location.is_external, "replaced", notice)


def _plan_new_song(request: ImportRequest) -> CreateSong:
    """Return the action that creates a song with the names and the label of `request`."""
    return CreateSong({"title": request.title, "artist": request.artist, **get_label_changes(request, None)})


def _get_user_names(request: ImportRequest) -> SongChanges:
    """Return the changes that give a song the names in `request`, which tags then no longer change."""
    return {"title": request.title, "artist": request.artist, "has_user_title": True, "has_user_artist": True}
