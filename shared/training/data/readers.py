"""Readers for single audio and MIDI files of the corpora."""

from pathlib import Path

import numpy as np

from humdex.audio.decode import open_audio, read_mono
from humdex.melody.line import Notes
from humdex.notation.midi import read_midi
from humdex.pitch.extractors import read_mid_side_blocks
from humdex.pitch.hum import HUM_RATE_HZ
from humdex.runtime.arrays import Float32Array


def read_samples(path: Path, rate_hz: int = HUM_RATE_HZ) -> Float32Array:
    """Decode the audio file at `path` to mono samples at `rate_hz`."""
    return read_mono(path, rate_hz, max_s=3600)


def read_mid_side_samples(path: Path) -> Float32Array:
    """Decode the audio file at `path` to the melody network's two channels, shape (samples, 2)."""
    with open_audio(path) as audio:
        return np.concatenate(list(read_mid_side_blocks(audio)))


def read_main_line(path: Path) -> Notes:
    """Return the notes of the most prominent line of the MIDI file at `path`."""
    notes = read_midi(path.read_bytes()).lines[0].melody
    assert isinstance(notes, Notes)
    return notes
