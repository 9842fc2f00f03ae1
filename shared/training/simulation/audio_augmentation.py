"""Random audio effects that make amateur voices resemble commercially produced ones.

Every number was set by judgement. A `_RANGE` constant bounds a uniform draw.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft
import soxr
from numpy.random import Generator
from scipy.ndimage import median_filter, uniform_filter1d

from humdex.audio.windows import TARGET_RMS
from humdex.melody.line import convert_to_hz
from humdex.pitch.swiftf0 import HOP_SAMPLES, NEURAL_FRAME_S, NEURAL_RATE_HZ
from humdex.runtime.arrays import Float32Array, Float64Array

RETUNE_PROBABILITY = 0.3
RETUNE_RANGE_SEMITONES = (-2, 7)
PITCH_CORRECTION_PROBABILITY = 0.6
PITCH_CORRECTION_FRAMES = 13
VIBRATO_PROBABILITY = 0.35
VIBRATO_RANGE_HZ = (4.5, 7)
VIBRATO_RANGE_SEMITONES = (0.2, 0.9)

VOCODER_PROBABILITY = 0.2
VOCODER_HARMONIC_COUNT = 30
VOCODER_ROLLOFF_RANGE = (0.3, 2.5)
VOCODER_SPREAD_DB = 5
WAVETABLE_SAMPLES = 1024

DOUBLING_PROBABILITY = 0.12
DOUBLING_RANGE_DB = (-9, 0)
MAX_DOUBLING_DETUNE_SEMITONES = 0.2
HARMONY_PROBABILITY = 0.15
HARMONY_RANGE_DB = (-12, -4)
HARMONY_SEMITONES = (-5, -4, -3, 3, 3, 4, 4, 5, 7, 12)
SECOND_VOICE_DELAY_RANGE_SAMPLES = (80, 600)

COMPRESSOR_PROBABILITY = 0.4
COMPRESSOR_EXPONENT_RANGE = (0.2, 0.7)
COMPRESSOR_FRAMES = 5
COMPRESSOR_FLOOR = 0.25

REVERB_PROBABILITY = 0.55
REVERB_RANGE_DB = (-20, -4)
REVERB_DECAY_RANGE_S = (0.05, 0.35)
MAX_PRE_DELAY_S = 0.06
IMPULSE_RESPONSE_S = 1
IMPULSE_RESPONSE_COUNT = 200
ECHO_PROBABILITY = 0.25
ECHO_RANGE_DB = (-20, -9)
ECHO_DELAY_RANGE_S = (0.08, 0.45)

EQUALIZER_BANDS_HZ = (50, 100, 200, 400, 800, 1600, 3200, 8000)
EQUALIZER_SPREAD_DB = 3.5
HIGH_PASS_PROBABILITY = 0.3
HIGH_PASS_RANGE_HZ = (80, 400)
LOW_PASS_PROBABILITY = 0.08
LOW_PASS_RANGE_HZ = (3000, 7000)

SATURATION_PROBABILITY = 0.2
SATURATION_DRIVE_RANGE = (0.3, 1)
NOISE_PROBABILITY = 0.15
NOISE_RANGE_DB = (-45, -15)
LEVEL_SPREAD_DB = 4


class LabelledAudio(NamedTuple):
    """Samples at `NEURAL_RATE_HZ`, and the melody's MIDI pitch every 16 ms: 0 in a rest, NaN if unknown."""

    samples: Float32Array
    pitch: Float32Array


def db_to_gain(level_db: float) -> float:
    """Convert `level_db` to an amplitude ratio."""
    return float(10 ** (level_db / 20))


