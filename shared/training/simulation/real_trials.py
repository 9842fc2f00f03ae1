"""Trials in libraries of real recordings or real hums.

Each library has real lines only. If the few real lines were the answers among many simulated ones, a network
would learn to identify them by their signal characteristics.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from numpy.random import Generator

from humdex.index.segment import LiveSegment
from humdex.melody.line import Contour, Line, SourceType, slice_contour
from humdex.pitch.hum import track_hum
from training.data.corpora import Corpora
from training.simulation.hum_augmentation import synthesize_speech
from training.simulation.karaoke_takes import extract_mix_line, load_karaoke_takes
from training.simulation.real_hums import load_tracked_hums, sample_excerpt_span
from training.simulation.renditions import sample_start_index, simulate_hum
from training.simulation.trials import Trial, build_library, generate_trial_if_melody

MAX_REFERENCE_COUNT = 4


@cache
def build_recording_library(corpora: Corpora) -> LiveSegment:
    """Index the karaoke takes of `corpora`, followed by its unlabelled music."""
    karaoke_lines = [take.recording.line for take in load_karaoke_takes(corpora)]
    return build_library(enumerate([*karaoke_lines, *map(extract_mix_line, corpora.list_music_clips())]))


def generate_recording_trials(corpora: Corpora, hums_per_take: int, rng: Generator) -> Iterator[Trial]:
    """Yield trials in the recording library, with `hums_per_take` simulated hums of each karaoke take."""
    for song_key, (score, _, _) in enumerate(load_karaoke_takes(corpora)):
        for _ in range(hums_per_take):
            hum = simulate_hum(score, sample_start_index(score, rng, opening_probability=0), rng)
            yield from generate_trial_if_melody(build_recording_library(corpora), hum.line.melody, [song_key])


def generate_hum_library_trials(corpora: Corpora, origin: SourceType, rng: Generator) -> Iterator[Trial]:
    """Index up to `MAX_REFERENCE_COUNT` hums per tune as lines of `origin`. Yield a trial per other hum."""
    hums, hum_counts = load_tracked_hums(corpora), Counter[int]()
    references, queries = list[tuple[int, Contour]](), list[tuple[int, Contour]]()
    tune_names = sorted({tune_name for tune_name, _ in hums})
    reference_counts = rng.integers(1, MAX_REFERENCE_COUNT + 1, len(tune_names))
    for index in rng.permutation(len(hums)):
        tune_name, contour = hums[index]
        song_key = tune_names.index(tune_name)
        hum_counts[song_key] += 1
        destination = references if hum_counts[song_key] <= reference_counts[song_key] else queries
        destination.append((song_key, contour))
    library = build_library((song_key, Line(contour, origin)) for song_key, contour in references)
    for song_key, contour in queries:
        query = slice_contour(contour, *sample_excerpt_span(contour.duration_s, rng))
        yield from generate_trial_if_melody(library, query, [song_key])


def generate_speech_trials(libraries: Sequence[LiveSegment], utterance_count: int) -> Iterator[Trial]:
    """Yield trials without an answer: `utterance_count` clips of synthetic speech in each of `libraries`."""
    for seed in range(utterance_count):
        contour = track_hum(synthesize_speech(seed))
        for library in libraries:
            yield from generate_trial_if_melody(library, contour)
