"""Train the DTW costs and the coarse score's weights, by coordinate search on the correct song's rank."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from humdex.match.dtw import Costs, compute_dtw_costs
from humdex.match.embedding_seeds import build_probes, find_embedding_seeds
from humdex.match.pruning import CoarseWeights, Matcher, compute_coarse_scores, get_band_frames
from humdex.match.seeds import LINE, Seeds
from humdex.runtime.arrays import Float32Array
from training.data.corpora import Corpora
from training.simulation.initial_alignment import INITIAL_MATCHERS
from training.simulation.trials import Trial, build_collections, generate_simulated_trials

# One round per factor. Each round selects its competitors again, because any change from the parameters that
# selected them would appear to be an improvement.
STEP_FACTORS = (1.5, 1.3, 1.15)
MIN_IMPROVEMENT = 0.001  # A smaller one does not justify changing a known value.
# Each evaluation of the objective aligns the whole shortlist of every trial.
TRIAL_COUNT = 2000
PROBE_COUNT = 3
LIST_FRACTION = 0.1
NEIGHBOR_COUNT = 1500
SHORTLIST_SIZE = 600
REAL_HUM_PROBABILITY = 0.5
RANK_SCALE = 8  # Ranks better than this matter little, because the scorer sees that many candidates anyway.
# The weights are fractions, and a larger mean error would overflow the DTW's 16 bits.
UPPER_BOUNDS = {"error_cap": 5.0, "rest_weight": 1.0, "glide_weight": 1.0}

Parameters = dict[str, float]


class Shortlist(NamedTuple):
    """A trial and its alignment seeds. The arrays have one row per seed."""

    trial: Trial
    seeds: Seeds
    embedding_log_odds: Float32Array
    is_correct: NDArray[np.bool_]

    def compute_scores(self, matcher: Matcher) -> Float32Array:
        """Return each seed's coarse score under `matcher`."""
        return compute_coarse_scores(
            self.trial.library.segment, self.seeds, self.embedding_log_odds, self.trial.hum, matcher
        )

    def compute_correct_rank(self, matcher: Matcher) -> int:
        """Return the number of seeds that score above the best correct seed under `matcher`."""
        scores = self.compute_scores(matcher)
        return int(np.count_nonzero(scores > scores[self.is_correct].max()))

    def compute_correct_cost(self, costs: Costs, weights: CoarseWeights) -> float:
        """Return the correct seeds' lowest DTW cost under `costs`, less the embedding term of `weights`."""
        segment, hum = self.trial.library.segment, self.trial.hum
        dtw_costs = compute_dtw_costs(
            segment, self.seeds[self.is_correct], hum, costs=costs, band=get_band_frames(hum)
        )
        embedding_terms = weights.per_vector / weights.per_cost * self.embedding_log_odds[self.is_correct]
        return float((dtw_costs - embedding_terms).min())


def build_shortlist(trial: Trial, matcher: Matcher) -> Shortlist:
    """Return the correct song's seeds for `trial`, followed by the best competitors under `matcher`."""
    probes = build_probes(trial.hum, probe_count=PROBE_COUNT, list_share=LIST_FRACTION)
    seeds, embedding_log_odds = find_embedding_seeds(trial.library, trial.hum, probes, NEIGHBOR_COUNT)
    is_correct = np.isin(trial.library.segment.song_keys[seeds[:, LINE].astype(int)], trial.correct_keys)
    scores = Shortlist(trial, seeds, embedding_log_odds, is_correct).compute_scores(matcher)
    indices = np.lexsort((-scores, ~is_correct))[:SHORTLIST_SIZE]
    return Shortlist(trial, seeds[indices], embedding_log_odds[indices], is_correct[indices])


def run_coordinate_search(
    objective: Callable[[Parameters], float], parameters: Parameters, step_factor: float
) -> Parameters:
    """Multiply or divide each of `parameters` by `step_factor`, and accept changes that raise `objective`."""
    best_value = objective(parameters)
    for name in parameters:
        for factor in (step_factor, 1 / step_factor):
            candidate = parameters | {
                name: min(round(parameters[name] * factor, 3), UPPER_BOUNDS.get(name, np.inf))
            }
            if (value := objective(candidate)) >= best_value + MIN_IMPROVEMENT:
                parameters, best_value = candidate, value
                break
    print(f"Objective {best_value:.3f} after step factor {step_factor}", flush=True)
    return parameters


def _build_matcher(parameters: Parameters) -> Matcher:
    """Build a matcher from `parameters`, with a typical cost of 0."""
    costs = Costs._make(parameters[name] for name in Costs._fields)
    return Matcher(costs, CoarseWeights(parameters["per_cost"], parameters["per_vector"], 0.0))


def optimize_matcher(trials: Sequence[Trial], matcher: Matcher, step_factor: float) -> Matcher:
    """Return `matcher` after one round of coordinate search on `trials` with `step_factor`."""
    all_shortlists = (build_shortlist(trial, matcher) for trial in trials)
    shortlists = [shortlist for shortlist in all_shortlists if shortlist.is_correct.any()]

    def compute_objective(parameters: Parameters) -> float:
        """Return -mean(log(1 + rank / `RANK_SCALE`)) of the correct songs under `parameters`."""
        candidate = _build_matcher(parameters)
        ranks = [shortlist.compute_correct_rank(candidate) for shortlist in shortlists]
        return -float(np.log1p(np.array(ranks) / RANK_SCALE).mean())

    initial_parameters = {
        "per_cost": matcher.weights.per_cost,
        "per_vector": matcher.weights.per_vector,
        **matcher.costs._asdict(),
    }
    costs, weights = _build_matcher(run_coordinate_search(compute_objective, initial_parameters, step_factor))
    typical_cost = np.median([shortlist.compute_correct_cost(costs, weights) for shortlist in shortlists])
    return Matcher(costs, weights._replace(typical_cost=round(typical_cost, 3)))


def run_step(corpora: Corpora, output_path: Path) -> None:
    """Train both matchers on `corpora`, and write them to the JSON file `output_path`."""
    rng, collections, document = np.random.default_rng(0), build_collections(corpora), {}
    trial_count = TRIAL_COUNT // corpora.divisor
    for name, matcher, collection in (
        ("clear", INITIAL_MATCHERS.clear, collections.written),
        ("mix", INITIAL_MATCHERS.mix, collections.recordings),
    ):
        trials = list(
            generate_simulated_trials(collection, trial_count, rng, real_hum_probability=REAL_HUM_PROBABILITY)
        )
        for step_factor in STEP_FACTORS:
            matcher = optimize_matcher(trials, matcher, step_factor)
        document[name] = {"costs": matcher.costs._asdict(), "weights": matcher.weights._asdict()}
    output_path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
