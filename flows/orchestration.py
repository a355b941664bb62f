"""Runs the flow, once or on a schedule, against the user's Prefect server or else the workspace's own."""

import flows.telemetry  # noqa: F401  # isort: skip

import asyncio
import logging
from contextlib import chdir
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from flows.connection import configured_server, prefect_server, uses_own_server, wait_for_task_records
from flows.deployments import close_abandoned_runs, name_on_shared_server, serve_runs, workspace_tag
from flows.experiments.running import check_experiment, count_runs
from flows.jobs.request import Request
from flows.jobs.stages import warm_up_for_first_run
from flows.jobs.storage.publish import check_destination
from flows.jobs.workspace import Run, Workspace
from flows.pipeline import STAGE_NAMES, experiment, pipeline
from flows.server import ANY_PORT, PASSWORD_FILE
from schemas.errors import SheError
from schemas.io.credentials import handing_urls_to_children

log = logging.getLogger("she")

UI_PORT = 4200


def run_flow(request: Request) -> Run:
    """Runs the flow once, and starts the workspace's own server for it if the user has none."""
    request = request.checked()
    check_destination(request.publish)
    workspace = Workspace(request.workspace)
    with workspace.created_unless_unused(), prefect_server(workspace, [ANY_PORT], warm_up_for_first_run):
        state: Any = pipeline(**asdict(request), return_state=True)
        if uses_own_server(workspace):  # It may stop next.
            task_count = len(STAGE_NAMES) + 1 if request.publish else len(STAGE_NAMES)
            wait_for_task_records(state.state_details.flow_run_id, task_count)
        return Run(workspace, state.result())


def run_experiment_flow(name: str, request: Request, seeds: list[int]) -> Path:
    """Runs one of the paper's experiments as a flow. Returns the folder of its results."""
    request = request.checked()
    check_experiment(name, request, seeds)
    workspace = Workspace(request.workspace)
    with workspace.created_unless_unused(), prefect_server(workspace, [ANY_PORT], warm_up_for_first_run):
        state: Any = experiment(name, asdict(request), seeds, return_state=True)
        folder = Path(state.result())
        if uses_own_server(workspace):
            wait_for_task_records(state.state_details.flow_run_id, count_runs(name, request, seeds))
        return folder


def _unnamed_deployment(cron: str | None, interval: float | None) -> Any:
    try:
        return pipeline.to_deployment(
            "unnamed",
            cron=cron,
            interval=timedelta(seconds=interval) if interval else None,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except ValueError as error:
        example = "An example, for 02:00 UTC every day: '0 2 * * *'."
        raise SheError(f"{cron!r} is not a cron expression. {example}") from error


def serve(request: Request, cron: str | None, interval: float | None, port: int | None = None) -> None:
    """Runs the flow on a schedule, until stopped. `interval` is in seconds, and `port` is the own server's."""
    request = request.checked()
    check_destination(request.publish)
    workspace = Workspace(request.workspace)
    deployment = _unnamed_deployment(cron, interval)
    workspace.create()
    series = request.series().name
    if workspace.is_locked(f"schedule-{series}"):
        raise SheError(f"{series} is on a schedule already. Stop that one first.")
    has_own_server = not configured_server()
    ports = [port] if port else [UI_PORT, ANY_PORT]
    with workspace.lock(f"schedule-{series}"), prefect_server(workspace, ports) as ui:
        deployment.name = series if has_own_server else name_on_shared_server(workspace, series)
        deployment.tags = [workspace_tag(workspace)]
        deployment.parameters = asdict(request) | {"name": series}
        deployment.entrypoint = "flows.pipeline.pipeline"
        close_abandoned_runs(workspace, series, deployment.name)
        runner = Runner(series, limit=1, query_seconds=2, prefetch_seconds=0)
        deployment_id: Any = runner.add_deployment(deployment)
        log.info(
            "Serving %s as %s until stopped. Prefect's UI is at %s, and the reports are in %s.",
            series,
            f"{pipeline.name}/{deployment.name}",
            ui,
            workspace.index_path,
        )
        if has_own_server:
            log.info("To sign in to the UI, paste the whole line in %s.", workspace.server_path / PASSWORD_FILE)
        # Prefect puts the current folder on the import path of each flow run, so it must hold none of the user's code.
        with chdir(workspace.path / "locks"), handing_urls_to_children():
            asyncio.run(serve_runs(runner, deployment_id))
