"""Load the corpora as sources for mixing, and label the unlabelled music with a trained network."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from humdex.pitch.hum import track_hum
from humdex.pitch.network_input import SIDE_SPECTRUM, STEP_SAMPLES, stream_spectra
from humdex.pitch.recording import select_pitch_candidates
from humdex.pitch.swiftf0 import HOP_SAMPLES, NEURAL_FRAME_S, NEURAL_RATE_HZ
from humdex.pitch.viterbi import TransitionCosts, find_viterbi_path
from humdex.runtime.arrays import Float32Array
from humdex.runtime.inference import run_network
from training.data.arrangements import render_excerpt, select_training_tracks
from training.data.corpora import MIX_LABEL_FRAME_S, Corpora
from training.data.readers import read_samples
from training.simulation.audio_augmentation import LabelledAudio, interpolate_pitch
from training.simulation.mixing import MixSources, StemPair

HELD_OUT_TAKES = slice(4, None, 10)  # Eight takes, for measuring f0 accuracy.
RENDERED_S = 24
HUM_STRIDE = 2
INSTRUMENTAL_GENRE = "classical"
# All set by judgement. The fractions are of frames in which the network detects a voice.
PASSAGE_FRAMES = 320
SMOOTHING_FRAMES = 63
MAX_INSTRUMENTAL_VOICED_FRACTION = 0.25
MIN_SONG_VOICED_FRACTION = 0.3
# A frame whose voice probability lies between these two gets no label.
MIN_VOICED_PROBABILITY = 0.6
MAX_UNVOICED_PROBABILITY = 0.15
# These differ from the engine's costs, which are tuned after training.
UNVOICED_COST = 1.0
TRANSITION_COSTS = TransitionCosts(per_semitone=0.6, max_leap=6.0, voicing_change=1.2)


def load_labelled_sources(corpora: Corpora) -> MixSources:
    """Load the sources in `corpora` that can be labelled without the salience network."""
    stem_paths = corpora.list_stems()
    del stem_paths[HELD_OUT_TAKES]
    hums = [
        _normalize_audio(read_samples(path, NEURAL_RATE_HZ), track_hum(read_samples(path)).pitch)
        for path in corpora.list_hums()[::HUM_STRIDE]
    ]
    instrumentals = [
        _load_music_clip(path) for path in corpora.list_music_clips() if _is_instrumental_genre(path)
    ]
    karaoke = [_load_stem_pair(*paths) for paths in stem_paths]
    return MixSources(karaoke, list(_render_arrangements(corpora)), hums, instrumentals)


def label_music_clips(sources: MixSources, clip_paths: Iterable[Path], model_path: Path) -> MixSources:
    """Return `sources` with its `songs` and `instrumentals` replaced by passages of `clip_paths`.

    A passage is used if the network at `model_path` clearly detects a singer in it, or clearly detects none.
    """
    instrumentals, songs = [], []
    for path in clip_paths:
        clip = _load_music_clip(path)
        labels, voiced_fraction = _predict_labels(clip.samples, model_path)
        for start_frame in range(0, len(labels) - PASSAGE_FRAMES + 1, PASSAGE_FRAMES // 2):
            frames = slice(start_frame, start_frame + PASSAGE_FRAMES)
            samples = clip.samples[frames.start * HOP_SAMPLES : frames.stop * HOP_SAMPLES]
            is_vocal = np.mean(labels[frames] > 0) > MIN_SONG_VOICED_FRACTION
            has_no_voice = voiced_fraction[frames].max() < MAX_INSTRUMENTAL_VOICED_FRACTION
            # The genre adds hard negatives, the most useful examples: a violin that resembles a voice.
            if has_no_voice or (_is_instrumental_genre(path) and not is_vocal):
                instrumentals.append(LabelledAudio(samples, clip.pitch[frames]))
            elif is_vocal and not _is_instrumental_genre(path):
                songs.append(LabelledAudio(samples, labels[frames]))
    return sources._replace(instrumentals=instrumentals, songs=songs)


def predict_salience(spectra: Float32Array, model_path: Path) -> Float32Array:
    """Run the salience network at `model_path` on the mid channel of `spectra`.

    The result has shape (voice or lead, frames, silence and pitches), for an even number of steps.
    """
    return np.asarray(run_network(model_path, spectra[None, : len(spectra) // 2 * 2, :SIDE_SPECTRUM])[0])


def _predict_labels(samples: Float32Array, model_path: Path) -> tuple[Float32Array, Float32Array]:
    """Run the network at `model_path` on `samples`.

    Return, per frame, the voice's pitch (NaN if uncertain) and the highest voiced fraction of nearby windows.
    """
    voice_probabilities = predict_salience(np.concatenate(list(stream_spectra([samples]))), model_path)[0]
    pitch = find_viterbi_path(*select_pitch_candidates(voice_probabilities, UNVOICED_COST), TRANSITION_COSTS)
    voicing = 1 - voice_probabilities[:, 0]
    voiced_fraction = maximum_filter1d(uniform_filter1d(voicing, SMOOTHING_FRAMES), SMOOTHING_FRAMES)
    is_confident = np.where(pitch > 0, voicing > MIN_VOICED_PROBABILITY, voicing < MAX_UNVOICED_PROBABILITY)
    return np.where(is_confident, pitch, np.nan), voiced_fraction


def _is_instrumental_genre(clip_path: Path) -> bool:
    """Return whether `clip_path` belongs to the genre that rarely has a singer."""
    return clip_path.parent.name == INSTRUMENTAL_GENRE


def _load_stem_pair(voice_path: Path, backing_path: Path, labels_path: Path) -> StemPair:
    """Load the stems of one karaoke take, with its pitch labels resampled to the network's frame rate."""
    pitch = np.loadtxt(labels_path, np.float32)
    pitch = interpolate_pitch(
        pitch, np.arange(0, len(pitch), NEURAL_FRAME_S / MIX_LABEL_FRAME_S, dtype=float)
    )
    return StemPair(
        _normalize_audio(read_samples(voice_path, NEURAL_RATE_HZ), pitch),
        _normalize_audio(read_samples(backing_path, NEURAL_RATE_HZ), 0 * pitch),
    )


def _render_arrangements(corpora: Corpora) -> Iterator[StemPair]:
    """Yield the lead and the backing of `RENDERED_S` seconds of each training arrangement in `corpora`."""
    for seed, (path, track_index) in enumerate(select_training_tracks(corpora.list_arrangements())):
        rng = np.random.default_rng(seed)
        backing, lead, pitch = render_excerpt(path, track_index, RENDERED_S, corpora.soundfont, rng)
        yield StemPair(_normalize_audio(lead, pitch), _normalize_audio(backing, 0 * pitch))


def _load_music_clip(path: Path) -> LabelledAudio:
    """Load the clip at `path` with every pitch label unknown."""
    samples = read_samples(path, NEURAL_RATE_HZ)
    return _normalize_audio(samples, np.full(len(samples) // HOP_SAMPLES, np.nan, np.float32))


def _normalize_audio(samples: Float32Array, pitch: Float32Array) -> LabelledAudio:
    """Scale `samples` to unit RMS, and truncate them and `pitch` to a whole number of network steps."""
    sample_count = min(len(samples), len(pitch) * HOP_SAMPLES) // STEP_SAMPLES * STEP_SAMPLES
    return LabelledAudio(
        samples[:sample_count] / max(float(samples.std()), 1e-6), pitch[: sample_count // HOP_SAMPLES]
    )
