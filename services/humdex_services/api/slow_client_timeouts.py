"""A gunicorn worker that slow clients cannot block.

gunicorn's threaded worker waits for a client indefinitely, on one of a few threads. Here each connection has
a thread, and the `threads` option is the number of work slots. A thread releases its slot while it waits for
its client.
"""

import errno
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import attrgetter
from threading import Semaphore
from typing import Any

from gunicorn.util import close_graceful
from gunicorn.workers.gthread import ThreadWorker

MIN_BYTES_PER_S = 1000  # Below the worst mobile connection.
_MAX_LAG_WHEN_FULL_S = 1.0  # More than a round trip, so that a healthy client is never evicted.


class PacedSocket:
    """A socket that disconnects a client that falls `max_lag_s` seconds behind `MIN_BYTES_PER_S`.

    It wraps `client_socket`. The lag is never negative, so a fast transfer does not permit a later stall.
    The caller of `recv` or `sendall` must hold one of `slots`.
    """

    def __init__(self, client_socket: socket.socket, slots: Semaphore, max_lag_s: float) -> None:
        self.client_socket, self._slots, self._max_lag_s = client_socket, slots, max_lag_s
        self._lag_s = 0.0
        self._waiting_since: float | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.client_socket, name)

    @property
    def current_lag_s(self) -> float:
        """The client's lag in seconds, or 0 unless the server is waiting for it."""
        waiting_since = self._waiting_since
        return 0 if waiting_since is None else self._lag_s + time.monotonic() - waiting_since

    def recv(self, size: int) -> bytes:
        """Return up to `size` bytes. Raises ConnectionResetError if the lag reaches its limit."""
        data = self._call_without_slot(self.client_socket.recv, size)
        self._reduce_lag(len(data))
        return data

    def sendall(self, data: bytes) -> None:
        """Send all of `data`. Raises ConnectionResetError if the lag reaches its limit."""
        remaining = memoryview(data)
        while remaining:
            sent_bytes = self._call_without_slot(self.client_socket.send, remaining)
            self._reduce_lag(sent_bytes)
            remaining = remaining[sent_bytes:]

    send = sendall

    def reset_lag(self) -> None:
        """Set the lag to 0, at the start of a request."""
        self._lag_s = 0

    def disconnect(self) -> None:
        """Shut down the connection, which ends a blocked `recv` or `sendall`."""
        with suppress(OSError):
            self.client_socket.shutdown(socket.SHUT_RDWR)

    def _reduce_lag(self, transferred_bytes: int) -> None:
        """Subtract the time that `transferred_bytes` would take at `MIN_BYTES_PER_S` from the lag."""
        self._lag_s = max(0, self._lag_s - transferred_bytes / MIN_BYTES_PER_S)

    def _call_without_slot[Result](self, socket_call: Callable[[Any], Result], argument: object) -> Result:
        """Return `socket_call(argument)`.

        Release the work slot meanwhile, and add the time taken to the lag.
        """
        self._waiting_since = time.monotonic()
        self._slots.release()
        try:
            if self._lag_s >= self._max_lag_s:
                raise TimeoutError
            self.client_socket.settimeout(self._max_lag_s - self._lag_s)
            return socket_call(argument)
        except TimeoutError:
            self.disconnect()
            # gunicorn treats this error as a disconnected client, and logs no traceback.
            raise ConnectionResetError(
                errno.ECONNRESET, f"The client lags by {self._max_lag_s:g} s"
            ) from None
        finally:
            self._lag_s, self._waiting_since = self.current_lag_s, None
            self._slots.acquire()


class PacedWorker(ThreadWorker):  # type: ignore[misc]
    """A threaded worker that wraps each connection's socket in a PacedSocket."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self._slots = Semaphore(self.cfg.threads)
        self._active_sockets: set[PacedSocket] = set()

    def get_thread_pool(self) -> ThreadPoolExecutor:
        """Return a pool with one thread for each possible connection."""
        return ThreadPoolExecutor(self.worker_connections)

    def handle(self, connection: Any) -> object:
        """Serve one request on gunicorn's `connection`, and return whether it stays open."""
        if not isinstance(connection.sock, PacedSocket):
            connection.sock = PacedSocket(connection.sock, self._slots, self.app.settings.stall_s)
            # Otherwise gunicorn holds the slot while it waits for the first byte.
            connection.data_ready = True
        paced_socket = connection.sock
        paced_socket.reset_lag()
        self._active_sockets.add(paced_socket)
        try:
            with self._slots:
                keep_alive = super().handle(connection)
        finally:
            self._active_sockets.remove(paced_socket)
        if not keep_alive:
            connection.sock = paced_socket.client_socket  # gunicorn closes it without holding a slot.
            # gunicorn also waits for the client to close, but in its main loop, which blocks all connections.
            with suppress(OSError):
                close_graceful(connection.sock.dup())
            paced_socket.disconnect()
        return keep_alive

    def murder_keepalived(self, **options: object) -> None:
        """Also evict the slowest client when at the connection limit.

        gunicorn calls this in each iteration of its main loop.
        """
        super().murder_keepalived(**options)
        if self.nr_conns >= self.worker_connections:
            slowest_socket = max(self._active_sockets.copy(), key=attrgetter("current_lag_s"), default=None)
            if slowest_socket and slowest_socket.current_lag_s > _MAX_LAG_WHEN_FULL_S:
                slowest_socket.disconnect()
