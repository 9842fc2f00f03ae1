"""The audio and hints of unfinished queries. They are stored as files, never in Redis."""

import io
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from humdex.catalogue.uploads import translate_storage_errors
from humdex.core.limits import MAX_TAKES
from humdex_services.jobs.status import generate_id


class QueryAudioStore:
    """Stores each query's takes and hint in `directory`, in files named by job id."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def save(self, job_id: str, takes: Sequence[IO[bytes]], hint: str = "") -> None:
        """Write the `takes` and `hint` of `job_id`.

        The hint is written first and deleted last, so the audio never exists without it.
        """
        if hint:
            self._write_file(self._get_hint_path(job_id), io.BytesIO(hint.encode()))
        for path, take in zip(self._get_take_paths(job_id, len(takes)), takes, strict=True):
            self._write_file(path, take)

    def read(self, job_id: str, take_count: int) -> list[bytes]:
        """Return the bytes of each take of `job_id`. Raises FileNotFoundError."""
        return [self._read_file(path) for path in self._get_take_paths(job_id, take_count)]

    def read_hint(self, job_id: str) -> str:
        """Return the hint of `job_id`. Raises FileNotFoundError."""
        return self._read_file(self._get_hint_path(job_id)).decode()

    def delete(self, job_id: str) -> None:
        """Delete the takes and hint of `job_id`, if they exist."""
        self._delete_files([*self._get_take_paths(job_id, MAX_TAKES), self._get_hint_path(job_id)])

    def delete_older_than(self, max_age_s: float) -> None:
        """Delete the files last modified more than `max_age_s` seconds ago."""
        for path in self._directory.glob("*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - max_age_s:
                    path.unlink()

    def _write_file(self, path: Path, content: IO[bytes]) -> None:
        """Write `content` to `path` atomically, since a duplicate request may write while a worker reads."""
        temporary_file = self._directory / f"{generate_id()}.tmp"
        with translate_storage_errors():
            self._directory.parent.mkdir(mode=0o700, exist_ok=True)
            self._directory.mkdir(mode=0o700, exist_ok=True)
            try:
                with temporary_file.open("xb") as file:
                    shutil.copyfileobj(content, file)
                temporary_file.replace(path)
            finally:
                temporary_file.unlink(missing_ok=True)

    def _read_file(self, path: Path) -> bytes:
        return path.read_bytes()

    def _delete_files(self, paths: Sequence[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)

    def _get_hint_path(self, job_id: str) -> Path:
        return self._directory / f"{job_id}.hint"

    def _get_take_paths(self, job_id: str, take_count: int) -> list[Path]:
        """Return the paths of the first `take_count` takes of `job_id`."""
        return [
            self._directory / (f"{job_id}.{take_index}" if take_index else job_id)
            for take_index in range(take_count)
        ]
