"""Migration backups, pool timeouts and `move`, on a real PostgreSQL and a real S3 server."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest
from services.stack import build_environment, run_program
from sqlalchemy import BigInteger, Integer, MetaData, NullPool, create_engine, select
from support.recordings import MusicDirectory, count_statuses
from support.tunebook_checks import build_abc_tune

from humdex import Library
from humdex.catalogue.database import Catalogue
from humdex.catalogue.guest_playback import record_playback
from humdex.catalogue.library_copy import copy_library
from humdex.catalogue.listing import count_songs
from humdex.catalogue.uploads import MissingObjectError, UploadStore
from humdex.core.errors import LibraryError, OutageError
from humdex_services.cluster.library_transfer import move_library
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.jobs.connections import open_catalogue
from humdex_services.settings import Settings


@pytest.fixture
def source_directory(tmp_path):
    """A library of format 3, with one upload."""
    shutil.unpack_archive(Path(__file__).parents[1] / "library/released/catalogue-3.zip", tmp_path)
    return tmp_path / "library"


@pytest.fixture
def old_settings(servers, source_directory, tmp_path):
    """The settings of a PostgreSQL catalogue of format 3."""
    settings, tables = Settings(library=tmp_path / "host", **servers.create_library()), MetaData()
    source = create_engine(f"sqlite:///{source_directory}/catalogue.sqlite", poolclass=NullPool)
    target_url = settings.catalogue_url.replace("postgresql:", "postgresql+psycopg:")
    with source.connect() as reader, create_engine(target_url, poolclass=NullPool).begin() as writer:
        tables.reflect(reader)
        for table in tables.sorted_tables:
            for column in table.c:
                column.type = BigInteger() if isinstance(column.type, Integer) else column.type.as_generic()
                column.autoincrement = False
            table.create(writer)
            for row in reader.execute(select(table)).mappings():
                writer.execute(table.insert().values(**row))
    return settings


def dump_schema(url, schema):
    """Return the columns, indexes, constraints and rows that a client with this `search_path` sees."""
    queries = [
        "SELECT table_name, column_name, data_type, is_nullable, column_default, collation_name "
        "FROM information_schema.columns WHERE table_schema = current_schema",
        "SELECT indexname, split_part(indexdef, 'USING', 2) FROM pg_indexes "
        "WHERE schemaname = current_schema",
        "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint "
        "WHERE connamespace = current_schema::regnamespace",
    ]
    with psycopg.connect(f"{url}?options=-csearch_path%3D{schema}") as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        queries += [f"SELECT * FROM {name}" for (name,) in sorted(tables)]
        return [sorted(connection.execute(query), key=repr) for query in queries]


def test_concurrent_openers_copy_an_old_catalogue_to_one_backup_schema(old_settings, caplog):
    url = old_settings.catalogue_url
    expected_dump = dump_schema(url, "public")
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: open_catalogue(old_settings).close(), range(3)))
    [backup_schema] = re.findall(r"schema (humdex_format_3_\w+)", caplog.text)
    assert dump_schema(url, backup_schema) == expected_dump != dump_schema(url, "public")


def test_an_exhausted_pool_is_an_outage(servers, tmp_path, monkeypatch):
    settings = Settings(library=tmp_path, **servers.create_library())
    with closing(open_catalogue(settings, create=True)) as catalogue, ExitStack() as connections:
        pool = connections.enter_context(catalogue.open_connection()).engine.pool
        monkeypatch.setattr(pool, "_timeout", 0.01)
        for _ in range(pool.size() + pool._max_overflow - 1):
            connections.enter_context(catalogue.open_connection())
        with pytest.raises(OutageError, match="all pooled connections are in use"):
            catalogue.get_revision()


@pytest.fixture
def cluster_options(servers, source_directory):
    """The settings of a cluster into which the source library has been moved."""
    options = servers.create_library()
    assert move_library(Settings(library=source_directory, **options), to_cluster=True).upload_count == 1
    return options


@pytest.mark.parametrize("typo", [("//humdex/", "//humdx/"), ("/library_", "/libary_")])
def test_a_mistyped_store_url_is_refused_and_creates_nothing(cluster_options, tmp_path, typo):
    options = cluster_options | {"store_url": cluster_options["store_url"].replace(*typo)}
    environment = build_environment(library=tmp_path / "target", **options)
    process = run_program("humdex-server", "move", "to-folder", env=environment)
    assert process.returncode == 1
    assert f"no humdex library in the store {options['store_url']}" in process.stderr
    assert not (tmp_path / "target").exists()


def test_the_store_of_another_library_copies_no_song_and_can_be_corrected(cluster_options, tmp_path):
    settings = Settings(library=tmp_path / "target", **cluster_options)
    wrong_settings = replace(settings, store_url="s3://humdex/other")
    ObjectStore(wrong_settings).write_marker()
    with pytest.raises(LibraryError, match="lacks 1 of its 1 uploaded files"):
        move_library(wrong_settings, to_cluster=False)
    assert move_library(settings, to_cluster=False).upload_count == 1


def test_a_missing_upload_is_moved_to_a_cluster_only_on_request(servers, source_directory):
    [upload_file] = source_directory.glob("uploads/*/*")
    upload_file.unlink()
    options = servers.create_library()
    with pytest.raises(LibraryError, match="--allow-missing-uploads"):
        move_library(Settings(library=source_directory, **options), to_cluster=True)
    environment = build_environment(library=source_directory, **options)
    process = run_program("humdex-server", "move", "to-cluster", "--allow-missing-uploads", env=environment)
    assert process.returncode == 0
    assert f"{upload_file.name} was missing" in process.stderr


def test_a_missing_target_bucket_is_not_reported_as_a_lost_upload(source_directory, tmp_path):
    class UploadsWithoutBucket(UploadStore):
        def write_file(self, upload_id, name, stream):
            raise MissingObjectError("NoSuchBucket")

    with (
        closing(Catalogue(source_directory)) as source,
        closing(Catalogue(tmp_path / "target", create=True)) as target,
    ):
        with pytest.raises(LibraryError, match="NoSuchBucket"):
            copy_library(UploadStore(source), UploadsWithoutBucket(target))
        assert count_songs(target) == 0


def test_pruned_and_removed_songs_move_to_a_cluster_and_back_to_the_emptied_library(servers, tmp_path):
    music_directory, settings = (
        MusicDirectory(tmp_path / "music"),
        Settings(library=tmp_path / "library", **servers.create_library()),
    )
    paths = [music_directory.write_file(f"{seed}.abc", build_abc_tune(seed)) for seed in range(3)]
    with Library(settings.library) as library, closing(Catalogue(settings.library, create=True)) as catalogue:
        removed, pruned, remaining = (change.id for change in library.sync(music_directory.path).changes)
        library.remove(removed)
        paths[1].unlink()
        library.sync(prune=True)
        record_playback(catalogue, "hash", range(5), max_played_s=5)
    move_library(settings, to_cluster=True)
    with Library(settings.library) as library:
        library.remove(remaining)
        library.remove_pruned()
    move_library(settings, to_cluster=False)
    with Library(settings.library) as library, closing(Catalogue(settings.library)) as catalogue:
        assert count_statuses(library.sync()) == {"unchanged": 1}
        assert [song.id for song in library.songs(pruned=True)] == [pruned]
        assert not record_playback(catalogue, "hash", range(5, 6), max_played_s=5)
