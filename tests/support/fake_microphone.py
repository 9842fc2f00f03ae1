"""A fake `sounddevice` module that feeds samples to the recorder.

In a test: `fake_microphone.install_microphone(monkeypatch, samples, rate_hz)`.
In a subprocess: `python tests/support/fake_microphone.py HUM.wav listen --library DIR` runs `humdex`.
"""

import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from humdex_client.audio import recorder

BLOCK_FRAMES = 1000


class PortAudioError(Exception):
    pass


def install_microphone(
    monkeypatch,
    samples,
    rate_hz=16000,
    *,
    names=("Fake microphone",),
    default=1,
    is_stalled=False,
    is_busy=False,
):
    """Install output device 0 and an input device for each of `names`, and return the opened streams.

    `samples` start when the countdown ends. Silence follows them, or no callback if `is_stalled`.
    If `is_busy`, opening a stream raises `PortAudioError`. `default` is the default input's index.
    """
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    devices = [
        {"index": index, "name": name, "max_input_channels": samples.shape[1] if index else 0}
        | {"default_samplerate": float(rate_hz)}
        for index, name in enumerate(["Loudspeaker", *names])
    ]
    streams = []
    capture_started = threading.Event()

    class InputStream:
        def __init__(self, *, device, samplerate, channels, dtype, callback):
            if is_busy:
                raise PortAudioError("Error opening InputStream: Device unavailable [PaErrorCode -9985]")
            if samplerate != rate_hz or not 0 < channels <= devices[device]["max_input_channels"]:
                raise PortAudioError("Error opening InputStream: Invalid sample rate or number of channels")
            self.device, self.callback, self.closed = device, callback, threading.Event()
            self.buffer = np.zeros((BLOCK_FRAMES, channels), dtype)
            streams.append(self)

        def start(self):
            capture_started.clear()
            self.callback(np.ones_like(self.buffer), BLOCK_FRAMES, None, None)  # Noise during the countdown.
            threading.Thread(target=self.feed_samples, daemon=True).start()

        def feed_samples(self):
            capture_started.wait()
            start = 0
            while not self.closed.wait(0.001) and not (is_stalled and start >= len(samples)):
                block = samples[start : start + BLOCK_FRAMES, : self.buffer.shape[1]]
                self.buffer[:] = 0  # PortAudio reuses its buffer too.
                self.buffer[: len(block)] = block
                self.callback(self.buffer, BLOCK_FRAMES, None, None)
                start += BLOCK_FRAMES

        def close(self):
            self.closed.set()

    capture_samples = recorder._capture_samples

    def signal_and_capture_samples(*arguments):
        capture_started.set()
        return capture_samples(*arguments)

    module = SimpleNamespace(
        InputStream=InputStream,
        PortAudioError=PortAudioError,
        query_devices=lambda: devices,
        default=SimpleNamespace(device=(default, 0)),
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    monkeypatch.setattr(recorder, "COUNTDOWN_STEP_S", 0)
    monkeypatch.setattr(recorder, "_capture_samples", signal_and_capture_samples)
    return streams


if __name__ == "__main__":
    from humdex.audio.decode import read_mono
    from humdex_client.main import main

    install_microphone(pytest.MonkeyPatch(), read_mono(Path(sys.argv.pop(1)), 16000, max_s=60))
    main()
