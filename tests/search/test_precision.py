"""The fixed-point kernels against plain floating-point references."""

import numba
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.melodies import generate_melody
from support.reference_implementations import (
    QuantizedLine,
    compute_reference_dtw_cost,
    compute_reference_features,
)

from humdex.index.frames import FRAME_S, Frames, to_frames
from humdex.index.haar import compute_prefix_sums
from humdex.index.segment import IndexedLine, build_segment
from humdex.match.candidates import recenter_seeds, score_candidates
from humdex.match.dtw import compute_dtw_costs, compute_dtw_paths
from humdex.match.pruning import get_band_frames, load_matchers
from humdex.match.scorer_features import LEAD_IN_FRAMES, ScorerFeatures, compute_scorer_features
from humdex.match.wavelet_seeds import compute_haar_distances
from humdex.melody.line import Line, Notes, SourceType
from humdex.runtime import simd

seeded = settings(derandomize=True, deadline=None, max_examples=20)
random_seeds = st.integers(0, 10**6)
vectors = st.lists(st.integers(-32768, 32767), min_size=simd.LANES, max_size=simd.LANES)
MAX_HUM_FRAMES = 937


@numba.njit
def apply_simd_operations(rows, scalar):
    a, b, out = simd.load(rows, 0), simd.load(rows, 1), np.empty((11, simd.LANES), np.int16)
    results = (
        *(a + b, a - b, a * b, a & b, a >> 3, a + scalar),
        *(simd.minimum(a, b), simd.maximum(a, scalar), simd.absolute(a), simd.multiply_high(a, b)),
        simd.where_less(a, b, simd.broadcast(scalar), a),
    )
    for row, result in enumerate(results):
        simd.store(out, row, result)
    return out, simd.mask_below(a, scalar)


