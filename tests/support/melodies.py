"""Synthetic melodies, and in-memory index segments of them."""

import numpy as np

from humdex.index.segment import IndexedLine, LiveSegment, build_segment
from humdex.melody.line import Line, Notes, SourceType


def build_legato_notes(pitches, durations_s):
    """Return `Notes` without gaps from MIDI `pitches` and `durations_s`. A pitch of 0 is a rest."""
    pitches, ends_s = np.array(pitches, np.float32), np.cumsum(durations_s).astype(np.float32)
    onsets_s = np.append(np.float32(0), ends_s[:-1])
    return Notes(onsets_s[pitches > 0], ends_s[pitches > 0], pitches[pitches > 0])


def generate_melody(seed, note_count=120):
    """Return `Notes` that follow a random walk on the C major scale, reflected at G3 and B4."""
    rng = np.random.default_rng(seed)
    scale = [55, 57, 59, 60, 62, 64, 65, 67, 69, 71]
    degrees = np.abs((4 + np.cumsum(rng.integers(-3, 4, note_count)) + 9) % 18 - 9)
    return build_legato_notes(np.take(scale, degrees), rng.choice([0.25, 0.25, 0.5, 0.5, 0.75], note_count))


def build_live_segment(tunes, first_key=0):
    """Return a segment with one song for each of `tunes`. Song and line keys count from `first_key`."""
    lines = [
        IndexedLine(key, key, Line(tune, SourceType.WRITTEN)) for key, tune in enumerate(tunes, first_key)
    ]
    return LiveSegment(build_segment(lines), np.ones(len(lines), bool))
