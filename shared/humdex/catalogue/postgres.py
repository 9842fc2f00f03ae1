"""A catalogue in PostgreSQL, which several hosts share. Needs the `cluster` extra."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, override

from sqlalchemy import URL, Connection, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError

from humdex.catalogue.connections import ConnectionPool
from humdex.catalogue.database import Catalogue, Transaction
from humdex.core.errors import DiskFullError, LibraryError, OutageError

_POOL_SIZE = 2  # Small, because every process has a pool and PostgreSQL allows 100 connections by default.
# These detect an unreachable host within about one job lease. TCP's defaults take many minutes.
_CONNECT_OPTIONS = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 15}
# Without it, a host that hangs in a transaction blocks all other writers.
_SET_IDLE_TIMEOUT = text("SET LOCAL idle_in_transaction_session_timeout = '60s'")
_SQLSTATE_DISK_FULL = "53100"
_SQLSTATE_READ_ONLY = "25006"  # Occurs during a failover.
_SQLSTATE_IDLE_TIMEOUT = "25P03"


class _PostgresPool:
    """The `ConnectionPool` for the database at `url`. Raw SQL shares SQLAlchemy's pool."""

    placeholder = "%s"
    table_exists_sql = "SELECT 1 WHERE to_regclass(?) IS NOT NULL"

    def __init__(self, url: URL) -> None:
        options = {name: value for name, value in _CONNECT_OPTIONS.items() if name not in url.query}
        self.engine = create_engine(
            url, connect_args=options, pool_size=_POOL_SIZE, pool_pre_ping=True, hide_parameters=True
        )
        self.driver_error: type[Exception] = self.engine.dialect.loaded_dbapi.Error

    def borrow_connection(self) -> AbstractContextManager[Any]:
        return closing(self.engine.raw_connection())

    def is_checkpoint_due(self) -> bool:
        return False

    def run_checkpoint(self) -> None:
        """Do nothing, because PostgreSQL runs its own checkpoints."""

    def close(self) -> None:
        self.engine.dispose()


class PostgresCatalogue(Catalogue):
    """The catalogue at `url`. `directory` holds only this host's files. No message contains the password."""

    def __init__(self, url: str, directory: Path, *, create: bool = False) -> None:
        self._url = _parse_url(url)
        super().__init__(directory, create=create)

    @property
    @override
    def display_name(self) -> str:
        url = URL.create("postgresql", host=self._url.host, port=self._url.port, database=self._url.database)
        return url.render_as_string()

    @contextmanager
    @override
    def begin_snapshot_read(self) -> Iterator[Connection]:
        with self.open_connection() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    @override
    def execute_raw_query(self, sql: str, parameters: Sequence[int | str] = ()) -> Sequence[Sequence[Any]]:
        with self._translate_errors():  # The connection comes from SQLAlchemy's pool, which can time out.
            return super().execute_raw_query(sql, parameters)

    @contextmanager
    @override
    def begin_transaction(self) -> Iterator[Transaction]:
        with super().begin_transaction() as transaction:
            transaction.connection.execute(_SET_IDLE_TIMEOUT)
            yield transaction

    @override
    def get_size_bytes(self) -> int:
        with self.open_connection() as connection:
            return int(connection.execute(text("SELECT pg_database_size(current_database())")).scalar_one())

    @override
    def _create_pool(self) -> ConnectionPool:
        return _PostgresPool(self._url)

    @override
    def _has_database(self) -> bool:
        return True

    @override
    def _classify_error(self, error: BaseException | None) -> tuple[type[LibraryError], str]:
        sqlstate, cause = getattr(error, "sqlstate", None), " ".join(str(error).split())
        if sqlstate == _SQLSTATE_DISK_FULL:
            return DiskFullError, cause
        is_operational = isinstance(error, self._pool.engine.dialect.loaded_dbapi.OperationalError)
        is_outage = is_operational or sqlstate in (_SQLSTATE_READ_ONLY, _SQLSTATE_IDLE_TIMEOUT)
        return OutageError if is_outage else LibraryError, cause

    @override
    def _upgrade_schema(self) -> None:
        from humdex.catalogue.schema_upgrade import upgrade_postgres

        with self.open_connection() as connection:
            upgrade_postgres(connection)


def _parse_url(url_text: str) -> URL:
    """Return `url_text` as a URL for psycopg. Raises LibraryError, without quoting it, if it is invalid."""
    try:
        url = make_url(url_text)
    except ArgumentError, ValueError:
        url = None
    # After an unescaped @, the rest of a password would be parsed as the host, which messages contain.
    if not url or url.get_backend_name() not in ("postgres", "postgresql") or url_text.count("@") > 1:
        raise LibraryError(
            "The catalogue's URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with %40 for an @ in the user or the password."
        )
    return url.set(drivername="postgresql+psycopg")
