"""A library's database: opening it, connections and transactions.

Opening it and `execute_raw_query` do not import SQLAlchemy, which takes longer than a whole `humdex list`.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

from humdex.catalogue.connections import ACQUIRE_WRITE_LOCK_SQL, ConnectionPool, SqlitePool
from humdex.core.errors import DiskFullError, LibraryError, OutageError, create_storage_error
from humdex.core.paths import CATALOGUE_FILE, INDEX_DIRECTORY, UPLOADS_DIRECTORY, sum_file_sizes

if TYPE_CHECKING:
    import sqlalchemy

type Connection = sqlalchemy.Connection
"""Code outside this package only passes it to the package's functions."""

# Alembic's revisions, oldest first. Listed here so that opening a current library needs no Alembic.
FORMATS = ("3", "4", "5")
ROWS_PER_STATEMENT = 500  # Bounds the memory of a statement that returns melodies or lyrics.
_MIN_PAGE_BYTES = 512
_MAX_BATCH_DURATION_S = 0.4
_BATCH_PAUSE_S = 0.11  # Longer than the 0.1 s at which a blocked SQLite writer polls for the lock.
_SELECT_COUNTERS = "SELECT revision, last_key FROM counters"


@dataclass
class Transaction:
    """The write transaction in progress. Only it may allocate keys and revisions."""

    connection: Connection
    revision: int
    last_key: int

    def allocate_key(self) -> int:
        """Return an unused primary key for a song, a reference or a file location."""
        self.last_key += 1
        return self.last_key

    def advance_revision(self) -> int:
        """Mark the index as stale, and return the new revision, which also serves as a new line's id.

        It is at least the Unix time in microseconds, so a catalogue that is restored from a backup
        reuses no revision of a later index.
        """
        self.revision = max(self.revision + 1, time.time_ns() // 1000)
        return self.revision


class Catalogue:
    """The SQLite catalogue in `directory`, migrated to the current format. `create` allows a new one.

    If `line_filter` is set, the index in `directory` covers only the lines that satisfy it.
    """

    def __init__(self, directory: Path, *, create: bool = False) -> None:
        self.directory = directory
        self.line_filter: sqlalchemy.ColumnElement[bool] | None = None
        self._pool = self._create_pool()
        try:
            self._ensure_current_format(create=create)
        except OSError as error:
            self.close()
            message = f"Cannot store a library in {directory}: {error.strerror}."
            raise create_storage_error(message, error) from error
        except LibraryError:
            self.close()
            raise

    @property
    def display_name(self) -> str:
        """The catalogue's location, for messages."""
        return str(self.directory)

    @property
    def compile_lock(self) -> Path:
        """The lock file that serializes JIT compilation among the library's processes."""
        return self.directory / ".compile.lock"

    def find_existing_path(self, stored_path: bytes) -> str:
        """Return the current path of the file that was stored as `stored_path`, or "" if it does not exist.

        An upload is first looked for in this library's directory, which may have been moved or restored.
        """
        path = os.fsdecode(stored_path)
        if UPLOADS_DIRECTORY in path and (parts := Path(path).parts[-3:])[0] == UPLOADS_DIRECTORY:
            # In a cluster the path is relative, and names an object in the store.
            candidates = self.directory.joinpath(*parts).absolute(), Path(path)
            return next((str(file) for file in candidates if file.is_absolute() and file.exists()), "")
        return path if os.access(path, os.F_OK) else ""  # The fastest check. It runs for each search result.

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def open_connection(self) -> Iterator[Connection]:
        """Yield a connection for reading. Database errors in the block are raised as LibraryError."""
        with self._translate_errors(), self._pool.engine.connect() as connection:
            yield connection

    @contextmanager
    def begin_snapshot_read(self) -> Iterator[Connection]:
        """Yield a connection that sees no write committed after its first statement."""
        with self.open_connection() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    def execute_raw_query(self, sql: str, parameters: Sequence[int | str] = ()) -> Sequence[Sequence[Any]]:
        """Run portable `sql` directly on the driver, and return its rows. Only for listing and searching.

        Each `?` in `sql` binds one of `parameters`. Alternatively, `{}` binds all of them as a list.
        """
        sql = sql.format(",".join("?" * len(parameters)) or "NULL").replace("?", self._pool.placeholder)
        try:
            with self._pool.borrow_connection() as connection:
                return list(connection.cursor().execute(sql, parameters).fetchall())
        except self._pool.driver_error as error:
            raise self._convert_error(error) from error

    @contextmanager
    def begin_transaction(self) -> Iterator[Transaction]:
        """Yield an atomic write transaction, which is durable when the block ends. Writers are serialized."""
        with self.open_connection() as connection, connection.begin():
            connection.exec_driver_sql(ACQUIRE_WRITE_LOCK_SQL)
            old_counters = tuple(connection.exec_driver_sql(_SELECT_COUNTERS).one())
            yield (transaction := Transaction(connection, *old_counters))
            new_counters = transaction.revision, transaction.last_key
            sql = "UPDATE counters SET revision = ?, last_key = ?".replace("?", self._pool.placeholder)
            connection.exec_driver_sql(sql, new_counters)
        if new_counters != old_counters or self._pool.is_checkpoint_due():
            self.run_checkpoint()

    def write_in_batches(
        self,
        steps: Sequence[Callable[[Transaction], object]],
        before_commit: Callable[[Transaction, bool], object] = lambda transaction, is_last: None,
    ) -> None:
        """Run `steps` in order, in short transactions between which other writers can take the lock.

        `before_commit` runs at the end of each transaction. Its second argument is true in the last one.
        """
        done_count = 0
        while True:
            with self.begin_transaction() as transaction:
                deadline = time.monotonic() + _MAX_BATCH_DURATION_S
                while done_count < len(steps) and time.monotonic() < deadline:
                    steps[done_count](transaction)
                    done_count += 1
                before_commit(transaction, done_count == len(steps))
            if done_count == len(steps):
                return
            time.sleep(_BATCH_PAUSE_S)

    def run_checkpoint(self) -> None:
        """Copy the write-ahead log into the main file, as far as other connections allow."""
        self._pool.run_checkpoint()

    def get_counters(self) -> Sequence[int]:
        """Return `(revision, last_key)`, of which at least one changes with every change to a song."""
        return self.execute_raw_query(_SELECT_COUNTERS)[0]

    def get_revision(self) -> int:
        """Return the revision, which changes whenever the set of searchable lines does."""
        return self.get_counters()[0]

    def invalidate_snapshots(self) -> None:
        """Make every reader reload the index's files, although no line has changed."""
        with self.begin_transaction() as transaction:
            transaction.advance_revision()

    def get_size_bytes(self) -> int:
        """Return the size of the database on disk, including its write-ahead log."""
        return sum_file_sizes(self.directory / f"{CATALOGUE_FILE}{suffix}" for suffix in ("", "-wal", "-shm"))

    def _create_pool(self) -> ConnectionPool:
        return SqlitePool(self.directory / CATALOGUE_FILE)

    def _ensure_current_format(self, *, create: bool) -> None:
        """Migrate an older format, or create the schema if `create`. Raises LibraryError for a newer one."""
        stored_format = self._read_format() if self._has_database() else None
        if stored_format is None and not create:
            raise LibraryError(f"There is no library in {self.display_name}. Add a song to start one.")
        if stored_format not in (None, *FORMATS):
            raise LibraryError(
                f"The library in {self.display_name} has format {stored_format}, from a newer humdex. "
                f"This one reads up to format {FORMATS[-1]}. Upgrade humdex to open it."
            )
        if stored_format != FORMATS[-1]:
            self._upgrade_schema()

    def _has_database(self) -> bool:
        """Return whether the database file exists. Raises LibraryError if it was deleted or truncated.

        This must precede the first connection: SQLite treats an empty file as new, and deletes its WAL.
        """
        file = self.directory / CATALOGUE_FILE
        if file.exists():
            if file.stat().st_size >= _MIN_PAGE_BYTES:
                return True
            problem = "empty or truncated"
        elif Path(f"{file}-wal").exists() or any((self.directory / INDEX_DIRECTORY).glob("*.segment")):
            problem = "missing"
        else:
            return False
        raise LibraryError(
            f"Cannot use the library in {self.display_name}: {CATALOGUE_FILE} is {problem}. "
            "Restore it from a backup, or move the directory away to start a new library."
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise the block's SQLAlchemy errors as LibraryError or a subclass."""
        from sqlalchemy.exc import DBAPIError
        from sqlalchemy.exc import TimeoutError as PoolTimeoutError

        try:
            yield
        except DBAPIError as error:
            raise self._convert_error(error.orig) from error
        except PoolTimeoutError as error:
            message = f"Cannot use the library in {self.display_name}: all pooled connections are in use."
            raise OutageError(message) from error

    def _convert_error(self, error: BaseException | None) -> LibraryError:
        """Return the LibraryError that describes the driver's `error`."""
        error_type, cause = self._classify_error(error)
        return error_type(f"Cannot use the library in {self.display_name}: {cause}.")

    def _classify_error(self, error: BaseException | None) -> tuple[type[LibraryError], str]:
        """Return the exception type and the description of the cause for the driver's `error`."""
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return LibraryError, f"{CATALOGUE_FILE} is damaged ({error}). Restore it from a backup"
        # SQLite reports an exceeded quota, and no space for its shared memory, as I/O errors.
        if name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):
            return DiskFullError, f"the disk is full ({error})"
        if name.startswith("SQLITE_IOERR"):
            return LibraryError, f"the disk is full or failing ({error})"
        if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            return LibraryError, f"its directory and files must be writable ({error})"
        return OutageError if name.startswith("SQLITE_BUSY") else LibraryError, " ".join(str(error).split())

    def _read_format(self) -> str | None:
        """Return the stored Alembic revision, or None if the database has no schema."""
        if not self.execute_raw_query(self._pool.table_exists_sql, ["alembic_version"]):
            return None
        rows = self.execute_raw_query("SELECT version_num FROM alembic_version")
        return str(rows[0][0] if rows else None)

    def _upgrade_schema(self) -> None:
        """Create the schema, or migrate it to the current format."""
        from humdex.catalogue.schema_upgrade import upgrade_sqlite

        with self._translate_errors():
            try:
                upgrade_sqlite(self.directory / CATALOGUE_FILE)
            except self._pool.driver_error as error:
                raise self._convert_error(error) from error
        self.run_checkpoint()


def split_into_batches[Item](items: Iterable[Item]) -> Iterator[Sequence[Item]]:
    """Split `items` into batches of up to `ROWS_PER_STATEMENT`."""
    return batched(items, ROWS_PER_STATEMENT, strict=False)
