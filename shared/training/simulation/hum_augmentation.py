"""Degraded versions of hums, and synthetic queries: whistles, ring tones and speech."""

import subprocess

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from humdex.audio.decode import read_mono
from humdex.audio.synthesis import synthesize_contour
from humdex.melody.line import Contour, Notes, convert_to_hz
from humdex.pitch.hum import HUM_RATE_HZ
from humdex.runtime.arrays import Float32Array, Float64Array

SPEECH_WORDS = (
    "where",
    "is",
    "the",
    "morning",
    "train,",
    "I",
    "never",
    "knew.",
    "really?",
    "only",
    "11",
    "90",
)
SPEECH_VOICES = ("m1", "m3", "m7", "f1", "f2", "f4")
WORDS_PER_MINUTE_RANGE = (110, 190)
RINGTONE_FRAME_S = 0.004
RINGTONE_GAP_RANGE_S = (0.01, 0.05)
RINGTONE_STRETCH_RANGE = (0.7, 1.3)
RINGTONE_SHIFT_RANGE_SEMITONES = (0, 20)


def add_noise(samples: Float32Array, noise: Float64Array, snr_db: float) -> Float32Array:
    """Add `noise` to `samples` of the same length, at a signal-to-noise ratio of `snr_db`."""
    return np.asarray(samples + noise * samples.std() / noise.std() * 10 ** (-snr_db / 20), np.float32)


def add_reverb(samples: Float32Array, rng: Generator, rate_hz: int = HUM_RATE_HZ) -> Float32Array:
    """Add reverberation to `samples` at `rate_hz`, with an RT60 of 0.5 s and the direct signal's level."""
    impulse_response = rng.normal(size=rate_hz // 2) * 10 ** (-3 * np.linspace(0, 1, rate_hz // 2))
    return add_noise(samples, fftconvolve(samples, impulse_response)[: len(samples)], 0)


def synthesize_whistle(
    pitch: Float64Array, frame_s: float, median_pitch: float, rng: Generator, rate_hz: int = HUM_RATE_HZ
) -> Float32Array:
    """Synthesize a sine tone with breath noise at `rate_hz` that follows `pitch`, moved to `median_pitch`.

    `pitch` has one MIDI pitch every `frame_s`, with 0 for unvoiced frames.
    """
    is_voiced, frames = pitch > 0, np.arange(len(pitch))
    frame_pitch = (
        np.interp(frames, frames[is_voiced], pitch[is_voiced]) - np.median(pitch[is_voiced]) + median_pitch
    )
    positions = np.arange(round(len(pitch) * frame_s * rate_hz)) / (frame_s * rate_hz) - 0.5
    frequency_hz = convert_to_hz(np.interp(positions, frames, frame_pitch).astype(np.float32)).astype(float)
    phase = 2 * np.pi * np.cumsum(frequency_hz) / rate_hz
    tone = 0.3 * np.sin(phase) * np.interp(positions, frames, is_voiced)
    return add_noise(tone, rng.normal(size=len(positions)), 25)


def synthesize_ringtone(notes: Notes, rng: Generator) -> Float32Array:
    """Synthesize the first 8 s of `notes` as a ring tone at `HUM_RATE_HZ`, in a random key and tempo."""
    contour = notes.to_contour(RINGTONE_FRAME_S)
    pitch = (contour.pitch + rng.integers(*RINGTONE_SHIFT_RANGE_SEMITONES)) * (contour.pitch > 0)
    for offset_s in notes.offset_s:
        gap_s = rng.uniform(*RINGTONE_GAP_RANGE_S)
        pitch[int((offset_s - gap_s) / RINGTONE_FRAME_S) : int(offset_s / RINGTONE_FRAME_S)] = 0
    frame_s = RINGTONE_FRAME_S * rng.uniform(*RINGTONE_STRETCH_RANGE)
    ringtone = Contour(pitch.astype(np.float32), contour.level_db, frame_s)
    return synthesize_contour(ringtone, HUM_RATE_HZ)[: 8 * HUM_RATE_HZ]


def synthesize_speech(seed: int) -> Float32Array:
    """Synthesize 5 s of numbers and words, chosen by `seed`, with eSpeak NG at `HUM_RATE_HZ`."""
    rng = np.random.default_rng(seed)
    voice = f"en+{rng.choice(SPEECH_VOICES)}"
    words_per_minute = str(rng.integers(*WORDS_PER_MINUTE_RANGE))
    text = " ".join(rng.choice(SPEECH_WORDS, 20))
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", words_per_minute, text]
    wav_data = subprocess.run(command, check=True, capture_output=True).stdout
    return read_mono(wav_data, HUM_RATE_HZ, max_s=60)[: 5 * HUM_RATE_HZ]
