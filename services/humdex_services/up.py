"""`humdex-server up`: runs all services as local processes."""

import re
import shlex
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import click
from filelock import FileLock, Timeout

from humdex import HumdexError
from humdex_services.cleanup import checkpoint_catalogue_on_exit, delete_query_audio_on_exit
from humdex_services.credentials import add_secrets, delete_stored_redis_port, get_redis_port
from humdex_services.health import check_service
from humdex_services.monitor import FLOWER_USER
from humdex_services.network import (
    build_page_link,
    format_authority,
    is_port_free,
    open_listener,
    require_listener,
)
from humdex_services.redis_server import delete_append_only_files, find_redis_executable
from humdex_services.settings import SERVICE_NAMES, Settings, get_variable_name
from humdex_services.supervisor import Command, Supervisor, describe_exit

SERVER_COMMAND = (sys.executable, "-P", "-m", "humdex_services")
_START_TIMEOUT_S = 120  # The kernels are compiled by then, so only a service that is stuck needs longer.
# Both are short, since a user is waiting and a failed check is repeated.
_POLL_INTERVAL_S = 0.1
_PING_TIMEOUT_S = 0.5
# Redis 7.0 logs its startup and shutdown messages as warnings, so no log level omits them.
_REDIS_NOISE_PATTERN = re.compile(
    "Reading config from|Redis is starting|Redis version=|Configuration loaded|Server initialized"
    "|scheduling shutdown|User requested shutdown|ready to exit"
)


def build_service_commands(environment: Mapping[str, str]) -> dict[str, Command]:
    """Return each service's command by name. Redis is included unless `environment` sets its URL."""
    settings = Settings.from_env(environment)
    uses_bundled_redis = not settings.redis_url
    environment = {**environment, "PYTHONUNBUFFERED": "1"}
    names = [name for name in SERVICE_NAMES if uses_bundled_redis or name != "redis"]
    return {name: Command([*SERVER_COMMAND, name], environment) for name in names} | {
        name: Command([*SERVER_COMMAND, "shard", str(number)], environment)
        for number, name in enumerate(settings.shard_names, 1)
    }


def start_services(
    supervisor: Supervisor, names: Iterable[str], check_health: Callable[[str], str | None]
) -> None:
    """Start the services in `names`, Redis first, and return when `check_health(name)` is None for each."""
    service_names = list(names)
    redis_stage = [name for name in service_names if name == "redis"]
    other_stage = [name for name in service_names if name != "redis"]
    for stage in (redis_stage, other_stage):
        for name in stage:
            supervisor.start(name)
        deadline = time.monotonic() + _START_TIMEOUT_S
        for name in stage:
            while error := check_health(name):
                for exited_name, exit_code in supervisor.get_exit_codes().items():
                    if exited_name in stage:
                        raise HumdexError(f"{exited_name} {describe_exit(exit_code)} while starting.")
                if time.monotonic() > deadline:
                    raise HumdexError(f"{name} was not ready after {_START_TIMEOUT_S} s: {error}")
                time.sleep(_POLL_INTERVAL_S)


def run_stack(environment: Mapping[str, str]) -> None:
    """Run all services, configured by `environment`, until SIGINT, SIGTERM or SIGHUP."""
    with (
        _hold_stack_lock(Settings.from_env(environment)),
        _handle_stop_signals(),
        _open_listeners(environment) as listeners,
    ):
        _check_redis_port(Settings.from_env(environment))
        environment = {
            **environment,
            get_variable_name("flower_port"): str(listeners["flower"].getsockname()[1]),
        }
        commands = build_service_commands(environment)
        for name, listener in listeners.items():
            arguments = [*commands[name].arguments, f"--listener-fd={listener.fileno()}"]
            commands[name] = replace(commands[name], arguments=arguments, inherited_fds=[listener.fileno()])
        settings = Settings.from_env(add_secrets(environment))
        # Also when HUMDEX_REDIS_URL names an external Redis.
        delete_append_only_files(settings.redis_directory)
        if "redis" in commands:
            find_redis_executable()
        elif error := check_service("redis", settings):
            raise HumdexError(f"Cannot use the Redis that HUMDEX_REDIS_URL names: {error}")
        if settings.is_cluster:
            _check_cluster_storage(settings)
        click.echo("Starting. The first start compiles for about a minute.", err=True)
        _run_compile_command(environment)
        with (
            checkpoint_catalogue_on_exit(settings),
            delete_query_audio_on_exit(settings),
            _publish_flower_port(settings),
            Supervisor(commands, _print_log) as supervisor,
        ):
            start_services(
                supervisor, commands, lambda name: check_service(name, settings, timeout_s=_PING_TIMEOUT_S)
            )
            click.echo(
                _format_startup_message(settings, has_custom_token=bool(Settings.from_env(environment).token))
            )
            while True:
                supervisor.restart_exited()
                time.sleep(_POLL_INTERVAL_S)


