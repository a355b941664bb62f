"""How rows are grouped into batches, and how a place among the batches is named. It is the same for every model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from schemas.arithmetic import ceil_div
from she_model.arrays import Indices

# Lengths are rounded up to a multiple of this, since a CPU compiles a kernel for each new shape.
LENGTH_STEP = 8


class Position(NamedTuple):
    """A place in the stream of batches: the epoch, the window in it, and the batches already taken from that."""

    epoch: int = 0
    window: int = 0
    batch: int = 0


# Gives each batch from a position on, after the position that follows it.
Stream = Callable[[Position], Iterator[tuple[Position, pa.RecordBatch]]]


def round_up(size: Any, step: int) -> Any:
    """An integer, or each of an array, rounded up to a multiple of `step`."""
    return ceil_div(size, step) * step


@dataclass(frozen=True)
class BatchSize:
    """At most `rows` functions, and at most `nodes` nodes or tokens with padding. 0 is no limit."""

    rows: int
    nodes: int

    def groups(self, lengths: NDArray[np.integer], shuffle: np.random.Generator | None = None) -> list[Indices]:
        """The row numbers of batches of similar length, from the shortest rows to the longest.

        `shuffle` decides the order among rows of equal length.
        """
        tie_breakers = shuffle.random(len(lengths)) if shuffle else 0
        order = np.argsort(lengths + tie_breakers, kind="stable")
        if not len(order):
            return []
        starts = [0]
        for index, padded_length in enumerate(round_up(lengths[order], LENGTH_STEP).tolist()):
            rows = index - starts[-1] + 1
            too_many_rows = 0 < self.rows < rows
            too_many_nodes = 0 < self.nodes < rows * padded_length
            if rows > 1 and (too_many_rows or too_many_nodes):
                starts.append(index)
        return np.split(order, starts[1:])
