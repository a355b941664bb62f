"""Paper 2.3: the whole model."""

import torch
from torch import Tensor

from schemas.settings import ModelSettings
from she_model.batches import Batch
from she_model.network.copying import PointerGenerator, distribution, target_loss
from she_model.network.decoder import Decoder, Hypotheses, WholeSummaries
from she_model.network.embedding import Embedding
from she_model.network.encoder import HybridEncoder
from she_model.network.interface import Decoding, Summariser
from she_model.network.layers import blocking_bias
from she_model.vocabulary import PAD, Vocabulary


class SHE(Summariser):
    word_parameters = ("embedding.words", "copying.generate.weight", "copying.generate.bias", "copying.tied_bias")

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.embedding = Embedding(len(vocabulary.words), settings)
        self.encoder = HybridEncoder(settings)
        self.decoder = Decoder(settings)
        self.copying = PointerGenerator(vocabulary.generable, settings)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """U as (B, L, W), the bias that hides its padding, and the decoder's inputs as (T, W)."""
        size, length = batch.nodes.shape
        positions = [
            torch.arange(length, device=batch.nodes.device).repeat(size),
            batch.word_slots % batch.longest_summary,
        ]
        # One look-up for both, since each gives a gradient as large as the whole embedding matrix.
        embedded = self.embedding(torch.cat([batch.nodes.flatten(), batch.inputs]), torch.cat(positions))
        x, inputs = embedded.split([size * length, len(batch.inputs)])
        padding = blocking_bias(batch.nodes == PAD, x.dtype)[:, None, None]
        return self.encoder(x.view(size, length, -1), batch, padding), padding, inputs

    def forward(self, batch: Batch) -> Tensor:
        encoded, padding, inputs = self.encode(batch)
        words = WholeSummaries(batch, padding.dtype)
        states = self.decoder(inputs, words, self.decoder.remember(encoded), padding)
        logits, weights, gate = self.copying(states, inputs, words, encoded, padding, self.embedding.words)
        node_outputs = batch.node_outputs[batch.word_slots // batch.longest_summary]
        return target_loss(logits, weights, gate, batch.targets, node_outputs)

    def start_decoding(self, batch: Batch) -> Decoding:
        return _Decoding(self, batch)


class _Decoding(Decoding):
    def __init__(self, model: SHE, batch: Batch) -> None:
        self.model, self.node_outputs = model, batch.node_outputs
        self.encoded, self.padding, _ = model.encode(batch)
        self.memories = [tuple(map(Tensor.contiguous, memory)) for memory in model.decoder.remember(self.encoded)]
        self.words = Hypotheses(len(batch.nodes), like=self.padding)
        self.position = batch.nodes.new_zeros(1)

    def step(self, words: Tensor) -> Tensor:
        model = self.model
        self.words.advance()
        inputs = model.embedding(words, self.position)
        self.position += 1
        states = model.decoder(inputs, self.words, self.memories, self.padding)
        logits, weights, gate = model.copying(
            states, inputs, self.words, self.encoded, self.padding, model.embedding.words
        )
        self.copied: Tensor = weights * (-gate).sigmoid()
        return distribution(logits, gate, self.copied, self.node_outputs)

    def copy_probability(self, parents: Tensor, outputs: Tensor) -> Tensor:
        holds_word = self.node_outputs[:, None] == outputs[..., None]
        return (self.copied.take_along_dim(parents[..., None], dim=1) * holds_word).sum(-1)

    def reorder(self, parents: Tensor) -> None:
        self.words.reorder(parents)

    def keep(self, functions: Tensor) -> None:
        self.words.keep(functions)
        self.encoded, self.padding = self.encoded[functions], self.padding[functions]
        self.node_outputs = self.node_outputs[functions]
        self.memories = [tuple(part[functions] for part in memory) for memory in self.memories]
