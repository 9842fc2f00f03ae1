"""A Hypothesis state machine: after random file operations, a synced library must equal a model."""

import hashlib
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from support.recordings import MusicDirectory, count_statuses, encode_hum, move_file, retag_file, touch_file

NAMES = st.sampled_from(
    [f"{directory}{name}.mp3" for directory in ("", "a/", "a/b/") for name in ("one", "two")]
)
SEEDS = st.integers(1, 4)
TITLES = st.sampled_from(["", "Allegro", "Interlude"])
SELECTORS = st.integers(0, 5)


@contextmanager
def deny_listing(directory):
    """Make `directory` unreadable, which `chmod 0` does not do for root."""
    scandir = os.scandir

    def scandir_or_raise(path="."):
        if str(path) == str(directory):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "scandir", scandir_or_raise)
        yield


class SyncStateMachine(RuleBasedStateMachine):
    """`files` maps each path to its seed and title tag, oldest first. `songs` maps each seed to its song."""

    def __init__(self, library, directory, *, shows_paths):
        super().__init__()
        self.library, self.music_directory, self.shows_paths = library, MusicDirectory(directory), shows_paths
        self.files, self.songs, self.pruned_seeds = {}, {}, set()
        self.write_recording("anchor.mp3", 0, "")  # A root without music prunes nothing.

    def select_file(self, selector):
        """Return the name of the file that `selector` indexes, or None. The anchor is never selected."""
        return [None, *sorted(set(self.files) - {"anchor.mp3"})][-1 - selector % len(self.files)]

    @rule(name=NAMES, seed=SEEDS, title=TITLES)
    def write_recording(self, name, seed, title):
        self.music_directory.write_recording(
            seed, name, **({"title": title, "artist": "The Larks"} if title else {})
        )
        self.files.pop(name, None)
        self.files[name] = seed, title

    @rule(selector=SELECTORS, destination=NAMES)
    def move_file(self, selector, destination):
        if name := self.select_file(selector):
            touch_file(move_file(self.music_directory.path / name, self.music_directory.path / destination))
            file_state = self.files.pop(name)
            self.files.pop(destination, None)
            self.files[destination] = file_state

    @rule(selector=SELECTORS, destination=NAMES)
    def copy_file(self, selector, destination):
        if name := self.select_file(selector):
            self.music_directory.write_file(destination, (self.music_directory.path / name).read_bytes())
            file_state = self.files[name]
            self.files.pop(destination, None)
            self.files[destination] = file_state

    @rule(selector=SELECTORS, title=TITLES.filter(bool))
    def retag_file(self, selector, title):
        if name := self.select_file(selector):
            retag_file(self.music_directory.path / name, title=title, artist="The Larks")
            self.files[name] = self.files.pop(name)[0], title

    @rule(selector=SELECTORS)
    def delete_file(self, selector):
        if name := self.select_file(selector):
            (self.music_directory.path / name).unlink()
            del self.files[name]

    @rule(selector=SELECTORS, is_edit=st.booleans())
    def add_user_data(self, selector, is_edit):
        if self.songs:
            seed = sorted(self.songs)[selector % len(self.songs)]
            song = self.songs[seed]
            if is_edit:
                song["edit"] = f"Mine {seed}", f"id-{seed}", {"seed": seed}
                title, external_id, metadata = song["edit"]
                self.library.edit(song["id"], title=title, external_id=external_id, metadata=metadata)
            else:
                self.library.keep_hum(song["id"], encode_hum(seed))
                song["hums"] = 1

    @rule(name=NAMES, seed=SEEDS, selector=SELECTORS, destination=NAMES)
    def rename_during_sync(self, name, seed, selector, destination):
        """Move a file after the scan and before any file is read. The write gives the sync one to read."""
        self.write_recording(name, seed, "")
        self.library.sync(
            self.music_directory.path,
            prune=True,
            progress=lambda done, total: done or self.move_file(selector, destination),
        )
        self.sync_and_check_recovery()

    @rule(name=st.sampled_from(["a", "a/b"]), is_unreadable=st.booleans())
    def hide_directory(self, name, is_unreadable):
        """Leave an empty directory, as an unmounted bind mount does, or rename it and deny access."""
        if not (directory := self.music_directory.path / name).is_dir():
            return
        hidden = directory.rename(self.music_directory.path / ("renamed" if is_unreadable else ".unmounted"))
        directory.mkdir()
        with deny_listing(hidden):
            report = self.library.sync(self.music_directory.path, prune=True)
        unreachable = [change.path for change in report.changes if change.status == "unreachable"]
        assert unreachable == [str(hidden)] * is_unreadable
        hidden.replace(directory)
        self.sync_and_check_recovery()

    @rule(selector=SELECTORS, fraction=st.sampled_from([0, 0.6, 1]), suffix=st.sampled_from([".mp3", ".tmp"]))
    def interrupt_write(self, selector, fraction, suffix):
        """Sync while only a `fraction` of a file is written, in place or under a temporary name."""
        if name := self.select_file(selector):
            content = (path := self.music_directory.path / name).read_bytes()
            path.unlink()
            partial_file = self.music_directory.write_file(
                Path(name).with_suffix(suffix), content[: int(fraction * len(content))]
            )
            self.library.sync(self.music_directory.path, prune=True)
            partial_file.unlink()
            self.music_directory.write_file(name, content)
            self.files[name] = self.files.pop(name)
            self.sync_and_check_recovery()

    @rule(prune=st.booleans())
    def sync_directory(self, prune):
        present_seeds = self.get_present_seeds()
        lost_seeds = set(self.songs) - present_seeds - self.pruned_seeds
        dry_run_counts = count_statuses(
            self.library.sync(self.music_directory.path, prune=prune, dry_run=True)
        )
        report = self.library.sync(self.music_directory.path, prune=prune)
        absent_status = "removed" if prune else "missing"
        for counts in (dry_run_counts, count_statuses(report)):
            assert counts.get("added", 0) == len(present_seeds - set(self.songs))
            assert sum(counts.values()) - counts.get(absent_status, 0) - counts.get("copy_gone", 0) == len(
                self.files
            )
        assert {change.id for change in report.changes if change.status == absent_status} == self.get_ids(
            lost_seeds
        )
        assert sum(change.kept_hums for change in report.changes) == sum(
            self.songs[s]["hums"] for s in lost_seeds
        )
        self.pruned_seeds = (self.pruned_seeds - present_seeds) | (lost_seeds if prune else set())
        self.check_library()

    def sync_and_check_recovery(self):
        """Sync after a disturbed sync, and delete only the pruned songs that it created."""
        self.library.sync(self.music_directory.path, prune=True)
        self.pruned_seeds = set(self.songs) - self.get_present_seeds()
        for song_id in {song.id for song in self.library.songs(pruned=True)} - self.get_ids(self.songs):
            self.library.remove(song_id)
        self.check_library()

    def check_library(self):
        present_seeds = self.get_present_seeds()
        self.register_new_songs()
        visible_seeds = set(self.songs) - self.pruned_seeds
        assert {song.id for song in self.library.songs()} == self.get_ids(visible_seeds)
        assert {song.id for song in self.library.songs(pruned=True)} == self.get_ids(self.pruned_seeds)
        assert {song.id for song in self.library.songs(lacking="file")} == self.get_ids(
            visible_seeds - present_seeds
        )
        for seed, expected in self.songs.items():
            song = self.library.song(expected["id"])
            assert sum(reference.is_kept_hum for reference in song.references) == expected["hums"]
            assert expected["edit"] in (None, (song.title, song.external_id, song.metadata))
            if seed in present_seeds:
                self.check_files(seed, song)

    def register_new_songs(self):
        """Record the id of each new song under the seed of the file that has its SHA-256."""
        seed_by_hash = {
            hashlib.sha256((self.music_directory.path / name).read_bytes()).hexdigest(): seed
            for name, (seed, _) in self.files.items()
        }
        for song_id in {song.id for song in self.library.songs()} - self.get_ids(self.songs):
            seed = seed_by_hash[self.library.song(song_id).references[0].sha256]
            assert seed not in self.songs
            self.songs[seed] = {"id": song_id, "hums": 0, "edit": None}

    def check_files(self, seed, song):
        titles = {name: title for name, (file_seed, title) in self.files.items() if file_seed == seed}
        [recording] = (reference for reference in song.references if not reference.is_kept_hum)
        if not self.songs[seed]["edit"]:
            tagged_titles = [title for title in titles.values() if title]
            assert song.title in (tagged_titles[-1:] or [Path(name).stem for name in titles])
        if self.shows_paths:
            assert {recording.path, *recording.copies} == {
                str(self.music_directory.path / name) for name in titles
            }
        else:
            assert (Path(recording.path).is_file(), recording.copies) == (True, ())

    def get_present_seeds(self):
        return {seed for seed, _ in self.files.values()}

    def get_ids(self, seeds):
        return {self.songs[seed]["id"] for seed in seeds}

    def teardown(self):
        try:
            self.sync_directory(prune=True)
        finally:
            self.empty_library()

    def empty_library(self):
        """Prune and purge every song. `remove` would leave tombstones, which affect the next example."""
        for name in self.files:
            (self.music_directory.path / name).unlink()
        self.music_directory.write_file("unreadable.mp3", b"")
        self.library.sync(self.music_directory.path, prune=True)
        self.library.remove_pruned()
        self.library.forget(self.music_directory.path)
        assert self.library.songs() == []


def run_sync_model(library, tmp_path_factory, *, examples, shows_paths):
    """Run `examples` sequences of 30 steps. `shows_paths` is whether `library` reports the source paths."""
    run_state_machine_as_test(
        lambda: SyncStateMachine(
            library, tmp_path_factory.mktemp("music").resolve(), shows_paths=shows_paths
        ),
        settings=settings(
            derandomize=True,
            deadline=None,
            max_examples=examples,
            stateful_step_count=30,
            suppress_health_check=list(HealthCheck),
        ),
    )
