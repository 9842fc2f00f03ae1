"""The interface of a search method, and the passes that several methods share.

A strategy decides on further passes from the results of the whole library, so a shard runs single passes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from humdex.index.frames import to_frames
from humdex.match.calibration import CalibrationContext
from humdex.match.candidates import Alignments
from humdex.match.hits import Hum
from humdex.match.passes import PassKind, PassRequest, PassRunner
from humdex.match.ranking import Ranking, rank_songs
from humdex.match.versions import LineReader, mark_versions
from humdex.melody.line import SourceType
from humdex.pitch.hum import Take, is_melody, is_noisy, track_take_in_noise
from humdex.runtime.arrays import Int64Array


class StoredLine(NamedTuple):
    """A line as the catalogue stores it, for a method that needs more than the index holds."""

    line_id: int
    song_key: int
    is_hum: bool
    blob: bytes


StoredLineReader = Callable[[list[int]], Sequence[StoredLine]]
"""Returns the lines with the given ids, and the hums of their songs."""


class PassResult(NamedTuple):
    """The candidates of one pass for `hum`, and their ranking with and without the hints."""

    hum: Hum
    alignments: Alignments
    shortlist: Int64Array
    ranking: Ranking
    unhinted_ranking: Ranking
    is_excerpt: bool = False
    """Whether the pass searched only a part of the take."""


class PassExecutor(NamedTuple):
    """Runs and ranks the passes of one search. The fields are as in `search_songs`."""

    pass_runner: PassRunner
    request: PassRequest
    hints: Mapping[int, float]
    is_partial_query: bool
    read_lines: LineReader

    def run_pass(self, hum: Hum, kind: PassKind) -> PassResult:
        """Run a pass of `kind` for `hum`, rank its songs, and mark the top song's versions."""
        alignments, prior_mass, shortlist = self.pass_runner(hum.frames, self.request._replace(kind=kind))
        context = CalibrationContext(
            len(hum.frames.pitch), prior_mass, kind == "first", self.is_partial_query
        )
        ranking = unhinted_ranking = mark_versions(rank_songs(hum, alignments, context, {}), self.read_lines)
        if self.hints:
            ranking = mark_versions(rank_songs(hum, alignments, context, self.hints), self.read_lines)
        return PassResult(hum, alignments, shortlist, ranking, unhinted_ranking)


class Strategy(Protocol):
    """A search method. `methods.create_strategy` maps each method's name to one."""

    def run_passes(self, executor: PassExecutor, take: Take, hum: Hum) -> list[PassResult]:
        """Search for `take`, tracked as `hum`, and return one or more results to select the best from."""

    def order_songs(self, ranking: Ranking, take_rankings: Sequence[Ranking]) -> Int64Array:
        """Return the rows of `ranking`, which combines `take_rankings`, in their final order."""


def run_initial_passes(executor: PassExecutor, hum: Hum, *, force_wide: bool = False) -> PassResult:
    """Run a first pass for `hum`, and then a wide pass unless the first is conclusive.

    `force_wide` runs the wide pass in either case.
    """
    first = executor.run_pass(hum, "first")
    if first.ranking.is_match and not (force_wide or _may_have_missed_versions(first.unhinted_ranking)):
        return first
    wide = executor.run_pass(hum, "wide")
    return wide if len(wide.alignments.cost) else first  # The shards may have stopped responding.


def retry_noisy_take(executor: PassExecutor, take: Take, hum: Hum, previous: PassResult) -> list[PassResult]:
    """Return a wide pass with the noise-robust pitch tracker if `take` is noisy audio, and otherwise no pass.

    No pass is run if the `previous` result is a match.
    """
    if previous.ranking.is_match or not callable(take) or not is_noisy(hum.contour):
        return []
    contour = track_take_in_noise(take)
    return [executor.run_pass(Hum(contour, to_frames(contour)), "wide")] if is_melody(contour) else []


def _may_have_missed_versions(ranking: Ranking) -> bool:
    """Return whether the first pass that gave `ranking` may have missed versions of its top song.

    Three songs can fill all of its candidates, and it misses recordings most often.
    """
    return len(ranking.versions) > 1 or bool(ranking.alignments.origin[0] == SourceType.MIX)
