"""Runs the bundled Redis without persistence: it holds queries' pitch tracks, and no durable state."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from humdex import HumdexError
from humdex_services.credentials import get_redis_port, load_secret
from humdex_services.settings import Settings


def find_redis_executable() -> str:
    """Return the path of redis-server. Raises HumdexError if it is not installed."""
    executable = shutil.which("redis-server")
    if executable is None:
        raise HumdexError("redis-server is not installed. Install Redis 7 or later, or set HUMDEX_REDIS_URL.")
    return executable


def run_redis(settings: Settings, directory: Path) -> NoReturn:
    """Replace this process with redis-server, with `directory` as its working directory."""
    executable, port = find_redis_executable(), get_redis_port(settings)
    directives = {
        "bind": settings.redis_host,
        "port": port,
        "requirepass": load_secret(settings, "redis_password"),
        "appendonly": "no",
        "save": '""',
        "maxmemory-policy": "noeviction",
        "loglevel": "warning",
    }
    delete_append_only_files(directory)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.chdir(directory)
    # Passed on standard input, because `ps` shows arguments to every user.
    with tempfile.TemporaryFile("w+") as configuration:
        configuration.writelines(f"{name} {value}\n" for name, value in directives.items())
        configuration.seek(0)
        os.dup2(configuration.fileno(), 0)
        os.execv(executable, [executable, "-"])


def delete_append_only_files(directory: Path) -> None:
    """Delete the append-only files in `directory` that Redis wrote under earlier versions of humdex."""
    for log_directory in ("appendonlydir", "damaged/appendonlydir"):
        with suppress(FileNotFoundError):
            shutil.rmtree(directory / log_directory)
    for temporary_file in directory.glob("temp-rewriteaof-*.aof"):
        temporary_file.unlink()
