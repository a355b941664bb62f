"""A series' deployment on a Prefect server: what it is called, and how its runs are served."""

import flows.telemetry  # noqa: F401  # isort: skip

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import StateType
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Cancelled, Crashed

from flows.jobs.workspace import Workspace
from flows.pipeline import pipeline

_TAG_PREFIX = "she-workspace-"


def workspace_tag(workspace: Workspace) -> str:
    """The tag that marks a deployment as this workspace's."""
    return _TAG_PREFIX + workspace.key()


def _owns_plain_name(workspace: Workspace, series: str) -> bool:
    with get_client(sync_client=True) as client:
        try:
            deployment = client.read_deployment_by_name(f"{pipeline.name}/{series}")
        except ObjectNotFound:
            return False
    owners = [tag for tag in deployment.tags if tag.startswith(_TAG_PREFIX)]
    if owners:
        return workspace_tag(workspace) in owners
    return deployment.work_pool_name is None and deployment.parameters.get("workspace") == str(workspace.path)


def name_on_shared_server(workspace: Workspace, series: str) -> str:
    """A name that no other workspace uses. A deployment of ours under the series' bare name stays, with its history."""
    if _owns_plain_name(workspace, series):
        return series
    return f"{series}-{workspace.key()}"


def close_abandoned_runs(workspace: Workspace, series: str, deployment_name: str) -> None:
    """Marks as crashed the runs that the server still shows as going on, after their scheduler was killed."""
    if workspace.is_locked(f"flow-{series}"):
        return
    open_states = [StateType.RUNNING, StateType.PENDING]
    with get_client(sync_client=True) as client:
        open_runs = client.read_flow_runs(
            flow_filter=filters.FlowFilter(name=filters.FlowFilterName(any_=[pipeline.name])),
            deployment_filter=filters.DeploymentFilter(name=filters.DeploymentFilterName(any_=[deployment_name])),
            flow_run_filter=filters.FlowRunFilter(
                state=filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=open_states))
            ),
        )
        for flow_run in open_runs:
            if flow_run.parameters.get("workspace") == str(workspace.path):
                client.set_flow_run_state(flow_run.id, Crashed(message="Its scheduler was killed."), force=True)


async def _cancel_surplus_runs(client: PrefectClient, deployment_id: UUID) -> None:
    """A run reads its sources as they are when it starts, so one does the work of all that are due.

    The earliest is kept, since the runner may be starting it. So is any that a person asked for.
    """
    due = await client.get_scheduled_flow_runs_for_deployments([deployment_id], datetime.now(UTC))
    scheduled = [flow_run for flow_run in due if flow_run.auto_scheduled]
    scheduled.sort(key=lambda flow_run: flow_run.next_scheduled_start_time or datetime.now(UTC))
    for flow_run in scheduled[1:]:
        await client.set_flow_run_state(flow_run.id, Cancelled(message="An earlier run is waiting already."))


async def _keep_queue_short(deployment_id: UUID, seconds: float) -> None:
    async with get_client() as client:
        while True:
            with suppress(httpx.HTTPError, ObjectNotFound):  # The runner reports a server that stays away.
                await _cancel_surplus_runs(client, deployment_id)
            await asyncio.sleep(seconds)


def _is_news(record: logging.LogRecord) -> bool:
    """Prefect would announce a waiting run at every poll."""
    return "skipped (at capacity)" not in record.getMessage()


async def serve_runs(runner: Runner, deployment_id: UUID) -> None:
    """Runs `runner` until it is stopped, with at most one scheduled run waiting."""
    logging.getLogger("prefect.runner").addFilter(_is_news)
    trimming = asyncio.create_task(_keep_queue_short(deployment_id, runner.query_seconds))
    try:
        await runner.start()
    finally:
        trimming.cancel()
