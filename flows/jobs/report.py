from pathlib import Path

import pyarrow as pa

from flows.describing.graphs import graph_of_row
from flows.jobs.history import history
from flows.jobs.keys.code_keys import reporting_code
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from flows.reports.contents import Report
from flows.reports.markdown import report_markdown
from flows.reports.pages import index_page, report_page
from flows.reports.repeat import how_to_repeat
from flows.reports.spreadsheet import to_csv
from schemas.graph import Graph
from schemas.io.files import digest, remove_leftovers, write_record, write_text
from schemas.runs import Decision, Metrics
from schemas.settings_file import to_toml

_DRAWN_NODES = 24


def _example_graph(predictions: pa.Table) -> Graph | None:
    """The graph of a function that is small enough to read."""
    rows = predictions.select(["code", "language", "node_count"]).to_pylist()
    rows.sort(key=lambda row: abs(row["node_count"] - _DRAWN_NODES))
    return next(filter(None, (graph_of_row(row["code"], row["language"]) for row in rows[:10])), None)


def write_index(workspace: Workspace) -> Path:
    with workspace.lock("index"):
        remove_leftovers(workspace.path, "index.html")
        write_text(workspace.path / "index.html", index_page(history(workspace).to_pylist()))
    return workspace.path / "index.html"


def _report_key(run: Run, metrics: Metrics, decision: Decision | None) -> str:
    return digest(metrics, decision, how_to_repeat(run), reporting_code())


def has_fresh_report(run: Run) -> bool:
    """Whether the run's own report shows its present scores. The page is written last, and holds the key."""
    page = run.path / "report.html"
    if not (page.exists() and (run.path / "promotion.json").exists()):
        return False
    decision = Series(run.workspace, run.series).record()["decisions"].get(run.id)
    return _report_key(run, run.metrics(), decision).encode() in page.read_bytes()


def report(run: Run, folder: Path | None = None) -> Path:
    """Writes the reports on the results in `folder`, by default the run's own. Returns the page."""
    metrics, folder = run.metrics(None if folder == run.path else folder), folder or run.path
    predictions = run.predictions(folder)
    series = Series(run.workspace, run.series).record()
    decision = series["decisions"].get(run.id) if folder == run.path else None
    contents = Report(
        key=_report_key(run, metrics, decision),
        record=run.record,
        metrics=metrics,
        training=run.training(),
        decision=decision,
        champion=next(reversed(series["champions"]), None),
        config=to_toml(run.settings.updated({"search": metrics["search"], "data": metrics["dataset"]["settings"]})),
        max_nodes=run.settings.model.max_nodes,
        repeat=how_to_repeat(run),
        predictions=predictions,
        graph=_example_graph(predictions),
    )
    with run.workspace.lock(f"report-{run.id}"):
        with run.workspace.lock("runs"):  # Every other writer of this folder has finished, or was killed.
            remove_leftovers(folder)
        run.discard_checkpoints()
        if decision:
            write_record(folder / "promotion.json", {"format_version": series["format_version"], **decision})
        write_text(folder / "predictions.csv", to_csv(predictions.drop_columns(["copied"])))
        write_text(folder / "report.md", report_markdown(contents))
        write_text(folder / "report.html", report_page(contents))
    write_index(run.workspace)
    return folder / "report.html"
