"""All that a `WordModel` and its beam search know about a network."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from she_model.data.batches import Batch


class Decoding(ABC):
    """The state of a search over B functions with K hypotheses each."""

    @abstractmethod
    def step(self, outputs: Tensor) -> Tensor:
        """Feed (B, K) output ids, and get each next output id's probability as (B, K, outputs)."""

    def copy_probability(self, parents: Tensor, outputs: Tensor) -> Tensor:
        """The part of the last step's probability for these (B, K) continuations that came from copying."""
        return torch.zeros_like(outputs, dtype=torch.float32)

    @abstractmethod
    def reorder(self, parents: Tensor) -> None:
        """Hypothesis k of function b now continues hypothesis `parents[b, k]`."""

    @abstractmethod
    def keep(self, functions: Tensor) -> None:
        """Forget all functions but these."""


class Summariser(nn.Module, ABC):
    """A network that learns summaries from batches, and writes them word by word."""

    # Parameters with a row for each word, which a warm start carries over word by word.
    word_parameters: tuple[str, ...] = ()
    # Whether what it trains depends on `progress`, the share of the steps that are done.
    has_phases = False
    progress = 0.0

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """The loss, summed over the words of the batch."""

    @abstractmethod
    def start_decoding(self, batch: Batch) -> Decoding:
        """Encode the batch. The first step has one hypothesis for each function."""
