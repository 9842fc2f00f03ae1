"""Simulated performance of a score: a singer's deviations, a transcriber's and a pitch tracker's errors.

The numbers were set by judgement, from plots of real hums and recordings.
"""

import numpy as np
from numpy.random import Generator

from humdex.melody.line import Contour
from humdex.pitch import SILENCE_DB
from humdex.pitch.note_model import FINE_FRAME_S
from humdex.runtime.arrays import Float32Array
from humdex.runtime.jit import kernel
from training.data.scores import OFFSET, ONSET, PITCH, Score
from training.simulation.singers import Singer, sample_log_uniform

_SHORT_NOTE_S = 0.22
_LONG_NOTE_S = 0.6
_LEGATO_S = 0.3
_MIN_NOTE_S = 0.05
_LEAD_IN_S = 0.2
_NO_RESTS_PROBABILITY = 0.2
_MAX_EXTENDED_NOTE_S = 2.5
_STACCATO_PROBABILITY = 0.12
_WRONG_TEMPO_PROBABILITY = 0.15
_MAX_TEMPO_ERROR_OCTAVES = 1.2
_SWOOP_RANGE_SEMITONES = (4, 16)
_MID_PHRASE_SWOOP_FACTOR = 0.08
_NOTE_ERROR_SEMITONES = np.array([-3, -2, -2, -1, -1, 1, 1, 2, 2, 3])
_HARMONY_SEMITONES = np.array([-12, -12, -9, -8, -7, -5, -5, -4, -3, 3, 4, 5, 7, 12])


def perform_score(score: Score, singer: Singer, tempo_ratio: float, rng: Generator) -> Score:
    """Return the notes that `singer` intends for `score` at `tempo_ratio`, starting near `_LEAD_IN_S`."""
    notes = _vary_notes(score, singer.change_probability, singer.slur_probability, rng)
    return _vary_timing(notes, singer, tempo_ratio, rng)


def vary_notation(score: Score, rng: Generator) -> Score:
    """Return `score` as a transcriber might write it: without rests or staccato, and at any tempo."""
    notes, inter_onset_s = score.copy(), np.append(np.diff(score[:, ONSET]), _LONG_NOTE_S)
    if (style_draw := rng.random()) < _NO_RESTS_PROBABILITY:
        extended_s = np.minimum(inter_onset_s, _MAX_EXTENDED_NOTE_S)
        notes[:, OFFSET] = np.maximum(score[:, OFFSET], score[:, ONSET] + extended_s)
    elif style_draw < _NO_RESTS_PROBABILITY + _STACCATO_PROBABILITY:
        max_duration_s = sample_log_uniform(rng, 0.1, _LONG_NOTE_S)
        notes[:, OFFSET] = np.minimum(score[:, OFFSET], score[:, ONSET] + max_duration_s)
    if rng.random() < _WRONG_TEMPO_PROBABILITY:
        notes[:, :PITCH] *= 2 ** rng.uniform(-_MAX_TEMPO_ERROR_OCTAVES, _MAX_TEMPO_ERROR_OCTAVES)
    return notes


def render_contour(score: Score, singer: Singer, rng: Generator) -> Contour:
    """Return the contour that an error-free pitch tracker would extract from `singer` singing `score`."""
    return Contour(*_render_frames(score, singer, rng), FINE_FRAME_S)


def add_tracking_errors(contour: Contour, score: Score, error_rate: float, rng: Generator) -> Contour:
    """Return `contour` as tracked in a mix, with errors at `error_rate` per note of its `score`.

    The errors are missed notes, harmony notes instead of the melody, and spurious pitch in rests.
    """
    pitch, level_db = contour.pitch.copy(), contour.level_db.copy()
    _corrupt_frames(pitch, level_db, score, error_rate, rng)
    return Contour(pitch, level_db, FINE_FRAME_S)


def sample_error_rate(rng: Generator) -> float:
    """Sample the `error_rate` of `add_tracking_errors` for one recording."""
    return sample_log_uniform(rng, 0.015, 0.13)


