"""`Library`: the public API over a library in a local directory."""

from pathlib import Path

from platformdirs import user_data_path

from humdex.library.base import BaseLibrary
from humdex.library.embedded import EmbeddedService


class Library(BaseLibrary):
    """The library in `folder`, by default in the user's data directory. `add` or `sync` creates it.

    Several threads and processes may use one library concurrently, and each sees the others' changes.
    """

    def __init__(self, folder: str | Path | None = None) -> None:
        default_directory = user_data_path("humdex", appauthor=False) / "library"
        self.folder = Path(folder or default_directory).expanduser().absolute()
        self._backend = EmbeddedService(self.folder)
