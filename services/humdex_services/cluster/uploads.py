"""Uploaded song files and query audio in the object store."""

import hashlib
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from humdex.catalogue.database import Catalogue
from humdex.catalogue.uploads import MissingObjectError, UploadStore, translate_storage_errors
from humdex.core.errors import LibraryError
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.jobs.query_audio import QueryAudioStore

_CLOCK_MARGIN_S = 60  # Allows for clock skew between the store and this host.
_COPY_PREFIX = ".humdex-reading-"
_MAX_COPY_AGE_S = 24 * 3600  # The default of `Settings.song_deadline_s`.


class S3QueryAudioStore(QueryAudioStore):
    """Stores query audio and hints as objects."""

    def __init__(self, store: ObjectStore) -> None:
        super().__init__(Path("hums"))
        self._store, self._next_cleanup_at = store, 0.0

    def delete_older_than(self, max_age_s: float) -> None:
        """Delete the objects older than `max_age_s` seconds. Lists the store at most once in that time."""
        if time.monotonic() < self._next_cleanup_at:
            return
        self._next_cleanup_at = time.monotonic() + max_age_s
        ages_s = self._store.get_object_ages_s(str(self._directory))
        self._store.delete_objects([name for name in ages_s if ages_s[name] > max_age_s + _CLOCK_MARGIN_S])

    def _write_file(self, path: Path, content: IO[bytes]) -> None:
        self._store.write_object(str(path), content.read())

    def _read_file(self, path: Path) -> bytes:
        try:
            return b"".join(self._store.read_object(str(path)))
        except MissingObjectError as error:
            raise FileNotFoundError from error

    def _delete_files(self, paths: Sequence[Path]) -> None:
        with suppress(LibraryError):  # The query can still finish, and recovery deletes its audio.
            self._store.delete_objects([str(path) for path in paths])


class S3Uploads(UploadStore):
    """Stores each upload under its id. Its file name may contain any text, so only the catalogue has it."""

    def __init__(self, catalogue: Catalogue, store: ObjectStore) -> None:
        super().__init__(catalogue)
        self._store = store

    def get_path(self, upload_id: str, name: str) -> Path:
        return Path(_build_object_name(upload_id), name)

    @contextmanager
    def open_local_file(self, upload_id: str, name: str) -> Iterator[Path]:
        """Download `upload_id` to a temporary file called `name`, and yield its path."""
        self._delete_abandoned_copies()
        with TemporaryDirectory(prefix=_COPY_PREFIX, dir=self.catalogue.directory) as directory:
            with translate_storage_errors(), Path(directory, name).open("wb") as file:
                file.writelines(self._store.read_object(_build_object_name(upload_id)))
            yield Path(directory, name)

    def write_file(self, upload_id: str, name: str, stream: IO[bytes]) -> str:
        """Store `stream` as `upload_id`, and return its SHA-256 in hexadecimal."""
        with translate_storage_errors(), TemporaryFile(dir=self.catalogue.directory) as file:
            shutil.copyfileobj(stream, file)
            file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            self._store.write_object(_build_object_name(upload_id), file)
        return sha256

    def _delete_file(self, upload_id: str) -> None:
        self._store.delete_objects([_build_object_name(upload_id)])

    def _delete_abandoned_copies(self) -> None:
        """Delete the temporary copies that killed workers left behind."""
        for directory in self.catalogue.directory.glob(f"{_COPY_PREFIX}*"):
            with suppress(FileNotFoundError):
                if directory.stat().st_mtime < time.time() - _MAX_COPY_AGE_S:
                    shutil.rmtree(directory)


def _build_object_name(upload_id: str) -> str:
    return f"uploads/{upload_id}"
