"""Importing files into a server's library: sequential uploads, with a bounded number of pending jobs."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import convert

from humdex.audio.source import MAX_READ_ATTEMPTS, FileChangedError, FileHandle
from humdex.core.errors import InputError
from humdex.ingest.dry_run import DryRunImporter
from humdex.ingest.import_items import ImportItem, ImportItems, to_import_items
from humdex.ingest.probe import convert_read_errors, read_content, read_sidecar_cue_sheet
from humdex.ingest.progress import create_failed_result
from humdex.ingest.sources import stat_regular_file
from humdex.results import AddResult
from humdex.text.normalization import format_printable_path, replace_unprintable
from humdex_client.errors import ServerError
from humdex_client.remote.connection import Connection, JsonObject
from humdex_client.remote.file_ids import compute_directory_prefix, compute_file_id, find_previous_file_id
from humdex_client.remote.upload import MultipartUpload

# A job ends only once its song is indexed, so small files need many pending jobs to share an index build.
MAX_PENDING_IMPORTS = 128
MAX_PENDING_BYTES = 128 * 2**20  # Bounds the work that an interrupted command leaves on the server.
MIN_PENDING_JOBS = 2  # Whatever their size: one for each of a server's default ingestion processes.
# A job reports no progress while it is queued, or while a long recording is decoded.
IMPORT_STALL_TIMEOUT_S = 15 * 60.0

type UploadCallback = Callable[[Path, float], None]  # Gets a file's path and the fraction of it sent.


class _ImportJob(NamedTuple):
    path: Path
    size_bytes: int
    job_id: str


type _PendingImport = _ImportJob | list[AddResult]  # A list if the file needed no job.


class RemoteImporter:
    """Holds the state of one import. With `dry_run`, it only looks the files up."""

    def __init__(
        self, connection: Connection, on_upload_progress: UploadCallback, *, dry_run: bool = False
    ) -> None:
        self._connection = connection
        self._on_upload_progress = on_upload_progress
        self._dry_run_importer = DryRunImporter() if dry_run else None
        self._job_ids_by_content_hash: dict[object, str] = {}

    def import_files(self, files: ImportItems) -> Generator[list[AddResult]]:
        """Yield the results for each of `files`, in order, once its songs are searchable."""
        max_bytes = self._connection.send_request("GET", "/v1/server")["max_upload_bytes"]
        pending: deque[_PendingImport] = deque()
        seen_external_ids: set[str] = set()
        for addition in to_import_items(files):
            path = addition.file.path
            external_id = addition.label.external_id
            # Jobs end in any order, so wait for the earlier ones before an update of the same song.
            while pending and external_id and external_id in seen_external_ids:
                yield self._wait_for_results(pending.popleft())
            seen_external_ids.add(external_id)
            try:
                pending.append(_retry_if_changed(path, partial(self._start_import, addition, max_bytes)))
            except InputError as error:
                pending.append([create_failed_result(path, error)])
            except OSError as error:
                pending.append(
                    [create_failed_result(path, InputError(f"Cannot read the file: {error.strerror}."))]
                )
            while pending and (isinstance(pending[0], list) or _is_queue_full(pending)):
                yield self._wait_for_results(pending.popleft())
        yield from map(self._wait_for_results, pending)

    def _start_import(self, addition: ImportItem, max_bytes: int, file: FileHandle) -> _PendingImport:
        """Upload `file`, unless the server has its content hash, even from a file that has since moved."""
        source = addition.file
        path = source.path
        size_bytes, modified_ns = source.get_stat_signature(file.status)
        if size_bytes > max_bytes:
            raise InputError(f"The file is over the server's limit of {max_bytes:,} bytes.")
        with convert_read_errors(), file.require_unchanged():
            content = read_content(file, source.kind, cue_sheet := read_sidecar_cue_sheet(source))
        fields = _build_song_fields(addition)
        if addition.is_temporary:  # It has no file location on this machine, so the server needs the audio.
            return _ImportJob(path, size_bytes, self._upload_file(file, fields))
        fields |= {
            "folders": replace_unprintable(source.directory.display_path),
            "origin": compute_file_id(source.directory.real_path, path.name),
            "within": compute_directory_prefix(source.directory.walked_path),
            "modified_ns": modified_ns,
            "changed_ns": source.get_change_time_ns(file.status),
            "skip_removed": source.skip_removed,
        }
        content_fields = {
            "sha256": content.sha256,
            "stream_sha256": content.stream_sha256,
            "tracks": [asdict(track) for track in content.tracks],
            "size_bytes": size_bytes,
        }
        # If a duplicate's job is pending, wait for it, so that the lookup finds its song.
        if job_id := self._job_ids_by_content_hash.pop(content.content_key, None):
            self._wait_for_results(_ImportJob(path, size_bytes, job_id))
        lookup = self._connection.send_request("POST", "/v1/lookups", json=fields | content_fields)
        if content.untrimmed_sha256 and not lookup["results"]:  # The hash that catalogue format 4 stored
            content_fields["stream_sha256"] = content.untrimmed_sha256
            lookup = self._connection.send_request("POST", "/v1/lookups", json=fields | content_fields)
        if self._dry_run_importer:
            return _parse_results(path, lookup) or self._dry_run_importer.predict_results(
                path, content.content_key, len(content.tracks)
            )
        fields["renamed_from"] = find_previous_file_id(source.directory.real_path, lookup["origins"])
        if lookup["results"]:
            response = self._connection.send_request("POST", "/v1/places", json=fields | content_fields)
            if results := _parse_results(path, response):
                return results
        job_id = self._upload_file(file, fields | {"cue_sheet": cue_sheet})
        self._job_ids_by_content_hash[content.content_key] = job_id
        return _ImportJob(path, size_bytes, job_id)

    def _upload_file(self, file: FileHandle, fields: JsonObject) -> str:
        """Return the job ID. The server gets no complete request if `file` changes during the upload."""
        upload = MultipartUpload(
            [file.open_reader()], fields, partial(self._on_upload_progress, file.path), file.check_unchanged
        )
        return str(self._connection.send_request("POST", "/v1/songs", upload=upload)["id"])

    def _wait_for_results(self, job: _PendingImport) -> list[AddResult]:
        if isinstance(job, list):
            return job
        try:
            return _parse_results(
                job.path, self._connection.wait_for_job(job.job_id, stall_timeout_s=IMPORT_STALL_TIMEOUT_S)
            )
        except (InputError, ServerError) as error:
            return [create_failed_result(job.path, InputError(str(error)))]


def _is_queue_full(pending: deque[_PendingImport]) -> bool:
    job_sizes = [job.size_bytes for job in pending if isinstance(job, _ImportJob)]
    return len(pending) >= MAX_PENDING_IMPORTS or (
        len(job_sizes) > MIN_PENDING_JOBS and sum(job_sizes) > MAX_PENDING_BYTES
    )


def _retry_if_changed[Result](path: Path, send_file: Callable[[FileHandle], Result]) -> Result:
    """Open `path` and return `send_file(file)`. Reopen it if the file changes, up to MAX_READ_ATTEMPTS."""

    def attempt_send() -> Result:
        stat_regular_file(path)  # For the same error messages as an embedded library gives.
        with FileHandle(path) as file:
            return send_file(file)

    for _ in range(MAX_READ_ATTEMPTS - 1):
        with suppress(FileChangedError):
            return attempt_send()
    return attempt_send()


def _build_song_fields(addition: ImportItem) -> JsonObject:
    source = addition.file
    text_fields = {
        "title": source.title,
        "artist": source.artist,
        "kind": source.kind,
        "extractor": source.extractor,
        "name": source.path.name,
    }
    return {
        name: replace_unprintable(text) for name, text in text_fields.items() if text
    } | addition.label._asdict()


def _parse_results(path: Path, response: JsonObject) -> list[AddResult]:
    return [
        replace(convert(result, AddResult), path=format_printable_path(path))
        for result in response["results"]
    ]
