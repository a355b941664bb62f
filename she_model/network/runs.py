"""Help with copying whole phrases, which a small model otherwise takes long to learn.

A node's *run* is the number of words before it that are also the last words of the summary so far.
Shapes: B functions, N words of a summary or hypotheses of a beam, L nodes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.network.decoder import Words
from she_model.network.layers import linear

LONGEST_RUN = 4


def _to_next_node(x: Tensor) -> Tensor:
    return functional.pad(x, (1, -1))


class Trail(NamedTuple):
    """Small integers of shape (B, N, L)."""

    runs: Tensor
    # 1 where the summary holds the node's word already.
    used: Tensor

    @classmethod
    def of_summaries(cls, previous: Tensor, node_outputs: Tensor) -> "Trail":
        """For all words at once, from the (B, N) output ids of the words before them."""
        holds = (previous[..., None] == node_outputs[:, None]).to(torch.int8)
        runs = follows = _to_next_node(holds)
        for _ in range(LONGEST_RUN - 1):
            runs = follows * (1 + functional.pad(runs, (1, -1, 1, -1)))
        return cls(runs, (holds.cumsum(1, dtype=torch.int16) > 0).to(torch.int8))

    def after(self, previous: Tensor, node_outputs: Tensor) -> "Trail":
        """One word on."""
        holds = (previous[..., None] == node_outputs[:, None]).to(torch.int8)
        return Trail(_to_next_node(holds * (1 + self.runs).clamp(max=LONGEST_RUN)), self.used | holds)


class CopyRuns(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.trust = linear(settings.width, 3)
        self.trust.weight.data.mul_(0.1)
        self.trust.bias.data.copy_(torch.tensor([1.0, 0.5, -1.0]))

    def forward(self, trail: Trail, words: Words, states: Tensor) -> Tensor:
        """A bias for the pointer's scores. Each state decides how far to trust a run, and to shun a used word."""
        follows, longer, used = words.by_function(self.trust(states))[..., None].unbind(2)
        runs = trail.runs.to(follows.dtype)
        bias: Tensor = follows * runs.clamp(max=1) + longer * runs + used * trail.used.to(follows.dtype)
        return bias
