"""Facts about many syntax trees at once. Their nodes lie end to end, each tree in pre-order."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from she_model.arrays import Indices, flattened, position_in_group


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


def _first_of_pairs(parents: Indices) -> Indices:
    """Of nodes that are sorted by parent, each first, third, fifth child and so on that a sibling follows."""
    is_even = position_in_group(parents) % 2 == 0
    sibling_follows = parents[:-1] == parents[1:]
    return np.flatnonzero(is_even[:-1] & sibling_follows)


@dataclass(frozen=True)
class Forest:
    # A node's tree, and its position there.
    row: Indices
    position: Indices
    # Across all trees, or -1 for a root.
    parent: Indices

    @classmethod
    def of(cls, rows: pa.RecordBatch, max_nodes: int) -> "Forest":
        """The trees of the rows' `parents`, each cut to its first `max_nodes`."""
        parent_position, row, position = flattened(pc.list_slice(rows["parents"], 0, max_nodes))
        root = np.arange(len(row)) - position
        return cls(row, position, parent=np.where(position > 0, root + parent_position.to_numpy(), -1))

    @cached_property
    def depth(self) -> Indices:
        """By pointer jumping: in each round, `ancestor` reaches twice as far up."""
        ancestor = self.parent
        has_ancestor = ancestor >= 0
        depth = has_ancestor.astype(np.int64)
        while has_ancestor.any():
            depth = depth + depth[ancestor] * has_ancestor
            ancestor = np.where(has_ancestor, ancestor[ancestor], -1)
            has_ancestor = ancestor >= 0
        return depth

    @cached_property
    def _below_roots(self) -> list[Indices]:
        """The nodes of each depth from 1 on."""
        by_depth = np.argsort(self.depth, kind="stable")
        ends = np.bincount(self.depth).cumsum()
        return np.split(by_depth, ends[:-1])[1:]

    @cached_property
    def size(self) -> Indices:
        """The number of nodes in each node's subtree."""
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
        """Each node's position in its tree, when the trees are walked in one of the settings' `ORDERS`."""
        if order == "post-order":
            # A node's ancestors no longer come before it, and its descendants do.
            descendants = self.size - 1
            return self.position - self.depth + descendants
        positions = self.position.copy()
        if order == "breadth-first":
            positions[np.lexsort((self.depth, self.row))] = self.position
        return positions

    def binarised(self) -> Binarised:
        """Neighbouring children are joined in pairs, again and again, which keeps the levels few."""
        leaves = np.flatnonzero(self.size == 1)
        leaf_count = len(leaves)
        # For each of our nodes, the binary node that stands for its whole subtree.
        binary_node = np.zeros_like(self.row)
        binary_node[leaves] = np.arange(leaf_count)
        # A binary tree has fewer inner nodes than leaves.
        left, right, row, level = np.zeros((4, 2 * leaf_count), np.int64)
        row[:leaf_count] = self.row[leaves]
        count = leaf_count
        for nodes in reversed(self._below_roots):
            subtrees = binary_node[nodes]
            parents = self.parent[nodes]
            firsts = _first_of_pairs(parents)
            while len(firsts):
                seconds = firsts + 1
                new = slice(count, count + len(firsts))
                count = new.stop
                left[new] = subtrees[firsts]
                right[new] = subtrees[seconds]
                row[new] = self.row[parents[firsts]]
                level[new] = 1 + np.maximum(level[left[new]], level[right[new]])
                # Each new node takes the place of its pair.
                subtrees[firsts] = np.arange(new.start, new.stop)
                subtrees = np.delete(subtrees, seconds)
                parents = np.delete(parents, seconds)
                firsts = _first_of_pairs(parents)
            binary_node[parents] = subtrees
        inner = slice(leaf_count, count)
        return Binarised(leaves, left[inner], right[inner], row[:count], level[:count])
