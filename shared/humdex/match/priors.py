"""Priors: the log-odds that a passage is hummed, before the hum is compared with it.

The values are heuristic and weak. They cannot be trained on the corpora, whose hums all start at the
beginning of the song, and whose tempos, keys and repeats differ from those of real collections.
"""

import math

import numpy as np
from numpy.typing import NDArray

from humdex.index.segment import REPEAT_STRIDE, Segment
from humdex.match.seeds import LINE, START, STEP, Seeds
from humdex.melody.line import SourceType
from humdex.runtime.arrays import Float32Array, Int8Array
from humdex.runtime.jit import kernel
from humdex.runtime.simd import prefetch

_PER_LOG_PROMINENCE = 2.0
_PROMINENCE_FLOOR = 0.02
# A chorus is hummed more often. In a recording the repeats differ and are summed as separate candidates,
# which already supplies half of this prior.
_PER_LOG_REPEAT = 0.7
_PER_LOG_MIX_REPEAT = 0.35
_MAX_COUNTED_REPEATS = 6  # More repeats indicate a riff.
# The log tempo ratios of the tuning singers have a spread of 0.14. A recording has the tempo that people
# know, while a written file's may be half or double that.
LOG_TEMPO_SPREAD = 0.19
_MIN_TEMPO_LOG_ODDS = -2.0
_MIN_MIX_TEMPO_LOG_ODDS = -3.5
# Some people sing in a recording's key, in any octave. The others' keys are uniformly distributed.
_IN_KEY_SHARE = 0.25
_KEY_SPREAD_SEMITONES = 1.5
# All songs are equally likely, so a position in a long line is less likely than one in a short line.
_PER_LOG_LENGTH = -0.5
_SHORT_LINE_FRAMES = 400
_PREFETCHED_SEEDS = 12


@kernel
def compute_log_priors(segment: Segment, seeds: Seeds) -> Float32Array:
    """Return the prior log-odds of each of `seeds`, from prominence, line length, repeats and tempo."""
    priors = np.empty(len(seeds), np.float32)
    line_starts, prominences, repeat_counts = segment.line_starts, segment.prominences, segment.times_heard
    origins = segment.origins
    for index in range(len(seeds)):
        prefetched_index = min(index + _PREFETCHED_SEEDS, len(seeds) - 1)
        prefetch(repeat_counts, int(seeds[prefetched_index, START]) // REPEAT_STRIDE)
        line, start, step = int(seeds[index, LINE]), seeds[index, START], seeds[index, STEP]
        first, end = line_starts[line], line_starts[line + 1]
        repeats = repeat_counts[min(max(int(start), first), end - 1) // REPEAT_STRIDE]
        is_mix = origins[line] == SourceType.MIX
        per_log_repeat = _PER_LOG_MIX_REPEAT if is_mix else _PER_LOG_REPEAT
        priors[index] = (
            _compute_line_log_odds(prominences[line], end - first)
            + per_log_repeat * _approximate_log(np.float32(min(repeats, _MAX_COUNTED_REPEATS)))
            + compute_tempo_log_odds(step, is_mix)
        )
    return priors


@kernel
def compute_tempo_log_odds(step: float, is_mix: bool) -> float:
    """Return the prior log-odds of `step` song frames per hum frame. The floor is lower if `is_mix`."""
    floor = _MIN_MIX_TEMPO_LOG_ODDS if is_mix else _MIN_TEMPO_LOG_ODDS
    return float(max(-0.5 * (np.log(np.float32(step)) / LOG_TEMPO_SPREAD) ** 2, floor))


def compute_key_log_odds(transposes: Float32Array, origins: Int8Array) -> Float32Array:
    """Return the prior log-odds of each of `transposes` (semitones). It is 0 unless the origin is a mix."""
    z_scores = ((transposes + 6) % 12 - 6) / _KEY_SPREAD_SEMITONES
    in_key_odds = np.exp(-0.5 * z_scores * z_scores) * (12 / _KEY_SPREAD_SEMITONES / math.sqrt(2 * math.pi))
    return np.asarray(np.log1p(_IN_KEY_SHARE * (in_key_odds - 1)) * (origins == SourceType.MIX), np.float32)


@kernel
def compute_prior_mass(segment: Segment, alive: NDArray[np.bool_]) -> float:
    """Return the summed prior odds of all frames of the `alive` lines, from line length and prominence."""
    total, line_starts, prominences = 0.0, segment.line_starts, segment.prominences
    for line in range(len(alive)):
        frames = line_starts[line + 1] - line_starts[line]
        total += alive[line] * frames * np.exp(np.float32(_compute_line_log_odds(prominences[line], frames)))
    return total


@kernel
def _compute_line_log_odds(prominence: float, frame_count: int) -> float:
    """Return the prior log-odds of a frame in a line of `frame_count` frames and `prominence` (0 to 1)."""
    by_prominence = _PER_LOG_PROMINENCE * _approximate_log(np.float32(prominence + _PROMINENCE_FLOOR))
    return by_prominence + _PER_LOG_LENGTH * _approximate_log(
        np.float32(max(frame_count / _SHORT_LINE_FRAMES, 1))
    )


@kernel
def _approximate_log(value: np.float32) -> float:
    """Return ln(`value`) within 0.06. A float32's bits minus those of 1.0 are about 2**23 * log2(value)."""
    return float((np.float32(value).view(np.int32) - 0x3F800000) * (np.log(2) / 2**23))
