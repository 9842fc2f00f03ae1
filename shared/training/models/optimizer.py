"""The training loop of the embedding and scorer networks, with the Muon optimizer."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

MOMENTUM = 0.95
WARMUP_FRACTION = 0.02
DECAY_FRACTION = 0.7
WEIGHT_DECAY = 0.02
REPORT_COUNT = 10
# The polynomial and its scaling are Muon's: Jordan et al., "Muon: An optimizer for hidden layers" (2024).
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 5
_ADAM_RMS = 0.2


def train_with_muon(
    network: nn.Module,
    compute_batch_loss: Callable[[], torch.Tensor],
    *,
    step_count: int,
    learning_rate: float,
) -> None:
    """Minimize `compute_batch_loss` over `network` for `step_count` steps, with a peak of `learning_rate`.

    Weight matrices use Muon, which needs far fewer steps than Adam. The other parameters use Adam. PyTorch's
    own Muon computes in bfloat16, which is slow on most CPUs.
    """
    matrices = [weights for weights in network.parameters() if _is_matrix(weights)]
    momenta = [torch.zeros_like(weights) for weights in matrices]
    adam, losses = (
        torch.optim.Adam([weights for weights in network.parameters() if not _is_matrix(weights)]),
        [],
    )
    for step in range(step_count):
        warmup = (step + 1) / (WARMUP_FRACTION * step_count)
        decay = (step_count - step) / (DECAY_FRACTION * step_count)
        step_rate = learning_rate * min(warmup, 1, decay)
        network.zero_grad()
        loss = compute_batch_loss()
        loss.backward()
        adam.param_groups[0]["lr"] = step_rate
        adam.step()
        with torch.no_grad():
            for weights, momentum in zip(matrices, momenta, strict=True):
                momentum.mul_(MOMENTUM).add_(weights.grad)
                update = _orthogonalize_matrix((weights.grad + MOMENTUM * momentum).flatten(1))
                weights -= step_rate * (update.reshape(weights.shape) + WEIGHT_DECAY * weights)
        losses.append(loss.item())
        if len(losses) >= step_count / REPORT_COUNT:
            print(f"Step {step + 1} of {step_count}: loss {np.mean(losses):.3f}", flush=True)
            losses.clear()


def _is_matrix(weights: torch.Tensor) -> bool:
    """Return whether Muon updates `weights`: it has at least two axes and more than two rows."""
    return bool(weights.ndim > 1 and len(weights) > 2)


def _orthogonalize_matrix(matrix: torch.Tensor) -> torch.Tensor:
    """Approximately orthogonalize `matrix` by Newton-Schulz iteration, scaled to an Adam update's RMS."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix * _ADAM_RMS * matrix.shape[1] ** 0.5
