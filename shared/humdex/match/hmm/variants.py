"""Variants: which parts of the paper's method a model uses, and the weight of each feature."""

from typing import NamedTuple

import numpy as np

from humdex.match.hmm.bakis import Observations
from humdex.match.hmm.features import DELTAS, GROUP_SIZES, Features
from humdex.runtime.arrays import Float32Array

MAX_DEVIATIONS = 2.5  # Caps each feature's error, so that one wrong note cannot eliminate the correct song.
_UNTRUSTED_WEIGHT = 0.2  # The weight of the pitch in a pause or a glide.
# The paper's constant deviation, for each group of features. That of pitch is in semitones.
DEVIATIONS = np.repeat(np.array([1.2, 0.45, 0.3, 0.2, 0.5, 0.4], np.float32), GROUP_SIZES)


class Variant(NamedTuple):
    """The first five fields weight feature groups relative to the pitch. A weight of 0 excludes the group."""

    deltas: float = 0.3
    energy: float = 0.0
    harmonics: float = 0.0
    pauses: float = 0.3
    onsets: float = 0.6
    quantized: bool = False
    eighth_notes: bool = False  # The paper's frame length adaptation.
    mean_key: bool = False  # Transpose by the mean pitch instead of the alignment's transposition.
    mixtures: int = 0  # The maximum component count for a song with several hums. 0 disables Baum-Welch.

    def get_weights(self) -> Float32Array:
        """Return the weight of each feature, shape (`FEATURE_COUNT`,)."""
        groups = (1, self.deltas, self.energy, self.harmonics, self.pauses, self.onsets)
        return np.repeat(np.array(groups, np.float32), GROUP_SIZES)

    def select_features(self, values: Float32Array) -> Float32Array:
        """Return the features of `values`, shape (..., `FEATURE_COUNT`), that have a nonzero weight."""
        return np.ascontiguousarray(values[..., self.get_weights() > 0])

    def to_observations(self, features: Features) -> Observations:
        """Return the selected `features` in units of `DEVIATIONS`, with the pitch weighted by its trust."""
        weights = np.tile(self.get_weights(), (len(features.trust), 1))
        weights[:, : DELTAS.stop] *= _UNTRUSTED_WEIGHT + (1 - _UNTRUSTED_WEIGHT) * features.trust[:, None]
        return Observations(self.select_features(features.values / DEVIATIONS), self.select_features(weights))


PLAIN_VARIANT = Variant()
# Chosen with hmm_ablation.py, on the tuning singers over backing and on MIR-1K takes that answer no query.
RECORDING_VARIANT = Variant(deltas=0.0, energy=0.1, harmonics=0.02, onsets=1.2)
HUM_VARIANT = Variant(energy=0.1, mixtures=4)
PAPER_VARIANT = Variant(
    energy=0.1, harmonics=0.02, onsets=0.0, quantized=True, eighth_notes=True, mean_key=True, mixtures=4
)
