"""Train the codebook: a basis for quantizing embeddings to int8, and the inverted lists' centroids."""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.linalg import sqrtm
from sklearn.cluster import KMeans

from humdex.index.anchors import compute_anchor_strengths, select_strongest_anchors
from humdex.index.codebook import PRODUCT_PER_LOG_ODDS, SPREAD_STEPS, Codebook, to_simd_blocks
from humdex.index.embeddings import embed_hum_windows, embed_song_windows
from humdex.index.frames import Frames, to_frames
from humdex.index.inverted_file import assign_nearest_lists
from humdex.index.segment import IndexedLine, pack_hum, pack_lines
from humdex.match.embedding_seeds import MIN_PROBE_FRAMES
from humdex.runtime.arrays import Float32Array, Int8Array, Int16Array
from training.data.corpora import Corpora
from training.data.melodies import load_pop_melodies
from training.simulation.renditions import (
    sample_start_index,
    sample_tempo_ratio,
    simulate_hum,
    simulate_rendition,
)

# More lists would make a scan more selective, but every search compares each probe with every centroid.
LIST_COUNT = 2048
SONG_COUNT = 1500
PROBE_COUNT = 4
KMEANS_ITERATIONS = 20
CODE_RMS = 26  # The int8 range then spans five standard deviations on each side.


def compute_basis(
    song_embeddings: Float32Array, hum_embeddings: Float32Array
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the `centre`, `to_code` and `to_probe` of a `Codebook`. `to_probe` whitens `hum_embeddings`.

    Both arguments have shape (windows, dimensions).
    """
    center = song_embeddings.mean(axis=0, dtype=float)
    moment_root = sqrtm(hum_embeddings.T.astype(float) @ hum_embeddings / len(hum_embeddings)).real
    to_code = moment_root * CODE_RMS / ((song_embeddings - center) @ moment_root).std()
    to_probe = np.linalg.inv(to_code).T * PRODUCT_PER_LOG_ODDS
    return center.astype(np.float32), to_code.astype(np.float32), to_probe.astype(np.float32)


def embed_probes(hum: Frames, rng: Generator) -> Float32Array:
    """Embed up to `PROBE_COUNT` windows of `hum`, each at a random tempo."""
    frames = pack_hum(hum)
    anchors = select_strongest_anchors(compute_anchor_strengths(frames[1:-1]), PROBE_COUNT, MIN_PROBE_FRAMES)
    return embed_hum_windows(frames, anchors + 1, np.array([sample_tempo_ratio(rng) for _ in anchors]))


def train_centroids(codes: Int8Array, initial_centroids: Int8Array) -> Int8Array:
    """Cluster `codes`, shape (windows, dimensions), from `initial_centroids`. Return int8 centroids."""
    kmeans = KMeans(len(initial_centroids), init=initial_centroids, n_init=1, max_iter=KMEANS_ITERATIONS)
    return np.asarray(np.rint(kmeans.fit(codes.astype(np.float32)).cluster_centers_), np.int8)


def compute_spreads(codes: Int8Array, centroids: Int8Array) -> Int16Array:
    """Return each list's RMS coordinate distance between `codes` and `centroids`, times `SPREAD_STEPS`.

    Each list counts one extra code at the mean squared distance, so that an empty list has a spread too.
    """
    list_indices = assign_nearest_lists(to_simd_blocks(centroids), codes)
    squared_errors = ((codes.astype(np.float32) - centroids[list_indices]) ** 2).mean(axis=1)
    totals = np.bincount(list_indices, squared_errors, len(centroids))
    counts = np.bincount(list_indices, minlength=len(centroids))
    return np.asarray(
        np.rint(SPREAD_STEPS * np.sqrt((totals + squared_errors.mean()) / (counts + 1))), np.int16
    )


def run_step(corpora: Corpora, output_path: Path) -> None:
    """Train the codebook on `corpora`, and write it to the NPZ file `output_path`."""
    rng, scores = np.random.default_rng(0), load_pop_melodies(corpora)[:SONG_COUNT]
    segment, strengths = pack_lines(
        IndexedLine(0, 0, simulate_rendition(score, rng).line) for score in scores
    )
    song_embeddings = embed_song_windows(segment.frames, np.flatnonzero(strengths))
    hums = (
        to_frames(simulate_hum(score, sample_start_index(score, rng), rng).line.melody) for score in scores
    )
    hum_embeddings = np.concatenate([embed_probes(hum, rng) for hum in hums if len(hum.pitch)])
    codebook = Codebook(
        *compute_basis(song_embeddings, hum_embeddings), np.zeros(0, np.int8), np.zeros(0, np.int16)
    )
    codes = codebook.encode_songs(song_embeddings)
    centroids = train_centroids(codes, rng.permutation(codes)[:LIST_COUNT])
    codebook = codebook._replace(
        centroids=to_simd_blocks(centroids), spreads=compute_spreads(codes, centroids)
    )
    np.savez(output_path, **codebook._asdict())
