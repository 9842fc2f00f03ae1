"""The HMM's arithmetic, against hmmlearn."""

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM
from hypothesis import given, settings
from hypothesis import strategies as st

from humdex.match.hmm import bakis

NO_CAP = 1e6
CASES = {"seed": st.integers(0, 999), "states": st.integers(2, 12), "mixtures": st.integers(1, 4)}
seeded = settings(derandomize=True, deadline=None, max_examples=25)


def make_random_model(random, states, mixtures):
    shape = (states, mixtures, 3)
    columns = (
        random.normal(0, 1, shape),
        random.uniform(0.7, 1.5, shape),
        random.dirichlet(np.ones(mixtures) * 3, states),
        random.dirichlet([3, 6, 2, 1], states),
    )
    return bakis.Hmm._make(column.astype(np.float32) for column in columns)


def convert_to_hmmlearn(model, initial_probabilities):
    states, mixtures, _ = model.means.shape
    reference = GMMHMM(states, mixtures, covariance_type="diag")
    reference.startprob_, reference.transmat_ = initial_probabilities, np.zeros((states, states))
    for (state, jump), probability in np.ndenumerate(model.transitions):
        reference.transmat_[state, min(state + jump, states - 1)] += probability
    reference.means_, reference.covars_, reference.weights_ = (
        array.astype(float) for array in (model.means, model.deviations**2, model.mixture_weights)
    )
    return reference


def convert_to_observations(values):
    return bakis.Observations(values.astype(np.float32), np.ones(values.shape, np.float32))


def make_case(seed, states, mixtures):
    """Return a random model, its initial probabilities, and 20 random observations."""
    random = np.random.default_rng(seed)
    model, initial_probabilities = (
        make_random_model(random, states, mixtures),
        random.dirichlet(np.ones(states)),
    )
    return model, initial_probabilities, random.normal(0, 1, (20, 3))


@seeded
@given(**CASES)
def test_the_log_likelihood_agrees_with_hmmlearn(seed, states, mixtures):
    model, initial_probabilities, values = make_case(seed, states, mixtures)
    likelihood, _ = convert_to_hmmlearn(model, initial_probabilities).score_samples(values)
    constant = values.size * np.log(2 * np.pi) / 2
    assert bakis.compute_log_likelihood(
        model,
        convert_to_observations(values),
        initial_probabilities=initial_probabilities,
        max_deviations=NO_CAP,
    ) - constant == pytest.approx(likelihood, abs=1e-3)


@seeded
@given(**CASES)
def test_the_state_posteriors_agree_with_hmmlearn(seed, states, mixtures):
    model, initial_probabilities, values = make_case(seed, states, mixtures)
    _, expected = convert_to_hmmlearn(model, initial_probabilities).score_samples(values)
    densities = bakis.compute_component_densities(model, convert_to_observations(values), NO_CAP).sum(axis=2)
    posteriors, _ = bakis.run_backward(
        densities, model.transitions, *bakis.run_forward(densities, model.transitions, initial_probabilities)
    )
    assert posteriors == pytest.approx(expected, abs=1e-4)


def test_baum_welch_recovers_the_generating_model():
    truth = make_random_model(np.random.default_rng(0), 4, 1)
    truth.means[:, 0, 0] = [0, 5, 10, 15]
    initial_probabilities = np.array([1.0, 0, 0, 0])
    source = convert_to_hmmlearn(truth, initial_probabilities)
    examples = [
        (convert_to_observations(source.sample(8, random_state=seed, currstate=0)[0]), initial_probabilities)
        for seed in range(400)
    ]
    prior = bakis.Hmm(
        truth.means + 0.8, np.ones_like(truth.means), truth.mixture_weights, np.full((4, 4), 0.25, np.float32)
    )
    trained = bakis.train_baum_welch(prior, examples, max_deviations=NO_CAP)
    assert trained.means == pytest.approx(truth.means, abs=0.25)
    assert trained.deviations == pytest.approx(truth.deviations, abs=0.2)
    assert trained.transitions[0] == pytest.approx(truth.transitions[0], abs=0.06)
