"""The `humdex-server` command. Each subcommand imports only what it runs."""

import os
import socket
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from humdex import HumdexError
from humdex_services.credentials import add_secrets, load_secret
from humdex_services.network import require_listener
from humdex_services.settings import (
    MAX_PORT,
    SERVICE_NAMES,
    WORKER_ROLES,
    Settings,
    SettingsError,
    get_variable_name,
)
from humdex_services.startup import defer_garbage_collection


class PlainErrorGroup(click.Group):
    """A command group that reports an expected error as one line, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (HumdexError, OSError) as error:
            raise click.ClickException(str(error)) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def create_setting_option(
    name: str, **option_settings: Any
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return an option that exports the setting `name` as a variable, so that child processes inherit it."""

    def export_variable(_context: click.Context, _option: click.Parameter, value: object) -> None:
        if value == "":
            raise click.BadParameter("it is empty.")
        if value is not None:
            os.environ[get_variable_name(name)] = str(value)

    return click.option(f"--{name}", callback=export_variable, expose_value=False, **option_settings)


library_option = create_setting_option(
    "library",
    metavar="DIR",
    help="The library's folder. Default: HUMDEX_LIBRARY, or one in your data folder.",
)
host_option = create_setting_option(
    "host", metavar="ADDRESS", help=f"The API's address. Default: {Settings.host}."
)
port_option = create_setting_option(
    "port", type=click.IntRange(1, MAX_PORT), metavar="P", help=f"The API's port. Default: {Settings.port}."
)
# `up` passes the descriptor of a socket that is already listening.
listener_option = click.option("--listener-fd", type=int, hidden=True)


