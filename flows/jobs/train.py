"""Gives a run its model: trains it, goes on from its checkpoint, or takes it over from a run of the same training."""

import logging
import shutil
from contextlib import nullcontext
from functools import partial

from flows.jobs.keys.inheritance import Choices
from flows.jobs.keys.run_keys import run_for, trained_twin
from flows.jobs.scoring.seen import write_seen
from flows.jobs.workspace import Run, Workspace
from flows.reports.tensorboard import tensorboard_curves
from schemas.dataset import Dataset
from schemas.io.progress import clock
from schemas.settings import Settings
from she_model.hardware import choose_hardware, detect_hardware
from she_model.inference.prediction import Predictor
from she_model.inference.profile import PROFILE, InferenceProfile, measure_profile
from she_model.metrics import meteor_jar
from she_model.model import Model, load_model, load_parent
from she_model.training import processes
from she_model.training.checkpoint import after_each_checkpoint
from she_model.training.fit import Resumable, fit

log = logging.getLogger("she")


def calibrate(run: Run, model: Model) -> InferenceProfile:
    """Calibrates the model on the run's validation rows, or does without if they are gone. It writes nothing."""
    dataset = run.dataset()
    if dataset is None:
        log.warning("The model cannot be calibrated: the run's data is no longer at %s.", run.dataset_path)
        languages = sorted(run.record["dataset"]["splits"]["train"]["languages"])
        return InferenceProfile(run.settings.search, languages)
    predictor = Predictor(model, detect_hardware(run.settings.hardware))
    return measure_profile(predictor, run.settings.search, dataset)


def read_model(run: Run) -> tuple[Model, InferenceProfile]:
    """The run's model, and its profile for the run's own search. One that is not stored is worked out each time."""
    run.require_trained()
    model = load_model(run.model_path)
    if (run.model_path / PROFILE).exists():
        profile = InferenceProfile.load(run.model_path)
        if profile.search == run.settings.search:
            return model, profile
    return model, calibrate(run, model)


def _take_over(run: Run, twin: Run) -> None:
    """Copies the twin's training, and calibrates its model for this run's search."""
    log.info("Run %s has the same training, so its model is only calibrated again.", twin.id)
    profile = calibrate(run, load_model(twin.model_path))
    run.save_plan(twin.plan())
    twin.fetch()
    shutil.copytree(twin.tensorboard_path, run.tensorboard_path, dirs_exist_ok=True)
    with run.saving_model(twin.training()) as folder:
        shutil.copytree(twin.model_path, folder, dirs_exist_ok=True)
        profile.save(folder)


def _fit(run: Run, dataset: Dataset) -> None:
    why_no_meteor = meteor_jar.why_unavailable()
    if why_no_meteor:
        log.info(why_no_meteor)
    trained = fit(
        dataset,
        run.settings,
        choose_hardware(run.settings.hardware),
        parent=load_parent(run.workspace.fetch(run.parent_model_path), run.settings.model)
        if run.parent_model_path
        else None,
        resumable=Resumable(run.checkpoint_path, run.plan() if run.is_planned else None, run.save_plan),
        watch=partial(tensorboard_curves, run.tensorboard_path),
    )
    if trained is None:  # The first process stores the model.
        return
    record = trained.record
    with run.saving_model(record) as folder:
        trained.model.save(folder)
        trained.profile.save(folder)
        write_seen(folder, dataset, run)
    log.info("Trained in %s. The weights are those of step %s.", clock(record["seconds"]), f"{record['best_step']:,}")


def finish_training(run: Run, dataset: Dataset) -> None:
    """Trains the run, or goes on with it, unless it has its model."""
    is_first = processes.rank() == 0
    with run.lock() if is_first else nullcontext():
        if is_first and not run.is_trained:
            run.workspace.remove(run.tensorboard_path)  # A killed job's curves are written afresh.
            twin = trained_twin(run.workspace.runs(run.series), run.record["train_key"])
            if twin:
                _take_over(run, twin)
        if not processes.broadcast(run.is_trained):
            if not is_first:  # The first process has caught up by taking the lock.
                run.workspace.refresh()
                run.fetch()
            with after_each_checkpoint(run.commit_checkpoint):
                _fit(run, dataset)


def train(
    workspace: Workspace,
    dataset: Dataset,
    settings: Settings,
    preprocess_seconds: float = 0.0,
    choices: Choices | None = None,
) -> Run:
    """Returns the run for this data and these settings, with its model. `run_for` explains `choices`."""
    settings.require_trainable()
    processes.join_group(choose_hardware(settings.hardware).device)
    run_id = run_for(workspace, dataset, settings, preprocess_seconds, choices).id if processes.rank() == 0 else ""
    run = Run(workspace, processes.broadcast(run_id))
    finish_training(run, dataset)
    return run
