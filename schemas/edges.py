"""The typed edges of many graphs at once (paper 2.2), derived in columns from their nodes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.graph import EDGE_TYPES

Indices = NDArray[np.int64]


class Nodes(NamedTuple):
    """The nodes of all graphs, end to end. A node is known by its index in these columns."""

    values: pa.Array
    # The graph that holds the node.
    row: Indices
    # Negative for a root.
    parent: Indices


class Edges(NamedTuple):
    """Indices of `Nodes`. An edge's two ends must be in the same graph."""

    sources: Indices
    targets: Indices


def _parent_to_child(nodes: Nodes) -> Edges:
    children = np.flatnonzero(nodes.parent >= 0)
    return Edges(nodes.parent[children], children)


def _to_next_sibling(nodes: Nodes) -> Edges:
    parents, children = _parent_to_child(nodes)
    order = np.argsort(parents, kind="stable")
    has_next = np.flatnonzero(np.diff(parents[order]) == 0)
    return Edges(children[order[has_next]], children[order[has_next + 1]])


def _between_equal_values(nodes: Nodes) -> Edges:
    """From each node to every later one of its graph that has the same value."""
    words = nodes.values.dictionary_encode()
    keys = nodes.row * len(words.dictionary) + words.indices.to_numpy()
    # Once sorted, equal nodes are adjacent, and each is paired with those between it and the end of its group.
    order = np.argsort(keys, kind="stable")
    sorted_keys = keys[order]
    rank = np.empty_like(order)
    rank[order] = np.arange(len(keys))
    partners = np.searchsorted(sorted_keys, sorted_keys, side="right")[rank] - rank - 1
    # Pairs are in the order of their sources, since that of the keys depends on the other graphs.
    sources = np.repeat(np.arange(len(keys)), partners)
    first_pair = np.cumsum(partners) - partners
    # A node's first pair leads to the next rank, and each further pair to the rank after that.
    target_rank = np.arange(len(sources)) + np.repeat(rank + 1 - first_pair, partners)
    return Edges(sources, order[target_rank])


# A function for each of `EDGE_TYPES`.
_FIND_EDGES: dict[str, Callable[[Nodes], Edges]] = {
    "default": _parent_to_child,
    "NextNode": _to_next_sibling,
    "SameToken": _between_equal_values,
}


def edge_columns(values: pa.ListArray, parents: pa.ListArray) -> dict[str, pa.ListArray]:
    """`edge_src`, `edge_dst` and `edge_type` for each graph, from its nodes' values and their parents' positions."""
    row = pc.list_parent_indices(parents).to_numpy()
    row_start = parents.offsets.to_numpy().astype(np.int64)[row]
    parent_position = parents.flatten().to_numpy()
    nodes = Nodes(values.flatten(), row, parent=np.where(parent_position >= 0, row_start + parent_position, -1))

    by_type = [_FIND_EDGES[name](nodes) for name in EDGE_TYPES]
    sources = np.concatenate([edges.sources for edges in by_type])
    targets = np.concatenate([edges.targets for edges in by_type])
    types = np.repeat(np.arange(len(EDGE_TYPES), dtype=np.int8), [len(edges.sources) for edges in by_type])

    edge_row = row[sources]
    order = np.argsort(edge_row, kind="stable")
    edges_per_row = np.bincount(edge_row, minlength=len(parents))
    offsets = np.concatenate([[0], edges_per_row.cumsum()]).astype(np.int32)
    position = (np.arange(len(row)) - row_start).astype(np.int16)
    columns = {"edge_src": position[sources], "edge_dst": position[targets], "edge_type": types}
    return {name: pa.ListArray.from_arrays(offsets, column[order]) for name, column in columns.items()}
