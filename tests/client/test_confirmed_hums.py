"""A hum is stored for an unlikely song only after a prompt, and a result reports depending on one."""

import shlex
import shutil

import pytest
from click.testing import CliRunner
from support.melodies import generate_melody

from humdex import Library
from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.demo.hum import synthesize_demo_hum
from humdex_client.audio import recorder
from humdex_client.cli.commands import keep as keep_module
from humdex_client.cli.commands import listen as listen_module
from humdex_client.main import cli

CONFIRMATION_PROMPT = "Keep it all the same?"


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    with Library(tmp_path_factory.mktemp("demo")) as library:
        library.add(TUNES_PATH)
        return library.folder


@pytest.fixture
def library(demo_directory, tmp_path, monkeypatch):
    directory = shutil.copytree(demo_directory, tmp_path / "library")
    monkeypatch.setenv("HUMDEX_LIBRARY", str(directory))
    for module in (keep_module, listen_module):
        monkeypatch.setattr(module, "is_interactive", lambda: True)
    with Library(directory) as opened_library:
        yield opened_library


@pytest.fixture
def unknown_hum_path(tmp_path):
    """A hum of a tune that the library lacks."""
    path = tmp_path / "unknown.wav"
    path.write_bytes(encode_wav(synthesize_hum(generate_melody(1), transpose=-7, seconds=5), 16000))
    return path


@pytest.fixture
def unlikely_song(library, unknown_hum_path):
    best_match = library.search(unknown_hum_path).results[0]
    assert best_match.takes
    assert best_match.confidence < 0.5
    return best_match


def run_command(*arguments, stdin=""):
    result = CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def count_hums(library):
    return library.stats().references_by_kind.get("hum", 0)


@pytest.mark.parametrize(("reply", "expected_count"), [("\n", 0), ("y\n", 1)])
def test_keep_prompts_for_an_unlikely_song(library, unknown_hum_path, unlikely_song, reply, expected_count):
    output = run_command("keep", unlikely_song.id, unknown_hum_path, stdin=reply)
    assert "was not the likely answer" in output
    assert count_hums(library) == expected_count


def test_listen_prompts_for_an_unlikely_song(library, unknown_hum_path, unlikely_song, monkeypatch):
    monkeypatch.setattr(recorder, "record_wav", lambda *_: unknown_hum_path.read_bytes())
    assert CONFIRMATION_PROMPT in run_command("listen", stdin="n\n1\n\n")
    assert count_hums(library) == 0


@pytest.fixture
def known_hum_path(tmp_path):
    path = tmp_path / "hum.wav"
    path.write_bytes(synthesize_demo_hum("Ode to Joy", tempo_ratio=1.3)[1])
    return path


def test_keep_does_not_prompt_for_the_likely_song(library, known_hum_path):
    song_id = library.search(known_hum_path).results[0].id
    assert CONFIRMATION_PROMPT not in run_command("keep", song_id, known_hum_path)


def test_match_of_the_likely_song_does_not_depend_on_its_confirmed_hum(library, known_hum_path):
    run_command("keep", library.search(known_hum_path).results[0].id, known_hum_path)
    best_match = library.search(known_hum_path).results[0]
    assert (best_match.hum_reference, best_match.confirmed_hum_id) == (2, "")


def test_match_has_the_id_of_the_confirmed_hum_that_it_depends_on(library, unknown_hum_path, unlikely_song):
    library.keep_hum(unlikely_song.id, unknown_hum_path)
    best_match, *other_matches = library.search(unknown_hum_path).results
    assert best_match.confirmed_hum_id == library.song(unlikely_song.id).references[1].id
    assert not any(match.confirmed_hum_id for match in other_matches)


def test_search_shows_the_confirmed_hum_and_a_command_that_removes_it(
    library, unknown_hum_path, unlikely_song
):
    library.keep_hum(unlikely_song.id, unknown_hum_path)
    output = run_command("search", unknown_hum_path)
    assert ", through a confirmed hum" in output
    run_command(*shlex.split(output.partition("If that was a mistake: humdex")[2]))
    assert library.search(unknown_hum_path).status == "unsure"


def test_keep_prompts_if_the_match_depends_on_a_confirmed_hum(library, unknown_hum_path, unlikely_song):
    library.keep_hum(unlikely_song.id, unknown_hum_path)
    assert "earlier confirmed hum" in run_command("keep", unlikely_song.id, unknown_hum_path, stdin="\n")
