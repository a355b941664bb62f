"""The commands that run the whole job through Prefect."""

from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter, validators

from flows.cli import completion
from flows.cli.logs import silence_prefect
from flows.cli.options import (
    CorpusOptions,
    LogOptions,
    OutputOptions,
    RunnerOptions,
    SettingsOptions,
    TrainingOptions,
    UsageError,
    WorkspaceOptions,
)
from flows.cli.output import print_result, print_scores
from flows.cli.project import JobOptions, away_from_found_files, duties_of
from flows.cli.request import checked, checked_request
from flows.cli.values import Count, Flag, Location, Positive, Seeds
from schemas.errors import SheError

if TYPE_CHECKING:
    from flows.jobs.request import Request
    from flows.nightly.duties import ScheduledJob
    from flows.nightly.project_file import ProjectFile

_Sources = Annotated[
    Location,
    Parameter(help="Folders, archives, tables, globs or URLs. By default, she.toml's, or Python's standard library."),
]
_Publish = Annotated[str | None, Parameter(metavar="URL", help="Copy each finished run to this folder or fsspec URL.")]
_WHEN = Group(validator=validators.mutually_exclusive)
_DryRun = Annotated[Flag, Parameter(help="Say what would be read, done again and reused. Train and keep nothing.")]


def _print_rehearsal(request: "Request", output: OutputOptions) -> None:
    from flows.nightly.rehearsal import rehearse

    rehearsal = rehearse(request)
    lines = [f"{'series':19}{rehearsal['series']}"]
    for source in rehearsal["sources"]:
        revision = f" at {source['revision']}" if source["revision"] else ""
        lines.append(f"{'source':12}{'read':7}{source['source']}{revision}")
    lines += [f"{step.stage:12}{step.action:7}{step.detail}" for step in rehearsal["steps"]]
    document = {**rehearsal, "steps": [step._asdict() for step in rehearsal["steps"]]}
    print_result(output, document, "\n".join(lines))


def run(
    *sources: _Sources,
    dry_run: _DryRun = False,
    as_scheduled: Flag = False,
    publish: _Publish = None,
    place: WorkspaceOptions = WorkspaceOptions(),
    training: TrainingOptions = TrainingOptions(),
    settings: SettingsOptions = SettingsOptions(),
    corpus: CorpusOptions = CorpusOptions(),
    runner: RunnerOptions = RunnerOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Preprocess, train, evaluate and report.

    For example:
        she run ~/code/project --preset best --minutes 20

    Args:
        as_scheduled: Also prune and notify as the file's [schedule] says, for a timer or a CI job of your own.
    """
    from flows.nightly.attempts import failures_recorded
    from flows.nightly.duties import Duties, in_force

    options = JobOptions(sources, publish, place, training, settings, corpus, runner)
    project = place.project()
    request = options.request(project)
    if dry_run:
        duties_of(project, as_scheduled)
        _print_rehearsal(checked(request), output)
        return
    with failures_recorded(request, Duties()):
        duties = duties_of(project, as_scheduled)
    with failures_recorded(request, duties):
        request = checked(request)
    silence_prefect()
    with failures_recorded(request, duties), in_force(duties), away_from_found_files(request.runner_options):
        from flows.orchestration import run_flow

        finished = run_flow(request)
    print_scores(output, finished.metrics(), finished.results().page_path)


def _rereading(
    place: WorkspaceOptions, read: Callable[["ProjectFile"], "ScheduledJob"]
) -> Callable[[], "ScheduledJob"]:
    """A scheduler leaves the folder that it was started in, where its options' paths begin."""
    folder = Path.cwd()

    def reread() -> "ScheduledJob":
        with chdir(folder):
            project = place.project()
            if project is None:
                raise SheError(f"{folder} has no she.toml any more. Put it back.")
            return read(project)

    return reread


def schedule(
    *sources: _Sources,
    cron: Annotated[str | None, Parameter(group=_WHEN, metavar="EXPR")] = None,
    interval: Annotated[Positive | None, Parameter(group=_WHEN, metavar="SECONDS")] = None,
    timezone: Annotated[str | None, Parameter(metavar="ZONE")] = None,
    keep: Count | None = None,
    port: Count | None = None,
    dry_run: _DryRun = False,
    publish: _Publish = None,
    place: WorkspaceOptions = WorkspaceOptions(),
    training: TrainingOptions = TrainingOptions(),
    settings: SettingsOptions = SettingsOptions(),
    corpus: CorpusOptions = CorpusOptions(),
    runner: RunnerOptions = RunnerOptions(),
    logs: LogOptions = LogOptions(),
) -> None:
    """Do what `run` does on a schedule, until stopped.

    For example:
        she schedule ~/code/project --cron '0 2 * * *' --warm-start

    Args:
        cron: When to run, as a cron expression. Give this or --interval, here or in she.toml.
        interval: The time from one run's start to the next.
        timezone: That of --cron, such as Europe/Berlin. By default, UTC.
        keep: Prune to this many runs and the champion. By default, nothing is pruned.
        port: The port of the local Prefect server. By default, 4200 if it is free.
    """
    options = JobOptions(sources, publish, place, training, settings, corpus, runner)

    def read(project: "ProjectFile | None") -> "ScheduledJob":
        from flows.nightly.duties import ScheduledJob, Timing
        from flows.nightly.project_file import ScheduleTable

        table = project.job.schedule if project else ScheduleTable()
        timing = Timing(cron, interval, timezone or table.timezone)
        if cron is None and interval is None:
            timing = timing._replace(cron=table.cron, interval=table.interval)
        if (timing.cron is None) == (timing.interval is None):
            raise UsageError("Give one of [--cron, --interval], or one of them in she.toml's [schedule].", ["schedule"])
        return ScheduledJob(checked(options.request(project)), timing, duties_of(project, True, keep))

    project = place.project()
    job = read(project)
    reread = _rereading(place, read)
    with away_from_found_files():
        from flows.deployments import WatchedFile, next_times
        from flows.orchestration import serve

        if not dry_run:
            serve(job, port, WatchedFile(project.path, reread) if project else None)
            return
        times = ", ".join(f"{time:%Y-%m-%d %H:%M %Z}" for time in next_times(job.timing))
    print(f"{'next runs':19}{times}")
    _print_rehearsal(job.request, OutputOptions())


def experiment(
    experiment: Annotated[str, Parameter(completer=completion.experiments)],
    /,
    *sources: Location,
    seeds: Seeds = (1,),
    place: WorkspaceOptions = WorkspaceOptions(),
    training: TrainingOptions = TrainingOptions(),
    settings: SettingsOptions = SettingsOptions(),
    corpus: CorpusOptions = CorpusOptions(),
    runner: RunnerOptions = RunnerOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Make one of the paper's tables or figures.

    For example:
        she experiment ablations ~/code/project --minutes 3 --seeds 1,2,3

    Args:
        experiment: baselines, convergence, heads, head-size, length, order, ablations or examples.
        sources: A corpus or a dataset. By default, Python's standard library.
        seeds: Each model is trained once for each seed. By default, the one seed is 1.
    """
    request = checked_request(sources, place, settings, corpus, runner, training)
    silence_prefect()
    from schemas.io.files import read_record

    place.require_own_workspace()
    with away_from_found_files(request.runner_options):
        from flows.orchestration import run_experiment_flow

        folder = run_experiment_flow(experiment, request, list(seeds))
    results = read_record(folder / "results.json")
    table = (folder / "table.md").read_text(encoding="utf-8")
    print_result(output, results | {"path": folder}, f"{table}\n{folder}")
