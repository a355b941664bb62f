"""How far a training run has come."""

from dataclasses import dataclass, field

from schemas.runs import CurvePoint
from she_model.data.batching import Position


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
