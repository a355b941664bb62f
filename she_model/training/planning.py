"""Turns the settings, and a budget in minutes, into a number of steps."""

import bisect
import itertools
import math
import time
from collections.abc import Callable

import numpy as np

from schemas.io.files import FORMAT_VERSION
from schemas.runs import Plan
from schemas.settings import Settings, TrainSettings
from she_model.data.batches import BatchSize
from she_model.hardware import Hardware
from she_model.training import processes
from she_model.training.state import Position, Stream
from she_model.training.stepper import Prepared, Stepper

_CPU_BATCH_NODES = 2000
# Larger batches would leave a small corpus too few steps to learn from.
_MIN_STEPS_PER_EPOCH = 40
# Steps are timed until they have taken this share of the budget.
_TIMED_SHARE = 0.012
_MIN_TIMED_STEPS = 3
_SAMPLED_BATCHES = 100
# Its multiples spread the timed steps evenly over the run, for a model that trains in phases.
_GOLDEN_RATIO = 0.618
# A run meets new shapes all along, which the timed steps never do.
_NEW_SHAPE_ALLOWANCE = 1.08
_MIN_STEPS_BETWEEN_VALIDATIONS = 200


def batch_size(settings: Settings, hardware: Hardware, corpus_nodes: int) -> BatchSize:
    """The size that the settings give, or else one that suits the device and the corpus."""
    train = settings.train
    max_nodes = settings.model.max_nodes
    if train.batch_rows or train.batch_nodes:
        return BatchSize(train.batch_rows, train.batch_nodes, max_nodes)
    nodes = _CPU_BATCH_NODES
    if hardware.is_gpu:
        largest_useful = min(hardware.fitting_nodes(settings.model), corpus_nodes // _MIN_STEPS_PER_EPOCH)
        nodes = max(nodes, largest_useful)
    return BatchSize(0, nodes, max_nodes)


def _timed_step(stepper: Stepper, batch: Prepared) -> float:
    started = time.perf_counter()
    stepper.step(batch, batch.words, learning_rate=0.0)
    stepper.hardware.synchronize()
    return time.perf_counter() - started


def _cost(batch: Prepared) -> int:
    """In nodes, padding included. A summary's word costs about as much as two of them."""
    return sum(piece.nodes.numel() for piece in batch.pieces) + 2 * batch.words


def _step_seconds(stepper: Stepper, stream: Stream, budget_seconds: float) -> float:
    """The time of an average step. Batches differ in size, so it times a few and sizes up many."""
    seconds: list[float] = []
    costs: list[int] = []
    is_timing = True
    for _, rows in itertools.islice(stream(Position()), _SAMPLED_BATCHES):
        batch = stepper.prepare(rows)
        costs.append(_cost(batch))
        if is_timing:
            stepper.model.progress = len(seconds) * _GOLDEN_RATIO % 1
            _timed_step(stepper, batch)  # A new shape first allocates memory and compiles kernels.
            seconds.append(_timed_step(stepper, batch))
            wants_more = len(seconds) < _MIN_TIMED_STEPS or sum(seconds) < _TIMED_SHARE * budget_seconds
            is_timing = processes.broadcast(wants_more)
    seconds_per_node = sum(seconds) / sum(costs[: len(seconds)])
    return float(_NEW_SHAPE_ALLOWANCE * seconds_per_node * np.mean(costs))


def _validation_interval(steps: int, steps_per_epoch: int, train: TrainSettings) -> int:
    if not train.validations:
        return steps_per_epoch
    # Validating sooner than this tells little, and would crowd out a short run.
    shortest = min(steps_per_epoch, _MIN_STEPS_BETWEEN_VALIDATIONS)
    return max(math.ceil(steps / train.validations), shortest)


def make_plan(
    settings: Settings,
    size: BatchSize,
    steps_per_epoch: int,
    stream: Stream,
    spare_stepper: Callable[[], Stepper],
    validation_seconds: Callable[[Stepper], float],
    spent_seconds: float = 0.0,
) -> Plan:
    """A budget is measured on a spare model, so that it gives the same weights as its number of steps would."""
    train = settings.train
    steps = train.steps or train.passes * steps_per_epoch
    if train.minutes and not train.steps:
        started = time.perf_counter()
        budget_seconds = 60 * train.minutes
        stepper = spare_stepper()
        seconds_per_step = _step_seconds(stepper, stream, budget_seconds)
        seconds_per_validation = validation_seconds(stepper)
        timing_seconds = time.perf_counter() - started
        # However long a large corpus took to index, at least half of the budget is left for learning from it.
        seconds_left = budget_seconds - min(spent_seconds, budget_seconds / 2) - timing_seconds

        def seconds_for(step_count: int) -> float:
            validations = math.ceil(step_count / _validation_interval(step_count, steps_per_epoch, train))
            return step_count * seconds_per_step + validations * seconds_per_validation

        affordable_steps = bisect.bisect(range(1, steps + 1), seconds_left, key=seconds_for)
        steps = max(1, affordable_steps)
    plan: Plan = {
        "format_version": FORMAT_VERSION,
        "steps": steps,
        "steps_per_pass": steps_per_epoch,
        "validate_every": _validation_interval(steps, steps_per_epoch, train),
        "batch_rows": size.rows,
        "batch_nodes": size.nodes,
        "processes": processes.count(),
    }
    return processes.broadcast(plan)
