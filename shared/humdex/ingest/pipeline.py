"""The stages of an import: skip an unchanged file, probe it, link known content, extract the rest, write."""

import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from humdex.audio.source import MAX_READ_ATTEMPTS, FileChangedError, open_file
from humdex.catalogue.database import Catalogue
from humdex.catalogue.location_queries import sample_by_sha256
from humdex.catalogue.songs import get_song_details
from humdex.catalogue.uploads import UploadStore
from humdex.core.errors import ExtractionCrashedError, InputError
from humdex.core.paths import sum_file_sizes
from humdex.ingest.dry_run import DryRunImporter
from humdex.ingest.extraction import ExtractionResult, extract_file
from humdex.ingest.import_items import ImportItem, ImportItems, to_import_items
from humdex.ingest.lookup import find_known_records, look_up_unchanged_file, predict_known_results
from humdex.ingest.probe import ProbeResult, probe_file, read_sidecar_cue_sheet
from humdex.ingest.process_pool import ExtractionPool
from humdex.ingest.progress import create_failed_result
from humdex.ingest.request import ImportRequest, create_local_request
from humdex.ingest.track_records import FileRecords, create_extracted_records
from humdex.ingest.writer import BeforeCommit, write_files
from humdex.results import AddResult

# Up to both limits, starting processes takes longer than reading the files.
_MAX_IN_PROCESS_FILES = 256
_MAX_IN_PROCESS_BYTES = 2**20
_MAX_QUEUED_FILES = 256  # Keeps the pool busy with ring tones, each of which is much quicker than a commit.
_COMMIT_INTERVAL_S = 0.25  # Short enough for a progress bar, while many small files share one fsync.

type TaskRunner = Callable[[Callable[[], Any]], Any]
"""Calls a task that reads a file, in this process or another, and returns the task's result."""


def import_files(
    catalogue: Catalogue, files: ImportItems, *, dry_run: bool = False, use_subprocesses: bool = False
) -> Generator[list[AddResult]]:
    """Import local `files`, and yield each file's results in order, after they are committed.

    Subprocesses read the files, unless they are few and small and `use_subprocesses` is false.
    """
    pending = deque(to_import_items(files))
    is_small = (
        len(files) <= _MAX_IN_PROCESS_FILES
        and sum_file_sizes(item.file.path for item in pending) <= _MAX_IN_PROCESS_BYTES
    )
    with ExitStack() as upload_holds, closing(ExtractionPool(catalogue.compile_lock)) as pool:
        submit = _run_in_process if is_small and not use_subprocesses else pool.submit
        queue = _ImportQueue(catalogue, submit, upload_holds, DryRunImporter() if dry_run else None)
        while pending or queue.jobs:
            deadline = time.monotonic() + _COMMIT_INTERVAL_S
            while pending and queue.can_start_job(pending[0]) and time.monotonic() < deadline:
                queue.start_job(pending.popleft())
            queue.advance_jobs(deadline)
            yield from queue.commit_finished_jobs()


def import_file(
    catalogue: Catalogue,
    request: ImportRequest,
    *,
    cue_sheet: str = "",
    run: TaskRunner = lambda task: task(),
    before_commit: BeforeCommit = lambda connection, results: None,
) -> list[AddResult]:
    """Import the file of `request`, split by the text `cue_sheet`. Raise InputError if it is unreadable."""
    probe_result = run(partial(probe_file, request.path, request.kind, cue_sheet))
    if isinstance(probe_result, InputError):
        raise probe_result
    request = replace(request, probe_result=probe_result)
    if not request.song_id:
        with catalogue.open_connection() as connection:
            request, records = find_known_records(connection, request)
        if records and (results := write_files(catalogue, [(request, records)], before_commit)[0]):
            return results
    if isinstance(tunes := run(_create_extraction_task(request)), InputError):
        raise tunes
    return write_files(
        catalogue, [(request, create_extracted_records(request.probe_result, tunes))], before_commit
    )[0]


def record_known_file(catalogue: Catalogue, request: ImportRequest) -> list[AddResult]:
    """Record the location and tags of the file of `request`. Return no results if it must be extracted."""
    with catalogue.open_connection() as connection:
        request, records = find_known_records(connection, request)
    return write_files(catalogue, [(request, records)])[0] if records else []


