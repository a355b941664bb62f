import logging
import time
from contextlib import nullcontext
from functools import partial

from flows.jobs.curves import tensorboard_curves
from flows.jobs.run_keys import run_for
from flows.jobs.seen import write_seen
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import Dataset
from schemas.files import FORMAT_VERSION, atomic_folder, read_record, write_record
from schemas.progress import clock
from schemas.runs import TrainingRecord
from schemas.settings import ModelSettings, Settings
from she_model.batches import BatchSize
from she_model.context import Context
from she_model.hardware import Hardware, choose_hardware
from she_model.metrics import meteor_jar
from she_model.neighbours import index_of
from she_model.stored import Model
from she_model.streaming import TrainingStream, read_split, validation_sample
from she_model.training import processes
from she_model.training.loop import Trainer
from she_model.training.planning import batch_size, make_plan
from she_model.training.state import Plan
from she_model.training.stepper import Stepper
from she_model.usage import measure_usage
from she_model.validation import validation_bleu, validation_seconds
from she_model.views import view_of
from she_model.vocabulary import Vocabulary, build_vocabulary

log = logging.getLogger("she")


def _vocabulary(dataset: Dataset, settings: ModelSettings) -> Vocabulary:
    view = view_of(settings)
    batches = read_split(dataset, "train", [*(view.columns if view else ["node_values"]), "reference"])
    return build_vocabulary(map(Context(settings), batches) if view else batches, settings)


def _fit(run: Run, dataset: Dataset, hardware: Hardware) -> None:
    started, settings, is_first = time.perf_counter(), run.settings, processes.rank() == 0
    parent_run = Run(run.workspace, run.record["parent"]) if run.record["parent"] else None
    parent = Model.load(parent_run.model_path) if parent_run else None
    vocabulary = _vocabulary(dataset, settings.model)
    vocabulary = parent.vocabulary.extended(vocabulary) if parent else vocabulary
    index, similar = index_of(dataset, settings.model.similar) if settings.model.similar else (None, None)
    context = Context(settings.model, index)
    valid = validation_sample(dataset, context.columns, settings.train.validation_rows, holdout=False)

    def new_stepper() -> Stepper:
        model = Model.new(settings.model, vocabulary, settings.train.seed)
        if parent:
            model.inherit(parent)
        return Stepper(model.network, vocabulary, settings, hardware)

    def stream_of(size: BatchSize) -> TrainingStream:
        return TrainingStream(dataset, size, settings.train.seed, context, similar, processes.rank(), processes.count())

    if processes.agreed((run.path / "plan.json").exists()):
        plan: Plan = read_record(run.path / "plan.json")
    else:
        size = processes.agreed(batch_size(settings, hardware, dataset.manifest["splits"]["train"]["nodes"]))
        stream = stream_of(size)
        steps_per_pass = max(processes.gathered(stream.steps_per_pass()))
        timer, spent = partial(validation_seconds, context=context, rows=valid), time.perf_counter() - started
        plan = make_plan(settings, size, steps_per_pass, stream, new_stepper, timer, spent)
        if is_first:
            write_record(run.path / "plan.json", plan)
    stepper, checkpoint = new_stepper(), run.path / "checkpoint.safetensors"
    parameters = sum(parameter.numel() for parameter in stepper.model.parameters())
    passes = plan["steps"] / plan["steps_per_pass"]
    log.info(
        "Training %.1fM parameters for %s steps (%.1f passes) on %s.",
        parameters / 1e6,
        f"{plan['steps']:,}",
        passes,
        hardware,
    )
    preparing_seconds = time.perf_counter() - started
    validate = partial(validation_bleu, stepper, context, valid, settings.train.max_words) if valid else None
    trainer = Trainer(stepper, plan, validate, checkpoint)
    curve = tensorboard_curves(run.path / "tensorboard", trainer.state.curve)
    with curve if is_first else nullcontext(lambda _: None) as on_point:
        state = trainer.run(
            stream_of(BatchSize(plan["batch_rows"], plan["batch_nodes"], settings.model.max_nodes)), on_point
        )
    if not is_first:
        return
    record: TrainingRecord = {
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
    model = Model(stepper.model, vocabulary, settings.model, index)
    usage = measure_usage(model.predictor(hardware), settings.search, dataset)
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
        if not processes.agreed(run.is_trained):
            if missing := meteor_jar.why_unavailable():
                log.info(missing)
            _fit(run, dataset, choose_hardware(run.settings.hardware))


def train(workspace: Workspace, dataset: Dataset, settings: Settings, preprocess_seconds: float = 0.0) -> Run:
    """Returns the run for this data and these settings, with its model."""
    processes.join_group(choose_hardware(settings.hardware).device)
    run_id = run_for(workspace, dataset, settings, preprocess_seconds).id if processes.rank() == 0 else ""
    finish_training(run := Run(workspace, processes.agreed(run_id)), dataset)
    return run
