"""Calibration: from song scores to the probability of each song, and of "none of these".

The scorer's log-odds are nearly calibrated already. `shared/training/steps/calibration.py` trains an inverse
temperature and the log-odds of "none" on whole searches.
"""

import json
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from humdex.fitted import FITTED
from humdex.match.pruning import TYPICAL_FRAMES
from humdex.match.scorer_features import MAX_SCORED_FRAMES
from humdex.melody.line import SourceType
from humdex.runtime.arrays import Float32Array, Float64Array

# These map the log prior mass of a library to between -1 and 1.
_TYPICAL_LOG_MASS = 11.5
_LOG_MASS_SCALE = 5
# The mass of about twenty songs. A query to a library of one song is seldom of that song.
_MIN_PRIOR_MASS = 20_000.0
_RUNNER_UP_COUNT = 7
_MIN_RUNNER_UP_LOG_ODDS = -12.0
_RUNNER_UP_SCALE = 4


class CalibrationContext(NamedTuple):
    """The properties of a pass that its confidences depend on. A partial query is a step of a live search."""

    hum_frames: int
    prior_mass: float
    is_first_pass: bool
    is_partial_query: bool = False

    @property
    def log_prior_mass(self) -> float:
        """The logarithm of `prior_mass`, with a floor for small libraries."""
        return math.log(max(self.prior_mass, _MIN_PRIOR_MASS))

    def compute_features(self, top_origin: int, scores: Float32Array) -> Float64Array:
        """Return the calibration features, shape (8,), for descending song `scores`.

        `top_origin` is the origin of the top song's line. The runners-up are a feature because, where many
        songs score fairly well, a wrong song is more likely to score very well.
        """
        runners_up = np.maximum(scores[1 : 1 + _RUNNER_UP_COUNT], _MIN_RUNNER_UP_LOG_ODDS)
        density = (runners_up - _MIN_RUNNER_UP_LOG_ODDS).sum() / _RUNNER_UP_COUNT / _RUNNER_UP_SCALE - 1
        log_length = np.log(min(self.hum_frames, MAX_SCORED_FRAMES) / TYPICAL_FRAMES)
        size = (self.log_prior_mass - _TYPICAL_LOG_MASS) / _LOG_MASS_SCALE
        origins = top_origin == SourceType.SOLO, top_origin == SourceType.MIX
        return np.array(
            [1, log_length, size, *origins, self.is_first_pass, self.is_first_pass * size, density]
        )


class Calibration(NamedTuple):
    """Linear weights of the calibration features, under the names that `confidence.json` stores."""

    log_belief: Float64Array
    """Gives the logarithm of the inverse temperature, which multiplies the scores."""
    none_log_odds: Float64Array


@cache
def load_calibration() -> Calibration:
    """Load the trained calibration, once per process."""
    weights = json.loads((FITTED / "confidence.json").read_text(encoding="utf-8"))
    return Calibration._make(np.array(weights[name]) for name in Calibration._fields)


def compute_log_probabilities(
    scores: Float32Array, features: Float64Array, calibration: Calibration
) -> Float64Array:
    """Return the log probability of each song and then of "none", shape (..., songs + 1).

    `scores` has shape (..., songs), and `features` has shape (..., 8).
    """
    scaled_scores = scores * np.exp(features @ calibration.log_belief)[..., None]
    log_odds = np.concatenate([scaled_scores, (features @ calibration.none_log_odds)[..., None]], axis=-1)
    log_odds -= log_odds.max(axis=-1, keepdims=True)
    return np.asarray(log_odds - np.log(np.exp(log_odds).sum(axis=-1, keepdims=True)))