def resample_excerpt(
    audio: LabelledAudio, frame_count: int, semitones: float, position: float
) -> LabelledAudio:
    """Return `frame_count` frames of `audio`, resampled so that pitch and speed rise by `semitones`.

    `position` selects the start, from 0 (earliest) to 1 (latest). Audio that is too short is looped.
    """
    speed = 2 ** (semitones / 12)
    source_frame_count = int(frame_count * speed) + 2
    source_sample_count = source_frame_count * HOP_SAMPLES
    start_frame = int(position * max(len(audio.pitch) - source_frame_count, 0))
    source_samples = np.resize(
        audio.samples[start_frame * HOP_SAMPLES :][:source_sample_count], source_sample_count
    )
    source_pitch = np.resize(audio.pitch[start_frame:][:source_frame_count], source_frame_count)
    samples = soxr.resample(source_samples, NEURAL_RATE_HZ * speed, NEURAL_RATE_HZ, "LQ")
    pitch = interpolate_pitch(source_pitch, np.arange(frame_count, dtype=float) * speed)
    return LabelledAudio(
        samples[: frame_count * HOP_SAMPLES], np.where(pitch > 0, pitch + np.float32(semitones), pitch)
    )


def interpolate_pitch(pitch: Float32Array, positions: Float64Array) -> Float32Array:
    """Return `pitch` at fractional frame `positions`: linear within a note, else from the nearest frame."""
    nearest = pitch.take(np.rint(positions).astype(int), mode="clip")
    before, after = (pitch.take(positions.astype(int) + step, mode="clip") for step in (0, 1))
    return np.where(abs(after - before) < 1, before + (after - before) * (positions % 1), nearest).astype("f")


def apply_vocal_effects(voice: LabelledAudio, rng: Generator) -> LabelledAudio:
    """Randomly retune, double, harmonize and compress `voice`, which has unit RMS."""
    if not voice.pitch.any():
        return voice
    samples, pitch = voice
    if rng.random() < RETUNE_PROBABILITY:
        pitch = _vary_pitch(pitch, rng)
        samples = (
            _apply_vocoder(samples, pitch, rng)
            if rng.random() < VOCODER_PROBABILITY
            else retune_voice(voice, pitch)
        )
    for probability, level_range_db, semitones in (
        (DOUBLING_PROBABILITY, DOUBLING_RANGE_DB, rng.uniform(-1, 1) * MAX_DOUBLING_DETUNE_SEMITONES),
        (HARMONY_PROBABILITY, HARMONY_RANGE_DB, float(rng.choice(HARMONY_SEMITONES))),
    ):
        if rng.random() < probability:
            delay_samples = rng.integers(*SECOND_VOICE_DELAY_RANGE_SAMPLES)
            second_voice = np.roll(retune_voice(voice, pitch + semitones), delay_samples)
            samples = samples + second_voice * db_to_gain(rng.uniform(*level_range_db))
    if rng.random() < COMPRESSOR_PROBABILITY:
        power = uniform_filter1d(_compute_frame_power(samples), COMPRESSOR_FRAMES)
        gain = _upsample_frames(
            (power + COMPRESSOR_FLOOR**2) ** (-rng.uniform(*COMPRESSOR_EXPONENT_RANGE) / 2)
        )
        samples = (samples * gain).astype(np.float32)
    return LabelledAudio(samples, pitch)


def _vary_pitch(pitch: Float32Array, rng: Generator) -> Float32Array:
    """Transpose `pitch`, and randomly apply pitch correction and vibrato."""
    new_pitch = _interpolate_rests(pitch)
    if rng.random() < PITCH_CORRECTION_PROBABILITY:
        note_pitch = np.rint(median_filter(new_pitch, PITCH_CORRECTION_FRAMES))
        new_pitch += rng.uniform(0.5, 1) * (note_pitch - new_pitch)
    if rng.random() < VIBRATO_PROBABILITY:
        cycles = np.arange(len(new_pitch)) * NEURAL_FRAME_S * rng.uniform(*VIBRATO_RANGE_HZ)
        new_pitch += rng.uniform(*VIBRATO_RANGE_SEMITONES) * np.sin(2 * np.pi * cycles)
    return np.asarray((new_pitch + rng.uniform(*RETUNE_RANGE_SEMITONES)) * (pitch > 0), np.float32)


