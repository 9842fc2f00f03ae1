"""The resolver's decision table: a request, a track and facts give one action, without a catalogue."""

from dataclasses import fields, replace
from pathlib import Path

import pytest

from humdex.catalogue.modification_stamp import StampState, decode_stamp, encode_stamp
from humdex.catalogue.rows import JoinedLocationRow, SongRow
from humdex.ingest.actions import (
    AddReference,
    CreateSong,
    ExternalIdClaim,
    ImportFacts,
    LinkLocations,
    RelatedLocation,
    ReplaceEncoding,
    ReplaceExternalReference,
    RequireExtraction,
    SkipRemoved,
)
from humdex.ingest.extraction import EncodedLine, EncodedTune
from humdex.ingest.probe import ProbeResult
from humdex.ingest.request import ImportRequest
from humdex.ingest.resolver import infer_artist_source, resolve_external_id_claim, resolve_import
from humdex.ingest.track_records import TrackRecord
from humdex.results import Track
from humdex.validation.labels import Label

SONG_KEY = 1
REFERENCE_KEY = 2
OTHER_REFERENCE_KEY = 3
TRACK = Track("Title", "Artist")
TUNE = EncodedTune("song", Track(), "network", "melody", (EncodedLine(0, "", 1.0, 60.0, b""),), "")
KNOWN = TrackRecord(1, "content", TRACK)
EXTRACTED = KNOWN._replace(tune=TUNE)

REQUEST = ImportRequest(
    Path("/music/a.mp3"), b"/music/a.mp3", probe_result=ProbeResult("bytes", "stream", (TRACK,))
)
TITLED_REQUEST = replace(REQUEST, title="Mine")
EXTERNAL_REQUEST = replace(REQUEST, label=Label("app-1"))
USER_NAMES = {"title": "Mine", "artist": "", "has_user_title": True, "has_user_artist": True}
EXTERNAL_ID = {"external_id": "app-1"}

SONG = SongRow(SONG_KEY, "id", "Mine", "")
USER_TITLED_SONG = SONG._replace(key=9, has_user_title=True)
AT_PATH = replace(
    JoinedLocationRow(*[None] * len(fields(JoinedLocationRow))),
    **vars(TRACK),
    song_key=SONG_KEY,
    reference_key=REFERENCE_KEY,
    content_hash="content",
    path=REQUEST.stored_path,
    name="a.mp3",
    modified_ns=10**18,
    kind="song",
    duration_s=60.0,
    requested_title="",
    requested_artist="",
    is_external=False,
)
ELSEWHERE = replace(AT_PATH, path=b"/music/b.flac", name="b.flac")
OTHER_REFERENCE = replace(AT_PATH, reference_key=OTHER_REFERENCE_KEY)


def parametrize_table(argument_names, rows):
    """Parametrize a test with `rows`, a dict from a case's name to its arguments."""
    return pytest.mark.parametrize(argument_names, rows.values(), ids=list(rows))


@parametrize_table(
    "match, has_moved, expected_change",
    {
        "unchanged": (AT_PATH, False, None),
        "retagged": (replace(AT_PATH, album="Old"), False, "retagged"),
        "missing": (replace(AT_PATH, is_missing=True), True, "returned"),
        "pruned": (replace(ELSEWHERE, is_pruned=True), True, "returned"),
        "moved": (ELSEWHERE, True, "moved"),
        "moved and retagged": (replace(ELSEWHERE, album="Old"), True, "moved_and_retagged"),
        "copied": (ELSEWHERE, False, "copied"),
        "copied and retagged": (replace(ELSEWHERE, album="Old"), False, "copied_and_retagged"),
        "unrecorded artist": (replace(AT_PATH, artist="", modified_ns=StampState.UNRECORDED), False, None),
        "unrecorded with another title": (
            replace(AT_PATH, title="Old", modified_ns=StampState.UNRECORDED),
            False,
            "retagged",
        ),
        "invalidated with another artist": (
            replace(AT_PATH, artist="", modified_ns=StampState.INVALIDATED),
            False,
            "retagged",
        ),
    },
)
def test_known_content_is_linked_with_its_change(match, has_moved, expected_change):
    facts = ImportFacts([match], has_match_moved=has_moved)
    assert resolve_import(REQUEST, KNOWN, facts) == LinkLocations([match], expected_change)


