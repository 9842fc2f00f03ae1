"""Opening the library that a command operates on, which is local or remote."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from humdex_client.cli.local_library import LocalLibrary
    from humdex_client.remote.library import RemoteLibrary

type AnyLibrary = LocalLibrary | RemoteLibrary
type LibraryLocation = Path | str | None  # A directory, a server URL, or None for the default directory.


def open_library(location: LibraryLocation) -> AnyLibrary:
    """Return the library at `location`, and import only the implementation that it needs."""
    if isinstance(location, str):
        from humdex_client.remote.library import RemoteLibrary

        return RemoteLibrary(location, os.environ.get("HUMDEX_TOKEN", ""))
    from humdex_client.cli.local_library import LocalLibrary

    return LocalLibrary(location)
