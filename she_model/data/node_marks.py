"""A node's marks: one integer that tells a model what the node's value and type do not. It has three encodings.

- For SHE with added nodes, `added_nodes.py` sets the bits that `Mark` names.
- For the recurrent baselines, `views.py` gives the node's `Part` and its level in a binary tree.
- For SiT, `views.py` gives the node's statement, and whether the node is an identifier.

Marks are written to NumPy arrays, and read from a batch's tensors.
"""

from enum import IntEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor

Marks = NDArray[np.int64]

MARK_BITS = 48
# Every `Part` is below this.
_PART_LIMIT = 8


class Mark(IntEnum):
    """The bits of a node's marks in SHE. The first sixteen give its type."""

    CLASS_NAME = 16
    PARAMETER = 17
    # Where else the node's word occurs. For a node of the code, the other function is the most similar one.
    IN_CODE = 18
    IN_NAME = 19
    IN_OTHER_CODE = 20
    IN_OTHER_NAME = 21
    # A bit for each step that the similarity reaches, and then one for each rank.
    SIMILARITY = 22
    RANK = 34
    # An identifier that was added whole, and one of its words.
    WHOLE = 40
    PART = 41
    # Three bits each, of which at most one is set. They tell of the summary to write; see `grounding.py`.
    UNGROUNDED = 42
    DETAIL = 45


def bit_where(condition: NDArray[np.bool_], mark: Mark) -> Marks:
    """Marks with this one bit set where the condition holds, and no bit elsewhere."""
    return condition.astype(np.int64) << mark


class Part(IntEnum):
    """Which input of a recurrent model a node belongs to. PAD, which is 0, belongs to none."""

    TOKENS = 1
    CALLS = 2
    LEAVES = 3
    INNER = 4


def sequence_marks(part: Part, count: int) -> Marks:
    """For nodes outside any tree, whose level is 0."""
    return np.full(count, part, np.int64)


def tree_marks(levels: NDArray[np.int64]) -> Marks:
    """For the nodes of binary trees, from their heights above the leaves."""
    parts = np.where(levels == 0, Part.LEAVES, Part.INNER)
    return levels * _PART_LIMIT + parts


def part_of(marks: Tensor) -> Tensor:
    return marks % _PART_LIMIT


def level_of(marks: Tensor) -> Tensor:
    return marks // _PART_LIMIT


def statement_marks(statement_positions: NDArray[np.int64], is_identifier: NDArray[np.bool_]) -> Marks:
    """Statements are numbered from 1, so that no node shares one with the padding."""
    return 2 * (statement_positions + 1) + is_identifier


def statement_of(marks: Tensor) -> Tensor:
    return marks // 2


def marks_identifier(marks: Tensor) -> Tensor:
    return marks % 2 == 1


def is_cut(rows: pa.Table | pa.RecordBatch) -> bool:
    """Whether stored rows have become what a model reads, with positions and marks, and cut to its size already."""
    return "node_marks" in rows.schema.names
