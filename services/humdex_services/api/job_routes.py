"""The routes that submit, poll and cancel jobs."""

import hashlib
import io
from dataclasses import replace
from typing import Any

from flask import request
from msgspec.structs import asdict

from humdex.core.errors import InputError
from humdex.core.limits import MAX_TAKES
from humdex.text.typed_notes import convert_typed_notes
from humdex_services.api import inputs
from humdex_services.api.access import Access
from humdex_services.api.context import RequestContext
from humdex_services.api.operation import Operation
from humdex_services.api.rate_limits import count_extra_queries
from humdex_services.api.request_parsing import get_uploaded_files
from humdex_services.api.responses import Accepted, JobPage, SongResult
from humdex_services.jobs.status import JobNotFoundError, JobStatus

_SONGS_PATH = "/v1/songs"


def submit_query(context: RequestContext, params: inputs.QueryForm) -> JobStatus:
    """Search for a hum, any other melody or typed `notes`. Several `audio` parts are takes of one song."""
    takes = [file.stream for file in get_uploaded_files()]
    if params.notes:
        takes.append(io.BytesIO(convert_typed_notes(params.notes)))
    fields: dict[str, Any] = asdict(params) | {
        "without": params.without.replace(",", " ").split(),
        "live_session_id": _derive_id(context, "listening", params.listening),
    }
    del fields["wait"], fields["notes"], fields["listening"]
    job = context.jobs.submit_query(
        *takes, **fields, from_guest=not context.is_owner, job_id=_get_idempotent_job_id(context)
    )
    return _wait_for_job(context, job, params.wait)


def submit_similar(context: RequestContext, song_id: str, params: inputs.SimilarParams) -> JobStatus:
    """Search for the songs that share a passage with this one."""
    job = context.connections.queries.submit_similar(
        context.library.get_song(song_id).id,
        top=params.top,
        passages=params.passages,
        from_guest=not context.is_owner,
        job_id=_get_idempotent_job_id(context),
    )
    count_extra_queries(context, request.remote_addr, params.passages - 1)
    return _wait_for_job(context, job, params.wait)


def submit_hum(context: RequestContext, song_id: str, params: inputs.HumForm) -> Accepted:
    """Send a confirmed hum, whose melody is to be kept as a reference of the song."""
    [file] = get_uploaded_files()
    job_id = _get_idempotent_job_id(context)
    return Accepted(
        context.jobs.submit_hum(file.stream, context.library.get_song(song_id).id, job_id=job_id).id
    )


def submit_song(context: RequestContext, params: inputs.SongForm) -> Accepted:
    """Send a recording, score, MIDI file, ring tone or reference hum to be added."""
    [file] = get_uploaded_files()
    fields = asdict(params)
    file_name = fields.pop("name") or file.filename or ""
    return Accepted(
        context.jobs.submit_song(file.stream, file_name, **fields, job_id=_get_idempotent_job_id(context)).id
    )


def submit_check(context: RequestContext) -> Accepted:
    """Have the library verified, and its index repaired."""
    return Accepted(context.jobs.submit_maintenance("check", job_id=_get_idempotent_job_id(context)).id)


def submit_reindex(context: RequestContext) -> Accepted:
    """Have the whole index built afresh."""
    return Accepted(context.jobs.submit_maintenance("reindex", job_id=_get_idempotent_job_id(context)).id)


def submit_sync(context: RequestContext, params: inputs.PruneParams) -> Accepted:
    """Have the server's own music folder synced now."""
    if not context.settings.music_folder:
        raise InputError(
            "This server has no music folder of its own. Its operator can set HUMDEX_MUSIC_FOLDER."
        )
    return Accepted(
        context.jobs.submit_maintenance("sync", asdict(params), job_id=_get_idempotent_job_id(context)).id
    )


def show_job(context: RequestContext, job_id: str, params: inputs.WaitParams) -> JobStatus:
    """Show a job, after waiting up to `wait` seconds for it to finish."""
    return _wait_for_job(context, _get_visible_job(context, job_id), params.wait)


