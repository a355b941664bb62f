"""Paper 2.3: the whole model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.batches import Batch
from she_model.network.copying import PointerGenerator, distribution, target_loss
from she_model.network.decoder import Decoder, Hypotheses, KeysValues, WholeSummaries, Words
from she_model.network.embedding import Embedding, Marks
from she_model.network.encoder import HybridEncoder
from she_model.network.interface import Decoding, Summariser
from she_model.network.layers import blocking_bias
from she_model.network.runs import CopyRuns, Trail
from she_model.vocabulary import PAD, START, Vocabulary


class SHE(Summariser):
    word_parameters = ("embedding.words", "copying.generate.weight", "copying.generate.bias", "copying.tied_bias")
    # The Transformer baselines differ in these.
    encoder_type: type[nn.Module] = HybridEncoder
    has_absolute_positions = True

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.embedding = Embedding(len(vocabulary.words), settings)
        self.encoder = self.encoder_type(settings)
        self.decoder = Decoder(settings)
        self.copying = PointerGenerator(vocabulary.generable, settings)
        self.marks = Marks(settings) if settings.has_context else None
        self.runs = CopyRuns(settings) if settings.copy_runs else None
        self.generable = vocabulary.generable

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """U as (B, L, W), the bias that hides its padding, and the decoder's inputs as (T, W)."""
        size, length = batch.nodes.shape
        positions = [
            batch.node_positions.flatten() * self.has_absolute_positions,
            batch.word_slots % batch.longest_summary,
        ]
        # One look-up for both, since each gives a gradient as large as the whole embedding matrix.
        embedded = self.embedding(torch.cat([batch.nodes.flatten(), batch.inputs]), torch.cat(positions))
        x, inputs = embedded.split([size * length, len(batch.inputs)])
        if self.marks:
            x = x + self.marks(batch.node_marks.flatten())
        padding = blocking_bias(batch.nodes == PAD, x.dtype)[:, None, None]
        return self.encoder(x.view(size, length, -1), batch, padding), padding, inputs

    def decode(
        self,
        inputs: Tensor,
        words: Words,
        trail: Trail | None,
        encoded: Tensor,
        memories: list[KeysValues],
        padding: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """What `PointerGenerator` gives for each word."""
        states, bias = self.decoder(inputs, words, memories, padding), padding[:, 0]
        if self.runs and trail:
            bias = bias + self.runs(trail, words, states)
        parts: tuple[Tensor, Tensor, Tensor] = self.copying(states, inputs, words, encoded, bias, self.embedding.words)
        return parts

    def forward(self, batch: Batch) -> Tensor:
        encoded, padding, inputs = self.encode(batch)
        words = WholeSummaries(batch, padding.dtype)
        trail = None
        if self.runs:
            previous = functional.pad(words.by_function(batch.targets[:, None])[..., 0], (1, -1), value=START)
            trail = Trail.of_summaries(previous, batch.node_outputs)
        logits, weights, gate = self.decode(inputs, words, trail, encoded, self.decoder.remember(encoded), padding)
        node_outputs = batch.node_outputs[batch.word_slots // batch.longest_summary]
        return target_loss(logits, weights, gate, batch.targets, node_outputs)

    def start_decoding(self, batch: Batch) -> Decoding:
        return _Decoding(self, batch)


class _Decoding(Decoding):
    def __init__(self, model: SHE, batch: Batch) -> None:
        self.model, self.nodes, self.node_outputs = model, batch.nodes, batch.node_outputs
        self.encoded, self.padding, _ = model.encode(batch)
        self.memories = [tuple(map(Tensor.contiguous, memory)) for memory in model.decoder.remember(self.encoded)]
        self.words = Hypotheses(len(batch.nodes), like=self.padding)
        self.position = batch.nodes.new_zeros(1)
        nothing = torch.zeros_like(batch.nodes, dtype=torch.int8)[:, None]
        self.trail = Trail(nothing, nothing) if model.runs else None

    def step(self, outputs: Tensor) -> Tensor:
        model = self.model
        self.words.advance()
        self.trail = self.trail and self.trail.after(outputs, self.node_outputs)
        node = outputs - model.generable
        words = torch.where(node < 0, outputs, self.nodes.gather(1, node.clamp(min=0)))
        inputs = model.embedding(words, self.position)
        self.position += 1
        logits, weights, gate = model.decode(inputs, self.words, self.trail, self.encoded, self.memories, self.padding)
        self.copied: Tensor = weights * (-gate).sigmoid()
        return distribution(logits, gate, self.copied, self.node_outputs)

    def copy_probability(self, parents: Tensor, outputs: Tensor) -> Tensor:
        holds_word = self.node_outputs[:, None] == outputs[..., None]
        return (self.copied.take_along_dim(parents[..., None], dim=1) * holds_word).sum(-1)

    def reorder(self, parents: Tensor) -> None:
        self.words.reorder(parents)
        self.trail = self.trail and Trail(*(part.take_along_dim(parents[..., None], dim=1) for part in self.trail))

    def keep(self, functions: Tensor) -> None:
        self.words.keep(functions)
        self.encoded, self.padding = self.encoded[functions], self.padding[functions]
        self.nodes, self.node_outputs = self.nodes[functions], self.node_outputs[functions]
        self.trail = self.trail and Trail(*(part[functions] for part in self.trail))
        self.memories = [tuple(part[functions] for part in memory) for memory in self.memories]
