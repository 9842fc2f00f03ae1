"""The `humdex` command line, and `RemoteLibrary`, the Python client of a humdex server."""

from typing import TYPE_CHECKING

from humdex_client.errors import ServerError, ServerNotReachedError

if TYPE_CHECKING:
    from humdex_client.remote.library import RemoteLibrary

__all__ = ["RemoteLibrary", "ServerError", "ServerNotReachedError"]


def __getattr__(name: str) -> object:
    """Import `RemoteLibrary` on first access, so that commands on a local library load no HTTP stack."""
    if name != "RemoteLibrary":
        raise AttributeError(f"module 'humdex_client' has no attribute {name!r}")
    from humdex_client.remote.library import RemoteLibrary

    return RemoteLibrary
