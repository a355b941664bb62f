"""SiT (Wu et al. 2021): every second layer attends only to a node's neighbours in three views of the code."""

from dataclasses import replace

import torch
from torch import Tensor

from schemas.graph import EDGE_TYPES
from schemas.settings import ModelSettings
from she_model.baselines.transformer import RelativeEncoder, Transformer
from she_model.batches import Batch
from she_model.network.decoder import KeysValues, Words
from she_model.network.layers import blocking_bias
from she_model.network.precision import at_least_single
from she_model.network.runs import Trail
from she_model.vocabulary import PAD, UNKNOWN, Vocabulary

_SYNTAX, _SAME_TOKEN = map(EDGE_TYPES.index, ("default", "SameToken"))
# The logit of generating, for a model that never copies.
_CERTAIN = 100.0


def neighbours(batch: Batch) -> Tensor:
    """(B, L, L): parent and child, nodes of one statement, equal identifiers, and the first node with every other."""
    size, length = batch.nodes.shape
    statements, is_identifier = batch.node_marks // 2, (batch.node_marks % 2 == 1).flatten()
    sources, targets, types = batch.edge_sources, batch.edge_targets, batch.edge_types
    wanted = (types == _SYNTAX) | ((types == _SAME_TOKEN) & is_identifier[sources] & is_identifier[targets])
    # An unwanted edge lands on the diagonal, which is set in any case.
    cells = sources * length + torch.where(wanted, targets, sources) % length
    linked = (
        (statements[:, :, None] == statements[:, None]).flatten().index_fill_(0, cells, True).view(size, length, -1)
    )
    linked[:, 0] = True
    return (linked | linked.mT) & (batch.nodes != PAD)[:, None]


class StructureInducedEncoder(RelativeEncoder):
    def forward(self, x: Tensor, batch: Batch, padding: Tensor) -> Tensor:
        structure = blocking_bias(~neighbours(batch), padding.dtype)[:, None]
        for number, layer in enumerate(self.layers):
            x = x + layer(x, structure) if number % 2 else layer(x, padding)
        output: Tensor = self.norm(x)
        return output


class SiT(Transformer):
    encoder_type = StructureInducedEncoder

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        del self.copying.score, self.copying.gate

    def decode(
        self,
        inputs: Tensor,
        words: Words,
        trail: Trail | None,
        encoded: Tensor,
        memories: list[KeysValues],
        padding: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.copying.logits(self.decoder(inputs, words, memories, padding), self.embedding.words)
        gate = torch.full_like(logits[..., :1], _CERTAIN, dtype=at_least_single(logits))
        return logits, gate.new_zeros(*logits.shape[:-1], encoded.shape[1]), gate

    def forward(self, batch: Batch) -> Tensor:
        return super().forward(
            replace(batch, targets=batch.targets.masked_fill(batch.targets >= self.generable, UNKNOWN))
        )