def retune_voice(voice: LabelledAudio, pitch: Float32Array) -> Float32Array:
    """Return the samples of `voice` at `pitch`, by PSOLA, which preserves formants and timing."""
    times = np.arange(len(voice.samples))
    old_cycles = _count_cycles(voice.pitch * (voice.pitch > 0))
    new_cycles = _count_cycles(pitch * (voice.pitch > 0))
    pitch_marks = np.interp(np.arange(int(new_cycles[-1]) + 2), new_cycles, times)
    offsets = np.interp(np.rint(np.interp(pitch_marks, times, old_cycles)), old_cycles, times) - pitch_marks
    cycle_indices = new_cycles.astype(int)
    current_grain, next_grain = (
        np.interp(times + offsets[cycle_indices + step], times, voice.samples) for step in (0, 1)
    )
    crossfade = np.sin(np.pi / 2 * (new_cycles - cycle_indices).astype(np.float32)) ** 2
    samples = current_grain + (next_grain - current_grain) * crossfade
    samples *= voice.samples.std() / samples.std()
    voicing = _upsample_frames(np.sign(voice.pitch))
    return np.asarray(voice.samples + (samples - voice.samples) * voicing, np.float32)


def _apply_vocoder(samples: Float32Array, pitch: Float32Array, rng: Generator) -> Float32Array:
    """Return an oscillator at `pitch` with the level of `samples`, so that timbre is not the only cue."""
    harmonics = np.arange(
        1, min(VOCODER_HARMONIC_COUNT, int(NEURAL_RATE_HZ / 2 / convert_to_hz(pitch).max())) + 1
    )
    gains = 10 ** (rng.normal(0, VOCODER_SPREAD_DB, len(harmonics)) / 20)
    amplitudes = gains / harmonics ** rng.uniform(*VOCODER_ROLLOFF_RANGE)
    wavetable = scipy.fft.irfft(np.append(0, amplitudes), WAVETABLE_SAMPLES)
    wavetable_indices = (_count_cycles(pitch) * WAVETABLE_SAMPLES).astype(int) % WAVETABLE_SAMPLES
    tone = (wavetable / wavetable.std())[wavetable_indices]
    return np.asarray(
        tone * _upsample_frames(np.sqrt(_compute_frame_power(samples)) * (pitch > 0)), np.float32
    )


def _count_cycles(pitch: Float32Array) -> Float64Array:
    """Return the number of periods of `pitch` that have elapsed at each sample."""
    return np.cumsum(_upsample_frames(convert_to_hz(_interpolate_rests(pitch)))) / NEURAL_RATE_HZ


