"""How far a training run has come."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from schemas.runs import CurvePoint


class Position(NamedTuple):
    """A place in the stream of batches: the epoch, the window in it, and the batches already taken from that."""

    pass_number: int = 0
    window: int = 0
    batch: int = 0


# Gives each batch from a position on, after the position that follows it.
Stream = Callable[[Position], Iterator[tuple[Position, pa.RecordBatch]]]


@dataclass
class State:
    """How far a run has come. Checkpoints store it under these names."""

    step: int = 0
    # One for each process.
    positions: list[Position] = field(default_factory=list)
    examples: int = 0
    training_seconds: float = 0.0
    waiting_seconds: float = 0.0
    total_seconds: float = 0.0
    curve: list[CurvePoint] = field(default_factory=list)
    best_step: int = 0
    best_bleu: float = -1.0
    validations_since_best: int = 0
