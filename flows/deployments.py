"""A series' deployment on a Prefect server: what it is called, and how its runs are served."""

import flows.telemetry  # noqa: F401  # isort: skip

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import available_timezones

import httpx
from prefect import get_client
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import StateType
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron, Interval, Schedule
from prefect.states import Cancelled, Crashed
from prefect.types.entrypoint import EntrypointType

from flows.jobs.workspace import Workspace
from flows.nightly.attempts import reason_for, report_killed
from flows.nightly.duties import Duties, ScheduledJob, Timing, handed_to_children
from flows.nightly.journal import Journal
from flows.pipeline import pipeline
from schemas.errors import SheError
from schemas.io.credentials import handing_urls_to_children

log = logging.getLogger("she")

_TAG_PREFIX = "she-workspace-"


class WatchedFile(NamedTuple):
    """The file that holds a schedule's job, and the function that reads the job again."""

    path: Path
    reread: Callable[[], ScheduledJob]

    def content(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except OSError:
            return None


def schedule_of(timing: Timing) -> Schedule:
    if timing.timezone and timing.timezone not in available_timezones():
        raise SheError(f"{timing.timezone!r} is not a time zone. Name one such as Europe/Berlin or UTC.")
    if timing.interval:
        return Interval(timedelta(seconds=timing.interval), timezone=timing.timezone)
    try:
        return Cron(timing.cron or "", timezone=timing.timezone)
    except ValueError as error:
        example = "An example, for 02:00 every day: '0 2 * * *'."
        raise SheError(f"{timing.cron!r} is not a cron expression. {example}") from error


def next_times(timing: Timing, count: int = 3) -> list[datetime]:
    """As the server would work them out."""
    from prefect.server.schemas.schedules import CronSchedule

    schedule = schedule_of(timing)
    if schedule.interval:
        return [datetime.now(UTC) + schedule.interval * number for number in range(1, count + 1)]
    times = CronSchedule(cron=timing.cron or "", timezone=timing.timezone or "UTC").get_dates(count)
    return list(asyncio.run(times))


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
    return deployment.work_pool_name is None and deployment.parameters.get("workspace") == workspace.location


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
            if flow_run.parameters.get("workspace") == workspace.location:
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


class Scheduler:
    """Serves one series' deployment, and keeps it in step with the file that holds its job."""

    def __init__(self, job: ScheduledJob, journal: Journal, deployment_name: str, file: WatchedFile | None) -> None:
        self._job = job
        self._journal = journal
        self._deployment_name = deployment_name
        self._file = file
        self._read_content: bytes | None = None
        self._runner = Runner(journal.series, limit=1, query_seconds=2, prefetch_seconds=0)
        self._handover = ExitStack()

    async def _deploy(self, job: ScheduledJob) -> UUID:
        deployment: Any = await pipeline.ato_deployment(
            "unnamed", schedule=schedule_of(job.timing), entrypoint_type=EntrypointType.MODULE_PATH
        )
        deployment.name = self._deployment_name
        deployment.tags = [workspace_tag(self._journal.workspace)]
        deployment.parameters = asdict(job.request) | {"name": self._journal.series}
        deployment.entrypoint = "flows.pipeline.pipeline"
        return await self._runner.aadd_deployment(deployment)

    def _hand_over(self, job: ScheduledJob, duties: Duties) -> None:
        """Flow runs that start from now on get these duties, and the credentials of the job's URLs."""
        self._job = job._replace(duties=duties)
        self._handover.close()
        self._handover.enter_context(handing_urls_to_children())
        self._handover.enter_context(handed_to_children(duties))

    async def _follow(self, file: WatchedFile) -> None:
        """While the file will not do, each run fails and says why. Running the old job would hide the mistake."""
        content = file.content()
        before = self._job
        if content == self._read_content and not before.duties.obstacle:
            return
        self._read_content = content
        try:
            job = file.reread()
            has_same_series = job.request.name in (before.request.name, self._journal.series)
            if job.request.workspace != before.request.workspace or not has_same_series:
                raise SheError("Its name or its workspace has changed. Start the schedule again.")
            if (job.request, job.timing) != (before.request, before.timing):
                await self._deploy(job)
        except Exception as error:
            obstacle = f"{file.path.name} cannot be used as it is now. {reason_for(error)}"
            if obstacle != before.duties.obstacle:
                log.warning("%s Each run fails until that is mended.", obstacle)
            self._hand_over(before, replace(before.duties, obstacle=obstacle))
        else:
            self._hand_over(job, job.duties)
            if job != before:
                log.info("Read %s again. The next run follows it.", file.path)

    def _report_killed_attempt(self) -> None:
        """A flow run that the kernel has killed cannot say so itself."""
        if self._journal.unended() and not self._journal.is_locked:
            with self._journal.lock():
                report_killed(self._journal, self._job.duties)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(self._runner.query_seconds)
            if self._file:
                await self._follow(self._file)
            with suppress(SheError, OSError):  # The next attempt meets the same fault, and reports it.
                await asyncio.to_thread(self._report_killed_attempt)

    async def serve(self, on_ready: Callable[[], None]) -> None:
        """Runs until it is stopped, with at most one scheduled run waiting."""
        logging.getLogger("prefect.runner").addFilter(_is_news)
        deployment_id = await self._deploy(self._job)
        with self._handover:
            self._hand_over(self._job, self._job.duties)
            chores = [
                asyncio.create_task(_keep_queue_short(deployment_id, self._runner.query_seconds)),
                asyncio.create_task(self._watch()),
            ]
            on_ready()
            try:
                await self._runner.start()
            finally:
                for chore in chores:
                    chore.cancel()