@kernel
def _vary_notes(score: Score, change_probability: float, slur_probability: float, rng: Generator) -> Score:
    """Drop, merge, shift, split and re-pitch notes of `score`. The probabilities are those of `Singer`."""
    notes, note_count = np.empty((2 * len(score), 4)), 0
    for index in range(len(score)):
        note, duration_s = score[index].copy(), score[index, OFFSET] - score[index, ONSET]
        next_note = score[min(index + 1, len(score) - 1)]
        # Short notes change most often.
        change_factor = 1.6 if next_note[ONSET] - note[ONSET] < _SHORT_NOTE_S else 0.5
        is_repeat = note_count > 0 and note[PITCH] == notes[note_count - 1, PITCH]
        is_legato = note_count > 0 and note[ONSET] - notes[note_count - 1, OFFSET] < _LEGATO_S
        drop_probability = change_probability * change_factor + slur_probability * (is_repeat and is_legato)
        if note_count and rng.random() < drop_probability:
            if is_legato:
                notes[note_count - 1, OFFSET] = note[OFFSET]
            continue
        if rng.random() < change_probability * change_factor:
            adjacent_pitch = (score[max(index - 1, 0), PITCH], next_note[PITCH])[rng.integers(0, 2)]
            interval = _NOTE_ERROR_SEMITONES[rng.integers(0, len(_NOTE_ERROR_SEMITONES))]
            note[PITCH] = (
                adjacent_pitch
                if rng.random() < 0.5 and adjacent_pitch != note[PITCH]
                else note[PITCH] + interval
            )
        if note_count and rng.random() < 1.5 * change_probability:  # Add or remove a syncopation.
            max_shift_s = min(note[ONSET] - notes[note_count - 1, ONSET], duration_s, _LONG_NOTE_S)
            note[ONSET] += rng.uniform(-0.55, 0.55) * max_shift_s
        notes[note_count], note_count = note, note_count + 1
        if duration_s > _SHORT_NOTE_S and rng.random() < change_probability:
            # Split the note, as for an extra syllable or an ornament.
            split_s = rng.uniform(0.25, 0.75) * (note[OFFSET] - note[ONSET])
            notes[note_count], note_count = note + np.array([split_s, 0, 0, split_s]), note_count + 1
            if rng.random() < 0.45:
                notes[note_count - rng.integers(1, 3), PITCH] += _NOTE_ERROR_SEMITONES[rng.integers(1, 9)]
    return notes[:note_count]


@kernel
def _vary_timing(score: Score, singer: Singer, tempo_ratio: float, rng: Generator) -> Score:
    """Return `score` at `tempo_ratio` times its tempo, with the timing errors of `singer`."""
    notes, time_s, log_stretch = score.copy(), _LEAD_IN_S, 0.0
    for index in range(len(score)):
        duration_s = score[index, OFFSET] - score[index, ONSET]
        inter_onset_s = (
            score[index + 1, ONSET] - score[index, ONSET] if index + 1 < len(score) else duration_s
        )
        performed_interval_s = (
            min(inter_onset_s, _LONG_NOTE_S + (inter_onset_s - _LONG_NOTE_S) * singer.long_note_scale)
            if inter_onset_s > _LONG_NOTE_S
            else inter_onset_s
        )
        log_stretch = 0.93 * log_stretch + rng.normal(0, 1) * singer.tempo_drift
        performed_interval_s *= np.exp(log_stretch + rng.normal(0, 2.5) * singer.tempo_drift) / tempo_ratio
        if singer.tempo_drift and inter_onset_s > _LONG_NOTE_S and rng.random() < 0.15:
            performed_interval_s += rng.exponential(0.25)  # A pause for breath.
        if inter_onset_s - duration_s < singer.legato_s:
            duration_s = inter_onset_s
        if singer.legato_s and inter_onset_s > _LONG_NOTE_S:  # A phrase's last note has any duration.
            duration_s = max(duration_s * rng.uniform(0.5, 1.3), min(inter_onset_s, rng.uniform(0.1, 0.6)))
        earliest_s = notes[index - 1, ONSET] + _MIN_NOTE_S if index else 0.0
        notes[index, ONSET] = max(time_s + rng.normal(0, 1) * singer.onset_jitter_s, earliest_s)
        performed_duration_s = (
            performed_interval_s + 0.2 if duration_s >= inter_onset_s else duration_s / tempo_ratio
        )
        notes[index, OFFSET] = notes[index, ONSET] + max(performed_duration_s, _MIN_NOTE_S)
        time_s += performed_interval_s
    notes[:-1, OFFSET] = np.minimum(notes[:-1, OFFSET], notes[1:, ONSET])
    return notes


