"""The commands that list, compare, promote and remove a workspace's runs."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from flows.cli import completion
from flows.cli.options import OutputOptions, WorkspaceOptions
from flows.cli.output import print_json, print_result, table
from flows.cli.values import Count, Flag, RunName

if TYPE_CHECKING:
    from flows.jobs.scoring.compare import Comparison
    from flows.jobs.workspace import Run

_RUN_COLUMNS = ["run_id", "series", "train_rows", "steps", "bleu", "rouge_l", "interval", "valid_bleu", "promotion"]
_ATTEMPT_COLUMNS = ["started", "series", "outcome", "run_id", "rouge_l", "interval"]
# The commit in flask@1a2b3c4d5e6f…, or the checksum in code.zip@sha256:1a2b3c4d5e6f…
_REVISION = re.compile(r"@(?:sha256:)?([0-9a-f]{7})[0-9a-f]*(?: |$)")
_MOST_REVISIONS = 3


def _shown(record: dict[str, Any]) -> dict[str, Any]:
    """With the columns that only the table has."""
    low, high = record["rouge_l_low"], record["rouge_l_high"]
    revisions = _REVISION.findall(record["revisions"] or "")
    more = f",+{len(revisions) - _MOST_REVISIONS}" if len(revisions) > _MOST_REVISIONS else ""
    return record | {
        "interval": None if low is None else f"{low:.1f}-{high:.1f}",
        "revisions": ",".join(revisions[:_MOST_REVISIONS]) + more,
        "": "champion" if record["champion"] else "",
    }


def _runs_table(records: list[dict[str, Any]]) -> str:
    shown = [_shown(record) for record in records]
    optional = [column for column in ("revisions", "settings") if any(record[column] for record in shown)]
    columns = [*_RUN_COLUMNS, *optional, ""]
    return table([columns, *([record[column] for column in columns] for record in shown)])


def _attempts_table(records: list[dict[str, Any]]) -> str:
    """The reason comes last and is not aligned, since it is a sentence."""
    columns = [*_ATTEMPT_COLUMNS, "revisions", ""]
    shown = [_shown(record) | {"started": f"{record['started']:%Y-%m-%d %H:%M}Z"} for record in records]
    lines = table([columns, *([record[column] for column in columns] for record in shown)]).splitlines()
    notes = ["reason"]
    for record in records:
        warnings = f"Warning: {record['warnings']}" if record["warnings"] else None
        log = f"Log: {record['log']}" if record["outcome"] == "failed" else None
        notes.append(" ".join(filter(None, [record["reason"], warnings, log])))
    width = max(map(len, lines))
    return "\n".join(f"{line:{width}}  {note}".rstrip() for line, note in zip(lines, notes, strict=True))


def runs(
    *,
    every_attempt: Annotated[Flag, Parameter(name="--all")] = False,
    csv: Flag = False,
    format: Literal["table", "json", "csv"] = "table",
    place: WorkspaceOptions = WorkspaceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """List the runs and their scores.

    For example:
        she runs --csv > runs.csv

    Args:
        every_attempt: List each attempt in the journal, also those that failed or changed nothing.
        csv: The same as --format csv.
        format: What to print.
    """
    from flows.jobs.history import history
    from flows.nightly.listing import attempts

    past_runs = (attempts if every_attempt else history)(place.open(), place.name)
    if output.json or format == "json":
        print_json(past_runs.to_pylist())
    elif csv or format == "csv":
        from flows.reports.spreadsheet import to_csv

        print(to_csv(past_runs).rstrip())
    elif every_attempt:
        print(_attempts_table(past_runs.to_pylist()))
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

    series = only_series(place.open(), place.series())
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
    from flows.nightly.retention import prune_runs

    workspace = place.open()
    removed = [workspace.address_of(path) for path in prune_runs(workspace, keep, place.name)]
    text = "\n".join(f"Removed {path}" for path in removed) or "Nothing to remove."
    print_result(output, removed, text)
