"""The table of a workspace's runs."""

from datetime import datetime
from typing import Any

import pyarrow as pa

from flows.jobs.storage.series import ChampionRecord, Series
from flows.jobs.workspace import Run, Workspace

_SCORE_COLUMNS = [
    "bleu",
    "bleu_corpus",
    "bleu_codexglue",
    "rouge_l",
    "meteor",
    "meteor_1_5",
    "rouge_l_unseen",
    "rouge_l_name",
    "rouge_l_nearest",
    "rouge_l_base",
]
HISTORY = pa.schema(
    {
        "run_id": pa.string(),
        "series": pa.string(),
        "created": pa.timestamp("s", "UTC"),
        "model": pa.string(),
        "champion": pa.bool_(),
        "promotion": pa.string(),
        "train_rows": pa.int64(),
        "test_rows": pa.int64(),
        "steps": pa.int64(),
        "train_seconds": pa.float64(),
        **dict.fromkeys(_SCORE_COLUMNS, pa.float64()),
        "report": pa.string(),
    }
)


def _scores(run: Run) -> dict[str, float | None]:
    metrics = run.metrics()
    model = metrics["model"]
    scores: dict[str, float | None] = dict(metrics["systems"][model])
    scores["rouge_l_unseen"] = metrics["systems_unseen"][model].get("rouge_l")
    for system, system_scores in metrics["systems"].items():
        scores[f"rouge_l_{system}"] = system_scores["rouge_l"]
    return scores


def _row(run: Run, champion_record: ChampionRecord) -> dict[str, Any]:
    training = run.training()
    splits = run.record["dataset"]["splits"]
    decision = champion_record["decisions"].get(run.id)
    results = run.results()
    row: dict[str, Any] = {
        "run_id": run.id,
        "series": run.series,
        "created": datetime.fromisoformat(run.record["created"]).replace(microsecond=0),
        "model": run.settings.model.name,
        "champion": run.id in champion_record["champions"][-1:],
        "promotion": decision["outcome"] if decision else None,
        "train_rows": splits["train"]["rows"],
        "test_rows": splits["test"]["rows"],
        "steps": training["steps"],
        "train_seconds": training["seconds"],
        "report": str(run.workspace.address_of(results.page_path)) if results.has_report else None,
    }
    if results.has_scores:
        row |= _scores(run)
    return row


def history(workspace: Workspace, series: str | None = None) -> pa.Table:
    """A row for each run that has a model, oldest first. A run that is not evaluated has null scores."""
    runs = [run for run in workspace.runs(series) if run.is_trained]
    series_names = {run.series for run in runs}
    champion_records = {name: Series(workspace, name).record() for name in series_names}
    rows = [_row(run, champion_records[run.series]) for run in runs]
    return pa.Table.from_pylist(rows, HISTORY)
