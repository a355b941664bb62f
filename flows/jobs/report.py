"""Writes a run's reports, and the workspace's index of them."""

import logging
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from flows.jobs.history import history
from flows.jobs.keys.code_keys import reporting_code
from flows.jobs.repeat import how_to_repeat
from flows.jobs.scoring.changes import update_after_return, updated_changes
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from flows.reports.contents import Report
from flows.reports.markdown import report_markdown
from flows.reports.pages import index_page, report_page
from flows.reports.spreadsheet import to_csv
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.graph import GRAPH_COLUMNS, Graph, graph_of_columns
from schemas.io.files import digest, write_text
from schemas.runs import Changes, Decision, Metrics
from schemas.settings_file import to_toml

log = logging.getLogger("she")

# A graph of about this size is easy to read.
_DRAWN_NODES = 24


def _graph_to_draw(dataset: Dataset, split: str) -> Graph | None:
    """The first stored graph of those that are closest to `_DRAWN_NODES` in size."""
    closest_of_each_shard = []
    for shard in dataset.shard_addresses(split):
        node_counts = dataset.read_shard(shard, ["node_count"])["node_count"].to_numpy()
        distances = np.abs(node_counts - _DRAWN_NODES)
        if distances.size:
            closest_of_each_shard.append((distances.min(), shard, int(distances.argmin())))
    if not closest_of_each_shard:
        return None
    _, shard, index = min(closest_of_each_shard)
    (row,) = dataset.read_shard(shard, GRAPH_COLUMNS).slice(index, 1).to_pylist()
    return graph_of_columns(row, dataset.manifest["node_types"], dataset.manifest["edge_types"])


def _example_graph(run: Run, split: str) -> Graph | None:
    """A graph from the run's own dataset. The scores need no dataset, so their report does without if it must."""
    dataset = run.dataset()
    if dataset is None:
        return None
    try:
        return _graph_to_draw(dataset, split)
    except SheError as error:
        log.warning("The report shows no graph: %s", error)
        return None


def write_index(workspace: Workspace) -> Path:
    with workspace.lock("index"):
        page = index_page(history(workspace).to_pylist())
        write_text(workspace.index_path, page, only_writer=True)
    return workspace.index_path


def _report_lock(run: Run) -> AbstractContextManager[None]:
    return run.workspace.lock(f"report-{run.id}")


def note_return(run: Run) -> None:
    """A job calls this on the run that it ends with, which may be older than the one that the last job ended with."""
    with _report_lock(run):
        update_after_return(run)


def _report_key(run: Run, metrics: Metrics, decision: Decision | None, changes: Changes | None) -> str:
    return digest(metrics, decision, changes, how_to_repeat(run), reporting_code())


def has_fresh_report(run: Run) -> bool:
    """Whether the run's own report shows its present scores. The page is written last, and holds the key."""
    results = run.results()
    if not results.has_report:
        return False
    results.fetch()
    decision = Series(run.workspace, run.series).record()["decisions"].get(run.id)
    return _report_key(run, run.metrics(), decision, results.changes()).encode() in results.page_path.read_bytes()


def report(run: Run, folder: Path | None = None) -> Path:
    """Writes the reports on the results in `folder`, by default the run's own. Returns the page."""
    results = run.results(folder)
    metrics = run.metrics(folder)
    predictions = results.predictions()
    series = Series(run.workspace, run.series).record()
    decision = None
    changes = None
    if results == run.results():
        decision = series["decisions"].get(run.id)
        with _report_lock(run):
            changes = updated_changes(run)
    settings = run.settings.updated({"search": metrics["search"], "data": metrics["dataset"]["settings"]})
    contents = Report(
        key=_report_key(run, metrics, decision, changes),
        record=run.record,
        metrics=metrics,
        training=run.training(),
        decision=decision,
        changes=changes,
        champion=series["champions"][-1] if series["champions"] else None,
        config=to_toml(settings),
        max_nodes=run.settings.model.max_nodes,
        repeat=how_to_repeat(run),
        predictions=predictions,
        graph=_example_graph(run, metrics["split"]),
    )
    with _report_lock(run):
        results.save_report(
            page=report_page(contents),
            markdown=report_markdown(contents),
            spreadsheet=to_csv(predictions.drop_columns(["copied"])),
        )
    write_index(run.workspace)
    return results.page_path
