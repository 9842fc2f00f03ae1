"""The song operations that an embedded library and a server share.

Each method imports its own modules, so that a listing loads no numba and a search no SQLAlchemy.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

from humdex.catalogue import listing
from humdex.catalogue.database import Catalogue
from humdex.library.backend import RecordingAccess, SongChanges, SongConditions
from humdex.results import Clip, PurgeReport, Song, SongDetails

if TYPE_CHECKING:
    from humdex.catalogue.uploads import UploadStore


class ReferencePrecondition(TypedDict, total=False):
    """The song's reference count and the reference's hash. If either differs, SongChangedError is raised."""

    reference_count: int | None
    sha256: str | None


class LibraryService(ABC):
    """A subclass opens the catalogue, and decides which process updates the index after a change.

    A `reference` is its number from 1, or its id.
    """

    object_store: UploadStore | None = None  # Set if uploads are not on this host's disk.

    @property
    @abstractmethod
    def catalogue(self) -> Catalogue:
        """The open catalogue."""

    @abstractmethod
    def propagate_change(self) -> None:
        """Delete unused uploads and have the index updated, after a committed change to the songs."""

    def list_songs(
        self, words: str, *, limit: int | None, offset: int, **filters: Unpack[SongConditions]
    ) -> list[Song]:
        """Return one page of the songs that contain each of `words` and pass `filters`, in title order."""
        return listing.list_songs(self.catalogue, words, limit=limit, offset=offset, **filters)

    def get_song(self, song_id: str) -> SongDetails:
        """Return the song `song_id`, even if it is pruned. Raises SongNotFoundError."""
        from humdex.catalogue.songs import get_song_details

        return get_song_details(self.catalogue, song_id)

    def build_clip(
        self,
        song_id: str,
        reference: int,
        line: int | None,
        start_s: float | None,
        access: RecordingAccess = "full",
    ) -> Clip:
        """Return a clip of the song, with as much of its recording as `access` allows."""
        from humdex.library.clips import build_clip

        return build_clip(
            self.catalogue, song_id, reference, line, start_s, access=access, object_store=self.object_store
        )

    def edit_song(self, song_id: str, **changes: Unpack[SongChanges]) -> SongDetails:
        """Apply the `changes` that are not None, and return the song. The index is unaffected."""
        from humdex.catalogue.songs import edit_song

        return edit_song(self.catalogue, song_id, **changes)

    def remove_song(self, song_id: str) -> SongDetails:
        """Delete the song `song_id`, and return its last state."""
        from humdex.catalogue.songs import remove_song

        return self._finish_change(remove_song(self.catalogue, song_id))

    def remove_reference(
        self, song_id: str, reference: int | str, **precondition: Unpack[ReferencePrecondition]
    ) -> SongDetails:
        """Delete `reference`, and return the song with only that reference."""
        from humdex.catalogue.songs import remove_reference

        return self._finish_change(remove_reference(self.catalogue, song_id, reference, **precondition))

    def purge_pruned(self) -> PurgeReport:
        """Permanently delete the pruned songs and references."""
        from humdex.catalogue.pruning import purge_pruned

        return self._finish_change(purge_pruned(self.catalogue))

    def split_song(
        self, song_id: str, reference: int | str, **precondition: Unpack[ReferencePrecondition]
    ) -> SongDetails:
        """Move `reference` to a new song, and return that song."""
        from humdex.catalogue.split_merge import split_song

        return self._finish_change(split_song(self.catalogue, song_id, reference, **precondition))

    def merge_songs(self, song_ids: Sequence[str]) -> SongDetails:
        """Move the references of `song_ids` to the first of them, and return that song."""
        from humdex.catalogue.split_merge import merge_songs

        return self._finish_change(merge_songs(self.catalogue, song_ids))

    def _finish_change[Result](self, result: Result) -> Result:
        """Call `propagate_change`, and return the `result` of the change."""
        self.propagate_change()
        return result
