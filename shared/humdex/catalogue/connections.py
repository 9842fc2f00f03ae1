"""Connection pools: SQLAlchemy's engine, and DB-API connections for raw SQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from humdex.core.paths import sum_file_sizes

if TYPE_CHECKING:
    from sqlalchemy import Engine

# A no-op write, which takes the catalogue's write lock in both SQLite and PostgreSQL.
ACQUIRE_WRITE_LOCK_SQL = "UPDATE counters SET last_key = last_key"
_BUSY_TIMEOUT_S = 120  # Long, because a writer that times out loses its work.
_MAX_WAL_BYTES = 4 * 2**20  # About the 1,000 pages at which SQLite would checkpoint automatically.


class ConnectionPool(Protocol):
    """The connections to one database, and what differs between the drivers."""

    placeholder: str
    """The driver's marker for a bound parameter."""
    driver_error: type[Exception]
    table_exists_sql: str
    """Returns a row if the table named by its parameter exists."""

    @property
    def engine(self) -> Engine: ...
    def borrow_connection(self) -> AbstractContextManager[Any]: ...
    def is_checkpoint_due(self) -> bool: ...
    def run_checkpoint(self) -> None: ...
    def close(self) -> None: ...


class SqlitePool:
    """Connections to the SQLite `file`. Raw SQL has a separate pool, which does not import SQLAlchemy."""

    placeholder = "?"
    driver_error: type[Exception] = sqlite3.Error
    table_exists_sql = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"

    def __init__(self, file: Path) -> None:
        self._file = file.absolute()
        self._idle_connections: list[sqlite3.Connection] = []

    @cached_property
    def engine(self) -> Engine:
        from sqlalchemy import URL, create_engine

        url = URL.create("sqlite", database=str(self._file))
        # The lambda hides `timeout_s`, to which SQLAlchemy could otherwise pass its connection record.
        return create_engine(url, creator=lambda: self._create_connection())

    @contextmanager
    def borrow_connection(self) -> Iterator[sqlite3.Connection]:
        """Yield an idle DB-API connection or a new one, and return it to the pool afterwards."""
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            connection = self._create_connection()
        try:
            yield connection
        finally:
            self._idle_connections.append(connection)

    def is_checkpoint_due(self) -> bool:
        """Return whether the write-ahead log (WAL) has grown past `_MAX_WAL_BYTES`."""
        return sum_file_sizes([Path(f"{self._file}-wal")]) > _MAX_WAL_BYTES

    def run_checkpoint(self) -> None:
        """Copy the WAL into the main file, as far as readers allow. Do nothing during another write.

        SQLite 3.7.0 to 3.51.2 can corrupt the database if a commit resets the WAL during a checkpoint
        (https://sqlite.org/wal.html#walresetbug). So automatic checkpoints are off, and a second connection
        holds the write lock during this one. FULL mode is no substitute: it continues as PASSIVE if that
        lock is busy. The checkpoint on close is safe, because it holds an exclusive lock on the database.
        """
        # After an error the committed data is still in the WAL, and a later checkpoint copies it.
        with suppress(sqlite3.Error), closing(self._create_connection(timeout_s=0)) as lock_holder:
            lock_holder.execute("BEGIN IMMEDIATE")
            with self.borrow_connection() as connection:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        if "engine" in vars(self):
            self.engine.dispose()
        with suppress(IndexError):
            while True:
                self._idle_connections.pop().close()

    def _create_connection(self, timeout_s: float = _BUSY_TIMEOUT_S) -> sqlite3.Connection:
        """Open a connection that waits up to `timeout_s` seconds for a lock."""
        connection = sqlite3.connect(self._file, timeout=timeout_s, check_same_thread=False)
        try:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA wal_autocheckpoint = 0")
            # Truncates the WAL when it is reset, so that its size shows when a checkpoint is due.
            connection.execute(f"PRAGMA journal_size_limit = {_MAX_WAL_BYTES}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection
