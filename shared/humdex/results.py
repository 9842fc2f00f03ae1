"""The result types of the public API. Imports nothing heavy, so that the remote client can use it.

The names, fields and docstrings of the classes that the HTTP API returns are part of its OpenAPI document.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["song", "ringtone", "hum"]
Method = Literal["best", "wavelet", "dtw", "hmm", "hmm-paper"]
Extractor = Literal["best", "wavelet", "hmm", "swiftf0"]
Status = Literal["match", "unsure", "no_melody", "error"]
AddStatus = Literal["added", "skipped", "failed"]
ExtractStatus = Literal["extracted", "skipped", "kept"]
Change = Literal["copied", "moved", "retagged", "copied_and_retagged", "moved_and_retagged", "replaced"]
AddChange = Literal[Change, "updated", "returned", "ignored"]
SyncStatus = Literal[
    "added", Change, "returned", "copy_gone", "missing", "removed", "ignored", "unreachable", "failed"
]
"""`removed` is pruned, which is reversible. `ignored` is a file whose music the user has removed."""
COPY_TO_MOVE: dict[AddChange | None, Change] = {
    "copied": "moved",
    "copied_and_retagged": "moved_and_retagged",
}
"""Maps each copy to the move that it becomes if the original file is missing."""
Presence = Literal["present", "missing", "away"]  # "away": the file's drive may be unmounted.
MissingItem = Literal["file", "melody"]


@dataclass(frozen=True)
class Match:
    """A song, and the span of it that fits the hum.

    `transpose` is the hum's key less the song's, in semitones. A `tempo_ratio` above 1 is a hum
    faster than the song. `reference`, counted from 1, is the one that the span is in, and has this `kind`.
    `path` is its file, or empty if there is none. The song begins `offset_s` into that file.

    `hum_reference` is the stored hum through which the song was found instead, or 0. `takes` are those of the
    query, counted from 1, that fit the song and so are worth keeping. `confirmed_hum_id` is the reference id
    of the confirmed hum that the result rests on, or empty: without that hum the song would be less likely,
    and no `match`.
    """

    id: str
    title: str
    artist: str
    kind: Kind
    confidence: float
    start_s: float
    end_s: float
    transpose: float
    tempo_ratio: float
    album: str = ""
    reference: int = 1
    path: str = ""
    offset_s: float = 0.0
    hum_reference: int = 0
    takes: tuple[int, ...] = ()
    external_id: str = ""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    confirmed_hum_id: str = ""


@dataclass(frozen=True)
class Likeness(Match):
    """A song, as it fits a passage of another: that from `own_start_s` to `own_end_s` in `own_reference`."""

    own_reference: int = 1
    own_start_s: float = 0.0
    own_end_s: float = 0.0


@dataclass(frozen=True)
class SimilarResult:
    results: tuple[Likeness, ...] = ()
    partial: bool = False


@dataclass(frozen=True)
class Overlay:
    """The picture of a match. `reference` counts from 1 in the song, and `line` in that reference.

    `hum` and `melody` are equally long. Point `i` is at `start_s + i * step_s` in the song. Pitch is in
    MIDI semitones in the song's key, and 0 is silence.
    """

    reference: int
    line: int
    start_s: float
    step_s: float
    hum: tuple[float, ...]
    melody: tuple[float, ...]


@dataclass(frozen=True)
class SearchResult:
    """A `partial` result leaves out the songs of a shard that did not answer, and is never a `match`.

    `overlays`, if they were asked for, has one for each of `results`. `heard_s` is how much of the last take
    a live search heard. `unused_takes`, counted from 1, held no melody. `hint_fits` is false if no song has
    the hint's words.
    """

    status: Status
    results: tuple[Match, ...] = ()
    timings_ms: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    partial: bool = False
    overlays: tuple[Overlay, ...] = ()
    heard_s: float | None = None
    unused_takes: tuple[int, ...] = ()
    hint_fits: bool = True


@dataclass(frozen=True)
class Clip:
    """A WAV file. `sound` is "tone" for a synthesized melody, used if the recording is unavailable."""

    wav: bytes
    sound: Literal["recording", "tone"]


@dataclass(frozen=True)
class AddResult:
    """What became of one tune in a file, or of a file that gave none. `id` is the song's.

    `change` says what is new about a file whose song the library had, or that the song was `updated` with
    the caller's id, metadata or names. Only a kept hum has a `sha256`.
    """

    path: str
    status: AddStatus
    id: str | None = None
    title: str = ""
    artist: str = ""
    reason: str | None = None
    change: AddChange | None = None
    sha256: str = ""


@dataclass(frozen=True)
class Track:
    """What a file says of one piece in it. Text that it does not give is empty, and a number 0.

    Only a file of several tracks has times, and the last track ends with the file.
    """

    title: str = ""
    artist: str = ""
    album: str = ""
    number: int = 0
    other_artists: str = ""
    lyrics: str = ""
    start_s: float = 0.0
    end_s: float = 0.0


@dataclass(frozen=True)
class Place:
    """Where one reference lives, as it was last seen. `where` is the file's path, or a client's alias.

    `changed_ns` is the file's ctime. A `pruned` location is missing. A `removed` one is a file whose songs
    the user has removed, and has no `key`, `name` or `song_id`.
    """

    key: int
    where: str
    within: str
    name: str
    size_bytes: int
    modified_ns: int
    presence: Presence
    song_id: str
    changed_ns: int = 0
    pruned: bool = False
    removed: bool = False


@dataclass(frozen=True)
class SyncChange:
    """What a sync found of one tune, file or folder. `kept_hums` counts a missing song's confirmed hums."""

    path: str
    status: SyncStatus
    id: str | None = None
    title: str = ""
    artist: str = ""
    reason: str | None = None
    kept_hums: int = 0


