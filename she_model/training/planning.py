"""Turns the settings, and a budget in minutes, into a number of steps."""

import bisect
import time
from collections.abc import Callable

import numpy as np

from schemas.files import FORMAT_VERSION
from schemas.settings import Settings, TrainSettings
from she_model.batches import BatchSize
from she_model.hardware import Hardware
from she_model.training import processes
from she_model.training.state import Plan, Position, Stream
from she_model.training.stepper import Prepared, Stepper

_CPU_BATCH_NODES = 2000
# Larger batches would leave a small corpus too few steps to learn from.
_MIN_STEPS_PER_PASS = 40
_MEASURED_SHARE = 0.012
_MEASURED_STEPS = (3, 100)
# Its multiples spread the timed steps evenly over the run, for a model that trains in phases.
_GOLDEN_RATIO = 0.618
# A run meets new shapes all along, which the timed steps never do.
_FIRST_TIME_ALLOWANCE = 1.08
_MIN_STEPS_BETWEEN_VALIDATIONS = 200


def batch_size(settings: Settings, hardware: Hardware, corpus_nodes: int) -> BatchSize:
    train, max_nodes = settings.train, settings.model.max_nodes
    if train.batch_rows or train.batch_nodes:
        return BatchSize(train.batch_rows, train.batch_nodes, max_nodes)
    fitting = hardware.fitting_nodes(settings.model) if hardware.device.type == "cuda" else 0
    return BatchSize(0, max(_CPU_BATCH_NODES, min(fitting, corpus_nodes // _MIN_STEPS_PER_PASS)), max_nodes)


def _step_seconds(stepper: Stepper, stream: Stream, budget: float) -> float:
    """The time of an average step. Batches differ in size, so it times a few and sizes up many."""

    def timed_step(batch: Prepared) -> float:
        started = time.perf_counter()
        stepper.step(batch, batch.words, learning_rate=0.0)
        stepper.hardware.synchronize()
        return time.perf_counter() - started

    batches = stream(Position())
    fewest, most = _MEASURED_STEPS
    seconds: list[float] = []
    sizes: list[int] = []
    measuring = True
    for _, (_, rows) in zip(range(most), batches, strict=False):
        batch = stepper.prepare(rows)
        sizes.append(sum(piece.nodes.numel() for piece in batch.pieces) + 2 * batch.words)
        if measuring:
            stepper.model.progress = len(seconds) * _GOLDEN_RATIO % 1
            timed_step(batch)  # A new shape first allocates memory and compiles kernels.
            seconds.append(timed_step(batch))
            measuring = processes.agreed(len(seconds) < fewest or sum(seconds) < _MEASURED_SHARE * budget)
    return float(_FIRST_TIME_ALLOWANCE * sum(seconds) / sum(sizes[: len(seconds)]) * np.mean(sizes))


def _validation_interval(steps: int, steps_per_pass: int, train: TrainSettings) -> int:
    if not train.validations:
        return steps_per_pass
    # Validating sooner than this tells little, and would crowd out a short run.
    return max(-(-steps // train.validations), min(steps_per_pass, _MIN_STEPS_BETWEEN_VALIDATIONS))


def make_plan(
    settings: Settings,
    size: BatchSize,
    steps_per_pass: int,
    stream: Stream,
    spare_stepper: Callable[[], Stepper],
    validation_seconds: Callable[[Stepper], float],
    spent_seconds: float = 0.0,
) -> Plan:
    """A budget is measured on a spare model, so that it gives the same weights as its number of steps would."""
    train = settings.train
    steps = train.steps or train.passes * steps_per_pass
    if train.minutes and not train.steps:
        started, budget = time.perf_counter(), 60 * train.minutes
        stepper = spare_stepper()
        per_step, per_validation = _step_seconds(stepper, stream, budget), validation_seconds(stepper)
        # However long a large corpus took to index, at least half of the budget is left for learning from it.
        left = budget - min(spent_seconds, budget / 2) - (time.perf_counter() - started)

        def fits(count: int) -> bool:
            validations = -(-count // _validation_interval(count, steps_per_pass, train))
            return count * per_step + validations * per_validation <= left

        steps = max(1, bisect.bisect(range(1, steps + 1), False, key=lambda count: not fits(count)))
    plan: Plan = {
        "format_version": FORMAT_VERSION,
        "steps": steps,
        "steps_per_pass": steps_per_pass,
        "validate_every": _validation_interval(steps, steps_per_pass, train),
        "batch_rows": size.rows,
        "batch_nodes": size.nodes,
        "processes": processes.count(),
    }
    return processes.agreed(plan)
