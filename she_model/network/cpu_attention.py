"""Attention for the CPU, where torch's fused kernel has no dropout, a slow backward pass and a high cost per head.

It works on a few functions at a time, so that their scores stay in the processor's cache between operations.
"""

from typing import Any

import torch
from torch import Tensor

from she_model.network.dropout import survivors, zero_out

_SCORES_AT_ONCE = 1_000_000


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rate: float) -> Tensor:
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
            # The bfloat16 softmax is several times slower on rows that are not a multiple of 32 long.
            weights = dropped = scores.copy_(scores.softmax(-1, torch.promote_types(q.dtype, torch.float32)))
            if rate:
                zero_out(dropped := weights.clone(), survivors(weights.shape, rate))
            torch.mul(dropped @ v, 1 / (1 - rate), out=output[rows])
            if context.needs_input_grad[0]:
                context.blocks.append((rows, q, k, v, weights, dropped))
        context.shapes = queries.shape, keys.shape, values.shape
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query_factor, survivor_factor = context.factors
        to_queries, to_keys, to_values = (
            gradient.new_empty(b, n, h, d).transpose(1, 2) for b, h, n, d in context.shapes
        )
        while context.blocks:
            rows, q, k, v, weights, dropped = context.blocks.pop()
            g = torch.mul(gradient[rows], survivor_factor, out=torch.empty_like(q))
            to_values[rows] = dropped.transpose(2, 3) @ g
            to_scores = (g @ v.transpose(2, 3)).mul_(dropped)
            to_scores.addcmul_(weights, to_scores.sum(-1, keepdim=True), value=-1)
            torch.mul(to_scores @ k, query_factor, out=to_queries[rows])
            to_keys[rows] = to_scores.transpose(2, 3) @ q
        return to_queries, to_keys, to_values, None, None


def cpu_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rate: float) -> Tensor:
    """The same as `scaled_dot_product_attention`, for (B, H, N, D) inputs and a bias with four dimensions."""
    output: Tensor = _Attention.apply(queries, keys, values, bias, rate)  # type: ignore[no-untyped-call]
    return output
