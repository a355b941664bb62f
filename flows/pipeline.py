"""The Prefect flows: thin shells around `jobs/stages.py`."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from flows.server import PRIVACY

if "prefect" not in sys.modules:
    os.environ.update(PRIVACY | {name: os.environ[name] for name in PRIVACY if name in os.environ})

from prefect import Flow, get_client, get_run_logger, task
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.deployments import run_deployment
from prefect.states import Completed

from flows.experiments.running import run_experiment, scored_run
from flows.jobs.request import Request
from flows.jobs.stages import STAGES, Handover
from flows.jobs.storage.publish import check_destination
from flows.jobs.workspace import DEFAULT_WORKSPACE, Run, Workspace
from pipelines.beam.runner import LOCAL_RUNNER
from schemas.dataset import Dataset
from schemas.errors import SheError, TransientError
from schemas.io.credentials import scrub, take_urls_from_parent, without_credentials
from schemas.presets import DEFAULT_PRESET
from schemas.settings import Settings

RETRY_SECONDS = [2.0, 10.0]
_PREFECT_SECRETS = ("PREFECT_API_AUTH_STRING", "PREFECT_API_KEY")


class _DiscreetFlow(Flow[Any, Any]):
    """Prefect records a flow's parameters before the flow can take the credentials out of them."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        public: dict[str, Any] = json.loads(without_credentials(json.dumps(super().serialize_parameters(parameters))))
        return public


@contextmanager
def _secrets_kept_from_children() -> Iterator[None]:
    """A flow run gets its secrets in its environment, which Java, git and the parsers would inherit.

    Prefect has read its settings by now, so it goes on without the variables.
    """
    take_urls_from_parent()
    withheld = {name: os.environ.pop(name) for name in _PREFECT_SECRETS if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(withheld)


@contextmanager
def _logs_in_prefect() -> Iterator[None]:
    """Passes the jobs' log to the task's own, which the server keeps."""
    log, task_log = logging.getLogger("she"), get_run_logger()

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            task_log.log(record.levelno, record.getMessage())

    log.setLevel(log.level or logging.INFO)
    log.addHandler(handler := Forward())
    propagated, log.propagate = log.propagate, False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.propagate = propagated


def _may_pass(_task: object, _task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError | ConnectionError | TimeoutError)


@task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=RETRY_SECONDS,
    retry_condition_fn=_may_pass,
)
def _stage_task(name: str, request: Request, before: Handover) -> Handover:
    with _logs_in_prefect():
        return STAGES[name](request, before)


def _run_here(name: str, request: Request, before: Handover) -> Handover:
    return _stage_task.with_options(name=name, task_run_name=name)(name, request, before)


def _run_on_its_pool(name: str, request: Request, before: Handover) -> Handover:
    parameters = {"name": name, "request": asdict(request), "before": before}
    flow_run: Any = run_deployment(f"{stage.name}/{name}", parameters=parameters, poll_interval=1)
    if not flow_run.state.is_completed():
        raise SheError(f"The stage {name} ended as {flow_run.state.name}: {flow_run.state.message}")
    handover: Handover = json.loads(flow_run.state.message)
    return handover


def artifact_key(kind: str, series: str) -> str:
    return f"she-{kind}-" + "".join(character if character.isalnum() else "-" for character in series.lower())


def why_server_is_silent() -> str | None:
    """A new client has never connected, and so does not retry."""
    with get_client(sync_client=True) as client:
        error = client.api_healthcheck()
    return None if error is None else scrub(error)


def _publish_artifacts(run: Run) -> None:
    if why_server_is_silent():
        logging.getLogger("she").warning("Run %s is finished. Waiting for the Prefect server to record it.", run.id)
    scores = [{"run_id": run.id, "system": name, **scores} for name, scores in run.metrics()["systems"].items()]
    create_table_artifact(scores, artifact_key("scores", run.series), f"Test scores of run {run.id}")
    markdown = (run.path / "report.md").read_text(encoding="utf-8")
    create_markdown_artifact(markdown, artifact_key("report", run.series), f"Report on run {run.id}")


def _stage(name: str, request: dict[str, Any], before: dict[str, Any]) -> State[Any]:
    """One stage as a flow, for a work pool. Its final message is its hand-over, which needs no result store."""
    with _secrets_kept_from_children():
        handover = _run_here(name, Request(**request), Handover(**before))  # type: ignore[typeddict-item]
    return Completed(message=json.dumps(handover))


def _pipeline(
    sources: list[str] | None = None,
    workspace: str = DEFAULT_WORKSPACE,
    name: str | None = None,
    preset: str = DEFAULT_PRESET,
    settings: dict[str, Any] | None = None,
    workers: int = 0,
    runner: str = LOCAL_RUNNER,
    runner_options: list[str] | None = None,
    publish: str | None = None,
    on_work_pools: bool = False,
) -> str:
    """Preprocess, train, evaluate and report. Returns the run's id."""
    request = Request(
        sources or [], workspace, name, preset, settings or {}, workers, runner, runner_options or [], publish
    )
    with _secrets_kept_from_children():
        return _run_stages(request.checked(), on_work_pools)


def _run_stages(request: Request, on_work_pools: bool) -> str:
    check_destination(request.publish)
    home = Workspace(request.workspace)
    home.create()
    series, handover = request.series().name, Handover()
    with home.lock(f"flow-{series}", f"the current run of {series}"):
        for stage_name in STAGES:
            handover = (_run_on_its_pool if on_work_pools else _run_here)(stage_name, request, handover)
        _publish_artifacts(Run(home, handover["run_id"]))
    return handover["run_id"]


@task(cache_policy=NO_CACHE, persist_result=False, task_run_name="{label}")
def _experiment_run(label: str, workspace: Workspace, dataset: Dataset, settings: Settings) -> Run:
    with _logs_in_prefect():
        return scored_run(label, workspace, dataset, settings)


def _experiment(name: str, request: dict[str, Any], seeds: list[int]) -> str:
    """One of the paper's experiments, for a `Request`'s fields. Returns the folder of its results."""
    with _secrets_kept_from_children():
        return str(run_experiment(name, Request(**request), seeds, _experiment_run))


experiment = _DiscreetFlow(_experiment, name="she-experiment", flow_run_name="{name}", persist_result=False)
stage = _DiscreetFlow(_stage, name="she-stage", flow_run_name="{name}", persist_result=False)
pipeline = _DiscreetFlow(_pipeline, name="she", persist_result=False)
