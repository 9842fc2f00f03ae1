"""The catalogue in a real PostgreSQL: migrations, the plan of a sync's range query, and pruning's SQL."""

import secrets
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import (
    BigInteger,
    Boolean,
    DefaultClause,
    Engine,
    Integer,
    MetaData,
    create_engine,
    event,
    false,
    select,
    update,
)
from support.recordings import count_statuses
from support.tunebook_checks import build_abc_tune

from humdex import Library
from humdex.catalogue.file_locations import list_locations
from humdex.catalogue.integrity import find_catalogue_problems
from humdex.catalogue.listing import list_songs
from humdex.catalogue.postgres import PostgresCatalogue
from humdex.catalogue.schema import file_locations
from humdex_services.jobs.connections import open_catalogue
from humdex_services.settings import Settings


@pytest.fixture
def catalogue(servers, tmp_path):
    with closing(
        PostgresCatalogue(servers.create_library()["catalogue_url"], tmp_path, create=True)
    ) as postgres_catalogue:
        yield postgres_catalogue


@pytest.fixture
def library(catalogue, monkeypatch):
    with Library(catalogue.directory) as library:
        monkeypatch.setattr(library._backend, "_open_catalogue", lambda create: catalogue)
        yield library


def test_listing_a_directory_uses_an_index(library, catalogue, music_directory):
    library.add(music_directory.write_file("a/book.abc", build_abc_tune(0)))
    statements = []

    def record_statement(connection, cursor, statement, parameters, *_):
        statements.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", record_statement)
    try:
        assert len(list_locations(catalogue, f"{music_directory.path}/")) == 1
    finally:
        event.remove(Engine, "before_cursor_execute", record_statement)
    statement, parameters = statements[0]
    with catalogue.open_connection() as connection:
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
        plan = "\n".join(connection.exec_driver_sql(f"EXPLAIN {statement}", parameters).scalars())
    assert "ix_places_within_prefix" in plan


def test_a_directory_longer_than_a_btree_entry_is_listed_exactly(library, catalogue, music_directory):
    library.add(music_directory.write_file("book.abc", build_abc_tune(0)))
    parent = f"/{secrets.token_hex(2000)}"
    with catalogue.begin_transaction() as transaction:
        transaction.connection.execute(
            update(file_locations).values(directory_prefix=f"{parent}/a/".encode())
        )
    assert [len(list_locations(catalogue, f"{parent}/{name}")) for name in ("", "a/", "b/")] == [1, 1, 0]


def test_pruning_restoring_and_removing(library, music_directory):
    for index in range(20):
        music_directory.write_file(f"copies/{index}.abc", build_abc_tune(9))
    music_directory.write_file("book.abc", build_abc_tune(0) + build_abc_tune(1))
    first_id = library.sync(music_directory.path).changes[0].id
    music_directory.write_file("book.abc", build_abc_tune(1))
    library.sync(prune=True)
    assert ([song.id for song in library.songs(pruned=True)], library.stats().songs) == ([first_id], 2)
    music_directory.write_file("book.abc", build_abc_tune(0) + build_abc_tune(1))
    assert count_statuses(library.sync()) == {"returned": 1, "unchanged": 21}
    library.remove(first_id)
    (music_directory.path / "book.abc").rename(music_directory.path / "moved.abc")
    assert count_statuses(library.sync()) == {"ignored": 1, "moved": 1, "unchanged": 20}
    assert library.remove_pruned().songs == ()


@pytest.mark.parametrize("format_number", [3, 4])
def test_a_released_catalogue_is_migrated(servers, tmp_path, format_number):
    shutil.unpack_archive(
        Path(__file__).parents[1] / f"library/released/catalogue-{format_number}.zip", tmp_path
    )
    settings, tables = Settings(library=tmp_path / "host", **servers.create_library()), MetaData()
    source = create_engine(f"sqlite:///{tmp_path}/library/catalogue.sqlite")
    target = create_engine(settings.catalogue_url.replace("postgresql:", "postgresql+psycopg:"))
    with source.connect() as reader, target.begin() as writer:
        tables.reflect(reader)
        for table in tables.sorted_tables:
            for column in table.c:
                column.type = BigInteger() if isinstance(column.type, Integer) else column.type.as_generic()
                if isinstance(column.type, Boolean) and column.server_default:  # SQLite's default is 0.
                    column.server_default = DefaultClause(false())
            table.create(writer)
            for row in reader.execute(select(table)).mappings():
                writer.execute(table.insert().values(**row))
    for engine in (source, target):
        engine.dispose()
    with closing(open_catalogue(settings)) as catalogue, Library(tmp_path / "library") as library:
        assert list_songs(catalogue, "", limit=None, offset=0) == library.songs()
        assert find_catalogue_problems(catalogue) == []
