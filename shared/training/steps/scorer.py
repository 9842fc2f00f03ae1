"""Train the scorer network.

It learns to select the correct song among a search's candidates, and "no match" when that song is removed, so
its output is a log-odds.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch.nn import functional

from humdex.match.candidates import recenter_seeds
from humdex.match.dtw import compute_dtw_paths
from humdex.match.passes import PassRequest, SearchBudget, generate_scored_seeds, prune_candidates
from humdex.match.priors import compute_log_priors, compute_prior_mass
from humdex.match.pruning import get_band_frames, group_by_matcher
from humdex.match.scorer_features import NETWORK_STRIDE, compute_scorer_features
from humdex.match.seeds import LINE, Seeds
from humdex.melody.line import SourceType
from humdex.runtime.arrays import Float32Array
from training.data.corpora import Corpora
from training.models.onnx_export import export_network
from training.models.optimizer import train_with_muon
from training.models.scorer_network import ScorerEnsemble, ScorerNetwork
from training.simulation.real_trials import (
    build_recording_library,
    generate_hum_library_trials,
    generate_recording_trials,
    generate_speech_trials,
)
from training.simulation.trials import (
    ABSENT_WEIGHT,
    Trial,
    build_collections,
    generate_simulated_trials,
    subsample_libraries,
)

# All set by judgement.
SEARCH_BUDGET = SearchBudget(probe_count=3, scanned_count=300_000, seed_count=1500, candidate_count=96)
RECORDING_TRIAL_COUNT = 80_000
WRITTEN_TRIAL_COUNT = 22_000
SOLO_TRIAL_COUNT = 4000
SMALL_LIBRARY_TRIAL_COUNT = 9000
UTTERANCE_COUNT = 100
HUMS_PER_TAKE = 30
HUM_LIBRARY_ORIGINS = (SourceType.SOLO, SourceType.MIX) * 2
# A trial's loss uses its correct candidates, its hard negatives, and a weighted sample of the others.
CANDIDATES_PER_TRIAL = 14
HARD_NEGATIVE_COUNT = 7
MAX_POSITIVE_COUNT = CANDIDATES_PER_TRIAL - HARD_NEGATIVE_COUNT - 3
TRIALS_PER_LENGTH = 8
LENGTHS_PER_STEP = 3
# Longer training overfits the simulation and gains nothing on real hums. A second network does gain.
ENSEMBLE_SIZE = 2
STEP_COUNT = 7000
LEARNING_RATE = 4e-3
MASKED_LOG_ODDS = -1e4


class ScorerExample(NamedTuple):
    """A trial and the candidates of its search. The arrays have one row per candidate."""

    trial: Trial
    seeds: Seeds
    log_priors: Float32Array
    is_correct: NDArray[np.bool_]
    log_odds: Float32Array
    """The network's latest output plus the prior, updated in place. Initially the coarse score."""

    def compute_features(self, indices: NDArray[np.int64]) -> Float32Array:
        """Align the candidates at `indices`, and return features of shape (indices, frames, features)."""
        segment, hum, seeds = self.trial.library.segment, self.trial.hum, self.seeds[indices]
        paths = np.empty((len(indices), len(hum.pitch)))
        for matcher, rows in group_by_matcher(segment, seeds):
            _, paths[rows] = compute_dtw_paths(
                segment, seeds[rows], hum, costs=matcher.costs, band=get_band_frames(hum)
            )
        return compute_scorer_features(segment, seeds[:, LINE].astype(np.int64), paths, hum)[0]


