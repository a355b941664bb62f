"""Attention for the CPU, where torch's fused kernel has no dropout, a slow backward pass and a high cost per head.

It works on a few functions at a time, so that their scores stay in the processor's cache between operations.

Shapes: B functions, of which b are in a block, H heads of size D, N queries, L keys, R clipped distances.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from she_model.network.distances import FOR_KEYS, FOR_VALUES, by_distance, by_key
from she_model.network.dropout import keep_mask, zero_out
from she_model.network.precision import float32_or_wider

_SCORES_AT_ONCE = 1_000_000


class _Block(NamedTuple):
    """What the backward pass needs of a few functions."""

    rows: slice
    queries: Tensor  # (b, H, N, D), scaled
    keys: Tensor  # (b, H, L, D)
    values: Tensor  # (b, H, L, D)
    weights: Tensor  # (b, H, N, L)
    kept_weights: Tensor  # (b, H, N, L), with those that dropout took at zero
    distance_weights: Tensor | None  # (b, H, N, R)


def _empty_by_head(like: Tensor, shape: torch.Size) -> Tensor:
    """(B, H, N, D), stored as (B, N, H, D) so that joining the heads needs no copy."""
    size, heads, length, head_size = shape
    return like.new_empty(size, length, heads, head_size).transpose(1, 2)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rate: float, distances: Tensor | None
    ) -> Tensor:
        size, heads, length, head_size = queries.shape
        block_size = max(1, _SCORES_AT_ONCE // (heads * length * keys.shape[2]))
        context.query_scale = head_size**-0.5
        context.dropout_scale = 1 / (1 - rate)
        context.shapes = (queries.shape, keys.shape, values.shape)
        context.distances = distances
        context.blocks = []

        output = _empty_by_head(queries, queries.shape)
        bias = bias.expand(size, -1, -1, -1)
        for start in range(0, size, block_size):
            rows = slice(start, start + block_size)
            q = torch.empty_like(queries[rows], memory_format=torch.contiguous_format)
            torch.mul(queries[rows], context.query_scale, out=q)
            k = keys[rows].contiguous()
            v = values[rows].contiguous()

            scores = (q @ k.transpose(2, 3)).add_(bias[rows])
            if distances is not None:
                scores += by_key(q @ distances[FOR_KEYS].T)
            # The bfloat16 softmax is several times slower on rows that are not a multiple of 32 long.
            weights = scores.copy_(scores.softmax(-1, float32_or_wider(q)))
            kept_weights = weights
            if rate:
                kept_weights = weights.clone()
                zero_out(kept_weights, keep_mask(weights.shape, rate))

            mixed = kept_weights @ v
            distance_weights = None
            if distances is not None:
                distance_weights = by_distance(kept_weights)
                mixed += distance_weights @ distances[FOR_VALUES]
            torch.mul(mixed, context.dropout_scale, out=output[rows])
            if context.needs_input_grad[0]:
                context.blocks.append(_Block(rows, q, k, v, weights, kept_weights, distance_weights))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        grad_queries, grad_keys, grad_values = (_empty_by_head(gradient, shape) for shape in context.shapes)
        distances = context.distances
        grad_distances = None
        if distances is not None:
            # The blocks' shares add up in at least single precision.
            grad_distances = torch.zeros_like(distances, dtype=float32_or_wider(distances))

        while context.blocks:
            block = context.blocks.pop()  # Its memory is freed as soon as it is done.
            grad_mixed = torch.mul(gradient[block.rows], context.dropout_scale, out=torch.empty_like(block.queries))
            grad_values[block.rows] = block.kept_weights.transpose(2, 3) @ grad_mixed

            grad_weights = grad_mixed @ block.values.transpose(2, 3)
            if distances is not None:
                grad_weights += by_key(grad_mixed @ distances[FOR_VALUES].T)
            # Back through dropout and the softmax, in place.
            grad_scores = grad_weights.mul_(block.kept_weights)
            grad_scores.addcmul_(block.weights, grad_scores.sum(-1, keepdim=True), value=-1)

            grad_scaled_queries = grad_scores @ block.keys
            if grad_distances is not None:
                grad_distance_scores = by_distance(grad_scores)
                grad_scaled_queries += grad_distance_scores @ distances[FOR_KEYS]
                grad_distances[FOR_KEYS] += grad_distance_scores.flatten(0, 2).T @ block.queries.flatten(0, 2)
                grad_distances[FOR_VALUES] += block.distance_weights.flatten(0, 2).T @ grad_mixed.flatten(0, 2)
            torch.mul(grad_scaled_queries, context.query_scale, out=grad_queries[block.rows])
            grad_keys[block.rows] = grad_scores.transpose(2, 3) @ block.queries
        return grad_queries, grad_keys, grad_values, None, None, grad_distances


def cpu_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rate: float, distances: Tensor | None = None
) -> Tensor:
    """The same as `scaled_dot_product_attention`, for (B, H, N, D) inputs and a bias with four dimensions.

    `rate` is that of dropout. `distances` is (2, R, D): the vectors that the clipped distances add to the keys, and
    those that they add to the values.
    """
    output: Tensor = _Attention.apply(queries, keys, values, bias, rate, distances)  # type: ignore[no-untyped-call]
    return output
