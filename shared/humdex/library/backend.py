"""The operations behind the public API. They run in this process or on a server."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol, TypedDict, Unpack

from humdex.ingest.progress import ProgressCallback, TimeLeftCallback
from humdex.ingest.sources import Source, Sources
from humdex.results import (
    AddResult,
    CheckReport,
    Clip,
    Extractor,
    ExtractResult,
    MissingItem,
    PurgeReport,
    SearchResult,
    SimilarResult,
    Song,
    SongDetails,
    Stats,
    SyncReport,
)
from humdex.sync.roots import Paths, SyncRootStore
from humdex.validation.labels import Metadata
from humdex.validation.options import SearchOptions

type RecordingAccess = Literal["full", "guest", "none"]  # How much of a recording a clip may contain.


class SongConditions(TypedDict, total=False):
    lacking: MissingItem | None
    external_id: str | None
    pruned: bool


class SongChanges(TypedDict):
    title: str | None
    artist: str | None
    external_id: str | None
    metadata: Metadata | None


class ProgressOptions(TypedDict):
    progress: ProgressCallback | None
    time_left: TimeLeftCallback | None


class SyncOptions(ProgressOptions):
    prune: bool
    dry_run: bool
    exclude: Sequence[str] | None


class ReextractionOptions(ProgressOptions):
    outdated: bool
    extractor: Extractor | None


class LibraryBackend(Protocol):
    """`BaseLibrary` documents each operation, supplies its defaults and converts its arguments."""

    sync_roots: SyncRootStore
    transient_errors: tuple[type[Exception], ...]  # May affect a single search, so that a retry is useful.

    def close(self) -> None: ...

    def import_sources(
        self, sources: Sources, defaults: Source, **options: Unpack[ProgressOptions]
    ) -> list[AddResult]: ...

    def import_confirmed_hum(self, song_id: str, audio: Path | bytes) -> AddResult: ...

    def reextract_songs(
        self, song_ids: str | Iterable[str] | None, **options: Unpack[ReextractionOptions]
    ) -> list[ExtractResult]: ...

    def sync_directories(self, directories: Paths, **options: Unpack[SyncOptions]) -> SyncReport: ...

    def watch_directories(
        self, directories: Paths, *, prune: bool, exclude: Sequence[str] | None
    ) -> Iterator[SyncReport]: ...

    def search_takes(
        self, takes: list[Path | bytes], options: SearchOptions, *, with_shortlist: bool = False
    ) -> tuple[SearchResult, list[str]]: ...

    def find_similar_songs(self, song_id: str, *, top: int, passage_count: int) -> SimilarResult: ...

    def list_songs(
        self, words: str, *, limit: int | None, offset: int, **filters: Unpack[SongConditions]
    ) -> list[Song]: ...

    def get_song(self, song_id: str) -> SongDetails: ...

    def build_clip(self, song_id: str, reference: int, line: int | None, start_s: float | None) -> Clip: ...

    def edit_song(self, song_id: str, **changes: Unpack[SongChanges]) -> SongDetails: ...

    def remove_song(self, song_id: str) -> SongDetails: ...

    def remove_reference(self, song_id: str, reference: int) -> SongDetails: ...

    def purge_pruned(self) -> PurgeReport: ...

    def split_song(self, song_id: str, reference: int) -> SongDetails: ...

    def merge_songs(self, song_ids: Sequence[str]) -> SongDetails: ...

    def read_stats(self) -> Stats: ...

    def check_integrity(self) -> CheckReport: ...

    def rebuild_index(self) -> Stats: ...
