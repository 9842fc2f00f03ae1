"""Authentication and authorization, from the headers alone, before any body is read."""

import hmac
from enum import IntEnum
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Request

from humdex_services.api.error_responses import ProblemError
from humdex_services.settings import Settings


class Access(IntEnum):
    PUBLIC = 0
    SEARCH = 1
    WRITE = 2


def authorize_request(
    request: Request, settings: Settings, required_access: Access, local_token: str
) -> Access:
    """Return the caller's access, at least `required_access`. `local_token` is an additional search token.

    The peer address is never used: behind a proxy or a tunnel, every caller has a loopback address.
    """
    if required_access == Access.PUBLIC:
        return Access.PUBLIC
    if (header := request.headers.get("Authorization")) is not None:
        granted_access = _get_token_access(header, settings, local_token)
        if granted_access < required_access:
            raise ProblemError("forbidden", "This token can only search. Use the write token.")
        return granted_access
    if required_access == Access.WRITE:
        raise ProblemError("unauthorized", "This needs the server's write token.")
    if not settings.open_search:
        raise ProblemError("unauthorized", "This server needs a token.")
    _reject_cross_site_request(request, settings)
    return Access.SEARCH


def _get_token_access(header: str, settings: Settings, local_token: str) -> Access:
    """Return the access that the Authorization `header` grants. Raises ProblemError for an unknown token."""
    scheme, _, token = header.partition(" ")
    token_bytes = token.strip().encode("latin-1")  # WSGI decodes header bytes as Latin-1.
    if scheme.lower() == "bearer":
        for secret, access in (
            (settings.token, Access.WRITE),
            (settings.search_token, Access.SEARCH),
            (local_token, Access.SEARCH),
        ):
            if secret and hmac.compare_digest(token_bytes, secret.encode()):
                return access
    raise ProblemError("unauthorized", "The token is not one of this server's.")


def _reject_cross_site_request(request: Request, settings: Settings) -> None:
    """Raise ProblemError if another site's page sent `request`, directly or through DNS rebinding."""
    host = request.headers.get("Host", "").lower()
    if not _is_allowed_host(host, settings):
        raise ProblemError(
            "forbidden", "Under this host name the server needs a token, unless HUMDEX_ALLOWED_HOSTS has it."
        )
    if _is_cross_site(request) and request.origin not in settings.origins:
        raise ProblemError(
            "forbidden",
            "A page of another site cannot use this server, unless HUMDEX_ALLOWED_ORIGINS has it.",
        )


def _is_cross_site(request: Request) -> bool:
    host, origin = request.headers.get("Host", "").lower(), request.origin
    has_other_origin = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
    return has_other_origin or request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")


def _parse_host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_allowed_host(host: str, settings: Settings) -> bool:
    """Return whether the Host header `host` is a local name, an IP address or in `allowed_hosts`."""
    if not (name := _parse_host_name(host)):
        return False
    return not _is_public_name(name) or name in settings.allowed_hosts.lower().replace(",", " ").split()


def _is_public_name(name: str) -> bool:
    """Return whether `name` could resolve in public DNS."""
    try:
        ip_address(name)
    except ValueError:
        return "." in name and not name.endswith(".local")
    return False
