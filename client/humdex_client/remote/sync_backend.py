"""The sync backend for a server's library. The sync roots are the client's, and are stored on its machine."""

import hashlib
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path

from msgspec import convert
from platformdirs import user_data_path

from humdex.ingest.discovery import DiscoveredFile
from humdex.results import AddResult, Place, Presence, SyncChange
from humdex.sync.roots import SyncRootStore
from humdex_client.remote.connection import Connection
from humdex_client.remote.file_ids import compute_directory_prefix, compute_file_id
from humdex_client.remote.file_import import RemoteImporter, UploadCallback


class RemoteSyncBackend:
    """Implements the protocol `humdex.sync.backend.SyncBackend` over HTTP."""

    compute_file_id = staticmethod(compute_file_id)
    compute_directory_prefix = staticmethod(compute_directory_prefix)

    def __init__(self, connection: Connection, on_upload_progress: UploadCallback) -> None:
        self._connection = connection
        self._on_upload_progress = on_upload_progress
        url_hash = hashlib.sha256(connection.url.lower().encode()).hexdigest()[:16]
        self.root_store = SyncRootStore(
            user_data_path("humdex", appauthor=False) / "servers" / f"{url_hash}.json"
        )

    def list_locations(self, directory: Path) -> list[Place]:
        params = {"within": compute_directory_prefix(directory)}
        response = self._connection.send_request("GET", "/v1/places", params=params)
        return convert(response["places"], list[Place])

    def mark_locations(self, keys: Sequence[int], presence: Presence) -> None:
        self._connection.send_request("PATCH", "/v1/places", json={"keys": keys, "presence": presence})

    def resolve_missing_locations(
        self, keys: Sequence[int], *, prune: bool, dry_run: bool, assumed_presence: Mapping[int, Presence]
    ) -> Mapping[int, SyncChange]:
        keys_by_presence = defaultdict(list)
        for key, presence in assumed_presence.items():
            keys_by_presence[presence].append(key)
        marks = [{"keys": group, "presence": presence} for presence, group in keys_by_presence.items()]
        body = {"keys": keys, "prune": prune, "dry_run": dry_run} | ({"assumed": marks} if marks else {})
        response = self._connection.send_request("POST", "/v1/places/missing", json=body)
        return dict(zip(response["keys"], convert(response["changes"], list[SyncChange]), strict=True))

    def import_files(self, files: Sequence[DiscoveredFile], *, dry_run: bool) -> Generator[list[AddResult]]:
        return RemoteImporter(self._connection, self._on_upload_progress, dry_run=dry_run).import_files(files)
