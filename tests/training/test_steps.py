"""The parts of the training steps that need neither corpora nor PyTorch."""

import json

import numpy as np
import pytest
import symusic
from support.melodies import build_legato_notes, generate_melody

from humdex.audio.synthesis import synthesize_hum
from humdex.index.frames import to_frames
from humdex.match.calibration import compute_log_probabilities
from humdex.melody.line import Line, SourceType
from humdex.notation.prominence import load_prominence_weights
from humdex.pitch.hum import HUM_RATE_HZ, track_hum
from humdex.pitch.note_model import CORRECTION, ONSET, RELIABILITY
from training.data.corpora import Corpora
from training.simulation.initial_alignment import INITIAL_MATCHERS
from training.simulation.trials import Trial, build_library
from training.steps import prominence
from training.steps.calibration import SONG_COUNT, CalibrationExample, generate_examples, train_calibration
from training.steps.codebook import train_centroids
from training.steps.dtw_costs import build_shortlist, optimize_matcher, run_coordinate_search
from training.steps.note_model import label_hum

TUNES = [generate_melody(seed, 40) for seed in range(12)]


def track_synthetic_hum(tune, **hum_options):
    return track_hum(synthesize_hum(tune, transpose=-5, rate_hz=HUM_RATE_HZ, **hum_options))


@pytest.fixture(scope="module")
def trials():
    """One trial per tune. The library's lines cycle through the origins."""
    library = build_library(
        (song_key, Line(tune, SourceType(song_key % 3))) for song_key, tune in enumerate(TUNES)
    )
    return [
        Trial(library, to_frames(track_synthetic_hum(tune, start_s=2)), [song_key])
        for song_key, tune in enumerate(TUNES)
    ]


def test_a_trial_gives_calibration_examples_for_both_passes_with_and_without_its_song(trials):
    assert [example.correct_index for example in generate_examples(trials[0])] == [0, SONG_COUNT] * 2


def test_removing_the_correct_song_ranks_the_second_song_first(trials):
    with_song, without_song, *_ = generate_examples(trials[0])
    assert with_song.scores[1] == without_song.scores[0]


@pytest.fixture(scope="module")
def calibration():
    """Trained on answers drawn with an inverse temperature of 0.5 and a "no match" log-odds of 1.5."""
    rng, examples = np.random.default_rng(0), []
    for scores in rng.normal(-4, 4, (3000, SONG_COUNT)):
        correct_index = np.argmax(np.append(scores / 2, 1.5) + rng.gumbel(size=len(scores) + 1))
        examples.append(CalibrationExample(scores, np.ones(1), correct_index, 1.0))
    return train_calibration(examples)


def test_calibration_recovers_known_parameters(calibration):
    assert np.ravel(calibration) == pytest.approx([np.log(0.5), 1.5], abs=0.12)


def test_calibrated_probabilities_sum_to_one(calibration):
    scores = np.random.default_rng(0).normal(-4, 4, SONG_COUNT)
    assert np.exp(compute_log_probabilities(scores, np.ones(1), calibration)).sum() == pytest.approx(1)


def test_coordinate_search_accepts_only_improvements_within_the_upper_bounds():
    def compute_objective(parameters):
        return parameters["glide_weight"] - abs(parameters["stay"] - 0.5)

    initial_parameters = {"stay": 2.0, "skip": 1.0, "glide_weight": 0.7}
    expected = initial_parameters | {"stay": 1.0, "glide_weight": 1}
    assert run_coordinate_search(compute_objective, initial_parameters, 2) == expected


@pytest.fixture(scope="module")
def shortlists(trials):
    return [build_shortlist(trial, INITIAL_MATCHERS.clear) for trial in trials]


@pytest.fixture(scope="module")
def matcher(trials):
    return optimize_matcher(trials, INITIAL_MATCHERS.clear, 1.5)


def test_trained_costs_rank_the_correct_song_first(shortlists, matcher):
    assert all(shortlist.is_correct[shortlist.compute_scores(matcher).argmax()] for shortlist in shortlists)


def test_typical_cost_is_the_median_cost_of_the_correct_songs(shortlists, matcher):
    costs = [shortlist.compute_correct_cost(*matcher) for shortlist in shortlists]
    assert sum(cost < matcher.weights.typical_cost for cost in costs) == 6


def test_centroids_converge_to_the_rounded_cluster_means():
    codes = np.array([[-101, 10], [-100, 12], [-100, 14], [125, -3], [127, -3], [127, -2]], np.int8)
    expected = np.array([[-100, 12], [126, -3]], np.int8)
    np.testing.assert_array_equal(train_centroids(codes, codes[:2]), expected, strict=True)


def test_a_hum_is_labelled_with_the_notes_of_its_tune():
    _, targets = label_hum(track_synthetic_hum(TUNES[0]), Line(TUNES[0], SourceType.WRITTEN), None)
    assert targets[:, ONSET].sum() == pytest.approx(np.count_nonzero(TUNES[0].onset_s < 5), abs=1)
    assert np.median(abs(targets[:, CORRECTION])) < 0.3
    assert targets[:, RELIABILITY].mean() > 0.8


def test_a_hum_of_another_tune_gets_no_labels():
    other_tune = Line(build_legato_notes([50, 70, 60] * 20, [0.2] * 60), SourceType.WRITTEN)
    _, targets = label_hum(track_synthetic_hum(TUNES[0]), other_tune, None)
    assert len(targets) == 0


def test_the_conditional_logit_recovers_known_weights():
    rng, expected_weights = np.random.default_rng(0), np.array([1.5, -1.0, 0.0])
    examples = []
    for feature_matrix in rng.normal(size=(200, 6, 3)):
        utility = feature_matrix @ expected_weights + rng.gumbel(size=6)
        line_features = [dict(zip("abc", row, strict=True)) for row in feature_matrix]
        examples.append(prominence.ProminenceExample("", line_features, utility == utility.max()))
    assert prominence.train_weights(examples) == pytest.approx(expected_weights, abs=0.3)


@pytest.fixture(scope="module")
def prominence_weights(tmp_path_factory):
    """Trained on one invalid MIDI file, and six with a named melody and a bass two octaves below it."""
    directory = tmp_path_factory.mktemp("corpora")
    (directory / "pop/midi").mkdir(parents=True)
    (directory / "pop/midi/invalid.mid").write_bytes(b"MThd")
    for index, tune in enumerate(TUNES[:6]):
        score = symusic.Score(960, ttype="second")
        for name, program, shift in (("Bass", 33, -24), ("Melody", 0, 0)):
            score.tracks.append(symusic.Track(name, program, ttype="second"))
            for onset_s, pitch in zip(tune.onset_s, tune.pitch, strict=True):
                score.tracks[-1].notes.append(symusic.Note(onset_s, 0.1, int(pitch) + shift, 90, "second"))
        score.dump_midi(directory / f"pop/midi/Band {index} - Song.mid")
    prominence.run_step(Corpora(directory, directory), directory / "weights.json")
    return json.loads((directory / "weights.json").read_text())


def test_the_prominence_step_writes_the_features_that_the_engine_reads(prominence_weights):
    assert list(prominence_weights) == list(load_prominence_weights())


def test_prominence_weights_penalize_only_the_features_that_distinguish_the_bass(prominence_weights):
    assert max(prominence_weights["low"], prominence_weights["bass"]) < 0
    assert prominence_weights["velocity"] == 0
