"""The commands that do one stage of the job each."""

from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from flows.cli.logs import is_first_process
from flows.cli.options import (
    CorpusOptions,
    OutputOptions,
    RunnerOptions,
    SettingsOptions,
    TrainingOptions,
    WorkspaceOptions,
)
from flows.cli.output import print_result, print_scores, scores_table
from flows.cli.request import checked_request
from flows.cli.values import Flag, FolderOrUrl, Location, RunName
from schemas.errors import SheError

if TYPE_CHECKING:
    from flows.jobs.workspace import Run
    from schemas.dataset import Dataset
    from schemas.settings import Settings


def preprocess(
    sources: list[Location],
    /,
    *,
    out: FolderOrUrl,
    stage: Annotated[Location | None, Parameter(metavar="DIR")] = None,
    place: WorkspaceOptions = WorkspaceOptions(),
    settings: SettingsOptions = SettingsOptions(),
    corpus: CorpusOptions = CorpusOptions(),
    runner: RunnerOptions = RunnerOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Turn a corpus into a dataset of graphs.

    For example:
        she preprocess ~/code/project --exclude 'vendor/' --out dataset

    Args:
        sources: Folders, archives, tables, globs or URLs.
        out: A new or empty folder or URL, or a dataset to replace.
        stage: A folder or URL for the parse cache. Workers that share no disk need a URL.
    """
    request = checked_request(sources, place, settings, corpus, runner)
    from flows.jobs.preprocess import preprocess

    dataset = preprocess(request, str(out), stage)
    print_result(output, dataset.manifest, dataset.path)


def _require_no_data_settings(settings: SettingsOptions, dataset: "Dataset") -> None:
    """`--set` may name none. A file may only repeat the dataset's own, as a run's config.toml does."""
    from pipelines.sources.locations import public_name
    from schemas.settings import Settings
    from schemas.settings_file import parse_assignments

    asked = {key: value for key, value in settings.resolve().changes.items() if key.startswith("data.")}
    asked_values = Settings().updated(asked).flat()
    asked_values["data.exclude_corpus"] = tuple(map(public_name, asked_values["data.exclude_corpus"]))
    stored_values = Settings().updated({"data": dataset.manifest["settings"]}).flat()

    assigned = [key for key in parse_assignments(settings.assignments) if key.startswith("data.")]
    different = [key for key in asked if asked_values[key] != stored_values[key]]
    refused = assigned + different
    if refused:
        raise SheError(f"{refused[0]} was fixed when the dataset was made. Give it to `she preprocess` instead.")


def _score_and_report(
    output: OutputOptions,
    run: "Run",
    other_data: "Dataset | None" = None,
    settings: "Settings | None" = None,
    split: str = "test",
) -> None:
    from flows.jobs.evaluate import evaluate
    from flows.jobs.promote import consider_promotion
    from flows.jobs.report import report

    folder = evaluate(run, other_data, settings, split)
    if folder == run.path:  # Only a run's own test results can make it the champion.
        consider_promotion(run)
    page = report(run, folder)
    print_scores(output, run.metrics(folder), page)


def train(
    dataset: Location,
    /,
    *,
    evaluate: Flag = False,
    place: WorkspaceOptions = WorkspaceOptions(),
    training: TrainingOptions = TrainingOptions(),
    settings: SettingsOptions = SettingsOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Train a model on a dataset.

    For example:
        she train dataset --preset best --minutes 40 --evaluate

    Args:
        dataset: A folder or URL that `she preprocess` wrote.
        evaluate: Then do what `she evaluate` does, and print the scores.
    """
    from schemas.dataset import Dataset
    from schemas.presets import settings_of

    chosen = settings.resolve(training)
    run_settings = settings_of(chosen.preset, chosen.changes)
    data = Dataset.open(dataset)
    _require_no_data_settings(settings, data)
    series = data.manifest["series"]
    if place.name is not None and place.name != series:
        raise SheError(f"This dataset belongs to the series {series}. Preprocess with --name instead.")
    from flows.jobs.keys.inheritance import Choices
    from flows.jobs.train import train

    run = train(place.open(), data, run_settings, choices=Choices(chosen.preset, chosen.changes))
    if not is_first_process():
        return
    if evaluate:
        _score_and_report(output, run)
    else:
        print_result(output, {"run_id": run.id, "path": run.workspace.address_of(run.path), **run.training()}, run.id)


def evaluate(
    run: RunName = "latest",
    *,
    on: Annotated[Location | None, Parameter(metavar="DATASET")] = None,
    split: Literal["train", "valid", "test"] = "test",
    place: WorkspaceOptions = WorkspaceOptions(),
    settings: SettingsOptions = SettingsOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Score a run's model.

    For example:
        she evaluate latest --on other-dataset --set search.beam=1

    Args:
        run: An id, `latest` or `champion`. With --on, also a shipped model such as `base`.
        on: Score it on other data. The run's own results are kept.
        split: The rows to score.
    """
    from flows.jobs.storage.shipped import shipped_folder
    from schemas.dataset import Dataset

    shipped = shipped_folder(run)
    if shipped:
        if on is None:
            raise SheError(f"{run} has no test rows of its own. Name a dataset with --on.")
        from flows.jobs.scoring.shipped_scores import score_shipped

        scores = score_shipped(shipped, Dataset.open(on), split, settings.resolve().changes)
        seen = scores["rows"] - scores["rows_unseen"]
        print_result(output, scores, f"{scores_table(scores)}\n\n{run} trained on {seen:,} of these rows.")
        return
    found = place.find_run(run)
    run_settings = found.settings.updated(settings.resolve().changes)
    other_data = Dataset.open(on) if on else None
    _score_and_report(output, found, other_data, run_settings, split)


def report(
    run: RunName = "latest",
    *,
    out: Annotated[Location | None, Parameter(metavar="DIR")] = None,
    place: WorkspaceOptions = WorkspaceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Write a run's report again, or copy it.

    For example:
        she report champion

    Args:
        run: An id, `latest` or `champion`.
        out: Copy the report that the run has, with its scores and predictions, to this folder or URL.
    """
    found = place.find_run(run)
    from flows.jobs.report import report
    from flows.jobs.storage.outputs import copy_report

    results = found.results()
    if out is None or not results.has_report:
        report(found)
    folder = results.path if out is None else copy_report(results, out)
    page = f"{folder}/{results.page_path.name}"
    files = {"html": page, "markdown": f"{folder}/{results.markdown_path.name}"}
    print_result(output, {"run_id": found.id, **files, "changes": results.changes()}, page)


def export(
    run: RunName = "champion",
    *,
    out: FolderOrUrl,
    with_training_text: Flag = False,
    float16: Annotated[Flag, Parameter(name="--float16")] = False,
    short_keys: Flag = False,
    place: WorkspaceOptions = WorkspaceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Write a run's model as a folder that stands alone.

    For example:
        she export --out my-model

    Args:
        run: An id, `latest`, `champion`, or a shipped model such as `base`, which is copied as it is.
        out: A new or empty folder or URL, or an export to replace.
        with_training_text: Include the index, which holds the training summaries.
        float16: Store the weights in half the space.
        short_keys: Store five bytes for each training row. Edited copies of those rows then pass as unseen.
    """
    from flows.jobs.storage.shipped import shipped_folder

    shipped = shipped_folder(run)
    if shipped:
        from flows.jobs.export import export_shipped

        folder = export_shipped(shipped, out)
        print_result(output, {"run_id": run, "path": folder}, folder)
        return
    found = place.find_run(run)
    from flows.jobs.export import export

    folder = export(found, out, with_training_text, float16=float16, short_keys=short_keys)
    print_result(output, {"run_id": found.id, "path": folder}, folder)
