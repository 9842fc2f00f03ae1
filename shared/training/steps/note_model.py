"""Train the note model.

Real hums are model-labelled: each is aligned with its MIDI file, and training alternates with realignment.
Simulated recordings, whose notes are known, are added to them.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from humdex.audio.synthesis import synthesize_hum
from humdex.index.frames import FRAME_S, Frames, contour_to_frames
from humdex.index.packing import VOID, sum_onsets_between, unpack_semitones, unpack_state
from humdex.melody.line import Contour, Line, SourceType
from humdex.pitch.hum import HUM_RATE_HZ, track_hum
from humdex.pitch.note_model import INPUT_COUNT, Layers, write_inputs
from humdex.runtime.arrays import Float32Array
from training.data.corpora import HUM_LABEL_FRAME_S, Corpora
from training.data.melodies import load_pop_melodies
from training.data.readers import read_main_line, read_samples
from training.data.scores import ONSET, PITCH
from training.simulation.hum_augmentation import (
    add_noise,
    add_reverb,
    synthesize_ringtone,
    synthesize_whistle,
)
from training.simulation.initial_alignment import INITIAL_MATCHERS, align_hum
from training.simulation.renditions import Performance, sample_clip, simulate_recording

# All set by judgement.
NOISE_SNR_DB = 8
WHISTLE_PITCH = 86
SYNTHETIC_TEMPO_RATIO = 1.3
MIN_HUM_FRAMES = 40
KEY_FILTER_FRAMES = 31
RECORDING_COUNT = 800
IN_TUNE_SEMITONES = 1
MIN_IN_TUNE_FRACTION = 0.65
ON_NOTE_SEMITONES = 0.8
MAX_CORRECTION_SEMITONES = 2
OUTPUT_WEIGHTS = np.array([2, 0.7, 1], np.float32)  # Onset, correction, reliability.
HIDDEN_UNITS = (64, 32)
L2_PENALTY = 0.05
BATCH_SIZE = 256
EPOCHS_PER_ROUND = (3, 4, 16)


def generate_hums(corpora: Corpora) -> Iterator[tuple[Contour, Line]]:
    """Yield (contour, tune) for each hum in `corpora`, and for one augmented or synthetic variant of it."""
    rng, tune_paths = np.random.default_rng(0), {path.stem: path for path in corpora.list_tunes()}
    for index, path in enumerate(corpora.list_hums()):
        notes, samples = read_main_line(tune_paths[path.stem]), read_samples(path)
        match index % 5:
            case 0:
                variant = add_reverb(samples, rng)
            case 1:
                variant = add_noise(samples, rng.normal(size=len(samples)), NOISE_SNR_DB)
            case 2:
                pitch = np.loadtxt(path.with_suffix(".pv"))
                variant = synthesize_whistle(pitch, HUM_LABEL_FRAME_S, WHISTLE_PITCH, rng)
            case 3:
                variant = synthesize_ringtone(notes, rng)
            case _:
                variant = synthesize_hum(
                    notes, tempo_ratio=SYNTHETIC_TEMPO_RATIO, seed=index, rate_hz=HUM_RATE_HZ
                )
        yield track_hum(samples), Line(notes, SourceType.WRITTEN)
        yield track_hum(variant), Line(notes, SourceType.WRITTEN)


def label_hum(contour: Contour, tune: Line, model: Layers | None) -> tuple[Float32Array, Float32Array]:
    """Label the hum `contour` by aligning it with `tune`, using the onsets of `model` if there is one.

    Return inputs, shape (frames, `INPUT_COUNT`), and targets, shape (frames, 3). Both are empty if the hum is
    too short or deviates from `tune`.
    """
    raw_frames = contour_to_frames(contour, None)
    hum = contour_to_frames(contour, model)._replace(pitch=raw_frames.pitch)
    if len(hum.pitch) < MIN_HUM_FRAMES:
        return np.empty((0, INPUT_COUNT), np.float32), np.empty((0, len(OUTPUT_WEIGHTS)), np.float32)
    costs = INITIAL_MATCHERS.clear.costs
    _, tune_frames, _ = align_hum(
        tune, hum, costs if model else costs._replace(shared_onset=0.0, unsung_onset=0.0)
    )
    pitch_error = unpack_semitones(tune_frames) - hum.pitch
    pitch_error -= median_filter(pitch_error, KEY_FILTER_FRAMES)
    is_onset = np.append(True, sum_onsets_between(tune_frames[:-1], tune_frames[1:]) > 0)
    inputs, targets = _build_rows(contour, raw_frames, is_onset, pitch_error)
    is_in_tune = np.mean(abs(pitch_error) < IN_TUNE_SEMITONES) > MIN_IN_TUNE_FRACTION
    is_usable = (unpack_state(tune_frames) != VOID) & is_in_tune
    return inputs[is_usable], targets[is_usable]


def label_recording(recording: Performance) -> tuple[Float32Array, Float32Array]:
    """Return inputs and targets, shaped as by `label_hum`, from the known notes of simulated `recording`."""
    contour, score = recording.line.melody, recording.score
    assert isinstance(contour, Contour)
    frames = contour_to_frames(contour, None)
    note_indices = (np.searchsorted(score[:, ONSET], (frames.source_frame + 0.5) * FRAME_S) - 1).clip(0)
    pitch_error = (score[note_indices, PITCH] - frames.pitch) * (frames.voicing > 0)
    return _build_rows(contour, frames, np.diff(note_indices, prepend=-1) > 0, pitch_error)


def _build_rows(
    contour: Contour, frames: Frames, is_onset: NDArray[np.bool_], pitch_error: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Return inputs and targets for the `frames` of `contour`. `pitch_error` is in semitones per frame."""
    inputs = np.empty((len(pitch_error), INPUT_COUNT), np.float32)
    for row, source_frame in enumerate(frames.source_frame):
        write_inputs(contour.pitch, contour.level_db, source_frame, frames.pitch[row], inputs[row])
    correction = pitch_error.clip(-MAX_CORRECTION_SEMITONES, MAX_CORRECTION_SEMITONES)
    targets = np.column_stack([is_onset, correction, abs(pitch_error) < ON_NOTE_SEMITONES])
    return inputs, targets.astype(np.float32)


