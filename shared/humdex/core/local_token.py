"""Passes a search token from a running API to the same user's clients on the same machine.

The API writes the token to a private file named after its address, and locks the file while it runs.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path


@contextmanager
def publish_local_token(address: str, port: int, token: str) -> Iterator[None]:
    """Publish `token` for the IP `address` and `port`, which the caller must already have bound.

    If the file cannot be written, clients need HUMDEX_TOKEN, as they do on any other machine.
    """
    import fcntl  # Windows lacks it, and runs only the client.

    path, process_id = _get_token_path(address, port), os.getpid()

    def delete_token_file(descriptor: int) -> None:
        # A forked child exits through here too, and a later server may have replaced the file.
        with suppress(OSError):
            if os.getpid() == process_id and os.path.samestat(os.fstat(descriptor), path.stat()):
                path.unlink()

    with ExitStack() as cleanup:
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            cleanup.callback(os.close, descriptor)
            cleanup.callback(delete_token_file, descriptor)
            os.write(descriptor, token.encode())
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # Last, so that no client reads a partial token.
        yield


def read_local_token(address: str, port: int) -> str | None:
    """Return the token of this user's running API at the IP `address` and `port`, or None."""
    with suppress(OSError), _get_token_path(address, port).open(encoding="ascii") as file:
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:  # An unlocked file was left by a killed server.
            return file.read()
    return None


def _get_token_path(address: str, port: int) -> Path:
    """Return the token file's path. It includes the host name, since machines may share a home directory."""
    name = f"{socket.gethostname()}_{address.replace(':', '-')}_{port}"
    return user_state_path("humdex", appauthor=False) / "servers" / name
