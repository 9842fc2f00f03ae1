"""A segment: a set of melody lines and their search structures, as flat arrays.

The lines' packed frames are concatenated, with a void frame before and after each line.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from humdex.index.anchors import compute_anchor_strengths
from humdex.index.embeddings import DIMENSIONS
from humdex.index.frames import FRAME_S, Frames, to_frames
from humdex.index.haar import compute_window_points
from humdex.index.inverted_file import build_inverted_file
from humdex.index.kd_tree import POINT_SIZE, UInt32Array, build_tree
from humdex.index.packing import (
    GAP,
    PITCH_STEPS_PER_SEMITONE,
    REST,
    VOID,
    pack_frames,
    unpack_pitch_steps,
    unpack_semitones,
)
from humdex.index.repeats import cluster_passages
from humdex.melody.line import Line, SourceType
from humdex.runtime.arrays import Float32Array, Float64Array, Int8Array, Int16Array, Int64Array
from humdex.runtime.jit import kernel
from humdex.runtime.simd import LANES

INDEX_VERSION = 3

REPEAT_STRIDE = 8  # Half a second is enough resolution to identify a candidate's passage.
SIGNATURE_SIZE = 9
_SIGNATURE_PER_LOG_LENGTH = 10  # Lengths that differ by 5% count as half a semitone.
LOOPED_BELOW_S = 4.0  # Shorter than a typical hum.
_LOOPED_TO_S = 9.0  # Longer than a long hum.


class IndexedLine(NamedTuple):
    """A melody line with its catalogue id and its song's key."""

    line_id: int
    song_key: int
    line: Line


class Segment(NamedTuple):
    """The arrays of a segment, under the names that its file stores. The first five have a row per line."""

    line_ids: Int64Array
    song_keys: Int64Array
    origins: Int8Array
    prominences: Float32Array
    median_pitches: Float32Array
    line_starts: Int64Array
    """Each line's first frame, and one entry more: line `i` ends before `line_starts[i + 1] - 1`."""
    frames: NDArray[np.int16]
    times_heard: NDArray[np.uint8]
    """For every `REPEAT_STRIDE`th frame, how often the passage that starts there occurs in its line."""
    run_starts: Int64Array
    run_times_s: Float32Array
    """A run is a range of frames from which no rest was cut. These give its first frame and that frame's
    source time.
    """
    cell_slots: UInt32Array = np.zeros(1, np.uint32)
    """This field and the next two are the inverted file of embeddings."""
    vectors: Int8Array = np.zeros((0, DIMENSIONS, LANES), np.int8)
    vector_starts: UInt32Array = np.zeros(0, np.uint32)
    splits: Int8Array = np.zeros((1, 2), np.int8)
    """This field and the next two are the K-D tree of Haar vectors."""
    blocks: Int8Array = np.zeros((0, POINT_SIZE, LANES), np.int8)
    slot_starts: UInt32Array = np.zeros(0, np.uint32)


class LiveSegment(NamedTuple):
    """A segment and the mask of its lines that have not been removed, shape (lines,)."""

    segment: Segment
    alive: NDArray[np.bool_]

    def exclude_lines(self, line_ids: Sequence[int]) -> LiveSegment:
        """Return a copy in which `line_ids` are also marked as removed."""
        return LiveSegment(self.segment, self.alive & ~np.isin(self.segment.line_ids, line_ids))


def build_segment(lines: Iterable[IndexedLine]) -> Segment:
    """Build a segment of `lines` with both the inverted file and the K-D tree."""
    segment, strengths = pack_lines(lines)
    return add_kd_tree(add_inverted_file(segment, strengths), strengths)


def pack_lines(lines: Iterable[IndexedLine]) -> tuple[Segment, Float32Array]:
    """Return a segment of `lines` without search structures, and each frame's anchor strength.

    The segment supports alignment. A passage that is a copy of an earlier one has no anchors.
    """
    line_ids, song_keys, origins, prominences, median_pitches = [], [], [], [], []
    line_starts = [1]
    packed, repeat_counts = [np.full(1, VOID, np.int16)], [np.ones(1, np.uint8)]
    strengths = [np.zeros(1, np.float32)]
    run_starts, run_times_s = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    for line_id, song_key, line in lines:
        frames, first = _loop_if_short(to_frames(line.melody)), line_starts[-1]
        median_pitch = float(np.median(frames.pitch)) if len(frames.pitch) else 0.0
        line_ids.append(line_id)
        song_keys.append(song_key)
        origins.append(line.origin)
        prominences.append(line.prominence)
        median_pitches.append(median_pitch)
        packed.append(pack_frames(frames, median_pitch, GAP if line.origin == SourceType.MIX else REST))
        line_starts.append(first + len(packed[-1]))
        strength = compute_anchor_strengths(packed[-1][:-1])
        line_repeat_counts, is_copy = cluster_passages(frames.pitch, strength)
        repeat_counts.append(line_repeat_counts[-first % REPEAT_STRIDE :: REPEAT_STRIDE].copy())
        strengths += [strength * ~is_copy, strengths[0]]
        runs = np.flatnonzero(np.diff(frames.source_frame, prepend=-2) != 1)
        run_starts.append(first + runs)
        run_times_s.append((frames.source_frame[runs] * FRAME_S).astype(np.float32))
    segment = Segment(
        line_ids=np.array(line_ids, np.int64),
        song_keys=np.array(song_keys, np.int64),
        origins=np.array(origins, np.int8),
        prominences=np.array(prominences, np.float32),
        median_pitches=np.array(median_pitches, np.float32),
        line_starts=np.array(line_starts, np.int64),
        frames=np.concatenate(packed),
        times_heard=np.concatenate(repeat_counts),
        run_starts=np.concatenate(run_starts),
        run_times_s=np.concatenate(run_times_s),
    )
    return _set_read_only(segment), np.concatenate(strengths)


