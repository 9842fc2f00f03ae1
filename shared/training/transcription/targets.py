"""Training targets for the melody network, and its loss.

Targets have shape (frames, line, column). A frame's class probabilities sum to its weight, which is 0 where
nothing is known. An unknown onset is NaN.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import grey_closing, median_filter
from torch.nn import functional

from humdex.pitch.network_output import (
    CLASS_COLUMNS,
    F0_LINE,
    LEAD_LINE,
    LINE_COUNT,
    NOTE_LINE,
    ONSET_COLUMN,
    SILENCE_COLUMN,
)
from humdex.runtime.arrays import Float32Array
from training.models.melody_network import MelodyNetwork
from training.models.salience_network import encode_pitch
from training.transcription.batches import LabelledSpectra

# All set by judgement.
GLIDE_WIDTH_SEMITONES = 1.5
SMOOTHED_NOTE_WEIGHT = 0.4
"""The weight of a note that is only a median-filtered f0."""
SILENCE_IN_NOTE = 0.15
"""The likelihood of an unvoiced frame inside a chart's note, relative to that of the note's pitch."""
NOTE_PRIOR = 0.03
NEAR_NOTE_FRAMES = 9
ONSET_KERNEL = (0.1, 0.23, 0.34, 0.23, 0.1)
LEGATO_FRAMES = 7
NOTE_MEDIAN_FRAMES = 13
LINE_WEIGHTS = {F0_LINE: 0.6, NOTE_LINE: 1.0, LEAD_LINE: 0.5}
ONSET_WEIGHT = 3.0


def normalize_classes(weights: torch.Tensor) -> torch.Tensor:
    """Scale each frame of `weights` to a sum of 1, unless it is all zero."""
    return functional.normalize(weights, 1, -1, 1e-6)


def build_mix_targets(voice: Float32Array, lead: Float32Array) -> torch.Tensor:
    """Return the targets of one synthetic mix, from the pitch of its `voice` and of its `lead` per frame."""
    notes = median_filter(np.where(voice > 0, voice, grey_closing(voice, LEGATO_FRAMES)), NOTE_MEDIAN_FRAMES)
    pitch = torch.from_numpy(np.array([voice, notes, lead]))
    classes = normalize_classes(encode_pitch(pitch))
    classes[NOTE_LINE] *= SMOOTHED_NOTE_WEIGHT
    onset = torch.where((pitch[F0_LINE] > 0).any(), torch.nan, 0.0).expand_as(pitch)
    return torch.cat([classes, onset[..., None]], -1).transpose(0, 1)


def build_chart_targets(salience: torch.Tensor, pitch: torch.Tensor, onset: torch.Tensor) -> torch.Tensor:
    """Return the targets of one preview, from the `salience` network's output and its chart's frame labels.

    A chart has no glides or vibrato, so the f0 target is the network's posterior near the chart's note.
    """
    notes = normalize_classes(encode_pitch(pitch))
    likelihood = encode_pitch(pitch, GLIDE_WIDTH_SEMITONES)
    likelihood[:, SILENCE_COLUMN] += SILENCE_IN_NOTE * (pitch > 0)
    is_note = (pitch > 0).float()
    is_near_note = functional.max_pool1d(is_note[None], NEAR_NOTE_FRAMES, 1, NEAR_NOTE_FRAMES // 2)[0] > 0
    likelihood[is_near_note & (pitch == 0)] = 1
    voice, lead = salience
    f0 = normalize_classes((voice + NOTE_PRIOR * notes) * likelihood)
    lead = torch.where(pitch[:, None] > 0, f0, lead)
    kernel = torch.tensor(ONSET_KERNEL)
    onset = functional.conv1d(onset[None], kernel[None, None], padding="same")[0]
    return torch.cat([torch.stack([f0, notes, lead], 1), onset[:, None, None].expand(-1, LINE_COUNT, 1)], -1)


def compute_loss(network: MelodyNetwork, batch: Sequence[LabelledSpectra]) -> torch.Tensor:
    """Return the weighted mean cross-entropy of the classes and onsets of `network` on `batch`."""
    logits = network(torch.stack([clip.spectra for clip in batch]))
    targets = torch.stack([clip.targets for clip in batch]).transpose(1, 2)
    entropies = -(targets[..., CLASS_COLUMNS] * logits[..., CLASS_COLUMNS].log_softmax(3)).sum(3).mean((0, 2))
    onset = targets[:, NOTE_LINE, :, ONSET_COLUMN]
    onset_loss = functional.binary_cross_entropy_with_logits(
        logits[:, NOTE_LINE, :, ONSET_COLUMN], onset.nan_to_num(0), onset.isfinite().float()
    )
    return sum(weight * entropies[line] for line, weight in LINE_WEIGHTS.items()) + ONSET_WEIGHT * onset_loss
