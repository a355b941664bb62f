"""A Prefect task for each stage. Prefect caches nothing here, since the workspace knows what is done."""

import flows.telemetry  # noqa: F401  # isort: skip

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.client.schemas.objects import State

from flows.experiments.running import scored_run
from flows.jobs import stages
from flows.jobs.request import Request
from flows.jobs.stages import Preprocessed
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import Dataset
from schemas.errors import TransientError
from schemas.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")

_RETRY_SECONDS = [2.0, 10.0]


def _is_transient(_task: object, _task_run: object, state: State[Any]) -> bool:
    """Any other failure would only come again."""
    return isinstance(state.data, TransientError | ConnectionError | TimeoutError)


def _stage_task(stage: Callable[P, R]) -> Task[P, R]:
    """A task under the function's name, which is tried again by itself when its failure may pass."""
    return Task(
        stage,
        task_run_name=stage.__name__,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_is_transient,
    )


@_stage_task
def preprocess(request: Request) -> Preprocessed:
    return stages.preprocess_stage(request)


@_stage_task
def train(request: Request, preprocessed: Preprocessed) -> Run:
    return stages.train_stage(request, preprocessed)


@_stage_task
def evaluate(run: Run) -> Run:
    return stages.evaluate_stage(run)


@_stage_task
def report(run: Run) -> Run:
    return stages.report_stage(run)


@_stage_task
def publish(run: Run, url: str) -> str:
    return stages.publish_stage(run, url)


@task(task_run_name="{label}", persist_result=False)
def experiment_run(label: str, workspace: Workspace, dataset: Dataset, settings: Settings) -> Run:
    return scored_run(label, workspace, dataset, settings)
