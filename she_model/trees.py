"""Facts about many syntax trees at once. Their nodes lie end to end, each tree in pre-order."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from she_model.batches import Indices, flattened


class Binarised(NamedTuple):
    """The leaves are numbered first, in their order, and then the inner nodes."""

    # The trees' own nodes that have no children.
    leaves: Indices
    # For each inner node.
    left: Indices
    right: Indices
    # For each node: its tree, and its height above the leaves.
    row: Indices
    level: Indices


@dataclass(frozen=True)
class Forest:
    row: Indices
    position: Indices
    # Across all trees, or -1 for a root.
    parent: Indices

    @classmethod
    def of(cls, rows: pa.RecordBatch, max_nodes: int) -> "Forest":
        local, row, position = flattened(pc.list_slice(rows["parents"], 0, max_nodes))
        return cls(row, position, np.where(position, np.arange(len(row)) - position + local.to_numpy(), -1))

    @cached_property
    def depth(self) -> Indices:
        depth, above = (self.parent >= 0).astype(np.int64), self.parent
        while (climbing := above >= 0).any():  # Each round doubles the reach of `above`.
            depth, above = depth + depth[above] * climbing, np.where(climbing, above[above], -1)
        return depth

    @cached_property
    def _below_roots(self) -> list[Indices]:
        """The nodes of each depth from 1 on."""
        return np.split(np.argsort(self.depth, kind="stable"), np.bincount(self.depth).cumsum()[:-1])[1:]

    @cached_property
    def size(self) -> Indices:
        """Of each node's subtree."""
        size = np.ones_like(self.row)
        for nodes in reversed(self._below_roots):
            np.add.at(size, self.parent[nodes], size[nodes])
        return size

    def nearest(self, wanted: NDArray[np.bool_]) -> Indices:
        """The position of the nearest wanted node at or above each node, or else the root's."""
        nearest = self.position.copy()
        for nodes in self._below_roots:
            nearest[nodes] = np.where(wanted[nodes], nearest[nodes], nearest[self.parent[nodes]])
        return nearest

    def positions_in(self, order: str) -> Indices:
        if order == "post-order":
            return self.position - self.depth + self.size - 1
        positions = self.position.copy()
        if order == "breadth-first":
            positions[np.lexsort((self.depth, self.row))] = self.position
        return positions

    def binarised(self) -> Binarised:
        """Neighbouring children are joined in pairs, again and again, which keeps the levels few."""
        leaves = np.flatnonzero(self.size == 1)
        stand_in, made = np.zeros_like(self.row), len(leaves)
        stand_in[leaves] = np.arange(made)
        left, right, row, level = np.zeros((4, 2 * made), np.int64)
        row[:made] = self.row[leaves]
        for nodes in reversed(self._below_roots):
            items, owners = stand_in[nodes], self.parent[nodes]
            while True:
                is_even = (np.arange(len(owners)) - np.searchsorted(owners, owners)) % 2 == 0
                firsts = np.flatnonzero(is_even[:-1] & (owners[1:] == owners[:-1]))
                if not len(firsts):
                    break
                new = slice(made, made := made + len(firsts))
                left[new], right[new], row[new] = items[firsts], items[firsts + 1], self.row[owners[firsts]]
                level[new] = 1 + np.maximum(level[left[new]], level[right[new]])
                items[firsts] = np.arange(new.start, new.stop)
                items, owners = np.delete(items, firsts + 1), np.delete(owners, firsts + 1)
            stand_in[owners] = items
        return Binarised(leaves, left[len(leaves) : made], right[len(leaves) : made], row[:made], level[:made])
