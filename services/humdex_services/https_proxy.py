"""Serves the page to the LAN through Caddy, since phones allow microphone access only over HTTPS."""

import json
import os
import shutil
import signal
import socket
import time
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import click
import segno

from humdex import HumdexError
from humdex_services.health import check_service
from humdex_services.network import build_page_link, format_authority, is_port_free
from humdex_services.settings import Settings
from humdex_services.supervisor import Command, Supervisor, describe_exit

# Reserved for documentation. Connecting a datagram socket only picks a route, and sends nothing.
_ROUTE_PROBE_ADDRESS = ("192.0.2.1", 9)
_STARTUP_DELAY_S = 1.0  # Lets a Caddy startup failure appear before the link is printed.
# With Caddy's default of 12 hours, the phone would warn daily. The issuing certificate lasts a week.
_CERTIFICATE_LIFETIME = "144h"


def serve_phone(settings: Settings, address: str | None, port: int) -> None:
    """Proxy HTTPS on `address` and `port` to the API until Ctrl-C. `address` defaults to the LAN address."""
    if not (caddy := shutil.which("caddy")):
        raise HumdexError("This needs Caddy. Install it with `apt install caddy` or `brew install caddy`.")
    if error := check_service("api", settings):
        raise HumdexError(f"The server does not answer ({error}). Start it first, with `humdex-server up`.")
    address = _validate_address(address) if address else _find_lan_address()
    if not is_port_free(address, port):
        raise HumdexError(
            f"Cannot listen on {format_authority(address, port)}. Give --address or --https-port."
        )
    directory = settings.server_directory / "caddy"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    config_path = directory / "caddy.json"
    config_path.write_text(
        json.dumps(build_caddy_config(settings, address, port, str(directory))), encoding="utf-8"
    )
    command = Command(
        [caddy, "run", "--config", str(config_path)], os.environ | {"XDG_DATA_HOME": str(directory)}
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Supervisor({"caddy": command}, _print_log) as supervisor:
        supervisor.start("caddy")
        time.sleep(_STARTUP_DELAY_S)
        if not supervisor.get_exit_codes():
            _print_link(build_page_link(f"https://{format_authority(address, port)}", settings.search_token))
        raise HumdexError(f"Caddy {describe_exit(supervisor.wait('caddy'))}.")


def build_caddy_config(settings: Settings, address: str, port: int, directory: str) -> dict[str, Any]:
    """Return Caddy's JSON configuration, with its storage in `directory`.

    It has no admin endpoint, opens no other port, and installs no root certificate in the system trust store.
    """
    # Applies even with open search, where the API would accept a request without a token.
    reject_anonymous_route = {
        "match": [{"path": ["/v1/*", "/metrics"], "header": {"Authorization": None}}],
        "handle": [{"handler": "static_response", "status_code": 401}],
    }
    proxy = {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": format_authority(settings.host, settings.port)}],
    }
    server = {
        "listen": [format_authority(address, port)],
        "protocols": ["h1", "h2"],
        "automatic_https": {"disable_redirects": True},
        # A browser sends no SNI when it connects to an IP address.
        "tls_connection_policies": [{"default_sni": address}],
        "routes": [reject_anonymous_route, {"handle": [proxy]}],
    }
    issuer = {"module": "internal", "lifetime": _CERTIFICATE_LIFETIME}
    return {
        "admin": {"disabled": True, "config": {"persist": False}},
        "logging": {"logs": {"default": {"level": "ERROR"}}},
        "storage": {"module": "file_system", "root": directory},
        "apps": {
            "http": {"servers": {"humdex": server}},
            "pki": {"certificate_authorities": {"local": {"install_trust": False}}},
            "tls": {
                "certificates": {"automate": [address]},
                "automation": {"policies": [{"issuers": [issuer]}]},
            },
        },
    }


def _validate_address(address: str) -> str:
    """Return `address` normalized. Raises HumdexError unless it is a specific IP address."""
    with suppress(ValueError):
        if not (parsed := ip_address(address)).is_unspecified:
            return str(parsed)
    raise HumdexError("--address takes one IP address of this machine, such as 192.168.1.20.")


def _find_lan_address() -> str:
    """Return this host's address on the default route. Raises HumdexError unless it is private."""
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(_ROUTE_PROBE_ADDRESS)
        if ip_address(address := probe.getsockname()[0]).is_private:
            return str(address)
    raise HumdexError("This machine seems not to be on a home network. Give its address with --address.")


def _print_link(link: str) -> None:
    """Print `link` as a QR code and as text, with instructions."""
    segno.make_qr(link).terminal(compact=True)
    click.echo(f"Scan this with a phone on the same network, or open {link}")
    click.echo("The link can search and listen, and cannot change the library.")
    click.echo("The phone will warn of an unknown certificate, which this machine made. Choose to go on.")
    click.echo("Ctrl-C stops serving the phone.")


def _print_log(name: str, line: str) -> None:
    if '"level":"info"' not in line:
        click.echo(f"{name} | {line}", err=True)
