"""Extracting stored melodies again from their files. A reference whose file is unusable keeps its melody."""

import os
from collections import defaultdict, deque
from collections.abc import Generator, Hashable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import cast, get_args

from humdex.audio.source import FileHandle
from humdex.catalogue.database import Catalogue, Transaction
from humdex.catalogue.extraction_queries import ExtractionRow, iter_extraction_rows, mark_as_kept
from humdex.catalogue.reference_writes import replace_melody
from humdex.catalogue.songs import get_song_row
from humdex.core.errors import ExtractionCrashedError, InputError, NoMelodyError
from humdex.ingest.extraction import EncodedTune, ExtractionResult, extract_tunes
from humdex.ingest.probe import read_content, read_unchanged
from humdex.ingest.process_pool import ExtractionPool
from humdex.ingest.progress import ProgressCallback, TimeLeftCallback, collect_results
from humdex.ingest.track_records import hash_audio_span
from humdex.results import Extractor, ExtractResult, ExtractStatus, Track
from humdex.text.normalization import format_printable_path, replace_unprintable
from humdex.validation.options import check_extractor

_JOURNAL_FILE = ".extracting"
_MAX_QUEUED_FILES = 64  # Several for each process of the pool, so that one long file leaves none idle.

type FileRows = list[ExtractionRow]
"""The references that one extraction of one file serves."""
type _ExtractionJob = Future[ExtractionResult] | list[ExtractResult]


def reextract_songs(
    catalogue: Catalogue,
    song_ids: str | Iterable[str] | None,
    *,
    outdated: bool,
    extractor: Extractor | None,
    progress: ProgressCallback | None,
    time_left: TimeLeftCallback | None,
) -> list[ExtractResult]:
    """Extract the references of `song_ids`, or of all songs, again. Return one result for each.

    `outdated` selects only those of an older extractor. With `extractor` None, each reference keeps the
    extractor that was chosen for it. The same call resumes an interrupted one.
    """
    check_extractor(extractor or "best")
    ids = None if song_ids is None else sorted([song_ids] if isinstance(song_ids, str) else song_ids)
    files = _group_references_by_file(catalogue, ids, outdated=outdated)
    paths = [_get_source_path(catalogue, rows[0]) for rows in files]
    results_by_file = _reextract_files(catalogue, files, extractor, f"{extractor} {ids!a}")
    return collect_results(results_by_file, paths, progress, time_left)


def _group_references_by_file(
    catalogue: Catalogue, song_ids: Sequence[str] | None, *, outdated: bool
) -> list[FileRows]:
    """Return the selected references, each with its first existing file, grouped by that file."""
    rows_by_reference: dict[int, ExtractionRow] = {}
    with catalogue.open_connection() as connection:
        song_keys = {get_song_row(connection, song_id).key for song_id in song_ids or ()}
        for row in iter_extraction_rows(connection, outdated=outdated):
            selected = rows_by_reference.get(row.reference_key)
            has_file = selected and _get_source_path(catalogue, selected).is_file()
            if not has_file and (song_ids is None or row.song_key in song_keys):
                rows_by_reference[row.reference_key] = row
    groups: dict[Hashable, FileRows] = defaultdict(list)
    for row in rows_by_reference.values():
        # A missing track is from an earlier cue sheet, so its span may overlap those of the present tracks.
        missing_span_s = (row.start_s, row.end_s) if row.is_missing else None
        groups[row.path, row.sha256, row.kind == "hum", _get_chosen_extractor(row), missing_span_s].append(
            row
        )
    return list(groups.values())


def _get_chosen_extractor(row: ExtractionRow) -> Extractor:
    """Return the extractor that the user chose for the reference `row`. "best" stores its trackers' names."""
    return cast(Extractor, row.extractor) if row.extractor in get_args(Extractor) else "best"


def _get_source_path(catalogue: Catalogue, row: ExtractionRow) -> Path:
    """Return the current path of the file of `row`, or its stored path if the file does not exist."""
    return Path(catalogue.find_existing_path(row.path) or os.fsdecode(row.path))


def _reextract_files(
    catalogue: Catalogue, files: Sequence[FileRows], extractor: Extractor | None, run_id: str
) -> Generator[list[ExtractResult]]:
    """Yield the results of each of `files` in order, after the commit. Resume an interrupted run `run_id`."""
    journal_path = catalogue.directory / _JOURNAL_FILE
    finished_line_ids = _open_journal(journal_path, run_id)
    with closing(ExtractionPool(catalogue.compile_lock)) as pool:
        jobs: deque[tuple[FileRows, _ExtractionJob]] = deque()
        for number, rows in enumerate(files, 1):
            job: _ExtractionJob
            if all(str(row.last_line_id) in finished_line_ids for row in rows):
                job = [_create_result(row, "skipped", "Done before the interruption.") for row in rows]
            elif rows[0].location_key is None:
                job = [
                    _create_result(row, "skipped", "Only the melody of a kept hum is stored.") for row in rows
                ]
            else:
                path, file_extractor = (
                    _get_source_path(catalogue, rows[0]),
                    extractor or _get_chosen_extractor(rows[0]),
                )
                job = pool.submit(
                    partial(_extract_unchanged_file, path, rows[0], file_extractor, _list_tracks(rows))
                )
            jobs.append((rows, job))
            while len(jobs) > (_MAX_QUEUED_FILES if number < len(files) else 0):
                rows, job = jobs.popleft()
                yield job if isinstance(job, list) else _write_tunes(catalogue, rows, job, journal_path)
    journal_path.unlink(missing_ok=True)


