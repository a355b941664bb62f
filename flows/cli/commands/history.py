"""The commands that list, compare, promote and remove a workspace's runs."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from flows.cli import completion
from flows.cli.options import OutputOptions, WorkspaceOptions
from flows.cli.output import print_json, print_result, table
from flows.cli.values import Count, Flag, RunName

if TYPE_CHECKING:
    from flows.jobs.scoring.compare import Comparison
    from flows.jobs.workspace import Run

_LISTED_COLUMNS = ["run_id", "series", "train_rows", "steps", "bleu", "rouge_l", "promotion"]


def _runs_table(records: list[dict[str, Any]]) -> str:
    rows = [[*_LISTED_COLUMNS, ""]]
    for record in records:
        cells = [record[column] for column in _LISTED_COLUMNS]
        title = "champion" if record["champion"] else ""
        rows.append([*cells, title])
    return table(rows)


def runs(
    *,
    csv: Flag = False,
    format: Literal["table", "json", "csv"] = "table",
    place: WorkspaceOptions = WorkspaceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """List the runs and their scores.

    For example:
        she runs --csv > runs.csv

    Args:
        csv: The same as --format csv.
        format: What to print.
    """
    from flows.jobs.history import history
    from flows.reports.spreadsheet import to_csv

    past_runs = history(place.open(), place.name)
    if output.json or format == "json":
        print_json(past_runs.to_pylist())
    elif csv or format == "csv":
        print(to_csv(past_runs).rstrip())
    else:
        print(_runs_table(past_runs.to_pylist()))


def _differences_table(comparison: "Comparison", run_id: str) -> str:
    """One run against the baseline, with a row for each metric."""
    baseline = comparison["baseline"]
    header = [f"{comparison['rows']:,} shared rows", baseline, run_id, "difference", "95% interval", "p"]
    rows = []
    for metric, test in comparison["differences"][run_id].items():
        low, high = test["interval"]
        row = [
            metric,
            comparison["scores"][baseline][metric],
            comparison["scores"][run_id][metric],
            f"{test['difference']:+.2f}",
            f"{low:+.2f} to {high:+.2f}",
            f"{test['p_value']:.3f}",
        ]
        rows.append(row)
    return table([header, *rows])


def compare(
    runs: Annotated[list[str], Parameter(completer=completion.run_aliases)],
    /,
    *,
    place: WorkspaceOptions = WorkspaceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Test the differences between runs.

    For example:
        she compare champion latest

    Args:
        runs: Each is an id, `latest` or `champion`. The others are tested against the first.
    """
    found = [place.find_run(run_name) for run_name in runs]
    from flows.jobs.scoring.compare import compare
    from flows.reports.wording import clusters_in_words

    comparison = compare(found)
    paragraphs = [_differences_table(comparison, run_id) for run_id in comparison["differences"]]
    paragraphs.append(f"Intervals and tests resample {clusters_in_words(comparison['resampled'])}.")
    print_result(output, comparison, "\n\n".join(paragraphs))


def _announce_champion(output: OutputOptions, champion: "Run") -> None:
    from flows.jobs.report import write_index

    write_index(champion.workspace)
    document = {"series": champion.series, "champion": champion.id}
    print_result(output, document, f"{champion.id} is the champion of {champion.series}.")


def promote(
    run: RunName = "latest", *, place: WorkspaceOptions = WorkspaceOptions(), output: OutputOptions = OutputOptions()
) -> None:
    """Make a run its series' champion.

    For example:
        she promote latest

    Args:
        run: An id, `latest` or `champion`.
    """
    from flows.jobs.promote import promote

    found = place.find_run(run)
    promote(found)
    _announce_champion(output, found)


def rollback(*, place: WorkspaceOptions = WorkspaceOptions(), output: OutputOptions = OutputOptions()) -> None:
    """Give the title back to the previous champion.

    For example:
        she rollback --name project
    """
    from flows.jobs.promote import roll_back
    from flows.jobs.storage.series import only_series

    series = only_series(place.open(), place.name)
    champion = roll_back(series)
    _announce_champion(output, champion)


def prune(
    *, keep: Count, place: WorkspaceOptions = WorkspaceOptions(), output: OutputOptions = OutputOptions()
) -> None:
    """Remove old runs and their datasets, never the champion's.

    For example:
        she prune --keep 10

    Args:
        keep: How many of the newest runs to keep in each series.
    """
    from flows.jobs.report import write_index
    from flows.jobs.storage.prune import prune

    workspace = place.open()
    removed = prune(workspace, keep, place.name)
    if removed:
        write_index(workspace)
        text = "\n".join(f"Removed {path}" for path in removed)
    else:
        text = "Nothing to remove."
    print_result(output, removed, text)
