"""Anchors, embeddings, their inverted file, and the selection of candidates."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.melodies import build_legato_notes, build_live_segment, generate_melody

from humdex.index.anchors import compute_anchor_strengths, select_strongest_anchors
from humdex.index.codebook import PRODUCT_PER_LOG_ODDS, load_codebook, to_simd_blocks
from humdex.index.embeddings import DIMENSIONS, build_window_inputs, embed_hum_windows, embed_song_windows
from humdex.index.frames import FRAME_S, to_frames
from humdex.index.inverted_file import (
    assign_nearest_lists,
    group_into_lists,
    scan_inverted_lists,
    select_top_indices,
)
from humdex.index.segment import pack_hum
from humdex.match.embedding_seeds import build_probes, find_embedding_seeds
from humdex.match.pruning import MAX_CANDIDATES_PER_SONG, select_candidates
from humdex.match.seeds import LINE, START, STEP, deduplicate_seeds
from humdex.melody.line import Notes

seeded = settings(derandomize=True, deadline=None, max_examples=20)
random_seeds = st.integers(0, 10**6)


def make_random_codes(random, count):
    return random.normal(0, 26, (count, DIMENSIONS)).astype(np.int8)


@pytest.fixture
def strengths():
    """The anchor strengths of a tune with a note every 8 frames, and a rest in place of the fourth."""
    tune = build_legato_notes([60, 60, 64, 0, 62, 62, 61, 60], [0.512] * 8)
    return compute_anchor_strengths(pack_hum(to_frames(tune))[1:-1])


def test_each_onset_is_an_anchor(strengths):
    assert np.flatnonzero(strengths).tolist() == [0, 8, 16, 32, 40, 48, 56]


def test_an_onset_after_a_rest_is_the_strongest_after_the_first(strengths):
    assert select_strongest_anchors(strengths, 3, 10).tolist() == [0, 32, 16]


@seeded
@given(seed=random_seeds, key=st.integers(-20, 20))
def test_window_inputs_are_invariant_to_key_and_adjacent_lines(seed, key):
    tune = generate_melody(seed, 14)
    transposed = Notes(tune.onset_s, tune.offset_s, tune.pitch + key)
    single_line, three_lines = (
        build_live_segment([tune]).segment,
        build_live_segment([generate_melody(1), transposed, generate_melody(2)]).segment,
    )
    frames = np.arange(len(single_line.frames) - 2)
    expected = build_window_inputs(single_line.frames, frames + 1, np.ones(len(frames)))
    assert build_window_inputs(
        three_lines.frames, frames + three_lines.line_starts[1], np.ones(len(frames))
    ) == pytest.approx(expected)


@seeded
@given(seed=random_seeds, step=st.floats(0.5, 2))
def test_the_product_of_codes_approximates_the_product_of_embeddings(seed, step):
    frames, anchors = build_live_segment([generate_melody(seed, 40)]).segment.frames, np.arange(1, 200, 3)
    songs, hums = (
        embed_song_windows(frames, anchors),
        embed_hum_windows(frames, anchors, np.full(len(anchors), step)),
    )
    probes, offsets = load_codebook().encode_probes(hums)
    codes = load_codebook().encode_songs(songs).astype(int)
    errors = (codes @ probes.T + offsets) / PRODUCT_PER_LOG_ODDS - songs @ hums.T
    assert errors.std() < 0.3
    is_unclipped = (abs(codes) < 127).all(axis=1)  # About one vector in 700 does not fit a byte.
    rounding = (abs(codes).sum(axis=1)[:, None] + abs(probes).sum(axis=1)) / 2 / PRODUCT_PER_LOG_ODDS
    assert (abs(errors) < rounding)[is_unclipped].all()


@seeded
@given(seed=random_seeds)
def test_a_code_is_assigned_to_its_nearest_centroid(seed):
    centroids, codes = (make_random_codes(np.random.default_rng(seed + count), count) for count in (64, 50))
    distances = np.linalg.norm(codes[:, None].astype(int) - centroids, axis=2)
    assigned_distances = distances[np.arange(50), assign_nearest_lists(to_simd_blocks(centroids), codes)]
    assert assigned_distances == pytest.approx(distances.min(axis=1), rel=0.03)


@seeded
@given(seed=random_seeds, count=st.sampled_from([0, 1, 16, 17, 5000]))
def test_scanning_every_list_returns_the_highest_products_without_duplicates(seed, count):
    random = np.random.default_rng(seed)
    vectors, probes = make_random_codes(random, count), (make_random_codes(random, 3) // 2).astype(np.int16)
    offsets = np.array([0, -500, 500], np.int16)
    first_slots, blocks, ids = group_into_lists(
        vectors, np.arange(count, dtype=np.uint32), load_codebook().centroids
    )
    pairs = np.arange(3 * (len(first_slots) - 1))
    probe_indices, slots, products = scan_inverted_lists(first_slots, blocks, probes, offsets, pairs, 60)
    expected = vectors.astype(int) @ probes.T + offsets
    assert products.tolist() == expected[ids[slots], probe_indices].tolist()
    assert len({*zip(probe_indices.tolist(), slots.tolist(), strict=True)}) == len(slots) >= min(count, 8)
    assert sorted(products, reverse=True) == sorted(expected.ravel(), reverse=True)[: len(products)]


def test_a_product_is_exact_though_its_partial_sums_overflow():
    codes = np.repeat([[-120, 120]], DIMENSIONS // 2, axis=1).astype(np.int8)
    first_slots, blocks, _ = group_into_lists(codes, np.zeros(1, np.uint32), load_codebook().centroids)
    probes, pairs = np.full((1, DIMENSIONS), 100, np.int16), np.arange(len(first_slots) - 1)
    assert scan_inverted_lists(first_slots, blocks, probes, np.array([7], np.int16), pairs, 60)[
        2
    ].tolist() == [7]


@seeded
@given(seed=random_seeds, count=st.integers(100, 5000))
def test_select_top_indices_returns_about_the_requested_count(seed, count):
    values = np.random.default_rng(seed).normal(0, 4000, 160_000).astype(np.int16)
    selected = select_top_indices(values, count)
    assert 0.6 * count < len(selected) < 1.6 * count
    assert values[selected].min() > np.delete(values, selected).max()


def test_many_ties_do_not_exclude_a_higher_value():
    values = np.zeros(16_000, np.int16)
    values[-1] = 5000
    assert len(values) - 1 in select_top_indices(values, 100)


@pytest.mark.parametrize("tempo", [0.55, 1, 1.8])
def test_scanning_a_third_of_the_lists_seeds_the_hummed_passage(tempo):
    tunes = [generate_melody(seed) for seed in range(150)]
    live, passage = build_live_segment(tunes), slice(40, 58)
    onset_s, offset_s = (
        (times_s[passage] - tunes[7].onset_s[40]) / tempo for times_s in (tunes[7].onset_s, tunes[7].offset_s)
    )
    hum = to_frames(Notes(onset_s, offset_s, tunes[7].pitch[passage] - 5))
    alignment_seeds, _ = find_embedding_seeds(live, hum, build_probes(hum, probe_count=2, list_share=0.3), 50)
    starts_s = (alignment_seeds[:, START] - live.segment.line_starts[7]) * FRAME_S
    is_at_passage = (alignment_seeds[:, LINE] == 7) & (abs(starts_s - tunes[7].onset_s[40]) < 0.5)
    assert len(alignment_seeds) < 200
    assert (abs(alignment_seeds[is_at_passage, STEP] / tempo - 1) < 0.1).any()


def test_deduplication_retains_the_best_of_similar_seeds():
    alignment_seeds = np.array([[0, 100, 1], [0, 101, 1.01], [0, 300, 1], [1, 100, 1]])
    assert sorted(deduplicate_seeds(alignment_seeds, np.array([1, 2, 0, 0], np.float32), 72)) == [1, 2, 3]


SELECTION_CASES = {
    "seed": random_seeds,
    "candidate_count": st.integers(0, 30),
    "song_count": st.integers(1, 12),
}


def select_random_candidates(seed, candidate_count, song_count):
    """Return the song keys, centers and scores of 2,000 random seeds, and the selected indices."""
    random = np.random.default_rng(seed)
    keys, centers = random.geometric(0.6, 2000), random.uniform(0, 400, 2000)
    scores = (random.normal(size=2000) - 5 * keys).astype(np.float32)
    return keys, centers, scores, select_candidates(keys, keys, centers, scores, candidate_count, song_count)


@seeded
@given(**SELECTION_CASES)
def test_candidates_are_in_descending_score_order(seed, candidate_count, song_count):
    _, _, scores, best = select_random_candidates(seed, candidate_count, song_count)
    assert best[0] == scores.argmax()
    assert (np.diff(scores[best]) <= 0).all()


@seeded
@given(**SELECTION_CASES)
def test_candidates_cover_the_requested_song_count(seed, candidate_count, song_count):
    keys, _, _, best = select_random_candidates(seed, candidate_count, song_count)
    assert len(set(keys[best])) >= min(song_count, len(set(keys)))


@seeded
@given(**SELECTION_CASES)
def test_a_song_has_a_limited_number_of_candidates(seed, candidate_count, song_count):
    keys, _, _, best = select_random_candidates(seed, candidate_count, song_count)
    assert np.bincount(keys[best]).max() <= MAX_CANDIDATES_PER_SONG


@seeded
@given(**SELECTION_CASES)
def test_candidates_in_one_line_are_a_second_apart(seed, candidate_count, song_count):
    keys, centers, _, best = select_random_candidates(seed, candidate_count, song_count)
    assert all((np.diff(np.sort(centers[best][keys[best] == key])) >= 16).all() for key in keys[best])