def generate_trials(corpora: Corpora, rng: Generator) -> Iterator[Trial]:
    """Yield the scorer's training trials from `corpora`: simulated ones, real ones, then speech."""
    collections, divisor = build_collections(corpora), corpora.divisor
    yield from generate_simulated_trials(collections.recordings, RECORDING_TRIAL_COUNT // divisor, rng)
    yield from generate_simulated_trials(collections.written, WRITTEN_TRIAL_COUNT // divisor, rng)
    yield from generate_simulated_trials(collections.solos, SOLO_TRIAL_COUNT // divisor, rng)
    small_trials = generate_simulated_trials(collections.small, SMALL_LIBRARY_TRIAL_COUNT // divisor, rng)
    yield from subsample_libraries(small_trials, rng)
    yield from generate_recording_trials(corpora, HUMS_PER_TAKE, rng)
    for origin in HUM_LIBRARY_ORIGINS:
        yield from generate_hum_library_trials(corpora, origin, rng)
    libraries = [build_recording_library(corpora), *(collection.library for collection in collections)]
    yield from generate_speech_trials(libraries, UTTERANCE_COUNT // divisor)


def build_example(trial: Trial) -> ScorerExample | None:
    """Search for the candidates of `trial`. Return None if there are none, or the correct song is missed."""
    segment, hum = trial.library.segment, trial.hum
    library = trial.library._replace(
        alive=trial.library.alive & ~np.isin(segment.song_keys, trial.ignored_keys)
    )
    groups = list(generate_scored_seeds([library], hum, SEARCH_BUDGET, PassRequest("wide", 1)))
    candidate_groups = list(
        prune_candidates(groups, hum, candidate_count=SEARCH_BUDGET.candidate_count, song_count=1)
    )
    if not candidate_groups:
        return None
    seeds = np.concatenate(
        [recenter_seeds(segment, group.seeds, hum, group.costs) for group in candidate_groups]
    )
    is_correct = np.isin(segment.song_keys[seeds[:, LINE].astype(np.int64)], trial.correct_keys)
    if trial.correct_keys and not is_correct.any():
        return None  # It would train only the "no match" term, which every other trial also trains.
    log_priors = compute_log_priors(segment, seeds) - np.float32(np.log(compute_prior_mass(*library)))
    coarse_scores = np.concatenate([group.coarse_scores for group in candidate_groups])
    return ScorerExample(trial, seeds, log_priors, is_correct, coarse_scores)


def sample_candidates(example: ScorerExample, rng: Generator) -> tuple[NDArray[np.int64], Float32Array]:
    """Return `CANDIDATES_PER_TRIAL` indices into `example`, and the log of each one's importance weight."""
    order = np.argsort(-example.log_odds)
    positives = order[example.is_correct[order]][:MAX_POSITIVE_COUNT]
    negatives = order[~example.is_correct[order]]
    fixed_indices = np.append(positives, negatives[:HARD_NEGATIVE_COUNT])
    easy_negatives = negatives[HARD_NEGATIVE_COUNT:]
    sampled_indices = rng.permutation(easy_negatives)[: CANDIDATES_PER_TRIAL - len(fixed_indices)]
    indices = np.append(fixed_indices, sampled_indices)
    log_weights = np.full(CANDIDATES_PER_TRIAL, MASKED_LOG_ODDS, np.float32)
    log_weights[: len(indices)] = np.log(max(len(easy_negatives), 1) / max(len(sampled_indices), 1))
    log_weights[: len(fixed_indices)] = 0
    return np.resize(indices, CANDIDATES_PER_TRIAL), log_weights


def compute_loss(network: ScorerNetwork, examples: Sequence[ScorerExample], rng: Generator) -> torch.Tensor:
    """Return the cross-entropy of `network` on `examples` of one length, and update their `log_odds`.

    "No match" has a log-odds of 0, and is correct if the library lacks the song.
    """
    candidate_indices, log_weights = zip(
        *(sample_candidates(example, rng) for example in examples), strict=True
    )
    batch = list(zip(examples, candidate_indices, strict=True))
    features = torch.from_numpy(
        np.concatenate([example.compute_features(indices) for example, indices in batch])
    )
    log_priors = torch.from_numpy(np.array([example.log_priors[indices] for example, indices in batch]))
    is_correct = torch.from_numpy(np.array([example.is_correct[indices] for example, indices in batch]))
    log_odds = network(features).reshape(log_priors.shape) + log_priors
    for (example, indices), latest_log_odds in zip(batch, log_odds.detach().numpy(), strict=True):
        example.log_odds[indices] = latest_log_odds
    log_odds = log_odds + torch.from_numpy(np.array(log_weights))
    correct_log_odds = log_odds.masked_fill(~is_correct, MASKED_LOG_ODDS).logsumexp(1)
    absent_loss = functional.softplus(log_odds.masked_fill(is_correct, MASKED_LOG_ODDS).logsumexp(1))
    present_loss = functional.softplus(absent_loss - correct_log_odds)
    return torch.where(is_correct.any(1), present_loss + ABSENT_WEIGHT * absent_loss, absent_loss).mean()


def train_network(examples: Sequence[ScorerExample], step_count: int, rng: Generator) -> ScorerNetwork:
    """Train a new network on `examples` for `step_count` steps."""
    examples_by_length = defaultdict(list)
    for example in examples:
        examples_by_length[-len(example.trial.hum.pitch) // NETWORK_STRIDE].append(example)
    groups = list(examples_by_length.values())
    group_probabilities = np.array(list(map(len, groups))) / len(examples)
    network = ScorerNetwork()

    def compute_batch_loss() -> torch.Tensor:
        """Return the mean loss of random batches of `LENGTHS_PER_STEP` lengths."""
        losses = []
        for group_index in rng.choice(len(groups), LENGTHS_PER_STEP, p=group_probabilities):
            group = groups[group_index]
            batch = [group[index] for index in rng.integers(len(group), size=TRIALS_PER_LENGTH)]
            losses.append(compute_loss(network, batch, rng))
        return torch.stack(losses).mean()

    train_with_muon(network, compute_batch_loss, step_count=step_count, learning_rate=LEARNING_RATE)
    return network


def run_step(corpora: Corpora, output_path: Path) -> None:
    """Train the scorer ensemble on `corpora`, and write it to the ONNX file `output_path`."""
    rng = np.random.default_rng(0)
    examples = [
        example for example in map(build_example, generate_trials(corpora, rng)) if example is not None
    ]
    print(f"{len(examples)} trials", flush=True)
    torch.manual_seed(0)
    ensemble = ScorerEnsemble(
        train_network(examples, STEP_COUNT // corpora.divisor, rng) for _ in range(ENSEMBLE_SIZE)
    )
    example_input = torch.from_numpy(examples[0].compute_features(np.zeros(2, np.int64)))
    export_network(ensemble, example_input, output_path, dynamic_axes=(0, 1))
