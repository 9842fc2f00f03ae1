"""CORS headers, which let pages of the allowed origins read responses. Authorization is in `access`."""

from flask import Request, Response

from humdex_services.api.inputs import IDEMPOTENCY_HEADER
from humdex_services.settings import Settings

_ALLOWED_HEADERS = ("Authorization", "Content-Type", IDEMPOTENCY_HEADER)
_EXPOSED_HEADERS = ("Humdex-Sound", "Humdex-Version", "Location", "Retry-After", "WWW-Authenticate")
_PREFLIGHT_MAX_AGE_S = 600  # Saves a round trip for each partial query of a live search.


def add_cors_headers(request: Request, response: Response, settings: Settings) -> None:
    """Add CORS headers to `response`, including an error's.

    Flask handles a preflight request itself, and lists the route's methods.
    """
    if not (origins := settings.origins):
        return
    response.vary.add("Origin")
    if request.origin in origins:
        response.access_control_allow_origin = request.origin
        response.headers["Access-Control-Expose-Headers"] = ", ".join(_EXPOSED_HEADERS)
        if request.method == "OPTIONS":
            response.access_control_allow_methods = response.allow
            response.headers["Access-Control-Allow-Headers"] = ", ".join(_ALLOWED_HEADERS)
            response.access_control_max_age = _PREFLIGHT_MAX_AGE_S
