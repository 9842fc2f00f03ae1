"""The secrets that are generated at first start, each stored in its own private file."""

import os
import secrets
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from humdex_services.network import format_authority, probe_port
from humdex_services.settings import Settings, SettingsError, get_variable_name

_SECRET_BYTES = 24  # 192 bits, infeasible to guess.


def load_secret(settings: Settings, name: str) -> str:
    """Return the stored secret `name`, which is generated on first use."""
    return _load_or_generate(settings, name, lambda: secrets.token_hex(_SECRET_BYTES))


def get_redis_port(settings: Settings) -> int:
    """Return the configured Redis port, or else a stored one that was free at first start.

    A generated port avoids conflicts with any other Redis.
    """
    return settings.redis_port or int(
        _load_or_generate(settings, "redis_port", lambda: str(probe_port(settings.redis_host, 0)))
    )


def delete_stored_redis_port(settings: Settings) -> None:
    _get_secret_path(settings, "redis_port").unlink(missing_ok=True)


def add_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of `environment` with a stored secret for each one that the operator has not set."""
    settings = Settings.from_env(environment)
    result = dict(environment)
    for name in ("token", "search_token", "flower_password"):
        result[get_variable_name(name)] = getattr(settings, name) or load_secret(settings, name)
    # The client also reads HUMDEX_TOKEN, so a shell may export the search token under that name.
    if result[get_variable_name("token")] == result[get_variable_name("search_token")]:
        raise SettingsError(
            "The write token and the search token are the same, so a searcher could change the library. "
            "Unset HUMDEX_TOKEN or HUMDEX_SEARCH_TOKEN, or give them different values."
        )
    if not settings.redis_url:
        address = format_authority(settings.redis_host, get_redis_port(settings))
        result[get_variable_name("redis_url")] = (
            f"redis://:{load_secret(settings, 'redis_password')}@{address}/0"
        )
    return result


def _get_secret_path(settings: Settings, name: str) -> Path:
    return (settings.secrets_folder or settings.server_directory / "secrets") / name


def _load_or_generate(settings: Settings, name: str, generate: Callable[[], str]) -> str:
    """Return the value stored as `name`, or store `generate()`. Concurrent processes get the same value."""
    path = _get_secret_path(settings, name)
    if not path.exists():
        _write_if_absent(path, generate())
    value = path.read_text(encoding="utf-8").strip()
    if not value:
        raise SettingsError(f"{path} is empty. Delete it to have it generated again.")
    return value


def _write_if_absent(path: Path, value: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file has mode 0600. Hard-linking it is atomic, and never replaces an existing file.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file:
        temporary_file.write(f"{value}\n")
        temporary_file.flush()
        os.fsync(temporary_file.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(temporary_file.name)
