"""`demo`."""

import shlex
import sys

import pytest


@pytest.fixture
def demo_output(run_cli, library):
    return run_cli("demo").stdout


def parse_suggested_command(output):
    return shlex.split(output.splitlines()[-1])


def test_demo_finds_its_synthetic_hum(demo_output):
    assert "synthesised" in demo_output
    assert "Match: Ode to Joy" in demo_output


def test_demo_does_not_modify_the_default_library(run_json, demo_output):
    assert len(run_json("list")) == 3


def test_demo_prints_its_titles_and_a_listen_command(run_json, demo_output):
    *command, directory = parse_suggested_command(demo_output)
    assert command == [sys.executable, "-m", "humdex_client", "listen", "--library"]
    songs = run_json("list", "--library", directory)
    assert len(songs) >= 25
    assert all(song["title"] in demo_output for song in songs)


def test_demo_is_idempotent(run_cli, run_json, demo_output):
    directory = parse_suggested_command(demo_output)[-1]
    original_songs = run_json("list", "--library", directory)
    assert "Match: Ode to Joy" in run_cli("demo").stdout
    assert run_json("list", "--library", directory) == original_songs
