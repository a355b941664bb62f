"""SiT (Wu et al. 2021): every second layer attends only to a node's neighbours in three views of the code."""

from dataclasses import replace

import torch
from torch import Tensor

from schemas.graph import EDGE_TYPES
from she_model.baselines.transformer import RelativeEncoder, Transformer
from she_model.data.batches import Batch
from she_model.data.node_marks import marks_identifier, statement_of
from she_model.data.vocabulary import PAD, UNKNOWN
from she_model.network.layers import mask_bias

_SYNTAX = EDGE_TYPES.index("default")
_SAME_TOKEN = EDGE_TYPES.index("SameToken")


def neighbours(batch: Batch) -> Tensor:
    """(B, L, L): parent and child, nodes of one statement, equal identifiers, and the first node with every other."""
    size, length = batch.nodes.shape
    statements = statement_of(batch.node_marks)
    same_statement = statements[:, :, None] == statements[:, None]

    sources = batch.edge_sources
    targets = batch.edge_targets
    is_identifier = marks_identifier(batch.node_marks).flatten()
    joins_identifiers = (batch.edge_types == _SAME_TOKEN) & is_identifier[sources] & is_identifier[targets]
    wanted = (batch.edge_types == _SYNTAX) | joins_identifiers
    # An unwanted edge lands on the diagonal, which is set in any case.
    columns = torch.where(wanted, targets, sources) % length
    linked = same_statement.flatten().index_fill_(0, sources * length + columns, True).view(size, length, length)
    linked[:, 0] = True
    is_node = batch.nodes != PAD
    return (linked | linked.mT) & is_node[:, None]


class StructureInducedEncoder(RelativeEncoder):
    def forward(self, x: Tensor, batch: Batch, padding: Tensor) -> Tensor:
        structure = mask_bias(~neighbours(batch), padding.dtype)[:, None]  # (B, 1, L, L)
        for number, layer in enumerate(self.layers):
            is_structure_layer = number % 2 == 1
            x = x + layer(x, structure) if is_structure_layer else layer(x, padding)
        output: Tensor = self.norm(x)
        return output


class SiT(Transformer):
    encoder_type = StructureInducedEncoder
    can_copy = False

    def forward(self, batch: Batch) -> Tensor:
        needs_copying = batch.targets >= self.generable
        targets = batch.targets.masked_fill(needs_copying, UNKNOWN)
        return super().forward(replace(batch, targets=targets))
