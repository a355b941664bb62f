"""Help with copying whole phrases, which a small model otherwise takes long to learn.

A node's *run* is the number of words before it that are also the last words of the summary so far.
Shapes: B functions, N words of a summary or hypotheses of a beam, L nodes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.network.decoder import WordLayout
from she_model.network.layers import linear

LONGEST_RUN = 4
# The first weights of the three features: that a node has a run, the run's length, and that its word has been used.
_INITIAL_FEATURE_WEIGHTS = (1.0, 0.5, -1.0)
# At first, the decoder's state changes those weights only a little.
_INITIAL_STATE_SCALE = 0.1


def _to_next_node(x: Tensor) -> Tensor:
    return functional.pad(x, (1, -1))


def _to_next_word_and_node(x: Tensor) -> Tensor:
    return functional.pad(x, (1, -1, 1, -1))


def _matches(words: Tensor, node_outputs: Tensor) -> Tensor:
    """(B, N, L): 1 where the node holds the word, else 0."""
    return (words[..., None] == node_outputs[:, None]).to(torch.int8)


class CopyHistory(NamedTuple):
    """What the summary so far says about each node, as small integers of shape (B, N, L)."""

    runs: Tensor
    # 1 where the summary holds the node's word already.
    used: Tensor

    @classmethod
    def empty(cls, nodes: Tensor) -> "CopyHistory":
        """Before the first word of a search over these (B, L) nodes."""
        zeros = torch.zeros_like(nodes, dtype=torch.int8)[:, None]
        return cls(runs=zeros, used=zeros)

    @classmethod
    def of_summaries(cls, previous: Tensor, node_outputs: Tensor) -> "CopyHistory":
        """For all words at once, from the (B, N) output ids of the words before them."""
        matches = _matches(previous, node_outputs)
        follows_match = _to_next_node(matches)
        runs = follows_match
        for _ in range(LONGEST_RUN - 1):
            runs = follows_match * (1 + _to_next_word_and_node(runs))
        used = matches.cumsum(1, dtype=torch.int16) > 0
        return cls(runs, used.to(torch.int8))

    def after(self, previous: Tensor, node_outputs: Tensor) -> "CopyHistory":
        """The history once each hypothesis has gained its word of the (B, N) output ids."""
        matches = _matches(previous, node_outputs)
        longer_runs = (1 + self.runs).clamp(max=LONGEST_RUN)
        return CopyHistory(_to_next_node(matches * longer_runs), self.used | matches)

    def reordered(self, parents: Tensor) -> "CopyHistory":
        """See `Decoding.reorder`."""
        index = parents[..., None]
        return CopyHistory(self.runs.take_along_dim(index, dim=1), self.used.take_along_dim(index, dim=1))

    def of(self, functions: Tensor) -> "CopyHistory":
        return CopyHistory(self.runs[functions], self.used[functions])


class CopyRuns(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.trust = linear(settings.width, len(_INITIAL_FEATURE_WEIGHTS))
        self.trust.weight.data.mul_(_INITIAL_STATE_SCALE)
        self.trust.bias.data.copy_(torch.tensor(_INITIAL_FEATURE_WEIGHTS))

    def forward(self, history: CopyHistory, layout: WordLayout, states: Tensor) -> Tensor:
        """A (B, N, L) bias for the pointer's scores. Each of the decoder's states weighs the three features."""
        weights = layout.by_function(self.trust(states))  # (B, N, 3)
        has_run_weight, length_weight, used_weight = weights[..., None].unbind(2)
        run_length = history.runs.to(weights.dtype)
        has_run = run_length.clamp(max=1)
        used = history.used.to(weights.dtype)
        bias: Tensor = has_run_weight * has_run + length_weight * run_length + used_weight * used
        return bias
