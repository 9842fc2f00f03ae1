"""Matching written notes by their intervals alone, invariant to key, octave and rhythm.

A local alignment runs along every written line. An interval's gain is its log-odds against a random melody.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from humdex.index.frames import Frames
from humdex.index.packing import sum_onsets_between, unpack_semitones
from humdex.index.segment import LiveSegment, Segment, compute_line_signatures
from humdex.match.candidates import Alignments, locate_paths
from humdex.match.priors import compute_log_priors
from humdex.melody.line import SourceType
from humdex.runtime.arrays import Float32Array, Int16Array, Int64Array
from humdex.runtime.jit import kernel

_MAX_NOTES = 24  # More notes do not identify a tune any better.
# All heuristic. The probability of each interval in semitones, modulo 12.
_INTERVAL_PROBABILITIES = np.array([0.17, 0.07, 0.17, 0.06, 0.04, 0.05, 0.01, 0.05, 0.04, 0.06, 0.17, 0.07])
_GAINS = np.log(0.9 / _INTERVAL_PROBABILITIES).astype(np.float32)
_OCTAVE_PENALTY = 0.7
_SEMITONE_PENALTY = 2.0
_INDEL_PENALTY = 3.5
_SUBSTITUTION_PENALTY = 2.0
_MISMATCH_PENALTY = 4.0
_INVERSE_TEMPERATURE = 0.9  # Intervals are not independent: scale runs continue.
_LOG_FRAMES_PER_NOTE = 1.4  # The prior mass counts frames, and a match can start only on a note.
_HINTED_LOG_ODDS = 1000
_UNREACHABLE = np.float32(-1e6)


def match_intervals(
    live: LiveSegment, query: Frames, *, song_count: int, hinted_keys: Sequence[int]
) -> Alignments:
    """Return the best candidate of each of the `song_count` songs whose written lines match `query` best.

    The songs of `hinted_keys` are returned in addition, if their gain is positive.
    """
    segment, onsets = live.segment, np.flatnonzero(query.onset)[:_MAX_NOTES]
    lines = np.flatnonzero(live.alive & (segment.origins == SourceType.WRITTEN))
    intervals = np.diff(np.rint(query.pitch[onsets])).astype(np.int64)
    gains, first_frames, last_frames = _align_intervals(segment, lines, intervals)
    seeds = np.column_stack([lines, first_frames, np.ones(len(lines))])
    scores = _INVERSE_TEMPERATURE * gains + _LOG_FRAMES_PER_NOTE + compute_log_priors(segment, seeds)
    is_hinted = np.isin(segment.song_keys[lines], hinted_keys)
    order = np.argsort(-scores - _HINTED_LOG_ODDS * is_hinted, kind="stable")
    order = order[gains[order] > 0]
    _, first_of_each_song = np.unique(segment.song_keys[lines[order]], return_index=True)
    best = order[np.sort(first_of_each_song)][: song_count + len(hinted_keys)]
    if not len(best):
        return Alignments.create_empty(len(query.pitch))
    lines = lines[best]
    paths = np.array(
        [
            _interpolate_path(segment.frames, first_frames[row], last_frames[row], onsets, len(query.pitch))
            for row in best
        ]
    )
    key_offsets = query.pitch[onsets[0]] - unpack_semitones(segment.frames[first_frames[best]])
    span, path_s = locate_paths(segment, lines, paths, key_offsets.astype(np.float32))
    line_columns = segment.song_keys[lines], segment.line_ids[lines], segment.origins[lines]
    return Alignments(
        *line_columns,
        -gains[best],
        scores[best].astype(np.float32),
        span,
        compute_line_signatures(segment, lines),
        path_s,
    )


def _interpolate_path(
    frames: Int16Array, first: int, last: int, onsets: Int64Array, frame_count: int
) -> NDArray[np.float64]:
    """Return the song position of each of the query's `frame_count` frames.

    The query's `onsets` map linearly to the song's onsets in `frames[first : last + 1]`. After the last
    onset, the path continues at the mean tempo.
    """
    song_onsets = first + np.flatnonzero(
        sum_onsets_between(frames[first - 1 : last], frames[first : last + 1])
    )
    matched_frames = np.interp(
        np.linspace(0, 1, len(onsets)), np.linspace(0, 1, len(song_onsets)), song_onsets
    )
    end = last + (frame_count - onsets[-1]) * (last - first) / (onsets[-1] - onsets[0])
    return np.interp(np.arange(frame_count), np.append(onsets, frame_count), np.append(matched_frames, end))


@kernel
def _align_intervals(
    segment: Segment, lines: Int64Array, intervals: Int64Array
) -> tuple[Float32Array, Int64Array, Int64Array]:
    """Align the query's `intervals` (semitones) with each of `lines` (indices).

    Returns, per line, the best alignment's gain and the frames of its first and last notes.
    """
    frames, line_starts, count = segment.frames, segment.line_starts, len(intervals)
    gains = np.zeros(len(lines), np.float32)
    first_frames, last_frames = line_starts[lines], line_starts[lines]
    # Row `note % 3` holds, for each count of query intervals, the best alignment that ends on that note.
    totals, starts = np.empty((3, count + 1), np.float32), np.zeros((3, count + 1), np.int64)
    match_gains, pair_classes = _GAINS[intervals % 12], np.append(0, intervals[1:] + intervals[:-1]) % 12
    classes = intervals % 12
    for index in range(len(lines)):
        totals[:] = _UNREACHABLE
        note = pitch = previous_interval = 0
        for frame in range(line_starts[lines[index]], line_starts[lines[index] + 1] - 1):
            if not sum_onsets_between(frames[frame - 1], frames[frame]):
                continue
            interval = int(np.floor(unpack_semitones(frames[frame]) + np.float32(0.75))) - pitch
            interval_class, pair_class = interval % 12, (interval + previous_interval) % 12
            row, previous_row, second_previous_row = note % 3, (note + 2) % 3, (note + 1) % 3
            totals[row, 0], starts[row, 0] = 0, frame
            for column in range(count):
                gain = -_MISMATCH_PENALTY
                if interval_class == classes[column]:
                    gain = match_gains[column] - _OCTAVE_PENALTY * (interval != intervals[column])
                elif abs(interval_class - classes[column]) in (1, 11):  # An accidental may have been omitted.
                    gain = min(match_gains[column], _GAINS[interval_class]) - _SEMITONE_PENALTY
                best = totals[previous_row, column] + gain, starts[previous_row, column]
                if pair_class == classes[column]:  # The song has an extra note between two of the query's.
                    best = _select_better(
                        best,
                        totals[second_previous_row, column] + match_gains[column] - _INDEL_PENALTY,
                        starts[second_previous_row, column],
                    )
                if (
                    column and interval_class == pair_classes[column]
                ):  # The song lacks one of the query's notes.
                    gain = _GAINS[interval_class] - _INDEL_PENALTY
                    best = _select_better(
                        best, totals[previous_row, column - 1] + gain, starts[previous_row, column - 1]
                    )
                if column and pair_class == pair_classes[column]:  # One note is substituted.
                    best = _select_better(
                        best,
                        totals[second_previous_row, column - 1] - _SUBSTITUTION_PENALTY,
                        starts[second_previous_row, column - 1],
                    )
                totals[row, column + 1], starts[row, column + 1] = best
            if totals[row, count] > gains[index]:
                gains[index] = totals[row, count]
                first_frames[index] = starts[row, count]
                last_frames[index] = frame
            note, pitch, previous_interval = note + 1, pitch + interval, interval
    return gains, first_frames, last_frames


@kernel
def _select_better(best: tuple[float, int], total: float, start: int) -> tuple[float, int]:
    """Return (`total`, `start`) if `total` exceeds that of `best`, and otherwise `best`."""
    return (total, start) if total > best[0] else best
