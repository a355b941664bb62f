"""The Prefect flows. Stored deployments name `pipeline` and `stage`, and hold values for their parameters."""

import flows.telemetry  # noqa: F401  # isort: skip

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import asdict, replace
from typing import Any, Literal, get_args
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.deployments import run_deployment
from prefect.logging.handlers import APILogHandler
from prefect.states import Completed, Crashed
from pydantic import BaseModel

from flows import tasks
from flows.artifacts import create_artifacts
from flows.experiments.running import run_experiment
from flows.flow_runs import journalled
from flows.jobs.request import Request
from flows.jobs.stages import Preprocessed
from flows.jobs.storage.publish import check_destination
from flows.jobs.workspace import DEFAULT_WORKSPACE, Run, Workspace
from pipelines.beam.runner import LOCAL_RUNNER
from schemas.errors import SheError, TransientError
from schemas.io.credentials import take_urls_from_parent, without_credentials
from schemas.presets import DEFAULT_PRESET

log = logging.getLogger("she")

# Each is a deployment in prefect.yaml.
StageName = Literal["preprocess", "train", "evaluate", "report"]
STAGE_NAMES: tuple[StageName, ...] = get_args(StageName)
_PREFECT_SECRETS = ("PREFECT_API_AUTH_STRING", "PREFECT_API_KEY")
# How often a stage is started in all, if its workers keep dying.
_STAGE_TRIES = 5
_POLL_SECONDS = 1
# A stage that runs for this long without its lock is dead.
_SILENT_SECONDS = 60


class Handover(BaseModel):
    """What a stage on one work pool tells the next. Preprocessing fills in the dataset, and training the run."""

    dataset: str = ""
    preprocess_seconds: float = 0.0
    run_id: str = ""


class _FlowWithoutCredentials(Flow[Any, Any]):
    """Prefect records a flow's parameters before the flow can take the credentials out of them."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        serialized = json.dumps(super().serialize_parameters(parameters))
        public: dict[str, Any] = json.loads(without_credentials(serialized))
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


class _FlowLogHandler(APILogHandler):
    """Prefect finds its run and its server in context variables, which Beam's threads do not inherit."""

    def __init__(self) -> None:
        super().__init__()
        self._flow_context = copy_context()

    def emit(self, record: logging.LogRecord) -> None:
        if FlowRunContext.get():
            super().emit(record)
        else:
            self._flow_context.run(super().emit, record)


@contextmanager
def _log_kept_on_server() -> Iterator[None]:
    """Does what `PREFECT_LOGGING_EXTRA_LOGGERS=she` would, which a worker reads before it has imported us."""
    handler = _FlowLogHandler()
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def _report_and_publish(request: Request, run: Run) -> None:
    reported = tasks.report(run)
    if request.publish:
        tasks.publish(reported, request.publish)


def _run_here(request: Request) -> Run:
    preprocessed = tasks.preprocess(request)
    trained = tasks.train(request, preprocessed)
    evaluated = tasks.evaluate(trained)
    _report_and_publish(request, evaluated)
    return evaluated


def _stage_lock(request: Request) -> str:
    """A stage on a work pool holds it, and so shows that it is alive."""
    return f"stage-{request.name}"


def _final_state(flow_run_id: UUID, request: Request) -> State[Any]:
    """Waits for a stage. If its whole machine is lost, nobody tells the server, and only its lock shows that."""
    workspace = Workspace(request.workspace)
    alive_at = time.monotonic()
    with get_client(sync_client=True) as client:
        while True:
            state = client.read_flow_run(flow_run_id).state
            if state and state.is_final():
                return state
            with suppress(TransientError):
                if not (state and state.is_running()) or workspace.is_locked(_stage_lock(request)):
                    alive_at = time.monotonic()
                elif time.monotonic() - alive_at > _SILENT_SECONDS:
                    client.set_flow_run_state(flow_run_id, Crashed(message="Its worker is gone."), force=True)
            time.sleep(_POLL_SECONDS)


def _run_stage_on_its_pool(name: StageName, request: Request, before: Handover) -> Handover:
    """A stage that was killed is started again, and whichever worker takes it goes on from what is stored."""
    parameters = {"name": name, "request": asdict(request), "before": before.model_dump()}
    for _ in range(_STAGE_TRIES):
        flow_run: Any = run_deployment(f"{stage.name}/{name}", parameters=parameters, timeout=0)
        state = _final_state(flow_run.id, request)
        if not state.is_crashed():
            break
        log.warning("The stage %s has crashed: %s", name, state.message)
    if not state.is_completed():
        raise SheError(f"The stage {name} ended as {state.name}: {state.message}")
    return Handover.model_validate_json(state.message or "")


def _run_on_work_pools(request: Request) -> Run:
    request = replace(request, name=request.series().name)
    handover = Handover()
    for name in STAGE_NAMES:
        handover = _run_stage_on_its_pool(name, request, handover)
    return Run(Workspace(request.workspace), handover.run_id)


def _stage(name: StageName, request: Request, before: Handover) -> State[Any]:
    """One stage as a flow, for a work pool. Its final message is its hand-over, so the pools need no result store."""
    after = before
    workspace = Workspace(request.workspace)
    workspace.create()
    alive = workspace.lock(_stage_lock(request), "an earlier stage to end, or its lock to lapse")
    with _secrets_kept_from_children(), _log_kept_on_server(), alive:
        match name:
            case "preprocess":
                preprocessed = tasks.preprocess(request)
                after = Handover(dataset=str(preprocessed.dataset_path), preprocess_seconds=preprocessed.seconds)
            case "train":
                run = tasks.train(request, Preprocessed(before.dataset, before.preprocess_seconds))
                after = Handover(run_id=run.id)
            case "evaluate":
                tasks.evaluate(Run(workspace, before.run_id))
            case "report":
                _report_and_publish(request, Run(workspace, before.run_id))
    return Completed(message=after.model_dump_json())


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
        sources=sources or [],
        workspace=workspace,
        name=name,
        preset=preset,
        settings=settings or {},
        workers=workers,
        runner=runner,
        runner_options=runner_options or [],
        publish=publish,
    )
    with _secrets_kept_from_children(), _log_kept_on_server():
        return journalled(request, lambda checked: _run_alone_in_series(checked, on_work_pools)).id


def _run_alone_in_series(request: Request, on_work_pools: bool) -> Run:
    check_destination(request.publish)
    workspace = Workspace(request.workspace)
    workspace.create()
    series = request.series().name
    with workspace.lock(f"flow-{series}", f"the current run of {series}"):
        run = _run_on_work_pools(request) if on_work_pools else _run_here(request)
        run.results().fetch()
        create_artifacts(run)
    return run


def _experiment(name: str, request: dict[str, Any], seeds: list[int]) -> str:
    """One of the paper's experiments, for a `Request`'s fields. Returns the folder of its results."""
    with _secrets_kept_from_children(), _log_kept_on_server():
        return str(run_experiment(name, Request(**request), seeds, tasks.experiment_run))


experiment = _FlowWithoutCredentials(_experiment, name="she-experiment", flow_run_name="{name}", persist_result=False)
stage = _FlowWithoutCredentials(_stage, name="she-stage", flow_run_name="{name}", persist_result=False)
pipeline = _FlowWithoutCredentials(_pipeline, name="she", persist_result=False)
