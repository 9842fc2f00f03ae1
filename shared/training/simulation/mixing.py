"""Labelled mixes for the melody network, each generated at random from voices, leads and backing.

Every number was set by judgement. A `_RANGE` constant bounds a uniform draw.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from humdex.pitch.network_input import compute_spectra
from humdex.pitch.swiftf0 import HOP_SAMPLES
from humdex.runtime.arrays import Float32Array
from training.simulation.audio_augmentation import (
    LabelledAudio,
    apply_equalizer,
    apply_mastering,
    apply_room_effects,
    apply_vocal_effects,
    db_to_gain,
    resample_excerpt,
)

EXAMPLE_FRAMES = 192  # 3 s
# Commercial recordings are sung higher than karaoke, and hums are lower than both.
VOICE_RANGE_SEMITONES = (-3, 5)
HUM_RANGE_SEMITONES = (-2, 9)
OTHER_RANGE_SEMITONES = (-3, 3)
VOICE_RATIO_RANGE_DB = (-8, 5)
LEAD_RATIO_RANGE_DB = (-6, 4)
COMPETING_LEAD_RANGE_DB = (-12, -2)
EXTRA_BACKING_RANGE_DB = (-18, -4)
SOLO_RATIO_DB = 25
HUM_PROBABILITY = 0.1
ORIGINAL_BACKING_PROBABILITY = 0.15
COMPETING_LEAD_PROBABILITY = 0.15
ORIGINAL_ARRANGEMENT_PROBABILITY = 0.7
EXTRA_BACKING_PROBABILITY = 0.5
SOLO_PROBABILITY = 0.04
NOISE_PROBABILITY = 0.15
BACKING_PROBABILITIES = {"karaoke": 0.35, "music": 0.5, "rendered": 0.15}


class StemPair(NamedTuple):
    """A melody and its original backing. Each has unit RMS unless it is silent."""

    melody: LabelledAudio
    backing: LabelledAudio


class MixSources(NamedTuple):
    """The audio that mixes are generated from."""

    karaoke: Sequence[StemPair]
    rendered: Sequence[StemPair]
    hums: Sequence[LabelledAudio]
    instrumentals: Sequence[LabelledAudio]
    """Real music without a singer. It may have a lead instrument, so its pitch is unknown."""
    songs: Sequence[LabelledAudio] = ()
    """Real music with a singer, model-labelled."""


class MelodyExample(NamedTuple):
    """The melody network's input and labels for one mix."""

    spectra: Float32Array
    labels: Float32Array
    """Shape (2, frames): the pitch of the voice and of the lead, encoded as in `LabelledAudio`."""


Mix = tuple[Float32Array, Float32Array, Float32Array]
"""Samples, voice pitch and lead pitch."""
Mixer = Callable[[MixSources, Generator], Mix]


def generate_example(mixer: Mixer, sources: MixSources, rng: Generator) -> MelodyExample:
    """Mix `EXAMPLE_FRAMES` frames of `sources` with `mixer`, master the mix, and compute its spectra."""
    samples, *labels = mixer(sources, rng)
    return MelodyExample(compute_spectra(apply_mastering(samples, rng)), np.array(labels, np.float32))


def mix_vocal(sources: MixSources, rng: Generator) -> Mix:
    """Mix a voice of `sources` with backing. Some mixes add a lead instrument that must not be tracked."""
    if rng.random() < ORIGINAL_BACKING_PROBABILITY:
        voice, backing = _sample_stem_pair(sources.karaoke, VOICE_RANGE_SEMITONES, rng)
    elif rng.random() < HUM_PROBABILITY:
        voice, backing = (
            _sample_excerpt(sources.hums, HUM_RANGE_SEMITONES, rng),
            _sample_backing(sources, rng),
        )
    else:
        voices = [pair.melody for pair in sources.karaoke]
        voice, backing = _sample_excerpt(voices, VOICE_RANGE_SEMITONES, rng), _sample_backing(sources, rng)
    if rng.random() < COMPETING_LEAD_PROBABILITY:
        leads = [pair.melody for pair in sources.rendered]
        lead_samples = _sample_excerpt(leads, OTHER_RANGE_SEMITONES, rng).samples
        lead_samples *= db_to_gain(rng.uniform(*COMPETING_LEAD_RANGE_DB))
        backing = LabelledAudio(backing.samples + lead_samples, np.full_like(backing.pitch, np.nan))
    voice = apply_vocal_effects(voice, rng)
    samples, lead_pitch = _mix_with_backing(voice, backing, VOICE_RATIO_RANGE_DB, rng)
    return samples, voice.pitch, lead_pitch


