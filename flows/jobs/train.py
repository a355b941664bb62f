import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from flows.jobs.run_keys import run_for
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.files import FORMAT_VERSION, atomic_folder, read_record, write_record
from schemas.progress import clock
from schemas.runs import CurvePoint, TrainingRecord
from schemas.settings import ModelSettings, SearchSettings, Settings
from she_model.batches import BatchSize
from she_model.context import Context
from she_model.hardware import Hardware, choose_hardware
from she_model.metrics import meteor_jar
from she_model.metrics.bleu import BLEU
from she_model.neighbours import index_of
from she_model.prediction import Predictor
from she_model.stored import Model
from she_model.streaming import TrainingStream, read_split, validation_sample
from she_model.training import processes
from she_model.training.loop import Trainer
from she_model.training.planning import batch_size, make_plan
from she_model.training.state import Plan
from she_model.training.stepper import Stepper
from she_model.usage import measure_usage
from she_model.views import view_of
from she_model.vocabulary import Vocabulary, build_vocabulary

log = logging.getLogger("she")

_TIMED_VALIDATION_ROWS = 32


def seen_keys(run: Run) -> NDArray[np.int64]:
    """The near keys of all that the run and its ancestors trained on."""
    try:
        keys: NDArray[np.int64] = pq.ParquetFile(run.model_path / "seen.parquet").read()["near_key"].to_numpy()
    except (OSError, pa.ArrowInvalid) as error:
        raise SheError(f"{run.model_path / 'seen.parquet'} is missing or damaged. Train the model again.") from error
    return keys


def _vocabulary(dataset: Dataset, settings: ModelSettings) -> Vocabulary:
    view = view_of(settings)
    batches = read_split(dataset, "train", [*(view.columns if view else ["node_values"]), "reference"])
    return build_vocabulary(map(Context(settings), batches) if view else batches, settings)


def _validation_bleu(stepper: Stepper, context: Context, rows: pa.RecordBatch, search: SearchSettings) -> float:
    predictor = Predictor(stepper.model, stepper.vocabulary, context, stepper.hardware)
    predictions = [summary.text for summary in predictor.summarise(rows, replace(search, beam=1))]
    return 100 * float(BLEU.finish(BLEU.statistics(predictions, rows["reference"].to_pylist()).sum(0)))


def _validation_seconds(stepper: Stepper, context: Context, rows: pa.RecordBatch | None) -> float:
    if rows is None:
        return 0.0
    # An untrained model never stops by itself, so the search is cut at a typical length.
    sample, words = rows[:_TIMED_VALIDATION_ROWS], pc.mean(pc.count_substring(rows["reference"], " ")).as_py()
    started = time.perf_counter()
    _validation_bleu(stepper, context, sample, SearchSettings(max_words=round(words) + 1))
    # A larger sample has batches of more even length, which cost less for each row.
    return float((time.perf_counter() - started) * (len(rows) / len(sample)) ** 0.8)


@contextmanager
def _tensorboard(folder: Path, earlier: list[CurvePoint]) -> Iterator[Callable[[CurvePoint], None]]:
    """The curve is written afresh on resuming, so that it never holds steps that a kill undid."""
    from tensorboard.summary import Writer

    shutil.rmtree(folder, ignore_errors=True)
    writer = Writer(str(folder))

    def add(point: CurvePoint) -> None:
        writer.add_scalar("train/loss", point["loss"], point["step"])
        if point["valid_bleu"] is not None:
            writer.add_scalar("valid/bleu", point["valid_bleu"], point["step"])
        writer.flush()

    try:
        for point in earlier:
            add(point)
        yield add
    finally:
        writer.close()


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
        timer, spent = partial(_validation_seconds, context=context, rows=valid), time.perf_counter() - started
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
    # Checkpoints are chosen by one fixed search, so that the weights don't depend on the settings for search.
    search = SearchSettings(max_words=settings.train.max_words)
    validate = partial(_validation_bleu, stepper, context, valid, search) if valid else None
    trainer = Trainer(stepper, plan, validate, checkpoint)
    curve = _tensorboard(run.path / "tensorboard", trainer.state.curve) if is_first else nullcontext(lambda _: None)
    with curve as on_point:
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
    keys = [batch["near_key"].to_numpy() for batch in read_split(dataset, "train", ["near_key"])]
    keys += [seen_keys(parent_run)] if parent_run else []
    model = Model(stepper.model, vocabulary, settings.model, index)
    usage = measure_usage(model.predictor(hardware), settings.search, dataset)
    with atomic_folder(run.model_path) as folder:
        model.save(folder)
        usage.save(folder)
        pq.write_table(pa.table({"near_key": np.unique(np.concatenate(keys))}), folder / "seen.parquet")
        write_record(folder / "training.json", record)
    checkpoint.unlink(missing_ok=True)
    log.info("Trained in %s. The weights are those of step %s.", clock(record["seconds"]), f"{record['best_step']:,}")


def train(workspace: Workspace, dataset: Dataset, settings: Settings, preprocess_seconds: float = 0.0) -> Run:
    """Returns the run for this data and these settings, and trains it or goes on with it if it has no model yet."""
    hardware = choose_hardware(settings.hardware)
    processes.join_group(hardware.device)
    is_first = processes.rank() == 0
    run_id = run_for(workspace, dataset, settings, preprocess_seconds).id if is_first else ""
    run = Run(workspace, processes.agreed(run_id))
    with workspace.lock(f"run-{run.id}", f"another job that is working on run {run.id}") if is_first else nullcontext():
        if not processes.agreed(run.is_trained):
            if missing := meteor_jar.why_unavailable():
                log.info(missing)
            _fit(run, dataset, hardware)
    return run
