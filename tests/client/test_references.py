"""Which hums and recordings become references, and the removal of a reference."""

import numpy as np
import pytest

from humdex.audio.wav import encode_wav
from humdex.ingest.tunes import read_tunes
from humdex.melody.line import convert_to_hz


def write_tone(path, frequencies_hz, harmonic_count=1):
    """Write a 16 kHz WAV that has one sample for each of `frequencies_hz`, and return `path`."""
    phase = 2 * np.pi * np.cumsum(frequencies_hz) / 16000
    samples = sum(0.3 / number * np.sin(number * phase) for number in range(1, harmonic_count + 1))
    path.write_bytes(encode_wav(samples.astype(np.float32), 16000))
    return path


@pytest.mark.parametrize(("frequency_hz", "harmonic_count"), [(440.0, 1), (100.0, 12)], ids=["tone", "buzz"])
def test_constant_pitch_is_not_stored_as_a_hum(
    run_cli, run_json, library, tmp_path, frequency_hz, harmonic_count
):
    path = write_tone(tmp_path / "constant.wav", np.full(80000, frequency_hz), harmonic_count)
    original_songs = run_json("list")
    assert "no melody" in run_cli("keep", original_songs[0]["id"], path, exit_code=1).stderr
    assert "no melody" in run_cli("add", path, "--kind", "hum", exit_code=1).output
    assert run_json("list") == original_songs


def test_high_whistle_retains_its_highest_notes(tmp_path):
    pitch = np.float32([97, 99, 101, 104, 106, 104, 101, 99])
    path = write_tone(tmp_path / "whistle.wav", np.repeat(convert_to_hz(pitch).astype(float), 8000))
    contour = read_tunes(path, "hum")[0].lines[0].melody
    note_centre_frames = ((np.arange(8) + 0.5) / 2 / contour.frame_s).astype(int)
    np.testing.assert_allclose(contour.pitch[note_centre_frames], pitch, atol=0.5)


@pytest.fixture
def unknown_hum_path(unknown_hum_samples, tmp_path):
    path = tmp_path / "unknown.wav"
    path.write_bytes(encode_wav(unknown_hum_samples, 16000))
    return path


def test_keep_is_idempotent(run_json, alpha_id, unknown_hum_path):
    assert [run_json("keep", alpha_id, unknown_hum_path)[0]["status"] for _ in range(2)] == [
        "added",
        "skipped",
    ]


def test_stored_hum_finds_its_song(run_cli, run_json, alpha_id, unknown_hum_path, silence_path):
    run_cli("keep", alpha_id, unknown_hum_path)
    [result] = run_json("search", "--takes", unknown_hum_path, silence_path)
    match = result["results"][0]
    assert (match["title"], match["kind"]) == ("Alpha", "ringtone")
    assert (match["reference"], match["hum_reference"]) == (1, 2)
    assert (match["takes"], result["unused_takes"]) == ([], [2])


def test_keep_rejects_silence(run_cli, alpha_id, silence_path):
    assert "no melody" in run_cli("keep", alpha_id, silence_path, exit_code=1).stderr


def test_keep_rejects_an_unknown_song_id(run_cli, library, hum_path):
    assert "No song has" in run_cli("keep", "nosuchsong", hum_path, exit_code=1).stderr


def test_keep_warns_about_a_wrong_song_and_prints_the_undo_command(run_cli, library, alpha_id, hum_path):
    stderr = run_cli("keep", alpha_id, hum_path, "--library", library).stderr
    assert "does not sound like Alpha" in stderr
    assert f"humdex remove {alpha_id} --reference 2 --library {library}" in stderr


def test_hum_stored_for_a_wrong_song_does_not_outrank_the_correct_song(run_cli, run_json, alpha_id, hum_path):
    run_cli("keep", alpha_id, hum_path)
    ranking = [
        (match["title"], match["hum_reference"]) for match in run_json("search", hum_path)[0]["results"]
    ]
    assert (ranking[0], dict(ranking)["Alpha"]) == (("Bravo", 0), 2)


def test_show_lists_a_stored_hum(run_cli, alpha_id, hum_path):
    run_cli("keep", alpha_id, hum_path)
    assert "Reference 2: - (hum" in run_cli("show", alpha_id).stdout


def test_removing_a_stored_hum_restores_the_song(run_cli, run_json, alpha_id, hum_path):
    original_song = run_json("show", alpha_id)
    run_cli("keep", alpha_id, hum_path)
    assert "reference 2 (hum) of Alpha" in run_cli("remove", alpha_id, "--reference", 2).stderr
    assert run_json("search", hum_path)[0]["results"][0]["title"] == "Bravo"
    assert run_json("show", alpha_id) == original_song


@pytest.mark.parametrize(
    ("number", "exit_code", "message"), [(3, 1, "no reference 3"), (0, 2, "Usage:"), (1, 1, "last reference")]
)
def test_remove_rejects_an_invalid_reference_number(run_cli, run_json, alpha_id, number, exit_code, message):
    original_song = run_json("show", alpha_id)
    assert message in run_cli("remove", alpha_id, "--reference", number, exit_code=exit_code).stderr
    assert run_json("show", alpha_id) == original_song


@pytest.fixture
def drums_path(tmp_path):
    beats = np.random.default_rng(0).normal(0, 0.2, (30, 8000)) * np.exp(-np.arange(8000) / 2500)
    path = tmp_path / "Drum solo.wav"
    path.write_bytes(encode_wav(beats.ravel().astype(np.float32), 16000))
    return path


@pytest.fixture
def drums_id(run_json, library, drums_path):
    return run_json("add", drums_path)[0]["id"]


def test_add_stores_a_recording_without_a_melody_with_a_warning(run_cli, library, drums_path):
    assert "Drum solo.wav: It has no melody" in run_cli("add", drums_path).stderr


def test_add_rejects_silence(run_cli, library, tmp_path):
    path = tmp_path / "silence.wav"
    path.write_bytes(encode_wav(np.zeros(240_000, np.float32), 16000))
    assert f"Failed: {path}" in run_cli("add", path, exit_code=1).stderr


def test_melody_rejects_a_recording_without_a_melody(run_cli, drums_path):
    assert "no melody" in run_cli("melody", drums_path, exit_code=1).stderr


def test_song_without_a_melody_is_labelled(run_cli, drums_id):
    assert run_cli("list", "drum").stdout.splitlines()[1].split()[-2:] == ["no", "melody"]
    assert "No melody was heard" in run_cli("show", drums_id).stdout


def test_check_accepts_a_song_without_a_melody(run_cli, drums_id):
    assert "all is well" in run_cli("check").stdout


def test_extract_skips_a_song_without_a_melody(run_cli, drums_id):
    assert "1 skipped" in run_cli("extract", drums_id).stderr


def test_song_without_a_melody_is_found_only_through_a_stored_hum(run_cli, drums_id, hum_path):
    assert drums_id not in run_cli("search", hum_path).stdout
    run_cli("keep", drums_id, hum_path)
    assert drums_id in run_cli("search", hum_path).stdout


def test_song_without_a_melody_is_not_read_again(run_cli, drums_id, drums_path, monkeypatch):
    monkeypatch.setattr("humdex.ingest.tunes.read_tunes", None)
    assert "1 already in the library" in run_cli("add", drums_path).stderr
