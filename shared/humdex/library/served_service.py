"""The service behind the HTTP routes. It changes the catalogue, and leaves the index to a worker."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Unpack

from humdex.catalogue import file_locations, listing, pruning
from humdex.catalogue.database import Catalogue
from humdex.catalogue.uploads import UploadStore
from humdex.core.errors import LibraryError
from humdex.ingest import pipeline
from humdex.library.backend import SongConditions
from humdex.library.client_requests import create_lookup_request
from humdex.library.service import LibraryService
from humdex.results import AddResult, Place, Presence, SyncChange


class ServedService(LibraryService):
    """Calls `request_build` after each change. `is_cluster` says that `uploads` is an object store.

    It adds the operations with which a client syncs its own files.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        uploads: UploadStore,
        request_build: Callable[[], object],
        *,
        is_cluster: bool,
    ) -> None:
        self._catalogue, self._uploads, self._request_build = catalogue, uploads, request_build
        self.object_store = uploads if is_cluster else None

    @property
    def catalogue(self) -> Catalogue:
        return self._catalogue

    def propagate_change(self) -> None:
        """Delete unused uploads and request a build. Never raises, since the workers also detect a change."""
        with suppress(LibraryError):
            self._uploads.delete_unused_files()
        self._request_build()

    def count_songs(self, words: str = "", **filters: Unpack[SongConditions]) -> int:
        """Return the number of songs on all the pages of `list_songs`."""
        return listing.count_songs(self.catalogue, words, **filters)

    def look_up_file(self, **fields: Any) -> tuple[list[AddResult], list[str]]:
        """Return the results of importing a known file, and the client file ids that share its bytes.

        `fields` are those of `create_lookup_request`. Nothing is written.
        """
        return pipeline.look_up_file(self.catalogue, create_lookup_request(**fields))

    def record_known_file(self, **fields: Any) -> list[AddResult]:
        """Record the location and tags of a known file. `fields` are those of `create_lookup_request`."""
        results = pipeline.record_known_file(self.catalogue, create_lookup_request(**fields))
        # An updated song may have lost a reference, and a returned one may have been pruned.
        if any(result.change in ("updated", "returned") for result in results):
            self.propagate_change()
        return results

    def list_locations(self, directory_prefix: str) -> list[Place]:
        """Return the file locations below a client's `directory_prefix`."""
        return file_locations.list_locations(self.catalogue, directory_prefix)

    def mark_locations(self, keys: Sequence[int], presence: Presence) -> None:
        """Set the `presence` of the file locations `keys`. "present" restores their pruned songs."""
        pruning.mark_locations(self.catalogue, keys, presence)
        if presence == "present":
            self.propagate_change()

    def resolve_missing_locations(
        self, keys: Sequence[int], *, prune: bool, dry_run: bool, assumed_presence: Mapping[int, Presence]
    ) -> Mapping[int, SyncChange]:
        """Return, by key, the effect of each missing file location on its song. `prune` applies it."""
        return self._finish_change(
            pruning.resolve_missing_locations(
                self.catalogue, keys, prune=prune, dry_run=dry_run, assumed_presence=assumed_presence
            )
        )
