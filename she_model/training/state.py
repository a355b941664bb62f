"""What a training run plans, and how far it has come."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import pyarrow as pa

from schemas.runs import CurvePoint


class Position(NamedTuple):
    """A place in the stream of batches: the epoch, the window in it, and the batches already taken from that."""

    pass_number: int = 0
    window: int = 0
    batch: int = 0


# Gives each batch from a position on, after the position that follows it.
Stream = Callable[[Position], Iterator[tuple[Position, pa.RecordBatch]]]


class Plan(TypedDict):
    """Fixed before the first step, so that a resumed run does what an undisturbed one would have done."""

    format_version: int
    steps: int
    steps_per_pass: int
    validate_every: int
    batch_rows: int
    batch_nodes: int
    processes: int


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
