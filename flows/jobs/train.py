"""Trains a run's model, or goes on from its checkpoint, and stores it with all that it needs."""

import logging
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from flows.jobs.keys.run_keys import run_for
from flows.jobs.scoring.seen import write_seen
from flows.jobs.workspace import Run, Workspace
from flows.reports.tensorboard import tensorboard_curves
from schemas.dataset import Dataset
from schemas.io.files import FORMAT_VERSION, atomic_folder, read_record, write_record
from schemas.io.progress import clock
from schemas.runs import Plan, TrainingRecord
from schemas.settings import ModelSettings, Settings
from she_model.data.added_nodes import Context
from she_model.data.batches import BatchSize
from she_model.data.streaming import TrainingStream, read_split, validation_sample
from she_model.data.training_neighbours import index_of
from she_model.data.views import view_of
from she_model.data.vocabulary import Vocabulary, build_vocabulary
from she_model.hardware import Hardware, choose_hardware
from she_model.inference.profile import measure_usage
from she_model.metrics import meteor_jar
from she_model.model import Model, require_room_to_train
from she_model.retrieval.index import Found
from she_model.training import processes
from she_model.training.loop import Trainer
from she_model.training.planning import batch_size, make_plan
from she_model.training.state import State
from she_model.training.stepper import Stepper
from she_model.training.validation import validation_bleu, validation_seconds

log = logging.getLogger("she")


def _vocabulary(dataset: Dataset, settings: ModelSettings) -> Vocabulary:
    view = view_of(settings)
    if view is None:
        return build_vocabulary(read_split(dataset, "train", ["node_values", "reference"]), settings)
    batches = read_split(dataset, "train", [*view.columns, "reference"])
    return build_vocabulary(map(Context(settings), batches), settings)


@dataclass(frozen=True)
class _Setup:
    """What is worked out from the dataset before the first step."""

    dataset: Dataset
    settings: Settings
    hardware: Hardware
    parent: Model | None
    vocabulary: Vocabulary
    context: Context
    # The training rows that are similar to each training row, for a model that reads their summaries.
    similar: Found | None
    validation_rows: pa.RecordBatch | None

    def new_stepper(self) -> Stepper:
        model = Model.new(self.settings.model, self.vocabulary, self.settings.train.seed)
        if self.parent:
            model.inherit(self.parent)
        return Stepper(model.network, self.vocabulary, self.settings, self.hardware)

    def stream(self, size: BatchSize) -> TrainingStream:
        return TrainingStream(
            dataset=self.dataset,
            size=size,
            seed=self.settings.train.seed,
            context=self.context,
            similar=self.similar,
            rank=processes.rank(),
            ranks=processes.count(),
        )


def _set_up(dataset: Dataset, settings: Settings, hardware: Hardware, parent_run: Run | None) -> _Setup:
    parent = Model.load(parent_run.model_path) if parent_run else None
    vocabulary = _vocabulary(dataset, settings.model)
    if parent:
        vocabulary = parent.vocabulary.extended(vocabulary)
    require_room_to_train(settings.model, vocabulary, hardware)
    index = None
    similar = None
    if settings.model.similar:
        index, similar = index_of(dataset, settings.model.similar)
    context = Context(settings.model, index)
    validation_rows = validation_sample(dataset, context.columns, settings.train.validation_rows, holdout=False)
    return _Setup(dataset, settings, hardware, parent, vocabulary, context, similar, validation_rows)


def _plan(run: Run, setup: _Setup, started: float) -> Plan:
    """The run's stored plan, or else a new one. The time since `started` counts against a budget in minutes."""
    path = run.path / "plan.json"
    if processes.broadcast(path.exists()):
        stored: Plan = read_record(path)
        return stored
    corpus_nodes = setup.dataset.manifest["splits"]["train"]["nodes"]
    size = processes.broadcast(batch_size(setup.settings, setup.hardware, corpus_nodes))
    stream = setup.stream(size)
    steps_per_epoch = max(processes.all_gather(stream.steps_per_pass()))
    plan = make_plan(
        setup.settings,
        size,
        steps_per_epoch,
        stream,
        spare_stepper=setup.new_stepper,
        validation_seconds=partial(validation_seconds, context=setup.context, rows=setup.validation_rows),
        spent_seconds=time.perf_counter() - started,
    )
    if processes.rank() == 0:
        write_record(path, plan)
    return plan


