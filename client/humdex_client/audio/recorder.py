"""Microphone recording, with a countdown and a level meter."""

import math
import queue
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Protocol

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from humdex.audio.downmix import downmix_block
from humdex.audio.wav import encode_wav
from humdex.core.errors import InputError
from humdex.core.limits import MAX_QUERY_S
from humdex.runtime.arrays import Float32Array
from humdex_client.audio.devices import AudioDeviceError, InputDevice, import_sounddevice, select_input_device
from humdex_client.messages import JIT_COMPILATION_NOTICE

COUNTDOWN_STEP_S = 0.6  # A count-in at 100 beats a minute.
BLOCK_TIMEOUT_S = 3.0  # A working microphone delivers many blocks a second.
_METER_WIDTH_CHARS = 30  # 2 dB a character.
_METER_FLOOR_DB = -60  # About the level of a quiet room.
_METER_DECAY_S = 0.1  # Slow enough that a peak between two refreshes is still visible.
_REFRESH_RATE_HZ = 20
_CLIPPING_PEAK = 0.99  # Converters saturate just below 1.
_SILENT_PEAK = 1e-6  # Below the noise floor of any unmuted microphone.


class RecordingListener(Protocol):
    """Observes a recording in progress, and can stop it. `prompt` is printed when recording starts."""

    prompt: str

    def get_status_lines(self) -> list[str]:
        """Return the lines to display under the level meter."""

    def process_audio(self, recorded_s: float, get_wav: Callable[[], bytes]) -> bool:
        """Return whether to stop recording. `get_wav` encodes the `recorded_s` seconds recorded so far."""


def record_wav(
    duration_s: float,
    device: str | None,
    console: Console,
    warm_up: Callable[[], object] = lambda: None,
    listener: RecordingListener | None = None,
) -> bytes:
    """Record exactly `duration_s` seconds, or until `listener` stops it, as a mono WAV at the device's rate.

    `device` is an index or part of a name. `warm_up` runs during the countdown.
    """
    if not 0 < duration_s <= MAX_QUERY_S:
        raise InputError(
            f"A recording must last more than 0 and at most {MAX_QUERY_S} seconds, not {duration_s:g}."
        )
    sounddevice = import_sounddevice()
    microphone = select_input_device(device)
    block_queue: queue.SimpleQueue[Float32Array] = queue.SimpleQueue()
    console.print(Text(f"Microphone: {microphone.name}", "dim"))
    try:
        stream = sounddevice.InputStream(
            device=microphone.index,
            samplerate=microphone.rate_hz,
            # An audio interface may have the microphone on its second input.
            channels=min(microphone.channel_count, 2),
            dtype="float32",
            # PortAudio reuses the buffer once the callback returns.
            callback=lambda block, *_: block_queue.put(block.copy()),
        )
        display = Live(console=console, transient=True, refresh_per_second=_REFRESH_RATE_HZ)
        # The stream's own `__exit__` calls `stop`, which can block indefinitely on a stalled device.
        with closing(stream), display:
            # Start before the countdown, because a Bluetooth headset takes a second to activate.
            stream.start()
            _run_countdown(display, warm_up)
            while not block_queue.empty():
                block_queue.get()
            prompt = listener.prompt if listener else f"Hum now, for {duration_s:g} seconds."
            console.print(prompt, style="bold", highlight=False)
            samples = _capture_samples(block_queue, duration_s, microphone, display, listener)
    except sounddevice.PortAudioError as error:
        raise AudioDeviceError(
            f"Cannot record from {microphone.name}: {error}. Close other programs that use it, "
            "or choose another with --device."
        ) from error
    if not np.abs(samples).max() > _SILENT_PEAK:
        raise AudioDeviceError(
            f"{microphone.name} recorded only silence. Unmute it, allow this terminal to use the microphone "
            "in your system's privacy settings, or choose another with --device."
        )
    return encode_wav(samples, microphone.rate_hz)


def _run_countdown(display: Live, warm_up: Callable[[], object]) -> None:
    """Display the countdown from a thread while `warm_up` runs, and return when both have finished."""

    def display_steps() -> None:
        for number in (3, 2, 1):
            display.update(Text(f"Get ready… {number}"), refresh=True)
            time.sleep(COUNTDOWN_STEP_S)
        display.update(Text(f"Wait… ({JIT_COMPILATION_NOTICE})"))

    with ThreadPoolExecutor(1) as executor:
        executor.submit(display_steps)
        warm_up()
    display.update(Text())


def _capture_samples(
    block_queue: queue.SimpleQueue[Float32Array],
    duration_s: float,
    microphone: InputDevice,
    display: Live,
    listener: RecordingListener | None,
) -> Float32Array:
    """Downmix (frames, channels) blocks to mono, for `duration_s` seconds or until `listener` stops."""
    remaining_frames = frame_count = max(1, round(duration_s * microphone.rate_hz))
    blocks: list[Float32Array] = []
    peak = 0.0

    def join_blocks() -> Float32Array:
        return downmix_block(np.concatenate(blocks)[:frame_count])

    while remaining_frames > 0:
        try:
            block = block_queue.get(timeout=BLOCK_TIMEOUT_S)
        except queue.Empty:
            raise AudioDeviceError(
                f"{microphone.name} stopped sending audio for {BLOCK_TIMEOUT_S:g} s. "
                "Reconnect it, or choose another with --device."
            ) from None
        blocks.append(block)
        remaining_frames -= len(block)
        decayed_peak = peak * math.exp(-len(block) / microphone.rate_hz / _METER_DECAY_S)
        peak = max(decayed_peak, float(np.abs(block).max(initial=0)))
        remaining_s = max(remaining_frames, 0) / microphone.rate_hz
        status_lines = listener.get_status_lines() if listener else []
        display.update(
            Group(
                _render_level_meter(peak, remaining_s), *(Text(line, no_wrap=True) for line in status_lines)
            )
        )
        if (
            listener
            and (block_queue.empty() or not remaining_s)
            and listener.process_audio(
                duration_s - remaining_s, lambda: encode_wav(join_blocks(), microphone.rate_hz)
            )
        ):
            break
    return join_blocks()


def _render_level_meter(peak: float, remaining_s: float) -> Text:
    """Return a bar in dB for the amplitude `peak` (full scale is 1), followed by the remaining seconds."""
    level_db = 20 * math.log10(min(max(peak, _SILENT_PEAK), 1))
    filled_chars = max(0, round(_METER_WIDTH_CHARS * (1 - level_db / _METER_FLOOR_DB)))
    is_clipping = peak >= _CLIPPING_PEAK
    return Text.assemble(
        ("█" * filled_chars, "red" if is_clipping else "green"),
        ("░" * (_METER_WIDTH_CHARS - filled_chars), "dim"),
        f" {remaining_s:.1f} s left",
        ("  too loud" if is_clipping else "", "red"),
    )
