"""Reading karaoke charts, and aligning them with an excerpt of a recording."""

import numpy as np
import pytest
from support.melodies import generate_melody

from humdex.melody.line import MIN_HARMONIC_PITCH, slice_contour
from humdex.pitch.network_input import BINS_PER_SEMITONE, PITCH_BINS
from humdex.pitch.swiftf0 import NEURAL_FRAME_S
from training.data.chart_alignment import align_chart
from training.data.charts import read_chart


def build_chart(seed):
    notes = generate_melody(seed)
    return np.column_stack([notes.onset_s, notes.offset_s, notes.pitch])


def build_excerpt_pitch(seed, start_s, transpose):
    pitch = slice_contour(generate_melody(seed).to_contour(NEURAL_FRAME_S), start_s, 15).pitch
    return np.where(pitch > 0, pitch + transpose, 0)


def encode_note_track(pitch):
    """Return the network output that is certain of each frame's `pitch`, or of silence where that is 0."""
    columns = np.where(pitch > 0, 1 + np.rint((pitch - MIN_HARMONIC_PITCH) * BINS_PER_SEMITONE), 0)
    return np.eye(1 + PITCH_BINS, dtype=np.float32)[columns.astype(int)]


def test_chart_ticks_are_converted_to_seconds_and_rapped_notes_have_no_pitch(tmp_path):
    (tmp_path / "chart.txt").write_text("#BPM:187,5\n: 0 5 2 la\n- 8\nR 10 5 0 la\n* 25 10 -3 la\nE\n")
    expected_notes = [[0, 0.4, 62], [0.8, 1.2, np.nan], [2, 2.8, 57]]
    np.testing.assert_allclose(read_chart(tmp_path / "chart.txt"), expected_notes, atol=1e-5)


@pytest.mark.parametrize(("start_s", "transpose"), [(0, 0), (8, -5), (20, 13.5)])
def test_alignment_recovers_the_lag_the_key_and_the_octave(start_s, transpose):
    pitch = build_excerpt_pitch(0, start_s, transpose)
    alignment = align_chart(build_chart(0), encode_note_track(pitch))
    assert np.mean(abs(alignment.pitch - pitch)[pitch > 0] < 0.1) > 0.9


def test_aligned_onsets_are_at_the_pitch_changes_of_the_excerpt():
    pitch = build_excerpt_pitch(0, 8, 0)
    onset_frames = np.flatnonzero(align_chart(build_chart(0), encode_note_track(pitch)).onset)
    change_frames = 1 + np.flatnonzero((np.diff(pitch) != 0) & (pitch[1:] > 0))
    assert abs(change_frames[:, None] - onset_frames).min(axis=1).max() <= 3


def test_the_chart_of_another_song_is_rejected():
    assert align_chart(build_chart(1), encode_note_track(build_excerpt_pitch(0, 8, 0))) is None
