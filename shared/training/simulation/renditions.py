"""Simulated songs and hums of real melodies, each with a time mapping back to the written notes."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from humdex.match.priors import LOG_TEMPO_SPREAD
from humdex.melody.line import Line, SourceType, slice_contour
from humdex.runtime.arrays import Float64Array
from training.data.scores import OFFSET, ONSET, PITCH, WRITTEN_S, Score, score_to_notes, slice_score
from training.simulation.performance import (
    add_tracking_errors,
    perform_score,
    render_contour,
    sample_error_rate,
    vary_notation,
)
from training.simulation.singers import Singer, sample_amateur, sample_instrument, sample_professional

# All set by judgement.
OUTLIER_TEMPO_PROBABILITY = 0.08
INSTRUMENT_HUM_PROBABILITY = 0.1
TRACKING_ERROR_PROBABILITY = 0.15
# Where a hum starts, if not on a phrase. A short tune is more often hummed from its opening.
ANY_NOTE_PROBABILITY = 0.1
MID_NOTE_PROBABILITY = 0.15
OPENING_PROBABILITY = 0.06
SHORT_TUNE_OPENING_PROBABILITY = 0.4
SHORT_TUNE_S = 60
PHRASE_INTER_ONSET_RANGE_S = (0.35, 1.3)
PHRASE_REST_S = 0.6
HUM_DURATIONS_S = (2.5, 3.5, 4.5, 5, 6.5, 8, 11)
HUM_DURATION_PROBABILITIES = (0.04, 0.08, 0.3, 0.3, 0.1, 0.14, 0.04)
CLIP_RANGE_S = (5, 25)
RENDITION_PROBABILITIES = (0.65, 0.27, 0.08)  # Recording, written, solo.


class Performance(NamedTuple):
    """A melody `line`, and the `score` of its notes as performed, on the line's time axis."""

    line: Line
    score: Score

    def map_to_written_s(self, times_s: Float64Array) -> Float64Array:
        """Map `times_s` in the performance to seconds in the original score."""
        last_note = self.score[-1]
        written_end_s = last_note[WRITTEN_S] + last_note[OFFSET] - last_note[ONSET]
        return np.interp(
            times_s,
            np.append(self.score[:, ONSET], last_note[OFFSET]),
            np.append(self.score[:, WRITTEN_S], written_end_s),
        )


def simulate_written(score: Score, rng: Generator) -> Performance:
    """Simulate a transcription of `score`, such as a MIDI file."""
    notes = vary_notation(score, rng)
    return Performance(Line(score_to_notes(notes), SourceType.WRITTEN), notes)


def simulate_recording(score: Score, rng: Generator) -> Performance:
    """Simulate the line extracted from a mix in which a professional sings `score`."""
    singer = sample_professional(rng)
    notes = perform_score(score, singer, 1.0, rng)
    contour = add_tracking_errors(render_contour(notes, singer, rng), notes, sample_error_rate(rng), rng)
    return Performance(Line(contour, SourceType.MIX), notes)


def simulate_solo(score: Score, rng: Generator) -> Performance:
    """Simulate a confirmed hum or a recorded ring tone of `score`."""
    singer = sample_amateur(rng) if rng.random() < 0.6 else sample_instrument(rng)
    return _perform_solo(score, singer, 1.0, rng)


def simulate_rendition(score: Score, rng: Generator) -> Performance:
    """Simulate a recording, a transcription or a solo of `score`, by `RENDITION_PROBABILITIES`."""
    simulators = (simulate_recording, simulate_written, simulate_solo)
    return simulators[rng.choice(len(simulators), p=RENDITION_PROBABILITIES)](score, rng)


def sample_clip(score: Score, rng: Generator) -> Score:
    """Sample a passage of `score` with the duration of a ring tone or a confirmed hum."""
    return slice_score(score, sample_start_index(score, rng), rng.uniform(*CLIP_RANGE_S))