def train_layers(inputs: Float32Array, targets: Float32Array, epoch_count: int) -> Layers:
    """Regress `targets` on `inputs` for `epoch_count` epochs. Each layer's last row is its bias."""
    network = MLPRegressor(
        hidden_layer_sizes=HIDDEN_UNITS,
        alpha=L2_PENALTY,
        max_iter=epoch_count,
        batch_size=BATCH_SIZE,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(inputs, targets * OUTPUT_WEIGHTS)
    *hidden_layers, output_layer = map(np.vstack, zip(network.coefs_, network.intercepts_, strict=True))
    return (*hidden_layers, output_layer / OUTPUT_WEIGHTS)


def run_step(corpora: Corpora, output_path: Path) -> None:
    """Train the note model on `corpora`, and write its layers to the NPZ file `output_path`."""
    hums, rng = list(generate_hums(corpora)), np.random.default_rng(0)
    scores = load_pop_melodies(corpora)[: RECORDING_COUNT // corpora.divisor]
    recording_rows = [label_recording(simulate_recording(sample_clip(score, rng), rng)) for score in scores]
    model: Layers = ()
    for epoch_count in EPOCHS_PER_ROUND:
        hum_rows = [label_hum(contour, tune, model or None) for contour, tune in hums]
        inputs, targets = map(np.concatenate, zip(*hum_rows, *recording_rows, strict=True))
        model = train_layers(inputs, targets, epoch_count)
    np.savez(output_path, *model)
