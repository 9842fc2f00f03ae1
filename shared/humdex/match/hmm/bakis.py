"""A Bakis (left-to-right) HMM with Gaussian mixtures: the forward algorithm, and Baum-Welch re-estimation."""

from typing import NamedTuple

import numpy as np

from humdex.runtime.arrays import Float32Array, Float64Array
from humdex.runtime.jit import kernel

_MAX_ITERATIONS = 12  # Far fewer than the paper's, because training runs inside a search.
_TOLERANCE_PER_FRAME = 1e-3
# The initial model's weight, in frames. A few hums cannot determine a deviation or a transition.
_PRIOR_FRAMES = 4.0
_NEGLIGIBLE_ALPHA = 1e-100
_NEGLIGIBLE_POSTERIOR = 1e-4
_TINY = 1e-300


class Hmm(NamedTuple):
    """The parameters of a Bakis HMM whose emissions are mixtures of diagonal Gaussians."""

    means: Float32Array  # (states, components, features)
    deviations: Float32Array  # (states, components, features)
    mixture_weights: Float32Array  # (states, components)
    transitions: (
        Float32Array  # (states, jumps): the probability to stay, to step, and to skip one state or more
    )


class Observations(NamedTuple):
    """A sequence of feature vectors, with a weight for each value."""

    values: Float32Array  # (frames, features)
    weights: Float32Array  # (frames, features): the weight of each value's log density


@kernel
def compute_component_densities(hmm: Hmm, observations: Observations, max_deviations: float) -> Float64Array:
    """Return the emission densities, shape (frames, states, components), up to a constant factor.

    Each feature's error is capped at `max_deviations` standard deviations.
    """
    means, values, weights = hmm.means, observations.values, observations.weights
    precisions, log_deviations = np.float32(1) / hmm.deviations, np.log(hmm.deviations)
    densities = np.empty((len(values), means.shape[0], means.shape[1]))
    cap, half = np.float32(max_deviations**2), np.float32(0.5)
    for frame, state, component in np.ndindex(densities.shape):
        cost = np.float32(0)
        for feature in range(means.shape[2]):
            z = (values[frame, feature] - means[state, component, feature]) * precisions[
                state, component, feature
            ]
            cost += weights[frame, feature] * (
                half * min(z * z, cap) + log_deviations[state, component, feature]
            )
        densities[frame, state, component] = hmm.mixture_weights[state, component] * np.exp(-np.float64(cost))
    return densities


