"""Local ports, addresses and listening sockets."""

import socket
from urllib.parse import quote

from humdex.core.errors import HumdexError

_BACKLOG = 2048  # gunicorn's default, which it does not apply to a socket that is already listening.
_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def get_local_address(host: str) -> str:
    """Return the address that reaches, from this machine, a server listening on `host`."""
    return _LOOPBACK_BY_WILDCARD.get(host, host)


def format_authority(host: str, port: int) -> str:
    """Return the URL authority, `host:port`, at which this host reaches a server listening on `host`."""
    host = get_local_address(host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def build_page_link(origin: str, token: str) -> str:
    """Return the page's URL with `token` in the fragment, which a browser sends to no server or proxy."""
    return f"{origin}/#token={quote(token, safe='')}"


def open_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket, on any free port if `port` is 0. Raises OSError."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::")


def require_listener(host: str, port: int, option_names: str) -> socket.socket:
    """Like `open_listener`, but raise a HumdexError that tells the user to check `option_names`."""
    try:
        return open_listener(host, port)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise HumdexError(f"Cannot listen on {host}, port {port}: {cause}. Check {option_names}.") from error


def probe_port(host: str, port: int) -> int:
    """Bind `port` briefly and return it, or a free port for 0. Raises OSError if it is unavailable."""
    with open_listener(host, port) as listener:
        return int(listener.getsockname()[1])


def is_port_free(host: str, port: int) -> bool:
    try:
        probe_port(host, port)
    except OSError:
        return False
    return True
