"""Trials: searches with known answers, across library sizes and reference types.

The proportions were set by judgement.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from humdex.index.frames import Frames, to_frames
from humdex.index.segment import IndexedLine, LiveSegment, add_inverted_file, pack_lines
from humdex.melody.line import Contour, Line, Notes, SourceType
from humdex.pitch.hum import is_melody
from training.data.corpora import Corpora
from training.data.melodies import load_folk_melodies, load_pop_melodies
from training.data.scores import ONSET, WRITTEN_S, Score, slice_score
from training.simulation.karaoke_takes import KaraokeTake, load_karaoke_takes
from training.simulation.performance import add_tracking_errors, sample_error_rate
from training.simulation.real_hums import insert_real_hums, repitch_performance
from training.simulation.renditions import (
    Performance,
    crop_performance,
    sample_clip,
    sample_hum_duration_s,
    sample_start_index,
    simulate_hum,
    simulate_recording,
    simulate_rendition,
    simulate_solo,
    simulate_written,
)

REAL_HUMS_PER_SONG = 2
REAL_HUM_PROBABILITY = 0.35
EARLY_START_PROBABILITY = 0.1
MAX_EARLY_NOTES = 6
WRITTEN_SONG_COUNT = 2000
WRITTEN_CLIP_COUNT = 5000
SOLO_COUNT = 2000
SMALL_LIBRARY_SONG_COUNT = 400
TUNE_STARTS_CLIP_PROBABILITY = 0.5
KARAOKE_SONG_COUNT = 6000
REAL_LINE_PROBABILITY = 0.65
VOICE_EXCERPT_COUNT = 8
PRE_ROLL_S = 0.1
ABSENT_WEIGHT = 0.5  # The prior odds that the library lacks a hummed song.

Simulator = Callable[[Score, Generator], Performance]


class Trial(NamedTuple):
    """A query, the library that it searches, and the keys of the correct songs."""

    library: LiveSegment
    hum: Frames
    correct_keys: Sequence[int] = ()
    ignored_keys: Sequence[int] = ()
    """Songs that count as neither correct nor incorrect."""


class Song(NamedTuple):
    """A simulated song. The library contains `indexed_score`, which is `score` or a passage of it."""

    score: Score
    indexed_score: Score
    real_hums: Sequence[Performance] = ()
    real_line: Line | None = None


class Collection(NamedTuple):
    """Songs and their library. A song's key is its index in `songs`."""

    songs: Sequence[Song]
    library: LiveSegment


class Collections(NamedTuple):
    """One collection per reference type, and a small one of mixed types."""

    recordings: Collection
    written: Collection
    solos: Collection
    small: Collection


def build_library(keyed_lines: Iterable[tuple[int, Line]]) -> LiveSegment:
    """Index `keyed_lines`, pairs of (song key, line), in one segment."""
    lines = (IndexedLine(line_id, song_key, line) for line_id, (song_key, line) in enumerate(keyed_lines))
    segment = add_inverted_file(*pack_lines(lines))
    return LiveSegment(segment, np.ones(len(segment.line_ids), bool))


def generate_trial_if_melody(
    library: LiveSegment, hum: Contour | Notes, correct_keys: Sequence[int] = ()
) -> Iterator[Trial]:
    """Yield one trial of `hum` in `library`, or none if a search would reject `hum` as having no melody."""
    if isinstance(hum, Contour) and is_melody(hum):
        yield Trial(library, to_frames(hum), correct_keys)


