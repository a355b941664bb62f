"""Relative positions (Shaw et al. 2018): between a value for each clipped distance, and one for each key.

Rows of 2 N + 1 distances, read with a stride of 2 N, line up with the keys. That costs less than a gather.
"""

import torch
from torch import Tensor

MAX_DISTANCE = 32
# The two tables of vectors, each with a row for every distance from -MAX_DISTANCE to MAX_DISTANCE.
FOR_KEYS = 0
FOR_VALUES = 1


def _lined_up(wide: Tensor) -> Tensor:
    """A view of (..., L, 2 N + 1) as (..., L, L), in which [i, j] is row i's distance j - i."""
    *outer, length, width = wide.shape
    strides = (*wide.stride()[:-2], width - 1, 1)
    return wide.as_strided((*outer, length, length), strides, storage_offset=width // 2)


def _clipped_distances(length: int) -> int:
    """How many distances in each direction lie beyond the largest that has its own vector."""
    return max(0, length - 1 - MAX_DISTANCE)


def by_key(values: Tensor) -> Tensor:
    """(..., L, distances) to (..., L, L)."""
    clipped_shape = (*values.shape[:-1], _clipped_distances(values.shape[-2]))
    far_before = values[..., :1].expand(clipped_shape)
    far_after = values[..., -1:].expand(clipped_shape)
    return _lined_up(torch.cat([far_before, values, far_after], -1))


def by_distance(weights: Tensor) -> Tensor:
    """(..., L, L) to (..., L, distances), each the sum over its keys. It is the transpose of `by_key`."""
    clipped = _clipped_distances(weights.shape[-1])
    wide = weights.new_zeros(*weights.shape[:-1], 2 * (clipped + MAX_DISTANCE) + 1)
    _lined_up(wide).copy_(weights)
    before, near, after = wide.split([clipped + 1, 2 * MAX_DISTANCE - 1, clipped + 1], -1)
    far_before = before.sum(-1, keepdim=True, dtype=wide.dtype)
    far_after = after.sum(-1, keepdim=True, dtype=wide.dtype)
    return torch.cat([far_before, near, far_after], -1)
