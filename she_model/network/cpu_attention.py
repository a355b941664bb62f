"""Attention for the CPU, where torch's fused kernel has no dropout, a slow backward pass and a high cost per head.

It works on a few functions at a time, so that their scores stay in the processor's cache between operations.
"""

from typing import Any

import torch
from torch import Tensor

from she_model.network.distances import by_distance, by_key
from she_model.network.dropout import survivors, zero_out
from she_model.network.precision import at_least_single

_SCORES_AT_ONCE = 1_000_000


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rate: float, distances: Tensor | None
    ) -> Tensor:
        size, heads, length, head_size = queries.shape
        step = max(1, _SCORES_AT_ONCE // (heads * length * keys.shape[2]))
        output = queries.new_empty(size, length, heads, head_size).transpose(1, 2)
        bias = bias.expand(size, -1, -1, -1)
        context.blocks, context.factors = [], (head_size**-0.5, 1 / (1 - rate))
        for rows in (slice(start, start + step) for start in range(0, size, step)):
            q = torch.mul(
                queries[rows],
                head_size**-0.5,
                out=torch.empty_like(queries[rows], memory_format=torch.contiguous_format),
            )
            k, v = keys[rows].contiguous(), values[rows].contiguous()
            scores = (q @ k.transpose(2, 3)).add_(bias[rows])
            if distances is not None:
                scores += by_key(q @ distances[0].T)
            # The bfloat16 softmax is several times slower on rows that are not a multiple of 32 long.
            weights = dropped = scores.copy_(scores.softmax(-1, at_least_single(q)))
            if rate:
                zero_out(dropped := weights.clone(), survivors(weights.shape, rate))
            mixed, pooled = dropped @ v, None
            if distances is not None:
                mixed += (pooled := by_distance(dropped)) @ distances[1]
            torch.mul(mixed, 1 / (1 - rate), out=output[rows])
            if context.needs_input_grad[0]:
                context.blocks.append((rows, q, k, v, weights, dropped, pooled))
        context.shapes, context.distances = (queries.shape, keys.shape, values.shape), distances
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query_factor, survivor_factor = context.factors
        to_queries, to_keys, to_values = (
            gradient.new_empty(b, n, h, d).transpose(1, 2) for b, h, n, d in context.shapes
        )
        distances = context.distances
        # The blocks' shares add up in at least single precision.
        to_distances = None if distances is None else torch.zeros_like(distances, dtype=at_least_single(distances))
        while context.blocks:
            rows, q, k, v, weights, dropped, pooled = context.blocks.pop()
            g = torch.mul(gradient[rows], survivor_factor, out=torch.empty_like(q))
            to_values[rows] = dropped.transpose(2, 3) @ g
            to_scores = g @ v.transpose(2, 3)
            if distances is not None:
                to_scores += by_key(g @ distances[1].T)
            to_scores.mul_(dropped)
            to_scores.addcmul_(weights, to_scores.sum(-1, keepdim=True), value=-1)
            to_q = to_scores @ k
            if to_distances is not None:
                to_q += (to_near := by_distance(to_scores)) @ distances[0]
                to_distances[0] += to_near.flatten(0, 2).T @ q.flatten(0, 2)
                to_distances[1] += pooled.flatten(0, 2).T @ g.flatten(0, 2)
            torch.mul(to_q, query_factor, out=to_queries[rows])
            to_keys[rows] = to_scores.transpose(2, 3) @ q
        return to_queries, to_keys, to_values, None, None, to_distances


def cpu_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rate: float, distances: Tensor | None = None
) -> Tensor:
    """The same as `scaled_dot_product_attention`, for (B, H, N, D) inputs and a bias with four dimensions.

    `distances` holds, for keys and for values, a vector that each clipped distance adds to them.
    """
    output: Tensor = _Attention.apply(queries, keys, values, bias, rate, distances)  # type: ignore[no-untyped-call]
    return output
