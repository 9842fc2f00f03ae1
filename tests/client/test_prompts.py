"""The prompts of `listen`: more takes, hints, and storing a hum."""

from hashlib import sha256

import numpy as np
import pytest

from humdex import Library
from humdex.audio.wav import encode_wav
from humdex_client.audio import recorder
from humdex_client.cli.commands import listen as listen_module

SILENT_WAV = encode_wav(np.zeros(80000, np.float32), 16000)


@pytest.fixture
def unknown_wav(unknown_hum_samples):
    return encode_wav(unknown_hum_samples, 16000)


@pytest.fixture
def run_listen(run_cli, library, monkeypatch):
    """A function that runs `listen`, asserts that it recorded all of `takes` and returns its output."""

    def run_command(takes, stdin, *options, is_terminal=True):
        remaining_takes = list(takes)
        monkeypatch.setattr(recorder, "record_wav", lambda *_: remaining_takes.pop(0))
        if is_terminal:
            monkeypatch.setattr(listen_module, "is_interactive", lambda: True)
        output = run_cli("listen", *options, stdin=stdin).output
        assert remaining_takes == [], output
        return output

    return run_command


def list_titles_with_hums(directory):
    with Library(directory) as library:
        return [song.title for song in library.songs() if "hum" in song.kinds]


def test_no_prompt_without_a_terminal(run_listen, unknown_wav):
    assert "Enter" not in run_listen([unknown_wav], "", is_terminal=False)


def test_no_prompt_with_json(run_listen, unknown_wav):
    assert "Enter" not in run_listen([unknown_wav], "", "--json")


def test_further_takes_find_the_song(run_listen, unknown_wav, hum_path):
    output = run_listen([SILENT_WAV, unknown_wav, hum_path.read_bytes()], "\n\n\n")
    assert output.index("No melody") < output.index("Not sure") < output.index("Match: Bravo")


def test_no_hum_is_stored_by_default(run_listen, hum_path, library):
    run_listen([hum_path.read_bytes()], "\n")
    assert list_titles_with_hums(library) == []


def test_take_count_is_limited(run_listen, unknown_wav):
    assert "4 takes is the limit" in run_listen([unknown_wav] * 4, "\n" * 5)


def test_hint_repeats_the_search(run_listen, unknown_wav):
    assert run_listen([unknown_wav], "charlie\nn\n\n").count("Not sure") == 2


def test_hum_of_a_dissimilar_song_is_not_stored_by_default(run_listen, unknown_wav, library):
    assert "does not sound like" in run_listen([unknown_wav], "charlie\nn\n2\n\n")
    assert list_titles_with_hums(library) == []


def test_hum_can_be_stored_for_any_listed_rank(run_listen, unknown_wav, library):
    with Library(library) as opened_library:
        expected_title = opened_library.search(unknown_wav, hint="charlie").results[1].title
    run_listen([unknown_wav], "charlie\nn\n9\n2\ny\n")  # Rank 9 is not listed, so the prompt repeats.
    assert list_titles_with_hums(library) == [expected_title]


def test_only_matching_takes_are_stored(run_listen, unknown_wav, hum_path, library, bravo_id):
    assert "does not sound" not in run_listen([unknown_wav, hum_path.read_bytes()], "\n1\n")
    with Library(library) as opened_library:
        hums = opened_library.song(bravo_id).references[1:]
    assert [hum.sha256 for hum in hums] == [sha256(hum_path.read_bytes()).hexdigest()]


def test_silent_takes_are_reported_and_not_counted(run_listen, unknown_wav):
    output = run_listen([unknown_wav, *[SILENT_WAV] * 4], "\n" * 4 + "n\n\n")
    assert output.count("No melody was heard in take 2") == 4
    assert "limit" not in output


def test_hint_without_matching_songs_is_reported(run_listen, unknown_wav):
    assert run_listen([unknown_wav], "xylophone\nn\n\n").count("No song has the words") == 1
