"""`melody` with its output files, and `extract`."""

import json
import wave

import numpy as np
import pytest

from humdex.audio.decode import read_mono

PNG_SIGNATURE = b"\x89PNG"


@pytest.fixture
def ringtone_path(tmp_path):
    path = tmp_path / "tone.rtttl"
    path.write_text("One:d=4,o=5,b=60:a,p,a6,c,d,e\nTwo:d=4,o=5,b=60:e,f,g,a,b,c6\n")
    return path


def test_default_tune_is_the_first(run_cli, ringtone_path):
    assert "tune 1 of 2" in run_cli("melody", ringtone_path).stderr


def test_tune_option_selects_a_tune(run_cli, ringtone_path):
    assert "Two" in run_cli("melody", ringtone_path, "--tune", 2).stdout


@pytest.mark.parametrize(
    ("option", "number", "message"), [("--tune", 3, "only 2 tunes"), ("--line", 2, "only 1 line")]
)
def test_out_of_range_number_is_rejected(run_cli, ringtone_path, option, number, message):
    assert message in run_cli("melody", ringtone_path, option, number, exit_code=2).stderr


def test_csv_has_the_pitch_track(run_cli, ringtone_path, tmp_path):
    csv_path = tmp_path / "out.csv"
    run_cli("melody", ringtone_path, "--csv", csv_path)
    assert csv_path.read_text().startswith("time_s,f0_hz\n")
    times_s, f0_hz = np.loadtxt(csv_path, delimiter=",", skiprows=1).T
    assert np.interp([0.5, 1.5, 2.5], times_s, f0_hz) == pytest.approx([880, 0, 1760])


def test_plot_is_a_png(run_cli, ringtone_path, tmp_path):
    run_cli("melody", ringtone_path, "--plot", tmp_path / "out.png")
    assert (tmp_path / "out.png").read_bytes().startswith(PNG_SIGNATURE)


def test_replay_has_the_duration_of_the_tune(run_cli, ringtone_path, tmp_path):
    run_cli("melody", ringtone_path, "--replay", tmp_path / "out.wav")
    with wave.open(str(tmp_path / "out.wav")) as wav:
        assert wav.getnframes() / wav.getframerate() == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize("link_method", [None, "symlink_to", "hardlink_to"])
def test_output_never_overwrites_the_input(run_cli, hum_path, tmp_path, link_method):
    original_content = hum_path.read_bytes()
    output_path = hum_path
    if link_method:
        output_path = tmp_path / "link.wav"
        getattr(output_path, link_method)(hum_path)
    assert "also an input" in run_cli("melody", hum_path, "--replay", output_path, exit_code=2).stderr
    assert hum_path.read_bytes() == original_content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--csv", "out", "--replay", "out"], "output of --csv"),
        (["--csv", "out/a.csv"], "no directory"),
        (["--plot", "out"], ".png"),
    ],
)
def test_invalid_output_path_is_rejected(run_cli, ringtone_path, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    assert message in run_cli("melody", ringtone_path, *options, exit_code=2).stderr
    assert not (tmp_path / "out").exists()


def test_silence_is_an_error_that_names_the_file(run_cli, silence_path):
    assert (
        f"{silence_path}: no melody" in run_cli("melody", silence_path, "--kind", "hum", exit_code=1).stderr
    )


def test_extractor_option_selects_the_extractor(run_cli, hum_path):
    assert "read by hmm" in run_cli("melody", hum_path, "--extractor", "hmm").stdout


def test_over_original_mixes_the_recording_into_the_replay(run_cli, hum_path, hum_samples, tmp_path):
    tone_path = tmp_path / "tone.wav"
    mix_path = tmp_path / "mix.wav"
    run_cli("melody", hum_path, "--extractor", "hmm", "--replay", tone_path)
    run_cli("melody", hum_path, "--extractor", "hmm", "--replay", mix_path, "--over-original")
    tone, mix = (read_mono(path, 16000, max_s=9)[:78000] for path in (tone_path, mix_path))
    assert tone.std() > 0.05
    assert np.corrcoef(mix - tone, hum_samples[:78000])[0, 1] > 0.99


def test_plot_of_a_recording_is_a_png(run_cli, hum_path, tmp_path):
    run_cli("melody", hum_path, "--extractor", "hmm", "--plot", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(PNG_SIGNATURE)


def test_over_original_requires_replay(run_cli, hum_path):
    assert "needs --replay" in run_cli("melody", hum_path, "--over-original", exit_code=2).stderr


def test_over_original_requires_audio(run_cli, ringtone_path, tmp_path):
    result = run_cli(
        "melody", ringtone_path, "--replay", tmp_path / "mix.wav", "--over-original", exit_code=2
    )
    assert "needs audio" in result.stderr


def test_extract_reports_the_melodies_that_it_could_not_replace(run_cli, hum_path, ringtone_path):
    run_cli("add", hum_path, ringtone_path)
    ringtone_path.unlink()
    result = run_cli("extract", "--extractor", "wavelet", "--json", exit_code=1)
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(record["status"], record["extractor"]) for record in records[:2]] == [
        ("extracted", "wavelet"),
        ("kept", "rtttl"),
    ]
    assert "Kept the old melody of One" in result.stderr
