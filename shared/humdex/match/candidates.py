"""Scoring candidates: each is aligned with the hum, and the scorer network evaluates the aligned pair.

`shared/training/steps/scorer.py` trains the network.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from humdex.fitted import FITTED
from humdex.index.frames import FRAME_S, Frames
from humdex.index.segment import (
    SIGNATURE_SIZE,
    Segment,
    compute_line_signatures,
    fill_source_times_s,
    get_source_time_s,
)
from humdex.match.dtw import Costs, compute_dtw_paths
from humdex.match.priors import compute_key_log_odds, compute_log_priors
from humdex.match.pruning import get_band_frames
from humdex.match.scorer_features import MAX_SCORED_FRAMES, compute_scorer_features, fit_straight_line
from humdex.match.seeds import LINE, START, STEP, Seeds
from humdex.runtime.arrays import Float32Array, Float64Array, Int8Array, Int64Array
from humdex.runtime.inference import run_network
from humdex.runtime.jit import kernel

START_S, END_S, TRANSPOSE, TEMPO_RATIO, SPAN_FIELDS = range(5)
_NETWORK_PATH = FITTED / "scorer.onnx"
_BATCH_FRAMES = 4000  # A batch of this many frames fits in the CPU cache.


class Alignments(NamedTuple):
    """Aligned and scored candidates, as parallel arrays with one row per candidate."""

    song_key: Int64Array
    line_id: Int64Array
    origin: Int8Array
    cost: Float32Array
    """The cost under the selected method's matcher. Lower is better."""
    score: Float32Array
    """The log-odds that the hum is of this candidate, on the scale of `compute_prior_mass`."""
    span: Float32Array
    """Shape (candidates, `SPAN_FIELDS`). The transposition is in semitones."""
    line_signature: Float32Array
    """From `compute_line_signatures`."""
    path_s: Float32Array
    """The time in the song of each hum frame, shape (candidates, hum frames)."""

    @classmethod
    def create_empty(cls, hum_frames: int) -> Self:
        """Return zero candidates, with paths of `hum_frames` frames."""
        columns = [np.empty(0, dtype) for dtype in (np.int64, np.int64, np.int8, np.float32, np.float32)]
        widths = (SPAN_FIELDS, SIGNATURE_SIZE, hum_frames)
        return cls._make([*columns, *(np.empty((0, width), np.float32) for width in widths)])

    @classmethod
    def concatenate(cls, parts: Sequence[Self], hum_frames: int) -> Self:
        """Concatenate the rows of `parts`, whose paths have `hum_frames` frames."""
        if len(parts) == 1:
            return parts[0]
        return cls._make(map(np.concatenate, zip(cls.create_empty(hum_frames), *parts, strict=True)))

    def select_rows(self, rows: Int64Array) -> Self:
        """Return the candidates at the indices `rows`."""
        return type(self)._make(column[rows] for column in self)


def score_candidates(
    segment: Segment, seeds: Seeds, hum: Frames, costs: Costs, *, max_scored: int | None = None
) -> Alignments:
    """Align `hum` at each of `seeds` under the DTW `costs`, and score the alignments, priors included.

    Seeds after the first `max_scored` only pad a result list, and get the lowest network score of the others.
    """
    lines = seeds[:, LINE].astype(np.int64)
    seeds = recenter_seeds(segment, seeds, hum, costs)
    cost, paths = compute_dtw_paths(segment, seeds, hum, costs=costs, band=get_band_frames(hum))
    score, key_offsets = _run_scorer(segment, lines, paths, hum, len(lines[:max_scored]))
    span, path_s = locate_paths(segment, lines, paths, key_offsets)
    score += compute_log_priors(segment, seeds) + compute_key_log_odds(
        span[:, TRANSPOSE], segment.origins[lines]
    )
    line_columns = segment.song_keys[lines], segment.line_ids[lines], segment.origins[lines]
    return Alignments(*line_columns, cost, score, span, compute_line_signatures(segment, lines), path_s)


