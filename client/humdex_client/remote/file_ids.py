"""Client file IDs: hashes that identify a file to a server without disclosing its path."""

import hashlib
import os
import platform
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from platformdirs import user_data_path

from humdex.core.paths import write_atomically

_PREFIX_COMPONENT_CHARS = 12  # A directory's hash must be unique only among its siblings.
_MACHINE_ID_FILE = Path("/etc/machine-id")


@cache
def get_client_id() -> str:
    """Return this machine's stored name in file IDs, which is its host name when it first used a server.

    The file is named after the machine ID, if there is one, since machines may share a home directory.
    """
    machine_id = client_id = ""
    with suppress(OSError):
        machine_id = os.fsdecode(_MACHINE_ID_FILE.read_bytes()).strip()
    path = user_data_path("humdex", appauthor=False) / "client-ids" / _hash_text(f"humdex:{machine_id}")
    with suppress(OSError):
        client_id = os.fsdecode(path.read_bytes()).strip()
    if not client_id:
        client_id = platform.node()
        with suppress(OSError):  # `add` needs no writable home directory.
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, os.fsencode(f"{client_id}\n"))
    return client_id


def compute_file_id(real_directory: str, file_name: str) -> str:
    return _hash_directory(real_directory) + _hash_text(file_name)


def compute_directory_prefix(directory: Path) -> str:
    """Return a hash for the client and for each component of `directory`, each followed by a slash.

    The result is therefore a prefix of the result for any subdirectory.
    """
    components = (get_client_id(), *directory.parts)
    hashes = (_hash_text(":".join(components[:depth])) for depth in range(1, len(components) + 1))
    return "".join(f"{component_hash[:_PREFIX_COMPONENT_CHARS]}/" for component_hash in hashes)


def find_previous_file_id(real_directory: str, file_ids: Iterable[str]) -> str:
    """Return one of `file_ids` whose file was in `real_directory` and no longer exists, or ""."""
    missing_ids = {file_id for file_id in file_ids if file_id.startswith(_hash_directory(real_directory))}
    if missing_ids:
        missing_ids -= {compute_file_id(real_directory, path.name) for path in Path(real_directory).iterdir()}
    return min(missing_ids, default="")


@lru_cache
def _hash_directory(real_directory: str) -> str:
    return _hash_text(f"{get_client_id()}:{real_directory}")


def _hash_text(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
