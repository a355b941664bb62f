"""From a dataset and settings to a trained and calibrated model of any family."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import torch

from schemas.dataset import Dataset
from schemas.io.files import FORMAT_VERSION
from schemas.runs import CurvePoint, Plan, TrainingRecord
from schemas.settings import Settings
from she_model.data.batching import BatchSize
from she_model.data.streaming import TrainingStream, validation_sample
from she_model.hardware import Hardware
from she_model.inference.prediction import Predictor
from she_model.inference.profile import InferenceProfile, measure_profile
from she_model.model import Model, model_class
from she_model.training import processes
from she_model.training.loop import Trainer
from she_model.training.planning import batch_size, make_plan
from she_model.training.state import State
from she_model.training.stepper import Stepper
from she_model.training.validation import validation_bleu

log = logging.getLogger("she")

# Is given the curve so far, and yields a function that takes each new point.
CurveWatcher = Callable[[list[CurvePoint]], AbstractContextManager[Callable[[CurvePoint], None]]]


def _watch_nothing(_: list[CurvePoint]) -> AbstractContextManager[Callable[[CurvePoint], None]]:
    return nullcontext(lambda _: None)


class Resumable(NamedTuple):
    """What lets an interrupted training go on."""

    checkpoint: Path
    # The plan that `save_plan` was given by an earlier try, if there was one.
    plan: Plan | None
    save_plan: Callable[[Plan], None]


class Trained(NamedTuple):
    model: Model
    profile: InferenceProfile
    record: TrainingRecord


@dataclass(frozen=True)
class _Training:
    """What is worked out from the dataset before the first step."""

    model: Model
    dataset: Dataset
    settings: Settings
    hardware: Hardware
    validation_rows: pa.RecordBatch | None
    has_parent: bool

    def _stream(self, size: BatchSize) -> TrainingStream:
        return TrainingStream(
            dataset=self.dataset,
            size=size,
            seed=self.settings.train.seed,
            inputs=self.model.inputs,
            rank=processes.rank(),
            ranks=processes.count(),
        )

    def new_plan(self, started: float) -> Plan:
        """The time since `started` counts against a budget in minutes."""
        corpus_nodes = self.dataset.manifest["splits"]["train"]["nodes"]
        size = processes.broadcast(batch_size(self.settings.train, self.model, self.hardware, corpus_nodes))
        stream = self._stream(size)
        steps_per_epoch = max(processes.all_gather(stream.steps_per_epoch()))
        return make_plan(
            self.model,
            self.settings,
            self.hardware,
            size=size,
            stream=stream,
            steps_per_epoch=steps_per_epoch,
            validation_rows=self.validation_rows,
            spent_seconds=time.perf_counter() - started,
        )

    def follow(self, plan: Plan, checkpoint: Path | None, watch: CurveWatcher) -> State:
        """Leaves the best weights in the model."""
        if not plan["steps"]:
            with watch([]):
                return State()
        stepper = Stepper(self.model, self.settings, self.hardware)
        validate = None
        if self.validation_rows is not None:
            validate = partial(validation_bleu, stepper, self.validation_rows, self.settings.train.max_words)
        trainer = Trainer(stepper, plan, validate, checkpoint)
        if self.has_parent:
            trainer.consider_starting_weights()
        stream = self._stream(BatchSize(plan["batch_rows"], plan["batch_nodes"]))
        with watch(trainer.state.curve) as on_point:
            return trainer.run(stream, on_point)


def _record(plan: Plan, state: State, parameters: int, hardware: Hardware, preparing_seconds: float) -> TrainingRecord:
    return {
        "format_version": FORMAT_VERSION,
        "planned_steps": plan["steps"],
        "steps": state.step,
        "examples_seen": state.examples,
        "best_step": state.best_step if state.best_bleu >= 0 else state.step,
        "parameters": parameters,
        "hardware": f"{processes.count()} processes, each {hardware}" if processes.count() > 1 else str(hardware),
        "seconds": preparing_seconds + state.total_seconds,
        "examples_per_second": state.examples / state.training_seconds if state.step else 0.0,
        "waiting_share": state.waiting_seconds / state.training_seconds if state.step else 0.0,
        "curve": state.curve,
    }


def fit(
    dataset: Dataset,
    settings: Settings,
    hardware: Hardware,
    *,
    parent: Model | None = None,
    resumable: Resumable | None = None,
    watch: CurveWatcher = _watch_nothing,
) -> Trained | None:
    """Trains with the settings as they are: `auto_settings.fitted_values` chooses those in `train.fitted` beforehand.

    Of several processes, every one must call it. The first gets the result, and the others get None.
    """
    started = time.perf_counter()
    is_first = processes.rank() == 0
    torch.manual_seed(settings.train.seed)
    model = model_class(settings.model).for_training(settings, dataset, hardware, parent)
    model.is_vouched_for = parent is not None and parent.is_vouched_for
    validation_rows = validation_sample(dataset, model.inputs.columns, settings.train.validation_rows, holdout=False)
    training = _Training(model, dataset, settings, hardware, validation_rows, has_parent=parent is not None)

    plan = processes.broadcast(resumable.plan if resumable else None)
    if plan is None:
        plan = training.new_plan(started)
        if resumable and is_first:
            resumable.save_plan(plan)
    log.info(
        "Training %.1fM parameters for %s steps (%.1f passes) on %s.",
        sum(parameter.numel() for parameter in model.trainable_parameters()) / 1e6,
        f"{plan['steps']:,}",
        plan["steps"] / plan["steps_per_pass"],
        hardware,
    )
    preparing_seconds = time.perf_counter() - started
    checkpoint = resumable.checkpoint if resumable else None
    state = training.follow(plan, checkpoint, watch if is_first else _watch_nothing)
    if not is_first:
        return None

    parameters = sum(parameter.numel() for parameter in model.network.parameters())
    profile = measure_profile(Predictor(model, hardware), settings.search, dataset)
    return Trained(model, profile, _record(plan, state, parameters, hardware, preparing_seconds))