def mix_instrumental(sources: MixSources, rng: Generator) -> Mix:
    """Mix a rendered lead instrument of `sources` with backing."""
    lead, backing = _sample_stem_pair(sources.rendered, OTHER_RANGE_SEMITONES, rng)
    if rng.random() > ORIGINAL_ARRANGEMENT_PROBABILITY:
        backing = _sample_backing(sources, rng)
    samples, lead_pitch = _mix_with_backing(lead, backing, LEAD_RATIO_RANGE_DB, rng)
    return samples, np.zeros_like(lead_pitch), lead_pitch


def mix_backing_only(sources: MixSources, rng: Generator) -> Mix:
    """Return backing of `sources` without a voice, or randomly equalized noise."""
    unvoiced_pitch = np.zeros(EXAMPLE_FRAMES, np.float32)
    if rng.random() < NOISE_PROBABILITY:
        noise = rng.standard_normal(EXAMPLE_FRAMES * HOP_SAMPLES, np.float32)
        return apply_equalizer(noise, rng), unvoiced_pitch, unvoiced_pitch
    backing = _sample_backing(sources, rng)
    return apply_equalizer(backing.samples, rng), unvoiced_pitch, backing.pitch


def mix_real_song(sources: MixSources, rng: Generator) -> Mix:
    """Return a real song of `sources`, augmented to be more difficult than when the network labelled it."""
    if not sources.songs:
        return mix_vocal(sources, rng)
    samples, pitch = _sample_excerpt(sources.songs, OTHER_RANGE_SEMITONES, rng)
    if rng.random() < EXTRA_BACKING_PROBABILITY:
        samples += _sample_backing(sources, rng).samples * db_to_gain(rng.uniform(*EXTRA_BACKING_RANGE_DB))
    return apply_equalizer(samples, rng), pitch, np.where(pitch > 0, pitch, np.nan)


def _mix_with_backing(
    melody: LabelledAudio, backing: LabelledAudio, ratio_range_db: tuple[int, int], rng: Generator
) -> tuple[Float32Array, Float32Array]:
    """Mix `melody` with `backing` at a level ratio in `ratio_range_db`.

    Return the samples and the lead pitch, which is the backing's pitch during the melody's rests.
    """
    ratio_db = SOLO_RATIO_DB if rng.random() < SOLO_PROBABILITY else rng.uniform(*ratio_range_db)
    samples = apply_room_effects(melody.samples, rng) * db_to_gain(ratio_db) + apply_equalizer(
        backing.samples, rng
    )
    return samples, np.where(melody.pitch > 0, melody.pitch, backing.pitch)


def _sample_backing(sources: MixSources, rng: Generator) -> LabelledAudio:
    """Sample a backing excerpt from `sources`, of a type drawn from `BACKING_PROBABILITIES`."""
    backings_by_type = {
        "karaoke": [pair.backing for pair in sources.karaoke],
        "music": sources.instrumentals,
        "rendered": [pair.backing for pair in sources.rendered],
    }
    backing_type = str(rng.choice(list(BACKING_PROBABILITIES), p=list(BACKING_PROBABILITIES.values())))
    return _sample_excerpt(
        backings_by_type[backing_type] or backings_by_type["karaoke"], OTHER_RANGE_SEMITONES, rng
    )


def _sample_excerpt(
    clips: Sequence[LabelledAudio], range_semitones: tuple[int, int], rng: Generator
) -> LabelledAudio:
    """Sample an excerpt of one of `clips`, transposed within `range_semitones`."""
    clip = clips[int(rng.integers(len(clips)))]
    return resample_excerpt(clip, EXAMPLE_FRAMES, rng.uniform(*range_semitones), rng.random())


def _sample_stem_pair(
    pairs: Sequence[StemPair], range_semitones: tuple[int, int], rng: Generator
) -> StemPair:
    """Sample the same excerpt of both stems of one of `pairs`, transposed within `range_semitones`."""
    semitones, position = rng.uniform(*range_semitones), rng.random()
    pair = pairs[int(rng.integers(len(pairs)))]
    return StemPair(*(resample_excerpt(stem, EXAMPLE_FRAMES, semitones, position) for stem in pair))
