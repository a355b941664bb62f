"""Paper 2.4: x_i = Embedding(value_i) + Sinusoid(i)."""

import torch
from torch import Tensor, nn

from schemas.settings import ModelSettings
from she_model.network.dropout import Dropping, dropout
from she_model.network.layers import working_dtype

_POSITIONS = 1024


def sinusoids(positions: int, width: int) -> Tensor:
    angles = torch.arange(positions)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]


class Embedding(Dropping):
    positions: Tensor

    def __init__(self, words: int, settings: ModelSettings) -> None:
        super().__init__(settings)
        # Scaled up on use, a word starts as loud as its position, and the matrix suits a tied output layer.
        self.scale = settings.width**0.5
        self.words = nn.Parameter(torch.randn(words, settings.width) / self.scale)
        self.register_buffer("positions", sinusoids(_POSITIONS, settings.width), persistent=False)

    def forward(self, words: Tensor, positions: Tensor) -> Tensor:
        x = torch.add(self.positions[positions], nn.functional.embedding(words, self.words), alpha=self.scale)
        return dropout(x.to(working_dtype(x)), self.rate)
