"""A file of many tunes is stored in linear time, and in batches."""

import itertools
import sqlite3
import time
from functools import partial
from types import SimpleNamespace

import pytest
from sqlalchemy import Engine, event
from support.library_state import list_statuses
from support.ringtones import generate_ringtone

from humdex import Library
from humdex.catalogue import database as catalogue


def write_tunebook(ringtones, seeds, note_count=12):
    return ringtones.write_file(
        "book.rtttl", "".join(generate_ringtone(seed, f"Tune {seed}", note_count) for seed in seeds)
    )


def shorten_batches(monkeypatch, on_pause):
    """Advance the catalogue's clock by 20 ms per reading, and call `on_pause` between batches."""
    ticks = itertools.count(step=0.02)
    clock = SimpleNamespace(monotonic=lambda: next(ticks), sleep=on_pause, time_ns=time.time_ns)
    monkeypatch.setattr(catalogue, "time", clock)


@pytest.fixture
def count_steps():
    """A function that runs an operation and returns its SQLite instruction count, in hundreds."""
    ticks = []

    def install_handler(connection, _):
        if isinstance(connection, sqlite3.Connection):
            connection.set_progress_handler(lambda: ticks.append(None), 100)

    def count_operation_steps(operation):
        ticks.clear()
        operation()
        return len(ticks)

    event.listen(Engine, "connect", install_handler)
    yield count_operation_steps
    event.remove(Engine, "connect", install_handler)


@pytest.mark.parametrize("title", [None, "One song"])
def test_sqlite_steps_grow_linearly_with_the_tune_count(tmp_path, ringtones, count_steps, title):
    def measure_steps(tune_count):
        step_counts = []
        with Library(tmp_path / str(tune_count)) as library:
            # The first import, then one more tune, then every tune extended.
            for seed_count, note_count in ((tune_count, 12), (tune_count + 1, 12), (tune_count, 14)):
                path = write_tunebook(ringtones, range(seed_count), note_count)
                step_counts.append(count_steps(partial(library.add, path, title=title)))
        return step_counts

    for small_steps, large_steps in zip(measure_steps(100), measure_steps(400), strict=True):
        assert large_steps < 5 * small_steps


def test_another_writer_runs_between_batches_and_nothing_is_stored_twice(library, ringtones, monkeypatch):
    path = write_tunebook(ringtones, range(60))
    stored_counts = []

    def write_concurrently(_):
        if not stored_counts:
            with Library(library.folder) as other_library:
                stored_counts.append(len(other_library.songs()))
                other_library.remove(other_library.songs()[0].id)
                other_library.add(path)

    shorten_batches(monkeypatch, write_concurrently)
    results = library.add(path)
    assert 0 < stored_counts[0] < 60
    [stored_count] = stored_counts
    assert list_statuses(results) == ["added"] * stored_count + ["skipped"] * (60 - stored_count)
    assert (library.stats().songs, library.stats().references) == (60, 60)


def test_extract_again_writes_in_batches(library, ringtones, monkeypatch):
    *_, last = library.add(write_tunebook(ringtones, range(30)))
    shorten_batches(monkeypatch, lambda _: library.remove(last.id))
    assert [result.status for result in library.extract_again()] == ["extracted"] * 29 + ["skipped"]


def test_a_tune_with_a_generic_title_is_recognised_when_its_file_grows(library, ringtones):
    library.add(ringtones.write_file("show.rtttl", generate_ringtone(1, "Theme")))
    results = library.add(
        ringtones.write_file("show.rtttl", generate_ringtone(1, "Theme") + generate_ringtone(2, "Other"))
    )
    assert [(result.status, result.title) for result in results] == [("skipped", "Theme"), ("added", "Other")]