def _open_journal(path: Path, run_id: str) -> set[str]:
    """Return the line ids in the journal at `path` if it belongs to `run_id`. Otherwise start a new journal.

    The journal has `run_id`, then the id of the last line of each reference that the run has written.
    """
    if path.exists():
        stored_run_id, _, line_ids = path.read_text(errors="replace").partition("\n")
        if stored_run_id == run_id:
            return set(line_ids.split())
    _write_journal(path, "w", [run_id])
    return set()


def _write_journal(path: Path, mode: str, entries: Sequence[object]) -> None:
    """Write `entries` as lines to `path`. Ignore a failure, after which a rerun only repeats some work."""
    with suppress(OSError), path.open(mode) as file:
        file.writelines(f"{entry}\n" for entry in entries)


def _list_tracks(rows: FileRows) -> list[Track]:
    """Return the time spans of `rows` if their recording is split into tracks, and otherwise none."""
    spans_s = sorted({(row.start_s, row.end_s) for row in rows if row.start_s or row.end_s})
    return [Track(start_s=start_s, end_s=end_s) for start_s, end_s in spans_s]


def _extract_unchanged_file(
    path: Path, row: ExtractionRow, extractor: Extractor, tracks: Sequence[Track]
) -> ExtractionResult:
    """Return the tunes at `path`, or one error if it lacks the content of `row`. Uploads never change."""

    def read_file(file: FileHandle) -> ExtractionResult:
        if not row.upload_id and not _has_stored_content(file, row):
            raise InputError("The file has changed since it was added. Add it again.")
        return extract_tunes(file, row.kind, extractor, tracks)

    outcome = read_unchanged(path, read_file)
    return [outcome] if isinstance(outcome, InputError) else outcome


def _has_stored_content(file: FileHandle, row: ExtractionRow) -> bool:
    """Return whether `file` has the bytes of `row`, or else audio with its content hash."""
    if file.compute_sha256() == row.sha256:
        return True
    probe_result = read_content(file, row.kind)
    return any(
        stream_sha256 and hash_audio_span(stream_sha256, row.start_s, row.end_s) == row.content_hash
        for stream_sha256 in (probe_result.stream_sha256, probe_result.untrimmed_sha256)
    )


def _write_tunes(
    catalogue: Catalogue, rows: FileRows, extraction: Future[ExtractionResult], journal_path: Path
) -> list[ExtractResult]:
    """Wait for `extraction`, give each of `rows` its tune, and return a result for each."""
    try:
        tunes = extraction.result()
    except ExtractionCrashedError as error:
        tunes = [error]
    index_by_start = {track.start_s: index for index, track in enumerate(_list_tracks(rows))}
    if len(tunes) != (len(index_by_start) or rows[0].tune_count):
        has_failed = len(tunes) == 1 and isinstance(tunes[0], InputError)
        reason = str(tunes[0]) if has_failed else "The file now reads as another number of tunes."
        return [_create_result(row, "kept", reason) for row in rows]
    results, line_ids = [], []

    def write_row(row: ExtractionRow, transaction: Transaction) -> None:
        results.append(
            _replace_tune(transaction, row, tunes[index_by_start.get(row.start_s, row.tune_number - 1)])
        )
        if results[-1].status == "extracted":
            line_ids.append(transaction.revision)

    catalogue.write_in_batches([partial(write_row, row) for row in rows])
    _write_journal(journal_path, "a", line_ids)
    return results


def _replace_tune(
    transaction: Transaction, row: ExtractionRow, tune: EncodedTune | InputError
) -> ExtractResult:
    """Replace the melody of the reference `row` if `tune` has one, and return the result."""
    if isinstance(tune, InputError):
        extractor = mark_as_kept(transaction.connection, row) if isinstance(tune, NoMelodyError) else ""
        return _create_result(row, "kept", str(tune), extractor)
    if not tune.lines:
        extractor = mark_as_kept(transaction.connection, row)
        return _create_result(row, "kept" if row.duration_s else "skipped", tune.warning, extractor)
    if replace_melody(transaction, row.reference_key, tune):
        return _create_result(row, "extracted", extractor=tune.extractor)
    return _create_result(row, "skipped", "It was removed meanwhile.")


def _create_result(
    row: ExtractionRow, status: ExtractStatus, reason: str = "", extractor: str = ""
) -> ExtractResult:
    """Return the result for the reference `row`. An empty `extractor` stands for the stored one."""
    return ExtractResult(
        format_printable_path(row.path),
        status,
        row.song_id,
        row.song_title,
        row.song_artist,
        extractor or row.extractor,
        replace_unprintable(reason) or None,
    )
