"""Paper 2.3: the whole model.

Shapes: B functions, L nodes, T words of all summaries, K hypotheses, width W.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from schemas.settings import ModelSettings
from she_model.data.batches import Batch, shifted_right
from she_model.data.vocabulary import PAD, Vocabulary
from she_model.network.copy_runs import CopyHistory, CopyRuns
from she_model.network.copying import PointerGenerator, PointerOutput, distribution, target_log_probabilities
from she_model.network.decoder import Decoder, Hypotheses, KeysValues, WholeSummaries, WordLayout
from she_model.network.embedding import Embedding, MarkEmbedding
from she_model.network.encoder import HybridEncoder
from she_model.network.interface import Decoding, Summariser
from she_model.network.layers import mask_bias


class Encoding(NamedTuple):
    encoded: Tensor  # (B, L, W) the paper's U
    padding: Tensor  # (B, 1, 1, L) the bias that hides its padding
    inputs: Tensor  # (T, W) the decoder's inputs, embedded


class SHE(Summariser):
    word_parameters = ("embedding.words", "copying.generate.weight", "copying.generate.bias", "copying.tied_bias")
    # The Transformer baselines differ in these.
    encoder_type: type[nn.Module] = HybridEncoder
    has_absolute_positions = True
    can_copy = True

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.embedding = Embedding(len(vocabulary.words), settings)
        self.encoder = self.encoder_type(settings)
        self.decoder = Decoder(settings)
        self.copying = PointerGenerator(vocabulary.generable, settings, self.can_copy)
        self.marks = MarkEmbedding(settings) if settings.has_context else None
        self.runs = CopyRuns(settings) if settings.copy_runs else None
        self.generable = vocabulary.generable

    def encode(self, batch: Batch) -> Encoding:
        size, length = batch.nodes.shape
        node_positions = batch.node_positions.flatten()
        if not self.has_absolute_positions:
            node_positions = torch.zeros_like(node_positions)
        word_positions = batch.word_slots % batch.longest_summary
        # One look-up for nodes and words, since each gives a gradient as large as the whole embedding matrix.
        ids = torch.cat([batch.nodes.flatten(), batch.inputs])
        embedded = self.embedding(ids, torch.cat([node_positions, word_positions]))
        nodes, inputs = embedded.split([size * length, len(batch.inputs)])
        if self.marks is not None:
            nodes = nodes + self.marks(batch.node_marks.flatten())
        padding = mask_bias(batch.nodes == PAD, nodes.dtype)[:, None, None]
        encoded = self.encoder(nodes.view(size, length, -1), batch, padding)
        return Encoding(encoded, padding, inputs)

    def decode(
        self,
        inputs: Tensor,
        layout: WordLayout,
        history: CopyHistory | None,
        encoded: Tensor,
        memories: list[KeysValues],
        padding: Tensor,
    ) -> PointerOutput:
        """The parts of the distribution of the word that follows each of the embedded `inputs`."""
        states = self.decoder(inputs, layout, memories, padding)
        pointer_bias = padding[:, 0]
        if self.runs is not None:
            pointer_bias = pointer_bias + self.runs(history, layout, states)
        output: PointerOutput = self.copying(states, inputs, layout, encoded, pointer_bias, self.embedding.words)
        return output

    def teacher_forced(self, batch: Batch) -> tuple[PointerOutput, Tensor]:
        """For each of the (T,) targets: the distribution that it was to come from, and its log-probability there."""
        encoded, padding, inputs = self.encode(batch)
        layout = WholeSummaries(batch, padding.dtype)
        history = None
        if self.runs is not None:
            previous = shifted_right(batch.padded(batch.targets))
            history = CopyHistory.of_summaries(previous, batch.node_outputs)
        memories = self.decoder.project_memories(encoded)
        output = self.decode(inputs, layout, history, encoded, memories, padding)
        function_of_word = batch.word_slots // batch.longest_summary
        return output, target_log_probabilities(output, batch.targets, batch.node_outputs[function_of_word])

    def forward(self, batch: Batch) -> Tensor:
        _, log_probabilities = self.teacher_forced(batch)
        return -log_probabilities.sum()

    def start_decoding(self, batch: Batch) -> Decoding:
        return _Decoding(self, batch)


class _Decoding(Decoding):
    # (B, K, L): the probability of copying each node at the last step.
    copied: Tensor

    def __init__(self, model: SHE, batch: Batch) -> None:
        self.model = model
        self.nodes = batch.nodes
        self.node_outputs = batch.node_outputs
        encoding = model.encode(batch)
        self.encoded = encoding.encoded
        self.padding = encoding.padding
        memories = model.decoder.project_memories(self.encoded)
        self.memories = [KeysValues(keys.contiguous(), values.contiguous()) for keys, values in memories]
        self.hypotheses = Hypotheses(len(batch.nodes), like=self.padding)
        self.position = batch.nodes.new_zeros(1)
        self.history = CopyHistory.empty(batch.nodes) if model.runs is not None else None

    def _vocabulary_ids(self, outputs: Tensor) -> Tensor:
        """An output id beyond the generable words stands for the word of a node."""
        node = outputs - self.model.generable
        return torch.where(node < 0, outputs, self.nodes.gather(1, node.clamp(min=0)))

    def step(self, outputs: Tensor) -> Tensor:
        self.hypotheses.advance()
        if self.history is not None:
            self.history = self.history.after(outputs, self.node_outputs)
        inputs = self.model.embedding(self._vocabulary_ids(outputs), self.position)
        self.position += 1
        output = self.model.decode(inputs, self.hypotheses, self.history, self.encoded, self.memories, self.padding)
        self.copied = output.copy_weights * (-output.gate_logit).sigmoid()
        return distribution(output, self.copied, self.node_outputs)

    def copy_probability(self, parents: Tensor, outputs: Tensor) -> Tensor:
        holds_word = self.node_outputs[:, None] == outputs[..., None]  # (B, K, L)
        copied_by_parent = self.copied.take_along_dim(parents[..., None], dim=1)
        return (copied_by_parent * holds_word).sum(-1)

    def reorder(self, parents: Tensor) -> None:
        self.hypotheses.reorder(parents)
        if self.history is not None:
            self.history = self.history.reordered(parents)

    def keep(self, functions: Tensor) -> None:
        self.hypotheses.keep(functions)
        self.encoded = self.encoded[functions]
        self.padding = self.padding[functions]
        self.nodes = self.nodes[functions]
        self.node_outputs = self.node_outputs[functions]
        self.memories = [KeysValues(keys[functions], values[functions]) for keys, values in self.memories]
        if self.history is not None:
            self.history = self.history.of(functions)
