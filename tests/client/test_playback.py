"""The file and position of a match, and `--play`."""

import numpy as np
import pytest
from support import recordings

from humdex.audio.decode import read_mono
from humdex.audio.synthesis import synthesize_contour
from humdex.audio.wav import encode_wav
from humdex.ingest.tunes import read_tunes


@pytest.fixture(scope="module")
def song_samples():
    return recordings.synthesize_recording(1, seconds=25)


@pytest.fixture
def song_path(run_cli, music_directory, song_samples):
    path = music_directory.write_file("long.wav", encode_wav(song_samples, 16000))
    run_cli("sync", music_directory.path)
    return path


@pytest.fixture
def query_path(song_path, song_samples, tmp_path):
    """Seconds 8 to 14 of the song."""
    path = tmp_path / "query.wav"
    path.write_bytes(encode_wav(song_samples[8 * 16000 : 14 * 16000], 16000))
    return path


def test_match_has_its_file_and_position(run_cli, run_json, song_path, query_path):
    assert f"at 0:08 in {song_path}" in run_cli("search", query_path).stdout
    [match] = run_json("search", query_path)[0]["results"]
    assert (match["path"], match["reference"], match["album"]) == (str(song_path), 1, "")


def test_playback_runs_from_the_matched_position_to_the_end(run_json, song_samples, query_path, played_pcm):
    [match] = run_json("search", query_path, "--play")[0]["results"]
    played_wav = encode_wav(np.frombuffer(played_pcm, "<i2") / np.float32(2**15), 32000)
    played_samples = read_mono(played_wav, 16000, max_s=30)
    assert len(played_samples) / 16000 == pytest.approx(25 - match["start_s"], abs=0.01)
    compared_samples = played_samples[:-99]
    start_index = round(match["start_s"] * 16000)
    correlations = [
        np.corrcoef(compared_samples, song_samples[start_index + offset :][: len(compared_samples)])[0, 1]
        for offset in range(-16, 17)  # The JSON output is rounded to 1 ms, which is 16 samples.
    ]
    assert max(correlations) > 0.98


def test_tone_is_played_only_if_the_recording_is_missing(run_cli, song_path, query_path, played_pcm):
    assert "as a tone" not in run_cli("search", query_path, "--play").stderr
    song_path.unlink()
    assert run_cli("search", query_path, "--play").stderr.count("as a tone") == 1


def test_score_is_played_at_the_matched_tempo(run_cli, run_json, library, tmp_path, played_pcm):
    score_path = tmp_path / "reel.abc"
    score_path.write_text("X:1\nT:Reel\nL:1/8\nK:D\nDFAF dAFA|BGEG cAFD|EGBG eBGB|Adfd gece|\n")
    run_cli("add", score_path)
    notes = read_tunes(score_path, None)[0].lines[-1].melody
    query_path = tmp_path / "query.wav"
    query_path.write_bytes(encode_wav(synthesize_contour(notes.to_contour(), 16000), 16000))
    match = run_json("search", query_path, "--play")[0]["results"][0]
    assert len(played_pcm) / 2 / 32000 == pytest.approx(match["end_s"] - match["start_s"], abs=0.5)
    assert match["end_s"] == pytest.approx(notes.duration_s, abs=0.5)
