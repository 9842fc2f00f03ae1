"""Train the calibration of confidences, on complete first and wide passes as a search runs them."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from humdex.match.calibration import Calibration, CalibrationContext, compute_log_probabilities
from humdex.match.hits import Hum
from humdex.match.passes import PassRequest, run_pass
from humdex.match.ranking import rank_songs
from humdex.melody.line import Contour, Line, SourceType, slice_contour
from humdex.runtime.arrays import Float32Array, Float64Array
from training.data.corpora import Corpora
from training.data.readers import read_main_line
from training.simulation.real_hums import load_tracked_hums, sample_excerpt_span
from training.simulation.real_trials import generate_hum_library_trials, generate_recording_trials
from training.simulation.trials import (
    ABSENT_WEIGHT,
    Trial,
    build_collections,
    build_library,
    generate_simulated_trials,
    generate_trial_if_melody,
    subsample_libraries,
)

# All set by judgement.
RECORDING_TRIAL_COUNT = 1200
WRITTEN_TRIAL_COUNT = 500
SOLO_TRIAL_COUNT = 200
SMALL_LIBRARY_TRIAL_COUNT = 1000
REAL_HUM_PROBABILITY = 0.85  # High, because the confidence must be accurate for real hums.
HUMS_PER_TAKE = 4
SONG_COUNT = 24
L2_PENALTY = 0.5
PADDING_LOG_ODDS = -100.0
EXCERPTS_PER_HUM = 2  # For trials in the corpus's own tunes, many of which are similar.
SEED = 2  # Differs from the scorer's, so that the scorer was not trained on these songs and hums.
_EMPTY_CONTOUR = Contour(np.zeros(0, np.float32), np.zeros(0, np.float32), 1)


class CalibrationExample(NamedTuple):
    """The `SONG_COUNT` best scores of one pass. `correct_index` is `SONG_COUNT` for "no match"."""

    scores: Float32Array
    features: Float64Array
    correct_index: int
    weight: float


def generate_trials(corpora: Corpora, rng: Generator) -> Iterator[Trial]:
    """Yield the calibration's trials from `corpora`: simulated ones, then real ones."""
    collections, divisor = build_collections(corpora, SEED), corpora.divisor
    simulate_trials = partial(generate_simulated_trials, rng=rng, real_hum_probability=REAL_HUM_PROBABILITY)
    yield from simulate_trials(collections.recordings, RECORDING_TRIAL_COUNT // divisor)
    yield from simulate_trials(collections.written, WRITTEN_TRIAL_COUNT // divisor)
    yield from simulate_trials(collections.solos, SOLO_TRIAL_COUNT // divisor)
    yield from subsample_libraries(
        simulate_trials(collections.small, SMALL_LIBRARY_TRIAL_COUNT // divisor), rng
    )
    yield from generate_recording_trials(corpora, HUMS_PER_TAKE, rng)
    yield from generate_hum_library_trials(corpora, SourceType.SOLO, rng)
    tune_paths = corpora.list_tunes()
    song_keys = {path.stem: song_key for song_key, path in enumerate(tune_paths)}
    library = build_library(enumerate(Line(read_main_line(path), SourceType.WRITTEN) for path in tune_paths))
    for tune_name, contour in load_tracked_hums(corpora) * EXCERPTS_PER_HUM:
        query = slice_contour(contour, *sample_excerpt_span(contour.duration_s, rng))
        yield from generate_trial_if_melody(library, query, [song_keys[tune_name]])


def generate_examples(trial: Trial) -> Iterator[CalibrationExample]:
    """Yield two examples for each pass of `trial`: with the correct song, and as if the library lacked it."""
    for request in (PassRequest("first", SONG_COUNT), PassRequest("wide", SONG_COUNT)):
        alignments, prior_mass, _ = run_pass([trial.library], trial.hum, request)
        context = CalibrationContext(len(trial.hum.pitch), prior_mass, request.kind == "first")
        is_correct = np.isin(alignments.song_key, trial.correct_keys)
        is_incorrect = ~is_correct & ~np.isin(alignments.song_key, trial.ignored_keys)
        # Only the best correct song is used: two would compete, because nothing marks them as one song.
        best_correct_key = alignments.song_key[is_correct][np.argsort(alignments.score[is_correct])[-1:]]
        is_best_correct = np.isin(alignments.song_key, best_correct_key)
        for is_included, weight in ((is_best_correct | is_incorrect, 1.0), (is_incorrect, ABSENT_WEIGHT)):
            included_alignments = alignments.select_rows(np.flatnonzero(is_included))
            ranking = rank_songs(Hum(_EMPTY_CONTOUR, trial.hum), included_alignments, context, {})
            if len(ranking.scores):
                rows = np.append(0, ranking.competitors)[:SONG_COUNT]
                scores = np.pad(
                    ranking.scores[rows], (0, SONG_COUNT - len(rows)), constant_values=PADDING_LOG_ODDS
                )
                features = context.compute_features(ranking.alignments.origin[0], scores)
                correct_indices = np.flatnonzero(
                    np.isin(ranking.alignments.song_key[rows], trial.correct_keys)
                )
                correct_index = correct_indices[0] if len(correct_indices) else SONG_COUNT
                yield CalibrationExample(scores, features, correct_index, weight)


def train_calibration(examples: Sequence[CalibrationExample]) -> Calibration:
    """Return the calibration that maximizes the weighted, L2-regularized likelihood of `examples`."""
    scores, features, correct_indices, weights = map(np.array, zip(*examples, strict=True))

    def compute_loss(parameters: Float64Array) -> float:
        """Return the regularized negative log-likelihood of the flattened calibration `parameters`."""
        log_probabilities = compute_log_probabilities(
            scores, features, Calibration._make(parameters.reshape(2, -1))
        )
        log_likelihoods = log_probabilities[np.arange(len(examples)), correct_indices]
        return float(L2_PENALTY * parameters @ parameters - weights @ log_likelihoods)

    solution = minimize(compute_loss, np.zeros(2 * features.shape[1]), method="L-BFGS-B")
    return Calibration._make(solution.x.reshape(2, -1))


def run_step(corpora: Corpora, output_path: Path) -> None:
    """Train the calibration on `corpora`, and write it to the JSON file `output_path`."""
    trials = generate_trials(corpora, np.random.default_rng(SEED))
    calibration = train_calibration([example for trial in trials for example in generate_examples(trial)])
    document = {name: values.round(3).tolist() for name, values in calibration._asdict().items()}
    output_path.write_text(json.dumps(document) + "\n", encoding="utf-8")
