"""The routes with which a client syncs the library with its local files."""

from msgspec.structs import asdict

from humdex.library.file_classification import classify_files
from humdex_services.api.access import Access
from humdex_services.api.context import RequestContext
from humdex_services.api.inputs import DirectoryParams, FolderSketch, Lookup, MissingPlaces, PlaceMarks
from humdex_services.api.operation import Operation
from humdex_services.api.responses import (
    Done,
    FolderMusic,
    IgnoredFile,
    LookupResult,
    MusicFile,
    PlaceList,
    Settled,
    SongResult,
)


def classify_directory(context: RequestContext, params: FolderSketch) -> FolderMusic:
    """Tell which of a folder's files are music, and which of its subfolders may hold more."""
    classification = classify_files({file.name: file.head for file in params.files}, params.subfolders)
    return FolderMusic(
        [MusicFile(name, cue_sheet) for name, cue_sheet in classification.cue_sheets.items()],
        classification.subdirectory_names,
        [IgnoredFile(name, reason) for name, reason in classification.ignore_reasons.items()],
    )


def look_up_file(context: RequestContext, params: Lookup) -> LookupResult:
    """Tell what adding a file would skip, so that it need not be sent. No results means: send it."""
    return LookupResult(*context.library.look_up_file(**asdict(params)))


def record_location(context: RequestContext, params: Lookup) -> SongResult:
    """As a lookup, but record the file's alias and tags if the library has its music."""
    return SongResult(context.library.record_known_file(**asdict(params)))


def list_locations(context: RequestContext, params: DirectoryParams) -> PlaceList:
    """List a client's files in one of its folders, as they were last sent."""
    return PlaceList(context.library.list_locations(params.within))


def mark_locations(context: RequestContext, params: PlaceMarks) -> Done:
    """Record that some of a client's files are missing or away, or are present again, which restores them."""
    context.library.mark_locations(params.keys, params.presence)
    return Done()


def resolve_missing_locations(context: RequestContext, params: MissingPlaces) -> Settled:
    """Tell what the loss of these files means for their songs and, with `prune`, prune them."""
    assumed_presence = {key: marks.presence for marks in params.assumed for key in marks.keys}
    changes = context.library.resolve_missing_locations(
        params.keys, prune=params.prune, dry_run=params.dry_run, assumed_presence=assumed_presence
    )
    return Settled(list(changes), list(changes.values()))


OPERATIONS = (
    Operation(
        "POST",
        "/v1/folders",
        Access.WRITE,
        classify_directory,
        FolderSketch,
        "json",
        operation_id="sift_folder",
    ),
    Operation("POST", "/v1/lookups", Access.WRITE, look_up_file, Lookup, "json"),
    Operation("POST", "/v1/places", Access.WRITE, record_location, Lookup, "json", operation_id="place_file"),
    Operation("GET", "/v1/places", Access.WRITE, list_locations, DirectoryParams, operation_id="list_places"),
    Operation(
        "PATCH", "/v1/places", Access.WRITE, mark_locations, PlaceMarks, "json", operation_id="mark_places"
    ),
    Operation(
        "POST",
        "/v1/places/missing",
        Access.WRITE,
        resolve_missing_locations,
        MissingPlaces,
        "json",
        operation_id="settle_places",
    ),
)
