"""API+CODE (Hu et al. 2018): GRUs read the tokens and the calls, and their contexts are summed into a GRU decoder."""

import torch
from torch import Tensor, nn

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import Encoded, Memory, Recurrent, State, words_of
from she_model.batches import Batch
from she_model.network.dropout import Dropping, dropout
from she_model.network.layers import linear
from she_model.views import Part
from she_model.vocabulary import PAD, Vocabulary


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