def sample_start_index(score: Score, rng: Generator, *, opening_probability: float | None = None) -> int:
    """Sample the index of the note of `score` at which a hum starts, usually after a long note or a rest.

    `opening_probability` is the probability of index 0. By default it depends on the duration of `score`.
    """
    if opening_probability is None:
        is_short = score[-1, OFFSET] - score[0, ONSET] < SHORT_TUNE_S
        opening_probability = SHORT_TUNE_OPENING_PROBABILITY if is_short else OPENING_PROBABILITY
    note_count = int(np.searchsorted(score[:, ONSET], score[-1, OFFSET] - HUM_DURATIONS_S[1]))
    if note_count < 2 or rng.random() < opening_probability:
        return 0
    if rng.random() < ANY_NOTE_PROBABILITY:
        return int(rng.integers(note_count))
    inter_onset_s = np.diff(score[:note_count, ONSET])
    rest_s = score[1:note_count, ONSET] - score[: note_count - 1, OFFSET]
    weights = np.interp(inter_onset_s, PHRASE_INTER_ONSET_RANGE_S, (0.01, 1))
    weights *= 1 + 2 * (rest_s / PHRASE_REST_S).clip(0, 1)
    return 1 + int(np.searchsorted(weights.cumsum(), rng.random() * weights.sum()))


def sample_tempo_ratio(rng: Generator) -> float:
    """Sample a hum's tempo divided by its song's: log-normal, with log-uniform outliers in [0.5, 2]."""
    is_outlier = rng.random() < OUTLIER_TEMPO_PROBABILITY
    return float(2 ** rng.uniform(-1, 1) if is_outlier else np.exp(rng.normal(0, LOG_TEMPO_SPREAD)))


def sample_hum_duration_s(rng: Generator) -> float:
    """Sample the duration of a query, in seconds."""
    return float(rng.choice(HUM_DURATIONS_S, p=HUM_DURATION_PROBABILITIES))


def simulate_hum(score: Score, first_index: int, rng: Generator) -> Performance:
    """Simulate a query that starts at or shortly after note `first_index` of `score`."""
    singer = sample_instrument(rng) if rng.random() < INSTRUMENT_HUM_PROBABILITY else sample_amateur(rng)
    duration_s, tempo_ratio = sample_hum_duration_s(rng), sample_tempo_ratio(rng)
    skipped_s = rng.uniform(0.3, 3) * (rng.random() < MID_NOTE_PROBABILITY)
    passage = slice_score(score, first_index, (skipped_s + duration_s) * tempo_ratio * 1.5 + 1)
    return crop_performance(_perform_solo(passage, singer, tempo_ratio, rng), skipped_s, duration_s)


def crop_performance(performance: Performance, start_s: float, duration_s: float) -> Performance:
    """Return `duration_s` of `performance` from `start_s`. Its score is shifted, and retains every note."""
    line = Line(slice_contour(performance.line.melody, start_s, duration_s), performance.line.origin)
    return Performance(line, performance.score - np.array([start_s, start_s, 0, 0]))


def _perform_solo(score: Score, singer: Singer, tempo_ratio: float, rng: Generator) -> Performance:
    """Simulate `singer` performing `score` unaccompanied at `tempo_ratio`."""
    notes = perform_score(score, singer, tempo_ratio, rng)
    contour = render_contour(notes, singer, rng)
    if singer.legato_s and rng.random() < TRACKING_ERROR_PROBABILITY:
        contour = add_tracking_errors(contour, notes, sample_error_rate(rng) / 2, rng)
    return Performance(Line(contour, SourceType.SOLO), notes)


def replace_intervals(score: Score, pitch_source: Score, rng: Generator) -> Score:
    """Return the rhythm and repeated notes of `score` with the intervals of a passage of `pitch_source`."""
    pitches = pitch_source[np.diff(pitch_source[:, PITCH], prepend=0) != 0, PITCH]
    pitch_change_counts = np.cumsum(np.diff(score[:, PITCH], prepend=0) != 0)
    notes = score.copy()
    notes[:, PITCH] = pitches.take(rng.integers(len(pitches)) + pitch_change_counts, mode="wrap")
    return notes
