import os
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread
from support.audio_files import encode_audio

from humdex.audio.synthesis import synthesize_contour, synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.core.errors import InputError
from humdex.display.plot import plot_lines
from humdex.ingest.tunes import read_tunes
from humdex.melody.line import Contour, Line, Notes, SourceType
from humdex.pitch.swiftf0 import track_swiftf0

STEPS = np.array([0, 4, 7, 5, 2, 9, 11, 7, 4, 0], np.float32)


def build_scale(root, steps=STEPS):
    onset_s = np.arange(len(steps), dtype=np.float32) / 2
    return Notes(onset_s, onset_s + 0.45, root + steps)


def synthesize_square_wave(notes, rate_hz=44100, top_harmonic=9):
    """Return `notes` as square waves, like those of a phone's buzzer."""
    frequency_hz = notes.to_contour(1 / rate_hz).f0_hz.astype(float)
    phase = 2 * np.pi * frequency_hz.cumsum() / rate_hz
    partials = (
        np.sin(k * phase) / k * (k * frequency_hz < rate_hz / 2) for k in range(1, top_harmonic + 1, 2)
    )
    return 0.2 * sum(partials) * (frequency_hz > 0)


def sample_note_pitches(contour, notes, tempo_ratio=1):
    midpoints_s = (notes.onset_s + notes.offset_s) / 2 / tempo_ratio
    return contour.pitch[np.rint(midpoints_s / contour.frame_s).astype(int)]


def extract_tune(tmp_path, data, kind=None):
    (tmp_path / "sound").write_bytes(data)
    (tune,) = read_tunes(tmp_path / "sound", kind)
    return tune


@pytest.mark.parametrize("gain", [1, 0.001, 20])
def test_a_hum_is_tracked_at_any_level(gain):
    hum = synthesize_hum(build_scale(55), transpose=-3, tempo_ratio=1.25)
    contour = track_swiftf0([(hum * gain).clip(-1, 1)])
    np.testing.assert_allclose(
        sample_note_pitches(contour, build_scale(55), 1.25), build_scale(52).pitch, atol=0.7
    )


def test_synthesized_hum_lasts_five_seconds_by_default():
    assert len(synthesize_hum(build_scale(55), transpose=-3, tempo_ratio=1.25)) == 5 * 16000


def test_synthesized_hum_is_deterministic_for_a_seed():
    assert np.array_equal(synthesize_hum(build_scale(55), seed=1), synthesize_hum(build_scale(55), seed=1))


def test_synthesized_hum_varies_with_the_seed():
    assert not np.array_equal(
        synthesize_hum(build_scale(55), seed=1), synthesize_hum(build_scale(55), seed=2)
    )


@pytest.fixture(scope="module")
def streamed_scale():
    """Return notes, their samples, and the SwiftF0 contour of those samples in 37 blocks."""
    notes = build_scale(57, np.tile(STEPS, 5))
    samples = synthesize_contour(notes.to_contour(), 16000)
    return notes, samples, track_swiftf0(np.array_split(samples, 37))


def test_streaming_preserves_timing_across_windows(streamed_scale):
    notes, samples, contour = streamed_scale
    assert len(contour.pitch) == len(samples) // 256
    np.testing.assert_allclose(sample_note_pitches(contour, notes), notes.pitch, atol=0.3)


def test_streaming_preserves_the_level_across_windows(streamed_scale):
    _, samples, contour = streamed_scale
    level_db = np.median(contour.level_db[contour.pitch > 0])
    assert level_db == pytest.approx(20 * np.log10(samples[:7000].std()), abs=1)


def test_reference_hum_is_tracked_by_nccf(tmp_path):
    data = encode_audio(synthesize_hum(build_scale(55)), 16000, "flac", "flac")
    tune = extract_tune(tmp_path, data, "hum")
    assert (tune.extractor, tune.lines[0].origin) == ("nccf", SourceType.SOLO)
    np.testing.assert_allclose(
        sample_note_pitches(tune.lines[0].melody, build_scale(55)), build_scale(55).pitch, atol=0.7
    )


@pytest.mark.parametrize("kind", [None, "ringtone"])
@pytest.mark.parametrize("root", [60, 84, 96])
def test_monophonic_ringtone_is_tracked_by_nccf(tmp_path, kind, root):
    tune = extract_tune(
        tmp_path, encode_audio(synthesize_square_wave(build_scale(root)), 44100, "mp3", "libmp3lame"), kind
    )
    assert (tune.extractor, tune.lines[0].origin) == ("nccf", SourceType.SOLO)
    np.testing.assert_allclose(
        sample_note_pitches(tune.lines[0].melody, build_scale(root)), build_scale(root).pitch, atol=0.5
    )


