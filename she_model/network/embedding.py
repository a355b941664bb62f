"""Paper 2.4: x_i = Embedding(value_i) + Sinusoid(i). Marks are ours."""

import torch
from torch import Tensor, nn

from schemas.settings import ModelSettings
from she_model.data.node_marks import MARK_BITS
from she_model.data.vocabulary import UNKNOWN
from she_model.network.dropout import DropoutModule, dropout
from she_model.network.precision import working_dtype

_POSITIONS = 1024
_WAVELENGTH_BASE = 10_000
# The size at which a mark's vector starts, as a share of a word's.
_INITIAL_MARK_SIZE = 0.3


def sinusoids(positions: int, width: int) -> Tensor:
    """(positions, width): the position encodings of Vaswani et al. 2017, with sines and cosines in turn."""
    wavelengths = _WAVELENGTH_BASE ** (torch.arange(0, width, 2) / width)
    angles = torch.arange(positions)[:, None] / wavelengths
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]


class Embedding(DropoutModule):
    positions: Tensor

    def __init__(self, words: int, settings: ModelSettings) -> None:
        super().__init__(settings)
        # The matrix starts small, which suits a tied output layer. It is scaled by sqrt(width) on use, so that
        # embeddings and position encodings start at the same size.
        self.scale = settings.width**0.5
        self.words = nn.Parameter(torch.randn(words, settings.width) / self.scale)
        self.word_dropout = settings.word_dropout
        self.register_buffer("positions", sinusoids(_POSITIONS, settings.width), persistent=False)

    def forward(self, words: Tensor, positions: Tensor) -> Tensor:
        """Vocabulary ids of any shape, and positions that broadcast to it, to (..., W)."""
        if self.training and self.word_dropout:
            is_dropped = torch.rand(words.shape, device=words.device) < self.word_dropout
            words = words.masked_fill(is_dropped, UNKNOWN)
        embedded = nn.functional.embedding(words, self.words)
        x = torch.add(self.positions[positions], embedded, alpha=self.scale)
        return dropout(x.to(working_dtype(x)), self.rate)


class MarkEmbedding(nn.Module):
    """A vector for each bit of a node's marks."""

    bits: Tensor

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.scale = settings.width**0.5
        self.vectors = nn.Parameter(_INITIAL_MARK_SIZE * torch.randn(MARK_BITS, settings.width) / self.scale)
        self.register_buffer("bits", 1 << torch.arange(MARK_BITS), persistent=False)

    def forward(self, marks: Tensor) -> Tensor:
        """(...) to (..., W): the sum of the vectors of the bits that are set."""
        is_set = (marks[..., None] & self.bits) != 0  # (..., MARK_BITS)
        output: Tensor = is_set.to(working_dtype(self.vectors)) @ (self.scale * self.vectors)
        return output
