"""`add` and `sync` report the music that a directory walk cannot import."""

import errno
import os

import pytest

RTTTL = "Lantern:d=4,o=5,b=120:c,d,e,f,g,a,g,e,c,e,g,a,f,d,g,c"

pytestmark = pytest.mark.parametrize("command", ["add", "sync"])


@pytest.fixture(autouse=True)
def supported_file(music_directory):
    music_directory.write_file("tune.rtttl", RTTTL)


def get_output(result):
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("name", "reason"), [("waltz.mscz", "MuseScore files are not supported"), (".intro.mid", "is hidden")]
)
def test_skipped_music_is_reported(run_cli, music_directory, command, name, reason):
    music_directory.write_file(name, "content")
    output = get_output(run_cli(command, music_directory.path))
    assert f"Left out: {music_directory.path / name}" in output
    assert reason in output
    assert "1 left out" in output


def test_sidecar_and_system_files_are_not_reported(run_cli, music_directory, command):
    for name in ("tune.mscz", "._tune.mid", ".trashed-1-a.mp3", "cover.jpg", "notes.txt"):
        music_directory.write_file(name, "content")
    assert "left out" not in get_output(run_cli(command, music_directory.path)).lower()


@pytest.mark.parametrize(
    "denied_call", ["scandir", "stat"], ids=["no read permission", "no search permission"]
)
def test_unreadable_directory_is_reported(run_cli, music_directory, monkeypatch, command, denied_call):
    directory = music_directory.write_file("locked/a.rtttl", RTTTL).parent
    denied_prefix = str(directory) if denied_call == "scandir" else f"{directory}/"
    real_call = getattr(os, denied_call)

    def deny_access(path, **options):  # Root, as in a container, is not subject to a directory's mode.
        if str(path).startswith(denied_prefix):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        return real_call(path, **options)

    monkeypatch.setattr(os, denied_call, deny_access)
    lines = get_output(run_cli(command, music_directory.path, exit_code=1)).splitlines()
    assert any(f"{directory}: Cannot read" in line or f"Out of reach: {directory} " in line for line in lines)


def test_dangling_link_is_reported(run_cli, music_directory, command):
    (music_directory.path / "link.mp3").symlink_to("absent.mp3")
    assert "link.mp3" in get_output(run_cli(command, music_directory.path, exit_code=int(command == "add")))