def add_inverted_file(segment: Segment, strengths: Float32Array) -> Segment:
    """Return `segment` with an inverted file of the windows at the frames where `strengths` is nonzero."""
    slots, codes, starts = build_inverted_file(segment.frames, np.flatnonzero(strengths))
    return _set_read_only(segment._replace(cell_slots=slots, vectors=codes, vector_starts=starts))


def add_kd_tree(segment: Segment, strengths: Float32Array) -> Segment:
    """Return `segment` with a K-D tree of Haar vectors. `strengths` is each frame's anchor strength."""
    points, starts = [np.empty((0, POINT_SIZE), np.int8)], [np.empty(0, np.uint32)]
    for first, end in pairwise(segment.line_starts.tolist()):
        line_frames = slice(first, end - 1)
        line_points, window_starts = compute_window_points(
            unpack_semitones(segment.frames[line_frames]), strengths[line_frames]
        )
        points.append(line_points)
        starts.append(window_starts + np.uint32(first))
    splits, blocks, slot_starts = build_tree(np.concatenate(points), np.concatenate(starts))
    return _set_read_only(segment._replace(splits=splits, blocks=blocks, slot_starts=slot_starts))


def _set_read_only(segment: Segment) -> Segment:
    """Make the arrays of `segment` read-only, like memory-mapped ones, so that kernels compile only once."""
    for array in segment:
        array.flags.writeable = False
    return segment


def pack_hum(hum: Frames) -> Int16Array:
    """Pack `hum` like the frames of a one-line segment, shape (frames + 2,)."""
    frames = np.append(np.int16(VOID), pack_frames(hum, float(hum.pitch.mean()), REST))
    frames.flags.writeable = False
    return frames


def _loop_if_short(frames: Frames) -> Frames:
    """Repeat `frames` if they last under `LOOPED_BELOW_S`, because people hum such a tune in a loop."""
    duration_s = len(frames.pitch) * FRAME_S
    if not 0 < duration_s < LOOPED_BELOW_S:
        return frames
    return Frames._make(np.tile(column, math.ceil(_LOOPED_TO_S / duration_s)) for column in frames)


@kernel
def get_source_time_s(segment: Segment, frame: int) -> float:
    """Return the time of the segment's `frame` in its source file, in seconds."""
    run = np.searchsorted(segment.run_starts, frame, side="right") - 1
    return float(segment.run_times_s[run] + (frame - segment.run_starts[run]) * FRAME_S)


@kernel
def fill_source_times_s(
    segment: Segment, first: int, last: int, positions: Float64Array, times_s: Float32Array
) -> None:
    """Fill `times_s` with the source times of ascending fractional frame `positions`.

    Each position is clamped to the frames from `first` to `last`, inclusive.
    """
    run_starts, run_times_s = segment.run_starts, segment.run_times_s
    run = np.searchsorted(run_starts, min(max(int(positions[0]), first), last), side="right") - 1
    for index in range(len(positions)):
        position = min(max(positions[index], first), last + 0.5)
        while run + 1 < len(run_starts) and run_starts[run + 1] <= position:
            run += 1
        times_s[index] = run_times_s[run] + (position - run_starts[run]) * FRAME_S


@kernel
def compute_line_signatures(segment: Segment, lines: Int64Array) -> Float32Array:
    """Return a signature of each of `lines` (indices) for detecting copies, shape (lines, `SIGNATURE_SIZE`).

    It holds the mean pitch of each equal part of the line in semitones, and then the scaled log length.
    """
    signatures, part_count = np.zeros((len(lines), SIGNATURE_SIZE), np.float32), SIGNATURE_SIZE - 1
    for index in range(len(lines)):
        first = segment.line_starts[lines[index]]
        length = segment.line_starts[lines[index] + 1] - 1 - first
        for part in range(part_count):
            frames = segment.frames[
                first + length * part // part_count : first + length * (part + 1) // part_count
            ]
            total = 0
            for frame in range(len(frames)):
                total += unpack_pitch_steps(frames[frame])
            signatures[index, part] = total / max(len(frames), 1) / PITCH_STEPS_PER_SEMITONE
        signatures[index, part_count] = _SIGNATURE_PER_LOG_LENGTH * np.log(length + 1)
    return signatures
