"""Runs the flow, once or on a schedule, against the user's Prefect server or else the workspace's own."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from flows.pipeline import experiment, pipeline, why_server_is_silent  # isort: skip - it turns telemetry off first.

import httpx
from prefect import get_client
from prefect.client.schemas import filters
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.runner import Runner
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_CLIENT_MAX_RETRIES,
    PREFECT_UI_URL,
    temporary_settings,
)
from prefect.types.entrypoint import EntrypointType

from flows.deployments import close_abandoned_runs, name_on_shared_server, serve_runs, workspace_tag
from flows.experiments.running import check_experiment
from flows.jobs.request import Request
from flows.jobs.stages import STAGES, warm_up_for_first_run
from flows.jobs.storage.publish import check_destination
from flows.jobs.workspace import Run, Workspace
from flows.server import HOST, PASSWORD_FILE, local_server, wait_until_ready
from schemas.errors import FULL_DISK_FIX, ServerFailed, SheError
from schemas.io.credentials import handing_urls_to_children, scrub, without_credentials
from schemas.io.files import read_record

log = logging.getLogger("she")

UI_PORT = 4200
_RECORDING_SECONDS = 10
_FULL_DISK_BYTES = 10_000_000


def configured_server() -> str:
    """The address of the user's own server, if they have one, fit to be shown."""
    return without_credentials(PREFECT_API_URL.value() or "")


@contextmanager
def _own_server(workspace: Workspace, ports: list[int], meanwhile: Callable[[Workspace], None]) -> Iterator[None]:
    with local_server(workspace.path / "prefect", ports) as server:
        os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), HOST]))
        # Nobody would start this server again, so the usual minute of retries for each request would be in vain.
        settings: dict[Any, Any] = {
            PREFECT_API_URL: f"{server.address}/api",
            PREFECT_API_AUTH_STRING: server.password,
            PREFECT_UI_URL: server.address,
            PREFECT_CLIENT_MAX_RETRIES: 1,
        }
        try:
            with temporary_settings(settings):
                meanwhile(workspace)
                wait_until_ready(server.address, workspace.path / "prefect")
                yield
        except ServerFailed as error:
            if shutil.disk_usage(workspace.path).free < _FULL_DISK_BYTES:
                raise ServerFailed(f"The disk of {workspace.path} is full. {FULL_DISK_FIX}") from error
            raise


def _require_admission(where: str) -> None:
    """Prefect's health check needs no password, so this asks for a page that does."""
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except Exception as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            fix = "Set PREFECT_API_AUTH_STRING to its password, or PREFECT_API_KEY for Prefect Cloud."
            raise SheError(f"The Prefect server at {where} refuses you. {fix}") from error
        fix = "Start it, or unset PREFECT_API_URL."
        raise SheError(f"The Prefect server at {where} does not answer ({scrub(error)}). {fix}") from error


@contextmanager
def prefect_server(
    workspace: Workspace, ports: list[int], meanwhile: Callable[[Workspace], None] = lambda _: None
) -> Iterator[str]:
    """Yields the address of the UI. `meanwhile` is called while the workspace's own server starts."""
    where = configured_server()
    if where:
        _require_admission(where)
    with nullcontext() if where else _own_server(workspace, ports, meanwhile):
        try:
            yield without_credentials(PREFECT_UI_URL.value() or "")
        except Exception as error:
            again = "Run the command again: finished work is kept."
            if not isinstance(error, SheError) and (silence := why_server_is_silent()):
                raise ServerFailed(f"The Prefect server was lost ({silence}). {again}") from error
            if isinstance(error, httpx.HTTPError):
                raise ServerFailed(f"The Prefect server failed ({scrub(error)}). {again}") from error
            raise
        finally:  # Logs and events are sent from threads, which must finish while the server is there.
            if not why_server_is_silent():
                APILogWorker.drain_all(_RECORDING_SECONDS)
                EventsWorker.drain_all(_RECORDING_SECONDS)


def _wait_for_task_records(flow_run_id: UUID, expected: int) -> None:
    """Task runs reach the server as events, some time after the flow has ended."""
    own = filters.FlowRunFilter(id=filters.FlowRunFilterId(any_=[flow_run_id]))
    deadline = time.monotonic() + _RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            states = [each.state for each in client.read_task_runs(flow_run_filter=own)]
            final = [state for state in states if state and state.is_final()]
            if len(final) == expected or any(not state.is_completed() for state in final):
                return
            time.sleep(0.1)


def run_flow(request: Request) -> Run:
    request = request.checked()
    check_destination(request.publish)
    workspace = Workspace(request.workspace)
    with workspace.created_unless_unused(), prefect_server(workspace, [0], warm_up_for_first_run):
        state: Any = pipeline(**asdict(request), return_state=True)
        if (workspace.path / "prefect" / "address").exists():  # The workspace's own server may stop next.
            _wait_for_task_records(state.state_details.flow_run_id, len(STAGES))
        return Run(workspace, state.result())


def run_experiment_flow(name: str, request: Request, seeds: list[int]) -> Path:
    check_experiment(name, request := request.checked(), seeds)
    workspace = Workspace(request.workspace)
    with workspace.created_unless_unused(), prefect_server(workspace, [0], warm_up_for_first_run):
        state: Any = experiment(name, asdict(request), seeds, return_state=True)
        if state.is_completed() and (workspace.path / "prefect" / "address").exists():
            runs = read_record(Path(state.result()) / "results.json")["runs"]
            _wait_for_task_records(state.state_details.flow_run_id, len(runs) * len(seeds))
        return Path(state.result())


def serve(request: Request, cron: str | None, interval: float | None, port: int | None = None) -> None:
    """Runs the flow on a schedule, until stopped."""
    request = request.checked()
    check_destination(request.publish)
    workspace = Workspace(request.workspace)
    try:
        deployment: Any = pipeline.to_deployment(
            "unnamed",
            cron=cron,
            interval=timedelta(seconds=interval) if interval else None,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except ValueError as error:
        raise SheError(
            f"{cron!r} is not a cron expression. An example, for 02:00 UTC every day: '0 2 * * *'."
        ) from error
    workspace.create()
    series = request.series().name
    if workspace.is_locked(f"schedule-{series}"):
        raise SheError(f"{series} is on a schedule already. Stop that one first.")
    has_own_server = not configured_server()
    with workspace.lock(f"schedule-{series}"), prefect_server(workspace, [port] if port else [UI_PORT, 0]) as ui:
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
            workspace.path / "index.html",
        )
        if has_own_server:
            log.info("To sign in to the UI, paste the whole line in %s.", workspace.path / "prefect" / PASSWORD_FILE)
        # Prefect puts the current folder on the import path of each flow run, so it must hold none of the user's code.
        with chdir(workspace.path / "locks"), handing_urls_to_children():
            asyncio.run(serve_runs(runner, deployment_id))