def _compute_frame_power(samples: Float32Array) -> Float32Array:
    """Return the mean square of `samples` in a hop centered on each frame."""
    return np.asarray((np.roll(samples, HOP_SAMPLES // 2).reshape(-1, HOP_SAMPLES) ** 2).mean(axis=1))


def _interpolate_rests(pitch: Float32Array) -> Float32Array:
    """Return `pitch` with its unvoiced frames interpolated from the voiced ones."""
    voiced_frames = np.flatnonzero(pitch)
    return np.interp(np.arange(len(pitch)), voiced_frames, pitch[voiced_frames]).astype(np.float32)


def _upsample_frames(values: Float32Array) -> Float64Array:
    """Interpolate `values` from one per frame to one per sample."""
    return np.interp(np.arange(len(values) * HOP_SAMPLES), np.arange(len(values)) * HOP_SAMPLES, values)


def apply_room_effects(samples: Float32Array, rng: Generator) -> Float32Array:
    """Equalize `samples`, and randomly add reverb and an echo. The RMS level is preserved."""
    fft_size = scipy.fft.next_fast_len(len(samples) + IMPULSE_RESPONSE_S * NEURAL_RATE_HZ, real=True)
    response = _sample_equalizer_response(fft_size, rng)
    if rng.random() < REVERB_PROBABILITY:
        response = response * _build_room_response(int(rng.integers(IMPULSE_RESPONSE_COUNT)), fft_size)
    return _apply_filter(samples, response, fft_size)


def apply_equalizer(samples: Float32Array, rng: Generator) -> Float32Array:
    """Filter `samples` with a random equalizer. The RMS level is preserved."""
    return _apply_filter(samples, _sample_equalizer_response(len(samples), rng), len(samples))


def apply_mastering(samples: Float32Array, rng: Generator) -> Float32Array:
    """Scale `samples` to about the network's input level, with random saturation, noise and low-pass."""
    samples = samples / max(float(samples.std()), 1e-6)
    if rng.random() < SATURATION_PROBABILITY:
        drive = rng.uniform(*SATURATION_DRIVE_RANGE)
        samples = np.asarray(np.tanh(samples * drive) / drive, np.float32)
    if rng.random() < NOISE_PROBABILITY:
        samples += rng.standard_normal(len(samples), np.float32) * db_to_gain(rng.uniform(*NOISE_RANGE_DB))
    if rng.random() < LOW_PASS_PROBABILITY:  # Simulates a low-bitrate codec.
        is_passband = np.fft.rfftfreq(len(samples), 1 / NEURAL_RATE_HZ) < rng.uniform(*LOW_PASS_RANGE_HZ)
        samples = _apply_filter(samples, is_passband.astype(np.float32), len(samples))
    return samples * (TARGET_RMS * db_to_gain(rng.normal(0, LEVEL_SPREAD_DB)))


def _apply_filter(samples: Float32Array, response: Float32Array, fft_size: int) -> Float32Array:
    """Filter `samples` by `response`, shape (`fft_size` // 2 + 1,), and restore their RMS level."""
    output = scipy.fft.irfft(scipy.fft.rfft(samples, fft_size) * response, fft_size)[: len(samples)]
    return np.asarray(output * (samples.std() / max(float(output.std()), 1e-9)), np.float32)


def _sample_equalizer_response(fft_size: int, rng: Generator) -> Float32Array:
    """Sample the frequency response, for `fft_size`, of random band gains and an optional high-pass."""
    frequency_hz = np.fft.rfftfreq(fft_size, 1 / NEURAL_RATE_HZ)
    gains = 10 ** (rng.normal(0, EQUALIZER_SPREAD_DB, len(EQUALIZER_BANDS_HZ)) / 20)
    response = np.interp(frequency_hz, EQUALIZER_BANDS_HZ, gains)
    if rng.random() < HIGH_PASS_PROBABILITY:
        response *= frequency_hz**2 / (frequency_hz**2 + rng.uniform(*HIGH_PASS_RANGE_HZ) ** 2)
    return np.asarray(response, np.float32)


@cache
def _build_room_response(seed: int, fft_size: int) -> Float32Array:
    """Return the frequency response of room `seed`: direct path, decaying noise and an optional echo."""
    rng, time_s = np.random.default_rng(seed), np.arange(IMPULSE_RESPONSE_S * NEURAL_RATE_HZ) / NEURAL_RATE_HZ
    impulse = rng.normal(size=len(time_s)) * np.exp(-time_s / rng.uniform(*REVERB_DECAY_RANGE_S))
    impulse *= time_s > rng.uniform(0, MAX_PRE_DELAY_S)
    impulse *= db_to_gain(rng.uniform(*REVERB_RANGE_DB)) / np.linalg.norm(impulse)
    impulse[0] = 1
    if rng.random() < ECHO_PROBABILITY:
        echo_gain = db_to_gain(rng.uniform(*ECHO_RANGE_DB))
        impulse[int(rng.uniform(*ECHO_DELAY_RANGE_S) * NEURAL_RATE_HZ)] = echo_gain
    return np.asarray(scipy.fft.rfft(impulse.astype(np.float32), fft_size))
