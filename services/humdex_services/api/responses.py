"""Response bodies of the API, other than the engine's result types."""

from importlib.metadata import version
from typing import Literal

from msgspec import Struct, field

from humdex.results import AddResult, Place, Song, SyncChange
from humdex_services.jobs.status import JobStatus

VERSION = version("humdex")
ANY_BYTES = "application/octet-stream"  # Audio is offered as this too: client generators support no other.


class Problem(Struct):
    code: str
    message: str


class Failure(Struct):
    error: Problem


class Health(Struct):
    status: Literal["ok"]


class ServerInfo(Struct):
    version: str
    access: Literal["search", "write"]
    max_upload_bytes: int
    max_query_bytes: int
    max_query_s: int
    has_music_folder: bool
    live_looks_s: tuple[float, ...]


class SongPage(Struct):
    """`total` counts the songs on all the pages."""

    songs: list[Song]
    next_offset: int | None
    total: int


class Done(Struct):
    """There is nothing more to tell."""


class Accepted(Struct):
    id: str


class SongResult(Struct):
    results: list[AddResult]


class PlaceList(Struct):
    places: list[Place]


class MusicFile(Struct):
    """`cue_sheet` is the text to send with it, if any."""

    name: str
    cue_sheet: str


class IgnoredFile(Struct):
    """A file that looks like music but is not added, and the `reason`."""

    name: str
    reason: str


class FolderMusic(Struct):
    """The `files` to add, the `subfolders` to enter, and the `ignored` files to report to the user."""

    files: list[MusicFile]
    subfolders: list[str]
    ignored: list[IgnoredFile] = []


class Settled(Struct):
    """A change for each of the `keys`."""

    keys: list[int]
    changes: list[SyncChange]


class JobPage(Struct):
    jobs: list[JobStatus]
    next_offset: int | None


class LookupResult(SongResult):
    """`origins` are the aliases under which this content was sent before."""

    aliases: list[str] = field(name="origins")
