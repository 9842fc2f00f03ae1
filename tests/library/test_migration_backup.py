"""A SQLite catalogue is backed up before it is migrated."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command

from humdex.catalogue.database import Catalogue
from humdex.core.errors import DiskFullError


@pytest.fixture
def old_directory(tmp_path):
    """A library of format 3, whose last commits are only in its WAL."""
    shutil.unpack_archive(Path(__file__).with_name("released") / "catalogue-3.zip", tmp_path)
    return tmp_path / "library"


@pytest.fixture
def old_dump(old_directory, tmp_path):
    return dump_database(shutil.copytree(old_directory, tmp_path / "copy") / "catalogue.sqlite")


def dump_database(file):
    with closing(sqlite3.connect(file)) as connection:
        return [*connection.execute("PRAGMA journal_mode"), *connection.iterdump()]


def list_backups(directory):
    return sorted(directory.glob("*.backup*"))


def test_the_backup_is_the_whole_old_catalogue_in_one_file(old_directory, old_dump):
    Catalogue(old_directory).close()
    [backup_file] = list_backups(old_directory)
    assert dump_database(backup_file) == old_dump != dump_database(old_directory / "catalogue.sqlite")


def test_the_backup_has_the_permissions_of_the_catalogue(old_directory):
    (old_directory / "catalogue.sqlite").chmod(0o600)
    Catalogue(old_directory).close()
    assert [file.stat().st_mode & 0o777 for file in list_backups(old_directory)] == [0o600]


def test_a_command_prints_the_backup_path_to_stderr(old_directory):
    arguments = [Path(sys.executable).with_name("humdex"), "list", "--json", "--library", old_directory]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    [backup_file] = list_backups(old_directory)
    assert str(backup_file) in process.stderr
    assert "backup" not in process.stdout


def test_concurrent_openers_make_one_backup(old_directory, old_dump, caplog):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: Catalogue(old_directory).close(), range(4)))
    assert [dump_database(file) for file in list_backups(old_directory)] == [old_dump]
    assert caplog.text.count("A backup") == 1


def test_a_new_catalogue_has_no_backup(tmp_path):
    Catalogue(tmp_path, create=True).close()
    assert list_backups(tmp_path) == []


def test_nothing_is_migrated_without_space_for_the_backup(old_directory, old_dump, monkeypatch):
    connect = sqlite3.connect

    def connect_with_quota(file, **options):
        connection = connect(file, **options)
        if "backup" in Path(file).name:
            connection.execute("PRAGMA max_page_count = 2")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_quota)
    with pytest.raises(DiskFullError, match="disk is full"):
        Catalogue(old_directory)
    assert dump_database(old_directory / "catalogue.sqlite") == old_dump
    assert list_backups(old_directory) == []


def test_a_failed_migration_is_rolled_back_and_leaves_no_backup(old_directory, old_dump, monkeypatch):
    upgrade = command.upgrade

    def upgrade_then_fail(*arguments):
        upgrade(*arguments)
        raise RuntimeError("injected")

    monkeypatch.setattr(command, "upgrade", upgrade_then_fail)
    with pytest.raises(RuntimeError, match="injected"):
        Catalogue(old_directory)
    assert dump_database(old_directory / "catalogue.sqlite") == old_dump
    assert list_backups(old_directory) == []
