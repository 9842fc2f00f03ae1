"""Train the prominence weights: a conditional logit that selects the MIDI line named as the melody."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from humdex.core.errors import InputError
from humdex.notation.karaoke import read_karaoke
from humdex.notation.midi import is_melodic
from humdex.notation.parts import FIRST_UNPITCHED_PROGRAM, read_parts
from humdex.notation.prominence import compute_line_features, is_named_melody
from humdex.notation.skyline import extract_skylines
from humdex.notation.smf import read_smf
from humdex.runtime.arrays import Float64Array
from training.data.corpora import Corpora

# Of each weight, set by judgement. The prior bounds the weight of a feature that separates perfectly.
PRIOR_VARIANCE = 10.0
FOLD_COUNT = 5


class ProminenceExample(NamedTuple):
    """The lines of one MIDI file: their features, and whether each is named as the melody."""

    artist: str
    line_features: list[dict[str, float]]
    is_melody: NDArray[np.bool_]

    @property
    def feature_matrix(self) -> Float64Array:
        """Shape (lines, features)."""
        return np.array([list(line.values()) for line in self.line_features])


def read_examples(paths: Sequence[Path]) -> Iterator[ProminenceExample]:
    """Yield an example for each MIDI file of `paths` in which some lines, not all, are named as melody."""
    for path in paths:
        with suppress(InputError):
            tracks, _ = read_smf(path.read_bytes())
            parts = [part for part in read_parts(tracks) if part.program < FIRST_UNPITCHED_PROGRAM]
            lines = [(notes, part) for part in parts for notes in extract_skylines(part) if is_melodic(notes)]
            is_melody = np.array([is_named_melody(part.name) for _, part in lines])
            if is_melody.any() and not is_melody.all():
                syllable_s = read_karaoke(tracks).syllable_s
                duration_s = max(notes.duration_s for notes, _ in lines)
                line_features = [
                    compute_line_features(notes, part, syllable_s, duration_s) for notes, part in lines
                ]
                yield ProminenceExample(path.stem.split(" - ")[0], line_features, is_melody)


def train_weights(examples: Sequence[ProminenceExample]) -> Float64Array:
    """Return the maximum a posteriori weights for `examples`, shape (features,)."""
    labelled_matrices = [(example.feature_matrix, example.is_melody) for example in examples]

    def compute_loss_and_gradient(weights: Float64Array) -> tuple[float, Float64Array]:
        """Return the negative log-posterior of `weights`, and its gradient."""
        loss, gradient = weights @ weights / (2 * PRIOR_VARIANCE), weights / PRIOR_VARIANCE
        for matrix, is_melody in labelled_matrices:
            scores = matrix @ weights
            loss += logsumexp(scores) - logsumexp(scores[is_melody])
            gradient += softmax(scores) @ matrix - softmax(scores[is_melody]) @ matrix[is_melody]
        return float(loss), gradient

    initial_weights = np.zeros(len(examples[0].line_features[0]))
    return np.asarray(minimize(compute_loss_and_gradient, initial_weights, jac=True).x)


def cross_validate_ranks(examples: Sequence[ProminenceExample]) -> Iterator[int]:
    """Yield the zero-based rank of the melody of each of `examples`, with folds grouped by artist."""
    folds = [(zlib.crc32(example.artist.encode()) % FOLD_COUNT, example) for example in examples]
    for test_fold in range(FOLD_COUNT):
        weights = train_weights([example for fold, example in folds if fold != test_fold])
        for fold, example in folds:
            if fold == test_fold:
                yield int(example.is_melody[np.argsort(-example.feature_matrix @ weights)].argmax())


def run_step(corpora: Corpora, output_path: Path) -> None:
    """Train the weights on `corpora`, write them to the JSON file `output_path`, and print their accuracy."""
    examples = list(read_examples(corpora.list_arrangements()))
    weights = dict(zip(examples[0].line_features[0], train_weights(examples).round(2).tolist(), strict=True))
    output_path.write_text(json.dumps(weights, indent=2) + "\n", encoding="utf-8")
    ranks = np.array(list(cross_validate_ranks(examples)))
    print(f"{len(ranks)} files, held out: top-1 {np.mean(ranks < 1):.3f}, top-3 {np.mean(ranks < 3):.3f}")
