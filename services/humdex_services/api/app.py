"""The Flask application, and the request pipeline that all routes share."""

import time
from dataclasses import replace
from functools import partial
from tempfile import SpooledTemporaryFile
from threading import Semaphore
from typing import IO, Any

import msgspec
from flask import Flask, Request, Response, current_app, g, jsonify, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound, RequestEntityTooLarge

from humdex.core.errors import InputError, LibraryError, OutageError, SongChangedError, SongNotFoundError
from humdex.library.served_service import ServedService
from humdex_services.api import clip_routes, file_routes, job_routes, server_routes, song_routes
from humdex_services.api.access import Access, authorize_request
from humdex_services.api.context import RequestContext
from humdex_services.api.cors import add_cors_headers
from humdex_services.api.error_responses import ProblemError
from humdex_services.api.inputs import NoFields, parse_params
from humdex_services.api.metrics import Metrics
from humdex_services.api.openapi import build_openapi_document
from humdex_services.api.operation import Operation
from humdex_services.api.page_routes import page
from humdex_services.api.rate_limits import enforce_rate_limit
from humdex_services.api.request_parsing import MAX_TEXT_BYTES, read_request_fields
from humdex_services.api.responses import VERSION, Failure, Problem
from humdex_services.connection_factory import open_connections
from humdex_services.jobs import status
from humdex_services.jobs.connections import open_catalogue
from humdex_services.jobs.manager import JobManager
from humdex_services.settings import Settings

OPERATIONS = (
    *job_routes.OPERATIONS,
    *song_routes.OPERATIONS,
    *file_routes.OPERATIONS,
    *clip_routes.OPERATIONS,
    *server_routes.OPERATIONS,
)

_MAX_LIST_BODY_BYTES = 8 * 2**20  # Fits the tracks of a file, or the keys of a million file locations.
_MAX_FORM_PARTS = 24  # Every field and every take, with a margin.
_MAX_IN_MEMORY_BYTES = 2**20  # Most hums fit, and so need no temporary file.
_RETRY_AFTER_S = 2  # Long enough for a queue to advance, or a service to restart.
# One third for the owner's long polls, one third for guests', and the rest for other requests.
_THREADS_PER_LONG_POLL = 3
_RESPONSE_HEADERS = {
    "Humdex-Version": VERSION,
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class _SpoolingRequest(Request):
    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        """Spool uploads to the library's disk, since the temporary directory is often small or in memory."""
        return SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES, dir=current_app.config["SPOOL_DIRECTORY"])


def create_app(settings: Settings, local_token: str = "") -> Flask:
    """Return the API application. `local_token` is an additional search token, for clients on this host."""
    app = Flask("humdex", static_folder=None)
    app.request_class = _SpoolingRequest
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.url_map.merge_slashes = False
    app.config.update(
        OPENAPI=build_openapi_document(OPERATIONS),
        SPOOL_DIRECTORY=settings.library,
        MAX_FORM_PARTS=_MAX_FORM_PARTS,
    )
    connections = open_connections(settings)
    slot_count = settings.api_threads // _THREADS_PER_LONG_POLL
    long_poll_slots = {access: Semaphore(slot_count) for access in (Access.SEARCH, Access.WRITE)}
    library = ServedService(
        open_catalogue(settings),
        connections.uploads,
        connections.broker.request_indexing,
        is_cluster=settings.is_cluster,
    )
    shared_context = RequestContext(
        settings, library, connections, JobManager(connections), Metrics(), long_poll_slots
    )
    for operation in OPERATIONS:
        view = partial(_handle_request, operation, local_token)
        app.add_url_rule(operation.path, operation.name, view, methods=[operation.method])
    app.register_blueprint(page)
    app.register_error_handler(Exception, _build_error_response)

    @app.before_request
    def start_request() -> None:
        g.context, g.started_at = shared_context, time.perf_counter()

    @app.after_request
    def finish_request(response: Response) -> Response:
        response.headers.update(_RESPONSE_HEADERS)
        add_cors_headers(request, response, settings)
        shared_context.metrics.record_request(
            request.endpoint or "none", response.status_code, time.perf_counter() - g.started_at
        )
        return response

    return app