def _run_scorer(
    segment: Segment, lines: Int64Array, paths: Float64Array, hum: Frames, scored_count: int
) -> tuple[Float32Array, Float32Array]:
    """Return the network's log-odds and the key offset in semitones for each DTW path, both shape (paths,).

    `lines` gives each path's line index. The network runs on the first `scored_count` paths. A hum longer
    than `MAX_SCORED_FRAMES` is scored in equal parts. The parts share the singer's errors, so score = mean *
    sqrt(part count).
    """
    frame_count = len(hum.pitch)
    part_count = math.ceil(frame_count / MAX_SCORED_FRAMES)
    scores, key_offsets = np.empty((2, part_count, len(lines)), np.float32)
    batch_size = 1 + _BATCH_FRAMES * part_count // frame_count
    for part in range(part_count):
        frames = slice(frame_count * part // part_count, frame_count * (part + 1) // part_count)
        hum_part = Frames._make(column[frames] for column in hum)
        for first in range(0, len(lines), batch_size):
            batch = slice(first, first + batch_size)
            features, key_offsets[part, batch] = compute_scorer_features(
                segment, lines[batch], paths[batch, frames].copy(), hum_part
            )
            if first < scored_count:
                scores[part, :scored_count][batch] = run_network(
                    _NETWORK_PATH, features[: scored_count - first]
                )
        scores[part, scored_count:] = scores[part, :scored_count].min(initial=np.inf)
    return scores.mean(axis=0) * np.float32(math.sqrt(part_count)), key_offsets.mean(axis=0)


def recenter_seeds(segment: Segment, seeds: Seeds, hum: Frames, costs: Costs) -> Seeds:
    """Return `seeds` refitted to their DTW paths, so that a seed's tempo error is not charged as warping."""
    _, paths = compute_dtw_paths(segment, seeds, hum, costs=costs, band=get_band_frames(hum))
    return _fit_seeds_to_paths(seeds, paths)


@kernel
def _fit_seeds_to_paths(seeds: Seeds, paths: Float64Array) -> Seeds:
    """Return `seeds` with the start and step of the least-squares line through each of `paths`."""
    refitted = seeds.copy()
    for index in range(len(paths)):
        refitted[index, START], refitted[index, STEP] = fit_straight_line(paths[index])
    return refitted


@kernel
def locate_paths(
    segment: Segment, lines: Int64Array, paths: Float64Array, key_offsets: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Return each path's span, shape (paths, `SPAN_FIELDS`), and each hum frame's source time in seconds.

    `paths` holds positions in `segment.frames`, shape (paths, hum frames). `lines` and `key_offsets`
    (semitones) have one entry per path.
    """
    spans, paths_s = np.empty((len(lines), SPAN_FIELDS), np.float32), np.empty(paths.shape, np.float32)
    for index in range(len(lines)):
        first, last = segment.line_starts[lines[index]], segment.line_starts[lines[index] + 1] - 2
        path = paths[index]
        begin, end = min(max(int(path[0]), first), last), min(max(int(path[-1]), first), last)
        fill_source_times_s(segment, first, last, path, paths_s[index])
        start_s, end_s = get_source_time_s(segment, begin), get_source_time_s(segment, end)
        if end_s - start_s < (end - begin - 0.5) * FRAME_S:  # The path wraps around a looped tune.
            start_s, end_s = get_source_time_s(segment, first), get_source_time_s(segment, last)
        spans[index, START_S], spans[index, END_S] = start_s, end_s + FRAME_S
        spans[index, TRANSPOSE] = key_offsets[index] - segment.median_pitches[lines[index]]
        frames_in_line = np.searchsorted(path, last + 1) - np.searchsorted(path, first)
        spans[index, TEMPO_RATIO] = (end - begin + 1) / max(frames_in_line, 1)
    return spans, paths_s
