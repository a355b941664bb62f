"""What the recurrent baselines share: one embedding, attention over what was encoded, the loss, and a search's state.

Shapes: B functions, R rows of a decoder (B, or B K in a search), L positions, M words, width W.
"""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.data.batches import Batch, round_length, round_rows
from she_model.data.node_marks import Part, part_of
from she_model.data.vocabulary import PAD, UNKNOWN, Vocabulary
from she_model.network.dropout import DropoutModule, dropout
from she_model.network.interface import Decoding, Summariser
from she_model.network.layers import linear, mask_bias
from she_model.network.precision import float32_or_wider, working_dtype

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
        """The (B, K M, W) contexts: the values, weighted by the softmax of the scores."""
        padding = mask_bias(self.is_padding, scores.dtype)[:, None]
        weights = (scores + padding).softmax(-1)
        return weights.to(self.values.dtype) @ self.values

    def of(self, functions: Tensor | slice) -> "Memory":
        values = self.values[functions]
        keys = None if self.keys is None else self.keys[functions]
        return Memory(values, self.is_padding[functions], keys)

    @property
    def last(self) -> Tensor:
        """(B, W), at the last position that is no padding."""
        last_position = (~self.is_padding).sum(1) - 1
        return self.values.take_along_dim(last_position[:, None, None], dim=1)[:, 0]


class Encoded(NamedTuple):
    """What a decoder attends to, and the state from which it goes on."""

    memories: list[Memory]
    state: State


class Decoded(NamedTuple):
    features: Tensor  # (R, M, W), from which the words are generated
    state: State
    # For each memory, the (B, K M, L) scores before the softmax, if the decoder keeps them.
    scores: list[Tensor]


class Span(NamedTuple):
    positions: Tensor  # (B, L) in the batch's nodes
    is_padding: Tensor  # (B, L)


def span_of(batch: Batch, *parts: Part) -> Span:
    """Where these adjacent parts of a view lie in each function."""
    device = batch.nodes.device
    inside = torch.isin(part_of(batch.node_marks), torch.tensor(parts, device=device))
    starts = inside.int().argmax(1, keepdim=True)
    lengths = inside.sum(1, keepdim=True)
    offsets = torch.arange(round_length(int(lengths.max())), device=device)
    positions = (starts + offsets).clamp(max=inside.shape[1] - 1)
    return Span(positions, is_padding=offsets >= lengths)


def words_of(batch: Batch, part: Part) -> Tensor:
    """The (B, L) vocabulary ids of one part of a view."""
    span = span_of(batch, part)
    return batch.nodes.gather(1, span.positions).masked_fill(span.is_padding, PAD)


def word_losses(generate: nn.Module, features: Tensor, targets: Tensor) -> Tensor:
    """-log P for (B, M) targets, and 0 for padding, on which the large product is not spent."""
    flat_targets = targets.flatten()
    is_padding = flat_targets == PAD
    word_count = int((~is_padding).sum())
    slots = is_padding.int().argsort(stable=True)[: round_rows(word_count)]
    logits = generate(features.flatten(0, 1).index_select(0, slots))
    losses = functional.cross_entropy(logits, flat_targets[slots], ignore_index=PAD, reduction="none")
    return losses.new_zeros(len(flat_targets)).index_copy(0, slots, losses).view_as(targets)


def lstm(settings: ModelSettings, layers: int, width: int = 0) -> nn.LSTM:
    """An LSTM over embeddings. Its states have the model's width, unless another is given."""
    between_layers = settings.dropout if layers > 1 else 0
    return nn.LSTM(settings.width, width or settings.width, layers, batch_first=True, dropout=between_layers)


def initial_state(hidden: Tensor, layers: int, cell: Tensor | None = None) -> State:
    """An LSTM's state from (B, W) tensors, the same in every layer. The cell is zero unless it is given."""
    if cell is None:
        cell = torch.zeros_like(hidden)
    return tuple(part.expand(layers, -1, -1).contiguous() for part in (hidden, cell))


class Embedder(DropoutModule):
    def __init__(self, words: int, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.words = nn.Parameter(torch.randn(words, settings.width))

    def forward(self, words: Tensor) -> Tensor:
        embedded = functional.embedding(words, self.words)
        return dropout(embedded.to(working_dtype(self.words)), self.rate)


class AttentiveDecoder(DropoutModule):
    """An LSTM, and then tanh(W [h ; context]) with a context from each memory. No context is fed back into the LSTM,
    so a whole summary takes one call."""

    def __init__(self, settings: ModelSettings, memories: int = 1) -> None:
        super().__init__(settings)
        self.lstm = lstm(settings, settings.decoder_layers)
        self.join = linear((1 + memories) * settings.width, settings.width)

    def forward(self, inputs: Tensor, encoded: Encoded) -> Decoded:
        state = tuple(part.to(inputs.dtype) for part in encoded.state)
        hidden, state = self.lstm(inputs, state)
        scores = [memory.scores(hidden) for memory in encoded.memories]
        contexts = [memory.mix(each).view_as(hidden) for memory, each in zip(encoded.memories, scores, strict=True)]
        features = self.join(torch.cat([hidden, *contexts], dim=-1)).tanh()
        return Decoded(dropout(features, self.rate), state, scores)


class Recurrent(Summariser):
    """A subclass has `encode`, and a `decoder` from (R, M, W) inputs and `Encoded` to `Decoded`."""

    word_parameters: tuple[str, ...] = ("embed.words", "generate.weight", "generate.bias")
    decoder: nn.Module

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings = settings
        self.embed = Embedder(len(vocabulary.words), settings)
        self.generate = linear(settings.width, vocabulary.generable)

    @abstractmethod
    def encode(self, batch: Batch) -> Encoded: ...

    def targets(self, batch: Batch) -> Tensor:
        """(B, M). These models cannot copy, so a word that they cannot generate is unknown."""
        needs_copying = batch.targets >= self.generate.out_features
        return batch.padded(batch.targets.masked_fill(needs_copying, UNKNOWN))

    def forward(self, batch: Batch) -> Tensor:
        inputs = self.embed(batch.padded(batch.inputs))
        decoded = self.decoder(inputs, self.encode(batch))
        return word_losses(self.generate, decoded.features, self.targets(batch)).sum()

    def start_decoding(self, batch: Batch) -> Decoding:
        return RecurrentDecoding(self, self.encode(batch))


class RecurrentDecoding(Decoding):
    def __init__(self, model: Recurrent, encoded: Encoded) -> None:
        self._model = model
        self._memories = encoded.memories
        self._state = [part[:, :, None] for part in encoded.state]  # (layers, B, K, W)

    def step(self, outputs: Tensor) -> Tensor:
        state = tuple(part.flatten(1, 2).contiguous() for part in self._state)  # (layers, B K, W)
        inputs = self._model.embed(outputs.reshape(-1, 1))  # (B K, 1, W)
        decoded = self._model.decoder(inputs, Encoded(self._memories, state))
        self._state = [part.unflatten(1, outputs.shape) for part in decoded.state]
        logits: Tensor = self._model.generate(decoded.features[:, 0])
        return logits.softmax(-1, float32_or_wider(logits)).view(*outputs.shape, -1)

    def reorder(self, parents: Tensor) -> None:
        self._state = [part.take_along_dim(parents[None, :, :, None], dim=2) for part in self._state]

    def keep(self, functions: Tensor) -> None:
        self._state = [part[:, functions] for part in self._state]
        self._memories = [memory.of(functions) for memory in self._memories]
