"""API+CODE (Hu et al. 2018): GRUs read the tokens and the calls, and their contexts are summed into a GRU decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import Decoded, Encoded, Memory, Recurrent, word_losses, words_of
from she_model.data.batches import Batch
from she_model.data.node_marks import Part
from she_model.data.vocabulary import PAD, Vocabulary
from she_model.network.dropout import DropoutModule, dropout
from she_model.network.layers import linear

# After this many words, training leaves out the summaries that have ended.
_WORDS_AT_ONCE = 4


class _Encoder(nn.Module):
    """A GRU, with the additive attention over its states."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width, batch_first=True)
        self.key = linear(width, width)

    def forward(self, embedded: Tensor, is_padding: Tensor) -> Memory:
        states, _ = self.gru(embedded)
        states = states.to(embedded.dtype)
        return Memory(states, is_padding, self.key(states))


def _additive_scores(memory: Memory, queries: Tensor, weights: Tensor) -> Tensor:
    """weights . tanh(key + query) for (B K, W) queries, as (B, K, L) (Bahdanau et al. 2015)."""
    assert memory.keys is not None
    size, _, width = memory.keys.shape
    energies = (memory.keys[:, None] + queries.view(size, -1, 1, width)).tanh_()  # (B, K, L, W)
    return (energies * weights.to(energies.dtype)).sum(-1)


class _Decoder(DropoutModule):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        width = settings.width
        # One attention for the tokens, and one for the calls.
        self.queries = linear(width, width, parts=2)
        self.weights = nn.Parameter(torch.randn(2, width) / width**0.5)
        self.cell = nn.GRUCell(2 * width, width)
        self.join = linear(2 * width, width)

    def _context(self, hidden: Tensor, memories: list[Memory]) -> Tensor:
        context = torch.zeros_like(hidden)
        for memory, queries, weights in zip(memories, self.queries(hidden).chunk(2, -1), self.weights, strict=True):
            scores = _additive_scores(memory, queries, weights)
            context = context + memory.mix(scores).view_as(hidden)
        return context

    def forward(self, inputs: Tensor, encoded: Encoded) -> Decoded:
        (only_layer,) = encoded.state
        hidden = only_layer[0]  # (R, W)
        steps = []
        for word in inputs.unbind(1):
            context = self._context(hidden, encoded.memories)
            hidden = self.cell(torch.cat([word, context], -1), hidden).to(word.dtype)
            steps.append(torch.cat([hidden, context], -1))
        features = self.join(torch.stack(steps, 1)).tanh()
        return Decoded(dropout(features, self.rate), state=(hidden[None],), scores=[])


class ApiCode(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.tokens = _Encoder(settings.width)
        self.calls = _Encoder(settings.width)
        self.decoder = _Decoder(settings)

    def encode(self, batch: Batch) -> Encoded:
        token_ids = words_of(batch, Part.TOKENS)
        call_ids = words_of(batch, Part.CALLS)
        tokens = self.tokens(self.embed(token_ids), token_ids == PAD)
        calls = self.calls(self.embed(call_ids), call_ids == PAD)
        hidden = (tokens.last + calls.last)[None] / 2
        return Encoded([tokens, calls], state=(hidden,))

    def forward(self, batch: Batch) -> Tensor:
        """The decoder goes word by word, and most summaries are short, so those that have ended are left behind."""
        targets = self.targets(batch)
        encoded = self.encode(batch)
        # With the longest summaries first, those that have not ended are always the first few.
        lengths, order = (targets != PAD).sum(1).sort(descending=True, stable=True)
        inputs = self.embed(batch.padded(batch.inputs)[order])
        hidden = encoded.state[0][:, order]
        memories = [memory.of(order) for memory in encoded.memories]
        features = []
        for chunk, words in enumerate(inputs.split(_WORDS_AT_ONCE, dim=1)):
            words_done = chunk * _WORDS_AT_ONCE
            active = max(1, int((lengths > words_done).sum()))
            memories = [memory.of(slice(active)) for memory in memories]
            decoded = self.decoder(words[:active], Encoded(memories, state=(hidden[:, :active],)))
            (hidden,) = decoded.state
            ended = len(words) - active
            features.append(functional.pad(decoded.features, (0, 0, 0, 0, 0, ended)))
        return word_losses(self.generate, torch.cat(features, 1), targets[order]).sum()
