"""Writes a run's reports, and the workspace's index of them."""

import logging
import os
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import pyarrow as pa

from flows.jobs.history import history
from flows.jobs.keys.code_keys import reporting_code
from flows.jobs.repeat import how_to_repeat
from flows.jobs.scoring.changes import update_after_return, updated_changes
from flows.jobs.storage.results import Results
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from flows.reports.contents import Report
from flows.reports.corpus.entries import Rejection, rejections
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


def _rejections(run: Run, metrics: Metrics) -> list[Rejection]:
    """With examples, if the scores are on the run's own dataset and that can still be read."""
    manifest = metrics["dataset"]
    is_own_data = manifest["digest"] == run.record["dataset"]["digest"]
    try:
        return rejections(manifest["counts"], run.dataset() if is_own_data else None)
    except SheError as error:
        log.warning("The report shows no example of a rejection: %s", error)
        return rejections(manifest["counts"], None)


def _with_scores(predictions: pa.Table, model: str) -> pa.Table:
    """The first release did not store each row's score."""
    if "rouge_l" in predictions.column_names:
        return predictions
    from she_model.metrics.rouge import ROUGE_L  # NLTK takes a second to import.

    statistics = ROUGE_L.statistics(predictions[model].to_pylist(), predictions["reference"].to_pylist())
    return predictions.append_column("rouge_l", pa.array(100 * statistics[:, 0]))


def _link(results: Results, page: Path) -> str:
    """It is relative, so it holds wherever the workspace is moved or served."""
    return Path(os.path.relpath(page, results.path)).as_posix()


def _links_to_runs(run: Run, results: Results, run_ids: list[str | None]) -> dict[str, str]:
    """To the reports of those that have one."""
    others = [Run(run.workspace, run_id) for run_id in run_ids if run_id and run_id != run.id]
    return {other.id: _link(results, other.results().page_path) for other in others if other.results().has_report}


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
    predictions = _with_scores(results.predictions(), metrics["model"])
    series = Series(run.workspace, run.series).record()
    decision = None
    changes = None
    if results == run.results():
        decision = series["decisions"].get(run.id)
        with _report_lock(run):
            changes = updated_changes(run)
    settings = run.settings.updated({"search": metrics["search"], "data": metrics["dataset"]["settings"]})
    champion = series["champions"][-1] if series["champions"] else None
    related = [champion, run.record["parent"], changes["previous"] if changes else None]
    contents = Report(
        key=_report_key(run, metrics, decision, changes),
        record=run.record,
        metrics=metrics,
        training=run.training(),
        decision=decision,
        promotion_significance=run.settings.promotion.significance,
        changes=changes,
        champion=champion,
        index_link=_link(results, run.workspace.index_path),
        run_links=_links_to_runs(run, results, related),
        rejections=_rejections(run, metrics),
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
