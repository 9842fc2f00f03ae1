"""Seed generation: from the inverted file of embeddings, or exhaustively along given lines."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from humdex.index.anchors import compute_anchor_strengths, select_strongest_anchors
from humdex.index.codebook import PRODUCT_PER_LOG_ODDS, load_codebook
from humdex.index.embeddings import embed_hum_windows
from humdex.index.frames import Frames
from humdex.index.inverted_file import scan_inverted_lists, select_inverted_lists
from humdex.index.segment import LiveSegment, Segment, pack_hum
from humdex.match.priors import compute_tempo_log_odds
from humdex.match.seeds import LINE, START, STEP, Seeds, deduplicate_seeds, find_line_index
from humdex.runtime.arrays import Float32Array, Int16Array, Int64Array
from humdex.runtime.jit import kernel
from humdex.runtime.simd import LANES, prefetch

TEMPO_STEP_OCTAVES = 0.2  # The embeddings were trained with tempo errors of half of this.
_STEPS = 2 ** (np.arange(-6, 7) * TEMPO_STEP_OCTAVES)  # Half to twice the song's tempo, with a margin.
MIN_PROBE_FRAMES = 36  # A shorter window is uninformative, unless it is the whole hum.
# Beyond this length, the number of probes grows sublinearly with the hum's length.
_SHORT_HUM_FRAMES = 80
_PROBE_COUNT_EXPONENT = 0.5
# The DTW band covers starts this far apart and tempos 20% apart. A hum may continue past a line's end.
_EXHAUSTIVE_HOP_FRAMES = 10.0
_EXHAUSTIVE_STEPS = 2 ** np.linspace(-1.2, 1.2, 9)
_MIN_SHARE_IN_LINE = 0.6


class Probe(NamedTuple):
    """The quantized embeddings of the window at the hum frame `start`, with one row per tempo."""

    start: int
    vectors: Int16Array
    offsets: Int16Array
    list_pairs: Int64Array
    """The (tempo, inverted list) pairs to scan, from `select_inverted_lists`."""


def build_probes(hum: Frames, *, probe_count: int, list_share: float) -> list[Probe]:
    """Return probes at about `probe_count` of the strongest anchors of `hum`, or more for a long hum.

    Each probe scans the fraction `list_share` of the inverted lists, summed over its tempos.
    """
    frames, codebook = pack_hum(hum), load_codebook()
    probe_count = round(probe_count * max(len(hum.pitch) / _SHORT_HUM_FRAMES, 1) ** _PROBE_COUNT_EXPONENT)
    anchors = select_strongest_anchors(compute_anchor_strengths(frames[1:-1]), probe_count, MIN_PROBE_FRAMES)
    embeddings = embed_hum_windows(frames, anchors.repeat(len(_STEPS)) + 1, np.tile(_STEPS, len(anchors)))
    probes, offsets = (
        column.reshape(len(anchors), len(_STEPS), *column.shape[1:])
        for column in codebook.encode_probes(embeddings)
    )
    offsets += _compute_tempo_offsets()
    pair_count = int(list_share * len(codebook.centroids) * LANES) + 1
    return [
        Probe(start, vector, offset, select_inverted_lists(codebook, vector, offset, pair_count))
        for start, vector, offset in zip(anchors.tolist(), probes, offsets, strict=True)
    ]


@kernel
def _compute_tempo_offsets() -> Int16Array:
    """Return the tempo prior of each of `_STEPS`, in the units of a product of codes."""
    return np.array(
        [int(compute_tempo_log_odds(step, False) * PRODUCT_PER_LOG_ODDS) for step in _STEPS], np.int16
    )


def find_embedding_seeds(
    live: LiveSegment, hum: Frames, probes: list[Probe], seeds_per_probe: int
) -> tuple[Seeds, Float32Array]:
    """Return about `seeds_per_probe` seeds for each of `probes`, deduplicated, with their log-odds."""
    probe_results = [_run_probe(*live, probe, seeds_per_probe) for probe in probes]
    seeds, log_odds = map(np.concatenate, zip(*probe_results, strict=True))
    retained = deduplicate_seeds(seeds, log_odds, len(hum.pitch))
    return seeds[retained], log_odds[retained]


@kernel
def _run_probe(
    segment: Segment, alive: NDArray[np.bool_], probe: Probe, seed_count: int
) -> tuple[Seeds, Float32Array]:
    """Return about `seed_count` seeds for `probe` with their log-odds, minus those not in `alive` lines."""
    tempos, slots, products = scan_inverted_lists(
        segment.cell_slots, segment.vectors, probe.vectors, probe.offsets, probe.list_pairs, seed_count
    )
    line_starts, vector_starts, priors = segment.line_starts, segment.vector_starts, _compute_tempo_offsets()
    seeds, log_odds, count = np.empty((len(slots), 3)), np.empty(len(slots), np.float32), 0
    for slot in slots:
        prefetch(vector_starts, slot)
    for index in range(len(slots)):
        frame, step = vector_starts[slots[index]], _STEPS[tempos[index]]
        line = find_line_index(line_starts, frame)
        seeds[count, LINE], seeds[count, START], seeds[count, STEP] = line, frame - probe.start * step, step
        log_odds[count] = (products[index] - priors[tempos[index]]) / PRODUCT_PER_LOG_ODDS
        count += alive[line]
    return seeds[:count], log_odds[:count]


@kernel
def generate_exhaustive_seeds(line_starts: Int64Array, lines: Int64Array, hum_frames: int) -> Seeds:
    """Return seeds for a hum of `hum_frames` frames at every position and tempo of `lines` (indices)."""
    capacity = 0
    for line in lines:
        max_starts = (
            int((line_starts[line + 1] - line_starts[line]) / _EXHAUSTIVE_HOP_FRAMES / _EXHAUSTIVE_STEPS[0])
            + 2
        )
        capacity += len(_EXHAUSTIVE_STEPS) * max_starts
    seeds, count = np.empty((capacity, 3)), 0
    for line in lines:
        for step in _EXHAUSTIVE_STEPS:
            start = float(line_starts[line])
            last_start = max(start, line_starts[line + 1] - _MIN_SHARE_IN_LINE * hum_frames * step)
            while start <= last_start < line_starts[line + 1] - 1:
                seeds[count, LINE], seeds[count, START], seeds[count, STEP] = line, start, step
                count += 1
                start += _EXHAUSTIVE_HOP_FRAMES * step
    return seeds[:count]
