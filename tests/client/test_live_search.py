"""`--live`, with a file and with a microphone."""

import io
import os
import pty
import sys

import numpy as np
import pytest
from rich.console import Console
from support import fake_microphone

from humdex.core.limits import PARTIAL_QUERY_DURATIONS_S
from humdex.results import Match, SearchResult
from humdex_client.audio import recorder
from humdex_client.cli.live_search import LiveSearch
from humdex_client.cli.local_library import LocalLibrary

MATCH_WITH_MARKUP = Match("id", "[/bold] \x1b[2JTitle", "Artist", "song", 0.4, 0, 5, 0, 1)


def test_live_search_reports_the_time_of_its_match(run_cli, run_json, library, hum_path):
    [result] = run_json("search", "--live", hum_path)
    assert (result["status"], result["results"][0]["title"]) == ("match", "Bravo")
    assert result["heard_s"] in PARTIAL_QUERY_DURATIONS_S[:4]
    assert f"Match: Bravo, after {result['heard_s']:.1f} s" in run_cli("search", "--live", hum_path).stdout


def test_live_search_reads_silence_to_its_end(run_json, library, hum_path, silence_path):
    _, result = run_json("search", "--live", hum_path, silence_path)
    assert (result["status"], result["heard_s"]) == ("no_melody", 5)


def test_ordinary_search_omits_heard_s(run_json, library, hum_path):
    assert "heard_s" not in run_json("search", hum_path)[0]


def test_live_search_omits_excluded_songs(run_json, bravo_id, hum_path):
    [result] = run_json("search", "--live", hum_path, "--without", bravo_id)
    assert "Bravo" not in [match["title"] for match in result["results"]]


def test_unknown_excluded_id_is_an_error(run_cli, library, hum_path):
    assert "`humdex list` shows" in run_cli("search", hum_path, "--without", "Bravo", exit_code=1).stderr


def test_live_rejects_another_method(run_cli, library, hum_path):
    assert "--live works only" in run_cli("search", "--live", "--method", "hmm", hum_path, exit_code=2).stderr


def test_live_rejects_a_duration(run_cli, library):
    assert "Omit --seconds" in run_cli("listen", "--live", "--seconds", 9, exit_code=2).stderr


def test_recording_stops_at_a_match(run_json, library, hum_samples, monkeypatch):
    streams = fake_microphone.install_microphone(monkeypatch, hum_samples)
    [result] = run_json("listen", "--live")
    assert (result["status"], result["results"][0]["title"]) == ("match", "Bravo")
    assert result["heard_s"] < PARTIAL_QUERY_DURATIONS_S[-1]
    assert streams[0].closed.is_set()


def test_unknown_melody_is_recorded_to_the_limit(run_json, library, unknown_hum_samples, monkeypatch):
    fake_microphone.install_microphone(monkeypatch, unknown_hum_samples)
    [result] = run_json("listen", "--live")
    assert (result["status"], result["heard_s"]) == ("unsure", PARTIAL_QUERY_DURATIONS_S[-1])


def test_warm_up_precedes_recording(run_cli, library, hum_samples, monkeypatch):
    fake_microphone.install_microphone(monkeypatch, hum_samples)
    calls = []

    def log_calls(name, function):
        def call_function(*arguments, **options):
            calls.append(name)
            return function(*arguments, **options)

        return call_function

    monkeypatch.setattr(LocalLibrary, "search", log_calls("search", LocalLibrary.search))
    monkeypatch.setattr(recorder, "_capture_samples", log_calls("record", recorder._capture_samples))
    assert "Match: Bravo" in run_cli("listen").stdout
    assert calls == ["search", "record", "search"]


@pytest.fixture
def stopped_recording(monkeypatch):
    """Press Enter during the first partial query. Return the take, each query's WAV and the output."""
    fake_microphone.install_microphone(monkeypatch, np.sin(np.arange(20 * 16000) / 9) / 4)
    master_fd, slave_fd = pty.openpty()
    query_wavs = []

    def run_partial_query(wav):
        query_wavs.append(wav)
        if len(query_wavs) == 1:
            os.write(master_fd, b"\n")
        return SearchResult("unsure", (MATCH_WITH_MARKUP,))

    with os.fdopen(slave_fd) as stdin, os.fdopen(master_fd):
        monkeypatch.setattr(sys, "stdin", stdin)
        output = io.StringIO()
        console = Console(file=output, force_terminal=True, _environ={})
        take = recorder.record_wav(20, None, console, listener=LiveSearch(run_partial_query))
    return take, query_wavs, output.getvalue()


def test_enter_stops_recording(stopped_recording):
    take, query_wavs, output = stopped_recording
    assert take == query_wavs[-1]
    assert len(take) < 2 * 16000 * 10
    assert "Enter stops" in output


def test_interim_matches_are_escaped(stopped_recording):
    _, _, output = stopped_recording
    assert r"40%  [/bold] \x1b[2JTitle (Artist)" in output
