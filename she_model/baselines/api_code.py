"""API+CODE (Hu et al. 2018): GRUs read the tokens and the calls, and their contexts are summed into a GRU decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import Encoded, Memory, Recurrent, State, padded, word_losses, words_of
from she_model.batches import Batch
from she_model.network.dropout import Dropping, dropout
from she_model.network.layers import linear
from she_model.views import Part
from she_model.vocabulary import PAD, Vocabulary

_WORDS_AT_ONCE = 4


class _Encoder(nn.Module):
    """A GRU, with the additive attention over its states."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gru, self.key = nn.GRU(width, width, batch_first=True), linear(width, width)

    def forward(self, embedded: Tensor, is_padding: Tensor) -> Memory:
        states = self.gru(embedded)[0].to(embedded.dtype)
        return Memory(states, is_padding, self.key(states))


class _Decoder(Dropping):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        width = settings.width
        self.queries, self.weights = linear(width, width, parts=2), nn.Parameter(torch.randn(2, width) / width**0.5)
        self.cell, self.join = nn.GRUCell(2 * width, width), linear(2 * width, width)

    def _context(self, hidden: Tensor, memories: list[Memory]) -> Tensor:
        context = torch.zeros_like(hidden)
        for memory, query, weights in zip(memories, self.queries(hidden).chunk(2, -1), self.weights, strict=True):
            assert memory.keys is not None
            energies = (memory.keys[:, None] + query.view(len(memory.keys), -1, 1, query.shape[-1])).tanh_()
            context = context + memory.mix((energies * weights.to(energies.dtype)).sum(-1)).view_as(hidden)
        return context

    def forward(self, inputs: Tensor, encoded: Encoded) -> tuple[Tensor, State]:
        hidden, steps = encoded.state[0][0], []
        for word in inputs.unbind(1):
            context = self._context(hidden, encoded.memories)
            hidden = self.cell(torch.cat([word, context], -1), hidden).to(word.dtype)
            steps.append(torch.cat([hidden, context], -1))
        return dropout(self.join(torch.stack(steps, 1)).tanh(), self.rate), (hidden[None],)


class ApiCode(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.tokens, self.calls, self.decoder = _Encoder(settings.width), _Encoder(settings.width), _Decoder(settings)

    def encode(self, batch: Batch) -> Encoded:
        tokens, calls = (words_of(batch, part) for part in (Part.TOKENS, Part.CALLS))
        memories = [self.tokens(self.embed(tokens), tokens == PAD), self.calls(self.embed(calls), calls == PAD)]
        return Encoded(memories, ((memories[0].last + memories[1].last)[None] / 2,))

    def forward(self, batch: Batch) -> Tensor:
        """The decoder goes word by word, and most summaries are short, so those that have ended are left behind."""
        targets, (memories, (hidden,)) = self.targets(batch), self.encode(batch)
        lengths, order = (targets != PAD).sum(1).sort(descending=True, stable=True)
        inputs, hidden, features = self.embed(padded(batch.inputs, batch)[order]), hidden[:, order], []
        memories = [memory.of(order) for memory in memories]
        for number, words in enumerate(inputs.split(_WORDS_AT_ONCE, dim=1)):
            going_on = max(1, int((lengths > number * _WORDS_AT_ONCE).sum()))
            memories = [memory.of(slice(going_on)) for memory in memories]
            part, (hidden,) = self.decoder(words[:going_on], Encoded(memories, (hidden[:, :going_on],)))
            features.append(functional.pad(part, (0, 0, 0, 0, 0, len(words) - going_on)))
        return word_losses(self.generate, torch.cat(features, 1), targets[order]).sum()
