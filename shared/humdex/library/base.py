"""The public methods that `Library` and `RemoteLibrary` share: signatures, defaults and validation."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from humdex.audio.inputs import Sound, convert_to_source, convert_to_sources
from humdex.core.clustering import find_groups
from humdex.core.errors import InputError, LibraryError
from humdex.ingest.progress import ProgressCallback, TimeLeftCallback
from humdex.ingest.sources import Source, Sources
from humdex.library.backend import LibraryBackend
from humdex.results import (
    AddResult,
    CheckReport,
    Clip,
    Extractor,
    ExtractResult,
    Kind,
    Likeness,
    Method,
    MissingItem,
    PurgeReport,
    SearchResult,
    Song,
    SongDetails,
    Stats,
    SyncReport,
)
from humdex.sync.roots import Paths
from humdex.validation.labels import Metadata, resolve_song_id
from humdex.validation.options import MAX_PASSAGES, SearchOptions, check_similar_options, collect_takes


class BaseLibrary:
    """A library whose operations `_backend` runs. References, lines and takes are numbered from 1."""

    _backend: LibraryBackend

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections, after any index merge that a change has started in this process."""
        self._backend.close()

    def add(
        self,
        sources: Sources,
        *,
        kind: Kind | None = None,
        title: str | None = None,
        artist: str | None = None,
        extractor: Extractor = "best",
        external_id: str | None = None,
        metadata: Metadata | None = None,
        progress: ProgressCallback | None = None,
        time_left: TimeLeftCallback | None = None,
    ) -> list[AddResult]:
        """Import files, directories, open files or `(samples, rate)`, and return a result for each tune.

        An invalid file does not stop the others. The options up to `metadata` are defaults for what a
        `Source` omits. A known `external_id` updates its song. `progress` receives the number of committed
        files and their total, and `time_left` an estimate of the remaining seconds.
        """
        defaults = Source("", title, artist, kind, extractor, external_id, metadata)
        return self._backend.import_sources(sources, defaults, progress=progress, time_left=time_left)

    def sync(
        self,
        folders: Paths = (),
        *,
        prune: bool = False,
        dry_run: bool = False,
        exclude: Sequence[str] | None = None,
        progress: ProgressCallback | None = None,
        time_left: TimeLeftCallback | None = None,
    ) -> SyncReport:
        """Register the directories `folders` as sync roots and sync them, or by default sync all roots.

        `prune` hides the songs whose files are missing, until their content returns. Removed songs are not
        added again. `exclude` holds glob patterns, which replace the roots' stored ones.
        """
        return self._backend.sync_directories(
            folders, prune=prune, dry_run=dry_run, exclude=exclude, progress=progress, time_left=time_left
        )

    def watch(
        self, folders: Paths = (), *, prune: bool = False, exclude: Sequence[str] | None = None
    ) -> Iterator[SyncReport]:
        """Yield the report of a `sync` with these arguments, now and after each change to the directories."""
        return self._backend.watch_directories(folders, prune=prune, exclude=exclude)

    def folders(self) -> list[Path]:
        """Return the registered sync roots."""
        return [Path(root.path) for root in self._backend.sync_roots.list_active_roots()]

    def forget(self, folders: Paths) -> None:
        """Unregister the sync roots `folders`. Their songs remain."""
        self._backend.sync_roots.unregister_roots(folders)

    def extract_again(
        self,
        song_ids: str | Iterable[str] | None = None,
        *,
        outdated: bool = False,
        extractor: Extractor | None = None,
        progress: ProgressCallback | None = None,
        time_left: TimeLeftCallback | None = None,
    ) -> list[ExtractResult]:
        """Re-extract the melodies of `song_ids`, or of all songs, and return a result for each reference.

        `outdated` selects only the references that an older network or parser extracted. With `extractor`
        None, each reference uses the extractor that was chosen for it. A reference whose file is missing,
        changed or unreadable keeps its melody. Repeating an interrupted call resumes it.
        """
        return self._backend.reextract_songs(
            song_ids, outdated=outdated, extractor=extractor, progress=progress, time_left=time_left
        )

    def keep_hum(self, song_id: str, audio: Sound) -> AddResult:
        """Store the melody of `audio` as a confirmed hum of `song_id`. Raises InputError if it has none."""
        return self._backend.import_confirmed_hum(song_id, convert_to_source(audio))

    def search(
        self,
        query: Sound | Sequence[Sound] = (),
        *,
        notes: str = "",
        top: int = 10,
        method: Method = "best",
        hint: str = "",
        overlays: bool = False,
        without: Sequence[str] = (),
        live: bool = False,
        from_s: float = 0.0,
        to_s: float | None = None,
    ) -> SearchResult:
        """Return the `top` songs for `query`, which is one take or a list of takes, or for ABC `notes`.

        `from_s` and `to_s` select an excerpt of each take. `hint` holds words of the song's names or lyrics.
        `overlays` adds the aligned pitch of each match. `without` lists song IDs to exclude. `live` searches
        growing prefixes of the last take until one matches. Raises InputError if a take is unreadable.
        """
        options = SearchOptions(top, method, hint, overlays, without, live, from_s=from_s, to_s=to_s)
        return self._backend.search_takes(collect_takes(convert_to_sources(query), notes), options)[0]

    def look(
        self,
        query: Sound | Sequence[Sound],
        *,
        top: int = 10,
        hint: str = "",
        overlays: bool = False,
        without: Sequence[str] = (),
    ) -> SearchResult:
        """Run one partial query of a live search, where the last take of `query` is the audio so far."""
        options = SearchOptions(top, "best", hint, overlays, without, is_look=True)
        return self._backend.search_takes(convert_to_sources(query), options)[0]

    def search_with_shortlist(
        self, query: Sound, *, top: int = 10, method: Method = "best"
    ) -> tuple[SearchResult, list[str]]:
        """Return the result of `search`, and the titles of the index's candidates. A server sends none."""
        options = SearchOptions(top, method)
        return self._backend.search_takes(convert_to_sources(query), options, with_shortlist=True)

    def similar(self, song_id: str, *, top: int = 10, passages: int = MAX_PASSAGES) -> list[Likeness]:
        """Return the `top` songs that match any of up to `passages` passages of `song_id`, best first."""
        check_similar_options(top, passages)
        result = self._backend.find_similar_songs(song_id, top=top, passage_count=passages)
        if result.partial:
            raise LibraryError("Part of the library did not answer. Try again soon.")
        return list(result.results)

    def groups(self, *, progress: ProgressCallback | None = None) -> list[list[Song]]:
        """Return the groups of similar songs, such as versions and covers, largest first."""
        return find_groups(self.songs(), self.similar, progress, self._backend.transient_errors)

    def songs(
        self,
        filter: str = "",
        *,
        limit: int | None = None,
        offset: int = 0,
        lacking: MissingItem | None = None,
        external_id: str | None = None,
        pruned: bool = False,
    ) -> list[Song]:
        """Return the songs whose names or lyrics contain each word of `filter`, in title order.

        `lacking` selects the songs with a reference whose `file` is missing, or those with no `melody`.
        `pruned` lists the pruned songs instead of the others.
        """
        return self._backend.list_songs(
            filter, limit=limit, offset=offset, lacking=lacking, external_id=external_id, pruned=pruned
        )

    def song(self, song_id: str = "", *, external_id: str | None = None) -> SongDetails:
        """Return the song with this `song_id` or `external_id`, even if it is pruned."""
        return self._backend.get_song(resolve_song_id(song_id, external_id, self.songs))

    def clip(
        self, song_id: str, *, reference: int = 1, line: int | None = None, start_s: float | None = None
    ) -> Clip:
        """Return up to 10 s of the recording of `reference`, or else of its synthesized melody `line`."""
        return self._backend.build_clip(song_id, reference, line, start_s)

    def edit(
        self,
        song_id: str,
        *,
        title: str | None = None,
        artist: str | None = None,
        external_id: str | None = None,
        metadata: Metadata | None = None,
    ) -> SongDetails:
        """Set the given fields. `metadata` replaces the stored object. An empty `external_id` clears it."""
        return self._backend.edit_song(
            song_id, title=title, artist=artist, external_id=external_id, metadata=metadata
        )

    def remove(self, song_id: str, *, reference: int | None = None) -> SongDetails:
        """Delete the song, or only its `reference`, and return what was deleted.

        Source files remain, but an upload is deleted with its last song. A sync skips the removed content
        until `add` imports it. Raises InputError for a song's only reference.
        """
        if reference is None:
            return self._backend.remove_song(song_id)
        return self._backend.remove_reference(song_id, reference)

    def remove_pruned(self) -> PurgeReport:
        """Permanently delete the pruned songs, and the pruned references of other songs."""
        return self._backend.purge_pruned()

    def split(self, song_id: str, *, reference: int) -> SongDetails:
        """Move `reference` of `song_id` to a new song, and return that song."""
        return self._backend.split_song(song_id, reference)

    def merge(self, song_ids: Sequence[str]) -> SongDetails:
        """Merge `song_ids` into the first of them, and return that song."""
        if len(song_ids) < 2:
            raise InputError("Name at least two different songs to merge.")
        return self._backend.merge_songs(song_ids)

    def stats(self) -> Stats:
        """Return the library's counts and sizes."""
        return self._backend.read_stats()

    def check(self) -> CheckReport:
        """Verify all stored data, and repair the index if it is corrupt or stale."""
        return self._backend.check_integrity()

    def reindex(self) -> Stats:
        """Rebuild the index from the stored melodies, and return the new statistics."""
        return self._backend.rebuild_index()
