"""The routes for the server's health, limits, metrics and OpenAPI document."""

from contextlib import suppress
from typing import Any

from flask import Response, current_app

from humdex.core.errors import LibraryError
from humdex.core.limits import MAX_QUERY_S, PARTIAL_QUERY_DURATIONS_S
from humdex_services.api.access import Access
from humdex_services.api.context import RequestContext
from humdex_services.api.operation import Operation
from humdex_services.api.responses import VERSION, Health, ServerInfo
from humdex_services.jobs.status import RedisUnavailableError

_METRICS_MEDIA_TYPE = "text/plain; version=0.0.4"


def show_health(context: RequestContext) -> Health:
    """Tell whether Redis and the catalogue answer, and the disk has room."""
    context.jobs.check_writable()
    context.library.catalogue.get_revision()
    return Health("ok")


def show_server(context: RequestContext) -> ServerInfo:
    """Show what the caller may do, and the limits on an upload."""
    limits = context.settings.max_upload_bytes, context.settings.max_query_bytes, MAX_QUERY_S
    return ServerInfo(
        VERSION,
        "write" if context.is_owner else "search",
        *limits,
        bool(context.settings.music_folder),
        PARTIAL_QUERY_DURATIONS_S,
    )


def show_metrics(context: RequestContext) -> Response:
    """Give metrics in Prometheus's text format."""
    queue_depths = song_count = None
    with suppress(RedisUnavailableError, LibraryError):
        queue_depths = context.jobs.get_queue_depths()
    with suppress(LibraryError):
        song_count = context.library.count_songs()
    return Response(
        context.metrics.render_text(queue_depths=queue_depths, song_count=song_count),
        mimetype=_METRICS_MEDIA_TYPE,
    )


def show_openapi(context: RequestContext) -> dict[str, Any]:
    """Give this document."""
    return dict(current_app.config["OPENAPI"])


OPERATIONS = (
    Operation("GET", "/healthz", Access.PUBLIC, show_health),
    Operation("GET", "/openapi.json", Access.PUBLIC, show_openapi),
    Operation("GET", "/metrics", Access.SEARCH, show_metrics, media_type=_METRICS_MEDIA_TYPE),
    Operation("GET", "/v1/server", Access.SEARCH, show_server),
)
