"""Request parameters, from a query string, a form or a JSON body.

The name and docstring of a Struct that is sent as a body appear in the OpenAPI document.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from humdex.core.errors import InputError
from humdex.core.limits import MAX_CUE_SHEET_BYTES, MAX_RECORDING_S, MAX_RESULTS, MAX_TEXT_CHARS, MAX_TRACKS
from humdex.results import Extractor, Kind, Method, MissingItem, Presence, Track
from humdex.validation.options import MAX_PASSAGES
from humdex_services.jobs.status import JobState
from humdex_services.record_parsing import get_field_types, parse_record

MAX_PAGE_SIZE = 1000  # Bounds the size of one response.
MAX_WAIT_S = 30  # Below the 60 s timeout of many proxies.
IDEMPOTENCY_HEADER = "Idempotency-Key"
MIN_IDEMPOTENCY_CHARS = 16  # Anyone who guesses a key can read the job's result.
_MAX_ROWS = 2**31  # Exceeds the size of any library, and is a valid SQL offset.
_MAX_FILES_PER_DIRECTORY = 5000
_MAX_QUOTED_NAME_CHARS = 40

PositiveInt = Annotated[int, Meta(ge=1, le=_MAX_ROWS)]
Seconds = Annotated[float, Meta(ge=0)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
# The pattern excludes real paths.
DirectoryPrefix = Annotated[str, Meta(pattern=r"^([0-9a-f]+/)*$", max_length=2000)]


class NoFields(Struct):
    """The parameters of a route that has none."""


class WaitParams(Struct):
    """`wait` is the long-poll timeout in seconds, capped at `MAX_WAIT_S`."""

    wait: Seconds = 0


class QueryForm(WaitParams):
    """`without` is ids, joined by commas. `listening` is random, and shared by a live search's looks."""

    top: Annotated[int, Meta(ge=1, le=MAX_RESULTS)] = 10
    method: Method = "best"
    hint: str = ""
    overlays: bool = False
    without: Annotated[str, Meta(max_length=MAX_TEXT_CHARS)] = ""
    live: bool = False
    listening: str = ""
    notes: str = ""
    from_s: Seconds = 0
    to_s: Seconds | None = None


class SimilarParams(WaitParams):
    top: Annotated[int, Meta(ge=1, le=MAX_RESULTS)] = 10
    passages: Annotated[int, Meta(ge=1, le=MAX_PASSAGES)] = MAX_PASSAGES


class HumForm(Struct):
    """Only the audio."""


class FileForm(Struct):
    """`name` stands in for the file's name, which the header of a form's part cannot always spell.

    `origin` is the client's alias for the file, and `renamed_from` its earlier one. `within` is an alias for
    each of its folders, from the top down. With it, `origin` says where the file is, and not which song.
    `metadata` is the text of a JSON object. A known `external_id` updates its song. `changed_ns` is the
    file's ctime. With `skip_removed`, as in a sync, music that the user has removed is not added again.
    """

    name: str = ""
    title: str = ""
    artist: str = ""
    kind: Kind | None = None
    extractor: Extractor = "best"
    external_id: str = ""
    metadata: str = ""
    client_file_id: str = field(name="origin", default="")
    renamed_from: str = ""
    within: DirectoryPrefix = ""
    folders: str = ""
    modified_ns: Int64 = 0
    changed_ns: Int64 = 0
    skip_removed: bool = False


class SongForm(FileForm):
    cue_sheet: Annotated[str, Meta(max_length=MAX_CUE_SHEET_BYTES)] = ""


class Lookup(FileForm, kw_only=True):
    """With a recording's `stream_sha256` and `tracks`, it is known whatever its tags."""

    sha256: str
    size_bytes: Int64 = 0
    stream_sha256: str = ""
    tracks: Annotated[list[Track], Meta(max_length=MAX_TRACKS)] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Raise InputError if a track's number or times are out of range."""
        for track in self.tracks:
            times_s = track.start_s, track.end_s
            is_valid_number = 0 <= track.number < _MAX_ROWS
            if not (is_valid_number and min(times_s) >= 0) or max(times_s) > 10 * MAX_RECORDING_S:
                raise InputError("A track's number and times must be from 0 up, and within its file.")


class FileStart(Struct):
    """`head` is the first 64 KiB. Of audio, a picture or a video, 4 KiB are enough."""

    name: str
    head: bytes = b""


class FolderSketch(Struct):
    files: Annotated[list[FileStart], Meta(max_length=_MAX_FILES_PER_DIRECTORY)]
    subfolders: list[str] = field(default_factory=list)


class DirectoryParams(Struct):
    within: Annotated[str, Meta(pattern=r"^([0-9a-f]+/)+$", max_length=2000)]


class PlaceMarks(Struct):
    keys: list[Int64]
    presence: Presence


class PruneParams(Struct, kw_only=True):
    prune: bool = False
    dry_run: bool = False


class MissingPlaces(PruneParams):
    """With `dry_run`, other locations are treated as if the marks in `assumed` had been stored."""

    keys: list[Int64]
    assumed: list[PlaceMarks] = field(default_factory=list)


class OtherSongs(Struct):
    ids: Annotated[list[str], Meta(min_length=1)]


class SongChanges(Struct):
    """`metadata` replaces all that the song had. An empty `external_id` takes the song's away."""

    title: str | None = None
    artist: str | None = None
    external_id: str | None = None
    metadata: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if (self.title, self.artist, self.external_id, self.metadata) == (None,) * 4:
            raise InputError("Give a title, an artist, an external_id or metadata.")


class ReferencePrecondition(Struct):
    """The expected state of the song and the reference. If either differs, the request changes nothing."""

    reference_count: int | None = None
    sha256: str | None = None


class PageParams(Struct):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_SIZE)] = 100
    offset: Annotated[int, Meta(ge=0, le=_MAX_ROWS)] = 0

    def get_next_offset(self, item_count: int) -> int | None:
        """Return the next page's offset, or None.

        `item_count` counts items from `offset`, up to `limit` + 1.
        """
        return self.offset + self.limit if item_count > self.limit else None


class JobFilter(PageParams):
    """`ids` is comma-separated. `key` is the idempotency key with which a song was uploaded."""

    state: JobState | None = None
    ids: Annotated[str, Meta(pattern=r"^[0-9a-f,]*$")] | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if self.ids is not None and self.key is not None:
            raise InputError("Give `ids` or `key`, not both.")


class SongFilter(PageParams):
    filter: str = ""
    lacking: MissingItem | None = None
    pruned: bool = False
    external_id: str | None = None


class ClipParams(Struct):
    """Selects a clip. The default is the most prominent line, from its first note."""

    reference: PositiveInt = 1
    line: PositiveInt | None = None
    start_s: Seconds | None = None
    sound: Literal["best", "melody"] = "best"


def parse_params[Record](record_type: type[Record], raw_values: Mapping[str, object]) -> Record:
    """Convert `raw_values` to a `record_type`. Raises InputError.

    An unknown name is rejected, since a misspelt `title` would otherwise be silently ignored.
    """
    if unknown_names := raw_values.keys() - get_field_types(record_type):
        names = ", ".join(get_field_types(record_type))
        known_fields_hint = f" The fields are: {names}." if names else ""
        raise InputError(f"There is no field {quote_field_name(min(unknown_names))}.{known_fields_hint}")
    return parse_record(record_type, raw_values)


def quote_field_name(name: str) -> str:
    """Return the client-supplied `name`, truncated and quoted for an error message."""
    return repr(name[:_MAX_QUOTED_NAME_CHARS])