def list_jobs(context: RequestContext, params: inputs.JobFilter) -> JobPage:
    """List jobs, newest first. Queries are left out: each is known only to whoever sent it."""
    ids = None if params.ids is None else params.ids.split(",")
    if params.key is not None:
        ids = [_derive_id(context, "key", params.key, _SONGS_PATH)]
    jobs = context.jobs.list_jobs(state=params.state, ids=ids, limit=params.limit + 1, offset=params.offset)
    return JobPage(
        [_build_public_status(context, job) for job in jobs[: params.limit]],
        params.get_next_offset(len(jobs)),
    )


def cancel_job(context: RequestContext, job_id: str) -> JobStatus:
    """Cancel a job and show it. One that has finished, or whose song is stored, stays as it is."""
    return _build_public_status(context, context.jobs.cancel_job(_get_visible_job(context, job_id).id))


def _get_idempotent_job_id(context: RequestContext) -> str:
    """Return the job id derived from the request's idempotency key, or "" if it has none."""
    return _derive_id(context, inputs.IDEMPOTENCY_HEADER, request.headers.get(inputs.IDEMPOTENCY_HEADER, ""))


def _derive_id(context: RequestContext, field_name: str, nonce: str, path: str = "") -> str:
    """Hash the caller's random `nonce` with the access level and `path`, by default the request's.

    Returns "" for an empty `nonce`. Raises InputError, which names `field_name`, for one that is too short.
    """
    if not nonce:
        return ""
    if len(nonce) < (min_chars := inputs.MIN_IDEMPOTENCY_CHARS):
        raise InputError(f"{field_name} must be random, and at least {min_chars} characters long.")
    return hashlib.sha256(f"{context.access.name} {path or request.path} {nonce}".encode()).hexdigest()[:32]


def _wait_for_job(context: RequestContext, job: JobStatus, wait_s: float) -> JobStatus:
    """Return the public status of `job` when it finishes, or after `wait_s` seconds."""
    slots = context.long_poll_slots[context.access]
    # With no free slot, respond immediately, so that long polls never occupy every thread.
    if wait_s and not job.is_finished and slots.acquire(blocking=False):
        try:
            job = context.jobs.get_job(job.id, min(wait_s, inputs.MAX_WAIT_S))
        finally:
            slots.release()
    return _build_public_status(context, job)


def _get_visible_job(context: RequestContext, job_id: str) -> JobStatus:
    """Return the status of `job_id`. Raises JobNotFoundError, also if a guest asks for a non-query job."""
    job = context.jobs.get_job(job_id)
    if job.kind != "query" and not context.is_owner:
        raise JobNotFoundError
    return job


def _build_public_status(context: RequestContext, job: JobStatus) -> JobStatus:
    """Return `job` in its response form, without server paths unless the caller is the owner."""
    if job.kind == "song" and job.result is not None:
        job = replace(job, result=SongResult(job.result))
    if job.kind == "query" and job.result is not None and not context.is_owner:
        job = replace(
            job, result=job.result | {"results": [match | {"path": ""} for match in job.result["results"]]}
        )
    if job.error and job.error.code == "library_error":
        job = replace(job, error=replace(job.error, message=context.redact_message(job.error.message)))
    return job


OPERATIONS = (
    Operation("POST", "/v1/queries", Access.SEARCH, submit_query, inputs.QueryForm, "form", 202, MAX_TAKES),
    Operation(
        "POST", "/v1/songs/<song_id>/similar", Access.SEARCH, submit_similar, inputs.SimilarParams, status=202
    ),
    Operation("POST", "/v1/songs/<song_id>/hums", Access.WRITE, submit_hum, inputs.HumForm, "form", 202),
    Operation("POST", _SONGS_PATH, Access.WRITE, submit_song, inputs.SongForm, "form", 202),
    Operation("POST", "/v1/check", Access.WRITE, submit_check, status=202),
    Operation("POST", "/v1/reindex", Access.WRITE, submit_reindex, status=202),
    Operation("POST", "/v1/sync", Access.WRITE, submit_sync, inputs.PruneParams, status=202),
    Operation("GET", "/v1/jobs", Access.WRITE, list_jobs, inputs.JobFilter),
    Operation("GET", "/v1/jobs/<job_id>", Access.SEARCH, show_job, inputs.WaitParams),
    Operation("DELETE", "/v1/jobs/<job_id>", Access.SEARCH, cancel_job),
)
