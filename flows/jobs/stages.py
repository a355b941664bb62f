"""The four stages of the whole job. Each takes the last one's hand-over, and skips what is already done.

Torch is imported only by a stage that has work for it, so that a run with nothing to do ends in seconds.
"""

import importlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from flows.jobs.keys.freshness import has_fresh_scores
from flows.jobs.keys.run_keys import run_for
from flows.jobs.preprocess import preprocess
from flows.jobs.promote import consider_promotion
from flows.jobs.report import has_fresh_report, report, write_index
from flows.jobs.request import Request
from flows.jobs.storage.publish import publish
from flows.jobs.workspace import Run, Workspace
from pipelines.beam.runner import import_beam
from schemas.dataset import Dataset
from schemas.errors import SheError
from she_model.metrics import meteor_jar

log = logging.getLogger("she")


class Handover(TypedDict, total=False):
    dataset: str
    preprocess_seconds: float
    run_id: str


def warm_up_for_first_run(workspace: Workspace) -> None:
    """A workspace without a run is sure to need all that is slow to load, so a caller who has to wait loads it now."""
    if not any(workspace.path.glob("runs/*")):
        meteor_jar.start_early()
        import_beam()
        importlib.import_module("flows.jobs.evaluate")


def _preprocess(request: Request, _: Handover) -> Handover:
    started = time.perf_counter()
    dataset = preprocess(request)
    if not dataset.rows("test"):
        raise SheError("This corpus publishes no test split to score on. Use `she preprocess` and `she train`.")
    return {"dataset": str(dataset.path), "preprocess_seconds": time.perf_counter() - started}


def _train(request: Request, before: Handover) -> Handover:
    dataset = Dataset.open(Path(before["dataset"]))
    run = run_for(Workspace(request.workspace), dataset, request.full_settings(), before["preprocess_seconds"])
    if run.is_trained:
        log.info("Run %s has trained on this data with these settings already.", run.id)
    else:
        from flows.jobs.train import finish_training

        finish_training(run, dataset)
    return {"run_id": run.id}


def _evaluate(request: Request, before: Handover) -> Handover:
    run = Run(Workspace(request.workspace), before["run_id"])
    if not has_fresh_scores(run, run.path):
        from flows.jobs.evaluate import evaluate

        evaluate(run)
    consider_promotion(run)
    return before


def _report(request: Request, before: Handover) -> Handover:
    run = Run(Workspace(request.workspace), before["run_id"])
    if has_fresh_report(run):
        write_index(run.workspace)
    else:
        report(run)
    if request.publish:
        log.info("Published to %s.", publish(run, request.publish))
    return before


STAGES: dict[str, Callable[[Request, Handover], Handover]] = {
    "preprocess": _preprocess,
    "train": _train,
    "evaluate": _evaluate,
    "report": _report,
}