def look_up_file(catalogue: Catalogue, request: ImportRequest) -> tuple[list[AddResult], list[str]]:
    """Return a dry run of `record_known_file`, and the client file ids of the files with the same bytes."""
    with catalogue.open_connection() as connection:
        request, records = find_known_records(connection, request)
        # A sync marks its missing files itself, so it needs no ids to detect a rename.
        locations = [] if request.skip_removed else sample_by_sha256(connection, request.probe_result.sha256)
        client_file_ids = {location.client_file_id for location in locations if location.client_file_id}
        return predict_known_results(connection, request, records), sorted(client_file_ids)


def import_confirmed_hum(catalogue: Catalogue, song_id: str, audio: Path | bytes) -> AddResult:
    """Add the melody of `audio` to the song `song_id` as a reference. The audio is not stored."""
    song_id = get_song_details(catalogue, song_id).id
    with open_file(audio) as source_file, TemporaryDirectory() as directory:
        with (path := Path(directory, "hum")).open("xb") as temporary_file:
            shutil.copyfileobj(source_file, temporary_file)
        return import_file(catalogue, ImportRequest(path, kind="hum", song_id=song_id))[0]


@dataclass
class _ImportJob:
    """One queued file. `future` is its running probe or extraction. It then has `records`, then `results`."""

    item: ImportItem
    request: ImportRequest
    attempt_count: int = 0
    future: Future[ProbeResult | ExtractionResult | InputError] | None = None
    records: FileRecords = ()
    results: list[AddResult] = field(default_factory=list)

    @property
    def extraction_key(self) -> Hashable:
        """A value that is equal for jobs whose extractions give the same tunes."""
        return self.request.probe_result.content_key, self.request.kind, self.request.extractor


