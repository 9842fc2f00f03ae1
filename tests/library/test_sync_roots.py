"""The stored list of sync roots, under concurrent updates and behind symbolic links."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from humdex import Library
from humdex.sync import watcher


@pytest.fixture
def other_library(library):
    with Library(library.folder) as second_instance:
        yield second_instance


@pytest.fixture
def fast_watcher(monkeypatch):
    monkeypatch.setattr(watcher, "_MIN_POLL_INTERVAL_S", 0.01)
    monkeypatch.setattr(watcher, "_POLL_INTERVAL_PER_SCAN_TIME", 0)


@pytest.fixture
def link(library, ringtones, tmp_path):
    """A symbolic link to the directory `old`, synced through the link."""
    ringtones.write_tune(1, "old/a.rtttl")
    ringtones.write_tune(2, "old/draft.rtttl")
    (link_path := tmp_path / "link").symlink_to(ringtones.path / "old")
    library.sync(link_path, exclude=["draft*"])
    return link_path


def retarget_link(link):
    new_target = link.resolve().rename(link.resolve().with_name("new"))
    link.unlink()
    link.symlink_to(new_target)
    return new_target


def list_change_statuses(report):
    return [change.status for change in report.changes]


def test_forget_during_a_sync_is_kept(library, other_library, ringtones):
    ringtones.write_tune(1, "a.rtttl")
    library.sync(ringtones.path, progress=lambda done, total: done or other_library.forget(ringtones.path))
    assert library.folders() == []


def test_exclude_during_a_sync_is_kept(library, other_library, ringtones):
    ringtones.write_tune(1, "a.rtttl")
    library.sync(ringtones.path, progress=lambda done, total: done or other_library.sync(exclude=["draft*"]))
    ringtones.write_tune(2, "draft.rtttl")
    assert list_change_statuses(library.sync()) == []


@pytest.mark.usefixtures("fast_watcher")
def test_watch_ends_when_its_root_is_forgotten(library, other_library, ringtones):
    ringtones.write_tune(1, "a.rtttl")
    next(reports := library.watch(ringtones.path))
    other_library.forget(ringtones.path)
    ringtones.write_tune(2, "b.rtttl")
    assert next(reports, None) is None
    assert (library.folders(), len(library.songs())) == ([], 1)


@pytest.mark.usefixtures("fast_watcher")
def test_watch_applies_patterns_that_another_process_set(library, other_library, ringtones):
    ringtones.write_tune(1, "a.rtttl")
    next(reports := library.watch(ringtones.path, exclude=["b*"]))
    other_library.sync(exclude=["c*"])
    expected_path = ringtones.write_tune(2, "b.rtttl")
    ringtones.write_tune(3, "c.rtttl")
    ringtones.write_tune(4, "d.rtttl")
    assert [change.path for change in next(reports).changes][:-1] == [str(expected_path)]


def test_concurrent_forgets_are_all_kept(library, tmp_path):
    directories = [tmp_path / f"root{index}" for index in range(24)]
    for directory in directories:
        directory.mkdir()
    library.sync(directories)
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(library.forget, directories))
    assert library.folders() == []


def test_obsolete_fields_of_a_root_are_ignored(library, ringtones):
    ringtones.write_tune(1, "draft.rtttl")
    entry = {
        "path": str(ringtones.path),
        "exclude": ["draft*"],
        "mounts": ["/"],
        "broken": {},
        "lost_since": {},
    }
    library.folder.mkdir(exist_ok=True)
    (library.folder / "folders.json").write_text(json.dumps([entry]))
    assert list_change_statuses(library.sync()) == []


def test_sync_follows_a_link_to_its_new_target(library, link):
    new_target = retarget_link(link)
    assert list_change_statuses(library.sync()) == ["moved"]
    assert library.folders() == [new_target]
    assert list_change_statuses(library.sync(prune=True)) == []


def test_root_stays_when_its_link_is_deleted(library, link):
    target = link.resolve()
    link.unlink()
    assert (library.folders(), library.sync().unchanged) == ([target], 1)


def test_forgetting_a_link_forgets_its_former_targets(library, link):
    retarget_link(link)
    library.sync()
    library.forget(link)
    link.unlink()
    assert library.folders() == []