@cache
def build_collections(corpora: Corpora, seed: int = 1) -> Collections:
    """Simulate and index the four collections from the melodies of `corpora`, with the random `seed`."""
    rng, pop_scores = np.random.default_rng(seed), load_pop_melodies(corpora)
    full_songs = [
        Song(score, score, hums)
        for score, hums in insert_real_hums(corpora, pop_scores, REAL_HUMS_PER_SONG, rng)
    ]
    clips = [_clip_song(song, rng) for song in full_songs]
    pitch_sources = pop_scores[: KARAOKE_SONG_COUNT // corpora.divisor]
    karaoke_songs = [
        _build_karaoke_song(take, pitch_source, rng)
        for take, pitch_source in zip(cycle(load_karaoke_takes(corpora)), pitch_sources)
    ]
    folk_songs = [Song(score, score) for score in load_folk_melodies(corpora)]

    song_count = WRITTEN_SONG_COUNT // corpora.divisor
    clip_count = WRITTEN_CLIP_COUNT // corpora.divisor
    small_count = SMALL_LIBRARY_SONG_COUNT // corpora.divisor
    written_songs = full_songs[:song_count] + clips[song_count : song_count + clip_count] + folk_songs
    mixed_songs = full_songs[: small_count // 2] + clips[-small_count // 4 :] + folk_songs[: small_count // 4]
    return Collections(
        _build_collection(full_songs + karaoke_songs, simulate_recording, rng),
        _build_collection(written_songs, simulate_written, rng),
        _build_collection(clips[: SOLO_COUNT // corpora.divisor], simulate_solo, rng),
        _build_collection(mixed_songs, simulate_rendition, rng),
    )


def _build_collection(songs: Sequence[Song], simulate: Simulator, rng: Generator) -> Collection:
    """Index each of `songs` by its real line if it has one, and otherwise by a line from `simulate`."""
    lines = (song.real_line or simulate(song.indexed_score, rng).line for song in songs)
    return Collection(songs, build_library(enumerate(lines)))


def _build_karaoke_song(take: KaraokeTake, pitch_source: Score, rng: Generator) -> Song:
    """Re-pitch `take` to `pitch_source`, and use either its real recording or its real voice as hums.

    With both, the query and the reference would agree in every detail, which two singers never do.
    """
    if rng.random() < REAL_LINE_PROBABILITY:
        score, recording = repitch_performance(take.score, take.recording, pitch_source, rng)
        contour = recording.line.melody
        assert isinstance(contour, Contour)
        # The melody network was trained on this take, so it makes fewer errors here than on unseen audio.
        contour = add_tracking_errors(contour, score, sample_error_rate(rng) / 2, rng)
        return Song(score, score, real_line=Line(contour, SourceType.MIX))
    score, voice = repitch_performance(take.score, take.voice, pitch_source, rng)
    starts_s = [score[sample_start_index(score, rng), ONSET] - PRE_ROLL_S for _ in range(VOICE_EXCERPT_COUNT)]
    hums = [crop_performance(voice, max(start_s, 0), sample_hum_duration_s(rng)) for start_s in starts_s]
    return Song(score, score, hums)


def _clip_song(song: Song, rng: Generator) -> Song:
    """Index only a clip of `song`, like a ring tone or a confirmed hum. Half the clips cover a real hum."""
    if rng.random() < 0.5:
        return Song(song.score, sample_clip(song.score, rng))
    hum = song.real_hums[0]
    start_s, end_s = hum.score[[0, -1], WRITTEN_S]
    start_s -= rng.uniform(1, 10) * (rng.random() > TUNE_STARTS_CLIP_PROBABILITY)
    first_index = int(np.searchsorted(song.score[:, ONSET], start_s))
    duration_s = end_s - start_s + rng.uniform(0, 10)
    return Song(song.score, slice_score(song.score, first_index, duration_s), [hum])


def generate_simulated_trials(
    collection: Collection,
    trial_count: int,
    rng: Generator,
    *,
    real_hum_probability: float = REAL_HUM_PROBABILITY,
) -> Iterator[Trial]:
    """Yield up to `trial_count` trials in `collection`.

    A song is queried in proportion to the square root of its length, as the search priors assume. If it has
    real hums, the query is one of them with `real_hum_probability`.
    """
    weights = np.sqrt(np.diff(collection.library.segment.line_starts))
    for song_key in rng.choice(len(weights), trial_count, p=weights / weights.sum()).tolist():
        song = collection.songs[song_key]
        if song.real_hums and rng.random() < real_hum_probability:
            hum = song.real_hums[rng.integers(len(song.real_hums))]
        else:
            hum = simulate_hum(song.score, _sample_query_start(song, rng), rng)
        yield from generate_trial_if_melody(collection.library, hum.line.melody, [song_key])


def _sample_query_start(song: Song, rng: Generator) -> int:
    """Sample the index in `song.score` of a query's first note. It may precede the indexed passage."""
    onset_s = song.indexed_score[sample_start_index(song.indexed_score, rng), ONSET]
    first_index = int(np.searchsorted(song.score[:, ONSET], onset_s))
    early_note_count = int(rng.integers(MAX_EARLY_NOTES))
    if len(song.indexed_score) < len(song.score) and rng.random() < EARLY_START_PROBABILITY:
        return max(first_index - early_note_count, 0)
    return first_index


def subsample_libraries(trials: Iterable[Trial], rng: Generator) -> Iterator[Trial]:
    """Yield `trials` with library subsets of log-uniform size, from the answer and one more song to all."""
    for trial in trials:
        song_keys = trial.library.segment.song_keys
        alive = rng.random(len(song_keys)) < len(song_keys) ** -rng.random()
        alive[rng.integers(len(song_keys))] = True
        alive |= np.isin(song_keys, trial.correct_keys)
        yield trial._replace(library=trial.library._replace(alive=alive))
