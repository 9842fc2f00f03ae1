"""Isolates every test from the user's library and settings, and schedules the tests on xdist's workers."""

import gc
import os
from pathlib import Path

import pytest
from services.fork_server import ForkedCommand
from services.stack import ServerStack
from support.recordings import MusicDirectory

_TESTS_DIRECTORY = Path(__file__).parent
_WEB_DIRECTORY = _TESTS_DIRECTORY / "web"
# Slowest first, so that no worker starts a long file while the others are about to finish.
_DIRECTORY_ORDER = ("web", "services", "training", "audio", "library", "client")
_MAX_NICENESS = 19
_GC_THRESHOLD = 50_000  # Allocations between collections. The default makes imports 25% slower.


def pytest_configure():
    gc.set_threshold(_GC_THRESHOLD)
    ServerStack.default_command_class = ForkedCommand


def pytest_collection_modifyitems(items):
    """Keep each file on one worker, and all the web tests on one, since they share expensive fixtures."""
    directory_ranks = {_TESTS_DIRECTORY / name: rank for rank, name in enumerate(_DIRECTORY_ORDER)}
    items.sort(key=lambda item: directory_ranks.get(item.path.parent, len(directory_ranks)))
    for item in items:
        group_path = _WEB_DIRECTORY if item.path.parent == _WEB_DIRECTORY else item.path
        item.add_marker(pytest.mark.xdist_group(os.path.relpath(group_path, _TESTS_DIRECTORY)))


def pytest_runtest_setup(item):
    """Run all but the web tests at the lowest priority.

    The browser records in real time, so other workers must not starve it. At one priority, they cannot starve
    an ingestion worker either, which lowers its own.
    """
    if item.path.parent != _WEB_DIRECTORY and hasattr(os, "nice"):
        os.nice(_MAX_NICENESS)


def pytest_collection_finish():
    gc.freeze()  # Later collections then skip the imported modules.


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """A temporary HOME and no HUMDEX_ variable. Session-scoped, so that it covers shared fixtures too."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("HUMDEX_", "XDG_")) or name in ("FORCE_COLOR", "TTY_COMPATIBLE", "COLUMNS"):
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def private_data_directory(private_environment, tmp_path_factory, monkeypatch):
    """A separate default library for each test."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))


@pytest.fixture
def music_directory(tmp_path):
    return MusicDirectory(tmp_path.resolve() / "music_directory")
