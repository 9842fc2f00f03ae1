"""The network that embeds a melody window, and its contrastive loss.

See van den Oord, Li and Vinyals, "Representation learning with contrastive predictive coding" (2018).
"""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from humdex.index.embeddings import DIMENSIONS, INPUT_COUNT

# Both set by judgement.
HIDDEN_UNITS = (384, 256, 192)
HUM_EMBEDDING_GAIN = 4.0
MAX_LOG_ODDS = 35  # Prevents overflow of the odds, and subnormal values, which are slow.


class EmbeddingNetwork(nn.Module):  # type: ignore[misc]
    """A multilayer perceptron with one output for song windows and one for hum windows."""

    def __init__(self) -> None:
        super().__init__()
        sizes = (INPUT_COUNT, *HIDDEN_UNITS)
        hidden_layers = [layer for shape in pairwise(sizes) for layer in (nn.Linear(*shape), nn.ReLU())]
        self.layers = nn.Sequential(*hidden_layers, nn.Linear(sizes[-1], 2 * DIMENSIONS))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Map `inputs`, shape (windows, `INPUT_COUNT`), to shape (windows, 2 * `DIMENSIONS`).

        Each row is the song embedding, of unit length, followed by the hum embedding.
        """
        song_embeddings, hum_embeddings = self.layers(inputs).split(DIMENSIONS, 1)
        return torch.cat([functional.normalize(song_embeddings), HUM_EMBEDDING_GAIN * hum_embeddings], 1)


def compute_contrastive_loss(hums: torch.Tensor, songs: torch.Tensor) -> torch.Tensor:
    """Return the symmetric InfoNCE loss of the embeddings `hums` and `songs`, shape (pairs, `DIMENSIONS`).

    The gradients are computed analytically, because autograd would traverse the (pairs, pairs) matrix many
    times. The result has the value of the loss and the gradient of a linear surrogate.
    """
    with torch.no_grad():
        odds = (hums @ songs.T).clamp_(-MAX_LOG_ODDS, MAX_LOG_ODDS).exp_()
        hum_totals, song_totals = odds.sum(1, keepdim=True), odds.sum(0)[:, None]
        loss = ((hum_totals.log() + song_totals.log()) / 2 - (hums * songs).sum(1, keepdim=True)).mean()
        odds *= (0.5 / hum_totals) + (0.5 / song_totals.T)
        hum_gradients, song_gradients = odds @ songs - songs, odds.T @ hums - hums
    surrogate = ((hums * hum_gradients).sum() + (songs * song_gradients).sum()) / len(hums)
    return surrogate - surrogate.detach() + loss
