"""Random crops of charted previews, augmented in the spectral domain."""

from typing import NamedTuple

import torch
from torch.nn import functional

from humdex.pitch.network_input import FRAMES_PER_STEP, SHORT_SPECTRA, SIDE_SPECTRUM, SPECTRUM_BINS
from humdex.pitch.network_output import ONSET_COLUMN, PITCH_COLUMNS

CROP_STEPS = 144
# All set by judgement. A `_RANGE` constant bounds a uniform draw.
STRETCH_PROBABILITY = 0.4
LOG_SPEED_RANGE = (-0.18, 0.18)
MAX_SHIFT_BINS = 6
MONO_PROBABILITY = 0.2
SIDE_RANGE_DB = (-4.0, 3.0)
LEVEL_RANGE_DB = (-4.0, 3.0)
EQUALIZER_BAND_COUNT = 12
EQUALIZER_SPREAD_DB = 3.0


class LabelledSpectra(NamedTuple):
    """The melody network's input and targets for one clip."""

    spectra: torch.Tensor
    """Shape (steps, spectra, bins)."""
    targets: torch.Tensor
    """Shape (frames, line, column)."""


def sample_crop(clip: LabelledSpectra) -> LabelledSpectra:
    """Return `CROP_STEPS` random steps of `clip`, with a random tempo, key, stereo width and equalization."""
    speed = torch.exp(sample_uniform(LOG_SPEED_RANGE) * (torch.rand(()) < STRETCH_PROBABILITY))
    first_step = (torch.rand(()) * (len(clip.spectra) - 2 - CROP_STEPS * speed)).floor()
    frames = FRAMES_PER_STEP * first_step + torch.arange(FRAMES_PER_STEP * CROP_STEPS) * speed
    steps = (frames.view(-1, FRAMES_PER_STEP).mean(1) - 0.5) / FRAMES_PER_STEP
    spectra = interpolate_rows(clip.spectra, steps.clamp(min=0))
    short_spectra = interpolate_rows(clip.spectra[:, SHORT_SPECTRA].reshape(-1, 1, SPECTRUM_BINS), frames)
    spectra[:, SHORT_SPECTRA] = short_spectra.view(CROP_STEPS, FRAMES_PER_STEP, SPECTRUM_BINS)
    targets = interpolate_rows(clip.targets, frames)
    targets[..., ONSET_COLUMN] = (targets[..., ONSET_COLUMN] * speed).clamp(max=1)

    shift = int(torch.randint(-MAX_SHIFT_BINS, MAX_SHIFT_BINS + 1, ()))
    targets[..., PITCH_COLUMNS] = functional.pad(targets[..., PITCH_COLUMNS], (shift, -shift))
    return LabelledSpectra(apply_random_gains(functional.pad(spectra, (shift, -shift))), targets)


def interpolate_rows(values: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """Return the rows of the 3-D `values` at fractional `positions`, by linear interpolation."""
    before, after = values[positions.long()].float(), values[positions.long() + 1].float()
    return torch.lerp(before, after, positions.frac()[:, None, None])


def apply_random_gains(spectra: torch.Tensor) -> torch.Tensor:
    """Change the level, the equalization and the stereo width of `spectra`, shape (steps, spectra, bins)."""
    bands_db = sample_uniform(LEVEL_RANGE_DB) + EQUALIZER_SPREAD_DB * torch.randn(1, 1, EQUALIZER_BAND_COUNT)
    gains = 10 ** (functional.interpolate(bands_db, SPECTRUM_BINS, mode="linear") / 20)
    magnitudes = torch.expm1(2 * spectra) * gains
    side_gain = 10 ** (sample_uniform(SIDE_RANGE_DB) / 20)
    magnitudes[:, SIDE_SPECTRUM] *= side_gain * (torch.rand(()) > MONO_PROBABILITY)
    return torch.log1p(magnitudes) / 2


def sample_uniform(bounds: tuple[float, float]) -> torch.Tensor:
    """Return a random scalar within `bounds`."""
    return torch.empty(()).uniform_(*bounds)
