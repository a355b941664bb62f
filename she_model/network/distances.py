"""Relative positions (Shaw et al. 2018): between a value for each clipped distance, and one for each key.

Rows of 2 N + 1 distances, read with a stride of 2 N, line up with the keys. That costs less than a gather.
"""

import torch
from torch import Tensor

MAX_DISTANCE = 32


def _lined_up(wide: Tensor) -> Tensor:
    """A view of (..., L, 2 N + 1) as (..., L, L), in which [i, j] is row i's distance j - i."""
    *outer, length, width = wide.shape
    return wide.as_strided((*outer, length, length), (*wide.stride()[:-2], width - 1, 1), width // 2)


def by_key(values: Tensor) -> Tensor:
    """(..., L, distances) to (..., L, L)."""
    beyond = *values.shape[:-1], max(0, values.shape[-2] - 1 - MAX_DISTANCE)
    return _lined_up(torch.cat([values[..., :1].expand(beyond), values, values[..., -1:].expand(beyond)], -1))


def by_distance(weights: Tensor) -> Tensor:
    """(..., L, L) to (..., L, distances), each the sum over its keys. It is the transpose of `by_key`."""
    beyond = max(0, weights.shape[-1] - 1 - MAX_DISTANCE)
    wide = weights.new_zeros(*weights.shape[:-1], 2 * (beyond + MAX_DISTANCE) + 1)
    _lined_up(wide).copy_(weights)
    before, near, after = wide.split([beyond + 1, 2 * MAX_DISTANCE - 1, beyond + 1], -1)
    return torch.cat([before.sum(-1, True, dtype=wide.dtype), near, after.sum(-1, True, dtype=wide.dtype)], -1)
