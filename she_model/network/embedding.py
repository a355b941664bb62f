"""Paper 2.4: x_i = Embedding(value_i) + Sinusoid(i). Marks are ours."""

import torch
from torch import Tensor, nn

from schemas.settings import ModelSettings
from she_model.batches import MARK_BITS
from she_model.network.dropout import Dropping, dropout
from she_model.network.precision import working_dtype
from she_model.vocabulary import UNKNOWN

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
        self.word_dropout = settings.word_dropout
        self.register_buffer("positions", sinusoids(_POSITIONS, settings.width), persistent=False)

    def forward(self, words: Tensor, positions: Tensor) -> Tensor:
        if self.training and self.word_dropout:
            words = words.masked_fill(torch.rand(words.shape, device=words.device) < self.word_dropout, UNKNOWN)
        x = torch.add(self.positions[positions], nn.functional.embedding(words, self.words), alpha=self.scale)
        return dropout(x.to(working_dtype(x)), self.rate)


class Marks(nn.Module):
    """A vector for each bit of a node's marks."""

    bits: Tensor

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.scale = settings.width**0.5
        self.vectors = nn.Parameter(0.3 * torch.randn(MARK_BITS, settings.width) / self.scale)
        self.register_buffer("bits", 1 << torch.arange(MARK_BITS), persistent=False)

    def forward(self, marks: Tensor) -> Tensor:
        is_set = (marks[..., None] & self.bits) != 0
        output: Tensor = is_set.to(working_dtype(self.vectors)) @ (self.scale * self.vectors)
        return output