def add_api_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --library, --host and --port to `command`."""
    return library_option(host_option(port_option(command)))


def load_settings() -> Settings:
    """Export the stored secrets to the environment, and return the settings read from it."""
    os.environ.update(add_secrets(os.environ))
    return Settings.from_env()


def get_listener(listener_fd: int | None, host: str, port: int, option_names: str) -> socket.socket:
    """Return the inherited socket `listener_fd`, or else a new one on `host` and `port`."""
    return (
        require_listener(host, port, option_names)
        if listener_fd is None
        else socket.socket(fileno=listener_fd)
    )


@click.group(cls=PlainErrorGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="humdex")
def cli() -> None:
    """Serve a humdex library over HTTP.

    \b
    Examples:
      humdex-server up      start everything on this machine
      humdex-server phone   then show a QR code that opens the page on a phone
      humdex-server token   print the token that lets a client change the library
    """


@cli.command("up")
@add_api_options
def run_up_command() -> None:
    """Run Redis, the API, the workers and Flower until Ctrl-C.

    \b
    Examples:
      humdex-server up
      humdex-server up --library ~/tunes --port 8080
    """
    from humdex_services.up import run_stack

    run_stack(os.environ)


@cli.command("token")
@library_option
@click.option("--search", "name", flag_value="search_token", help="Print the token that can only search.")
@click.option("--flower", "name", flag_value="flower_password", help="Print Flower's password.")
def run_token_command(name: str | None) -> None:
    """Print the token that lets a client change the library.

    \b
    Examples:
      export HUMDEX_TOKEN=$(humdex-server token)
      humdex-server token --flower
    """
    settings, name = Settings.from_env(), name or "token"
    click.echo(getattr(settings, name) or load_secret(settings, name))


@cli.command("phone")
@add_api_options
@click.option("--address", metavar="IP", help="Where to listen. Default: this machine's on the home network.")
@click.option(
    "--https-port", type=click.IntRange(1, MAX_PORT), default=8443, metavar="P", help="Default: 8443."
)
def run_phone_command(address: str | None, https_port: int) -> None:
    """Serve a running server's page to phones, with HTTPS and a QR code.

    \b
    Example:
      humdex-server phone
    """
    from humdex_services.https_proxy import serve_phone

    serve_phone(load_settings(), address, https_port)


@cli.command("health")
@click.argument("services", nargs=-1, type=click.Choice([*SERVICE_NAMES, "shard"]))
@add_api_options
def run_health_command(services: tuple[str, ...]) -> None:
    """Check this machine's services, or those named. Exits with 1 on a fault.

    \b
    Examples:
      humdex-server health
      humdex-server health api query --port 8080
    """
    from humdex_services.health import check_service

    settings = load_settings()
    if not os.environ.get(get_variable_name("flower_port")):
        with suppress(FileNotFoundError, ValueError):
            settings = replace(settings, flower_port=int(settings.flower_port_file.read_bytes()))
    errors = {
        service: check_service(service, settings)
        for service in services or [*SERVICE_NAMES, *settings.shard_names]
    }
    for service, error in errors.items():
        click.echo(f"{service}: {error or 'ok'}")
    raise SystemExit(1 if any(errors.values()) else 0)


@cli.command("api")
@add_api_options
@listener_option
def run_api_command(listener_fd: int | None) -> None:
    """Run the HTTP API alone.

    \b
    Example:
      humdex-server api --port 8080
    """
    settings = load_settings()

    from humdex_services.api.serve import run_api
    from humdex_services.cleanup import checkpoint_catalogue_on_exit, delete_query_audio_on_exit

    with checkpoint_catalogue_on_exit(settings), delete_query_audio_on_exit(settings):
        run_api(settings, get_listener(listener_fd, settings.host, settings.port, "--host and --port"))


def add_worker_command(role: str) -> None:
    """Register the subcommand that runs a worker for `role`."""

    @cli.command(
        role, help=f"Run one {role} worker.\n\n\b\nExample:\n  humdex-server {role} --library ~/tunes"
    )
    @library_option
    def run_worker_command() -> None:
        settings = load_settings()

        from humdex_services.cleanup import checkpoint_catalogue_on_exit, delete_query_audio_on_exit
        from humdex_services.worker import run_worker

        with (
            checkpoint_catalogue_on_exit(settings),
            delete_query_audio_on_exit(settings) if role == "query" else nullcontext(),
        ):
            run_worker(role)


for worker_role in WORKER_ROLES:
    add_worker_command(worker_role)


def require_cluster(settings: Settings) -> Settings:
    """Return `settings`. Raises SettingsError unless they configure a cluster."""
    if not settings.is_cluster:
        raise SettingsError(
            f"This needs {get_variable_name('catalogue_url')} and a store. See docs/cluster.md."
        )
    return settings


@cli.command("shard")
@click.argument("number", type=click.IntRange(1))
@library_option
def run_shard_command(number: int) -> None:
    """Run a worker for one shard of a cluster. Shards count from 1.

    \b
    Example:
      humdex-server shard 2
    """
    os.environ[get_variable_name("shard")] = str(number)
    require_cluster(load_settings())

    from humdex_services.worker import run_worker

    run_worker("shard")


@cli.command("move")
@click.argument("direction", type=click.Choice(["to-cluster", "to-folder"]))
@click.option(
    "--allow-missing-uploads",
    is_flag=True,
    help="Copy the songs although some of their uploaded files are lost.",
)
@library_option
def run_move_command(direction: str, allow_missing_uploads: bool) -> None:
    """Copy a library from its folder to a cluster, or back.

    The target must be empty, and the source is left as it is.

    \b
    Example:
      humdex-server move to-cluster --library ~/tunes
    """
    settings = require_cluster(Settings.from_env())

    from humdex_services.cluster.library_transfer import move_library

    result = move_library(
        settings, to_cluster=direction == "to-cluster", allow_missing_uploads=allow_missing_uploads
    )
    for name in result.missing_upload_names:
        click.echo(f"The uploaded file {name} was missing. Its melody was copied.", err=True)
    click.echo(
        f"Copied to {result.target}. Songs: {result.song_count:,}. Uploaded files: {result.upload_count:,}."
    )


@cli.command("flower")
@library_option
@listener_option
def run_flower_command(listener_fd: int | None) -> None:
    """Run Flower alone.

    \b
    Example:
      HUMDEX_FLOWER_PORT=5556 humdex-server flower
    """
    from humdex_services.monitor import run_flower

    settings = load_settings()
    address = settings.flower_host, settings.flower_port
    run_flower(settings, get_listener(listener_fd, *address, get_variable_name("flower_port")))


@cli.command("redis")
@library_option
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to run, and to delete old append-only files. Default: server/redis in the library.",
)
def run_redis_command(data: Path | None) -> None:
    """Run Redis alone, with the generated password.

    \b
    Example:
      humdex-server redis --data ~/humdex-redis
    """
    from humdex_services.redis_server import run_redis

    settings = Settings.from_env()
    run_redis(settings, data or settings.redis_directory)


@cli.command("compile")
def run_compile_command() -> None:
    """Compile the search kernels, unless they are cached.

    \b
    Example:
      humdex-server compile
    """
    with defer_garbage_collection():
        from humdex_services.kernel_cache import compile_kernels

        compile_kernels()


def main() -> None:
    # BLAS threads busy-wait at start-up, and the services already run one process per job.
    for variable_name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable_name, "1")
    cli(prog_name="humdex-server")
