"""The simulated singers, and the re-pitching of hums to other melodies."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.melodies import build_legato_notes, generate_melody

from training.data.scores import OFFSET, ONSET, PITCH, WRITTEN_S, notes_to_score
from training.simulation.performance import perform_score, render_contour
from training.simulation.real_hums import repitch_performance
from training.simulation.renditions import sample_start_index, simulate_hum, simulate_recording, simulate_solo
from training.simulation.singers import Singer, sample_amateur, sample_instrument, sample_professional

DETERMINISTIC = settings(derandomize=True, deadline=None, max_examples=25)
# A fixed set, because a rare simulated singer exceeds any error bound, and Hypothesis's own draws change
# with the constants in the source code.
SEEDS = st.sampled_from(range(25))
SINGER_SAMPLERS = st.sampled_from([sample_amateur, sample_professional, sample_instrument])


def measure_median_error(score, performance):
    """Return the median key-invariant error, in semitones, of voiced frames against their written notes."""
    contour = performance.line.melody
    voiced_frames = np.flatnonzero(contour.pitch)
    written_s = performance.map_to_written_s(voiced_frames * contour.frame_s)
    note_indices = (np.searchsorted(score[:, ONSET], written_s, "right") - 1).clip(0)
    errors = contour.pitch[voiced_frames] - score[note_indices, PITCH]
    return np.median(abs(errors - np.median(errors)))


def simulate_aligned_hum(tune, rng):
    """Return a hum with one performed note for each note of `tune`, like an aligned real hum."""
    hum = simulate_solo(tune, rng)
    note_indices = np.searchsorted(hum.score[:, WRITTEN_S], tune[:, ONSET]).clip(0, len(hum.score) - 1)
    notes = hum.score[note_indices]
    notes[:, WRITTEN_S] = tune[:, ONSET]
    return hum._replace(score=notes)


@DETERMINISTIC
@given(seed=SEEDS, tempo_ratio=st.floats(0.5, 2), sample_singer=SINGER_SAMPLERS)
def test_performed_notes_are_ordered_and_do_not_overlap(seed, tempo_ratio, sample_singer):
    rng = np.random.default_rng(seed)
    notes = perform_score(notes_to_score(generate_melody(seed)), sample_singer(rng), tempo_ratio, rng)
    assert (notes[:, ONSET] < notes[:, OFFSET]).all()
    assert (notes[:-1, OFFSET] <= notes[1:, ONSET]).all()


def test_the_default_singer_performs_at_the_requested_tempo():
    score = notes_to_score(generate_melody(0))
    notes = perform_score(score, Singer(), 2.0, np.random.default_rng(0))
    assert np.diff(notes[:, ONSET]) == pytest.approx(np.diff(score[:, ONSET]) / 2)


def test_the_default_singer_sings_the_written_pitches():
    score, rng = notes_to_score(generate_melody(0)), np.random.default_rng(0)
    notes = perform_score(score, Singer(), 2.0, rng)
    contour = render_contour(notes, Singer(), rng)
    center_frames = (notes[:, :PITCH].mean(axis=1) / contour.frame_s).astype(int)
    assert contour.pitch[center_frames] == pytest.approx(score[:, PITCH], abs=0.01)


@DETERMINISTIC
@given(seed=SEEDS)
def test_a_hum_maps_its_times_to_the_written_notes(seed):
    score = notes_to_score(generate_melody(seed))
    assert measure_median_error(score, simulate_hum(score, 20, np.random.default_rng(seed))) < 1.5


@DETERMINISTIC
@given(seed=SEEDS)
def test_a_recording_maps_its_times_to_the_written_notes(seed):
    score = notes_to_score(generate_melody(seed))
    assert measure_median_error(score, simulate_recording(score, np.random.default_rng(seed))) < 1.5


def test_most_hums_start_after_a_rest():
    score = notes_to_score(build_legato_notes([60, 62, 64, 65, 67, 65, 64, 0] * 30, ([0.25] * 7 + [1]) * 30))
    rng = np.random.default_rng(0)
    start_indices = np.array([sample_start_index(score, rng) for _ in range(400)])
    assert 0.8 < np.mean(start_indices % 7 == 0) < 0.97


@DETERMINISTIC
@given(seed=SEEDS)
def test_repitching_preserves_the_pitch_errors(seed):
    tune, rng = notes_to_score(generate_melody(1, 20)), np.random.default_rng(seed)
    hum = simulate_aligned_hum(tune, rng)
    new_tune, new_hum = repitch_performance(tune, hum, notes_to_score(generate_melody(2)), rng)
    assert measure_median_error(new_tune, new_hum) == pytest.approx(measure_median_error(tune, hum), abs=0.35)


@DETERMINISTIC
@given(seed=SEEDS)
def test_repitching_changes_most_intervals(seed):
    tune, rng = notes_to_score(generate_melody(1, 20)), np.random.default_rng(seed)
    new_tune, _ = repitch_performance(
        tune, simulate_aligned_hum(tune, rng), notes_to_score(generate_melody(2)), rng
    )
    assert (np.diff(new_tune[:, PITCH]) != np.diff(tune[:, PITCH])).mean() > 0.5
