"""The commands that run the whole job through Prefect."""

from typing import Annotated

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
    WorkspaceOptions,
)
from flows.cli.output import print_result, print_scores
from flows.cli.request import checked_request
from flows.cli.values import Count, Location, Positive, Seeds

_Sources = Annotated[
    Location, Parameter(help="Folders, archives, tables, globs or URLs. By default, Python's standard library.")
]
_Publish = Annotated[str | None, Parameter(metavar="URL", help="Copy each finished run to this folder or fsspec URL.")]
_WHEN = Group(validator=validators.LimitedChoice(min=1, max=1))


def run(
    *sources: _Sources,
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
    """
    request = checked_request(sources, place, settings, corpus, runner, training, publish)
    silence_prefect()
    from flows.orchestration import run_flow

    finished = run_flow(request)
    print_scores(output, finished.metrics(), finished.results().page_path)


def schedule(
    *sources: _Sources,
    cron: Annotated[str | None, Parameter(group=_WHEN, metavar="EXPR")] = None,
    interval: Annotated[Positive | None, Parameter(group=_WHEN, metavar="SECONDS")] = None,
    port: Count | None = None,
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
        cron: When to run, as a cron expression in UTC. Give this or --interval.
        interval: The time from one run's start to the next.
        port: The port of the local Prefect server. By default, 4200 if it is free.
    """
    request = checked_request(sources, place, settings, corpus, runner, training, publish)
    from flows.orchestration import serve

    serve(request, cron, interval, port)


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
    from flows.orchestration import run_experiment_flow
    from schemas.io.files import read_record

    folder = run_experiment_flow(experiment, request, list(seeds))
    results = read_record(folder / "results.json")
    table = (folder / "table.md").read_text(encoding="utf-8")
    print_result(output, results | {"path": folder}, f"{table}\n{folder}")
