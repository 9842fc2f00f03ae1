"""The work for each of many identical files does not grow with their number."""

from contextlib import contextmanager

import pytest
from sqlalchemy import Engine, event
from support.recordings import MusicDirectory, count_statuses
from support.ringtones import generate_ringtone

from humdex import Library

SMALL_COUNT = 60
LARGE_COUNT = 240


@contextmanager
def count_sqlite_steps():
    """Yield a list that gains an item for every 100 instructions that SQLite executes."""
    steps = []

    def install_handler(connection, *_):
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 100)

    event.listen(Engine, "engine_connect", install_handler)
    try:
        yield steps
    finally:
        event.remove(Engine, "engine_connect", install_handler)


def measure_steps(directory, text, copy_count, name_pattern):
    """Return the SQLite steps for adding `copy_count` copies, and for following their move."""
    for index in range(copy_count):
        MusicDirectory(directory / "music/old").write_file(name_pattern.format(index), text)
    with Library(directory / "library") as library:
        with count_sqlite_steps() as add_steps:
            assert count_statuses(library.sync(directory / "music")) == {"added": 1, "copied": copy_count - 1}
        (directory / "music/old").rename(directory / "music/new")
        with count_sqlite_steps() as move_steps:
            assert count_statuses(library.sync()) == {"moved": copy_count}
        [reference] = library.song(library.songs()[0].id).references
        assert len(reference.copies) == copy_count - 1
    return len(add_steps), len(move_steps)


@pytest.mark.parametrize("name_pattern", ["{}.rtttl", "{}/tune.rtttl"])
def test_adding_and_moving_copies_is_linear(tmp_path, monkeypatch, name_pattern):
    # Otherwise the number of commits, and with it the step count, depends on the machine's load.
    monkeypatch.setattr("humdex.ingest.pipeline._COMMIT_INTERVAL_S", 2)
    monkeypatch.setattr("humdex.catalogue.database._MAX_BATCH_DURATION_S", 60)
    small, large = (
        measure_steps(tmp_path / str(count), generate_ringtone(1), count, name_pattern)
        for count in (SMALL_COUNT, LARGE_COUNT)
    )
    for small_steps, large_steps in zip(small, large, strict=True):
        assert large_steps / LARGE_COUNT < 1.5 * small_steps / SMALL_COUNT


def test_add_recognises_each_of_many_copies_after_a_move(library, ringtones):
    for index in range(40):
        ringtones.write_tune(1, f"old/{index}.rtttl")
    library.add(ringtones.path)
    (ringtones.path / "old").rename(ringtones.path / "new")
    assert {result.change for result in library.add(ringtones.path)} == {"moved"}
