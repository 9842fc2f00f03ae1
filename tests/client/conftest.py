"""Fixtures: a library of three random ring tones, and command runners."""

import json
import shutil
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from support.melodies import build_legato_notes

from humdex import Library
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.ingest.tunes import read_tunes
from humdex_client.main import cli


@pytest.fixture(scope="session")
def tunes_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tunes")
    rng = np.random.default_rng(1)
    for title in ("Alpha", "Bravo", "Charlie"):
        notes = ",".join(rng.choice(["4", "8"]) + rng.choice(list("cdefgab")) for _ in range(32))
        (directory / f"{title}.rtttl").write_text(f"{title}:d=4,o=5,b=110:{notes}\n")
    return directory


@pytest.fixture(scope="session")
def hum_samples(tunes_directory):
    """A hum of Bravo, at 16 kHz."""
    notes = read_tunes(tunes_directory / "Bravo.rtttl", None)[0].lines[0].melody
    return synthesize_hum(notes, transpose=-20, tempo_ratio=1.1)


@pytest.fixture(scope="session")
def unknown_hum_samples():
    """A hum of a melody that is not in the library, at 16 kHz."""
    return synthesize_hum(build_legato_notes([50, 61, 48, 56, 62, 49, 57, 51] * 2, [0.4] * 16))


@pytest.fixture
def hum_path(hum_samples, tmp_path):
    path = tmp_path / "hum.wav"
    path.write_bytes(encode_wav(hum_samples, 16000))
    return path


@pytest.fixture
def silence_path(tmp_path):
    path = tmp_path / "silence.wav"
    path.write_bytes(encode_wav(np.zeros(80000, np.float32), 16000))
    return path


@pytest.fixture(scope="session")
def template_library(tunes_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("library")
    with Library(directory) as library:
        library.add(tunes_directory)
    return directory


@pytest.fixture
def library(template_library, tmp_path, monkeypatch):
    """The directory of a copy of the library, which HUMDEX_LIBRARY names."""
    directory = shutil.copytree(template_library, tmp_path / "library")
    monkeypatch.setenv("HUMDEX_LIBRARY", str(directory))
    return directory


@pytest.fixture
def run_cli():
    """A function that runs `humdex` in this process, asserts its exit code and returns Click's result."""

    def run_command(*arguments, exit_code=0, stdin=None):
        # With `color`, Click strips no escape codes, as on a terminal.
        result = CliRunner().invoke(
            cli, list(map(str, arguments)), input=stdin, catch_exceptions=False, color=True
        )
        assert result.exit_code == exit_code, result.output
        return result

    return run_command


@pytest.fixture
def run_json(run_cli):
    """A function that runs `humdex` with `--json` and returns the parsed records."""

    def run_command(*arguments, **options):
        stdout = run_cli(*arguments, "--json", **options).stdout
        return [json.loads(line) for line in stdout.splitlines()]

    return run_command


@pytest.fixture
def alpha_id(run_json, library):
    [song] = run_json("list", "alpha")
    return song["id"]


@pytest.fixture
def bravo_id(run_json, library):
    [song] = run_json("list", "bravo")
    return song["id"]


@pytest.fixture
def played_pcm(monkeypatch):
    """Replace the output device, and return the buffer that receives its 32 kHz, 16-bit mono samples."""
    pcm = bytearray()

    def open_stream(*, samplerate, channels, dtype):
        assert (samplerate, channels, dtype) == (32000, 1, "int16")
        return nullcontext(SimpleNamespace(write=pcm.extend))

    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(RawOutputStream=open_stream))
    return pcm
