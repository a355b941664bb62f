"""Runs the flow, once or on a schedule, against the user's Prefect server or else the workspace's own."""

import flows.telemetry  # noqa: F401  # isort: skip

import asyncio
import logging
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flows.connection import configured_server, prefect_server, uses_own_server, wait_for_task_records
from flows.deployments import Scheduler, WatchedFile, close_abandoned_runs, name_on_shared_server, schedule_of
from flows.experiments.running import check_experiment, count_runs
from flows.jobs.request import Request
from flows.jobs.stages import warm_up_for_first_run
from flows.jobs.storage.publish import check_destination
from flows.jobs.workspace import Run, Workspace
from flows.nightly.duties import ScheduledJob
from flows.nightly.journal import Journal
from flows.pipeline import STAGE_NAMES, experiment, pipeline
from flows.server import ANY_PORT, PASSWORD_FILE
from schemas.errors import SheError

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


def _ports(port: int | None) -> list[int]:
    return [port] if port else [UI_PORT, ANY_PORT]


@contextmanager
def user_interface(workspace: Workspace, port: int | None) -> Iterator[tuple[str, Path | None]]:
    """Yields the address of Prefect's UI, and the file with its password if the server is the workspace's own."""
    password_file = None if configured_server() else workspace.server_path / PASSWORD_FILE
    with prefect_server(workspace, _ports(port)) as address:
        yield address, password_file


def serve(job: ScheduledJob, port: int | None = None, file: WatchedFile | None = None) -> None:
    """Runs the flow on a schedule, until stopped. `port` is the own server's, and edits to `file` are followed."""
    request = job.request.checked()
    check_destination(request.publish)
    schedule_of(job.timing)
    workspace = Workspace(request.workspace)
    workspace.create()
    series = request.series().name
    if workspace.is_locked(f"schedule-{series}"):
        raise SheError(f"{series} is on a schedule already. Stop that one first.")
    with workspace.lock(f"schedule-{series}"), user_interface(workspace, port) as (ui, password_file):
        name = series if password_file else name_on_shared_server(workspace, series)
        close_abandoned_runs(workspace, series, name)

        def announce() -> None:
            message = "Serving %s as %s/%s until stopped. Prefect's UI is at %s, and the reports are in %s."
            log.info(message, series, pipeline.name, name, ui, workspace.address_of(workspace.index_path))
            if password_file:
                log.info("To sign in to the UI, paste the whole line in %s.", password_file)

        scheduler = Scheduler(job._replace(request=request), Journal(workspace, series), name, file)
        # Prefect puts the current folder on the import path of each flow run, so it must hold none of the user's code.
        with chdir(workspace.path / "locks"):
            asyncio.run(scheduler.serve(announce))
