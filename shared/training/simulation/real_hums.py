"""Real hums, aligned with their tunes and re-pitched to other melodies.

The corpus has only 48 tunes, which a network would memorize. Each hum therefore retains its singer's timing,
glides and errors, and is transposed note by note to other pitches.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from humdex.index.frames import FRAME_S, to_frames
from humdex.melody.line import Contour, Line, SourceType
from humdex.pitch.hum import is_melody, track_hum
from training.data.corpora import Corpora
from training.data.readers import read_main_line, read_samples
from training.data.scores import (
    OFFSET,
    ONSET,
    PITCH,
    WRITTEN_S,
    Score,
    notes_to_score,
    score_to_notes,
    slice_score,
)
from training.simulation.hum_augmentation import add_noise, add_reverb
from training.simulation.initial_alignment import align_hum
from training.simulation.renditions import (
    Performance,
    crop_performance,
    replace_intervals,
    sample_hum_duration_s,
)

# All set by judgement.
REVERB_PROBABILITY = 0.07
NOISE_PROBABILITY = 0.07
NOISE_SNR_DB = 5
GLIDE_FRAMES = 2.0
MEAN_REST_S = 0.7
MID_HUM_PROBABILITY = 0.35
# A hum that aligns at a higher cost or a later start is assumed to be of another tune.
MAX_ALIGNMENT_COST = 1.0
MAX_START_S = 1.0
TAIL_S = 2.0


@cache
def load_tracked_hums(corpora: Corpora) -> list[tuple[str, Contour]]:
    """Return (tune name, contour) for each hum in `corpora` with a melody. Some get reverb or noise first."""
    rng, hums = np.random.default_rng(0), []
    for path in corpora.list_hums():
        samples, augmentation_draw = read_samples(path), rng.random()
        if augmentation_draw < REVERB_PROBABILITY:
            samples = add_reverb(samples, rng)
        elif augmentation_draw < REVERB_PROBABILITY + NOISE_PROBABILITY:
            samples = add_noise(samples, rng.normal(size=len(samples)), NOISE_SNR_DB)
        hums.append((path.stem, track_hum(samples)))
    return [(tune_name, contour) for tune_name, contour in hums if is_melody(contour)]


@cache
def load_aligned_hums(corpora: Corpora) -> list[tuple[Score, Performance]]:
    """Return (the passage that it covers, hum) for each hum in `corpora`. Note times are model-labelled."""
    tune_paths, aligned_hums = {path.stem: path for path in corpora.list_tunes()}, []
    for tune_name, contour in load_tracked_hums(corpora):
        hum = to_frames(contour)
        tune = slice_score(notes_to_score(read_main_line(tune_paths[tune_name])), 0, 2 * contour.duration_s)
        cost, _, path_s = align_hum(Line(score_to_notes(tune), SourceType.WRITTEN), hum)
        if cost < MAX_ALIGNMENT_COST and path_s[0] < tune[0, ONSET] + MAX_START_S:
            onset_frames = np.searchsorted(path_s, tune[:, ONSET] - FRAME_S / 2)
            is_sung = onset_frames < len(path_s)
            times_s = np.append(hum.source_frame[onset_frames[is_sung]] * FRAME_S, contour.duration_s)
            sung_notes = tune[is_sung].copy()
            sung_notes[:, :PITCH] = np.column_stack([times_s[:-1], times_s[1:]])
            passage = slice_score(tune, 0, path_s[-1] - tune[0, ONSET] + TAIL_S)
            aligned_hums.append((passage, Performance(Line(contour, SourceType.SOLO), sung_notes)))
    return aligned_hums


def repitch_performance(
    tune: Score, performance: Performance, pitch_source: Score, rng: Generator
) -> tuple[Score, Performance]:
    """Return `tune` and a real `performance` of it, both with the intervals of `pitch_source`."""
    new_tune, contour = replace_intervals(tune, pitch_source, rng), performance.line.melody
    assert isinstance(contour, Contour)
    times_s = np.arange(len(contour.pitch)) * contour.frame_s
    note_indices = (np.searchsorted(performance.score[:, ONSET], times_s, "right") - 1).clip(0)
    voiced_frames = np.flatnonzero(contour.pitch)
    note_shifts = new_tune[:, PITCH] - tune[:, PITCH]
    shift = np.zeros_like(contour.pitch)
    shift[voiced_frames] = gaussian_filter1d(note_shifts[note_indices[voiced_frames]], GLIDE_FRAMES)
    line = Line(Contour(contour.pitch + shift, contour.level_db, contour.frame_s), performance.line.origin)
    return new_tune, Performance(line, performance.score)


def insert_real_hums(
    corpora: Corpora, scores: Sequence[Score], hum_count: int, rng: Generator
) -> Iterator[tuple[Score, list[Performance]]]:
    """Yield each of `scores` with `hum_count` re-pitched tunes inserted, and an excerpt of each one's hum."""
    aligned_hums = load_aligned_hums(corpora)
    for score in scores:
        sections, hums, time_s = [], [], 0.0
        for index, section in enumerate(np.array_split(score, hum_count + 1)):
            if index:
                tune, hum = repitch_performance(*aligned_hums[rng.integers(len(aligned_hums))], score, rng)
                sections.append(_shift_score(tune, time_s + rng.exponential(MEAN_REST_S)))
                hum_notes = hum.score.copy()
                hum_notes[:, WRITTEN_S] = sections[-1][: len(hum_notes), WRITTEN_S]
                span = sample_excerpt_span(hum.line.melody.duration_s, rng)
                hums.append(crop_performance(hum._replace(score=hum_notes), *span))
                time_s = sections[-1][-1, OFFSET] + rng.exponential(MEAN_REST_S)
            sections.append(_shift_score(section, time_s))
            time_s = sections[-1][-1, OFFSET]
        yield np.concatenate(sections), hums


def sample_excerpt_span(hum_duration_s: float, rng: Generator) -> tuple[float, float]:
    """Sample the start and the duration, in seconds, of a query cut from a hum of `hum_duration_s`."""
    duration_s = sample_hum_duration_s(rng)
    start_s = rng.uniform(0, max(hum_duration_s - duration_s, 0))
    return (start_s if rng.random() < MID_HUM_PROBABILITY else 0.0), duration_s


def _shift_score(score: Score, start_s: float) -> Score:
    """Shift every time column of `score` so that its first onset is `start_s`."""
    is_time_column = np.arange(score.shape[1]) != PITCH
    return np.asarray(score + (start_s - score[0, ONSET]) * is_time_column)