@pytest.mark.parametrize("kind", [None, "ringtone"])
@pytest.mark.parametrize("root", [64, 72, 84, 96])
def test_lead_of_a_polyphonic_ringtone_is_tracked(tmp_path, kind, root):
    chord = sum(
        synthesize_square_wave(build_scale(root + step, 0 * STEPS), top_harmonic=3)
        for step in (-24, -12, -8, -5)
    )
    tune = extract_tune(
        tmp_path, encode_wav(synthesize_square_wave(build_scale(root)) + 0.35 * chord, 44100), kind
    )
    assert tune.lines[0].origin == SourceType.MIX
    assert (
        np.mean(
            np.abs(sample_note_pitches(tune.lines[0].melody, build_scale(root)) - build_scale(root).pitch)
            < 0.5
        )
        >= 0.8
    )


def test_a_singer_over_a_synthesiser_is_the_main_line(tmp_path, monkeypatch):
    singer = build_scale(55).to_contour()
    unvoiced = Contour(0 * singer.pitch, singer.level_db, singer.frame_s)
    monkeypatch.setattr("humdex.pitch.recording.track_recording", lambda blocks: (singer, unvoiced))
    chord = sum(
        synthesize_square_wave(build_scale(root, 0 * STEPS), top_harmonic=3) for root in (48, 60, 64, 67)
    )
    tune = extract_tune(tmp_path, encode_wav(synthesize_square_wave(build_scale(72)) + 0.35 * chord, 44100))
    assert [(line.name, line.prominence) for line in tune.lines] == [("voice", 1), ("loudest", 0.5)]


@pytest.mark.parametrize("max_solo_s", [600, 1])
def test_voice_in_a_mix_is_tracked_by_the_network(tmp_path, monkeypatch, max_solo_s):
    monkeypatch.setattr("humdex.ingest.tunes.MAX_SOLO_S", max_solo_s)
    drums = np.random.default_rng(0).normal(0, 0.06, 80000)
    tune = extract_tune(tmp_path, encode_wav(synthesize_hum(build_scale(60)) + drums, 16000))
    assert (tune.extractor, tune.lines[0].origin) == ("network-3", SourceType.MIX)
    np.testing.assert_allclose(
        sample_note_pitches(tune.lines[0].melody, build_scale(60)), build_scale(60).pitch, atol=0.7
    )


@pytest.mark.parametrize("kind", [None, "hum"])
@pytest.mark.parametrize(("level", "sample_count"), [(0, 48000), (0.1, 48000), (0.1, 1), (0.1, 300)])
def test_silence_and_noise_have_no_melody(tmp_path, kind, level, sample_count):
    error = extract_tune(
        tmp_path, encode_wav(np.random.default_rng(0).normal(0, level, sample_count), 16000), kind
    )
    assert isinstance(error, InputError)
    assert "no melody" in str(error)


def test_pipe_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in str(read_tunes(tmp_path / "pipe", None)[0])


def test_notation_loads_no_audio_library(tmp_path):
    (tmp_path / "tone").write_text("Scale:d=4,o=5,b=120:c,d,e,f,g,a,b,c6")
    program = (
        "import sys, pathlib; from humdex.ingest.tunes import read_tunes;"
        "print(read_tunes(pathlib.Path(sys.argv[1]), None)[0].title,"
        "{'av', 'numba', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "tone"]).split() == [
        b"Scale",
        b"set()",
    ]


def test_plot_accepts_arbitrary_label_text(tmp_path):
    lines = [
        Line(build_scale(60), SourceType.WRITTEN, r"$\bad$"),
        Line(build_scale(48).to_contour(), SourceType.SOLO, "_bass", 0.5),
    ]
    plot_lines(lines, tmp_path / "plot", "$\\frac{$ 歌\0")
    assert imread(tmp_path / "plot", format="png").std() > 0


def test_plot_to_a_missing_directory_raises_an_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        plot_lines([Line(build_scale(60), SourceType.WRITTEN)], tmp_path / "missing" / "plot.png", "")


def test_default_extractor_does_not_import_librosa(tmp_path):
    surround = np.column_stack([synthesize_hum(build_scale(60))] * 6)
    (tmp_path / "song.wav").write_bytes(encode_audio(surround, 16000))
    program = (
        "import sys, pathlib; from humdex.ingest.tunes import read_tunes;"
        "print(bool(read_tunes(pathlib.Path(sys.argv[1]), None)[0].lines), 'librosa' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "song.wav"])
    assert output.split() == [b"True", b"False"]