def _check_cluster_storage(settings: Settings) -> None:
    """Raise an error unless PostgreSQL and the object store are usable."""
    from humdex_services.cluster.object_store import ObjectStore
    from humdex_services.jobs.connections import open_catalogue

    open_catalogue(settings, create=True).close()
    ObjectStore(settings).write_marker()


def _run_compile_command(environment: Mapping[str, str]) -> None:
    """Compile the kernels in a child process, and wait for it."""
    with Supervisor({"compile": Command([*SERVER_COMMAND, "compile"], environment)}, _print_log) as compiler:
        compiler.start("compile")
        if exit_code := compiler.wait("compile"):
            raise HumdexError(f"Compiling {describe_exit(exit_code)}.")


@contextmanager
def _hold_stack_lock(settings: Settings) -> Iterator[None]:
    """Hold the library's `up` lock. Raises HumdexError if another process holds it."""
    settings.server_directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(settings.server_directory / "up.lock").acquire(blocking=False)
    except Timeout:
        raise HumdexError(f"`humdex-server up` is already running for {settings.library}.") from None
    with lock:
        yield


@contextmanager
def _publish_flower_port(settings: Settings) -> Iterator[None]:
    """Write Flower's port to its file, and delete the file on exit."""
    with suppress(OSError):  # Only `health` reads it, and a full disk must not prevent searches.
        settings.flower_port_file.write_text(str(settings.flower_port), encoding="ascii")
    try:
        yield
    finally:
        settings.flower_port_file.unlink(missing_ok=True)


@contextmanager
def _handle_stop_signals() -> Iterator[None]:
    """Exit the `with` block cleanly on SIGINT, SIGTERM or SIGHUP."""
    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def raise_interrupt(*_: object) -> None:
        for stop_signal in stop_signals:
            signal.signal(stop_signal, signal.SIG_IGN)  # A second Ctrl-C must not abort the cleanup.
        raise KeyboardInterrupt

    for stop_signal in stop_signals:
        # Under `nohup`, SIGHUP stays ignored.
        if stop_signal != signal.SIGHUP or signal.getsignal(stop_signal) != signal.SIG_IGN:
            signal.signal(stop_signal, raise_interrupt)
    try:
        yield
    except KeyboardInterrupt:
        click.echo("Stopped.", err=True)


@contextmanager
def _open_listeners(environment: Mapping[str, str]) -> Iterator[dict[str, socket.socket]]:
    """Yield the listening sockets of the API and Flower, by service name.

    They stay open while the stack runs, so no other process can bind a port before a service starts
    or restarts. Flower gets any free port if its default is in use, unless the operator chose it.
    """
    settings = Settings.from_env(environment)
    with require_listener(settings.host, settings.port, "--host and --port") as api:
        try:
            flower = require_listener(
                settings.flower_host, settings.flower_port, get_variable_name("flower_port")
            )
        except HumdexError:
            if environment.get(get_variable_name("flower_port")):
                raise
            flower = open_listener(settings.flower_host, 0)
        with flower:
            yield {"api": api, "flower": flower}


def _check_redis_port(settings: Settings) -> None:
    """Discard the stored Redis port if it is in use. Raises HumdexError if a configured port is in use."""
    if settings.redis_url:
        return
    if settings.redis_port:
        require_listener(settings.redis_host, settings.redis_port, get_variable_name("redis_port")).close()
    elif not is_port_free(settings.redis_host, get_redis_port(settings)):
        delete_stored_redis_port(settings)


def _print_log(name: str, line: str) -> None:
    if name == "redis" and _REDIS_NOISE_PATTERN.search(line):
        return
    with suppress(OSError):  # The terminal may be gone, and the service's pipe must still be drained.
        click.echo(f"{name:<9} | {line}", err=True)


def _format_startup_message(settings: Settings, *, has_custom_token: bool) -> str:
    """Return the URLs and usage hints. `has_custom_token` means that the operator set HUMDEX_TOKEN."""
    program = Path(sys.argv[0])
    server_command = (
        [sys.argv[0]] if program.name == "humdex-server" else [sys.executable, "-m", "humdex_services"]
    )
    if (on_path := shutil.which("humdex-server")) and program.samefile(on_path):
        server_command = ["humdex-server"]
    library_arguments = [] if settings.library == Settings().library else ["--library", str(settings.library)]
    token_command = shlex.join([*server_command, "token", *library_arguments])
    api_url = f"http://{format_authority(settings.host, settings.port)}"
    access = "no token" if settings.open_search else "a token"
    return f"""
humdex is ready. Ctrl-C stops it.

  Page     {build_page_link(api_url, settings.search_token)}
  API      {api_url} (listening on {settings.host}; searching needs {access})
  Flower   http://{format_authority(settings.flower_host, settings.flower_port)} (user {FLOWER_USER})
  Library  {settings.library}

The page's link can search and listen. Editing and unlimited playback need the write token.
To use the server from another terminal:

  export HUMDEX_SERVER={api_url}
  export HUMDEX_TOKEN={"<the one that you set here>" if has_custom_token else f"$({token_command})"}

For Flower's password, run: {token_command} --flower
"""
