"""Device selection and recording, with a fake PortAudio."""

import io
import sys
import wave

import numpy as np
import pytest
from rich.console import Console
from support import fake_microphone
from support.audio_files import synthesize_sine

from humdex.audio.decode import read_mono
from humdex.core.errors import HumdexError
from humdex_client.audio import devices, recorder

DEVICE_NAMES = ("USB Mic", "USB Mic [pro]", "Built-in", "Built-in")


def record_quietly(duration_s=0.5, device=None):
    return recorder.record_wav(duration_s, device, Console(file=io.StringIO()))


@pytest.mark.parametrize("rate_hz", [16000, 44100])
def test_recording_has_exactly_the_samples_after_the_countdown(monkeypatch, rate_hz):
    samples = synthesize_sine(rate_hz=rate_hz)
    streams = fake_microphone.install_microphone(monkeypatch, samples, rate_hz)
    wav_content = record_quietly()
    with wave.open(io.BytesIO(wav_content)) as wav:
        assert (wav.getframerate(), wav.getnframes()) == (rate_hz, rate_hz // 2)
    np.testing.assert_allclose(read_mono(wav_content, rate_hz, max_s=1), samples[: rate_hz // 2], atol=1e-3)
    assert streams[0].closed.is_set()


def test_second_input_channel_is_recorded(monkeypatch):
    fake_microphone.install_microphone(
        monkeypatch, np.stack([0 * synthesize_sine(), synthesize_sine()], axis=1)
    )
    assert read_mono(record_quietly(), 16000, max_s=1).max() == pytest.approx(0.3, abs=0.01)


def test_countdown_and_level_meter_are_displayed(monkeypatch):
    fake_microphone.install_microphone(monkeypatch, synthesize_sine(level=1), names=["[/bold] mic"])
    output = io.StringIO()
    recorder.record_wav(0.5, None, Console(file=output, force_terminal=True, _environ={}))
    for text in ("[/bold] mic", "ready… 3", "ready… 1", "Hum now", "█", "too loud"):
        assert text in output.getvalue()


def test_only_input_devices_are_listed(monkeypatch):
    fake_microphone.install_microphone(monkeypatch, synthesize_sine(), names=DEVICE_NAMES, default=3)
    assert [device.name for device in devices.list_input_devices()] == list(DEVICE_NAMES)


@pytest.mark.parametrize(("device", "index"), [(None, 3), ("2", 2), ("usb mic", 1), ("PRO", 2), ("built", 3)])
def test_device_is_selected_by_index_or_name(monkeypatch, device, index):
    streams = fake_microphone.install_microphone(
        monkeypatch, synthesize_sine(), names=DEVICE_NAMES, default=3
    )
    record_quietly(device=device)
    assert streams[0].device == index


@pytest.mark.parametrize(
    ("setup", "device", "advice"),
    [
        ({"names": (), "default": -1}, None, "No microphone was found. Connect one"),
        ({"names": DEVICE_NAMES}, "usb", r"(?s)Several .*2: USB Mic \[pro\]"),
        ({}, "0", r"(?s)No microphone matches '0'.*1: Fake microphone \(default\)"),
        ({}, "webcam", "No microphone matches 'webcam'"),
        ({"is_busy": True}, None, "Close other programs"),
        ({"is_stalled": True}, None, "stopped sending audio"),
    ],
)
def test_device_error_gives_a_remedy(monkeypatch, setup, device, advice):
    streams = fake_microphone.install_microphone(monkeypatch, synthesize_sine(seconds=0.1), **setup)
    monkeypatch.setattr(recorder, "BLOCK_TIMEOUT_S", 0.1)
    with pytest.raises(HumdexError, match=advice):
        record_quietly(device=device)
    assert all(stream.closed.is_set() for stream in streams)


def test_muted_microphone_is_an_error(monkeypatch):
    fake_microphone.install_microphone(monkeypatch, np.zeros(100))
    with pytest.raises(HumdexError, match="Unmute"):
        record_quietly()


def test_missing_portaudio_error_names_the_package(monkeypatch, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(HumdexError, match="libportaudio2"):
        record_quietly()


@pytest.mark.parametrize("duration_s", [0, -1, 61, float("nan")])
def test_invalid_duration_is_rejected(duration_s):
    with pytest.raises(HumdexError, match="at most 60 seconds"):
        record_quietly(duration_s)
