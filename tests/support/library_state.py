"""Accessors for a library's songs, results and database."""

import sqlite3
from contextlib import closing


def list_statuses(results):
    return [result.status for result in results]


def list_titles(library, *arguments, **options):
    """Return the titles of `library.songs(*arguments, **options)`."""
    return [song.title for song in library.songs(*arguments, **options)]


def find_best_match(library, *arguments, **options):
    """Return the first result of `library.search(*arguments, **options)`."""
    return library.search(*arguments, **options).results[0]


def execute_sql(library_directory, statement, parameters=()):
    """Execute and commit `statement` directly on the SQLite catalogue in `library_directory`."""
    with closing(sqlite3.connect(library_directory / "catalogue.sqlite")) as connection, connection:
        connection.execute(statement, parameters)