@parametrize_table(
    "kind, tune, is_damaged, expected_update",
    {
        "intact": (None, TUNE, False, None),
        "damaged": (None, TUNE, True, "repair"),
        "damaged and no new lines": (None, replace(TUNE, lines=()), True, None),
        "damaged and extracted as another kind": (None, replace(TUNE, kind="ringtone"), True, None),
        "same kind requested": ("song", TUNE, False, None),
        "other kind requested": ("hum", replace(TUNE, kind="hum"), False, "new_kind"),
        "other kind requested and not extracted": ("hum", None, False, None),
    },
)
def test_known_content_keeps_its_melody_unless_damaged_or_of_another_kind(
    kind, tune, is_damaged, expected_update
):
    facts = ImportFacts([AT_PATH], is_match_damaged=is_damaged)
    action = resolve_import(replace(REQUEST, kind=kind), KNOWN._replace(tune=tune), facts)
    assert action == LinkLocations([AT_PATH], None, expected_update)


@parametrize_table(
    "import_request, record, facts, expected_action",
    {
        "removed": (REQUEST, EXTRACTED, ImportFacts(is_removed=True), SkipRemoved()),
        "removed and not extracted": (REQUEST, KNOWN, ImportFacts(is_removed=True), SkipRemoved()),
        "not extracted": (REQUEST, KNOWN, ImportFacts(), RequireExtraction()),
        "not extracted with an external id": (EXTERNAL_REQUEST, KNOWN, ImportFacts(), RequireExtraction()),
        "new": (REQUEST, EXTRACTED, ImportFacts(), CreateSong({"title": "", "artist": ""})),
        "new external id": (
            EXTERNAL_REQUEST,
            EXTRACTED,
            ImportFacts(),
            CreateSong({"title": "", "artist": "", **EXTERNAL_ID}),
        ),
        "one song has the title": (
            TITLED_REQUEST,
            EXTRACTED,
            ImportFacts(named_songs=[SONG]),
            AddReference(SONG_KEY, USER_NAMES),
        ),
        "the user titled one of two songs": (
            TITLED_REQUEST,
            EXTRACTED,
            ImportFacts(named_songs=[SONG, USER_TITLED_SONG]),
            AddReference(USER_TITLED_SONG.key, USER_NAMES),
        ),
        "two songs have the title as a tag": (
            TITLED_REQUEST,
            EXTRACTED,
            ImportFacts(named_songs=[SONG, SONG._replace(key=9)]),
            CreateSong({"title": "Mine", "artist": ""}),
        ),
    },
)
def test_action_for_unrelated_content(import_request, record, facts, expected_action):
    assert resolve_import(import_request, record, facts) == expected_action


def relate_recording(location, *, is_orphaned=True, **changes):
    """Return `location` with `changes`, as another encoding of the imported recording."""
    return RelatedLocation(replace(location, **changes), is_same_recording=True, is_orphaned=is_orphaned)


JOIN_SONG = AddReference(SONG_KEY, {})
ADD_VERSION = AddReference(
    SONG_KEY, {}, False, "replaced", "The file has changed. Its earlier melody is kept as well."
)


@parametrize_table(
    "related, expected_action",
    {
        "transcoded in place": (relate_recording(AT_PATH), ReplaceEncoding(AT_PATH, archives_previous=False)),
        "transcoded to another path": (
            relate_recording(ELSEWHERE),
            ReplaceEncoding(ELSEWHERE, archives_previous=True),
        ),
        "the original still exists": (relate_recording(ELSEWHERE, is_orphaned=False), JOIN_SONG),
        "the original is longer": (relate_recording(ELSEWHERE, duration_s=61.1), JOIN_SONG),
        "the original has another kind": (relate_recording(ELSEWHERE, kind="ringtone"), JOIN_SONG),
        "overwritten with other music": (
            RelatedLocation(AT_PATH, is_previous_version=True, is_orphaned=True),
            ADD_VERSION,
        ),
        "the external reference is overwritten": (
            RelatedLocation(replace(AT_PATH, is_external=True), is_previous_version=True),
            replace(ADD_VERSION, is_external=True),
        ),
        "edited in another file": (
            RelatedLocation(ELSEWHERE, is_previous_version=True),
            replace(
                ADD_VERSION, notice="It is an edit of a tune from b.flac. Its earlier melody is kept as well."
            ),
        ),
    },
)
def test_action_for_related_content(related, expected_action):
    assert resolve_import(REQUEST, EXTRACTED, ImportFacts(related=related)) == expected_action


def test_a_hum_never_replaces_an_earlier_hum():
    record = KNOWN._replace(tune=replace(TUNE, kind="hum"))
    assert (
        resolve_import(REQUEST, record, ImportFacts(related=relate_recording(AT_PATH, kind="hum")))
        == JOIN_SONG
    )


