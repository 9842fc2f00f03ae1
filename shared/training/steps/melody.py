"""Train the melody network: extend the salience network, and fine-tune it on karaoke charts.

The salience network aligns each chart with its preview. Synthetic mixes in every batch preserve the f0 and
the lead, which charts do not label.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from humdex.fitted import FITTED
from humdex.pitch.network_input import stream_spectra
from humdex.pitch.network_output import F0_LINE, NOTE_LINE, PITCH_COLUMNS
from humdex.runtime.arrays import Float32Array
from training.data.chart_alignment import align_chart, compute_chroma_accuracy
from training.data.charts import is_held_out, read_chart
from training.data.corpora import Corpora
from training.data.readers import read_mid_side_samples
from training.models.melody_network import MelodyNetwork, OutputActivation, export_melody_network
from training.models.optimizer import train_with_muon
from training.models.salience_network import load_salience_network
from training.simulation.mix_sources import load_labelled_sources, predict_salience
from training.simulation.mixing import (
    MixSources,
    generate_example,
    mix_backing_only,
    mix_instrumental,
    mix_vocal,
)
from training.transcription.batches import CROP_STEPS, LabelledSpectra, sample_crop
from training.transcription.targets import build_chart_targets, build_mix_targets, compute_loss

SALIENCE_PATH = FITTED / "salience.onnx"
# All set by judgement.
STEP_COUNT = 4000
LEARNING_RATE = 2.5e-3
CROPS_PER_BATCH = 5
MIXES_PER_BATCH = 2
MIX_LOSS_WEIGHT = 0.3
MIXERS = (mix_vocal, mix_instrumental, mix_vocal, mix_instrumental, mix_vocal, mix_backing_only, mix_vocal)
MIN_CLIP_STEPS = 2 * CROP_STEPS


def run_step(corpora: Corpora, output_path: Path) -> None:
    """Train the melody network on `corpora`, and write it to the ONNX file `output_path`."""
    training_clips, held_out_clips = list[LabelledSpectra](), list[LabelledSpectra]()
    for audio_path, chart_path in corpora.list_charted_previews():
        notes = read_chart(chart_path)
        if clip := label_preview(audio_path, notes):
            (held_out_clips if is_held_out(notes) else training_clips).append(clip)
    print(f"Aligned {len(training_clips)} training and {len(held_out_clips)} held-out previews", flush=True)
    torch.manual_seed(0)
    network = MelodyNetwork(load_salience_network(SALIENCE_PATH)).to(memory_format=torch.channels_last)
    report_accuracy(network, held_out_clips)
    train_network(network, training_clips, load_labelled_sources(corpora), STEP_COUNT // corpora.divisor)
    report_accuracy(network, held_out_clips)
    export_melody_network(network, output_path)


def label_preview(audio_path: Path, notes: Float32Array) -> LabelledSpectra | None:
    """Return the preview at `audio_path`, labelled by the chart's `notes`, or None if they do not align."""
    spectra = np.concatenate(list(stream_spectra([read_mid_side_samples(audio_path)])))
    if len(spectra) < MIN_CLIP_STEPS:
        return None
    spectra = spectra[: len(spectra) // 2 * 2]
    salience = predict_salience(spectra, SALIENCE_PATH)
    if (alignment := align_chart(notes, salience[0])) is None:
        return None
    targets = build_chart_targets(*map(torch.from_numpy, (salience, alignment.pitch, alignment.onset)))
    return LabelledSpectra(torch.from_numpy(spectra).half(), targets.half())


def train_network(
    network: MelodyNetwork, clips: Sequence[LabelledSpectra], sources: MixSources, step_count: int
) -> None:
    """Train `network` for `step_count` steps on crops of `clips` and on mixes of `sources`."""
    mixes = generate_mixes(sources)

    def compute_batch_loss() -> torch.Tensor:
        """Return the loss of one random batch."""
        crop_batch = [sample_crop(clips[index]) for index in torch.randint(len(clips), (CROPS_PER_BATCH,))]
        mix_batch = [next(mixes) for _ in range(MIXES_PER_BATCH)]
        return compute_loss(network, crop_batch) + MIX_LOSS_WEIGHT * compute_loss(network, mix_batch)

    train_with_muon(network, compute_batch_loss, step_count=step_count, learning_rate=LEARNING_RATE)


def generate_mixes(sources: MixSources) -> Iterator[LabelledSpectra]:
    """Yield random mixes of `sources` without end."""
    rng = np.random.default_rng(0)
    for mixer in cycle(MIXERS):
        spectra, pitch = generate_example(mixer, sources, rng)
        yield LabelledSpectra(torch.from_numpy(spectra), build_mix_targets(*pitch))


def report_accuracy(network: MelodyNetwork, clips: Sequence[LabelledSpectra]) -> None:
    """Print the mean chroma accuracy of the vocal lines of `network`, on the note frames of `clips`."""
    accuracies = []
    for spectra, targets in clips:
        with torch.no_grad():
            (output,) = OutputActivation()(network(spectra[None].float())).numpy()
        notes = targets[:, NOTE_LINE].float().numpy()
        is_note = notes[:, PITCH_COLUMNS].any(axis=1)
        accuracies.append(
            [compute_chroma_accuracy(output[line, is_note], notes[is_note]) for line in (F0_LINE, NOTE_LINE)]
        )
    print("Chroma accuracy of the f0 and note lines:", np.mean(accuracies, axis=0).round(3), flush=True)
