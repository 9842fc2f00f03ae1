"""Files that were uploaded or added without a path. Each is stored while a song or a job uses it."""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, delete, exists, insert, select, update

from humdex.catalogue.database import Catalogue
from humdex.catalogue.rows import UNFINISHED_JOB_STATES
from humdex.catalogue.schema import file_locations, jobs, uploads
from humdex.core.errors import LibraryError, create_storage_error
from humdex.core.paths import UPLOADS_DIRECTORY

_UPLOAD_TIMEOUT_S = 3600  # An upload that is still incomplete after this was left by a process that died.


class MissingObjectError(LibraryError):
    """The object store is reachable, but does not have the requested object."""


class UploadStore:
    """The uploads of `catalogue`. Each has a row and a directory, and only those with a row are deleted."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._directory = catalogue.directory / UPLOADS_DIRECTORY

    def get_path(self, upload_id: str, name: str) -> Path:
        """Return the path that the catalogue stores for the upload `upload_id`, whose file name is `name`."""
        return self._directory / upload_id / name

    @contextmanager
    def open_local_file(self, upload_id: str, name: str) -> Iterator[Path]:
        """Yield a local path at which the upload `upload_id` can be read during the block."""
        yield self.get_path(upload_id, name)

    @contextmanager
    def receive_file(self, upload_id: str, name: str, stream: IO[bytes]) -> Iterator[Connection]:
        """Store `stream` as the upload `upload_id`, then yield the transaction in which to insert its job."""
        sha256 = self._begin_upload(upload_id, name, stream)
        try:
            with self.catalogue.begin_transaction() as transaction:
                _mark_complete(transaction.connection, upload_id, sha256)
                yield transaction.connection
        except Exception:
            self._delete_upload(upload_id)
            raise

    @contextmanager
    def store_copy(self, path: Path) -> Iterator[str]:
        """Copy the file `path` and yield its upload id. It is deleted afterwards unless a song uses it."""
        upload_id = secrets.token_hex(16)
        with path.open("rb") as stream:
            sha256 = self._begin_upload(upload_id, path.name, stream)
        try:
            yield upload_id
        finally:
            with self.catalogue.begin_transaction() as transaction:
                _mark_complete(transaction.connection, upload_id, sha256)
            self.delete_unused_files(upload_id)

    def delete_unused_files(self, upload_id: str | None = None) -> None:
        """Delete the uploads that no song and no unfinished job uses. `upload_id` restricts it to one."""
        query = (
            select(uploads.c.id)
            .where(~exists().where(file_locations.c.upload_id == uploads.c.id))
            .where(uploads.c.sha256.is_not(None) | (uploads.c.created_at < time.time() - _UPLOAD_TIMEOUT_S))
            .where(~exists().where(jobs.c.upload == uploads.c.id, jobs.c.state.in_(UNFINISHED_JOB_STATES)))
        )
        with self.catalogue.open_connection() as connection:
            unused_ids = connection.scalars(query.filter_by(id=upload_id) if upload_id else query).all()
        for unused_id in unused_ids:
            self._delete_upload(unused_id)

    def write_file(self, upload_id: str, name: str, stream: IO[bytes]) -> str:
        """Write `stream` durably as the file of `upload_id`, and return its SHA-256 in hexadecimal."""
        path = self.get_path(upload_id, name)
        with translate_storage_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w+b") as file:
                shutil.copyfileobj(stream, file)
                file.flush()
                os.fsync(file.fileno())
                file.seek(0)
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            if os.name != "nt":  # Windows cannot open a directory.
                _sync_directory(path.parent)
                _sync_directory(self._directory)
        return sha256

    def _begin_upload(self, upload_id: str, name: str, stream: IO[bytes]) -> str:
        """Insert the row and write the file. Until `_mark_complete`, `delete_unused_files` skips it."""
        with self.catalogue.begin_transaction() as transaction:
            transaction.connection.execute(insert(uploads).values(id=upload_id, created_at=time.time()))
        try:
            return self.write_file(upload_id, name, stream)
        except Exception:
            self._delete_upload(upload_id)
            raise

    def _delete_file(self, upload_id: str) -> None:
        shutil.rmtree(self._directory / upload_id, ignore_errors=True)

    def _delete_upload(self, upload_id: str) -> None:
        """Delete the file of `upload_id`, and then its row."""
        try:
            self._delete_file(upload_id)
        except LibraryError:
            return  # The row remains, so `delete_unused_files` retries later.
        with self.catalogue.begin_transaction() as transaction:
            transaction.connection.execute(delete(uploads).filter_by(id=upload_id))


@contextmanager
def translate_storage_errors() -> Iterator[None]:
    """Raise an OSError of the block as LibraryError, or as DiskFullError if there is no space."""
    try:
        yield
    except OSError as error:
        raise create_storage_error(f"The library cannot store the file: {error.strerror}.", error) from error


def _mark_complete(connection: Connection, upload_id: str, sha256: str) -> None:
    """Record the `sha256` of `upload_id`, which marks the upload as complete."""
    connection.execute(update(uploads).filter_by(id=upload_id).values(sha256=sha256))


def _sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