@settings(seeded, max_examples=100)
@given(a=vectors, b=vectors, scalar=st.integers(-32768, 32767), dtype=st.sampled_from([np.int16, np.int8]))
@example(a=[32767, -32768] * 8, b=[32767] * 8 + [-32768] * 8, scalar=-32768, dtype=np.int16)
def test_simd_operations_match_scalar_integer_arithmetic(a, b, scalar, dtype):
    rows = np.array([a, b]).astype(dtype)
    a, b = rows.astype(np.int64)
    expected = [
        *((a + b).clip(-32768, 32767), a - b, a * b, a & b, a // 8, (a + scalar).clip(-32768, 32767)),
        *(np.minimum(a, b), np.maximum(a, scalar), abs(a), a * b // 65536, np.where(a < b, scalar, a)),
    ]
    results, mask = apply_simd_operations(rows, scalar)
    assert results.tolist() == np.array(expected).astype(np.int16).tolist()
    assert mask == sum(1 << lane for lane in np.flatnonzero(a < scalar).tolist())


def make_alignment_case(seed, frame_count, kind, origin=SourceType.WRITTEN):
    """Return a segment, its song (with rests), a hum, and a seed that may overrun either end of the song."""
    random = np.random.default_rng(seed)
    tune = generate_melody(seed, 30 + frame_count // 4)
    pitch = 60 + (tune.pitch - 63) * (3.5 if kind == "wide" else 1)
    tune = Notes(tune.onset_s, tune.offset_s - (random.random(len(pitch)) < 0.2) * np.float32(0.15), pitch)
    segment, song = build_segment([IndexedLine(0, 0, Line(tune, origin))]), to_frames(tune)
    start, step = random.uniform(-5, len(song.pitch) - frame_count * 0.9), random.uniform(0.6, 1.6)
    song_frames = (
        start + (np.arange(frame_count) + 0.5) * step + random.normal(0, 0.3, frame_count).cumsum() / 3
    ).astype(int)
    onset = np.diff(np.cumsum(song.onset).take(song_frames, mode="clip"), prepend=0).clip(0, 1)
    hum_pitch = (
        song.pitch.take(song_frames, mode="clip")
        + random.uniform(-20, 20)
        + random.normal(0, 0.3, frame_count)
    )
    voicing, trust = song.voicing.take(song_frames, mode="clip"), random.random(frame_count)
    if kind == "random":  # Random pitches over five octaves, with a certain onset in every frame.
        hum_pitch, onset, voicing, trust = random.uniform(30, 90, frame_count), *np.ones((3, frame_count))
    hum = Frames(*np.array([hum_pitch, voicing, onset, trust], np.float32), np.arange(frame_count))
    return segment, QuantizedLine(song, origin), hum, np.array([[0, start + 1, step]])


HUM_CASES = {
    "seed": random_seeds,
    "frame_count": st.integers(16, 200),
    "kind": st.sampled_from(["realistic", "wide", "random"]),
}


def add_max_length_examples(**others):
    def decorate(test):
        for kind in ("realistic", "wide", "random"):
            test = example(seed=1, frame_count=MAX_HUM_FRAMES, kind=kind, **others)(test)
        return test

    return decorate


@seeded
@given(**HUM_CASES, origin=st.sampled_from([SourceType.WRITTEN, SourceType.MIX]))
@add_max_length_examples(origin=SourceType.WRITTEN)
def test_fixed_point_dtw_matches_floating_point_dtw(seed, frame_count, kind, origin):
    segment, song, hum, alignment_seeds = make_alignment_case(seed, frame_count, kind, origin)
    costs, band = load_matchers()[origin == SourceType.MIX].costs, get_band_frames(hum)
    expected = compute_reference_dtw_cost(
        song, hum, alignment_seeds[0, 1] - 1, alignment_seeds[0, 2], costs, band
    )
    actual = compute_dtw_costs(segment, alignment_seeds.repeat(17, axis=0), hum, costs=costs, band=band)
    assert len(set(actual.tolist())) == 1
    # Products are rounded down, to a unit that grows with the hum so that the total fits.
    unit = 1 / 256 / min(0.49, 24 / frame_count)
    # With random pitches, rounding decides near ties, and each path has a different transposition.
    tolerance = 0.02 * expected if kind == "random" else 0.005
    assert -unit - tolerance <= actual[0] - expected <= tolerance


@seeded
@given(**HUM_CASES)
@add_max_length_examples()
def test_a_path_obeys_the_slope_constraint(seed, frame_count, kind):
    segment, _, hum, alignment_seeds = make_alignment_case(seed, frame_count, kind)
    costs = load_matchers().clear.costs
    _, paths = compute_dtw_paths(segment, alignment_seeds, hum, costs=costs, band=get_band_frames(hum))
    advances = np.rint(np.diff(paths[0]) / alignment_seeds[0, 2])
    assert set(advances) <= {0, 1, 2}
    assert not ((advances[1:] == 0) & (advances[:-1] == 0)).any()


@seeded
@given(**HUM_CASES)
@add_max_length_examples()
def test_scorer_features_match_the_reference_implementation(seed, frame_count, kind):
    segment, song, hum, alignment_seeds = make_alignment_case(seed, frame_count, kind)
    costs = load_matchers().clear.costs
    _, paths = compute_dtw_paths(segment, alignment_seeds, hum, costs=costs, band=get_band_frames(hum))
    (features,), (key_offset,) = compute_scorer_features(segment, np.zeros(1, np.int64), paths, hum)
    expected_key_offset, expected = compute_reference_features(song, hum, paths[0] - 1)
    assert key_offset == pytest.approx(expected_key_offset, abs=2e-3)
    lead_in, hummed, padding = np.split(features, [LEAD_IN_FRAMES, LEAD_IN_FRAMES + frame_count])
    for name, column in ScorerFeatures(*hummed.T)._asdict().items():
        assert column == pytest.approx(expected[name].astype(float), abs=5e-3), name
    assert not padding.any()
    assert not ScorerFeatures(*lead_in.T).is_hummed.any()


@seeded
@given(**HUM_CASES)
def test_an_alignments_times_match_its_path(seed, frame_count, kind):
    segment, song, hum, alignment_seeds = make_alignment_case(seed, frame_count, kind)
    costs = load_matchers().clear.costs
    recentered = recenter_seeds(segment, alignment_seeds, hum, costs)
    _, (path,) = compute_dtw_paths(segment, recentered, hum, costs=costs, band=get_band_frames(hum))
    (path_s,) = score_candidates(segment, alignment_seeds, hum, costs).path_s
    assert path_s == pytest.approx((path - 1).clip(0, len(song.pitch) - 0.5) * FRAME_S, abs=1e-3)


@seeded
@given(**HUM_CASES)
def test_the_haar_distance_matches_the_distance_of_bin_averages(seed, frame_count, kind):
    segment, song, hum, alignment_seeds = make_alignment_case(seed, frame_count, kind)
    _, start, step = alignment_seeds[0]
    # Pitch is a step function, so the mean of many points is its mean over a bin.
    positions = (np.arange(32 * 500) + 0.5) / (32 * 500) * frame_count
    differences = hum.pitch[positions.astype(int)] - song.pitch.take(
        np.floor(start - 1 + positions * step).astype(int), mode="clip"
    )
    [distance] = compute_haar_distances(
        segment, alignment_seeds, compute_prefix_sums(hum.pitch), 0.0, float(frame_count)
    )
    assert distance == pytest.approx(differences.reshape(32, -1).mean(axis=1).std(), abs=0.02)