def _handle_request(operation: Operation, local_token: str, /, **arguments: object) -> Response:
    """Authorize, rate-limit and parse the request, then call the view of `operation` with `arguments`."""
    settings = g.context.settings
    g.context = context = replace(
        g.context, access=authorize_request(request, settings, operation.access, local_token)
    )
    is_query = operation.view in (job_routes.submit_query, job_routes.submit_similar)
    if operation.path.startswith("/v1/"):
        enforce_rate_limit(context, request.remote_addr, is_query=is_query)
    g.max_bytes = request.max_content_length = (
        _MAX_LIST_BODY_BYTES if operation in file_routes.OPERATIONS else MAX_TEXT_BYTES
    )
    if operation.params_format == "form":
        is_song = operation.view is job_routes.submit_song
        g.max_bytes = settings.max_upload_bytes if is_song else settings.max_query_bytes
        request.max_content_length = g.max_bytes + MAX_TEXT_BYTES
    if operation.params_type:
        arguments["params"] = parse_params(operation.params_type, read_request_fields(operation))
    elif operation.path.startswith("/v1/"):
        parse_params(NoFields, read_request_fields(operation))
    result = operation.view(context, **arguments)
    response = result if isinstance(result, Response) else _build_json_response(result)
    response.status_code = operation.status
    if operation.status == 202:
        response.headers["Location"] = f"/v1/jobs/{result.id}"
    return response


def _build_json_response(result: object) -> Response:
    return jsonify(msgspec.to_builtins(result))


def _build_error_response(error: Exception) -> Response:
    """Return the JSON response for `error`, and log it if its status is 500."""
    problem = _convert_to_problem(error)
    if problem.status == 500:
        current_app.logger.error("%s failed", request.endpoint, exc_info=error)
    response = _build_json_response(Failure(Problem(problem.code, problem.message)))
    response.status_code = problem.status
    if problem.retry_after_s:
        response.headers["Retry-After"] = str(problem.retry_after_s)
    if problem.code == "unauthorized":
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    return response


def _convert_to_problem(error: Exception) -> ProblemError:
    """Return the ProblemError that the API reports for `error`."""
    match error:
        case ProblemError():
            return error
        case _ if status.is_disk_full(error):
            return ProblemError("disk_full", status.DISK_FULL_MESSAGE)
        case SongChangedError():
            return ProblemError("song_changed", str(error))
        case InputError():
            return ProblemError("bad_input", str(error))
        case SongNotFoundError():
            return ProblemError("song_not_found", str(error))
        case status.JobNotFoundError():
            return ProblemError("job_not_found", "No job has this id. It may have expired.")
        case status.QueueFullError():
            return ProblemError("queue_full", str(error), _RETRY_AFTER_S)
        case status.RedisUnavailableError():
            return ProblemError("unavailable", str(error), _RETRY_AFTER_S)
        case OutageError():
            return ProblemError("unavailable", g.context.redact_message(str(error)), _RETRY_AFTER_S)
        case LibraryError():
            return ProblemError("library_error", g.context.redact_message(str(error)))
        case NotFound():
            return ProblemError("not_found", "There is no such route. /openapi.json lists them.")
        case MethodNotAllowed():
            return ProblemError("method_not_allowed", "The route has no such method.")
        case RequestEntityTooLarge():
            return ProblemError("too_large", f"The upload is over the limit of {g.max_bytes:,} bytes.")
        case HTTPException():
            return ProblemError("bad_input", "The request is malformed or incomplete.")
    return ProblemError(
        "internal_error", "The server encountered an unexpected error. Its log has the details."
    )
