"""The server's settings. The field `lease_s` is the variable HUMDEX_LEASE_S, and so on.

Every health check imports this module, so it imports the engine lazily.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta

import humdex
from humdex.core.errors import HumdexError, InputError
from humdex.core.paths import SERVER_DIRECTORY
from humdex_services.record_parsing import get_field_types, parse_record

MAX_PORT = 65535
WORKER_ROLES = ("ingestion", "indexing", "query")
SERVICE_NAMES = ("redis", "api", *WORKER_ROLES, "flower")
_CLUSTER_SETTINGS = ("catalogue_url", "store_url", "s3_endpoint", "s3_access_key", "s3_secret_key")
_ORIGIN_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d{1,5})?")
_DEFAULT_PORT_PATTERN = re.compile(r"(http://.*):80|(https://.*):443")

Count = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0)]
Port = Annotated[int, Meta(gt=0, le=MAX_PORT)]


class SettingsError(HumdexError):
    """A setting is invalid. The message names its environment variable."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All settings. `humdex-server` exports its generated secrets before it starts a service."""

    library: Path = field(default_factory=lambda: humdex.Library().folder)
    secrets_folder: Path | None = None
    redis_url: str = field(default="", repr=False)
    # The address of the bundled Redis, used when `redis_url` is empty.
    redis_host: str = "127.0.0.1"
    redis_port: Port | None = None
    host: str = "127.0.0.1"
    port: Port = 8000
    flower_host: str = "127.0.0.1"
    flower_port: Port = 5555

    # An empty secret matches no caller.
    token: str = field(default="", repr=False)
    search_token: str = field(default="", repr=False)
    flower_password: str = field(default="", repr=False)
    open_search: bool = False
    # Additional host names, comma-separated, under which `open_search` accepts requests without a token.
    allowed_hosts: str = ""
    # The origins, comma-separated, whose pages may call the API.
    allowed_origins: str = ""

    api_processes: Count = 2  # One serves while gunicorn replaces the other.
    api_threads: Count = 96  # Many, since each long poll holds one.
    # The API disconnects a client that has stalled for this long.
    stall_s: Seconds = 30.0

    max_upload_bytes: Count = 2 * 2**30  # Three hours of CD audio as WAV.
    max_query_bytes: Count = 32 * 2**20  # A minute of 24-bit stereo at 48 kHz is half of this.
    # Both rate limits are meant to stop a runaway script, not a human user.
    queries_per_minute: Count = 3600
    requests_per_minute: Count = 12_000
    max_queued_queries: Count = 200  # Few enough to finish within their deadline.
    max_queued_songs: Count = 10_000  # Far more than any one client keeps in flight.

    # A job whose worker has not renewed its lease for this long is tried again.
    lease_s: Seconds = 15.0
    max_attempts: Count = 3  # One or two crashes may be unrelated to the job.
    query_deadline_s: Seconds = 30.0  # A user does not wait longer.
    song_deadline_s: Seconds = 24 * 3600.0  # Only meant to stop a file reader that hangs.
    ingestion_processes: Count = 2
    query_processes: Count = 2

    # The server syncs the library with this directory, and never writes to it.
    music_folder: Path | None = None

    # Cluster settings. In a cluster, `library` contains only this host's local files.
    catalogue_url: str = field(default="", repr=False)
    store_url: str = ""
    s3_endpoint: str = ""
    s3_region: str = "us-east-1"
    s3_access_key: str = field(default="", repr=False)
    s3_secret_key: str = field(default="", repr=False)
    shards: Count = 1
    shard: Count = 1
    shard_processes: Count = 2
    shard_wait_s: Seconds = 5.0  # Ample for a pass, and well inside a query's deadline.

    def __post_init__(self) -> None:
        for origin in self.origins:
            if not _ORIGIN_PATTERN.fullmatch(origin):
                raise SettingsError(
                    f"{get_variable_name('allowed_origins')} must name each site in full, with no path or "
                    f"wildcard, as in https://example.org,http://localhost:3000. It has {origin!r}."
                )
        missing_variables = [get_variable_name(name) for name in _CLUSTER_SETTINGS if not getattr(self, name)]
        if missing_variables and (self.catalogue_url or self.store_url or self.shards > 1):
            raise SettingsError(f"A library on several machines also needs {', '.join(missing_variables)}.")
        if self.store_url and (not self.store_url.startswith("s3://") or "@" in self.store_url):
            raise SettingsError(
                f"{get_variable_name('store_url')} must look like s3://BUCKET or s3://BUCKET/FOLDER."
            )
        if self.s3_endpoint and not re.fullmatch(r"https?://[^@\s]+", self.s3_endpoint):
            raise SettingsError(
                f"{get_variable_name('s3_endpoint')} must look like https://HOST or http://HOST:PORT."
            )
        if self.shard > self.shards:
            raise SettingsError(
                f"There is no shard {self.shard}, since {get_variable_name('shards')} is {self.shards}."
            )
        if self.is_cluster and not (find_spec("psycopg") and find_spec("obstore")):
            raise SettingsError("A library on several machines needs: pip install 'humdex[cluster]'")

    @property
    def origins(self) -> list[str]:
        """The normalized `allowed_origins`, as browsers send them in the Origin header."""
        return [_normalize_origin(origin) for origin in self.allowed_origins.replace(",", " ").split()]

    @property
    def is_cluster(self) -> bool:
        return bool(self.catalogue_url)

    @property
    def shard_names(self) -> list[str]:
        """The name of each shard, which is also its queue's name. Empty outside a cluster."""
        if not self.is_cluster:
            return []
        from humdex.catalogue.shards import list_shards

        return [shard.name for shard in list_shards(self.shards)]

    @property
    def server_directory(self) -> Path:
        return self.library / SERVER_DIRECTORY

    @property
    def query_audio_directory(self) -> Path:
        return self.server_directory / "hums"

    @property
    def redis_directory(self) -> Path:
        return self.server_directory / "redis"

    @property
    def flower_port_file(self) -> Path:
        """The file that contains Flower's port while `up` runs."""
        return self.server_directory / "flower_port"

    @classmethod
    def from_env(cls, environment: Mapping[str, str] = os.environ) -> Self:
        """Read the settings from `environment`, where an empty variable is unset. Raises SettingsError."""
        raw_values = {
            name: environment.get(get_variable_name(name), "").strip() or None
            for name in get_field_types(cls)
        }
        try:
            return parse_record(cls, raw_values, get_variable_name)
        except InputError as error:
            raise SettingsError(str(error)) from None


def _normalize_origin(origin: str) -> str:
    """Return `origin` in lower case, without a trailing slash or its scheme's default port."""
    origin = origin.lower().removesuffix("/")
    match = _DEFAULT_PORT_PATTERN.fullmatch(origin)
    return (match[1] or match[2]) if match else origin


def get_variable_name(setting: str) -> str:
    """Return the name of the environment variable for the field `setting`."""
    return f"HUMDEX_{setting.upper()}"
