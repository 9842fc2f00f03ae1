"""Storing and indexing the melody network's notes."""

import numpy as np
from support.melodies import build_legato_notes

from humdex.index.frames import FRAME_S, to_frames
from humdex.melody.codec import decode_melody, encode_melody
from humdex.melody.line import TranscribedContour

CONTOUR_FRAME_S = 0.016
NOTES = build_legato_notes([60, 60, 64, 62], [8 * FRAME_S] * 4)


def build_transcription():
    """Return `NOTES` as the network would give them, with an f0 that has a wide vibrato."""
    contour = NOTES.to_contour(CONTOUR_FRAME_S)
    onset = np.zeros_like(contour.pitch)
    onset[np.rint(NOTES.onset_s / CONTOUR_FRAME_S).astype(int)] = 0.75
    f0 = np.where(contour.pitch > 0, contour.pitch + np.sin(np.arange(len(onset)) / 2), 0).astype(np.float32)
    return TranscribedContour(f0, contour.level_db, CONTOUR_FRAME_S, contour.pitch, onset)


def test_a_transcription_survives_encoding():
    transcription = build_transcription()
    decoded = decode_melody(encode_melody(transcription))
    for field in ("pitch", "level_db", "note_pitch", "onset"):
        np.testing.assert_allclose(getattr(decoded, field), getattr(transcription, field), atol=0.01)


def test_frames_take_the_pitch_of_the_notes_and_not_the_f0():
    np.testing.assert_allclose(to_frames(build_transcription()).pitch, to_frames(NOTES).pitch)


def test_frames_have_the_onsets_of_written_notes_including_repeated_ones():
    np.testing.assert_allclose(to_frames(build_transcription()).onset, 0.75 * to_frames(NOTES).onset)
