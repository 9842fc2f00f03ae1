"""Each adjustment of confidence, on fixed probabilities."""

import numpy as np
import pytest

from humdex.match.adjustments import (
    AdjustmentInputs,
    apply_partial_query_penalty,
    enforce_descending_order,
    normalize_against_competitors,
)
from humdex.match.calibration import CalibrationContext
from humdex.match.pruning import TYPICAL_FRAMES
from humdex.melody.line import SourceType

# The top song, a version of it, and a competitor. "None" has the remaining 0.1.
PROBABILITIES = np.array([0.4, 0.3, 0.2])


def apply_adjustment(adjust, probabilities, *, is_partial_query=False):
    context = CalibrationContext(TYPICAL_FRAMES, 1e7, is_first_pass=True, is_partial_query=is_partial_query)
    inputs = AdjustmentInputs(
        context, SourceType.MIX, competitors=np.array([2]), none_log_probability=np.log(0.1)
    )
    return np.exp(adjust(np.log(probabilities), inputs))


def test_a_whole_query_has_no_partial_query_penalty():
    assert apply_adjustment(apply_partial_query_penalty, PROBABILITIES) == pytest.approx(PROBABILITIES)


def test_a_partial_querys_first_pass_halves_the_odds_of_the_top_song_and_its_versions():
    adjusted = apply_adjustment(apply_partial_query_penalty, PROBABILITIES, is_partial_query=True)
    assert adjusted == pytest.approx([0.2, 0.15, 0.2], rel=0.01)


def test_a_version_does_not_compete_with_the_top_song():
    adjusted = apply_adjustment(normalize_against_competitors, PROBABILITIES)
    assert adjusted == pytest.approx([0.4 / 0.7, 0.3 / 0.6, 0.2 / 0.7])


def test_a_probability_is_capped_by_those_before_it():
    assert apply_adjustment(enforce_descending_order, [0.3, 0.4, 0.2]) == pytest.approx([0.3, 0.3, 0.2])
