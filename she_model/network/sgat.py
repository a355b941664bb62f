"""Paper 2.5.2: structure-aware graph attention. For each head, over the edges j -> i:

    h_i  = W[type_i] p_i
    o_ij = a . [h_i ; h_j + r[edge_ij]]
    g_ij = softmax over the edges into i of LeakyReLU(o_ij)
    q_i  = ELU(sum_j g_ij (h_j + r[edge_ij]))

The score is a sum of three scalars, and the sum is one product with h and one with r, so no edge needs a vector.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.graph import NODE_TYPES
from schemas.settings import ModelSettings
from she_model.batches import EDGE_TYPE_COUNT, Batch
from she_model.network.dropout import Dropping, dropout
from she_model.network.layers import linear
from she_model.network.precision import at_least_single

NEGATIVE_SLOPE = 0.2


class SGAT(Dropping):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        heads, size = settings.heads, settings.head_size
        types = len(NODE_TYPES) + bool(settings.similar) if settings.node_types else 1
        self.node_matrices = nn.Parameter(
            linear(settings.width, heads * size, bias=False, parts=types).weight.data.unflatten(0, (types, -1))
        )
        self.edge_vectors = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, EDGE_TYPE_COUNT, size)))
            if settings.edge_types
            else None
        )
        # The two halves of `a`: for the edge's target, and for its source.
        self.attention = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, size, 2)))
        self.output = linear(heads * size, settings.width)

    def _transform(self, nodes: Tensor, batch: Batch) -> Tensor:
        """One product for each node type, over all nodes of that type."""
        if len(self.node_matrices) == 1:
            return functional.linear(nodes, self.node_matrices[0])
        groups = nodes.index_select(0, batch.by_type).split(batch.type_counts)
        h = torch.cat(list(map(functional.linear, groups, self.node_matrices.unbind())))
        return h.index_select(0, batch.from_types)

    def _edge_weights(self, h: Tensor, batch: Batch) -> Tensor:
        """g, as (H, E). Sums over edges need at least single precision."""
        precise = at_least_single(h)
        heads = len(h)
        sources, targets, types = (
            index.expand(heads, -1) for index in (batch.edge_sources, batch.edge_targets, batch.edge_types)
        )
        as_target, as_source = (h @ self.attention).to(precise).unbind(-1)  # (H, B L) each
        scores = as_target.gather(1, targets) + as_source.gather(1, sources)
        if self.edge_vectors is not None:
            scores = scores + (self.edge_vectors * self.attention[:, None, :, 1]).sum(-1).to(precise).gather(1, types)
        scores = functional.leaky_relu(scores, NEGATIVE_SLOPE)
        highest = torch.full_like(as_target, -torch.inf).scatter_reduce_(1, targets, scores.detach(), "amax")
        weights = (scores - highest.gather(1, targets)).exp()
        return weights / torch.zeros_like(highest).scatter_add(1, targets, weights).gather(1, targets)

    def forward(self, p: Tensor, batch: Batch) -> Tensor:
        size, length, _ = p.shape
        heads, head_size, _ = self.attention.shape
        h = self._transform(p.flatten(0, 1), batch).view(-1, heads, head_size).transpose(0, 1).contiguous()
        g = dropout(self._edge_weights(h, batch), self.rate)

        def summed(columns: Tensor, width: int) -> Tensor:
            """(H, B L, width): the weights into each node, added up by column."""
            cells = (batch.edge_targets * width + columns).expand_as(g)
            return g.new_zeros(heads, size * length * width).scatter_add_(1, cells, g).view(heads, -1, width)

        by_source = summed(batch.edge_sources % length, length).view(-1, length, length)
        q = (by_source.to(h.dtype) @ h.view(-1, length, head_size)).view_as(h)
        if self.edge_vectors is not None:
            q = q + summed(batch.edge_types, EDGE_TYPE_COUNT).to(h.dtype) @ self.edge_vectors
        output: Tensor = self.output(functional.elu(q).transpose(0, 1).reshape(size, length, -1))
        return dropout(output, self.rate)
