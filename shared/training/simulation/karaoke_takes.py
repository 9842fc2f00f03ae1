"""Karaoke takes: a real singer's isolated voice, its notes, and the line extracted from the mix."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from humdex.index.anchors import compute_anchor_strengths
from humdex.index.frames import FRAME_S, to_frames
from humdex.index.segment import pack_hum
from humdex.melody.line import Contour, Line, SourceType
from humdex.pitch.hum import track_hum
from humdex.pitch.recording import track_recording
from humdex.pitch.swiftf0 import NEURAL_RATE_HZ
from training.data.corpora import Corpora
from training.data.readers import read_samples
from training.data.scores import Score
from training.simulation.renditions import Performance


class KaraokeTake(NamedTuple):
    """The notes of one take, and its contours from the `voice` stem and from the mixed `recording`."""

    score: Score
    voice: Performance
    recording: Performance


@cache
def load_karaoke_takes(corpora: Corpora) -> list[KaraokeTake]:
    """Track and transcribe each take of `corpora` that has stems."""
    takes = []
    for (mix_path, _), (voice_path, _, _) in zip(
        corpora.list_karaoke_mixes(), corpora.list_stems(), strict=True
    ):
        contour = track_hum(read_samples(voice_path))
        score = transcribe_voice(contour)
        voice = Performance(Line(contour, SourceType.SOLO), score)
        takes.append(KaraokeTake(score, voice, Performance(extract_mix_line(mix_path), score)))
    return takes


def extract_mix_line(path: Path) -> Line:
    """Extract the main melody line from the recording at `path`."""
    return Line(track_recording([read_samples(path, NEURAL_RATE_HZ)])[0], SourceType.MIX)


def transcribe_voice(voice: Contour) -> Score:
    """Return model-labelled notes for `voice`: one from each anchor to the next, in whole semitones."""
    frames, notes = to_frames(voice), []
    tuning = np.angle(np.exp(2j * np.pi * frames.pitch) @ frames.trust) / (2 * np.pi)
    anchors = np.flatnonzero(compute_anchor_strengths(pack_hum(frames)[1:-1]))
    for note_frames in np.split(np.arange(len(frames.pitch)), anchors[1:]):
        voiced_frames = note_frames[frames.voicing[note_frames] > 0]
        onset_s, offset_s = (frames.source_frame[voiced_frames[[0, -1]]] + (0, 1)) * FRAME_S
        notes.append((onset_s, offset_s, np.rint(np.median(frames.pitch[voiced_frames]) - tuning), onset_s))
    return np.array(notes)