@kernel
def _render_frames(score: Score, singer: Singer, rng: Generator) -> tuple[Float32Array, Float32Array]:
    """Return the MIDI pitch and the level in dB of `singer` singing `score`, every `FINE_FRAME_S`."""
    frame_count = int((score[-1, OFFSET] + _LEAD_IN_S) / FINE_FRAME_S)
    pitch = np.zeros(frame_count, np.float32)
    level_db = np.full(frame_count, rng.uniform(-65, -35), np.float32)
    glide_rate, vibrato_hz = 1 - np.exp(-FINE_FRAME_S / singer.glide_s), rng.uniform(4.5, 6.8)
    mean_pitch = score[:, PITCH].mean()
    key_offset = pitch_jitter = smoothed_jitter = level_jitter = loudness_db = 0.0
    # The pitch follows its target through two one-pole low-pass filters.
    first_stage = second_stage = score[0, PITCH]
    for index in range(len(score)):
        onset_s, offset_s, written_pitch = score[index, ONSET], score[index, OFFSET], score[index, PITCH]
        leap = abs(written_pitch - score[max(index - 1, 0), PITCH])
        drift_scale = (0.5 + 0.2 * min(leap, 8)) * (3 if rng.random() < 0.05 else 1)
        key_offset += rng.normal(0, 1) * singer.key_drift * drift_scale
        error = rng.normal(0, 1) * singer.mistuning * (1.4 if offset_s - onset_s < _SHORT_NOTE_S else 0.9)
        target = (
            mean_pitch
            + (written_pitch - mean_pitch) * singer.interval_scale
            + key_offset
            + error * (1 if leap else 0.5)
        )
        scoop = singer.scoop * (rng.exponential(1) - 0.25)
        scoop_s = singer.scoop_s * rng.uniform(0.4, 1.6)
        starts_phrase = index == 0 or onset_s - score[index - 1, OFFSET] > _SHORT_NOTE_S
        if rng.random() < singer.swoop_probability * (1 if starts_phrase else _MID_PHRASE_SWOOP_FACTOR):
            scoop = rng.uniform(*_SWOOP_RANGE_SEMITONES) * (1 if starts_phrase else 0.6)
        if starts_phrase:
            first_stage = second_stage = target - scoop * 0.7
        fall = singer.scoop * rng.exponential(0.8) * (rng.random() < 0.4)
        slope = rng.normal(0, 1.2) * singer.pitch_jitter
        if rng.random() < singer.gap_probability:
            gap_s = singer.gap_s * (rng.uniform(0.4, 1.6) if singer.legato_s else 1)
            offset_s -= min(gap_s, (offset_s - onset_s) / 2)
        attack_db, decay_db = singer.attack_db * rng.uniform(0, 1.7), singer.level_jitter_db * rng.random()
        loudness_db = 0.5 * loudness_db + rng.normal(0, 1.2) * singer.level_jitter_db
        release_db = singer.attack_db * rng.random() * (singer.gap_s > 0.05)
        end_frame = min(int(offset_s / FINE_FRAME_S + 0.5), frame_count)
        for frame in range(int(onset_s / FINE_FRAME_S + 0.5), end_frame):
            elapsed_s = max(frame * FINE_FRAME_S - onset_s, 0)
            release = np.exp((frame * FINE_FRAME_S - offset_s) / 0.04)
            bend = slope * min(elapsed_s, 1) - scoop * np.exp(-elapsed_s / scoop_s) - fall * release
            first_stage += glide_rate * (target + bend - first_stage)
            second_stage += glide_rate * (first_stage - second_stage)
            pitch_jitter = 0.85 * pitch_jitter + rng.normal(0, 0.6) * singer.pitch_jitter
            smoothed_jitter += 0.4 * (pitch_jitter - smoothed_jitter)
            vibrato_wave = np.sin(2 * np.pi * vibrato_hz * elapsed_s) * min(max(elapsed_s / 0.25 - 1, 0), 1)
            pitch[frame] = second_stage + smoothed_jitter + singer.vibrato * vibrato_wave
            level_jitter = 0.8 * level_jitter + rng.normal(0, 0.5) * singer.level_jitter_db
            envelope_db = (
                attack_db * np.exp(-elapsed_s / 0.04)
                + release_db * release
                + 3 * decay_db * min(elapsed_s, 2)
            )
            level_db[frame] = loudness_db + level_jitter - envelope_db - 20
    return pitch, level_db


@kernel
def _corrupt_frames(
    pitch: Float32Array, level_db: Float32Array, score: Score, error_rate: float, rng: Generator
) -> None:
    """Add tracking errors at `error_rate` per note of `score` to `pitch` and `level_db`, in place."""
    level_db[pitch == 0] = SILENCE_DB
    log_difficulty, shift, spurious_probability = 0.0, 0, min(rng.uniform(0, 7) * error_rate, 0.6)
    for index in range(len(score)):
        start = int(score[index, ONSET] / FINE_FRAME_S + 0.5)
        end = max(int(score[index, OFFSET] / FINE_FRAME_S + 0.5), start + 1)
        # An AR(1) process, because errors cluster in some passages.
        log_difficulty = 0.95 * log_difficulty + rng.normal(0, 0.2)
        note_error_rate = error_rate * np.exp(log_difficulty - 0.2)
        if rng.random() < note_error_rate:
            shift = _HARMONY_SEMITONES[rng.integers(0, len(_HARMONY_SEMITONES))]
        elif rng.random() < 0.7:
            shift = 0
        shifted_pitch = pitch[start if rng.random() < 0.7 else rng.integers(start, end) : end]
        shifted_pitch += shift * (shifted_pitch > 0)
        if rng.random() < 1.5 * note_error_rate:
            dropout_start = start if rng.random() < 0.6 else rng.integers(start, end)
            pitch[dropout_start:end], level_db[dropout_start:end] = 0, SILENCE_DB
        rest_end = int(score[index + 1, ONSET] / FINE_FRAME_S) if index + 1 < len(score) else len(pitch)
        end += int(rng.integers(0, 12))
        while end < rest_end - 4:
            spurious_frames = slice(end, min(end + 4 + int(rng.exponential(18)), rest_end - 2))
            if rng.random() < spurious_probability:
                backing_pitch = (
                    score[rng.integers(0, len(score)), PITCH] + _HARMONY_SEMITONES[rng.integers(0, 11)] // 2
                )
                pitch[spurious_frames] = backing_pitch + rng.normal(0, 0.12, len(pitch[spurious_frames]))
                level_db[spurious_frames] = rng.normal(-28, 4) + rng.normal(0, 1, len(pitch[spurious_frames]))
            end = spurious_frames.stop
