"""The S3-compatible object store."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import IO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from humdex.catalogue.uploads import MissingObjectError
from humdex.core.errors import LibraryError, OutageError
from humdex_services.settings import Settings

_CHUNK_BYTES = 2**20  # Balances the number of reads against memory use.
_MARKER_OBJECT = "humdex"
# obstore distinguishes outages only in its messages. "HTTP error" means a failed or broken connection.
_OUTAGE_PATTERN = re.compile(r"HTTP error: |status code: (5\d\d|408|429)\b")
_AMBIENT_VARIABLE_PATTERN = re.compile(r"AWS_.*|(HTTPS?|ALL)_PROXY", re.IGNORECASE)


class ObjectStore:
    """An S3 client.

    Its methods raise OutageError if the store is down or overloaded, and LibraryError if it rejects a
    request.
    """

    def __init__(self, settings: Settings) -> None:
        self._url = settings.store_url
        with self._convert_errors(), _hide_ambient_variables():
            self._s3 = S3Store.from_url(
                settings.store_url,
                endpoint=settings.s3_endpoint,
                region=settings.s3_region,
                access_key_id=settings.s3_access_key,
                secret_access_key=settings.s3_secret_key,
                # A call to an unreachable store fails in seconds, and a large transfer still has time to
                # finish.
                client_options={
                    "allow_http": True,
                    "connect_timeout": "2s",
                    "read_timeout": "30s",
                    "timeout": "1h",
                },
                retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=5)},
            )

    def write_marker(self) -> None:
        """Write the object that marks a humdex library. Raises LibraryError if the store is not writable."""
        self.write_object(_MARKER_OBJECT, b"These files belong to a humdex library.\n")

    def require_library(self) -> None:
        """Raise LibraryError unless the store has the marker that `write_marker` writes. Write nothing."""
        try:
            b"".join(self.read_object(_MARKER_OBJECT))
        except MissingObjectError:
            raise LibraryError(
                f"There is no humdex library in the store {self._url}. "
                "Check the bucket and the prefix in HUMDEX_STORE_URL."
            ) from None

    def write_object(self, name: str, content: Path | IO[bytes] | bytes) -> None:
        """Write `content` to the object `name` atomically."""
        with self._convert_errors():
            self._s3.put(name, content)

    def read_object(self, name: str) -> Iterator[bytes]:
        """Yield the object `name` in chunks. Raises MissingObjectError."""
        with self._convert_errors():
            yield from map(bytes, self._s3.get(name).stream(_CHUNK_BYTES))

    def delete_objects(self, names: Sequence[str]) -> None:
        if names:
            with self._convert_errors():
                self._s3.delete(names)

    def get_object_ages_s(self, prefix: str) -> dict[str, float]:
        """Return the age in seconds of each object under `prefix`, by name."""
        with self._convert_errors():
            entries = self._s3.list(prefix).collect()
        return {entry["path"]: time.time() - entry["last_modified"].timestamp() for entry in entries}

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        """Convert obstore's errors to MissingObjectError, OutageError or LibraryError."""
        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            cause = " ".join(str(error).partition("\n\nDebug source")[0].split())
            message = f"Cannot use the store {self._url}: {cause}"
            if isinstance(error, FileNotFoundError):
                raise MissingObjectError(message) from None
            raise (OutageError if _OUTAGE_PATTERN.search(cause) else LibraryError)(message) from None


@contextmanager
def _hide_ambient_variables() -> Iterator[None]:
    """Temporarily remove the AWS and proxy variables from the environment.

    obstore reads them when it builds a client, with no option to disable that, and some override its
    arguments.
    """
    removed_variables = {
        name: os.environ.pop(name) for name in list(os.environ) if _AMBIENT_VARIABLE_PATTERN.fullmatch(name)
    }
    try:
        yield
    finally:
        os.environ.update(removed_variables)