@kernel
def run_forward(
    densities: Float64Array, transitions: Float32Array, initial_probabilities: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the scaled forward probabilities, shape (frames, states), and each frame's scale.

    `densities` has shape (frames, states). Any state may be the final one.
    """
    frames, states = densities.shape
    alpha, scales = np.zeros((frames, states)), np.empty(frames)
    alpha[0] = initial_probabilities
    for frame in range(frames):
        alpha[frame] *= densities[frame]
        scales[frame] = alpha[frame].sum() + _TINY
        for state in range(states):
            alpha[frame, state] /= scales[frame]
            if frame + 1 < frames and alpha[frame, state] > _NEGLIGIBLE_ALPHA:
                for jump in range(transitions.shape[1]):
                    next_state = min(state + jump, states - 1)
                    alpha[frame + 1, next_state] += alpha[frame, state] * transitions[state, jump]
    return alpha, scales


@kernel
def run_backward(
    densities: Float64Array, transitions: Float32Array, alpha: Float64Array, scales: Float64Array
) -> tuple[Float64Array, ...]:
    """Return the state posteriors, shape (frames, states), and the expected transition counts.

    `alpha` and `scales` come from `run_forward` on the same `densities` and `transitions`.
    """
    frames, states = densities.shape
    beta, counts = np.zeros((frames, states)), np.zeros(transitions.shape)
    beta[-1] = 1
    for frame in range(frames - 1, 0, -1):
        for state in range(states):
            if alpha[frame - 1, state] > _NEGLIGIBLE_ALPHA:
                for jump in range(transitions.shape[1]):
                    next_state = min(state + jump, states - 1)
                    onward = (
                        transitions[state, jump]
                        * densities[frame, next_state]
                        * beta[frame, next_state]
                        / scales[frame]
                    )
                    beta[frame - 1, state] += onward
                    counts[state, jump] += alpha[frame - 1, state] * onward
    return alpha * beta, counts


def compute_log_likelihood(
    hmm: Hmm, observations: Observations, *, initial_probabilities: Float64Array, max_deviations: float
) -> float:
    """Return the log likelihood of `observations` under `hmm`, by the forward algorithm, up to a constant."""
    densities = compute_component_densities(hmm, observations, max_deviations).sum(axis=2)
    _, scales = run_forward(densities, hmm.transitions, initial_probabilities)
    return float(np.log(scales).sum())


def train_baum_welch(
    prior: Hmm, examples: list[tuple[Observations, Float64Array]], *, max_deviations: float
) -> Hmm:
    """Train an HMM on `examples`, which are pairs of observations and initial state probabilities.

    `prior` is both the initial model and the prior of the estimates.
    """
    hmm, previous_likelihood = prior, -np.inf
    frame_count = sum(len(observations.values) for observations, _ in examples)
    for _ in range(_MAX_ITERATIONS):
        hmm, likelihood = _reestimate_hmm(hmm, prior, examples, max_deviations)
        if likelihood - previous_likelihood < _TOLERANCE_PER_FRAME * frame_count:
            break
        previous_likelihood = likelihood
    return hmm


def _reestimate_hmm(
    hmm: Hmm, prior: Hmm, examples: list[tuple[Observations, Float64Array]], max_deviations: float
) -> tuple[Hmm, float]:
    """Run one Baum-Welch iteration. Return the new model, and the log likelihood of `examples` in `hmm`."""
    moments, likelihood = np.zeros((3, *hmm.means.shape)), 0.0
    visits, jumps = prior.mixture_weights.astype(np.float64), _PRIOR_FRAMES * prior.transitions
    for observations, initial_probabilities in examples:
        components = compute_component_densities(hmm, observations, max_deviations)
        densities = components.sum(axis=2)
        alpha, scales = run_forward(densities, hmm.transitions, initial_probabilities)
        posteriors, counts = run_backward(densities, hmm.transitions, alpha, scales)
        components *= (posteriors / (densities + _TINY))[:, :, None]
        _add_moments(hmm, observations, components, max_deviations, moments)
        visits, jumps = visits + components.sum(axis=0), jumps + counts.astype(np.float32)
        likelihood += float(np.log(scales).sum())
    mass, total, squares = moments
    shift = (total + prior.means - hmm.means) / (mass + 1)
    scatter = squares - 2 * shift * total + shift**2 * mass
    deviations = np.sqrt((scatter + _PRIOR_FRAMES * prior.deviations**2) / (mass + _PRIOR_FRAMES))
    shares = (counts / counts.sum(axis=1, keepdims=True) for counts in (visits, jumps))
    columns = (hmm.means + shift, deviations, *shares)
    return Hmm._make(column.astype(np.float32) for column in columns), likelihood


@kernel
def _add_moments(
    hmm: Hmm,
    observations: Observations,
    posteriors: Float64Array,
    max_deviations: float,
    moments: Float64Array,
) -> None:
    """Add the weighted errors to the powers 0, 1 and 2 to `moments`, shape (3, states, components, features).

    Errors of over `max_deviations` standard deviations are excluded.
    """
    for frame, state, component in np.argwhere(posteriors > _NEGLIGIBLE_POSTERIOR):
        for feature in range(hmm.means.shape[2]):
            error = observations.values[frame, feature] - hmm.means[state, component, feature]
            if abs(error) < max_deviations * hmm.deviations[state, component, feature]:
                weight = posteriors[frame, state, component] * observations.weights[frame, feature]
                for power in range(3):
                    moments[power, state, component, feature] += weight * error**power
