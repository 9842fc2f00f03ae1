import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.melodies import build_legato_notes, build_live_segment, generate_melody

from humdex.audio.synthesis import synthesize_hum
from humdex.index.frames import MAX_REST_FRAMES, to_frames
from humdex.index.haar import compute_prefix_sums, fill_haar_vector
from humdex.index.kd_tree import build_tree, find_nearest_slots
from humdex.match.seeds import select_lowest_indices
from humdex.pitch.hum import HUM_RATE_HZ, track_hum

seeded = settings(derandomize=True, deadline=None, max_examples=30)
seeds = st.integers(0, 10**6)


def compute_haar_vector(pitch, size):
    vector = np.empty(size, np.float32)
    fill_haar_vector(compute_prefix_sums(pitch.astype(np.float32)), 0.0, float(len(pitch)), vector)
    return vector


@seeded
@given(seed=seeds, key=st.integers(-24, 24), stretch=st.integers(1, 3))
def test_a_haar_vector_is_invariant_to_key_and_tempo(seed, key, stretch):
    pitch = np.random.default_rng(seed).uniform(50, 70, 45)
    assert compute_haar_vector(np.repeat(pitch, stretch) + key, 31) == pytest.approx(
        compute_haar_vector(pitch, 31), abs=1e-3
    )


@seeded
@given(seed=seeds, bins=st.sampled_from([8, 32]))
def test_the_haar_distance_equals_the_distance_of_mean_removed_bin_averages(seed, bins):
    a, b = np.random.default_rng(seed).uniform(50, 70, (2, 64))
    expected = (a - b).reshape(bins, -1).mean(axis=1).std()
    assert np.linalg.norm(
        compute_haar_vector(a, bins - 1) - compute_haar_vector(b, bins - 1)
    ) == pytest.approx(expected, rel=1e-3)


@seeded
@given(seed=seeds, count=st.sampled_from([0, 1, 15, 256, 257, 3000]), spread=st.sampled_from([1, 10]))
def test_the_tree_finds_the_nearest_points_within_the_scale_range(seed, count, spread):
    random = np.random.default_rng(seed)
    points = random.integers(-spread, spread + 1, (count, 8)).astype(np.int8)
    points[:, 7] = random.integers(0, 12, count)
    query = random.integers(-spread, spread + 1, 7)
    splits, blocks, ids = build_tree(points.copy(), np.arange(count, dtype=np.uint32))
    nearest = ids[find_nearest_slots(splits, blocks, query, 2, 9, 20, 10 * count)]
    distances = ((points[:, :7] - query) ** 2).sum(axis=1) // 4
    eligible = (points[:, 7] >= 2) & (points[:, 7] <= 9)
    assert len(set(nearest)) == len(nearest)
    assert eligible[nearest].all()
    assert sorted(distances[nearest]) == sorted(distances[eligible])[:20]


def test_a_low_scan_limit_still_finds_a_stored_point():
    points = np.random.default_rng(0).integers(-60, 60, (50_000, 8)).astype(np.int8)
    points[:, 7] = 0
    splits, blocks, ids = build_tree(points.copy(), np.arange(len(points), dtype=np.uint32))
    for point_id in range(0, len(points), 997):
        assert (
            point_id
            in ids[find_nearest_slots(splits, blocks, points[point_id, :7].astype(np.int64), 0, 0, 3, 2000)]
        )


@seeded
@given(costs=st.lists(st.integers(0, 500), max_size=80), count=st.integers(1, 40))
def test_select_lowest_indices_returns_the_lowest_costs(costs, count):
    costs = np.array(costs, np.float32)
    assert sorted(costs[select_lowest_indices(costs, count)]) == sorted(costs)[:count]


def test_a_long_rest_is_shortened_and_holds_the_last_pitch():
    frames = to_frames(build_legato_notes([0, 60, 0, 64], [3.2, 0.64, 6.4, 0.64]))
    assert frames.pitch.tolist() == [60] * (10 + MAX_REST_FRAMES) + [64] * 10
    assert frames.source_frame[[0, -10]].tolist() == [50, 160]


@pytest.fixture(scope="module")
def verse_segments():
    """A segment of one verse played four times, and a segment of the same length without repeats."""
    verse = generate_melody(3, 60)
    durations_s = (verse.offset_s - verse.onset_s).tolist()
    repeated = build_live_segment([build_legato_notes([*verse.pitch] * 4, durations_s * 4)]).segment
    unrepeated = build_live_segment(
        [build_legato_notes(generate_melody(4, 240).pitch, durations_s * 4)]
    ).segment
    return repeated, unrepeated


def test_the_repeats_of_a_verse_are_counted(verse_segments):
    repeated, unrepeated = verse_segments
    assert (repeated.times_heard[2], np.median(unrepeated.times_heard)) == (4, 1)


def test_a_repeated_verse_is_indexed_once(verse_segments):
    repeated, unrepeated = verse_segments
    assert len(repeated.vector_starts) < 0.5 * len(unrepeated.vector_starts)


def test_the_note_model_detects_the_onsets_of_repeated_pitches():
    tune = build_legato_notes([60, 60, 60, 64, 64, 62, 62, 60], [0.512] * 8)
    onset = to_frames(track_hum(synthesize_hum(tune, seconds=4, rate_hz=HUM_RATE_HZ))).onset
    assert all(
        onset[frame - 1 : frame + 2].sum() > 0.5 > onset[frame + 3 : frame + 7].sum()
        for frame in range(8, 56, 8)
    )