class _ImportQueue:
    """The files in progress. They are read in parallel through `submit`, and committed in order."""

    def __init__(
        self,
        catalogue: Catalogue,
        submit: Callable[[Callable[[], Any]], Future[Any]],
        upload_holds: ExitStack,
        dry_run_importer: DryRunImporter | None,
    ) -> None:
        self._catalogue = catalogue
        self._submit = submit
        self._upload_holds = upload_holds
        self._dry_run_importer = dry_run_importer
        self._extractions: dict[Hashable, Future[Any]] = {}  # Queued copies of a file share one.
        self.jobs: deque[_ImportJob] = deque()

    def can_start_job(self, item: ImportItem) -> bool:
        """Return whether the queue has room for `item`, and no uncommitted job with its external id."""
        external_id = item.label.external_id
        has_same_id = external_id and any(job.request.label.external_id == external_id for job in self.jobs)
        return len(self.jobs) < _MAX_QUEUED_FILES and not has_same_id

    def start_job(self, item: ImportItem) -> None:
        """Append a job for `item`, and start its first attempt."""
        self.jobs.append(job := _ImportJob(item, ImportRequest(item.file.path)))
        self._start_attempt(job)

    def advance_jobs(self, deadline: float) -> None:
        """Handle finished futures until the monotonic `deadline`, or until half the queue can be committed.

        The other half keeps the workers busy during the commit.
        """
        while True:
            for job in self.jobs:
                if job.future and job.future.done():
                    self._handle_future(job, job.future)
            futures = [job.future for job in islice(self.jobs, _MAX_QUEUED_FILES // 2) if job.future]
            if not futures or (timeout_s := deadline - time.monotonic()) <= 0:
                return
            wait(futures, timeout_s)

    def commit_finished_jobs(self) -> list[list[AddResult]]:
        """Write the leading jobs that have no future. Remove the complete ones, and return their results."""
        ready_jobs = takewhile(lambda job: not job.future, self.jobs)
        if unwritten := [job for job in ready_jobs if not job.results]:
            results_by_file = write_files(self._catalogue, [(job.request, job.records) for job in unwritten])
            for job, results in zip(unwritten, results_by_file, strict=True):
                job.results = results
                self._extractions.pop(job.extraction_key, None)
                if not results:
                    self._start_extraction(job)
        finished = []
        while self.jobs and self.jobs[0].results:
            finished.append(self.jobs.popleft().results)
        return finished

    def _start_attempt(self, job: _ImportJob) -> None:
        """Stat the file now at the path of `job`, and probe it unless the catalogue has it unchanged."""
        file = job.item.file
        job.attempt_count += 1
        job.records = ()
        try:
            job.request = self._create_request(job.item)
            with self._catalogue.open_connection() as connection:
                job.results = look_up_unchanged_file(connection, job.request)
            if not job.results:
                job.future = self._submit(
                    partial(probe_file, file.path, job.request.kind, read_sidecar_cue_sheet(file))
                )
        except InputError as error:
            job.results = [create_failed_result(file.path, error)]

    def _create_request(self, item: ImportItem) -> ImportRequest:
        """Return the request for `item`. A temporary file is first copied to the library's uploads."""
        request = create_local_request(item.file, item.label)
        if not item.is_temporary:
            return request
        uploads = UploadStore(self._catalogue)
        upload_id = self._upload_holds.enter_context(uploads.store_copy(request.path))
        stored_path = os.fsencode(uploads.get_path(upload_id, request.path.name))
        return replace(
            request, stored_path=stored_path, upload_id=upload_id, directory_prefix="", directory_names=""
        )

    def _handle_future(self, job: _ImportJob, future: Future[Any]) -> None:
        """Advance `job` with the outcome of its finished `future`. Retry a file that has changed."""
        job.future = None
        try:
            outcome = future.result()
        except ExtractionCrashedError as error:
            outcome = error
        if isinstance(outcome, ProbeResult) and not _matches_stat_signature(job, outcome):
            outcome = FileChangedError()
        if isinstance(outcome, FileChangedError) and self._extractions.get(job.extraction_key) is future:
            del self._extractions[job.extraction_key]
        if isinstance(outcome, FileChangedError) and job.attempt_count < MAX_READ_ATTEMPTS:
            self._start_attempt(job)
        elif isinstance(outcome, InputError):
            job.results = [create_failed_result(job.request.path, outcome)]
        elif isinstance(outcome, ProbeResult):
            self._look_up_content(job, outcome)
        else:
            job.records = create_extracted_records(job.request.probe_result, outcome)

    def _look_up_content(self, job: _ImportJob, probe_result: ProbeResult) -> None:
        """Give `job` its known records, or its results in a dry run, or else start its extraction."""
        with self._catalogue.open_connection() as connection:
            job.request, records = find_known_records(
                connection, replace(job.request, probe_result=probe_result)
            )
            job.records = records
            if self._dry_run_importer:
                job.results = predict_known_results(connection, job.request, records) or (
                    self._dry_run_importer.predict_results(
                        job.request.path, probe_result.content_key, len(probe_result.tracks)
                    )
                )
        if not (job.records or job.results):
            self._start_extraction(job)

    def _start_extraction(self, job: _ImportJob) -> None:
        """Submit the extraction of `job`, or share that of a queued copy."""
        if job.extraction_key not in self._extractions:
            self._extractions[job.extraction_key] = self._submit(_create_extraction_task(job.request))
        job.future = self._extractions[job.extraction_key]
        if job.future.done():
            self._handle_future(job, job.future)


def _matches_stat_signature(job: _ImportJob, probe_result: ProbeResult) -> bool:
    """Return whether the size and mtime to be stored are those of the file and cue sheet that were probed."""
    assert probe_result.status
    return job.item.file.get_stat_signature(probe_result.status) == (
        job.request.size_bytes,
        job.request.modified_ns,
    )


def _create_extraction_task(request: ImportRequest) -> Callable[[], ExtractionResult | FileChangedError]:
    """Return a picklable task that extracts the probed file of `request`."""
    return partial(extract_file, request.path, request.kind, request.extractor, request.probe_result)


def _run_in_process[Result](task: Callable[[], Result]) -> Future[Result]:
    """Call `task` now, and return a finished future with its result."""
    future = Future[Result]()
    future.set_result(task())
    return future