@parametrize_table("requested_title, expected_changes", {"first": ("", USER_NAMES), "repeated": ("Mine", {})})
def test_a_requested_title_is_set_only_once(requested_title, expected_changes):
    facts = ImportFacts(related=RelatedLocation(replace(AT_PATH, requested_title=requested_title)))
    assert resolve_import(TITLED_REQUEST, EXTRACTED, facts) == AddReference(SONG_KEY, expected_changes)


REPLACE_EXTERNAL = ReplaceExternalReference(SONG_KEY, REFERENCE_KEY, EXTERNAL_ID)
ADD_UNDER_ID = AddReference(SONG_KEY, EXTERNAL_ID, change="replaced")


@parametrize_table(
    "external_keys, path_locations, expected_action",
    {
        "at a new path": ({SONG_KEY: REFERENCE_KEY}, [], REPLACE_EXTERNAL),
        "over the external reference": ({SONG_KEY: REFERENCE_KEY}, [AT_PATH], REPLACE_EXTERNAL),
        "over another song's file": (
            {SONG_KEY: REFERENCE_KEY},
            [replace(OTHER_REFERENCE, song_key=9)],
            REPLACE_EXTERNAL,
        ),
        "over the song's other file": ({SONG_KEY: REFERENCE_KEY}, [OTHER_REFERENCE], ADD_UNDER_ID),
        "no external reference": ({}, [], replace(ADD_UNDER_ID, is_external=True)),
    },
)
def test_action_for_new_content_under_a_known_external_id(external_keys, path_locations, expected_action):
    facts = ImportFacts(
        external_song=SONG, path_locations=path_locations, external_reference_keys=external_keys
    )
    assert resolve_import(EXTERNAL_REQUEST, EXTRACTED, facts) == expected_action


def build_joined_facts(location):
    """Return facts in which `location` is at the path, and its song's id identifies `REFERENCE_KEY`."""
    return ImportFacts(path_locations=[location], external_reference_keys={SONG_KEY: REFERENCE_KEY})


@parametrize_table(
    "import_request, facts, expected_claim",
    {
        "no external id": (REQUEST, ImportFacts([AT_PATH]), ExternalIdClaim()),
        "match without an id": (
            EXTERNAL_REQUEST,
            ImportFacts([AT_PATH], path_locations=[AT_PATH]),
            ExternalIdClaim([AT_PATH], []),
        ),
        "joined another id's song": (
            EXTERNAL_REQUEST,
            build_joined_facts(OTHER_REFERENCE),
            ExternalIdClaim([], [OTHER_REFERENCE]),
        ),
        "is another id's reference": (EXTERNAL_REQUEST, build_joined_facts(AT_PATH), ExternalIdClaim([], [])),
        "joined its own id's song": (
            EXTERNAL_REQUEST,
            build_joined_facts(replace(OTHER_REFERENCE, **EXTERNAL_ID)),
            ExternalIdClaim([], []),
        ),
        "the path had other content": (
            EXTERNAL_REQUEST,
            build_joined_facts(replace(OTHER_REFERENCE, content_hash="old")),
            ExternalIdClaim([], []),
        ),
        "removed": (
            EXTERNAL_REQUEST,
            replace(build_joined_facts(OTHER_REFERENCE), is_removed=True),
            ExternalIdClaim(),
        ),
    },
)
def test_external_id_claim(import_request, facts, expected_claim):
    assert resolve_external_id_claim(import_request, EXTRACTED, facts) == expected_claim


@parametrize_table(
    "has_user_artist, song_artist, expected_changes",
    {
        "known": (False, "Other", {}),
        "equal to the tag": (None, "Artist", {"has_user_artist": False}),
        "different from the tag": (None, "Other", {"has_user_artist": True}),
    },
)
def test_an_unknown_artist_source_is_inferred_from_the_tag(has_user_artist, song_artist, expected_changes):
    location = replace(AT_PATH, has_user_artist=has_user_artist, song_artist=song_artist)
    assert infer_artist_source(REQUEST, TRACK, location) == expected_changes


@pytest.mark.parametrize(
    ("stamp", "stored"), [(StampState.UNRECORDED, 0), (StampState.INVALIDATED, 1), (2, 2), (-1, -1)]
)
def test_stamps_have_their_stored_integers(stamp, stored):
    assert (encode_stamp(stamp), decode_stamp(stored)) == (stored, stamp)
