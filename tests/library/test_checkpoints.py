"""No commit may overlap a checkpoint: that can corrupt the database in SQLite 3.7.0 to 3.51.2."""

import sqlite3
from contextlib import closing

import pytest

from humdex.catalogue.database import Catalogue


@pytest.fixture
def catalogue(tmp_path):
    with closing(Catalogue(tmp_path, create=True)) as catalogue:
        yield catalogue


def test_no_connection_can_write_during_a_checkpoint(tmp_path, monkeypatch):
    Catalogue(tmp_path, create=True).close()
    connect, write_outcomes = sqlite3.connect, []

    def attempt_write_at_checkpoint(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(tmp_path / "catalogue.sqlite", timeout=0)) as writer:
                try:
                    writer.execute("BEGIN IMMEDIATE")
                    write_outcomes.append("locked by the second writer")
                except sqlite3.OperationalError as error:
                    write_outcomes.append(error.sqlite_errorname)

    def connect_with_trace(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(attempt_write_at_checkpoint)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_trace)
    with closing(Catalogue(tmp_path)) as catalogue, catalogue.begin_transaction() as transaction:
        transaction.allocate_key()
    assert write_outcomes == ["SQLITE_BUSY"]


def test_a_checkpoint_is_skipped_while_another_connection_writes(catalogue):
    file = catalogue.directory / "catalogue.sqlite"
    with closing(sqlite3.connect(file, isolation_level=None)) as writer:
        writer.execute("UPDATE counters SET last_key = 7")
        expected_size_and_mtime = file.stat().st_size, file.stat().st_mtime_ns
        writer.execute("BEGIN IMMEDIATE")
        catalogue.run_checkpoint()
        assert (file.stat().st_size, file.stat().st_mtime_ns) == expected_size_and_mtime


def test_automatic_checkpoints_are_off(catalogue):
    assert catalogue.execute_raw_query("PRAGMA wal_autocheckpoint") == [(0,)]
    with catalogue.begin_transaction() as transaction:
        assert transaction.connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0


def test_writes_that_change_no_song_keep_the_wal_bounded(catalogue):
    for index in range(20):
        with catalogue.begin_transaction() as transaction:
            transaction.connection.exec_driver_sql(
                "INSERT INTO snapshots VALUES (?, 0, randomblob(1000000), '{}')", (str(index),)
            )
        assert (catalogue.directory / "catalogue.sqlite-wal").stat().st_size < 6 * 2**20