def _follow_plan(run: Run, setup: _Setup, stepper: Stepper, plan: Plan) -> State:
    settings = setup.settings
    validate = None
    if setup.validation_rows is not None:
        validate = partial(validation_bleu, stepper, setup.context, setup.validation_rows, settings.train.max_words)
    trainer = Trainer(stepper, plan, validate, checkpoint=run.path / "checkpoint.safetensors")
    stream = setup.stream(BatchSize(plan["batch_rows"], plan["batch_nodes"], settings.model.max_nodes))
    if processes.rank() != 0:
        return trainer.run(stream)
    with tensorboard_curves(run.path / "tensorboard", trainer.state.curve) as on_point:
        return trainer.run(stream, on_point)


def _training_record(
    plan: Plan, state: State, parameters: int, hardware: Hardware, preparing_seconds: float
) -> TrainingRecord:
    return {
        "format_version": FORMAT_VERSION,
        "planned_steps": plan["steps"],
        "steps": state.step,
        "examples_seen": state.examples,
        "best_step": state.best_step or state.step,
        "parameters": parameters,
        "hardware": f"{processes.count()} processes, each {hardware}" if processes.count() > 1 else str(hardware),
        "seconds": preparing_seconds + state.total_seconds,
        "examples_per_second": state.examples / state.training_seconds,
        "waiting_share": state.waiting_seconds / state.training_seconds,
        "curve": state.curve,
    }


def _fit(run: Run, dataset: Dataset, hardware: Hardware) -> None:
    started = time.perf_counter()
    parent_run = Run(run.workspace, run.record["parent"]) if run.record["parent"] else None
    setup = _set_up(dataset, run.settings, hardware, parent_run)
    plan = _plan(run, setup, started)
    stepper = setup.new_stepper()
    parameters = sum(parameter.numel() for parameter in stepper.model.parameters())
    log.info(
        "Training %.1fM parameters for %s steps (%.1f passes) on %s.",
        parameters / 1e6,
        f"{plan['steps']:,}",
        plan["steps"] / plan["steps_per_pass"],
        hardware,
    )
    preparing_seconds = time.perf_counter() - started
    state = _follow_plan(run, setup, stepper, plan)
    if processes.rank() != 0:
        return

    record = _training_record(plan, state, parameters, hardware, preparing_seconds)
    model = Model(stepper.model, setup.vocabulary, run.settings.model, setup.context.index)
    usage = measure_usage(model.predictor(hardware), run.settings.search, dataset)
    with atomic_folder(run.model_path) as folder:
        model.save(folder)
        usage.save(folder)
        write_seen(folder, dataset, parent_run)
        write_record(folder / "training.json", record)
    run.discard_checkpoints()
    log.info("Trained in %s. The weights are those of step %s.", clock(record["seconds"]), f"{record['best_step']:,}")


def finish_training(run: Run, dataset: Dataset) -> None:
    """Trains the run, or goes on with it, unless it has its model."""
    waiting_for = f"another job that is working on run {run.id}"
    with run.workspace.lock(f"run-{run.id}", waiting_for) if processes.rank() == 0 else nullcontext():
        if processes.broadcast(run.is_trained):
            return
        why_no_meteor = meteor_jar.why_unavailable()
        if why_no_meteor:
            log.info(why_no_meteor)
        _fit(run, dataset, choose_hardware(run.settings.hardware))


def train(workspace: Workspace, dataset: Dataset, settings: Settings, preprocess_seconds: float = 0.0) -> Run:
    """Returns the run for this data and these settings, with its model."""
    settings.require_trainable()
    processes.join_group(choose_hardware(settings.hardware).device)
    run_id = run_for(workspace, dataset, settings, preprocess_seconds).id if processes.rank() == 0 else ""
    run = Run(workspace, processes.broadcast(run_id))
    finish_training(run, dataset)
    return run
