"""From `she.toml` and the options of `run` or `schedule` to a job. An option wins over the file."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from flows.cli.options import CorpusOptions, RunnerOptions, SettingsOptions, TrainingOptions, WorkspaceOptions
from flows.cli.request import unchecked_request
from flows.cli.values import Location

if TYPE_CHECKING:
    from flows.jobs.request import Request
    from flows.nightly.duties import Duties
    from flows.nightly.project_file import ProjectFile


@dataclass(frozen=True)
class JobOptions:
    sources: Sequence[Location]
    publish: str | None
    place: WorkspaceOptions
    training: TrainingOptions
    settings: SettingsOptions
    corpus: CorpusOptions
    runner: RunnerOptions

    def request(self, project: "ProjectFile | None") -> "Request":
        """It is not checked yet."""
        from flows.nightly.trust import require_trusted_job

        if project:
            require_trusted_job(project)
        chosen = self.settings.over(project.settings() if project else {}, self.training, self.corpus)
        request = unchecked_request(self.sources, self.place, chosen, self.runner, self.publish)
        if project is None:
            return request
        self.place.require_own_workspace()
        job = project.job
        if not self.sources:  # Other sources must not join the file's series.
            name = job.name if request.name is None else request.name
            request = replace(request, sources=[project.locate(source) for source in job.sources], name=name)
        if job.publish and not self.publish:
            request = replace(request, publish=project.locate(job.publish))
        if self.runner.runner == RunnerOptions().runner:
            options = [*job.runner_options, *request.runner_options]
            request = replace(request, runner=job.runner or request.runner, runner_options=options)
        return replace(request, workers=request.workers or job.workers or 0)


def duties_of(project: "ProjectFile | None", is_scheduled: bool, keep: int | None = None) -> "Duties":
    """`[schedule]` counts only if `is_scheduled`, so that a run by hand prunes nothing and wakes nobody."""
    from flows.nightly import notifications, tracking
    from flows.nightly.duties import DEFAULT_JOURNAL_DAYS, Duties, secret
    from flows.nightly.project_file import ScheduleTable
    from flows.nightly.trust import require_trusted_job, require_trusted_schedule

    mlflow = None
    schedule = ScheduleTable()
    if project:
        require_trusted_job(project)
        if project.job.mlflow:
            mlflow = secret(project.job.mlflow, "mlflow")
            tracking.require_usable(mlflow)
        if is_scheduled:
            require_trusted_schedule(project)
            schedule = project.job.schedule
    urls = [secret(url, "schedule.notify") for url in schedule.notify]
    notifications.require_valid(urls)
    keep = keep or schedule.keep
    return Duties(
        notify=urls,
        notify_on=list(schedule.notify_on),
        workspace_url=schedule.workspace_url,
        mlflow=mlflow,
        keep=keep,
        journal_days=schedule.journal_days or (DEFAULT_JOURNAL_DAYS if keep else None),
    )


@contextmanager
def away_from_found_files(runner_options: Sequence[str] = ()) -> Iterator[None]:
    """Prefect takes settings from the current folder's `.env`, `prefect.toml` and `pyproject.toml`.

    These could name another server, or code to load. An option for Beam may hold a relative path, so it keeps us here.
    """
    with nullcontext() if runner_options else chdir(Path.cwd().anchor):
        yield
