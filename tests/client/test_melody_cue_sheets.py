"""`humdex melody` on a recording that a cue sheet splits into tracks."""

import numpy as np
import pytest
from click.testing import CliRunner
from support.audio_files import encode_audio, synthesize_sine

from humdex.audio.decode import read_mono
from humdex_client.main import cli

CUE_SHEET = """FILE "disc.flac" WAVE
TRACK 01 AUDIO
TITLE "Low"
INDEX 01 00:00:00
TRACK 02 AUDIO
TITLE "High"
INDEX 01 00:02:00
"""


@pytest.fixture
def run_melody(music_directory):
    music_directory.write_file("disc.cue", CUE_SHEET)
    path = music_directory.write_file(
        "disc.flac",
        encode_audio(np.append(synthesize_sine(220, 2), synthesize_sine(440, 3)), 16000, "flac", "flac"),
    )
    return lambda *options: CliRunner().invoke(cli, ["melody", str(path), *map(str, options)])


def test_tune_selects_a_track(run_melody, tmp_path):
    result = run_melody("--tune", 2, "--csv", tmp_path / "pitch.csv")
    assert "High, read by" in result.output
    assert "tune 2 of 2" in result.output
    time_s, f0_hz = np.loadtxt(tmp_path / "pitch.csv", delimiter=",", skiprows=1).T
    assert (time_s[-1], np.median(f0_hz)) == pytest.approx((3, 440), rel=0.03)


def test_replay_is_mixed_over_the_selected_track_only(run_melody, tmp_path):
    run_melody("--tune", 2, "--replay", tmp_path / "mix.wav", "--over-original")
    assert len(read_mono(tmp_path / "mix.wav", 16000, max_s=9)) == pytest.approx(3 * 16000, abs=100)
