"""The typed edges of many graphs at once (paper 2.2), derived in columns from their nodes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.graph import EDGE_TYPES

Indices = NDArray[np.int64]


def _next_siblings(children: Indices, parents: Indices) -> tuple[Indices, Indices]:
    order = np.argsort(parents, kind="stable")
    adjacent = np.flatnonzero(np.diff(parents[order]) == 0)
    return children[order[adjacent]], children[order[adjacent + 1]]


def _equal_pairs(keys: Indices) -> tuple[Indices, Indices]:
    """Every pair of positions with equal keys, the earlier position first."""
    order = np.argsort(keys, kind="stable")
    rank = np.arange(len(keys))
    later = np.searchsorted(keys[order], keys[order], side="right") - rank - 1
    first = np.repeat(rank, later)
    second = np.arange(len(first)) - np.repeat(np.cumsum(later) - later - rank - 1, later)
    return order[first], order[second]


def edge_columns(values: pa.ListArray, parents: pa.ListArray) -> dict[str, pa.ListArray]:
    row = pc.list_parent_indices(parents).to_numpy()
    row_start = parents.offsets.to_numpy().astype(np.int64)[row]
    local_parent = parents.flatten().to_numpy()
    children = np.flatnonzero(local_parent >= 0)
    their_parents = (row_start + local_parent)[children]
    words = values.flatten().dictionary_encode()
    by_type = {
        "default": (their_parents, children),
        "NextNode": _next_siblings(children, their_parents),
        "SameToken": _equal_pairs(row * len(words.dictionary) + words.indices.to_numpy()),
    }
    sources, targets = (np.concatenate([by_type[name][end] for name in EDGE_TYPES]) for end in (0, 1))
    types = np.repeat(np.arange(len(EDGE_TYPES), dtype=np.int8), [len(by_type[name][0]) for name in EDGE_TYPES])
    edge_row = row[sources]
    order = np.argsort(edge_row, kind="stable")
    offsets = np.concatenate([[0], np.bincount(edge_row, minlength=len(parents)).cumsum()]).astype(np.int32)
    local = (np.arange(len(row)) - row_start).astype(np.int16)
    columns = {"edge_src": local[sources], "edge_dst": local[targets], "edge_type": types}
    return {name: pa.ListArray.from_arrays(offsets, column[order]) for name, column in columns.items()}
