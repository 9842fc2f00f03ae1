"""The operations of a library, as requests to the HTTP API."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import quote

from msgspec import convert

from humdex.audio.source import open_file
from humdex.core.errors import InputError, LibraryError, SongNotFoundError, create_song_not_found_error
from humdex.ingest.import_items import import_sources
from humdex.ingest.sources import Source, Sources
from humdex.library.backend import (
    ProgressOptions,
    ReextractionOptions,
    SongChanges,
    SongConditions,
    SyncOptions,
)
from humdex.results import (
    AddResult,
    CheckReport,
    Clip,
    ExtractResult,
    PurgeReport,
    SearchResult,
    SimilarResult,
    Song,
    SongDetails,
    Stats,
    SyncReport,
)
from humdex.sync.roots import Paths, make_absolute_paths
from humdex.sync.synchronizer import sync_directories, watch_directories
from humdex.text.normalization import replace_unprintable
from humdex.validation.labels import create_label, validate_external_id
from humdex.validation.options import SearchOptions, collect_takes
from humdex_client.errors import ServerError
from humdex_client.remote.connection import LONG_POLL_S, Connection, JsonObject
from humdex_client.remote.file_import import RemoteImporter, UploadCallback
from humdex_client.remote.sync_backend import RemoteSyncBackend
from humdex_client.remote.upload import MultipartUpload

QUERY_STALL_TIMEOUT_S = 90.0  # Exceeds the server's query deadline, whose error gives the cause.
MAINTENANCE_STALL_TIMEOUT_S = 30 * 60.0  # A rebuild of a large index reports no progress until it ends.
SONGS_PER_PAGE = 1000  # The server's maximum page size.
# Above this, fetch the size limit first: a server that rejects a body may disconnect during the upload.
_MAX_UNCHECKED_QUERY_BYTES = 2**20


class HttpBackend:
    """The `LibraryBackend` for the server at the other end of `connection`."""

    transient_errors: tuple[type[Exception], ...] = (ServerError, LibraryError)

    def __init__(self, connection: Connection, on_upload_progress: UploadCallback) -> None:
        self._connection = connection
        self._on_upload_progress = on_upload_progress
        self._sync_backend = RemoteSyncBackend(connection, on_upload_progress)
        self.sync_roots = self._sync_backend.root_store

    def close(self) -> None:
        self._connection.close()

    def import_sources(
        self, sources: Sources, defaults: Source, **options: Unpack[ProgressOptions]
    ) -> list[AddResult]:
        importer = RemoteImporter(self._connection, self._on_upload_progress)
        return import_sources(importer.import_files, sources, defaults, **options)

    def import_confirmed_hum(self, song_id: str, audio: Path | bytes) -> AddResult:
        job_id = self._upload_takes(f"{_build_song_path(song_id)}/hums", [audio], {})["id"]
        job_result = self._connection.wait_for_job(job_id, stall_timeout_s=MAINTENANCE_STALL_TIMEOUT_S)
        return replace(convert(job_result["results"][0], AddResult), path="")

    def reextract_songs(
        self, song_ids: str | Iterable[str] | None, **options: Unpack[ReextractionOptions]
    ) -> list[ExtractResult]:
        """Raise InputError, since the HTTP API has no such operation."""
        raise InputError(
            "`extract_again` reads the source files, so call it on the server's host, on a `Library`."
        )

    def sync_directories(self, directories: Paths, **options: Unpack[SyncOptions]) -> SyncReport:
        """Sync the client's `directories`. If there are none, also sync the server's music directory."""
        paths = make_absolute_paths(directories)
        server_report = SyncReport()
        if not paths and self._connection.send_request("GET", "/v1/server")["has_music_folder"]:
            if options["exclude"] and not self.sync_roots.list_active_roots():
                raise InputError(
                    "To exclude files from the server's music directory, put a .ndignore file in it."
                )
            params = {"prune": options["prune"], "dry_run": options["dry_run"]}
            server_report = self._run_maintenance_job(SyncReport, "/v1/sync", params)
            if not self.sync_roots.list_active_roots():
                return server_report
        client_report = sync_directories(self._sync_backend, paths, **options)
        return SyncReport(
            server_report.changes + client_report.changes, server_report.unchanged + client_report.unchanged
        )

    def watch_directories(
        self, directories: Paths, *, prune: bool, exclude: Sequence[str] | None
    ) -> Iterator[SyncReport]:
        """Watch the client's `directories`. A server watches its music directory itself."""
        return watch_directories(self._sync_backend, directories, prune=prune, exclude=exclude)

    def search_takes(
        self, takes: list[Path | bytes], options: SearchOptions, *, with_shortlist: bool = False
    ) -> tuple[SearchResult, list[str]]:
        """Return the result for `takes`, and an empty shortlist, since a server does not send its own."""
        fields = vars(options) | {"without": ",".join(options.without), "wait": LONG_POLL_S}
        fields["listening"] = secrets.token_hex(16) if fields.pop("is_look") else ""
        job = self._upload_takes(
            "/v1/queries", takes, {name: str(value) for name, value in fields.items() if value is not None}
        )
        try:
            return convert(self._wait_for_query(job), SearchResult), []
        except ServerError as error:  # Only this query's job failed or was lost, so later ones may succeed.
            raise InputError(str(error)) from error

    def find_similar_songs(self, song_id: str, *, top: int, passage_count: int) -> SimilarResult:
        params = {"top": top, "passages": passage_count, "wait": LONG_POLL_S}
        job = self._connection.send_request("POST", f"{_build_song_path(song_id)}/similar", params=params)
        return convert(self._wait_for_query(job), SimilarResult)

    def list_songs(
        self, words: str, *, limit: int | None, offset: int, **filters: Unpack[SongConditions]
    ) -> list[Song]:
        """Return up to `limit` songs from `offset`, in as many requests as the page size requires."""
        validate_external_id(filters.get("external_id"))
        params = {**filters, "filter": replace_unprintable(words), "pruned": filters.get("pruned") or None}
        songs: list[Song] = []
        next_offset: int | None = offset
        while next_offset is not None and len(songs) != limit:
            page_size = SONGS_PER_PAGE if limit is None else min(SONGS_PER_PAGE, limit - len(songs))
            page = self._connection.send_request(
                "GET", "/v1/songs", params=params | {"limit": page_size, "offset": next_offset}
            )
            songs += convert(page["songs"], list[Song])
            next_offset = page["next_offset"]
        return songs

    def get_song(self, song_id: str) -> SongDetails:
        return self._send_song_request("GET", song_id)

    def build_clip(self, song_id: str, reference: int, line: int | None, start_s: float | None) -> Clip:
        params = {"reference": reference, "line": line, "start_s": start_s}
        return Clip(
            **self._connection.send_request("GET", f"{_build_song_path(song_id)}/clip", params=params)
        )

    def edit_song(self, song_id: str, **changes: Unpack[SongChanges]) -> SongDetails:
        metadata = changes["metadata"]
        create_label(changes["external_id"], metadata)  # The JSON encoder's errors would be less clear.
        body = {**changes, "metadata": None if metadata is None else dict(metadata)}
        return self._send_song_request("PATCH", song_id, json=body)

    def remove_song(self, song_id: str) -> SongDetails:
        """Delete the song. "Not found" then counts as success, since a retried request can cause it."""
        song = self.get_song(song_id)
        try:
            return self._send_song_request("DELETE", song_id)
        except SongNotFoundError:
            return song

    def remove_reference(self, song_id: str, reference: int) -> SongDetails:
        """Delete the reference with the number `reference` by its id, so that a retry deletes no other."""
        song = self.get_song(song_id)
        if (removed := dict(enumerate(song.references, 1)).get(reference)) is None:
            raise InputError(
                f"The song has no reference {reference}. It has {len(song.references)}, numbered from 1."
            )
        try:
            self._send_song_request("DELETE", song.id, f"/references/{removed.id}")
        except ServerError as error:
            if error.code != "song_changed":
                raise
        return replace(song, references=(removed,))

    def purge_pruned(self) -> PurgeReport:
        return convert(self._connection.send_request("DELETE", "/v1/pruned"), PurgeReport)

    def split_song(self, song_id: str, reference: int) -> SongDetails:
        """Split off `reference`. The expected reference count keeps a retry from splitting off another."""
        song = self.get_song(song_id)
        params = {"reference_count": len(song.references)}
        return self._send_song_request("POST", song.id, f"/references/{reference:d}/split", params=params)

    def merge_songs(self, song_ids: Sequence[str]) -> SongDetails:
        target_id, *source_ids = song_ids
        return self._send_song_request("POST", target_id, "/merge", json={"ids": source_ids})

    def read_stats(self) -> Stats:
        return convert(self._connection.send_request("GET", "/v1/stats"), Stats)

    def check_integrity(self) -> CheckReport:
        return self._run_maintenance_job(CheckReport, "/v1/check")

    def rebuild_index(self) -> Stats:
        return self._run_maintenance_job(Stats, "/v1/reindex")

    def _wait_for_query(self, job: JsonObject) -> JsonObject:
        """Return the result of `job`, and poll for it only if the response did not include it."""
        return job["result"] or self._connection.wait_for_job(
            job["id"], stall_timeout_s=QUERY_STALL_TIMEOUT_S
        )

    def _upload_takes(self, path: str, takes: list[Path | bytes], fields: JsonObject) -> JsonObject:
        """POST `takes` and the form `fields` to `path`, and return the job."""
        with ExitStack() as stack:
            files = [stack.enter_context(open_file(take)) for take in collect_takes(takes)]
            upload = MultipartUpload(files, fields)
            if upload.total_file_bytes > _MAX_UNCHECKED_QUERY_BYTES:
                max_bytes = self._connection.send_request("GET", "/v1/server")["max_query_bytes"]
                if upload.total_file_bytes > max_bytes:
                    raise InputError(f"the file is over the server's limit of {max_bytes:,} bytes")
            return self._connection.send_request("POST", path, upload=upload)

    def _send_song_request(self, method: str, song_id: str, subpath: str = "", **options: Any) -> SongDetails:
        """Send a request to the song's path plus `subpath`, with the `options` of `send_request`."""
        response = self._connection.send_request(method, _build_song_path(song_id) + subpath, **options)
        return convert(response, SongDetails)

    def _run_maintenance_job[Result](
        self, result_type: type[Result], path: str, params: JsonObject | None = None
    ) -> Result:
        """POST `params` to `path`, wait for the job, and return its result as a `result_type`."""
        job_id = self._connection.send_request("POST", path, params=params)["id"]
        result = self._connection.wait_for_job(job_id, stall_timeout_s=MAINTENANCE_STALL_TIMEOUT_S)
        return convert(result, result_type)


def _build_song_path(song_id: str) -> str:
    if not song_id.strip().isalnum():  # A slash or a dot would select another route.
        raise create_song_not_found_error(song_id)
    return f"/v1/songs/{quote(song_id)}"
