"""The stages of the whole job, without Prefect. Each skips what is already done.

Torch is imported only by a stage that has work for it, so that a run with nothing to do ends in seconds.
"""

import importlib
import logging
import time
from dataclasses import dataclass
from pathlib import Path

from flows.jobs.keys.freshness import has_fresh_scores
from flows.jobs.keys.inheritance import Choices
from flows.jobs.keys.run_keys import run_for
from flows.jobs.preprocess import preprocess
from flows.jobs.promote import consider_promotion
from flows.jobs.report import has_fresh_report, note_return, report, write_index
from flows.jobs.request import Request
from flows.jobs.storage.publish import publish
from flows.jobs.workspace import Run, Workspace
from pipelines.beam.runner import import_beam
from schemas.dataset import Dataset
from schemas.errors import SheError
from she_model.metrics import meteor_jar

log = logging.getLogger("she")


@dataclass(frozen=True)
class Preprocessed:
    dataset_path: Path | str
    seconds: float


def warm_up_for_first_run(workspace: Workspace) -> None:
    """A workspace without a run is sure to need all that is slow to load, so a caller who has to wait loads it now."""
    if not any(workspace.path.glob("runs/*")):
        meteor_jar.start_early()
        import_beam()
        importlib.import_module("flows.jobs.evaluate")


def preprocess_stage(request: Request) -> Preprocessed:
    started = time.perf_counter()
    dataset = preprocess(request)
    if not dataset.rows("test"):
        raise SheError("This corpus publishes no test split to score on. Use `she preprocess` and `she train`.")
    return Preprocessed(dataset.path, seconds=time.perf_counter() - started)


def train_stage(request: Request, preprocessed: Preprocessed) -> Run:
    dataset = Dataset.open(preprocessed.dataset_path)
    choices = Choices(request.preset, request.settings)
    run = run_for(Workspace(request.workspace), dataset, request.full_settings(), preprocessed.seconds, choices)
    if run.is_trained:
        log.info("Run %s has trained on this data with these settings already.", run.id)
        run.discard_checkpoints()  # A job that was killed just after it stored the model has left them.
    else:
        from flows.jobs.train import finish_training

        finish_training(run, dataset)
    return run


def evaluate_stage(run: Run) -> Run:
    """Scores the run, and decides whether it is promoted."""
    if not has_fresh_scores(run, run.path):
        from flows.jobs.evaluate import evaluate

        evaluate(run)
    consider_promotion(run)
    return run


def report_stage(run: Run) -> Run:
    note_return(run)
    if has_fresh_report(run):
        write_index(run.workspace)
    else:
        report(run)
    return run


def publish_stage(run: Run, url: str) -> str:
    """Returns the address of the copy."""
    address = publish(run, url)
    log.info("Published to %s.", address)
    return address


def run_job(request: Request) -> Run:
    """Every stage in turn, in this process, with no retries."""
    request = request.checked()
    preprocessed = preprocess_stage(request)
    run = train_stage(request, preprocessed)
    evaluate_stage(run)
    report_stage(run)
    if request.publish:
        publish_stage(run, request.publish)
    return run
