"""Train the embedding network contrastively, on pairs of a hum window and the matching song window."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator

from humdex.index.anchors import compute_anchor_strengths, select_strongest_anchors
from humdex.index.embeddings import DIMENSIONS, INPUT_COUNT, WINDOW_FRAMES, build_window_inputs
from humdex.index.frames import FRAME_S, to_frames
from humdex.index.segment import IndexedLine, fill_source_times_s, pack_hum, pack_lines
from humdex.match.embedding_seeds import MIN_PROBE_FRAMES, TEMPO_STEP_OCTAVES
from humdex.runtime.arrays import Float64Array, Int16Array, Int64Array
from training.data.corpora import Corpora
from training.data.melodies import load_folk_melodies, load_pop_melodies
from training.data.scores import Score
from training.models.embedding_network import EmbeddingNetwork, compute_contrastive_loss
from training.models.onnx_export import export_network
from training.models.optimizer import train_with_muon
from training.simulation.real_hums import insert_real_hums
from training.simulation.renditions import Performance, sample_start_index, simulate_hum, simulate_rendition

# All set by judgement.
RENDITIONS_PER_SONG = 2
SONG_SECONDS_PER_HUM = 9
REAL_HUMS_PER_SONG = 2
PROBE_COUNT = 4
MAX_ANCHOR_DISTANCE_FRAMES = 3.5
MIN_TEMPO_RATIO = 0.42
MAX_TEMPO_RATIO = 2.5
BATCH_SIZE = 2048
STEP_COUNT = 5000
LEARNING_RATE = 6e-3


class WindowPairs(NamedTuple):
    """Concatenated packed frames of songs and of hums. The other arrays have one element per pair."""

    song_frames: Int16Array
    hum_frames: Int16Array
    song_anchors: Int64Array
    hum_anchors: Int64Array
    tempo_ratios: Float64Array
    """The true number of song frames per hum frame."""


def build_song_pairs(score: Score, real_hums: list[Performance], rng: Generator) -> WindowPairs:
    """Pair the windows of one rendition of `score` with those of `real_hums` and of simulated hums."""
    song = simulate_rendition(score, rng)
    segment, strengths = pack_lines([IndexedLine(0, 0, song.line)])
    frame_indices, anchors = np.arange(len(strengths), dtype=float), np.flatnonzero(strengths)
    times_s = np.empty(len(frame_indices), np.float32)
    fill_source_times_s(segment, 1, len(frame_indices) - 2, frame_indices, times_s)
    song_written_s = song.map_to_written_s(times_s.astype(np.float64))
    hum_count = int(len(frame_indices) * FRAME_S / SONG_SECONDS_PER_HUM) + 1
    simulated_hums = [simulate_hum(score, sample_start_index(score, rng), rng) for _ in range(hum_count)]
    packed_hums, rows, hum_offset = [np.zeros(0, np.int16)], [], 1
    for hum in [*real_hums, *simulated_hums]:
        frames = to_frames(hum.line.melody)
        if len(frames.pitch) < MIN_PROBE_FRAMES / 2:
            continue
        packed_hums.append(pack_hum(frames))
        hum_written_s = hum.map_to_written_s(np.asarray(frames.source_frame * FRAME_S, np.float64))
        path = np.interp(hum_written_s, song_written_s, frame_indices)
        for song_anchor, hum_anchor, tempo_ratio in _match_anchors(packed_hums[-1], path, anchors):
            rows.append((song_anchor, hum_offset + hum_anchor, tempo_ratio))
        hum_offset += len(packed_hums[-1])
    song_anchors, hum_anchors, tempo_ratios = np.reshape(rows, (-1, 3)).T
    return WindowPairs(
        segment.frames,
        np.concatenate(packed_hums),
        song_anchors.astype(int),
        hum_anchors.astype(int),
        tempo_ratios,
    )


def _match_anchors(
    packed_hum: Int16Array, path: Float64Array, song_anchors: Int64Array
) -> Iterator[tuple[int, int, float]]:
    """Yield (song anchor, hum anchor, tempo ratio) for each probe of `packed_hum` near one of `song_anchors`.

    `path` gives the true song frame of each hum frame.
    """
    strengths = compute_anchor_strengths(packed_hum[1:-1])
    for hum_anchor in select_strongest_anchors(strengths, PROBE_COUNT, MIN_PROBE_FRAMES):
        song_anchor = song_anchors[np.argmin(abs(song_anchors - path[hum_anchor]))]
        window_path = path[hum_anchor : np.searchsorted(path, path[hum_anchor] + WINDOW_FRAMES) + 1]
        tempo_ratio = (window_path[-1] - window_path[0]) / max(len(window_path) - 1, 1)
        is_same_note = abs(song_anchor - path[hum_anchor]) < MAX_ANCHOR_DISTANCE_FRAMES
        if is_same_note and MIN_TEMPO_RATIO < tempo_ratio < MAX_TEMPO_RATIO:
            yield song_anchor, hum_anchor, tempo_ratio


def generate_pairs(corpora: Corpora, rng: Generator) -> Iterator[WindowPairs]:
    """Yield the pairs of each song in `corpora`, with anchors that index the concatenation of all frames."""
    song_offset = hum_offset = 0
    for _ in range(RENDITIONS_PER_SONG):
        pop_songs = insert_real_hums(corpora, load_pop_melodies(corpora), REAL_HUMS_PER_SONG, rng)
        for score, real_hums in chain(pop_songs, ((score, []) for score in load_folk_melodies(corpora))):
            pairs = build_song_pairs(score, real_hums, rng)
            yield pairs._replace(
                song_anchors=pairs.song_anchors + song_offset, hum_anchors=pairs.hum_anchors + hum_offset
            )
            song_offset += len(pairs.song_frames)
            hum_offset += len(pairs.hum_frames)


def run_step(corpora: Corpora, output_path: Path) -> None:
    """Train the embedding network on `corpora`, and write it to the ONNX file `output_path`."""
    rng = np.random.default_rng(0)
    pairs = WindowPairs._make(map(np.concatenate, zip(*generate_pairs(corpora, rng), strict=True)))
    print(f"{len(pairs.tempo_ratios)} pairs of windows", flush=True)
    torch.manual_seed(0)
    network = EmbeddingNetwork()

    def compute_batch_loss() -> torch.Tensor:
        """Return the loss of a random batch, with each tempo perturbed by up to half a search step."""
        indices = rng.choice(len(pairs.tempo_ratios), BATCH_SIZE, replace=False)
        tempo_ratios = pairs.tempo_ratios[indices] * 2 ** (
            TEMPO_STEP_OCTAVES * rng.uniform(-0.5, 0.5, BATCH_SIZE)
        )
        song_inputs = build_window_inputs(pairs.song_frames, pairs.song_anchors[indices], np.ones(BATCH_SIZE))
        hum_inputs = build_window_inputs(pairs.hum_frames, pairs.hum_anchors[indices], tempo_ratios)
        embeddings = network(torch.from_numpy(np.concatenate([song_inputs, hum_inputs])))
        return compute_contrastive_loss(
            embeddings[BATCH_SIZE:, DIMENSIONS:], embeddings[:BATCH_SIZE, :DIMENSIONS]
        )

    train_with_muon(
        network, compute_batch_loss, step_count=STEP_COUNT // corpora.divisor, learning_rate=LEARNING_RATE
    )
    export_network(network, torch.zeros(1, INPUT_COUNT), output_path, dynamic_axes=(0,))
