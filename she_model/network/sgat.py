"""Paper 2.5.2: structure-aware graph attention. For each head, over the edges j -> i:

    h_i  = W[type_i] p_i
    o_ij = a . [h_i ; h_j + r[edge_ij]]
    g_ij = softmax over the edges into i of LeakyReLU(o_ij)
    q_i  = ELU(sum_j g_ij (h_j + r[edge_ij]))

The score is a sum of three scalars, and the sum is one product with h and one with r, so no edge needs a vector.

Shapes: B functions, L nodes of each, E edges of all, H heads of size D, width W.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.graph import EDGE_TYPE_COUNT, NODE_TYPES
from schemas.settings import ModelSettings
from she_model.data.batches import SIMILAR_TYPE, Batch
from she_model.network.dropout import DropoutModule, dropout
from she_model.network.layers import linear
from she_model.network.precision import float32_or_wider

NEGATIVE_SLOPE = 0.2


def _node_type_count(settings: ModelSettings) -> int:
    if not settings.node_types:
        return 1
    if settings.similar:
        return SIMILAR_TYPE + 1
    return len(NODE_TYPES)


def _xavier_parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape)))


def _softmax_by_target(scores: Tensor, targets: Tensor, nodes: int) -> Tensor:
    """The softmax of (H, E) scores over the edges that share a target."""
    highest = scores.new_full((len(scores), nodes), -torch.inf)
    highest.scatter_reduce_(1, targets, scores.detach(), "amax")
    exponentials = (scores - highest.gather(1, targets)).exp()
    totals = torch.zeros_like(highest).scatter_add(1, targets, exponentials)
    return exponentials / totals.gather(1, targets)


def _sum_by_target(weights: Tensor, batch: Batch, columns: Tensor, column_count: int) -> Tensor:
    """(H, E) to (H, B L, column_count): the weights of the edges into each node, added up by their (E,) columns."""
    heads = len(weights)
    cells = (batch.edge_targets * column_count + columns).expand_as(weights)
    sums = weights.new_zeros(heads, batch.nodes.numel() * column_count)
    return sums.scatter_add_(1, cells, weights).view(heads, -1, column_count)


class SGAT(DropoutModule):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        heads = settings.heads
        head_size = settings.head_size
        node_types = _node_type_count(settings)
        matrices = linear(settings.width, heads * head_size, bias=False, parts=node_types).weight.data
        self.node_matrices = nn.Parameter(matrices.unflatten(0, (node_types, -1)))  # (node types, H D, W)
        self.edge_vectors = _xavier_parameter(heads, EDGE_TYPE_COUNT, head_size) if settings.edge_types else None
        # The two halves of `a`: for the edge's target, and for its source.
        self.attention = _xavier_parameter(heads, head_size, 2)
        self.output = linear(heads * head_size, settings.width)

    def _transform(self, nodes: Tensor, batch: Batch) -> Tensor:
        """(B L, W) to (B L, H D), with one product for each node type over all nodes of that type."""
        if len(self.node_matrices) == 1:
            return functional.linear(nodes, self.node_matrices[0])
        groups = nodes.index_select(0, batch.by_type).split(batch.type_counts)
        # A model without similar summaries has no matrix for the last group, which is then empty.
        pairs = zip(groups, self.node_matrices.unbind(), strict=False)
        transformed = torch.cat([functional.linear(group, matrix) for group, matrix in pairs])
        return transformed.index_select(0, batch.from_types)

    def _edge_weights(self, h: Tensor, batch: Batch) -> Tensor:
        """g as (H, E), from h as (H, B L, D). Sums over edges need at least single precision."""
        dtype = float32_or_wider(h)
        heads, nodes, _ = h.shape
        sources = batch.edge_sources.expand(heads, -1)
        targets = batch.edge_targets.expand(heads, -1)
        as_target, as_source = (h @ self.attention).to(dtype).unbind(-1)  # (H, B L) each
        scores = as_target.gather(1, targets) + as_source.gather(1, sources)
        if self.edge_vectors is not None:
            source_half = self.attention[:, None, :, 1]
            type_scores = (self.edge_vectors * source_half).sum(-1).to(dtype)  # (H, edge types)
            scores = scores + type_scores.gather(1, batch.edge_types.expand(heads, -1))
        return _softmax_by_target(functional.leaky_relu(scores, NEGATIVE_SLOPE), targets, nodes)

    def forward(self, p: Tensor, batch: Batch) -> Tensor:
        """(B, L, W) to (B, L, W)."""
        size, length, _ = p.shape
        heads, head_size, _ = self.attention.shape
        h = self._transform(p.flatten(0, 1), batch)
        h = h.view(-1, heads, head_size).transpose(0, 1).contiguous()  # (H, B L, D)
        g = dropout(self._edge_weights(h, batch), self.rate)

        source_positions = batch.edge_sources % length
        adjacency = _sum_by_target(g, batch, source_positions, length).view(-1, length, length)  # (H B, L, L)
        q = (adjacency.to(h.dtype) @ h.view(-1, length, head_size)).view_as(h)
        if self.edge_vectors is not None:
            type_weights = _sum_by_target(g, batch, batch.edge_types, EDGE_TYPE_COUNT)
            q = q + type_weights.to(h.dtype) @ self.edge_vectors

        joined_heads = functional.elu(q).transpose(0, 1).reshape(size, length, -1)  # (B, L, H D)
        return dropout(self.output(joined_heads), self.rate)
