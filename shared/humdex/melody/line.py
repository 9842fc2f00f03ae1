"""A melody line, as written notes or as a tracked pitch contour.

Conventions: pitch is in MIDI semitones (69 is 440 Hz) and 0 means unvoiced. Times are seconds from
the start of the source. Frame `i` of a contour is centred on `i * frame_s`.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from humdex.runtime.arrays import Float32Array

# The harmonic sums have one band per semitone from D2 to C6.
MIN_HARMONIC_PITCH = 38
HARMONIC_BAND_COUNT = 47
MAX_HARMONIC_SUM = 15
HARMONIC_FRAME_S = 0.064


@dataclass(frozen=True, eq=False)
class Notes:
    """Notes in time order, no two of which overlap."""

    onset_s: Float32Array
    offset_s: Float32Array
    pitch: Float32Array

    @property
    def duration_s(self) -> float:
        return float(self.offset_s[-1]) if len(self.offset_s) else 0.0

    def to_contour(self, frame_s: float = 0.01) -> Contour:
        """Sample the notes every `frame_s` seconds, at a constant level."""
        times_s = np.arange(int(self.duration_s / frame_s) + 1) * frame_s
        note = np.searchsorted(self.onset_s, times_s, side="right") - 1
        is_voiced = (note >= 0) & (times_s < self.offset_s[note])
        pitch = np.where(is_voiced, self.pitch[note], 0).astype(np.float32)
        return Contour(pitch, np.where(is_voiced, -12, -100).astype(np.float32), frame_s)


@dataclass(frozen=True, eq=False)
class Contour:
    """Pitch and level (dB below full scale) at a constant frame rate."""

    pitch: Float32Array
    level_db: Float32Array
    frame_s: float

    @property
    def duration_s(self) -> float:
        return len(self.pitch) * self.frame_s

    @property
    def f0_hz(self) -> Float32Array:
        return np.where(self.pitch > 0, convert_to_hz(self.pitch), 0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class AnalysedContour(Contour):
    """A contour with two features of its audio: a row of harmonic sums per frame, and the beat times."""

    harmonic_sums: NDArray[np.uint8]
    beats_s: Float32Array


@dataclass(frozen=True, eq=False)
class TranscribedContour(Contour):
    """A singer's contour with the melody network's transcription of it, at the same frame rate.

    `note_pitch` is the pitch without glides and vibrato. `onset` is the probability that a note starts.
    """

    note_pitch: Float32Array
    onset: Float32Array


class SourceType(IntEnum):
    """The kind of source that a line was extracted from, which determines the reliability of its pitch."""

    WRITTEN = 0
    SOLO = 1
    MIX = 2


@dataclass(frozen=True, eq=False)
class Line:
    """One monophonic line of a song. `prominence` is the probability that it is the main melody."""

    melody: Notes | Contour
    origin: SourceType
    name: str = ""
    prominence: float = 1.0


@dataclass(frozen=True, eq=False)
class Tune:
    """The lines and metadata extracted from one piece in a file. Missing metadata is an empty string.

    `warning` describes the unreadable part of a partly read piece. `other_names` holds its alternative titles
    and its type, such as "reel".
    """

    lines: tuple[Line, ...]
    extractor: str
    title: str = ""
    artist: str = ""
    lyrics: str = ""
    warning: str = ""
    other_names: tuple[str, ...] = ()


def slice_melody(melody: Notes | Contour, start_s: float, duration_s: float) -> Notes | Contour:
    """Return at most `duration_s` of `melody`, in the same type, with times relative to `start_s`."""
    if isinstance(melody, Contour):
        frames = slice(round(start_s / melody.frame_s), round((start_s + duration_s) / melody.frame_s))
        return Contour(melody.pitch[frames], melody.level_db[frames], melody.frame_s)
    is_inside = (melody.offset_s > start_s) & (melody.onset_s < start_s + duration_s)
    onset_s, offset_s = (
        (times_s[is_inside] - np.float32(start_s)).clip(0, duration_s)
        for times_s in (melody.onset_s, melody.offset_s)
    )
    return Notes(onset_s, offset_s, melody.pitch[is_inside])


def slice_contour(melody: Notes | Contour, start_s: float, duration_s: float) -> Contour:
    """Return the result of `slice_melody` as a contour, which has no frames if the range has no notes."""
    sliced = slice_melody(melody, start_s, duration_s)
    if isinstance(sliced, Contour):
        return sliced
    if len(sliced.pitch) == 0:
        return Contour(np.zeros(0, np.float32), np.zeros(0, np.float32), 0.01)
    return sliced.to_contour()


def convert_to_hz(pitch: Float32Array) -> Float32Array:
    return (440 * 2 ** ((pitch - 69) / 12)).astype(np.float32)


def convert_to_semitones(frequency_hz: Float32Array) -> Float32Array:
    return np.asarray(69 + 12 * np.log2(frequency_hz / 440), np.float32)
