"""Creating a catalogue in the current format, or backing up an older one and migrating it."""

import logging
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import Connection, MetaData, insert, inspect, select, text
from sqlalchemy.schema import CreateSchema

from humdex.catalogue.connections import ACQUIRE_WRITE_LOCK_SQL, SqlitePool
from humdex.catalogue.schema import counters, metadata

_ADVISORY_LOCK_KEY = int.from_bytes(b"humdex")

# Without a configured handler, Python prints warnings to stderr.
_log = logging.getLogger(__name__)


def upgrade_sqlite(file: Path) -> None:
    """Create or migrate the catalogue `file`. An older format is first copied to a backup beside it.

    A new catalogue is built under another name, so that an empty one can only be a damaged one.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary_file = file.with_name(f"{file.name}.draft")
    with FileLock(file.with_name(f"{file.name}.lock")):
        if file.exists():
            _migrate_file(file)
            return
        _migrate_file(temporary_file)
        temporary_file.replace(file)


def upgrade_postgres(connection: Connection) -> None:
    """Create or migrate the catalogue. An older format is first copied to a backup schema.

    One transaction does both, so a failure leaves neither. The backup is in the database because
    the host that happens to migrate may have no persistent disk.
    """
    with connection.begin():
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK_KEY})"))
        backup_schema = None
        if old_format := _read_outdated_format(connection):
            # The write lock keeps any commit from falling between backup and migration.
            connection.execute(text(ACQUIRE_WRITE_LOCK_SQL))
            backup_schema = f"humdex_format_{old_format}_{datetime.now(UTC):%Y%m%d_%H%M%S}"
            _copy_tables(connection, backup_schema)
        _run_migrations(connection)
    if old_format:
        _report_backup(old_format, f"the PostgreSQL schema {backup_schema}")


def _migrate_file(file: Path) -> None:
    """Back up and migrate the SQLite `file` in one transaction, or create it with the current schema."""
    with closing(SqlitePool(file)) as pool, pool.engine.connect() as connection:
        # With foreign keys on, a migration that rebuilds a table would delete its children.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        # The driver opens no transaction for DDL, and a kill must not leave half a schema.
        # The write lock also keeps any commit from falling between backup and migration.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        old_format = _read_outdated_format(connection)
        backup_file = Path(f"{file}.format-{old_format}.{datetime.now(UTC):%Y%m%d-%H%M%S}.backup")
        try:
            if old_format:
                _copy_database(pool, file, backup_file)
            _run_migrations(connection)
            connection.commit()
        except Exception:
            # The migration is rolled back. Repeated attempts must not fill the disk with backups.
            backup_file.unlink(missing_ok=True)
            raise
        if old_format:
            _report_backup(old_format, str(backup_file))
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")


def _copy_database(pool: SqlitePool, file: Path, backup_file: Path) -> None:
    """Copy the committed content of `file` and its WAL to `backup_file`, which appears only when complete."""
    temporary_file = Path(f"{file}.backup.tmp")
    try:
        temporary_file.write_bytes(b"")
        shutil.copymode(file, temporary_file)
        with pool.borrow_connection() as source, closing(sqlite3.connect(temporary_file)) as target:
            target.execute("PRAGMA synchronous = FULL")
            source.backup(target)
        temporary_file.replace(backup_file)
    finally:
        temporary_file.unlink(missing_ok=True)


def _copy_tables(connection: Connection, target_schema: str) -> None:
    """Copy the current schema's tables, with their rows, indexes and constraints, to `target_schema`."""
    source, target = MetaData(), MetaData()
    source.reflect(connection)
    connection.execute(CreateSchema(target_schema))
    for table in source.sorted_tables:
        table_copy = table.to_metadata(target, schema=target_schema)
        table_copy.create(connection)
        connection.execute(insert(table_copy).from_select(table.c.keys(), select(table)))


def _report_backup(old_format: str, location: str) -> None:
    """Log that the catalogue was migrated from `old_format`, and that its backup is at `location`."""
    _log.warning(
        "Migrated the catalogue from format %s. A backup, which the previous humdex can open, is in %s",
        old_format,
        location,
    )


def _read_outdated_format(connection: Connection) -> str | None:
    """Return the stored format, or None if the database is empty or needs no migration."""
    stored_format = MigrationContext.configure(connection).get_current_revision()
    current_format = ScriptDirectory.from_config(_create_config(connection)).get_current_head()
    return None if stored_format == current_format else stored_format


def _run_migrations(connection: Connection) -> None:
    """Upgrade the schema to the newest revision, or create it if the database is empty."""
    config = _create_config(connection)
    if inspect(connection).has_table("alembic_version"):
        command.upgrade(config, "head")
    else:
        metadata.create_all(connection)
        connection.execute(counters.insert().values(revision=0, last_key=0))
        command.stamp(config, "head")


def _create_config(connection: Connection) -> Config:
    """Return the Alembic configuration that runs the migrations on `connection`."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "humdex.catalogue:migrations")
    return config
