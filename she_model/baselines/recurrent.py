"""What the recurrent baselines share: one embedding, attention over what was encoded, the loss, and a search's state.

Shapes: B functions, R rows of a decoder (B, or B K in a search), L positions, M words, width W.
"""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.batches import Batch, round_length
from she_model.network.dropout import Dropping, dropout
from she_model.network.interface import Decoding, Summariser
from she_model.network.layers import blocking_bias, linear
from she_model.network.precision import at_least_single, working_dtype
from she_model.views import PARTS, Part
from she_model.vocabulary import PAD, UNKNOWN, Vocabulary

# A recurrent layer's tensors, each (layers, R, W).
State = tuple[Tensor, ...]


class Memory(NamedTuple):
    """What a decoder attends to."""

    values: Tensor  # (B, L, W)
    is_padding: Tensor  # (B, L)
    # For additive attention, the values as it compares them.
    keys: Tensor | None = None

    def scores(self, queries: Tensor) -> Tensor:
        """Dot products of (R, M, W) queries, as (B, K M, L)."""
        size, _, width = self.values.shape
        return torch.bmm(queries.reshape(size, -1, width).to(self.values.dtype), self.values.mT)

    def mix(self, scores: Tensor) -> Tensor:
        weights = (scores + blocking_bias(self.is_padding, scores.dtype)[:, None]).softmax(-1)
        return weights.to(self.values.dtype) @ self.values

    def of(self, functions: Tensor | slice) -> "Memory":
        return Memory._make(part if part is None else part[functions] for part in self)

    @property
    def last(self) -> Tensor:
        """(B, W), at the last position that is no padding."""
        return self.values.take_along_dim((~self.is_padding).sum(1)[:, None, None] - 1, dim=1)[:, 0]


class Encoded(NamedTuple):
    memories: list[Memory]
    state: State


def places_of(batch: Batch, *parts: Part) -> tuple[Tensor, Tensor]:
    """The (B, L) positions of these adjacent parts of a view, and which of them are padding."""
    inside = torch.isin(batch.node_marks % PARTS, torch.tensor(parts, device=batch.nodes.device))
    counts = inside.sum(1, keepdim=True)
    steps = torch.arange(round_length(int(counts.max())), device=inside.device)
    return (inside.int().argmax(1, keepdim=True) + steps).clamp(max=inside.shape[1] - 1), steps >= counts


def words_of(batch: Batch, part: Part) -> Tensor:
    places, is_padding = places_of(batch, part)
    return batch.nodes.gather(1, places).masked_fill(is_padding, PAD)


def padded(packed: Tensor, batch: Batch) -> Tensor:
    """A batch's (T,) words as (B, M)."""
    size = len(batch.nodes)
    return packed.new_zeros(size * batch.longest_summary).index_copy_(0, batch.word_slots, packed).view(size, -1)


def word_losses(generate: nn.Module, features: Tensor, targets: Tensor) -> Tensor:
    """-log P for (B, M) targets, and 0 for padding, on which the large product is not spent."""
    flat = targets.flatten()
    slots = (flat == PAD).int().argsort(stable=True)[: round_length(int((flat != PAD).sum()), rows=True)]
    logits = generate(features.flatten(0, 1).index_select(0, slots))
    losses = functional.cross_entropy(logits, flat[slots], ignore_index=PAD, reduction="none")
    return losses.new_zeros(len(flat)).index_copy(0, slots, losses).view_as(targets)


def lstm(settings: ModelSettings, layers: int, width: int = 0) -> nn.LSTM:
    between_layers = settings.dropout if layers > 1 else 0
    return nn.LSTM(settings.width, width or settings.width, layers, batch_first=True, dropout=between_layers)


def starting_from(hidden: Tensor, layers: int, cell: Tensor | None = None) -> State:
    """An LSTM's state, the same in every layer."""
    parts = hidden, torch.zeros_like(hidden) if cell is None else cell
    return tuple(part.expand(layers, -1, -1).contiguous() for part in parts)


class Embedder(Dropping):
    def __init__(self, words: int, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.words = nn.Parameter(torch.randn(words, settings.width))

    def forward(self, words: Tensor) -> Tensor:
        return dropout(functional.embedding(words, self.words).to(working_dtype(self.words)), self.rate)


class AttentiveDecoder(Dropping):
    """An LSTM, and then tanh(W [h ; context]) with a context from each memory. No context is fed back into the LSTM,
    so a whole summary takes one call."""

    def __init__(self, settings: ModelSettings, memories: int = 1) -> None:
        super().__init__(settings)
        self.lstm, self.join = (
            lstm(settings, settings.decoder_layers),
            linear((1 + memories) * settings.width, settings.width),
        )

    def with_scores(self, inputs: Tensor, encoded: Encoded) -> tuple[Tensor, State, list[Tensor]]:
        hidden, state = self.lstm(inputs, tuple(part.to(inputs.dtype) for part in encoded.state))
        scores = [memory.scores(hidden) for memory in encoded.memories]
        contexts = [memory.mix(each).view_as(hidden) for memory, each in zip(encoded.memories, scores, strict=True)]
        return dropout(self.join(torch.cat([hidden, *contexts], dim=-1)).tanh(), self.rate), state, scores

    def forward(self, inputs: Tensor, encoded: Encoded) -> tuple[Tensor, State]:
        return self.with_scores(inputs, encoded)[:2]


class Recurrent(Summariser):
    """A subclass has `encode`, and a `decoder` from (R, M, W) inputs and `Encoded` to features and the next state."""

    word_parameters: tuple[str, ...] = ("embed.words", "generate.weight", "generate.bias")
    decoder: nn.Module

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings = settings
        self.embed, self.generate = (
            Embedder(len(vocabulary.words), settings),
            linear(settings.width, vocabulary.generable),
        )

    @abstractmethod
    def encode(self, batch: Batch) -> Encoded: ...

    def targets(self, batch: Batch) -> Tensor:
        """(B, M). These models cannot copy."""
        return padded(batch.targets.masked_fill(batch.targets >= self.generate.out_features, UNKNOWN), batch)

    def forward(self, batch: Batch) -> Tensor:
        features, _ = self.decoder(self.embed(padded(batch.inputs, batch)), self.encode(batch))
        return word_losses(self.generate, features, self.targets(batch)).sum()

    def start_decoding(self, batch: Batch) -> Decoding:
        return RecurrentDecoding(self, self.encode(batch))


class RecurrentDecoding(Decoding):
    def __init__(self, model: Recurrent, encoded: Encoded) -> None:
        self._model, self._memories = model, encoded.memories
        self._state = [part[:, :, None] for part in encoded.state]  # (layers, B, K, W)

    def step(self, outputs: Tensor) -> Tensor:
        encoded = Encoded(self._memories, tuple(part.flatten(1, 2).contiguous() for part in self._state))
        features, state = self._model.decoder(self._model.embed(outputs.reshape(-1, 1)), encoded)
        self._state = [part.unflatten(1, outputs.shape) for part in state]
        logits: Tensor = self._model.generate(features[:, 0])
        return logits.softmax(-1, at_least_single(logits)).view(*outputs.shape, -1)

    def reorder(self, parents: Tensor) -> None:
        self._state = [part.take_along_dim(parents[None, :, :, None], dim=2) for part in self._state]

    def keep(self, functions: Tensor) -> None:
        self._state = [part[:, functions] for part in self._state]
        self._memories = [memory.of(functions) for memory in self._memories]
