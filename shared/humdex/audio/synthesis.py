"""Synthesize audio from a pitch contour, and simulate a person humming a note sequence."""

from collections.abc import Iterator

import numpy as np

from humdex.core.errors import InputError
from humdex.melody.line import Contour, Notes, convert_to_hz
from humdex.runtime.arrays import Float32Array

_HARMONIC_LEVELS = (1.0, 0.45, 0.2, 0.1, 0.04)
_PEAK_AMPLITUDE = 0.6
BLOCK_SAMPLES = 2**18
_HUM_FRAME_S = 0.005
# A moderately accurate amateur, by judgement. The first four are random variations, each given as
# (standard deviation, period in seconds).
_TIMING_VARIATION_S = (0.015, 0.4)
_LEVEL_VARIATION_DB = (1.5, 0.5)
_DRIFT_SEMITONES = (0.12, 1.5)
_JITTER_SEMITONES = (0.03, 0.03)
_MISTUNING_SEMITONES = 0.12
_GLIDE_S = 0.02
_ATTACK_S = 0.04
_ATTACK_DB = 12
_BREATH_RMS = 0.002
_VIBRATO_SEMITONES = 0.15
_VIBRATO_ONSET_S = 0.3
_VIBRATO_HZ = (5, 6)


def synthesize_contour(contour: Contour, rate_hz: int) -> Float32Array:
    """Render `contour` as a harmonic tone in mono samples at `rate_hz`. Unvoiced frames are silent."""
    return np.concatenate([np.zeros(0, np.float32), *synthesize_blocks(contour, rate_hz)])


def synthesize_blocks(contour: Contour, rate_hz: int) -> Iterator[Float32Array]:
    """Yield the output of `synthesize_contour` in blocks of `BLOCK_SAMPLES`."""
    sample_count = round(contour.duration_s * rate_hz)
    zero_blocks = (
        np.zeros(min(BLOCK_SAMPLES, sample_count - offset), np.float32)
        for offset in range(0, sample_count, BLOCK_SAMPLES)
    )
    voiced = contour.pitch > 0
    if not voiced.any():
        yield from zero_blocks
        return
    frame_indices = np.arange(len(voiced), dtype=np.float64)
    # Hold each note's pitch during its fade-out. Interpolation would glide towards the next note.
    nearest_voiced_index = np.rint(
        np.interp(frame_indices, frame_indices[voiced], np.arange(voiced.sum()))
    ).astype(int)
    frequency_hz = convert_to_hz(contour.pitch[voiced][nearest_voiced_index]).astype(np.float64)
    relative_db = np.where(voiced, contour.level_db - contour.level_db[voiced].max(), -np.inf)
    gain = 10 ** (relative_db.astype(np.float64) / 20) * _PEAK_AMPLITUDE / sum(_HARMONIC_LEVELS)
    initial_cycles = 0.0
    for block_index, block in enumerate(zero_blocks):
        start = block_index * BLOCK_SAMPLES
        frame_positions = np.arange(start, start + len(block)) / (rate_hz * contour.frame_s)
        cycles_per_sample = np.interp(frame_positions, frame_indices, frequency_hz) / rate_hz
        phase_cycles = (initial_cycles + cycles_per_sample.cumsum()) % 1
        initial_cycles = phase_cycles[-1]
        phase = (2 * np.pi * phase_cycles).astype(np.float32)
        for harmonic, level in enumerate(_HARMONIC_LEVELS, 1):
            block += level * np.sin(harmonic * phase) * (harmonic * cycles_per_sample < 0.5)
        block *= np.interp(frame_positions, frame_indices, gain)
        yield block


def synthesize_hum(
    notes: Notes,
    *,
    start_s: float = 0,
    seconds: float = 5,
    transpose: float = 0,
    tempo_ratio: float = 1,
    seed: int = 0,
    rate_hz: int = 16000,
) -> Float32Array:
    """Return exactly `seconds` of mono samples at `rate_hz` that simulate humming `notes` from `start_s`.

    `transpose` is in semitones, and a `tempo_ratio` above 1 is faster than written. `seed` determines the
    pitch, timing and level errors. After the last note there is only breath noise.
    """
    if not len(notes.pitch):
        raise InputError("notes is empty: a hum needs at least one note")
    random = np.random.default_rng(seed)
    times_s = np.arange(int(seconds / _HUM_FRAME_S) + 2) * _HUM_FRAME_S

    def generate_variation(standard_deviation: float, period_s: float) -> Float32Array:
        knots_s = np.arange(0, seconds + 2 * period_s, period_s)
        return np.asarray(
            np.interp(times_s, knots_s, random.normal(0, standard_deviation, len(knots_s))), np.float32
        )

    song_s = start_s + (times_s + generate_variation(*_TIMING_VARIATION_S)) * tempo_ratio
    note_index = (np.searchsorted(notes.onset_s, song_s, side="right") - 1).clip(0)
    since_onset_s = (song_s - notes.onset_s[note_index]) / tempo_ratio
    until_offset_s = (notes.offset_s[note_index] - song_s) / tempo_ratio

    target_pitch = notes.pitch + transpose + random.normal(0, _MISTUNING_SEMITONES, len(notes.pitch))
    glide = (target_pitch[(note_index - 1).clip(0)] - target_pitch[note_index]) * np.exp(
        -since_onset_s.clip(0) / _GLIDE_S
    )
    depth = _VIBRATO_SEMITONES * (since_onset_s / _VIBRATO_ONSET_S).clip(0, 1)
    vibrato = depth * np.sin(2 * np.pi * random.uniform(*_VIBRATO_HZ) * times_s)
    pitch = (
        target_pitch[note_index]
        + glide
        + vibrato
        + generate_variation(*_DRIFT_SEMITONES)
        + generate_variation(*_JITTER_SEMITONES)
    )

    envelope = (np.minimum(since_onset_s, until_offset_s) / _ATTACK_S).clip(0, 1)
    level_db = -_ATTACK_DB * (1 - envelope) + generate_variation(*_LEVEL_VARIATION_DB)
    is_voiced = (since_onset_s >= 0) & (until_offset_s > 0)
    contour = Contour((pitch * is_voiced).astype(np.float32), level_db.astype(np.float32), _HUM_FRAME_S)
    voice = synthesize_contour(contour, rate_hz)[: round(seconds * rate_hz)]
    return np.asarray(voice + random.normal(0, _BREATH_RMS, len(voice)), np.float32)
