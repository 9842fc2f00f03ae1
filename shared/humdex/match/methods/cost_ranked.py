"""The methods that order songs by one matcher's cost: `dtw`, `wavelet`, `hmm` and `hmm-paper`.

Their confidences still come from the scorer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from humdex.match.candidates import Alignments
from humdex.match.hits import Hum
from humdex.match.ranking import Ranking, rank_songs, select_best_per_song
from humdex.match.strategy import (
    PassExecutor,
    PassResult,
    StoredLineReader,
    retry_noisy_take,
    run_initial_passes,
)
from humdex.pitch.hum import Take
from humdex.runtime.arrays import Int64Array

_COMPARED_PER_RESULT = 2  # Rescoring may promote a song that DTW ranked low.

Rescorer = Callable[[Take, Hum, Alignments], Alignments]
"""Returns the candidates with new costs."""


@dataclass(frozen=True)
class CostRankedStrategy(ABC):
    """Orders songs by `Alignments.cost`, after `rescore` has replaced the costs, if it is given."""

    rescore: Rescorer | None = None

    @abstractmethod
    def find_candidates(self, executor: PassExecutor, take: Take, hum: Hum) -> list[PassResult]:
        """Run the passes that supply the candidates for `take`, tracked as `hum`."""

    def run_passes(self, executor: PassExecutor, take: Take, hum: Hum) -> list[PassResult]:
        """Return the passes for `take`, each reduced to its lowest-cost songs, with one candidate each."""
        results = []
        for result in self.find_candidates(executor, take, hum):
            rows = select_best_per_song(result.alignments.song_key, -result.alignments.cost)
            alignments = result.alignments.select_rows(rows[: _COMPARED_PER_RESULT * executor.request.songs])
            if self.rescore:
                alignments = self.rescore(take, result.hum, alignments)
            ranking = rank_songs(result.hum, alignments, result.ranking.context, {})
            results.append(result._replace(ranking=ranking, unhinted_ranking=ranking))
        return results

    def order_songs(self, ranking: Ranking, take_rankings: Sequence[Ranking]) -> Int64Array:
        """Return the rows of `ranking` in ascending order of cost, summed over `take_rankings`.

        A song that is absent from a take gets that take's highest cost.
        """
        song_keys = ranking.alignments.song_key
        totals = np.zeros(len(song_keys), np.float32)
        for alignments in (take.alignments for take in take_rankings if len(take.scores)):
            is_same_song = song_keys[:, None] == alignments.song_key
            totals += np.where(is_same_song, alignments.cost, alignments.cost.max()).min(axis=1)
        return np.argsort(totals, kind="stable")


class DtwStrategy(CostRankedStrategy):
    """Takes its candidates from the embedding index, with their DTW costs."""

    def find_candidates(self, executor: PassExecutor, take: Take, hum: Hum) -> list[PassResult]:
        """Run the initial passes for `hum`, and a retry if `take` is noisy."""
        result = run_initial_passes(executor, hum)
        return [result, *retry_noisy_take(executor, take, hum, result)]


class WaveletStrategy(CostRankedStrategy):
    """Takes its candidates from the K-D tree, with their Haar distances as costs."""

    def find_candidates(self, executor: PassExecutor, take: Take, hum: Hum) -> list[PassResult]:
        """Run one wavelet pass for `hum`."""
        return [executor.run_pass(hum, "wavelet")]


def create_hmm_strategy(
    read_stored_lines: StoredLineReader, *, use_paper_variant: bool = False
) -> DtwStrategy:
    """Return a strategy that rescores DTW's candidates with HMMs of the lines from `read_stored_lines`.

    Each line uses the variant for its kind, unless `use_paper_variant` is set.
    """
    # These import SciPy, which the other methods do not need.
    from humdex.match.hmm.rescoring import rescore_candidates
    from humdex.match.hmm.variants import PAPER_VARIANT

    variant = PAPER_VARIANT if use_paper_variant else None
    return DtwStrategy(rescore=partial(rescore_candidates, read_stored_lines, variant=variant))
