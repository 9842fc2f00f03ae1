"""The identity under which a client's files are known to a server."""

import hashlib
from pathlib import Path

import pytest

from humdex_client.remote import file_ids


@pytest.fixture
def compute_ids(monkeypatch, tmp_path):
    """A function that computes a file ID and a directory prefix as a new process on a machine would."""

    def clear_caches():
        for function in vars(file_ids).values():
            getattr(function, "cache_clear", lambda: None)()

    def compute_in_new_process(host_name, machine_id="first"):
        monkeypatch.setattr("platform.node", lambda: host_name)
        (machine_id_file := tmp_path / "machine-id").write_text(machine_id)
        monkeypatch.setattr(file_ids, "_MACHINE_ID_FILE", machine_id_file, raising=False)
        clear_caches()
        return file_ids.compute_file_id("/music", "a.mp3"), file_ids.compute_directory_prefix(Path("/music"))

    yield compute_in_new_process
    clear_caches()


def compute_digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def test_ids_are_stable_across_host_name_changes(compute_ids):
    assert compute_ids("laptop") == compute_ids("laptop-2.local")


def test_ids_are_derived_from_the_initial_host_name(compute_ids):
    prefixes = (compute_digest(text)[:12] + "/" for text in ("laptop", "laptop:/", "laptop:/:music"))
    assert compute_ids("laptop") == (
        compute_digest("laptop:/music") + compute_digest("a.mp3"),
        "".join(prefixes),
    )


def test_machines_that_share_a_home_directory_have_distinct_ids(compute_ids):
    assert set(compute_ids("laptop")).isdisjoint(compute_ids("desktop", machine_id="second"))


def test_unwritable_data_directory_falls_back_to_the_host_name(compute_ids, monkeypatch, tmp_path):
    expected = compute_ids("laptop")
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    assert compute_ids("laptop") == expected
