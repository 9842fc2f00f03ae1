"""The default method, `best`: orders songs by the scorer, and runs further passes until one is a match."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from humdex.index.frames import MAX_REST_FRAMES, Frames, to_frames
from humdex.match.candidates import TEMPO_RATIO, Alignments
from humdex.match.hits import Hum
from humdex.match.passes import PassOutput, PassRequest, PassRunner
from humdex.match.ranking import Ranking
from humdex.match.strategy import PassExecutor, PassResult, retry_noisy_take, run_initial_passes
from humdex.melody.line import Contour, Notes, SourceType
from humdex.pitch.hum import Take, has_fast_notes
from humdex.runtime.arrays import Int64Array

_LONG_HUM_FRAMES = 110  # Seven seconds, which can contain two phrases of at least three seconds.
_MIN_PHRASE_FRAMES = 45
_MAX_PHRASE_FRAMES = 150
_EQUAL_DURATION_TOLERANCE_S = 0.01
_OCTAVE_SEMITONES = 12
_MAX_INTENDED_LEAPS = (6, 7)  # In semitones. A typed fifth is as likely as the fourth that is its inversion.
_SLOWDOWN = 2  # A reel's notes are under two frames long, so it is matched at half speed.
# An unsteady voice is also detected as fast notes, and its results at normal speed are better.
_MIN_SLOWED_CONFIDENCE = 0.5


class BestStrategy:
    """The `Strategy` of the method `best`."""

    def run_passes(self, executor: PassExecutor, take: Take, hum: Hum) -> list[PassResult]:
        """Search for `take`, tracked as `hum`, with retries for fast notes, noise and repeated phrases."""
        if isinstance(take, Notes):
            pass_runner = partial(_run_written_query_pass, executor.pass_runner, take)
            return [executor._replace(pass_runner=pass_runner).run_pass(hum, "wide")]
        is_fast = has_fast_notes(hum.contour)
        results = [run_initial_passes(executor, hum, force_wide=is_fast)]
        slowed_executor = executor._replace(pass_runner=partial(_run_slowed_pass, executor.pass_runner))
        slowed = slowed_executor.run_pass(_slow_down(hum.contour), "wide") if is_fast else None
        if slowed and _is_slowed_result_useful(results[-1], slowed):
            results.append(slowed)
        results += retry_noisy_take(executor, take, hum, results[-1])
        # In a live search, earlier partial queries have already searched the first phrase.
        if results[-1].ranking.is_match or executor.is_partial_query:
            return results
        if slowed and len(slowed.hum.frames.pitch) > _LONG_HUM_FRAMES:  # A short tune may have been repeated.
            results.append(_search_opening(slowed_executor, slowed.hum, _LONG_HUM_FRAMES))
        if not results[-1].ranking.is_match and len(hum.frames.pitch) > _LONG_HUM_FRAMES:
            results.append(_search_opening(executor, hum, _find_first_phrase_end(hum.frames)))
        return results

    def order_songs(self, ranking: Ranking, take_rankings: Sequence[Ranking]) -> Int64Array:
        """Return the rows of `ranking` in their existing order, which is by score."""
        return np.arange(len(ranking.scores))


def _slow_down(contour: Contour) -> Hum:
    """Return `contour` stretched in time by `_SLOWDOWN`."""
    slowed = Contour(contour.pitch, contour.level_db, _SLOWDOWN * contour.frame_s)
    return Hum(slowed, to_frames(slowed))


def _run_slowed_pass(pass_runner: PassRunner, slowed: Frames, request: PassRequest) -> PassOutput:
    """Run a pass for the `slowed` hum, and convert its tempo ratios to those of the original hum."""
    output = pass_runner(slowed, request)
    span = output.alignments.span.copy()
    span[:, TEMPO_RATIO] *= _SLOWDOWN
    return output._replace(alignments=output.alignments._replace(span=span))


def _is_slowed_result_useful(original: PassResult, slowed: PassResult) -> bool:
    """Return whether `slowed` should compete with `original`. If both match one song, `original` is used."""
    if not original.ranking.is_match:
        return slowed.unhinted_ranking.top_confidence >= _MIN_SLOWED_CONFIDENCE
    return (
        slowed.ranking.is_match
        and slowed.ranking.alignments.song_key[0] != original.ranking.alignments.song_key[0]
    )


def _run_written_query_pass(
    pass_runner: PassRunner, notes: Notes, query: Frames, request: PassRequest
) -> PassOutput:
    """Join an interval pass for `query`, the frames of `notes`, with `request` for each octave variant.

    Notes of equal duration do not specify a rhythm, so written lines are then matched by intervals only.
    """
    by_intervals = pass_runner(query, request._replace(kind="intervals"))
    path_frames = by_intervals.alignments.path_s.shape[1]
    variants = [pass_runner(variant, request).alignments for variant in _list_octave_variants(query)]
    by_rhythm = Alignments.concatenate(variants, path_frames)
    if np.ptp(np.diff(notes.onset_s)) < _EQUAL_DURATION_TOLERANCE_S:
        by_rhythm = by_rhythm.select_rows(np.flatnonzero(by_rhythm.origin != SourceType.WRITTEN))
    return by_intervals._replace(
        alignments=Alignments.concatenate([by_rhythm, by_intervals.alignments], path_frames)
    )


def _list_octave_variants(query: Frames) -> list[Frames]:
    """Return `query` and, if it spans under an octave, variants with its wide leaps inverted."""
    intervals = np.diff(query.pitch, prepend=query.pitch[0])
    max_leaps = [np.inf, *_MAX_INTENDED_LEAPS] if np.ptp(query.pitch) < _OCTAVE_SEMITONES else [np.inf]
    octave_shifts = np.unique(
        [np.cumsum(np.sign(intervals) * (abs(intervals) > leap)) for leap in max_leaps], axis=0
    )
    return [
        query._replace(pitch=(query.pitch - _OCTAVE_SEMITONES * shift).astype(np.float32))
        for shift in octave_shifts
    ]


def _find_first_phrase_end(hum: Frames) -> int:
    """Return the frame of the longest early pause in `hum`.

    A user who knows only the hook repeats it after that pause, which the song does not.
    """
    rest_lengths = np.convolve(hum.voicing == 0, np.ones(MAX_REST_FRAMES), "same")
    end = min(_MAX_PHRASE_FRAMES, len(rest_lengths) - _MIN_PHRASE_FRAMES)
    return _MIN_PHRASE_FRAMES + int(np.argmax(rest_lengths[_MIN_PHRASE_FRAMES:end]))


def _search_opening(executor: PassExecutor, hum: Hum, frame_count: int) -> PassResult:
    """Run a wide pass for the first `frame_count` frames of `hum`, without their trailing rest."""
    end = np.flatnonzero(hum.frames.voicing[:frame_count])[-1] + 1
    opening = hum._replace(frames=Frames._make(column[:end] for column in hum.frames))
    return executor.run_pass(opening, "wide")._replace(is_excerpt=True)
