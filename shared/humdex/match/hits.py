"""The result types of a search, before the catalogue's metadata is attached."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from humdex.index.frames import Frames
from humdex.melody.line import Contour
from humdex.results import Status
from humdex.runtime.arrays import Float32Array, Int64Array

# On the tuning singers, this threshold gives under 1.5% false matches for songs that the library lacks.
MATCH_CONFIDENCE = 0.95


class Hum(NamedTuple):
    """One pitch tracker's output for a take. `frames` may cover only a part of `contour`."""

    contour: Contour
    frames: Frames


class Hit(NamedTuple):
    """A song's best candidate.

    `transpose` is in semitones. `path_s` gives the time in the song of each frame of `hum`. `takes` holds the
    1-based numbers of the takes that support the song.
    """

    song_key: int
    line_id: int
    confidence: float
    start_s: float
    end_s: float
    transpose: float
    tempo_ratio: float
    hum: Hum
    path_s: Float32Array
    takes: tuple[int, ...]


class RankingResult(NamedTuple):
    """The hits in rank order, the numbers of the takes without a melody, and the seeded songs' keys."""

    hits: Sequence[Hit]
    unused_takes: tuple[int, ...]
    has_melody: bool = True
    shortlist: Int64Array = np.empty(0, np.int64)

    @property
    def status(self) -> Status:
        """`match` if the first hit has `MATCH_CONFIDENCE`, and otherwise `unsure` or `no_melody`."""
        if self.hits and self.hits[0].confidence >= MATCH_CONFIDENCE:
            return "match"
        return "unsure" if self.has_melody else "no_melody"


SongSearch = Callable[..., RankingResult]
"""`search_songs`, with its pass runner and takes bound."""