@dataclass(frozen=True)
class SyncReport:
    """`unchanged` counts the tunes that are not among the `changes`."""

    changes: tuple[SyncChange, ...] = ()
    unchanged: int = 0

    @property
    def ok(self) -> bool:
        return all(change.status not in ("failed", "unreachable") for change in self.changes)


@dataclass(frozen=True)
class ExtractResult:
    """The outcome of re-extracting one reference of song `id`. `extractor` produced its current melody."""

    path: str
    status: ExtractStatus
    id: str
    title: str
    artist: str
    extractor: str
    reason: str | None = None


@dataclass(frozen=True)
class Song:
    """`duration_s` is that of the longest melody, and 0 for a song in which none was heard."""

    id: str
    title: str
    artist: str
    kinds: tuple[Kind, ...]
    reference_count: int
    duration_s: float
    album: str = ""
    track: int = 0
    external_id: str = ""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class LineInfo:
    """`origin` is `written`, `solo` or `mix`."""

    name: str
    origin: str
    prominence: float
    duration_s: float


@dataclass(frozen=True)
class Reference:
    """One rendition of a song. `tune_number` counts from 1 within the file, and it begins at `offset_s`.

    `copies` are the other files with the same music. If it is `missing`, `path` is where it was last seen.
    Unlike its number in the song, its `id` does not change when another reference is removed.
    """

    kind: Kind
    path: str
    sha256: str
    tune_number: int
    extractor: str
    lyrics: str
    lines: tuple[LineInfo, ...]
    copies: tuple[str, ...] = ()
    missing: bool = False
    offset_s: float = 0.0
    id: str = ""

    @property
    def is_kept_hum(self) -> bool:
        """Whether this is a confirmed hum, which has no file."""
        return self.kind == "hum" and not self.path


@dataclass(frozen=True)
class SongDetails:
    id: str
    title: str
    artist: str
    references: tuple[Reference, ...]
    album: str = ""
    track: int = 0
    external_id: str = ""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    pruned: bool = False


@dataclass(frozen=True)
class PurgeReport:
    """The pruned `songs` that were deleted, and the number of pruned references deleted from other songs."""

    songs: tuple[SongDetails, ...]
    reference_count: int


@dataclass(frozen=True)
class Stats:
    """`outdated_songs` have a reference that an older melody network or notation parser read."""

    folder: str
    songs: int
    references: int
    references_by_kind: dict[Kind, int]
    lines: int
    melody_s: float
    catalogue_bytes: int
    index_bytes: int
    index_segments: int
    outdated_songs: int = 0


@dataclass(frozen=True)
class CheckReport:
    """`problems` is damage to the user's data. `repairs` is what was wrong and has been put right.

    `doubts` names the songs whose references do not sound alike, which is no damage.
    """

    songs: int
    lines: int
    problems: tuple[str, ...]
    repairs: tuple[str, ...]
    doubts: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems
