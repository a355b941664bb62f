"""Turns the settings, and a budget in minutes, into a number of steps."""

import bisect
import itertools
import math
import time

import numpy as np
import pyarrow as pa

from schemas.io.files import FORMAT_VERSION
from schemas.runs import Plan
from schemas.settings import Settings, TrainSettings
from she_model.data.batching import BatchSize, Position, Stream
from she_model.hardware import Hardware
from she_model.model import Model
from she_model.training import processes
from she_model.training.stepper import Prepared, Stepper
from she_model.training.validation import validation_seconds

_CPU_BATCH_NODES = 2000
# Larger batches would leave a small corpus too few steps to learn from.
_MIN_STEPS_PER_EPOCH = 40
# Steps are timed until they have taken this share of the budget.
_TIMED_SHARE = 0.012
_MIN_TIMED_STEPS = 3
# On a CPU, warming up is a small part of a step that takes this long, so such a step is not timed twice.
_SLOW_STEP_SECONDS = 3
_SAMPLED_BATCHES = 100
# Its multiples spread the timed steps evenly over the run, for a model that trains in phases.
_GOLDEN_RATIO = 0.618
# A run meets new shapes all along, which the timed steps never do.
_NEW_SHAPE_ALLOWANCE = 1.08
_MIN_STEPS_BETWEEN_VALIDATIONS = 200


def batch_size(train: TrainSettings, model: Model, hardware: Hardware, corpus_nodes: int) -> BatchSize:
    """The size that the settings give, or else one that suits the device and the corpus."""
    if train.batch_rows or train.batch_nodes:
        return BatchSize(train.batch_rows, train.batch_nodes)
    nodes = _CPU_BATCH_NODES
    if hardware.is_gpu:
        largest_useful = min(model.batch_nodes_that_fit(hardware), corpus_nodes // _MIN_STEPS_PER_EPOCH)
        nodes = max(nodes, largest_useful)
    return BatchSize(0, nodes)


def _timed_step(stepper: Stepper, batch: Prepared) -> float:
    started = time.perf_counter()
    stepper.step(batch, batch.words, learning_rate=0.0)
    stepper.hardware.synchronize()
    return time.perf_counter() - started


def _cost(batch: Prepared) -> int:
    """In nodes, padding included. A summary's word costs about as much as two of them."""
    return sum(piece.positions for piece in batch.pieces) + 2 * batch.words


def _step_seconds(stepper: Stepper, stream: Stream, budget_seconds: float) -> float:
    """The time of an average step. Batches differ in size, so it times a few and sizes up many."""
    seconds: list[float] = []
    costs: list[int] = []
    is_timing = True
    for _, rows in itertools.islice(stream(Position()), _SAMPLED_BATCHES):
        batch = stepper.prepare(rows)
        costs.append(_cost(batch))
        if is_timing:
            stepper.model.set_progress(len(seconds) * _GOLDEN_RATIO % 1)
            first_try = _timed_step(stepper, batch)  # A new shape first allocates memory and compiles kernels.
            is_slow = processes.broadcast(first_try > _SLOW_STEP_SECONDS and not stepper.hardware.is_gpu)
            seconds.append(first_try if is_slow else _timed_step(stepper, batch))
            fewest_steps = 1 if is_slow else _MIN_TIMED_STEPS
            wants_more = len(seconds) < fewest_steps or sum(seconds) < _TIMED_SHARE * budget_seconds
            is_timing = processes.broadcast(wants_more)
    seconds_per_node = sum(seconds) / sum(costs[: len(seconds)])
    return float(_NEW_SHAPE_ALLOWANCE * seconds_per_node * np.mean(costs))


def _validation_interval(steps: int, steps_per_epoch: int, train: TrainSettings) -> int:
    if not train.validations:
        return steps_per_epoch
    # Validating sooner than this tells little, and would crowd out a short run.
    shortest = min(steps_per_epoch, _MIN_STEPS_BETWEEN_VALIDATIONS)
    return max(math.ceil(steps / train.validations), shortest)


def _affordable_steps(
    stepper: Stepper,
    stream: Stream,
    steps_per_epoch: int,
    validation_rows: pa.RecordBatch | None,
    spent_seconds: float,
) -> int:
    """The steps that fit in `train.minutes`. The weights are put back, so a budget gives what its steps would."""
    train = stepper.settings.train
    started = time.perf_counter()
    budget_seconds = 60 * train.minutes
    first_weights = stepper.model.copy_of_weights()
    seconds_per_step = _step_seconds(stepper, stream, budget_seconds)
    seconds_per_validation = validation_seconds(stepper, validation_rows)
    stepper.model.load_weights(first_weights)
    timing_seconds = time.perf_counter() - started
    # However long a large corpus took to index, at least half of the budget is left for learning from it.
    seconds_left = budget_seconds - min(spent_seconds, budget_seconds / 2) - timing_seconds

    def seconds_for(steps: int) -> float:
        validations = math.ceil(steps / _validation_interval(steps, steps_per_epoch, train))
        return steps * seconds_per_step + validations * seconds_per_validation

    possible_steps = range(1, train.passes * steps_per_epoch + 1)
    return max(1, bisect.bisect(possible_steps, seconds_left, key=seconds_for))


def make_plan(
    model: Model,
    settings: Settings,
    hardware: Hardware,
    *,
    size: BatchSize,
    stream: Stream,
    steps_per_epoch: int,
    validation_rows: pa.RecordBatch | None,
    spent_seconds: float,
) -> Plan:
    """`spent_seconds` count against a budget in minutes. Every process gets the first one's plan."""
    train = settings.train
    if not model.trainable_parameters():
        steps = 0
    elif train.steps:
        steps = train.steps
    elif train.minutes:
        stepper = Stepper(model, settings, hardware)
        steps = _affordable_steps(stepper, stream, steps_per_epoch, validation_rows, spent_seconds)
    else:
        steps = train.passes * steps_per_epoch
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
