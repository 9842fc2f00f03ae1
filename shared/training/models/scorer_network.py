"""The network that scores a hum aligned with a candidate, as a log-odds."""

import torch
from torch import nn
from torch.nn import functional

from humdex.match.pruning import TYPICAL_FRAMES
from humdex.match.scorer_features import (
    LEAD_IN_FRAMES,
    MAX_SCORED_FRAMES,
    NETWORK_STRIDE,
    SCORER_FEATURE_COUNT,
)

# All set by judgement.
FINE_UNITS = 32
COARSE_UNITS = 64
HEAD_UNITS = 48
OUTPUT_GAIN = 6.0


class ResidualConvolution(nn.Module):  # type: ignore[misc]
    """A residual convolution of width 3 on axis 1. As a matrix product it trains faster than `nn.Conv1d`."""

    def __init__(self, unit_count: int, dilation: int = 1) -> None:
        super().__init__()
        self.linear, self.dilation = nn.Linear(3 * unit_count, unit_count), dilation

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Transform `frames`, shape (batch, frames, units), to the same shape."""
        padded, span = functional.pad(frames, (0, 0, self.dilation, self.dilation)), 2 * self.dilation
        return (frames + self.linear(torch.cat([padded[:, :-span], frames, padded[:, span:]], 2))).relu()


class ScorerNetwork(nn.Module):  # type: ignore[misc]
    """A convolutional network over time that halves the frame rate twice, then pools."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            nn.Linear(2 * SCORER_FEATURE_COUNT, FINE_UNITS), nn.ReLU(), ResidualConvolution(FINE_UNITS)
        )
        self.coarse = nn.Sequential(
            nn.Linear(2 * FINE_UNITS, COARSE_UNITS), nn.ReLU(), ResidualConvolution(COARSE_UNITS)
        )
        self.global_context = nn.Linear(COARSE_UNITS, COARSE_UNITS)
        self.dilated_convolution = ResidualConvolution(COARSE_UNITS, 2)
        self.head = nn.Sequential(
            nn.Linear(3 * COARSE_UNITS + 1, HEAD_UNITS), nn.ReLU(), nn.Linear(HEAD_UNITS, 2)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Map `features`, shape (candidates, frames, `SCORER_FEATURE_COUNT`), to one log-odds each."""
        candidate_count, hum_start = features.shape[0], LEAD_IN_FRAMES // NETWORK_STRIDE
        relative_length = features[:, :, 0].sum(1, keepdim=True) / TYPICAL_FRAMES
        fine = self.fine(features.reshape(candidate_count, -1, 2 * SCORER_FEATURE_COUNT))
        coarse = self.coarse(fine.reshape(candidate_count, -1, 2 * FINE_UNITS))
        # The global context lets an error weigh more when the singer is otherwise in tune.
        coarse = self.dilated_convolution(
            coarse + self.global_context(coarse[:, hum_start:].mean(1, keepdim=True))
        )
        hum_frames = coarse[:, hum_start:]
        pooled_features = [
            hum_frames.mean(1),
            hum_frames.amax(1),
            coarse[:, hum_start - 1],
            relative_length.clamp(max=MAX_SCORED_FRAMES / TYPICAL_FRAMES).log(),
        ]
        similarity, start_score = self.head(torch.cat(pooled_features, 1)).unbind(1)
        return OUTPUT_GAIN * (1 + similarity * relative_length[:, 0].sqrt() + start_score)


class ScorerEnsemble(nn.ModuleList):  # type: ignore[misc]
    """Several `ScorerNetwork`s."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Return the mean of the members' log-odds for `features`."""
        return torch.stack([member(features) for member in self]).mean(0)
